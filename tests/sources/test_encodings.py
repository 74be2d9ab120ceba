from pathlib import Path

import pytest

from lcbench.common.errors import InputError
from lcbench.common.files import decode

FILES = Path(__file__).parent / "files"


@pytest.mark.parametrize(
    ("options", "name", "text"),
    [
        ("--cards 2 --guide", "cp1251.csv", "name: Чай"),
        ("--cards 2 --guide", "gbk.csv", "name: 绿茶"),
        ("--cards 2 --field 単価 --guide", "shift-jis.csv", "品番: ZX101 | 単価: 1200 | 名前: 照明"),
        ("--cards 12 --documents", "cp1251.html", "Перед чисткой выключите чайник."),
        ("--cards 12 --documents", "gbk.txt", "清洗水壶之前，请先拔掉电源。"),
    ],
)
def test_legacy_encodings_are_read_and_named(lcbench, options, name, text):
    result = lcbench(f"generate {options}", FILES / name)
    assert text in result.out
    assert f"{name} was read as" in result.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["", "é", "😀", '{"a":"é"}', 'a = "ü"\n', "x ~{ab~} +AGE-", "<meta charset=latin1>é"])
def test_short_unicode(text, encoding, capsys):
    assert decode(text.encode(encoding), Path("a")) == text
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("encoding", "text"), [("iso-8859-1", "£5"), ("iso-8859-2", "ąś"), ("iso-8859-15", "5 €")])
def test_a_page_that_names_its_encoding(encoding, text):
    page = f'<html><meta charset="{encoding}"><p>{text}'
    assert decode(page.encode(encoding), Path("a")) == page


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "cp1252"])
def test_the_only_accent_is_at_the_end(encoding):
    text = "A1,Oak chair,12.5\n" * 20_000 + "A2,Café,5\n"
    assert decode(text.encode(encoding), Path("a")) == text


@pytest.mark.parametrize(
    "data", ["café é".encode()[:-1], "café".encode("utf-16")[:-1], b"\x89PNG\r\n\x1a\n" + bytes(40)]
)
def test_what_cannot_be_decoded_is_refused(data):
    with pytest.raises(InputError, match="a is not text"):
        decode(data, Path("a"))
