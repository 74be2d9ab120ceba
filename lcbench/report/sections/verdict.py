"""An assessment in words. "Reliable" and "safe" are said only of what is confirmed, and else not even denied."""

import math
from typing import NamedTuple

from lcbench.analysis.assessment import REFUTED, SHORT_GUIDE, Cause
from lcbench.analysis.curves import Curve
from lcbench.analysis.delivery import lost_tool_results
from lcbench.analysis.run import GradedRun
from lcbench.analysis.sizes import FEWEST_ANSWERS
from lcbench.report.sections.agent import compaction_point, first_to_fail, without_history
from lcbench.spec import Target
from lcbench.stats import Counts, Score
from lcbench.tasks import TASKS
from lcbench.tasks.count import COUNTS_BY_TRIALS


class Words(NamedTuple):
    short: str
    plain: str  # for the brief, which uses no term of ours
    long: str
    advice: str = ""  # `advice.py` adds the command, and has its own words where more sizes or trials are the cure


CAUSES: dict[Cause, Words] = {
    "recall": Words("accuracy falls", "accuracy is too low", "At {size} it got only {score} right. {arrival}"),
    "baseline": Words(
        "short guides fail too",
        "it fails even on short texts",
        "Even at {size} it got only {score} right, so length is not the {only}cause.",
        "Use a stronger model, or see what length alone costs this one:",
    ),
    "window": Words(
        "the window is full",
        "the text no longer fits",
        "At {size} the prompt and its reply no longer fit the window.",
        "See what the server does with long prompts:",
    ),
    "unknown": Words(
        "it fails, perhaps cut",
        "it fails, or the server drops text",
        "At {size} it got {score} right, but the server gave no proof that those prompts arrived whole.",
        "See what the server does with long prompts:",
    ),
    "output": Words(
        "replies run out of tokens",
        "its replies are cut short",
        "At {size} the replies ran out of tokens.",
        "Give the replies more room, or lower --thinking:",
    ),
    "memory": Words(
        "memory runs out",
        "the machine runs out of memory",
        "At {size} the server ran out of memory.",
        "For longer prompts, use a smaller model or a quantised cache, or add memory.",
    ),
    "unreadable": Words(
        "replies can't be read",
        "its replies can't be read",
        "At {size} most misses were replies that lcbench can't read, which is no limit of the context.",
        "Read them, and then try another --reply:",
    ),
    "unanswered": Words(
        "questions get no answer",
        "questions get no answer",
        "At {size}, {unanswered} questions got no answer, and those count as misses ({reason}).",
        "See which requests they were:",
    ),
    "cache": Words(
        "the cache is at fault",
        "the server spoils the answers",
        "At {size} it got {cold} right on guides that the server read anew, and only {warm} from its cache. "
        "So the server's prompt cache is at fault, not the model.",
        "Turn the server's prompt cache off, or update the server. Then measure again with --fresh.",
    ),
    "embedder": Words(
        "the embedder cuts texts",
        "the search reads only part of a text",
        "At {size} the embedder read only the start of a question, or of a passage that holds an answer.",
        "Shorten the passages, or choose an --embedder that takes longer texts.",
    ),
    "budget": Words(
        "the budget ran out",
        "the test ran out of time or money",
        "The budget ran out before it failed.",
        "Go on with a higher cap:",
    ),
    "untested": Words(
        "not tested further",
        "longer texts were not tested",
        "It never fell short of the target at the sizes that were tested.",
        "Test a larger guide:",
    ),
}


def verdict(run: GradedRun, curve: Curve, advice: str = "") -> list[str]:
    """How far it can be relied on, what is only estimated, where it fails and why, and the user's whole file."""
    if (cause := curve.assessment.cause) is None:
        return [f"Not enough data: {_too_few(run, curve)}."]
    if TASKS[curve.task].calls_tools and (finding := without_history(run, curve)):
        return [finding]
    lines = [
        _reach(curve),
        _fall(curve),
        _estimate(curve),
        _failure(run, curve, cause),
        _whole_file(run, curve),
        advice,
    ]
    if TASKS[curve.task].calls_tools:
        lines[4:4] = [first_to_fail(run, curve)]
        lines.append(compaction_point(curve))
    return list(filter(None, lines))


