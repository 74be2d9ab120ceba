"""The request that the tests of every provider send."""

from lcbench.models.base import Call, Prompt

CALL = Call(max_output=100, timeout=10)
PROMPT = Prompt(
    "Warranty of LF-1? Answer with JSON only.", "Product LF-1: lamp. Warranty: 24 months. Ships from Lyon.\n\n"
)
RIGHT = '{"LF-1": 24}'
SCHEMA = {"type": "object", "properties": {"LF-1": {"type": "integer"}}, "additionalProperties": False}
