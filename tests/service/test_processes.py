"""Real processes on real Kafka, read by a client of another make."""

import json
import signal
import subprocess
import sys
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions, NewTopic

from benchmarks import crashes
from benchmarks.fleet import Fleet, Process, Traffic, audit, until
from scripts.broker import free_port
from tests.service.harness import PERCEPTRON, events

OPTIONS = ["--learner", "perceptron", "--baselines", "none"]


@pytest.fixture
def fleet(bootstrap):
    with Fleet(bootstrap, 3, OPTIONS) as fleet:
        yield fleet


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "stream_perc", *map(str, arguments)], check=True, capture_output=True
    )


def test_predictions_equal_those_of_learn_and_sigterm_ends_it_cleanly(bootstrap, tmp_path):
    source, expected = tmp_path / "events.jsonl", tmp_path / "predictions.jsonl"
    source.write_text("".join(json.dumps(event) + "\n" for event in events(5000, classes=3)))
    learned = json.loads(
        command("learn", source, "--json", "--predictions", expected, "--baselines", "none").stdout
    )
    with Fleet(bootstrap, 1) as fleet:
        service = fleet.start()
        command("feed", source, "--bootstrap", bootstrap, "--topic", fleet.topic)
        fleet.drain()
        assert service.report()["fingerprint"] == learned["fingerprint"]
        service.terminate()
        assert service.wait(60) == 0 and "Traceback" not in service.log.read_text()
        places = ("partition", "offset", "timestamp")
        published = [{k: v for k, v in p.items() if k not in places} for p in fleet.predictions()]
    assert published == [json.loads(line) for line in expected.read_text().splitlines()]


def test_rejected_records_keep_their_bytes_or_are_cut_and_marked(fleet):
    rejected = f"{fleet.name}.rejected"
    fleet.admin.create_topics([NewTopic(rejected, 1, config={"max.message.bytes": "10000"})])[
        rejected
    ].result()
    values, producer = [b"\xff{", b"{" * 50_000, b"7"], Producer(fleet.client)
    for i, value in enumerate(values):
        producer.produce(fleet.topic, value, f"k{i}", 2)
    producer.flush()
    fleet.start()
    fleet.drain()
    messages = fleet.read(rejected)
    for i, (message, value) in enumerate(zip(messages, values, strict=True)):
        headers = dict(message.headers())
        assert message.key() == b"k%d" % i and headers["reason"] and headers["message"]
        assert (headers["topic"].decode(), headers["partition"], headers["offset"]) == (
            fleet.topic,
            b"2",
            b"%d" % i,
        )
        assert headers.get("truncated") == (b"50000" if i == 1 else None)
        assert value.startswith(message.value()) and len(message.value()) >= min(len(value), 5000)


def test_kills_change_nothing(bootstrap):
    records, _ = crashes.trial(bootstrap, kills=2, seed=1, rate=400)
    assert records > 1000


def test_two_started_at_once_beside_an_aborting_producer_and_a_pause_past_the_session(fleet):
    with Traffic(fleet, 400, aborting=True):
        both = [fleet.start(), fleet.start()]
        until(lambda: {process.role() for process in both} == {"active", "standby"}, pause=0.2)
        paused, successor = sorted(both, key=lambda process: process.role())
        fleet.advances()
        paused.send_signal(signal.SIGSTOP)
        successor.reaches("active")
        fleet.advances()
        paused.send_signal(signal.SIGCONT)
        paused.reaches("standby")
        fleet.advances()
    fleet.drain()
    report = successor.report()
    audit(fleet, report, PERCEPTRON)
    assert report["service"]["recoveries"] == 1
    until(lambda: paused.report()["fingerprint"] == report["fingerprint"], pause=0.2)


def test_a_broker_killed_in_mid_stream_changes_nothing(private_broker):
    with Fleet(private_broker.address, 3, OPTIONS) as fleet:
        service = fleet.start().reaches("active")
        with Traffic(fleet, 4000):
            fleet.advances()
            private_broker.kill()
            until(lambda: service.report()["service"]["problem"], pause=0.2)
            assert service.ask("/readyz") is None and service.ask("/predict", {"x": [1]})
            private_broker.start()
            service.reaches("active")
        fleet.drain()
        audit(fleet, service.report(), PERCEPTRON)
        assert "Traceback" not in service.log.read_text()


def test_sigterm_needs_no_broker(tmp_path):
    service = Process(["--bootstrap", f"127.0.0.1:{free_port()}", "--topic", "t", *OPTIONS], tmp_path / "log")
    try:
        until(lambda: "trying again" in service.log.read_text())
        service.terminate()
        assert service.wait(60) == 0
    finally:
        service.kill()
    assert service.log.read_text().count("trying again") == 1


def test_a_topic_that_grows_and_is_made_again_under_a_running_service(fleet):
    service = fleet.start().reaches("active")
    fleet.admin.create_partitions([NewPartitions(fleet.topic, 4)])[fleet.topic].result()
    fleet.partitions = 4
    with Traffic(fleet):
        fleet.advances()
    fleet.drain()
    audit(fleet, before := service.report(), PERCEPTRON)
    fleet.admin.delete_topics([fleet.topic])[fleet.topic].result()
    fleet.admin.create_topics([NewTopic(fleet.topic, 4)])[fleet.topic].result()
    with Traffic(fleet, seed=1):
        time.sleep(1)
    sent = fleet.ends(fleet.topic, 4)

    def read(report):
        return report["events"] + report["rejected"] + report["skipped"]

    until(lambda: read(service.report()) == read(before) + sent, pause=0.2)
    faults = service.report()["service"]["input_faults"]
    assert (faults["partitions_added"], faults["recreated"]) == (1, 1)


def test_a_parallel_group_grows_shrinks_and_loses_a_member(bootstrap):
    def balanced(processes):
        held = [len(process.report()["service"]["partitions"]) for process in processes]
        return held == [8 // len(processes)] * len(processes)

    with Fleet(bootstrap, 8, [*OPTIONS, "--parallel"]) as fleet:
        members = [fleet.start().reaches("active")]
        with Traffic(fleet, 400):
            fleet.advances()
            members += [fleet.start() for _ in range(3)]
            until(lambda: balanced(members), pause=0.5)
            fleet.advances()
            members.pop(0).kill()
            members.pop().terminate()
            until(lambda: balanced(members), pause=0.5)
            fleet.advances()
        fleet.drain()
        sent = fleet.ends(fleet.topic, 8)
        for member in members:
            until(
                lambda m=member: sum(m.report()[k] for k in ("events", "rejected", "skipped")) == sent,
                pause=0.5,
            )
            audit(fleet, member.report())
            assert member.report()["service"]["mixes"] and member.ask("/predict", {"x": [1]})["prediction"]
