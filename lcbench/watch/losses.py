"""Says which parts of a prompt were lost, by their roles and positions and never by their text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from lcbench.models.base import Turn
from lcbench.watch.request import AppRequest

SYSTEM_PROMPT, TOOLS = "the system prompt", "the tool definitions"
_ROLES = ("system", "developer", "user", "assistant", "tool")


@dataclass(frozen=True)
class Loss:
    parts: tuple[str, ...]
    dropped: int = 0  # whole messages
    lost_start: bool = False  # what was left of the prompt was then cut as well
    is_estimate: bool = False  # the sizes of the parts placed the cut


def name_of(message: Turn, messages: Sequence[Turn]) -> str:
    if message.role == "system" and message.number <= 1:
        return SYSTEM_PROMPT
    if len({each.number for each in messages if each.role != "system"}) == 1 and message.role == "user":
        return "the user's message"
    if message is next((each for each in messages if each.role == "user"), None):
        return f"the user's task (message {message.number})"
    return f"message {message.number} ({_roles([message])})"


def names_of(lost: Sequence[Turn], messages: Sequence[Turn]) -> Iterator[str]:
    """Neighbours are named together."""
    places = {id(message): place for place, message in enumerate(messages)}
    named = [each for each in lost if not name_of(each, messages).startswith("message")]
    yield from dict.fromkeys(name_of(each, messages) for each in named)
    rest = [each for each in lost if not any(each is other for other in named)]
    runs = [[m for _, m in run] for _, run in groupby(enumerate(rest), lambda pair: places[id(pair[1])] - pair[0])]
    spans = [_span(run[0].number, run[-1].number) for run in runs]
    if spans:
        is_one = len({each.number for each in rest}) == 1
        yield f"message{'' if is_one else 's'} {', '.join(spans)} ({_roles(rest)})"


def kept_from(first: int, messages: Sequence[Turn]) -> list[Turn]:
    """What Ollama keeps if it drops the messages before the one at this index."""
    return [each for place, each in enumerate(messages) if place >= first or each.role == "system"]


def ollamas_cut(request: AppRequest, first: int, kept_share: float, *, is_estimate: bool = False) -> Loss:
    """It dropped the messages before `first`, and kept only the last `kept_share` of the rest."""
    messages = request.messages
    dropped = [each for each in messages[:first] if each.role != "system"]
    sizes: dict[str, int] = {}
    for each in kept_from(first, messages) if kept_share < 1 else ():
        if each.role != "system" and request.tools_text:
            sizes.setdefault(TOOLS, len(request.tools_text))
        sizes[name_of(each, messages)] = sizes.get(name_of(each, messages), 0) + len(each.all_text)
    left, cut = (1 - kept_share) * sum(sizes.values()), []
    for name, size in sizes.items():
        if left > 0:
            cut.append(name if left >= size else f"about the first {min(0.99, max(0.01, left / size)):.0%} of {name}")
        left -= size
    earlier = ["earlier turns (`context`)"] if request.body.get("context") else []
    head = [name for name in cut if name.endswith((SYSTEM_PROMPT, TOOLS))]
    parts = (*head, *earlier, *names_of(dropped, messages), *cut[len(head) :])
    return Loss(parts, len(dropped), kept_share < 1, is_estimate)


def estimated_cut(request: AppRequest, sent: int, window: int, kept: int | None) -> Loss:
    """Where Ollama doesn't show its prompt, the parts are taken to have tokens in proportion to their length."""
    per_character = max(1, sent - request.other_tokens) / max(1, len(request.text))
    size, first = float(sent), 0
    while size > window and first < len(request.messages) - 1:
        if (message := request.messages[first]).role != "system":
            size -= per_character * len(message.all_text) + request.other_tokens / len(request.messages)
        first += 1
    return ollamas_cut(request, first, (kept or window) / size if size > window else 1, is_estimate=True)


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first} to {last}"


def _roles(messages: Sequence[Turn]) -> str:
    # A role is the application's own text, so only known ones are shown.
    return ", ".join(dict.fromkeys(each.role if each.role in _ROLES else "other" for each in messages))
