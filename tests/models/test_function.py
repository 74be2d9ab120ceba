"""The user's own function as the model."""

import asyncio
import importlib
import os
import sys
import threading
import venv
from functools import partial
from pathlib import Path

import psutil
import pytest

import lcbench as package
from lcbench.common.errors import Incomplete
from lcbench.models.base import Call, ModelOptions, Prompt
from lcbench.models.registry import open_model, split_name
from tests.conftest import answers, column

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
SWEEP = "sweep python/Mine.py:answer --cards 10 --tasks lookup --trials 1 --out run"
FINDS = """
import re

def find(documents, question):
    key = re.search(r"LF-\\d+", question)[0]
    return next((re.search(r"Warranty: \\d+ months", text)[0] for text in documents if key in text), "I don't know.")
"""


def pipeline(body, top=""):
    Path("Mine.py").write_text(f"{FINDS}\n{top}\n{body}\n")


def find(documents, question, first=None):
    names = {}
    exec(FINDS, names)
    return names["find"](documents[:first], question)


def test_it_gets_each_card_and_one_question_and_nothing_else(lcbench):
    pipeline(
        "def answer(documents, question):\n"
        "    print('{\"value\": 1}'); os.write(1, b'junk'); assert not sys.stdin.read()\n"
        "    open('calls', 'a').write(f'{len(documents)} {documents[0][:10]}\\n')\n"
        "    return find(documents[:20], question)",
        "import os, sys\nprint('loading')",
    )
    result = lcbench(SWEEP, "--cards", "20,40", "--json")
    assert Path("calls").read_text().splitlines() == ["20 Product LF"] * 10 + ["40 Product LF"] * 10
    assert [point["accuracy"] for point in result.curve()["points"]] == [1, 0.5]
    assert (result.curve()["effective"]["limited_by"], result.json["cost_usd"]) == ("recall", None)
    out = lcbench("report run").out
    assert "Delivery is not observed" in out
    assert "Cost: not observed" in out


def test_an_async_function_under_an_interpreter_without_lcbench(lcbench):
    venv.create("env")
    Path("sibling.py").write_text("")
    top = "import importlib.util, sibling\nassert not importlib.util.find_spec('lcbench')"
    pipeline("async def answer(documents, question):\n    return find(documents, question)", top)
    python = "env/Scripts/python" if sys.platform == "win32" else "env/bin/python"
    lcbench(SWEEP.replace(":answer", f":answer,python={python}"), "--concurrency", 3)
    assert column(answers("run"), "outcome") == {"correct"}


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("return 1 / 0", "ZeroDivisionError"),
        ("return 12", "must return a string"),
        ("os._exit(7)", "with status 7"),
        ("subprocess.run([sys.executable, '-c', 'import time; time.sleep(600)'])", "within 0.3 s"),
    ],
)
def test_a_fault_is_no_miss_and_leaves_no_process(lcbench, fault, said):
    pipeline(f"def answer(documents, question):\n    {fault}", "import os, subprocess, sys")
    before = psutil.Process().children(recursive=True)
    result = lcbench(SWEEP, "--lookups", 1, "--timeout", 0.3 if "within" in said else 60, status=3)
    assert said in result.err.splitlines()[-1]
    assert ('Mine.py", line 10, in answer' in result.err, "host.py" in result.err) == ("Zero" in said, False)
    assert column(answers("run"), "outcome") == {"unscored"}
    assert psutil.Process().children(recursive=True) == before


def test_a_changed_file_is_another_deployment_and_no_folder_loads_code(lcbench):
    pipeline("answer = find", "open('loaded', 'a').write('x')")
    lcbench(SWEEP)
    for command in ("report run", "show run", f"{SWEEP} --dry-run"):
        lcbench(command)
    assert Path("loaded").read_text() == "x"
    pipeline("answer = find  # again")
    assert "model digest" in lcbench(SWEEP, status=2).error


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (("Mine", "Other"), "Can't read Other.py"),
        ((":answer", ":missing"), "no attribute 'missing'"),
        ((":answer", ":answer,python=no/such"), "not a program"),
        (("--trials", "--ask together --trials"), "one question a call"),
    ],
)
def test_bad_input(lcbench, change, said):
    pipeline("answer = find")
    assert said in lcbench(SWEEP.replace(*change), status=2).err.splitlines()[-1]


