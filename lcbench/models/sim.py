"""Simulated models, with a known curve, window and way of truncating. They see only the prompt."""

import json
import math
import re
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lcbench.common.errors import InputError
from lcbench.common.files import GENERATORS, read_data
from lcbench.common.seeded_random import SeededRandom
from lcbench.models.base import Call, Loaded, Model, ModelOptions, Prompt, Reply, ServerInfo, ToolCall, TooLong, Usage
from lcbench.models.sim_agent import CHARACTERS_A_CARD, Skill, call_for

PRESETS: dict[str, dict[str, Any]] = {
    "perfect": {"top": 1, "point": None},
    "forgetful": {},
    "cliff": {"slope": 200},
    "plateau": {"top": 0.85, "point": None},
    "guessing": {"top": 0.125, "point": None, "correlation": 0, "guide_correlation": 0},
    "truncating": {"top": 1, "point": None, "window": 4096},
}
CHARACTERS_PER_TOKEN = 3.5
DIMENSIONS = 256
WINDOW_BYTES = 100_000  # for each token
SAME_LUCK = 0.85  # how often a card has the luck that it has at other sizes, which correlates those answers
_CARD = re.compile(r"^Produi?c?t (\S+?) ?: ([^.]*)\. ([^.]*)\. (?:Ships from|Expédié de) (\w+)\.", re.M)
_NOTICE = re.compile(r"^(?:Notice|Avis) ?: .*? ([A-Z]+-\d+) \D*(\d+)", re.M)
_COUNT = re.compile(r"(?:ship from|expédiés de) (\w+) \D+(\d+)")
_KEY = re.compile(r"\b[A-Z]+-\d+")
_LISTED_KEY = re.compile(r'(?:"([^,]*,.*?)"|(.+?))(?:, |$)')  # A question quotes the keys that hold a comma.
_KEY_IN_FORM = re.compile(r'\{(?:"answers": \[\{"id": )?("(?:[^"\\]|\\.)*")')
_USUAL_FIELDS = ("^(variant |regular )?price$", "price|prix", "cost|tarif", "warranty|garantie")
_REFERRED_TO = re.compile(r"(?:refer to product|renvoient au produit) ([A-Z]+-\d+)")
_DESCRIBED = re.compile(r"\b(q\d+): ([^;.]*)")


