"""`lcbench watch`: the delay that it adds, streams at once, memory, and its verdicts on real Ollama."""

import http.client
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import ollama
import openai
import psutil

from benchmarks.figure import Figure
from lcbench.models.embedded import private_ollama
from tests.servers.loopback import Sent
from tests.servers.ollama import FakeOllama

MODEL, WINDOW = "smollm2-135m", 256
STREAMS, REQUESTS, WARM_UP, TIMED = 64, 10_000, 1000, 300
PIECE, END = b'{"message":{"content":"a"},"done":false}\n', b'{"done":true,"prompt_eval_count":500,"eval_count":2}\n'
BODY = json.dumps({"model": "fake", "messages": [{"role": "user", "content": "word " * 400}]})


@dataclass
class Watch:
    url: str
    pid: int
    log: Path
    report: dict = field(default_factory=dict)  # filled in when it has ended


@contextmanager
def watching(upstream: str) -> Iterator[Watch]:
    with tempfile.TemporaryDirectory() as scratch, (log := Path(scratch, "log")).open("w") as errors:
        command = [sys.executable, "-m", "lcbench", "watch", "--json", "--upstream", upstream]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
            try:
                while not (found := re.search(r"Watching at (\S+),", log.read_text())):
                    assert process.poll() is None, log.read_text()
                    time.sleep(0.05)
                yield (watch := Watch(found[1], process.pid, log))
            finally:
                process.terminate()
                output = process.communicate()[0]
        watch.report = json.loads(output)


class Instant(FakeOllama):
    """It answers at once, unless `together` makes each stream wait for all the others."""

    keeps_requests = False
    together = None

    def _chat(self, body):
        self._window = self.default_window
        return Sent(self._chunks())

    def _chunks(self):
        yield PIECE
        if self.together:
            self.together.wait(30)
        yield END


def connect(url: str) -> closing[http.client.HTTPConnection]:
    return closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60))


def first_byte(connection: http.client.HTTPConnection) -> float:
    started = time.perf_counter()
    connection.request("POST", "/api/chat", BODY.encode())
    response = connection.getresponse()
    first = response.read(1)
    waited = time.perf_counter() - started
    assert first + response.read() == PIECE + END
    return waited


def streams_held(server: Instant, url: str) -> int:
    def one(_: int) -> bool:
        with connect(url) as connection:
            return first_byte(connection) > 0

    server.together = threading.Barrier(STREAMS)
    with ThreadPoolExecutor(STREAMS) as threads:
        held = sum(threads.map(one, range(STREAMS)))
    server.together = None
    return held


def speed_and_memory() -> list[Figure]:
    with Instant() as server, watching(server.url) as watch, connect(server.url) as bare, connect(watch.url) as watched:
        direct, through = ([first_byte(connection) for _ in range(TIMED)] for connection in (bare, watched))
        held, memory = streams_held(server, watch.url), []
        for count in (WARM_UP, REQUESTS):
            for _ in range(count):
                first_byte(watched)
            memory.append(psutil.Process(watch.pid).memory_info().rss / 1e6)
    added = 1000 * (statistics.median(through) - statistics.median(direct))
    whole = sum(request["delivery"] == "whole" for request in watch.report["requests"])
    return [
        Figure("added to the first byte, at the median", added, "ms", at_most=5),
        Figure("streams held at once", held, at_least=STREAMS),
        Figure("memory after the warm-up", memory[0], "MB"),
        Figure(f"growth over {REQUESTS:,} more requests", memory[1] - memory[0], "MB", at_most=5),
        Figure("requests judged whole", whole, at_least=TIMED + STREAMS + WARM_UP + REQUESTS),
    ]


def prompts() -> Iterator[list[dict[str, str]]]:
    """Single messages and histories on both sides of the window. They start alike, which saves the model's time."""
    towns = ("Lyon", "Porto", "Graz", "Turku", "Ghent")
    lines = [f"Crate {number} left {towns[number % 5]} on a rainy morning." for number in range(60)]
    for count in (1, 4, 8, 12, 15, 16, 17, 18, 19, 20, 26, 40):
        yield [{"role": "user", "content": " ".join(lines[:count])}]
    for size, counts in ((1, (3, 7, 9, 11, 13, 15, 21)), (5, (3, 5, 7))):
        turns = [" ".join(lines[start : start + size]) for start in range(0, len(lines), size)]
        for count in counts:
            history = [{"role": ("user", "assistant")[n % 2], "content": turns[n]} for n in range(count)]
            yield [{"role": "system", "content": "Be brief."}, *history]


def real_verdicts(url: str) -> list[tuple[dict, str, int]]:
    """Each request's report, true delivery and true size. The server's default window must be `WINDOW`."""
    short, sent = {"num_predict": 1, "temperature": 0}, []
    with watching(url) as watch:
        native = ollama.Client(watch.url, trust_env=False)
        compatible = openai.OpenAI(base_url=f"{watch.url}/v1", api_key="dummy", max_retries=0)
        for number, messages in enumerate(prompts()):
            stream = bool(number % 2)
            for reply in (
                native.chat(MODEL, messages, stream=stream, options=short),
                compatible.chat.completions.create(model=MODEL, messages=messages, stream=not stream, max_tokens=1),
            ):
                list(reply)  # A stream is only sent, and ended, by reading it.
                sent.append(("chat", {"messages": messages}, 1))
        text = "Count from 1 to 100: " + ", ".join(map(str, range(1, 53))) + ","
        first = native.generate(MODEL, text, raw=True, options=short | {"num_predict": 60})
        sent.append(("generate", {"prompt": text, "raw": True}, first.eval_count))
        context = None
        for _ in range(3):
            asked = {"prompt": text[:85], "context": context}
            context = native.generate(MODEL, **asked, options=short).context
            sent.append(("generate", asked, 1))
    direct, results = ollama.Client(url, trust_env=False), []
    for report, (call, asked, written) in zip(watch.report["requests"], sent, strict=True):
        size = getattr(direct, call)(MODEL, **asked, options=short | {"num_ctx": 8 * WINDOW}).prompt_eval_count
        results.append(
            (report, "cut" if size > WINDOW else "shifted" if size + written - 1 > WINDOW else "whole", size)
        )
    return results


def accuracy(results: list[tuple[dict, str, int]]) -> list[Figure]:
    wrong = sum(report["delivery"] not in (truth, "unverified") for report, truth, _ in results)
    errors = [100 * abs(report["sent_tokens"] / size - 1) for report, truth, size in results if truth == "cut"]
    return [
        Figure("requests to real Ollama", len(results), at_least=40),
        Figure("that were truly cut", len(errors), at_least=10),
        Figure("that were truly whole", sum(truth == "whole" for _, truth, _ in results), at_least=10),
        Figure("wrong verdicts", wrong, at_most=0),
        Figure("unverified", sum(report["delivery"] == "unverified" for report, _, _ in results)),
        Figure("error in the size of a cut prompt, median", statistics.median(errors), "%"),
        Figure("error in the size of a cut prompt, largest", max(errors), "%"),
    ]


def run() -> list[Figure]:
    figures = speed_and_memory()
    with private_ollama(MODEL, env={"OLLAMA_CONTEXT_LENGTH": str(WINDOW)}) as url:
        return figures + accuracy(real_verdicts(url))
