"""Ordinal and referrers: a solver that reads only the prompt scores 100%, and shortcuts stay near the floor."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest

from lcbench.experiments.sweep import Sweep
from lcbench.ledger.records import PromptFormat
from lcbench.options import spec_of
from lcbench.parsing import read_ids
from tests.conftest import answers, column

pytestmark = pytest.mark.slow

WORDS = {
    "en": ("first second third fourth fifth sixth seventh eighth ninth tenth", "but one", "Refers to product"),
    "fr": (
        "premier deuxième troisième quatrième cinquième sixième septième huitième neuvième dixième",
        "avant-dernier",
        "Renvoie au produit",
    ),
}


def asked(task, language, cards=60, **options):
    """The lines that name the product, the question's text, and the stored question."""
    plan = Sweep(spec_of(tasks=task, recipe=language, **options))
    for trial in range(1, 41):
        for request in plan.requests(cards, trial, PromptFormat("json", "separately"))[0]:
            key = re.search(r"LF-\d+", request.prompt.question)[0]
            yield (
                key,
                [line for line in request.prompt.context.splitlines() if key in line],
                request.prompt.question,
                request.questions[0],
            )


@pytest.mark.parametrize("language", WORDS)
@pytest.mark.parametrize(("notices", "floor"), [(4, 1 / 4), (12, 2 / 12)])
def test_ordinal(language, notices, floor):
    ordinals, but_one, _ = WORDS[language]
    scores = []
    for _, lines, text, question in asked("ordinal", language, notices=notices):
        values = [re.search(r"(\d+) mo", line)[1] for line in lines]
        listed = [value for value, line in zip(values, lines, strict=True) if line.startswith(("Notice", "Avis"))]
        number = re.search(r"(?:number|numéro) (\d+)", text)
        named = [place for place, word in enumerate(ordinals.split()) if word in text]
        place = -2 if but_one in text else int(number[1]) - 1 if number else named[0]
        (own,) = [value for value, line in zip(values, lines, strict=True) if line.startswith("Produ")]
        guesses = (
            listed[place],
            values[0],
            values[-1],
            listed[0],
            listed[-1],
            Counter(values).most_common(1)[0][0],
            own,
        )
        scores.append([guess == question.truth for guess in guesses])
        assert (len(listed), question.floor) == (notices, floor)
    solver, *shortcuts = map(fmean, zip(*scores, strict=True))
    assert solver == 1
    assert max(shortcuts) < floor + 0.06


@pytest.mark.parametrize("language", WORDS)
@pytest.mark.parametrize(("cards", "links"), [(10, 3), (60, 3), (100, 6)])
def test_referrers(language, cards, links):
    scores, floors = [], []
    for key, lines, _, question in asked("referrers", language, cards, links=links):
        named = {re.search(r"LF-\d+", line)[0]: line for line in lines}
        others, truth = [one for one in named if one != key], set(question.truth.split())
        solved = {one for one, line in named.items() if f"{WORDS[language][2]} {key}" in line}
        by_position = {one for one, line in named.items() if line.endswith(f"{key}.")}
        guesses = (
            solved,
            others,
            others[:1],
            others[-1:],
            others[: len(truth)],
            by_position,
            re.findall(r"LF-\d+", named[key])[1:],
        )
        scores.append([set(guess) == truth for guess in guesses])
        floors.append(question.floor)
    solver, *shortcuts = map(fmean, zip(*scores, strict=True))
    assert solver == 1
    assert max(shortcuts) < fmean(floors) + 0.06 < 0.15


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ('{"LF-10": ["LF-22", "lf-11", "LF-11"]}', "LF-11 LF-22"),
        ('```json\n{"answers": [{"id": "LF-10", "value": ["LF-11"]}]}\n```', "LF-11"),
        ('{"LF-10": ["LF-10", "LF-11"]}', "LF-10 LF-11"),
        ('{"LF-10": []}', "none"),
        ("The products that refer to LF-10 are:\n- LF-22\n- LF-11", "LF-11 LF-22"),
        ("LF-33 is not one.\nLF-10: LF-11, LF-22", "LF-11 LF-22"),
        ("<think>LF-33?</think>LF-33 only names it.\nAnswer: LF-11", "LF-11"),
        ("LF-11 and LF-22 do not refer to LF-10.", None),
        ("LF-11 or LF-22", None),
        ("Probably LF-11.", None),
        ('{"LF-10": ["LF-11"], "LF-10": ["LF-22"]}', None),
        ("XLF-11 and LF-11-B", None),
        ("LF-11, LF-22 (and no others)", "LF-11 LF-22"),
        ("LF-11 and LF-22 refer to LF-10. No others do.", "LF-11 LF-22"),
        ('{"LF-10": "LF-11, LF-22"}', "LF-11 LF-22"),
        ("LF-11, LF-22 [1]", "LF-11 LF-22"),
        ("LF-10", "LF-10"),
    ],
)
def test_reading_a_set(reply, read):
    assert read_ids(reply, "LF-10", cut_off=False).value == read
    assert read_ids(reply, "LF-10", cut_off=True).value is None


