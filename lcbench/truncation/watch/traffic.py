"""Keeps probes out of the application's way."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from lcbench.truncation.watch.requests import AppRequest, full_name

T = TypeVar("T")
QUIET_SECONDS = 0.25  # An application that is in a loop sends its next request sooner than this.
MOST_MODELS = 64


class Interrupted(Exception):
    """A request of the application arrived, so the probing has to start again later."""


@dataclass(frozen=True, eq=False)
class Load:
    """A stretch of requests to one model with the same settings, during which the server has no cause to reload it."""

    settings: str


def remember(cache: dict[Any, T], key: object, value: T) -> T:
    """Forget the oldest entry when the cache is full, since model names come from outside."""
    cache[key] = value
    if len(cache) > MOST_MODELS:
        del cache[next(iter(cache))]
    return value


class Traffic:
    def __init__(self) -> None:
        self._in_flight = 0
        self._idle = asyncio.Event()
        self._idle.set()
        self._interrupted = False
        self._probe: asyncio.Task[Any] | None = None
        self._loads: dict[str, Load] = {}

    @contextmanager
    def request(self) -> Iterator[None]:
        self._in_flight += 1
        self._idle.clear()
        self.interrupt()
        try:
            yield
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._idle.set()

    def interrupt(self) -> None:
        self._interrupted = True
        if self._probe:
            self._probe.cancel()

    def note(self, request: AppRequest) -> Load:
        load = self.load_of(request)
        if load and load.settings == request.load_settings:
            return load
        return remember(self._loads, full_name(request.model), Load(request.load_settings))

    def load_of(self, request: AppRequest) -> Load | None:
        """The latest settings that were asked of this request's model."""
        return self._loads.get(full_name(request.model))

    def is_current(self, request: AppRequest) -> bool:
        load = self.load_of(request)
        return load is not None and load.settings == request.load_settings

    async def wait_for_a_pause(self) -> None:
        while self._interrupted:
            await self._idle.wait()
            self._interrupted = bool(self._in_flight)
            await asyncio.sleep(QUIET_SECONDS)

    async def probe(self, send: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Raises `Interrupted` if a request has arrived since the last pause, or arrives now."""
        if self._interrupted:
            raise Interrupted
        self._probe = task = asyncio.create_task(send())
        try:
            await asyncio.wait([task])
        finally:
            self._probe = None
            task.cancel()
        if task.cancelled():
            raise Interrupted
        return task.result()
