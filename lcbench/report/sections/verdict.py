"""What a curve means, in words, with what to do next."""

import math

from lcbench.analysis.curves import Curve
from lcbench.analysis.effective import FEWEST_ANSWERS, Effective
from lcbench.tasks.count import COUNTS_BY_TRIALS

_WHY = {
    "recall": "accuracy falls short at {next} cards",
    "window": "at {next} cards the prompt and its reply no longer fit the window",
    "output": "at {next} cards the replies run out of tokens (raise --max-output, or lower --thinking)",
    "memory": "at {next} cards the server runs out of memory",
    "budget": "the budget ran out before it failed",
    "untested": "it never failed, so try larger guides",
    "unknown": "it fails at {next} cards, but the server gave no proof that those prompts arrived whole",
    "baseline": "it fails even at {next} cards, so length is not the cause",
}


def verdict(curve: Curve) -> str:
    effective = curve.effective
    if effective is None:
        return _too_few(curve)
    why = _why(curve, effective)
    if effective.cards is None or effective.tokens is None:
        return _no_size_passes(curve, effective, why)

    at_least = "" if effective.limited_by == "recall" and not effective.within_noise else "at least "
    size = f"{at_least}{effective.cards:,} cards ({effective.tokens:,} tokens)"
    if curve.strategy != "full":  # the prompt holds only a part of the guide, so its tokens say nothing of reach
        size = f"{at_least}{effective.cards:,} cards (sending {effective.tokens:,} tokens a request)"
    elif advertised := curve.advertised_tokens:
        share = effective.tokens / advertised
        size += f", {share:.{0 if share >= 0.1 else 1 if share >= 0.001 else 2}%} of the {advertised:,} advertised"
    return (
        f"Effective context for {curve.subject} is {size}, at a target of {curve.target_in_words}: {why}. "
        f"{_confidence(curve, effective)}"
    )


def _is_within_noise(curve: Curve, effective: Effective) -> bool:
    """Whether the size that failed might pass with more trials."""
    point = next((point for point in curve.points if point.cards == effective.next_cards), None)
    missed = effective.limited_by in ("recall", "baseline")
    return bool(missed and point and curve.target and (point.high or 0) >= curve.target)


def _why(curve: Curve, effective: Effective) -> str:
    cards = f"{effective.next_cards or 0:,}"
    if effective.limited_by == "untested" and effective.next_cards:
        return f"at {cards} cards too few answers could be scored"
    if effective.within_noise:
        return (
            f"accuracy falls short at {cards} cards by no more than noise, so lcbench can't tell where it really fails"
        )
    if _is_within_noise(curve, effective):
        return f"accuracy falls short at {cards} cards, though by no more than noise"
    return _WHY[effective.limited_by].format(next=cards)


def _no_size_passes(curve: Curve, effective: Effective, why: str) -> str:
    advertised = f" of the {curve.advertised_tokens:,} tokens advertised" if curve.advertised_tokens else ""
    opening = f"No effective context for {curve.subject}{advertised and ', out' + advertised}"
    if _is_within_noise(curve, effective) and not curve.relative_target:
        return f"{opening}, at a target of {curve.target_in_words}: {why}. More trials may change that."
    if effective.limited_by != "baseline":
        advice = " Try smaller guides." if effective.limited_by == "recall" else ""
        return f"{opening}, at a target of {curve.target_in_words}: {why}.{advice}"
    if curve.relative_target:
        return f"{opening}: even at {effective.next_cards:,} cards it can't be told from guessing."
    return f"{opening}, at a target of {curve.target_in_words}: {why}. --relative-target 0.85 shows what length costs."


def _confidence(curve: Curve, effective: Effective) -> str:
    if effective.confirmed:
        words = "Confirmed."
    else:
        words = (
            f"Confirmed only up to {effective.confirmed_cards:,} cards"
            if effective.confirmed_cards
            else "Not confirmed"
        )
        if effective.more_trials:
            words += f": about {effective.more_trials:,} more trial{'s' * (effective.more_trials > 1)} would settle it."
        else:
            words += ": accuracy there is too close to the target for more trials to settle it soon."
    if crossing := curve.crossing:
        words += (
            f" The fitted curve meets the target at {crossing.cards:,} cards "
            f"(95% interval {crossing.low:,} to {crossing.high:,})."
        )
    return words


def _too_few(curve: Curve) -> str:
    opening = f"Not enough data for {curve.subject}"
    best = max(curve.points, key=lambda point: point.scored + point.out_of_tokens, default=None)
    answers = best.scored + best.out_of_tokens if best else 0
    if not best or not answers or best.unscored > answers:
        reason = next((point.reason for point in [*curve.points, *curve.gaps] if point.reason), "no reply came")
        return f"{opening}: {reason.rstrip('.')}."
    if curve.relative_target and answers >= FEWEST_ANSWERS:
        return f"{opening}: a relative target needs the score on a short guide. Add 10 to --cards."
    trials = math.ceil(FEWEST_ANSWERS * best.trials / answers)
    if curve.task == "count" and best.trials < min(COUNTS_BY_TRIALS):
        trials = min(COUNTS_BY_TRIALS)
    return f"{opening}: a size needs {FEWEST_ANSWERS} answers and has {answers}. Use --trials {trials}."
