"""Fetch from Hugging Face the files that Ollama converts."""

import errno
import logging
from pathlib import Path

from lcbench.models.embedded.cache import Unavailable
from lcbench.terminal import note, one_line

FILES = (
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "model.safetensors",
)
DISK_ERRORS = (errno.ENOSPC, errno.EACCES, errno.EROFS)


def download(repo: str, folder: Path, *more: str) -> list[Path]:
    """Fetch into `folder`, not the hub's own cache, so that the weights can be deleted once imported."""
    from huggingface_hub import hf_hub_download

    note(f"Downloading {repo} from Hugging Face (once).")
    for partial in folder.rglob("*.incomplete"):
        partial.unlink()
    # The hub logs every retry. It draws its progress bars only on a terminal.
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        return [Path(hf_hub_download(repo, name, local_dir=folder)) for name in (*FILES, *more)]
    except Exception as error:  # The hub, its HTTP client and its Xet client share no base class.
        if isinstance(error, OSError) and error.errno in DISK_ERRORS:
            raise
        raise Unavailable(
            f"Can't download {repo} ({one_line(str(error.__cause__ or error), 160)}). "
            "Check that huggingface.co can be reached and run again, or name a model of your own."
        ) from error
    finally:
        logger.setLevel(level)
