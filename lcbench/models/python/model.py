"""A function `(documents, question) -> str` as the model: from a file, or handed to us in Python."""

import asyncio
import hashlib
import inspect
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from queue import Empty, SimpleQueue
from types import CellType, CodeType
from typing import Any

from lcbench.models.base import Call, Loaded, Model, ModelOptions, Prompt, Reply, RequestError, ServerInfo, TimedOut
from lcbench.models.http import text_of
from lcbench.models.python.host import ImportedCode, end_if_forked, users_traceback
from lcbench.models.python.worker import LOAD_SECONDS, CodeVersions, UserCode, Worker, users_error


def open_function(name: str, options: ModelOptions) -> Model:
    return InProcess(name, options.function) if options.function else FromFile(name, options.python)


def _info(name: str, digest: str) -> ServerInfo:
    return ServerInfo("python", name, billing="unknown", digest=digest, is_function=True)


def _arguments(prompt: Prompt) -> tuple[list[str], str]:
    """In a conversation, the instructions and each message are the documents."""
    documents = prompt.documents or (prompt.system, *(turn.text for turn in prompt.history), prompt.context)
    return [text for text in documents if text], prompt.query or prompt.question


def _reply(value: object, versions: CodeVersions) -> Reply:
    match value:
        case str():
            return Reply(text_of(value), code=dict(versions.digests))
        case [str(answer), [*used]] if all(isinstance(text, str) for text in used):
            return Reply(text_of(answer), code=dict(versions.digests), passages=list(map(str, used)))
    raise RequestError("your function must return a string, or that and a list of the passages that it used")


class FromFile(Model):
    def __init__(self, name: str, python: str | None) -> None:
        self._name = name
        self._code = UserCode.named(f"python/{name}", python)
        self._idle: list[Worker] = []
        self._workers: list[Worker] = []

    def describe(self) -> ServerInfo:
        return _info(self._name, self._code.digest)

    def load(self) -> Loaded | None:
        self._idle.append(self._start())
        return None

    def send(self, prompt: Prompt, call: Call) -> Reply:
        try:
            worker = self._idle.pop()
        except IndexError:  # each call in flight has a process of its own
            worker = self._start()
        try:
            return _reply(worker.call(None, *_arguments(prompt), timeout=call.timeout), self._code.versions)
        finally:
            if worker.is_alive:
                self._idle.append(worker)

    def changed_since(self, replies: Iterable[Reply]) -> str | None:
        return self._code.versions.resume((reply.code for reply in replies), self._idle[0].digests)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _start(self) -> Worker:
        self._workers.append(worker := Worker(self._code, LOAD_SECONDS))
        return worker


class InProcess(Model):
    """It shares the caller's state, as a function in a notebook must. A call that hangs is abandoned, not ended."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name = name
        self._function = function
        self._imported, self._versions = ImportedCode(), CodeVersions()
        self._imported.so_far()
        self._loop = asyncio.new_event_loop()
        # The caller's own loop may be busy running lcbench.
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def describe(self) -> ServerInfo:
        return _info(self._name, hashlib.sha256("\n".join(_parts_of(self._function, set())).encode()).hexdigest())

    def send(self, prompt: Prompt, call: Call) -> Reply:
        results: SimpleQueue[tuple[object, str | None]] = SimpleQueue()
        process = os.getpid()

        async def awaited(value: Any) -> None:
            try:
                results.put((await value, None))
            except BaseException:
                results.put((None, users_traceback()))
            end_if_forked(process)

        def work() -> None:
            try:
                if inspect.isawaitable(value := self._function(*_arguments(prompt))):
                    asyncio.run_coroutine_threadsafe(awaited(value), self._loop)
                else:
                    results.put((value, None))
            except BaseException:
                results.put((None, users_traceback()))
            end_if_forked(process)

        threading.Thread(target=work, daemon=True).start()
        try:
            value, traceback = results.get(timeout=call.timeout)
        except Empty:
            raise TimedOut(f"your code gave no result within {call.timeout:g} s (--timeout allows more)") from None
        if traceback:
            raise users_error(traceback)
        self._versions.add(self._imported.so_far())
        return _reply(value, self._versions)

    def changed_since(self, replies: Iterable[Reply]) -> str | None:
        return self._versions.resume((reply.code for reply in replies), self._imported.current)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(1)
        if not self._loop.is_running():
            self._loop.close()


def _parts_of(value: object, seen: set[int]) -> Iterator[str]:
    """What tells one function from another: its code, and the constants and the functions of its module that it uses.

    Lists and other objects are left out, since a pipeline changes its caches and logs as it runs.
    """
    if isinstance(value, str | bytes | int | float | None):
        yield repr(value)
    elif id(value) not in seen:
        parts: list[object] = []
        if isinstance(value, CodeType):
            parts = [value.co_code, *value.co_consts, *value.co_names]
        elif isinstance(value, tuple | frozenset):
            parts = [*(value if isinstance(value, tuple) else sorted(map(repr, value)))]
        elif isinstance(value, partial):
            parts = [value.func, *value.args, *value.keywords.items()]
        elif inspect.ismethod(value):
            parts = [value.__func__, *getattr(value.__self__, "__dict__", {}).items()]
        elif inspect.isfunction(value):
            seen = seen | {id(value)}
            names = dict.fromkeys(_names_in(value.__code__))
            used = [*map(_held_in, value.__closure__ or ()), *map(value.__globals__.get, names)]
            own = [one for one in used if not inspect.isfunction(one) or one.__globals__ is value.__globals__]
            parts = [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).items(), *own]
        elif callable(value) and inspect.ismethod(value.__call__):
            seen, parts = seen | {id(value)}, [value.__call__]
        for part in parts:
            yield from _parts_of(part, seen)


def _held_in(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable is not assigned yet
        return None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