def test_other_names_stay_ollamas():
    assert split_name("python/coder:7b") == ("ollama", "python/coder:7b")


def test_limit_and_compare(lcbench):
    pipeline("answer = find\ndef short(documents, question):\n    return find(documents[:30], question)")
    assert 25 <= lcbench("limit python/Mine.py:short --max-cards 80 --json").curve()["effective"]["cards"] <= 32
    lcbench("compare sim/perfect python/Mine.py:short --cards 60", status=1)


def test_the_example_on_a_catalog(lcbench, ollama):
    ollama(model=lambda text: text.partition("price: ")[2].split()[0])
    lcbench(
        f"sweep python/{EXAMPLES / 'pipeline.py'}:answer --cards 40 --trials 1 --out run --guide",
        EXAMPLES / "catalog.csv",
    )
    assert column(answers("run"), "outcome") == {"correct"}


def test_another_interpreter_is_another_deployment(lcbench):
    pipeline(
        "def answer(documents, question): return '99 months' if os.environ.get('BAD') else find(documents, question)",
        "import os",
    )
    Path("other").write_text(f'#!/bin/sh\nBAD=1 exec {sys.executable} "$@"\n')
    Path("other").chmod(0o755)
    both = "python/Mine.py:answer python/Mine.py:answer,python=./other"
    curves = lcbench(f"sweep {both} --cards 10 --tasks lookup --trials 1 --json").json["curves"]
    assert [curve["points"][0]["accuracy"] for curve in curves] == [1, 0]


def test_a_function_from_python_resumes_only_in_a_named_folder():
    calls = []

    def sweep(first, **options):
        def answer(documents, question):
            calls.append(question)
            return find(documents, question, first)

        return package.sweep(answer, cards=20, tasks="lookup", trials=1, **options)

    assert [sweep(first).answers.outcome.eq("correct").mean() for first in (20, 20, 10)] == [1, 1, 0.5]
    assert len(calls) == 30
    sweep(20, out="kept")
    sweep(20, out="kept")
    assert len(calls) == 40
    with pytest.raises(package.LcbenchError, match="holds another run"):
        sweep(10, out="kept")
    assert package.sweep(partial(find, first=2), cards=20, tasks="lookup").answers.outcome.eq("correct").mean() == 0.1


def test_an_async_function_from_inside_a_running_loop():
    async def answer(documents, question):
        await asyncio.sleep(0)
        return find(documents, question)

    async def notebook():
        return package.sweep(answer, cards=10, tasks="lookup", trials=1)

    assert set(asyncio.run(notebook()).answers.outcome) == {"correct"}


def test_a_function_from_python_that_hangs():
    done = threading.Event()
    with pytest.raises(package.LcbenchError, match="no result within"):
        package.sweep(
            lambda documents, question: done.wait(), cards=10, lookups=1, tasks="lookup", trials=1, timeout=0.05
        )
    done.set()


