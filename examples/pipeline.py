"""A small retrieval pipeline on Ollama. Test it with `lcbench sweep python/examples/pipeline.py:answer`."""

import json
import os
import re
import urllib.request

MODEL = os.environ.get("PIPELINE_MODEL", "gemma3:4b")
HOST = os.environ.get("OLLAMA_HOST", "127.0.0.1:11434")
TOP = 3


def words(text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", text.lower()))


def answer(documents: list[str], question: str) -> str:
    # Words with a digit in them, such as IDs, say more than the rest.
    weights = {word: 10 if re.search(r"\d", word) else 1 for word in words(question)}
    best = sorted(documents, key=lambda document: -sum(weights.get(word, 0) for word in words(document)))[:TOP]
    request = {
        "model": MODEL,
        "messages": [{"role": "user", "content": "\n".join(best) + f"\n\n{question}"}],
        "options": {"temperature": 0, "num_predict": 100},
        "stream": False,
    }
    url = HOST if "://" in HOST else f"http://{HOST}"
    with urllib.request.urlopen(f"{url}/api/chat", json.dumps(request).encode()) as response:
        return str(json.load(response)["message"]["content"])
