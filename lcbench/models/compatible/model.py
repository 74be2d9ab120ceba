"""Any server that speaks OpenAI's chat completions: llama.cpp, vLLM, LM Studio, OpenRouter, Ollama, a gateway."""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lcbench.errors import InputError
from lcbench.models.base import (
    SHORTEST_HOSTED_REPLY,
    Broken,
    Call,
    Loaded,
    Model,
    ModelOptions,
    Prompt,
    Reply,
    RequestError,
    ServerInfo,
    TooLong,
    Usage,
)
from lcbench.models.compatible.backends import Backend, recognise
from lcbench.models.compatible.completions import (
    complaint,
    failure,
    has_failed,
    read_reply,
    read_usage,
    reply_in_error,
    room_left,
)
from lcbench.models.compatible.endpoint import Endpoint, openai_route
from lcbench.models.http import Response, checked_vectors, dig
from lcbench.models.ollama import LOAD_SECONDS
from lcbench.models.route import Route
from lcbench.terminal import one_line, warn

EMBED_SECONDS = 600
_MOST_ADAPTATIONS = 6
_SCHEMA = re.compile(r"response.format|json.schema|structured.output|guided.(json|decoding)", re.I)
_THINKING = re.compile(r"reasoning|thinking|think value|chat_template_kwargs", re.I)
_BELOW_MINIMUM = re.compile(r"max_\w*tokens.{0,80}(below minimum|>= 16|at least 16)", re.I)


class Compatible(Model):
    def __init__(self, name: str, options: ModelOptions, route: Route | None = None) -> None:
        self._name = name
        self._options = options
        self._endpoint = Endpoint(route or openai_route(options))
        self._backend = Backend(self._endpoint, name, options.thinking, {})
        self._thinking: dict[str, Any] = {}
        self._least_output = 1
        self._output_limit: int | None = None
        self._lock = threading.Lock()
        self._warned_of_schema = False

    def describe(self) -> ServerInfo:
        endpoint = self._endpoint
        self._backend = recognise(endpoint, self._name, self._options.thinking)
        by_address = ServerInfo(
            provider="openai",
            model=self._name,
            billing="unknown" if endpoint.is_private() else "metered",
            price_list=endpoint.price_list(),
            address=endpoint.address,
        )
        deployment = self._backend.describe(by_address)
        self._thinking, self._output_limit = deployment.thinking_sent, deployment.output_limit
        return replace(deployment, loaded=self._backend.loaded())

    def load(self) -> Loaded | None:
        return self.send(Prompt("Hello"), Call(1, LOAD_SECONDS)).loaded if self._backend.loads_on_demand else None

    def send(self, prompt: Prompt, call: Call) -> Reply:
        response = self._complete(prompt, call)
        reply = reply_in_error(response) if has_failed(response) else read_reply(response.body)
        if reply is None:
            raise failure(response, self._endpoint, self._name)
        reply = replace(reply, loaded=self._loaded())
        if not (reply.text.strip() or reply.finish == "refused" or has_failed(response)):
            _check_silence(reply, call)
        return reply

    def count_tokens(self, prompt: Prompt) -> int | None:
        return self._backend.count({"model": self._name, "messages": prompt.messages(), **self._thinking})

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        asked = {"model": self._name, "input": list(texts), "encoding_format": "float"}
        response = self._endpoint.request("/embeddings", asked, EMBED_SECONDS)
        if response.status == 501:
            raise InputError(f"{self._name} gives no embeddings: {one_line(complaint(response))}")
        if has_failed(response):
            raise failure(response, self._endpoint, self._name)
        entries, usage = response.body.get("data"), read_usage(response.body)
        entries = entries if isinstance(entries, list) else []
        if all(type(dig(entry, "index")) is int for entry in entries):
            entries = sorted(entries, key=lambda entry: entry["index"])
        return checked_vectors([dig(entry, "embedding") for entry in entries], len(texts), usage), usage

    def close(self) -> None:
        self._endpoint.close()

    def _complete(self, prompt: Prompt, call: Call) -> Response:
        """Send the request, again without whatever the server rejects. A rejected request costs nothing."""
        limit = min(call.max_output, self._output_limit or call.max_output)
        for _ in range(_MOST_ADAPTATIONS):
            body = self._body(prompt, limit)
            response = self._endpoint.request("/chat/completions", body, call.timeout)
            if response.status not in (400, 422) or reply_in_error(response):
                break
            if isinstance(failure(response, self._endpoint, self._name), TooLong):
                room = self._room(prompt, response)
                if not room or room >= limit:
                    break
                limit = room
            elif not self._adapt(body, complaint(response)):
                break
        return response

    def _room(self, prompt: Prompt, response: Response) -> int | None:
        room = room_left(response)
        # vLLM's message may give only a lower bound of the prompt's size.
        if room and (count := self.count_tokens(prompt)) and (window := self._loaded().window):
            return max(0, window - count)
        return room

    def _body(self, prompt: Prompt, limit: int) -> dict[str, Any]:
        backend = self._backend
        body = {"model": self._name, "messages": prompt.messages(), "stream": False, **backend.fields, **self._thinking}
        body[backend.limit_field] = max(limit, self._least_output)
        if prompt.schema and backend.takes_schema:
            schema = {"name": "answers", "strict": True, "schema": prompt.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif prompt.schema:
            with self._lock:
                if not self._warned_of_schema:
                    warn(f"openai/{self._name} takes no JSON schema, so only the prompt asks for JSON.")
                self._warned_of_schema = True
        return body

    def _adapt(self, body: dict[str, Any], said: str) -> bool:
        """Remember what the server objects to. It goes by `body`, as another thread may have adapted since."""
        backend = self._backend
        if "max_tokens" in body and "max_completion_tokens" in said and re.search("support|instead", said):
            backend.limit_field = "max_completion_tokens"
        elif _BELOW_MINIMUM.search(said) and body.get(backend.limit_field, 0) < SHORTEST_HOSTED_REPLY:
            self._least_output = SHORTEST_HOSTED_REPLY
        elif "temperature" in body and "temperature" in said.lower():
            backend.fields = {name: value for name, value in backend.fields.items() if name != "temperature"}
        elif "response_format" in body and _SCHEMA.search(said):
            backend.takes_schema = False
        elif self._thinking and _THINKING.search(said):
            # Going on without it would measure something other than what the run records.
            raise InputError(
                f"{self._name} doesn't take --thinking {self._options.thinking}: {one_line(said)}. "
                "Choose another level, or leave the option out."
            )
        else:
            return False
        return True

    def _loaded(self) -> Loaded:
        try:
            return self._backend.loaded()
        except RequestError:
            return Loaded()  # the reply is worth keeping without it


def _check_silence(reply: Reply, call: Call) -> None:
    """A reply with no text stands only if it ran out of tokens, or was sent for its counts alone."""
    usage, window = reply.usage, reply.loaded.window
    wrote = bool(usage.output or reply.thinking)
    if not wrote and window and (usage.input or 0) > window:  # how LM Studio refuses, under one of its policies
        raise TooLong(f"{usage.input:,} tokens don't fit the window of {window:,}, and the reply was empty")
    if not ((wrote and reply.finish == "length") or (call.max_output in (1, SHORTEST_HOSTED_REPLY) and usage.input)):
        raise Broken("the reply is empty", usage if usage.input else None)
