"""Everything that a run's ledger says, graded afresh."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from lcbench.analysis.attribution import annotate
from lcbench.analysis.curves import Curve, curves_of
from lcbench.analysis.delivery import DAMAGED, INTACT
from lcbench.analysis.grading import Graded, grade
from lcbench.analysis.spending import Spending, spending_of
from lcbench.errors import InputError
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import CONTROL_TASK, CONVERSATION_TASK, Carried, Cell, Manifest, Record
from lcbench.models.prices import Price
from lcbench.settings import Target
from lcbench.strategies import GUIDE_STRATEGIES, HISTORY_STRATEGIES
from lcbench.tasks import TASKS


@dataclass(frozen=True)
class Findings:
    folder: RunFolder
    manifest: Manifest
    graded: list[Graded]
    target: Target
    helpers: dict[str, Record]  # requests that hold no question: extraction, summaries, the judge
    carried: dict[Cell, Carried]
    control: list[Graded]  # the requests that chose the way of asking, which are never scored
    repriced: bool = False  # the user gave the model another price than the run was made with

    @property
    def is_conversation(self) -> bool:
        return self.manifest.settings.get("command") == "memory"

    @property
    def unit(self) -> str:
        return "messages" if self.is_conversation else "cards"

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def title(self) -> str:
        label = self.manifest.label
        name = f"{self.manifest.model} ({label})" if label else self.manifest.model
        return f"SIMULATED {name}" if self.manifest.deployment.simulated else name

    @cached_property
    def curves(self) -> list[Curve]:
        return list(curves_of(self.name, self.manifest, self.graded, self.target))

    @property
    def price(self) -> Price | None:
        return self.manifest.prices.get(self.manifest.model)

    @cached_property
    def spending(self) -> Spending:
        charges = self.folder.spend.read()
        if self.repriced:
            charges = [replace(c, usd=None) if c.model == self.manifest.model else c for c in charges]
        return spending_of(charges, self.manifest.prices)

    @property
    def model_versions(self) -> list[str]:
        replies = (request.record.reply for request in self.graded)
        return sorted({reply.model_version for reply in replies if reply and reply.model_version})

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


def load_findings(path: Path, target: Target | None = None, prices: Mapping[str, Price] | None = None) -> Findings:
    """Grade a run with this target and these prices, or with those that it was made with."""
    folder = RunFolder(path.parent if path.name in ("run.json", "requests.jsonl") else path)
    manifest = folder.manifest()
    price = prices and (prices.get(manifest.model) or prices.get(manifest.deployment.model))
    if price:
        manifest = replace(manifest, prices=manifest.prices | {manifest.model: price})
    everything = folder.records()
    records = [record for record in everything.values() if record.questions and record.cell.task != CONTROL_TASK]
    control = [grade(record) for record in everything.values() if record.cell.task == CONTROL_TASK]
    tasks, strategies = [*TASKS, CONVERSATION_TASK], [*HISTORY_STRATEGIES, *GUIDE_STRATEGIES]
    if unknown := {name for r in records for name in (r.cell.task, r.cell.strategy)} - {*tasks, *strategies}:
        raise InputError(
            f"{path} holds the task or strategy {min(unknown)!r}, which this lcbench lacks. Upgrade lcbench."
        )
    cuts_from_start, seen = manifest.deployment.cuts_from_start, set()
    graded = []
    for record in records:
        shared = (record.prompt.context, record.prompt.history)
        graded.append(grade(record, cuts_from_start=cuts_from_start, first_read=not any(shared) or shared not in seen))
        if record.reply:
            seen.add(shared)
    graded.sort(key=partial(_place, tasks, strategies))
    helpers = {name: record for name, record in everything.items() if not record.questions}
    carried = {entry.cell: entry for entry in folder.carried.read()}
    if any(record.questions[0].check for record in records):
        graded = annotate(graded, helpers, carried, manifest.settings.get("judge"))
    stored = Target.of(manifest.settings.get("target"), manifest.settings.get("relative_target"))
    return Findings(folder, manifest, graded, target or stored, helpers, carried, control, repriced=bool(price))


def _place(tasks: list[str], strategies: list[str], request: Graded) -> tuple[int, int, int, int, int, str]:
    """The order of a ledger depends on which reply came first. Results must not."""
    cell, name = request.record.cell, request.record.request
    return tasks.index(cell.task), strategies.index(cell.strategy), cell.size, cell.trial, len(name), name
