"""Keeps credentials out of messages and run folders, even when a server repeats them back."""

import base64
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import takewhile
from operator import eq
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"(API_KEY|AUTH_TOKEN|ACCESS_TOKEN|HF_TOKEN)$")
_ADDRESS_NAME = re.compile(r"(BASE_URL|OLLAMA_HOST|_PROXY)$", re.I)
_USER_INFO = re.compile(r'(?<=://)[^/\s"]{1,500}@')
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


def redact(text: str, more_secrets: Iterable[str] = ()) -> str:
    if len(text) < _SHORTEST:
        return text
    for secret in sorted({*_secrets(), *_from_the_command, *more_secrets}, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = _hide(secret, text)
    return _USER_INFO.sub("", text)


def _hide(secret: str, text: str) -> str:
    """A server, or the limit on a reply, may have cut the secret short. Its start is hidden too."""
    first, *others = text.replace(secret, "[hidden]").split(secret[:_TELLING_START])
    rest = secret[_TELLING_START:]
    return "[hidden]".join([first, *(part[sum(takewhile(bool, map(eq, rest, part))) :] for part in others)])


@cache
def _may_hold_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) or name.endswith("CUSTOM_HEADERS") or _ADDRESS_NAME.search(name))


def _secrets() -> Iterator[str]:
    """This runs for every reply, so only the few variables that matter are read."""
    for name in filter(_may_hold_a_secret, os.environ):
        value = os.environ.get(name, "")
        if _SECRET_NAME.search(name):
            yield value.strip()
        elif name.endswith("CUSTOM_HEADERS"):
            for line in value.splitlines():
                yield from (line.partition(":")[2].strip(), line.rpartition(" ")[2])
        else:
            yield from _credentials(value)


def _credentials(url: str) -> Iterator[str]:
    user_info = url.split("://")[-1].rpartition("@")[0]
    for secret in (user_info, user_info.partition(":")[2], *re.findall(r"[?&][^=&]*=([^&]*)", url)):
        yield from (secret, unquote(secret))
    yield base64.b64encode(unquote(user_info).encode(errors="replace")).decode()
