"""The default embedder: all-MiniLM-L6-v2, run in this process by ONNX Runtime."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from lcbench.common.errors import InputError
from lcbench.common.terminal import note, one_line
from lcbench.models.base import NO_MODEL, Call, Model, ModelOptions, Prompt, Reply, ServerInfo, Usage
from lcbench.models.embedded.cache import from_hub
from lcbench.models.http import text_of

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = ("tokenizer.json", "onnx/model.onnx")
MAX_TOKENS = 256
BATCH = 16


class MiniLM(Model):
    def __init__(self, name: str, options: ModelOptions) -> None:
        if name != "minilm":
            raise InputError(f"There is no local embedder {name!r}. Use minilm.")
        self._lock = threading.Lock()
        self._parts: tuple[Any, Any] | None = None

    def describe(self) -> ServerInfo:
        return ServerInfo(provider="minilm", model="minilm", advertised_tokens=MAX_TOKENS)

    def send(self, prompt: Prompt, call: Call) -> Reply:
        raise InputError("minilm gives only embeddings. Use it as --embedder, and name another model to answer.")

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        if not texts:
            return [], Usage()
        tokens, session = list(map(_cut, self._tokens(texts))), self._loaded()[1]
        # Texts of like length go together, so that little of a batch is padding.
        order = sorted(range(len(texts)), key=lambda position: len(tokens[position]))
        vectors: dict[int, list[float]] = {}
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            vectors.update(zip(batch, _pooled(session, [tokens[position] for position in batch]), strict=True))
        return [vectors[position] for position in range(len(texts))], Usage(sum(map(len, tokens)), 0)

    def cuts_any(self, texts: Sequence[str]) -> bool:
        return any(len(ids) > MAX_TOKENS for ids in self._tokens(texts))

    def close(self) -> None:
        self._parts = None

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._loaded()[0].encode(text_of(text), padding=None, truncation=None).ids for text in texts]

    def _loaded(self) -> tuple[Any, Any]:
        with self._lock:
            self._parts = self._parts or _load()
            return self._parts


class NoModel(MiniLM):
    """Stands in where nothing is to be answered, and counts the text of a prompt with MiniLM's tokenizer."""

    def __init__(self, name: str, options: ModelOptions) -> None:
        super().__init__("minilm", options)

    def describe(self) -> ServerInfo:
        return ServerInfo(provider=NO_MODEL, model=NO_MODEL)

    def send(self, prompt: Prompt, call: Call) -> Reply:
        raise InputError(f"{NO_MODEL} answers nothing, and is only for `lcbench memory`. Name a model.")

    def count_tokens(self, prompt: Prompt) -> int:
        texts = [prompt.tools_text, *(message["content"] for message in prompt.messages())]
        return max(1, len(self._tokens(["\n".join(texts)])[0]) - 2)  # It adds a token at each end.


def _cut(ids: list[int]) -> list[int]:
    """The model expects its closing token, even after a cut."""
    return [*ids[:-1][: MAX_TOKENS - 1], ids[-1]]


def _pooled(session: Any, batch: list[list[int]]) -> list[list[float]]:
    """The mean of each text's token vectors, at length 1."""
    ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
    mask = np.zeros_like(ids)
    for row, tokens in enumerate(batch):
        ids[row, : len(tokens)] = tokens
        mask[row, : len(tokens)] = 1
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    (states,) = session.run(["last_hidden_state"], inputs)
    sums = (states * mask[:, :, None]).sum(axis=1)
    return list((sums / np.linalg.norm(sums, axis=1, keepdims=True)).tolist())


def _load() -> tuple[Any, Any]:
    try:
        import onnxruntime
        from tokenizers import Tokenizer
    except ImportError:
        raise InputError('minilm needs ONNX Runtime and tokenizers. Run `pip install ".[memory]"`.') from None
    if not hasattr(Tokenizer, "compile"):
        raise InputError('minilm needs tokenizers 1.0 or later. Run `pip install ".[memory]"`.')

    vocabulary, weights = _files()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures still come as exceptions
    # By default idle threads spin, on the cores that the model server needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    try:
        tokenizer = Tokenizer.from_file(vocabulary).compile()
        return tokenizer, onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # neither library has a base class for its errors
        raise InputError(
            f"Can't load minilm ({one_line(str(error), 160)}). Delete {REPOSITORY} from the Hugging Face cache."
        ) from None


def _files() -> list[str]:
    from huggingface_hub import try_to_load_from_cache

    cached = [path for name in FILES if isinstance(path := try_to_load_from_cache(REPOSITORY, name), str)]
    if len(cached) == len(FILES):
        return cached
    note(f"Downloading {REPOSITORY} from Hugging Face (once).")
    return [str(from_hub(REPOSITORY, name, "name another --embedder")) for name in FILES]
