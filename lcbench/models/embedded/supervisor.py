"""A script that runs a command, and ends it with its children once standard input closes.

The system closes that pipe however lcbench dies, `kill -9` included. Standard library only: it
runs without site-packages, to start quickly.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

GRACE_SECONDS = 3


def end_tree(child: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(child.pid)], capture_output=True)
    else:
        # macOS answers with PermissionError when only zombies are left in the group.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_SECONDS)
            os.killpg(child.pid, signal.SIGKILL)


def main(command: list[str]) -> int:
    over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(error, file=sys.stderr)
        return 127

    def watch_parent() -> None:
        os.read(0, 1)
        over.set()

    def watch_child() -> None:
        child.wait()
        over.set()

    for watch in (watch_parent, watch_child):
        threading.Thread(target=watch, daemon=True).start()
    over.wait()
    # Also when the child has gone by itself: a server that crashes leaves its runners behind.
    end_tree(child)
    return child.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
