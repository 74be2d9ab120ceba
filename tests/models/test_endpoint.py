"""What OPENAI_BASE_URL says by itself. Nothing here opens a connection."""

import pytest

from lcbench.common.errors import InputError
from lcbench.models.base import ModelOptions, NoCredentials
from lcbench.models.compatible.endpoint import Endpoint, known_at, openai_route
from tests.servers.compatible import KEY


@pytest.mark.parametrize(
    ("address", "private", "price_list"),
    [
        ("", False, "openai"),
        ("https://api.groq.com/openai/v1", False, "groq"),
        ("https://llm.example.com/v1", False, None),
        ("http://192.168.1.20:8000/v1", True, None),
        ("http://[::1]:8000/v1", True, None),
        ("http://gpu-box:8000/v1", True, None),
    ],
)
def test_what_an_address_says_without_being_contacted(monkeypatch, address, private, price_list):
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    info = known_at(openai_route(ModelOptions()), "model")
    assert (info.billing, info.price_list) == ("unknown" if private else "metered", price_list)


def test_neither_an_address_nor_a_key(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(NoCredentials, match=r"OPENAI_BASE_URL.*OPENAI_API_KEY"):
        Endpoint(openai_route(ModelOptions()))


@pytest.mark.parametrize("address", ["localhost:8080", "http://", "http://host:port/v1", "http://host:99999"])
def test_a_malformed_address(monkeypatch, address):
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    with pytest.raises(InputError, match="not an address"):
        Endpoint(openai_route(ModelOptions()))
