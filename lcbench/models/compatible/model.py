"""Any server that speaks OpenAI's chat completions: llama.cpp, vLLM, LM Studio, OpenRouter, Ollama, a gateway."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line, warn
from lcbench.models.base import (
    SHORTEST_HOSTED_REPLY,
    TOP_LOGPROBS,
    Call,
    IncompleteReply,
    Loaded,
    Model,
    ModelOptions,
    Prompt,
    Rejected,
    Reply,
    RequestError,
    SchemaRejected,
    ServerInfo,
    TooLong,
    Usage,
    blocks_of,
    nearest_level,
)
from lcbench.models.compatible.backends import Backend, OpenRouter, recognise
from lcbench.models.compatible.endpoint import (
    Endpoint,
    complaint,
    failure,
    gather,
    has_failed,
    known_at,
    openai_route,
    read_reply,
    read_usage,
    reply_in_error,
    status_of,
)
from lcbench.models.failures import smaller_reply
from lcbench.models.http import Response, checked_vectors, dig, list_of, text_of
from lcbench.models.ollama import LOAD_SECONDS
from lcbench.models.route import Route
from lcbench.models.streams import Json

EMBED_SECONDS = 600
_MOST_ATTEMPTS = 24  # enough to drop every optional field, and to halve the reply down to one token
_THINKING = re.compile(r"reasoning|thinking|think value|chat_template_kwargs", re.I)
_BELOW_MINIMUM = re.compile(r"max_\w*tokens.{0,80}(below minimum|>= 16|at least 16)", re.I)
# Fields that a request can do without, and the words in which servers object to each.
_OPTIONAL = {
    "temperature": r"temperature",
    "logprobs": r"log.?prob",
    "prompt_cache_options": r"prompt_cache",
    "stream": r"(?<![a-z])stream|include_usage",
}


class Compatible(Model):
    def __init__(self, name: str, options: ModelOptions, route: Route | None = None) -> None:
        self._name = name
        self._options = options
        self._endpoint = Endpoint(route or openai_route(options))
        self._backend = Backend(self._endpoint, name, options.thinking, {})
        self._requests = Requests(self._backend, {})
        self._info = ServerInfo("openai", name, "unknown")
        self._has_answered = False

    def describe(self) -> ServerInfo:
        by_address = known_at(self._endpoint.route, self._name)
        self._backend = recognise(self._endpoint, by_address, self._options.thinking)
        info = self._backend.describe(by_address)
        # Thinking loops under greedy decoding, so a model that thinks keeps its own sampling.
        is_greedy = self._backend.takes_temperature and not (info.thinks and self._options.thinking != "off")
        self._info = replace(info, sampling={"temperature": 0} if is_greedy else {})
        self._requests = Requests(self._backend, self._info.thinking_sent)
        return replace(self._info, loaded=self._backend.loaded())

    def load(self) -> Loaded | None:
        return self.send(Prompt("Hello"), Call(1, LOAD_SECONDS)).loaded if self._backend.loads_on_demand else None

    def send(self, prompt: Prompt, call: Call) -> Reply:
        response, body = self._complete(prompt, call)
        reply = reply_in_error(response) if has_failed(response) else read_reply(response.body)
        if reply is None:
            raise self._failure(response, prompt)
        self._has_answered = True
        reply = replace(reply, loaded=self._loaded(reply), first_token_seconds=response.first_token_seconds)
        if body.get("reasoning_effort") != self._info.thinking_sent.get("reasoning_effort"):
            reply = replace(reply, thinking_sent={name: body[name] for name in ("reasoning_effort",) if name in body})
        if has_failed(response) or reply.finish in ("refused", "repetition"):
            return reply
        is_probe = call.max_output in (1, SHORTEST_HOSTED_REPLY)
        if response.body.get("streamed") and not reply.usage.input:
            self._requests.dropped.add("stream")  # The counts matter more than the time to the first token.
            if is_probe:
                raise IncompleteReply("the streamed reply has no token counts")
        if not (reply.text.strip() or reply.thinking or reply.calls or (is_probe and reply.usage.input)):
            _check_empty_reply(reply)
        return reply

    def count_tokens(self, prompt: Prompt) -> int | None:
        request = {"model": self._name, "messages": prompt.messages(), **prompt.tool_fields()}
        return self._backend.count(request | self._requests.thinking)

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        asked = {"model": self._name, "input": list(texts), "encoding_format": "float"}
        response = self._endpoint.request("/embeddings", asked, EMBED_SECONDS)
        if response.status == 501:
            raise InputError(f"{self._name} gives no embeddings: {one_line(complaint(response.body))}")
        if has_failed(response):
            raise self._failure(response)
        self.embedded_by = one_line(text_of(response.body.get("model"))) or None
        entries, usage = list_of(response.body.get("data")), read_usage(response.body)
        if all(type(dig(entry, "index")) is int for entry in entries):
            entries = sorted(entries, key=lambda entry: entry["index"])
        return checked_vectors([dig(entry, "embedding") for entry in entries], len(texts), usage), usage

    def cuts_any(self, texts: Sequence[str]) -> bool | None:
        return False if self._info.refuses_overflow else None

    def close(self) -> None:
        self._endpoint.close()

    def _complete(self, prompt: Prompt, call: Call) -> tuple[Response, dict[str, Any]]:
        """The response, and the request that got it. A refused request costs nothing, so it is adapted and resent."""
        limit = min(call.max_output, self._info.output_limit or call.max_output)
        for _ in range(_MOST_ATTEMPTS):
            body = self._requests.body(prompt, call, limit)
            response = self._endpoint.request("/chat/completions", body, call.timeout, gather)
            wrote = response.first_token_seconds is not None
            if status_of(response) == 403 and body.get("logprobs") and not reply_in_error(response):
                self._requests.dropped.add("logprobs")  # OpenAI's reasoning models forbid them.
                continue
            if status_of(response) not in (400, 422, 501) or wrote or reply_in_error(response):
                break
            said, error = complaint(response.body), self._failure(response, prompt)
            if room := smaller_reply(said, limit, lambda: self.count_tokens(prompt)):
                limit = room
            elif isinstance(error, TooLong) or (isinstance(error, SchemaRejected) and " stream" not in said):
                break
            elif not self._requests.adapt(body, said):
                if type(error) is Rejected and body["stream"] and self._may_not_stream():
                    return self._unstreamed(body, call)
                break
        return response, body

    def _may_not_stream(self) -> bool:
        return type(self._backend) is Backend and not self._has_answered

    def _unstreamed(self, body: dict[str, Any], call: Call) -> tuple[Response, dict[str, Any]]:
        """An unknown server may refuse to stream without saying so. A plain request shows whether it does."""
        body = {name: value for name, value in body.items() if name != "stream_options"} | {"stream": False}
        response = self._endpoint.request("/chat/completions", body, call.timeout)
        if not has_failed(response):
            self._requests.dropped.add("stream")
        return response, body

    def _failure(self, response: Response, prompt: Prompt | None = None) -> Exception:
        return failure(response, self._endpoint, self._name, prompt, is_free=self._info.billing == "free")

    def _loaded(self, reply: Reply) -> Loaded:
        # A gateway's list doesn't show that a prompt fitted, but a count past it shows that one didn't.
        if self._info.is_gateway and (listed := self._info.advertised_tokens) and (reply.usage.input or 0) > listed:
            return Loaded(listed)
        try:
            return self._backend.loaded()
        except RequestError:
            return Loaded()  # the reply is worth keeping without it


def _check_empty_reply(reply: Reply) -> None:
    """An empty reply stands if it ran out of tokens, or if its count shows that the prompt overflowed the window."""
    usage, window = reply.usage, reply.loaded.window
    if not ((usage.output and reply.finish == "length") or (window and (usage.input or 0) > window)):
        raise IncompleteReply("the reply is empty", usage if usage.input else None)


class Requests:
    """Builds a chat request, and learns from a server's refusals what to leave out of the next one."""

    def __init__(self, backend: Backend, thinking: Json) -> None:
        self._backend = backend
        self._least_output = 1
        self.thinking = thinking
        self.dropped: set[str] = set()  # keys of _OPTIONAL

    def body(self, prompt: Prompt, call: Call, limit: int) -> Json:
        backend = self._backend
        body = {"model": backend.name, "messages": prompt.messages(), "stream": False, **self.thinking}
        body |= prompt.tool_fields()
        body |= {name: value for name, value in (backend.fields | call.sampling).items() if name not in self.dropped}
        body[backend.limit_field] = max(limit, self._least_output)
        if "stream" not in self.dropped:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if call.logprobs and "logprobs" not in self.dropped:
            body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        if call.shared and "prompt_cache_options" in body:
            body["messages"] = _with_breakpoints(prompt)
        if call.max_price and isinstance(backend, OpenRouter):
            body["provider"] = {"max_price": dict(zip(("prompt", "completion"), call.max_price, strict=True))}
        if prompt.schema:
            schema = {"name": "answers", "strict": True, "schema": prompt.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def adapt(self, body: Json, said: str) -> bool:
        """Remember what the server objects to. This goes by `body`, as another thread may have adapted since."""
        backend = self._backend
        sent = [name for name in _OPTIONAL if body.get(name, False) is not False]
        if "max_tokens" in body and "max_completion_tokens" in said and re.search("support|instead", said):
            backend.limit_field = "max_completion_tokens"
        elif _BELOW_MINIMUM.search(said) and body.get(backend.limit_field, 0) < SHORTEST_HOSTED_REPLY:
            self._least_output = SHORTEST_HOSTED_REPLY
        elif unwanted := next((name for name in sent if re.search(_OPTIONAL[name], said, re.I)), None):
            self.dropped.add(unwanted)
        elif level := _level_instead(body.get("reasoning_effort"), said):
            if self.thinking != {"reasoning_effort": level}:
                warn(f"{backend.name} doesn't take --thinking {backend.level}, so it runs at the level {level}.")
            self.thinking = {"reasoning_effort": level}
        elif backend.level == "off" and not backend.may_think(backend.name) and _THINKING.search(said):
            was_sent, self.thinking = "reasoning_effort" in body, {}  # It has no thinking to turn off.
            return was_sent
        elif self.thinking and _THINKING.search(said):
            # Going on without it would measure something other than what the run records.
            raise InputError(
                f"{backend.name} doesn't take --thinking {backend.level}: {one_line(said)}. "
                "Choose another level, or leave the option out."
            )
        else:
            return False
        return True


def _level_instead(sent: str | None, said: str) -> str | None:
    """The nearest level of those that the server offers, if it objects to the one that was sent."""
    if sent is None or f"'{sent}'" not in said:
        return None
    offered = set(re.findall(r"'(\w+)'", said)) - {sent}
    return nearest_level(sent, offered) or ("low" if sent in ("none", "minimal") else None)


def _with_breakpoints(prompt: Prompt) -> list[dict[str, Any]]:
    """The messages, marked for OpenAI's cache. It matches only at marks, so earlier ones stay as the guide grows."""

    def marked(text: str) -> list[dict[str, Any]]:
        return [{"type": "text", "text": b, "prompt_cache_breakpoint": {"mode": "explicit"}} for b in blocks_of(text)]

    messages = prompt.messages()
    if prompt.context and prompt.context_in == "user":
        messages[-1]["content"] = [*marked(prompt.context), {"type": "text", "text": prompt.question}]
    else:
        for message in [*(message for message in messages if message["role"] == "tool"), *messages[-2:-1]]:
            message["content"] = marked(message["content"])
    return messages
