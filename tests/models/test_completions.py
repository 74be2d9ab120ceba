"""The shapes in which compatible servers give thinking and token counts."""

import pytest

from lcbench.models.base import Usage
from lcbench.models.compatible.endpoint import read_reply, read_usage


@pytest.mark.parametrize(
    "content", ["<think>hm</think>\n{}", [{"thinking": [{"text": "hm"}]}, {"type": "text", "text": "{}"}]]
)
def test_thinking_inside_the_content(content):
    reply = read_reply({"choices": [{"message": {"content": content}}]})
    assert (reply.thinking, reply.text) == ("hm", "{}")


@pytest.mark.parametrize(
    ("usage", "read"),
    [
        ({"prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 80}}, Usage(90, cache_read=80)),
        ({"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 80}}, Usage(90, cache_read=80)),
        ({"prompt_tokens": 90, "completion_tokens": 5, "total_tokens": 125}, Usage(90, 35)),
        ({"prompt_tokens": "many", "completion_tokens": -1}, Usage()),
        (None, Usage()),
    ],
)
def test_usage(usage, read):
    assert read_usage({"usage": usage}) == read
