"""The manual is run, not only read."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from lcbench.cli.main import lcbench as group
from lcbench.models.sim import answer, traits_of
from lcbench.report.summary import COLUMNS
from scripts.command_reference import PAGE, reference

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def with_blocks(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@with_blocks("sh")
def test_commands(lcbench, ollama, page):
    """Blocks marked `sh` run in order against a loopback Ollama. Those marked `bash` need more than that."""
    ollama(model=lambda text: answer(text, traits_of("perfect")))
    for folder in ("examples", "docs"):
        shutil.copytree(ROOT / folder, folder)
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        assert program == "lcbench"
        # With default settings the loopback server does lose text, as a real one would.
        lcbench("", *words, status=1 if words[0] == "doctor" and "--num-ctx" not in words else 0)


@with_blocks("console")
def test_output_that_needs_no_server(lcbench, page):
    """A block may shorten the output and wrap its lines, but holds no line that the command doesn't print."""
    for folder in ("examples", "runs/example"):
        shutil.copytree(ROOT / folder, folder)
    for example in "".join(blocks(page, "console")).split("$ lcbench ")[1:]:
        command, *shown = example.splitlines()
        printed = " ".join(lcbench("", *shlex.split(command)).out.split())
        assert [line for line in shown if " ".join(line.split()) not in printed] == []


@with_blocks("python")
def test_python(page):
    for block in blocks(page, "python"):
        exec(block, {})


def test_the_files_that_it_shows(lcbench):
    Path("prices.toml").write_text(blocks(ROOT / "docs/formats.md", "toml")[0])
    assert "$0.002" in lcbench("cost claude-sonnet-5-6 --tokens 1000 --prices prices.toml").out
    Path("own.json").write_text(blocks(ROOT / "docs/memory.md", "json")[0])
    assert "full 3 of 3" in lcbench("memory sim/perfect --scenarios own.json --strategy full --messages 0").out


def test_the_command_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run `make docs`."


@pytest.mark.parametrize("name", group.commands)
def test_each_help_has_an_example_that_parses(lcbench, name):
    examples = re.findall(r"^ +lcbench (.*)", lcbench(name, "--help").out, re.M)
    assert examples
    for example in examples:
        assert group.commands[name].make_context(name, shlex.split(example)[1:]).params


def test_every_column_is_described():
    described = (ROOT / "docs/formats.md").read_text(encoding="utf-8")
    assert [name for name in COLUMNS if f"`{name}`" not in described] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
