"""Follows a policy on each deployment, under one consent and one cap. The CLI and Python both start here."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from lcbench.common.errors import Incomplete, InputError, LcbenchError
from lcbench.common.output import check_writable
from lcbench.common.terminal import dollars, note
from lcbench.ledger.claim import RUNS, check_folder, next_folder, set_aside, slug
from lcbench.ledger.discovery import is_set_aside
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import Record
from lcbench.models.base import PRIVATE_ADDRESS, NoCredentials
from lcbench.models.prices import read_prices
from lcbench.runner.cost_estimate import CostEstimate, check_cap, estimate_costs, prices_only
from lcbench.runner.deployment import Deployment, Named
from lcbench.runner.job import Job
from lcbench.runner.policy import Batch, Policy, server_of
from lcbench.runner.pool import Pool
from lcbench.runner.progress import Progress
from lcbench.runner.scheduler import Allowance, Scheduler
from lcbench.runner.speed import Work
from lcbench.spec import RunSpec

Confirm = Callable[[Sequence[CostEstimate]], bool]


def follow(jobs: Sequence[Job], allowance: Allowance) -> None:
    for _ in steps(jobs, allowance):
        pass


def steps(jobs: Sequence[Job], allowance: Allowance) -> Generator[Batch, bool | None, None]:
    """The one loop: send what the policy asks for, until it asks for no more. A comparison has two jobs.

    Each batch is yielded before it is sent, so that a race can pause here, or send True to finish the run as it is.
    """
    policy = jobs[0].policy
    # Two copies of a model may not fit in memory.
    unload = len(jobs) > 1 and any(job.info(job.deployment.name).address == PRIVATE_ADDRESS for job in jobs)
    with ExitStack() as stack:
        runs = []
        for job in jobs:
            runs.append(stack.enter_context(job.scheduler(allowance)))
            if unload:
                runs[-1].unload()
        progress = stack.enter_context(Progress(" against ".join(run.manifest.name for run in reversed(runs))))
        current = runs[0]
        for batch in policy.batches(*runs):
            assert isinstance(batch.run, Scheduler)
            if (yield batch):
                break
            if unload and batch.run is not current:
                current.unload()
            current = batch.run
            progress.expect(_fitting(batch.to_come, current))
            chains = batch.chains()
            for request in chain(*chain(*chains)):
                progress.add(request)
            for groups in chains:
                current.submit(groups, partial(_advance, progress, policy.unit))
        current.drain()


def _fitting(to_come: Sequence[Work], run: Scheduler) -> Sequence[Work]:
    """A guide that is longer than the model's window is not read."""
    # Replies come in meanwhile, so the records are copied.
    asked = (record for record in reversed(list(run.records.values())) if record.questions and record.model is None)
    latest = next((r for r in asked if r.cell.strategy == "full" or r.cell.purpose == "control"), None)
    if latest and (window := run.info.advertised_tokens):
        return [work for work in to_come if work.size * latest.evidence.sent.tokens <= window * latest.cell.size]
    return to_come


def _advance(progress: Progress, unit: str, record: Record) -> None:
    cell = record.cell
    place = f"{cell.size:,} {unit}" if cell.purpose in ("answer", "forced") else cell.purpose
    progress.advance(record, f"{place}, trial {cell.trial}")


def dry_run(names: Sequence[Named], policy: Policy, out: Path | None) -> list[CostEstimate]:
    deployments = parse_all(names, policy)
    with dry_jobs(deployments, policy, _folders(deployments, out)) as jobs:
        return [estimate for job in jobs for estimate in estimate_costs([job])]


@contextmanager
def dry_jobs(deployments: Sequence[Deployment], policy: Policy, folders: Sequence[Path | None]) -> Iterator[list[Job]]:
    """They need no server and no key, but they use those that are there."""
    deployments = [replace(one, options=replace(one.options, pull=False)) for one in deployments]
    with jobs_for(deployments, policy, folders) as jobs:
        for job in jobs:
            paid = job.info(job.deployment.name).billing != "free"
            with suppress(*((NoCredentials, Incomplete) if paid else (LcbenchError,))):
                job.connect()
        yield jobs


def run(
    names: Sequence[Named], policy: Policy, out: Path | None, confirm: Confirm | None = None
) -> tuple[list[Path], LcbenchError | None]:
    """The run folders, and why they are not all complete. `confirm` asks the user, where one can be asked."""
    check_writable(out or RUNS)
    errors: dict[Job, LcbenchError] = {}
    deployments = parse_all(names, policy)
    folders = _folders(deployments, out)
    for folder in filter(None, folders):
        check_folder(folder)
    with jobs_for(deployments, policy, folders) as jobs:
        for job in jobs:
            try:
                job.connect()
            except Incomplete as error:  # a server that is down holds up no other
                errors[job] = error
        allowance = agree([[job] for job in jobs if job not in errors], policy.spec, out, confirm)

        def in_turn(queue: Sequence[Job]) -> None:
            for job in queue:
                try:
                    allowance.check()
                    with closing(job):
                        follow([job], allowance)
                except LcbenchError as error:
                    errors[job] = error

        by_server: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            if job not in errors:
                by_server[server_of(job.info(job.deployment.name))].append(job)
        _side_by_side([partial(in_turn, queue) for queue in by_server.values()], allowance)
    return [job.path for job in jobs if job.path], _as_one(
        {job: errors[job] for job in jobs if job in errors}, len(jobs)
    )


