"""A full report, paired differences included, over two runs that hold 100,000 answers between them."""

import json
import tempfile
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from string import ascii_uppercase

from benchmarks.figure import Figure
from benchmarks.timing import cost_of

MODELS = ("sim/forgetful", "sim/truncating")
TRIALS = 5
COPIES = 131  # of 2 models, 7 sizes, 5 trials and 11 questions


def enlarge(folder: Path) -> int:
    """Repeat a run's trials under other keys and guides, so that no cache makes the work look small."""
    ledger = folder / "requests.jsonl"
    lines, answers = ledger.read_text().splitlines(), 0
    with ledger.open("w") as file:
        for copy, letters in enumerate(islice(product(ascii_uppercase, repeat=2), COPIES)):
            for line in lines:
                record = json.loads(line.replace("LF-", f"{''.join(letters)}-"))
                record["request"] += f"-{copy}"
                record["cell"]["trial"] += TRIALS * copy
                record["prompt"]["context"] += f"{copy:04x}"
                answers += len(record["questions"])
                print(json.dumps(record), file=file)
    return answers


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        cost_of(["sweep", *MODELS, "--cards", "10,25,50,100,200,400,800", "--trials", TRIALS], scratch)
        folders = sorted(Path(scratch, "runs").iterdir())
        yield Figure("answers", sum(map(enlarge, folders)), at_least=100_000)
        cost = cost_of(["report", *folders, "--out", "report"], scratch)
    yield Figure("peak memory", cost.megabytes, "MB", at_most=1000)
