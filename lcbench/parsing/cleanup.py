"""Takes away what is not the answer: thinking, chat-template tokens, markup and an unfinished end."""

import re
import unicodedata

from lcbench.parsing.languages import UNSPACED
from lcbench.parsing.wording import CORRECTION, follows_link

_LOOK_ALIKES = str.maketrans(
    dict.fromkeys("‐‑‒–−", "-")
    | dict.fromkeys("‘’", "'")
    | dict.fromkeys("“”„«»", '"')
    | dict.fromkeys("\u200b\ufeff\u00ad")
    | {"½": ".5"}
)
_PUNCTUATION = str.maketrans(
    dict.fromkeys("。।", ". ")
    | dict.fromkeys("、،٬", ",")
    | dict.fromkeys("「」『』《》", '"')
    | {"؟": "?", "٫": ".", "〜": "~"}
    | dict.fromkeys([*map(chr, range(0x64B, 0x653)), "\u200e", "\u200f"])  # Arabic vowels, and marks of direction
)
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_CHANGE_OF_SCRIPT = re.compile(rf"(?<=[{UNSPACED}])(?=[^\W{UNSPACED}])|(?<=[^\W{UNSPACED}])(?=[{UNSPACED}])")
# These full stops end no sentence: "ca. 60", "13. März 2024".
_INNER_STOP = re.compile(
    r"(?:\b(?:c?ca|aprox|m[aá]x|m[ií]n|mind|evtl|ok|ок|nr|p)(?=\. \W?\d)|\b\d\d?(?=\. [^\W\d]+ \d{4}\b(?! \w+:)))\.",
    re.I,
)
_CITATION = re.compile(
    r" ?(?:[\[【][^\[【\n]{0,40}†[^\]】\n]{0,80}[\]】]|\[\[\d{1,3}\]\]|<sup>.{1,9}</sup>|\(sources?: [^()\n]{1,80}\)"
    r"|[\[【](?:\^|(?:source|doc|document|ref|cite)[ :_]{0,2})?\d{1,3}(?:[,-] ?\d{1,3}){0,9}[\]】]"
    r"(?:\(http[^()\s]{1,300}\))?|(?:(?<=[^\W\d]{4})|(?<=[.€$]))[¹²³⁰⁴-⁹]+)",
    re.IGNORECASE,
)
# keys.py marks IDs with characters of these planes.
_PRIVATE_USE = re.compile("[\U000f0000-\U0010ffff]")

_THOUGHT = r"(?:think|thinking|thought|reasoning|reflection|scratchpad|analysis)"
_THINKING_TAG = re.compile(
    rf"(?P<opening><{_THOUGHT}>|\[think\]|<\|channel\|?>(?:analysis|thought)|<\|begin_of_thought\|>|◁think▷"
    r"|\AThinking\.\.\.(?=\n)|\A\s*(?-i:analysis(?=[^\sa-z:,.]))|\AHere is my thought process:)"
    rf"|</{_THOUGHT}>|\[/think\]|<\|channel\|>final|<channel\|>|<\|end_of_thought\|>|◁/think▷"
    # A server that strips gpt-oss's markers leaves the names of its channels, joined to the text.
    r"|\.\.\.done thinking\.|(?-i:assistant ?final|\Afinal(?=[A-Z\d{]))|^Here is my response:",
    re.IGNORECASE | re.MULTILINE,
)
_END_OF_TURN = re.compile(r"<end_of_turn>|</s>|<eos>|<\|(?:im_end|eot_id|endoftext|end|return)\|>")
_TEMPLATE_TOKEN = re.compile(r"<\|[^<>|]{1,30}\|>|</?(?:answer|output|response|result|s)>|```[a-zA-Z]{0,10}")
_BOXED = re.compile(r"\$?\\boxed\{([^{}]{1,100})\}\$?")
_MARKUP = re.compile(r"[*`]++|(?<!\w)_++|(?<!_)_++(?!\w)|\\[()\[\]]|</?(?:b|strong|em|li|ul|p)>")
LIST_MARKER = re.compile(r"^ *+(?:(?:[-+*•>]|#{1,6}|\d{1,4}[.)]) ++(?=\S))++")
_CLAUSE_END = re.compile(r"[\n。।]|[.!?;,] |(?<!\d)[.!?;,]$")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bapprox\.)(?<!\be\.g\.)(?<!\b[Nn]o\.) (?![a-z]|\d{1,2}, \d{4})")
_SHORT_REPLY, _LONGEST_REPLY, _ROOM_PER_ANSWER = 10_000, 200_000, 200  # These count characters.
_LONGEST_PIECE = 2000
_TABLE_RULES = "-=_*.─"
_ONE_CHARACTER_LOOP = 30  # a short output limit leaves room for no more than this
_SHORTEST_LOOP = 120


