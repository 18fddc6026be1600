"""Brokers that are down, silent or killed, and transactions that time out."""

import contextlib
import dataclasses
import itertools
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kafka.errors import KafkaConnectionError
from kafka.future import Future

from scripts.broker import free_port
from stream_perc.errors import UserError
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.interface import BrokerUnavailable, Fenced, Offset, Partition, Refused, WriteFailed
from stream_perc.kafka.settings import KafkaSettings
from stream_perc.kafka.wire import pool
from stream_perc.kafka.wire.client import Client
from stream_perc.kafka.wire.fetcher import KafkaReader
from stream_perc.kafka.wire.producer import Producer
from tests.kafka.helpers import fetches, partitions, spans, until, values


def opened(settings, **changes):
    return contextlib.closing(KafkaBroker(dataclasses.replace(settings, **changes)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bootstrap": ("localhost",)}, "HOST:PORT"),
        ({"bootstrap": ("me:hunter2@localhost:9092",)}, "HOST:PORT"),
        ({"bootstrap": ("localhost:99999",)}, "HOST:PORT"),
        ({"security_protocol": "TLS"}, "SASL_SSL"),
        ({"security_protocol": "SASL_SSL"}, "username and password"),
        ({"sasl_username": "me", "sasl_password": "hunter2"}, "--security-protocol"),
        ({"ssl_cafile": "ca.pem"}, "--security-protocol"),
        ({"security_protocol": "SSL", "ssl_cafile": __file__}, "not a readable PEM"),
        ({"security_protocol": "SSL", "ssl_certfile": __file__}, "cannot load the TLS certificate"),
    ],
)
def test_wrong_settings_are_named(changes, cause):
    with pytest.raises(UserError, match=cause) as raised:
        KafkaBroker(KafkaSettings(**changes))
    assert "hunter2" not in str(raised.value)


def test_a_broker_that_is_down_gets_one_line_and_no_log(caplog):
    address = f"127.0.0.1:{free_port()}"
    with opened(KafkaSettings((address,))) as broker:
        member, reader = broker.member("group", ["events"]), broker.reader()
        reader.seek({Partition("events", 0): 0})
        for call in lambda: broker.describe("events"), lambda: reader.poll(30):
            with pytest.raises(
                BrokerUnavailable, match=rf"^cannot reach Kafka at {address} \(.*ECONNREFUSED\)$"
            ):
                call()
        assert not member.joined() and not member.assignment()
    assert not caplog.records


def test_a_dead_bootstrap_address_is_passed_over(kafka_settings, topic):
    dead = tuple(f"127.0.0.1:{free_port()}" for _ in range(3))
    with opened(kafka_settings, bootstrap=dead + kafka_settings.bootstrap) as broker:
        assert broker.create(topic).partitions == 1


def test_a_silent_bootstrap_address_is_passed_over(kafka_settings, topic, monkeypatch):
    """No time limit helps here, so each client must ask another address while it waits."""
    monkeypatch.setattr(pool, "REQUEST_SECONDS", 3600)
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        silent = tuple(f"127.0.0.1:{server.getsockname()[1]}" for server in servers)
        broker = stack.enter_context(opened(kafka_settings, bootstrap=silent + kafka_settings.bootstrap))
        broker.create(topic)
        writer = broker.writer()
        writer.send(topic, 0, spans(b"a"))
        writer.flush()
        assert values(broker, Partition(topic, 0)) == [b"a"]
        assert until(broker.member(topic, [topic]).assignment, seconds=9)


def test_closing_ends_a_call_to_a_silent_server():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as threads:
        broker = KafkaBroker(KafkaSettings((f"127.0.0.1:{server.getsockname()[1]}",)))
        call = threads.submit(broker.writer, "id")
        with server.accept()[0]:
            broker.close()
            with pytest.raises(BrokerUnavailable, match="closed"):
                call.result()


def test_settings_that_the_cluster_refuses_are_named(kafka_settings, topic):
    with opened(kafka_settings, session_timeout=0.2, transaction_timeout=1e6) as broker:
        for name in "no spaces", "", "x" * 40_000, "\udcff":
            with pytest.raises(Refused, match="cannot name a topic"):
                broker.create(name)
        with pytest.raises(Refused, match=r"no\.such\.setting"):
            broker.create(topic, config={"no.such.setting": "1"})
        with pytest.raises(Refused, match="--transaction-timeout"):
            broker.writer(topic)
        member = broker.member(topic, [topic])
        with pytest.raises(Refused, match="--session-timeout"):
            until(member.assignment)


