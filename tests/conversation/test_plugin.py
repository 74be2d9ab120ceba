"""The user's own class as a memory strategy, and the mem0 adapter against the real package."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lcbench.models.embedded.cache import cache_folder
from tests.conftest import answers

NOTES = """
import re
from collections import defaultdict

def words(text):
    return {word[:5] for word in re.findall(r"\\w{4,}", text.lower())}

class Notes:
    def __init__(self):
        self.notes = defaultdict(list)

    def add(self, user, messages, time):
        assert time.year == 2026 and messages[-1]["role"] == "assistant"
        self.notes[user] += [message["content"] for message in messages if message["role"] == "user"]
        return object()

    def search(self, user, query, k, time):
        return sorted(self.notes[user][::-1], key=lambda note: -len(words(note) & words(query)))[:k]

    def forget(self, user):
        self.notes.pop(user, None)

class Hoarder(Notes):
    @property
    def client(self):
        raise RuntimeError("not connected")

    def forget(self, user):
        pass

class Blind(Notes):
    def search(self, user, query, k, time):
        return []

    def dump(self, user):
        return self.notes[user]

    def close(self):
        open("closed", "a").write("x")

class Deaf(Notes):
    dump = Blind.dump

    def add(self, user, messages, time):
        pass

class Broken(Notes):
    def search(self, user, query, k, time):
        raise KeyError("index")

class Partial:
    pass
"""
MEMORY = "memory sim/perfect --trials 1 --messages 0 --out run --strategy"


@pytest.fixture(autouse=True)
def _notes():
    Path("Notes.py").write_text(NOTES)


@pytest.mark.figures
def test_classes_get_the_same_scores_causes_and_erasure_check(lcbench):
    names = [f"python/Notes.py:{name}" for name in ("Notes", "Hoarder", "Blind", "Deaf")]
    result = lcbench(f"{MEMORY} none,{names[0]},python={sys.executable},{','.join(names[1:])} --json")
    found = result.json["runs"][0]["conversation"]
    scores = {score["strategy"].rpartition(":")[2]: score for score in found["strategies"]}
    assert scores["Notes"]["passed"] > scores["none"]["passed"] == scores["Blind"]["passed"]
    assert (set(scores["Blind"]["causes"]), set(scores["Deaf"]["causes"])) == ({"recall"}, {"extraction"})
    assert (scores["Notes"]["upkeep_tokens"], Path("closed").read_text()) == (None, "x")
    kept = [
        {f["statement"] for f in found["audit"] if (f["strategy"], f["problem"]) == (name, "still there")}
        for name in names
    ]
    assert kept[1] > kept[0]
    Path("Notes.py").write_text("raise SystemExit('loaded')")
    assert "not observed" in lcbench("report run").out
    assert "file of python/Notes.py:Notes" in lcbench(f"{MEMORY} {names[0]}", status=2).error


def test_a_class_that_fails_is_not_scored(lcbench):
    assert "KeyError: 'index'" in lcbench(f"{MEMORY} none,python/Notes.py:Broken", status=3).err
    assert {row["strategy"] for row in answers("run")} == {"none"}
    assert "no method add" in lcbench(f"{MEMORY} python/Notes.py:Partial", status=2).error
    lcbench(f"{MEMORY} python/Notes.py:Broken --dry-run")
    Path("Notes.py").write_text(f"{NOTES}\nBroken = Notes")
    assert "Resuming run" in lcbench(f"{MEMORY} none,python/Notes.py:Broken").err


def test_a_class_whose_import_changed_is_not_extended(lcbench):
    Path("Outer.py").write_text("def Lazy():\n    import Notes\n    return Notes.Notes()")
    lcbench(command := f"{MEMORY} python/Outer.py:Lazy")
    assert "Resuming run" in lcbench(command).err
    Path("Notes.py").write_text(f"{NOTES}\nNotes = Deaf")
    assert "Notes.py has changed" in lcbench(command, "--trials", 2, status=2).error


def mem0_python():
    """mem0's dependencies clash with ours, so it gets an environment of its own, once."""
    folder = cache_folder() / "programs" / "mem0-2.2.1"
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (folder / ".installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "mem0ai==2.2.1", "ollama"], check=True)
        (folder / ".installed").touch()
    return python


@pytest.mark.real
def test_the_mem0_adapter(lcbench, ollama):
    def extractor(text):
        said = re.findall(r"user: (\(\d{4}-.*)", text.rpartition("New Messages")[2])
        return json.dumps({"memory": [{"id": str(number), "text": line} for number, line in enumerate(said)]})

    ollama(model=extractor, capabilities=("completion", "embedding"), default_window=65_536)
    adapter = f"python/{Path(__file__).parents[2] / 'examples/mem0_adapter.py'}:Mem0,python={mem0_python()}"
    found = lcbench(f"{MEMORY} none,{adapter} --json").json["runs"][0]["conversation"]
    assert found["strategies"][1]["fact_in_context"] >= 5
    without, with_mem0 = answers("run", key="city")
    assert (without["outcome"], with_mem0["outcome"]) == ("wrong", "correct")
    assert "I live in Trieste" in with_mem0["read"]
    assert not [finding for finding in found["audit"] if finding["user"] != "first"]
