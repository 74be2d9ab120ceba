"""The text that a browser shows of a page, with a line for each list item and table row."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from lcbench.common.errors import InputError
from lcbench.parsing.wording import vocabulary

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_NEVER_SHOWN = (
    "[hidden], script, style, template, noscript, noembed, noframes, iframe, object, audio, video, canvas, datalist, "
    "dialog:not([open]), rp, svg title, svg desc, svg metadata, svg defs, [display=none], [visibility=hidden]"
)
_VALUE_NOT_SHOWN = ("hidden", "password", "radio", "checkbox")
_ZERO = r"0*\.?0+[a-z%]*"
# These hide an element with all that it holds. A child can undo those of the second kind.
_REMOVING = {"display": "none", "content-visibility": "hidden", "mso-hide": "all", "opacity": _ZERO}
_REMOVING |= dict.fromkeys(("left", "top", "text-indent"), r"-\d{4,}[a-z]+")
_INHERITED = {"visibility": "hidden|collapse", "font-size": _ZERO, "color": "transparent"}
_PROPERTIES = {*_REMOVING, *_INHERITED, "height", "max-height", "overflow", "white-space"}

# Marks for the gaps between pieces of text. Where several meet, `_gap` chooses.
_LINE, _PARAGRAPH, _CELL, _ROW, _TABLE, _BREAK, _SPACE = "\1\2\3\4\5\6\7"
_GAPS = {"tr": _ROW, "table": _TABLE}
_GAPS |= dict.fromkeys(vocabulary("li dt dd div option caption legend summary text textarea"), _LINE)
_GAPS |= dict.fromkeys(
    vocabulary(
        "p h1 h2 h3 h4 h5 h6 title pre xmp blockquote hr dl address article aside center details dialog fieldset "
        "figure figcaption footer form header main nav section"
    ),
    _PARAGRAPH,
)
_DEEPEST = 20_000
_NESTING = re.compile(
    r"<(/?)(?!(?:p|li|d[dt]|t[dhr]|option|[bh]r|img|input|meta|link|a|span|font)\b)[a-z][^<>]*+(?<!/)>", re.IGNORECASE
)
_FORMATTING = "b|big|code|em|i|nobr|s|small|strike|strong|tt|u"


def html_text(html: str, unseen: Counter[str]) -> str:
    tree = _parse(html)
    styles = _styles(tree)
    never_shown = {node.mem_id for node in tree.css(_NEVER_SHOWN)}
    unseen["pictures"] += len(tree.css("img"))
    pieces, numbers = [], Counter[int]()
    # The walk keeps its own stack, since unclosed tags nest thousands deep.
    waiting: list[tuple[Any, dict[str, str]]] = [(tree.root, {})]
    while waiting:
        node, inherited = waiting.pop()
        if isinstance(node, str):
            pieces.append(node)
        elif node.is_comment_node:
            unseen["comments"] += 1
        elif node.is_text_node:
            text = re.sub("[\1-\7]", "", node.text_content)
            if _hides(inherited, _INHERITED):
                unseen["hidden elements"] += bool(text.strip())
            elif inherited.get("white-space", "").startswith("pre"):
                pieces.append(text.replace(" ", _SPACE))
            else:
                pieces.append(re.sub(r"[ \t\n\f\r]+", " ", text))
        elif node.mem_id in never_shown or _removes(styles.get(node.mem_id, {})):
            kind = "scripts and styles" if node.tag in ("script", "style") else "hidden elements"
            unseen[kind] += bool(node.tag in ("template", "iframe") or node.text().strip())
        else:
            own = {"white-space": "pre"} if node.tag in ("pre", "xmp", "textarea") else {}
            own |= {name: value for name, value in styles.get(node.mem_id, {}).items() if value != "inherit"}
            before, after = _around(node, numbers)
            pieces.append(before)
            waiting.append((after, {}))
            inherited = inherited | own if own else inherited
            waiting += [(child, inherited) for child in reversed(list(node.iter(include_text=True)))]
    return re.sub("[ \1-\6]{2,}|[\1-\6]", _gap, "".join(pieces)).replace(_SPACE, " ").strip("\n")


def hides_its_content(tag: str) -> bool:
    """Whether this opening tag, on its own, hides what follows it."""
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(tag)
    styles = _styles(tree).values()
    return bool(tree.css(_NEVER_SHOWN)) or any(_removes(style) or _hides(style, _INHERITED) for style in styles)


def _parse(html: str) -> "LexborHTMLParser":
    from selectolax.lexbor import LexborHTMLParser

    # The parser copies each unclosed <font> or <b id=1> into every later paragraph, and slows down with depth.
    html = re.sub(r"(?i)<(/?)font\b", r"<\1span", html)
    unclosed = len(re.findall(rf"(?i)<(?:{_FORMATTING})\s", html)) - len(re.findall(rf"(?i)</(?:{_FORMATTING})>", html))
    depth = max(accumulate(-1 if slash else 1 for slash in _NESTING.findall(html)), default=0)
    if depth > _DEEPEST or (unclosed > 100 and unclosed * html.count("<") > 20_000_000):
        raise InputError("Too many of its tags are open at once. Close them, or save the page as text.")
    # XHTML closes these in their opening tag, which HTML takes for the start of a script or title without end.
    html = re.sub(r"(?i)<(script|style|title|textarea|iframe)\b[^<>]*/>", r"\g<0></\1>", html)
    tree = LexborHTMLParser(html + "<lcbench-end></lcbench-end>")
    if not tree.css("lcbench-end"):
        raise InputError("It ends inside a tag, comment or script, or is made of frames. Save the whole page again.")
    return tree


def _around(node: "LexborNode", numbers: Counter[int]) -> tuple[str, str]:
    """What stands before and after an element's own text."""
    tag, parent = node.tag or "", node.parent
    gap = _GAPS.get(tag, "")
    if parent and tag in ("li", "td", "th"):
        numbers[parent.mem_id] += 1
        if tag != "li":
            return _CELL * (numbers[parent.mem_id] > 1), ""
        start = parent.attributes.get("start") or "1"
        number = numbers[parent.mem_id] - 1 + (int(start[:9]) if start.isdecimal() else 1)
        return gap + (f"{number}. " if parent.tag == "ol" else "- "), gap
    if parent and tag in ("ul", "ol"):
        gap = _LINE if parent.tag == "li" else _PARAGRAPH
    if tag == "input" and (node.attributes.get("type") or "").lower() not in _VALUE_NOT_SHOWN:
        return " " + " ".join((node.attributes.get("value") or "").split()), " "
    return _BREAK if tag == "br" else gap, gap


