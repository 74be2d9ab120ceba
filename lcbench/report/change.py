"""The result of `lcbench compare`: a verdict in a sentence, the figures beside it, and its files."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lcbench.analysis.asking import wording_of, wording_options
from lcbench.analysis.assessment import SHORT_GUIDE
from lcbench.analysis.change import ABOVE_THE_FLOOR, Change, PairedGuide, change_of, floor_of, mark_guides, part_of
from lcbench.analysis.comparison import changed_settings, obstacle
from lcbench.analysis.findings import Findings
from lcbench.analysis.spending import dollars
from lcbench.errors import InputError
from lcbench.experiments.pair import COMPARISON_FILES
from lcbench.ledger.records import FORMAT, Cell
from lcbench.output import OutputFolder
from lcbench.report.document import GAP, Block, Paragraph, Section, Table, number, percent
from lcbench.report.export import answers_csv, write_derived
from lcbench.report.naming import stamped
from lcbench.report.publish import subject_of
from lcbench.report.render.markdown import markdown_of_blocks

UNFINISHED = "Undecided: the comparison is not finished."


@dataclass(frozen=True)
class Compared:
    baseline: Findings
    candidate: Findings
    margin: float
    cards: int | None = None  # only this size counts
    stop: str = ""  # why it ended early
    never_slipped: bool = False
    series: Collection[tuple[str, str]] = ()  # only these tasks and strategies count, if any are given

    def check_comparable(self) -> None:
        runs = (self.baseline, self.candidate)
        if any(run.is_conversation for run in runs):
            raise InputError("compare takes runs about a guide. For conversations, use `lcbench report`.")
        if reason := obstacle(*runs, len(self.guides), 1):
            raise InputError(f"These runs can't be compared: {reason}. Give compare the two deployments instead.")

    @cached_property
    def guides(self) -> list[PairedGuide]:
        runs = (self.baseline, self.candidate)
        if self.baseline.manifest.guide_fingerprint != self.candidate.manifest.guide_fingerprint:
            return []
        guides = mark_guides(self.baseline.graded, self.candidate.graded, [run.records for run in runs])
        return [guide for guide in guides if self._counts(guide.cell)]

    def _counts(self, cell: Cell) -> bool:
        return self.cards in (None, cell.size) and (not self.series or (cell.task, cell.strategy) in self.series)

    @cached_property
    def unasked(self) -> list[str]:
        """What only the baseline was asked. A candidate that crashes on long prompts leaves just such a gap."""
        asked = {part_of(request.record.cell) for request in self.candidate.graded}
        cells = filter(self._counts, (request.record.cell for request in self.baseline.graded))
        return [part for part in dict.fromkeys(map(part_of, cells)) if part not in asked]

    @cached_property
    def change(self) -> Change:
        change = change_of(self.guides, self.margin)
        is_unfinished = self.stop or (self.unasked and change.outcome.verdict == "no worse")
        return replace(change, outcome=replace(change.outcome, verdict="undecided")) if is_unfinished else change

    @property
    def sizes(self) -> list[int]:
        return sorted({guide.cell.size for guide in self.guides})

    @property
    def sentence(self) -> str:
        change, new, old = self.change, self.candidate.title, self.baseline.title
        if new == old:
            new, old = f"{new} ({self.candidate.name})", f"{old} ({self.baseline.name})"
        at = f"at {', '.join(f'{cards:,}' for cards in self.sizes)} cards"
        margin = f"{100 * self.margin:g} points"
        if self.stop or change.cause == "outage":
            return f"{UNFINISHED} {self.stop or 'Some requests failed, so run their command again.'}"
        if change.cause == "lost text":
            return f"Worse: {new} cuts or refuses prompts of {change.lost_at:,} cards, which {old} takes whole."
        easier = "Give smaller --cards" if min(self.sizes, default=0) > SHORT_GUIDE else "Use a stronger model"
        if change.cause == "no answers":
            return (
                f"Undecided: neither gave an answer {at}. {easier}, or see `lcbench show {self.baseline.folder.path}`."
            )
        if change.cause == "guessing":
            return f"Undecided: {old} can't be told from guessing {at}, so no harm could show. {easier}."
        if change.outcome.verdict == "worse":
            return f"Worse: {new} does harm {f'to {change.worst_part}' if change.worst_part else at}, against {old}."
        if change.worst_part:
            return (
                f"Undecided: {new} lost more than {margin} on {change.worst_part}, on too few guides to be sure. "
                "Add trials there."
            )
        if self.unasked:
            return (
                f"Undecided: {new} has no answers for {self.unasked[0]}. Finish its run, or name one size with --cards."
            )
        if change.outcome.verdict == "no worse":
            return f"No worse: {new} is within {margin} of {old} {at}, or better."
        return (
            f"Undecided: {change.guides:,} guides can't show whether {new} is within {margin} of {old} {at}. "
            "Compare the two run folders with --cards and a larger --margin, which sends nothing."
        )

    def notes(self) -> Iterator[str]:
        change, runs = self.change, (self.baseline, self.candidate)
        if change.answers:
            found = change.outcome
            score = "The probability of the right answer" if change.scoring == "probability" else "Accuracy"
            yield (
                f"{score} changed by {100 * found.difference:+z.1f} points (95% interval {100 * found.low:+z.1f} to "
                f"{100 * found.high:+z.1f}), over {change.guides:,} guides. Of {change.answers:,} answers, "
                f"{change.changed:,} changed: {change.became_wrong:,} became wrong and "
                f"{change.became_right:,} became right."
            )
        if change.answers and change.scoring != "probability":
            yield (
                "It was scored by right or wrong, since usable log-probabilities did not come from both, or did "
                "not show the harm."
            )
        accuracy = change.baseline.accuracy or 0
        if change.outcome.verdict == "no worse" and accuracy < (floor := floor_of(self.guides)) + ABOVE_THE_FLOOR:
            yield (
                f"The baseline got only {accuracy:.0%} right, where guessing gets {floor:.0%}, so it had little "
                "to lose."
            )
        if self.never_slipped:
            yield (
                "The baseline never slipped at a size that fits, so harm at the edge of its ability could not "
                "show. Try a harder task, such as --tasks chain."
            )
        if wording_options(self.baseline) != wording_options(self.candidate):
            yield (
                f"The two were asked differently ({'; '.join(map(wording_of, runs))}), which can itself change a score."
            )
        tested = [{request.record.cell.size for request in run.graded} for run in runs]
        if not self.cards and (alone := sorted(tested[0] ^ tested[1])):
            yield (
                f"Only one of them was asked at {', '.join(f'{cards:,}' for cards in alone)} cards, so that is "
                "left out."
            )
        yield (
            f"The two differ in: {', '.join(changed)}."
            if (changed := changed_settings(*runs))
            else "The two have the same settings."
        )
        if any(run.spending.usd != 0 for run in runs):
            yield f"Cost: {dollars(self.cost)}."

    @property
    def cost(self) -> float | None:
        costs = [run.spending.usd for run in (self.baseline, self.candidate)]
        return None if None in costs else sum(cost or 0 for cost in costs)

    def section(self) -> Section:
        old, new = self.change.baseline, self.change.candidate
        rows = [
            ("accuracy", percent(old.accuracy), percent(new.accuracy), ""),
            ("probability of the right answer", percent(old.probability), percent(new.probability), ""),
            ("questions cut or refused", number(old.lost or None), number(new.lost or None), ""),
            _bought(
                "memory, GB",
                old.memory_bytes and old.memory_bytes / 1e9,
                new.memory_bytes and new.memory_bytes / 1e9,
                2,
            ),
            _bought("seconds a guide", old.seconds_a_guide, new.seconds_a_guide, 1),
        ]
        title = stamped("Side by side", (self.baseline, self.candidate))
        table = Table(
            title, ("", "baseline", "candidate", "change"), [row for row in rows if row[1:3] != (GAP, GAP)], [""]
        )
        blocks: list[Block] = [Paragraph(self.sentence), Paragraph(" ".join(self.notes()))]
        return Section("Comparison", [*blocks, table] if table.rows else blocks)

    def as_json(self) -> dict[str, Any]:
        change = asdict(self.change)
        outcome = change.pop("outcome")
        if not self.change.answers:
            outcome |= dict.fromkeys(("difference", "low", "high"))
        for side, run in (("baseline", self.baseline), ("candidate", self.candidate)):
            change[side] |= {"name": run.manifest.key, "run": run.name, "simulated": run.manifest.deployment.simulated}
        about = {"sentence": self.sentence, "notes": list(self.notes()), "margin": self.margin, "cards": self.sizes}
        return {
            "format": FORMAT,
            **outcome,
            **about,
            **change,
            "never_slipped": self.never_slipped,
            "cost_usd": self.cost,
        }

    def write(self, folder: Path, *, derived: bool) -> None:
        """`derived` adds each run's own tables."""
        from lcbench.report.figures.change import change_png

        title = stamped(
            f"{self.candidate.title} against {self.baseline.title}".replace("SIMULATED ", ""),
            (self.baseline, self.candidate),
        )
        figure = change_png(self.guides, self.margin, self.change.scoring, title)
        write_verdict(
            folder, self.as_json(), self.section().blocks, figure, subject_of((self.baseline, self.candidate))
        )
        for run in (self.baseline, self.candidate) if derived else ():
            write_derived(run, answers_csv(run))


def write_verdict(
    folder: Path, summary: dict[str, Any], blocks: Sequence[Block], figure: bytes = b"", subject: str = ""
) -> None:
    contents = (f"{json.dumps(summary, indent=2, allow_nan=False)}\n".encode(), markdown_of_blocks(blocks).encode())
    files = dict(zip(COMPARISON_FILES, (*contents, figure), strict=True))
    OutputFolder(folder, COMPARISON_FILES).replace({name: data for name, data in files.items() if data}, subject)


def clear_verdict(folder: Path) -> None:
    """If the new comparison fails to start, a CI job must not find and post the last one's pass."""
    OutputFolder(folder, COMPARISON_FILES).replace({})


def _bought(name: str, old: float | None, new: float | None, decimals: int) -> tuple[str, str, str, str]:
    visible = old and new and round(old, decimals)
    return (
        name,
        number(old, decimals),
        number(new, decimals),
        f"{new / old - 1:+z.0%}" if old and new and visible else "",
    )
