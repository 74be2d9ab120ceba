"""The Gemini API, directly or as Vertex AI serves it, with its strictness and its implicit cache."""

import re
import zlib
from dataclasses import dataclass

from tests.servers.loopback import Sent
from tests.servers.metered import EVENT_STREAM, VERTEX_TOKEN, Metered, Rejected, event, halves
from tests.servers.reader import tokenize

KEY = "dummy-gemini-key"
_FROM_LOW = ("LOW", "MEDIUM", "HIGH")
# The levels or budgets that each model takes.
THINKING = {
    "gemini-3.5-flash": ("MINIMAL", *_FROM_LOW),
    "gemini-3.6-flash": ("MINIMAL", *_FROM_LOW),
    "gemini-3.8-flash": _FROM_LOW,
    "gemini-3.1-pro-preview": _FROM_LOW,
    "gemini-2.5-flash": range(24_577),
    "gemini-2.5-pro": range(128, 32_769),
    "gemini-2.0-flash": (),
    "gemini-embedding-001": (),
    "gemini-embedding-2": (),
}
ROUTED = {"gemini-3.5-flash": "gemini-3.6-flash"}
CACHE_STEP = 256
_CONFIG = {"maxOutputTokens", "responseMimeType", "responseJsonSchema", "thinkingConfig"}
_PATH = re.compile(r"/v1(?:beta)?/models/([^:]+):?(\w*)(?:\?alt=sse)?")
_VERTEX_PATH = re.compile(
    r"/v1beta1/(?:projects/dummy/locations/[\w-]+/)?publishers/google/models/([^:]+):(\w+)(?:\?alt=sse)?"
)


def error(status, kind, message, *details):
    return Sent({"error": {"code": status, "message": message, "status": kind, "details": list(details)}}, status)


def stream(*chunks):
    return Sent([b"".join(map(event, chunks))], 200, EVENT_STREAM)


def vector(text):
    """Texts that share words point the same way."""
    values = [0.0] * 64
    for word in re.findall(r"[\w-]+", text.lower()):
        values[zlib.crc32(word.encode()) % len(values)] += 1
    return values


def _require(condition, message):
    if not condition:
        raise Rejected(error(400, "INVALID_ARGUMENT", message))


def _text(content):
    if result := content["parts"][0].get("functionResponse"):
        return result["response"]["output"]
    if call := content["parts"][0].get("functionCall"):
        return call["name"]
    _require(all(part.get("text") for part in content["parts"]), "Unable to submit request: empty text parameter")
    return "".join(part["text"] for part in content["parts"])


def _tokens(contents):
    return [token for content in contents for token in [*tokenize(_text(content)), ""]]


