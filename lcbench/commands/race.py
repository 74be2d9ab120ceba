"""The race of `choose`: candidates take turns at the one loop, until none that is left could be the choice."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from time import monotonic

from lcbench.analysis.decision import Candidate, best_of, candidate_of
from lcbench.analysis.points import Point
from lcbench.analysis.run import GradedRun
from lcbench.common.errors import LcbenchError
from lcbench.experiments.deciding import STANDARD_ERRORS
from lcbench.experiments.qualifying import MOST_GUIDES, Qualifying
from lcbench.ledger.records import Cell
from lcbench.report.load import load_run
from lcbench.runner.job import Job
from lcbench.runner.policy import Batch
from lcbench.runner.run import steps
from lcbench.runner.scheduler import Allowance, Scheduler

GUIDES_A_TURN = 3  # enough to confirm a model that never misses
FEWEST_GUIDES_TO_GIVE_UP = 4
CLEARLY_SLOWER = 1.15  # Timings of one short guide are too rough to show less.


class Entrant:
    def __init__(self, job: Job, policy: Qualifying, allowance: Allowance) -> None:
        self.job, self._policy = job, policy
        self.turns, self.is_running = 0, True
        self.run: GradedRun | None = None  # as of its last turn
        self.error: LcbenchError | None = None
        self.dropped = ""  # why it was not asked to the end
        self.steps = steps([job], allowance)
        self._next: Batch | None = None

    @property
    def candidate(self) -> Candidate | None:
        return candidate_of(self.run, "full", self._policy.tasks, tokens=self._policy.tokens) if self.run else None

    @property
    def seconds(self) -> float:
        return sum(record.seconds for record in self.run.records.values()) if self.run else 0

    @property
    def short_reading(self) -> float:
        """Seconds a token on the short guide, which every candidate reads."""
        point = self.run.intact[0].point_at(self._policy.short) if self.run and self.run.intact else None
        return (_reading(point) or math.inf) / point.tokens if point else math.inf

    def take_turn(self, deadline: float) -> None:
        """The first turn ends with the short guides, and a later one after a few guides."""
        guides: set[int] = set()
        try:
            while True:
                self._next = next(self.steps)
                if cell := _cell(self._next):
                    guides.add(cell.trial)
                    if len(guides) > GUIDES_A_TURN if self.turns else cell.size > self._policy.short:
                        break
                if monotonic() > deadline:
                    break
            self._next.run.drain()
        except StopIteration:
            self.is_running = False
        except LcbenchError as error:
            self.is_running, self.error = False, error
            with suppress(LcbenchError):
                self.steps.throw(error)
        self.turns += 1
        self._read_results()

    def drop(self, reason: str) -> None:
        self.is_running, self.dropped = False, reason
        with suppress(StopIteration, LcbenchError):
            self.steps.send(True)
        self._read_results()

    def unload(self) -> None:
        """Two candidates may not fit in memory together."""
        if self._next and isinstance(self._next.run, Scheduler) and self.is_running:
            self._next.run.unload()
        elif connection := self.job.connections.get(self.job.deployment.name):
            connection.model.unload()
            self.job.close()

    def _read_results(self) -> None:
        self.run = load_run(self.job.path) if self.job.path else None


def race(entrants: Sequence[Entrant], allowance: Allowance) -> None:
    with ExitStack() as stack:
        for entrant in entrants:
            stack.enter_context(closing(entrant.steps))
        last = None
        while left := [entrant for entrant in entrants if entrant.is_running]:
            entrant = min(left, key=lambda one: _priority(one, is_timed=math.isfinite(allowance.seconds_left)))
            if last and last is not entrant:
                last.unload()
            (last := entrant).take_turn(monotonic() + allowance.seconds_left / len(left))
            _drop_the_beaten(entrants)


def _priority(entrant: Entrant, *, is_timed: bool) -> tuple[float, ...]:
    """All get a turn on short guides. Then whoever would be the choice goes first, since its pass ends the race.

    Under a time limit that holds for one round, and after it the turn goes to whoever has had least time.
    """
    if not (found := entrant.candidate):
        return (0,)
    if is_timed and entrant.turns > 1:
        return 3, entrant.seconds
    return 1 + _is_out_of_reach(found), math.inf if found.cheapest is None else found.cheapest, entrant.short_reading


def _drop_the_beaten(entrants: Sequence[Entrant]) -> None:
    found = {entrant: candidate for entrant in entrants if (candidate := entrant.candidate)}
    best = best_of(list(found.values()))
    leader = next((entrant for entrant, candidate in found.items() if candidate is best), None)
    for entrant, candidate in found.items():
        if best and leader and entrant.is_running:
            slowness = entrant.short_reading / leader.short_reading
            if reason := _why_beaten(candidate, best, slowness if math.isfinite(slowness) else 0):
                entrant.drop(reason)


def _why_beaten(candidate: Candidate, best: Candidate, slowness: float) -> str:
    """`slowness` is how many times as long as the best it took to read the short guide."""
    cost, lowest = (math.inf if one.cheapest is None else one.cheapest for one in (candidate, best))
    if not candidate.results[0].point:
        return ""
    if cost > lowest:
        return "not settled: dearer"
    if _is_out_of_reach(candidate):
        return "too close to tell"
    seconds = candidate.cold_seconds or slowness * (_reading(best.results[0].point) or 0) / CLEARLY_SLOWER
    return "not settled: slower" if cost == lowest and seconds > (best.cold_seconds or math.inf) else ""


def _is_out_of_reach(candidate: Candidate) -> bool:
    """Whether the budget could not confirm it, even if it were a standard error better than it has scored."""
    point, goal = candidate.results[0].point, candidate.target or 0
    if not point or point.trials < FEWEST_GUIDES_TO_GIVE_UP:
        return False
    error = math.sqrt(goal * (1 - goal) / max(1, point.scored))
    return (point.accuracy or 0) + error < goal + STANDARD_ERRORS * error * math.sqrt(point.trials / MOST_GUIDES)


def _reading(point: Point | None) -> float | None:
    return (point.cold_first_token_seconds or point.cold_seconds) if point else None


def _cell(batch: Batch) -> Cell | None:
    return next((group[0].cell for group in batch.groups if group[0].cell.purpose == "answer"), None)
