"""Whether a command continues a stored run, and what the run's manifest becomes if it does."""

import re
from collections.abc import Collection
from dataclasses import replace

from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import CONVERSATION_TASK, RUN_FORMAT, Manifest
from lcbench.models.base import NO_MODEL
from lcbench.options import changed, decisive, parameters, values_of
from lcbench.spec import DEFAULT_TRIALS, RunSpec, flag


def difference(run: RunFolder, now: Manifest, unknown: Collection[str] = ()) -> str | None:
    """Why the command's answers can't join the run's. `unknown` names what only a loaded model would show."""
    earlier = run.manifest()
    if earlier.format < RUN_FORMAT:
        return "it was made by an earlier release, and can be read but not added to"
    cells = {record.cell for record in run.records().values()}
    # An option of some task or strategy is free to change until that has run.
    used = ({cell.task for cell in cells} - {CONVERSATION_TASK} | {cell.strategy for cell in cells}) & _asked(now.spec)
    if earlier.model == NO_MODEL:  # Its strategies leave no requests.
        used = _asked(earlier.spec) & _asked(now.spec)
    before, after = (_must_match(manifest, used) for manifest in (earlier, now))
    chosen = earlier.prompt_format.options() if earlier.prompt_format else {}
    for key in after | before:
        old, new = before.get(key), after.get(key)
        # Naming the way of asking that the control chose is no change.
        if key not in unknown and new not in (old, chosen.get(key, old)):
            is_hash = re.fullmatch(r"[0-9a-f]{12,}", str(old or new))
            return f"its {key} has changed" if is_hash else f"its {key} is {chosen.get(key, old)}, and now it is {new}"
    return None


def _asked(spec: RunSpec) -> set[str]:
    return {*(spec.tasks or ()), *(spec.strategy or ())}


def _must_match(manifest: Manifest, used: set[str]) -> dict[str, object]:
    options = decisive(manifest.spec, used)
    digests = {f"{name}'s digest": digest for name, digest in manifest.digests.items() if name in options}
    digests |= {f"file of {name}": digest for name, digest in manifest.digests.items() if name in used}
    named = {flag(name): value for name, value in options.items()}
    return {"command": manifest.spec.command} | manifest.identity | named | digests


def continued(earlier: Manifest, now: Manifest) -> Manifest:
    """The manifest of both commands' work together. The run keeps the wording and the sampling that it began with."""
    # The model may now be written with other traits.
    price = {now.name: earlier.prices[earlier.name]} if earlier.name in earlier.prices else {}
    return replace(
        now,
        spec=_spec_of_both(earlier.spec, now.spec),
        digests=earlier.digests | now.digests,
        deployment=replace(now.deployment, sampling=earlier.deployment.sampling),
        prices=earlier.prices | price | now.prices,
        created=earlier.created,
        prompt_format=earlier.prompt_format,
        cards_for_tokens=earlier.cards_for_tokens,
        lookups=earlier.lookups,
        settled=earlier.settled,
        own_questions=earlier.own_questions,
        left_out=earlier.left_out,
        requests=earlier.requests,
        spent_usd=earlier.spent_usd,
    )


def _spec_of_both(earlier: RunSpec, now: RunSpec) -> RunSpec:
    before, after, in_use = values_of(earlier), values_of(now), decisive(now, _asked(now))
    for name, parameter in parameters(now.command).items():
        if name in ("ask", "reply") or (parameter.option.changes and name not in in_use):
            after[name] = before[name]
        elif parameter.is_list and not parameter.option.changes:
            both = list(dict.fromkeys([*(before[name] or ()), *(after[name] or ())]))
            after[name] = tuple(both if name in ("tasks", "strategy") else sorted(both)) or None
    usual = DEFAULT_TRIALS if now.command == "memory" else 0
    trials = max(spec.trials or usual for spec in (earlier, now)) if now.trials or (earlier.trials and usual) else None
    return replace(changed(now, after), trials=trials, judge=now.judge or earlier.judge)
