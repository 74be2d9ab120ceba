"""Builds a chat request, and learns from a server's refusals what to leave out of the next one."""

import re
from typing import Any

from lcbench.errors import InputError
from lcbench.models.base import SHORTEST_HOSTED_REPLY, TOP_LOGPROBS, Call, Prompt, nearest_level
from lcbench.models.compatible.backends import Backend, OpenRouter
from lcbench.models.streams import Json
from lcbench.terminal import one_line, warn

_THINKING = re.compile(r"reasoning|thinking|think value|chat_template_kwargs", re.I)
_BELOW_MINIMUM = re.compile(r"max_\w*tokens.{0,80}(below minimum|>= 16|at least 16)", re.I)
# Fields that a request can do without, and the words in which servers object to each.
_OPTIONAL = {
    "temperature": r"temperature",
    "logprobs": r"log.?prob",
    "prompt_cache_options": r"prompt_cache",
    "stream": r"(?<![a-z])stream|include_usage",
}


class Requests:
    def __init__(self, backend: Backend, thinking: Json) -> None:
        self._backend = backend
        self._least_output = 1
        self.thinking = thinking
        self.dropped: set[str] = set()  # keys of _OPTIONAL

    def body(self, prompt: Prompt, call: Call, limit: int) -> Json:
        backend = self._backend
        body = {"model": backend.name, "messages": prompt.messages(), "stream": False, **self.thinking}
        body |= {name: value for name, value in backend.fields.items() if name not in self.dropped}
        body[backend.limit_field] = max(limit, self._least_output)
        if "stream" not in self.dropped:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if call.logprobs and "logprobs" not in self.dropped:
            body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        if call.shared and "prompt_cache_options" in body:
            body["messages"] = _with_breakpoint(prompt)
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


def _with_breakpoint(prompt: Prompt) -> list[dict[str, Any]]:
    """The messages, with a mark for OpenAI's cache at the end of what other requests share."""

    def marked(text: str) -> dict[str, Any]:
        return {"type": "text", "text": text, "prompt_cache_breakpoint": {"mode": "explicit"}}

    messages: list[dict[str, Any]] = list(prompt.messages())
    if prompt.context and prompt.context_in == "user":
        messages[-1]["content"] = [marked(prompt.context), {"type": "text", "text": prompt.question}]
    elif len(messages) > 1:
        messages[-2]["content"] = [marked(messages[-2]["content"])]
    return messages
