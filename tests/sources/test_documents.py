import shutil
from pathlib import Path

import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from lcbench.sources.prose import LONGEST_PARAGRAPH, read_prose
from tests.conftest import answers, column

PARAGRAPHS = [
    f"Paragraph {number} is about caf\xe9s. " + "It goes on a little. " * (number % 7) + "Stop."
    for number in range(400)
]


def write_pdf(path, *pages):
    with PdfPages(path) as pdf:
        for lines in pages:
            figure = Figure()
            for place, line in enumerate(lines):
                figure.text(0.1, 0.9 - 0.3 * place, line)
            pdf.savefig(figure)


@pytest.fixture
def book():
    Path("book.md").write_text("\n\n".join(PARAGRAPHS), encoding="utf-8")


@pytest.mark.usefixtures("book")
def test_cards_stand_between_paragraphs_one_in_each_tenth(lcbench):
    text = lcbench("generate --documents book.md --cards 200").out
    *whole, _ = [block for block in text.strip().split("\n\n") if not block.startswith("Product LF-")]
    assert set(whole) <= set(PARAGRAPHS)
    assert len(text) == pytest.approx(len(lcbench("generate --cards 200").out), rel=0.03)
    lcbench("sweep sim/perfect --documents book.md --cards 200 --trials 1 --out run")
    depths = {row["key"]: float(row["depth"]) for row in answers("run")}
    for tenth, (key, depth) in enumerate(sorted(depths.items(), key=lambda pair: pair[1])):
        assert depth == pytest.approx(text.index(key) / len(text), abs=0.01)
        assert tenth / 10 - 0.01 < depth < tenth / 10 + 0.11


@pytest.mark.usefixtures("book")
def test_a_run_outlives_its_source(lcbench):
    shutil.move("book.md", Path("mine.md").resolve())
    command = "sweep sim/perfect --tasks lookup,absent,update,chain,paraphrase --trials 1 --out run --documents"
    lcbench(command, Path("mine.md").resolve())
    assert column(answers("run"), "outcome") == {"correct"}
    assert str(Path.cwd()) not in Path("run/run.json").read_text()
    Path("mine.md").write_text("Something else entirely.")
    assert "guide" in lcbench(command, "mine.md", status=2).error
    Path("mine.md").unlink()
    lcbench("report run")
    assert "about caf\xe9s" in lcbench("show run --request lookup-full-50-1-1").out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(encoding):
    wrapped = [paragraph.replace(". ", ".  \r\n") for paragraph in PARAGRAPHS]
    Path("book.txt").write_bytes("\r\n \r\n\r\n".join(wrapped).encode(encoding))
    assert read_prose(Path("book.txt")).paragraphs == PARAGRAPHS


def test_a_folder_with_a_pdf():
    Path("docs/.git").mkdir(parents=True)
    Path("docs/.git/x.txt").write_text("Hidden.")
    Path("docs/a.txt").write_text("First.")
    write_pdf("docs/b.pdf", ["Second.", "Third."], ["Fourth."])
    write_pdf("docs/scan.pdf", [])
    prose = read_prose(Path("docs"))
    assert prose.paragraphs == ["First.", "Second.", "Third.", "Fourth."]
    assert "scan.pdf" in prose.notes[0]


@pytest.mark.parametrize("text", ["One sentence. " * 1000, "word " * 3000, "x" * 9000])
def test_a_text_without_paragraphs_is_split_and_nothing_is_lost(text):
    Path("wall.txt").write_text(text)
    paragraphs = read_prose(Path("wall.txt")).paragraphs
    assert max(map(len, paragraphs)) <= LONGEST_PARAGRAPH
    assert "".join(paragraphs).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.txt", b" \n", "no text"),
        ("a.pdf", b"%PDF-1.4 torn", "Save it again"),
        ("a.docx", b"PK\3\4\0\0x" * 9, "not text"),
    ],
)
def test_unusable_files(lcbench, name, data, said):
    Path(name).write_bytes(data)
    assert said in lcbench("generate --cards 20 --documents", name, status=2).error
