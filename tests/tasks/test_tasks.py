"""Every question has exactly one right answer in its guide, checked on the text that is sent."""

import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lcbench.common.files import GENERATORS
from lcbench.experiments.sweep import Sweep
from lcbench.ledger.records import PromptFormat
from lcbench.options import spec_of
from tests.conftest import answers, column
from tests.servers.reader import always, answer

ALL = "lookup,count,absent,update,chain,paraphrase"
some_guides = given(st.integers(10, 250), st.integers(0, 10**6), st.sampled_from(["en", "fr"]))
quick = settings(derandomize=True, deadline=None, max_examples=30)


def posed(task, cards, seed, recipe, **more):
    plan = Sweep(spec_of(tasks=(task,), seed=seed, recipe=recipe, **more))
    ((request,),) = plan.requests(cards, 1, PromptFormat("json", "together"))
    return request.prompt.context.splitlines()[2:-1], request.questions


def about(key, lines):
    """The lines that state this product's warranty, in order."""
    return [line for line in lines if re.match(rf"\D*{key}\b", line)]


def months(line):
    (found,) = re.findall(r"(\d+) (?:months|mois)", line)
    return found


@quick
@some_guides
def test_absent(cards, seed, recipe):
    lines, questions = posed("absent", cards, seed, recipe)
    real = re.findall(r"LF-\d+", "\n".join(lines))
    assert sum(question.truth is None for question in questions) == 5
    assert len({question.key for question in questions}) == 10
    for question in questions:
        assert [months(line) for line in about(question.key, lines)] == [question.truth] * bool(question.truth)
        assert min(sum(map(str.__ne__, key, question.key)) for key in real) == (question.truth is None)


@quick
@some_guides
def test_update(cards, seed, recipe):
    lines, questions = posed("update", cards, seed, recipe)
    for question in questions:
        mentions = about(question.key, lines)
        *stale, newest = map(months, mentions)
        assert mentions[0].startswith("Produ")
        assert (stale, newest) == (question.distractors["stale"], question.truth)
        assert stale
        assert newest not in stale


@pytest.mark.parametrize("hops", [2, 4])
@quick
@some_guides
def test_chain(hops, cards, seed, recipe):
    lines, questions = posed("chain", cards, seed, recipe, hops=hops)
    assert (len(lines), len(questions)) == (cards, min(10, cards // (hops + 1)))
    for question in questions:
        key = question.key
        for _ in range(hops):
            (line,) = about(key, lines)
            assert not re.search(r"\d+ mo", line)
            _, key = re.findall(r"LF-\d+", line)
        assert [months(line) for line in about(key, lines)] == [question.truth]


@quick
@some_guides
def test_paraphrase(cards, seed, recipe):
    data = tomllib.loads((GENERATORS / f"larkfield-{recipe}.toml").read_text(encoding="utf-8"))
    words = [pair for field in data["wording"]["paraphrase"]["fields"].values() for pair in field.items()]
    lines, questions = posed("paraphrase", cards, seed, recipe)
    for question in questions:
        material, item = (value for value, other in words if other in question.text)
        (line,) = [line for line in lines if material in line.split(".")[0] and item in line.split(".")[0]]
        assert months(line) == question.truth
        assert not set(re.findall(r"\w{4,}", question.text)) & set(re.findall(r"\w{4,}", line.lower()))


@pytest.mark.parametrize("recipe", ["en", "fr"])
@pytest.mark.parametrize("ask", ["together", "separately"])
def test_a_flawless_reader_gets_every_task_right(lcbench, recipe, ask):
    lcbench(f"sweep sim/perfect --cards 12,150 --trials 1 --tasks {ALL} --recipe {recipe} --ask {ask} --out run")
    assert (column(answers("run"), "task"), column(answers("run"), "outcome")) == (set(ALL.split(",")), {"correct"})


@pytest.mark.parametrize(("reply", "outcomes"), [("null", {"correct", "abstained"}), ("99", {"wrong"})])
def test_abstaining_on_everything_scores_only_the_floor(lcbench, ollama, reply, outcomes):
    ollama(model=always(f'{{"answer": {reply}}}'))
    curve = lcbench("sweep fake --cards 20 --tasks absent --ask separately --json").curve("absent")
    assert column(answers(), "outcome") == outcomes
    assert curve["points"][0]["accuracy"] <= curve["points"][0]["floor"] == 0.5
    assert curve["effective"]["cards"] is None


def test_a_stale_value_is_recorded_as_such(lcbench, ollama):
    ollama(model=answer)  # reads the cards, and ignores the notices
    assert "30 gave a stale value" in lcbench("sweep fake --cards 20 --trials 3 --tasks update").out
    assert column(answers(), "confused_with") == {"stale"}
