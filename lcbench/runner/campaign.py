"""One command's work: each named model in turn, under one consent and one cap."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from lcbench.analysis.spending import dollars, spending_of
from lcbench.errors import InputError
from lcbench.ledger.claim import RUNS, check_writable, slug
from lcbench.ledger.folder import RunFolder
from lcbench.models.registry import split_name
from lcbench.runner.quote import Quote, check_cap, quote
from lcbench.runner.session import Experiment, Sitting, sit

Confirm = Callable[[Sequence[Quote]], bool]


def folders_for(models: Sequence[str], out: Path | None) -> dict[str, Path | None]:
    """With several models, --out holds one run folder for each."""
    for name in models:
        split_name(name)
    return {name: out / slug(name) if out and len(set(models)) > 1 else out for name in models}


def dry_run(models: Sequence[str], experiment: Experiment, out: Path | None) -> list[Quote]:
    folders = folders_for(models, out)
    return [quote(name, experiment, folder, forecast=True, offline_ok=True) for name, folder in folders.items()]


def run_models(
    models: Sequence[str], experiment: Experiment, out: Path | None, confirm: Confirm | None = None
) -> Iterator[Sitting]:
    """Ends after the first model that stops early. `confirm` asks the user, where one can be asked."""
    settings, folders = experiment.settings, folders_for(models, out)
    check_writable(out or RUNS)
    agreed = settings.yes or settings.max_cost is not None
    quotes = [quote(name, experiment, folder, forecast=False, offline_ok=False) for name, folder in folders.items()]
    if settings.max_cost is not None:
        check_cap(quotes)
    if not agreed and (paid := [found.model for found in quotes if found.is_paid]):
        _get_consent(
            [quote(name, experiment, folders[name], forecast=True, offline_ok=False) for name in paid], confirm
        )

    spent = {found.model: found.spent_usd for found in quotes}
    deadline = settings.deadline()
    for name, folder in folders.items():
        sitting = sit(name, experiment, folder, deadline, sum(spent.values()) - spent[name])
        run = RunFolder(sitting.path)
        spent[name] = spending_of(run.spend.read(), run.manifest().prices).at_most
        yield sitting
        if sitting.stop:
            return


def _get_consent(quotes: Sequence[Quote], confirm: Confirm | None) -> None:
    if not any(found.requests for found in quotes):
        return
    if confirm is None:
        highs = [found.high_usd for found in quotes]
        cost = "an unknown sum" if None in highs else f"up to about {dollars(sum(high or 0 for high in highs))}"
        raise InputError(f"This run is paid for, and would cost {cost}. Add --max-cost USD or --yes, or see --dry-run.")
    if not confirm(quotes):
        raise InputError("Nothing was sent. --max-cost USD sets a cap, and smaller --cards cost less.")
