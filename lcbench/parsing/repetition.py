"""Recognises a reply that has collapsed into a loop."""

_LONGEST_PIECE = 500
_TABLE_RULES = "-=_*.─"
_ONE_CHARACTER_LOOP = 30  # a short output limit leaves room for no more than this
_SHORTEST_LOOP = 120


def is_repetition(text: str) -> bool:
    """Whether the text ends in a long loop of one short piece, or in a long run of whitespace."""
    written = text.rstrip()
    if len(text) - len(written) >= (_SHORTEST_LOOP if written else _ONE_CHARACTER_LOOP):
        return True
    if written and written[-1] not in _TABLE_RULES and written.endswith(written[-1] * _ONE_CHARACTER_LOOP):
        return True
    for piece in range(1, _LONGEST_PIECE + 1):
        # Ten questions may get the same short answer, so a short piece must come twelve times. A long one needs four.
        length = max(_SHORTEST_LOOP, min(12 * piece, 400), 4 * piece)
        # A text that loops equals itself shifted by one piece, wherever the output limit cut the last one.
        if len(written) >= length and written[-length:-piece] == written[piece - length :]:
            return True
    return False
