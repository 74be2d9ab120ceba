"""lcbench replaces or deletes only what it can show that it wrote, and only the owner can read what it writes."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

from lcbench.common.output import LIST

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL = "--cards 10 --trials 1 --tasks lookup --reply json"
SWEEP = f"sweep sim/perfect {SMALL}"
MEMORY = "memory sim/perfect --strategy memory --extractor verbatim --embedder sim/perfect --messages 0 --trials 1"
NAMES = [
    *("run.json", "requests.jsonl", "spend.jsonl", "carried.jsonl", "labels.jsonl", "run.status", ".lock", LIST),
    *("answers.csv", "summary.json", "points.csv", "report.md", "report.html", "brief.md", "brief.html", "brief.pdf"),
    *("compare.json", "compare.md", "compare.png", "finished", "baseline/run.json", "candidate/answers.csv"),
    *("texts/notes.txt", "stores/memory-0-1.sqlite", "stores/memory-0-1.sqlite.bak", "sim-perfect/summary.json"),
    *("cost.pdf", "accuracy.png", "accuracy.svg", "brief-figure.png", "heatmap-lookup.svg"),
]


def put(path, content=b"mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def quick_figures(monkeypatch):
    """Files of the real names, without the time that drawing takes."""

    def files(runs, *, everything, **options):
        drawn = {"accuracy.png": repr([run.curves for run in runs]).encode(), "cost.pdf": b"%PDF"}
        return drawn if everything else {"accuracy.png": drawn["accuracy.png"]}

    monkeypatch.setattr("lcbench.report.figures.write.figure_files", files)
    monkeypatch.setattr("lcbench.report.figures.change.change_png", lambda *arguments: b"figure")


@pytest.mark.parametrize("seed", range(12))
def test_no_command_changes_a_byte_of_the_users_files(lcbench, quick_figures, seed):
    draw = random.Random(seed)
    lcbench(f"{SWEEP} --out source")
    commands = [
        f"{SWEEP} --out d",
        f"{SWEEP} --out d --fresh",
        f"sweep sim/perfect sim/plateau {SMALL} --out d",
        SWEEP,
        f"{SWEEP} --fresh",
        "limit sim/perfect --max-cards 10 --out d",
        f"{MEMORY} --out d",
        f"{MEMORY} --out d --fresh",
        "report source --out d",
        "report source --target 0.4 --out d",
        "report source",
        "report d",
        "report d --out d",
        "compare sim/perfect sim/guessing --cards 10 --out d",
        "compare sim/perfect sim/typo --out d",
        "compare source source --out d",
        "label d --export d/labels.jsonl",
    ]
    mine, statuses = {}, []
    for _ in range(10):
        # The user adds a file, or edits one of ours, between any two commands.
        path = Path(draw.choice(["d", "d", "plots/d", "plots/source", "runs/sim-perfect"]), draw.choice(NAMES))
        if draw.random() < 0.6 and not (path.exists() and path.suffix == ".sqlite"):
            mine[path] = draw.choice([b"mine", b'{"format": 1}\n', b"sku,price\n1,2\n", draw.randbytes(200)])
            put(path, mine[path])
        result = lcbench(command := draw.choice(commands), status=None)
        statuses.append(result.status)
        assert {path: path.is_file() and path.read_bytes() for path in mine} == mine, command
        assert result.status == 0 or result.error
    assert 0 in statuses


@pytest.mark.parametrize("name", ["cost.pdf", "report.md", "answers.csv", "brief.html", LIST])
def test_a_report_refuses_a_clash_before_it_writes_anything(lcbench, name):
    lcbench(f"{SWEEP} --out run")
    put(f"Documents/{name}")
    before = contents()
    result = lcbench("report run --out Documents", status=2)
    assert f"{Path('Documents', name)} is in the way" in result.error
    assert (contents(), result.out) == (before, "")


@pytest.mark.parametrize("name", ["answers.csv", "summary.json", "run.json", "spend.jsonl", ".lock", "texts"])
@pytest.mark.parametrize("fresh", ["", "--fresh"])
def test_a_run_refuses_a_clash_before_it_asks_the_server(lcbench, ollama, name, fresh):
    server = ollama()
    put(f"d/{name}")
    assert "is in the way" in lcbench(f"sweep fake {SMALL} --out d {fresh}", status=2).error
    assert (contents(), server.seen) == ({Path("d", name): b"mine"}, [])


def test_a_sweep_keeps_its_own_input(lcbench):
    put("d/answers.csv", catalog := b"sku,price\n" + b"".join(b"A%d,%d\n" % (n, 7 * n) for n in range(1, 30)))
    lcbench(f"{SWEEP} --guide d/answers.csv --out d", status=2)
    assert Path("d/answers.csv").read_bytes() == catalog


def test_a_mistyped_comparison_keeps_the_users_file(lcbench):
    put("Documents/compare.md")
    lcbench("compare sim/perfect sim/typo --out Documents", status=2)
    assert Path("Documents/compare.md").read_bytes() == b"mine"


def test_files_of_other_names_are_no_obstacle(lcbench):
    for name in ("notes.md", "finished", "texts/notes.txt", "stores/memory-0-1.sqlite.bak"):
        put(f"d/{name}")
    mine = contents()
    for command in (MEMORY, f"{MEMORY} --fresh", "report d", "compare sim/perfect sim/perfect --cards 10"):
        lcbench(f"{command} --out d")
    assert mine.items() <= contents().items()


def test_an_edited_page_is_the_users(lcbench):
    lcbench(f"{SWEEP} --out run")
    lcbench("report run --out pages")
    put("pages/brief.md", edited := Path("pages/brief.md").read_bytes() + b"My notes.")
    assert "brief.md is in the way" in lcbench("report run --out pages", status=2).error
    assert Path("pages/brief.md").read_bytes() == edited


def test_an_edited_table_does_not_stop_a_report_elsewhere(lcbench):
    lcbench(f"{SWEEP} --out run")
    put("run/answers.csv")
    assert "not updated" in lcbench("report run").err
    assert Path("run/answers.csv").read_bytes() == b"mine"


@pytest.mark.parametrize(("models", "folder"), [("sim/perfect", "run"), ("sim/perfect sim/plateau", None)])
def test_each_run_keeps_its_own_figures(lcbench, quick_figures, models, folder):
    lcbench(f"sweep {models} {SMALL} --out a/run")
    first = contents("plots")
    lcbench(f"sweep {models} {SMALL} --seed 1 --out b/run")
    assert first.items() < contents("plots").items()
    lcbench(f"sweep {models} {SMALL} --seed 1 --out b/run")
    name = folder or "sim-perfect-vs-sim-plateau"
    assert sorted(path.name for path in Path("plots").iterdir()) == [name, f"{name}--2"]


def test_no_stale_page_stays_beside_new_figures(lcbench, quick_figures):
    lcbench(f"{SWEEP} --out run")
    lcbench("report run")
    assert "is removed" in lcbench(f"sweep sim/guessing {SMALL} --out run --fresh").err
    assert {path.name for path in Path("plots/run").iterdir()} == {LIST, "accuracy.png"}


@pytest.mark.parametrize("what_if", ["--target 0.4", "--relative-target 0.5", "--prices prices.json"])
def test_a_report_at_other_settings_leaves_the_run_as_it_was(lcbench, what_if):
    put("prices.json", json.dumps({"sim/plateau": {"input": 1, "output": 1}}).encode())
    lcbench(f"sweep sim/plateau {SMALL}")
    before, listed = contents("runs"), lcbench("runs").out
    lcbench(f"report runs/sim-plateau {what_if} --out whatif")
    assert (contents("runs"), lcbench("runs").out) == (before, listed)


def test_a_report_on_several_runs_is_not_written_into_one(lcbench):
    lcbench(f"sweep sim/perfect sim/plateau {SMALL} --out d")
    assert "is a run" in lcbench("report d --out d/sim-perfect", status=2).error


def test_saved_prompts_are_not_appended_to_another_file(lcbench):
    put("notes.txt")
    assert "is in the way" in lcbench("watch --save notes.txt -- true", status=2).error
    assert Path("notes.txt").read_bytes() == b"mine"


class TestEarlierReleases:
    @pytest.fixture(autouse=True)
    def _copies(self):
        shutil.copytree(FIXTURES / "format-1", ".", dirs_exist_ok=True)

    def test_their_pages_and_figures_are_ours(self, lcbench):
        assert "not updated" not in lcbench("report sweep --out report").err
        assert not Path("report/accuracy.pdf").exists()  # this test draws nothing, so the old figures are stale
        lcbench("compare compare/baseline compare/candidate --out compare", status=None)
        assert json.loads(Path("compare/compare.json").read_text())["verdict"]
        assert Path("compare", LIST).exists()

    @pytest.mark.parametrize(
        "name", ["accuracy.png", "accuracy.pdf", "accuracy.svg", "brief.pdf", "brief.md", "cost.pdf"]
    )
    def test_the_users_files_among_them_are_not(self, lcbench, name):
        from matplotlib.figure import Figure

        if name.endswith(".md"):
            put(f"report/{name}", Path("report", name).read_bytes() + b"Ask Finance about this.")
        else:
            Figure().savefig(f"report/{name}", dpi=150)
        before = contents("report")
        assert "is in the way" in lcbench("report sweep --out report", status=2).error
        assert contents("report") == before


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_only_the_owner_can_read_what_is_written(lcbench, quick_figures):
    put("prices.json", json.dumps({"sim/perfect": {"input": 1, "output": 1}}).encode())
    before = os.umask(0)
    try:
        for command in (f"{SWEEP} --system Secret --prices prices.json --yes", MEMORY, f"{MEMORY} --fresh"):
            lcbench(command, "--out", f"runs/{command.split()[0]}")
        lcbench("report runs")
        lcbench("label runs/memory --export runs/labels.csv")
        lcbench("compare sim/perfect sim/perfect --cards 10")
    finally:
        os.umask(before)
    written = [*Path("runs").rglob("*"), *Path("plots").rglob("*")]
    assert {"spend.jsonl", "memory-0-1.sqlite", "brief.pdf", "compare.md"} <= {path.name for path in written}
    assert [path for path in written if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("task", ["lookup", "absent", "update", "chain"])
def test_the_brief_shows_only_the_id_and_the_field_that_was_asked(lcbench, task):
    rows = (f"A{n:03},buyer{n}@example.com,{7 * n}\n" for n in range(1, 40))
    put("shop.csv", f"sku,email,price\n{''.join(rows)}".encode())
    lcbench(f"sweep sim/perfect --guide shop.csv --cards 30 --tasks {task} --out run")
    lcbench("report run")
    assert "| price: " in Path("plots/run/brief.md").read_text()
    assert not any(b"example.com" in data for data in contents("plots").values())
