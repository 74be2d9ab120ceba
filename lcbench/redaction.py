"""Keeps credentials out of messages and run folders, even when a server repeats them back."""

import base64
import os
import re
from collections.abc import Iterator
from itertools import takewhile
from operator import eq
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"(API_KEY|AUTH_TOKEN|ACCESS_TOKEN|HF_TOKEN)$")
_ADDRESS_NAME = re.compile(r"(BASE_URL|OLLAMA_HOST|_PROXY)$", re.I)
_USER_INFO = re.compile(r"(?<=://)[^/\s]{1,500}@")
_URL_TRAIT = re.compile(r"(\burl=(?:\w+://)?)(?:[^/,]*@)?([^?,]*)[^,]*")
# Servers that need no key are given words such as "none", which must stay readable elsewhere.
_SHORTEST = 7
_TELLING_START = 12
_from_the_command: set[str] = set()


def hide_secret(secret: str) -> None:
    _from_the_command.add(secret)


def hide_credentials_of(url: str) -> None:
    _from_the_command.update(_credentials(url))


def without_credentials(deployment: str) -> str:
    """A deployment as it was written, with nothing but the address left in its `url=`."""
    return _URL_TRAIT.sub(r"\1\2", deployment)


def redact(text: str) -> str:
    if len(text) < _SHORTEST:
        return text
    for secret in sorted({*_secrets(), *_from_the_command}, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = _hide(secret, text)
    return _USER_INFO.sub("", text)


def _hide(secret: str, text: str) -> str:
    """A server, or the limit on a reply, may have cut the secret short. Its start is hidden too."""
    first, *others = text.replace(secret, "[hidden]").split(secret[:_TELLING_START])
    rest = secret[_TELLING_START:]
    return "[hidden]".join([first, *(part[sum(takewhile(bool, map(eq, rest, part))) :] for part in others)])


def _secrets() -> Iterator[str]:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            yield value.strip()
        elif name.endswith("CUSTOM_HEADERS"):
            for line in value.splitlines():
                yield from (line.partition(":")[2].strip(), line.rpartition(" ")[2])
        elif _ADDRESS_NAME.search(name):
            yield from _credentials(value)


def _credentials(url: str) -> Iterator[str]:
    user_info = url.split("://")[-1].rpartition("@")[0]
    for secret in (user_info, user_info.partition(":")[2], *re.findall(r"[?&][^=&]*=([^&]*)", url)):
        yield from (secret, unquote(secret))
    yield base64.b64encode(unquote(user_info).encode(errors="replace")).decode()
