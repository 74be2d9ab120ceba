"""A simulated model in the conversation benchmark. It matches words, and understands nothing."""

import json
import re
import zlib

from lcbench.models.base import Prompt

DIMENSIONS = 256


def stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{4,}", text.lower())}


def vector(text: str) -> list[float]:
    places = {zlib.crc32(stem.encode()) % DIMENSIONS for stem in stems(text)} or {0}
    return [float(place in places) for place in range(DIMENSIONS)]


def chat(prompt: Prompt, seen: str) -> str | None:
    """None for a prompt of the guide benchmark. `seen` is what is left of the prompt after any cut."""
    wanted = set(prompt.schema["properties"]) if prompt.schema else set()
    paragraphs = prompt.question.split("\n\n")
    if prompt.context or (len(paragraphs) < 3 and not prompt.system):
        return None
    if wanted == {"facts"}:
        return json.dumps({"facts": [{"text": line} for line in paragraphs[1].splitlines()[1:]]})
    if wanted == {"pass"}:
        return json.dumps(
            {"pass": bool(stems(paragraphs[1].partition(":")[2]) & stems(paragraphs[-1].splitlines()[0]))}
        )
    if not prompt.system:
        return " ".join(line.removeprefix("user: ") for line in seen.splitlines() if line.startswith("user: "))
    # It repeats the latest line that shares the most words with the question, the instructions aside.
    instructions = set("\n".join(prompt.system.split("\n\n")[:2]).splitlines())
    lines = [line for line in seen.splitlines()[-2::-1] if line not in instructions]
    best = max(lines, key=lambda line: len(stems(line) & stems(prompt.question)), default="")
    return best if stems(best) & stems(prompt.question) else "I don't know."
