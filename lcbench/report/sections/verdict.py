"""What a curve means, in a few short sentences."""

import math
from dataclasses import dataclass

from lcbench.analysis.curves import Curve
from lcbench.analysis.effective import FEWEST_ANSWERS, Effective
from lcbench.analysis.findings import Findings
from lcbench.analysis.points import Point
from lcbench.tasks.count import COUNTS_BY_TRIALS
from lcbench.truncation.delivery import lost_tool_results

_WHY = {
    "window": "At {size} the prompt and its reply no longer fit the window.",
    "output": "At {size} the replies ran out of tokens.",
    "memory": "At {size} the server ran out of memory.",
    "budget": "The budget ran out before it failed.",
    "untested": "It never fell short of the target, so its limit lies beyond the sizes that were tested.",
    "unknown": "At {size} it got {score} right, but the server gave no proof that those prompts arrived whole.",
    "unreadable": "At {size} most misses were replies that lcbench can't read, which is no limit of the context.",
    "baseline": "Even at {size} it got only {score} right, so length is not the cause.",
    "recall": "At {size} it got only {score} right. {arrival}",
}


@dataclass(frozen=True)
class Verdict:
    reach: str  # how far the deployment can be relied on
    failure: str = ""  # where it fails, and why
    confidence: str = ""
    whole_file: str = ""  # whether all of the user's own material is safe to send

    @property
    def lines(self) -> list[str]:
        return [line for line in (self.reach, self.failure, self.confidence, self.whole_file) if line]


def verdict(run: Findings, curve: Curve) -> Verdict:
    if (found := curve.effective) is None:
        return Verdict(_too_few(run, curve))
    return Verdict(
        _reach(curve, found), _failure(run, curve, found), _confidence(curve, found), _whole_file(run, curve, found)
    )


def point_at(curve: Curve, cards: int | None) -> Point | None:
    return next((point for point in (*curve.points, *curve.gaps) if point.cards == cards), None)


def is_open_ended(found: Effective) -> bool:
    """Whether the test ended before the deployment failed."""
    return found.cards is not None and found.limited_by in ("untested", "budget")


def drops_tool_results(run: Findings) -> bool:
    return any(lost_tool_results(request.record) for request in run.graded if request.delivery == "cut")


def may_be_noise(curve: Curve, found: Effective) -> bool:
    """Whether the size that failed might pass with more trials."""
    point = point_at(curve, found.next_cards)
    missed = found.limited_by in ("recall", "baseline")
    return bool(missed and point and curve.target and (point.high or 0) >= curve.target)


def size_in_words(curve: Curve, cards: int | None) -> str:
    # With retrieval the prompt holds only a part of the guide, so its tokens say nothing of reach.
    point = point_at(curve, cards) if curve.strategy == "full" else None
    return f"{point.tokens:,} tokens ({cards:,} cards)" if point else f"{cards or 0:,} cards"


def _reach(curve: Curve, found: Effective) -> str:
    if found.cards is None:
        if curve.relative_target and found.limited_by == "baseline":
            return "Not reliable at any size that was tested."
        bar = f", against a target of {curve.target:.0%} right" if curve.target else ""
        return f"Not {'yet shown to be ' * may_be_noise(curve, found)}reliable at any size that was tested{bar}."
    extent = f"{'up to' if found.is_the_limit else 'for at least'} {size_in_words(curve, found.cards)}"
    # A share of a poor score is still poor, so a relative target never earns the word "reliable".
    if curve.relative_target:
        sentence = f"{extent.capitalize()}, it keeps {curve.target_in_words}."
    else:
        sentence = f"Reliable {extent}, against a target of {curve.target_in_words} right."
    if curve.strategy != "full":
        return f"{sentence} Each request sends about {found.tokens:,} tokens."
    if curve.advertised_tokens and found.is_the_limit:
        return f"{sentence} The model advertises {curve.advertised_tokens:,} tokens."
    return sentence


