"""Anthropic's Messages API, directly or as Vertex AI serves it, with its strictness and its prompt cache."""

import json
import re
from dataclasses import dataclass
from urllib.parse import unquote

from tests.servers.loopback import Sent
from tests.servers.metered import EVENT_STREAM, VERTEX_TOKEN, Metered, Rejected, event, halves
from tests.servers.reader import tokenize

KEY = "sk-ant-dummy-key"
THINKING_TYPES = {
    "claude-haiku-5-5": {"adaptive", "disabled"},
    "claude-sonnet-5-5": {"adaptive", "between_tools"},
    "claude-sonnet-5-6": {"adaptive"},
    "claude-opus-5-5": {"adaptive"},
    "claude-haiku-4-5": {"enabled", "disabled"},
}
EFFORTS = ("low", "medium", "high", "xhigh", "max")
LOOKBACK = 20
TURN_TOKENS = 3
_FIELDS = {"tools", "tool_choice", "model", "messages", "system", "thinking", "output_config"}
_VERTEX_PATH = re.compile(r"/v1/projects/dummy/locations/[\w-]+/publishers/anthropic/models/(.+):(\w+)")


def error(status, kind, message, headers=None, **more):
    return Sent({"type": "error", "error": {"type": kind, "message": message, **more}}, status, headers or {})


def stream(*events):
    return Sent([b"".join(event(each, each["type"]) for each in events)], 200, EVENT_STREAM)


def _require(condition, message):
    if not condition:
        raise Rejected(error(400, "invalid_request_error", message))


