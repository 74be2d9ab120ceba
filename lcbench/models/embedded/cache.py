"""The user's cache, and the lock under which one process at a time sets up a part of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lcbench.errors import InputError
from lcbench.terminal import note, one_line


class Unavailable(InputError):
    """A program or a model can't be fetched on this machine."""


def cache_folder() -> Path:
    if chosen := os.environ.get("LCBENCH_CACHE"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("lcbench", appauthor=False)


@contextmanager
def using_cache() -> Iterator[None]:
    """Report a full disk or a forbidden folder in one line."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Can't use the cache {cache_folder()} ({one_line(str(error))}). "
            "Set LCBENCH_CACHE to a writable folder with free space."
        ) from error


@contextmanager
def setting_up(folder: Path) -> Iterator[None]:
    """Hold the lock on `folder`. Another process may have done the work meanwhile, so look again."""
    from filelock import FileLock, Timeout

    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f"{folder.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        note(f"Waiting for another lcbench to set up {folder.name}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