def write(name, text):
    """With the same time as before, so that a cached copy would pass for the new text."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    os.utime(name, (10**9, 10**9))


def test_old_and_new_imports_never_share_a_curve(lcbench):
    write("helper.py", "FIRST = 99")
    pipeline("def answer(documents, question):\n    import helper\n    return find(documents[:helper.FIRST], question)")
    sweep = SWEEP.removesuffix(" --out run")
    lcbench(sweep)
    write("unrelated.py", "")
    assert "Resuming" in lcbench(sweep, "--trials", 2).err
    (first,) = Path("runs").iterdir()
    write("helper.py", "FIRST = +5")
    assert "helper.py has changed. Choose another --out" in lcbench(sweep, "--out", first, status=2).error
    result = lcbench(sweep, "--trials", 3, "--json")
    assert "helper.py has changed, so this is a new run" in result.err
    assert result.curve()["points"][0]["accuracy"] == 0.5
    assert (len(answers(first)), column(answers(first), "outcome")) == (20, {"correct"})


SITE = "env/site-packages"
BY_PATH = "s = importlib.util.spec_from_file_location('x', 'app/a/b.py'); h = importlib.util.module_from_spec(s); "


@pytest.mark.parametrize("lazily", [False, True])
@pytest.mark.parametrize(
    ("file", "statement"),
    [
        ("app/helper.py", "import helper as h"),
        ("app/kit/__init__.py", "import kit as h"),
        ("app/kit/deep/helper.py", "h = importlib.import_module('kit.deep.helper')"),
        ("app/a/b.py", BY_PATH + "s.loader.exec_module(h)"),
        ("app/lib/helper.py", "sys.path.append(os.path.abspath('app/lib')); import helper as h"),
        ("elsewhere/kit/helper.py", "from kit import helper as h"),
        (f"{SITE}/kit/helper.py", "from kit import helper as h"),
        (f"{SITE}/unrecorded.py", "import unrecorded as h"),
    ],
)
def test_every_way_of_importing_is_seen(file, statement, lazily):
    def reply_after(text, earlier):
        write(file, f"TEXT = {text!r}")
        write(f"{SITE}/kit-1.dist-info/RECORD", f"kit/helper.py,sha256={text},12\n")
        with open_model("python/app/Mine.py:answer", ModelOptions()) as model:
            model.load()
            return model.changed_since(earlier), model.send(Prompt("?"), Call(1))

    top = f"import importlib.util, os, sys\nsys.path += map(os.path.abspath, ['elsewhere', '{SITE}'])\n"
    body = f"def answer(documents, question):\n    {statement * lazily}\n    return h.TEXT"
    write("app/Mine.py", f"{top}{statement * (not lazily)}\n{body}")
    _, old = reply_after("old", [])
    assert not [name for name in old.code if Path.cwd().name in name or name.startswith(("/", ".."))]
    write(f"{SITE}/other-1.dist-info/RECORD", "other.py,sha256=x,12\n")
    assert reply_after("old", [old]) == (None, old)
    change, new = reply_after("new", [old])
    assert (change.endswith("has changed"), new.text) == (True, "new")


@pytest.mark.parametrize("edited", ["helper.py", "Mine.py"])
def test_an_edit_during_a_run_stops_it(edited):
    write("helper.py", "")
    pipeline("import helper, os\ndef answer(documents, question):\n    return question or os._exit(1)")
    with open_model("python/Mine.py:answer", ModelOptions()) as model:
        model.send(Prompt("?"), Call(1))
        write(edited, Path(edited).read_text() + "# edited")
        with pytest.raises(Exception, match="ended its process"):
            model.send(Prompt(""), Call(1))
        with pytest.raises(Incomplete, match=f"{edited} changed during the run"):
            model.send(Prompt("?"), Call(1))


def test_a_function_from_python_whose_import_changed(monkeypatch):
    def answer(documents, question):
        import edited_helper

        return find(documents, question, edited_helper.FIRST)

    sweep = partial(package.sweep, answer, cards=10, tasks="lookup", trials=1)
    monkeypatch.syspath_prepend(Path.cwd())
    write("edited_helper.py", "FIRST = 10")
    sweep(out="old")
    del sys.modules["edited_helper"]
    assert len(sweep(out="old", trials=2).answers) == 20
    write("edited_helper.py", "FIRST = 5")
    assert set(sweep(out="not reloaded").answers.outcome) == {"correct"}
    importlib.reload(sys.modules["edited_helper"])
    for out in ("old", "not reloaded"):
        with pytest.raises(package.LcbenchError, match=r"edited_helper\.py has changed"):
            sweep(out=out, trials=3)
    del sys.modules["edited_helper"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows can't fork")
@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("", "os.fork() and os.wait()"),
        ("", "os.wait() if os.fork() else sys.exit()"),
        ("os.fork() and os.wait()", "pass"),
    ],
)
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_forked_child_gives_no_second_reply(lcbench, top, body, kind):
    pipeline(
        f"{kind} answer(documents, question):\n    {body}\n    return find(documents, question)",
        f"import os, sys\n{top}",
    )
    lcbench(SWEEP, "--trials", 2, "--timeout", 30)
    assert [row["outcome"] for row in answers("run")] == ["correct"] * 20


def test_a_banner_is_not_taken_for_a_reply(lcbench):
    pipeline("answer = find")
    Path("chatty").write_text(f"""#!/bin/sh\nprintf '{{"value": []}}\\nready'\nexec {sys.executable} "$@"\n""")
    Path("chatty").chmod(0o755)
    lcbench(SWEEP.replace(":answer", ":answer,python=./chatty"))
    assert column(answers("run"), "outcome") == {"correct"}
