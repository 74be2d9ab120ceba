"""What to do about a verdict, with a command to paste."""

import math
import shlex
from typing import NamedTuple

from lcbench.analysis.curves import Curve
from lcbench.analysis.effective import SHORT_GUIDE, Effective
from lcbench.analysis.findings import Findings
from lcbench.report.naming import command_of
from lcbench.report.sections.reproduce import command_line
from lcbench.report.sections.verdict import drops_tool_results, may_be_noise, point_at, size_in_words
from lcbench.settings import Settings
from lcbench.tasks import TASKS
from lcbench.truncation.delivery import tokens_sent
from lcbench.truncation.windows import window_for

GROWTH = 4  # how much more the next run is given of what this one ran out of
FINE_ENOUGH = 1.5  # a limit that is known to within this factor needs no more sizes


class Step(NamedTuple):
    words: str
    command: str = ""


def setting_advice(run: Findings, curve: Curve) -> str:
    """What to set in the user's own application."""
    found, info = curve.effective, run.manifest.deployment
    if found and (window := _larger_window(run, curve, found)):
        return f"Set num_ctx to {window}, which holds {size_in_words(curve, found.next_cards)} and the reply."
    if not (found and found.tokens) or info.is_function:
        return ""
    advice = []
    if curve.strategy == "full" and (found.is_the_limit or found.limited_by == "unknown"):
        advice.append(f"Keep prompts within {found.tokens:,} tokens.")
    if info.provider == "ollama":
        reply = max(r.record.max_output for r in run.behind(curve) if r.record.cell.size == found.cards)
        window = window_for(found.tokens + reply, info.advertised_tokens)
        advice.append(f"Set num_ctx to {window}, which holds {'that' if advice else 'such a prompt'} and its reply.")
    return " ".join(advice)


def _larger_window(run: Findings, curve: Curve, found: Effective) -> int | None:
    """The window that the first size to overflow needs, where a setting of Ollama's was all that stopped it."""
    info = run.manifest.deployment
    if found.limited_by != "window" or info.provider != "ollama" or info.sizes_window:
        return None
    cell = (curve.task, curve.strategy, found.next_cards)
    records = [r.record for r in run.graded if (r.record.cell.task, r.record.cell.strategy, r.record.cell.size) == cell]
    needed = max(tokens_sent(record) + record.max_output for record in records)
    window = window_for(needed, info.advertised_tokens)
    return window if max(record.evidence.window or 0 for record in records) < needed <= window else None


def next_step(run: Findings, curve: Curve) -> Step | None:
    """The run that would tell the most next."""
    if (found := curve.effective) is None:
        return None
    settings, info = run.manifest.settings, run.manifest.deployment
    doctor = shlex.join(["lcbench", "doctor", run.manifest.key])
    match found.limited_by:
        case "window" if drops_tool_results(run):
            return Step("Send the guide in the user's message:", command_line(run, guide_in=None))
        case "window" if _larger_window(run, curve, found):
            return Step("Measure it again with a window that fits:", command_line(run, num_ctx=None))
        case "window" | "unknown":
            return None if info.billing == "metered" else Step("See what the server does with long prompts:", doctor)
        case "unreadable":
            show = shlex.join(["lcbench", "show", str(run.folder.path), "--wrong"])
            return Step("Read them, and then try another --reply:", show)
        case "memory":
            return Step("For longer prompts, use a smaller model or a quantised cache, or add memory.")
        case "output":
            room = GROWTH * max(request.record.max_output for request in run.behind(curve))
            return Step("Give the replies more room, or lower --thinking:", command_line(run, max_output=room))
        case "budget":
            cap = settings.get("max_cost")
            return Step("Go on with a higher cap:", _extended(run, max_cost=2 * cap)) if cap else None
        case "untested":
            return _larger(run, curve, found)
        case "baseline" if curve.relative_target or not may_be_noise(curve, found):
            return _from_a_poor_baseline(run, curve)
    return _sharper(run, curve, found)


def _extended(run: Findings, **changes: object) -> str:
    """A command that adds to this run."""
    return command_line(run, **changes, out=str(run.folder.path))


def _more(run: Findings, curve: Curve, cards: list[int], trials: int | None = None) -> str:
    only = {
        "cards": cards,
        "tokens": None,
        "tasks": [curve.task],
        "trials": trials or run.manifest.settings.get("trials"),
    }
    if curve.strategy == "full" and not run.manifest.settings.get("embedder"):
        only["strategy"] = None
    if command_of(run) == "sweep":
        return _extended(run, **only)
    return command_line(run, **only, command="sweep", max_cards=None, precision=None)


def _larger(run: Findings, curve: Curve, found: Effective) -> Step | None:
    if not (found.cards and found.tokens) or found.next_cards:
        return None
    sizes = [run.manifest.all_cards or GROWTH * found.cards]
    if curve.advertised_tokens and curve.strategy == "full":
        sizes.append(int(0.9 * found.cards * curve.advertised_tokens / found.tokens))
    cards = min(sizes)
    if cards < 1.2 * found.cards and not found.cards < cards == run.manifest.all_cards:
        return _confirm(run, curve, found)
    command = _extended(run, max_cards=cards) if command_of(run) == "limit" else _more(run, curve, [cards])
    return Step("Test a larger guide:", command)


def _from_a_poor_baseline(run: Findings, curve: Curve) -> Step:
    path = str(run.folder.path)
    if curve.relative_target:
        return Step("Read its wrong answers:", shlex.join(["lcbench", "show", path, "--wrong"]))
    command = shlex.join(["lcbench", "report", path, "--relative-target", "0.85"])
    return Step("Use a stronger model, or see what length alone costs this one:", command)


def _confirm(run: Findings, curve: Curve, found: Effective) -> Step | None:
    point = point_at(curve, found.cards)
    if found.confirmed or not (point and found.more_trials):
        return None
    # A relative target rests on the short guides too.
    cards = [p.cards for p in curve.points if p is point or (curve.relative_target and p.cards < point.cards)]
    return Step("Confirm it:", _more(run, curve, cards, point.trials + found.more_trials))


def _sharper(run: Findings, curve: Curve, found: Effective) -> Step | None:
    failed = point_at(curve, found.next_cards)
    if failed is None:
        return None
    if found.cards is None:
        if may_be_noise(curve, found):
            return Step("Add trials:", _more(run, curve, [failed.cards], GROWTH * failed.trials))
        asked = Settings.of(**{name: run.manifest.settings.get(name) for name in ("lookups", "hops", "links")})
        shortest = max(SHORT_GUIDE, TASKS[curve.task].fewest_cards(asked.questions))
        return Step("Test a shorter guide:", _more(run, curve, [shortest])) if shortest < failed.cards else None
    if failed.cards > FINE_ENOUGH * found.cards and not may_be_noise(curve, found):
        return Step("Test a size in between:", _more(run, curve, [round(math.sqrt(found.cards * failed.cards))]))
    return _confirm(run, curve, found)
