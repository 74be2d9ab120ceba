from pathlib import Path

import pytest

from lcbench.report.load import load_run


@pytest.fixture
def swept(lcbench):
    """Sweep a model into a folder of its own, and grade it."""

    def sweep(line, *more):
        folder = Path("runs", f"run-{len(list(Path().glob('runs/*')))}")
        lcbench(f"sweep {line}", *more, "--out", folder)
        return load_run(folder)

    return sweep
