"""Everything that a run's ledger says, graded afresh."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lcbench.analysis.curves import Curve, curves_of
from lcbench.analysis.delivery import DAMAGED, INTACT
from lcbench.analysis.grading import Graded, grade
from lcbench.errors import InputError
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import Manifest
from lcbench.settings import Target
from lcbench.tasks import TASKS


@dataclass(frozen=True)
class Findings:
    folder: RunFolder
    manifest: Manifest
    graded: list[Graded]
    target: Target

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def title(self) -> str:
        label = self.manifest.label
        return f"{self.manifest.model} ({label})" if label else self.manifest.model

    @cached_property
    def curves(self) -> list[Curve]:
        return list(curves_of(self.name, self.manifest, self.graded, self.target))

    def behind(self, curve: Curve) -> Iterator[Graded]:
        """The requests that a curve is drawn from."""
        deliveries = INTACT if curve.series == "intact" else DAMAGED
        for request in self.graded:
            cell = request.record.cell
            if (cell.task, cell.strategy) == (curve.task, curve.strategy) and request.delivery in deliveries:
                yield request


def load_findings(path: Path, target: Target | None = None) -> Findings:
    """Grade a run against `target`, or against the one that it was made with."""
    folder = RunFolder(path.parent if path.name in ("run.json", "requests.jsonl") else path)
    manifest = folder.manifest()
    records = list(folder.records().values())
    if unknown := {record.cell.task for record in records} - set(TASKS):
        raise InputError(f"{path} holds the task {min(unknown)!r}, which this lcbench lacks. Upgrade lcbench.")
    # The order of a ledger depends on which reply came first. Results must not.
    order = {task: place for place, task in enumerate(TASKS)}
    records.sort(
        key=lambda r: (
            order[r.cell.task],
            r.cell.strategy,
            r.cell.size,
            r.cell.trial,
            len(r.request),
            r.request,
        )
    )
    graded = [grade(record, cuts_from_start=manifest.deployment.cuts_from_start) for record in records]
    stored = Target.of(manifest.settings.get("target"), manifest.settings.get("relative_target"))
    return Findings(folder, manifest, graded, target or stored)
