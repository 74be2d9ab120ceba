"""The real search and the real verdict on a simulated model, without the prompts."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain

from lcbench.analysis.assessment import Assessment
from lcbench.analysis.sizes import Size
from lcbench.common.seeded_random import SeededRandom
from lcbench.experiments.ladder import Ladder
from lcbench.experiments.search import Rounds, Search
from lcbench.options import spec_of
from lcbench.stats import Counts, Mark
from lcbench.tasks.lookup import stratified

FLOOR = 0.125
SERIES = ("lookup", "full")


class Simulation:
    """A search's subject. `read` is the cards that a server with one cache slot had to read."""

    def __init__(self, traits, seed, command="sweep", *, together=True, **options):
        self.traits, self.seed, self.together = traits, seed, together
        self.spec = spec = spec_of(command, **options)
        self.read = self.questions = 0
        self.marks, self.cold, self.held = defaultdict(dict), defaultdict(set), (0, 0)
        self._found = None
        ladder = Ladder.of(spec.cards) if spec.cards else Ladder.between(10, spec.max_cards or 3000, spec.precision)
        search = Search(spec, self, {SERIES: replace(ladder, fine=ladder.coarse) if spec.trials else ladder})
        list(search.batches())
        self.found, self.settled = self.assess(SERIES), not search.unsettled

    def ask(self, trial, wanted, to_come, *, goes_on):
        self._found = None
        for cards, questions in wanted.items():
            asked = 0
            for places in stratified(cards, self.spec.lookups, SeededRandom(self.seed, cards, trial)):
                for request in [places] if self.together else [[place] for place in places]:
                    self._send(trial, cards, request)
                if (asked := asked + len(places)) >= questions[SERIES]:
                    break
        return iter(())

    def _send(self, trial, cards, places):
        if (name := (trial, cards, *places)) in self.marks[cards]:
            return
        cached = min(cards, self.held[1]) if self.held[0] == trial and self.traits.cache else 0
        self.read, self.questions, self.held = self.read + cards - cached, self.questions + len(places), (trial, cards)
        self.cold[cards] |= set() if cached else {name}
        knows = self.traits.knows(cards, f"{self.seed} {trial}", str(name))
        self.marks[cards][name] = [Mark(trial, name, place, knows(str(place), 1)) for place in places]

    def assess(self, series):
        if self._found is None:
            counts = [Counts(cards, [*chain(*self.marks[cards].values())], FLOOR) for cards in sorted(self.marks)]
            sizes = {one.size: Size(one, trials=len(one.guides), cold=self.cold[one.size]) for one in counts}
            self._found = Assessment(sizes, self.spec.goal)
        return self._found

    def required(self, series, found):
        return [self.spec.require_cards] if self.spec.require_cards else []

    def costs(self, cards):
        return (cards, 0) if self.traits.cache else (0, cards)

    def rounds(self, series):
        return Rounds(self.spec.lookups if self.together else 1, self.spec.lookups)

    def is_unreadable(self, cards):
        return False

    def is_dearest(self):
        return False


def counts(size, *right, of=10, grows=False):
    """A request on each of several guides, with that many right."""
    guides = [(trial if grows else (size, trial), correct) for trial, correct in enumerate(right)]
    return Counts(size, [Mark(g, size, (size, n), n < correct) for g, correct in guides for n in range(of)], FLOOR)


def steady(*scores, trials=3):
    """Sizes that double from 25, where every guide of a size gets the same score out of ten."""
    return [counts(25 * 2**step, *[score] * trials) for step, score in enumerate(scores)]
