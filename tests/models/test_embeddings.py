import socket
import sys
import time

import numpy as np
import pytest

from lcbench.common.errors import InputError
from lcbench.models import minilm
from lcbench.models.base import Call, IncompleteReply, ModelOptions, OutOfMemory, Prompt, RateLimited, Transient, Usage
from lcbench.models.embedded import Unavailable
from lcbench.models.registry import assumed_info, open_model, split_name
from tests.real import skip_if_unavailable
from tests.servers.loopback import Sent

ASK_ONLY = ModelOptions()


@pytest.fixture
def embedder(ollama, serve):
    def start(**behaviour):
        server = ollama(**{"capabilities": ("embedding",), **behaviour})
        return server, serve(open_model("fake", ASK_ONLY))

    return start


@pytest.fixture
def local(serve):
    return serve(open_model("minilm", ModelOptions()))


@pytest.fixture(scope="module")
def real():
    with open_model("minilm", ModelOptions()) as model:
        with skip_if_unavailable():
            model.embed(["Hello"])
        yield model


def test_ollama_embeds_in_order(embedder):
    server, model = embedder()
    assert model.describe().billing == "free"
    vectors, usage = model.embed(["word " * count for count in range(1, 71)])
    assert [sum(vector) for vector in vectors] == list(range(1, 71))
    assert usage == Usage(sum(range(71)), 0)
    assert [seen.body["truncate"] for seen in server.seen if seen.path == "/api/embed"] == [True]


def test_ollama_may_give_no_count(embedder):
    assert embedder(counts="missing")[1].embed(["a"])[1] == Usage()


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [({"installed": False}, "ollama pull fake"), ({"capabilities": ("completion",)}, "gives no embeddings")],
)
def test_ollama_says_what_to_do_about_the_wrong_model(embedder, behaviour, message):
    with pytest.raises(InputError, match=message):
        embedder(**behaviour)[1].embed(["a"])


def test_ollama_failures_are_told_apart(embedder):
    malformed = (None, [[1]], [[1], [1, 2]], [[], []], [[1], ["1"]], [[1], [float("nan")]], [1, 2])
    cases = [
        (Sent({"error": "slow down"}, 429), RateLimited),
        (Sent({"error": "busy"}, 503), Transient),
        (Sent({"error": "out of memory"}, 500), OutOfMemory),
        *(({"embeddings": vectors}, IncompleteReply) for vectors in malformed),
    ]
    _, model = embedder(fault=lambda number: cases[number - 1][0])
    for _, kind in cases:
        with pytest.raises(kind) as raised:
            model.embed(["a", "b"])
        assert raised.type is kind


def test_minilm_needs_its_extra_only_to_embed(local, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert assumed_info("minilm", ModelOptions()).billing == "free"
    assert split_name("all-minilm")[0] == "ollama"
    assert local.describe().billing == "free"
    with pytest.raises(InputError, match="only embeddings"):
        local.send(Prompt("Hello"), Call(1))
    with pytest.raises(InputError, match=r'pip install "\.\[memory\]"'):
        local.embed(["a"])


def test_minilm_reports_a_failed_download(local, monkeypatch, capsys):
    def offline(*_, **__):
        raise ConnectionError("no route\nto host")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(Unavailable, match="no route to host"):
        local.embed(["a"])
    assert capsys.readouterr().out == ""


def test_minilm_reports_a_damaged_cache(local, monkeypatch, tmp_path):
    (tmp_path / "damaged").write_text("{")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: str(tmp_path / "damaged"))
    with pytest.raises(InputError, match="Can't load minilm"):
        local.embed(["a"])


@pytest.mark.real
def test_minilm_finds_a_reworded_fact(real):
    facts = ["I am allergic to peanuts.", "My daughter plays the cello.", "I moved to Nantes last spring."]
    questions = ["Which food must I avoid?", "What instrument does my child practise?", "Which city do I live in?"]
    vectors = np.array(real.embed(facts + questions)[0])
    assert vectors.shape == (6, 384)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert list((vectors[3:] @ vectors[:3].T).argmax(axis=1)) == [0, 1, 2]


@pytest.mark.real
def test_minilm_gives_the_same_vector_alone_or_in_a_batch(real):
    texts = ["", "\ud800", *(f"{number} " + "tea " * (number * 7 % 11) for number in range(minilm.BATCH))]
    assert np.allclose(real.embed(texts)[0], [real.embed([text])[0][0] for text in texts], atol=1e-5)


@pytest.mark.real
def test_minilm_reads_256_tokens(real):
    (whole, longer, other), usage = real.embed(["tea " * 254, "tea " * 254 + "car " * 900, "tea " * 253 + "car"])
    assert usage == Usage(3 * 256, 0)
    assert np.allclose(whole, longer, atol=1e-5)
    assert not np.allclose(whole, other, atol=1e-5)


@pytest.mark.real
def test_minilm_once_cached_is_offline_silent_and_idle(real, local, monkeypatch, capfd):
    reached = []
    monkeypatch.setattr(socket.socket, "connect", lambda *call: reached.append(call))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *call, **_: reached.append(call))
    local.embed(["Hello"])
    assert (reached, *capfd.readouterr()) == ([], "", "")
    started = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - started < 0.05
