"""Reads LoCoMo (Maharana et al., 2024) as it is published, and the errata of its audit."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from lcbench.common.errors import InputError
from lcbench.common.files import GENERATORS, read_data, validate
from lcbench.common.terminal import note, one_line
from lcbench.conversation.scenarios import DatedStatement, Phrases, ReferenceQuestion, Script, Transcripts

# The file only numbers its categories. These are the paper's names, as its scoring code shows them.
CATEGORIES = {4: "single-hop", 1: "multi-hop", 2: "temporal", 3: "open-domain"}
ADVERSARIAL = 5
# Evidence is also written as "D8:6; D9:17", "D:11:26" and "D30:05".
TURN_ID = re.compile(r"\bD:?0*(\d+):0*(\d+)\b")


class _Loose(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Turn(_Loose):
    speaker: str
    dia_id: str
    text: str
    blip_caption: str | None = None


class _Question(_Loose):
    question: str = Field(min_length=1)
    answer: str | None = None
    evidence: list[str] = []
    category: Literal[1, 2, 3, 4, 5]


class _Sample(_Loose):
    sample_id: str
    conversation: dict[str, list[_Turn] | str]
    qa: list[_Question]


class _Erratum(_Loose):
    question: str
    golden_answer: str
    error_type: str
    correct_answer: str
    correct_evidence: list[str]


def is_locomo(data: Any) -> bool:
    first = data[0] if isinstance(data, list) and data else data
    return isinstance(first, dict) and "qa" in first and isinstance(first.get("conversation"), dict)


def read_locomo(data: Any, path: Path, errata: Path | None, usual: Script) -> Transcripts:
    """Each conversation is one user's history. `usual` gives the sentences that LoCoMo doesn't change."""
    samples = validate(list[_Sample], data if isinstance(data, list) else [data], path)
    if len({sample.sample_id for sample in samples}) < len(samples):
        raise InputError(f"{path}: two conversations have the same sample_id. Give each its own.")
    corrections = validate(list[_Erratum], read_data(errata), errata) if errata else []
    fixes = {(fix.question, fix.golden_answer): fix for fix in corrections}
    questions: list[ReferenceQuestion] = []
    statements, counts = [], Counter[str]()
    for sample in samples:
        statements += (own := list(_statements(sample, path)))
        questions += _questions(sample, {statement.id for statement in own}, fixes, counts, path)
    if not (statements and questions):
        raise InputError(f"{path} has no turns, or no questions outside category 5. Give LoCoMo's locomo10.json.")
    if errata and not counts["corrected by the errata"]:
        raise InputError(f"{errata} corrects no question of {path.name}. Give the audit's errors.json, or no --errata.")
    remarks = "".join(f" {count:,} question(s) are {what}." for what, count in counts.items())
    note(f"{path.name}: {len(samples):,} conversation(s), with {len(questions):,} questions to ask.{remarks}")
    wording = Phrases(**usual.wording.model_dump() | read_data(GENERATORS / "transcript.toml"))
    return Transcripts(
        format=1, wording=wording, chatter=usual.chatter, conversation=statements, scenarios=questions, messages=[0]
    )


def _statements(sample: _Sample, path: Path) -> Iterator[DatedStatement]:
    sessions = {int(found[1]): key for key in sample.conversation if (found := re.fullmatch(r"session_(\d{1,9})", key))}
    for _, key in sorted(sessions.items()):
        turns, written = sample.conversation[key], str(sample.conversation.get(f"{key}_date_time"))
        where = f"{path}: {key} of {one_line(sample.sample_id)}"
        try:
            time = datetime.strptime(written, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        except ValueError:
            raise InputError(f"{where} has no date. Write {key}_date_time like '1:56 pm on 8 May, 2023'.") from None
        if isinstance(turns, str):
            raise InputError(f"{where} is a text. Give a list of turns.")
        for place, turn in enumerate(turns):
            picture = f" [shares {turn.blip_caption}]" if turn.blip_caption else ""
            text = " ".join(f"{turn.speaker}: {turn.text}{picture}".split())
            heading = "" if place else f"[{written}]"
            yield DatedStatement(id=turn.dia_id, user=sample.sample_id, text=text, reply="", time=time, heading=heading)


def _questions(
    sample: _Sample, turns: set[str], fixes: dict[tuple[str, str], _Erratum], counts: Counter[str], path: Path
) -> Iterator[ReferenceQuestion]:
    for number, asked in enumerate(sample.qa):
        if asked.category == ADVERSARIAL:
            counts["adversarial (category 5) and left out, as in published scores"] += 1
            continue
        if not (answer := asked.answer):
            raise InputError(f"{path}: the question {one_line(asked.question, 60)!r} has no answer. Give it one.")
        # The paper scores an open-domain answer up to its first semicolon.
        for_f1, cited = answer.partition(";")[0] if asked.category == 3 else answer, asked.evidence
        if fix := fixes.get((asked.question, answer)):
            counts["corrected by the errata"] += 1
            cited = fix.correct_evidence
            if fix.error_type != "WRONG_CITATION":
                # A corrected answer is often an explanation, with which a right reply shares few words.
                answer, for_f1 = fix.correct_answer, ""
        named = [*cited, *(f"D{session}:{turn}" for session, turn in TURN_ID.findall(" ".join(cited)))]
        if not (evidence := [name for name in dict.fromkeys(named) if name in turns]):
            counts["without evidence, and so have no recall"] += 1
        yield ReferenceQuestion(
            id=f"{sample.sample_id}-{number}",
            user=sample.sample_id,
            q=asked.question,
            kind=CATEGORIES[asked.category],
            answer=answer,
            f1_answer=for_f1,
            evidence=evidence,
        )
