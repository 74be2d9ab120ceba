"""The user's own questions, on a model, on retrieval and on a function."""

import csv
import json
import re
from pathlib import Path

import pytest

import lcbench as api
from lcbench.options import spec_of
from lcbench.sources.choice import open_source
from tests.conftest import answers, column

EXAMPLES = Path(__file__).parents[2] / "examples"
PLACES = [f"{one}{other}" for one in ("Bran", "Cold", "Dun", "Elm", "Fern", "Glen") for other in ("by", "ford", "wick")]
ANIMALS = "otter heron badger lynx crane stoat viper bison eagle marten raven gecko llama moose panda quail tapir zebra"
FACTS = dict(zip(ANIMALS.split(), PLACES, strict=True))


@pytest.fixture(autouse=True)
def material():
    filler = "Nothing of note stands in paragraph {}, which is only here to take up some room in the guide."
    parts = [[f"The {animal} team sits in {place}.", *map(filler.format, range(20))] for animal, place in FACTS.items()]
    Path("notes.txt").write_text("\n\n".join(part for own in parts for part in own))
    write([(f"Where is the {animal} team?", place) for animal, place in FACTS.items()])


def write(rows):
    with Path("questions.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("question", "answer", "evidence"), *rows])


def reader(text):
    asked = re.findall(r"Where is the (\w+) team", text)
    found = asked and re.search(rf"The {asked[-1]} team sits in (\w+)", text)
    return found[1] if found else "I don't know."


def source(**options):
    return open_source(spec_of("sweep", **{"documents": "notes.txt", "questions": "questions.csv"} | options))


SWEEP = "sweep fake --documents notes.txt --questions questions.csv"


def test_the_passage_is_always_there_at_varied_depths(lcbench, ollama):
    ollama(model=reader)
    lcbench(f"{SWEEP} --cards 25,200 --trials 4")
    rows = answers()
    assert (column(rows, "outcome"), len(column(rows, "key"))) == ({"correct"}, 18)
    assert {int(float(row["depth"]) * 5) for row in answers(cards=200)} == {0, 1, 2, 3, 4}
    tokens = [int(answers(cards=cards)[0]["tokens_sent"]) for cards in (25, 200)]
    assert 6 < tokens[1] / tokens[0] < 10


def test_a_search_ends_on_the_whole_material(lcbench, ollama):
    ollama(model=reader)
    assert "It is safe to send all of notes.txt" in lcbench(SWEEP).out


def test_what_the_model_knows_anyway_is_named_and_left_out(lcbench, ollama):
    ollama(model=lambda text: "Branby" if "Where is the otter" in text else reader(text))
    lcbench(f"{SWEEP} --cards 25 --trials 2")
    assert "Where is the otter team?" not in column(answers(), "key")
    assert 'with no guide: "Where is the otter team?"' in lcbench("report runs/fake").out


def test_a_function_that_ignores_its_documents_earns_nothing():
    with pytest.raises(api.LcbenchError, match="every question with no guide"):
        api.sweep(lambda _, asked: FACTS[asked.split()[3]], documents="notes.txt", questions="questions.csv", cards=25)


def test_not_retrieved_and_misread_stay_apart(lcbench, ollama):
    write([("Where is the otter team?", "Branby"), ("Where is the lynx team?", "Coldby"), ("Paragraph 3?", "Dunby")])
    ollama(model=lambda text: "York" if "lynx team?" in text else reader(text))
    shown = lcbench(f"{SWEEP} --cards 200 --trials 1 --strategy retrieve --top-k 1")
    assert "1 were not retrieved and 1 were misread" in shown.out


@pytest.mark.parametrize(
    ("used", "retrieved"),
    [
        (lambda found: [found], True),
        (lambda found: [f"Source 1:\n{found}"], True),
        (lambda found: [found[4:]], True),
        (lambda found: [found[:-9]], None),
        (lambda found: ["A summary in other words."], None),
        (lambda found: [], False),
    ],
)
def test_a_function_that_returns_its_passages(used, retrieved):
    def pipeline(documents, question):
        assert question.endswith("team?")
        return "York", used(next((one for one in documents if f"The {question.split()[3]} " in one), ""))

    run = api.sweep(pipeline, documents="notes.txt", questions="questions.csv", cards=25, trials=1)
    assert set(run.answers.retrieved.astype(object).where(run.answers.retrieved.notna(), None)) == {retrieved}


def test_a_long_answer_is_graded_by_the_judge_alone(lcbench, ollama):
    rows = [
        (f"Where is the {one} team?", f"That team has its desks in {FACTS[one]}", f"The {one} team") for one in FACTS
    ]
    write(rows)

    def model(text):
        if found := re.search(r"Answer: (.*)\n[\s\S]*desks in (\w+)", text):
            return json.dumps({"pass": found[1].split()[-1] == found[2]})
        # This shares all words but one with the right answer.
        return "That team has its desks in York" if "otter team?" in text else reader(text)

    ollama(model=model)
    assert "needs --judge" in lcbench(f"{SWEEP} --cards 25", status=2).error
    lcbench(f"{SWEEP} --cards 25 --trials 2 --judge other")
    assert column(answers(outcome="wrong"), "key") == {"Where is the otter team?"}
    assert len(column(answers(outcome="correct", judge="pass"), "key")) == 17
    assert lcbench(f"{SWEEP} --judge other --cards 25 --dry-run --fresh --json").json["models"][1]["requests"] > 18


def test_compare(lcbench, ollama, serve):
    server = ollama(model=reader)
    command = f"compare fake fake,url={server.url},num_ctx=512 --documents notes.txt --questions questions.csv"
    assert "Worse" in lcbench(command, "--cards", 100, status=1).out


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (("Where?", "Atlantis"), "no passage contains"),
        (("Is it?", "No"), "no passage contains"),
        (("What?", "some room"), "many passages"),
        (("Where?", "Branby", "words that stand nowhere"), "its evidence is not"),
        (("When?", "45702", "The otter team"), "saved as a number"),
        (("Where?", ""), "lacks"),
        (("How many?", "1,234"), "--decimal"),
        (("In 2020", "where was it?", "Branby"), "slipped"),
    ],
)
def test_what_cannot_be_asked_is_named(row, reason):
    write([("Where is the otter team?", "Branby"), row])
    found = source()
    assert (len(found.questions), list(found.left_out)) == (1, [row[0]])
    assert reason in found.left_out[row[0]]


