"""However a catalog was saved, it gives the same guides or a message that names the cause."""

import json
import unicodedata
from contextlib import suppress
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lcbench.common.errors import InputError
from tests.sources.samples import catalog, everything, truths, workbook

HEADER = ["sku", "name", "price", "released"]
ROWS = [
    ["00123", "Oak chair", 12.5, date(2024, 1, 31)],
    ["00124", "Café table, round", 1200.0, date(2024, 2, 1)],
    ["00200", "Stool", 7, date(2023, 12, 5)],
]
RECORDS = json.loads(json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], default=str))
CLEAN = """sku,name,price,released
00123,Oak chair,12.5,2024-01-31
00124,"Café table, round",1200,2024-02-01
00200,Stool,7,2023-12-05
"""
EUROPEAN = """SKU ; Name;PRICE;Released;;
00123;Oak chair;12,50 €;31.01.2024;;
00124;Café table, round;1.200,00 €;01.02.2024;;
00200; Stool ;7,- €;05.12.2023;;
"""
AMERICAN = """Sku\tName\tPrice\tReleased
="00123"\t"Oak\nchair"\t$12.50\t1/31/2024 12:00 AM
'00124\tCafé table, round\t$1,200\tFeb 1, 2024
00200\tStool\t$7.00\t5-Dec-23
"""
SAVED = {
    "european.csv": EUROPEAN,
    "american.tsv": AMERICAN,
    "declared.csv": "sep=;\n" + EUROPEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode.txt": AMERICAN.encode("utf-16"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "titles.csv": "Price list, spring\nExported:,2024-03-01\n\n" + CLEAN,
    "units.csv": CLEAN.replace("released\n", "released\n,,EUR,\n"),
    "debris.csv": CLEAN.replace("Stool", "\x1b[32mSto\0ol\x1b[0m").replace(",7,", ",７,"),
    "reordered.json": json.dumps([dict(reversed(record.items())) for record in RECORDS]),
    "fenced.json": f"```json\n{json.dumps(RECORDS)}\n```\n",
    "blank-rows.csv": CLEAN.replace("\n", "\n,,,\n\n"),
    "footers.csv": CLEAN + "Total,,1219.5,\n\nPrices include tax.\n",
    "two-pages.csv": CLEAN.replace("00200", "sku,name,price,released\n00200"),
    "pandas.csv": "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "list.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"meta": {"page": 1}, "data": {"count": 3, "items": RECORDS}}, indent=1),
    "keyed.json": json.dumps({record["sku"]: record for record in RECORDS}),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "book.xlsx": workbook(About=[["Read me"]], Prices=[["Price list"], [], HEADER, *ROWS]),
    "misnamed.csv": workbook(Prices=[HEADER, *ROWS]),
}


@pytest.mark.parametrize("name", SAVED)
def test_same_guides_as_the_clean_file(name):
    clean, saved = catalog(CLEAN), catalog(SAVED[name], name)
    assert "sku: 00123 | name: Oak chair | price: 12.5 | released: 2024-01-31" in everything(saved).text.split("\n")
    assert everything(saved) == everything(clean)
    assert (saved.fingerprint, saved.name) == (clean.fingerprint, name)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("sku,price,10,50\nP101,120,110,100\nP102,45,42,40\n", {"key": "sku", "field": "price"}),
        ("sku,price,10,50\nP101,120,110,100\nP102,45,42,40\n", {}),
        ("Price list\nRef:,2024\n\nsku,1,10,50\nP101,120,110,100\nP102,45,42,40\n", {"field": "1"}),
        ("5,model,1999\n3,P101,120\n4,P102,45\n", {"key": "model", "field": "1999"}),
        ("sku,2024-01-31\nP101,120\nP102,45\n", {}),
        ("sku,10,20,price\nP101,yes,no,120\nP102,no,no,45\n", {}),
    ],
)
def test_numbers_may_name_columns(text, options):
    assert truths(catalog(text, **options)) == {"P101": "120", "P102": "45"}


def test_a_missing_recipe_is_refused_beside_a_catalog(lcbench):
    catalog(CLEAN)
    assert "no recipe" in lcbench("generate --guide shop.csv --recipe missing.toml --cards 2", status=2).error


def test_fingerprint_follows_the_data_and_the_question():
    sources = [catalog(CLEAN), catalog(CLEAN.replace("Stool", "Bench")), catalog(CLEAN, field="name")]
    assert len({source.fingerprint for source in [*sources, catalog(CLEAN, recipe="fr")]}) == 4


def test_json_keyed_by_id_shows_duplicates_and_nested_members():
    text = '{"A1": {"size": {"cm": 1.234}}, "A2": {"size": {"cm": 2}}, "A2": {"size": {"cm": 3}}}'
    source = catalog(text, "shop.json", key="sku")
    assert truths(source) == {"A1": "1.234"}
    assert "sku: A1 | size cm: 1.234" in everything(source).text


def test_sheets_are_chosen_by_name():
    book = workbook(Spring=[HEADER, *ROWS], Autumn=[HEADER, ROWS[0]])
    with pytest.raises(InputError, match=r'"Spring", "Autumn".*--sheet'):
        catalog(book)
    assert catalog(book, sheet="autumn").whole == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("sku,price\n", "no rows"),
        ("A1\nA2\n", "one column"),
        ("A1,12.5\nA2,13\n", "no header"),
        ('sku,name,price\nA1,"Oak,1\nA2,"Ash",2\n', "Line 2 has a quotation mark"),
        ('{"sku": "A1", "price": 1}\n{"sku": "A2", "price": }\n', "Line 2 is not valid JSON"),
        ('[{"sku": "A1", "price": 1},]', "comma"),
        ("[" * 100_000, "nested"),
        (b"PK\x03\x04 and no more", "workbook"),
        (b"%PDF-1.7", "--documents"),
        ("sku,price\n" + "a,1\n" * 1_002_000, "1,000,000 rows"),
        (workbook('<row r="999999"><c r="XFD999999"><v>1</v></c></row>', A=[HEADER]), "stray cells"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_cause(content, cause):
    with pytest.raises(InputError, match=rf"^shop\.csv: .*{cause}"):
        catalog(content)


def test_a_workbook_is_measured_unpacked(monkeypatch):
    monkeypatch.setattr("lcbench.sources.tables.workbook.MAX_BYTES", 1_000_000)
    with pytest.raises(InputError, match="1 MB unpacked"):
        catalog(workbook(" " * 2_000_000, Prices=[HEADER, *ROWS]))


_PIECES = [*',;\t"\n\r {}[]:-.\0', "sku", "price", "A1", "007", "1,234", "1e999", "01/02/2024", "€", "null", "sep="]
_NOISE = st.binary(max_size=20) | st.lists(st.sampled_from(_PIECES), max_size=20).map(lambda p: "".join(p).encode())
_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from([*_PIECES, "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["sku", "price", ""]), inner),
    max_leaves=10,
)


@st.composite
def _damaged(draw):
    saved = draw(st.sampled_from(list(SAVED.values())))
    data = saved if isinstance(saved, bytes) else saved.encode()
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(_NOISE) + data[start + draw(st.integers(0, 30)) :]


@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(_NOISE | _damaged() | _JSON.map(json.dumps), st.sampled_from(["shop.csv", "shop.json"]))
def test_any_bytes_give_a_source_or_a_message(content, name):
    with suppress(InputError):
        source = catalog(content, name)
        assert len(everything(source).text.splitlines()) == source.whole
