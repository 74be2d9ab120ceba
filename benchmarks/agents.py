"""`lcbench watch` around an agent's loop, with planted cuts and cache breaks, held against the servers' own logs."""

import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import anthropic
import httpx2
import ollama
import openai

from benchmarks.figure import Figure
from benchmarks.watch import Watch, watching
from lcbench.models.embedded import private_ollama
from tests.real import MODEL, llama_server

AGENT, WINDOW, REPLY = "agent", 1024, 4
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOL = {"name": "read_file", "description": "Read one file of the project."}
# Both templates write tools, calls and results, and leave out a system message that is not the first.
GO_TEMPLATE = """{{- range $i, $m := .Messages }}{{ if or (eq $i 0) (ne .Role "system") }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if and (eq $i 0) $.Tools }}
Tools: {{ range $.Tools }}{{ . }}{{ end }}{{ end }}
{{- range .ToolCalls }}<tool_call>{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}</tool_call>
{{- end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""
JINJA_TEMPLATE = """{% for m in messages %}{% if loop.first or m.role != "system" %}<|im_start|>{{ m.role }}
{{ m.content or "" }}{% if loop.first and tools %} Tools: {{ tools | tojson }}{% endif %}
{%- for call in m.tool_calls or [] %}<tool_call>{"name": "{{ call.function.name }}", "arguments": {{
call.function.arguments | tojson }}}</tool_call>{% endfor %}<|im_end|>
{% endif %}{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@dataclass(frozen=True)
class History:
    system: str
    task: str
    results: tuple[str, ...] = ()  # each follows a call of the tool
    reminder: str = ""  # a second system message, at the end

    def calls(self) -> Iterator[tuple[str, dict, str]]:
        return ((f"call_{n}", {"path": f"src/part{n % 10}.txt"}, result) for n, result in enumerate(self.results))


def as_chat(history: History, arguments: Callable[[dict], object]) -> list[dict]:
    messages = [{"role": "system", "content": history.system}, {"role": "user", "content": history.task}]
    for name, given, result in history.calls():
        call = {"id": name, "type": "function", "function": {"name": TOOL["name"], "arguments": arguments(given)}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": name, "content": result},
        ]
    return messages + [{"role": "system", "content": history.reminder}] * bool(history.reminder)


def native(url: str, history: History, stream: bool) -> object:
    tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
    client = ollama.Client(url, trust_env=False)
    return client.chat(AGENT, as_chat(history, dict), tools=tools, stream=stream, options={"num_predict": REPLY})


def chat(url: str, history: History, stream: bool) -> object:
    return _openai(url).chat.completions.create(
        model=AGENT,
        messages=as_chat(history, json.dumps),
        tools=[{"type": "function", "function": TOOL | {"parameters": SCHEMA}}],
        max_tokens=REPLY,
        stream=stream,
        **({"stream_options": {"include_usage": True}} if stream else {}),
    )


def responses(url: str, history: History, stream: bool) -> object:
    """With the fields that Codex sends (`ResponsesApiRequest`)."""
    items = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": history.task}]}]
    for name, given, result in history.calls():
        items.append({"type": "function_call", "call_id": name, "name": TOOL["name"], "arguments": json.dumps(given)})
        items.append({"type": "function_call_output", "call_id": name, "output": result})
    return _openai(url).responses.create(
        model=AGENT,
        instructions=history.system,
        input=items,
        tools=[{"type": "function", "strict": False, "parameters": SCHEMA} | TOOL],
        tool_choice="auto",
        parallel_tool_calls=False,
        store=False,
        include=[],
        prompt_cache_key="session",
        max_output_tokens=REPLY,
        stream=stream,
    )


def messages(url: str, history: History, stream: bool) -> object:
    """In blocks, with the system prompt marked for the cache, as Cline's Anthropic provider sends them."""
    turns = [{"role": "user", "content": [{"type": "text", "text": history.task}]}]
    for name, given, result in history.calls():
        turns.append(
            {"role": "assistant", "content": [{"type": "tool_use", "id": name, "name": TOOL["name"], "input": given}]}
        )
        turns.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": name, "content": result}]})
    return anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0).messages.create(
        model=AGENT,
        system=[{"type": "text", "text": history.system, "cache_control": {"type": "ephemeral"}}],
        messages=turns,
        tools=[TOOL | {"input_schema": SCHEMA}],
        max_tokens=REPLY,
        stream=stream,
    )


def completions(url: str, history: History, stream: bool) -> object:
    prompt = "\n".join([history.system, history.task, *history.results])
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    return _openai(url).completions.create(model=AGENT, prompt=prompt, max_tokens=REPLY, stream=stream, **usage)


def _openai(url: str) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)


def prose(topic: str, lines: int) -> str:
    towns = ("Lyon", "Porto", "Graz", "Turku", "Ghent")
    return " ".join(f"{topic} {10 + line} left {towns[line % 5]} on the {topic.lower()} list." for line in range(lines))


def script(name: str, *, has_late_system: bool, can_reload: bool) -> Iterator[tuple[History, str | None]]:
    """Each request with what is planted in it. An agent that only appends has nothing planted."""
    files = (prose(f"{name.title()} file {letter}", 4) for letter in "abcdefghijklmnopqrstuvwxyz")
    now = History(f"{name.title()} agent, at 09:00. {prose(f'{name.title()} rule', 9)}", f"Sort the {name} crates.")

    def grow(**changes: object) -> History:
        nonlocal now
        now = replace(now, **changes)
        return (now := replace(now, results=(*now.results, next(files))))

    yield now, "new"
    yield grow(), None
    yield grow(system=now.system.replace("09:00", "09:01")), "changed"
    yield now, None
    yield History(f"Title the {name} chat", prose(f"Old {name} topic", 3)), "new"
    yield grow(), "other_request"
    yield grow(results=(now.results[0].replace("Lyon", "Nice"), *now.results[1:])), "changed"
    yield now, "reloaded" if can_reload else None
    if has_late_system:
        yield replace(now, reminder=prose("Reminder", 2)), "template"
    for _ in range(6):  # The window is full after some of these.
        yield grow(), None
    yield replace(now, results=(*now.results, prose(f"Huge {name}", 110))), "new"


