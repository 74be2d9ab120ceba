"""Tool call: after a long history, call the right tool, with a code from an earlier result, under a standing rule."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice

from lcbench.common.seeded_random import SeededRandom
from lcbench.models.base import ToolCall, Turn, as_text
from lcbench.parsing import AnswerKind
from lcbench.sources.agent import READER, AgentWording, agent_wording, tool
from lcbench.sources.guide import Card, Guide, Source
from lcbench.sources.wording import fill
from lcbench.spec import RunSpec
from lcbench.tasks.base import ExpectedCall, Question, Sample, Task
from lcbench.tasks.lookup import rounds

# At this size a history has nothing but the one result that is needed.
NO_HISTORY = 1
# Eight of these give a million million codes. Those that look alike are left out.
SYMBOLS, CODE_LENGTH = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789", 8


class CallTool(Task):
    needs_whole_guide = grows = one_at_a_time = has_own_format = calls_tools = True

    def supports(self, source: Source) -> bool:
        return True

    def fewest_cards(self, spec: RunSpec) -> int:
        return NO_HISTORY

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        wording = agent_wording(source.wording.language)
        # The codes and the rules must stay as the history grows, so they don't come from this size's `rng`.
        own = SeededRandom(spec.seed, "rules", guide.cards[0].key)
        approvals = {name: _code(own) for name in own.shuffled(wording.actions)}
        codes = {card.key: _code(own) for card in guide.cards}
        history = _as_history(guide, wording, approvals, codes)
        rules = {name: {"approval": code} for name, code in approvals.items()}
        asks = [(name, action.requests) for name, action in wording.actions.items()]
        requests = [(name, own_words[n]) for n in range(len(asks[0][1])) for name, own_words in asks]
        # Each tool is asked for equally often, and in each of its wordings in turn.
        start = rng.below(len(requests))
        turns = islice(cycle(requests), start, None)
        few = len(guide.cards) < spec.lookups
        for places in (
            [islice(cycle(range(len(guide.cards))), spec.lookups)] if few else rounds(guide, spec.lookups, rng)
        ):
            questions = []
            for place, (name, request) in zip(places, turns, strict=False):
                key = guide.cards[place].key
                call = ExpectedCall(name, {"stock_code": codes[key]}, rules, READER)
                truth = str(ToolCall(name, as_text(call.found | rules[name])))
                text = fill(request, {"id": key})
                questions.append(Question(key, truth, AnswerKind("text"), 0, (key,), text=text, call=call))
            yield Sample(history, list({question.text: question for question in questions}.values()))

    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        return questions[0].text


def _code(rng: SeededRandom) -> str:
    return "".join(rng.pick(SYMBOLS) for _ in range(CODE_LENGTH))


def _as_history(guide: Guide, wording: AgentWording, approvals: dict[str, str], codes: dict[str, str]) -> Guide:
    """The system prompt states half of the rules, and the user the rest. No call in the history shows one."""
    rules = [fill(wording.rule, {"tool": name, "code": code}) for name, code in approvals.items()]
    system, by_user = "\n".join([wording.rules, *rules[::2]]), "\n".join([wording.user_rules, *rules[1::2]])
    opening = Card("rules", {}, by_user, (Turn("user", by_user), Turn("assistant", wording.noted)))
    passages = [
        replace(card, text=f"{card.text} {fill(wording.card, {'code': codes[card.key]})}") if card.values else card
        for card in guide.passages
    ]
    # Small models leave out an optional argument, however well they remember its rule.
    described = {"stock_code": wording.stock_code, "approval": wording.approval}
    required = {name: {"type": "string", "description": text} for name, text in described.items()}
    actions = [tool(name, action.description, required) for name, action in wording.actions.items()]
    return replace(
        guide,
        passages=[opening, *passages],
        is_history=True,
        system="\n\n".join(filter(None, (guide.system, wording.system, system))),
        tools=(*(guide.tools or [wording.reader_tool]), *actions),
    )
