"""Gemini, from the Gemini API or from Vertex AI."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

import httpx2
from google import genai
from google.genai import errors, types

from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line, warn
from lcbench.models.base import (
    Call,
    IncompleteReply,
    Model,
    ModelOptions,
    NoCredentials,
    Prompt,
    Reply,
    ServerInfo,
    ToolCall,
    Turn,
    Usage,
    as_text,
)
from lcbench.models.hosted import (
    ASK_SECONDS,
    NO_SUCH_ENDPOINT,
    VERTEX_EXPRESS,
    Rejection,
    Service,
    checked_name,
    gemini_service,
    silence_sdks,
    vertex_credentials,
)
from lcbench.models.http import checked_vectors, client_factory, dig, positive, text_of
from lcbench.models.route import setting
from lcbench.models.streams import FirstToken
from lcbench.spec import Thinking

# Every 429 speaks of quota and billing, even one that passes in a minute.
_SPENT = re.compile(r"PerDay|per day|limit: 0\b|spend(ing)? cap|credits are depleted", re.I)
_OUT_OF_TOKENS = {"MAX_TOKENS", "CONTINUATION"}
_REFUSALS = {
    "BLOCKLIST",
    "ESCALATION",
    "LANGUAGE",
    "MODEL_ARMOR",
    "PROHIBITED_CONTENT",
    "PUP_LIMITED_DISABLED",
    "RECITATION",
    "SAFETY",
    "SPII",
}
# The API reports whether a model thinks, but not its levels.
_NEVER_THINKS = re.compile(r"gemini-(1|2\.0)|embedding")
_TAKES_MINIMAL = re.compile(r"gemini-3(\.[1-6])?-flash")
_BUDGETS = {"off": 0, "low": 1024, "medium": 4096, "high": 8192}
_LEAST_PRO_BUDGET = 128


class Gemini(Model):
    def __init__(self, name: str, options: ModelOptions) -> None:
        silence_sdks()
        self._name = checked_name(name).removeprefix("models/")
        self._options = options
        self._service = gemini_service(options)
        account, url = _account(self._service), self._service.route.url
        self._http = client_factory(url)()
        # Aliases such as gemini-flash-latest exist in the beta API only.
        alias = name.endswith("-latest") and not account["vertexai"]
        # Without retry_options the SDK makes one attempt.
        transport = types.HttpOptions(
            base_url=str(url),
            httpx_client=self._http,
            timeout=ASK_SECONDS * 1000,
            api_version="v1beta" if alias else None,
        )
        self._client = genai.Client(**account, http_options=transport)
        self._thinking: dict[str, Any] = {}
        self._output_limit: int | None = None
        self._can_count = True

    def describe(self) -> ServerInfo:
        told, can_think = types.Model(), None
        if not self._client.vertexai:  # Vertex AI reports no limits.
            with self._own_errors(ASK_SECONDS):
                told = self._client.models.get(model=self._name)
            can_think = bool(told.thinking)
        self._thinking, thinks = thinking_config(self._name, self._options.thinking, can_think)
        self._output_limit = positive(told.output_token_limit)
        return replace(
            self._service.known("google", self._name),
            advertised_tokens=positive(told.input_token_limit),
            output_limit=self._output_limit,
            thinks=thinks,
            thinking_sent={"thinkingConfig": self._thinking} if self._thinking else {},
        )

    def send(self, prompt: Prompt, call: Call) -> Reply:
        config = types.GenerateContentConfig(
            system_instruction=prompt.system_text or None,
            max_output_tokens=min(call.max_output, self._output_limit or call.max_output),
            response_mime_type="application/json" if prompt.schema else None,
            response_json_schema=prompt.schema or None,
            thinking_config=types.ThinkingConfig(**self._thinking) if self._thinking else None,
            automatic_continuation=False,  # each continuation is billed for the whole prompt
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            http_options=types.HttpOptions(timeout=max(1, round(call.timeout * 1000))),
            **_tools(prompt),
        )
        clock, models = FirstToken(), self._client.models
        with self._own_errors(call.timeout, prompt):
            chunks = models.generate_content_stream(model=self._name, contents=_turns(prompt), config=config)
            return replace(read_reply(chunks, clock), first_token_seconds=clock.seconds)

    def count_tokens(self, prompt: Prompt) -> int | None:
        if not self._can_count:
            return None
        if prompt.tools:  # The SDK counts those on Vertex AI only.
            return None
        # The same holds for a system instruction, but as a turn it has the same tokens.
        system = [_content("user", prompt.system_text)] if prompt.system_text else []
        with self._own_errors(ASK_SECONDS):
            try:
                counted = self._client.models.count_tokens(model=self._name, contents=[*system, *_turns(prompt)])
                return positive(counted.total_tokens)
            except errors.APIError as error:
                if error.code not in NO_SUCH_ENDPOINT:
                    raise
        self._can_count = False
        return None

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        vectors: list[list[float]] = []
        counts: list[int] = []
        size = 1 if "maas" in self._name else max(1, len(texts))  # Vertex AI's partner models take no batches.
        for start in range(0, len(texts), size):
            # The SDK would merge bare strings into one content for the newer models.
            batch: list[Any] = [_content("user", text) for text in texts[start : start + size]]
            with self._own_errors(ASK_SECONDS):
                response = self._client.models.embed_content(model=self._name, contents=batch)
            vectors += checked_vectors([each.values for each in response.embeddings or []], len(batch), Usage())
            counts.append(_embedded_tokens(response))
        return vectors, Usage(input=sum(counts), output=0) if all(counts) else Usage()

    def close(self) -> None:
        self._client.close()
        self._http.close()

    @contextmanager
    def _own_errors(self, timeout: float, prompt: Prompt | None = None) -> Iterator[None]:
        try:
            yield
        except errors.APIError as error:
            message = text_of(error.message)
            if not isinstance(error.response, httpx2.Response) or error.response.is_success:
                raise IncompleteReply(f"the reply broke off: {one_line(message)}") from None
            rejection = _rejection(error.response, error.details, message, prompt)
            if error.status == "FAILED_PRECONDITION" and not rejection.blames_schema:
                fix = "Check the project's billing and region."
                raise InputError(
                    f"{self._service.title} won't serve this account ({one_line(message)}). {fix}"
                ) from None
            raise self._service.rejected(self._name, rejection, self.count_tokens) from None
        except Exception as error:
            raise self._service.failed(error, timeout) from None


def _content(role: str, text: str) -> types.Content:
    return types.Content(role=role, parts=[types.Part(text=text)])


def _turns(prompt: Prompt) -> list[Any]:
    """The results of calls that were made together stand in one turn. Calls in a finished turn need no signatures."""
    contents = []
    for role, same in groupby([*prompt.earlier_turns, Turn("user", prompt.user_text)], attrgetter("role")):
        if parts := [part for turn in same for part in _parts(turn)]:
            contents.append(types.Content(role="model" if role == "assistant" else "user", parts=parts))
    return contents


def _parts(turn: Turn) -> list[types.Part]:
    if turn.role == "tool":
        return [types.Part.from_function_response(name=turn.tool_name, response={"output": turn.text})]
    calls = [types.Part.from_function_call(name=call.name, args=call.values or {}) for call in turn.calls]
    return [types.Part(text=turn.text), *calls] if turn.text else calls


def _tools(prompt: Prompt) -> dict[str, Any]:
    declared = [
        types.FunctionDeclaration(
            name=tool["name"], description=tool.get("description"), parameters_json_schema=tool.get("parameters")
        )
        for tool in prompt.tools
    ]
    mode = types.FunctionCallingConfig(mode=types.FunctionCallingConfigMode("AUTO" if prompt.may_call else "NONE"))
    tools = [types.Tool(function_declarations=declared)]
    return {"tools": tools, "tool_config": types.ToolConfig(function_calling_config=mode)} if declared else {}


def _embedded_tokens(response: types.EmbedContentResponse) -> int:
    if response.usage_metadata and response.usage_metadata.prompt_token_count:
        return response.usage_metadata.prompt_token_count
    return round(sum(each.statistics.token_count or 0 for each in response.embeddings or [] if each.statistics))


def _rejection(response: httpx2.Response, body: object, message: str, prompt: Prompt | None) -> Rejection:
    status, details = response.status_code, str(dig(body, "error", "details"))
    delay = re.search(r"retryDelay\W+(\d+(\.\d+)?)s", details)
    return Rejection(
        status,
        f"{message} {details}" if status == 429 else message,  # Only the details name the quota.
        response.headers,
        prompt,
        overloaded=dig(body, "error", "status") == "UNAVAILABLE",
        wait=float(delay[1]) if delay else None,
        bad_key="API_KEY_INVALID" in details or (status == 400 and "API key" in message),
        spent=status == 429 and bool(_SPENT.search(f"{message} {details}")),
    )


def _account(service: Service) -> dict[str, Any]:
    """The client's arguments. All are explicit, so that the SDK searches for no credentials of its own."""
    region, project = service.vertex_region, setting("GOOGLE_CLOUD_PROJECT")
    if region in (None, VERTEX_EXPRESS):
        key = service.key("Gemini needs a key. Set GEMINI_API_KEY, or GOOGLE_GENAI_USE_ENTERPRISE=true for Vertex AI.")
        return {"vertexai": bool(region), "api_key": key}
    if not project:
        raise NoCredentials("Gemini on Vertex AI needs a project. Set GOOGLE_CLOUD_PROJECT.")
    return {"vertexai": True, "project": project, "location": region, "credentials": vertex_credentials(service)}


