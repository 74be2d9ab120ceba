"""A document as Markdown, with its figures as files beside it."""

import re
from collections.abc import Iterable

from lcbench.common.terminal import printable
from lcbench.report.document import Block, Bullets, Code, Document, Paragraph, Picture, Table

# Markup anywhere, what opens a list or a rule, and what viewers turn into a link.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&#~$@]|^[-+=](?!\d)|:(?=//)|(?<=www)\.", re.IGNORECASE)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def markdown_of(document: Document, figures: str = "png") -> str:
    parts = [f"# {_text(document.title)}", *filter(None, [_text(document.date)])]
    if document.warning:
        parts.append(f"> **{_text(document.warning)}**")
    for section in document.sections:
        parts += [f"## {_text(section.title)}", *(_block(block, figures) for block in section.blocks)]
    return "\n\n".join(parts) + "\n"


def markdown_of_blocks(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def _block(block: Block, figures: str = "png") -> str:
    match block:
        case Paragraph(text, lead):
            return f"**{_text(lead)}:** {_text(text)}" if lead else _text(text)
        case Bullets(lead, items):
            return "\n".join([f"**{_text(lead)}**", "", *(f"- {_text(item)}" for item in items)])
        case Picture(name, caption):
            return f"![{_text(name)}]({name}.{figures})\n\n{_text(caption)}"
        case Code(text):
            fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
            return f"{fence}text\n{printable(text)}\n{fence}"
        case Table():
            return _table(block)


def _table(table: Table) -> str:
    rows = [[_text(cell) for cell in row] for row in (table.header, *table.rows)]
    rows.insert(1, [":--" if name in table.text_columns else "--:" for name in table.header])
    return f"### {_text(table.title)}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)
