"""Counting tokens offline, with tiktoken encodings and sentencepiece files."""

from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE, read_bytes
from lcbench.models.embedded.cache import from_hub


def count_with_tiktoken(name: str, text: str) -> int:
    import tiktoken

    if name not in tiktoken.list_encoding_names():
        raise InputError(
            f"tiktoken has no encoding {name!r}. Choose from: {', '.join(tiktoken.list_encoding_names())}."
        )
    if name == "gpt2":
        # The same vocabulary as tiktoken's own, from a host that more networks allow.
        from tiktoken.load import data_gym_to_mergeable_bpe_ranks
        from tiktoken_ext.openai_public import r50k_pat_str

        merges, vocabulary = (str(_from_hub(f"openai-community/gpt2/{file}")) for file in ("merges.txt", "vocab.json"))
        ranks = data_gym_to_mergeable_bpe_ranks(merges, vocabulary)
        encoding = tiktoken.Encoding(name, pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={})
    else:
        try:
            encoding = tiktoken.get_encoding(name)
        except (OSError, ValueError):
            raise InputError(
                f"Can't download the vocabulary of {name}. Check the network, or put its file in TIKTOKEN_CACHE_DIR."
            ) from None
    return len(encoding.encode_ordinary(text))


def count_with_sentencepiece(source: str, text: str) -> int:
    """`source` is a file, or hf:OWNER/REPOSITORY/FILE."""
    import sentencepiece

    path = _from_hub(source.removeprefix("hf:")) if source.startswith("hf:") else Path(source)
    try:
        processor = sentencepiece.SentencePieceProcessor()
        processor.LoadFromSerializedProto(read_bytes(path, 100 * MEGABYTE))
        return len(processor.encode(text))
    except (RuntimeError, ValueError):
        raise InputError(f"{source} is not a sentencepiece model. Give a file such as tokenizer.model.") from None


def _from_hub(address: str) -> Path:
    parts = address.split("/", 2)
    if len(parts) < 3:
        raise InputError(f"Can't download {address}, which names no file. Write it as hf:OWNER/REPOSITORY/FILE.")
    return from_hub("/".join(parts[:2]), parts[2], "check the name (hf:OWNER/REPOSITORY/FILE)")
