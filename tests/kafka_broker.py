"""Fixtures for real Apache Kafka. Without one the tests skip and say why; under CI=true they fail."""

import contextlib
import dataclasses
import os
import subprocess
import uuid
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient

from scripts.broker import SINGLE_NODE, Broker, NoBroker, free_port, jars
from stream_perc.kafka.settings import KafkaSettings
from tests.programs import missing, program

USER, PASSWORD = "perc", "correct-horse-battery"
STRANGER = "stranger"
"""Has the same password, and no ACLs."""
SCOPE = "kafka"
"""What an OAuth token must allow."""


@contextlib.contextmanager
def _from_jars(folder, **options):
    try:
        broker = Broker(folder, **options)
    except NoBroker as error:
        missing(f"no Kafka broker: {error}")
    with broker:
        yield broker


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=3).ping()
    except (docker.errors.DockerException, OSError):
        return False


@pytest.fixture(scope="session")
def bootstrap(tmp_path_factory):
    """HOST:PORT of a shared broker: the one in the environment, else a container, else the jars."""
    if address := os.environ.get("STREAM_PERC_TEST_BOOTSTRAP"):
        yield address
    elif _docker_answers():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer().with_kraft()
        for name, value in SINGLE_NODE.items():
            if name.startswith(("transaction.", "group.")):
                container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", value)
        with container:
            yield container.get_bootstrap_server()
    else:
        with _from_jars(tmp_path_factory.mktemp("kafka")) as broker:
            yield broker.address


@pytest.fixture
def kafka_settings(bootstrap):
    return KafkaSettings((bootstrap,))


@pytest.fixture
def topic(bootstrap):
    """A fresh name on the shared broker. Every topic that starts with it is deleted afterwards."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})
    if made := [made for made in admin.list_topics(timeout=30).topics if made.startswith(name)]:
        for deletion in admin.delete_topics(made).values():
            deletion.result()


@pytest.fixture
def private_broker(tmp_path_factory):
    """A broker of the test's own at `.address`, to `.kill()` and `.start()` again."""
    with _from_jars(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def cluster(tmp_path_factory):
    """Three brokers that each hold a copy of every partition. Only the first is a controller."""
    properties = {
        "default.replication.factor": 3,
        "min.insync.replicas": 2,
        "transaction.state.log.min.isr": 2,
    }
    for name in "offsets.topic", "transaction.state.log":
        properties |= {f"{name}.replication.factor": 3, f"{name}.num.partitions": 3}
    with contextlib.ExitStack() as stack:
        brokers = []
        for _ in range(3):
            folder, first = tmp_path_factory.mktemp("kafka"), brokers[0] if brokers else None
            brokers.append(stack.enter_context(_from_jars(folder, properties=properties, joins=first)))
        yield brokers


def self_signed(folder: Path, name: str):
    """The paths of a new certificate for 127.0.0.1, and of its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = [
        *program("openssl", probe="version"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "2",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    names = ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
    subprocess.run([*command, *names], check=True, capture_output=True)
    return certificate, key


@dataclasses.dataclass
class SecureBroker:
    sasl: KafkaSettings
    """SASL_SSL with PLAIN, as a super user. Both kinds of SCRAM take the same password."""
    mutual: KafkaSettings
    """SSL with a client certificate."""
    plaintext: KafkaSettings
    only_oauth: str
    """HOST:PORT of SASL_PLAINTEXT with OAUTHBEARER alone. The port of `sasl` offers it too."""


@pytest.fixture(scope="session")
def secure_broker(tmp_path_factory):
    """A broker with TLS, SASL and ACLs."""
    folder = tmp_path_factory.mktemp("kafka")
    certificate, key = self_signed(folder, "broker")
    client_certificate, client_key = self_signed(folder, "client")
    keystore = folder / "keystore.pem"
    keystore.write_text(key.read_text() + certificate.read_text())
    ports = {"SASL_SSL": free_port(), "SSL": free_port(), "SASL_PLAINTEXT": free_port()}
    scram = ("SCRAM-SHA-256", "SCRAM-SHA-512")
    login = "org.apache.kafka.common.security"
    users = f'user_{USER}="{PASSWORD}" user_{STRANGER}="{PASSWORD}"'
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": client_certificate,
        "sasl.enabled.mechanisms": ",".join(("PLAIN", "OAUTHBEARER", *scram)),
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{login}.plain.PlainLoginModule required {users};",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:ANONYMOUS;User:{USER};User:CN=client",
    }
    for name in scram:
        jaas = f"{login}.scram.ScramLoginModule required;"
        properties[f"listener.name.sasl_ssl.{name.lower()}.sasl.jaas.config"] = jaas
    for listener in "sasl_ssl", "sasl_plaintext":
        properties[f"listener.name.{listener}.oauthbearer.connections.max.reauth.ms"] = 2000
        properties[f"listener.name.{listener}.oauthbearer.sasl.jaas.config"] = (
            f"{login}.oauthbearer.OAuthBearerLoginModule required "
            f'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="{SCOPE}";'
        )
    options = [f"--add-scram={name}=[name={USER},password={PASSWORD}]" for name in scram]
    sasl, mutual, (only_oauth,) = ((f"127.0.0.1:{port}",) for port in ports.values())
    with _from_jars(folder, listeners=ports, properties=properties, format_options=options) as broker:
        yield SecureBroker(
            KafkaSettings(sasl, "SASL_SSL", "PLAIN", USER, PASSWORD, certificate),
            KafkaSettings(
                mutual, "SSL", ssl_cafile=certificate, ssl_certfile=client_certificate, ssl_keyfile=client_key
            ),
            KafkaSettings((broker.address,)),
            only_oauth,
        )


@pytest.fixture(scope="module")
def policy_broker(tmp_path_factory):
    """A broker whose CreateTopicPolicy is `service/Policy.java`."""
    classes, source = tmp_path_factory.mktemp("classes"), Path(__file__).parent / "service" / "Policy.java"
    try:
        subprocess.run([*program("javac"), "-cp", f"{jars()}/*", "-d", classes, source], check=True)
    except NoBroker as error:
        missing(f"no Kafka broker: {error}")
    properties = {"create.topic.policy.class.name": "Policy"}
    with _from_jars(tmp_path_factory.mktemp("kafka"), properties=properties, plugins=[classes]) as broker:
        yield broker
