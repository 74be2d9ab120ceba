"""One watch from start to end: the port, the application's process and the signals."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from lcbench.errors import InputError
from lcbench.models.route import setting
from lcbench.terminal import note, warn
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
    # The library's log of a malformed request would quote its headers.
    logging.getLogger("aiohttp.server").disabled = True
    with ExitStack() as stack:
        listeners = {stack.enter_context(_listen(port)): upstreams}
        # Ollama has a /v1 of its own, and a prompt that was meant for it must never go to another server.
        if (ollama_alone := Upstreams.of_ollama(upstreams.ollama)).openai.url != upstreams.openai.url and not upstream:
            listeners[stack.enter_context(_listen(0))] = ollama_alone
        for listener in listeners:
            upstreams.refuse_loop(listener.getsockname()[1])
        if command and setting("OPENAI_API_KEY") and not (upstream or setting("OPENAI_BASE_URL")):
            warn(
                f"The command's OpenAI calls will go to {upstreams.openai.address}, with their key. "
                "To watch calls to OpenAI itself, set OPENAI_BASE_URL."
            )
        return asyncio.run(_serve(listeners, stack.enter_context(open_log(save, show)), command, keep_stdout))


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        raise InputError(
            f"Can't listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port."
        ) from None


async def _serve(
    listeners: Mapping[socket.socket, Upstreams], log: Log, command: Sequence[str], keep_stdout: bool
) -> Watched:
    ports = {listener.getsockname()[1]: upstreams for listener, upstreams in listeners.items()}
    addresses, upstreams = [f"http://127.0.0.1:{port}" for port in ports], next(iter(ports.values()))
    variables = {"OLLAMA_HOST": addresses[-1], "OPENAI_BASE_URL": f"{addresses[0]}/v1"}
    traffic, status = Traffic(), None
    async with client_session() as session:
        servers = Servers(session, traffic)
        judge = Judge(servers, traffic, log)
        proxy = Proxy(ports, session, traffic, judge.submit)
        runner, stopped = proxy.runner(), asyncio.Event()
        await runner.setup()
        for listener in listeners:
            await web.SockSite(runner, listener, backlog=1024).start()
        with _on_signals(lambda number: judge.stop_probing() if stopped.is_set() else stopped.set()):
            try:
                note(f"Watching at {addresses[0]}, for {upstreams.ollama.address} and {upstreams.openai.address}.")
                if command:
                    status = await _run(command, variables, keep_stdout)
                    stopped.set()
                else:
                    note(f"Give the application {' or '.join(map('='.join, variables.items()))}. Ctrl-C ends.")
                    await stopped.wait()
            finally:
                await runner.cleanup()
            if judge.pending:
                note(f"Judging the last {judge.pending} request(s). Ctrl-C skips their probes.")
            await judge.finish()
    return Watched(log.verdicts(), proxy.other_requests, servers.probes, status)


async def _run(command: Sequence[str], variables: dict[str, str], keep_stdout: bool) -> int:
    """The command's exit status, as a shell would give it."""
    # A company proxy can't reach this machine's own ports.
    direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1")))
    env = os.environ | variables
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
