"""Seeded faults, run briefly by the tests and at length by `make bench`."""

import csv
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import threading
from collections import Counter
from pathlib import Path

from lcbench.analysis.delivery import delivery_of
from lcbench.common.errors import LcbenchError
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import Cell, StoredPrompt
from lcbench.models.base import Prompt, Turn
from lcbench.report.load import load_run
from lcbench.report.sections.brief import brief_of, focus_of
from lcbench.report.sections.contents import document_of
from lcbench.report.summary import summary_of
from lcbench.runner.budget import Account, Budget
from lcbench.runner.client import Client
from lcbench.runner.connection import connect
from lcbench.runner.deployment import Deployment
from lcbench.runner.request import Request
from lcbench.runner.sender import Sender
from lcbench.sources.generator import Generator
from lcbench.sources.recipe import load_recipe
from lcbench.spec import RunSpec
from tests.servers.ollama import FakeOllama
from tests.servers.reader import always, tokenize

CONCURRENCY = 4
TOKENIZERS = [tokenize, lambda text: [text[n : n + 4] for n in range(0, len(text), 4)], list]


def _sweep(arguments, host):
    from lcbench.cli.main import run
    from lcbench.report.figures import write as plots

    os.environ["OLLAMA_HOST"] = host
    plots.PLOTS.clear()
    os.chdir(Path(arguments[-1]).parent)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    raise SystemExit(run(arguments))


def kill_and_resume(folder, kills, seed=0):
    """Kill a concurrent sweep at random moments, and count what differs from an undisturbed one."""
    rng, progress, asked = random.Random(seed), threading.Semaphore(0), Counter()
    # Forked from a process that has lcbench loaded, a sitting starts in milliseconds.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["lcbench.cli.measure", "lcbench.report.figures.write", "lcbench.models.ollama", __name__]
    )

    def slow(number):
        progress.release()
        threading.Event().wait(0.004)

    with FakeOllama(fault=slow) as server:

        def start(name):
            options = f"sweep fake --cards 10,20 --trials {3 * kills} --concurrency {CONCURRENCY} --out"
            process = context.Process(target=_sweep, args=([*options.split(), str(folder / name)], server.url))
            process.start()
            return process

        run, landed, faults = RunFolder(folder / "killed"), 0, Counter()
        for _ in range(kills):
            before = run.ledger.read()
            while progress.acquire(blocking=False):
                pass
            process = start("killed")
            # One kill in five falls in the start-up, and the rest among the requests.
            if rng.random() < 0.2:
                process.join(rng.uniform(0, 0.15))
            else:
                for _ in range(rng.randint(1, 6)):
                    progress.acquire(timeout=20)
                process.join(rng.uniform(0, 0.008))
            process.kill()
            process.join()
            landed += process.exitcode == -signal.SIGKILL
            faults["lost"] += run.ledger.read()[: len(before)] != before
        start("killed").join()
        asked.update(body["messages"][0]["content"] for body in server.questions)
        start("calm").join()

    names = [record.request for record in run.ledger.read()]
    faults["repeated"] = len(names) - len(set(names))
    # Only a request that was in flight at a kill may be sent again.
    faults["resent"] = max(0, asked.total() - len(asked) - CONCURRENCY * kills)
    faults["different"] = _results(folder / "killed") != _results(folder / "calm")
    return landed, +faults


def _results(folder):
    with (folder / "answers.csv").open(newline="") as file:
        return [
            {name: row[name] for name in row.keys() - {"run", "seconds", "first_token_seconds", "cold"}}
            for row in csv.DictReader(file)
        ]


