"""A short document as one PDF page. Typst shapes any script, with the system's fonts where DejaVu lacks a letter."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib as mpl
import typst

from lcbench.common.terminal import printable
from lcbench.report.document import Document


def pdf_of(document: Document, pngs: Mapping[str, bytes]) -> bytes:
    """The template gets the document as data, so none of its text can become markup."""
    template, fonts = Path(__file__).with_name("page.typ"), Path(mpl.get_data_path(), "fonts", "ttf")
    files = {"page.json": json.dumps(_shown(asdict(document))).encode(), "page.typ": template.read_bytes(), **pngs}
    with TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        return typst.compile(Path(scratch, "page.typ"), font_paths=[fonts])


def _shown(part: object) -> object:
    if isinstance(part, dict):
        return {name: _shown(value) for name, value in part.items()}
    if isinstance(part, list | tuple):
        return list(map(_shown, part))
    return printable(part) if isinstance(part, str) else part
