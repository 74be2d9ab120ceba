"""Write facts to a store as the conversation goes, and bring back the few that rank highest."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from lcbench.conversation.extraction import VERBATIM, Draft, extraction, if_new, read_drafts, verbatim
from lcbench.conversation.ranking import Weights
from lcbench.conversation.records import StoredFact
from lcbench.conversation.scenarios import Statement
from lcbench.conversation.store import Fact
from lcbench.conversation.strategies.base import Context, HistoryStrategy

SHOWN_TO_THE_EXTRACTOR = 4
RELEVANCE_ALONE = Weights(0, 0, 1)


class StoredFacts(HistoryStrategy):
    asks_a_model = stores_facts = is_audited = True

    def add(self, statement: Statement, time: datetime) -> None:
        tools, user = self.tools, statement.user
        if tools.spec.extractor == VERBATIM:
            drafts: Iterable[Draft] = verbatim(statement)
            tools.embed([draft.text for draft in drafts])  # One call serves them all.
        else:
            # The extractor can only supersede what it is shown.
            known = self._nearest(user, statement.text, time)
            reply = tools.ask("extract", *extraction(statement, known, time, tools.wording))
            # Each is checked once those before it are stored, since a reply may repeat itself too.
            read = read_drafts(reply, statement, known)
            drafts = filter(None, (if_new(one, statement, self._nearest(user, one.text, time)) for one in read))
        for draft in drafts:
            tools.store.add(
                user,
                draft.text,
                tools.embed([draft.text])[0],
                source=draft.source,
                time=time,
                importance=draft.importance,
                expires=draft.expires,
                standing=draft.standing,
                replaces=draft.replaces,
            )

    def _nearest(self, user: str, text: str, time: datetime) -> list[Fact]:
        vector = self.tools.embed([text])[0]
        return self.tools.store.recall(user, vector, time, top=SHOWN_TO_THE_EXTRACTOR, weights=RELEVANCE_ALONE)

    def forget(self, user: str) -> None:
        self.tools.store.erase(user)

    def context(self, user: str, question: str, time: datetime) -> Context:
        spec = self.tools.spec
        facts = self.tools.store.recall(
            user,
            self.tools.embed([question])[0],
            time,
            top=spec.top_k,
            weights=Weights(*spec.weights),
            standing=spec.standing,
        )
        lines = [f"- {fact.time.date()}: {fact.text}" for fact in sorted(facts, key=lambda fact: fact.id)]
        notes = "\n".join([self.tools.wording.facts, *lines]) if lines else ""
        return Context(notes, is_rewritten=bool(notes) and spec.extractor != VERBATIM)

    def stored(self, conversation: Sequence[Statement]) -> list[StoredFact]:
        facts = self.tools.store.facts()
        texts = {fact.id: fact.text for fact in facts}
        return [
            StoredFact(
                fact.user,
                fact.text,
                replaced_by=texts.get(fact.superseded_by or -1),
                expired=fact.expires is not None and fact.expires <= self.tools.asked_at[fact.user],
            )
            for fact in facts
        ]
