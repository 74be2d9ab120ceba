"""Seeded random input for the readers that we wrote: no traceback, no hang and no false credit.

To add a reader, write a function that makes one case from its dice and asserts what must hold, and list it in `CASES`.
The tests run the first few hundred of each.
"""

import csv
import io
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks.figure import Figure
from benchmarks.timing import seconds
from lcbench.common.errors import InputError
from lcbench.common.seeded_random import SeededRandom
from lcbench.parsing import AnswerKind, canonical, is_repetition, read_count, read_keyed
from lcbench.sources.guide import Source
from lcbench.sources.tables import open_catalog
from lcbench.spec import RunSpec
from tests.faults import damaged_run_folders
from tests.models.fuzz import fuzz_streams

_NOISE = (
    *"{}[]\"':,;.|-\t\n \\$?<>\0",
    *("LF-1", '"count": ', "12", "1,5", "1e999", "null", " months", "twenty ", "<think>", "</think>", "Wait", " or "),
    *("|-|-|\n", "01/02/2024", "\ud800", "\U000f0005", "sep=", "sku", "price", '"variants": [{', " - ", "```"),
    *("１２", "٣", "个月", "。", "是", " no es ", "[1]", "【1†", "assistantfinal", "2024年13月1日"),
)
# The IDs of one family are easily taken for each other.
_FAMILIES = (
    ("LF-1001", "LF-10011", "LF-1002", "XLF-1001", "LF-1001-B"),
    ("Oak pot", "Oak pot - Dark", "Oak pot - Dark - Large", "Dark - Large", "Ash pot - Dark - Large"),
    ("Oak pot", "Oak pot, 40", "Oak pot, 400", "Oak pot, tall", "Oak pot / Red", "Red"),
    ("1001", "10011", "01001", "1002"),
)
_VALUES = {
    AnswerKind("months", "warranty"): ("6", "18", "24", "36", "48", "60"),
    AnswerKind("number", "price"): ("23.50", "2.35", "235", "7", "19.99", "0.5"),
    AnswerKind("date", "released"): tuple(f"2024-03-{day}" for day in range(13, 19)),
    AnswerKind("text", "warranty"): ("1 year warranty", "11 years", "Lifetime", "Limited lifetime", "1 month", "No"),
}
_LINES = ("{}: {}", "- {}: {}", "**{}**: {}", '"{}": {}', "{} - {}", "{} = {}", "{} is {}.", "| {} | {} |")
_SENTENCES = {
    "La garantía de {} es de {}{} meses.": ("más de ", "unos ", "quizás ", "3 a "),
    "Die Garantie von {} beträgt {}{} Monate.": ("nicht ", "ca. ", "bis zu ", "wohl "),
    "Гарантия на {} составляет {}{} месяцев.": ("не ", "около ", "до ", "от 3 до "),
    "产品{}的保修期是{}{}个月。": ("大约", "至少", "3到"),
    "{}の保証は{}{}ヶ月です。": ("約", "おそらく", "3〜"),
}
_CELLS = ("Oak", "a;b", "a, b", "a|b", 'a 12" pot', '<p style="margin: 0;">\n<b>Oak</b>;\n</p>', "x\ty", "", "é;è;à")
_HEADERS = ("name", "Body (HTML)", "Groups (a;b)", "size, net", "a|b", "tags")


def noise(rng: SeededRandom, most: int = 30) -> str:
    return "".join(rng.pick(_NOISE) for _ in range(rng.below(most)))


def damaged(text: str, rng: SeededRandom) -> str:
    for _ in range(1 + rng.below(3)):
        at = rng.below(len(text) + 1)
        text = text[:at] + noise(rng, 6) + text[at + rng.below(12) :]
    return text


def _reply(rng: SeededRandom) -> tuple[str, dict[str, str], list[str], AnswerKind]:
    """A reply, what it says of each ID, and the IDs that were asked for."""
    family, kind = rng.pick(_FAMILIES), rng.pick(list(_VALUES))
    said = dict(zip(rng.sample(family, 1 + rng.below(len(family))), rng.shuffled(_VALUES[kind]), strict=False))
    line = rng.pick(_LINES)
    text = "\n".join(line.format(*pair) for pair in said.items()) if rng.below(4) else json.dumps(said)
    return text, said, rng.sample(family, 1 + rng.below(len(family))), kind


def reply_credits_only_what_it_says(rng: SeededRandom, _: Path) -> None:
    text, said, asked, kind = _reply(rng)
    cut_off = not rng.below(3)
    text = text[: rng.below(len(text))] if cut_off else text
    for key, reading in read_keyed(text, asked, kind, cut_off=cut_off).items():
        others = {canonical(value, kind) for value in _VALUES[kind] if value != said.get(key)}
        assert reading.value not in others, f"{key!r} is read as {reading.value!r} in {text!r}, asked {asked}"