@dataclass
class FakeAnthropic(Metered):
    name: str = "claude-haiku-5-5"
    output_limit: int = 128_000
    cache_minimum: int = 512
    lifecycle: str = "active"
    structured_outputs: bool = True
    lists_models: bool = True

    @property
    def env(self):
        if not self.vertex:
            return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}
        return {
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
            "GOOGLE_OAUTH_ACCESS_TOKEN": VERTEX_TOKEN,
        }

    def route(self, seen):
        given = seen.headers.get("authorization", "").removeprefix("Bearer ")
        if given != (VERTEX_TOKEN if self.vertex else KEY):
            return error(401, "authentication_error", f"invalid key {given}")
        path, body = self._from_vertex(seen) if self.vertex else (seen.path, seen.body)
        if path.startswith("/v1/models/") and self.lists_models:
            return self._describe(path.rpartition("/")[2])
        if path == "/v1/messages/count_tokens" and self.counts_tokens:
            self._check(body, _FIELDS)
            return {"input_tokens": self._read(body)[0]}
        if path == "/v1/messages":
            return self.generate(body, lambda fault: self._reply(body, fault))
        return Sent(b"404 page not found", 404)

    def _from_vertex(self, seen):
        if not (found := _VERTEX_PATH.fullmatch(unquote(seen.path))):
            return "", None
        body = dict(seen.body)
        _require(body.pop("anthropic_version", None), "anthropic_version: Field required")
        if found[1] == "count-tokens":
            return "/v1/messages/count_tokens", body
        return "/v1/messages", body | {"model": found[1]}

    def _types(self, name):
        if name not in (*THINKING_TYPES, self.name):
            raise Rejected(error(404, "not_found_error", f"model: {name}"))
        return THINKING_TYPES.get(name, {"adaptive", "disabled"})

    def _describe(self, name):
        types = self._types(name)
        kinds = {kind: {"supported": kind in types} for kind in ("adaptive", "enabled", "disabled", "between_tools")}
        effort = {"supported": "adaptive" in types}
        return {
            "type": "model",
            "id": name,
            "display_name": name,
            "created_at": "2026-01-01T00:00:00Z",
            "lifecycle": self.lifecycle,
            "max_input_tokens": self.window,
            "max_tokens": self.output_limit,
            "capabilities": {
                "thinking": {"supported": True, "types": kinds},
                "effort": effort | dict.fromkeys(EFFORTS, effort),
                "structured_outputs": {"supported": self.structured_outputs},
            },
        }

    def _check(self, body, fields):
        types, thinking, config = self._types(body["model"]), body.get("thinking"), body.get("output_config", {})
        _require(set(body) <= fields, f"{set(body) - fields}: Extra inputs are not permitted")
        _require(not thinking or thinking["type"] in types, "thinking.type is not supported for this model")
        if thinking and thinking["type"] == "enabled":
            _require(1024 <= thinking["budget_tokens"] < body.get("max_tokens", 10**9), "budget_tokens is out of range")
        _require("effort" not in config or ("adaptive" in types and config["effort"] in EFFORTS), "effort: unsupported")
        _require("format" not in config or self.structured_outputs, "output_config.format: unsupported")
        _require(body["messages"][-1]["role"] == "user", "This model does not support assistant message prefill")
        _require({turn["role"] for turn in body["messages"]} <= {"user", "assistant"}, "messages: Unexpected role")

    def _read(self, body):
        """The prompt's size and text, and for each block the size and cache key up to it, and whether it is marked."""
        form = body.get("output_config", {}).get("format")
        size = len(tokenize(json.dumps(form["schema"]))) if form else 0
        key = hash(json.dumps([body["model"], body.get("thinking"), form]))
        text, prefixes = "", []
        for content in filter(None, [body.get("system"), *(turn["content"] for turn in body["messages"])]):
            size += TURN_TOKENS
            for block in [{"text": content}] if isinstance(content, str) else content:
                is_marked = "cache_control" in block
                if "text" not in block:
                    _require(body.get("tools"), "Requests with tool_use or tool_result blocks must define tools")
                    block = {"text": block.get("content") or block["name"]}
                _require(block["text"].strip(), "messages: text content blocks must contain non-whitespace text")
                size += len(tokenize(block["text"]))
                key, text = hash((key, block["text"])), text + block["text"]
                prefixes.append((size, key, is_marked and size >= self.cache_minimum))
        _require(sum(is_marked for *_, is_marked in prefixes) <= 4, "A maximum of 4 blocks with cache_control")
        return size, text, prefixes

    def _refuse(self, fault):
        wait = {} if self.retry_after is None else {"retry-after": self.retry_after}
        if fault == "rate_limited":
            raise Rejected(error(429, "rate_limit_error", "This request would exceed your rate limit", wait))
        if fault == "overloaded":
            raise Rejected(error(529, "overloaded_error", "Overloaded", wait))
        if fault == "quota":
            code = {"error_code": "enforced_spend_limit_reached"}
            raise Rejected(error(429, "rate_limit_error", "You have reached your limit", details=code))

    def _reply(self, body, fault):
        self._check(body, _FIELDS | {"max_tokens", "stream"})
        _require(body["max_tokens"] <= self.output_limit, f"max_tokens: {body['max_tokens']} > {self.output_limit}")
        _require(body.get("stream"), "this loopback server only streams")
        self._refuse(fault)
        size, text, prefixes = self._read(body)
        marked = [(length, key) for length, key, is_marked in prefixes if is_marked]
        # Entries are written at marks, and looked for in the blocks just before a mark too.
        near = (prefixes[max(0, end - LOOKBACK) : end] for end, (*_, is_marked) in enumerate(prefixes, 1) if is_marked)
        _require(size <= self.window, f"prompt is too long: {size} tokens > {self.window} maximum")
        read = max((length for part in near for length, key, _ in part if key in self._cache), default=0)
        stored = max((length for length, _ in marked), default=0) - read
        default = "adaptive" if "adaptive" in self._types(body["model"]) else "disabled"
        thinks = body.get("thinking", {"type": default})["type"] in ("adaptive", "enabled")
        written = self.write(text, body["max_tokens"], thinks, fault)
        self.bill(size, written.output, read, stored)

        usage = {
            "input_tokens": size - read - stored,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": stored,
            "output_tokens": 1,
        }
        message = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": self.answers_as() or body["model"],
            "content": [],
        }
        events = [{"type": "message_start", "message": message | {"usage": usage}}, {"type": "ping"}, *_blocks(written)]
        if fault == "stream_error":
            events.append({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
        elif fault != "early_end":
            events += _ending(written, refused=fault in ("refused", "blocked"))
        return stream(*events), [key for _, key in marked]


def _blocks(written):
    contents = {"thinking": ["hm"] * bool(written.thinking), "text": halves(written.text)}
    for index, kind in enumerate(kind for kind in contents if contents[kind]):
        yield {"type": "content_block_start", "index": index, "content_block": {"type": kind, kind: ""}}
        for piece in contents[kind]:
            yield {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", kind: piece}}
        yield {"type": "content_block_stop", "index": index}


def _ending(written, refused):
    delta = {"stop_reason": "max_tokens" if written.cut else "end_turn"}
    if refused:
        delta = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": "general_harms"}}
    usage = {
        "input_tokens": None,
        "output_tokens": written.output,
        "output_tokens_details": {"thinking_tokens": written.thinking},
    }
    return [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]
