"""What to do about a verdict, with a command to paste."""

import math
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from lcbench.analysis.assessment import SHORT_GUIDE
from lcbench.analysis.curves import Curve
from lcbench.analysis.delivery import tokens_sent
from lcbench.analysis.run import GradedRun
from lcbench.common.terminal import dollars
from lcbench.models.base import Usage
from lcbench.models.windows import window_for
from lcbench.report.sections.reproduce import command_line
from lcbench.report.sections.verdict import CAUSES, drops_tool_results, size_in_words
from lcbench.spec import DEFAULT_CARDS, DEFAULT_TRIALS
from lcbench.tasks import TASKS
from lcbench.tasks.chain import HOPS
from lcbench.tasks.ordinal import NOTICES
from lcbench.tasks.referrers import LINKS

GROWTH = 4  # how much more the next run is given of what this one ran out of
FINE_ENOUGH = 1.5  # a limit that is known to within this factor needs no more sizes
# The tokens that a card's two sentences about other products add, against the card's own, and those of a notice.
REFERRERS_GROWTH, NOTICE_TOKENS = 1.5, 20
NEARLY_FLAWLESS = 0.9  # a model can meet a low target and still be in no need of a harder test
MOST_NOTICES, MOST_LINKS = 100, 20


class NextStep(NamedTuple):
    words: str
    command: str = ""


def setting_advice(run: GradedRun, curve: Curve) -> str:
    """What to set in the user's own application."""
    found, info = curve.assessment, run.manifest.deployment
    if window := _larger_window(run, curve):
        return f"Set num_ctx to {window}, which holds {size_in_words(curve, found.next_cards)} and the reply."
    if not (tokens := found.tokens(found.confirmed)) or info.is_function:
        return ""
    advice = []
    is_limited = found.accuracy_falls or found.cause == "unknown"
    if curve.strategy == "full" and is_limited and not TASKS[curve.task].calls_tools:
        advice.append(f"Keep prompts within {tokens:,} tokens.")
    if info.provider == "ollama":
        reply = max(r.record.max_output for r in run.behind(curve) if r.record.cell.size == found.confirmed)
        window = window_for(tokens + reply, info.advertised_tokens)
        advice.append(f"Set num_ctx to {window}, which holds {'that' if advice else 'such a prompt'} and its reply.")
    return " ".join(advice)


def _larger_window(run: GradedRun, curve: Curve) -> int | None:
    """The window that the first size to overflow needs, where a setting of Ollama's was all that stopped it."""
    found, info = curve.assessment, run.manifest.deployment
    if found.cause != "window" or info.provider != "ollama" or info.sizes_window:
        return None
    cell = (curve.task, curve.strategy, found.next_cards)
    records = [r.record for r in run.graded if (r.record.cell.task, r.record.cell.strategy, r.record.cell.size) == cell]
    needed = max(tokens_sent(record) + record.max_output for record in records)
    window = window_for(needed, info.advertised_tokens)
    return window if max(record.evidence.window or 0 for record in records) < needed <= window else None


