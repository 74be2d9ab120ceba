"""OpenAI's chat completions as each kind of server speaks them, with its way of handling overflow."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.servers.loopback import Drop, Generated, Loopback, Sent, pieces, token_choices
from tests.servers.metered import EVENT_STREAM, event
from tests.servers.reader import answer, is_question, tokenize

KINDS = ("llama.cpp", "vllm", "lmstudio", "openrouter", "ollama", "openai", "bare")
KEY = "sk-dummy-0123456789"
TEMPLATE = ["<start>", "<system>", "<end>", "<user>"]
TRAINED = 1_048_576
PROBE_LIMITS = (1, 16)
OVERFLOW = {"lmstudio": "middle", "ollama": "tail", "bare": "tail"}
TOO_LONG = {
    "llama.cpp": "request ({count} tokens) exceeds the available context size ({window} tokens), try increasing it",
    "vllm": "This model's maximum context length is {window} tokens. However, you requested {total} tokens "
    "({count} in the messages, {limit} in the completion).",
    "lmstudio": "The number of tokens to keep from the initial prompt is greater than the context length",
    "openrouter": "This endpoint's maximum context length is {window} tokens. However, you requested about {total} "
    "tokens ({count} of text input, {limit} in the output).",
    "ollama": "the input length exceeds the context length",
    "openai": "Your input exceeds the context window of this model. Please adjust your input and try again.",
    "bare": "prompt is too long: {count} tokens > {window} maximum",
}
REJECTIONS = {
    "max_tokens": "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
    "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
    "response_format": "Invalid parameter: 'response_format' of type 'json_schema' is not supported with this model.",
}


def error(status, message, code=None, headers=None):
    return Sent({"error": {"message": message, "code": code}}, status, headers or {})


@dataclass
class FakeCompatible(Loopback):
    kind: str = "openai"
    served: str = ""  # by default a model that is sold by the token, except behind an unknown gateway
    answers_as: Callable = lambda: None  # the model that a reply names, if that is another
    reports: Callable | None = None  # from the tokens of a call to more fields of its `usage`, such as a cost
    window: int = 1_000_000
    overflow: str | None = None  # "refuse", "tail", "middle", "empty" or "shift"; by default the kind's own
    model: Callable = answer
    delay: float = 0
    fault: Callable = lambda number: None  # for each question, from 1: a fault's name, or a response
    retry_after: float | None = None
    rejects: tuple = ()  # request fields that get a 400
    thinking_tokens: int = 0
    key: str | None = KEY  # None lets anyone in
    questions: list = field(default_factory=list)
    billed: list = field(default_factory=list)
    truths: list = field(default_factory=list)  # what really happened to each question that was answered
    most_in_flight: int = 0
    logprobs: Callable | None = None  # from a reply's text to its (token, logprob, [(token, logprob), ...])
    streams: str = "yes"  # or "plain" to answer with one JSON object, or "uncounted" to ignore `include_usage`
    provider: str = "DeepInfra"  # what OpenRouter names as the one that answered
    _in_flight: int = 0
    _loaded: bool = False
    _cache: list = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self):
        self.served = self.served or ("house-model" if self.kind == "bare" else "gpt-4.1-mini")

    @property
    def name(self):
        return f"openai/{self.served}"

    @property
    def env(self):
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": KEY}

    def respond(self, seen):
        path = seen.path.partition("?")[0]
        if self.kind == "bare" and path not in ("/v1/chat/completions", "/v1/embeddings"):
            return Sent(b"<html>Not Found</html>", 404)
        if self.key and (given := seen.headers.get("authorization")) != f"Bearer {self.key}":
            return error(401, f"Incorrect API key provided: {given}", "invalid_api_key")
        if seen.body and seen.body.get("model") != self.served and self.kind != "llama.cpp":
            return error(404, f"The model `{seen.body.get('model')}` does not exist", "model_not_found")
        if path == "/v1/chat/completions":
            return self._chat(seen.body)
        if path == "/v1/embeddings":
            return self._embed(seen.body["input"])
        if path == "/v1/models":
            headers = {"openai-version": "2020-10-01"} if self.kind == "openai" else {}
            return Sent({"object": "list", "data": [{"id": self.served, **self._listed()}]}, 200, headers)
        return self._native(path, seen.body) or Sent({"detail": "Not Found"}, 404)

    def stream(self, reply, seen):
        if not seen.body.get("stream") or self.streams == "plain":
            return reply
        counted = self.streams == "yes" and seen.body.get("stream_options", {}).get("include_usage")
        return Sent(completion_stream(reply, counted), 200, EVENT_STREAM)

    def _listed(self):
        accepted = {"max_tokens", "temperature", "structured_outputs", *(["reasoning"] * bool(self.thinking_tokens))}
        return {
            "llama.cpp": {"owned_by": "llamacpp", "meta": {"n_ctx_train": TRAINED, "size": 1234}},
            "vllm": {"owned_by": "vllm", "max_model_len": self.window},
            "openrouter": {
                "canonical_slug": self.served,
                "context_length": self.window,
                "top_provider": {"max_completion_tokens": 32_768},
                "supported_parameters": sorted(accepted - set(self.rejects)),
            },
        }.get(self.kind, {"owned_by": "system"})

    def _native(self, path, body):
        thinks = bool(self.thinking_tokens)
        match self.kind, path:
            case "llama.cpp", "/props":
                return {
                    "default_generation_settings": {"n_ctx": self.window},
                    "model_path": "/models/fake-Q4_K_M.gguf",
                    "chat_template": "{% if enable_thinking %}" if thinks else "",
                    "build_info": "b9222",
                    "is_sleeping": False,
                }
            case "llama.cpp", "/apply-template":
                return {"prompt": json.dumps(body["messages"])}
            case "llama.cpp", "/tokenize":
                return {"tokens": [7] * len(_render(json.loads(body["content"])))}
            case "vllm", "/tokenize":
                return {"count": len(_render(body["messages"])), "max_model_len": self.window}
            case ("vllm", "/version") | ("ollama", "/api/version"):
                return {"version": "0.24.0"}
            case "lmstudio", "/api/v1/models":
                instance = {"id": self.served, "config": {"context_length": self.window}}
                reasoning = {"reasoning": {"allowed_options": ["off", "on"], "default": "on"}} if thinks else {}
                model = {"key": self.served, "max_context_length": TRAINED, "quantization": {"name": "Q4_K_M"}}
                return {"models": [model | {"loaded_instances": [instance] * self._loaded, "capabilities": reasoning}]}
            case "lmstudio", _:
                return {"error": f"Unexpected endpoint or method. (GET {path}). Returning 200 anyway"}
            case "ollama", "/api/tags":
                return {"models": [{"name": f"{self.served}:latest", "digest": "abc123"}]}
            case "ollama", "/api/ps":
                entry = {"name": f"{self.served}:latest", "context_length": self.window, "size": 800, "size_vram": 400}
                return {"models": [entry] * self._loaded}
            case "ollama", "/api/show":
                return {
                    "model_info": {"general.architecture": "llama", "llama.context_length": TRAINED},
                    "details": {"quantization_level": "Q4_K_M", "format": "gguf"},
                    "capabilities": ["completion", *(["thinking"] * thinks)],
                }
        return None

    def _embed(self, texts):
        count = sum(len(tokenize(text)) for text in texts)
        self.billed.append({"input": count, "output": 0, "cache_read": 0, "cache_write": 0})
        data = [{"index": index, "embedding": [len(text), 0.5]} for index, text in enumerate(texts)]
        usage = {"prompt_tokens": count, "total_tokens": count, **(self.reports(count) if self.reports else {})}
        return {"data": data[::-1], "model": self.answers_as() or self.served, "usage": usage}

    def _chat(self, body):
        for name in self.rejects:
            if body.get(name, False) is not False:
                return error(400, REJECTIONS.get(name, f"Unrecognized request argument supplied: {name}"))
        self._loaded = True
        limit = body.get("max_completion_tokens") or body["max_tokens"]
        if limit in PROBE_LIMITS or not is_question(_text(body["messages"][-1])):
            return self._generate(body, limit, None, [])
        with self._lock:
            self.questions.append(body)
            number = len(self.questions)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            time.sleep(self.delay)
            fault = self.fault(number)
            if isinstance(fault, Sent | dict):
                return fault
            return self._rejection(fault) or self._generate(body, limit, fault, self.truths)
        finally:
            with self._lock:
                self._in_flight -= 1

    def _rejection(self, fault):
        wait = {} if self.retry_after is None else {"Retry-After": self.retry_after}
        return {
            "rate_limited": error(429, "Rate limit reached for requests", "rate_limit_exceeded", wait),
            "overloaded": error(503, "The engine is currently overloaded", None, wait),
            "quota": error(429, "You exceeded your current quota", "insufficient_quota"),
            "blocked": error(400, "The prompt triggered the content management policy", "content_filter"),
        }.get(fault)

    def _overflow(self, body):
        if self.kind == "openrouter" and {"id": "context-compression", "enabled": False} not in body.get("plugins", []):
            return "middle"
        return self.overflow or OVERFLOW.get(self.kind, "refuse")

    def _generate(self, body, limit, fault, truths):
        tokens = sent = _render(body["messages"])
        overflow, window = self._overflow(body), self.window
        reserved = limit if self.kind in ("vllm", "openrouter") else 0
        if len(sent) + reserved > window and overflow in ("refuse", "shift"):
            sizes = {"count": len(sent), "window": window, "limit": limit, "total": len(sent) + limit}
            return error(400, TOO_LONG[self.kind].format(**sizes))
        if len(sent) > window and overflow == "empty":
            return self._completion({"content": ""}, "stop", sent, 0, 0)
        if len(sent) > window:
            head, tail = (4, window - 4) if overflow == "tail" else (window // 3, window // 3)
            tokens = sent[:head] + sent[-tail:]
        if overflow == "refuse":
            limit = min(limit, window - len(tokens) + 1)

        thought = ["hm"] * (limit if fault == "thinking_only" else self.thinking_tokens * _may_think(body))
        text = [] if fault in ("empty", "refused") else tokenize(self.model("".join(tokens)))
        written = [*thought, *text, ""]
        count = min(len(written), limit)
        message = {"content": "".join(written[len(thought) : count])}
        if thought and self.kind != "openai":
            message["reasoning_content" if self.kind == "llama.cpp" else "reasoning"] = "".join(thought[:count])
        reason = "length" if count < len(written) else "stop"
        if fault == "refused":
            message = {"content": None, "refusal": "I can't help with that."}
        elif fault == "early_end":
            message, reason = {"content": message["content"][:12]}, None
        elif fault is None:
            shifted = len(tokens) + count - 1 > window
            truths.append("cut" if tokens is not sent else "shifted" if shifted else "whole")
        completion = self._completion(message, reason, tokens, count, min(len(thought), count))
        if choices := token_choices(self.logprobs, message["content"], body):
            completion["choices"][0]["logprobs"] = {"content": choices}
        return self._deliver(completion, fault)

    def _deliver(self, completion, fault):
        while fault == "hang" and not self.gone:
            time.sleep(0.02)
        if fault in ("hang", "dropped"):
            raise Drop
        return Sent(b"<html>Bad gateway</html>") if fault == "garbage" else completion

    def _completion(self, message, reason, tokens, output, thinking):
        # As OpenAI does it: a shared opening is cached from 1,024 tokens on, in steps of 128, and writing is free.
        cached, before = 0, self._cache
        while cached + 128 < len(tokens) and tokens[cached : cached + 128] == before[cached : cached + 128]:
            cached += 128
        cached, self._cache = cached if cached >= 1024 else 0, tokens
        self.billed.append({"input": len(tokens), "output": output, "cache_read": cached, "cache_write": 0})
        return Generated(
            {
                **({"provider": self.provider} if self.kind == "openrouter" else {}),
                "model": self.answers_as() or self.served,
                "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}],
                "usage": {
                    "prompt_tokens": len(tokens),
                    "completion_tokens": output,
                    "total_tokens": len(tokens) + output,
                    "prompt_tokens_details": {"cached_tokens": cached},
                    "completion_tokens_details": {"reasoning_tokens": thinking},
                    **(self.reports(len(tokens) + output) if self.reports else {}),
                },
            }
        )


def completion_stream(reply, counted=True):
    """The events in which a completion is streamed. The counts come last, in an event without choices."""
    (choice,) = reply["choices"]
    common = {name: value for name, value in reply.items() if name not in ("choices", "usage")}
    texts = {kind: text for kind, text in reversed(choice["message"].items()) if kind != "role" and text}
    deltas = [{"role": "assistant"}, *({kind: piece} for kind, text in texts.items() for piece in pieces(text))]
    choices = [{"delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"delta": {}, "finish_reason": choice["finish_reason"]})
    if tokens := choice.get("logprobs", {}).get("content"):
        choices[-2]["logprobs"], choices[-1]["logprobs"] = {"content": tokens[:1]}, {"content": tokens[1:]}
    events = [common | {"choices": [each], "usage": None} for each in choices]
    events += [common | {"choices": [], "usage": reply.get("usage")}] * bool(counted)
    return [b": keep-alive\n\n", *map(event, events), b"data: [DONE]\n\n"]


def _text(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _render(messages):
    return TEMPLATE + [token for message in messages for token in [*tokenize(_text(message)), "", ""]]


def _may_think(body):
    effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
    return effort != "none" and body.get("chat_template_kwargs", {}).get("enable_thinking", True)
