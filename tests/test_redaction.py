"""Credentials are hidden, and the text around them is kept."""

import pytest

from lcbench.common.redaction import redact

KEY = "sk-0123456789abcdefghij"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (f"Use {KEY}.", "Use [hidden]."),
        (f"It was cut at {KEY[:16]}", "It was cut at [hidden]"),
        ("See http://me:word@shop.example/a", "See http://shop.example/a"),
        ('{"site":"https://shop.example","to":"me@shop.example"}',) * 2,
    ],
)
def test_a_key_from_a_requests_headers(text, wanted):
    assert redact(text, [KEY]) == wanted
