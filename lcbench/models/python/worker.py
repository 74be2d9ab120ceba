"""Runs the user's code in a process of its own, so that it can hang, print or crash without harm."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self

from lcbench.common.errors import Incomplete, InputError
from lcbench.common.files import MEGABYTE, read_bytes
from lcbench.common.redaction import redact
from lcbench.common.terminal import note, one_line
from lcbench.models.base import CODE_NAME, RequestError, TimedOut

HOST = Path(__file__).with_name("host.py")
LOAD_SECONDS, EXIT_SECONDS = 900, 2


class CodeVersions:
    """The digest of each file and package that the user's code has imported in a run. There is only ever one."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}

    def add(self, digests: Mapping[str, str]) -> None:
        for name, digest in digests.items():
            if self.digests.setdefault(name, digest) != digest:
                raise Incomplete(f"{one_line(name)} changed during the run. Add --fresh to measure the new code.")

    def resume(
        self, stored: Iterable[Mapping[str, str]], current: Callable[[list[str]], Mapping[str, str | None]]
    ) -> str | None:
        """Take over what an earlier run imported, or say what has changed since."""
        earlier = {pair for digests in stored for pair in digests.items()}
        now = current(sorted({name for name, _ in earlier})) if earlier else {}
        for name, digest in sorted(earlier):
            if now[name] != digest:
                return f"{one_line(name)} {'has changed' if now[name] else 'is not on the import path'}"
        self.add(dict(earlier))
        return None


@dataclass(frozen=True)
class UserCode:
    """What `python/FILE.py:NAME` names. Making one reads the file, and runs none of it."""

    path: Path
    name: str
    python: str
    digest: str
    versions: CodeVersions = field(default_factory=CodeVersions)

    @classmethod
    def named(cls, text: str, python: str | None) -> Self:
        found = re.fullmatch(CODE_NAME, text)
        assert found
        path = Path(found[1]).expanduser()
        # A Path would turn ./python into a name to look up.
        if not (interpreter := shutil.which(os.path.expanduser(python)) if python else sys.executable):  # noqa: PTH111
            raise InputError(f"python={python} is not a program. Give an interpreter, such as .venv/bin/python.")
        # Another environment is another system. Links stay as they are, since environments link to one program.
        digest = hashlib.sha256(
            read_bytes(path, 10 * MEGABYTE) + os.fsencode((python and Path(interpreter).absolute()) or "")
        )
        return cls(path, found[2], interpreter, digest.hexdigest())

    def changed_since(self, stored: Iterable[Mapping[str, str]]) -> str | None:
        """It loads the file, which may add to the import path."""

        def current(names: list[str]) -> Any:
            with closing(Worker(self, LOAD_SECONDS)) as worker:
                return worker.digests(names)

        return self.versions.resume(stored, current)

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"


def users_error(traceback: str) -> RequestError:
    note(redact(traceback).rstrip())
    # A message may have many lines. Its first one follows the indented lines of the last frame.
    lines = traceback.strip().rpartition('\n  File "')[2].splitlines()
    error = next((line for line in lines[1:] if not line.startswith(" ")), lines[-1])
    return RequestError(f"your code raised {one_line(error)}")


class Worker:
    """It serves one call at a time. After a time-out it is dead, and the caller makes another."""

    def __init__(self, code: UserCode, timeout: float, *, construct: bool = False) -> None:
        """With `construct`, the name is a class, and calls go to the methods of one instance."""
        self._process = subprocess.Popen(
            [code.python, "-u", HOST, code.path, code.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # so that its own children can be ended with it
        )
        self._versions = code.versions
        self._calls = 0
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()
        try:
            self.methods: list[str] = self._exchange({"do": "load", "construct": construct, "wanted": True}, timeout)
        except BaseException as error:
            self.close()
            if isinstance(error, RequestError):
                raise InputError(
                    f"{code} can't be loaded: {error}. Mend it, or name its interpreter with python=."
                ) from None
            raise

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str | None, *arguments: object, timeout: float, wanted: bool = True) -> Any:
        """Raises `RequestError`. A result that isn't `wanted` may be of any type."""
        sent = [{"time": one.isoformat()} if isinstance(one, datetime) else one for one in arguments]
        return self._exchange({"do": "call", "method": method, "with": sent, "wanted": wanted}, timeout)

    def digests(self, names: list[str]) -> Any:
        """Those that these files and packages have now."""
        try:
            return self._exchange({"do": "digests", "of": names, "wanted": True}, LOAD_SECONDS)
        except RequestError as error:
            raise Incomplete(f"Can't tell whether your code has changed: {error}. Add --fresh.") from None

    def close(self) -> None:
        """It gets a moment to run its own exit handlers."""
        with suppress(OSError, subprocess.TimeoutExpired):
            self._send({"do": "exit"})
            self._process.wait(EXIT_SECONDS)
        self._kill()

    def _kill(self) -> None:
        assert self._process.stdin
        if sys.platform != "win32" and not self._process.stdin.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()

    def _send(self, request: dict[str, object]) -> None:
        assert self._process.stdin
        if not self._process.stdin.closed:
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"")

    def _exchange(self, request: dict[str, object], timeout: float) -> Any:
        self._calls += 1
        with suppress(OSError):  # if it has died, its output ends
            self._send(request | {"call": self._calls})
        line, deadline = b"\n", time.monotonic() + timeout
        try:
            # Any other line is an interpreter's banner, or the result of a call that was given up.
            while line and not line.startswith(b'{"call": %d,' % self._calls):
                line = self._lines.get(timeout=max(0, deadline - time.monotonic()))
        except Empty:
            self._kill()
            raise TimedOut(f"your code gave no result within {timeout:g} s (--timeout allows more)") from None
        if not line.endswith(b"\n"):
            self._kill()
            raise RequestError(f"your code ended its process, with status {self._process.returncode}")
        result = json.loads(line)
        if "traceback" in result:
            raise users_error(result["traceback"])
        self._versions.add(result["code"])
        return result["value"]
