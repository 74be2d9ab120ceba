"""The system's fonts for the letters that matplotlib's own lacks."""

import logging
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from lcbench.common.terminal import warn

FONT = "DejaVu Sans"


@cache
def families_for(letters: frozenset[str]) -> list[str]:
    """The last is for a browser, which draws an SVG with fonts of its own."""
    missing, families = _lacking(font_manager.findfont(FONT), letters), [FONT]
    if not missing:
        return [*families, "sans-serif"]
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # Few of these fonts have a bold face.
    # Matplotlib's own list of fonts is cached, and may be older than the one that the user has just installed.
    for path in sorted(font_manager.findSystemFonts(), key=_plainest_first):
        with suppress(OSError, RuntimeError, NotImplementedError):  # Some system fonts hold only pictures.
            if missing and (left := _lacking(path, missing)) != missing:
                font_manager.fontManager.addfont(path)
                missing, families = left, [*families, FT2Font(path).family_name]
    if missing:
        warn(f"No font here has {''.join(sorted(missing))[:20]}. Install one, such as Noto, for the PNG and PDF files.")
    return [*families, "sans-serif"]


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    return "sans" not in path.lower(), "regular" not in path.lower(), path


def _lacking(path: str, letters: frozenset[str]) -> frozenset[str]:
    font = FT2Font(path)
    return frozenset(letter for letter in letters if letter.isprintable() and not font.get_char_index(ord(letter)))
