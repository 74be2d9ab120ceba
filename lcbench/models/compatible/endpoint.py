"""Where an OpenAI-compatible server is, and what its address says about who pays."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from lcbench.models.base import Broken, ModelOptions, NoCredentials, ServerInfo
from lcbench.models.http import Gather, JsonServer, Response
from lcbench.models.route import Route, find_route
from lcbench.models.sellers import seller_of

OPENAI_URL = "https://api.openai.com/v1"
_PRIVATE_NAME = re.compile(r"^[^.]+$|\.(localhost|local|lan|internal|svc|home\.arpa)$")


def openai_route(options: ModelOptions) -> Route:
    return find_route(options, "OPENAI_BASE_URL", OPENAI_URL, ["OPENAI_API_KEY"])


def known_at(route: Route, name: str) -> ServerInfo:
    """What follows from the address alone."""
    try:
        is_private = not ipaddress.ip_address(route.url.host).is_global
    except ValueError:
        is_private = bool(_PRIVATE_NAME.search(route.url.host))
    if is_private:
        return ServerInfo("openai", name, "unknown", address=route.address)
    from genai_prices.data import providers

    price_list = next((provider.id for provider in providers if re.match(provider.api_pattern, route.address)), None)
    return ServerInfo("openai", name, "metered", price_list, route.address)


def behind_gateway(known: ServerInfo) -> ServerInfo:
    """A gateway on the user's own network pays the seller of a model that it can't run itself."""
    seller = seller_of(known.model) if known.billing == "unknown" else None
    return replace(known, billing="metered", price_list=seller.price_list) if seller else known


class Endpoint:
    def __init__(self, route: Route) -> None:
        if route.address == OPENAI_URL and not route.key:
            raise NoCredentials(f"Set {route.url_name} to your server's address, or {route.key_name} to use OpenAI.")
        url = route.url
        self.route, self.host, self.address = route, url.host, route.address
        self.has_credentials = bool(route.key or url.userinfo or url.query)
        self._base = url.raw_path.decode().partition("?")[0].rstrip("/")
        self._query = url.query.decode()
        self._server = JsonServer(
            url.copy_with(raw_path=b"/", fragment=None),
            f"No server answers at {self.address}. Start it, or check {route.url_name}.",
            route.headers,
        )

    def request(self, path: str, body: object = None, timeout: float = 30, gather: Gather | None = None) -> Response:
        """A request to the compatible API."""
        response = self._server.request(self._target(self._base + path), body, timeout, gather)
        # LiteLLM reports the cost of a reply that isn't streamed in a header.
        if isinstance(usage := response.body.get("usage"), dict):
            with suppress(KeyError, ValueError):
                usage.setdefault("cost", float(response.headers["x-litellm-response-cost"]))
        return response

    def native(self, path: str, body: object = None, *, model: str | None = None) -> dict[str, Any]:
        """Ask the server's own API, which sits beside /v1. Empty where it has no such route."""
        target = self._target(self._base.removesuffix("/v1") + path, f"model={quote(model)}" if model else "")
        try:
            response = self._server.request(target, body)
        except Broken:  # a web page, or a gateway that hangs up on other routes
            return {}
        return response.body if response.status == 200 else {}

    def close(self) -> None:
        self._server.close()

    def _target(self, path: str, extra: str = "") -> str:
        query = "&".join(filter(None, (self._query, extra)))
        return f"{path}?{query}" if query else path
