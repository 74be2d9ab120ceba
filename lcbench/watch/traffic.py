"""Keeps probes out of the application's way."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from lcbench.models.route import Route
from lcbench.watch.request import AppRequest, full_name
from lcbench.watch.upstreams import without_v1

T = TypeVar("T")
QUIET_SECONDS = 0.25  # An application that is in a loop sends its next request sooner than this.
MOST_MODELS = 64


class Interrupted(Exception):
    """A request of the application arrived, so the probing has to start again later."""


@dataclass(eq=False)
class Load:
    """A stretch of requests to one model with the same settings, during which the server has no cause to reload it."""

    model: tuple[str, str]  # the server's address and the model's name
    settings: str
    has_useful_cache: bool = True  # False after a prompt that lost its start, which the next one will not share


def remember(cache: dict[Any, T], key: object, value: T) -> T:
    """Forget the oldest entry when the cache is full, since model names come from outside."""
    cache[key] = value
    if len(cache) > MOST_MODELS:
        del cache[next(iter(cache))]
    return value


class Traffic:
    def __init__(self) -> None:
        self.in_flight = 0
        self.latest: Load | None = None
        self._idle = asyncio.Event()
        self._idle.set()
        self._interrupted = False
        self._probe: asyncio.Task[Any] | None = None
        self._alongside: tuple[Load | None, asyncio.Event] | None = None
        self._loads: dict[tuple[str, str], Load] = {}

    @contextmanager
    def request(self) -> Iterator[None]:
        self.in_flight += 1
        self._idle.clear()
        self.interrupt()
        try:
            yield
        finally:
            self.in_flight -= 1
            if not self.in_flight:
                self._idle.set()

    def interrupt(self) -> None:
        self._interrupted = True
        if self._probe:
            self._probe.cancel()

    def note(self, route: Route, request: AppRequest) -> Load:
        load = Load((without_v1(route).address, full_name(request.model)), request.load_settings)
        self.latest = self._loads[load.model] if self.has_settings_of(load) else remember(self._loads, load.model, load)
        self.latest.has_useful_cache = True
        return self.latest

    def current(self, load: Load) -> Load | None:
        """The latest settings that were asked of the same model."""
        return self._loads.get(load.model)

    def has_settings_of(self, load: Load) -> bool:
        current = self.current(load)
        return current is not None and current.settings == load.settings

    async def wait_for_a_pause(self) -> None:
        while self._interrupted:
            await self._idle.wait()
            self._interrupted = bool(self.in_flight)
            await asyncio.sleep(QUIET_SECONDS)

    async def alongside(self, send: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """For a probe with the application's latest settings, which need not wait for a pause."""
        self._alongside = self.latest, (is_back := asyncio.Event())
        try:
            return await send()
        finally:
            is_back.set()

    async def let_probe_finish(self) -> None:
        """A probe that a request with other settings overtook would have the model reloaded behind it."""
        if self._alongside and self._alongside[0] is not self.latest:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._alongside[1].wait(), 2 * QUIET_SECONDS)

    async def in_a_pause(self, send: Callable[[], Coroutine[Any, Any, T]]) -> T:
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
