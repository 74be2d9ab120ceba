"""How likely the model was to give the right answer, from the log-probabilities of the reply that it did give."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate

from lcbench.analysis.grading import Answer, Graded, grade
from lcbench.ledger.records import Record, forced_request
from lcbench.models.base import Reply, TokenChoice
from lcbench.parsing import AnswerKind, canonical
from lcbench.tasks.base import Question

# No real alternative is this unlikely. Servers give one that a schema forbids as minus infinity, or as -9999.
IMPOSSIBLE = -1000
# A share of probability that is worth a second request to place.
WORTH_FORCING = 0.02


@dataclass(frozen=True)
class Chance:
    """A tokenizer that splits digits starts 12 and 18 alike. If the model went elsewhere, it doesn't show which."""

    estimate: float  # a start that several answers share is divided evenly among them
    most: float  # with all of such a start given to the truth


def open_chance(request: Graded, answer: Answer) -> Chance | None:
    """In the reply as the model wrote it."""
    reply = request.record.reply
    return chance_of_truth(reply, answer.question, answer.read) if reply and reply.logprobs and answer.read else None


def needs_forcing(request: Graded) -> bool:
    """A wrong answer sways the later ones in its reply, and may hide how likely its own truth was."""
    wrong = next((answer for answer in request.answers if answer.outcome != "correct"), None)
    chance = wrong and open_chance(request, wrong)
    return bool(chance and (wrong is not request.answers[-1] or chance.most - chance.estimate > WORTH_FORCING))


def forced_chances(request: Graded, ledger: Mapping[str, Record]) -> list[Chance | None] | None:
    """Each truth's chance with the true answers before it, so that two deployments are scored on the same text."""
    if needs_forcing(request):
        record = request.record
        if (forced := ledger.get(forced_request(record.request))) is None:
            return None
        request = grade(replace(forced, cell=record.cell, questions=record.questions))
        obeyed = all(answer.outcome == "correct" for answer in request.answers)
        if not (obeyed and any(_shows_forbidden_values(request, answer) for answer in request.answers)):
            return None
    return [open_chance(request, answer) for answer in request.answers]


def _shows_forbidden_values(forced: Graded, answer: Answer) -> bool:
    """A server that reports probabilities after the schema has made the truth certain, which says nothing."""
    reply, truth = forced.record.reply, answer.read or ""
    if not (reply and (found := _tokens_from(reply, answer.question.key, truth))):
        return False
    tokens, lead = found
    starts = (_start_in(text, lead) for text in _options(tokens[0]))
    return any(start[:1].isalnum() and not _answers_that_start(start, [truth.casefold()]) for start in starts)


def chance_of_truth(reply: Reply, question: Question, given: str) -> Chance | None:
    """`given` is the value that was read. Scaled over `question.choices` if it has any. None if it can't be told."""
    found = _tokens_from(reply, question.key, given)
    if found is None or question.truth is None:
        return None
    truth, *listed = (_spelling(value, question.kind) for value in (question.truth, *question.choices))
    choices = list(dict.fromkeys(listed))
    tokens, lead = found
    written, reached = "", 1.0
    estimate = most = 0.0
    for token in tokens:
        options = _options(token)
        if len(options) < 2:  # as under speculative decoding, where every token is reported as certain
            return None
        if token.token not in options:
            return Chance(estimate, most)
        texts = {text: written + text.casefold() if written else _start_in(text, lead) for text in options}
        answers = {text: _answers_that_start(texts[text], choices or [truth]) for text in options}
        answers = _without_split_starts(answers, texts) | {token.token: answers[token.token]}
        # What the model wrote counts against the truth even if it is on no list.
        legal = sum(p for text, p in options.items() if answers[text] or text == token.token or not choices)
        if not legal:
            return Chance(estimate, most)
        for text, chance in options.items():
            if truth in answers[text]:
                # Without a list of answers, only a value that has ended is sure to be the truth.
                rivals = len(answers[text]) if choices else 1 + (len(texts[text]) <= len(truth))
                if text != token.token or rivals == 1:
                    estimate += reached * chance / legal / rivals
                    most += reached * chance / legal
        written, taken = texts[token.token], answers[token.token]
        if truth not in taken or (len(taken) == 1 if choices else len(written) > len(truth)):
            return Chance(estimate, most)
        reached *= options[token.token] / legal
    # The reply ended with the value.
    reached *= written.rstrip(" .") == truth
    return Chance(estimate + reached, most + reached)


@lru_cache(maxsize=1024)
def _spelling(value: str, kind: AnswerKind) -> str:
    """A catalog's `2.5 kg` is answered as 2.5, and `Porto` may be answered as porto."""
    return (canonical(value, kind) or value).casefold()


def _options(token: TokenChoice) -> dict[str, float]:
    return {text: math.exp(value) for text, value in (*token.top, (token.token, token.logprob)) if value > IMPOSSIBLE}


def _start_in(token: str, lead: str) -> str:
    return token.removeprefix(lead).lstrip(' "').casefold()


def _answers_that_start(text: str, answers: Sequence[str]) -> list[str]:
    """Those that this text begins, or that it holds and then ends, as with `12}`."""
    begun = [answer for answer in answers if text and answer.startswith(text)]
    # `Oak veneer` holds two answers, and is the longer one. `Oak v` can only become it, but `12.` may have ended.
    ended = max((one for one in answers if text.startswith(one) and re.match(_whole(one), text)), key=len, default="")
    return [*begun, ended] if ended and ended != text and not (begun and text[-1].isalnum()) else begun


def _whole(value: str) -> str:
    """A pattern for a value that goes no further. 70.80 is still 70.8."""
    zeros = "" if not re.fullmatch(r"-?[\d.]+", value) else "0*" if "." in value else r"(?:\.0+)?"
    return rf"{re.escape(value)}{zeros}(?!\w|\.\d)"


def _without_split_starts(answers: Mapping[str, list[str]], texts: Mapping[str, str]) -> dict[str, list[str]]:
    """A tokenizer that has a token for 36 doesn't write it as 3 and 6, so there a 3 is no start of 36."""
    longest: dict[str, int] = {}
    for token, started in answers.items():
        for answer in started:
            longest[answer] = max(longest.get(answer, 0), min(len(texts[token]), len(answer)))
    return {token: [one for one in started if len(texts[token]) >= longest[one]] for token, started in answers.items()}


def _tokens_from(reply: Reply, key: str, value: str) -> tuple[list[TokenChoice], str] | None:
    """The tokens from the start of the value on, and what the first of them holds before it."""
    text = "".join(token.token for token in reply.logprobs)
    # Thinking comes first, and has log-probabilities too.
    spoken = max(0, text.rfind(reply.text.strip()))
    # In JSON, the quotes tell a key of 12 from an earlier value of 12.
    named = re.compile(rf'"{re.escape(key)}"\s*:').search(text, spoken) or _alone(key).search(text, spoken)
    found = _alone(value).search(text, named.end() if named else spoken) or _alone(value).search(text, spoken)
    if not found:
        return None
    ends = list(accumulate(len(token.token) for token in reply.logprobs))
    first = next(place for place, end in enumerate(ends) if end > found.start())
    return reply.logprobs[first:], text[ends[first] - len(reply.logprobs[first].token) : found.start()]


def _alone(value: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w.-]){_whole(value)}", re.IGNORECASE)
