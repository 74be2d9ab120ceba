"""mem0 as a memory strategy, with its language model and its embedder on Ollama.

mem0 needs an environment of its own, with `mem0ai` and `ollama` installed. docs/own-system.md has the commands.
"""

import os
import tempfile
from datetime import datetime
from pathlib import Path

# mem0 reads both of these as it is imported.
FOLDER = tempfile.TemporaryDirectory()
os.environ["MEM0_TELEMETRY"] = "False"
os.environ["MEM0_DIR"] = FOLDER.name

import ollama  # noqa: E402
from mem0 import Memory  # noqa: E402

HOST = os.environ.get("OLLAMA_HOST", "127.0.0.1:11434")
MODEL = os.environ.get("MEM0_MODEL", "gemma3:4b")
EMBEDDER = os.environ.get("MEM0_EMBEDDER", "nomic-embed-text")


class Mem0:
    def __init__(self) -> None:
        dimensions = len(ollama.Client(HOST).embed(EMBEDDER, "How long is a vector?").embeddings[0])
        store = {"path": str(Path(FOLDER.name, "qdrant")), "embedding_model_dims": dimensions}
        self.memory = Memory.from_config(
            {
                "llm": {"provider": "ollama", "config": {"model": MODEL, "ollama_base_url": HOST, "temperature": 0}},
                "embedder": {"provider": "ollama", "config": {"model": EMBEDDER, "ollama_base_url": HOST}},
                "vector_store": {"provider": "qdrant", "config": store},
            }
        )

    def add(self, user: str, messages: list[dict[str, str]], time: datetime) -> None:
        # The open build of mem0 takes no timestamp, so the date goes into the text.
        first, *rest = messages
        self.memory.add([{**first, "content": f"({time.date()}) {first['content']}"}, *rest], user_id=user)

    def search(self, user: str, query: str, k: int, time: datetime) -> list[str]:
        return [found["memory"] for found in self.memory.search(query, filters={"user_id": user}, top_k=k)["results"]]

    def forget(self, user: str) -> None:
        self.memory.delete_all(user_id=user)

    def dump(self, user: str) -> list[str]:
        return [found["memory"] for found in self.memory.get_all(filters={"user_id": user}, top_k=10_000)["results"]]
