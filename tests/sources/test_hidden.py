"""What the user can't see in a file is not sent, and is named."""

import os
from pathlib import Path

import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from lcbench.common.errors import InputError
from lcbench.sources.documents.prose import read_prose
from tests.sources.samples import catalog, everything, truths, word_file, workbook


def read(name, content=None):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    prose = read_prose(Path(name))
    return " ".join(prose.paragraphs).split(), " ".join(prose.notes)


@pytest.mark.parametrize(
    "hidden",
    [
        "<p hidden>secret",
        "<DIV HIDDEN=hidden><p>secret</p></DIV>",
        '<p style="color:red; DISPLAY : None /* for now */ !important">secret',
        '<div style="visibility:hidden"><b>secret</b></div>',
        '<p style="font-size:0px">secret',
        '<p style="opacity:0.0">secret',
        '<p style="position:absolute;left:-9999px">secret',
        '<div style="max-height:0;overflow:hidden">secret</div>',
        "<style>/* c */ h1::before, .a {display:none}</style><p class='b a'>secret",
        "<style>#a {display:none} p.b {display:block}</style><p id=a class=b>secret",
        "<style>@media screen {div > .a {visibility:hidden}}</style><div><p class=a>secret</div>",
        "<style>.a {display:none !important}</style><p class=a style='display:block'>secret",
        "<!-- secret -->",
        "<template><p>secret</p></template>",
        "<script>secret</script>",
        "<noscript>secret</noscript>",
        "<dialog>secret</dialog>",
        "<table><tr hidden><td>secret</table>",
    ],
)
def test_html(hidden):
    words, notes = read("a.html", f"<p>Before</p>{hidden}<p>after")
    assert words == ["Before", "after"]
    assert "1 in a.html" in notes


@pytest.mark.parametrize(
    "shown",
    [
        "<style>.a {display:none} .a.on {display:block}</style><p class='a on'>Seen",
        "<style>@media print {p {display:none}}</style><style media=print>p {display:none}</style><p>Seen",
        "<style>p {display:none} @media (min-width: 40em) {p {display:block}}</style><p>Seen",
        "<div style='visibility:hidden;font-size:0'><p style='visibility:visible;font-size:1em'>Seen</div>",
        "<p aria-hidden=true style='opacity:0.5;font-size:0.8em;height:0'>Seen",
        "<input value=Seen><input type=hidden value=secret>",
    ],
)
def test_html_that_only_looks_hidden(shown):
    assert read("a.html", shown)[0] == ["Seen"]


@pytest.mark.parametrize(
    ("name", "hidden"),
    [
        ("a.md", "<!-- secret\n\n```\nsecret -->"),
        ("a.md", "[//]: # (secret)"),
        ("a.md", "<div hidden>\n\n<div>secret</div>\n\nsecret</div>"),
        ("a.md", "<span style='display:none'>secret</span>"),
        ("a.md", "<script>secret</script>"),
        ("a.mdx", "{/* secret */}"),
        ("a.rst", ".. secret\n\n   and secret"),
    ],
)
def test_markup(name, hidden):
    words, notes = read(name, f"Before\n\n{hidden}\n\nafter")
    assert words == ["Before", "after"]
    assert f"1 in {name}" in notes


SECRET = "<r><t>secret</t></r>"


@pytest.mark.parametrize(
    ("hidden", "kind"),
    [
        ("<p><r><rPr><vanish/></rPr><t>secret</t></r></p>", "hidden text"),
        ('<p><r><rPr><rStyle val="child"/></rPr><t>secret</t></r></p>', "hidden text"),
        (f'<p><pPr><pStyle val="base"/></pPr><hyperlink>{SECRET}</hyperlink></p>', "hidden text"),
        ('<sectPr><headerReference type="first" r:id="header1"/></sectPr>', "hidden text"),
        ('<p><del><r><delText>secret</delText><footnoteReference id="1"/></r></del></p>', "tracked deletions"),
        (f"<p><moveFrom>{SECRET}</moveFrom></p>", "tracked deletions"),
        (f"<tbl><tr><trPr><del/></trPr><tc><p>{SECRET}</p></tc></tr></tbl>", "tracked deletions"),
        ('<p><r><commentReference id="1"/></r></p>', "comments"),
    ],
)
def test_word(hidden, kind):
    shown = '<p><r><rPr><rStyle val="base"/><vanish val="0"/></rPr><t>Seen</t></r></p>'
    data = word_file(
        shown + hidden,
        styles='<style styleId="base"><rPr><vanish/></rPr></style><style styleId="child"><basedOn val="base"/></style>',
        comments=f'<comment id="1"><p>{SECRET}</p></comment>',
        footnotes=f'<footnote id="1"><p>{SECRET}</p></footnote>',
        header1=f"<p>{SECRET}</p>",
    )
    assert read("a.docx", data) == (["Seen"], f"Left out {kind}: 1 in a.docx.")


