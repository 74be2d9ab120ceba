"""The result of `lcbench compare`: a verdict in a sentence, the figures beside it, and its files."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lcbench.analysis.assessment import SHORT_GUIDE
from lcbench.analysis.change import ABOVE_THE_FLOOR, Change, PairedGuide, change_of, mark_guides, part_of
from lcbench.analysis.comparison import changed_settings, obstacle
from lcbench.analysis.grading import Graded
from lcbench.analysis.run import GradedRun
from lcbench.analysis.wording import wording_of, wording_options
from lcbench.common.errors import InputError
from lcbench.common.output import OutputFolder
from lcbench.common.terminal import dollars
from lcbench.ledger.records import OUTPUT_FORMAT, Cell
from lcbench.report.document import GAP, Block, Paragraph, Table, number, percent
from lcbench.report.export import answers_csv, write_derived
from lcbench.report.naming import stamped
from lcbench.report.publish import subject_of
from lcbench.report.render.markdown import markdown_of_blocks
from lcbench.report.sections.differences import overall_in_words
from lcbench.report.sections.misses import changed_blocks
from lcbench.stats.sequential import guides_to_pass

COMPARISON_FILES = ("compare.json", "compare.md", "compare.png")
NOT_FINISHED = "the comparison is not finished."
UNFINISHED = f"Undecided: {NOT_FINISHED}"


@dataclass(frozen=True)
class Compared:
    baseline: GradedRun
    candidate: GradedRun
    margin: float
    cards: Collection[int] = ()  # only these sizes count, if any are given
    stop: str = ""  # why it ended early
    never_slipped: bool = False
    series: Collection[tuple[str, str]] = ()  # only these tasks and strategies count, if any are given

    def check_comparable(self) -> None:
        if not (self.baseline.has_target and self.candidate.has_target):
            raise InputError("compare takes runs about a guide. For conversations, use `lcbench report`.")
        if reason := obstacle(self.baseline, self.candidate, len(self.guides)):
            raise InputError(f"These runs can't be compared: {reason}. Give compare the two deployments instead.")

    @cached_property
    def guides(self) -> list[PairedGuide]:
        return mark_guides(self._counted, self.candidate.graded, (self.baseline.records, self.candidate.records))

    @cached_property
    def _counted(self) -> list[Graded]:
        sized = (
            request for request in self.baseline.graded if not self.cards or request.record.cell.size in self.cards
        )
        return [r for r in sized if not self.series or (r.record.cell.task, r.record.cell.strategy) in self.series]

    @cached_property
    def _cells(self) -> set[Cell]:
        return {old.request.record.cell for guide in self.guides for old, _ in guide.pairs}

    @cached_property
    def unasked(self) -> str | None:
        """What only the baseline was asked. A candidate that crashes on long prompts leaves just such a gap."""
        paired = set(map(part_of, self._cells))
        return next(
            (str(part) for request in self._counted if (part := part_of(request.record.cell)) not in paired), None
        )

    @cached_property
    def unfinished(self) -> str:
        runs = (run for run in (self.baseline, self.candidate) if not run.finished)
        return self.stop or next((f"{run.name} did not get to its end, so run its command again." for run in runs), "")

    @cached_property
    def change(self) -> Change:
        return change_of(self.guides, self.margin, finished=not self.unfinished, unasked=bool(self.unasked))

    @property
    def sizes(self) -> list[int]:
        return sorted({cell.size for cell in self._cells})

    @property
    def sentence(self) -> str:
        change, new, old = self.change, self.candidate.title, self.baseline.title
        if new == old:
            new, old = f"{new} ({self.candidate.name})", f"{old} ({self.baseline.name})"
        at = f"at {', '.join(f'{cards:,}' for cards in self.sizes)} cards"
        margin = f"{100 * self.margin:g} points"
        if change.cause == "lost text":
            return f"Worse: {new} cuts or refuses prompts of {change.lost_at:,} cards, which {old} takes whole."
        if change.verdict == "worse":
            if len({(cell.task, cell.strategy) for cell in self._cells}) > 1 and change.worst_part:
                at = f"to {change.worst_part}"
            elif len(self.sizes) > 1:
                at = f"that begins at {change.harm_from:,} cards"
            return f"Worse: {new} does harm {at}, against {old}."
        if change.verdict == "no worse":
            return f"No worse: {new} is within {margin} of {old} {at}, or better."
        easier = "Give smaller --cards, or use" if max(self.sizes, default=0) > SHORT_GUIDE else "Use"
        easier += " a stronger baseline"
        if change.floor + ABOVE_THE_FLOOR > 0.9:
            easier = "Ask about a --field whose values vary more"
        reasons = {
            "unfinished": f"{NOT_FINISHED} {self.unfinished}",
            "outage": f"{NOT_FINISHED} Some requests failed, so run their command again.",
            "no answers": f"neither gave an answer {at}. {easier}. `lcbench show {self.baseline.folder.path}` has why.",
            "guessing": f"{old} got {percent(change.baseline.accuracy)} right {at}, where guessing gets "
            f"{change.floor:.0%}, so it may have too little to lose. {easier}.",
            "one part": f"{new} may have lost more than {margin} on {change.worst_part}, and {change.guides:,} guides "
            "are too few to be sure. Add trials there, or give a larger --margin.",
            "unasked": f"{new} has no answers for {self.unasked}. Finish its run, or name the sizes with --cards.",
            None: f"{change.guides:,} guides can't show whether {new} is within {margin} of {old} {at}, and a pass "
            f"takes at least {guides_to_pass(self.margin)}. Add --trials to two sweeps, or compare the two run "
            "folders with a larger --margin, which sends nothing.",
        }
        return f"Undecided: {reasons[change.cause]}"

    def notes(self) -> Iterator[str]:
        change, runs = self.change, (self.baseline, self.candidate)
        if change.answers:
            yield (
                f"Over {change.guides:,} guides, {overall_in_words(change.overall)}. Of {change.answers:,} answers, "
                f"{change.changed:,} changed: {change.became_wrong:,} became wrong and "
                f"{change.became_right:,} became right."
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

    def blocks(self) -> list[Block]:
        old, new = self.change.baseline, self.change.candidate
        rows = [
            ("accuracy", percent(old.accuracy), percent(new.accuracy), ""),
            ("probability of the right answer", percent(old.probability), percent(new.probability), ""),
            ("questions cut or refused", number(old.lost or None), number(new.lost or None), ""),
            _bought("memory, GB", 2, *(side.memory_bytes and side.memory_bytes / 1e9 for side in (old, new))),
            _bought("seconds a guide", 1, old.seconds_a_guide, new.seconds_a_guide),
        ]
        title = stamped("Side by side", (self.baseline, self.candidate))
        table = Table(
            title, ("", "baseline", "candidate", "change"), [row for row in rows if row[1:3] != (GAP, GAP)], [""]
        )
        blocks: list[Block] = [Paragraph(self.sentence), Paragraph(" ".join(self.notes()))]
        return [*blocks, *([table] if table.rows else []), *changed_blocks(self.baseline, self.candidate, self.guides)]

    def as_json(self) -> dict[str, Any]:
        change = asdict(self.change)
        del change["is_settled"]
        first = change["overall"].get(change["scoring"]) or dict.fromkeys(("difference", "low", "high"))
        for side, run in (("baseline", self.baseline), ("candidate", self.candidate)):
            change[side] |= {"name": run.manifest.name, "run": run.name, "simulated": run.manifest.deployment.simulated}
        about = {"sentence": self.sentence, "notes": list(self.notes()), "margin": self.margin, "cards": self.sizes}
        change |= {"never_slipped": self.never_slipped, "cost_usd": self.cost}
        return {"format": OUTPUT_FORMAT, "verdict": change["verdict"], **first, **about, **change}

    def write(self, folder: Path, *, derived: bool) -> None:
        """`derived` adds each run's own tables."""
        from lcbench.report.figures.change import change_png

        runs = (self.baseline, self.candidate)
        title = stamped(f"{self.candidate.title} against {self.baseline.title}".replace("SIMULATED ", ""), runs)
        figure = change_png(self.guides, self.margin, self.change.scoring, title)
        write_verdict(folder, self.as_json(), self.blocks(), figure, subject_of(runs))
        for run in runs if derived else ():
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


def _bought(name: str, decimals: int, old: float | None, new: float | None) -> tuple[str, str, str, str]:
    change = f"{new / old - 1:+z.0%}" if old and new and round(old, decimals) else ""
    return name, number(old, decimals), number(new, decimals), change