def next_step(run: GradedRun, curve: Curve) -> NextStep | None:
    """The run that would tell the most next."""
    found, cap = curve.assessment, run.manifest.spec.max_cost
    if found.over_budget and cap:
        return NextStep(CAUSES["budget"].advice, _extended(run, max_cost=2 * cap))
    if not found.is_complete:
        return NextStep("Finish the run:", _extended(run))
    if found.cause is None:
        return None
    advice, path = CAUSES[found.cause].advice, str(run.folder.path)
    match found.cause:
        case "window" if drops_tool_results(run):
            return NextStep("Send the guide in the user's message:", command_line(run, guide_in=None))
        case "window" if _larger_window(run, curve):
            return NextStep("Measure it again with a window that fits:", command_line(run, num_ctx=None))
        case "window" | "unknown" if run.manifest.deployment.billing != "metered":
            return NextStep(advice, shlex.join(["lcbench", "doctor", run.manifest.name]))
        case "window" | "unknown":
            return _confirm(run, curve)
        case "unreadable" | "baseline" if TASKS[curve.task].calls_tools and not found.may_be_noise:
            return NextStep("Read its calls:", shlex.join(["lcbench", "show", path, "--wrong"]))
        case "unreadable" | "unanswered":
            return NextStep(advice, shlex.join(["lcbench", "show", path, "--wrong"]))
        case "memory" | "cache" | "embedder":
            return NextStep(advice)
        case "output":
            room, cards = GROWTH * max(request.record.max_output for request in run.behind(curve)), found.next_cards
            # The option changes every answer, so it starts a new run. That need not buy the other sizes again.
            only = {"cards": [*([found.reference.size] if found.reference else ()), cards], "tasks": [curve.task]}
            return NextStep(advice, command_line(run, **only, command="sweep", tokens=None, max_output=room))
        case "baseline" if found.is_guessing:
            return NextStep("Read its wrong answers:", shlex.join(["lcbench", "show", path, "--wrong"]))
        case "baseline" if not found.may_be_noise:
            return NextStep(advice, shlex.join(["lcbench", "report", path, "--relative-target", "0.85"]))
    further = _larger(run, curve) if found.cause == "untested" else _sharper(run, curve)
    # A better estimate is worth little while the confirmed size lags far behind it.
    lags = curve.settled is False or FINE_ENOUGH * (found.confirmed or 0) < (found.within_reach or 0)
    return (_confirm(run, curve) or further) if lags else (further or _confirm(run, curve))


def _extended(run: GradedRun, **changes: object) -> str:
    """A command that adds to this run."""
    return command_line(run, **changes, out=str(run.folder.path))


def _more(run: GradedRun, curve: Curve, cards: list[int], trials: int | None = None) -> str:
    only = {
        "cards": cards,
        "tokens": None,
        "tasks": [curve.task],
        "trials": trials or run.manifest.spec.trials,
    }
    if curve.strategy == "full" and not run.manifest.spec.embedder:
        only["strategy"] = None
    if run.manifest.spec.command == "sweep":
        return _extended(run, **only)
    return command_line(run, **only, command="sweep", max_cards=None, precision=None)


def _larger(run: GradedRun, curve: Curve) -> NextStep | None:
    if curve.assessment.next_cards:
        return None
    largest = [*curve.assessment.sizes.values()][-1]
    sizes = [run.manifest.all_cards or GROWTH * largest.cards]
    if curve.advertised_tokens and curve.strategy == "full":
        sizes.append(int(0.9 * largest.cards * curve.advertised_tokens / largest.tokens))
    cards = min(sizes)
    if cards < 1.2 * largest.cards and not largest.cards < cards == run.manifest.all_cards:
        return None
    command = _extended(run, max_cards=cards) if run.manifest.spec.command == "limit" else _more(run, curve, [cards])
    return NextStep(CAUSES["untested"].advice, command)


def _confirm(run: GradedRun, curve: Curve) -> NextStep | None:
    found = curve.assessment
    if curve.settled is not None:
        if curve.settled or not (close := found.estimate or found.next_cards) or close == found.confirmed:
            return None
        if found.crossing and close > found.crossing.size:  # It passed by luck, and more guides would not confirm it.
            return None
        only = {"cards": [*([found.reference.size] if found.reference else ()), close], "tasks": [curve.task]}
        command = command_line(run, **only, command="sweep", tokens=None, require_cards=close)
        return NextStep(f"Spend more guides on {close:,} cards:", command)
    if found.dip:
        return NextStep("Add trials:", _more(run, curve, [found.dip], GROWTH * found.sizes[found.dip].trials))
    if not ((size := found.within_reach or found.estimate) and size != found.confirmed):
        return None
    if not (more := found.trials_to_confirm(size)):
        return None
    cards = [found.reference.size, size] if found.reference else [size]
    trials = max(found.sizes[one].trials for one in cards) + more
    return NextStep(f"Confirm {size:,} cards:", _more(run, curve, cards, trials))


