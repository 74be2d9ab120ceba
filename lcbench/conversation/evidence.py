"""Whether the turns that hold each answer were sent, and how answers in words score, by category."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from lcbench.analysis.delivery import tokens_sent
from lcbench.analysis.grading import Answer
from lcbench.conversation.locomo import CATEGORIES
from lcbench.conversation.run import ConversationRun
from lcbench.stats import interval, tallied

ALL = "all"


@dataclass(frozen=True)
class EvidenceScore:
    """One strategy at one length of history. Each share is given for all questions, and for each category."""

    strategy: str
    messages: int
    questions: int
    tokens: float | None  # sent with a question
    recall: dict[str, float]  # the mean share of a question's evidence that was sent, as in the paper
    complete: float  # the share of questions that got all of theirs
    low: float
    high: float
    untraced: int  # questions whose prompt may hold their evidence in other words, so that recall is a lower bound
    answered: int
    f1: dict[str, float]
    judge: dict[str, float]


def evidence_scores(run: ConversationRun) -> list[EvidenceScore]:
    places = dict.fromkeys((cell.size, cell.strategy) for cell, state in run.carried.items() if state.evidence)
    return [_score(run, *place) for place in sorted(places, key=lambda place: place[0])]


def _score(run: ConversationRun, size: int, strategy: str) -> EvidenceScore:
    states = [state for cell, state in run.carried.items() if (cell.size, cell.strategy) == (size, strategy)]
    sent = [one for state in states for one in state.evidence]
    cells = {state.cell for state in states}
    replied = [request for request in run.graded if request.record.reply and request.record.cell in cells]
    counted = [state.asked_tokens / state.questions for state in states if state.asked_tokens]
    tokens = [*counted, *(tokens_sent(request.record) for request in replied)]
    answers = [request.answers[0] for request in replied]
    # Questions about one conversation are not independent, and nor are the trials of one scenario.
    low, high = interval(list(tallied((one.cluster, one.sent == one.needed) for one in sent).values()))
    return EvidenceScore(
        strategy,
        size,
        questions=len(sent),
        tokens=fmean(tokens) if tokens else None,
        recall=_means((one.category, one.sent / one.needed) for one in sent),
        complete=fmean(one.sent == one.needed for one in sent),
        low=low,
        high=high,
        untraced=sum(not one.is_sure for one in sent),
        answered=len(answers),
        f1=_means((_category(answer), answer.f1) for answer in answers if answer.f1 is not None),
        judge=_means((_category(a), a.judge == "pass") for a in answers if a.judge in ("pass", "fail")),
    )


def _category(answer: Answer) -> str:
    return answer.question.check.kind if answer.question.check else ""


def _means(values: Iterable[tuple[str, float]]) -> dict[str, float]:
    grouped: dict[str, list[float]] = defaultdict(list)
    for category, value in values:
        grouped[ALL].append(value)
        grouped[category].append(value)
    return {name: round(fmean(grouped[name]), 4) for name in (ALL, *CATEGORIES.values()) if name in grouped}


def evidence_verdict(scores: Sequence[EvidenceScore]) -> str:
    last = [score for score in scores if score.messages == scores[-1].messages]

    def listed(figure: Callable[[EvidenceScore], str]) -> str:
        return "; ".join(f"{score.strategy} {words}" for score in last if (words := figure(score)))

    def recall(score: EvidenceScore) -> str:
        cost = f" in {score.tokens:,.0f} tokens a question" if score.tokens else ""
        return f"{'at least ' * bool(score.untraced)}{score.recall[ALL]:.0%}{cost}"

    words = f"Of what the answers need, each strategy sent: {listed(recall)}."
    if f1 := listed(lambda score: f"{score.f1[ALL]:.0%} over {score.answered:,} answers" if score.f1 else ""):
        words += f" F1, which counts shared words and is not accuracy: {f1}."
    if judged := listed(lambda score: f"{score.judge[ALL]:.0%}" if score.judge else ""):
        words += f" The judge passed: {judged}."
    return words if any(score.answered for score in last) else f"{words} No model has answered."
