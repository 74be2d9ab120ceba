"""Real Ollama, old and new, with two families of small models. Small windows keep it quick."""

import pytest

from lcbench.models.embedded import model_blob
from tests.conftest import answers, column, ledger
from tests.real import MODEL, real_ollama, skip_if_unavailable

pytestmark = pytest.mark.real
WINDOW = 512


@pytest.fixture(scope="class", params=["0.24.0", "0.9.6"])
def server(request):
    with real_ollama(request.param, {"OLLAMA_CONTEXT_LENGTH": str(WINDOW)}) as url:
        yield url


class TestBothVersions:
    @pytest.fixture(autouse=True)
    def _use(self, server, monkeypatch):
        monkeypatch.setenv("OLLAMA_HOST", server)

    def test_a_clean_run(self, lcbench):
        result = lcbench(f"sweep ollama/{MODEL} --reply json --cards 12 --lookups 3 --trials 1 --out run --json")
        assert result.curve()["advertised_tokens"] == 8192
        assert column(answers("run"), "delivery") == {"whole"}
        assert column(answers("run"), "outcome") <= {"correct", "wrong", "abstained"}
        for record in ledger("run"):
            assert record["reply"]["usage"]["input"] > WINDOW
            assert record["evidence"]["sent"]["tokens"] == pytest.approx(record["reply"]["usage"]["input"], rel=0.1)

    def test_a_cut(self, lcbench):
        result = lcbench(
            f"sweep ollama/{MODEL} --reply json --cards 4,30 --tasks count --trials 1 --num-ctx server --out run"
        )
        assert [(row["cards"], row["delivery"]) for row in answers("run")] == [("4", "whole"), ("30", "cut")]
        assert f"kept {WINDOW}" in result.out

    def test_a_shift(self, lcbench):
        lcbench(
            f"sweep ollama/{MODEL} --reply json --cards 8 --lookups 8 --tasks lookup --trials 1 "
            f"--num-ctx {WINDOW} --out run"
        )
        usage = ledger("run")[0]["reply"]["usage"]
        assert usage["input"] < WINDOW < usage["input"] + usage["output"]
        assert column(answers("run"), "delivery") == {"shifted"}


def test_an_embedded_model_is_named_like_any_other(lcbench):
    with skip_if_unavailable():
        model_blob(MODEL)
    lcbench(f"sweep {MODEL} --reply json --cards 3 --tasks count --trials 1")
    assert column(answers(f"runs/{MODEL}"), "delivery") == {"whole"}


@pytest.mark.parametrize(("model", "least"), [("granite-4.0-350m", 7), ("smollm2-360m", 4)])
def test_both_families_read_a_short_guide_when_asked_fairly(lcbench, model, least):
    with skip_if_unavailable():
        model_blob(model)
    lcbench(f"sweep {model} --cards 10 --tasks lookup --trials 1 --ask separately --reply plain --out run")
    assert column(answers("run"), "delivery") == {"whole"}
    assert len(answers("run", outcome="correct")) >= least
