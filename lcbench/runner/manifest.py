"""One sitting at a run: connects to the models, claims the folder, and runs the experiment."""

import platform
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from lcbench.errors import Incomplete, InputError, LcbenchError, OverBudget
from lcbench.ledger.claim import claim, resumable
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import FORMAT, Manifest
from lcbench.runner.budget import Budget
from lcbench.runner.client import Link, connect
from lcbench.runner.experiment import Experiment
from lcbench.runner.request import Request, Sender
from lcbench.runner.scheduler import Session
from lcbench.settings import Settings
from lcbench.terminal import note
from lcbench.truncation.delivery import delivery_of, tokens_sent
from lcbench.version import __version__


@dataclass(frozen=True)
class Sitting:
    """Where the results are, and why they are not all there."""

    path: Path
    stop: LcbenchError | None


def sit(name: str, experiment: Experiment, out: Path | None, deadline: float | None, elsewhere: float) -> Sitting:
    """`elsewhere` is what the other models of the same command have spent."""
    settings = experiment.settings
    with ExitStack() as stack:
        links = {
            model: stack.enter_context(connect(model, own, may_generate=generates))
            for model, own, generates in cast_of(name, experiment)
        }
        manifest = manifest_of(name, experiment, links)
        folder_name, fresh = experiment.folder_name(name), settings.fresh
        if not fresh and (earlier := resumable(manifest, folder_name, out)) and _window_has_grown(earlier, links[name]):
            change = f"The server now takes a prompt that it cut or refused in {earlier.path}"
            if out:
                raise InputError(f"{change}. Choose another --out, or add --fresh.")
            note(f"{change}, so this is a new run.")
            fresh = True
        folder = stack.enter_context(claim(manifest, folder_name, out, fresh=fresh))
        links[name].deployment = folder.manifest().deployment
        budget = Budget(folder.spend, folder.manifest().prices, settings.max_cost, elsewhere)
        for link in links.values():
            link.budget = budget
        session = Session(folder, links[name], links, deadline)
        if finished := sum(record.finished for record in session.records.values()):
            note(f"Resuming {folder.path}, which holds {finished:,} finished requests.")
        try:
            experiment.run(session)
            session.drain()
            return Sitting(folder.path, session.failures())
        except OSError as error:
            message = f"Can't write to {folder.path}: {error.strerror}. Mend that, then run the same command."
            raise Incomplete(message) from None
        except LcbenchError as stop:
            session.abandon()
            if isinstance(stop, OverBudget):
                folder.write_manifest(replace(folder.manifest(), stopped="budget"))
            return Sitting(folder.path, stop)


def _window_has_grown(earlier: RunFolder, link: Link) -> bool:
    """For a server that tells no window, the only way to know is to send a lost prompt again."""
    deployment = link.deployment
    told = deployment.identity()["loaded window"] or deployment.sizes_window or deployment.refuses_overflow
    if told or link.price or deployment.billing == "metered":  # there is no budget yet to pay from
        return False
    lost = [r for r in earlier.records().values() if r.questions and delivery_of(r) in ("cut", "too_long")]
    if not lost:
        return False
    record = min(lost, key=tokens_sent)
    # Some servers count the room for the reply when they refuse.
    room = record.max_output if record.status == "too_long" else 0
    again = Request(record.request, record.cell, earlier.restore(record.prompt), [], room)
    return delivery_of(Sender(link).send(again, record.prompt)) == "whole"


def cast_of(name: str, experiment: Experiment) -> list[tuple[str, Settings, bool]]:
    """Each model once, with its settings and whether it writes text. The one under test comes first."""
    cast = {name: (experiment.settings, True)}
    # The window under test is no limit on the helpers.
    plain = replace(experiment.settings, num_ctx="auto", advertised_tokens=None)
    for role, helper in experiment.helpers().items():
        embeds = role == "embedder"
        cast.setdefault(helper, (replace(plain, thinking="default") if embeds else plain, not embeds))
    return [(model, *rest) for model, rest in cast.items()]


def manifest_of(name: str, experiment: Experiment, links: Mapping[str, Link]) -> Manifest:
    settings, deployment = experiment.settings, links[name].deployment
    # A judge changes no answer, so one can be added or swapped later.
    digests = {
        f"{role}'s digest": links[helper].deployment.digest
        for role, helper in experiment.helpers().items()
        if role != "judge" and helper in links
    }
    command = {"command": experiment.command}
    return Manifest(
        format=FORMAT,
        model=name,
        label=settings.label,
        seed=settings.seed,
        settings=command | settings.stored() | experiment.stored(),
        identity=command | deployment.identity() | settings.identity() | experiment.identity() | digests,
        deployment=deployment,
        prices={link.name: link.price for link in links.values() if link.price},
        versions={"lcbench": __version__, "python": platform.python_version()},
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
