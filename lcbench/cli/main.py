"""The `lcbench` command: turns errors into one line and an exit status."""

import io
import sys
from collections.abc import Sequence
from typing import Any, TextIO

import click

from lcbench.cli.doctor import doctor
from lcbench.cli.material import cost, generate, tokens
from lcbench.cli.measure import choose, compare, limit, memory, sweep
from lcbench.cli.stored import label, report, runs, show
from lcbench.cli.watch import watch
from lcbench.common.errors import LcbenchError
from lcbench.common.terminal import one_line
from lcbench.version import __version__


@click.group(
    commands=[sweep, limit, choose, compare, doctor, watch, report, runs, memory, label, show, generate, tokens, cost],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="lcbench")
def lcbench() -> None:
    """How much context does a deployment really use, did the server lose text, and what does it cost?"""


def run(arguments: Sequence[str] | None = None) -> int:
    try:
        status = lcbench.main(arguments, prog_name="lcbench", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        return 2
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        return _fail(f"{error.format_message()} See `{context.command_path if context else 'lcbench'} --help`.", 2)
    except LcbenchError as error:
        return _fail(str(error), error.exit_status)
    except (click.Abort, KeyboardInterrupt):
        return _fail("Interrupted. Finished requests are saved, and the same command resumes.", 130)
    except OSError as error:
        return _fail(f"{error.filename or 'A file'}: {error.strerror}. Check the path, permissions and free space.", 2)


def _fail(message: str, status: int) -> int:
    print(f"lcbench: {one_line(message, 1000)}", file=sys.stderr)
    return status


class _Pipe(io.FileIO):
    """When the reader has left, as `head` does, the work goes on and its exit status still means what it says."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _as_utf8(stream: TextIO) -> TextIO:
    """The same bytes on every platform, whatever its code page and line ends."""
    if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
        pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
        return io.TextIOWrapper(pipe, "utf-8", "replace", "\n", line_buffering=True)
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="replace")
    return stream


def main() -> None:
    sys.stdout, sys.stderr = _as_utf8(sys.stdout), _as_utf8(sys.stderr)
    sys.exit(run())