def read_reply(chunks: Iterable[types.GenerateContentResponse], clock: FirstToken) -> Reply:
    parts: list[types.Part] = []
    counts = version = reason = blocked = None
    for chunk in chunks:
        counts = chunk.usage_metadata or counts
        version = chunk.model_version or version
        if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
            blocked = chunk.prompt_feedback.block_reason.value
        for candidate in (chunk.candidates or [])[:1]:
            for part in candidate.content.parts or [] if candidate.content else []:
                clock.see(part.text or "")
                parts.append(part)
            reason = candidate.finish_reason.value if candidate.finish_reason else reason

    usage, version = _usage(counts), one_line(text_of(version)) or None
    if blocked:
        return Reply("", "refused", usage, refusal=one_line(f"prompt blocked: {blocked}"), model_version=version)
    if reason is None:
        # The counts so far leave out some output, so they are not the bill.
        raise IncompleteReply("the reply ended before it was complete")
    text = "".join(text_of(part.text) for part in parts if not part.thought)
    thinking = "".join(text_of(part.text) for part in parts if part.thought)
    asked = (part.function_call for part in parts if part.function_call)
    calls = [ToolCall(text_of(call.name), text_of(as_text(call.args)), text_of(call.id)) for call in asked]
    if reason == "MALFORMED_FUNCTION_CALL":
        return Reply(text, "stop", usage, thinking, model_version=version, calls=[ToolCall("", reason)])
    if reason in _REFUSALS:
        return Reply(text, "refused", usage, thinking, refusal=reason, model_version=version)
    if reason in _OUT_OF_TOKENS:
        return Reply(text, "length", usage, thinking, model_version=version)
    if reason != "STOP":
        raise IncompleteReply(f"the reply stopped early ({one_line(reason)})", usage)
    if not (text.strip() or thinking or calls):
        raise IncompleteReply("the reply was empty", usage)
    return Reply(text, "stop", usage, thinking, model_version=version, calls=calls)


