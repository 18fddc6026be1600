"""A registry's private authority, client certificate and bearer token, from the options."""

import subprocess
from pathlib import Path

import pytest

from stream_perc.cli.option_sources import gather
from stream_perc.cli.options import REGISTRY
from stream_perc.cli.settings import registry
from stream_perc.errors import UserError
from tests.kafka.registry_server import StandIn
from tests.kafka_broker import self_signed
from tests.programs import program


@pytest.fixture(scope="module")
def identities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    return self_signed(folder, "registry"), self_signed(folder, "client")


def opened(url, **options):
    typed = {f"schema_registry_{name}": value for name, value in options.items()}
    return registry(gather(REGISTRY, {"schema_registry": url, **typed}))


def test_a_private_authority_and_a_client_certificate_with_a_locked_key(identities, monkeypatch):
    identity, (certificate, key) = identities
    lock = ["pkey", "-in", key, "-aes128", "-passout", "pass:hunter2", "-out", "locked.key"]
    subprocess.run([*program("openssl", probe="version"), *lock], check=True)
    files = {"cafile": identity[0], "certfile": certificate, "keyfile": "locked.key"}
    with StandIn(identity, certificate) as server:
        with pytest.raises(UserError, match="the right password"):
            opened(server.url, **files)
        monkeypatch.setenv("STREAM_PERC_SCHEMA_REGISTRY_KEY_PASSWORD", "hunter2")
        assert opened(server.url, **files)(server.register("a", "int")).text == '"int"'


def test_each_wrong_certificate_is_named_and_not_waited_for(identities):
    identity, (certificate, _) = identities
    trusting = {"cafile": identity[0]}
    with StandIn(identity, certificate) as server, StandIn() as plain:
        cases = [
            (server.url, {}, "certificate that cannot be trusted .self.signed"),
            (server.url, {"cafile": certificate}, "certificate that cannot be trusted"),
            (server.url.replace("127.0.0.1", "localhost"), trusting, "Hostname mismatch"),
            (server.url, trusting, "refused this client's TLS certificate, or wants one"),
            (
                server.url,
                trusting | {"certfile": identity[0], "keyfile": identity[1]},
                "refused this client's",
            ),
            (plain.url.replace("http", "https"), trusting, "does not use TLS"),
            (plain.url, trusting, "needs an https URL"),
            (server.url, {"cafile": "absent.pem"}, "absent.pem is not a readable PEM certificate"),
            (server.url, {"keyfile": identity[1]}, "needs --schema-registry-certfile"),
        ]
        for url, files, cause in cases:
            with pytest.raises(UserError, match=cause):
                opened(url, **files)(1)


def test_a_bearer_token_comes_from_the_environment_or_a_file_that_may_change(monkeypatch):
    monkeypatch.setenv("STREAM_PERC_SCHEMA_REGISTRY_TOKEN", "first")
    with StandIn() as server:
        server.authorization = "Bearer first"
        assert opened(server.url)(server.register("a", "int"))
        Path("token").write_text("hunter2\n")
        schemas = opened(server.url, token_file="token")
        with pytest.raises(UserError, match="refused access") as refusal:
            schemas(1)
        assert "hunter2" not in str(refusal.value)
        Path("token").write_text("first\n")
        assert schemas(server.register("b", "long"))


def test_a_token_that_cannot_be_sent_is_refused_at_the_start(monkeypatch):
    monkeypatch.setenv("STREAM_PERC_SCHEMA_REGISTRY_TOKEN", "two\nlines")
    with pytest.raises(UserError, match="printable ASCII"):
        opened("http://127.0.0.1")
    with pytest.raises(UserError, match="not both"):
        opened("http://me:password@127.0.0.1")