def test_members_must_agree_on_spreading(kafka, topic):
    kafka.create(topic)
    live = kafka.member(topic, [topic])
    assigned = until(live.assignment)
    with pytest.raises(Refused, match="--parallel"):
        until(kafka.member(topic, [topic], spread=True).assignment)
    assert live.assignment() == assigned


def test_a_transaction_that_timed_out_does_not_pass_for_committed(kafka_settings, topic):
    first = Partition(topic, 0)
    with opened(kafka_settings, transaction_timeout=0.5) as broker:
        broker.create(topic)
        writer = broker.writer(topic)
        writer.send(*first, spans(b"slow"))
        writer.flush()
        until(lambda: broker.offsets([first], Offset.LAST_STABLE)[first])
        with pytest.raises(Fenced, match="timed out"):
            writer.commit()
        assert values(broker, first) == []


@pytest.mark.parametrize("transactional", [True, False])
def test_lost_answers_cause_no_duplicates(kafka, topic, monkeypatch, transactional):
    first, result, seen = Partition(topic, 0), Client.result, []
    kafka.create(topic)
    member = kafka.member(topic, [topic])
    until(member.assignment)
    writer = kafka.writer(topic if transactional else None)

    def lose_every_other(client, node, future):
        response = result(client, node, future)
        if response.name not in ("MetadataResponse", "FindCoordinatorResponse"):
            seen.append(response.name)
            if seen.count(response.name) % 2:
                client.disconnect(node)
                raise KafkaConnectionError("socket disconnected")
        return response

    with monkeypatch.context() as patch:
        patch.setattr(Client, "result", lose_every_other)
        for i in range(3):
            writer.send(*first, spans(b"%d" % i))
            writer.commit({first: i}, member)
    assert seen.count("ProduceResponse") == 6
    assert (values(kafka, first), kafka.committed(topic, [first])) == ([b"0", b"1", b"2"], {first: 2})


@pytest.mark.parametrize("transactional", [True, False])
@pytest.mark.parametrize("lost", ["request", "answer"])
@pytest.mark.parametrize("turn", [1, 2, 4])
def test_batches_in_flight_together_are_stored_once_and_in_order(
    kafka, topic, monkeypatch, transactional, lost, turn
):
    first, send, turns = Partition(topic, 0), Client.send, itertools.count(1)
    kafka.create(topic, config={"max.message.bytes": "2000"})
    writer, sent = kafka.writer(topic if transactional else None), [b"%1000d" % i for i in range(12)]

    def lose_one(client, node, request):
        if request.name != "ProduceRequest" or next(turns) != turn:
            return send(client, node, request)
        if lost == "answer":
            client.result(node, send(client, node, request))
        return Future().failure(KafkaConnectionError("socket disconnected"))

    monkeypatch.setattr(Client, "send", lose_one)
    writer.send(*first, spans(*sent))
    writer.commit()
    assert next(turns) > len(sent) + 1
    assert values(kafka, first) == sent


def test_a_former_leaders_late_answer_is_dropped(kafka, topic, monkeypatch):
    """It would take the position back, or pair it with an older epoch, which reads as a truncation."""
    first, receive, answers = Partition(topic, 0), KafkaReader._receive, []
    kafka.create(topic)
    reader, writer = kafka.reader(), kafka.writer()
    monkeypatch.setattr(KafkaReader, "_receive", lambda *answer: (answers.append(answer), receive(*answer)))
    reader.seek({first: 0})
    for value in b"a", b"b":
        writer.send(*first, spans(value))
        writer.flush()
        until(lambda: reader.poll(1))
    receive(*next(answer for answer in answers if answer[1].responses[0].partitions[0].records))
    assert not reader.poll(0.1)


def test_nothing_follows_a_delivery_that_failed(kafka, topic, monkeypatch):
    first, large, deliveries = Partition(topic, 0), spans(*[bytes(600_000)] * 2), []
    kafka.create(topic)
    writer = kafka.writer()

    def fail(_, queues):
        deliveries.append(queues)
        raise BrokerUnavailable("the broker is down")

    monkeypatch.setattr(Producer, "produce", fail)
    writer.send(*first, large)
    with pytest.raises(WriteFailed, match="down"):
        writer.send(*first, large)
    writer.close()
    assert len(deliveries) == 1


