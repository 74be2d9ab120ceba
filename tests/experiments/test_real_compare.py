"""Server settings and probabilities, on real Ollama and real llama.cpp."""

import json
import shutil
from pathlib import Path

import pytest

from lcbench.models.embedded import model_blob
from tests.conftest import ledger
from tests.models.test_real_compatible import llama_server
from tests.real import MODEL, skip_if_unavailable

pytestmark = pytest.mark.real
# Two short guides are enough to see the probabilities, and too few for a verdict.
SHORT = "--cards 4 --lookups 4 --reply json --out r --json"


@pytest.fixture(autouse=True)
def _two_guides(monkeypatch):
    monkeypatch.setattr("lcbench.experiments.compare.MOST_GUIDES", 2)


def test_a_model_of_the_users_own_gets_a_setting_and_its_store_is_left_alone(lcbench, monkeypatch):
    with skip_if_unavailable():
        store = Path(shutil.copytree(model_blob(MODEL).parents[1], "store"))
    (store / "blobs" / f"sha256-{'0' * 64}").write_text("Ollama would prune this.")
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    monkeypatch.setenv("OLLAMA_MODELS", str(store))
    found = lcbench(f"compare {MODEL} ollama/{MODEL},kv=q4_0 {SHORT}", status=3).json
    assert (found["scoring"], found["answers"]) == ("probability", 8)
    assert found["candidate"]["memory_bytes"] < found["baseline"]["memory_bytes"] - 40e6
    assert {path: path.stat().st_mtime_ns for path in store.rglob("*")} == before


def test_a_setting_that_falls_back_is_refused(lcbench, monkeypatch):
    from lcbench.models.embedded import server

    environment = server.environment
    monkeypatch.setattr(server, "environment", lambda *given: environment(*given) | {"OLLAMA_FLASH_ATTENTION": "0"})
    with skip_if_unavailable():
        model_blob(MODEL)
    assert "kv=q8_0 did not take effect" in lcbench(f"sweep {MODEL},kv=q8_0 --cards 10", status=2).error


def test_llama_cpp_and_ollama_agree_on_split_digits(lcbench):
    with llama_server("-c", "1024") as url:
        found = lcbench(f"compare {MODEL} openai/{MODEL},url={url}/v1 {SHORT}", status=3).json
    assert found["scoring"] == "probability"
    assert 0.02 < found["baseline"]["probability"] < 0.98
    assert abs(found["difference"]) < 0.15
    forced = [record for record in ledger("r/candidate") if record["request"].startswith("forced-")]
    wanted = {key: member["enum"][0] for key, member in forced[0]["prompt"]["schema"]["properties"].items()}
    assert json.loads(forced[0]["reply"]["text"]) == wanted
