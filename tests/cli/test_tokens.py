from pathlib import Path

import pytest

from tests.real import Unavailable, skip_if_unavailable
from tests.servers.reader import tokenize


@pytest.mark.real
def test_real_vocabularies(lcbench):
    Path("text.txt").write_text("Hello world, this is a test.")
    command = "tokens text.txt --tiktoken gpt2 --sentencepiece hf:google-t5/t5-small/spiece.model --json"
    result = lcbench(command, status=None)
    with skip_if_unavailable():
        if "Can't download" in result.err:
            raise Unavailable(result.error)
    assert [row["tokens"] for row in result.json["counts"]] == [8, 9]


def test_a_vocabulary_that_cannot_be_had_spoils_only_its_row(lcbench, ollama, monkeypatch):
    def offline(name):
        raise ConnectionError

    monkeypatch.setattr("tiktoken.get_encoding", offline)
    ollama()
    result = lcbench("tokens fake --cards 300 --tiktoken o200k_base --json", status=2)
    assert "TIKTOKEN_CACHE_DIR" in result.error
    with_template = len(tokenize(lcbench("generate --cards 300").out.strip())) + 6
    assert [row["tokens"] for row in result.json["counts"]] == [None, with_template]


def test_a_count_that_was_cut_is_not_shown(lcbench, ollama):
    ollama(advertised=4096, obeys_fields=False)
    assert "no count of the whole text" in lcbench("tokens fake --cards 105", status=2).error


def test_a_file_that_is_no_vocabulary(lcbench):
    Path("tokenizer.model").write_text("not one")
    assert "not a sentencepiece model" in lcbench("tokens --cards 5 --sentencepiece tokenizer.model", status=2).error
