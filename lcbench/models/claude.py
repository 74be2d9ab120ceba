"""Claude, from Anthropic's API or from Vertex AI."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import anthropic

from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line, warn
from lcbench.models.base import (
    TOOL,
    Call,
    Finish,
    IncompleteReply,
    Model,
    ModelOptions,
    NoCredentials,
    Prompt,
    Reply,
    ServerInfo,
    ToolCall,
    TooLong,
    Turn,
    Usage,
    as_text,
    blocks_of,
)
from lcbench.models.failures import smaller_reply
from lcbench.models.hosted import (
    ASK_SECONDS,
    NO_SUCH_ENDPOINT,
    Rejection,
    Service,
    checked_name,
    claude_service,
    silence_sdks,
    vertex_credentials,
)
from lcbench.models.http import Clients, client_factory, dig, positive, text_of
from lcbench.models.route import setting
from lcbench.models.streams import FirstToken
from lcbench.spec import Thinking

_SPENT = re.compile(r"credit balance|usage limits?\b|spend(ing)? (limit|cap)", re.I)
_PAGE_SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
Sdk = anthropic.Anthropic | anthropic.AnthropicVertex
_FINISHES: dict[str, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}
_TYPES = ("adaptive", "enabled", "disabled", "between_tools")
_EFFORTS = ("low", "medium", "high")
_BUDGETS = {"low": 1024, "medium": 4096, "high": 8192}
_THINKS_ONLY_WHEN_ASKED = re.compile(r"claude-(3|[a-z]+-4)\b")


class Claude(Model):
    def __init__(self, name: str, options: ModelOptions) -> None:
        silence_sdks()
        self._name = checked_name(name)
        self._options = options
        self._service = claude_service(options)
        self._clients = Clients(_connector(self._service))
        with self._clients.borrow() as client:
            _ = client.messages  # The first use imports a module, which must not race between threads.
        self._thinking: dict[str, Any] = {}
        self._output_limit: int | None = None
        self._can_count = True

    def describe(self) -> ServerInfo:
        told = self._look_up()
        if told.get("lifecycle") == "retired":
            raise InputError(f"Anthropic has retired {self._name}. Choose a newer model.")
        capabilities = told.get("capabilities")
        accepted = accepted_by(self._name, capabilities)
        self._thinking, thinks = thinking_fields(self._name, self._options.thinking, accepted)
        self._output_limit = positive(told.get("max_tokens"))
        return replace(
            self._service.known("anthropic", self._name),
            takes_schema=dig(capabilities, "structured_outputs", "supported") is not False,
            advertised_tokens=positive(told.get("max_input_tokens")),
            output_limit=self._output_limit,
            one_schema=True,
            thinks=thinks,
            thinking_sent=self._thinking,
        )

    def send(self, prompt: Prompt, call: Call) -> Reply:
        room = min(call.max_output, self._output_limit or call.max_output)
        budget = dig(self._thinking, "thinking", "budget_tokens") or 0
        if budget and room <= budget:
            raise InputError(f"{self._name} may think for {budget:,} tokens at this level. Set --max-output higher.")
        try:
            return self._stream(prompt, call, room)
        except TooLong as error:
            smaller = smaller_reply(str(error), room, lambda: None)
            if not smaller or smaller <= budget:
                raise
        return self._stream(prompt, call, smaller)

    def count_tokens(self, prompt: Prompt) -> int | None:
        if not self._can_count:
            return None
        with self._own_errors(ASK_SECONDS), self._clients.borrow() as client:
            try:
                return positive(client.messages.count_tokens(**self._fields(prompt, shared=False)).input_tokens)
            except anthropic.APIStatusError as error:
                if _rejection(error, prompt).blames_schema:
                    return None  # Sending the request will report it.
                if error.status_code not in NO_SUCH_ENDPOINT:
                    raise
        self._can_count = False
        return None

    def close(self) -> None:
        self._clients.close()

    def _stream(self, prompt: Prompt, call: Call, room: int) -> Reply:
        fields, clock = self._fields(prompt, call.shared), FirstToken()
        with (
            self._own_errors(call.timeout, prompt),
            self._clients.borrow() as client,
            client.messages.create(max_tokens=room, stream=True, timeout=call.timeout, **fields) as stream,
        ):
            events = anthropic.Stream.raw_events(stream.response)
            return read_reply((event.json() for event in events if event.data), clock)

    def _look_up(self) -> dict[str, Any]:
        with self._own_errors(ASK_SECONDS), self._clients.borrow() as client:
            if not isinstance(client, anthropic.Anthropic):
                return {}
            try:
                return client.models.retrieve(self._name).to_dict(warnings=False)
            except anthropic.APIStatusError as error:
                if error.status_code not in NO_SUCH_ENDPOINT or error.type == "not_found_error":
                    raise
        return {}  # a gateway that passes on messages only

    def _fields(self, prompt: Prompt, shared: bool) -> dict[str, Any]:
        system = _blocks(prompt.system_text)
        history = list(map(_turn, prompt.earlier_turns))
        context, question = _blocks(prompt.context if prompt.context_in == "user" else ""), _blocks(prompt.question)
        common = [*system, *(block for _, blocks in history for block in blocks), *context]
        if shared:
            # The last mark serves the next question, and the one before it the next size of the guide.
            pages = [block for block in common if block["type"] == "tool_result"]
            for block in (*(pages or common)[-2:-1], *common[-1:]):
                block["cache_control"] = {"type": "ephemeral"}
        # The results of calls that were made together must stand in one message.
        turns = groupby((turn for turn in (*history, ("user", context + question)) if turn[1]), itemgetter(0))
        messages = [{"role": role, "content": [b for _, blocks in same for b in blocks]} for role, same in turns]
        fields = {"model": self._name, "messages": messages, **self._thinking}
        # A history with tool calls needs the tool.
        reader = {"name": TOOL, "description": "Returns one page of the guide.", "parameters": _PAGE_SCHEMA}
        if tools := [*prompt.tools, *([reader] if prompt.context_in == "tool" else [])]:
            fields |= {"tools": list(map(_tool, tools)), "tool_choice": {"type": "auto" if prompt.may_call else "none"}}
        if system:
            fields["system"] = system
        if prompt.schema:
            form = {"format": {"type": "json_schema", "schema": prompt.schema}}
            fields["output_config"] = self._thinking.get("output_config", {}) | form
        return fields

    @contextmanager
    def _own_errors(self, timeout: float, prompt: Prompt | None = None) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            raise self._service.rejected(self._name, _rejection(error, prompt), self.count_tokens) from None
        except Exception as error:
            raise self._service.failed(error, timeout) from None


def _turn(turn: Turn) -> tuple[str, list[dict[str, Any]]]:
    if turn.role == "tool":
        return "user", [{"type": "tool_result", "tool_use_id": turn.call_id, "content": turn.text}]
    uses = [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.values or {}} for call in turn.calls]
    return turn.role, _blocks(turn.text) + uses


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    described = {name: tool[name] for name in ("name", "description") if name in tool}
    return described | {"input_schema": tool.get("parameters") or {"type": "object"}}


def _blocks(text: str) -> list[dict[str, Any]]:
    """The API rejects a blank block."""
    return [{"type": "text", "text": block} for block in blocks_of(text) if block.strip()]


def _rejection(error: anthropic.APIStatusError, prompt: Prompt | None) -> Rejection:
    # Vertex AI may wrap its own errors in a list.
    message = text_of(error.api_message or dig(error.body, 0, "error", "message") or error.message)
    invalid = error.status_code == 400
    return Rejection(
        error.status_code,
        message,
        error.response.headers,
        prompt,
        overloaded=error.type == "overloaded_error",
        spent=str(error.error_code).endswith("spend_limit_reached") or (invalid and bool(_SPENT.search(message))),
        too_long=str(error.type) == "request_too_large",
    )


def _connector(service: Service) -> Callable[[], Sdk]:
    """Credentials and certificates are read once, for all the clients."""
    url, project = service.route.url, setting("ANTHROPIC_VERTEX_PROJECT_ID")
    options: dict[str, Any] = {"base_url": url, "max_retries": 0, "timeout": ASK_SECONDS, "open_telemetry": False}
    if not service.vertex_region:
        missing = "Claude needs a key. Set ANTHROPIC_API_KEY, or ANTHROPIC_VERTEX_PROJECT_ID for Vertex AI."
        options["api_key"] = service.key(missing)
    elif project:
        options |= {"project_id": project, "region": service.vertex_region, "credentials": vertex_credentials(service)}
    else:
        raise NoCredentials("Claude on Vertex AI needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID.")
    kind: type[Sdk] = anthropic.AnthropicVertex if service.vertex_region else anthropic.Anthropic
    http_client = client_factory(url)

    def connect() -> Sdk:
        client = kind(http_client=http_client(), **options)
        if service.route.is_foreign:
            client._custom_headers = {}  # The SDK always reads ANTHROPIC_CUSTOM_HEADERS, and has no option against it.
        return client

    return connect


def read_reply(events: Iterable[object], clock: FirstToken) -> Reply:
    written: dict[str, list[str]] = {"text": [], "thinking": []}
    counts: dict[str, Any] = {}
    calls: list[ToolCall] = []
    version = ending = None
    for event in events:
        if dig(event, "type") == "error":
            raise IncompleteReply(f"the reply broke off: {one_line(text_of(dig(event, 'error', 'message')))}")
        version = version or dig(event, "message", "model")
        told = dig(event, "message", "usage") or dig(event, "usage")
        if isinstance(told, dict):
            counts |= {name: count for name, count in told.items() if count is not None}
        piece = dig(event, "content_block") or dig(event, "delta")
        for kind, pieces in written.items():
            pieces.append(clock.see(text_of(dig(piece, kind))))
        if dig(piece, "type") == "tool_use":
            calls.append(ToolCall(text_of(piece.get("name")), as_text(piece.get("input")), text_of(piece.get("id"))))
        if calls and (part := text_of(dig(piece, "partial_json"))):
            calls[-1] = replace(calls[-1], arguments=calls[-1].arguments + clock.see(part))
        if dig(piece, "stop_reason"):
            ending = piece
    if ending is None:
        # The counts so far leave out the output, so they are not the bill.
        raise IncompleteReply("the reply ended before it was complete")

    text, usage, reason = "".join(written["text"]), _usage(counts), text_of(ending["stop_reason"])
    finish = _FINISHES.get(reason)
    if finish is None:
        raise IncompleteReply(f"the reply stopped early ({one_line(reason)})", usage)
    if finish == "stop" and not (text.strip() or calls or any(written["thinking"])):
        raise IncompleteReply("the reply was empty", usage)
    category = text_of(dig(ending, "stop_details", "category"))
    return Reply(
        text=text,
        finish=finish,
        usage=usage,
        thinking="".join(written["thinking"]),
        refusal=one_line(category or reason) if finish == "refused" else "",
        model_version=one_line(text_of(version)) or None,
        first_token_seconds=clock.seconds,
        calls=calls,
    )


def _usage(counts: dict[str, Any]) -> Usage:
    uncached, read, written, output = (
        positive(counts.get(f"{name}_tokens")) or 0
        for name in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    if not uncached + read + written:
        return Usage()
    thinking = positive(dig(counts, "output_tokens_details", "thinking_tokens"))
    return Usage(uncached + read + written, output, thinking, cache_read=read, cache_write=written)


@dataclass(frozen=True)
class Accepted:
    types: tuple[str, ...]
    efforts: tuple[str, ...] = _EFFORTS


# These apply where the server doesn't describe its models. The first match counts, and newer models always think.
_KNOWN = {
    r"claude-haiku-5-5\b|claude-[a-z]+-4-[678]\b": Accepted(("adaptive", "disabled")),
    r"claude-sonnet-5-5\b": Accepted(("adaptive", "between_tools")),
    r"claude-[a-z]+-4\b": Accepted(("enabled", "disabled"), ()),
    r"": Accepted(("adaptive",)),
}


def accepted_by(name: str, capabilities: object) -> Accepted:
    if dig(capabilities, "thinking", "types") is None:
        return next(accepted for pattern, accepted in _KNOWN.items() if re.match(pattern, name))
    return Accepted(
        tuple(kind for kind in _TYPES if dig(capabilities, "thinking", "types", kind, "supported")),
        tuple(level for level in _EFFORTS if dig(capabilities, "effort", level, "supported")),
    )


def thinking_fields(name: str, level: Thinking, accepted: Accepted) -> tuple[dict[str, Any], bool]:
    """The request's fields, and whether the model will think."""
    if not {"adaptive", "enabled"} & set(accepted.types):
        return {}, False
    if level == "default":
        return {}, not _THINKS_ONLY_WHEN_ASKED.match(name)
    if level == "off":
        for kind in ("disabled", "between_tools"):
            if kind in accepted.types:
                return {"thinking": {"type": kind}}, False
        warn(f"{name} can't turn thinking off, so it runs at its lowest effort.")
        level = "low"
    if "adaptive" not in accepted.types:
        return {"thinking": {"type": "enabled", "budget_tokens": _BUDGETS[level]}}, True
    effort = {"output_config": {"effort": level}} if level in accepted.efforts else {}
    if not effort:
        warn(f"{name} has no {level} effort, so it chooses how much to think.")
    return {"thinking": {"type": "adaptive"}, **effort}, True