def _gap(match: re.Match[str]) -> str:
    marks = match[0]
    cells = " | " * marks.rpartition(_ROW)[2].count(_CELL)  # Empty cells at the end of a row are dropped.
    if _TABLE in marks or _ROW in marks:
        return ("\n\n" if _TABLE in marks else "\n") + cells.lstrip()
    if _PARAGRAPH in marks or marks.count(_BREAK) > 1:
        return cells or "\n\n"
    return cells or ("\n" if marks.strip(" ") else " ")


def _hides(style: dict[str, str], values: dict[str, str]) -> bool:
    return any(re.fullmatch(values[name], style[name]) for name in style.keys() & values.keys())


def _removes(style: dict[str, str]) -> bool:
    is_flat = _hides(style, {"height": _ZERO, "max-height": _ZERO}) and style.get("overflow") == "hidden"
    return is_flat or _hides(style, _REMOVING)


def _styles(tree: "LexborHTMLParser") -> dict[int, dict[str, str]]:
    """For each element, the values that win the cascade of the page's own <style> and style attributes."""
    import tinycss2
    from selectolax.lexbor import SelectolaxError

    found: list[tuple[tuple[int, ...], list[LexborNode], str, str]] = []
    sheets = [node.text() for node in tree.css("style") if _is_for_screen(node.attributes.get("media") or "")]
    try:
        rules = [rule for sheet in sheets for rule in _rules(tinycss2.parse_stylesheet(sheet, skip_comments=True))]
    except RecursionError:
        raise InputError("Its style sheet is nested too deeply. Save the page as text.") from None
    for selector, declarations in rules:
        try:
            nodes = tree.css(selector)
        except SelectolaxError:  # These select something other than an element, such as ::before.
            continue
        specificity = [len(re.findall(part, selector)) for part in ("#", r"[.\[:]", r"(?:^|[\s>+~])[a-zA-Z]")]
        found += [((important, 0, *specificity), nodes, name, value) for important, name, value in declarations]
    for node in tree.css("[style]"):
        declarations = _declarations(node.attributes["style"] or "")
        found += [((important, 1), [node], name, value) for important, name, value in declarations]
    styles: dict[int, dict[str, str]] = defaultdict(dict)
    for _, nodes, name, value in sorted(found, key=lambda entry: entry[0]):
        for node in nodes:
            styles[node.mem_id][name] = value
    return styles


def _rules(rules: Iterable[Any]) -> Iterator[tuple[str, list[tuple[bool, str, str]]]]:
    import tinycss2

    for rule in rules:
        if rule.type == "qualified-rule" and (declarations := _declarations(rule.content)):
            selectors = "".join("\0" if token == "," else token.serialize() for token in rule.prelude).split("\0")
            yield from ((selector.strip(), declarations) for selector in selectors)
        elif getattr(rule, "lower_at_keyword", "") in ("media", "layer", "supports"):
            applies = rule.content and _is_for_screen(tinycss2.serialize(rule.prelude))
            yield from _rules(tinycss2.parse_rule_list(rule.content) if applies else [])


def _is_for_screen(media: str) -> bool:
    """The page is taken as a wide screen shows it."""
    return any(not re.search(r"(?i)print|speech|max-|prefers-|\bnot\b|<", query) for query in media.split(","))


def _declarations(block: Any) -> list[tuple[bool, str, str]]:
    import tinycss2

    return [
        (item.important, item.lower_name, tinycss2.serialize(item.value).strip().lower())
        for item in tinycss2.parse_blocks_contents(block, skip_comments=True)
        if item.type == "declaration" and item.lower_name in _PROPERTIES
    ]
