"""Which files of a folder are the user's documents."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE, read_text

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


MARKUP = _suffixes("md markdown mdx rst")
HTML = _suffixes("html htm xhtml")
# Settings and data, such as JSON, YAML and .env, are not listed, since that is where keys are kept.
SOURCE = _suffixes(
    "asm astro bash bat c cc cjs clj cljs cmake cpp cs css cts cu cxx d dart el elm erl ex exs f f90 fish fs go gradle "
    "graphql groovy h hh hpp hrl hs hxx java jl js jsx kt kts less lisp lua m mjs mk ml mli mm mts nim nix pas php pl "
    "pm proto ps1 py pyi pyx r rb rkt rs s sass scala scm scss sh sol sql sv svelte swift tcl tf ts tsx v vb vhd vue "
    "zig zsh"
)
_SUFFIXES = MARKUP | HTML | SOURCE | _suffixes("txt text log srt vtt tex adoc org pdf docx")
_NAMES = ("readme", "license", "changelog", "makefile", "dockerfile")
_INSTALLED = ("node_modules", "bower_components", "site-packages", "__pycache__", "__MACOSX")
_Rules = list[tuple[Path, "GitIgnoreSpec"]]  # each with the folder that it applies to, the innermost first


def documents_in(folder: Path, left_out: dict[str, list[str]]) -> list[Path]:
    """The rest is added to `left_out`, under its reason."""
    root, files = folder.resolve(), []
    try:
        for path, reason in _walk(root, _rules_above(root)):
            if reason:
                left_out[reason].append(path.relative_to(root).as_posix())
            else:
                files.append(folder / path.relative_to(root))
    except OSError as error:
        raise InputError(f"Can't read {error.filename}: {error.strerror}. Move it out of {folder}.") from None
    return sorted(files, key=Path.as_posix)


def _walk(root: Path, rules: _Rules) -> Iterator[tuple[Path, str | None]]:
    waiting = [(root, rules)]
    while waiting:
        folder, rules = waiting.pop()
        rules = _rules_in(folder) + rules
        for path in sorted(folder.iterdir()):
            reason = _reason_to_skip(path, rules)
            if not reason and path.is_dir():
                waiting.append((path, rules))
            else:
                yield path, reason


def _reason_to_skip(path: Path, rules: _Rules) -> str | None:
    if path.name.startswith((".", "~$")):  # Word keeps a hidden ~$ file beside each open document.
        return "hidden files and folders"
    if path.is_symlink():  # What a link finds inside the folder is judged under its own name.
        return "links"
    if _is_ignored(path, rules):
        return "what git ignores"
    if path.is_dir():
        is_installed = path.name in _INSTALLED or any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        return "installed packages and caches" if is_installed else None
    is_document = path.suffix.lower() in _SUFFIXES or path.name.lower() in _NAMES
    return None if is_document and path.is_file() else "files of other types"


def _is_ignored(path: Path, rules: _Rules) -> bool:
    end = "/" if path.is_dir() else ""
    verdicts = (spec.check_file(path.relative_to(base).as_posix() + end).include for base, spec in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _rules_above(root: Path) -> _Rules:
    """Those of the repository around the folder, unless they ignore the very folder that was asked for."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    rules = [rule for parent in root.parents if parent.is_relative_to(top) for rule in _rules_in(parent)]
    return [rule for rule in rules if not _is_ignored(root, [rule])]


def _rules_in(folder: Path) -> _Rules:
    from pathspec import GitIgnoreSpec

    rules = []
    for file in (folder / ".gitignore", folder / ".git/info/exclude"):
        try:
            if file.is_file():
                rules.append((folder, GitIgnoreSpec.from_lines(read_text(file, MEGABYTE).splitlines())))
        except ValueError:
            raise InputError(f"{file} has a pattern that is not valid. Correct it there.") from None
    return rules
