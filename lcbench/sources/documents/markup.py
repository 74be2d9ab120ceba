"""Markdown and RST as they are written, without what their rendered page doesn't show."""

import re
from collections import Counter

from lcbench.common.errors import InputError
from lcbench.sources.documents.html import hides_its_content

_MARKDOWN = (
    # Code is matched first, so that a comment in an example stays.
    r"(?P<code>^[ \t>]*+(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:\n[ \t>]*+(?P=fence)|\Z)"
    r"|(?<!`)(?P<ticks>`++)(?:[^\n]|\n(?!\n)){1,1000}?(?<!`)(?P=ticks)(?!`)|\\[`<])"
    r"|(?P<comment>^ {0,3}<!--.*?(?:-->|(?P<endless>\Z))|<!--(?:(?!<!--).)*?-->|^\[[^]\n]*\]: *(?:#|<>) [^\n]*)"
    r"|(?P<tag><(?P<slash>/?)(?P<name>[a-zA-Z][\w-]*+)(?:\s[^<>]*)?(?<!/)>)"
)
_MDX = r"|(?P<script>\{/\*(?:(?!\{/\*).)*?\*/\}|^import [^\n]*['\"];?$|^export (?:const|default) [^\n]*[^{(\[\n]$)"
# In RST, a block that starts with two dots is a comment unless it is a directive, a target or a footnote.
_RST_COMMENT = re.compile(r"^\.\.(?: +(?![ _\[|]|[\w:.+-]+ ?::).*|(?=\n[ \t]))(?:\n+[ \t].*)*", re.MULTILINE)


def markup_text(text: str, suffix: str, unseen: Counter[str]) -> str:
    if suffix == ".rst":
        text, unseen["comments"] = _RST_COMMENT.subn("", text)
        return text
    kept, done = [], 0
    last_closed = {tag[1].lower(): tag.start() for tag in re.finditer(r"</([\w-]+)", text)}
    hidden: list[re.Match[str]] = []  # the opening tag of a hidden element, and those of its name inside it
    for match in re.finditer(_MARKDOWN + _MDX * (suffix == ".mdx"), text, re.MULTILINE | re.DOTALL):
        if match["endless"] is not None:
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(f"The comment on line {line} is never closed, so it hides the rest. Close it with -->.")
        if hidden:
            if (match["name"] or "").lower() == hidden[0]["name"].lower():
                hidden = hidden[:-1] if match["slash"] else [*hidden, match]
                done = done if hidden else match.end()
        elif match["tag"]:
            # Without a closing tag, it is a placeholder in prose, such as <script>, or holds nothing.
            is_closed = last_closed.get(match["name"].lower(), 0) > match.start()
            if is_closed and not match["slash"] and hides_its_content(match[0]):
                unseen["hidden elements"] += 1
                kept.append(text[done : match.start()])
                hidden, done = [match], match.start()
        elif not match["code"]:
            unseen["comments" if match["comment"] else "scripts and styles"] += 1
            kept.append(text[done : match.start()])
            done = match.end()
    if hidden:
        line = text.count("\n", 0, hidden[0].start()) + 1
        raise InputError(f"The hidden <{hidden[0]['name']}> on line {line} is never closed. Close it.")
    return "".join([*kept, text[done:]])
