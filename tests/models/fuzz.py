"""Seeded damage to the streams of every provider. The tests run a few cases, and a benchmark can run many."""

import json
import random

from google.genai import types

from lcbench.models import claude, gemini, ollama
from lcbench.models.base import RequestError
from lcbench.models.compatible import endpoint
from lcbench.models.streams import FirstToken, read_events
from tests.servers.compatible import completion_stream
from tests.servers.metered import event
from tests.servers.ollama import chat_stream

TEXT = '{"LF-1": 24, "é\u2028": "data: x"}'
TOKENS = [{"token": "2", "logprob": -0.5, "top_logprobs": [{"token": "3", "logprob": -1}]}] * 2
JUNK = [None, True, 0, -1, 10**400, float("nan"), "", "x", "\ud800", [], [None], [[]], {}, {"x": []}]


def _gemini(events, clock):
    parsed = list(events)
    try:
        chunks = list(map(types.GenerateContentResponse.model_validate, parsed))
    except Exception:  # The SDK refuses these before our reader sees them, and the provider reports that as Broken.
        return None
    return gemini.read_reply(chunks, clock)


_CHOICE = {"message": {"content": TEXT, "reasoning": "hm"}, "finish_reason": "stop", "logprobs": {"content": TOKENS}}
READERS = {
    "ollama": (
        lambda events, clock: ollama.read_reply(ollama.gather(events, clock)),
        chat_stream({"message": _CHOICE["message"], "done": True, "eval_count": 9, "logprobs": TOKENS}),
    ),
    "openai": (
        lambda events, clock: endpoint.read_reply(endpoint.gather(events, clock)),
        completion_stream({"model": "m", "choices": [_CHOICE], "usage": {"prompt_tokens": 9}}),
    ),
    "claude": (
        claude.read_reply,
        [
            event({"message": {"model": "m", "usage": {"input_tokens": 9}}}, "message_start"),
            *(event({"delta": {"text": piece}}) for piece in (TEXT[:9], TEXT[9:])),
            event({"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}}),
        ],
    ),
    "gemini": (
        _gemini,
        [
            *(event({"candidates": [{"content": {"parts": [{"text": piece}]}}]}) for piece in (TEXT[:9], TEXT[9:])),
            event({"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 9}}),
        ],
    ),
}


def fuzz_streams(cases, seed=0):
    """The cases in which a reader crashed, misread a sound stream, or took part of a reply for all of it."""
    rng, faults = random.Random(seed), []
    for _ in range(cases):
        name, damage = rng.choice(list(READERS)), rng.choice(["none", "cut", "bytes", "values"])
        read, lines = READERS[name]
        data = _damaged(lines, damage, rng)
        cuts = sorted(rng.randint(0, len(data)) for _ in range(rng.randint(0, 20)))
        chunks = [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]
        try:
            reply = read(read_events(chunks), FirstToken())
        except RequestError:
            reply = None
        except Exception as error:
            faults.append((name, repr(error), data))
            continue
        if (damage == "none" or (damage == "cut" and reply)) and (not reply or reply.text != TEXT):
            faults.append((name, "misread", data))
    return faults


def _damaged(lines, damage, rng):
    if damage == "values":
        return b"".join(_with_junk(line, rng) for line in lines)
    data = bytearray(b"".join(lines).replace(b"\n", rng.choice([b"\n", b"\r\n"])))
    for _ in range(rng.randint(1, 4) if damage == "bytes" else 0):
        start = rng.randrange(len(data))
        data[start : start + rng.randint(0, 8)] = rng.choice([rng.randbytes(3), b"\n", b"", b"[" * 2000])
    return bytes(data[: rng.randrange(len(data))] if damage == "cut" else data)


def _with_junk(line, rng):
    def spoil(value):
        if rng.random() < 0.08:
            return rng.choice(JUNK)
        if isinstance(value, dict):
            return {name: spoil(member) for name, member in value.items()}
        return [spoil(member) for member in value] if isinstance(value, list) else value

    start, brace, rest = line.partition(b"{")
    return start + json.dumps(spoil(json.loads(brace + rest))).encode() + b"\n\n" if brace else line
