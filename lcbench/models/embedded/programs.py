"""Finds Ollama or installs it from conda-forge, and runs such programs so that they can't outlive us."""

import os
import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.terminal import note, one_line
from lcbench.models.embedded.cache import Unavailable, cache_folder, setting_up, using_cache

OLLAMA_VERSION = "0.24.0"

# Written last. A conda environment can't be built elsewhere and then moved into place.
INSTALLED = ".installed"
SUPERVISOR = Path(__file__).with_name("supervisor.py")


def find_ollama(version: str | None = None) -> Path:
    """conda-forge's build of `version`. With none, `ollama` from PATH, else the build we test with."""
    if version is not None:
        if not re.fullmatch(r"\d+\.\d+\.\d+", version):
            raise InputError(f"'{one_line(version)}' is not an Ollama version. Write it as {OLLAMA_VERSION}.")
        return find_program("ollama", "ollama", f"{version}=cpu*")
    if found := shutil.which("ollama"):
        return Path(found).absolute()
    try:
        return find_ollama(OLLAMA_VERSION)
    except Unavailable as error:
        raise Unavailable(f"{error} Or install Ollama from https://ollama.com/download.") from error


def find_program(package: str, program: str, spec: str) -> Path:
    """`program` from a conda-forge package, installed once.

    `spec` is a version, or a version and a build as in "0.24.0=cpu*".
    """
    wanted = f"{package}={spec}"
    prefix = cache_folder() / "programs" / re.sub(r"[^\w.]+", "-", wanted).strip("-")
    with using_cache():
        if found := _installed(prefix, program):
            return found
        with setting_up(prefix):
            return _installed(prefix, program) or _install(wanted, program, prefix)


def _installed(prefix: Path, program: str) -> Path | None:
    for mark in sorted(prefix.parent.glob(f"{prefix.name}*/{INSTALLED}")):
        if mark.parent.name.partition("--")[0] == prefix.name:
            for path in (f"bin/{program}", f"bin/{program}.exe", f"Library/bin/{program}.exe"):
                if (mark.parent / path).is_file():
                    return mark.parent / path
    return None


def _installers() -> list[str]:
    # These tools are often shell functions, with only a variable to say where the program is.
    names = ["micromamba", "mamba", os.environ.get("MAMBA_EXE"), "conda", os.environ.get("CONDA_EXE")]
    return list(dict.fromkeys(found for name in names if name and (found := shutil.which(name))))


def _install(wanted: str, program: str, prefix: Path) -> Path:
    installers = _installers()
    if not installers:
        raise Unavailable(
            f"Can't install {wanted}: micromamba, mamba and conda are all missing. Put one of them on PATH."
        )
    note(f"Installing {wanted} from conda-forge into {prefix.parent} (once).")
    # A new name, so that a failed install can be deleted without harm to anything that was there.
    folder = prefix.with_name(f"{prefix.name}--{secrets.token_hex(4)}")
    options = ["--yes", "--prefix", str(folder), "--override-channels", "--channel", "conda-forge"]
    failures = []
    for installer in installers:
        try:
            with supervised([installer, "create", *options, wanted]) as process:
                lines = list(output(process))
            if process.returncode == 0 and folder.is_dir():
                (folder / INSTALLED).touch()
                if found := _installed(prefix, program):
                    return found
                raise InputError(f"conda-forge's {wanted} has no program named {program}. Choose another version.")
        finally:
            if not _installed(prefix, program):
                shutil.rmtree(folder, ignore_errors=True)
        failures.append(f"{Path(installer).stem}: {failure_line(lines)}")
    raise Unavailable(
        f"Can't install {wanted} ({failures[0]}). "
        "Check that conda-forge can be reached and has that version, then run again."
    )


# Out of the terminal's reach, so that Ctrl-C comes to us alone and we choose when to stop it.
if sys.platform == "win32":
    DETACHED = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
else:
    DETACHED = 0


@contextmanager
def supervised(
    command: Sequence[str | Path], env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` until the block ends. The caller reads and closes `stdout`, which has both streams."""
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", SUPERVISOR, *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
        start_new_session=True,
        creationflags=DETACHED,
    )
    try:
        yield process
    finally:
        assert process.stdin
        # Closing is not enough when a forked worker holds a copy of the pipe.
        with suppress(OSError), process.stdin:
            process.stdin.write(b"\n")
        process.wait()


def output(process: subprocess.Popen[bytes]) -> Iterator[str]:
    """The lines that a supervised program prints, until it ends."""
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            yield line.decode(errors="replace").strip()


def failure_line(lines: Iterable[str]) -> str:
    """The line that best says why a program failed."""
    said = [line for line in lines if line]
    errors = [line for line in said if "error" in line.lower() or "critical" in line.lower()]
    return one_line((errors or said or ["it gave no reason"])[-1])