def pdf(*steps, **options):
    """The first page says "Seen", and the second is drawn by the steps."""
    canvas = Canvas("a.pdf", **options)
    canvas.drawString(100, 700, "Seen")
    canvas.showPage()
    for name, *arguments in steps:
        getattr(canvas, name)(*arguments)
    canvas.save()
    return "a.pdf"


WRITE = ("drawString", 100, 400, "secret")
UNPAINTED = ("drawString", 100, 400, "secret", 3)
SCAN = ("drawImage", ImageReader(Image.new("L", (8, 8), 200)), 0, 0, 595, 842)
BAR = ("rect", 90, 390, 100, 30, 0, 1)


@pytest.mark.parametrize(
    "steps",
    [
        [UNPAINTED],
        [("setFillColorRGB", 1, 1, 1), WRITE],
        [("setFillAlpha", 0), WRITE],
        [("setFontSize", 0.1), WRITE],
        [("translate", -900, 0), WRITE],
        [WRITE, BAR],
        [BAR, WRITE],
    ],
)
def test_pdf(steps):
    assert read(pdf(*steps)) == (["Seen"], "Left out invisible characters: 6 in a.pdf.")


@pytest.mark.parametrize(
    "steps",
    [[SCAN, UNPAINTED], [BAR, ("setFillGray", 1), WRITE], [("setFillAlpha", 0.1), BAR, ("setFillAlpha", 1), WRITE]],
)
def test_pdf_text_that_only_looks_hidden(steps):
    assert read(pdf(*steps))[0] == ["Seen", "secret"]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([SCAN], "is a picture"),
        ([SCAN, ("drawString", 100, 20, "Scanned at the library")], "is a picture"),
        ([("addLiteral", r"BT /F1 12 Tf 100 400 Td (Oil \001\002 it) Tj ET")], "has characters"),
        ([WRITE, ("freeTextAnnotation", "Typed", "(/Helv 9 Tf)", (0, 0, 99, 99))], "has text in form fields"),
    ],
)
def test_a_pdf_is_never_read_in_part(steps, cause):
    with pytest.raises(InputError, match=f"a.pdf: Page 2 {cause}"):
        read(pdf(*steps))


def test_a_damaged_page_is_not_taken_for_an_empty_one():
    data = Path(pdf(WRITE, pageCompression=1)).read_bytes()
    at = data.rindex(b">>\nstream\n") + 15
    with pytest.raises(InputError, match="can't be read as a PDF"):
        read("a.pdf", data[:at] + b"A" * 20 + data[at + 20 :])


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_a_folder():
    hidden = [".env", ".notes/a.md", "node_modules/a/index.js", "env/lib/a.py", "out/a.txt", "src/a.log", "keys.json"]
    write({f"repo/app/{name}": "secret" for name in [*hidden, "src/local.py", "mine.md", "env/pyvenv.cfg"]})
    write({"repo/.gitignore": "out/\n*.log\n", "repo/.git/info/exclude": "mine.md", "outside/a.md": "secret"})
    write(
        {"repo/app/src/.gitignore": "/local.py\n!kept.log", "repo/app/src/kept.log": "two", "repo/app/local.py": "one"}
    )
    Path("repo/app/far").symlink_to(Path("outside").resolve())
    Path("repo/app/far.md").symlink_to(Path("outside/a.md").resolve())
    Path("repo/app/near.txt").symlink_to(".env")
    os.mkfifo("repo/app/pipe.txt")
    words, notes = read("repo/app")
    assert words == ["one", "two"]
    named = ".env .notes node_modules env, out, src/a.log keys.json src/local.py mine.md far, far.md near.txt pipe.txt"
    assert [name for name in named.split() if f" {name}" not in notes] == []


