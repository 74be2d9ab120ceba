"""A full report, paired differences included, over two runs that hold 100,000 answers between them."""

import json
import tempfile
from itertools import islice, product
from pathlib import Path
from string import ascii_uppercase

from benchmarks.figure import Figure
from benchmarks.timing import seconds_and_megabytes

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


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        seconds_and_megabytes(["sweep", *MODELS, "--cards", "10,25,50,100,200,400,800", "--trials", TRIALS], scratch)
        folders = sorted(Path(scratch, "runs").iterdir())
        answers = sum(map(enlarge, folders))
        taken, megabytes = seconds_and_megabytes(["report", *folders, "--out", "report"], scratch)
        page = Path(scratch, "report", "report.html").stat().st_size
    return [
        Figure("answers", answers, at_least=100_000),
        Figure("report", taken, "s", at_most=15),
        Figure("peak memory", megabytes, "MB", at_most=1000),
        Figure("size of the page", page / 1e6, "MB"),
    ]
