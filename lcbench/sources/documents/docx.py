"""The text that Word shows of a DOCX file, with its tracked changes accepted."""

from collections import Counter
from xml.etree.ElementTree import Element

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE
from lcbench.common.terminal import one_line
from lcbench.sources.office import Package

_MOST_UNPACKED = 50 * MEGABYTE
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_LEFT_OUT = {"del": "tracked deletions", "moveFrom": "tracked deletions", "commentReference": "comments"}
_LEFT_OUT |= dict.fromkeys(("pic", "imagedata", "chart", "sym"), "pictures")


def docx_text(data: bytes, unseen: Counter[str]) -> str:
    try:
        return _Document(Package(data, _MOST_UNPACKED), unseen).text()
    except InputError:
        raise
    except Exception as error:  # A damaged archive can raise nearly anything.
        cause = one_line(str(error) or type(error).__name__, 80)
        raise InputError(f"It can't be read as DOCX ({cause}). Save it again as DOCX, without a password.") from None


def _switch(element: Element | None, path: str) -> bool | None:
    found = None if element is None else element.find(path)
    return None if found is None else found.get("val") not in ("0", "false", "off")


def _value(element: Element, path: str) -> str | None:
    return None if (found := element.find(path)) is None else found.get("val")


class _Document:
    def __init__(self, package: Package, unseen: Counter[str]) -> None:
        self._package, self._unseen = package, unseen
        self._links = package.links(package.main)
        kinds = ("styles", "settings", "footnotes", "endnotes")
        self._parts = {kind: package.tree(name) for kind, name in self._links.values() if kind in kinds}
        self._styles = {style.get("styleId"): style for style in self._parts.get("styles", ()) if style.tag == "style"}
        self._styles.pop(None, None)
        self._notes = {(note.tag, note.get("id")): note for kind in kinds[2:] for note in self._parts.get(kind, ())}
        self._cited: list[Element] = []
        self._margins: dict[str, str] = {}  # the parts that are headers and footers in use, with their kind

    def text(self) -> str:
        root = self._package.tree(self._package.main)
        if root.tag != "document":
            raise InputError("It is not a Word document. Give a workbook to --guide, and save slides as PDF.")
        body = self._read(root)
        notes = [f"[{number}] {self._read(note).strip()}" for number, note in enumerate(list(self._cited), 1)]
        margins = {"header": [""], "footer": [""]}
        for name, kind in list(self._margins.items()):
            self._links = self._package.links(name)
            margins[kind].append(self._read(self._package.tree(name)))
        return "\n\n".join([*margins["header"], body, *notes, *margins["footer"]])

    def _read(self, element: Element, style: str | None = None) -> str:
        """Unknown elements, such as content controls, links and insertions, give the text that they hold."""
        tag = element.tag
        if tag == "t":
            return element.text or ""
        if tag in _CHARACTERS:
            return _CHARACTERS[tag]
        if kind := self._reason_to_skip(element, style):
            self._unseen[kind] += 1
            return ""
        if tag == "altChunk":
            raise InputError("It embeds another file as a part of its text. Open it in Word and save it again.")
        if tag in ("footnoteReference", "endnoteReference"):
            self._cited.append(self._notes[tag.removesuffix("Reference"), element.get("id")])
            return f"[{len(self._cited)}]"
        if tag == "relIds":  # SmartArt keeps its text in a part of its own.
            return "\n" + self._read(self._package.tree(self._links[element.attrib["dm"]][1]))
        if tag == "AlternateContent":  # The same text box is stored once for each generation of Word.
            return self._read(element[0], style)
        if tag.endswith("Pr"):
            for section in [element] if tag == "sectPr" else element.findall("sectPr"):
                self._find_margins(section)
            return ""
        parts = [self._read(child, _value(element, "pPr/pStyle") if tag == "p" else style) for child in element]
        text = "".join(parts)
        if tag == "p":
            lists = (_value(it, "pPr/numPr/numId") for it in (element, *self._lineage(_value(element, "pPr/pStyle"))))
            is_item = next(filter(None, lists), "0") != "0" and text.strip()
            return f"{'- ' if is_item else ''}{text}\n\n"
        if tag == "tc":
            return "\n".join(filter(None, text.split("\n"))) + " | "
        if tag == "tr":
            return text.removesuffix(" | ") + "\n"
        return f"\n{text}\n" if tag in ("tbl", "txbxContent") else text

    def _reason_to_skip(self, element: Element, paragraph_style: str | None) -> str | None:
        if element.find("trPr/del") is not None:
            return "tracked deletions"
        if element.tag == "r":
            sources = (element, *self._lineage(_value(element, "rPr/rStyle")), *self._lineage(paragraph_style))
            switches = (_switch(source, "rPr/vanish") for source in sources)
            return "hidden text" if next((switch for switch in switches if switch is not None), False) else None
        return "hidden text" if _switch(element, "trPr/hidden") else _LEFT_OUT.get(element.tag)

    def _lineage(self, name: str | None) -> list[Element]:
        """A style, and those that it is based on."""
        styles: list[Element] = []
        while name in self._styles and self._styles[name] not in styles:
            styles.append(self._styles[name])
            name = _value(styles[-1], "basedOn")
        return styles

    def _find_margins(self, section: Element) -> None:
        """Word keeps the headers of first and even pages after they are switched off."""
        has_even = _switch(self._parts.get("settings"), "evenAndOddHeaders")
        is_on = {"first": _switch(section, "titlePg"), "even": has_even}
        for reference in section:
            if reference.tag in ("headerReference", "footerReference"):
                kind, name = self._links[reference.attrib["id"]]
                if is_on.get(reference.get("type", ""), True):
                    self._margins[name] = kind
                elif any(self._package.tree(name).itertext()):
                    self._unseen["hidden text"] += 1
