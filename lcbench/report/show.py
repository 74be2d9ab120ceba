"""Truth, reading and raw reply side by side."""

import json
import textwrap

from lcbench.analysis.grading import Answer, Graded
from lcbench.analysis.run import GradedRun
from lcbench.common.errors import InputError
from lcbench.common.terminal import printable
from lcbench.report.document import GAP, Table, number, percent
from lcbench.report.render.terminal import print_table, say


def find_request(run: GradedRun, name: str) -> Graded:
    for request in (*run.pilot, *run.graded):
        if request.record.request == name:
            return request
    raise InputError(f"{run.folder.path} has no request {name!r}. `lcbench show {run.folder.path}` lists them.")


def is_miss(answer: Answer) -> bool:
    return answer.outcome not in ("correct", "unscored")


def print_request(request: Graded, *, only_wrong: bool) -> None:
    record, reply = request.record, request.record.reply
    rows = [
        (
            answer.question.key,
            percent(answer.question.depth),
            answer.question.truth or GAP,
            answer.read or GAP,
            answer.outcome,
            "in the lost part" if answer.lost else _note(answer),
        )
        for answer in request.answers
        if is_miss(answer) or not only_wrong
    ]
    if not rows:
        return
    counts = f"about {record.evidence.sent.tokens:,} tokens sent, {number(reply.usage.input if reply else None)} read"
    header = ("key", "depth", "truth", "read", "outcome", "note")
    print_table(Table(f"{record.request}: {request.delivery}, {counts}", header, rows, ("key", "outcome", "note")))
    if reply:
        for title, text in (("thinking", reply.thinking), (f"reply ({reply.finish})", reply.in_full or " ")):
            if text:
                say(f"  {title}:")
                print(textwrap.indent(printable(text), "  | ", lambda line: True))
        print()


def _note(answer: Answer) -> str:
    differences = [f"{name} {ids}" for name, ids in (("missed", answer.missed), ("added", answer.added)) if ids]
    differences += [f"wrong {part}" for part, is_right in (answer.parts or {}).items() if not is_right]
    return "; ".join(differences) or answer.confused_with or answer.reason or ""


def print_prompt(run: GradedRun, request: Graded) -> None:
    prompt = run.folder.restore(request.record.prompt)
    for message in prompt.messages():
        calls = json.dumps(message["tool_calls"]) if "tool_calls" in message else ""
        print(f"--- {message['role']} ---\n{printable(message['content'] + calls)}")
    if prompt.tools:
        print(f"--- tools ---\n{json.dumps(prompt.tools)}")
    if prompt.schema:
        print(f"--- schema ---\n{json.dumps(prompt.schema)}")
    print()
