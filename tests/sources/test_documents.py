import re
import shutil
from pathlib import Path

import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from lcbench.sources.documents.prose import LONGEST_PARAGRAPH, read_prose
from tests.conftest import answers, column
from tests.sources.samples import word_file, workbook

FILES = Path(__file__).parent / "files"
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
        assert tenth / 10 - 0.05 < depth < tenth / 10 + 0.15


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
    Path("book.txt").write_bytes(" \r\n \r\n\r\n".join(PARAGRAPHS).encode(encoding))
    assert read_prose(Path("book.txt")).paragraphs == PARAGRAPHS


def test_a_folder_with_a_pdf():
    Path("docs/.git").mkdir(parents=True)
    Path("docs/.git/x.txt").write_text("Hidden.")
    Path("docs/a.txt").write_text("First.")
    write_pdf("docs/b.pdf", ["Second.", "Third."], ["Fourth."])
    write_pdf("docs/blank.pdf", [])
    prose = read_prose(Path("docs"))
    assert prose.paragraphs == ["First.", "Second.", "Third.", "Fourth."]
    assert prose.notes == ["Left out hidden files and folders: .git.", "Left out files without text: blank.pdf."]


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
        ("a.docx", b"PK\3\4\0\0x" * 9, "Save it again as DOCX"),
        ("a.txt", b"Start." + b" And so on." * 9 + b"\0Rest.", "NUL"),
        ("a.txt", bytes(range(256)), "not text"),
        ("a.doc", b"{\\rtf1 Oil it.}", "Save it as DOCX"),
        ("a.html", b"<p>One</p><!-- never closed <p>Two</p>", "ends inside"),
        ("a.html", b"<p>One</p><script><p>Two</p>", "ends inside"),
        ("a.html", b'<p>One</p><a href="x>Two</a>', "ends inside"),
        ("a.html", b"<title>A</title><frameset><frame src=a.html></frameset>", "frames"),
        ("a.html", b"<div>x" * 30_000, "open at once"),
        ("a.html", b"".join(b"<p><b id=%d>x" % n for n in range(5000)), "open at once"),
        ("a.md", b"One\n\n<!-- never closed\n\nTwo", "line 3"),
        ("a.docx", word_file('<altChunk r:id="x"/>'), "embeds another file"),
        ("a.docx", word_file("<sdt>" * 5000 + "</sdt>" * 5000), "can't be read"),
        ("a.docx", word_file(" " * 51_000_000), "50 MB unpacked"),
        ("a.xlsx", workbook(A=[["sku"]]), "--guide"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(lcbench, name, data, said):
    Path(name).write_bytes(data)
    assert said in lcbench("generate --cards 20 --documents", name, status=2).error


def test_a_pdf_is_read_column_by_column():
    left, right = read_prose(FILES / "two-columns.pdf").paragraphs
    assert left == "\n".join(f"Left column line {line} of the care notes." for line in range(1, 9))
    assert right == left.replace("Left", "Right")


def test_a_pdf_with_a_title_columns_and_a_table():
    figure = Figure((8, 8))
    figure.text(0.3, 0.95, "A title that stands over both of the columns")
    prose = []
    for x, side in ((0.1, "left"), (0.52, "right")):
        for y in (0.85, 0.75):
            lines = [f"This is line {line} at height {y} on the {side}." for line in range(2)]
            figure.text(x, y, "\n".join(lines))
            prose.append("\n".join(lines))
    figure.text(0.1, 0.6, "The table below says which oil to use on each of the kinds of wood that we sell.")
    rows = [("Wood", "Oil", "Coats"), ("Oak", "Linseed", "2"), ("Pine", "Tung", "3")]
    for row, cells in enumerate(rows):
        for place, cell in enumerate(cells):
            figure.text(0.1 + 0.3 * place, 0.5 - 0.022 * row, cell)
    figure.savefig("page.pdf")
    title, *columns, _, table = read_prose(Path("page.pdf")).paragraphs
    assert (title[:7], columns) == ("A title", prose)
    assert table == "\n".join(map(" | ".join, rows))


def test_files_keep_their_lines_and_read_the_same_in_a_folder(lcbench):
    folder = FILES / "docs-folder"
    prose = read_prose(folder)
    assert prose.paragraphs == [part for file in sorted(folder.iterdir()) for part in read_prose(file).paragraphs]
    assert prose.paragraphs == [
        "# Care",
        "| Wood | Oil |\n|---|---|\n| Oak | Linseed |\n| Pine | Tung |",
        "```python\nif dry:\n    oil()\nrest()\n```",
        "Wipe the stool with a damp cloth.",
        "Storage\n=======",
        "Keep the bench away from radiators.",
        "# Repairs",
        "Tighten the screws once a year.",
    ]
    lcbench("sweep sim/perfect --cards 20 --trials 1 --out run --documents", folder)
    assert column(answers("run"), "outcome") == {"correct"}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "Wood   Oil\nOak    Linseed", None),
        ("a.txt", "Steps:\n- sand\n- oil", None),
        ("a.md", "```\na\n\n  b\n```", None),
        ("a.rst", "   if dry:\n       oil", None),
        ("a.mdx", "import Tabs from './tabs';\n\nOil it.", "Oil it."),
        ("chat.txt", "02.03.2026, 09:10 - Ana: It leaks again\n02.03.2026, 09:11 - Ben: I will ring", None),
        ("tank.c", "int level(void)\n{\n    int litres = read_gauge();\n\n\treturn litres;\n}", None),
        ("a.php", "<html>\n<?php echo 1 ?>\n<!-- a comment in code -->", None),
        ("a.txt", "the sea is calm\ntonight, and so\nam I", None),
        ("a.md", "`<!-- a -->`, <script> and <!-- are text.\n\n~~~\n<p hidden>b</p>\n\n<!-- c -->\n~~~", None),
        ("a.txt", "Oil\xa0it.", "Oil it."),
        ("a.rst", ".. note:: Oil it.\n\n.. _oil:\n\n.. [1] Twice.", None),
        ("a.htm", "<pre>if a:\n    b</pre>c<br>d <b>e</b>  f", "if a:\n    b\n\nc\nd e f"),
        ("a.htm", "<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n- b\n4. c"),
        ("a.htm", "<table><tr><td><p>a</p><td><td><div>b</div><tr><td><td>c", "a |  | b\n| c"),
        ("a.htm", "<html><body>a</body></html>b<p>c", "ab\n\nc"),
        ("a.xhtml", '<?xml version="1.0"?><html><head><title/><script src="x"/></head><body>a</body></html>', "a"),
        ("a.htm", "<script>x</script><table><tr><td>Oak<td>A &amp; B<tr><td>Walnut<td>C", "Oak | A & B\nWalnut | C"),
    ],
)
def test_layout_is_kept(name, text, expected):
    Path(name).write_text(text)
    assert "\n\n".join(read_prose(Path(name)).paragraphs) == (expected or text)


