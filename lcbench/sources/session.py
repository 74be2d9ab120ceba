"""The user's own history with an agent, read from a file, and as the filler of a guide."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, takewhile
from pathlib import Path
from typing import Any

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE, read_text, unique_members
from lcbench.common.seeded_random import SeededRandom
from lcbench.common.terminal import one_line
from lcbench.models.base import ToolCall, Turn, as_text
from lcbench.models.chats import Chat, read_chat, read_messages, read_responses
from lcbench.models.http import dig, objects_in, text_of
from lcbench.sources.agent import READER, agent_wording
from lcbench.sources.documents.prose import DocumentText
from lcbench.sources.generator import Generator
from lcbench.sources.guide import Card, Guide
from lcbench.sources.haystack import Haystack
from lcbench.sources.recipe import Recipe

MOST_BYTES = 50 * MEGABYTE
FORMATS = "a list of OpenAI or Anthropic messages, a request body, or a file from `lcbench watch --save`"
_SYSTEM_ROLES = ("system", "developer")


@dataclass(frozen=True)
class Session:
    system: str
    tools: tuple[dict[str, Any], ...]
    steps: list[tuple[Turn, ...]]  # a message, or one with calls and their results, which are never parted
    notes: list[str]


def read_session(path: Path) -> Session:
    chat, notes = _chat_in(_records(path), path)
    system = list(takewhile(lambda turn: turn.role in _SYSTEM_ROLES, chat.messages))
    turns = chat.messages[len(system) :]
    if odd := next((turn for turn in turns if turn.role not in ("user", "assistant", "tool", *_SYSTEM_ROLES)), None):
        role = f"the role {one_line(odd.role, 40)!r}" if odd.role else "no role"
        raise InputError(f"{path}: message {odd.number} has {role}. Use system, user, assistant and tool.")
    if chat.has_other_parts or any(turn.images for turn in turns):
        notes.append(f"{path.name}: images, files and other parts that are not text are left out.")
    if any(turn.role in _SYSTEM_ROLES for turn in turns):
        notes.append(f"{path.name}: later system messages are sent as the user's, since many servers refuse them.")
    if not (steps := list(_steps(_merged(turns), path))):
        raise InputError(f"{path} has no message with any text. Give {FORMATS}.")
    functions = (tool.get("function") for tool in chat.tools)
    tools = tuple(function for function in functions if isinstance(function, dict) and text_of(function.get("name")))
    # JSON allows lone surrogates, which can't be sent.
    tools = tuple(json.loads(text_of(as_text(tool))) for tool in tools)
    return Session("\n\n".join(filter(None, (turn.text for turn in system))), tools, steps, notes)


def _records(path: Path) -> list[Any]:
    text = read_text(path, MOST_BYTES)
    # A watch that was killed may have left half a line.
    text = re.sub(r'(?m)^\{"number":.*[^}\n]$', "", text)
    decoder, place, found = json.JSONDecoder(object_pairs_hook=unique_members), 0, []
    try:
        while start := re.compile(r"\S").search(text, place):
            value, place = decoder.raw_decode(text, start.start())
            found += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON or JSON Lines: {one_line(str(error))}. Correct it there.") from None
    return found


def _chat_in(records: list[Any], path: Path) -> tuple[Chat, list[str]]:
    # Logs wrap each request or message in a record of their own.
    records = [next(iter(objects_in([dig(one, "request"), dig(one, "message")])), one) for one in records]
    bodies = [one for one in objects_in(records) if "role" not in one and (one.get("messages") or one.get("input"))]
    if bodies:
        longest = max(map(_read, bodies), key=lambda chat: sum(len(turn.all_text) for turn in chat.messages))
        return longest, [f"{path.name} has {len(bodies):,} requests, of which the longest is used."] * (len(bodies) > 1)
    messages = [one for one in objects_in(records) if "role" in one or "content" in one or "call_id" in one]
    if not messages:
        raise InputError(f"{path} holds no messages. Give {FORMATS}.")
    others = len(records) - len(messages)
    chat = _read({"input" if any("call_id" in one for one in messages) else "messages": messages})
    return chat, [f"{path.name}: {others:,} record(s) that are not messages are left out."] * bool(others)


def _read(body: dict[str, Any]) -> Chat:
    if not body.get("messages"):
        return read_responses(body)
    kinds = [block.get("type") for one in objects_in(body["messages"]) for block in objects_in(one.get("content"))]
    has_own_tools = any("input_schema" in tool for tool in objects_in(body.get("tools")))
    is_anthropic = "system" in body or has_own_tools or any(kind in ("tool_use", "tool_result") for kind in kinds)
    return read_messages(body) if is_anthropic else read_chat(body)


def _merged(turns: Sequence[Turn]) -> list[Turn]:
    """Logs may give each block of a message a record of its own."""
    merged: list[Turn] = []
    for turn in turns:
        turn = replace(turn, role="user" if turn.role in _SYSTEM_ROLES else turn.role, images=(), thinking="")
        if merged and merged[-1].role == turn.role != "tool":
            last = merged.pop()
            text = "\n\n".join(filter(None, (last.text, turn.text)))
            merged.append(replace(last, text=text, calls=last.calls + turn.calls))
        elif turn.role == "tool" or turn.text.strip() or turn.calls:
            merged.append(turn)
    return merged


def _steps(turns: list[Turn], path: Path) -> Iterator[tuple[Turn, ...]]:
    waiting = turns[::-1]
    while waiting:
        turn, results = waiting.pop(), []
        while waiting and waiting[-1].role == "tool":
            results.append(waiting.pop())
        if turn.role == "tool" or len(results) > len(turn.calls):
            number = (turn if turn.role == "tool" else results[-1]).number
            raise InputError(f"{path}: message {number} is a tool's result that no call asked for. Remove it.")
        if len(results) < len(turn.calls) and not waiting:
            return  # The log ends while a tool is running.
        yield (replace(turn, number=0, calls=tuple(map(_sendable, turn.calls))), *_in_order(turn, results, path))


def _in_order(turn: Turn, results: list[Turn], path: Path) -> Iterator[Turn]:
    """Ollama's own format has no IDs, and goes by the order."""
    for call in turn.calls:
        result = next((one for one in results if one.call_id == call.id or not (call.id and one.call_id)), None)
        if result is None or not call.name:
            raise InputError(
                f"{path}: a call in message {turn.number} lacks its name or its result. Add that, or remove it."
            )
        results.remove(result)
        yield Turn("tool", result.text, tool_name=call.name)


