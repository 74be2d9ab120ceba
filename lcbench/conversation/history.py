"""The first conversation, padded to a length, and how it looks in a prompt."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from itertools import cycle

from lcbench.common.seeded_random import SeededRandom
from lcbench.conversation.scenarios import (
    ASKED_ON_DAY,
    Chatter,
    DatedStatement,
    Phrases,
    Script,
    ScriptWithLog,
    Statement,
    ToolUse,
)
from lcbench.models.base import Turn
from lcbench.sources.wording import fill

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
ASKED_AT = START + timedelta(days=ASKED_ON_DAY, hours=8)
TOOL_SHARE = 0.15
# What a chat template adds around each message, in characters' worth of tokens.
FRAMING = 16


def time_of(statement: Statement, place: int) -> datetime:
    if isinstance(statement, DatedStatement):
        return statement.time
    return START + timedelta(days=statement.day, seconds=place)


def asked_at(script: Script) -> Mapping[str, datetime]:
    """When each user's questions come: a day after a conversation that has dates of its own."""
    dated = sorted((said.time, said.user) for said in script.conversation if isinstance(said, DatedStatement))
    return defaultdict(lambda: ASKED_AT, {user: time + timedelta(days=1) for time, user in dated})


def padded(script: Script, messages: int, seed: int, trial: int) -> list[Statement]:
    """The conversation with this many messages of chatter among it, for each of its main users."""
    rng, conversation = SeededRandom(seed, "chatter", messages, trial), script.conversation
    after: dict[int, list[Statement]] = defaultdict(list)
    for user in script.main_users:
        # Chatter after an erasure would bring the user back.
        places = next((n for n, said in enumerate(conversation) if said.erase and said.user == user), len(conversation))
        first = places - 1 if script.padding == "after" else 0
        if isinstance(script, ScriptWithLog):
            log = _start_of(script.log, messages)
            for place, said in zip(sorted(first + rng.below(places - first) for _ in log), log, strict=True):
                after[place].append(said.model_copy(update={"user": user, "day": conversation[place].day}))
            continue
        left = messages
        while left > 0:
            place = first + rng.below(places - first)
            with_tool = left >= 4 and rng.fraction() < TOOL_SHARE
            after[place].append(_chatter(script.chatter, user, conversation[place].day, rng, with_tool))
            left -= 4 if with_tool else 2
    return [said for place, statement in enumerate(conversation) for said in (statement, *after[place])]


def _start_of(log: list[Statement], messages: int) -> list[Statement]:
    taken, exchanges = [], cycle(log)
    while messages > 0:
        taken.append(next(exchanges))
        messages -= taken[-1].messages
    return taken


def _chatter(chatter: Chatter, user: str, day: int, rng: SeededRandom, with_tool: bool) -> Statement:
    topic = {"topic": rng.pick(chatter.topics)}
    if not with_tool:
        text, reply = fill(rng.pick(chatter.asks), topic), fill(rng.pick(chatter.replies), topic)
        return Statement(user=user, day=day, text=text, reply=reply)
    lines = [fill(chatter.tool_line, topic | {"number": str(100 + rng.below(900))}) for _ in range(8)]
    tool = ToolUse(call=fill(chatter.tool_call, topic), result="\n".join(lines))
    return Statement(
        user=user, day=day, text=fill(chatter.tool_ask, topic), reply=fill(chatter.tool_reply, topic), tool=tool
    )


def turns_of(statements: Iterable[Statement], wording: Phrases) -> tuple[Turn, ...]:
    """Tool calls are written out as text, so that every model and provider gets the same conversation."""
    turns = []
    for statement in statements:
        if isinstance(statement, DatedStatement):
            turns.append(Turn("user", f"{statement.heading}\n{statement.text}".lstrip()))
            continue
        turns.append(Turn("user", statement.text))
        if statement.tool:
            turns.append(Turn("assistant", fill(wording.tool_call, {"call": statement.tool.call})))
            turns.append(Turn("user", fill(wording.tool_result, {"result": statement.tool.result})))
        turns.append(Turn("assistant", statement.reply))
    return tuple(turns)


def length_of(statements: Iterable[Statement], wording: Phrases) -> int:
    return sum(len(turn.text) + FRAMING for turn in turns_of(statements, wording))
