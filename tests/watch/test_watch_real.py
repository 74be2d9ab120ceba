"""Real servers behind `watch`, called by the real `ollama`, `openai` and `anthropic` clients."""

import gguf
import httpx2
import ollama
import openai
import pytest
from gguf.scripts.gguf_new_metadata import MetadataDetails, copy_with_new_metadata

from benchmarks.agents import messages, on_llama_cpp, scores
from benchmarks.watch import WINDOW, accuracy, real_verdicts, watching
from lcbench.models.embedded import model_blob
from lcbench.models.embedded.programs import find_ollama
from lcbench.models.embedded.server import serve
from tests.real import MODEL, real_ollama, skip_if_unavailable

pytestmark = pytest.mark.real


def test_every_verdict_is_right():
    with real_ollama("0.24.0", {"OLLAMA_CONTEXT_LENGTH": str(WINDOW)}) as url:
        results = real_verdicts(url)
    figures = accuracy(results)
    print(*figures, sep="\n")
    assert [(report, truth, size) for report, truth, size in results if report["delivery"] != truth] == []
    assert not [figure for figure in figures if figure.missed]


def test_an_agents_cache_breaks_are_named():
    """llama.cpp counts its cached tokens, so nothing here depends on timings."""
    assert [figure for figure in scores("llama.cpp", on_llama_cpp([messages])) if figure.missed] == []


@pytest.fixture
def embedder(tmp_path):
    """Ollama takes any model that says how to pool its tokens for an embedder."""
    with skip_if_unavailable():
        reader, program = gguf.GGUFReader(model_blob(MODEL)), find_ollama("0.24.0")
    pooling = {"llama.pooling_type": MetadataDetails(gguf.GGUFValueType.UINT32, 1)}
    copy_with_new_metadata(reader, gguf.GGUFWriter(tmp_path / "model.gguf", "llama"), pooling, [])
    with serve(program, tmp_path / "models", {"OLLAMA_CONTEXT_LENGTH": str(WINDOW)}) as url:
        client = ollama.Client(url, trust_env=False)
        client.create("embedder", files={"model.gguf": client.create_blob(tmp_path / "model.gguf")})
        yield url


def test_an_embedding_of_part_of_a_text_is_cut(embedder):
    short, long = "a few words " * 60, "a few words " * 100
    with watching(embedder) as watch:
        vectors = ollama.Client(watch.url, trust_env=False).embed("embedder", [short, long, f"{long} more"]).embeddings
        compatible = openai.OpenAI(
            base_url=f"{watch.url}/v1", api_key="dummy", http_client=httpx2.Client(trust_env=False)
        )
        for text in (short, long):
            compatible.embeddings.create(model="embedder", input=text)
    assert vectors[1] == pytest.approx(vectors[2], abs=1e-3)  # The last word was never read.
    assert [request["delivery"] for request in watch.report["requests"]] == ["cut", "whole", "cut"]
    assert "chunks 2, 3 of 3" in str(watch.report["requests"][0]["lost"])
