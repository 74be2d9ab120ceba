import hashlib
import re
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest
from platformdirs import user_cache_path

from lcbench.common.files import GENERATORS
from lcbench.experiments.sweep import Sweep
from lcbench.ledger.records import PromptFormat
from lcbench.options import spec_of
from lcbench.sources.generator import Generator
from lcbench.sources.recipe import load_recipe
from tests.conftest import answers, column
from tests.real import Unavailable, skip_if_unavailable
from tests.servers.reader import always

pytestmark = pytest.mark.slow

CARD = re.compile(r"Product (LF-\d{5,}): [a-z ]+\. Warranty: (\d+) months\. Ships from (\w+)\. [A-Z][a-z ]+\.")
ENGLISH = (GENERATORS / "larkfield-en.toml").read_text(encoding="utf-8")


def test_cards_have_the_documented_form(lcbench):
    cards = [CARD.fullmatch(line).groups() for line in lcbench("generate --cards 500").out.splitlines()]
    assert [len(set(values)) for values in zip(*cards, strict=True)] == [500, 8, 7]


@pytest.mark.parametrize(("recipe", "digest"), [("en", "2b74cdecc6c2806c"), ("fr", "f05dc205e7b7a79b")])
def test_a_seed_gives_the_same_bytes_everywhere(lcbench, recipe, digest):
    text = lcbench("generate --cards 100 --seed 7 --recipe", recipe).out
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == digest


def test_each_seed_and_trial_has_its_own_guide(lcbench):
    options = ["--cards 20", "--cards 20 --seed 1", "--cards 20 --trial 2"]
    assert len({lcbench(f"generate {chosen}").out.splitlines()[0] for chosen in options}) == 3


def test_ids_do_not_run_out():
    assert len(Generator(load_recipe("en")).guide(250_000, 0, 1).by_key) == 250_000


@pytest.mark.parametrize(("cards", "most"), [(3, 0.55), (10, 0.5), (25, 0.36), (100, 0.25), (300, 0.15)])
@pytest.mark.parametrize("questions", [1, 100])
def test_no_constant_count_beats_the_floor(cards, most, questions):
    plan, way = Sweep(spec_of(tasks="count", trials=10)), PromptFormat("json", "together")
    groups = (plan.requests(cards, trial, way, {("count", "full"): questions}) for trial in range(1, 301))
    asked = [request.questions[0] for (group,) in groups for request in group]
    best = max(Counter(question.truth for question in asked).values()) / len(asked)
    assert best <= fmean(question.floor for question in asked) + 0.06
    assert questions > 1 or best <= most + 0.06


@pytest.mark.real
def test_a_card_weighs_what_the_reference_ones_do(lcbench):
    import sentencepiece

    folder = user_cache_path("lcbench") / "test-vocabularies"
    if not list(folder.glob("mistral_common-*.whl")):
        download = [sys.executable, "-m", "pip", "download", "--no-deps", "-qd", folder, "mistral-common==1.13.1"]
        with skip_if_unavailable():
            if subprocess.run(download, check=False).returncode:
                raise Unavailable("pip can't download the wheel that holds Mistral's vocabulary.")
    with zipfile.ZipFile(next(folder.glob("mistral_common-*.whl"))) as wheel:
        (name,) = [name for name in wheel.namelist() if name.endswith(".model.v3")]
        tokenizer = sentencepiece.SentencePieceProcessor(model_proto=wheel.read(name))
    assert len(tokenizer.encode(lcbench("generate --cards 400").out)) == pytest.approx(19_100, rel=0.1)


def test_a_recipe_of_ones_own_with_text_answers(lcbench, ollama):
    recipe = ENGLISH.partition("[wording.update]")[0]
    recipe = recipe.replace('field = "warranty"\ntype = "months"', 'field = "warehouse"\ntype = "text"')
    Path("mine.toml").write_bytes(recipe.replace("\n", "\r\n").encode("utf-16"))
    ollama(model=always('{"answer": "halifax"}'))
    lcbench("sweep fake --recipe mine.toml --cards 30 --tasks lookup --ask separately")
    assert column(answers(outcome="correct"), "truth") == {"Halifax"}
    assert "Halifax" not in column(answers(outcome="wrong"), "truth")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[fields]", "[fields", "not valid TOML"),
        ("format = 2", "format = 3", "Upgrade lcbench"),
        ("Product {id}:", "Product:", "add {id}"),
        ("{care}", "{cares}", "{cares} stands for nothing"),
        ("[3, 6, 12, 18, 24, 36, 48, 60]", "[]", "fields.warranty"),
        ("[3, 6, 12, 18, 24, 36, 48, 60]", '["long", "short"]', "of type months"),
        ("[3, 6, 12, 18, 24, 36, 48, 60]", '[12, "1 year"]', "different values"),
        ('"cedar"', '"ce\\ndar"', "one line"),
        ("id_prefix", "prefix", "id_prefix"),
        ("{ids}", "them", "add {ids}"),
    ],
)
def test_a_broken_recipe_is_explained(lcbench, old, new, said):
    Path("mine.toml").write_text(ENGLISH.replace(old, new), encoding="utf-8")
    error = lcbench("generate --cards 5 --recipe mine.toml", status=2).error
    assert "mine.toml" in error
    assert said in error
