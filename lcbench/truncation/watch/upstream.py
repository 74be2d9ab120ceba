"""Where requests are forwarded. That is fixed at the start, and nothing in a request can change it."""

import base64
import ipaddress
import re
import socket
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from yarl import URL

from lcbench.errors import InputError
from lcbench.models.base import ModelOptions
from lcbench.models.compatible.endpoint import openai_route
from lcbench.models.ollama import ollama_route
from lcbench.models.route import Route, setting
from lcbench.redaction import hide_credentials_of


@dataclass(frozen=True)
class Upstreams:
    ollama: Route
    openai: Route  # it gets the paths under /v1

    @classmethod
    def find(cls, given: str | None) -> Self:
        hide_credentials_of(given or "")
        try:
            route = ollama_route(ModelOptions(url=given))
        except InputError as error:
            raise InputError(str(error).replace("url=", "--upstream")) from None
        if not given:
            found = cls.of_ollama(route)
            return replace(found, openai=openai_route(ModelOptions())) if setting("OPENAI_BASE_URL") else found
        found = cls.of_ollama(route := replace(route, url_name="--upstream"))
        # An address that names a version, as /v1beta/openai does, is already the base of the OpenAI-style routes.
        return replace(found, openai=route) if re.search(r"/v\d", route.url.path) else found

    @classmethod
    def of_variables(cls) -> dict[str, Self]:
        """The one server that each variable means to an application. An unset OPENAI_BASE_URL is left alone."""
        found = {"OLLAMA_HOST": cls.of_ollama(ollama_route(ModelOptions()))}
        if setting("OPENAI_BASE_URL"):
            route = openai_route(ModelOptions())
            found["OPENAI_BASE_URL"] = cls(without_v1(route), route)
        return found

    @classmethod
    def of_ollama(cls, route: Route) -> Self:
        route = without_v1(route)
        return cls(route, replace(route, url=route.url.copy_with(path=f"{route.url.path.rstrip('/')}/v1")))

    def resolve(self, target: str) -> tuple[Route, URL]:
        """`target` is a request's path and query, and starts with a slash."""
        if target.startswith("/v1/"):
            return self.openai, url_of(self.openai, target.removeprefix("/v1"))
        return self.ollama, url_of(self.ollama, target)

    def refuse_loop(self, port: int) -> None:
        for route in (self.ollama, self.openai):
            if url_of(route, "/").port == port and _is_this_machine(route.url.host):
                raise InputError(
                    f"{route.url_name} is {route.address}, which is the port of watch itself. "
                    "Give the real server as --upstream, or choose another --port."
                )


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
