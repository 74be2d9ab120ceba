"""A policy says what to ask next from the answers so far. All else about a run is the same for every command."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lcbench.analysis.grading import Graded
from lcbench.ledger.records import Cell, Manifest, Record
from lcbench.models.base import ServerInfo
from lcbench.runner.deployment import Deployment
from lcbench.runner.request import Request
from lcbench.runner.speed import Work
from lcbench.spec import RunSpec

# The requests about one guide or history, in groups that share a context.
Groups = Sequence[Sequence[Request]]


class RunState(ABC):
    """A run as its policy sees it. A cost estimate follows the same policy through a dry run, which has no answers."""

    manifest: Manifest
    records: Mapping[str, Record]
    path = Path()
    failed: Sequence[Record] = ()  # the requests of this command that got no reply
    is_dry = False
    is_dearest = False  # a dry run that takes the most costly course wherever the answers would decide
    lacks_cache = False  # a dry run that takes the course for a server without a cache
    _embedded: tuple[int, dict[str, list[float]]] | None = None

    @property
    def info(self) -> ServerInfo:
        return self.manifest.deployment

    def has_finished(self, request: str) -> bool:
        return request in self.records and self.records[request].finished

    def remember(self, **changes: Any) -> None:
        """Keep a choice in the manifest, so that a resumed run makes the same one."""
        self.manifest = replace(self.manifest, **changes)

    def drain(self) -> None:  # noqa: B027
        """Wait until every request so far is back."""

    @abstractmethod
    def graded(self, wanted: Callable[[Cell], bool], *, complete: bool = False) -> list[Graded]:
        """Once every request so far is back. With `complete`, one that failed stops the run."""

    @abstractmethod
    def measure(self, request: Request) -> int:
        """A prompt's tokens, as closely as the model under test can tell them without being sent the whole."""

    @abstractmethod
    def embed(self, model: str, texts: Sequence[str]) -> tuple[list[list[float]], int]:
        """The vectors, and the tokens that they took."""

    def cut_texts(self, model: str) -> Set[str]:
        """Those of which the model has embedded only a part."""
        return frozenset()

    def vectors(self, model: str, trial: int, texts: Sequence[str]) -> list[list[float]]:
        """Those of the latest trial are kept, so that a guide that grows has each card embedded once."""
        if self._embedded is None or self._embedded[0] != trial:
            self._embedded = trial, {}
        known = self._embedded[1]
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known |= zip(new, self.embed(model, new)[0], strict=True)
        return [known[text] for text in texts]


@dataclass(frozen=True)
class Batch:
    """What to ask next. Requests that the run has finished are skipped."""

    run: RunState
    groups: Groups
    to_come: Sequence[Work] = ()  # what is likely to follow, for the time that is left
    goes_on: bool = False  # later batches may ask about the same guide

    def chains(self) -> list[Groups]:
        """What is left to send. The groups of a chain are sizes of one guide, which go to the server in order."""
        chains: dict[Hashable, list[list[Request]]] = defaultdict(list)
        for place, group in enumerate(self.groups):
            if waiting := [request for request in group if not self.run.has_finished(request.id)]:
                chains[waiting[0].cell.guide if waiting[0].cell.is_prefix else place].append(waiting)
        for groups in chains.values():
            if sum(map(len, groups)) > 1 or self.goes_on:
                groups[:] = [[replace(request, shared=True) for request in group] for group in groups]
        return list(chains.values())


class Policy(ABC):
    """Made from a spec, which it checks and completes before any server is started."""

    spec: RunSpec
    helpers: dict[str, Deployment]  # the other models that it calls, by the option that names each
    all_cards: int | None = None  # the size of all of the user's own material
    unit = "cards"

    @abstractmethod
    def batches(self, *runs: RunState) -> Iterator[Batch]:
        """For one run, or for the two sides of a comparison."""

    @abstractmethod
    def identity(self) -> dict[str, object]:
        """What must be equal for two commands to share a run, besides the deployment and the options."""

    def digests(self) -> dict[str, str]:
        """Of the user's own strategies."""
        return {}

    def _name_helpers(self, **roles: str | None) -> None:
        # The window under test is no limit on the helpers.
        flags = replace(self.spec, num_ctx="auto", advertised_tokens=None)
        self.helpers = {
            role: Deployment.parse(text, replace(flags, thinking="default") if role == "embedder" else flags)
            for role, text in roles.items()
            if text
        }


def server_of(info: ServerInfo) -> str:
    """Ollama's own API and its /v1 are one server, and all private servers share this machine."""
    return re.sub(r"^\w+://|/v1$", "", info.address or info.provider)
