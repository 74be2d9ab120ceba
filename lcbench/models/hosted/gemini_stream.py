"""Puts a reply together from the chunks of Gemini's stream."""

from collections.abc import Iterable

from google.genai import types

from lcbench.models.base import Broken, Reply, Usage
from lcbench.models.http import positive, text_of
from lcbench.models.streams import FirstToken
from lcbench.terminal import one_line

_OUT_OF_TOKENS = {"MAX_TOKENS", "CONTINUATION"}
_REFUSALS = {
    "BLOCKLIST",
    "ESCALATION",
    "LANGUAGE",
    "MODEL_ARMOR",
    "PROHIBITED_CONTENT",
    "PUP_LIMITED_DISABLED",
    "RECITATION",
    "SAFETY",
    "SPII",
}


def read_reply(chunks: Iterable[types.GenerateContentResponse], clock: FirstToken) -> Reply:
    parts: list[types.Part] = []
    counts = version = reason = blocked = None
    for chunk in chunks:
        counts = chunk.usage_metadata or counts
        version = chunk.model_version or version
        if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
            blocked = chunk.prompt_feedback.block_reason.value
        for candidate in (chunk.candidates or [])[:1]:
            for part in candidate.content.parts or [] if candidate.content else []:
                clock.see(part.text or "")
                parts.append(part)
            reason = candidate.finish_reason.value if candidate.finish_reason else reason

    usage, version = _usage(counts), one_line(text_of(version)) or None
    if blocked:
        return Reply("", "refused", usage, refusal=one_line(f"prompt blocked: {blocked}"), model_version=version)
    if reason is None:
        # The counts so far leave out some output, so they are not the bill.
        raise Broken("the reply ended before it was complete")
    text = "".join(text_of(part.text) for part in parts if not part.thought)
    thinking = "".join(text_of(part.text) for part in parts if part.thought)
    if reason in _REFUSALS:
        return Reply(text, "refused", usage, thinking, refusal=reason, model_version=version)
    if reason in _OUT_OF_TOKENS:
        return Reply(text, "length", usage, thinking, model_version=version)
    if reason != "STOP":
        raise Broken(f"the reply stopped early ({one_line(reason)})", usage)
    if not (text.strip() or thinking):
        raise Broken("the reply was empty", usage)
    return Reply(text, "stop", usage, thinking, model_version=version)


def _usage(counts: types.GenerateContentResponseUsageMetadata | None) -> Usage:
    if counts is None or not positive(counts.prompt_token_count):
        return Usage()
    thinking = positive(counts.thoughts_token_count) or 0  # the API leaves out every zero
    return Usage(
        input=counts.prompt_token_count,
        output=(positive(counts.candidates_token_count) or 0) + thinking,
        thinking=thinking,
        cache_read=positive(counts.cached_content_token_count) or 0,
        cache_write=0,  # the implicit cache charges nothing for writes
    )
