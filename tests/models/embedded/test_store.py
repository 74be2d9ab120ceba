from concurrent.futures import ThreadPoolExecutor

import pytest

from lcbench.errors import InputError
from lcbench.models.embedded import MODELS, Unavailable, model_blob
from tests.models.embedded.helpers import fake_installer, fake_ollama
from tests.real import MODEL


def test_imports_once_and_keeps_only_the_model(path, downloads, tmp_path, capfd):
    fake_ollama(path / "ollama")
    with ThreadPoolExecutor() as pool:
        [blob] = set(pool.map(model_blob, [MODEL] * 3))
    assert blob.read_text() == "GGUF Paris"
    assert downloads == [MODELS[MODEL]]
    kept = [file for file in (tmp_path / "cache").rglob("*") if file.is_file()]
    assert not [file for file in kept if file.read_text() == "safetensors"]
    assert capfd.readouterr().out == ""


def test_a_damaged_model_is_imported_again(path, downloads):
    fake_ollama(path / "ollama")
    model_blob(MODEL).write_text("GG")
    assert model_blob(MODEL).read_text() == "GGUF Paris"


def test_a_bad_import_is_not_kept(path, downloads):
    fake_ollama(path / "ollama", answer="666")
    with pytest.raises(InputError, match=r"nonsense.*update Ollama"):
        model_blob(MODEL)
    fake_ollama(path / "ollama")
    assert model_blob(MODEL).read_text() == "GGUF Paris"


def test_the_tested_ollama_imports_when_the_one_on_path_cannot(path, downloads, tmp_path):
    fake_ollama(path / "ollama", answer="666")
    fake_installer(path / "micromamba", fake_ollama(tmp_path / "tested"))
    assert model_blob(MODEL).read_text() == "GGUF Paris"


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
