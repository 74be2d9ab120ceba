import os

import httpx2
import psutil
import pytest

from lcbench.models.embedded import find_ollama, model_blob, server
from tests.models.embedded.helpers import holder, survivors
from tests.real import MODEL, real_ollama, skip_if_unavailable

pytestmark = pytest.mark.real


def chat(url: str) -> dict:
    request = {
        "model": MODEL,
        "messages": [{"role": "user", "content": "What is the capital of France?"}],
        "options": {"temperature": 0, "num_predict": 10},
        "stream": False,
    }
    return httpx2.post(f"{url}/api/chat", json=request, timeout=120, trust_env=False).json()


@pytest.mark.parametrize("version", ["0.24.0", "0.9.6"])
def test_one_import_serves_both_versions(version):
    with real_ollama(version) as url, httpx2.Client(base_url=url, trust_env=False) as client:
        assert client.get("/api/version").json()["version"] == version
        [listed] = client.get("/api/tags").json()["models"]
        reply = chat(url)
    assert listed["details"]["quantization_level"] == "Q8_0"
    assert "/" not in str(listed)
    assert "Paris" in reply["message"]["content"]
    # Seven tokens of question and nine of chat template.
    assert reply["prompt_eval_count"] == 16
    with model_blob(MODEL).open("rb") as blob:
        assert blob.read(4) == b"GGUF"


@pytest.mark.parametrize(("first", "second"), [("0.9.6", "0.24.0"), ("0.24.0", "0.9.6")])
def test_each_version_imports_for_the_other_and_mends_damage(first, second, monkeypatch, tmp_path):
    with skip_if_unavailable():
        blob, programs = model_blob(MODEL), {version: find_ollama(version) for version in (first, second)}
    monkeypatch.setenv("LCBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(server, "find_ollama", lambda version: programs[version or first])
    monkeypatch.setattr("lcbench.models.embedded.convert.download_as_gguf", lambda repo, folder: blob)
    os.truncate(model_blob(MODEL), 50_000_000)
    digests = set()
    for version in (first, second):
        with real_ollama(version) as url:
            assert "Paris" in chat(url)["message"]["content"]
            digests.add(httpx2.get(f"{url}/api/tags", trust_env=False).json()["models"][0]["digest"])
    assert len(digests) == 1


def test_a_killed_caller_leaves_no_runner():
    with real_ollama("0.24.0"):
        pass
    with holder("0.24.0") as (process, url):
        chat(url)
        family = psutil.Process(process.pid).children(recursive=True)
        assert any("runner" in member.cmdline() for member in family)
        process.kill()
    assert not survivors(family)
