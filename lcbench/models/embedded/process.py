"""Run a program that can't outlive us."""

import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from lcbench.terminal import one_line

SUPERVISOR = Path(__file__).with_name("supervisor.py")

# Out of the terminal's reach, so that Ctrl-C comes to us alone and we choose when to stop it.
if sys.platform == "win32":
    DETACHED = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
else:
    DETACHED = 0


@contextmanager
def supervised(
    command: Sequence[str | Path], env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` until the block ends. The caller reads and closes `stdout`, which has both streams."""
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", SUPERVISOR, *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
        start_new_session=True,
        creationflags=DETACHED,
    )
    try:
        yield process
    finally:
        assert process.stdin
        # Closing is not enough when a forked worker holds a copy of the pipe.
        with suppress(OSError), process.stdin:
            process.stdin.write(b"\n")
        process.wait()


def output(process: subprocess.Popen[bytes]) -> Iterator[str]:
    """The lines that a supervised program prints, until it ends."""
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            yield line.decode(errors="replace").strip()


def last_words(lines: Iterable[str]) -> str:
    """The line that best says why a program failed."""
    said = [line for line in lines if line]
    errors = [line for line in said if "error" in line.lower() or "critical" in line.lower()]
    return one_line((errors or said or ["it gave no reason"])[-1])
