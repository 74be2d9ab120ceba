"""The services behind Claude and Gemini: where requests go, with which credentials, and what their failures mean.

None of it needs an SDK, which takes seconds to import.
"""

import logging
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import httpx2
from google.auth.exceptions import GoogleAuthError, TransportError

from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line
from lcbench.models.base import (
    IncompleteReply,
    ModelOptions,
    NoCredentials,
    Prompt,
    RequestError,
    ServerInfo,
    TimedOut,
    TooLong,
    Transient,
    Unreachable,
)
from lcbench.models.failures import Failure, says_too_long
from lcbench.models.http import connection_error
from lcbench.models.route import Route, find_route, setting

ASK_SECONDS = 120  # for requests that generate nothing; a count may upload a million tokens
NO_SUCH_ENDPOINT = (404, 405, 501)
_ANTHROPIC_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_GOOGLE_KEYS = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
_TOKEN = "GOOGLE_OAUTH_ACCESS_TOKEN"
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
VERTEX_KEYS = (_TOKEN, _KEY_FILE)
VERTEX_EXPRESS = "express mode"  # It takes an API key, and has no regions.
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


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
    """Where requests go. `title` is its name in messages."""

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
        if rejection.too_long or (status == 400 and says_too_long(rejection.said)):
            return TooLong(message)
        if status == 504:  # the model may have been at work until then
            return TimedOut(f"HTTP 504: {message}")
        return rejection.error(count_tokens)

    def failed(self, error: Exception, timeout: float) -> Exception:
        """For everything but an error response. The SDKs wrap some causes and let others through."""
        check = "any proxy settings" if self.route.address == self.vendor_url else self.route.url_name
        unreachable = f"No connection to {self.title}. Check the network and {check}."
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, RequestError | InputError):
                return cause
            if isinstance(cause, httpx2.ProxyError | TransportError):
                return Unreachable(unreachable)
            if isinstance(cause, GoogleAuthError):
                if cause.retryable:
                    return Transient(f"Google's sign-in failed ({type(cause).__name__})")
                return InputError(f"Google refused the credentials. Check {self.route.key_name}.")
            if isinstance(cause, httpx2.HTTPError):
                return connection_error(cause, unreachable, timeout)
            cause = cause.__cause__
        return IncompleteReply(f"the reply is not in the API's format ({type(error).__name__})")


def claude_service(options: ModelOptions) -> Service:
    has_key = any(map(setting, _ANTHROPIC_KEYS))
    if _is_on("CLAUDE_CODE_USE_VERTEX") or (setting("ANTHROPIC_VERTEX_PROJECT_ID") and not has_key):
        region = setting("CLOUD_ML_REGION") or "global"
        home = f"{_vertex_url(region)}/v1"
        return Service("Vertex AI", find_route(options, "ANTHROPIC_VERTEX_BASE_URL", home, VERTEX_KEYS), home, region)
    home = "https://api.anthropic.com"
    return Service("Anthropic", find_route(options, "ANTHROPIC_BASE_URL", home, _ANTHROPIC_KEYS), home)


def gemini_service(options: ModelOptions) -> Service:
    switch = "GOOGLE_GENAI_USE_ENTERPRISE"
    if not _is_on(switch if setting(switch) else "GOOGLE_GENAI_USE_VERTEXAI"):
        home = "https://generativelanguage.googleapis.com"
        return Service("Google", find_route(options, "GOOGLE_GEMINI_BASE_URL", home, _GOOGLE_KEYS), home)
    express = any(map(setting, _GOOGLE_KEYS)) and not any(map(setting, VERTEX_KEYS))
    region = VERTEX_EXPRESS if express else setting("GOOGLE_CLOUD_LOCATION") or "global"
    home = _vertex_url(region)
    route = find_route(options, "GOOGLE_VERTEX_BASE_URL", home, _GOOGLE_KEYS if express else VERTEX_KEYS)
    return Service("Vertex AI", route, home, region)


def _vertex_url(region: str) -> str:
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    prefix = "" if region in ("global", VERTEX_EXPRESS) else f"{region}-"
    return f"https://{prefix}aiplatform.googleapis.com"


def _is_on(name: str) -> bool:
    return setting(name).lower() in ("1", "true")


def vertex_credentials(service: Service) -> Any:
    """Only what the environment names. Google's own search would go on to gcloud's files and a metadata server."""
    key = service.key(
        f"Vertex AI needs credentials. Set {_KEY_FILE} to a credentials file, "
        f"or {_TOKEN} to the output of `gcloud auth print-access-token`."
    )
    import google.auth
    from google.oauth2.credentials import Credentials

    if service.route.key_name != _KEY_FILE:
        return Credentials(key)  # type: ignore[no-untyped-call]
    try:
        with warnings.catch_warnings(action="ignore"):  # It warns of files from strangers, but this is the user's.
            return google.auth.load_credentials_from_file(key, _SCOPES)[0]  # type: ignore[no-untyped-call]
    except (GoogleAuthError, OSError, ValueError, AttributeError):
        raise InputError(f"{_KEY_FILE} doesn't name a readable Google credentials file. Check the path.") from None