def truncation_cases(servers, seed=0):
    """Yield what really happened, what lcbench says, and whether the server's counts were true. Five a server."""
    rng, generator = random.Random(seed), Generator(load_recipe("en"))
    for _ in range(servers):
        overflow, window = rng.choice(["tail", "tail", "half", "refuse"]), rng.choice([512, 777, 1024, 2048, 3000])
        behaviour = {
            "overflow": overflow,
            "default_window": window,
            "advertised": rng.choice([window, 4096, 32_768]),
            "obeys_fields": rng.random() < 0.6,
            "tells_window": rng.random() < 0.7,
            "counts": rng.choice(["full"] * 5 + ["missing", "zero", "uncached"]),
            "tokenizer": rng.choice(TOKENIZERS),
            "model": always("Some words. " * rng.randint(1, 20)),
        }
        num_ctx = rng.choice(["server", "server", window, 65_536, "auto"])
        with FakeOllama(**behaviour) as server:
            os.environ["OLLAMA_HOST"] = server.url
            with connect(Deployment.parse("fake", RunSpec(num_ctx=num_ctx)), {}) as connection:
                sender = Sender(Client(connection.loaded(), Account(Budget(None))))
                loaded = min({"server": window, "auto": 4096}.get(num_ctx, num_ctx), behaviour["advertised"])
                for case in range(5):
                    # Most prompts lie close to where a verdict changes: the window, and its half.
                    share = rng.choice(
                        [rng.uniform(0.2, 3), rng.gauss(1, 0.06), rng.gauss(1, 0.005), rng.gauss(0.5, 0.01)]
                    )
                    tokens = int(min(loaded, 4096) * share)
                    prompt = _prompt(generator.guide(400, case, rng.randint(1, 3)).text, tokens, server, rng)
                    told = len(server.truths)
                    record = sender.send(
                        Request("case", Cell("lookup", "full", 1, 1), prompt, [], 300), StoredPrompt("")
                    )
                    if record.status == "answered":
                        assert len(server.truths) > told
                        truth = server.truths[-1]
                        yield truth, delivery_of(record), behaviour["counts"] == "full", (behaviour, num_ctx, record)


def _prompt(text, tokens, server, rng):
    question = "Answer with JSON only."
    text = "".join(server.tokenizer(text)[: max(20, tokens - len(server.tokenizer(question)) - 8)])
    if rng.random() < 0.8:
        return Prompt(question, context=f"{text}\n\n")
    lines = text.splitlines()
    history = [Turn(("user", "assistant")[place % 2], line) for place, line in enumerate(lines[: len(lines) // 2 * 2])]
    return Prompt(f"Now.\n\n{question}", system="Be brief.", history=tuple(history))


def misjudged(truth, said, true_counts):
    if truth != "whole" and said == "whole":
        return "damaged but called whole"
    if truth != "cut" and said == "cut":
        return "intact but called cut"
    if truth == "whole" and said == "shifted":
        return "whole but called shifted"
    return "unverified despite true counts" if true_counts and said == "unverified" else None


def damaged_run_folders(scratch, cases, seed=0):
    """Change one value, or a few bytes, of one stored file. Returns what raised anything but one clear line."""
    rng, crashes = random.Random(seed), []
    for name in ("sweep", "memory"):
        shutil.copytree(Path(__file__).parent / "fixtures" / name, scratch / name)
    files = sorted(scratch.glob("*/*.json*"))
    odd = [b"0", b"-1", b"null", b"1e999", b"NaN", b'"x"', b'""', b"[]", b"{}", b"true", b"9" * 400, b"\xff\x00"]
    for _ in range(cases):
        path = rng.choice(files)
        whole = path.read_bytes()
        value = rng.choice(list(re.finditer(rb'(?<=:) ?(?:"[^"]*"|\[[^\[\]{}]*\]|[^,\[\]{}"]+)', whole)))
        start, end = value.span() if rng.random() < 0.8 else (place := rng.randrange(len(whole)), place + 3)
        path.write_bytes(whole[:start] + (damage := rng.choice(odd)) + whole[end:])
        try:
            loaded = load_run(path.parent)
            json.dumps(summary_of([loaded]), allow_nan=False)
            document_of([loaded], [], brief_of([loaded], [], focus_of([loaded], None), None))
        except LcbenchError:
            pass
        except Exception as error:
            crashes.append((path.name, whole[max(0, start - 30) : end], damage, repr(error)))
        path.write_bytes(whole)
    return crashes
