"""Recognises the tables, pages and figures of releases that kept no list of their files, by what is in them."""

import html
import json
import re
import struct
from pathlib import Path

_PAGE = re.compile(r'<!doctype html>.*<link rel="icon" href="data:,">.*color: #1c2127;', re.DOTALL)
_TABLE = re.compile(r"run,label,model,task,strategy,(cards,trial,request,key,|series,cards,tokens,scored,)")
# Matplotlib names a tick mark by a hash that is salted with the word "lcbench".
_SVG = re.compile(r'<\?xml .*?width="([\d.]+)pt" height="([\d.]+)pt".*id="m7936013b60"', re.DOTALL)
_PIXELS_A_POINT = 150 / 72
_PNG_AT_150_DPI = b"pHYs\0\0\x17\x12\0\0\x17\x12\x01"


def is_from_an_earlier_release(path: Path) -> bool:
    """A file that bears no mark of its own must agree with one beside it that does."""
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
