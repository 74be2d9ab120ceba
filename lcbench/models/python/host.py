"""A script that loads one of the user's files and calls into it, a JSON line at a time.

It runs under the user's interpreter, where lcbench may not be installed. So it uses the standard library alone.
"""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import queue
import sys
import threading
import traceback
import types
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

METHODS = ("add", "search", "forget", "dump", "close")


def load(path: Path, name: str) -> Any:
    sys.path[0] = str(path.resolve().parent)
    module = types.ModuleType(path.stem if path.stem not in sys.modules else f"{path.stem}_under_test")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module
    # It is compiled afresh, since a cached copy can outlive a quick edit.
    exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    return getattr(module, name)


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
    while (request := requests.get())["do"] != "exit":
        try:
            if request["do"] == "load":
                target = load(path, name)() if request["construct"] else load(path, name)
                value: Any = [method for method in METHODS if callable(getattr(target, method, None))]
            else:
                arguments = [
                    datetime.fromisoformat(one["time"]) if isinstance(one, dict) else one for one in request["with"]
                ]
                value = (getattr(target, request["method"]) if request["method"] else target)(*arguments)
                value = loop.run_until_complete(value) if inspect.isawaitable(value) else value
                value = list(value) if inspect.isgenerator(value) else value
            line = json.dumps(
                {"value": value if request["wanted"] else None}, default=lambda odd: {"type": type(odd).__name__}
            )
        except BaseException:
            line = json.dumps({"traceback": users_traceback()})
        sink.write(line + "\n")
        sink.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
