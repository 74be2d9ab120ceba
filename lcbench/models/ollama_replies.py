"""Reads what Ollama sends back: its lists of models, the description of one, and a chat stream."""

from collections.abc import Iterable

from lcbench.models.base import Broken, Loaded, Reply, Thinking, Usage, nearest_level
from lcbench.models.http import dig, positive, read_logprobs, text_of
from lcbench.models.sellers import CLOUD_TAG
from lcbench.models.streams import ABORTED_LOOP, FirstToken, Json, ends_in_a_loop
from lcbench.terminal import warn

SERVER_WINDOW_FIX = "start the server with OLLAMA_CONTEXT_LENGTH={tokens}"


def find_model(listing: Json, name: str) -> Json:
    """This model's entry in /api/ps or /api/tags, which list every model."""
    names = {name.lower(), f"{name.lower()}:latest"}
    entries = listing.get("models")
    for entry in entries if isinstance(entries, list) else []:
        if names & {text_of(dig(entry, key)).lower() for key in ("name", "model")}:
            return dict(entry)
    return {}


def read_loaded(listing: Json, name: str) -> Loaded:
    entry = find_model(listing, name)
    size = positive(entry.get("size"))
    share = min(1.0, (positive(entry.get("size_vram")) or 0) / size) if size else None
    return Loaded(positive(entry.get("context_length")), size, share)


def read_advertised(shown: Json) -> int | None:
    architecture = dig(shown, "model_info", "general.architecture")
    return positive(dig(shown, "model_info", f"{architecture}.context_length"))


def is_hosted(name: str, shown: Json) -> bool:
    """Ollama passes a model with a cloud tag on to its own service, whose description has no `remote_host`."""
    return bool(shown.get("remote_host") or CLOUD_TAG.search(name))


def has_window(name: str, shown: Json) -> bool:
    """Cloud and MLX models take other code paths: neither a loaded window nor the usual cuts apply."""
    return not is_hosted(name, shown) and dig(shown, "details", "format") != "safetensors"


def can_think(shown: Json) -> bool:
    return isinstance(shown.get("capabilities"), list) and "thinking" in shown["capabilities"]


def think_value(name: str, shown: Json, level: Thinking) -> bool | str | None:
    """What to send as `think`, or None to send nothing."""
    if level == "default" or not can_think(shown):
        return None
    values = dig(shown, "thinking", "values")
    if not isinstance(values, list) or not values:  # Older servers don't list them.
        values = ["low", "medium", "high"] if dig(shown, "details", "family") == "gptoss" else [False, True]
    if level == "off":
        if False in values:
            return False
        warn(f"{name} can't turn thinking off, so it runs at its lowest level.")
    return nearest_level(level.replace("off", "none"), values) or True


def gather(events: Iterable[Json], clock: FirstToken) -> Json:
    """The body that the reply would have had without streaming."""
    written: dict[str, list[str]] = {"content": [], "thinking": []}
    logprobs: list[object] = []
    last: Json = {}
    for event in events:
        if last.get("done") is True or "error" in last:
            continue
        last = event
        for kind, pieces in written.items():
            piece = text_of(dig(event, "message", kind))
            pieces.append(clock.see(piece) if event.get("done") is False else piece)
        if isinstance(event.get("logprobs"), list):
            logprobs += event["logprobs"]
    done = last.get("done", isinstance(last.get("message"), dict)) is True
    message = {kind: "".join(pieces) for kind, pieces in written.items()}
    return last | {"message": message, "logprobs": logprobs, "done": done}


def read_reply(body: Json) -> Reply | None:
    """None if the body reports an error."""
    text, thinking = text_of(dig(body, "message", "content")), text_of(dig(body, "message", "thinking"))
    aborted = bool(ABORTED_LOOP.search(str(body.get("error"))))
    if "error" in body and not aborted:
        return None
    if not (body.get("done") or aborted or ends_in_a_loop(text or thinking)):
        raise Broken("the reply ended before it was complete")
    return Reply(
        text=text,
        thinking=thinking,
        finish="repetition" if not body.get("done") else "length" if body.get("done_reason") == "length" else "stop",
        usage=Usage(positive(body.get("prompt_eval_count")), positive(body.get("eval_count"))),
        load_seconds=_seconds(body.get("load_duration")),
        read_seconds=_seconds(body.get("prompt_eval_duration")),
        write_seconds=_seconds(body.get("eval_duration")),
        logprobs=read_logprobs(body.get("logprobs")),
    )


def _seconds(nanoseconds: object) -> float | None:
    count = positive(nanoseconds)
    return round(count / 1e9, 4) if count else None