def test_evidence_names_a_file_a_quotation_or_several():
    Path("docs/teams").mkdir(parents=True)
    Path("docs/a.md").write_text("It is red.\n\nThe door is blue.")
    Path("docs/teams/b.md").write_text("The roof\nis blue.\n\nIt is tall.")
    evidence = ["b.md", "teams/b.md", "the ROOF is blue", ["It is red.", "It is tall."], "is red. The door", "a"]
    rows = [
        {"question": f"Q{n}?", "answer": "green" if n == 5 else "blue", "evidence": e} for n, e in enumerate(evidence)
    ]
    Path("questions.json").write_text(json.dumps(rows))
    found = [(one.places, one.enough) for one in source(documents="docs", questions="questions.json").questions]
    assert found == [((2,), "any"), ((2,), "any"), ((2,), "all"), ((0, 3), "all"), ((0, 1), "all"), ((0, 1), "unknown")]


def test_a_catalog_needs_no_id_in_the_question():
    write(
        [("What does the Maple shelf cost?", "494.60"), ("Where is the Birch bookcase?", "Malmö"), ("Q?", "x", "00520")]
    )
    found = source(documents=None, guide=EXAMPLES / "catalog.csv")
    guide = found.guide(10, 0, 1)
    rows = {own.text: [guide.by_key[key].text[:10] for key in keys] for own, keys in guide.asked}
    assert len(guide.passages) == 10
    assert sorted(rows.values()) == [["sku: 00397"], ["sku: 00520"], ["sku: 00808"]]


def test_the_example():
    found = source(documents=EXAMPLES / "handbook.md", questions=EXAMPLES / "questions.csv")
    assert [len(question.places) for question in found.questions] == [1] * 14


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("prompt,reply\nWhere?,Branby\n", "--documents notes.txt", "one column named question"),
        ("question,answer,answer\nWhere?,Branby,York\n", "--documents notes.txt", "one column named answer"),
        ("question,answer\nWhere?,Branby\n", "", "Add --documents or --guide"),
        ("question,answer\nWhere?,Branby\n", "--documents notes.txt --tasks lookup", "no --tasks"),
        ("question,answer\n" + "Where?,Branby\n" * 5001, "--documents notes.txt", "limit of 5,000"),
    ],
    ids=range(5),
)
def test_bad_input(lcbench, text, options, said):
    Path("questions.csv").write_text(text)
    assert said in lcbench(f"sweep sim/perfect --questions questions.csv {options}", status=2).error
