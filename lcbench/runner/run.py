"""Runs an experiment on each deployment, under one consent and one cap. The CLI and Python both start here."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from lcbench.analysis.spending import dollars
from lcbench.deployment import Deployment, Named
from lcbench.errors import Incomplete, InputError, LcbenchError
from lcbench.ledger.claim import RUNS, check_folder, slug
from lcbench.ledger.discovery import is_set_aside
from lcbench.ledger.folder import RunFolder
from lcbench.models.base import NoCredentials
from lcbench.models.prices import read_prices
from lcbench.output import check_writable
from lcbench.runner.experiment import Experiment
from lcbench.runner.forecast import Quote, check_cap, forecast, prices_only
from lcbench.runner.job import Job
from lcbench.runner.pool import Pool
from lcbench.runner.scheduler import Allowance

Confirm = Callable[[Sequence[Quote]], bool]


def dry_run(names: Sequence[Named], experiment: Experiment, out: Path | None) -> list[Quote]:
    deployments = _parse(names, experiment)
    return quotes_for(deployments, experiment, _folders(deployments, out))


def quotes_for(
    deployments: Sequence[Deployment], experiment: Experiment, folders: Sequence[Path | None]
) -> list[Quote]:
    """It needs no server and no key, but it uses those that are there."""
    deployments = [replace(one, options=replace(one.options, pull=False)) for one in deployments]
    with jobs_for(deployments, experiment, folders) as jobs:
        for job in jobs:
            paid = job.info(job.deployment.name).billing != "free"
            with suppress(*((NoCredentials, Incomplete) if paid else (LcbenchError,))):
                job.connect()
        return [quote for job in jobs for quote in forecast(job)]


def run(
    names: Sequence[Named], experiment: Experiment, out: Path | None, confirm: Confirm | None = None
) -> tuple[list[Path], LcbenchError | None]:
    """The run folders, and why they are not all complete. `confirm` asks the user, where one can be asked."""
    check_writable(out or RUNS)
    errors: dict[Job, LcbenchError] = {}
    deployments = _parse(names, experiment)
    folders = _folders(deployments, out)
    for folder in filter(None, folders):
        check_folder(folder)
    with jobs_for(deployments, experiment, folders) as jobs:
        for job in jobs:
            try:
                job.connect()
            except Incomplete as error:  # a server that is down holds up no other
                errors[job] = error
        allowance = agree(jobs, [job for job in jobs if job not in errors], out, confirm)

        def in_turn(queue: Sequence[Job]) -> None:
            for job in queue:
                try:
                    allowance.check()
                    with closing(job), job.scheduler(allowance) as scheduler:
                        experiment.run(scheduler)
                except LcbenchError as error:
                    errors[job] = error

        by_server: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            if job not in errors:
                by_server[server_of(job)].append(job)
        _side_by_side([partial(in_turn, queue) for queue in by_server.values()], allowance)
    return [job.path for job in jobs if job.path], _as_one(
        {job: errors[job] for job in jobs if job in errors}, len(jobs)
    )


@contextmanager
def jobs_for(
    deployments: Sequence[Deployment], experiment: Experiment, folders: Sequence[Path | None]
) -> Iterator[list[Job]]:
    prices = read_prices(experiment.settings.limits.prices)
    with ExitStack() as stack:
        yield [
            stack.enter_context(closing(Job(one, experiment, folder, prices)))
            for one, folder in zip(deployments, folders, strict=True)
        ]


def agree(jobs: Sequence[Job], ready: Sequence[Job], out: Path | None, confirm: Confirm | None) -> Allowance:
    """Get the user's consent to pay for the `ready` jobs, and put all earlier spending under the cap."""
    limits = jobs[0].experiment.settings.limits
    quotes = [quote for job in ready for quote in prices_only(job)]
    agreed = {name for job in jobs for name in job.cast if limits.yes}
    if limits.max_cost is not None:
        check_cap(quotes)
    elif not limits.yes and any(quote.is_paid for quote in quotes):
        quotes = [quote for job in ready for quote in forecast(job) if quote.is_paid]
        _get_consent(quotes, confirm)
        agreed = {quote.model for quote in quotes if any(one.requests for one in quotes)}
    allowance = Allowance(limits, agreed)
    if limits.max_cost is not None:
        # Leaving a model out of the command must not free what it spent.
        restarted = [job.out for job in jobs if limits.fresh]
        for folder in _runs_in(out) if out else ():
            if folder.path not in restarted:
                allowance.budget.include(folder, {})
        for job in jobs:
            if earlier := job.earlier_run():
                allowance.budget.include(earlier, job.prices())
    return allowance


def _parse(names: Sequence[Named], experiment: Experiment) -> list[Deployment]:
    return list({(one := Deployment.parse(name, experiment.settings.model)).name: one for name in names}.values())


def _folders(deployments: Sequence[Deployment], out: Path | None) -> list[Path | None]:
    return [_folder_in(out, one, len(deployments) > 1) if out else None for one in deployments]


def _folder_in(out: Path, deployment: Deployment, several: bool) -> Path:
    """With several deployments, --out holds a folder for each. A run stays where it began when others come or go."""
    own, whole = RunFolder(out / slug(deployment.name)), RunFolder(out)
    is_the_whole = not several or (whole.exists() and whole.manifest().key == deployment.name)
    return out if is_the_whole and not own.exists() else own.path


def _runs_in(out: Path) -> list[RunFolder]:
    """Runs that --fresh has set aside are over, and are left out."""
    inside = [path for path in (out.iterdir() if out.is_dir() else ()) if not is_set_aside(path)]
    return [folder for folder in map(RunFolder, [out, *inside]) if folder.exists()]


def server_of(job: Job) -> str:
    """Ollama's own API and its /v1 are one server, and all private servers share this machine."""
    info = job.info(job.deployment.name)
    return re.sub(r"^\w+://|/v1$", "", info.address or info.provider)


def _side_by_side(queues: Sequence[Callable[[], None]], allowance: Allowance) -> None:
    if len(queues) == 1:
        queues[0]()
        return

    def interrupt(error: BaseException) -> None:
        allowance.interrupted = True

    pool = Pool(len(queues), interrupt)
    for queue in queues:
        pool.submit(queue)
    pool.drain()


def _as_one(errors: dict[Job, LcbenchError], jobs: int) -> LcbenchError | None:
    """Bad input outranks an early stop, since running the command again would not mend it."""
    if not errors or jobs == 1:
        return next(iter(errors.values()), None)
    names: dict[str, list[str]] = defaultdict(list)
    for job, error in errors.items():
        names[str(error)].append(job.deployment.name)
    worst = min(errors.values(), key=lambda error: error.exit_status)
    return type(worst)(" ".join(f"{' and '.join(models)}: {message}" for message, models in names.items()))


def _get_consent(quotes: Sequence[Quote], confirm: Confirm | None) -> None:
    if not any(found.requests for found in quotes):
        return
    if confirm is None:
        highs = [found.high_usd for found in quotes]
        cost = "an unknown sum" if None in highs else f"up to about {dollars(sum(high or 0 for high in highs))}"
        raise InputError(f"This run is paid for, and would cost {cost}. Add --max-cost USD or --yes, or see --dry-run.")
    if not confirm(quotes):
        raise InputError("Nothing was sent. --max-cost USD sets a cap, and smaller --cards cost less.")
