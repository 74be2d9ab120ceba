import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lcbench.common.errors import InputError
from lcbench.models.base import ModelOptions
from lcbench.models.embedded import MODELS, Unavailable, model_blob
from lcbench.models.embedded.cache import scratch_folder
from lcbench.models.registry import open_model
from tests.models.embedded.helpers import VERSIONS, WEIGHTS, fake_installer, fake_ollama, snapshot
from tests.real import MODEL

pytestmark = pytest.mark.slow


def digest(_=None):
    with open_model(MODEL, ModelOptions()) as model:
        return model.describe().digest


@pytest.mark.parametrize("version", VERSIONS)
def test_imports_once_and_keeps_only_the_model(path, downloads, tmp_path, capfd, version):
    fake_ollama(path / "ollama", version)
    with ThreadPoolExecutor() as pool:
        [first] = set(pool.map(digest, range(3)))
    assert first
    assert digest() == first
    assert model_blob(MODEL).read_bytes().startswith(WEIGHTS)
    assert downloads == [MODELS[MODEL]]
    assert sorted(path.name for path in (tmp_path / "cache").iterdir()) == ["home", "models"]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(("first", "second"), [("0.9.6", "0.40.0"), ("0.40.0", "0.9.6"), ("0.40.0", "0.33.0")])
def test_another_version_needs_no_download_and_changes_no_digest(path, downloads, first, second):
    digests = []
    for version in (first, second) * 2:
        fake_ollama(path / "ollama", version)
        digests.append(digest())
    assert all(digests)
    assert digests[:2] == digests[2:]
    assert len(downloads) == 1


def test_the_newest_version_with_any_right_to_link(path, downloads, links):
    fake_ollama(path / "ollama", "0.40.0")
    with open_model(MODEL, ModelOptions(kv="q8_0", flash="on")) as model:
        assert model.describe().server_version == "0.40.0"
        model.load()


@pytest.mark.parametrize("version", ["0.24.0", "0.40.0"])
def test_the_last_releases_cache_is_used_as_it_is(path, downloads, tmp_path, version):
    fake_ollama(path / "ollama")
    before = digest()
    (tmp_path / "cache/models" / MODEL / "lcbench-weights.digest").unlink()
    fake_ollama(path / "ollama", version)
    assert (digest(), len(downloads)) == (before, 1)


@pytest.mark.parametrize("version", ["0.24.0", "0.40.0"])
@pytest.mark.parametrize("damage", ["cut weights", "no weights", "no blobs", "empty manifest"])
def test_a_damaged_model_is_imported_again(path, downloads, version, damage):
    fake_ollama(path / "ollama", version)
    blob, before = model_blob(MODEL), digest()
    if damage == "cut weights":
        os.truncate(blob, 900_000)
    elif damage == "empty manifest":
        manifest = next(blob.parents[1].glob("manifests*/*/*/*/*"))
        manifest.unlink()
        manifest.touch()
    else:
        for file in [blob] if damage == "no weights" else list(blob.parent.iterdir()):
            file.unlink()
    assert (model_blob(MODEL).read_bytes(), digest()) == (WEIGHTS, before)


def test_a_refused_import_says_why(path, monkeypatch):
    fake_ollama(path / "ollama")
    monkeypatch.setattr("lcbench.models.embedded.convert.download_as_gguf", lambda repo, folder: path / "ollama")
    with pytest.raises(InputError, match=r"could not import.*not in GGUF format.*update Ollama"):
        model_blob(MODEL)


def test_the_users_own_files_in_the_cache_are_kept(path, downloads, tmp_path):
    fake_installer(path / "micromamba", fake_ollama(tmp_path / "ollama"))
    cache = tmp_path / "cache"
    for name in (
        f"models/{MODEL}/model.safetensors",
        f"models/{MODEL}/blobs/notes.txt",
        f"models/{MODEL}.partial/download/mine.incomplete",
        f"models/{MODEL}.lock",
        "programs/ollama-0.24.0-cpu/bin/ollama",
        "programs/ollama-0.24.0-cpu.lock",
        "lcbench-scratch-notes/idea.md",
        "home/diary.txt",
    ):
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_text("mine")
    before = {file: state for file, state in snapshot(cache).items() if file.is_file()}
    model_blob(MODEL).write_text("damaged")
    assert model_blob(MODEL).read_bytes() == WEIGHTS
    assert before.items() <= snapshot(cache).items()


def test_a_killed_runs_scratch_is_deleted_and_a_live_ones_is_not(path, tmp_path):
    killed = "import os, lcbench.models.embedded.cache as c\nwith c.scratch_folder(): os._exit(0)"
    with scratch_folder() as live:
        subprocess.run([sys.executable, "-c", killed], check=True)
        [left] = {folder for folder in live.parent.iterdir() if folder.is_dir()} - {live}
        with scratch_folder():
            assert (left.exists(), live.exists()) == (False, True)
    assert not list((tmp_path / "cache").iterdir())


def test_no_network(path, monkeypatch):
    def refuse(*args, **kwargs):
        raise ConnectionError("no route\nto host")

    fake_ollama(path / "ollama")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(Unavailable, match=r"no route to host.*huggingface\.co can be reached"):
        model_blob(MODEL)


def test_unknown_model(path):
    with pytest.raises(InputError, match=r"Choose from granite-4\.0-350m, smollm2-135m"):
        model_blob("smollm2")
