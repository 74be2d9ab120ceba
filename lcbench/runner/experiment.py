"""What the runner needs from `sweep`, `limit` and `memory`. Everything else about a run is shared."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from lcbench.deployment import Deployment
from lcbench.ledger.records import Manifest
from lcbench.models.base import ServerInfo
from lcbench.runner.request import Request
from lcbench.runner.scheduler import Scheduler
from lcbench.settings import Settings

# Requests in groups that share a context.
Outline = Iterable[Sequence[Request]]


@dataclass(frozen=True)
class Outlook:
    """What is known of a run before anything is generated."""

    info: ServerInfo
    earlier: Manifest | None  # of the run that would be resumed
    measure: Callable[[Request], int]  # a prompt's tokens


class Experiment(ABC):
    """Made from settings, which it checks before any server is started."""

    command: str
    settings: Settings
    helpers: dict[str, Deployment]  # the other models that it calls, by role
    all_cards: int | None = None  # the size of all of the user's own material

    @abstractmethod
    def identity(self) -> dict[str, object]:
        """What must be equal for two runs to share a folder, apart from the deployment."""

    @abstractmethod
    def outlines(self, outlook: Outlook) -> list[Outline]:
        """For a quote: the requests that it expects to send, then the dearest course if that is another."""

    @abstractmethod
    def run(self, scheduler: Scheduler) -> None:
        """Submit requests. The scheduler skips those that are finished."""

    def stored(self) -> dict[str, object]:
        """Options of its own, for `run.json`."""
        return {}

    def _name_helpers(self, **roles: str | None) -> None:
        # The window under test is no limit on the helpers.
        flags = replace(self.settings.model, num_ctx="auto", advertised_tokens=None)
        self.helpers = {
            role: Deployment.parse(text, replace(flags, thinking="default") if role == "embedder" else flags)
            for role, text in roles.items()
            if text
        }
