"""How likely the model was to give the right answer, from the log-probabilities of the reply that it did give."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from lcbench.analysis.grading import Answer, Graded
from lcbench.ledger.records import Record, forced_request
from lcbench.models.base import Reply, TokenChoice
from lcbench.tasks.base import Question

# Some servers write minus infinity as -9999.
IMPOSSIBLE = -1000
# A share of probability that is worth a second request to place.
WORTH_FORCING = 0.02
CERTAIN = 0.95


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
    wrong = _first_wrong(request)
    chance = wrong and open_chance(request, wrong)
    return bool(chance and (wrong is not request.answers[-1] or chance.most - chance.estimate > WORTH_FORCING))


def forced_chances(request: Graded, ledger: Mapping[str, Record]) -> list[Chance | None] | None:
    """Each truth's chance with the true answers before it, so that two deployments are scored on the same text."""
    if not needs_forcing(request):
        return [open_chance(request, answer) for answer in request.answers]
    forced, wrong = ledger.get(forced_request(request.record.request)), _first_wrong(request)
    if not (forced and forced.reply and wrong):
        return None
    chances = [chance_of_truth(forced.reply, one.question, one.question.truth or "") for one in request.answers]
    # The model chose another value here. If the truth is now certain, the server reports what the schema left.
    missed = chances[request.answers.index(wrong)]
    return chances if missed and missed.most < CERTAIN else None


def _first_wrong(request: Graded) -> Answer | None:
    return next((answer for answer in request.answers if answer.outcome != "correct"), None)


def chance_of_truth(reply: Reply, question: Question, given: str) -> Chance | None:
    """`given` is the value that was read. Scaled over `question.choices` if it has any. None if it can't be told."""
    found = _tokens_from(reply, question.key, given)
    if found is None or question.truth is None:
        return None
    tokens, lead = found
    truth, written, reached = question.truth, "", 1.0
    estimate = most = 0.0
    for token in tokens:
        options = {
            text: math.exp(value) for text, value in (*token.top, (token.token, token.logprob)) if value > IMPOSSIBLE
        }
        if len(options) < 2:  # as under speculative decoding, where every token is reported as certain
            return None
        texts = {text: written + (text if written else text.removeprefix(lead).lstrip(' "')) for text in options}
        answers = {text: _answers_that_start(texts[text], question.choices or (truth,)) for text in options}
        answers = _without_split_starts(answers, texts) | {token.token: answers.get(token.token, [])}
        # What the model wrote counts against the truth even if it is on no list.
        legal = sum(p for text, p in options.items() if answers[text] or text == token.token or not question.choices)
        if not legal or token.token not in options:
            return Chance(estimate, most)
        for text, chance in options.items():
            if truth in answers[text]:
                # Without a list of answers, only a value that has ended is sure to be the truth.
                rivals = len(answers[text]) if question.choices else 1 + (len(texts[text]) <= len(truth))
                if text != token.token or rivals == 1:
                    estimate += reached * chance / legal / rivals
                    most += reached * chance / legal
        written, taken = texts[token.token], answers[token.token]
        if truth not in taken or (len(taken) == 1 if question.choices else len(written) > len(truth)):
            return Chance(estimate, most)
        reached *= options[token.token] / legal
    # The reply ended with the value.
    return Chance(estimate + reached * (written == truth), most + reached * (written == truth))


def _answers_that_start(text: str, answers: Sequence[str]) -> list[str]:
    """Those that this text begins, or that it holds and then ends, as with `12}`."""
    return [
        answer
        for answer in answers
        if text
        and (answer.startswith(text) or (text.startswith(answer) and not re.match(r"\w|\.\d", text[len(answer) :])))
    ]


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
    named = text.find(key, spoken)
    pattern = re.compile(rf"(?<![\w.-]){re.escape(value)}(?!\w|\.\d)", re.IGNORECASE)
    found = pattern.search(text, named + len(key) if named >= 0 else spoken) or pattern.search(text, spoken)
    if not found:
        return None
    ends = list(accumulate(len(token.token) for token in reply.logprobs))
    first = next(place for place, end in enumerate(ends) if end > found.start())
    return reply.logprobs[first:], text[ends[first] - len(reply.logprobs[first].token) : found.start()]
