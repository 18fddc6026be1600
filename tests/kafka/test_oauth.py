"""Getting and keeping access tokens."""

import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_perc.errors import UserError
from stream_perc.kafka import oauth
from stream_perc.kafka.http import Unreachable
from stream_perc.kafka.oauth import ClientCredentials
from tests.kafka.helpers import until
from tests.kafka.token_endpoint import SECRET, TokenEndpoint
from tests.kafka_broker import USER, self_signed


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setattr(oauth, "_RETRY_SECONDS", 0.05)
    with TokenEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def tokens(endpoint):
    return ClientCredentials(endpoint.url, USER, SECRET, "read write")


@pytest.fixture
def skip_ahead(monkeypatch):
    def skip(seconds):
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + seconds)

    return skip


def test_all_threads_share_one_token_until_it_is_old(endpoint, tokens, skip_ahead):
    endpoint.delay = 0.05
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: tokens.token(), range(50))) == set(endpoint.tokens)
    assert [request.form for request in endpoint.requests] == [
        "grant_type=client_credentials&scope=read+write"
    ]
    skip_ahead(3000)
    until(lambda: tokens.token() != endpoint.tokens[0])
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize("answer", [(503, b""), (429, b""), (404, b""), (200, b"<html>")])
def test_through_an_outage_the_token_is_used_until_just_before_it_expires(
    endpoint, tokens, skip_ahead, caplog, answer
):
    first, endpoint.override = tokens.token(), answer
    skip_ahead(3000)
    until(lambda: tokens.token() == first and len(endpoint.requests) > 3)
    assert caplog.text.count("the last token is used") == 1
    skip_ahead(590)
    with pytest.raises(Unreachable, match=f"status {answer[0]}"):
        tokens.token()
    endpoint.override = None
    skip_ahead(1)
    assert tokens.token() == endpoint.tokens[1]


def test_a_slow_endpoint_holds_up_nobody_for_long(endpoint, tokens, skip_ahead, monkeypatch):
    monkeypatch.setattr(oauth, "_WAIT_WITHOUT", 0.1)
    endpoint.delay = 0.5
    with pytest.raises(Unreachable, match="has not answered yet"):
        tokens.token()
    monkeypatch.setattr(oauth, "_WAIT_WITHOUT", 5)
    first, endpoint.delay = tokens.token(), 2
    skip_ahead(3000)
    assert (tokens.token(), endpoint.tokens) == (first, [first])


def test_a_refusal_gives_the_cause_and_no_secret(endpoint):
    wrong = SECRET[::-1]
    tokens = ClientCredentials(endpoint.url, USER, wrong)
    with pytest.raises(
        UserError, match=r"refused the client 'perc' \(invalid_client Unknown: perc:"
    ) as raised:
        tokens.token()
    assert wrong not in repr(tokens) + "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(endpoint, tokens, status):
    with TokenEndpoint() as other:
        endpoint.override = status, b"", ("Location", other.url)
        with pytest.raises(UserError, match="a redirect"):
            tokens.token()
    assert other.requests == []


@pytest.mark.parametrize(
    "answer", [(404, b""), (200, {"access_token": "a\x01b=c"}), (200, b"[" * 10**5)], ids=range(3)
)
def test_a_url_that_gives_no_token_is_named(endpoint, tokens, answer):
    endpoint.override = answer
    with pytest.raises(UserError, match=r"no access token.*--sasl-oauthbearer-token-endpoint-url"):
        tokens.token()


@pytest.mark.parametrize("lifetime", [{}, {"expires_in": "3599"}])
def test_the_lifetime_may_be_text_or_absent(endpoint, tokens, lifetime):
    endpoint.override = 200, {"access_token": "abc", **lifetime}
    assert (tokens.token(), tokens.token(), len(endpoint.requests)) == ("abc", "abc", 1)


def test_a_private_authority_is_trusted_only_when_named(tmp_path):
    identity = self_signed(tmp_path, "endpoint")
    with TokenEndpoint(identity) as endpoint:
        with pytest.raises(UserError, match=r"cannot be trusted.*--sasl-oauthbearer-cafile"):
            ClientCredentials(endpoint.url, USER, SECRET).token()
        assert ClientCredentials(endpoint.url, USER, SECRET, cafile=identity[0]).token() == endpoint.tokens[0]