@contextmanager
def jobs_for(deployments: Sequence[Deployment], policy: Policy, folders: Sequence[Path | None]) -> Iterator[list[Job]]:
    prices = read_prices(policy.spec.prices)
    with ExitStack() as stack:
        yield [
            stack.enter_context(closing(Job(one, policy, folder, prices)))
            for one, folder in zip(deployments, folders, strict=True)
        ]


def start_or_resume(jobs: Sequence[Job], folder: Path, name: str | None, *, is_over: bool) -> Path:
    """The folder for jobs that give one verdict together. Old answers never pass a new one, so only a pause resumes.

    `name` is that of a new folder, and None if the user chose this one.
    """
    is_over = is_over or jobs[0].policy.spec.fresh if jobs else is_over
    earlier = {job: job.out for job in jobs if job.out and RunFolder(job.out).exists()}
    if not name:
        for path in earlier.values() if is_over else ():
            set_aside(path)
    elif folder.exists() and (is_over or not all(job.earlier_run() for job in earlier)):
        note(f"This is measured anew. The earlier answers stay in {folder}.")
        folder = next_folder(name)
        for job in jobs:
            job.out = job.out and folder / job.out.name
    return folder


def agree(teams: Sequence[Sequence[Job]], spec: RunSpec, out: Path | None, confirm: Confirm | None) -> Allowance:
    """Get the user's consent to pay, and put all earlier spending under the cap. A team follows one policy together."""
    jobs = [job for team in teams for job in team]
    estimates = [estimate for job in jobs for estimate in prices_only(job)]
    agreed = {name for job in jobs for name in job.deployments if spec.yes}
    if spec.max_cost is not None:
        check_cap(estimates)
    elif not spec.yes and any(estimate.is_paid for estimate in estimates):
        estimates = [estimate for team in teams for estimate in estimate_costs(team) if estimate.is_paid]
        _get_consent(estimates, confirm)
        agreed = {estimate.model for estimate in estimates if any(one.requests for one in estimates)}
    allowance = Allowance(spec, agreed)
    if spec.max_cost is not None:
        # Leaving a model out of the command must not free what it spent.
        for folder in _runs_in(out) if out else ():
            if folder.path not in [job.out for job in jobs]:
                allowance.budget.include(folder, {})
        for job in jobs:
            if earlier := job.earlier_run():
                allowance.budget.include(earlier, job.prices())
    return allowance


def parse_all(names: Sequence[Named], policy: Policy) -> list[Deployment]:
    return list({(one := Deployment.parse(name, policy.spec)).name: one for name in names}.values())


def _folders(deployments: Sequence[Deployment], out: Path | None) -> list[Path | None]:
    return [_folder_in(out, one, len(deployments) > 1) if out else None for one in deployments]


def _folder_in(out: Path, deployment: Deployment, several: bool) -> Path:
    """With several deployments, --out holds a folder for each. A run stays where it began when others come or go."""
    own, whole = RunFolder(out / slug(deployment.name)), RunFolder(out)
    is_the_whole = not several or (whole.exists() and whole.manifest().name == deployment.name)
    return out if is_the_whole and not own.exists() else own.path


def _runs_in(out: Path) -> list[RunFolder]:
    """Runs that --fresh has set aside are over, and are left out."""
    inside = [path for path in (out.iterdir() if out.is_dir() else ()) if not is_set_aside(path)]
    return [folder for folder in map(RunFolder, [out, *inside]) if folder.exists()]


def _side_by_side(queues: Sequence[Callable[[], None]], allowance: Allowance) -> None:
    if len(queues) == 1:
        queues[0]()
        return

    def interrupt(error: BaseException) -> None:
        allowance.interrupted = True

    pool = Pool(len(queues), interrupt)
    for queue in queues:
        pool.submit([[queue]])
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


def _get_consent(estimates: Sequence[CostEstimate], confirm: Confirm | None) -> None:
    if not any(found.requests for found in estimates):
        return
    if confirm is None:
        highs = [found.high_usd for found in estimates]
        cost = "an unknown sum" if None in highs else f"up to about {dollars(sum(high or 0 for high in highs))}"
        raise InputError(f"This run is paid for, and would cost {cost}. Add --max-cost USD or --yes, or see --dry-run.")
    if not confirm(estimates):
        raise InputError("Nothing was sent. --max-cost USD sets a cap, and smaller --cards cost less.")
