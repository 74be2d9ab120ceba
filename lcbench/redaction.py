"""Keeps credentials out of messages and run folders, even when a server repeats them back."""

import base64
import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"(API_KEY|AUTH_TOKEN|ACCESS_TOKEN|HF_TOKEN)$")
_ADDRESS_NAME = re.compile(r"(BASE_URL|OLLAMA_HOST|_PROXY)$", re.I)
_USER_INFO = re.compile(r"(?<=://)[^/\s]{1,500}@")
# Servers that need no key are given words such as "none", which must stay readable elsewhere.
_SHORTEST = 7


def redact(text: str) -> str:
    if len(text) < _SHORTEST:
        return text
    for secret in sorted(_secrets(), key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "[hidden]")
    return _USER_INFO.sub("", text)


def _secrets() -> Iterator[str]:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            yield value.strip()
        elif _ADDRESS_NAME.search(name):
            user_info = value.split("://")[-1].rpartition("@")[0]
            in_query = re.findall(r"[?&][^=&]*=([^&]*)", value)
            for secret in (user_info, user_info.partition(":")[2], *in_query):
                yield from (secret, unquote(secret))
            yield base64.b64encode(unquote(user_info).encode(errors="replace")).decode()
