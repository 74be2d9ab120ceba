"""What the hosted providers share: the service that they talk to, and its failures in lcbench's terms."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import httpx2
from google.auth.exceptions import GoogleAuthError, TransportError

from lcbench.errors import InputError
from lcbench.models.base import (
    Broken,
    NoCredentials,
    Prompt,
    RequestError,
    ServerInfo,
    TimedOut,
    TooLong,
    Transient,
    Unreachable,
)
from lcbench.models.failures import Failure
from lcbench.models.route import Route
from lcbench.terminal import one_line

ASK_SECONDS = 120  # for requests that generate nothing; a count may upload a million tokens
NO_SUCH_ENDPOINT = (404, 405, 501)


def checked_name(name: str) -> str:
    """A model's name becomes part of a URL."""
    if ".." in name or not re.fullmatch(r"[\w.@:/-]+", name, re.ASCII):
        raise InputError(f"{name!r} is not a model's name. Give one such as claude-haiku-5-5 or gemini-3.6-flash.")
    return name


def silence_sdks() -> None:
    """Their log lines quote addresses and servers' words, and don't pass through `one_line`."""
    for name in ("anthropic", "google_genai", "google.auth", "httpx2", "httpcore2"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module=r"(anthropic|google\.(genai|auth|oauth2))\b")
    # These are attributed to the SDK's caller.
    warnings.filterwarnings("ignore", message=r"The model '.*' is deprecated|Using Claude with")


@dataclass(frozen=True)
class Rejection(Failure):
    """An error response, with what its vendor's module reads in it."""

    bad_key: bool = False
    spent: bool = False
    too_long: bool = False


@dataclass(frozen=True)
class Service:
    """Where requests go, in the words that messages use."""

    title: str
    route: Route
    vendor_url: str
    vertex_region: str | None = None

    @property
    def address(self) -> str:
        if not self.vertex_region:
            return self.route.address
        gateway = "" if self.route.address == self.vendor_url else f", at {self.route.address}"
        return f"Vertex AI, {self.vertex_region}{gateway}"

    def known(self, provider: str, model: str) -> ServerInfo:
        """What follows from the route alone."""
        is_vendors = self.route.address == self.vendor_url or not self.route.is_foreign
        price_list = provider if is_vendors else None
        if self.vertex_region:
            # Google's list has Claude's prices on the global endpoint, but Gemini's are those of the Gemini API.
            price_list = "google" if is_vendors and (provider, self.vertex_region) == ("anthropic", "global") else None
        return ServerInfo(provider, model, "metered", price_list, self.address, refuses_overflow=is_vendors)

    def key(self, missing: str) -> str:
        """Without a key an SDK would search for one, so a server that may have none of ours gets a placeholder."""
        if not (self.route.key or self.route.is_foreign):
            raise NoCredentials(missing)
        return self.route.key or "none"

    def rejected(self, model: str, rejection: Rejection, count_tokens: Callable[[Prompt], int | None]) -> Exception:
        status, message = rejection.status, one_line(rejection.said)
        if status == 402 or rejection.spent:
            return InputError(
                f"The quota or credit at {self.title} is spent ({message}). "
                "Raise the limit or wait for it to reset, then run the same command again."
            )
        if (status in (401, 403) or rejection.bad_key) and not rejection.blames_schema:
            return InputError(f"{self.title} refused access ({message}). Check {self.route.key_name}.")
        if status == 404:
            where = ", and that it is enabled in this project and region" if self.vertex_region else ""
            return InputError(f"{self.title} has no model {model}. Check the name{where}.")
        if rejection.too_long:
            return TooLong(message)
        if status == 504:  # the model may have been at work until then
            return TimedOut(f"HTTP 504: {message}")
        return rejection.error(count_tokens)

    def failed(self, error: Exception, timeout: float) -> Exception:
        """For everything but an error response. The SDKs wrap some causes and let others through."""
        for cause in _causes(error):
            if isinstance(cause, RequestError | InputError):
                return cause
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError | TransportError):
                check = "any proxy settings" if self.route.address == self.vendor_url else self.route.url_name
                return Unreachable(f"No connection to {self.title}. Check the network and {check}.")
            if isinstance(cause, GoogleAuthError):
                if cause.retryable:
                    return Transient(f"Google's sign-in failed ({type(cause).__name__})")
                return InputError(f"Google refused the credentials. Check {self.route.key_name}.")
            if isinstance(cause, httpx2.TimeoutException):
                return TimedOut(f"no reply within {timeout:,.0f} s (--timeout allows more)")
            if isinstance(cause, httpx2.HTTPError):
                return Broken(f"the connection broke ({type(cause).__name__})")
        return Broken(f"the reply is not in the API's format ({type(error).__name__})")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
