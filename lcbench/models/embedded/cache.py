"""The user's cache. It may hold their own files too, so whatever lcbench deletes there has a name that it drew."""

import errno
import logging
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.terminal import note, one_line


class Unavailable(InputError):
    """A program or a model can't be fetched on this machine."""


def cache_folder() -> Path:
    if chosen := os.environ.get("LCBENCH_CACHE"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("lcbench", appauthor=False)


def from_hub(repo: str, name: str, otherwise: str, folder: Path | None = None) -> Path:
    """A file from Hugging Face, in `folder` or else in the hub's own cache. `otherwise` is what else a user can do."""
    from huggingface_hub import hf_hub_download

    logger = logging.getLogger("huggingface_hub")  # It logs every retry.
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        return Path(hf_hub_download(repo, name, local_dir=folder))
    except Exception as error:  # The hub, its HTTP client and its Xet client share no base class.
        if folder and isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            raise
        raise Unavailable(
            f"Can't download {repo} ({one_line(str(error.__cause__ or error), 160)}). "
            f"Check that huggingface.co can be reached and run again, or {otherwise}."
        ) from error
    finally:
        logger.setLevel(level)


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
    lock = FileLock(folder.with_name(f".lcbench-{folder.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        note(f"Waiting for another lcbench to set up {folder.name}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new folder that is deleted afterwards, or by the next call if this process is killed: it may hold gigabytes."""
    from filelock import FileLock

    folder = cache_folder() / f"lcbench-scratch-{secrets.token_hex(8)}"
    in_use = FileLock(folder.with_suffix(".lock"), thread_local=False)
    with using_cache():
        folder.parent.mkdir(parents=True, exist_ok=True)
        in_use.acquire()
        folder.mkdir()
    try:
        _delete_unused_scratch()
        yield folder
    finally:
        in_use.release()
        _delete_unused_scratch()


def _delete_unused_scratch() -> None:
    from filelock import FileLock

    for folder in cache_folder().glob("lcbench-scratch-" + "[0-9a-f]" * 16):
        # The lock times out while the folder is in use, and Windows can't delete a file that a server has open.
        with suppress(OSError):
            with FileLock(folder.with_suffix(".lock"), timeout=0):
                shutil.rmtree(folder)
            folder.with_suffix(".lock").unlink()
