import sys
from pathlib import Path

import pytest

from lcbench.models.embedded import store


@pytest.fixture
def path(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The only folder on PATH, on a machine with an empty cache."""
    if sys.platform == "win32":
        pytest.skip("the stand-in programs are shell scripts")
    monkeypatch.setenv("LCBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("MAMBA_EXE", raising=False)
    monkeypatch.delenv("CONDA_EXE", raising=False)
    return tmp_path / "bin"


@pytest.fixture
def downloads(monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """Stands in for Hugging Face, and lists the repositories asked for."""
    repos = []

    def download(repo: str, folder: Path) -> list[Path]:
        repos.append(repo)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.safetensors").write_text("safetensors")
        return [folder / "model.safetensors"]

    monkeypatch.setattr(store, "download", download)
    return repos
