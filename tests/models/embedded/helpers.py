"""Stand-in programs, and a second process that holds a server."""

import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.real import MODEL

VERSIONS = ["0.9.6", "0.24.0", "0.33.0", "0.35.0", "0.40.0"]
WEIGHTS = b"GGUF" + bytes(1_000_000)
HOLD = f"""
import sys
from lcbench.models.embedded import private_ollama
with private_ollama({MODEL!r}, version=sys.argv[1] or None) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


def script(path: Path, body: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n")
    path.chmod(0o755)
    return path


def fake_ollama(path: Path, version: str = "0.24.0") -> Path:
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("fake_ollama.py")), version]
    return script(path, f"exec {shlex.join(command)}")


def snapshot(folder: Path) -> dict[Path, tuple[int, bytes]]:
    return {
        path: (path.lstat().st_mtime_ns, path.read_bytes() if path.is_file() else b"") for path in folder.rglob("*")
    }


def fake_installer(path: Path, program: Path) -> Path:
    """Installs `program` as `ollama`. Returns the file in which it logs its calls."""
    calls = path.with_suffix(".calls")
    script(
        path,
        f"""echo "$@" >> '{calls}'
        while [ "$1" != --prefix ]; do shift; done
        mkdir "$2" "$2/bin" && cp '{program}' "$2/bin/ollama" """,
    )
    return calls


@contextmanager
def holder(version: str = "") -> Iterator[tuple[subprocess.Popen[str], str]]:
    """A process with a server, in a group of its own as in a terminal; and the server's URL."""
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, version],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        yield process, process.stdout.readline().strip()


def survivors(processes: list[psutil.Process]) -> list[psutil.Process]:
    """Those still running after a few seconds. A container may never reap the dead ones."""

    def running(process: psutil.Process) -> bool:
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 5
    while (processes := list(filter(running, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return processes
