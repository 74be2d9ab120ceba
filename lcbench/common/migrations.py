"""All that lcbench knows of earlier formats. What they stored is brought up to date as it is read."""

import html
import json
import re
import struct
from collections.abc import Collection
from pathlib import Path
from typing import Any

_FRENCH = re.compile(r"\b(voici|quel(le)?s? (est|sont)|combien|du produit)\b", re.IGNORECASE)
_PAGE = re.compile(r'<!doctype html>.*<link rel="icon" href="data:,">.*color: #1c2127;', re.DOTALL)
_TABLE = re.compile(r"run,label,model,task,strategy,(cards,trial,request,key,|series,cards,tokens,scored,)")
# Matplotlib names a tick mark by a hash that is salted with the word "lcbench".
_SVG = re.compile(r'<\?xml .*?width="([\d.]+)pt" height="([\d.]+)pt".*id="m7936013b60"', re.DOTALL)
_PIXELS_A_POINT = 150 / 72
_PNG_AT_150_DPI = b"pHYs\0\0\x17\x12\0\0\x17\x12\x01"


def run_of_format_1(manifest: dict[str, Any], options: Collection[str]) -> dict[str, Any]:
    """`run.json` as it is read today. Its `format` stays 1, which keeps the run from being written to."""
    settings, identity = manifest["settings"], manifest["identity"]
    updated = {
        "name": manifest.get("name") or manifest["model"],
        # It stored the options of every command.
        "settings": {name: value for name, value in settings.items() if name in ("command", *options)},
        "identity": {name: value for name, value in identity.items() if name == "--system" or name[:2] != "--"},
    }
    if "guide" in identity:  # It was "larkfield-en (954dfc6b2c0e2bd0)".
        updated["identity"]["guide"] = str(identity["guide"]).rpartition("(")[2].rstrip(")")
    if manifest.get("name") is None and settings.get("command") != "memory":
        # The first release had one wording, which offered null.
        updated["asking"] = {"reply": "json-or-null", "ask": identity.get("--ask") or "together"}
        updated["settings"]["reply"] = "json-or-null"
    return manifest | updated


def recipe_of_format_1(recipe: dict[str, Any]) -> dict[str, Any]:
    """It named no language, and its `reply` held the sentence that offers null."""
    wording = recipe.get("wording")
    if not (isinstance(wording, dict) and isinstance(reply := wording.get("reply"), str)):
        return recipe | {"format": 2}  # Its checks name what is missing.
    language = "fr" if _FRENCH.search(f"{wording.get('intro')} {wording.get('lookup')}") else "en"
    plain = " ".join(part for part in re.split(r"(?<=[.!?])\s+", reply) if not re.search(r"(?i)\bnull\b", part))
    replies = {"reply": plain if "{form}" in plain or "{form}" not in reply else None, "reply_or_null": reply}
    return recipe | {"format": 2, "wording": {"language": language} | wording | replies}


def is_from_an_earlier_release(path: Path) -> bool:
    """Whether a table, page or figure is ours, though releases up to format 1 kept no list of them.

    A file that bears no mark of its own must agree with one beside it that does.
    """
    try:
        return bool(_recognised(path, path.read_bytes()))
    except (OSError, ValueError, LookupError, TypeError, RecursionError, struct.error):
        return False


def _recognised(path: Path, data: bytes) -> object:
    def beside(suffix: str) -> str:
        return path.with_suffix(suffix).read_text("utf-8")

    match path.stem, path.suffix:
        case "summary", ".json":
            return json.loads(data).keys() >= {"format", "cost_usd", "unsettled_usd", "curves", "runs"}
        case _, ".csv":
            return _TABLE.match(data.decode())
        case "compare", suffix:
            sentence = (found := json.loads(beside(".json")))["sentence"]
            is_ours = found["format"] == 1 and sentence.lower().startswith(f"{found['verdict']}: ")
            if suffix == ".md":
                return is_ours and data.decode().replace("\\", "").startswith(sentence.replace("\\", ""))
            return is_ours and (suffix == ".json" or _is_our_png(data))
        case "brief" | "report", suffix:
            if not _PAGE.match(page := beside(".html")):
                return False
            if suffix == ".md":
                text = re.sub(r"(?m)^!\[.*|^`{3,}text$", "", data.decode())
                return _words(text) and _words(text) <= _words(html.unescape(page))
            return suffix == ".html" or (b"ReportLab" in data and b"/CreationDate (D:20000101000000" in data)
    if not (svg := _SVG.match(beside(".svg"))):
        return False
    if path.suffix == ".png":
        pixels = struct.unpack(">II", data[16:24])
        return _is_our_png(data) and all(abs(pixels[n] - float(svg[n + 1]) * _PIXELS_A_POINT) < 2 for n in (0, 1))
    return path.suffix == ".svg" or (b"Matplotlib pdf backend" in data and b"/CreationDate" not in data)


def _is_our_png(data: bytes) -> bool:
    """Other programs, and matplotlib by default, write their name where ours have the resolution."""
    return data.startswith(b"\x89PNG") and data[37:].startswith(_PNG_AT_150_DPI)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text))
