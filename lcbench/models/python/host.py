"""A script that loads one of the user's files and calls into it, a JSON line at a time.

It runs under the user's interpreter, where lcbench may not be installed. So it uses the standard library alone.
"""

from __future__ import annotations

import asyncio
import hashlib
import importlib.util
import inspect
import json
import os
import queue
import re
import sys
import threading
import traceback
import types
from contextlib import suppress
from datetime import datetime
from importlib.machinery import SourceFileLoader
from itertools import groupby
from pathlib import Path
from typing import Any, TextIO

METHODS = ("add", "search", "forget", "dump", "close")
_SITES = ("site-packages", "dist-packages")
_first_digests: dict[tuple[Path, int], str] = {}


class ImportedCode:
    """Digests of the files and installed packages that this process has imported, the standard library aside.

    Each is named as from `folder` or from the import path, so that no name holds a path of this machine.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._digests: dict[str, str] = {}
        self._modules = {"__main__", "__mp_main__"}
        self._packages: dict[Path, dict[str, str]] = {}

    def compile(self, module: str, file: Path) -> types.CodeType:
        """From the very bytes of its digest, since a cached copy can outlive a quick edit."""
        source = file.read_bytes()
        self._digests[self._name(module, file)] = _digest(source)
        return compile(source, str(file), "exec", dont_inherit=True)

    def so_far(self) -> dict[str, str]:
        for module in sys.modules.keys() - self._modules:
            # An ordinary look-up would make a lazy module load.
            file, spec = (
                inspect.getattr_static(sys.modules.get(module), key, None) for key in ("__file__", "__spec__")
            )
            if isinstance(file, str) and module.partition(".")[0] != "lcbench" and not _is_standard(Path(file)):
                with suppress(OSError):
                    name, digest = self._package(Path(file)) or (self._name(module, Path(file)), "")
                    self._digests.setdefault(name, digest or _digest_as_imported(Path(file), spec))
            self._modules.add(module)
        return dict(self._digests)

    def current(self, names: list[str]) -> dict[str, str | None]:
        """The digests that these would have now. None of them is imported to find out."""
        imported = self.so_far()
        return {name: imported.get(name) or self._on_disk(name) for name in names}

    def _on_disk(self, name: str) -> str | None:
        folders = [*filter(None, [self._folder]), *map(Path, sys.path)]
        with suppress(ImportError, ValueError):  # An editable install may be on no path.
            spec = importlib.util.find_spec(re.split("[/.]", name)[0])
            folders += [Path(place).parent for place in (spec and spec.submodule_search_locations) or ()]
        for file in (folder / name for folder in folders):
            with suppress(OSError):
                package = self._package(file)
                return package[1] if package else _digest(file.read_bytes())
        return None

    def _name(self, module: str, file: Path) -> str:
        if self._folder in file.parents and not set(_SITES) & set(file.parts):
            return file.relative_to(self._folder or "").as_posix()
        return "/".join(file.parts[-1 - module.count(".") - (file.stem == "__init__") :])

    def _package(self, file: Path) -> tuple[str, str] | None:
        """The installed package that holds this file. Its installer has recorded a hash of each of its files."""
        site = next((folder for folder in file.parents if folder.name in _SITES), None)
        if not site:
            return None
        if site not in self._packages:
            records = (record.read_text("utf-8", "replace") for record in site.glob("*.dist-info/RECORD"))
            lines = sorted(line for record in records for line in record.splitlines() if ",sha256=" in line)
            by_name = groupby(lines, lambda line: line.partition(",")[0].partition("/")[0])
            self._packages[site] = {name: _digest("".join(own).encode()) for name, own in by_name}
        name = file.relative_to(site).parts[0]
        return (name, self._packages[site][name]) if name in self._packages[site] else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _digest_as_imported(file: Path, spec: object) -> str:
    """A notebook goes on running the old code of an edited file. Reloading gives the module a new spec."""
    digest, cached = _digest(file.read_bytes()), Path(getattr(spec, "cached", None) or file)
    is_edited = cached.exists() and cached.stat().st_mtime < file.stat().st_mtime
    return f"before {digest}" if _first_digests.setdefault((file, id(spec)), digest) != digest or is_edited else digest


def _is_standard(file: Path) -> bool:
    return Path(os.__file__).parent in file.parents and not set(_SITES) & set(file.parts)


def load(path: Path, name: str, imported: ImportedCode) -> Any:
    usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, module: str) -> types.CodeType | None:
        file = Path(loader.path).absolute()
        is_library = _is_standard(file) or set(_SITES) & set(file.parts)
        return usual(loader, module) if is_library else imported.compile(module, file)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
    sys.path[0] = str(path.parent)
    module = types.ModuleType(path.stem if path.stem not in sys.modules else f"{path.stem}_under_test")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(imported.compile(module.__name__, path), vars(module))
    return getattr(module, name)


def end_if_forked(process: int) -> None:
    """Only the process that was asked may answer, though a child that the user's code forked returns too."""
    if os.getpid() != process:
        os._exit(0)


def users_traceback() -> str:
    """Of the exception being handled, without the frames of lcbench and of asyncio that lead up to the user's."""
    kind, error, trace = sys.exc_info()
    ours = (str(Path(__file__).parent), str(Path(asyncio.__file__).parent))
    while trace and trace.tb_frame.f_code.co_filename.startswith(ours):
        trace = trace.tb_next
    return "".join(traceback.format_exception(kind, error, trace))


def listen(source: TextIO, requests: queue.SimpleQueue[dict[str, Any]]) -> None:
    """The pipe closes however lcbench ends, and then this process ends too, even if the user's code hangs."""
    for line in source:
        requests.put(json.loads(line))
    os._exit(0)


def main(path: Path, name: str) -> None:
    # The protocol moves to descriptors of its own, so that the user's prints and reads can't reach it.
    source, sink = os.fdopen(os.dup(0), encoding="ascii"), os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(target=listen, args=(source, requests), daemon=True).start()
    # One loop serves every call, since asynchronous clients bind to the loop that they first ran on.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    target: Any = None
    process, imported = os.getpid(), ImportedCode(path.parent)
    while (request := requests.get())["do"] != "exit":
        try:
            if request["do"] == "load":
                target = load(path, name, imported)
                # Where an object is wanted, a function that takes arguments is the thing itself and not its maker.
                signature = inspect.signature(target) if inspect.isfunction(target) else inspect.Signature()
                is_called = any(one.default is one.empty for one in signature.parameters.values())
                target = target() if request["construct"] and not is_called else target
                value: Any = [method for method in METHODS if callable(getattr(target, method, None))]
                value += ["__call__"] * is_called
            elif request["do"] == "digests":
                value = imported.current(request["of"])
            else:
                arguments = [
                    datetime.fromisoformat(one["time"]) if isinstance(one, dict) else one for one in request["with"]
                ]
                value = (getattr(target, request["method"]) if request["method"] else target)(*arguments)
                value = loop.run_until_complete(value) if inspect.isawaitable(value) else value
                value = list(value) if inspect.isgenerator(value) else value
            result = {"call": request["call"], "value": value if request["wanted"] else None, "code": imported.so_far()}
            line = json.dumps(result, default=lambda odd: {"type": type(odd).__name__})
        except BaseException:
            line = json.dumps({"call": request["call"], "traceback": users_traceback()})
        end_if_forked(process)
        sink.write(f"\n{line}\n")  # An interpreter's banner may have left a line open.
        sink.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
