"""`url=` and `key_env=` on every provider: where requests go, and which credentials go with them."""

from contextlib import suppress

import pytest

from lcbench.common.errors import InputError
from lcbench.models.base import ModelOptions, ServerInfo, Unreachable
from lcbench.models.hosted import claude_service, gemini_service
from lcbench.models.ollama import ollama_route
from lcbench.models.registry import open_model
from tests.models.samples import CALL, PROMPT, RIGHT
from tests.models.test_contract import ALL, PAID, on

SECRET = "only-for-the-environment"


@pytest.fixture
def servers(serve, monkeypatch):
    """The environment's server and another of its kind, with the key that both take."""

    def start(fake):
        own, other = serve(fake()), serve(fake())
        for name, value in own.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("OLLAMA_API_KEY", SECRET)
        monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"X-Gateway: {SECRET}")
        return own, other, next((value for name, value in own.env.items() if name.endswith(("KEY", "TOKEN"))), SECRET)

    return start


def url_of(server):
    return next(value for value in server.env.values() if value.startswith(server.url))


def ask(server, **options):
    with open_model(server.name, ModelOptions(**options)) as model:
        info = model.describe()
        assert model.send(PROMPT, CALL).text == RIGHT
    return info


@on(ALL)
def test_another_server_gets_nothing_from_the_environment(servers, fake):
    own, other, key = servers(fake)
    with suppress(InputError):
        ask(other, url=url_of(other))
    assert other.seen and not own.seen
    assert key not in str(other.seen) and SECRET not in str(other.seen)


@on(ALL)
def test_the_environments_address_gets_its_key_in_any_spelling(servers, fake):
    own, _, key = servers(fake)
    info = ask(own, url=url_of(own).replace("127.0.0.1", "localhost") + "/")
    assert all(key in str(seen.headers) for seen in own.seen)
    assert info == ask(own)


@on(ALL)
def test_key_env_sends_its_value_and_the_address_tells_servers_apart(servers, fake, monkeypatch):
    own, other, key = servers(fake)
    monkeypatch.setenv("SECOND", key)
    info = ask(other, url=url_of(other), key_env="SECOND")
    assert all(key in str(seen.headers) and "x-gateway" not in seen.headers for seen in other.seen)
    assert other.url in info.address and own.url in ask(own).address


@on(PAID)
def test_a_refused_key_names_the_trait(servers, fake, monkeypatch):
    _, other, _ = servers(fake)
    monkeypatch.setenv("SECOND", "wrong")
    for key_env in (None, "SECOND"):
        with pytest.raises(InputError, match=f"key_env={key_env or ''}"):
            ask(other, url=url_of(other), key_env=key_env)


@on(ALL)
def test_a_bad_url_names_the_trait(servers, fake):
    _, other, _ = servers(fake)
    other.stop()
    with pytest.raises(Unreachable, match="url="):
        ask(other, url=url_of(other))
    with pytest.raises(InputError, match="url= is not an address"):
        ask(other, url="ftp://127.0.0.1")


@pytest.mark.parametrize(
    ("find", "variable", "key", "url"),
    [
        (ollama_route, "OLLAMA_HOST", "OLLAMA_API_KEY", "https://ollama.com"),
        (ollama_route, "OLLAMA_HOST", "OLLAMA_API_KEY", "ollama.com"),
        (ollama_route, "OLLAMA_HOST", "OLLAMA_API_KEY", "localhost"),
        (lambda o: claude_service(o).route, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "https://api.anthropic.com"),
    ],
)
def test_the_vendor_gets_the_key_only_if_no_address_is_set(monkeypatch, find, variable, key, url):
    """No client is made here, so nothing is contacted."""
    monkeypatch.setenv(key, SECRET)
    assert not find(ModelOptions(url=url)).key
    monkeypatch.delenv(variable)
    assert find(ModelOptions(url=url)).key == SECRET


def test_addresses_of_earlier_runs_compare_equal(monkeypatch):
    monkeypatch.delenv("GOOGLE_VERTEX_BASE_URL")
    monkeypatch.setenv("GOOGLE_GENAI_USE_ENTERPRISE", "true")
    assert gemini_service(ModelOptions()).address == "Vertex AI, global"
    stored = ServerInfo("openai", "m", address="http://localhost:8080/v1")
    assert stored.identity()["address"] == "http://127.0.0.1:8080/v1"


@pytest.mark.parametrize(
    ("written", "address", "gets_key"),
    [
        ("ollama.com", "https://ollama.com", True),
        ("Ollama.com:443/", "https://ollama.com", True),
        ("https://ollama.com:443", "https://ollama.com", True),
        ("ollama.com:11434", "http://ollama.com:11434", False),
        ("ollama.com.example.org", "http://ollama.com.example.org:11434", False),
        ("gpu-box", "http://gpu-box:11434", False),
        ("192.168.1.5:8080/ollama", "http://192.168.1.5:8080/ollama", False),
        ("fd00::5", "http://[fd00::5]:11434", False),
        ("http://gpu-box", "http://gpu-box", True),
        ("https://gpu-box/ollama", "https://gpu-box/ollama", True),
        ("0.0.0.0", "http://127.0.0.1:11434", True),
        ("https://0.0.0.0:4321", "https://127.0.0.1:4321", True),
        (":1234", "http://127.0.0.1:1234", True),
        (":66000", "http://127.0.0.1:11434", True),
        ("::", "http://[::1]:11434", True),
        ("[::]", "http://[::1]:11434", True),
        ("[::]:1234", "http://[::1]:1234", True),
        ("::1", "http://[::1]:11434", True),
        ("http://0:0:0:0:0:0:0:1", "http://[::1]", True),
        (" localhost ", "http://127.0.0.1:11434", True),
    ],
)
def test_an_address_is_read_as_ollama_reads_it(monkeypatch, written, address, gets_key):
    """No client is made here, so nothing is contacted."""
    monkeypatch.setenv("OLLAMA_API_KEY", SECRET)
    elsewhere = ollama_route(ModelOptions(url=written))
    assert (elsewhere.address, elsewhere.key) == (address, "")
    for quote in ("", "'", '"'):
        monkeypatch.setenv("OLLAMA_HOST", f" {quote}{written}{quote} ")
        for route in (ollama_route(ModelOptions()), ollama_route(ModelOptions(url=written))):
            assert (route.address, route.key) == (address, SECRET * gets_key)
            assert route.url.host not in ("0.0.0.0", "::")


@pytest.mark.parametrize(("url", "key_env"), [("gpu-box", "SECOND"), ("me:hunter2@gpu-box", None)])
def test_credentials_for_another_machine_need_a_written_scheme(monkeypatch, url, key_env):
    monkeypatch.setenv("SECOND", SECRET)
    with pytest.raises(InputError, match="url= names no scheme"):
        ollama_route(ModelOptions(url=url, key_env=key_env))
    route = ollama_route(ModelOptions(url=f"http://{url}", key_env=key_env))
    assert route.key or route.url.userinfo
