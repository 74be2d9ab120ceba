import csv
import json
import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import tenacity

from lcbench.cli.main import run
from lcbench.runner import retry
from tests.servers.ollama import FakeOllama

# Nothing listens here, so a test that forgets its server can't reach the developer's own.
NOWHERE = "http://127.0.0.1:9"
VENDORS = ("OLLAMA_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OPENAI_", "CLOUD_ML_", "CLAUDE_CODE_USE_")
ADDRESSES = (
    "OLLAMA_HOST",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
    "OPENAI_BASE_URL",
)


@pytest.fixture(autouse=True)
def _apart_from_the_user(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.node.get_closest_marker("live"):
        return
    for name in [name for name in os.environ if name.startswith(VENDORS)]:
        monkeypatch.delenv(name)
    for name in ADDRESSES:
        monkeypatch.setenv(name, NOWHERE)
    monkeypatch.setattr(retry, "_BACK_OFF", tenacity.wait_none())


@pytest.fixture(autouse=True)
def _figures_only_when_asked(request, monkeypatch):
    """Drawing takes longer than most tests do. Mark a test `figures` to get them."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("lcbench.report.figures.write.PLOTS", {})


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        """The one line that a failed command ends with."""
        assert "Traceback" not in self.err
        (line,) = [line for line in self.err.splitlines() if line.startswith("lcbench: ")]
        return line

    def curve(self, task="lookup", series="intact", **more):
        wanted = {"task": task, "series": series, **more}
        (found,) = [curve for curve in self.json["curves"] if wanted.items() <= curve.items()]
        return found


@pytest.fixture
def lcbench(capsys):
    """Run a command line in this process, and check its exit status."""

    def call(line, *more, status=0):
        capsys.readouterr()
        code = run([*line.split(), *map(str, more)])
        result = Result(code, *capsys.readouterr())
        assert status is None or code == status, result.err
        return result

    return call


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def ollama(serve, monkeypatch):
    def start(**behaviour):
        server = serve(FakeOllama(**behaviour))
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        return server

    return start


def answers(folder="runs/fake", **wanted):
    with (Path(folder) / "answers.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if all(row[name] == str(v) for name, v in wanted.items())]


def ledger(folder="runs/fake"):
    return [json.loads(line) for line in (Path(folder) / "requests.jsonl").read_bytes().splitlines()]


def column(rows, name):
    return {row[name] for row in rows}