def _sharper(run: GradedRun, curve: Curve) -> NextStep | None:
    found = curve.assessment
    failed = found.sizes[found.next_cards or 0]
    if found.may_be_noise:
        return (
            None
            if found.estimate or curve.settled is not None
            else NextStep("Add trials:", _more(run, curve, [failed.cards], GROWTH * failed.trials))
        )
    if curve.settled and found.crossing and not (run.manifest.spec.cards or run.manifest.spec.tokens):
        return None
    if passed := found.estimate or (found.reference.size if found.reference else None):
        between = _more(run, curve, [round(math.sqrt(passed * failed.cards))])
        return NextStep("Test a size in between:", between) if failed.cards > FINE_ENOUGH * passed else None
    shortest = max(SHORT_GUIDE, TASKS[curve.task].fewest_cards(run.manifest.spec))
    return NextStep("Test a shorter guide:", _more(run, curve, [shortest])) if shortest < failed.cards else None


def harder_test(run: GradedRun) -> Iterator[str]:
    """For a model that never failed: the next harder test, and what it would cost."""
    judged = [curve for curve in run.curves if curve.strategy == "full" and curve.assessment.cause]
    judged = [curve for curve in judged if not TASKS[curve.task].has_own_format]
    ends = {(c.assessment.cause, c.assessment.next_cards, c.assessment.is_complete) for c in judged}
    if ends != {("untested", None, True)} or any(
        s.accuracy < NEARLY_FLAWLESS for c in judged for s in c.assessment.samples
    ):
        return
    spec, tasks = run.manifest.spec, {curve.task for curve in judged}
    point = max((point for curve in judged for point in curve.points), key=lambda point: point.tokens)
    lookups, notices = spec.lookups, NOTICES.of(spec)
    change: dict[str, object]
    cards, links = point.cards, LINKS.of(spec)
    if spec.guide:  # a catalog has no notices or links of its own
        change = {"tasks": ("chain",), "hops": min(20, HOPS.of(spec) * (2 if "chain" in tasks else 1))}
    elif tasks & {"ordinal", "referrers"}:
        notices, links = min(MOST_NOTICES, 2 * notices), min(MOST_LINKS, 2 * links, max(2, (cards - 4) // 2))
        change = {
            "tasks": ("ordinal",) if spec.filler else ("ordinal", "referrers"),
            "notices": notices,
            "links": links,
        }
    else:
        change = {"tasks": ("ordinal",) if spec.filler else ("ordinal", "referrers")}
        if str(spec.recipe).endswith(".toml"):  # the user's own recipe may have no wording for them
            change["recipe"] = None
    dropped = ("tokens", "strategy", "embedder", "top_k", "question", "max_cost")
    harder = dict.fromkeys((*dropped, "require_cards", "require_tokens", "hops"))
    harder |= {"command": "sweep", "cards": (cards,)} | change
    command = command_line(run, **harder)
    longer = " Longer guides are harder too." if cards < DEFAULT_CARDS[-1] else ""
    is_flawless = all(sample.accuracy == 1 for curve in judged for sample in curve.assessment.samples)
    yield (
        f"It {'never failed' if is_flawless else 'seldom missed'}, up to {cards:,} cards ({point.tokens:,} "
        "tokens), so this test can't show its limit. "
        f"The next harder one {_price(run, harder, point.tokens, lookups, lookups * notices)}: "
        f"`{command}`.{longer}"
    )


def _price(run: GradedRun, harder: dict[str, object], tokens: int, lookups: int, notices: int) -> str:
    if run.price is None:
        return "is free" if run.manifest.deployment.billing == "free" else "has an unknown price"
    written = max((request.record.reply.usage.output or 0 for request in run.graded if request.record.reply), default=0)
    requests = 1 if run.manifest.prompt_format and run.manifest.prompt_format.ask == "together" else lookups
    guide = requests * run.price.cost(Usage(tokens + NOTICE_TOKENS * notices, written))
    if "referrers" in str(harder["tasks"]):
        guide += lookups * run.price.cost(Usage(round(REFERRERS_GROWTH * tokens), written))
    trials = run.manifest.spec.trials or DEFAULT_TRIALS
    return f"costs about {dollars(guide * trials)} before caching (--dry-run quotes it)"
