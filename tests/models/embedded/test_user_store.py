"""`kv=` on a model of the user's own."""

import hashlib
import shutil
from contextlib import contextmanager

import httpx2
import pytest

from lcbench.common.errors import InputError
from lcbench.models.base import ModelOptions
from lcbench.models.embedded.model import store_with
from lcbench.models.embedded.server import serve
from lcbench.models.registry import open_model
from tests.models.embedded.helpers import WEIGHTS, fake_ollama, snapshot

pytestmark = pytest.mark.slow

KV = ModelOptions(kv="q4_0", flash="on")


@contextmanager
def users_server(path, store, models, version="0.40.0"):
    """A server that has created `models`, a mapping of names to weights."""
    with (
        serve(fake_ollama(path / "ollama", version), store) as url,
        httpx2.Client(base_url=url, trust_env=False) as api,
    ):
        for name, weights in models.items():
            digest = f"sha256:{hashlib.sha256(weights).hexdigest()}"
            api.post(f"/api/blobs/{digest}", content=weights).raise_for_status()
            request = {"model": name, "files": {"a.gguf": digest}, "template": "{{ .Prompt }}"}
            api.post("/api/create", json=request).raise_for_status()
        yield api


def fill(path, store, models, version="0.40.0"):
    with users_server(path, store, models, version) as api:
        return {model["name"]: model["digest"] for model in api.get("/api/tags").json()["models"]}


def run(name):
    with open_model(f"ollama/{name}", KV) as model:
        digest = model.describe().digest
        model.load()
    return digest


@pytest.fixture
def store(tmp_path):
    return tmp_path / "home/.ollama/models"


@pytest.mark.parametrize(("filled_by", "version"), [("0.9.6", "0.9.6"), ("0.9.6", "0.40.0"), ("0.40.0", "0.40.0")])
def test_the_model_runs_and_the_store_is_left_alone(path, store, tmp_path, links, filled_by, version):
    digests = fill(path, store, {"gemma3:4b": WEIGHTS}, filled_by)
    (store / "blobs" / f"sha256:{'0' * 64}").write_text("Ollama would rename and prune this.")
    fake_ollama(path / "ollama", version)
    before = snapshot(store)
    assert run("gemma3:4b") == run("gemma3:4b") == digests["gemma3:4b"]
    assert snapshot(store) == before
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["home"]


def test_only_the_models_own_weights_are_taken_and_copied_last(path, store, links, capfd):
    fill(path, store, {"gemma3:4b": WEIGHTS, "gemma3:1b": WEIGHTS + b"1", "me/gemma3:4b": WEIGHTS + b"2"})
    with store_with("gemma3:4b", KV) as scratch:
        [weights] = [blob for blob in scratch.glob("blobs/*") if blob.stat().st_size >= len(WEIGHTS)]
        assert weights.samefile(store / "blobs" / weights.name) == bool(links)
    assert ("Copying 1 MB" in capfd.readouterr().err) != bool(links)


@pytest.mark.parametrize("version", ["0.24.0", "0.40.0"])
def test_every_way_to_name_a_model(path, store, version):
    names = ["tiny:latest", "me/tiny:latest", "hf.co/Me/Tiny-GGUF:Q4_K_M", "registry.test:5000/me/tiny:latest"]
    digests = fill(path, store, {name: WEIGHTS + name.encode() for name in names}, version)
    for given, name in zip(["Tiny", "me/tiny", names[2].lower(), "registry.test:5000/me/tiny"], names, strict=True):
        assert run(given) == digests[name]
    with store_with("registry.ollama.ai/library/tiny", KV) as scratch:
        assert len(list(scratch.glob("manifests*/*/library/tiny/latest"))) == 1


def test_a_list_of_manifests_beside_an_older_manifest(path, store, links):
    older = fill(path, store, {"gemma3:4b": WEIGHTS}, "0.24.0")["gemma3:4b"]
    with users_server(path, store, {}) as api:
        api.post("/api/chat", json={"model": "gemma3:4b"}).raise_for_status()
    converted = fill(path, store, {})["gemma3:4b"]
    assert run("gemma3:4b") == converted != older
    fake_ollama(path / "ollama", "0.24.0")
    assert run("gemma3:4b") == older


def test_the_desktop_apps_folder_wins_over_a_stale_default(path, store, tmp_path, monkeypatch):
    stale = fill(path, store, {"gemma3:4b": WEIGHTS + b"stale"})["gemma3:4b"]
    with users_server(path, tmp_path / "My Models é", {"gemma3:4b": WEIGHTS}) as api:
        monkeypatch.setenv("OLLAMA_HOST", str(api.base_url))
        assert run("gemma3:4b") == api.get("/api/tags").json()["models"][0]["digest"] != stale


def test_a_server_whose_folder_is_out_of_reach(path, store, tmp_path, monkeypatch):
    """Its path is another machine's or a container's. A folder here will do only if it has the same weights."""
    other = fill(path, tmp_path / "mounted", {"gemma3:4b": WEIGHTS})["gemma3:4b"]
    fill(path, store, {"gemma3:4b": WEIGHTS + b"stale"})
    with users_server(path, tmp_path / "container", {"gemma3:4b": WEIGHTS}) as api:
        monkeypatch.setenv("OLLAMA_HOST", str(api.base_url))
        glob = type(store).glob
        monkeypatch.setattr(type(store), "glob", lambda at, what: [] if at.name == "container" else glob(at, what))
        with pytest.raises(InputError, match=r"Can't read gemma3:4b in .*container\. Set OLLAMA_MODELS"):
            run("gemma3:4b")
        monkeypatch.setenv("OLLAMA_MODELS", f'"{tmp_path / "mounted"}"')
        assert run("gemma3:4b") == other


def test_the_linux_services_folder_beside_an_empty_one(path, store, tmp_path):
    (store / "manifests").mkdir(parents=True)
    digests = fill(path, tmp_path / "service", {"gemma3:4b": WEIGHTS})
    assert run("gemma3:4b") == digests["gemma3:4b"]


def test_another_models_dangling_link_does_no_harm(path, store):
    digests = fill(path, store, {"gemma3:4b": WEIGHTS, "pruned:latest": WEIGHTS + b"1"})
    next(store.glob("manifests-v2/*/*/pruned/latest")).resolve().unlink()
    assert run("gemma3:4b") == digests["gemma3:4b"]
    with pytest.raises(InputError, match="ollama pull pruned"):
        run("pruned")


def test_a_full_disk(path, store, monkeypatch):
    def full(*args):
        raise OSError(28, "No space left on device")

    fill(path, store, {"gemma3:4b": WEIGHTS})
    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(InputError, match=r"No space left.*Set LCBENCH_CACHE"):
        run("gemma3:4b")
