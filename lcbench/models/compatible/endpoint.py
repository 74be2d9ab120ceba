"""Where an OpenAI-compatible server is, and what its address says about who pays."""

import ipaddress
import os
import re
from typing import Any
from urllib.parse import quote

import httpx

from lcbench.errors import InputError
from lcbench.models.base import Broken, NoCredentials
from lcbench.models.http import JsonServer, Response, public_address

OPENAI_URL = "https://api.openai.com/v1"
_PRIVATE_NAME = re.compile(r"^[^.]+$|\.(localhost|local|lan|internal|svc|home\.arpa)$")


class Endpoint:
    """The server that OPENAI_BASE_URL and OPENAI_API_KEY name, or another one, which is then sent no key."""

    def __init__(self, url: httpx.URL | None = None) -> None:
        key = "" if url else os.environ.get("OPENAI_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("OPENAI_API_KEY holds characters that no key has. Copy the key again.")
        url = url or _base_url(has_key=bool(key))
        self.host = url.host
        self.address = public_address(url)
        self.has_credentials = bool(key or url.userinfo or url.query)
        self._base = url.raw_path.decode().partition("?")[0].rstrip("/")
        self._query = url.query.decode()
        self._server = JsonServer(
            url.copy_with(raw_path=b"/", fragment=None),
            f"No server answers at {self.address}. Start it, or check OPENAI_BASE_URL.",
            {"Authorization": f"Bearer {key}"} if key else None,
        )

    def request(self, path: str, body: object = None, timeout: float = 30) -> Response:
        """A request to the compatible API."""
        return self._server.request(self._target(self._base + path), body, timeout)

    def native(self, path: str, body: object = None, *, model: str | None = None) -> dict[str, Any]:
        """Ask the server's own API, which sits beside /v1. Empty where it has no such route."""
        target = self._target(self._base.removesuffix("/v1") + path, f"model={quote(model)}" if model else "")
        try:
            response = self._server.request(target, body)
        except Broken:  # a web page, or a gateway that hangs up on other routes
            return {}
        return response.body if response.status == 200 else {}

    def is_private(self) -> bool:
        try:
            return not ipaddress.ip_address(self.host).is_global
        except ValueError:
            return bool(_PRIVATE_NAME.search(self.host))

    def price_list(self) -> str | None:
        """The id in genai-prices of the service at this address."""
        if self.is_private():
            return None
        from genai_prices.data import providers

        return next((provider.id for provider in providers if re.match(provider.api_pattern, self.address)), None)

    def close(self) -> None:
        self._server.close()

    def _target(self, path: str, extra: str = "") -> str:
        query = "&".join(filter(None, (self._query, extra)))
        return f"{path}?{query}" if query else path


def _base_url(*, has_key: bool) -> httpx.URL:
    given = os.environ.get("OPENAI_BASE_URL", "").strip().strip("\"'")
    if not (given or has_key):
        raise NoCredentials("Set OPENAI_BASE_URL to your server's address, or OPENAI_API_KEY to use OpenAI.")
    try:
        url = httpx.URL(given or OPENAI_URL)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise InputError("OPENAI_BASE_URL is not an address. Set it like http://127.0.0.1:8080/v1.")
