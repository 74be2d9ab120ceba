"""A compaction function to start from: `--strategy python/examples/compaction.py:keep_first_and_last`."""

CHARACTERS_A_TOKEN = 3


def keep_first_and_last(messages: list[dict[str, str]], max_tokens: int) -> list[dict[str, str]]:
    """Keep the first exchange, and as many of the latest as fill half of the room."""
    recent = messages[2:]
    while sum(len(message["content"]) for message in recent) > CHARACTERS_A_TOKEN * max_tokens / 2:
        recent = recent[2:]
    return [*messages[:2], *recent]