def short_verdict(run: GradedRun) -> str:
    """For one line of `lcbench runs`."""
    findings = []
    for curve in filter(lambda curve: curve.assessment.cause, run.curves):
        found, words = curve.assessment, "has no confirmed size"
        if found.confirmed:
            holds = "keeps its score" if found.target.relative else "reliable"
            words = f"{holds} to {size_in_words(curve, found.confirmed)}"
        if found.estimate != found.confirmed:
            words += f", estimated {found.estimate:,} cards"
        where = f"at {found.shown_at:,} cards" if found.shown_at else "then"
        findings.append(f"{curve.subject} {words}, {where} {cause_in_words(curve)}")
    if not findings:
        return "too few answers to say" if any(curve.points for curve in run.curves) else "no answers"
    # Any target but the usual one changes what "reliable" means.
    return "; ".join(findings + [f"the target is {run.target}"] * (run.target != Target()))


def cause_in_words(curve: Curve) -> str:
    found = curve.assessment
    if found.is_guessing and found.cause in ("recall", "baseline"):
        return "it may be guessing"
    return "" if not found.cause else "it is unclear" if found.may_be_noise else CAUSES[found.cause].short


def size_in_words(curve: Curve, cards: int | None) -> str:
    # With retrieval the prompt holds only a part of the guide, so its tokens say nothing of reach.
    point = curve.point_at(cards) if curve.strategy == "full" else None
    return f"{point.tokens:,} tokens ({cards:,} card{'s' * (cards != 1)})" if point else f"{cards or 0:,} cards"


def drops_tool_results(run: GradedRun) -> bool:
    return any(lost_tool_results(request.record) for request in run.graded if request.delivery == "cut")


def _score(curve: Curve, cards: int) -> str:
    return _right(curve.assessment.sizes[cards].sample)


def _right(sample: Counts) -> str:
    return f"{sample.correct:,} of {sample.scored:,}"


def _reach(curve: Curve) -> str:
    found = curve.assessment
    if not found.is_complete:
        return "No size is confirmed, because the run is unfinished or some of its requests failed."
    goal = f"{found.goal or 0:.0%}" if found.target.relative else str(found.target)
    if not found.confirmed:
        share = f"{goal} right, which is " if found.reference else ""
        return f"No size is confirmed. The target is {share}{found.target}."
    size = found.sizes[found.confirmed]
    extent = f"{'up to' if found.accuracy_falls else 'for at least'} {size_in_words(curve, size.cards)}"
    # A share of a poor score is still poor, so a relative target never earns the word "reliable".
    words = f"{extent.capitalize()}, it keeps {found.target}" if found.target.relative else f"Reliable {extent}"
    words += f", confirmed with 95% confidence. It got {size.sample.accuracy:.0%} right; the target is {goal}."
    if curve.strategy != "full":
        return f"{words} Each request sends about {size.tokens:,} tokens."
    if curve.advertised_tokens and found.accuracy_falls:
        return f"{words} The model advertises {curve.advertised_tokens:,} tokens."
    return words


def _fall(curve: Curve) -> str:
    """What is left to say of a model that can't be relied on even for a short guide."""
    found = curve.assessment
    if (found.confirmed or 0) >= SHORT_GUIDE or not curve.fit or found.cause not in ("recall", "baseline"):
        return ""

    def at(cards: int, band: Score) -> str:
        return f"{band.value:.0%} ({100 * band.low:.0f}-{100 * band.high:.0f}) at {size_in_words(curve, cards)}"

    first, last = (at(s.size, curve.fit.accuracy(s.size)) for s in (curve.fit.samples[0], curve.fit.samples[-1]))
    ends = "has fallen to" if curve.fit.falls else "ends on"
    return f"By the fitted curve, its accuracy starts from {first}, and {ends} {last}."


def _estimate(curve: Curve) -> str:
    found, sentences = curve.assessment, []
    # The crossing says it better, unless further trials are the way to a limit that is worth having.
    is_placed = found.crossing and (curve.settled or found.crossing.low < SHORT_GUIDE)
    if found.estimate and found.estimate != found.confirmed and not is_placed:
        size, score = size_in_words(curve, found.estimate), _score(curve, found.estimate)
        sentences.append(f"The estimate is {size}, where it got {score} right, but that is not confirmed.")
        if found.dip:
            sentences.append(f"At {found.dip:,} cards it got only {_score(curve, found.dip)} right.")
        elif curve.settled is None and (more := found.more_trials):
            sentences.append(f"About {more:,} more trial{'s' * (more > 1)} would settle it.")
        elif curve.settled is None and found.is_complete:
            sentences.append("Its score is so close to the target that more trials would not settle it soon.")
    if curve.settled is False and found.is_complete:
        sentences.append("The search used up its budget, since the score is too close to the target to tell more.")
    if fit := found.crossing:
        sentences.append(
            f"A fitted curve estimates that accuracy crosses the target near {round(fit.size):,} cards "
            f"({round(fit.low):,} to {round(fit.high):,})."
        )
    return " ".join(sentences)


