import io
import zipfile
from datetime import date
from pathlib import Path
from xml.sax.saxutils import escape

from lcbench.sources.tables import open_catalog
from lcbench.spec import RunSpec

_XML = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def catalog(content, name="shop.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    lookups = options.pop("lookups", 1)
    return open_catalog(RunSpec(guide=str(Path(name).resolve()), **options), lookups)


def everything(source):
    return source.guide(source.whole, 0, 1)


def truths(source):
    return {card.key: card.values[source.kind.field] for card in everything(source).cards}


def column_of(*cells, name="price"):
    return f"sku\t{name}\n" + "".join(f"A{number}\t{cell}\n" for number, cell in enumerate(cells, 1))


def workbook(extra="", edits=(), **sheets):
    """The least that makes an XLSX file. `extra` is XML for the end of each sheet's rows. `edits` replace XML."""
    numbered = list(enumerate(sheets, 1))
    names = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>' for n, name in numbered)
    links = "".join(
        f'<Relationship Id="r{n}" Type="{_LINKS}/worksheet" Target="worksheets/sheet{n}.xml"/>' for n, _ in numbered
    )
    parts = {
        "_rels/.rels": f'<Relationships><Relationship Id="r" Type="{_LINKS}/officeDocument" Target="xl/workbook.xml"/>'
        "</Relationships>",
        "xl/workbook.xml": f'<workbook {_XML} xmlns:r="{_LINKS}"><sheets>{names}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f'<Relationships>{links}<Relationship Id="s" Type="{_LINKS}/styles" '
        'Target="styles.xml"/></Relationships>',
        "xl/styles.xml": f'<styleSheet {_XML}><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>',
    }
    for n, name in numbered:
        rows = "".join(_row(number, cells) for number, cells in enumerate(sheets[name], 1))
        parts[f"xl/worksheets/sheet{n}.xml"] = f"<worksheet {_XML}><sheetData>{rows}{extra}</sheetData></worksheet>"
    for old, new in edits:
        assert any(old in xml for xml in parts.values())
        parts = {name: xml.replace(old, new) for name, xml in parts.items()}
    return _zipped(parts)


def word_file(body, **others):
    """The least that makes a DOCX file. Each other part is linked under its name, and is of that kind."""
    spaces = f'xmlns="urn:w" xmlns:r="{_LINKS}"'
    links = "".join(f'<Relationship Id="{n}" Type="{_LINKS}/{n.rstrip("12")}" Target="{n}.xml"/>' for n in others)
    return _zipped(
        {
            "_rels/.rels": f'<Relationships><Relationship Id="r" Type="{_LINKS}/officeDocument" '
            'Target="/word/document.xml"/></Relationships>',
            "word/document.xml": f"<document {spaces}><body>{body}</body></document>",
            "word/_rels/document.xml.rels": f"<Relationships>{links}</Relationships>",
            **{f"word/{name}.xml": f"<part {spaces}>{xml}</part>" for name, xml in others.items()},
        }
    )


def _zipped(parts):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(zipfile.ZipInfo(name), xml, zipfile.ZIP_DEFLATED)
    return saved.getvalue()


def _row(number, cells):
    return f'<row r="{number}">{"".join(_cell(f"{chr(65 + at)}{number}", c) for at, c in enumerate(cells))}</row>'


def _cell(place, value):
    if isinstance(value, date):
        return f'<c r="{place}" s="1"><v>{(value - date(1899, 12, 30)).days}</v></c>'
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    return f'<c r="{place}"><v>{value}</v></c>'
