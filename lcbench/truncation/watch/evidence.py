"""What can be known of a request without probes. The verdict itself is left to `delivery`."""

from dataclasses import dataclass, field, replace

from lcbench.ledger.records import Estimate, Evidence
from lcbench.models.base import Reply, Usage
from lcbench.truncation.delivery import Delivery, ceilings, weigh_evidence
from lcbench.truncation.watch.proxy import Exchange
from lcbench.truncation.watch.replies import AppReply
from lcbench.truncation.watch.requests import AppRequest
from lcbench.truncation.watch.servers import Served


@dataclass
class Habits:
    """What probes have shown of a model with one set of load settings. None means not yet tried."""

    full_counts: bool | None = None  # its counts include cached tokens
    template: int = 0  # the tokens of a prompt without text
    refusal: str | None = None  # its error for a long prompt with `truncate: false`; empty if it ignores that field
    room: int = 0  # the most that it has held, where it doesn't report its window


@dataclass
class Case:
    """A request on its way to a verdict."""

    exchange: Exchange
    reply: AppReply
    served: Served
    window: int | None = None
    habits: Habits = field(default_factory=Habits)

    @property
    def request(self) -> AppRequest:
        return self.exchange.request

    @property
    def bounds(self) -> Estimate:
        """With what the server adds. A count shows if the template is long, so only its absence needs an allowance."""
        bounds, served = self.request.bounds, self.served
        high = bounds.high + served.added_bytes + (0 if self.reply.count else served.template_bytes)
        return replace(bounds, high=high)

    @property
    def ran_twice(self) -> bool:
        """With a schema, Ollama runs a model again after its thinking, and counts the thinking as prompt."""
        body = self.request.body
        return (
            self.served.is_ollama
            and self.reply.has_thinking
            and bool(body.get("format") or body.get("response_format"))
        )

    def evidence(self, sent: Estimate) -> Evidence:
        return Evidence(sent, self.window, full_counts=bool(self.habits.full_counts and self.reply.count))

    def delivery(self, evidence: Evidence) -> Delivery:
        """Where the reply's length is known only roughly, a verdict must hold at both ends of the range."""
        verdicts = {weigh_evidence(evidence, Reply("", usage=Usage(self.reply.count, n))) for n in self.reply.written}
        return verdicts.pop() if len(verdicts) == 1 else "unverified"


def exact(tokens: int) -> Estimate:
    return Estimate(tokens, tokens, tokens, "counted")


def without_probes(case: Case) -> tuple[Evidence, bool]:
    """The evidence at hand, and whether probes have nothing to add to it."""
    bounds, count, window = case.bounds, case.reply.count or 0, case.window
    # With no lower bound, a missing count is no obstacle to a prompt whose bytes fit.
    loose, nothing = replace(bounds, low=0), Evidence(replace(bounds, low=1))
    if case.served.info.refuses_overflow and not case.request.body.get("truncate_prompt_tokens"):
        return Evidence(exact(count) if count else loose, window, bool(count), refuses_overflow=True), True
    if not window:
        fits = 0 < count <= bounds.high and bounds.high + case.reply.written[1] <= case.habits.room
        return Evidence(loose, room=case.habits.room) if fits else nothing, fits
    if count <= bounds.high <= window and not case.ran_twice:
        evidence = case.evidence(loose)
        return evidence, case.delivery(evidence) != "unverified"
    if _rules_out_a_cut(case, count, window):
        return case.evidence(exact(count)), True
    if bounds.low > window:
        return case.evidence(bounds), False
    # A full window shows a cut. Any other count may be of what was left after messages were dropped.
    return case.evidence(replace(loose, tokens=max(loose.tokens, count + 1))) if count == window else nothing, False


def _rules_out_a_cut(case: Case, count: int, window: int) -> bool:
    """Ollama drops a message only if it doesn't fit beside the rest, and cuts a prompt only to a known length."""
    request = case.request
    if not (case.served.is_ollama and case.habits.full_counts) or request.images or case.ran_twice:
        return False
    keeps_more = "num_keep" in request.options or "num_keep" in case.served.parameters
    at_a_ceiling = (keeps_more and count >= window // 2) or any(abs(count - top) <= 2 for top in ceilings(window))
    is_plausible = count >= max(request.bounds.low, request.bounds.tokens // 2)
    return is_plausible and not at_a_ceiling and count + request.largest_droppable < window
