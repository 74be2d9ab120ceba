"""Where a deployment's requests go, and which key may go with them."""

import ipaddress
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import httpx2

from lcbench.common.errors import InputError
from lcbench.models.base import ModelOptions, normal_address


@dataclass(frozen=True)
class Route:
    url: httpx2.URL
    key: str = field(default="", repr=False)
    url_name: str = "url="  # the setting that messages tell the user to check
    key_name: str = "key_env="
    is_foreign: bool = False  # url= names a server that the environment's credentials were not set for

    @property
    def address(self) -> str:
        return public_address(self.url)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}


def find_route(
    options: ModelOptions, variable: str, default: str, keys: Sequence[str], complete: Callable[[str], str] = str
) -> Route:
    """`variable` holds the environment's address, and `keys` name its key. `complete` fills in a short address."""
    given = setting(variable).strip("\"'").strip() or default
    own = _parse(complete(given))
    url, url_name = (_parse(complete(options.url)), "url=") if options.url else (own, variable)
    if url is None:
        raise InputError(f"{url_name} is not an address. Set it like {default}.")
    is_foreign = own is None or public_address(url) != public_address(own)
    if own and not (is_foreign or url.userinfo or url.query):
        url = own  # The environment's spelling may hold credentials.
    # The scheme is our own guess unless the user wrote one for this server.
    written = (options.url or "") + ("" if is_foreign else given)
    is_exposed = url.scheme == "http" and "://" not in written and not is_loopback(url.host)
    if is_exposed and (options.key_env or url.userinfo or url.query):
        raise InputError(
            f"{url_name} names no scheme, so its credentials would cross the network unencrypted. "
            "Start it with https://, or with http:// if you mean that."
        )
    if options.key_env:
        return Route(url, secret(options.key_env), url_name, f"key_env={options.key_env}", is_foreign)
    if is_foreign:
        return Route(url, is_foreign=True)
    if not keys:
        return Route(url, url_name=url_name)
    key_name = next(filter(setting, keys), keys[0])
    if is_exposed:
        return Route(url, "", url_name, f"{key_name}, which is sent only if {url_name} starts with https:// or http://")
    return Route(url, secret(key_name), url_name, key_name)


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def public_address(url: httpx2.URL) -> str:
    """The address without the parts that may hold credentials."""
    return normal_address(str(url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/"))


def setting(name: str) -> str:
    return os.environ.get(name, "").strip()


def secret(name: str) -> str:
    # GOOGLE_APPLICATION_CREDENTIALS holds a path, which may have any character.
    if not (re.fullmatch(r"[ -~]*", setting(name)) or name == "GOOGLE_APPLICATION_CREDENTIALS"):
        raise InputError(f"{name} holds characters that no key has. Copy the key again.")
    return setting(name)


def _parse(text: str) -> httpx2.URL | None:
    with suppress(httpx2.InvalidURL, UnicodeError):
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    return None
