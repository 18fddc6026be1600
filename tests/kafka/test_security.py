"""TLS, SASL and ACLs on a real broker."""

import contextlib
import dataclasses
import logging
import traceback

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from stream_perc.core.arrays import Spans
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.interface import BrokerUnavailable, Partition, Refused
from tests.kafka.helpers import until, values
from tests.kafka_broker import PASSWORD, STRANGER, self_signed

ITEMS = [b"%d" % i * 300 for i in range(3000)]


def opened(settings, **changes):
    return contextlib.closing(KafkaBroker(dataclasses.replace(settings, **changes)))


def round_trip(broker, name):
    first = Partition(broker.create(f"{name}.state").name, 0)
    member = broker.member(name, [first.topic])
    until(member.assignment)
    writer = broker.writer(name)
    writer.send(*first, Spans.of(ITEMS))
    writer.commit({first: 1}, member)
    assert (values(broker, first), broker.committed(name, [first]), broker.members(name)) == (
        ITEMS,
        {first: 1},
        1,
    )


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_sasl_over_tls_carries_transactions_and_logs_no_secret(secure_broker, caplog, mechanism):
    caplog.set_level(logging.DEBUG)
    with opened(secure_broker.sasl, sasl_mechanism=mechanism) as broker:
        round_trip(broker, mechanism)
    assert PASSWORD not in caplog.text + repr(secure_broker.sasl)


def test_a_client_certificate_carries_transactions(secure_broker):
    with opened(secure_broker.mutual) as broker:
        round_trip(broker, "mutual")


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_named_and_not_shown(secure_broker, caplog, mechanism):
    caplog.set_level(logging.DEBUG)
    wrong = PASSWORD[::-1]
    with (
        opened(secure_broker.sasl, sasl_mechanism=mechanism, sasl_password=wrong) as broker,
        pytest.raises(Refused, match="refused the password for SASL user 'perc'") as raised,
    ):
        broker.describe("events")
    assert wrong not in caplog.text + "".join(traceback.format_exception(raised.value))


def test_each_wrong_certificate_or_protocol_is_named(secure_broker, tmp_path):
    certificate, key = self_signed(tmp_path, "client")
    sasl, mutual, plaintext = secure_broker.sasl, secure_broker.mutual, secure_broker.plaintext
    by_name = (sasl.bootstrap[0].replace("127.0.0.1", "localhost"),)
    cases = [
        (sasl, {"ssl_cafile": certificate}, "certificate that cannot be trusted"),
        (sasl, {"ssl_cafile": None}, "certificate that cannot be trusted"),
        (sasl, {"bootstrap": by_name}, "Hostname mismatch"),
        (mutual, {"ssl_certfile": None, "ssl_keyfile": None}, "--ssl-certfile"),
        (mutual, {"ssl_certfile": certificate, "ssl_keyfile": key}, "--ssl-certfile"),
        (plaintext, {"bootstrap": sasl.bootstrap}, "--security-protocol"),
        (sasl, {"bootstrap": plaintext.bootstrap}, "--security-protocol"),
        (mutual, {"bootstrap": sasl.bootstrap}, "--security-protocol"),
    ]
    for settings, changes, cause in cases:
        with (
            opened(settings, **changes) as broker,
            pytest.raises((Refused, BrokerUnavailable), match=cause) as raised,
        ):
            broker.describe("events")
        assert "\n" not in str(raised.value)
        assert raised.type is Refused or cause == "--security-protocol"


def test_a_missing_acl_is_named_and_the_documented_ones_suffice(secure_broker):
    with opened(secure_broker.sasl, sasl_username=STRANGER) as broker:
        calls = {
            "topic 'mine.state'": lambda: broker.create("mine.state"),
            "group 'mine'": lambda: broker.members("mine"),
            "transactional id 'mine'": lambda: broker.writer("mine"),
        }
        for subject, call in calls.items():
            with pytest.raises(Refused, match=f"{subject}.*ACL"):
                call()
        grants = [
            *((ResourceType.TOPIC, name) for name in ("CREATE", "READ", "WRITE", "DESCRIBE_CONFIGS")),
            (ResourceType.GROUP, "READ"),
            (ResourceType.TRANSACTIONAL_ID, "WRITE"),
        ]
        who = ResourcePatternType.PREFIXED, f"User:{STRANGER}", "*"
        acls = [
            AclBinding(kind, "mine", *who, AclOperation[name], AclPermissionType.ALLOW)
            for kind, name in grants
        ]
        admin = AdminClient({"bootstrap.servers": secure_broker.plaintext.bootstrap[0]})
        for granted in admin.create_acls(acls).values():
            granted.result()
        round_trip(broker, "mine")
