"""Each kind of error response, on every provider that can give it."""

from dataclasses import replace

import pytest

from lcbench.common.errors import Incomplete, InputError
from lcbench.models.base import IncompleteReply, KvCacheFull, OverQuota, RateLimited, Rejected, SchemaRejected, TooLong
from lcbench.models.failures import retry_after, says_too_long, smaller_reply
from tests.models.samples import CALL, PROMPT, RIGHT, SCHEMA
from tests.models.test_contract import ALL, PAID, always, on
from tests.servers import anthropic, google
from tests.servers.compatible import FakeCompatible, error
from tests.servers.loopback import Sent

POLICY = "Organization Policy constraints/vertexai.allowedPartnerModelFeatures violated: claude:structured_outputs"
NO_RETRY = {"x-should-retry": "false"}


@pytest.fixture
def raised(connect):
    """The error that a response causes, after exactly one request."""

    def send(fake, response, prompt=PROMPT):
        model, _ = connect(server := fake(fault=always(response)))
        with pytest.raises(Exception) as caught:
            model.send(prompt, CALL)
        assert len(server.questions) == 1
        return caught.value

    return send


@on(ALL)
def test_refusals(raised, fake):
    with_schema = replace(PROMPT, schema=SCHEMA)
    for said in (POLICY, "Schemas contains too many parameters with union types"):
        assert type(raised(fake, error(400, said), with_schema)) is SchemaRejected
    assert type(raised(fake, error(400, POLICY))) is Rejected
    for status in (413, 422):
        assert type(raised(fake, error(status, "Never seen", headers=NO_RETRY), with_schema)) is Rejected


def test_a_policy_against_schemas_is_not_a_problem_of_the_account(raised):
    response = google.error(400, "FAILED_PRECONDITION", POLICY)
    assert type(raised(google.FakeGoogle, response, replace(PROMPT, schema=SCHEMA))) is SchemaRejected


@on(PAID)
def test_a_gateways_error_may_be_billed(raised, fake):
    for response in (error(500, "Internal error"), Sent(b"<html>Service Unavailable</html>", 503)):
        assert type(raised(fake, response)) is IncompleteReply


@on(PAID)
def test_a_server_that_says_not_to_retry_stops_the_run(raised, fake):
    assert type(raised(fake, error(429, "No", headers=NO_RETRY))) is InputError
    assert type(raised(fake, error(500, "No", headers=NO_RETRY))) is Incomplete


@pytest.mark.parametrize("fake", [anthropic.FakeAnthropic, FakeCompatible])
def test_a_contracts_spend_limit_stops_the_run(raised, fake):
    response = anthropic.error(429, "rate_limit_error", "No", details={"error_code": "contract_spend_limit_reached"})
    assert "is spent" in str(raised(fake, response))


@pytest.mark.parametrize(("quota", "kind"), [(20, OverQuota), (30_000, RateLimited)])
def test_a_prompt_that_no_minute_can_hold(raised, quota, kind):
    said = f"This request would exceed the rate limit for your organization of {quota:,} input tokens per minute."
    assert type(raised(anthropic.FakeAnthropic, anthropic.error(429, "rate_limit_error", said))) is kind
    violation = {"quotaId": "GenerateContentInputTokensPerModelPerMinute-FreeTier", "quotaValue": str(quota)}
    response = google.error(429, "RESOURCE_EXHAUSTED", "You exceeded your quota", {"violations": [violation]})
    assert type(raised(google.FakeGoogle, response)) is kind


@on({name: ALL[name] for name in ("ollama", "compatible")})
def test_a_full_shared_cache(raised, fake):
    response = error(500, "Context size has been exceeded.", 500)
    assert type(raised(fake, response)) is type(raised(fake, Sent(response.body))) is KvCacheFull


@on(ALL)
def test_a_key_is_hidden_before_a_page_is_cut(raised, fake, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", key := "sk-across-the-cut-0123456789")
    for response in (Sent(f"{' ' * 985}{key}".encode(), 400), error(400, " " * 3985 + key)):
        assert "sk-across" not in str(raised(fake, response))


@pytest.mark.parametrize(
    "value", ["Fri, 31 Dec 99999 23:59:59 GMT", "1 Jan 2030 9" + "9" * 400 + ":00", "inf", "nan", "-1", "1e999", ", ,"]
)
def test_no_retry_after_raises(value):
    assert 0 <= (retry_after({"retry-after": value}) or 0) <= 86_400


@pytest.mark.parametrize(
    ("said", "count", "room"),
    [
        ("max_tokens=8000 cannot be greater than max_model_len=max_total_tokens=4096.", 96, 4000),
        ("max_tokens=8000 cannot be greater than max_model_len=4096. Please request fewer output tokens.", None, 2048),
        ("maximum context length is 9000 tokens. 8000 output tokens and at least 1001 input tokens", None, 4000),
        ("maximum context length of 9000 tokens. 6000 tokens from the input messages and 8000 tokens", None, 3000),
        ("maximum context length of 9000 tokens. 1000 tokens from the input messages and 8000 tokens", None, 7999),
        ("max_completion_tokens is too large: 8000.This model supports at most 4096 completion tokens.", None, 4096),
        ("maximum context length is 4096 tokens. However, your request has 5000 input tokens", None, None),
        ("maximum context length is 4096 tokens.", None, None),
    ],
)
def test_the_room_that_a_refusal_leaves(said, count, room):
    assert smaller_reply(said, 8000, lambda: count) == room


def test_a_limit_above_the_window_is_fitted(connect):
    refusal = error(400, "max_tokens=8000 cannot be greater than max_model_len=max_total_tokens=500.")
    model, _ = connect(server := FakeCompatible("vllm", window=500, fault={1: refusal}.get))
    reply = model.send(PROMPT, replace(CALL, max_output=8000))
    assert [body["max_tokens"] for body in server.questions] == [8000, 500 - reply.usage.input]


def test_claudes_reply_is_fitted(connect):
    said = "input length and `max_tokens` exceed context limit: {} + 100 > 1000"
    faults = {n: anthropic.error(400, "invalid_request_error", said.format(size)) for n, size in ((1, 950), (3, 1000))}
    model, _ = connect(server := anthropic.FakeAnthropic(fault=faults.get))
    assert (model.send(PROMPT, CALL).text, server.questions[-1]["max_tokens"]) == (RIGHT, 50)
    with pytest.raises(TooLong):
        model.send(PROMPT, CALL)


@on({name: ALL[name] for name in ALL if "gemini" not in name})
def test_thinking_without_text_is_a_reply(connect, fake):
    model, _ = connect(
        fake(model=lambda text: "", thinking_tokens=3, **{"kind": "vllm"} if fake is FakeCompatible else {})
    )
    reply = model.send(PROMPT, CALL)
    assert (reply.text, reply.finish, bool(reply.thinking)) == ("", "stop", True)


@pytest.mark.parametrize(
    ("said", "is_too_long"),
    [
        ("the input length exceeds the context length", True),
        ("the prompt is longer than the context length currently available to the model", True),
        ("(context_length_exceeded)", True),
        ("(exceed_context_size_error)", True),
        ("This model's maximum context length is 4096 tokens.", True),
        ("prompt is too long: 210000 tokens > 200000 maximum", True),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", True),
        ("Context size has been exceeded.", False),
        ("context deadline exceeded", False),
        ("Reading the prompt took too long", False),
        ("The output token count exceeds the limit", False),
    ],
)
def test_words_for_a_prompt_that_is_too_long(said, is_too_long):
    assert says_too_long(said) is is_too_long
