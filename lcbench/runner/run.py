"""One command's work: each named model in turn, under one consent and one cap."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from lcbench.analysis.spending import dollars, spending_of
from lcbench.errors import InputError
from lcbench.ledger.claim import RUNS, check_writable, slug
from lcbench.ledger.folder import RunFolder
from lcbench.models.registry import split_name
from lcbench.runner.experiment import Experiment
from lcbench.runner.forecast import Quote, check_cap, quote
from lcbench.runner.manifest import Sitting, sit

Confirm = Callable[[Sequence[Quote]], bool]


def folders_for(models: Sequence[str], out: Path | None) -> dict[str, Path | None]:
    """With several models, --out holds one run folder for each."""
    for name in models:
        split_name(name)
    return {name: out / slug(name) if out and len(set(models)) > 1 else out for name in models}


def quotes_for(
    models: Sequence[str], experiment: Experiment, out: Path | None, *, forecast: bool = True, offline_ok: bool = False
) -> list[Quote]:
    return [
        found
        for name, folder in folders_for(models, out).items()
        for found in quote(name, experiment, folder, forecast=forecast, offline_ok=offline_ok)
    ]


def run_models(
    models: Sequence[str], experiment: Experiment, out: Path | None, confirm: Confirm | None = None
) -> Iterator[Sitting]:
    """Ends after the first model that stops early. `confirm` asks the user, where one can be asked."""
    settings, folders = experiment.settings, folders_for(models, out)
    check_writable(out or RUNS)
    agreed = settings.yes or settings.max_cost is not None
    quotes = quotes_for(models, experiment, out, forecast=False)
    if settings.max_cost is not None:
        check_cap(quotes)
    if not agreed and any(found.is_paid for found in quotes):
        _get_consent([found for found in quotes_for(models, experiment, out) if found.is_paid], confirm)

    spent = {name: sum(found.spent_usd for found in quotes if found.model == name) for name in folders}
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
