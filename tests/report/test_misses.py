"""A miss in one block, in `show`, in a report and in `compare`."""

import json
import re
from pathlib import Path

import pytest

from tests.servers.reader import answer, fails_from

pytestmark = pytest.mark.slow
CARD = re.compile(r"Product (LF-\d+): .*?Warranty: (\d+) months.*")


def reads_the_next_card(text):
    guide, _, question = text.rpartition("\n\n")
    cards = CARD.findall(guide)
    following = (
        {key: int(months) for (key, _), (_, months) in zip(cards, [*cards[1:], cards[-2]], strict=True)}
        if len(cards) > 1
        else {}
    )
    asked = re.findall(r"LF-\d+", question)
    return json.dumps({key: following[key] for key in asked}) if asked and following else answer(text)


def blocks_in(out):
    return [dict(re.findall(r"(?m)^ *- ([^:]+): (.*)", block)) for block in out.split("\n\n") if "Question: " in block]


def test_a_block_has_the_question_both_cards_and_the_reply(lcbench, ollama):
    server = ollama(model=reads_the_next_card)
    lcbench("sweep fake --cards 10,30 --trials 1 --reply json --ask separately --out run")
    blocks = blocks_in(lcbench("show run --wrong --cards 30 --task lookup").out)
    guide = server.questions[-1]["messages"][0]["content"].splitlines()
    assert 5 <= len(blocks) <= 10
    for block in blocks:
        ((key, given),) = json.loads(block["Reply"]).items()
        confused, _, why = block["Confused with"].partition(" (")
        assert key in block["Question"]
        assert CARD.fullmatch(block["Right card"])[1] == key
        assert (abs(guide.index(confused) - guide.index(block["Right card"])), CARD.match(confused)[2]) == (
            1,
            str(given),
        )
        assert why == "a neighbouring card's value)"
    assert "No answer was missed." in lcbench("show run --wrong --tasks count").out
    assert "Choose from: 10, 30." in lcbench("show run --cards 20", status=2).error
    lcbench("report run --out report")
    assert "- Confused with: Product LF-" in Path("report/report.md").read_text(encoding="utf-8")


def test_a_stale_value_points_to_the_card_that_a_notice_replaced(lcbench, ollama):
    ollama()
    lcbench("sweep fake --cards 20 --trials 1 --tasks update --reply json --out run")
    blocks = blocks_in(lcbench("show run --wrong").out)
    assert len(blocks) == 10
    for block in blocks:
        key = re.search(r"LF-\d+", block["Right card"])[0]
        assert block["Right card"].startswith("Notice")
        assert re.fullmatch(rf"Product {key}: .* \(a stale value\)", block["Confused with"])


def test_only_show_has_the_rows_of_the_users_catalog(lcbench):
    rows = [f"A{number},{100 + number},buyer{number}@shop.example" for number in range(30)]
    Path("mine.csv").write_text("\n".join(["sku,price,email", *rows]))
    lcbench("compare sim/perfect sim/guessing --guide mine.csv --cards 30 --out pair", status=1)
    lcbench("report pair/candidate --out report")
    for block in blocks_in(lcbench("show pair/candidate --wrong").out):
        assert f"@shop.example | price: {re.search('it gave (.*?),', block['Wrong'])[1]}" in block["Confused with"]
    for page in ("pair/compare.md", "report/report.md"):
        text = Path(page).read_text(encoding="utf-8")
        assert "it gave" in text
        assert "shop.example" not in text


def test_compare_shows_answers_that_changed(lcbench, ollama):
    worse = ollama(model=fails_from(20))
    ollama()
    out = lcbench(f"compare fake fake,url={worse.url} --cards 20", status=1).out
    blocks = blocks_in(out)
    assert out.count("Became wrong: lookup of LF-") == len(blocks) == 3
    for block in blocks:
        key, months = CARD.match(block["Right card"]).groups()
        assert json.loads(block["Reply"])[key] == 99
        assert json.loads(block["The baseline's reply, which is right"])[key] == int(months)
