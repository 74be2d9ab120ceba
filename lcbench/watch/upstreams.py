"""The real servers to which an application's requests are passed on."""

import base64
import ipaddress
import re
import socket
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from yarl import URL

from lcbench.common.errors import InputError
from lcbench.common.redaction import hide_credentials_of
from lcbench.models.base import ModelOptions
from lcbench.models.compatible.endpoint import openai_route
from lcbench.models.ollama import ollama_route
from lcbench.models.route import Route, find_route, setting

ANTHROPIC, LITELLM = "ANTHROPIC_BASE_URL", "OLLAMA_API_BASE"
LITELLM_DEFAULT = "http://127.0.0.1:11434"


@dataclass(frozen=True)
class Upstreams:
    """Where requests are forwarded. That is fixed at the start, and nothing in a request can change it."""

    ollama: Route
    openai: Route  # it gets the paths under /v1
    anthropic: Route | None = None  # it gets /v1/messages, where that has a server of its own

    @classmethod
    def find(cls, given: str | None) -> Self:
        hide_credentials_of(given or "")
        try:
            route = ollama_route(ModelOptions(url=given))
        except InputError as error:
            raise InputError(str(error).replace("url=", "--upstream")) from None
        if not given:
            meant = {name: one.openai for name, one in cls.of_variables().items()}
            return cls(without_v1(route), meant.get("OPENAI_BASE_URL", meant["OLLAMA_HOST"]), meant.get(ANTHROPIC))
        found = cls.of_ollama(route := replace(route, url_name="--upstream"))
        # An address that names a version, as /v1beta/openai does, is already the base of the OpenAI-style routes.
        return replace(found, openai=route) if re.search(r"/v\d", route.url.path) else found

    @classmethod
    def of_variables(cls) -> dict[str, Self]:
        """The one server that each variable means to an application. An unset one is left alone if that is in doubt."""
        found = {"OLLAMA_HOST": (ollama := cls.of_ollama(ollama_route(ModelOptions())))}
        if setting("OPENAI_BASE_URL"):
            route = openai_route(ModelOptions())
            found["OPENAI_BASE_URL"] = cls(without_v1(route), route)
        if ollama.ollama.address == LITELLM_DEFAULT:
            found[LITELLM] = ollama
        for name in filter(setting, (ANTHROPIC, LITELLM)):
            route = find_route(ModelOptions(), name, LITELLM_DEFAULT, [])
            found[name] = cls(route, _with_v1(route))
        return found

    @classmethod
    def of_ollama(cls, route: Route) -> Self:
        return cls(without_v1(route), _with_v1(without_v1(route)))

    def resolve(self, target: str) -> tuple[Route, URL]:
        """`target` is a request's path and query, and starts with a slash."""
        if target.startswith("/v1/"):
            route = (target.startswith("/v1/messages") and self.anthropic) or self.openai
            return route, url_of(route, target.removeprefix("/v1"))
        return self.ollama, url_of(self.ollama, target)

    def refuse_loop(self, port: int) -> None:
        for route in filter(None, (self.ollama, self.openai, self.anthropic)):
            if url_of(route, "/").port == port and _is_this_machine(route.url.host):
                raise InputError(
                    f"{route.url_name} is {route.address}, which is the port of watch itself. "
                    "Give the real server as --upstream, or choose another --port."
                )


def _with_v1(route: Route) -> Route:
    return replace(route, url=route.url.copy_with(path=f"{route.url.path.rstrip('/')}/v1"))


def without_v1(route: Route) -> Route:
    return replace(route, url=route.url.copy_with(path=route.url.path.rstrip("/").removesuffix("/v1") or "/"))


def url_of(route: Route, target: str) -> URL:
    base, _, query = route.url.raw_path.decode().partition("?")
    if query:
        target += f"{'&' if '?' in target else '?'}{query}"
    return URL(f"{route.url.scheme}://{route.url.netloc.decode()}{base.rstrip('/')}{target}", encoded=True)


def login_of(route: Route) -> dict[str, str]:
    """The name and password in the server's address, which the application no longer sees."""
    login = base64.b64encode(f"{route.url.username}:{route.url.password}".encode()).decode()
    return {"Authorization": f"Basic {login}"} if route.url.userinfo else {}


def _is_this_machine(host: str) -> bool:
    with suppress(OSError, ValueError):
        addresses = [ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(host, None)]
        addresses = [getattr(address, "ipv4_mapped", None) or address for address in addresses]
        return any(address.is_loopback or address.is_unspecified for address in addresses)
    return False
