"""A reader that leaves early, as `head` does, changes neither the files nor the exit status."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "status"),
    [("generate --cards 5000", 0), ("sweep sim/guessing --cards 10 --require-cards 10 --out run", 1)],
)
def test_a_closed_pipe(command, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "lcbench", *command.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, b"Traceback" in done.stderr, b"is missed" in done.stderr) == (status, False, bool(status))
    assert Path("run/answers.csv").exists() == Path("plots/run/accuracy.png").exists() == ("sweep" in command)
