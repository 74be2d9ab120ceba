"""What passes, what fails and what is undecided, from graded requests alone."""

import numpy as np
import pytest

from lcbench.analysis.assessment import assess
from lcbench.experiments.deciding import is_open
from lcbench.spec import Target
from tests.graded import curve, guides, run_of

NINETY, RELATIVE = Target(0.9), Target(0.85, relative=True)
PERFECT = [10] * 8


def limits(found):
    return found.confirmed, found.estimate, found.cause, found.next_cards


def test_nothing_was_asked():
    found = assess([], NINETY)
    assert limits(found) == (None, None, None, None)
    assert (found.status(10), found.wall) == ("not tested", None)


def test_each_size_has_a_status():
    scores = {10: PERFECT, 20: [10] * 3, 40: [9, 8, 8], 80: [2, 3, 1]}
    found = assess([*curve(scores), *guides(160, 0, miss="too long")], NINETY)
    assert limits(found) == (10, 20, "recall", 40)
    assert {cards: found.status(cards) for cards in (5, 10, 15, 20, 40, 80, 100, 160, 999)} == {
        **{5: "confirmed", 10: "confirmed", 15: "not tested", 20: "estimated", 40: "unclear"},
        **{80: "fails", 100: "fails", 160: "blocked", 999: "blocked"},
    }
    assert (found.wall, found.sizes[80].is_at_floor, found.sizes[40].is_at_floor) == (160, False, False)


def test_larger_sizes_vouch_for_smaller_ones_but_never_the_reverse():
    assert assess(curve(dict.fromkeys((25, 50, 100, 200, 400), (10, 10, 10))), NINETY).confirmed == 100
    assert assess(curve({25: [10] * 50, 50: [10]}), NINETY).confirmed == 25


def test_larger_sizes_do_not_make_up_for_one_that_clearly_fails():
    found = assess(curve({10: PERFECT, 20: [5, 6, 4], 40: [10] * 30}), NINETY)
    assert (found.confirmed, found.estimate, found.dip) == (10, 40, 20)
    assert found.status(40) == "unclear"


@pytest.mark.parametrize("scores", [{25: [10] * 3}, {25: [10] * 3, 50: [10] * 3, 100: [8] * 3}])
def test_more_trials_is_just_enough(scores):
    found = assess(curve(scores), NINETY)
    for more, confirmed in ((found.more_trials, True), (found.more_trials - 1, False)):
        longer = assess(curve(scores | {found.estimate: [10] * (3 + more)}), NINETY)
        assert (longer.confirmed == found.estimate) == confirmed


@pytest.mark.parametrize(("right", "target"), [(9, 0.9), (10, 1)])
def test_no_number_of_trials_confirms_a_score_on_the_target(right, target):
    found = assess(guides(25, *[right] * 30), Target(target))
    assert (found.estimate, found.confirmed, found.more_trials) == (25, None, None)


@pytest.mark.parametrize(
    ("miss", "cause"),
    [("refused", "unanswered"), ("raised", "unanswered"), ("timed out", "unanswered"), ("out_of_tokens", "output")],
)
def test_a_question_without_an_answer_counts_against_a_pass(miss, cause):
    found = assess(guides(50, *[6] * 20, miss=miss), NINETY)
    assert (*limits(found), found.status(50)) == (None, None, cause, 50, "fails")


def test_an_outage_or_an_unfinished_run_is_undecided():
    flawless = guides(50, *PERFECT * 2)
    for found in (
        assess(guides(50, *[6] * 30, miss="outage"), NINETY),
        assess(flawless, NINETY, finished=False),
        assess(flawless, NINETY, over_budget=True),
        run_of(flawless[1:]).curves[0].assessment,
        run_of(guides(50, 9, *PERFECT * 3, miss="raised")[1:]).curves[0].assessment,
    ):
        assert (found.confirmed, found.status(50)) == (None, "estimated")


@pytest.mark.parametrize(
    ("right", "floor", "target"),
    [([10, 10, 9, 10, 9] * 8, 0.96, 0.9), ([1, 2, 1, 1] * 15, 0.125, 0.1), ([5] * 60, 0.5, 0.4)],
)
def test_a_score_that_guessing_reaches_is_no_pass(right, floor, target):
    found = assess(guides(50, *right, floor=floor), Target(target))
    assert (*limits(found), found.is_guessing) == (None, None, "baseline", 50, True)