class Traits(BaseModel):
    """How a simulated model behaves, spelt out in its name: `sim/forgetful,window=4096`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Accuracy is logistic in log size, from `top` down to `floor`. At `point` cards it is 90%.
    point: float | None = Field(300, gt=0)
    slope: float = Field(2.2, gt=0)
    top: float = Field(0.995, ge=0, le=1)
    floor: float = Field(0.125, ge=0, lt=0.9)
    dip: float = Field(0, ge=0, le=1)  # the share of right answers that the middle third of the guide loses
    correlation: float = Field(0.1, ge=0, lt=1)  # between the answers of one request
    guide_correlation: float = Field(0.02, ge=0, lt=1)  # between answers about one guide, at any size
    cache: bool = True  # whether it keeps the last prompt, and so reads only what differs in the next
    advertised: int = Field(1_000_000, ge=64)
    window: int | None = Field(None, ge=64)
    cut: Literal["start", "half", "middle", "refuse"] = "start"
    loses: Skill = Field("results", repr=False)  # what its misses in a tool call are
    # These two are left out of the repr, which seeds the answers.
    speed: float | None = Field(None, gt=0, repr=False)  # tokens read a second, which take no real time
    weights: float | None = Field(None, gt=0, le=10**5, repr=False)  # in GB, to which its window adds
    counts: bool = True  # whether replies carry token counts, and the window is told

    def accuracy(self, cards: int) -> float:
        if self.point is None or not cards:
            return self.top
        # A model that never reaches 90% has lost a tenth of its skill at `point`.
        odds = (self.top - 0.9) / (0.9 - self.floor) if self.top > 0.9 else 1 / 9
        steps = min(700.0, self.slope * math.log(cards / self.point))
        return self.floor + (self.top - self.floor) / (1 + odds * math.exp(steps))

    def knows(self, cards: int, guide: str, request: str) -> Callable[[str, float], bool]:
        """Whether it gets an item right, of which it can know only a share. The names seed the luck of each."""

        def luck(*names: object) -> float:
            return SeededRandom(repr(self), guide, *names).fraction()

        skill = _varied(self.accuracy(cards), self.guide_correlation, luck())
        skill = _varied(skill, self.correlation, luck("request", cards, request))

        def knows(item: str, share: float) -> bool:
            is_as_before = luck("fresh", item, cards) < SAME_LUCK
            return luck("item", item, 0 if is_as_before else cards) < skill * share

        return knows


def _varied(mean: float, correlation: float, quantile: float) -> float:
    """A draw from the beta distribution that gives answers this correlation."""
    from scipy.special import betaincinv  # SciPy is slow to import, and most commands don't come here.

    if not (correlation and 1e-9 < mean < 1 - 1e-9):
        return mean
    weight = 1 / correlation - 1
    return float(betaincinv(mean * weight, (1 - mean) * weight, quantile))


def traits_of(name: str) -> Traits:
    chosen: dict[str, Any] = {}
    for part in name.split(","):
        key, equals, value = part.partition("=")
        if not equals and part not in PRESETS:
            raise InputError(f"There is no simulated model {part!r}. Choose from: sim/{', sim/'.join(PRESETS)}.")
        chosen |= {key: value} if equals else PRESETS[part]
    try:
        return Traits(**chosen)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"sim/{name}: {first['loc'][0]}: {first['msg']}. The traits are: {', '.join(Traits.model_fields)}."
        ) from None


def _tokens(text: str) -> int:
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)


class Simulated(Model):
    def __init__(self, name: str, options: ModelOptions) -> None:
        self._name = name
        self._traits = traits = traits_of(name)
        asked = options.num_ctx if isinstance(options.num_ctx, int) else None
        self._window = min(asked or traits.window or traits.advertised, traits.advertised)
        self._weights = round(traits.weights * 1e9) if traits.weights else None
        memory = self._weights and self._weights + WINDOW_BYTES * self._window
        self._loaded = Loaded(self._window if traits.counts else None, memory)
        self._cached = ""

    def describe(self) -> ServerInfo:
        return ServerInfo(
            provider="sim",
            model=self._name,
            advertised_tokens=self._traits.advertised,
            weights_bytes=self._weights,
            loaded=self._loaded,
            cuts_from_start=self._traits.cut in ("start", "half"),
            window_fix="add window={tokens} to the simulated model's name",
            simulated=True,
        )

    def send(self, prompt: Prompt, call: Call) -> Reply:
        if prompt.context_in == "tool":  # it has no chat template, so tool results are text like any other
            prompt = replace(prompt, context_in="user")
        texts = [prompt.system_text, prompt.tools_text, *(turn.all_text for turn in prompt.history), prompt.user_text]
        is_session = bool(prompt.history and prompt.documents)
        seen = self._fit(("\n\n" if prompt.context or is_session else "\n").join(filter(None, texts)))
        calls = self._calls(prompt, seen) if prompt.may_call else []
        text = "" if calls else (not is_session and chat(prompt, seen)) or answer(seen, self._traits)
        allowed = text[: int(call.max_output * CHARACTERS_PER_TOKEN)]
        shared = bisect_left(range(len(seen)), True, key=lambda end: not self._cached.startswith(seen[: end + 1]))
        cached, self._cached = _tokens(seen[:shared]), seen * self._traits.cache
        usage = (
            Usage(_tokens(seen), _tokens(allowed + "".join(map(str, calls))), cache_read=cached)
            if self._traits.counts
            else Usage()
        )
        reply = Reply(allowed, "stop" if allowed == text else "length", usage, loaded=self._loaded, calls=calls)
        seconds = self._traits.speed and (_tokens(seen) - cached + 1) / self._traits.speed
        return replace(reply, read_seconds=seconds, first_token_seconds=seconds)

    def unload(self) -> bool:
        self._cached = ""
        return True

    def _calls(self, prompt: Prompt, seen: str) -> list[ToolCall]:
        traits = self._traits
        knows = traits.knows(round(prompt.shared_characters / CHARACTERS_A_CARD), prompt.system, prompt.question)
        call = call_for(prompt.question, seen, None if knows(prompt.question, 1) else traits.loses)
        return [call] if call else []

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        return [vector(text) for text in texts], Usage(sum(map(_tokens, texts)))

    def cuts_any(self, texts: Sequence[str]) -> bool:
        return False

    def close(self) -> None:
        pass

    def _fit(self, text: str) -> str:
        if _tokens(text) <= self._window:
            return text
        cut = self._traits.cut
        if cut == "refuse":
            raise TooLong(f"{_tokens(text):,} tokens don't fit a window of {self._window:,}")
        kept = self._window - (self._window - 5) // 2 if cut == "half" else self._window
        characters = int(kept * CHARACTERS_PER_TOKEN)
        head = characters // 2 if cut == "middle" else 0
        return text[:head] + text[head - characters :]


def answer(text: str, traits: Traits) -> str:
    """Works out the answers from the text, then forgets some."""
    guide, _, question = text.rpartition("\n\n")
    reader = (
        CatalogReader(guide, question)
        if " | " in guide[-2000:] or guide.startswith("Here is a catalog")
        else Reader(guide, question)
    )
    knows = traits.knows(reader.size, reader.start, question)

    if (count := reader.count()) is not None:
        count += 0 if knows(question, 1) else SeededRandom(reader.size, question).pick((1, 2, 3))
        return json.dumps({"count": count}) if "JSON" in question else str(count)
    if found := reader.referrers():
        target, keys = found[0], found[1][not knows(question, 1) :]
        return json.dumps({target: keys}) if "JSON" in question else f"{target}: {', '.join(keys) or 'none'}"
    replies: dict[str, object] = {}
    for label, key in reader.asked().items():
        if (value := reader.value(key)) is None:
            replies[label] = None
            continue
        in_the_middle = 1 / 3 <= reader.depth(key) < 2 / 3
        if not knows(key, 1 - traits.dip * in_the_middle):
            value = SeededRandom(key).pick([other for other in reader.values if other != value] or ["0"])
        replies[label] = int(value) if value.isdecimal() and value[0] != "0" and len(value) < 16 else value
    if "JSON" in question:
        return json.dumps(replies)
    return "\n".join(f"{label}: {'unknown' if value is None else value}" for label, value in replies.items())


def stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{4,}", text.lower())}


def vector(text: str) -> list[float]:
    places = {zlib.crc32(stem.encode()) % DIMENSIONS for stem in stems(text)} or {0}
    return [float(place in places) for place in range(DIMENSIONS)]


def chat(prompt: Prompt, seen: str) -> str | None:
    """A reply by matching words, or None for a prompt about a guide. `seen` is what is left after any cut."""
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


class Reader:
    """Reads a built-in recipe's cards out of a prompt, as a flawless model would."""

    def __init__(self, guide: str, question: str) -> None:
        self._question = question
        cards = _CARD.findall(guide)
        self._names = {key: name for key, name, _, _ in cards}
        self._warehouses = {key: warehouse for key, _, _, warehouse in cards}
        self._refers = {key: other[0] for key, _, warranty, _ in cards if (other := _KEY.findall(warranty))}
        self._values = {key: re.sub(r"\D", "", text) for key, _, text, _ in cards if key not in self._refers}
        self._places = {key: place for place, key in enumerate(self._names)}
        self._guide = guide
        self._notices: dict[str, list[str]] = {}
        for key, value in _NOTICE.findall(guide):
            self._values[key] = value
            self._notices.setdefault(key, []).append(value)
        for key, place in _asked_places(question).items():
            self._values[key] = next(iter(self._notices.get(key, [])[place:]), "0")
        self.values = sorted(set(self._values.values()))
        # Prose tires a model as much as cards of the same length do.
        self.size = len(cards) if guide.count("\n\n") < 2 else len(guide) // 138

    @property
    def start(self) -> str:
        """What tells this guide from others, and stays as it grows."""
        return " ".join(islice(self._places, 3))

    def asked(self) -> dict[str, str]:
        """The key of the card behind each label of the reply."""
        if described := _DESCRIBED.findall(self._question):
            # The form of a plain reply names the first label again.
            return {label: self._described(text) for label, text in reversed(described)}
        return {key: key for key in _KEY.findall(self._question)}

    def value(self, key: str) -> str | None:
        for _ in range(len(self._refers)):
            if key not in self._refers:
                break
            key = self._refers[key]
        return self._values.get(key)

    def depth(self, key: str) -> float:
        return (self._places.get(key, 0) + 0.5) / max(1, len(self._places))

    def count(self) -> int | None:
        if not (asked := _COUNT.search(self._question)):
            return None
        return sum((self._warehouses.get(key), value) == asked.groups() for key, value in self._values.items())

    def referrers(self) -> tuple[str, list[str]] | None:
        if not (asked := _REFERRED_TO.search(self._question)):
            return None
        link = rf"^\D*?([A-Z]+-\d+).*(?:Refers to product|Renvoie au produit) {asked[1]}\."
        return asked[1], re.findall(link, self._guide, re.M)

    def _described(self, description: str) -> str:
        meant = [value for words, value in _other_words().items() if words in description]
        return next((key for key, name in self._names.items() if all(value in name for value in meant)), "")


