"""What runs and their sizes are called, the same in every table and figure."""

from collections import Counter
from collections.abc import Iterable, Sequence

from lcbench.analysis.run import GradedRun
from lcbench.analysis.wording import wording_of
from lcbench.common.terminal import one_line

_NOT_IN_XML = dict.fromkeys((0xFFFE, 0xFFFF), "\ufffd")
_PLAIN_WORDS = {
    "retrieve": "only what a search finds",
    "none": "no history",
    "full": "the whole history",
    "trim": "the latest messages",
    "compact": "a summary",
    "memory": "stored facts",
}


def plain_words(strategy: str) -> str:
    """For a reader who has never seen lcbench. The user's own strategy keeps the name of its class."""
    return _PLAIN_WORDS.get(strategy, strategy.rpartition(":")[2])


def plain_name(name: str, strategy: str) -> str:
    return name if strategy == "full" else f"{name}, sent {plain_words(strategy)}"


def names_of(runs: Sequence[GradedRun], *, with_wording: bool = True) -> list[str]:
    """A name for each run that tells it from the others."""
    titles = [one_line(run.title, None) for run in runs]
    if with_wording and len({wording_of(run) for run in runs} - {""}) > 1:
        titles = [
            f"{title} ({way})" if (way := wording_of(run)) else title for title, run in zip(titles, runs, strict=True)
        ]
    folders = [one_line(run.name, None) for run in runs]
    same_title, same_folder = Counter(titles), Counter(zip(titles, folders, strict=True))
    names = []
    for number, (title, folder) in enumerate(zip(titles, folders, strict=True), 1):
        which = folder if same_folder[title, folder] == 1 else f"run {number}"
        names.append((f"{title} [{which}]" if same_title[title] > 1 else title).translate(_NOT_IN_XML))
    return names


def stamped(title: str, runs: Iterable[GradedRun]) -> str:
    """Tables and figures get copied out of a report, so each says for itself that it is simulated."""
    simulated = [run.manifest.deployment.simulated for run in runs]
    if not any(simulated):
        return title
    return f"SIMULATED: {title}" if all(simulated) else f"Partly SIMULATED: {title}"
