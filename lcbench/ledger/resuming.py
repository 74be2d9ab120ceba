"""Whether a command continues a stored run, and what the run's manifest becomes if it does."""

from dataclasses import replace
from typing import Any

from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import CONVERSATION_TASK, Manifest

# These change the answers of some tasks or strategies only, so they are free to change until one of those has run.
_MATTERS_FOR = {
    "--hops": {"chain"},
    "--notices": {"ordinal"},
    "--links": {"referrers"},
    "--top-k": {"retrieve", "memory"},
    "--embedder": {"retrieve", "memory"},
    "--weights": {"memory"},
    "--standing": {"memory"},
    "--extractor": {"compact", "memory"},
    "--history-tokens": {"trim", "compact"},
}
FILE_OF = "file of "
_ADD_UP = ("cards", "tokens", "messages", "tasks", "strategy")


def difference(run: RunFolder, now: Manifest) -> str | None:
    """Why the command's answers can't join the run's."""
    earlier = run.manifest()
    chosen = earlier.asking.options() if earlier.asking else {}
    for key, value in now.identity.items():
        # A key that the run didn't store can't differ.
        before = earlier.identity.get(key, value)
        # Naming what the control chose is no change. Nor is leaving out the way that it tries first.
        same = value in (before, chosen.get(key, before)) or (key, before, value) == ("--ask", "together", "auto")
        # The first release named Vertex AI by its region alone.
        same |= key == "address" and earlier.name is None and str(value).startswith(f"{before}, at ")
        if same or (key == "guide" and earlier.guide_fingerprint == now.guide_fingerprint):
            continue
        if key.startswith(FILE_OF) and all(FILE_OF + r.cell.strategy != key for r in run.records().values()):
            continue  # a memory class that has no answers yet may still be mended
        if key not in _MATTERS_FOR or _MATTERS_FOR[key] & _used(run):
            return f"its {key} is {chosen.get(key, before)}, and now it is {value}"
    return None


def continued(earlier: Manifest, now: Manifest) -> Manifest:
    """The manifest of both commands' work together. The run keeps the wording and the sampling that it began with."""
    wording = {key: earlier.identity.get(key) for key in earlier.asking.options()} if earlier.asking else {}
    # The model may now be written with other traits.
    price = {now.key: earlier.prices[earlier.key]} if earlier.key in earlier.prices else {}
    return replace(
        now,
        settings=_settings_of_both(earlier, now),
        identity=earlier.identity | now.identity | wording,
        deployment=replace(now.deployment, sampling=earlier.deployment.sampling),
        prices=earlier.prices | price | now.prices,
        created=earlier.created,
        asking=earlier.asking,
        cards_for_tokens=earlier.cards_for_tokens,
    )


def _used(run: RunFolder) -> set[str]:
    cells = [record.cell for record in run.records().values()]
    return {"memory" if cell.strategy.startswith("python/") else cell.strategy for cell in cells} | {
        cell.task for cell in cells
    } - {CONVERSATION_TASK}


def _settings_of_both(earlier: Manifest, now: Manifest) -> dict[str, Any]:
    before, merged = earlier.settings, dict(now.settings)
    for name in _ADD_UP:
        values = list(dict.fromkeys([*(before.get(name) or ()), *(merged.get(name) or ())]))
        merged[name] = (sorted(values) if name in ("cards", "tokens", "messages") else values) or None
    merged["trials"] = max(before.get("trials") or 1, merged["trials"])
    merged["judge"] = merged["judge"] or before.get("judge")
    for key in _MATTERS_FOR.keys() - now.identity.keys():
        name = key.removeprefix("--").replace("-", "_")
        merged[name] = before.get(name, merged[name])
    return merged