def test_a_batch_that_the_broker_refuses_spends_the_writer(kafka, topic):
    kafka.create(topic, config={"cleanup.policy": "compact"})
    writer = kafka.writer(topic)
    writer.send(topic, 0, spans(b"no key"))
    for _ in range(2):
        with pytest.raises(Refused, match=topic):
            writer.commit()


SLEEPER = """
import sys
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.settings import KafkaSettings
member = KafkaBroker(KafkaSettings((sys.argv[1],), session_timeout=6)).member(sys.argv[2], [sys.argv[2]])
for _ in sys.stdin:
    print(len(member.assignment()), member.joined(), flush=True)
"""


def test_a_stopped_process_wakes_without_its_assignment(bootstrap, kafka, topic):
    kafka.create(topic)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SLEEPER, bootstrap, topic], **pipes) as sleeper:

        def ask(then=lambda: None):
            print(file=sleeper.stdin, flush=True)
            then()
            return sleeper.stdout.readline()

        try:
            until(lambda: ask() == "1 True\n")
            os.kill(sleeper.pid, signal.SIGSTOP)
            standby = kafka.member(topic, [topic])
            assigned = until(standby.assignment)
            assert ask(then=lambda: os.kill(sleeper.pid, signal.SIGCONT)).startswith("0")
            until(lambda: ask() == "0 True\n")
            assert standby.assignment() == assigned
        finally:
            sleeper.kill()


def test_a_broker_killed_in_a_transaction_loses_and_repeats_nothing(private_broker):
    first = Partition("events", 0)
    with opened(KafkaSettings((private_broker.address,))) as broker, ThreadPoolExecutor() as threads:
        broker.create("events")
        member, reader = broker.member("group", ["events"]), broker.reader()
        until(member.assignment)
        writer = broker.writer("id")
        writer.send(*first, spans(b"a"))
        writer.commit({first: 1}, member)
        assert next(fetches(reader, {first: 0}, {first: 1})).records.size == 1
        writer.send(*first, spans(b"b"))
        writer.flush()
        private_broker.kill()
        writer.send(*first, spans(b"c"))
        commit = threads.submit(writer.commit, {first: 3}, member)
        with pytest.raises(BrokerUnavailable):
            for _ in range(60):
                reader.poll(1)
        private_broker.start()
        with contextlib.suppress(WriteFailed):
            commit.result()
        until(member.assignment)
        broker.writer("id")
        outcome = values(broker, first), broker.committed("group", [first])[first]
        assert outcome in [([b"a", b"b", b"c"], 3), ([b"a"], 1)]
        assert commit.exception() or outcome[1] == 3
        assert until(lambda: reader.poll(1))


def test_leaders_and_coordinators_are_followed_when_one_of_three_brokers_dies(cluster):
    # Kafka hashes these names to three different partitions, so each broker coordinates one of them.
    names, settings = "abc", KafkaSettings((cluster[2].address,), session_timeout=30)
    with opened(settings) as broker:
        broker.create("events", 3)
        everything, reader = partitions(broker, "events"), broker.reader()
        members = [broker.member(name, ["events"]) for name in names]
        until(lambda: all(member.assignment() for member in members))
        writers = [broker.writer(name) for name in names]
        sent, received = [], {partition: [] for partition in everything}
        reader.seek(dict.fromkeys(everything, 0))

        def receive():
            with contextlib.suppress(BrokerUnavailable):
                for fetched in reader.poll(0.1):
                    received[fetched.partition] += fetched.records.values.tolist()
            return all(len(found) >= len(sent) for found in received.values())

        for turn in range(3):
            for writer in writers:
                sent.append(b"%d" % len(sent))
                writer.send("events", np.arange(3, dtype=np.int32), spans(*sent[-1:] * 3))
                writer.flush()
            if turn == 1:
                cluster[2].kill()
            for writer, member in zip(writers, members, strict=True):
                writer.commit(dict.fromkeys(everything, turn), member)
            until(receive)
        assert received == dict.fromkeys(everything, sent)
        assert [broker.committed(name, everything) for name in names] == [dict.fromkeys(everything, 2)] * 3
