"""Everything that a run's ledger says, graded afresh."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from lcbench.analysis.curves import Curve, curves_of
from lcbench.analysis.delivery import DAMAGED, INTACT
from lcbench.analysis.grading import Graded
from lcbench.analysis.spending import Spending
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import Manifest, Record
from lcbench.models.prices import Price
from lcbench.spec import Target


@dataclass(frozen=True)
class GradedRun:
    folder: RunFolder
    manifest: Manifest
    graded: list[Graded]
    target: Target
    records: dict[str, Record]  # every request, those for extraction, summaries and the judge included
    pilot: list[Graded]  # the requests that chose the way of asking, which are never scored
    spending: Spending
    repriced: bool = False  # the user gave other prices than the run was made with
    finished: bool = True  # also for a run that is too old to have recorded it

    unit, axis, clusters = "cards", "Cards in the guide", "guides"
    has_target = True

    @property
    def is_as_made(self) -> bool:
        """Whether it is graded at the run's own target and prices, and so may replace the run's summary."""
        return not self.repriced and self.target == self.manifest.spec.goal

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def title(self) -> str:
        label = self.manifest.label
        name = f"{self.manifest.model} ({label})" if label else self.manifest.name
        return f"SIMULATED {name}" if self.manifest.deployment.simulated else name

    @cached_property
    def curves(self) -> list[Curve]:
        is_whole = self.finished and not self._has_gaps
        return list(curves_of(self.name, self.manifest, self.graded, self.target, is_whole, self.has_target))

    @property
    def _has_gaps(self) -> bool:
        """Whether a line of the ledger is lost. Runs that kept no count numbered their trials and requests from 1."""
        if self.manifest.requests:
            return len(self.records) < self.manifest.requests
        cells = Counter(request.record.cell for request in self.graded)
        numbered = {cell.request(number) for cell, count in cells.items() for number in range(1, count + 1)}
        skips = any(cell.trial > 1 and replace(cell, trial=cell.trial - 1) not in cells for cell in cells)
        return skips or not numbered <= {request.record.request for request in self.graded}

    @property
    def intact(self) -> list[Curve]:
        """One curve for each task and strategy."""
        return [curve for curve in self.curves if curve.series == "intact"]

    @property
    def assessed(self) -> list[Curve]:
        """Those that are held to a target."""
        return [curve for curve in self.curves if curve.assessment.sizes]

    @property
    def price(self) -> Price | None:
        return self.manifest.prices.get(self.manifest.name)

    @property
    def model_versions(self) -> list[str]:
        replies = (request.record.reply for request in self.graded)
        return sorted({reply.model_version for reply in replies if reply and reply.model_version})

    @property
    def providers(self) -> list[str]:
        """Those that answered behind a router."""
        replies = (request.record.reply for request in self.graded)
        return sorted({reply.served_by for reply in replies if reply and reply.served_by})

    def behind(self, curve: Curve) -> list[Graded]:
        """The requests that a curve is drawn from."""
        return self._by_series.get((curve.task, curve.strategy, curve.series), [])

    @cached_property
    def _by_series(self) -> dict[tuple[str, str, str | None], list[Graded]]:
        series = dict.fromkeys(INTACT, "intact") | dict.fromkeys(DAMAGED, "damaged")
        grouped = defaultdict(list)
        for request in self.graded:
            cell = request.record.cell
            grouped[cell.task, cell.strategy, series.get(request.delivery)].append(request)
        return grouped