@dataclass
class FakeGoogle(Metered):
    name: str = "gemini-3.6-flash"
    window: int = 1_048_576
    output_limit: int = 65_536
    cache_minimum: int = 4096

    @property
    def env(self):
        if not self.vertex:
            return {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": KEY}
        return {
            "GOOGLE_VERTEX_BASE_URL": self.url,
            "GOOGLE_GENAI_USE_ENTERPRISE": "true",
            "GOOGLE_CLOUD_PROJECT": "dummy",
            "GOOGLE_OAUTH_ACCESS_TOKEN": VERTEX_TOKEN,
        }

    def route(self, seen):
        self._admit(seen.headers)
        found = (_VERTEX_PATH if self.vertex else _PATH).fullmatch(seen.path)
        known = found and found[1] in (*THINKING, self.name)
        if not known or (found[1].endswith("-latest") and "beta" not in seen.path):
            return error(404, "NOT_FOUND", f"{seen.path} is not found for this API version")
        name, method, body = found[1], found[2], seen.body
        if not method:
            limits = {"inputTokenLimit": self.window, "outputTokenLimit": self.output_limit}
            return {"name": f"models/{name}", **limits, **({"thinking": True} if THINKING.get(name, True) else {})}
        if method == "countTokens" and self.counts_tokens:
            return {"totalTokens": len(_tokens(body["contents"]))}
        if method == "streamGenerateContent":
            return self.generate(body, lambda fault: self._reply(name, body, fault))
        if method in ("batchEmbedContents", "embedContent") and "embedding" in name:
            return self._embed(body)
        return Sent(b"Not Found", 404)

    def _admit(self, headers):
        key = headers.get("x-goog-api-key")
        if self.vertex and key != KEY and headers.get("authorization") != f"Bearer {VERTEX_TOKEN}":
            raise Rejected(error(401, "UNAUTHENTICATED", "Request had invalid authentication credentials."))
        if not self.vertex and key != KEY:
            reason = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
            raise Rejected(error(400, "INVALID_ARGUMENT", f"API key not valid: {key}", reason))

    def _embed(self, body):
        contents = [request["content"] for request in body.get("requests", [body])]
        _require(len(contents) <= 100, "at most 100 requests can be in one batch")
        size = len(_tokens(contents))
        self.bill(size, 0)
        embeddings = [{"values": vector(_text(content))} for content in contents]
        found = {"embeddings": embeddings} if "requests" in body else {"embedding": embeddings[0]}
        return found | {"usageMetadata": {"promptTokenCount": size}}

    def _refuse(self, fault):
        delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{self.retry_after}s"}
        wait = [] if self.retry_after is None else [delay]
        if fault == "overloaded":
            raise Rejected(error(503, "UNAVAILABLE", "The model is overloaded. Please try again later.", *wait))
        if fault in ("rate_limited", "quota"):
            quota = f"GenerateRequestsPer{'Day' if fault == 'quota' else 'Minute'}PerProjectPerModel"
            failure = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]}
            message = "You exceeded your current quota, please check your plan and billing details."
            raise Rejected(error(429, "RESOURCE_EXHAUSTED", message, failure, *wait))

    def _check(self, name, body):
        """Returns whether the model will think."""
        config, accepted = body["generationConfig"], THINKING.get(name, _FROM_LOW)
        _require(set(config) <= _CONFIG, f"{set(config) - _CONFIG} is not supported by this model")
        _require(config["maxOutputTokens"] <= self.output_limit, "maxOutputTokens is out of range")
        _require({turn["role"] for turn in body["contents"]} <= {"user", "model"}, "Please use a valid role")
        _require("responseJsonSchema" not in config or "responseMimeType" in config, "A schema needs a MIME type")
        asked = list(config.get("thinkingConfig", {}).values())
        _require(all(value in accepted for value in asked), f"Thinking {asked} is not supported for this model")
        return bool(accepted) and asked not in ([0], ["MINIMAL"])

    def _prefixes(self, name, tokens):
        key = hash(name)
        for end in range(CACHE_STEP, len(tokens), CACHE_STEP):
            key = hash((key, *tokens[end - CACHE_STEP : end]))
            if end >= self.cache_minimum:
                yield end, key

    def _reply(self, name, body, fault):
        thinks = self._check(name, body)
        self._refuse(fault)
        tokens = _tokens(filter(None, [body.get("systemInstruction"), *body["contents"]]))
        size = len(tokens)
        too_long = f"The input token count ({size}) exceeds the maximum number of tokens allowed ({self.window})."
        _require(size <= self.window, too_long)
        prefixes = list(self._prefixes(name, tokens))
        read = max((length for length, key in prefixes if key in self._cache), default=0)
        written = self.write("".join(tokens), body["generationConfig"]["maxOutputTokens"], thinks, fault)
        self.bill(size, written.output, read)

        counts = {
            "promptTokenCount": size,
            "cachedContentTokenCount": read,
            "candidatesTokenCount": written.output - written.thinking,
            "thoughtsTokenCount": written.thinking,
            "totalTokenCount": size + written.output,
        }
        version = {"modelVersion": name if self.vertex else ROUTED.get(name, name)}
        last = version | {"usageMetadata": {kind: count for kind, count in counts.items() if count}}
        chunks = [
            version | {"candidates": [{"content": {"role": "model", "parts": [{"text": piece}]}}]}
            for piece in halves(written.text)
        ]
        if fault == "blocked":
            chunks = [last | {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}]
        elif fault == "stream_error":
            chunks.append(error(503, "UNAVAILABLE", "Overloaded").body)
        elif fault != "early_end":
            ending = {
                "refused": {"finishReason": "SAFETY"},
                "continuation": {"finishReason": "CONTINUATION", "continuationToken": "bW9yZQ=="},
            }.get(fault, {"finishReason": "MAX_TOKENS" if written.cut else "STOP"})
            chunks.append(last | {"candidates": [ending]})
        return stream(*chunks), [key for _, key in prefixes]
