"""The evidence of one size: its answers, and what became of the questions that got none."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from lcbench import stats
from lcbench.analysis.delivery import DAMAGED, INTACT, tokens_sent, window_ended_reply
from lcbench.analysis.grading import REPETITION, SCORED, Graded
from lcbench.analysis.points import marks_of
from lcbench.ledger.records import Limit, Record

FEWEST_ANSWERS = 10
# A size is given up when this many times the answers that it needs were asked for, and most got no reply.
PATIENCE = 2
# The outcomes of a question that got a reply.
ATTEMPTED = (*SCORED, "out_of_tokens")


@dataclass(frozen=True)
class Size:
    """The evidence of one size. In `sample`, a question that the user would have got no answer to is a miss."""

    sample: stats.Counts
    tokens: int = 0
    trials: int = 0
    blocked: Limit | None = None  # the server cut or refused a prompt, even once
    cold: frozenset[Hashable] = frozenset()  # the requests that the server can't have answered from its cache
    was_sent: bool = True
    # Of the misses:
    out_of_tokens: int = 0
    unanswered: int = 0  # refused, filtered, timed out, or the user's function raised
    unreadable: int = 0
    # These are in no tally:
    outages: int = 0  # questions whose request failed in a way that another try may not
    window_ended_replies: bool = False  # most that ran out of tokens did so because the window was full
    misses_unverified: bool = False  # most wrong answers were to prompts that the server may have cut

    @property
    def cards(self) -> int:
        return self.sample.size

    @property
    def is_measured(self) -> bool:
        return self.sample.scored >= FEWEST_ANSWERS

    @property
    def answered(self) -> int:
        return self.sample.scored - self.out_of_tokens - self.unanswered

    @property
    def is_mostly_out_of_tokens(self) -> bool:
        return self.out_of_tokens > self.answered

    @property
    def is_mostly_unreadable(self) -> bool:
        return 2 * self.unreadable > self.sample.scored - self.sample.correct

    @property
    def is_at_floor(self) -> bool:
        """Whether its answers are poor, and within one standard error of guessing."""
        if not self.answered:
            return False
        floor, accuracy = self.sample.floor, self.sample.correct / self.answered
        return accuracy < 0.7 and accuracy <= floor + math.sqrt(floor * (1 - floor) / self.answered)

    @property
    def is_hopeless(self) -> bool:
        """Whether more guides would get no score: it doesn't fit, or its requests keep failing."""
        asked, lost = self.sample.scored + self.outages, self.unanswered + self.outages
        return bool(self.blocked) or (
            asked >= PATIENCE * FEWEST_ANSWERS and self.trials >= PATIENCE and 2 * lost > asked
        )

    def part(self, *, cold: bool) -> stats.Counts:
        """The answers that were asked cold, or the rest."""
        return replace(self.sample, marks=[mark for mark in self.sample.marks if (mark.request in self.cold) == cold])

    @property
    def is_better_cold(self) -> bool:
        """Whether it surely scores higher without the server's cache, which is then at fault."""
        cold, warm = self.part(cold=True), self.part(cold=False)
        return bool(cold.correct and warm.scored) and stats.Score.of(cold).low > stats.Score.of(warm).high


def size_of(cards: int, requests: Sequence[Graded]) -> Size:
    arrived = [request for request in requests if request.delivery in INTACT]
    failed = [request for request in requests if request.delivery == "failed" and not request.record.limit]
    counted = arrived + [request for request in failed if not is_outage(request.record)]
    answers = [(request, answer) for request in counted for answer in request.answers]
    outcomes = Counter(answer.outcome for _, answer in answers)
    floor = fmean(answer.question.floor for request in requests for answer in request.answers)
    ended = [window_ended_reply(request.record) for request, answer in answers if answer.outcome == "out_of_tokens"]
    wrong = [request for request, answer in answers if answer.outcome in SCORED and answer.outcome != "correct"]
    limits = (r.record.limit or ("window" if r.delivery in (*DAMAGED, "too_long") else None) for r in requests)
    return Size(
        stats.Counts(cards, marks_of(counted, (*ATTEMPTED, "unscored")), floor),
        tokens=round(median(tokens_sent(request.record) for request in arrived or requests)),
        trials=len({request.record.cell.trial for request in requests}),
        blocked=next(filter(None, limits), None),
        was_sent=any(request.delivery != "not_sent" for request in requests),
        cold=frozenset(request.record.request for request in counted if request.is_cold),
        out_of_tokens=outcomes["out_of_tokens"],
        unanswered=outcomes["unscored"],
        unreadable=sum(answer.outcome == "unreadable" and answer.reason != REPETITION for _, answer in answers),
        outages=sum(len(request.answers) for request in failed if is_outage(request.record)),
        window_ended_replies=2 * sum(ended) > len(ended),
        misses_unverified=2 * sum(r.delivery == "unverified" and r.record.evidence.observable for r in wrong)
        > len(wrong),
    )


def is_outage(record: Record) -> bool:
    """A time-out is retried too, but the user would have waited in vain. Only its message names `--timeout`."""
    return record.temporary and "--timeout" not in record.detail