def _sendable(call: ToolCall) -> ToolCall:
    """A model may once have written arguments that are not JSON, and servers refuse those in a history."""
    return ToolCall(call.name, as_text({"text": call.arguments}) if call.values is None else call.arguments or "{}")


class SessionSource(Haystack):
    """Cards are planted between the steps of the session, which always starts at its beginning."""

    def __init__(self, recipe: Recipe, path: Path, needles: int) -> None:
        self._session = session = read_session(path)
        texts = ["\n".join(turn.all_text for turn in step) for step in session.steps]
        head = as_text([session.system, session.tools, [[turn.role for turn in step] for step in session.steps]])
        super().__init__(recipe, path, needles, DocumentText(texts, session.notes), head)
        wording = agent_wording(self.wording.language)
        if taken := {tool["name"] for tool in session.tools} & {READER, *wording.actions}:
            raise InputError(f"{path} has a tool {min(taken)}, and lcbench adds one of that name. Rename yours.")
        has_tools = session.tools or any(len(step) > 1 for step in session.steps)
        self._tools = (*session.tools, wording.reader_tool) if has_tools else ()
        self._own_ids = set(re.findall(rf"{re.escape(recipe.id_prefix)}\d{{5}}", "\n".join([head, *texts])))

    def guide(self, cards: int, seed: int, trial: int) -> Guide:
        rng = SeededRandom(seed, "session", trial)
        places = self._places(rng.fraction())
        drawn = Generator.guide(self, len(places) + len(self._own_ids), rng.below(2**50), trial).cards
        # A second mention of a needle's ID would give its question two answers.
        needles = [needle for needle in drawn if needle.key not in self._own_ids]
        passages: list[Card] = []
        steps, length = cycle(zip(self._paragraphs, self._session.steps, strict=True)), 0
        text, turns = next(steps)
        planted = 0
        while planted < len(places):
            is_step = length + len(text) / 2 < places[planted] * self.card_length
            if (length := length + (len(text) if is_step else self.card_length)) > cards * self.card_length:
                break
            passages.append(Card(f"step {len(passages) + 1}", {}, text, turns) if is_step else needles[planted])
            text, turns = next(steps) if is_step else (text, turns)
            planted += not is_step
        return Guide(passages, is_prose=True, is_history=True, system=self._session.system, tools=self._tools)