def plain_characters(text: str) -> str:
    """Typographic hyphens, quotes and spaces as their ASCII forms."""
    if text.isascii():
        return text
    text = _PRIVATE_USE.sub("", text.translate(_LOOK_ALIKES))
    # Normalising a long run of combining marks takes quadratic time.
    return "".join(unicodedata.normalize("NFKC", text[at : at + 2000]) for at in range(0, len(text), 2000))


def normalised(text: str) -> str:
    """One line with the digits, punctuation and spaces of English, whatever its script."""
    if not text.isascii():
        text = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), plain_characters(text).translate(_PUNCTUATION))
        text = _CHANGE_OF_SCRIPT.sub(" ", text)
    return " ".join(text.split())


def without_citations(reply: str) -> str:
    """A number in brackets is a value only where it stands as one: alone, in JSON, or after "is"."""

    def kept(found: re.Match[str]) -> str:
        before, after = reply[max(0, found.start() - 30) : found.start()], reply[found.end() : found.end() + 2]
        is_alone = not before.rpartition("\n")[2].strip() and not re.match(r":? ?\w|: ", after)
        is_value = is_alone or before.endswith((",", "[")) or follows_link(before)
        return found[0] if is_value and "†" not in found[0] else ""

    return _CITATION.sub(kept, reply)


def spoken_part(reply: str) -> str:
    """The reply without its thinking and template tokens."""
    kept: list[str] = []
    start, thinking = 0, False
    for tag in _THINKING_TAG.finditer(reply):
        if tag["opening"] and not thinking:
            kept.append(reply[start : tag.start()])
        elif not tag["opening"] and not thinking:
            kept.clear()  # the chat template opened the thought, so all before was thinking
        start, thinking = tag.end(), bool(tag["opening"])
    if not thinking:
        kept.append(reply[start:])
    # What follows the end of the turn is a conversation that the model made up.
    text = _END_OF_TURN.split("\n".join(kept), maxsplit=1)[0]
    text = _BOXED.sub(r"\1", _TEMPLATE_TOKEN.sub("\n", text))
    return plain_characters(text).replace("\r\n", "\n")


def within_bounds(reply: str, answers: int) -> str:
    """The reply, or nothing if it is too long to read quickly even without its thinking and padding.

    Reading only a part could credit an answer that the rest takes back.
    """
    if len(reply) <= _SHORT_REPLY:
        return reply
    limit = _LONGEST_REPLY + _ROOM_PER_ANSWER * answers
    spoken = spoken_part(reply)  # This may be the longer one, since some characters expand.
    if max(len(reply), len(spoken)) <= limit:
        return reply
    spoken = re.sub(r"\s{1000,}", "\n", spoken)
    return spoken if len(spoken) <= limit else ""


def without_markup(line: str) -> str:
    return LIST_MARKER.sub("", _INNER_STOP.sub(lambda stop: stop[0][:-1], normalised(_MARKUP.sub("", line))))


def finished_part(prose: str) -> str:
    """Prose that was cut off, up to its last whole clause: a final "1" may be the start of "18"."""
    finished = prose[: max((end.end() for end in _CLAUSE_END.finditer(prose)), default=0)]
    if cue := CORRECTION.search(prose, len(finished)):  # kept, as it puts the earlier answer in doubt
        return f"{finished}\n{cue[0]}"
    earlier_lines, _, last_line = finished.rpartition("\n")
    is_list_marker = re.fullmatch(r" *+\d++[.,] ", last_line)
    return earlier_lines if is_list_marker else finished


def sentences(line: str) -> list[str]:
    return _SENTENCE_END.split(line)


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
