"""A request that has ended and has no verdict yet, with what is known of it so far."""

from dataclasses import dataclass, field, replace

from lcbench.analysis.delivery import Delivery, ceilings, weigh_evidence
from lcbench.ledger.records import Estimate, Evidence
from lcbench.models.base import Reply, Usage
from lcbench.watch.losses import Loss
from lcbench.watch.overlap import Overlap
from lcbench.watch.proxy import Exchange
from lcbench.watch.reply import AppReply
from lcbench.watch.request import AppRequest
from lcbench.watch.servers import Served


@dataclass
class ProbeResults:
    """What probes have shown of a model with one set of load settings. None means not yet tried."""

    full_counts: bool | None = None  # its counts include cached tokens
    template: int = 0  # the tokens of a prompt without text
    refusal: str | None = None  # its error for a long prompt with `truncate: false`; empty if it ignores that field
    renders: bool | None = None  # it shows its prompts, and they lose messages where they should
    room: int = 0  # the most that it has held, where it doesn't report its window
    embedding_limit: int | None = None
    whole_shapes: dict[int, bool] = field(default_factory=dict)  # orders of roles that its template writes in full


@dataclass
class PendingRequest:
    exchange: Exchange
    reply: AppReply
    served: Served
    window: int | None = None
    probed: ProbeResults = field(default_factory=ProbeResults)
    overlap: Overlap | None = None
    needs_reading: bool = False  # only a probe that the model reads can settle it
    loss: Loss | None = None  # set where a probe has shown what was lost
    left_out: Loss | None = None  # what the template doesn't write

    @property
    def request(self) -> AppRequest:
        return self.exchange.request

    @property
    def room(self) -> int:
        return (self.window or 0) + self.served.info.spare_room(self.window)

    @property
    def is_at_a_ceiling(self) -> bool:
        return any(abs((self.reply.count or 0) - top) <= 2 for top in ceilings(self.window))

    @property
    def bounds(self) -> Estimate:
        """With what the server adds. A count shows if the template is long, so only its absence needs an allowance."""
        bounds, modelfile = self.request.bounds, self.served.info.modelfile
        high = bounds.high + modelfile.added_bytes + (0 if self.reply.count else modelfile.template_bytes)
        return replace(bounds, low=0 if self.left_out else bounds.low, high=high)

    @property
    def ran_twice(self) -> bool:
        """With a schema, Ollama runs a model again after its thinking, and counts the thinking as prompt."""
        has_schema = any(map(self.request.body.get, ("format", "response_format")))
        return self.served.is_ollama and self.reply.has_thinking and has_schema

    def evidence(self, sent: Estimate, *, full_counts: bool = False) -> Evidence:
        full_counts = bool(self.reply.count and (full_counts or self.probed.full_counts))
        return Evidence(sent, self.window, full_counts, spare_room=self.room - (self.window or 0))

    def delivery(self, evidence: Evidence) -> Delivery:
        """Where the reply's length is known only roughly, a verdict must hold at both ends of the range."""
        verdicts = {weigh_evidence(evidence, Reply("", usage=Usage(self.reply.count, n))) for n in self.reply.written}
        return verdicts.pop() if len(verdicts) == 1 else "unverified"


def exact(tokens: int) -> Estimate:
    return Estimate(tokens, tokens, tokens, "counted")
