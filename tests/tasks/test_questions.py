import json

from hypothesis import given, settings
from hypothesis import strategies as st

from lcbench.common.seeded_random import SeededRandom
from lcbench.experiments.sweep import Sweep
from lcbench.ledger.records import PromptFormat
from lcbench.options import spec_of
from lcbench.tasks.lookup import stratified
from tests.conftest import answers, column
from tests.servers.reader import answer


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 30), st.integers(0, 300), st.integers())
def test_one_card_is_drawn_from_each_stretch(parts, more, seed):
    cards = parts + more
    places, *later = stratified(cards, parts, SeededRandom(seed))
    assert sorted(place for one in (places, *later) for place in one) == list(range(cards))
    assert sorted((2 * place + 1) * parts // (2 * cards) for place in places) == list(range(parts))


def test_the_edges_are_not_favoured_and_the_order_is_shuffled():
    drawn = [next(stratified(100, 10, SeededRandom(seed))) for seed in range(300)]
    assert 15 < sum(0 in places for places in drawn) < 45
    assert 15 < sum(places[0] < 10 for places in drawn) < 45


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(10, 400), st.integers(0, 10**9), st.sampled_from(["together", "separately"]))
def test_truth_and_depth_agree_with_the_prompt(cards, seed, ask):
    (group,) = Sweep(spec_of(seed=seed)).requests(cards, 1, PromptFormat("json", ask))
    assert len(group) == (5 if ask == "together" else 14)
    for request in group:
        text = request.prompt.context + request.prompt.question
        assert {key: str(value) for key, value in json.loads(answer(text)).items()} == {
            question.key: question.truth for question in request.questions
        }
        for question in request.questions if request.cell.task == "lookup" else ():
            assert text[question.offset :].startswith(f"Product {question.key}:")
            assert question.depth == (text[: question.offset].count("Product LF-") + 0.5) / cards


def test_generate_prints_the_guide_that_is_sent(lcbench, ollama):
    server = ollama()
    lcbench("sweep fake --reply json --cards 20 --trials 1 --seed 5")
    assert lcbench("generate --cards 20 --seed 5").out in server.questions[0]["messages"][0]["content"]


def test_the_schema_can_be_turned_off(lcbench, ollama):
    server = ollama()
    lcbench("sweep fake --reply json --cards 10 --trials 1 --tasks count")
    lcbench("sweep fake --reply json --cards 10 --trials 1 --tasks count --no-schema")
    held, free = server.questions
    assert held["format"]["properties"] == {"count": {"type": "integer"}}
    assert "format" not in free


def test_a_neighbours_value_is_recorded_as_such(lcbench, ollama):
    def one_line_off(text):
        lines = text.split("\n")
        cards = [place for place, line in enumerate(lines) if line.startswith("Product")]
        heads = [lines[place][:16] for place in cards]
        for index, place in enumerate(cards):
            lines[place] = heads[index ^ 1 if index ^ 1 < len(heads) else index] + lines[place][16:]
        return answer("\n".join(lines))

    ollama(model=one_line_off)
    assert "neighbouring card's value" in lcbench("sweep fake --reply json --cards 40 --tasks lookup").out
    assert column(answers(outcome="wrong"), "confused_with") == {"neighbour"}
    assert column(answers(outcome="correct"), "confused_with") == {""}


def test_a_similar_id_is_one_digit_away():
    (group,) = Sweep(spec_of(tasks=("lookup",))).requests(3000, 1, PromptFormat("json", "together"))
    lines = [line for line in group[0].prompt.context.splitlines() if line.startswith("Product")]
    warranties = {line[8:16]: line.split("Warranty: ")[1].split()[0] for line in lines}
    for question in group[0].questions:
        near = {v for key, v in warranties.items() if sum(map(str.__ne__, key, question.key)) == 1}
        assert set(question.distractors.get("similar_id", ())) == near
    assert any("similar_id" in question.distractors for question in group[0].questions)
