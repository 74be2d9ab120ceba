import pytest

from lcbench.stats import Counts, Search, Step

from .simulation import FLOOR

pytestmark = pytest.mark.slow


def guides(scores: dict[int, list[int]]) -> list[Counts]:
    return [Counts(size, [(score, 10) for score in scores[size]], FLOOR) for size in sorted(scores)]


def follow(search: Search, score) -> tuple[dict[int, list[int]], Step]:
    scores: dict[int, list[int]] = {}
    while (step := search.step(guides(scores), 0.9)).size:
        assert step.size <= 4 * max(scores, default=search.smallest)
        scores.setdefault(step.size, []).append(score(step.size))
    return scores, step


def test_sizes_are_round_and_closer_for_a_finer_precision() -> None:
    assert Search(10, 110).sizes == [10, 13, 16, 20, 25, 32, 40, 50, 63, 79, 100, 110]
    assert set(Search(10, 110).sizes) < set(Search(10, 110, 1.25).sizes)
    assert Search(30, 30).sizes == [30]


@pytest.mark.parametrize("precision", [1.1, 1.5, 3])
def test_a_cliff_is_bracketed_to_the_precision(precision: float) -> None:
    scores, end = follow(Search(10, 3000, precision), lambda size: 10 if size < 300 else 1)
    assert not end.short
    assert min(size for size in scores if size >= 300) <= precision**2 * max(size for size in scores if size < 300)


def test_a_model_that_sits_on_the_target_ends_the_search_too() -> None:
    scores, _ = follow(Search(10, 3000), lambda size: 9)
    assert sum(map(len, scores.values())) <= 150


def test_nothing_is_sent_at_or_past_a_wall() -> None:
    search, samples = Search(10, 3000), guides({10: [10] * 3, 40: [10], 160: [10]})
    assert (search.step(samples, 0.9, wall=320).size or 0) < 320
    assert search.step([], 0.9, wall=10) == Step(None)
