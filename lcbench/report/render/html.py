"""A document as one HTML file that needs no network and runs no script."""

import base64
import re
from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from lcbench.common.terminal import printable
from lcbench.report.document import Document


def page_of(document: Document, svgs: Mapping[str, bytes]) -> str:
    """Figures go in as images, not as inline SVG, so that nothing in one is part of the page."""
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    # A line break after the dashes of an option would make it another option.
    environment.filters["around_options"] = re.compile(r"(?<!\S)(--[a-z][a-z-]{1,24})").split
    template = environment.from_string(files("lcbench.report.render").joinpath("page.html").read_text(encoding="utf-8"))
    images = {name: {"data": base64.b64encode(svg).decode(), "width": _pixels(svg)} for name, svg in svgs.items()}
    return template.render(document=document, images=images)


def _pixels(svg: bytes) -> int:
    points = re.search(rb'width="([\d.]+)pt"', svg)
    return round(float(points[1]) * 4 / 3) if points else 640
