"""Reads the messages and tools of a request, whichever chat API it was written for.

The parts are joined and split as Ollama does it in openai/openai.go, openai/responses.go and anthropic/anthropic.go.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from lcbench.models.base import ToolCall, Turn
from lcbench.models.http import dig, list_of, objects_in, text_of
from lcbench.models.streams import Json

_TEXT = ("text", "input_text", "output_text")
_IMAGE = ("image", "image_url", "input_image")
_RESULT, _CALL = "tool_result", ("tool_use", "server_tool_use")
_KNOWN_BLOCKS = (*_TEXT, *_IMAGE, *_CALL, _RESULT, "thinking", "redacted_thinking")
_UNREAD_CALL = re.compile(r"error parsing tool call|failed to parse (input|tool call)|tool_use_failed", re.I)
_KNOWN_ITEMS = (None, "message", "reasoning", "function_call", "function_call_output")


@dataclass(frozen=True)
class Chat:
    messages: list[Turn]
    tools: list[Json] = field(default_factory=list)  # in the shape of chat completions
    has_other_parts: bool = False  # such as files, or a history that the server is to supply


def read_chat(body: Json) -> Chat:
    """Of Ollama's own API, or of OpenAI's chat completions."""
    given, messages = objects_in(body.get("messages")), []
    for number, fields in enumerate(given, 1):
        fields = {name.lower(): value for name, value in fields.items()}
        whole = Turn(text_of(fields.get("role")).lower(), number=number)
        content = fields.get("content")
        *first, last = [_with(whole, [part]) for part in list_of(content)] or [_with(whole, content)]
        last = replace(
            last,
            images=(*last.images, *map(text_of, list_of(fields.get("images")))),
            calls=tuple(read_calls(fields)),
            thinking=text_of(fields.get("thinking") or fields.get("reasoning") or fields.get("reasoning_content")),
            call_id=text_of(fields.get("tool_call_id")),
            tool_name=text_of(fields.get("tool_name") or (whole.role == "tool" and fields.get("name"))),
        )
        messages += [*first, last]
    return Chat(messages, objects_in(body.get("tools")), _has_unknown_blocks(given))


def read_messages(body: Json) -> Chat:
    """Of Anthropic's Messages API."""
    given = objects_in(body.get("messages"))
    messages = [_with(Turn("system"), body["system"])] if body.get("system") else []
    for number, fields in enumerate(given, 1):
        blocks = objects_in(fields.get("content"))
        messages += [
            _with(Turn("tool", number=number, call_id=text_of(block.get("tool_use_id"))), block.get("content"))
            for block in blocks
            if block.get("type") == _RESULT
        ]
        own = replace(
            _with(Turn(text_of(fields.get("role")).lower(), number=number), fields.get("content")),
            calls=tuple(read_call(block, block.get("id"), "input") for block in blocks if block.get("type") in _CALL),
            thinking="".join(text_of(block.get("thinking")) for block in blocks),
        )
        messages += [own] if own.text or own.images or own.calls or own.thinking else []
    return Chat(
        messages, [_tool(tool, "input_schema") for tool in objects_in(body.get("tools"))], _has_unknown_blocks(given)
    )


def read_responses(body: Json) -> Chat:
    """Of OpenAI's Responses API."""
    given = body.get("input")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else objects_in(given)
    system = [_with(Turn("system"), body["instructions"])] if body.get("instructions") else []
    is_partial = bool(body.get("previous_response_id") or body.get("conversation") or body.get("prompt"))
    is_partial = is_partial or any(item.get("type") not in _KNOWN_ITEMS for item in items) or _has_unknown_blocks(items)
    tools = [_tool(tool, "parameters") for tool in objects_in(body.get("tools"))]
    return Chat([*system, *_from_items(items)], tools, is_partial)


def _from_items(items: list[Json]) -> list[Turn]:
    messages: list[Turn] = []
    thinking = ""
    for number, item in enumerate(items, 1):
        match item.get("type"):
            case "reasoning":
                thinking = text_of(item.get("encrypted_content"))
            case "function_call":
                is_joined = messages and messages[-1].role == "assistant"
                last = messages.pop() if is_joined else Turn("assistant", number=number)
                messages.append(replace(last, calls=(*last.calls, read_call(item, item.get("call_id")))))
            case "function_call_output":
                result = Turn("tool", number=number, call_id=text_of(item.get("call_id")))
                messages.append(_with(result, item.get("output")))
            case "message" | None:
                messages.append(_with(Turn(text_of(item.get("role")), number=number), item.get("content")))
        if thinking and item.get("type") != "reasoning" and messages and messages[-1].role == "assistant":
            messages[-1], thinking = replace(messages[-1], thinking=thinking), ""
    return messages


def _with(message: Turn, content: object) -> Turn:
    """The content is a text or a list of blocks."""
    blocks = objects_in(content)
    texts = [text_of(content), *(text_of(block.get("text")) for block in blocks if block.get("type") in _TEXT)]
    images = [
        text_of(dig(block, "source", "data") or dig(block, "image_url", "url") or block.get("image_url"))
        for block in blocks
        if block.get("type") in _IMAGE
    ]
    return replace(message, text="".join(texts), images=tuple(image.rpartition(",")[2] for image in images))


def read_calls(message: object) -> list[ToolCall]:
    return [read_call(call.get("function"), call.get("id")) for call in objects_in(dig(message, "tool_calls"))]


def unread_call(error: str) -> list[ToolCall]:
    """Some servers answer with an error where the model wrote a call that they can't parse. That is an outcome."""
    return [ToolCall("", error[:2000])] if _UNREAD_CALL.search(error) else []


def read_call(fields: object, call_id: object, name: str = "arguments") -> ToolCall:
    """The arguments may be an object, or its text."""
    given = dig(fields, name)
    arguments = text_of(given if isinstance(given, str) else json.dumps(given or {}, ensure_ascii=False))
    return ToolCall(text_of(dig(fields, "name")), arguments, text_of(call_id))


def _tool(tool: Json, schema: str) -> Json:
    function = {"name": tool.get("name"), "description": tool.get("description"), "parameters": tool.get(schema)}
    return {"type": "function", "function": {name: value for name, value in function.items() if value}}


def _has_unknown_blocks(messages: list[Json]) -> bool:
    def blocks(holders: list[Json]) -> Iterator[Json]:
        return (block for holder in holders for block in objects_in(holder.get("content") or holder.get("output")))

    outer = list(blocks([message for message in messages if message.get("type") != "reasoning"]))
    return any(block.get("type") not in _KNOWN_BLOCKS for block in (*outer, *blocks(outer)))
