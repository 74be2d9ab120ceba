"""A sample of answers for the user to label in a spreadsheet, and reading it back."""

import csv
import io
from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE, read_text
from lcbench.common.output import open_private
from lcbench.common.seeded_random import SeededRandom
from lcbench.conversation.records import Label
from lcbench.conversation.run import ConversationRun
from lcbench.parsing import spoken_part
from lcbench.report.export import csv_of

_MARKS = dict.fromkeys(("yes", "y", "pass", "true", "1", "oui", "vrai"), True)
_MARKS |= dict.fromkeys(("no", "n", "fail", "false", "0", "non", "faux"), False)


def export_sample(run: ConversationRun, path: Path, size: int) -> int:
    """Drawn at random and without the graders' verdicts, which would sway the labels."""
    answered = [request for request in run.graded if request.answers[0].read]
    rows = [
        (request.record.request, question.text, check.rubric or question.truth, spoken_part(reply.in_full).strip(), "")
        for request in SeededRandom(run.manifest.seed, "sample").sample(answered, min(size, len(answered)))
        if (question := request.answers[0].question) and (check := question.check) and (reply := request.record.reply)
    ]
    table = csv_of(["request", "question", "rubric", "reply", "label"], rows)
    try:
        with io.BufferedWriter(open_private(path, "x")) as file:
            file.write("\ufeff".encode() + table)  # without the mark, Excel misreads accents
    except FileExistsError:
        raise InputError(f"{path} exists, and may hold your labels. Choose another name.") from None
    return len(rows)


def read_labels(run: ConversationRun, path: Path) -> list[Label]:
    lines = read_text(path, 20 * MEGABYTE).splitlines(keepends=True)
    start = next((n for n, line in enumerate(lines) if "request" in line.lower() and "label" in line.lower()), None)
    if start is None:
        raise InputError(
            f"{path} has no columns named request and label. Start from `lcbench label RUN --export FILE`."
        )
    reader = csv.reader(io.StringIO("".join(lines[start:])), delimiter=max(",;\t|", key=lines[start].count))
    known, labels = {request.record.request for request in run.graded}, []
    try:
        header = [name.strip().lower() for name in next(reader)]
        for cells in reader:
            row = {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
            name, mark = row.get("request", ""), row.get("label", "").lower()
            where = f"{path}, line {start + reader.line_num}"
            if mark and mark not in _MARKS:
                raise InputError(f"{where}: the label {mark!r} is neither yes nor no. Correct it, or leave it empty.")
            if mark and name not in known:
                raise InputError(f"{where}: {run.folder.path} has no request {name!r}. Use the run that it came from.")
            if mark:
                labels.append(Label(name, _MARKS[mark]))
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}). Save it as CSV.") from None
    if not labels:
        raise InputError(f"{path} holds no labels. Write yes or no in its label column.")
    return labels