@pytest.mark.parametrize("language", WORDS)
@pytest.mark.parametrize("way", ["--reply json", "--reply plain", "--reply plain --ask separately"])
def test_a_flawless_model_is_read_as_flawless(lcbench, language, way):
    lcbench(
        f"sweep sim/perfect --cards 30 --trials 3 --tasks ordinal,referrers --notices 12 "
        f"--recipe {language} {way} --out run"
    )
    assert (column(answers("run"), "outcome"), len(answers("run"))) == ({"correct"}, 3 * (10 + 6))


def test_what_a_set_missed_or_added_is_kept(lcbench, ollama):
    def one_off(text):
        key = re.search(r"refer to product (LF-\d+)", text)
        found = re.findall(rf"Product (LF-\d+).*Refers to product {key[1]}", text) if key else []
        return json.dumps({"ids": [*sorted(found)[1:], "LF-1"]})

    ollama(model=one_off)
    assert (
        "12 left a product out and 12 added one"
        in lcbench("sweep fake --cards 20 --trials 3 --tasks referrers --reply json").out
    )
    assert all(
        (row["outcome"], row["missed"], row["added"]) == ("wrong", row["truth"].split()[0], "LF-1") for row in answers()
    )


@pytest.mark.parametrize("task", ["ordinal", "referrers"])
def test_limit_and_compare(lcbench, task):
    found = lcbench(f"limit sim/cliff,point=60 --tasks {task} --reply json --max-cards 150 --json").curve(task)
    assert 40 <= found["effective"]["cards"] <= 63
    lcbench(f"compare sim/perfect sim/plateau,top=0.5 --tasks {task} --cards 60", status=1)


def test_a_model_that_never_fails_is_given_a_harder_test_and_its_price(lcbench):
    Path("prices.toml").write_text('["sim/perfect"]\ninput = 1\noutput = 1\n')
    command, steps = shlex.split("sweep sim/perfect --cards 20,200 --trials 3 --prices prices.toml"), []
    for _ in range(3):
        result = lcbench("", *command, "--yes", "--json")
        (line,) = [line for line in result.json["runs"][0]["remarks"] if line.startswith("It never failed, up to 200")]
        command = shlex.split(line.split("`")[1])[1:]
        steps.append((" ".join(command), float(re.search(r"about \$([\d.]+)", line)[1]), result.json["cost_usd"]))
    assert "--tasks ordinal,referrers" in steps[0][0]
    assert ["--notices 8" in steps[1][0], "--notices 16" in steps[2][0]] == [True, True]
    assert steps[0][1] == pytest.approx(steps[1][2] - steps[0][2], rel=0.2)
    assert "never failed," not in lcbench("sweep sim/cliff,point=50 --cards 20,200 --trials 3").out