def _asked_places(question: str) -> dict[str, int]:
    """Which of its notices each product is asked about, from 0."""
    places = {
        words: place for recipe in _recipes() for place, words in enumerate(recipe["wording"]["ordinal"]["places"])
    }
    places |= {recipe["wording"]["ordinal"]["last_but_one"]: -2 for recipe in _recipes()}
    pattern = rf"([A-Z]+-\d+)[^;?]*?({'|'.join(places)}|(?:number|numéro) (\d+))"
    return {key: int(number) - 1 if number else places[words] for key, words, number in re.findall(pattern, question)}


@cache
def _recipes() -> list[dict[str, Any]]:
    return [read_data(path) for path in GENERATORS.glob("larkfield-*.toml")]


@cache
def _other_words() -> dict[str, str]:
    """What a real model knows from its training: which value each paraphrase means."""
    fields = [field for recipe in _recipes() for field in recipe["wording"]["paraphrase"]["fields"].values()]
    return {words: value for field in fields for value, words in field.items()}


class CatalogReader(Reader):
    """Cards of the form `sku: 12 | price: 3.5`."""

    def __init__(self, guide: str, question: str) -> None:
        super().__init__(guide, question)
        self._key_column = ""
        if self._names:  # These are planted cards, in a document whose tables look like a catalog.
            return
        lines = guide.splitlines()
        rows = [dict(cell.partition(": ")[::2] for cell in line.split(" | ")) for line in lines if " | " in line]
        self._key_column = Counter(next(iter(row)) for row in rows).most_common(1)[0][0] if rows else "id"
        field = self._field(list(dict.fromkeys(name for row in rows for name in row if name != self._key_column)))
        for row in rows:
            if (key := row.get(self._key_column)) and field in row:
                self._places[key] = len(self._places)
                if chain := self._worded("card", row[field]):
                    self._refers[key] = chain["other"]
                else:
                    self._values[key] = row[field]
        for line in lines:
            if notice := self._worded("notice", line):
                self._values[notice["id"]] = notice["value"]
        self.values = sorted(set(self._values.values()))
        self.size = len(self._places)

    def asked(self) -> dict[str, str]:
        if not self._key_column:
            return super().asked()
        if worded := self._worded("many", self._question) or self._worded("one", self._question):
            return {quoted or bare: quoted or bare for quoted, bare in _LISTED_KEY.findall(worded["id"])}
        # The user's own wording asks about one key.
        if form := _KEY_IN_FORM.search(self._question):
            key = json.loads(form[1], strict=False)
        else:
            key = max(filter(self._is_named, self._places), key=len, default="answer")
        return {key: key}

    def _field(self, columns: list[str]) -> str:
        """The column that the question names. "How much is it?" names none, and means the price."""
        if worded := self._worded("many", self._question) or self._worded("one", self._question):
            return worded["field"]
        usual = (name for pattern in _USUAL_FIELDS for name in sorted(columns, key=len) if re.search(pattern, name))
        return max(filter(self._is_named, columns), key=len, default="") or next(usual, "".join(columns[-1:]))

    def _is_named(self, name: str) -> bool:
        pattern = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
        return name in self._question and bool(re.search(pattern, self._question))

    def _worded(self, sentence: str, text: str) -> re.Match[str] | None:
        return next(filter(None, (pattern.match(text) for pattern in _sentences(sentence, self._key_column))), None)


@cache
def _sentences(name: str, key_column: str) -> list[re.Pattern[str]]:
    """Patterns for the catalog's sentences of that name, in every language and task."""
    patterns = []
    for path in sorted(GENERATORS.glob("catalog-*.toml")):
        for section in read_data(path)["wording"].values():
            if isinstance(section, dict) and name in section:
                sentence = re.escape(section[name].replace("{ids}", "{id}"))
                pattern = re.sub(r"\\\{(?!key)(\w+)\\\}", r"(?P<\1>.+?)", sentence)
                pattern = pattern.replace(r"\{key\}", rf"(?:{re.escape(key_column)}|.+?)")
                # Only a question is followed by more: the sentence on how to reply.
                patterns.append(re.compile(pattern + ("(?= [A-Z]|$)" if name in ("one", "many") else "$")))
    return patterns
