"""Loopback servers that answer with tool calls, in each provider's own format. They read nothing but the request."""

import json
import re
from itertools import pairwise

from tests.servers import anthropic, google
from tests.servers.compatible import FakeCompatible
from tests.servers.loopback import Sent
from tests.servers.metered import EVENT_STREAM, event, halves
from tests.servers.ollama import FakeOllama

CUES = {
    "reorder_item": r"more of|new batch|order some|manquer|nouveau lot|commandes-en",
    "discount_item": r"cheaper|on sale|price|moins cher|solde|prix",
    "hide_item": r"website|online|site|en ligne",
    "inspect_item": r"safety|dangerous|sécurité|dangereux",
}


def solve(text, question):
    """The right call, or None if this is no request. `text` is all that the model sees."""
    key = re.search(r"LF-\d+", question)
    name = next((name for name, cue in CUES.items() if re.search(cue, question)), None)
    if not (key and name):
        return None
    code = re.search(rf"{key[0]}[^\n]*?(?:code|stock) ?: (\w+)", text)
    rule = re.search(rf"{name}, \D{{3,4}} approval \S+ (\w+)", text)
    return name, {"stock_code": code[1] if code else key[0]} | ({"approval": rule[1]} if rule else {})


def texts_in(value):
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in texts_in(each)]
    return [value] if isinstance(value, str) else []


class OllamaAgent(FakeOllama):
    """`spoil` turns the right call into the fields of the reply's message."""

    spoil = staticmethod(lambda name, arguments: {"tool_calls": [{"function": {"name": name, "arguments": arguments}}]})

    def _chat(self, body):
        tools = [{"role": "system", "content": json.dumps(body["tools"])}] if body.get("tools") else []
        reply = super()._chat(body | {"messages": tools + body["messages"]})
        if isinstance(reply, dict) and (call := solve("".join(self._cache), body["messages"][-1]["content"])):
            reply |= {"message": {"content": ""} | self.spoil(*call), "done_reason": "stop", "eval_count": 30}
        return reply

    def stream(self, reply, seen):
        return Sent([json.dumps(line).encode() + b"\n" for line in (reply | {"done": False}, reply | {"message": {}})])


class OpenAiAgent(FakeCompatible):
    def stream(self, reply, seen):
        messages = seen.body["messages"]
        asked = [call["id"] for message in messages for call in message.get("tool_calls", ())]
        assert asked == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        if not (call := solve("\n".join(texts_in(messages)), texts_in(messages[-1])[-1])):
            return super().stream(reply, seen)
        assert call[0] in [tool["function"]["name"] for tool in seen.body["tools"]]
        parts = [{"id": "a", "function": {"name": call[0], "arguments": ""}}]
        parts += [{"function": {"arguments": half}} for half in halves(json.dumps(call[1]))]
        events = [{"choices": [{"delta": {"tool_calls": [part | {"index": 0}]}}]} for part in parts]
        events += [{"choices": [{"delta": {}, "finish_reason": "tool_calls"}], "usage": reply["usage"]}]
        return Sent(list(map(event, events)), 200, EVENT_STREAM)


class ClaudeAgent(anthropic.FakeAnthropic):
    def _reply(self, body, fault):
        reply, cached = super()._reply(body, fault)
        turns = body["messages"]
        for asked, answered in pairwise(turns):
            assert asked["role"] != answered["role"]
            uses = [block["id"] for block in asked["content"] if block["type"] == "tool_use"]
            assert uses == [block["tool_use_id"] for block in answered["content"] if block["type"] == "tool_result"]
        if not (call := solve("\n".join(texts_in([body["system"], turns])), turns[-1]["content"][-1]["text"])):
            return reply, cached
        assert body["tool_choice"] == {"type": "auto"}
        assert call[0] in [tool["name"] for tool in body["tools"] if tool["input_schema"]["type"] == "object"]
        usage = {"input_tokens": self.billed[-1]["input"], "output_tokens": 30}
        block = {"type": "tool_use", "id": "toolu_1", "name": call[0], "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(json.dumps(call[1]))]
        return anthropic.stream(
            {"type": "content_block_start", "index": 0, "content_block": block},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
        ), cached


class GeminiAgent(google.FakeGoogle):
    def _reply(self, name, body, fault):
        reply, cached = super()._reply(name, body, fault)
        text = "\n".join(texts_in([body.get("systemInstruction"), body["contents"]]))
        if not (call := solve(text, body["contents"][-1]["parts"][0]["text"])):
            return reply, cached
        assert call[0] in [tool["name"] for tool in body["tools"][0]["functionDeclarations"]]
        content = {"role": "model", "parts": [{"functionCall": {"name": call[0], "args": call[1]}}]}
        usage = {"promptTokenCount": self.billed[-1]["input"], "candidatesTokenCount": 30}
        return google.stream(
            {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}
        ), cached
