"""Scenario files: a first conversation that states facts, and the questions that follow it."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from lcbench.common import patterns
from lcbench.common.errors import InputError
from lcbench.common.files import refuse_newer, validate
from lcbench.common.terminal import one_line, warn
from lcbench.sources.wording import StrictModel, fill, question_sentences

SCENARIO_FORMAT = 1
MOST_MESSAGES = 10_000
ASKED_ON_DAY = 11  # days count from Monday 2 March 2026, so the questions come on a Friday


def _listed(value: Any) -> Any:
    return [] if value in (None, "") else [value] if isinstance(value, str) else value


Patterns = Annotated[list[str], BeforeValidator(_listed)]
Name = Annotated[str, AfterValidator(str.strip)]
_FACT = AliasChoices("fait", "fact")


class ToolUse(StrictModel):
    call: str
    result: str


class Statement(StrictModel):
    id: Name = ""
    user: Name
    text: str = ""
    reply: str = "OK."
    tool: ToolUse | None = None
    day: int = Field(default=0, ge=0, le=ASKED_ON_DAY)
    fact: str | None = Field(default=None, validation_alias=_FACT)  # what a store should hold afterwards
    until_day: int | None = None
    replaces: Name | None = None
    erase: bool = False  # the user asks to be forgotten

    @property
    def all_text(self) -> str:
        return "\n".join([self.text, *((self.tool.call, self.tool.result) if self.tool else ()), self.reply])

    @property
    def messages(self) -> int:
        return 4 if self.tool else 2


class DatedStatement(Statement):
    """One turn of a conversation between two people, which has no reply."""

    time: datetime
    heading: str  # the date, before the first turn of a session


class CallWanted(StrictModel):
    tool: str
    arguments: dict[str, str | bool | int | float] = Field(default={})  # those that a rule asks for


class Tool(StrictModel):
    name: str
    description: str = ""
    parameters: dict[str, Any] = Field(default={"type": "object", "properties": {}})


class Scenario(BaseModel):
    # Files written for other tools carry notes of their own.
    model_config = ConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True)

    id: Name
    user: Name
    q: str = Field(min_length=1)
    expect: Patterns = []
    forbid: Patterns = []
    fact: str | None = Field(default=None, validation_alias=_FACT)
    kind: str = ""
    rubric: str | None = None
    expect_call: CallWanted | None = None  # in place of patterns


class ReferenceQuestion(Scenario):
    """It has a known answer in words, and names the statements that hold it."""

    answer: str
    f1_answer: str  # what F1 compares a reply with, if anything
    evidence: list[str]

    @property
    def answer_rubric(self) -> str:
        return fill(question_sentences("en")["rubric"], {"truth": self.answer})


class Phrases(StrictModel):
    instructions: str
    tools: str
    tool_call: str
    tool_result: str
    shortened: str
    facts: str
    summary: str
    kept: str
    decision: str
    summarise: str
    extract: str
    judge: str
    rubric: str


class Chatter(StrictModel):
    topics: list[str] = Field(min_length=1)
    asks: list[str] = Field(min_length=1)
    replies: list[str] = Field(min_length=1)
    tool_ask: str
    tool_call: str
    tool_line: str
    tool_reply: str


class Script(StrictModel):
    format: Literal[1]
    wording: Phrases
    chatter: Chatter
    conversation: Sequence[Statement] = Field(min_length=1, max_length=5000)
    scenarios: Sequence[Scenario] = Field(min_length=1, max_length=5000)
    tools: list[Tool] = Field(default=[])
    # These are the lengths without --messages.
    messages: list[Annotated[int, Field(ge=0, le=MOST_MESSAGES)]] = Field(default=[10], min_length=1)
    padding: Literal["among", "after"] = "among"  # where it goes, as to the statements

    @property
    def main_users(self) -> list[str]:
        """Those who are asked about their facts, or else the first to speak. Their histories are padded."""
        speakers = dict.fromkeys(statement.user for statement in self.conversation if not statement.erase)
        asked = {scenario.user for scenario in self.scenarios if scenario.fact}
        return [user for user in speakers if user in asked] or [self.conversation[0].user]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]


class ScriptWithLog(Script):
    log: list[Statement]  # the user's own exchanges, in place of the chatter


class Transcripts(Script):
    conversation: Sequence[DatedStatement]
    scenarios: Sequence[ReferenceQuestion]


def script_of(given: Any, usual: dict[str, Any], path: Path) -> Script:
    """The usual script, with whatever parts a file gives in place of its own."""
    refuse_newer(given, SCENARIO_FORMAT, path)
    if not isinstance(given, dict) or "q" in given:
        given = {"scenarios": [given] if isinstance(given, dict) else given}
    if isinstance(given.get("wording"), dict):
        given["wording"] = usual["wording"] | given["wording"]
    script = validate(Script, usual | {"scenarios": None} | given, path)
    _check(script, path)
    return script


def _check(script: Script, path: Path) -> None:
    def refuse(where: str, problem: str) -> InputError:
        return InputError(f"{path}: {where}: {one_line(problem)}.")

    used = [(f"scenario {s.id!r}", p) for s in script.scenarios for p in (*s.expect, *s.forbid, s.fact)]
    used += [(f"statement {s.id or s.text[:30]!r}", s.fact) for s in script.conversation]
    for where, pattern in (*used, ("wording.decision", script.wording.decision)):
        if pattern and "\b" in pattern:
            raise refuse(where, "JSON reads \\b as a backspace. Write \\\\b for the edge of a word")
        try:
            patterns.compiled(pattern or "")
        except ValueError as error:
            raise refuse(
                where, f"{json.dumps(pattern)[:80]} is not a regular expression ({error}). Correct it"
            ) from None
        if pattern and patterns.cannot_match(pattern):
            fix = "Write [$] for a dollar sign and \\^ for a caret"
            raise refuse(where, f"{json.dumps(pattern)[:80]} has a $, ^ or \\b where it can never match. {fix}")
    for scenario in script.scenarios:
        if "" in (*scenario.expect, *scenario.forbid):
            raise refuse(f"scenario {scenario.id!r}", "an empty pattern matches every answer. Remove it")
        if (call := scenario.expect_call) and (scenario.expect or scenario.forbid):
            raise refuse(f"scenario {scenario.id!r}", "it has both patterns and expect_call. Keep one of them")
        if call and call.tool not in {tool.name for tool in script.tools}:
            raise refuse(f"scenario {scenario.id!r}", f"there is no tool {call.tool!r}. Add it to `tools`")
        if not (scenario.expect or scenario.forbid or call):
            raise refuse(f"scenario {scenario.id!r}", "any answer would pass. Give it expect or forbid patterns")
    for name, times in Counter(scenario.id for scenario in script.scenarios).items():
        if times > 1:
            raise refuse(f"scenario {name!r}", "the id is used twice. Give each scenario its own")
    stated: set[tuple[str, str]] = set()
    for statement in script.conversation:
        if not (statement.text.strip() or statement.erase):
            raise refuse(f"statement {statement.id!r}", "it says nothing. Give it a text")
        if statement.replaces and (statement.user, statement.replaces) not in stated:
            raise refuse(f"statement {statement.id!r}", f"its user stated no {statement.replaces!r} before. Correct it")
        stated.add((statement.user, statement.id))
    speakers = {statement.user for statement in script.conversation}
    if strangers := sorted({scenario.user for scenario in script.scenarios} - speakers):
        warn(f"{path}: {', '.join(strangers)} never speak(s), and so will be asked with an empty history.")
    if unknown := sorted({key for scenario in script.scenarios for key in scenario.model_extra or ()}):
        warn(f"{path}: these keys of its scenarios are not used: {', '.join(unknown)}.")
    if unstated := [scenario.id for scenario in script.scenarios if not _is_stated(scenario, script)]:
        warn(
            f"{path}: the conversation never states the fact of {', '.join(unstated[:8])} for that user, "
            "so no strategy can recall it. Add a `conversation` to the file."
        )


def _is_stated(scenario: Scenario, script: Script) -> bool:
    said = (f"{s.text}\n{s.tool.result if s.tool else ''}" for s in script.conversation if s.user == scenario.user)
    return not scenario.fact or patterns.found(scenario.fact, "\n".join(said)) is not False
