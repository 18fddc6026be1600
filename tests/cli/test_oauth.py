"""OAUTHBEARER on a real broker, which has each connection authenticate again every two seconds."""

import contextlib
import logging
import time

import pytest
from kafka.net.sasl.oauth import SaslMechanismOAuth

from stream_perc.cli.option_sources import gather
from stream_perc.cli.options import KAFKA
from stream_perc.cli.settings import kafka_settings
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.interface import Refused
from stream_perc.kafka.wire.options import connection_options
from tests.cli.test_kafka import MODEL, running, status_once
from tests.kafka.token_endpoint import SECRET, TokenEndpoint
from tests.kafka_broker import USER
from tests.service import harness


@pytest.fixture
def endpoint(secure_broker, monkeypatch):
    """The environment holds the settings for it, and for a port that takes only OAuth."""
    with TokenEndpoint() as endpoint:
        variables = {
            "BOOTSTRAP": secure_broker.only_oauth,
            "SECURITY_PROTOCOL": "SASL_PLAINTEXT",
            "SASL_MECHANISM": "OAUTHBEARER",
            "SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL": endpoint.url,
            "SASL_OAUTHBEARER_CLIENT_ID": USER,
            "SASL_OAUTHBEARER_CLIENT_SECRET": SECRET,
            "SASL_OAUTHBEARER_EXTENSIONS": "logicalCluster=lkc-1,identityPoolId=pool-2",
        }
        for name, value in variables.items():
            monkeypatch.setenv(f"STREAM_PERC_{name}", value)
        yield endpoint


@contextlib.contextmanager
def service_on(topic, secure_broker, **typed):
    """A stage that needs no token, and a service that does."""
    with (
        contextlib.closing(KafkaBroker(secure_broker.plaintext)) as plain,
        contextlib.closing(KafkaBroker(kafka_settings(gather(KAFKA, typed)))) as log,
    ):
        stage = harness.Stage(plain, topic)
        stage.send(harness.events(20))
        with stage.service(broker=log) as service:
            stage.drain(service)
            yield stage, service


def test_every_command_logs_in_with_one_token(cli, events, endpoint):
    assert cli("feed", "events.jsonl", "--topic", "oauth").status == 0
    with running("run", "--topic", "oauth", *MODEL) as (process, address):
        status_once(cli, process, address, lambda report: report["events"] == len(events))
    assert cli("save", "saved", "--topic", "oauth").status == 0
    assert cli("reset", "--yes", "--topic", "oauth").status == 0
    assert len(endpoint.tokens) == 4


def test_the_extensions_go_with_the_token(endpoint):
    options = connection_options(kafka_settings(gather(KAFKA, {})))
    fields = SaslMechanismOAuth(**options).auth_bytes().decode().split("\x01")
    assert fields[1:4] == [
        f"auth=Bearer {endpoint.tokens[0]}",
        "logicalCluster=lkc-1",
        "identityPoolId=pool-2",
    ]


def test_the_stream_outlasts_its_tokens_and_an_outage_of_the_endpoint(endpoint, secure_broker, caplog):
    caplog.set_level(logging.DEBUG)
    endpoint.lifetime, tls = 5, secure_broker.sasl
    typed = {"bootstrap": tls.bootstrap, "security_protocol": "SASL_SSL", "ssl_cafile": tls.ssl_cafile}
    with service_on("expiry", secure_broker, **typed) as (stage, service):
        recoveries, end = service.status()["recoveries"], time.monotonic() + endpoint.lifetime + 1
        while time.monotonic() < end:
            stage.send(harness.events(20))
            stage.drain(service)
            assert service.ready()
        # The idle writer's sessions expire unnoticed.
        time.sleep(2.5)
        stage.send(harness.events(20))
        stage.drain(service)
        assert service.status()["recoveries"] == recoveries

        endpoint.override = 503, b""
        service.until(lambda: "token endpoint" in (service.status()["problem"] or ""))
        stage.send(harness.events(20))
        endpoint.override = None
        stage.drain(service)
        service.until(service.ready)
        stage.assert_undisturbed(service.report())
    assert not any(secret in caplog.text for secret in (SECRET, *endpoint.tokens))


def test_a_client_that_is_revoked_ends_the_service(endpoint, secure_broker):
    endpoint.lifetime = 4
    with pytest.raises(Refused, match="invalid_client"), service_on("revoked", secure_broker) as (_, service):
        endpoint.override = 401, {"error": "invalid_client"}
        service.until(lambda: False)


def test_each_refusal_is_named_and_shows_no_secret(cli, events, endpoint, monkeypatch):
    feed = "feed", "events.jsonl", "--topic", "refused"
    refusal = cli(*feed, "--sasl-oauthbearer-scope", "other").refusal
    assert "refused the OAuth token of client 'perc'" in refusal and "insufficient_scope" in refusal
    assert endpoint.tokens[0] not in refusal
    monkeypatch.setenv("STREAM_PERC_SASL_OAUTHBEARER_CLIENT_SECRET", "hunter2")
    refusal = cli(*feed).refusal
    assert "refused the client 'perc' (invalid_client" in refusal
    assert "hunter2" not in refusal + repr(kafka_settings(gather(KAFKA, {})))
