"""One watch from start to end: the port, the application's process and the signals."""

import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from lcbench.common.errors import InputError
from lcbench.common.terminal import note, warn
from lcbench.models.route import setting
from lcbench.watch.checker import DeliveryChecker
from lcbench.watch.log import Log, open_log
from lcbench.watch.proxy import Proxy, client_session
from lcbench.watch.servers import Servers
from lcbench.watch.traffic import Traffic
from lcbench.watch.upstreams import ANTHROPIC, Upstreams
from lcbench.watch.verdict import RequestVerdict

_STANDARD_ERROR = 2
# The system closes the pipe however watch dies, and the command would be left without its server.
_END_WITH_THE_PIPE = "import os, signal, sys; os.read(0, 1) or os.kill(int(sys.argv[1]), signal.SIGTERM)"


@dataclass(frozen=True)
class Watched:
    verdicts: list[RequestVerdict]
    other_requests: int
    unjudged_routes: dict[str, int]
    probes: int
    command_status: int | None


@dataclass(frozen=True)
class _Port:
    listener: socket.socket
    upstreams: Upstreams

    @property
    def number(self) -> int:
        return int(self.listener.getsockname()[1])


def watch(
    upstream: str | None,
    port: int,
    command: Sequence[str],
    save: Path | None,
    show: Callable[[RequestVerdict], None],
    *,
    keep_stdout: bool,
) -> Watched:
    """`show` gets each verdict as it is made. With `keep_stdout`, the command's output goes to standard error."""
    upstreams = Upstreams.find(upstream)
    upstreams.refuse_loop(port)
    # The library's log of a malformed request would quote its headers.
    logging.getLogger("aiohttp.server").disabled = True
    with ExitStack() as stack:
        own = _Port(stack.enter_context(_listen(port)), upstreams)
        # Each variable gets a port that leads to its own server alone, so no request changes its destination.
        variables: dict[str, _Port] = {}
        for name, meant in (Upstreams.of_variables() if command or not upstream else {}).items():
            known = (one for one in (own, *variables.values()) if one.upstreams == meant)
            variables[name] = next(known, None) or _Port(stack.enter_context(_listen(0)), meant)
        for one in (own, *variables.values()):
            for other in (own, *variables.values()):
                one.upstreams.refuse_loop(other.number)
        watched = [one.upstreams.ollama.address for one in variables.values()]
        if command and upstream and not port and upstreams.ollama.address not in watched:
            warn("--upstream doesn't redirect a command. Set OLLAMA_HOST or OPENAI_BASE_URL to that server instead.")
        for seller, variable in (("OpenAI", "OPENAI_BASE_URL"), ("Anthropic", ANTHROPIC)):
            if command and setting(f"{seller.upper()}_API_KEY") and variable not in variables:
                note(f"Calls to {seller} are not watched. To watch them, set {variable}.")
        log = stack.enter_context(open_log(save, show))
        return asyncio.run(_serve(own, variables, log, command, keep_stdout))


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        raise InputError(
            f"Can't listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port."
        ) from None


async def _serve(
    own: _Port, by_variable: Mapping[str, _Port], log: Log, command: Sequence[str], keep_stdout: bool
) -> Watched:
    ports = {one.number: one for one in (own, *by_variable.values())}
    variables = {
        name: f"http://127.0.0.1:{one.number}{'/v1' if name == 'OPENAI_BASE_URL' else ''}"
        for name, one in by_variable.items()
    }
    traffic, status = Traffic(), None
    async with client_session() as session:
        servers = Servers(session, traffic)
        checker = DeliveryChecker(servers, traffic, log)
        proxy = Proxy({number: one.upstreams for number, one in ports.items()}, session, traffic, checker.follow)
        runner, stopped = proxy.runner(), asyncio.Event()
        await runner.setup()
        for one in ports.values():
            await web.SockSite(runner, one.listener, backlog=1024).start()
        with _on_signals(lambda number: checker.stop_probing() if stopped.is_set() else stopped.set()):
            try:
                for number, one in ports.items():
                    to = one.upstreams
                    note(f"Watching at http://127.0.0.1:{number}, for {to.ollama.address} and {to.openai.address}.")
                if command:
                    status = await _run(command, variables, keep_stdout)
                    stopped.set()
                else:
                    given = " and ".join(map("=".join, variables.items())) or "that address"
                    note(f"Give the application {given}. Ctrl-C ends.")
                    await stopped.wait()
            finally:
                await runner.cleanup()
            if checker.pending:
                note(f"Judging the last {checker.pending} request(s). Ctrl-C skips their probes.")
            await checker.finish()
    return Watched(log.verdicts(), proxy.other_requests, dict(proxy.unjudged), servers.probes, status)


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

    guard = [sys.executable, "-I", "-S", "-c", _END_WITH_THE_PIPE, str(child.pid)]
    with _on_signals(pass_on), subprocess.Popen(guard, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        status = await child.wait()
        watchdog.communicate(b".")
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
