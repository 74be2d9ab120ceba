"""`choose` from start to end: rule out what can't fit, race the others, and rank them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lcbench.analysis.decision import Candidate, Result, best_of, candidate_of, ranked
from lcbench.analysis.run import GradedRun
from lcbench.commands.race import Entrant, race
from lcbench.common.errors import CheckFailed, Incomplete, InputError, LcbenchError, OverBudget
from lcbench.common.output import check_writable, make_folder
from lcbench.common.terminal import warn
from lcbench.experiments.qualifying import Qualifying
from lcbench.ledger.claim import check_folder, latest_folder, next_folder, slug
from lcbench.ledger.discovery import is_finished, mark
from lcbench.ledger.records import OUTPUT_FORMAT
from lcbench.models.base import ModelOptions, ModelTooLarge, ServerInfo
from lcbench.models.registry import installed_models, is_private
from lcbench.models.windows import least_memory
from lcbench.options import spec_of
from lcbench.report.document import Table
from lcbench.report.export import answers_csv, write_derived
from lcbench.report.sections.decision import choice_in_words, decision_table
from lcbench.runner.connection import ask, connect
from lcbench.runner.cost_estimate import CostEstimate
from lcbench.runner.deployment import Deployment, Named
from lcbench.runner.request import LOCAL_THINKING_TOKENS
from lcbench.runner.run import Confirm, agree, dry_run, jobs_for, parse_all, start_or_resume

# A window holds the prompt, with a margin since guides vary in length, and the reply. It is a whole number of steps.
MARGIN, REPLY_TOKENS, WINDOW_STEP = 1.05, 1024, 1024


@dataclass(frozen=True)
class Choice:
    """What `choose` found."""

    tokens: int
    max_memory: float | None
    candidates: list[Candidate]  # the best first
    runs: list[GradedRun]
    path: Path  # the folder that holds the runs
    stop: LcbenchError | None = None  # the budget that ended the race

    @property
    def chosen(self) -> Candidate | None:
        return best_of(self.candidates)

    @property
    def sentence(self) -> str:
        return " ".join(filter(None, [choice_in_words(self.candidates, self.tokens), str(self.stop or "")]))

    @property
    def failure(self) -> LcbenchError | None:
        if self.chosen:
            return None
        return (CheckFailed if all(one.has_failed for one in self.candidates) else Incomplete)(self.sentence)

    def table(self) -> Table:
        memory = f" in {self.max_memory:g} GB" if self.max_memory else ""
        return decision_table(f"Prompts of {self.tokens:,} tokens{memory}", self.candidates)

    def as_json(self) -> dict[str, Any]:
        chosen = self.chosen and {"label": self.chosen.label, "num_ctx": self.chosen.num_ctx}
        candidates = [{"verdict": one.results[0].status} | asdict(one) for one in self.candidates]
        about = {"tokens": self.tokens, "max_memory": self.max_memory, "sentence": self.sentence}
        return {"format": OUTPUT_FORMAT, **about, "choice": chosen, "candidates": candidates}


def policy_for(models: Sequence[Named], options: dict[str, Any]) -> tuple[Sequence[Named], Qualifying]:
    """With no model named, those of the user's Ollama."""
    policy = Qualifying(spec_of("choose", **options))
    return models or ask("Ollama", lambda: installed_models(ModelOptions())), policy


def estimate(models: Sequence[Named], policy: Qualifying) -> list[CostEstimate]:
    return dry_run(models, policy, next_folder(f"choose-{policy.tokens}"))


