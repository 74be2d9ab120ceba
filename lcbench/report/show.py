"""`lcbench show`: the answers of a run, each miss explained, and the exact prompt of a request."""

import json
import textwrap
from collections.abc import Collection

from lcbench.analysis.grading import Graded
from lcbench.analysis.run import GradedRun
from lcbench.common.errors import InputError
from lcbench.common.terminal import printable
from lcbench.report.document import GAP, Table, number, percent
from lcbench.report.render.terminal import print_blocks, print_table, say
from lcbench.report.sections.misses import differences, is_miss, miss_block


def show(run: GradedRun, name: str | None, cards: Collection[int], tasks: Collection[str], *, wrong: bool) -> None:
    requests = [r for r in (*run.pilot, *run.graded) if r.record.request == name] if name else run.graded or run.pilot
    if name and not requests:
        raise InputError(f"{run.folder.path} has no request {name!r}. `lcbench show {run.folder.path}` lists them.")
    for part, wanted, noun in (("task", tasks, "task"), ("size", cards, "size")):
        known = sorted({getattr(request.record.cell, part) for request in requests})
        if absent := [value for value in wanted if value not in known]:
            raise InputError(f"It has no answers of the {noun} {absent[0]}. Choose from: {', '.join(map(str, known))}.")
        requests = [request for request in requests if not wanted or getattr(request.record.cell, part) in wanted]
    if name:
        _print_prompt(run, requests[0])
    for request in requests:
        if not wrong:
            _print_request(request)
        if wrong or not name:
            print_blocks(miss_block(run, request, answer) for answer in request.answers if is_miss(answer))
    if wrong and not any(is_miss(answer) for request in requests for answer in request.answers):
        say("No answer was missed.")


def _print_request(request: Graded) -> None:
    record, reply = request.record, request.record.reply
    rows = [
        (
            *(one.question.key, percent(one.question.depth), one.question.truth or GAP, one.read or GAP, one.outcome),
            "in the lost part" if one.lost else differences(one) or one.confused_with or one.reason or "",
        )
        for one in request.answers
    ]
    counts = f"about {record.evidence.sent.tokens:,} tokens sent, {number(reply.usage.input if reply else None)} read"
    header = ("key", "depth", "truth", "read", "outcome", "note")
    print_table(Table(f"{record.request}: {request.delivery}, {counts}", header, rows, ("key", "outcome", "note")))
    if reply:
        for title, text in (("thinking", reply.thinking), (f"reply ({reply.finish})", reply.in_full or " ")):
            if text:
                say(f"  {title}:")
                print(textwrap.indent(printable(text), "  | ", lambda line: True))
        print()


def _print_prompt(run: GradedRun, request: Graded) -> None:
    prompt = run.folder.restore(request.record.prompt)
    for message in prompt.messages():
        calls = json.dumps(message["tool_calls"]) if "tool_calls" in message else ""
        print(f"--- {message['role']} ---\n{printable(message['content'] + calls)}")
    for title, part in (("tools", prompt.tools), ("schema", prompt.schema)):
        if part:
            print(f"--- {title} ---\n{json.dumps(part)}")
    print()
