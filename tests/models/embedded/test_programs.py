import pytest

from lcbench.common.errors import InputError
from lcbench.models.embedded import Unavailable, find_ollama, find_program
from tests.models.embedded.helpers import fake_installer, script
from tests.real import real_ollama


@pytest.fixture
def program(tmp_path):
    return script(tmp_path / "program", "true")


def test_ollama_on_path_is_used_unless_a_version_is_named(path, program):
    own = script(path / "ollama", "true")
    calls = fake_installer(path / "micromamba", program)
    assert find_ollama() == own
    assert not calls.exists()
    assert find_ollama("0.9.6") != own


@pytest.mark.parametrize("installer", ["micromamba", "mamba", "conda"])
def test_installs_once_and_from_conda_forge_only(path, program, installer):
    calls = fake_installer(path / installer, program)
    assert find_ollama() == find_ollama("0.24.0") == find_program("ollama", "ollama", "0.24.0=cpu*")
    [call] = calls.read_text().splitlines()
    assert call.endswith("--override-channels --channel conda-forge ollama=0.24.0=cpu*")


def test_half_an_install_is_reported_then_redone(path, program, tmp_path):
    calls = fake_installer(path / "mamba", program)
    with (path / "mamba").open("a") as file:
        file.write("echo 'error: no route'; echo bye; exit 1")
    with pytest.raises(Unavailable, match=r"mamba: error: no route.*conda-forge can be reached"):
        find_ollama()
    assert not list(tmp_path.glob("cache/programs/ollama*"))
    fake_installer(path / "mamba", program)
    assert find_ollama().is_file()
    assert len(calls.read_text().splitlines()) == 2


def test_an_install_by_the_last_release_is_used(path, tmp_path):
    prefix = tmp_path / "cache/programs/ollama-0.24.0-cpu"
    program = script(prefix / "bin/ollama", "true")
    (prefix / ".installed").touch()
    assert find_ollama() == program
    with pytest.raises(Unavailable):
        find_program("ollama", "ollama", "0.24")


def test_a_deleted_program_is_installed_again(path, program):
    fake_installer(path / "mamba", program)
    find_ollama().unlink()
    assert find_ollama().is_file()


def test_a_broken_installer_gives_way_to_the_next(path, program):
    script(path / "mamba", "exit 1")
    fake_installer(path / "conda", program)
    assert find_ollama().is_file()


def test_without_an_installer_says_how_to_get_ollama(path):
    with pytest.raises(Unavailable, match=r"micromamba, mamba and conda.*ollama\.com/download"):
        find_ollama()


def test_bad_version(path):
    with pytest.raises(InputError, match="not an Ollama version"):
        find_ollama("../latest")


def test_unusable_cache(path, program, monkeypatch):
    monkeypatch.setenv("LCBENCH_CACHE", str(program))
    with pytest.raises(InputError, match="Set LCBENCH_CACHE"):
        find_ollama()


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_real_tests_skip_without_ollama_except_in_ci(path, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match="micromamba"), real_ollama("0.24.0"):
        pass