def test_an_ignored_folder_is_read_when_it_is_asked_for():
    write({".git/HEAD": "", ".gitignore": "out/", "out/docs/a.md": "Seen"})
    assert read("out/docs") == (["Seen"], "")


def test_a_folder_is_refused_with_its_unreadable_file():
    write({"docs/a.md": "Seen", "docs/b.pdf": "%PDF-1.4 torn"})
    with pytest.raises(InputError, match=r"docs/b\.pdf: It can't be read"):
        read("docs")


SHEET = [["sku", "Cost price", "Shop price"], ["A1", 7001, 5], ["A2", 7002, 6], ["A3", 7003, 7]]


def columns(xml):
    return workbook(edits=[("<sheetData>", f"{xml}<sheetData>")], A=SHEET)


@pytest.mark.parametrize(
    "xml",
    [
        '<cols><col min="2" max="2" width="9" hidden="1"/><col min="4" max="16384" hidden="1"/></cols>',
        '<cols><col min="2" max="2" hidden="true" outlineLevel="1"/></cols>',
        '<cols><col min="2" max="2" width="0"/></cols>',
        '<sheetFormatPr defaultColWidth="0"/><cols><col min="1" max="1"/><col min="3" max="3" width="9"/></cols>',
    ],
)
def test_a_hidden_column_is_sent_only_if_it_is_asked_for(xml):
    source = catalog(columns(xml), field="price")
    assert everything(source).by_key["A1"].text == "sku: A1 | shop price: 5"
    assert 'Left out hidden columns: "Cost price" (' in source.notes[0]
    assert truths(catalog(columns(xml), field="cost_price"))["A1"] == "7001"


@pytest.mark.parametrize("attribute", ['hidden="1"', "hidden = 'true'", 'ht="0" customHeight="1"'])
def test_a_hidden_row(attribute):
    source = catalog(workbook(edits=[('<row r="3"', f'<row r="3" {attribute}')], A=SHEET), field="shop price")
    assert sorted(everything(source).by_key) == ["A1", "A3"]
    assert "Left out as hidden or filtered: row 3." in source.notes


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet(state):
    book = workbook(edits=[('name="Old"', f'name="Old" state="{state}"')], Old=SHEET, New=SHEET[:2])
    source = catalog(book, field="shop price")
    assert (source.whole, source.notes[0]) == (1, 'Left out hidden sheets: "Old" (--sheet chooses one).')
    assert catalog(book, field="shop price", sheet="old").whole == 3


def formatted(code, place):
    edits = [
        ("<cellXfs>", f"<numFmts><numFmt numFmtId='164' formatCode='{code}'/></numFmts><cellXfs>"),
        ("</cellXfs>", '<xf numFmtId="164"/></cellXfs>'),
        (f'<c r="{place}"', f'<c r="{place}" s="2"'),
    ]
    return catalog(workbook(edits=edits, A=[["sku", "cost", "price"], [253, 7001, 5]]))


@pytest.mark.parametrize(
    ("code", "key"),
    [("00000", "00253"), (r"000\-00", "002-53"), ('"SKU-"0000', "SKU-0253"), ("[$-409]0000;@", "0253"), ("00", "253")],
)
def test_an_id_is_read_as_excel_shows_it(code, key):
    assert truths(formatted(code, "A2")) == {key: "5"}


def test_a_cell_whose_format_shows_nothing():
    source = formatted(";;;", "B2")
    assert everything(source).text == "sku: 253 | price: 5"
    assert "row 2" in source.notes[0]


def test_a_stray_cell_is_refused_before_the_sheet_is_loaded():
    with pytest.raises(InputError, match="row 900,000 and column AF"):
        catalog(workbook('<row r="900000"><c r="AF900000"><v>1</v></c></row>', A=SHEET))
    styled = workbook('<row r="900000"><c r="AF900000" s="1"></c></row>', A=SHEET)
    assert catalog(styled, field="shop price").whole == 3
