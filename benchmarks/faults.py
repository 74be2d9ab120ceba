"""The long form of the fault tests, and how the readers' time grows with their input."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks.figure import Figure
from benchmarks.timing import seconds
from lcbench.common.errors import InputError
from lcbench.ledger.folder import RunFolder
from lcbench.parsing import AnswerKind, read_count, read_keyed
from lcbench.sources.tables import open_catalog
from lcbench.spec import RunSpec
from tests import faults

EXAMPLE = Path(__file__).parents[1] / "runs/example/requests.jsonl"
AWKWARD = ("{", '{"a": [', "LF-1: 12 or ", '"', "1,", "<think>", "| LF-1 ", "a;b\n")
# Ten times the input may take this many times as long: linear, with room for noise.
LINEAR = 20


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        landed, found = faults.kill_and_resume(Path(scratch), kills=200)
    yield Figure("kill -9 that landed in a concurrent sweep", landed, at_least=200)
    yield Figure("requests lost or repeated, or results changed", found.total(), at_most=0)

    cases = list(faults.truncation_cases(servers=260, seed=1))
    wrong = Counter(filter(None, (faults.misjudged(*case[:3]) for case in cases)))
    yield Figure("truncation cases on loopback servers", len(cases), at_least=1000)
    for kind in (
        "damaged but called whole",
        "intact but called cut",
        "unverified despite true counts",
    ):
        yield Figure(kind, wrong[kind], at_most=0)

    # A prompt that fills the window to the last token looks the same as one that lost a token.
    yield Figure("whole but called shifted", wrong["whole but called shifted"])

    folder = Path(tempfile.mkdtemp())

    def reply(text: str) -> None:
        read_keyed(text, ["LF-1", "LF-2"], AnswerKind("months"), cut_off=False)
        read_count(text, cut_off=False)

    def catalog(text: str) -> None:
        (folder / "catalog.csv").write_text(f"sku,price\n{text}")
        with suppress(InputError):
            open_catalog(RunSpec(guide=str(folder / "catalog.csv")), 10)

    def ledger(text: str) -> None:
        (folder / "requests.jsonl").write_text(text)
        RunFolder(folder).records()

    for name, read, units in (
        ("reply", reply, AWKWARD),
        ("catalog", catalog, AWKWARD),
        ("ledger", ledger, [EXAMPLE.read_text()]),
    ):
        growth = max(_growth(read, unit) for unit in units)
        yield Figure(f"{name} reader, ten times the input, worst case", growth, "times the time", at_most=LINEAR)
    shutil.rmtree(folder)


def _growth(read: Callable[[str], None], unit: str) -> float:
    small = unit * max(1, 30_000 // len(unit))
    return seconds(lambda: read(small * 10), repeats=3) / seconds(lambda: read(small), repeats=3)