def hedged_reply_earns_nothing(rng: SeededRandom, _: Path) -> None:
    """A sentence in another language is read, but not once it is denied, doubted or about another product."""
    sentence, doubts = rng.pick(list(_SENTENCES.items()))
    (key, other), kind = rng.sample(rng.pick((_FAMILIES[0], _FAMILIES[3], ("6", "18", "60"))), 2), next(iter(_VALUES))
    value, end = rng.pick(_VALUES[kind]), rng.pick(("", " [1]", "【3†source】"))
    for about, doubt, expected in ((key, "", value), (key, rng.pick(doubts), None), (other, "", None)):
        text = sentence.format(about, doubt, value) + end
        read = read_keyed(text, [key], kind, cut_off=False, question=f"What is the warranty of product {key}?")[key]
        assert read.value == expected, f"{key!r} is read as {read.value!r} in {text!r}"


def damaged_reply_is_read(rng: SeededRandom, _: Path) -> None:
    text, _said, asked, kind = _reply(rng)
    text, cut_off = damaged(text, rng) if rng.below(2) else noise(rng), not rng.below(2)
    readings = read_keyed(text, asked, kind, cut_off=cut_off)
    assert list(readings) == asked
    for reading in (*readings.values(), read_count(text, cut_off=cut_off)):
        assert (reading.status == "value") == (reading.value is not None), repr(text)


def _table(rng: SeededRandom) -> tuple[str, dict[str, str]]:
    """A well-formed catalog with separators in its cells, and the price of each ID."""
    prices = {f"A{row}": f"{rng.below(900)}.5" for row in range(2 + rng.below(8))}
    usual = {name: rng.pick(_CELLS) for name in rng.sample(_HEADERS, rng.below(4))}
    header, mark = rng.shuffled(["sku", "price", *usual]), rng.pick(".,")
    rows = [
        {name: cell if rng.below(5) else rng.pick(_CELLS) for name, cell in usual.items()}
        | {"sku": key, "price": price.replace(".", mark)}
        for key, price in prices.items()
    ]
    if not rng.below(4):
        return json.dumps([{"title": "Oak", "variants": rows}] if rng.below(2) else rows), prices
    text = io.StringIO()
    writer = csv.DictWriter(text, header, delimiter=rng.pick(",;\t|"), quoting=rng.pick((0, 0, csv.QUOTE_ALL)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue(), prices


def _open(text: str, folder: Path) -> Source:
    (folder / "shop.csv").write_bytes(text.encode(errors="replace"))
    return open_catalog(RunSpec(guide=str(folder / "shop.csv")), 1)


def table_gives_its_own_prices(rng: SeededRandom, folder: Path) -> None:
    text, prices = _table(rng)
    try:
        source = _open(text, folder)
    except InputError as error:
        assert "sep=" in str(error), f"{error} in {text!r}"
        return
    cards = source.guide(source.max_cards, 0, 1).cards
    assert {card.key: card.values[source.kind.field] for card in cards} == prices, repr(text)


def damaged_table_is_read_or_refused(rng: SeededRandom, folder: Path) -> None:
    text = damaged(_table(rng)[0], rng) if rng.below(4) else noise(rng)
    with suppress(InputError):
        source = _open(text, folder)
        assert len(source.guide(source.max_cards, 0, 1).text.splitlines()) == source.max_cards, repr(text)


CASES: dict[str, Callable[[SeededRandom, Path], None]] = {
    "replies": reply_credits_only_what_it_says,
    "hedged replies": hedged_reply_earns_nothing,
    "damaged replies": damaged_reply_is_read,
    "tables": table_gives_its_own_prices,
    "damaged tables": damaged_table_is_read_or_refused,
}


def fuzz(name: str, cases: int) -> tuple[list[str], float]:
    """What went wrong, by the number of the case, and the seconds that the slowest case took."""
    faults, slowest = [], 0.0
    with tempfile.TemporaryDirectory() as folder:
        for number in range(cases):
            started = time.perf_counter()
            try:
                CASES[name](SeededRandom("fuzz", name, number), Path(folder))
            except Exception as error:
                faults.append(f"{name} {number}: {type(error).__name__}: {error}")
            slowest = max(slowest, time.perf_counter() - started)
    return faults, slowest


def _grade(reply: str) -> None:
    read_keyed(reply, ["LF-1", "Oak pot"], AnswerKind("months"), cut_off=False)
    is_repetition(reply)


def run(cases: int = 4000) -> Iterator[Figure]:
    for name in CASES:
        faults, slowest = fuzz(name, cases)
        for fault in faults[:5]:
            print(fault)
        yield Figure(f"{name}, faults in {cases:,} cases", len(faults), at_most=0)
        yield Figure(f"{name}, slowest case", slowest, "s", at_most=2)
    with tempfile.TemporaryDirectory() as folder:
        yield Figure(
            f"stored files, faults in {cases:,} cases", len(damaged_run_folders(Path(folder), cases)), at_most=0
        )
    yield Figure(f"streams, faults in {cases:,} cases", len(fuzz_streams(cases)), at_most=0)
    # 200,000 characters is the longest reply that is read in full.
    for size in (200_000, 5_000_000):
        replies = (
            unit * (size // len(unit)) for unit in ("LF-1: 12 months\n", "Oak pot, ", '{"a": [', "é ", "<think>")
        )
        slowest = max(seconds(lambda reply=reply: _grade(reply)) for reply in replies)
        yield Figure(f"a reply of {size:,} characters, worst case", slowest, "s", at_most=10)