def test_a_long_table_is_split_between_rows():
    rows = [f"| Oak {number} | Linseed. Twice. |" for number in range(300)]
    Path("a.md").write_text("\n".join(rows))
    paragraphs = read_prose(Path("a.md")).paragraphs
    assert max(map(len, paragraphs)) <= LONGEST_PARAGRAPH
    assert "\n".join(paragraphs).split("\n") == rows


@pytest.mark.parametrize("opening", ["<font size=2><p>", "<p><font color=c{}>", "<p><b>", "<div><span>", "<ul><li>"])
def test_unclosed_tags_lose_nothing(opening):
    Path("a.html").write_text("".join(f"{opening.format(n)}Part {n}." for n in range(3000)))
    text = " ".join(read_prose(Path("a.html")).paragraphs)
    assert re.findall(r"Part (\d+)", text) == [str(n) for n in range(3000)]


def test_a_huge_text_node_is_read_whole():
    Path("a.html").write_text("<p>" + "x" * 11_000_000 + "<p>End.")
    assert "".join(read_prose(Path("a.html")).paragraphs) == "x" * 11_000_000 + "End."


def test_every_visible_part_of_a_word_file_is_read():
    def p(text):
        return f"<p><r><t>{text}</t></r></p>"

    box = f"<txbxContent>{p('Box')}</txbxContent>"
    body = (
        "<p><pPr><tabs><tab/></tabs></pPr><r><t>Oil</t><tab/><t>it</t><br/></r><ins><r><t>twice</t></r></ins>"
        '<r><footnoteReference id="2"/><instrText>PAGE</instrText></r></p>'
        f"<sdt><sdtContent>{p('Control')}</sdtContent></sdt>"
        f"<tbl><tr><tc>{p('Oak')}</tc><tc><tbl><tr><tc>{p('Inner')}</tc><tc>{p('2')}</tc></tr></tbl></tc></tr>"
        f"<tr><tc>{p('Ash')}</tc><tc>{p('3')}</tc></tr></tbl>"
        f"<p><r><AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent></r></p>"
        '<p><r><relIds r:dm="diagramData"/></r></p>'
        '<sectPr><headerReference type="default" r:id="header1"/><footerReference r:id="footer1"/></sectPr>'
    )
    parts = {"header1": p("Top"), "footer1": p("Bottom"), "diagramData": p("Chart")}
    Path("a.docx").write_bytes(word_file(body, footnotes=f'<footnote id="2">{p("Note")}</footnote>', **parts))
    prose = read_prose(Path("a.docx"))
    assert prose.paragraphs == [
        *("Top", "Oil\tit\ntwice[1]", "Control", "Oak | Inner | 2\nAsh | 3", "Box", "Chart", "[1] Note", "Bottom")
    ]
    assert prose.notes == []
