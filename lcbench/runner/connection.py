"""Opens a deployment, and asks its server what it runs and what that costs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from lcbench.deployment import Deployment
from lcbench.errors import Incomplete
from lcbench.models.base import Model, Prompt, RequestError, ServerInfo, Unreachable
from lcbench.models.prices import Price, find_price
from lcbench.models.registry import open_model, split_name
from lcbench.runner.retry import with_retries

T = TypeVar("T")


@dataclass(frozen=True)
class Connection:
    """It can ask for what is free. Anything that is billed goes through a `Client`."""

    deployment: Deployment
    model: Model
    info: ServerInfo
    price: Price | None

    @property
    def is_free(self) -> bool:
        return self.info.billing == "free" and self.price is None

    def count(self, prompt: Prompt) -> int | None:
        return with_retries(lambda: self.model.count_tokens(prompt))

    def loaded(self) -> Self:
        """With the model in the server's memory, which is when its window shows."""
        settings, name = self.deployment.settings, self.deployment.name
        if self.info.provider not in ("ollama", "sim"):
            settings.warn_of_unused(f"on {name}, whose server sets its own window", "num_ctx")
        if split_name(self.deployment.model)[0] != "ollama":
            settings.warn_of_unused(f"on {name}, which is not on your Ollama", "pull")
        if not (self.info.thinks or self.info.thinking_sent or settings.thinking == "off"):
            settings.warn_of_unused(f"on {name}, which doesn't think", "thinking")
        return replace(self, info=replace(self.info, loaded=ask(name, self.model.load) or self.info.loaded))


@contextmanager
def connect(deployment: Deployment, own_prices: Mapping[str, Price]) -> Iterator[Connection]:
    with open_model(deployment.model, deployment.options) as model:
        info = ask(deployment.name, model.describe)
        info = replace(info, advertised_tokens=deployment.settings.advertised_tokens or info.advertised_tokens)
        yield Connection(deployment, model, info, price_of(deployment, info, own_prices))


def price_of(deployment: Deployment, info: ServerInfo, own_prices: Mapping[str, Price]) -> Price | None:
    return own_prices.get(deployment.name) or find_price(deployment.model, info, dict(own_prices))


def ask(name: str, question: Callable[[], T]) -> T:
    try:
        return with_retries(question)
    except Unreachable as error:
        raise Incomplete(str(error)) from None
    except RequestError as error:
        raise Incomplete(f"{name} didn't answer a first request: {error}. Check the server.") from None
