"""`--require-cards` and `--require-tokens`: pass only on a confirmed result, and fail only on a clear one."""

from collections.abc import Sequence

from lcbench.analysis.assessment import REFUTED, Assessment
from lcbench.analysis.run import GradedRun
from lcbench.common.errors import CheckFailed, Incomplete, InputError, LcbenchError
from lcbench.common.terminal import age, note


def enforce(runs: Sequence[GradedRun], cards: int | None, tokens: int | None, *, stored: bool = False) -> None:
    """Raises `CheckFailed` if a requirement is missed, and `Incomplete` if the evidence can't tell yet.

    `stored` says that the runs were not measured just now.
    """
    wanted = {unit: size for unit, size in (("cards", cards), ("tokens", tokens)) if size is not None}
    for run in runs if wanted else ():
        if not run.has_target:
            raise InputError(f"{run.name} compares conversations, and has no size to require. Give a sweep or a limit.")
        if stored:
            oldest = min((request.record.time for request in run.graded), default="")
            note(f"Nothing was measured now. The answers of {run.name} are {age(oldest)}.")
    checks = {f"--require-{unit} {size}": _check(runs, unit, size) for unit, size in wanted.items()}
    if problems := [problem for problems, _ in checks.values() for problem in problems]:
        raise min(problems, key=lambda problem: problem.exit_status)
    for option, (_, left_out) in checks.items():
        but = f" Not checked, for too few answers: {', '.join(sorted(left_out))}." if left_out else ""
        note(f"{option} is met.{but}")


def _check(runs: Sequence[GradedRun], unit: str, size: int) -> tuple[list[LcbenchError], set[str]]:
    """What stands in the way of one requirement, and the tasks that it leaves out."""
    problems: list[LcbenchError] = []
    option, left_out = f"--require-{unit} {size}", set()
    for run in runs:
        if not run.intact:
            problems.append(Incomplete(f"{option} is undecided: {run.title} has no answers. Run it again."))
        for curve in run.intact:
            found, who = curve.assessment, f"{run.title} on {curve.subject}"
            cards = size if unit == "cards" else found.cards_for(size, run.manifest.cards_for_tokens, curve.task)
            if (status := found.status(cards)) == "confirmed":
                continue
            if status in REFUTED:
                problems.append(CheckFailed(f"{option} is missed by {who}: {_refutation(found, cards)}."))
            elif curve.may_be_left_out(cards) and not all(other.is_thin for other in run.intact):
                left_out.add(curve.subject)
            else:
                problems.append(
                    Incomplete(f"{option} is undecided for {who}: {_doubt(run, found, cards, unit, size)}.")
                )
    return problems, left_out


def _refutation(found: Assessment, cards: int) -> str:
    size = next(size for size in found.sizes.values() if found.status(size.cards) == found.status(cards))
    if size.blocked:
        return f"the {size.blocked} runs out at {size.cards:,} cards"
    lost = size.unanswered + size.out_of_tokens
    unanswered = f", and {lost:,} of {size.sample.scored:,} questions got no answer" if lost else ""
    return f"at {size.cards:,} cards, accuracy is clearly under the target of {found.target}{unanswered}"


def _doubt(run: GradedRun, found: Assessment, cards: int, unit: str, size: int) -> str:
    """Why the size is not confirmed, and what would settle it."""
    status, spec = found.status(cards), run.manifest.spec
    is_tested = any(cards <= tested <= 1.25 * cards for tested in found.sizes)
    if not found.is_complete:
        return "the run is unfinished, or some requests failed. Repeat its command to finish it"
    if status == "unreadable":
        return "most misses are replies that lcbench can't read. See `lcbench show --wrong`, and try another --reply"
    if found.goal == 1:
        return "no number of trials confirms 100%. Lower --target"
    if found.target.relative and found.samples and (status == "reference" or not found.goal):
        return "a relative target needs a short guide to refer to, and a longer one to judge. Give both sizes"
    why = "its score can't be told from guessing" if found.is_guessing else "it is not confirmed"
    if is_tested and not spec.trials and size in (spec.require_cards, spec.require_tokens):
        return f"{why}, though the search spent all its guides. The score is too close to the target to tell"
    if spec.command == "limit":
        return f"{why}. `lcbench limit --require-{unit} {size}` spends trials on it, up to --max-cards"
    if is_tested:
        return f"{why}. {'Add --trials' if spec.trials else f'Give the sweep --require-{unit} {size}'}"
    option = "--tokens" if spec.tokens else "--cards"
    return f"{why}. Add a size of {size:,} {unit} to {option}"
