"""Reads a run folder and grades it again, offline."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from lcbench.analysis.cache import with_readings
from lcbench.analysis.grading import Graded, grade, judgement_of
from lcbench.analysis.run import GradedRun
from lcbench.analysis.spending import Spending, bill_of
from lcbench.common.errors import InputError
from lcbench.conversation.run import ConversationRun
from lcbench.conversation.strategies import HISTORY_STRATEGIES, is_plugin
from lcbench.ledger.discovery import is_finished
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import CONVERSATION_TASK, Manifest, Record
from lcbench.models.prices import Price
from lcbench.spec import Target
from lcbench.tasks import TASKS
from lcbench.tasks.strategies import GUIDE_STRATEGIES


def load_run(path: Path, target: Target | None = None, prices: Mapping[str, Price] | None = None) -> GradedRun:
    """Grade a run with this target and these prices, or with those that it was made with."""
    folder = RunFolder(path.parent if path.name in ("run.json", "requests.jsonl") else path)
    manifest = folder.manifest()
    manifest, everything, spending = _as_billed(folder, manifest, prices or {})
    records = [record for record in everything.values() if record.questions and record.cell.purpose == "answer"]
    pilot = [grade(record) for record in everything.values() if record.cell.purpose == "control"]
    tasks, strategies = [*TASKS, CONVERSATION_TASK], [*HISTORY_STRATEGIES, *GUIDE_STRATEGIES]
    strategies += sorted(filter(is_plugin, {record.cell.strategy for record in records}))
    names = {name for record in records for name in (record.cell.task, record.cell.strategy)}
    known = {*tasks, *strategies}
    if manifest.spec.command != "memory":
        names |= {*(manifest.spec.tasks or ()), *(manifest.spec.strategy or ())}
        known = {*TASKS, *GUIDE_STRATEGIES}
    if unknown := names - known:
        raise InputError(
            f"{path} holds the task or strategy {min(unknown)!r}, which this lcbench lacks for such a run. "
            "Upgrade lcbench, or restore run.json."
        )
    judge, cuts = manifest.spec.judge, manifest.deployment.cuts_from_start
    graded = [
        grade(record, judgement_of(record.request, everything, judge), cuts_from_start=cuts) for record in records
    ]
    graded = list(with_readings(graded, manifest))
    graded.sort(key=partial(_place, tasks, strategies))
    target, finished = target or manifest.spec.goal, is_finished(folder.path) is not False
    parts = (folder, manifest, graded, target, everything, pilot, spending, bool(prices), finished)
    return ConversationRun(*parts).completed() if manifest.spec.command == "memory" else GradedRun(*parts)


def _as_billed(
    folder: RunFolder, manifest: Manifest, prices: Mapping[str, Price]
) -> tuple[Manifest, dict[str, Record], Spending]:
    """The run with the prices that it was really billed at, which all estimates start from."""
    price = prices.get(manifest.name) or prices.get(manifest.model) or prices.get(manifest.deployment.model)
    given, records = {manifest.name: price} if price else {}, folder.records()
    manifest = replace(manifest, prices=manifest.prices | given)
    bill = bill_of(folder, manifest, records, {**prices, **given})
    for name, usd in bill.by_request.items():
        if (record := records.get(name)) and (reply := record.reply):
            records[name] = replace(record, reply=replace(reply, usage=replace(reply.usage, usd=usd)))
    if manifest.name in bill.repriced:
        manifest = replace(manifest, deployment=replace(manifest.deployment, billing="metered"))
    billed = {name: price for name, price in (manifest.prices | bill.repriced).items() if price}
    return replace(manifest, prices=billed), records, bill.spending


def _place(tasks: list[str], strategies: list[str], request: Graded) -> tuple[int, int, int, int, int, str]:
    """The order of a ledger depends on which reply came first. Results must not."""
    cell, name = request.record.cell, request.record.request
    return tasks.index(cell.task), strategies.index(cell.strategy), cell.size, cell.trial, len(name), name
