"""The list of `lcbench runs`. A run is graded again only if its `summary.json` can't be trusted."""

import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from json import loads
from pathlib import Path
from typing import Any

from lcbench.common.errors import LcbenchError
from lcbench.ledger.discovery import MARKS, STATUS_FILE, find_runs, is_finished

# The formats whose fields are read here without checks. Any other goes the slow way, which migrates or refuses it.
KNOWN_FORMATS = {"run.json": 2, "summary.json": 1, "compare.json": 1}
_OPTIONAL_SOURCES = ("spend.jsonl", "carried.jsonl", "labels.jsonl", STATUS_FILE)
# What a missing or malformed file raises on its way through this module.
_UNUSABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_COMPARED = {
    "no worse": "no worse than its baseline",
    "worse": "worse than its baseline",
    "undecided": "undecided against its baseline",
}


@dataclass(frozen=True)
class Entry:
    """One run. What can't be known of it is None."""

    path: str
    created: str | None = None  # in UTC
    command: str | None = None
    deployment: str | None = None
    model: str | None = None
    label: str | None = None
    simulated: bool | None = None
    finished: bool | None = None
    stopped: str | None = None
    finding: str | None = None
    cost_usd: float | None = None
    unsettled_usd: float | None = None
    error: str | None = None  # why the run can't be read


def list_runs(folder: Path) -> list[Entry]:
    """The newest comes last, where a terminal leaves it in sight."""
    return sorted(map(_entry, find_runs(folder)), key=lambda entry: entry.created or "")


def _entry(path: Path) -> Entry:
    with suppress(*_UNUSABLE):
        return _from_summary(path)
    try:
        return _from_ledger(path)
    except (LcbenchError, *_UNUSABLE) as error:
        cause = str(error) if isinstance(error, LcbenchError) else f"{error}. Check its files, or restore them."
    with suppress(*_UNUSABLE):
        return replace(_described(path, loads(path.joinpath("run.json").read_bytes())), finished=None, error=cause)
    return Entry(str(path), error=cause)


def _from_summary(path: Path) -> Entry:
    sources = [path / name for name in (*MARKS, *_OPTIONAL_SOURCES) if name in MARKS or (path / name).exists()]
    summary = _read(path / "summary.json", newer_than=sources)
    return _with_results(_described(path, _read(path / "run.json")), summary)


def _from_ledger(path: Path) -> Entry:
    """Nothing is written, since another process may be working on this run."""
    from lcbench.report.load import load_run
    from lcbench.report.summary import summary_of

    run = load_run(path)
    return _with_results(_described(path, loads(path.joinpath("run.json").read_bytes())), summary_of([run]))


def _read(path: Path, newer_than: Iterable[Path] = ()) -> Any:
    found = path.lstat()
    if not stat.S_ISREG(found.st_mode) or any(source.lstat().st_mtime_ns > found.st_mtime_ns for source in newer_than):
        raise ValueError(f"{path} is out of date, or not a plain file")
    data = loads(path.read_bytes())
    if data["format"] != KNOWN_FORMATS[path.name]:
        raise ValueError(f"{path} has another format")
    return data


def _described(path: Path, manifest: Mapping[str, Any]) -> Entry:
    label, stopped = manifest["label"], manifest.get("stopped")
    return Entry(
        path=str(path),
        created=_in_utc(manifest.get("created", "")),
        command=str(manifest["settings"].get("command", "sweep")),
        deployment=str(manifest.get("name") or manifest["model"]),
        model=str(manifest["model"]),
        label=None if label is None else str(label),
        simulated=bool(manifest["deployment"].get("simulated")),
        finished=False if stopped else is_finished(path),
        stopped=str(stopped) if stopped else None,
    )


def _in_utc(created: str) -> str | None:
    try:
        return datetime.fromisoformat(created).astimezone(UTC).isoformat(timespec="seconds")
    except (ValueError, OverflowError, OSError):
        return None


def _with_results(entry: Entry, summary: Mapping[str, Any]) -> Entry:
    # An older summary has no finding, and so its run is judged again.
    finding, cost = str(summary["runs"][0]["finding"]), summary["cost_usd"]
    if entry.command == "compare" and (verdict := _comparison(Path(entry.path))):
        finding = f"{verdict}; {finding}"
    return replace(
        entry,
        finding=finding,
        cost_usd=None if cost is None else _amount(cost),
        unsettled_usd=_amount(summary["unsettled_usd"]),
    )


def _amount(usd: float) -> float:
    if not 0 <= usd < 1e18:
        raise ValueError(f"{usd} is not an amount of money")
    return usd


def _comparison(path: Path) -> str | None:
    """The verdict on a candidate lies beside its folder, and holds until either side gets another answer."""
    with suppress(*_UNUSABLE):
        if path.name == "candidate":
            ledgers = [path.with_name(side) / "requests.jsonl" for side in ("baseline", "candidate")]
            return _COMPARED[_read(path.with_name("compare.json"), newer_than=ledgers)["verdict"]]
    return None