@dataclass
class Truth:
    delivery: str
    cause: str | None
    again: int


def drive(
    watch: Watch, clients: list[Callable], log: list[str], read_log: Callable, unload: Callable[[], object] | None
) -> list[Truth]:
    truths, numbers = [], count(1)
    for client in clients:
        last = turn = 0  # the tokens of the conversation's last prompt, and of one turn
        steps = script(client.__name__, has_late_system=client in (native, chat), can_reload=bool(unload))
        for history, planted in steps:
            if planted == "reloaded":
                unload()
            number, start = next(numbers), len(log)
            with suppress(openai.BadRequestError, anthropic.BadRequestError):
                list(client(watch.url, history, stream=bool(number % 2)))
            time.sleep(0.05)
            delivery, held, reused = read_log("\n".join(log[start:]))
            known = 0 if planted == "new" else held - turn if delivery == "cut" else min(last, held)
            again = max(0, known - reused)
            cause = ("cut" if delivery == "cut" else planted or "server") if again > 32 else None
            truths.append(Truth("cut" if planted == "template" else delivery, cause, again if cause else 0))
            if delivery == "whole" and not (planted == "new" and last):
                turn, last = max(0, held - last) * bool(last) or turn, held
            # The probes about this request would otherwise write into the next one's part of the log.
            deadline = time.monotonic() + 10
            while f"#{number} " not in watch.log.read_text() and time.monotonic() < deadline:
                time.sleep(0.02)
    return truths


def ollama_log(text: str) -> tuple[str, int, int]:
    slot = re.search(r'loading cache slot".* prompt=(\d+) used=(\d+)', text)
    return "cut" if "truncating input" in text[: slot.start()] else "whole", int(slot[1]), int(slot[2])


def llama_log(text: str) -> tuple[str, int, int]:
    if "exceeds the available context size" in text:
        return "too_long", 0, 0
    read = int(re.search(r"prompt eval time =.*?/ +(\d+) tokens", text)[1])
    written = int(re.search(r"(?m)^ *eval time =.*?/ +(\d+) tokens", text)[1])
    held = int(re.search(r"stop processing: n_tokens = (\d+)", text)[1]) - written + 1
    return "whole", held, held - read


@contextmanager
def agent_model(url: str) -> Iterator[Callable[[], None]]:
    """Yields a function that unloads the model behind the back of watch."""
    with httpx2.Client(base_url=f"{url}/api", trust_env=False, timeout=60) as server:

        def unload() -> None:
            server.post("/generate", json={"model": AGENT, "keep_alive": 0})
            while server.get("/ps").json()["models"]:
                time.sleep(0.05)

        made = {"model": AGENT, "from": MODEL, "template": GO_TEMPLATE, "parameters": {"num_ctx": WINDOW}}
        server.post("/create", json=made).raise_for_status()
        try:
            yield unload
        finally:
            server.request("DELETE", "/delete", json={"model": AGENT})


def on_ollama(clients: list[Callable]) -> list[tuple[dict, Truth]]:
    log: list[str] = []
    started = private_ollama(MODEL, version="0.24.0", env={"OLLAMA_DEBUG": "1"}, on_log=log.append)
    with started as url, agent_model(url) as unload, watching(url) as watch:
        truths = drive(watch, clients, log, ollama_log, unload)
    return list(zip(watch.report["requests"], truths, strict=True))


def on_llama_cpp(clients: list[Callable]) -> list[tuple[dict, Truth]]:
    log: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        (template := Path(scratch, "template.jinja")).write_text(JINJA_TEMPLATE)
        options = f"-c {WINDOW} -np 1 --cache-ram 0 --device none --chat-template-file"
        with llama_server(*options.split(), template, log=log) as url, watching(url) as watch:
            truths = drive(watch, clients, log, llama_log, None)
    return list(zip(watch.report["requests"], truths, strict=True))


def scores(server: str, results: list[tuple[dict, Truth]]) -> Iterator[Figure]:
    caches = [(report["cache"] or {"cause": None, "reread_tokens": 0}, truth) for report, truth in results]
    broken = [(cache, truth) for cache, truth in caches if truth.cause]
    errors = [100 * abs(cache["reread_tokens"] / truth.again - 1) for cache, truth in broken]
    named = sum(cache["cause"] == truth.cause for cache, truth in broken)
    yield Figure(f"{server}: requests", len(results))
    yield Figure("  that were cut or refused", sum(truth.delivery != "whole" for _, truth in results), at_least=1)
    yield Figure("  that were read again", len(broken), at_least=1)
    yield Figure("  wrong or missing verdicts", sum(r["delivery"] != truth.delivery for r, truth in results), at_most=0)
    yield Figure("  false alarms", sum(bool(cache["cause"]) for cache, truth in caches if not truth.cause), at_most=0)
    yield Figure("  causes named rightly", 100 * named / len(broken), "%", at_least=95)
    yield Figure("  error in the tokens read again, median", statistics.median(errors), "%")
    yield Figure("  error in the tokens read again, largest", max(errors), "%", at_most=10)


def run() -> Iterator[Figure]:
    yield from scores("Ollama", on_ollama([native, chat, responses, messages, completions]))
    yield from scores("llama.cpp", on_llama_cpp([chat, responses, messages, completions]))