def _failure(run: Findings, curve: Curve, found: Effective) -> str:
    size, point = size_in_words(curve, found.next_cards), point_at(curve, found.next_cards)
    score = f"{point.correct} of {point.scored + point.out_of_tokens}" if point else "few"
    if found.limited_by == "window" and drops_tool_results(run):
        return f"At {size} the guide never reached the model, though it fitted the window."
    if found.limited_by == "untested" and found.next_cards:
        return f"It never fell short, but at {found.next_cards:,} cards too few answers could be scored."
    if found.limited_by == "untested" and any((one.accuracy or 0) < (curve.target or 0) for one in curve.points):
        return "It met the target at the largest size, so a dip at a smaller one is taken for noise."
    if found.limited_by == "baseline" and curve.relative_target:
        return f"Even at {size} it got only {score} right, which can't be told from guessing."
    if found.within_noise:
        return (
            f"At {size} it got {score} right. That is no more than noise, so lcbench can't tell where it really fails."
        )
    if may_be_noise(curve, found):
        return f"At {size} it got {score} right, which misses the target by no more than noise."
    arrival = "Those prompts arrived whole, so the server is not the cause."
    if point and point.retrieved is not None:
        arrival = f"Retrieval sent the right cards for {point.retrieved:.0%} of those questions."
    elif point and "unverified" in point.delivery:
        arrival = ""
    return _WHY[found.limited_by].format(size=size, score=score, arrival=arrival).strip()


def _confidence(curve: Curve, found: Effective) -> str:
    if found.cards is None:
        return "More trials may change that." if may_be_noise(curve, found) and not curve.relative_target else ""
    size = f"{found.cards:,} cards"
    if found.confirmed:
        words = f"The pass at {size} is confirmed with 95% confidence."
    else:
        smaller = f", only the one at {found.confirmed_cards:,}" if found.confirmed_cards else ""
        words = f"The pass at {size} is not confirmed yet{smaller}. "
        if found.more_trials:
            words += f"About {found.more_trials:,} more trial{'s' * (found.more_trials > 1)} would settle it."
        else:
            words += "Its score is so close to the target that more trials would not settle it soon."
    if crossing := curve.crossing:
        words += (
            f" A fitted curve puts the limit near {crossing.cards:,} cards ({crossing.low:,} to {crossing.high:,})."
        )
    return words


def _whole_file(run: Findings, curve: Curve, found: Effective) -> str:
    cards, settings = run.manifest.all_cards, run.manifest.settings
    if not cards or curve.strategy != "full":
        return ""
    name = settings.get("guide") or settings.get("documents")
    whole = f"all of {name} ({cards:,} {'rows' if settings.get('guide') else 'cards of text'})"
    if (found.cards or 0) >= cards:
        if curve.relative_target:
            return f"Sending {whole} keeps that score."
        return f"It {'is' if (found.confirmed_cards or 0) >= cards else 'looks'} safe to send {whole}."
    if found.limited_by in ("untested", "budget") or (found.next_cards or 0) > cards:
        return f"Whether it is safe to send {whole} has not been measured."
    point = point_at(curve, cards)
    fails_clearly = point and point.high is not None and curve.target and point.high < curve.target
    return f"It {'may not be' if may_be_noise(curve, found) and not fails_clearly else 'is not'} safe to send {whole}."


def _too_few(run: Findings, curve: Curve) -> str:
    opening = "Not enough data"
    best = max(curve.points, key=lambda point: point.scored + point.out_of_tokens, default=None)
    answers = best.scored + best.out_of_tokens if best else 0
    if not best or not answers or best.unscored > answers:
        reason = next((point.reason for point in [*curve.points, *curve.gaps] if point.reason), "no reply came")
        return f"{opening}: {reason.rstrip('.')}."
    if curve.relative_target and answers >= FEWEST_ANSWERS:
        fix = "Add 1k to --tokens" if run.manifest.settings.get("tokens") else "Add 10 to --cards"
        return f"{opening}: a relative target needs the score on a short guide. {fix}."
    trials = math.ceil(FEWEST_ANSWERS * best.trials / answers)
    if curve.task == "count" and best.trials < min(COUNTS_BY_TRIALS):
        trials = min(COUNTS_BY_TRIALS)
    return f"{opening}: a size needs {FEWEST_ANSWERS} answers and has {answers}. Use --trials {trials}."
