"""Puts the chunks of a streamed chat completion together."""

from collections.abc import Iterable

from lcbench.models.http import dig, text_of
from lcbench.models.streams import FirstToken, Json


def gather(events: Iterable[Json], clock: FirstToken) -> Json:
    """The body that the reply would have had without streaming. A reply in one piece is returned as it is."""
    written: dict[str, list[str]] = {"content": [], "reasoning_content": [], "reasoning": [], "refusal": []}
    logprobs: list[object] = []
    body: Json = {}
    choice: Json = {"finish_reason": None}
    streamed = False
    for event in events:
        body |= {name: value for name, value in event.items() if value}
        piece = dig(event, "choices", 0)
        choice |= {name: value for name in ("finish_reason", "error") if (value := dig(piece, name))}
        if not isinstance(delta := dig(piece, "delta"), dict):
            continue
        streamed = True
        if isinstance(delta.get("content"), list):
            delta = dict(zip(("content", "reasoning"), split_parts(delta["content"]), strict=True))
        for kind, pieces in written.items():
            if kind in delta:
                pieces.append(clock.see(text_of(delta[kind])))
        if isinstance(tokens := dig(piece, "logprobs", "content"), list):
            logprobs += tokens
    if not streamed:
        return body
    if choice["finish_reason"] is None:
        body.pop("usage", None)  # The counts so far are not the bill.
    message = {kind: "".join(pieces) for kind, pieces in written.items()}
    return body | {"choices": [choice | {"message": message, "logprobs": {"content": logprobs}}], "streamed": True}


def split_parts(parts: list[object]) -> tuple[str, str]:
    """The answer and the thinking in content that is a list of parts, as Mistral's is."""
    thoughts = [dig(part, "thinking", 0, "text") or dig(part, "thinking") for part in parts]
    return "".join(text_of(dig(part, "text")) for part in parts), "".join(map(text_of, thoughts))
