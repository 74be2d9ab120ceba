"""Opens a deployment, and asks its server what it runs and what that costs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from lcbench.common.errors import Incomplete
from lcbench.models.base import Model, Prompt, RequestError, ServerInfo, Unreachable, Usage
from lcbench.models.prices import Price, find_price, listed_price, price_named
from lcbench.models.registry import open_model, split_name
from lcbench.models.sellers import is_another_model, seller_of, vendor_of
from lcbench.runner.deployment import Deployment
from lcbench.runner.retry import with_retries

T = TypeVar("T")


@dataclass(frozen=True)
class Connection:
    """It can ask for what is free. Anything that is billed goes through a `Client`."""

    deployment: Deployment
    model: Model
    info: ServerInfo
    price: Price | None
    own_prices: Mapping[str, Price]
    _answering: dict[str, Price | None] = field(default_factory=dict)

    @property
    def is_free(self) -> bool:
        return self.info.billing == "free" and self.price is None

    def billed_as(self, answered: str | None, usage: Usage) -> tuple[str | None, Price | None]:
        """The model that answered, if its price replaces that of the one asked for, and the price that holds."""
        info, asked = self.info, self.price
        # A server of the user's own runs its own weights, whatever it calls them.
        if not answered or answered == info.model or info.billing == "free":
            return None, asked
        price, is_own = self._price_of_answer(answered), asked in self.own_prices.values()
        if not is_another_model(info.model, answered):
            holds = is_own or not price or (asked is not None and price.tiers == asked.tiers)
        elif price is None:
            # An alias always answers under another name, and the user's price for it is meant for that.
            is_alias = is_own and not vendor_of(info.model)
            is_news = asked or (info.billing == "unknown" and seller_of(answered))
            holds = is_alias or usage.usd is not None or not is_news
        else:
            # It is unclear which price holds where the user gave one, and where Google routes an old name onward.
            is_unclear = (is_own and not price_named(answered, self.own_prices)) or info.provider == "google"
            holds = is_unclear and asked is not None and asked.cost(usage) >= price.cost(usage)
        return (None, asked) if holds else (answered, price)

    def _price_of_answer(self, model: str) -> Price | None:
        if model not in self._answering:
            price = price_named(model, self.own_prices) or listed_price(self.info.price_list, model)
            # An unknown public service sets prices of its own.
            if not price and (seller := seller_of(model)) and (self.info.price_list or self.info.billing == "unknown"):
                price = listed_price(*seller)
            self._answering[model] = price
        return self._answering[model]

    def count(self, prompt: Prompt) -> int | None:
        return with_retries(lambda: self.model.count_tokens(prompt))

    def loaded(self) -> Self:
        """With the model in the server's memory, which is when its window shows."""
        spec, name = self.deployment.spec, self.deployment.name
        if self.info.provider not in ("ollama", "sim"):
            spec.warn_of_unused(f"on {name}, whose server sets its own window", "num_ctx")
        if split_name(self.deployment.model)[0] != "ollama":
            spec.warn_of_unused(f"on {name}, which is not on your Ollama", "pull")
        if not (self.info.thinks or self.info.thinking_sent or spec.thinking == "off"):
            spec.warn_of_unused(f"on {name}, which doesn't think", "thinking")
        return replace(self, info=replace(self.info, loaded=ask(name, self.model.load) or self.info.loaded))


@contextmanager
def connect(deployment: Deployment, own_prices: Mapping[str, Price]) -> Iterator[Connection]:
    with open_model(deployment.model, deployment.options) as model:
        info = ask(deployment.name, model.describe)
        info = replace(info, advertised_tokens=deployment.spec.advertised_tokens or info.advertised_tokens)
        yield Connection(deployment, model, info, price_of(deployment, info, own_prices), own_prices)


def price_of(deployment: Deployment, info: ServerInfo, own_prices: Mapping[str, Price]) -> Price | None:
    return own_prices.get(deployment.name) or find_price(deployment.model, info, dict(own_prices))


def ask(name: str, question: Callable[[], T]) -> T:
    try:
        return with_retries(question)
    except Unreachable as error:
        raise Incomplete(str(error)) from None
    except RequestError as error:
        raise Incomplete(f"{name} didn't answer a first request: {error}. Check the server.") from None
