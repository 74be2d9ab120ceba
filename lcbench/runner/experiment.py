"""What `sweep`, `limit` and `memory` each provide. Everything else about a run is shared."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from lcbench.ledger.claim import slug
from lcbench.ledger.records import Asking
from lcbench.models.base import Deployment
from lcbench.runner.request import Request
from lcbench.runner.scheduler import Session
from lcbench.settings import Settings


class Experiment(ABC):
    """Made from settings, which it checks before any server is started."""

    command: str
    settings: Settings

    @abstractmethod
    def identity(self) -> dict[str, object]:
        """What else must be equal for two runs to share a folder."""

    @abstractmethod
    def outlines(self, deployment: Deployment, asking: Asking | None) -> list[Iterable[Sequence[Request]]]:
        """For a quote: the requests in groups that share a context, then the dearest course if that is another."""

    @abstractmethod
    def run(self, session: Session) -> None:
        """Submit requests. The session skips those that are finished."""

    def stored(self) -> dict[str, object]:
        """Options of its own, for `run.json`."""
        return {}

    def helpers(self) -> dict[str, str]:
        """The other models that it calls, by role."""
        return {}

    def folder_name(self, model: str) -> str:
        return slug(model, self.settings.label, None if self.command == "sweep" else self.command)
