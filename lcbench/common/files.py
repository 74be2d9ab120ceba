"""Reading the files that users hand us."""

import json
import os
import re
import tomllib
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line, warn

T = TypeVar("T")
MEGABYTE = 1_000_000
_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
GENERATORS = next(folder for parent in (_PACKAGE, _PACKAGE.parent) if (folder := parent / "generators").is_dir())
_adapters: dict[object, TypeAdapter[Any]] = {}


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = b"" if os.fstat(file.fileno()).st_size > limit else file.read(limit + 1)
            too_large = max(len(data), os.fstat(file.fileno()).st_size) > limit
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the path.") from None
    if too_large:
        raise InputError(f"{path} is over the limit of {limit // MEGABYTE} MB. Use a part of it.")
    return data


def decode(data: bytes, path: Path) -> str:
    """Text as editors and spreadsheets save it, with any line ends."""
    import chardet

    # With the code pages of DOS, old Macs and mainframes in the running, short Western files are often misread.
    era = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
    encoding = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1, no_match_encoding=None)["encoding"]
    try:
        text = data.decode(encoding or "undefined")  # Python's codec of this name refuses everything.
    except UnicodeError:
        raise InputError(f"{path} is not text, or its encoding is damaged. Save it as UTF-8 text.") from None
    if not str(encoding).lower().startswith("utf") and not text.isascii():
        words = islice(re.finditer(r"\w{0,8}[^\0-\x7f]\w{0,8}", text), 200)
        shown = one_line(" ".join(dict.fromkeys(word[0] for word in words)), 60)
        warn(f'{path} was read as {encoding}, which gives "{shown}". If that is wrong, save it as UTF-8.')
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int) -> str:
    return decode(read_bytes(path, limit), path)


def read_data(path: Path, ours: bool = False) -> Any:
    """Parse a TOML file, or JSON or JSON Lines if its name says so. Files that lcbench wrote are UTF-8."""
    data = read_bytes(path, 5 * MEGABYTE)
    is_json = path.suffix.lower() in (".json", ".jsonl")
    try:
        text = data.decode("utf-8-sig") if ours or path.parent == GENERATORS else decode(data, path)
        if path.suffix.lower() == ".jsonl":
            return [json.loads(line, object_pairs_hook=unique_members) for line in text.split("\n") if line.strip()]
        return json.loads(text, object_pairs_hook=unique_members) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        language = "JSON" if is_json else "TOML"
        raise InputError(f"{path} is not valid {language}: {one_line(str(error))}. Correct it there.") from None


def unique_members(members: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's reader would silently keep only the last."""
    found = dict(members)
    if len(found) < len(members):
        raise ValueError(f"the key {Counter(name for name, _ in members).most_common(1)[0][0]!r} is given twice")
    return found


def adapter_of(shape: type[T]) -> TypeAdapter[T]:
    """Building one takes milliseconds, and a command opens the same folder many times."""
    if shape not in _adapters:
        _adapters[shape] = TypeAdapter(shape)
    return _adapters[shape]


def validate(shape: type[T], data: object, path: Path) -> T:
    """Check parsed data against its shape, and name the first key at fault."""
    try:
        return adapter_of(shape).validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        cause = first["msg"].removeprefix("Value error, ")
        problem = one_line(f"{place}: {cause}" if place else cause)
        raise InputError(f"{path}: {problem}. See docs/formats.md for the format.") from None


def refuse_newer(data: object, known: int, path: Path) -> None:
    found = data.get("format") if isinstance(data, dict) else None
    if isinstance(found, int) and found > known:
        raise InputError(f"{path} has format {found}, and this lcbench reads up to {known}. Upgrade lcbench.")
