"""A guide is the start of every larger one of its trial, whatever it is made of."""

from itertools import pairwise
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lcbench.common.seeded_random import SeededRandom
from lcbench.experiments.sweep import Sweep
from lcbench.ledger.records import PromptFormat
from lcbench.models.base import Prompt, blocks_of
from lcbench.options import spec_of

CATALOG = str(Path(__file__).parents[2] / "examples/catalog.csv")
TOGETHER = PromptFormat("json", "together")


def prose(words):
    rng = SeededRandom(words)
    paragraphs = (" ".join(f"w{rng.below(999)}" for _ in range(1 + rng.below(words))) for _ in range(40_000 // words))
    Path("book.txt").write_text("\n\n".join(paragraphs))
    return {"documents": "book.txt"}


@pytest.mark.parametrize("source", ["en", "fr", "catalog", 10, 100, 2000])
def test_each_size_is_the_start_of_the_next(source):
    options = (
        {"guide": CATALOG} if source == "catalog" else {"recipe": source} if source in ("en", "fr") else prose(source)
    )
    plan = Sweep(spec_of(**options))
    sizes = [cards for cards in (10, 11, 14, 25, 26, 59, 60, 170, 900) if cards <= plan.source.max_cards]
    for trial in range(1, 6):
        groups = [plan.requests(cards, trial, TOGETHER) for cards in sizes]
        assert {len(shared) for shared in groups} == {1}
        assert {len(group[0].questions) for (group,) in groups} == {10}
        for small, large in pairwise(group[0].prompt.context.rstrip() for (group,) in groups):
            assert large.startswith(small)


def test_a_guide_stays_as_its_ids_get_longer():
    source = Sweep(spec_of()).source
    keys = [card.key for card in source.guide(45_010, 0, 1).cards]
    assert keys[:100] == [card.key for card in source.guide(100, 0, 1).cards]
    assert (len(set(keys)), len(keys[44_999]), len(keys[45_000])) == (45_010, 8, 9)


@pytest.mark.parametrize("cards", [30, 300])
def test_questions_about_documents_cover_the_depths_evenly(cards):
    plan = Sweep(spec_of(**prose(30)))
    depths = [q.depth for trial in range(1, 41) for q in plan.requests(cards, trial, TOGETHER)[0][0].questions]
    for fifth in range(5):
        assert fmean(fifth <= 5 * depth < fifth + 1 for depth in depths) == pytest.approx(0.2, abs=0.05)


def test_the_whole_of_a_document_is_in_its_largest_size():
    source = Sweep(spec_of(**prose(100))).source
    for trial in range(1, 6):
        assert set(Path("book.txt").read_text().split("\n\n")) <= set(
            source.guide(source.whole, 0, trial).text.split("\n\n")
        )


@pytest.mark.parametrize("task", ["lookup", "absent", "count"])
def test_further_rounds_repeat_no_question_and_keep_the_earlier_requests(task):
    plan = Sweep(spec_of(tasks=task))
    (few,), (many,) = (plan.requests(95, 1, TOGETHER, {(task, "full"): count}) for count in (12, 1000))
    asked = [(question.key, question.text) for request in many for question in request.questions]
    assert many[: len(few)] == few
    assert len(set(asked)) == len(asked) > 30


def test_a_task_that_changes_the_guide_has_one_for_each_size():
    plan = Sweep(spec_of(tasks="update"))
    small, large = (plan.requests(cards, 1, TOGETHER)[0][0] for cards in (20, 40))
    assert small.cell.guide != large.cell.guide
    assert small.prompt.documents[0] != large.prompt.documents[0]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 900), min_size=1, max_size=200), st.data())
def test_blocks_and_pages_stay_as_a_text_grows(lengths, data):
    lines = ["first", *("x" * length for length in lengths), "last"]
    kept = data.draw(st.integers(1, len(lines)))
    small, large = ("intro\n\n" + "\n".join(part).rstrip() + "\n\n" for part in (lines[:kept], lines))
    assert "".join(blocks_of(large)) == large
    assert all(block.strip() for block in blocks_of(large))
    for split in (blocks_of, lambda text: Prompt("?", text, context_in="tool").pages):
        assert split(large)[: len(split(small)) - 1] == split(small)[:-1]
