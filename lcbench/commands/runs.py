"""The list of `lcbench runs`. A run is graded again only if its `summary.json` can't be trusted."""

import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from json import loads
from pathlib import Path
from typing import Any

from lcbench.common.errors import LcbenchError
from lcbench.common.terminal import dollars
from lcbench.ledger.discovery import MARKS, STATUS_FILE, find_runs, is_finished, is_set_aside
from lcbench.report.document import GAP, Table
from lcbench.spec import flag

# The formats whose fields are read here without checks. Any other goes the slow way, which migrates or refuses it.
KNOWN_FORMATS = {"run.json": 2, "summary.json": 1, "compare.json": 1}
_OPTIONAL_SOURCES = ("spend.jsonl", "carried.jsonl", "labels.jsonl", STATUS_FILE)
# What a missing or malformed file raises on its way through this module.
_UNUSABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_STATUS = {True: "finished", False: "not finished", None: "not recorded"}
_OPTIONS = ("num_ctx", "thinking", "max_output", "target", "relative_target", "cards", "tokens", "trials", "seed")
_HASHED = ("model digest", "guide", "wording", "scenarios", "--system")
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
    confirmed_tokens: int | None = None  # of its first task
    setup: dict[str, Any] = field(default_factory=dict)  # the server, the weights and the options behind its answers
    changes: list[str] | None = None  # since the last run of this deployment by the same command


def list_runs(folder: Path, model: str | None, command: str | None, since: str | None) -> list[Entry]:
    """The newest comes last, where a terminal leaves it in sight."""
    entries, last = [], dict[object, Entry]()
    # Two runs may start within a second, and then the later one has the higher number.
    for entry in sorted(map(_entry, find_runs(folder)), key=_age):
        if not entry.error:
            earlier = last.get(key := (entry.model, entry.label, entry.command))
            last[key] = entry = replace(entry, changes=list(_changes(earlier, entry)) if earlier else None)
        is_named = (model or "").lower() in f"{entry.deployment} {entry.label}".lower()
        if is_named and command in (None, entry.command) and (entry.created or "") >= (since or ""):
            entries.append(entry)
    return entries


def table_of(entries: Sequence[Entry], *, with_changes: bool) -> Table:
    rows: list[Sequence[str]] = []
    for entry in entries:
        date = f"{datetime.fromisoformat(entry.created):%Y-%m-%d %H:%M}" if entry.created else GAP
        name = f"{entry.model} ({entry.label})" if entry.label else entry.deployment or GAP
        status = "unreadable" if entry.error else _STATUS[entry.finished] + f" ({entry.stopped})" * bool(entry.stopped)
        unsettled = f" + up to {dollars(entry.unsettled_usd)}" if entry.cost_usd and entry.unsettled_usd else ""
        about = (date, entry.path, "SIMULATED " * bool(entry.simulated) + name, status)
        rows.append((*about, dollars(entry.cost_usd) + unsettled, entry.error or entry.finding or GAP))
        if with_changes and entry.changes is not None:
            rows.append((*[""] * 5, f"since the run before: {'; '.join(entry.changes) or 'no change'}"))
    return Table("", header := ("date (UTC)", "run", "deployment", "status", "cost", "finding"), rows, header)


def _age(entry: Entry) -> tuple[object, ...]:
    return entry.created or "", not is_set_aside(Path(entry.path)), len(entry.path), entry.path


def _changes(earlier: Entry, now: Entry) -> Iterator[str]:
    if earlier.confirmed_tokens != now.confirmed_tokens:
        before, after = (f"{one.confirmed_tokens:,}" if one.confirmed_tokens else "none" for one in (earlier, now))
        yield f"confirmed tokens {before} -> {after}"
    for name, value in now.setup.items():
        if (old := earlier.setup.get(name, value)) != value:
            yield f"{name} changed" if name in _HASHED else f"{name} {old or 'unset'} -> {value or 'unset'}"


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
        setup=manifest["identity"] | {flag(name): manifest["settings"].get(name) for name in _OPTIONS},
    )


def _in_utc(created: str) -> str | None:
    try:
        return datetime.fromisoformat(created).astimezone(UTC).isoformat(timespec="seconds")
    except (ValueError, OverflowError, OSError):
        return None


def _with_results(entry: Entry, summary: Mapping[str, Any]) -> Entry:
    # An older summary has no finding, and so its run is judged again.
    finding, cost = str(summary["runs"][0]["finding"]), summary["cost_usd"]
    limits = (curve["effective"] for curve in summary["curves"][:1])
    if entry.command == "compare" and (verdict := _comparison(Path(entry.path))):
        finding = f"{verdict}; {finding}"
    return replace(
        entry,
        finding=finding,
        confirmed_tokens=next((int(one["confirmed_tokens"] or 0) or None for one in limits if one), None),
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
