"""What a fact store holds after the first conversation, against what was stated in it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from lcbench.conversation.records import HistoryState, StatedFact
from lcbench.conversation.run import ConversationRun, holds, sees_all


@dataclass(frozen=True)
class Finding:
    """Something wrong with a store after the first conversation."""

    statement: str
    user: str
    problem: str  # missing, not seen, overwritten, expired early, or still there
    detail: str
    asked: bool  # whether any question would have shown it
    stores: int  # in how many of the run's stores
    strategy: str


def audit_of(run: ConversationRun) -> list[Finding]:
    checks = (request.answers[0].question.check for request in run.graded)
    asked = {(check.user, check.fact) for check in checks if check}
    found: dict[tuple[str, StatedFact, str], list[str]] = defaultdict(list)
    for carried in run.carried.values():
        for stated, problem, detail in _problems(carried):
            found[carried.cell.strategy, stated, problem].append(detail)
    return [
        Finding(
            stated.id, stated.user, problem, details[0], (stated.user, stated.pattern) in asked, len(details), strategy
        )
        for (strategy, stated, problem), details in found.items()
    ]


def _problems(carried: HistoryState) -> Iterator[tuple[StatedFact, str, str]]:
    for stated in carried.stated:
        matches = [fact for fact in carried.stored if fact.user == stated.user and holds(stated.pattern, [fact.text])]
        live = [fact for fact in matches if fact.is_live]
        replaced = [fact for fact in matches if fact.replaced_by is not None]
        if not stated.current:
            if live:
                yield stated, "still there", live[0].text
        elif not matches and sees_all(carried):
            yield stated, "missing", ""
        elif not matches:
            yield stated, "not seen", "without dump(), it may be there"
        elif not live and replaced:
            yield stated, "overwritten", f"by: {replaced[-1].replaced_by}"
        elif not live:
            yield stated, "expired early", matches[-1].text