def _usage(counts: types.GenerateContentResponseUsageMetadata | None) -> Usage:
    if counts is None or not positive(counts.prompt_token_count):
        return Usage()
    thinking = positive(counts.thoughts_token_count) or 0  # the API leaves out every zero
    return Usage(
        input=counts.prompt_token_count,
        output=(positive(counts.candidates_token_count) or 0) + thinking,
        thinking=thinking,
        cache_read=positive(counts.cached_content_token_count) or 0,
        cache_write=0,  # the implicit cache charges nothing for writes
    )


def thinking_config(name: str, level: Thinking, can_think: bool | None) -> tuple[dict[str, Any], bool]:
    """The request's thinking_config, and whether the model will think. `can_think` is None if it is not reported."""
    if can_think is False or (can_think is None and _NEVER_THINKS.search(name)):
        return {}, False
    if level == "default":
        return {}, "gemini-2.5-flash-lite" not in name
    if level == "off" and "gemini-2.5-flash" not in name:
        warn(f"{name} can't turn thinking off, so it runs at its lowest level.")
        if "gemini-2.5" in name:
            return {"thinking_budget": _LEAST_PRO_BUDGET}, True
        return {"thinking_level": "MINIMAL" if _TAKES_MINIMAL.search(name) else "LOW"}, True
    if "gemini-2.5" in name:
        return {"thinking_budget": _BUDGETS[level]}, level != "off"
    return {"thinking_level": level.upper()}, True
