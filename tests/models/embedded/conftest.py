import os
import sys
from pathlib import Path

import pytest

from tests.models.embedded.helpers import WEIGHTS


@pytest.fixture
def path(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The only folder on PATH, on a machine with an empty cache."""
    if sys.platform == "win32":
        pytest.skip("the stand-in programs are shell scripts")
    monkeypatch.setenv("LCBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr("lcbench.models.embedded.model.LINUX_SERVICE_STORE", tmp_path / "service")
    monkeypatch.delenv("MAMBA_EXE", raising=False)
    monkeypatch.delenv("CONDA_EXE", raising=False)
    return tmp_path / "bin"


@pytest.fixture
def downloads(monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """Stands in for Hugging Face and the conversion, and lists the repositories asked for."""
    repos = []

    def download(repo: str, folder: Path) -> Path:
        repos.append(repo)
        (folder / "model.safetensors").write_text("safetensors")
        (folder / "model.gguf").write_bytes(WEIGHTS)
        return folder / "model.gguf"

    monkeypatch.setattr("lcbench.models.embedded.convert.download_as_gguf", download)
    return repos


@pytest.fixture(params=["symlink link", "link", ""], ids=["any link", "hard links only", "no links"])
def links(request, monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """The kinds of link that lcbench and the fake Ollama may make."""

    def refuse(*args, **kwargs):
        raise OSError("A required privilege is not held by the client")

    for kind in {"symlink", "link"} - set(request.param.split()):
        monkeypatch.setattr(os, kind, refuse)
    monkeypatch.setenv("FAKE_LINKS", request.param)
    return request.param.split()
