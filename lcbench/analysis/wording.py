"""How a run was asked, and what each way of asking scored in the control."""

from dataclasses import dataclass
from itertools import product
from typing import get_args

from lcbench.analysis.delivery import INTACT
from lcbench.analysis.run import GradedRun
from lcbench.analysis.sizes import ATTEMPTED
from lcbench.ledger.records import PromptFormat
from lcbench.spec import Ask, ReplyForm

_REPLIES = {"json": "JSON", "plain": "plain text", "json-or-null": "JSON or null"}
_OWN_WORDING = {"--system": "own system prompt", "--question": "own question"}


@dataclass(frozen=True)
class PilotScore:
    reply: ReplyForm
    ask: Ask
    correct: int
    asked: int
    kept: bool


def in_words(way: PromptFormat | PilotScore) -> str:
    return f"{_REPLIES[way.reply]}, {'all questions together' if way.ask == 'together' else 'one question at a time'}"


def wording_of(run: GradedRun) -> str:
    """Empty for a conversation, which has one wording."""
    identity, prompt_format = run.manifest.decisive, run.manifest.prompt_format
    own = [words for option, words in _OWN_WORDING.items() if identity.get(option)]
    if (role := identity.get("--guide-in", "user")) != "user":
        own.append(f"guide in the {role} message")
    return ", ".join([in_words(prompt_format), *own]) if prompt_format else ""


def wording_options(run: GradedRun) -> dict[str, object]:
    """Runs that differ in any of these were asked differently."""
    prompt_format, identity = run.manifest.prompt_format, run.manifest.decisive
    own = {option: identity.get(option) for option in (*_OWN_WORDING, "--guide-in", "--schema")}
    if any(request.record.schema_fault for request in run.graded):
        own["--schema"] = False
    return own | prompt_format.options() if prompt_format else {}


def ways_used(run: GradedRun) -> set[tuple[object, ...]]:
    """Retrieval always asks one question at a time, whatever the rest of the run does."""
    options = wording_options(run)
    return {tuple((options | ({} if c.strategy == "full" else {"--ask": "separately"})).values()) for c in run.assessed}


def pilot_scores(run: GradedRun) -> list[PilotScore]:
    """Ways that were clearly worse left the control early, and have fewer answers."""
    scores, kept = [], run.manifest.prompt_format
    for ask, reply in product(get_args(Ask), get_args(ReplyForm)):
        way = PromptFormat(reply, ask)
        requests = (r for r in run.pilot if r.record.cell.strategy == way.name and r.delivery in INTACT)
        if marks := [a.outcome == "correct" for request in requests for a in request.answers if a.outcome in ATTEMPTED]:
            scores.append(PilotScore(reply, ask, sum(marks), len(marks), way == kept))
    return scores
