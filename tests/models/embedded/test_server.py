import os
import signal
from pathlib import Path

import httpx2
import psutil
import pytest

from lcbench.common.errors import InputError
from lcbench.models.embedded import model_blob, private_ollama, server
from tests.models.embedded.helpers import fake_ollama, holder, script, survivors
from tests.real import MODEL

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def imported(path, downloads):
    fake_ollama(path / "ollama")
    model_blob(MODEL)


def test_the_users_settings_stay_out(monkeypatch, tmp_path):
    for name in ("HOST", "MODELS", "NUM_PARALLEL", "KV_CACHE_TYPE", "CONTEXT_LENGTH"):
        monkeypatch.setenv(f"OLLAMA_{name}", "512")
    with private_ollama(MODEL, env={"OLLAMA_KEEP_ALIVE": "1h"}) as url:
        seen = httpx2.get(url, trust_env=False).json()
    assert [name for name in seen if seen[name] == "512" and "OLLAMA" in name] == ["OLLAMA_CONTEXT_LENGTH"]
    assert (seen["OLLAMA_KEEP_ALIVE"], seen["OLLAMA_NO_CLOUD"]) == ("1h", "1")
    assert all(Path(seen[name]).is_relative_to(tmp_path / "cache") for name in ("HOME", "OLLAMA_MODELS"))


@pytest.mark.parametrize("ending", ["return", "SIGINT", "SIGTERM", "SIGKILL"])
def test_nothing_outlives_the_caller(ending):
    with holder() as (process, _):
        family = psutil.Process(process.pid).children(recursive=True)
        assert len(family) == 3
        assert all(os.getpgid(member.pid) != process.pid for member in family), "Ctrl-C would reach it"
        if ending != "return":
            os.killpg(process.pid, signal.Signals[ending])
    assert not survivors(family)


def test_a_server_that_exits_says_why(path):
    script(path / "ollama", "echo 'Error: missing library' >&2; exit 1")
    with pytest.raises(InputError, match=r"missing library.*Reinstall"), private_ollama(MODEL):
        pass


def test_a_server_that_never_listens_is_given_up(path, monkeypatch):
    monkeypatch.setattr(server, "START_SECONDS", 0.1)
    script(path / "ollama", "exec sleep 60")
    with pytest.raises(InputError, match="not listening"), private_ollama(MODEL):
        pass