def choose_among(
    models: Sequence[Named], policy: Qualifying, out: Path | None, confirm: Confirm | None = None
) -> Choice:
    name = f"choose-{policy.tokens}"
    check_writable(folder := out or latest_folder(name))
    screened = [_screened(deployment, policy) for deployment in parse_all(models, policy)]
    deployments = [one for one in screened if isinstance(one, Deployment)]
    if len({one.model.startswith("sim/") for one in deployments}) > 1:
        raise InputError("Simulated and real models can't be ranked together. Name only one kind.")
    folders = [folder / slug(one.name) for one in deployments]
    for one in folders:
        check_folder(one)
    with jobs_for(deployments, policy, folders) as jobs:
        for job in jobs:
            job.connect()
        folder = start_or_resume(jobs, folder, None if out else name, is_over=bool(is_finished(folder)))
        allowance = agree([[job] for job in jobs], policy.spec, folder, confirm)
        make_folder(folder)
        mark(folder, finished=False)
        race(entrants := [Entrant(job, policy, allowance) for job in jobs], allowance)
    stop = next((one.error for one in entrants if isinstance(one.error, OverBudget)), None)
    mark(folder, finished=not stop)
    runs = [entrant.run for entrant in entrants if entrant.run]
    for run in runs:
        with suppress(InputError, OSError):  # `report` writes them again, and says what is in the way.
            write_derived(run, answers_csv(run))
    candidates = [*(_result(one, policy) for one in entrants), *(one for one in screened if isinstance(one, Candidate))]
    return Choice(policy.tokens, policy.spec.max_memory, ranked(candidates), runs, folder, stop)


def _screened(deployment: Deployment, policy: Qualifying) -> Deployment | Candidate:
    """The deployment with the window that it needs, or else why it is never loaded."""
    try:
        with connect(deployment, {}) as connection:
            info = connection.info
    except Incomplete as error:  # A server that is down holds up no other.
        warn(f"{deployment.name}: {error}")
        return _untested(deployment, policy, "no answer")
    spec, options = deployment.spec, deployment.options
    if (info.advertised_tokens or math.inf) <= policy.tokens:
        return _untested(deployment, policy, "window too small")
    if spec.num_ctx == "auto" and (info.sizes_window or info.simulated):
        window = _window(info, policy.tokens, spec.max_output)
        deployment = replace(deployment, spec=replace(spec, num_ctx=window), options=replace(options, num_ctx=window))
    # The user's own server may have been started with any cache type, so the smallest is assumed.
    cache_type = (options.kv or "f16") if is_private(deployment.model, options) else "q4_0"
    least = least_memory(info, asked if isinstance(asked := deployment.spec.num_ctx, int) else 0, cache_type)
    if least > (spec.max_memory or math.inf) * 1e9:
        return replace(_untested(deployment, policy, "too much memory"), least_memory_bytes=least)
    return deployment


def _window(info: ServerInfo, tokens: int, max_output: int | None) -> int:
    needed = MARGIN * tokens + (max_output or REPLY_TOKENS + LOCAL_THINKING_TOKENS * info.thinks)
    window = WINDOW_STEP * math.ceil(needed / WINDOW_STEP)
    return min(window, info.advertised_tokens or window)


def _untested(deployment: Deployment, policy: Qualifying, status: str) -> Candidate:
    title = "SIMULATED " * deployment.model.startswith("sim/") + deployment.name
    label = deployment.spec.label or deployment.name
    return Candidate(None, title, label, deployment.model, "full", [Result(policy.tasks[0], status)])


def _result(entrant: Entrant, policy: Qualifying) -> Candidate:
    error, run, deployment = entrant.error, entrant.run, entrant.job.deployment
    if error and not isinstance(error, OverBudget | ModelTooLarge):
        warn(f"{deployment.name}: {error}")
    reason = "not finished" if isinstance(error, OverBudget) else "no answer" if error else entrant.dropped
    if not run:
        return _untested(deployment, policy, "too much memory" if isinstance(error, ModelTooLarge) else reason)
    found = candidate_of(run, "full", policy.tasks, tokens=policy.tokens)
    (result,) = found.results
    status = policy.memory_fault(run.manifest.deployment) or (result.status if found.has_failed else reason)
    if not status and result.status in ("estimated", "unclear"):
        status = "too close to tell"
    return replace(found, results=[replace(result, status=status or result.status)])