def test_a_low_target_passes_only_as_far_as_the_model_beats_guessing():
    assert limits(assess(curve({10: PERFECT, 50: [1, 2] * 20}), Target(0.1))) == (10, 10, "recall", 50)
    assert assess(guides(50, *[10] * 60, floor=0.96), NINETY).confirmed == 50


def test_a_size_is_never_its_own_reference():
    alone = assess(guides(50, *[7] * 40), RELATIVE)
    assert (
        *limits(alone),
        alone.status(50),
    ) == (None, None, None, None, "reference")
    assert limits(assess(curve({10: PERFECT, 50: [7] * 8}), RELATIVE)) == (None, None, "recall", 50)


def test_an_unsure_reference_confirms_nothing():
    unsure = assess(curve({10: [8], 50: [7, 8] * 25}), RELATIVE)
    assert (unsure.estimate, unsure.confirmed) == (50, None)
    assert assess(curve({10: [8] * 50, 50: [8] * 50}), RELATIVE).confirmed == 50


def test_a_relative_target_needs_a_short_guide_that_beats_guessing():
    assert assess(curve({800: PERFECT, 1600: PERFECT}), RELATIVE).cause is None
    assert limits(assess(curve({10: [1, 2] * 6, 50: [1, 2] * 6}), RELATIVE)) == (None, None, "baseline", 10)


def test_unreadable_replies_neither_pass_nor_fail():
    found = assess([*guides(10, *PERFECT), *guides(50, 0, 1, 0, miss="unreadable"), *guides(90, 1, 2, 1)], NINETY)
    assert (*limits(found), found.status(50), found.status(90)) == (10, 10, "unreadable", 50, "unreadable", "fails")
    assert not is_open(found, 50)


def test_a_few_answers_can_fail_but_not_pass():
    assert assess(guides(20, 0, 0, 0, of=1), NINETY).status(20) == "fails"
    assert assess(guides(20, *[1] * 9, of=1), Target(0.5)).status(20) == "too few"


@pytest.mark.parametrize("blocked", [{"miss": "too long"}, {"miss": "memory"}, {"delivery": "cut"}])
def test_larger_guides_cannot_vouch_for_a_blocked_one(blocked):
    found = assess([*guides(20, 9, **blocked), *guides(40, *PERFECT)], NINETY)
    assert (found.confirmed, found.estimate, found.wall, found.status(40)) == (None, None, 20, "blocked")


@pytest.mark.parametrize(
    ("scores", "wall", "expected"),
    [
        ({10: [10] * 3}, None, True),
        ({100: PERFECT}, None, False),
        ({200: PERFECT}, None, False),
        ({10: [10] * 3, 50: [2, 3]}, None, False),
        ({10: [10] * 3, 200: [2, 3]}, None, True),
        ({100: [9] * 60}, None, True),
        ({10: [10] * 3, 50: [10]}, 63, False),
    ],
)
def test_a_required_size_is_open_until_it_is_settled(scores, wall, expected):
    too_long = guides(wall, 0, miss="too long") if wall else []
    assert is_open(assess([*curve(scores), *too_long], NINETY), 100) == expected


@pytest.mark.parametrize(
    ("tokens", "cards"), [(2000, 50), (1900, 50), (2001, 52), (3000, 78), (4100, 100), (8000, 206)]
)
def test_tokens_stand_for_a_size_that_reaches_them(tokens, cards):
    found = assess(curve({50: [10], 100: [10]}), NINETY)
    assert found.cards_for(tokens, {"4200 for lookup": 100, "9000 for count": 100}, "lookup") == cards


def test_a_flat_85_is_seldom_confirmed_at_90():
    rng = np.random.default_rng(0)
    sweeps = (curve({10 * 2**step: rng.binomial(10, rng.beta(2, 0.353, 3)) for step in range(9)}) for _ in range(100))
    assert sum(assess(sweep, NINETY).confirmed is not None for sweep in sweeps) <= 5