def _failure(run: GradedRun, curve: Curve, cause: Cause) -> str:
    found = curve.assessment
    if (cards := found.shown_at) is None:
        dipped = any(sample.accuracy < (found.goal or 0) for sample in found.samples)
        return (
            "It fell short of the target at a smaller size, but not at the largest." if dipped else CAUSES[cause].long
        )
    size, score, point = size_in_words(curve, cards), _score(curve, cards), curve.point_at(cards)
    if cause == "window" and drops_tool_results(run):
        return f"At {size} the guide never reached the model, though it fitted the window."
    if cause == "untested":
        return f"It never fell short, but at {cards:,} cards too few answers could be scored."
    if cause in ("recall", "baseline") and found.is_guessing:
        floor = found.sizes[cards].sample.floor
        return f"At {size} it got {score} right, which can't be told from the {floor:.0%} that guessing gets."
    if found.may_be_noise:
        end = ", so lcbench can't tell where it really fails" if found.within_noise else ""
        return f"At {size} it got {score} right. That misses the target by no more than noise{end}."
    arrival = "Those prompts arrived whole, so the server is not the cause."
    if point and point.retrieved is not None:
        arrival = f"Retrieval sent the right cards for {point.retrieved:.0%} of those questions."
    elif point and "unverified" in point.delivery:
        arrival = ""
    unanswered = f"{found.sizes[cards].unanswered:,} of {found.sizes[cards].sample.scored:,}"
    slots = {
        "size": size,
        "score": score,
        "arrival": arrival,
        "only": "only " * bool(found.fit and found.fit.falls),
        "cold": _right(found.sizes[cards].part(cold=True)),
        "warm": _right(found.sizes[cards].part(cold=False)),
        "unanswered": unanswered,
        "reason": _reason(curve, cards),
    }
    return CAUSES[cause].long.format(**slots).strip()


def _whole_file(run: GradedRun, curve: Curve) -> str:
    if not (cards := run.manifest.all_cards):
        return ""
    found, spec = curve.assessment, run.manifest.spec
    name = spec.guide or spec.filler
    whole = f"all of {name} ({cards:,} {'rows' if spec.guide else 'cards of text'})"
    # These choose what the model gets, so their score says nothing of sending the file.
    if curve.strategy != "full" or run.manifest.deployment.is_function:
        who = "Your function" if curve.strategy == "full" else "Retrieval"
        return f"{who} was {'not ' * (cards not in found.sizes)}tested with {whole} to choose from."
    status = found.status(cards)
    if status == "confirmed":
        return f"Sending {whole} keeps that score." if found.target.relative else f"It is safe to send {whole}."
    if status in REFUTED or _guide_tokens(run, curve, cards) > 1.1 * (curve.advertised_tokens or math.inf):
        return f"It is not safe to send {whole}."
    return f"Sending {whole} {'has not been measured' if status == 'not tested' else 'is not confirmed'}."


def _guide_tokens(run: GradedRun, curve: Curve, cards: int) -> float:
    """Of a guide of this size, without its questions, scaled from the largest that was answered."""
    if not (requests := run.behind(curve)):
        return 0
    record = max((request.record for request in requests), key=lambda record: record.cell.size)
    prompt = record.prompt
    share = prompt.context_characters / (prompt.context_characters + len(prompt.question) + len(prompt.system))
    return curve.assessment.sizes[record.cell.size].tokens * share * cards / record.cell.size


def _reason(curve: Curve, cards: int | None = None) -> str:
    reasons = (point.reason for point in (*curve.points, *curve.gaps) if cards in (None, point.cards))
    return next(filter(None, reasons), "no reply came").rstrip(".")


def _too_few(run: GradedRun, curve: Curve) -> str:
    found = curve.assessment
    best = max(found.sizes.values(), key=lambda size: size.sample.scored)
    if (answers := best.sample.scored) <= max(best.outages, best.unanswered):
        return _reason(curve)
    if found.reference:
        return f"{found.reference.size:,} cards is the reference of the relative target. Add a larger size to judge"
    if found.samples:
        fix = "Add 1k to --tokens" if run.manifest.spec.tokens else "Add 10 to --cards"
        return f"a relative target needs the score on a short guide. {fix}"
    trials = math.ceil(FEWEST_ANSWERS * best.trials / answers)
    if curve.task == "count" and best.trials < min(COUNTS_BY_TRIALS):
        trials = min(COUNTS_BY_TRIALS)
    return f"a size needs {FEWEST_ANSWERS} answers and has {answers}. Use --trials {trials}"
