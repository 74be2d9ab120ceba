"""One watch from start to end: the port, the application's process and the signals."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from lcbench.errors import InputError
from lcbench.terminal import note
from lcbench.truncation.watch.judge import Judge
from lcbench.truncation.watch.proxy import Proxy, client_session
from lcbench.truncation.watch.servers import Servers
from lcbench.truncation.watch.traffic import Traffic
from lcbench.truncation.watch.upstream import Upstreams
from lcbench.truncation.watch.verdicts import Log, Verdict, open_log

_STANDARD_ERROR = 2


@dataclass(frozen=True)
class Watched:
    verdicts: list[Verdict]
    other_requests: int
    probes: int
    command_status: int | None


def watch(
    upstream: str | None,
    port: int,
    command: Sequence[str],
    save: Path | None,
    show: Callable[[Verdict], None],
    *,
    keep_stdout: bool,
) -> Watched:
    """`show` gets each verdict as it is made. With `keep_stdout`, the command's output goes to standard error."""
    upstreams = Upstreams.find(upstream)
    upstreams.refuse_loop(port)
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        raise InputError(
            f"Can't listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port."
        ) from None
    # The library's log of a malformed request would quote its headers.
    logging.getLogger("aiohttp.server").disabled = True
    with listener, open_log(save, show) as log:
        upstreams.refuse_loop(listener.getsockname()[1])
        return asyncio.run(_serve(upstreams, listener, log, command, keep_stdout))


async def _serve(
    upstreams: Upstreams, listener: socket.socket, log: Log, command: Sequence[str], keep_stdout: bool
) -> Watched:
    address, traffic, status = f"http://127.0.0.1:{listener.getsockname()[1]}", Traffic(), None
    async with client_session() as session:
        servers = Servers(upstreams, session, traffic)
        judge = Judge(upstreams, servers, traffic, log)
        proxy = Proxy(upstreams, session, traffic, judge.submit)
        runner, stopped = proxy.runner(), asyncio.Event()
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        with _on_signals(lambda number: judge.stop_probing() if stopped.is_set() else stopped.set()):
            try:
                note(f"Watching at {address}, for {upstreams.ollama.address} and {upstreams.openai.address}.")
                if command:
                    status = await _run(command, address, keep_stdout)
                    stopped.set()
                else:
                    note(f"Give the application OLLAMA_HOST={address} or OPENAI_BASE_URL={address}/v1. Ctrl-C ends.")
                    await stopped.wait()
            finally:
                await runner.cleanup()
            if judge.pending:
                note(f"Judging the last {judge.pending} request(s). Ctrl-C skips their probes.")
            await judge.finish()
    return Watched(log.verdicts(), proxy.other_requests, servers.probes, status)


async def _run(command: Sequence[str], address: str, keep_stdout: bool) -> int:
    """The command's exit status, as a shell would give it."""
    # A company proxy can't reach this machine's own ports.
    direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1")))
    env = os.environ | {"OLLAMA_HOST": address, "OPENAI_BASE_URL": f"{address}/v1"}
    env |= {} if direct.startswith("*,") else {"no_proxy": direct, "NO_PROXY": direct}
    try:
        child = await asyncio.create_subprocess_exec(*command, env=env, stdout=_STANDARD_ERROR if keep_stdout else None)
    except OSError as error:
        raise InputError(f"Can't run {command[0]}: {error.strerror}. Check the command after `--`.") from None

    def pass_on(number: int) -> None:
        # A terminal sends Ctrl-C to the command as well, and a second one would cut its clean-up short.
        if number != signal.SIGINT or not _is_in_the_foreground():
            with suppress(ProcessLookupError):
                child.send_signal(number)

    with _on_signals(pass_on):
        status = await child.wait()
    return status if status >= 0 else 128 - status


def _is_in_the_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), Path("/dev/tty").open("rb", 0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def _on_signals(handle: Callable[[int], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    before = {
        number: signal.signal(number, lambda number, frame: loop.call_soon_threadsafe(handle, number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
