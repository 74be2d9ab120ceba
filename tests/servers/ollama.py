"""Ollama's native API, with each version's way of handling a prompt that is too long."""

import json
import math
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import takewhile

from tests.servers.compatible import completion_stream
from tests.servers.loopback import Generated, Loopback, Sent, pieces, token_choices
from tests.servers.reader import answer, is_question, tokenize

KEEP = 4
NANOSECONDS_A_TOKEN = 10**6
DIMENSIONS = 64
TEMPLATE = ["<start>", "<system>", "<end>", "<user>"]


@dataclass
class FakeOllama(Loopback):
    version: str = "0.24.0"
    digest: str = "abc123"
    advertised: int = 131_072
    default_window: int = 4096
    overflow: str = "tail"  # up to 0.24; "half" from 0.30.11; "refuse" for some models there
    obeys_fields: bool = True  # `truncate` and `shift`, from 0.12.4
    tells_window: bool = True  # in /api/ps, from 0.10
    counts: str = "full"  # or "missing", "zero", "uncached"
    capabilities: tuple = ("completion",)
    thinking_tokens: int = 0
    remote: bool = False
    installed: bool = True
    memory_limit: int | None = None  # the largest window that loads
    gpu_limit: int | None = None  # the largest window that is all on the GPU
    model: Callable = answer
    cached_model: Callable | None = None  # answers in its place where most of the prompt came from the cache
    cache_limit: float = math.inf  # longer prompts are read anew, as past a sliding window
    tokens_read: int = 0
    embedding_limit: float = math.inf  # in words
    window_step: int = 1  # 256 from 0.30
    shifts: bool = True  # False for models with a vision part
    renders: bool = True  # it obeys `_debug_render_only`, which came a little before `truncate`
    template_drops: Callable = lambda place, message: False
    tokenizer: Callable = tokenize
    fault: Callable = lambda number: None  # called for each question or embedding; may return a response or raise Drop
    truths: list = field(default_factory=list)  # what really happened to each question
    logprobs: Callable | None = None  # from a reply's text to its (token, logprob, [(token, logprob), ...])
    thinking_values: tuple = ()  # what /api/show lists as the values of `think`
    _name: str = "fake:latest"  # it answers to any name
    _window: int | None = None
    _cache: list = field(default_factory=list)

    @property
    def questions(self):
        return [seen.body for seen in self.seen if seen.path == "/api/chat" and _is_question(seen.body)]

    def respond(self, seen):
        if name := (seen.body or {}).get("model"):
            self._name = name if ":" in name else f"{name}:latest"
        if seen.path == "/api/version":
            return {"version": self.version}
        if seen.path == "/api/pull":
            self.installed = True
            return Sent([b'{"status":"pulling","total":9,"completed":9}\n', b'{"status":"success"}\n'])
        if seen.path == "/api/tags":
            digests = {"other:1b": "fff", self._name: self.digest}
            return {"models": [{"name": name, "model": name, "digest": digest} for name, digest in digests.items()]}
        if seen.path == "/api/ps":
            return {"models": [{"name": "other:1b", "context_length": 77, "size": 1}, *self._loaded()]}
        if seen.path == "/v1/models":
            return {"data": [{"id": self._name, "owned_by": "library"}]}
        if seen.path == "/v1/chat/completions":
            return self._completion(seen.body)
        if seen.path not in ("/api/show", "/api/chat", "/api/embed") or not self.installed:
            return Sent({"error": "model 'fake' not found"}, 404)
        if seen.path == "/api/show":
            return {
                "model_info": {"general.architecture": "llama", "llama.context_length": self.advertised},
                "details": {"quantization_level": "Q4_K_M", "format": "gguf"},
                "capabilities": list(self.capabilities),
                **({"thinking": {"values": list(self.thinking_values)}} if self.thinking_values else {}),
                **({"remote_host": "https://cloud.example"} if self.remote else {}),
            }
        if seen.path == "/api/embed":
            return self.fault(sum(one.path == seen.path for one in self.seen)) or self._embed(seen.body)
        if "embedding" in self.capabilities and "completion" not in self.capabilities:
            return Sent({"error": '"fake" does not support chat'}, 400)
        return (_is_question(seen.body) and self.fault(len(self.questions))) or self._chat(seen.body)

    def stream(self, reply, seen):
        if seen.path == "/v1/chat/completions":
            return Sent(completion_stream(reply)) if seen.body.get("stream") else reply
        return Sent(chat_stream(reply)) if seen.body.get("stream", True) else reply

    def _embed(self, body):
        """Each vector counts the words of a text, so texts that share words are close."""
        if "embedding" not in self.capabilities:
            return Sent({"error": "this model does not support embeddings"}, 501)
        given = [body["input"]] if isinstance(body["input"], str) else body["input"]
        texts = [re.findall(r"\w+", text.lower()) for text in given]
        if body.get("truncate") is False and max(map(len, texts)) > self.embedding_limit:
            return Sent({"error": "the input length exceeds the context length"}, 400)
        texts = [words[: min(len(words), self.embedding_limit)] for words in texts]
        slots = [[zlib.crc32(word.encode()) % DIMENSIONS for word in words] for words in texts]
        counts = {"prompt_eval_count": sum(map(len, texts))} if self.counts == "full" else {}
        return {"embeddings": [[taken.count(slot) for slot in range(DIMENSIONS)] for taken in slots], **counts}

    def _completion(self, body):
        native = self._chat({"messages": body["messages"], "options": {"num_predict": body["max_tokens"]}})
        if isinstance(native, Sent):
            return Sent({"error": {"message": native.body["error"]}}, native.status)
        return Generated(
            {
                "choices": [{"message": native["message"], "finish_reason": native["done_reason"]}],
                "usage": {"prompt_tokens": native.get("prompt_eval_count"), "completion_tokens": native["eval_count"]},
            }
        )

    def _loaded(self):
        if not self._window or self.remote:
            return []
        size = 3_000_000_000 + 100_000 * self._window
        on_gpu = size if self._window <= (self.gpu_limit or self._window) else size // 2
        told = {"context_length": self._window} if self.tells_window else {}
        return [{"name": self._name, "size": size, "size_vram": on_gpu, **told}]

    def _chat(self, body):
        options = body.get("options", {})
        if body.get("think") and "thinking" not in self.capabilities:
            return Sent({"error": '"fake" does not support thinking'}, 400)
        window = min(options.get("num_ctx", self.default_window), self.advertised)
        if self.memory_limit and window > self.memory_limit:
            return Sent({"error": "model requires more system memory (19.2 GiB) than is available (14 GiB)"}, 500)
        if window != self._window:
            self._window, self._cache = window, []

        sent, may_cut = self._render(body["messages"]), not self.obeys_fields or body.get("truncate") is not False
        if self.renders and self.obeys_fields and body.get("_debug_render_only"):
            shown = self._render(self._kept(body["messages"], window)) if may_cut else sent
            return {"_debug_info": {"rendered_template": "".join(token or "<|>" for token in shown)}}
        padded = window + -window % self.window_step
        if len(sent) > (window if may_cut else padded) and (self.overflow == "refuse" or not may_cut):
            return Sent({"error": "the input length exceeds the context length"}, 400)
        tokens = self._fit(body["messages"], window if may_cut else padded)

        cached = sum(takewhile(bool, map(str.__eq__, self._cache, tokens[:-1])))
        cached, self._cache = cached * (len(tokens) <= self.cache_limit), tokens
        self.tokens_read += len(tokens) - cached
        model = self.cached_model if self.cached_model and 2 * cached > len(tokens) else self.model

        thought = [f" h{n}" for n in range(self.thinking_tokens)] if body.get("think") is not False else []
        written = [*thought, *self.tokenizer(model("".join(tokens))), ""]
        room = options.get("num_predict", 10**6)
        if not self.shifts or (self.obeys_fields and body.get("shift") is False):
            room = min(room, padded - len(tokens) + 1)
        count = min(len(written), room)
        if _is_question(body):
            self.truths.append(
                "cut" if len(tokens) < len(sent) else "shifted" if len(tokens) + count - 1 > padded else "whole"
            )
        reported = {"full": len(tokens), "zero": 0, "uncached": len(tokens) - cached}.get(self.counts)
        text = "".join(written[len(thought) : count])
        return Generated(
            {
                "logprobs": token_choices(self.logprobs, text, body),
                "message": {"role": "assistant", "content": text, "thinking": "".join(thought[:count])},
                "done": True,
                "done_reason": "length" if count < len(written) else "stop",
                "eval_count": count,
                "prompt_eval_duration": NANOSECONDS_A_TOKEN * (len(tokens) - cached),
                **({} if reported is None else {"prompt_eval_count": reported}),
            }
        )

    def _render(self, messages):
        texts = (
            message["content"] + "".join(map(json.dumps, message.get("tool_calls", ())))
            for place, message in enumerate(messages)
            if not self.template_drops(place, message)
        )
        return TEMPLATE + [token for text in texts for token in [*self.tokenizer(text), "", ""]]

    def _kept(self, messages, window):
        for first in range(len(messages)):
            kept = [message for message in messages[:first] if message["role"] == "system"] + messages[first:]
            if len(self._render(kept)) <= window:
                break
        return kept

    def _fit(self, messages, window):
        """Drop the oldest messages whole, then cut what is left."""
        tokens = self._render(self._kept(messages, window))
        if len(tokens) <= window:
            return tokens
        kept = window if self.overflow == "tail" else window - (window - KEEP - 1) // 2
        return tokens[:KEEP] + tokens[len(tokens) - (kept - KEEP) :]


def _is_question(body):
    return body.get("options", {}).get("num_predict") != 1 and is_question(body["messages"][-1]["content"])


def chat_stream(reply):
    """The lines in which Ollama streams a reply. Only the last has the counts."""
    message, tokens = reply["message"], reply.get("logprobs") or []
    parts = [{kind: piece} for kind in ("thinking", "content") for piece in pieces(message.get(kind, ""))]
    events = [{"message": {"content": ""} | part, "done": False} for part in parts]
    if events:
        events[0]["logprobs"], tokens = tokens[:1], tokens[1:]
    events.append(reply | {"message": {"content": ""}, "logprobs": tokens})
    return [json.dumps(event).encode() + b"\n" for event in events]
