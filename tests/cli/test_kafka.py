"""The commands that talk to a broker or a service, run as a user runs them."""

import contextlib
import itertools
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import confluent_kafka

from scripts.broker import free_port

MODEL = ["--learner", "perceptron", "--baselines", "none"]


@contextlib.contextmanager
def running(*arguments):
    """The process and its address. It must end well on SIGTERM."""
    address = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "stream_perc", *arguments, "--listen", address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, address
            process.terminate()
            log = process.stderr.read()
            assert process.wait() == 0 and "Traceback" not in log, log
        finally:
            process.kill()


def records(bootstrap, topic, count):
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": bootstrap, "group.id": topic, "enable.auto.commit": False}
    )
    with contextlib.closing(consumer):
        numbers = consumer.list_topics(topic, 30).topics[topic].partitions
        consumer.assign([confluent_kafka.TopicPartition(topic, number, 0) for number in numbers])
        return consumer.consume(count, 60)


def status_once(cli, process, address, condition):
    for _ in range(2000):
        assert process.poll() is None, process.stderr.read()
        result = cli("status", address, "--json")
        if result.status == 0 and condition(result.json):
            return result.json
        time.sleep(0.1)
    raise AssertionError(result)


def test_a_table_fed_to_the_service_gives_the_model_that_learn_gives(
    cli, events, bootstrap, topic, monkeypatch
):
    rows = [f"{event['x']};{event['y']};{event['label']}\n".replace(".", ",") for event in events]
    Path("table.csv").write_text("".join(["x;y;Label\n", "too;few\n", *rows]))
    monkeypatch.setenv("STREAM_PERC_BOOTSTRAP", bootstrap)
    monkeypatch.setenv("STREAM_PERC_TOPIC", topic)
    assert f"Sent {len(events)} records to {topic}. Left out 1 " in cli("feed", "table.csv").err
    learned = cli("learn", "table.csv", *MODEL, "--json", "--save", "learned").json
    with running("run", *MODEL) as (process, address):
        served = status_once(cli, process, address, lambda report: report["events"] == len(events))
        assert served["fingerprint"] == learned["fingerprint"]
        assert f"{topic}-perc on {topic}: active" in cli("status", f"http://{address}/").out
        assert cli("export", address).json == cli("export", "learned").json
    assert cli("save", "saved").status == 0
    assert cli("export", "saved").json == cli("export", "learned").json

    monkeypatch.setattr("sys.stdin", Path("table.csv").open())  # noqa: SIM115
    with sys.stdin:
        assert cli("reset").err.endswith("nothing was changed; answer y, or give --yes\n")
    assert cli("save", "saved").status == 0
    assert cli("reset", "--yes").status == 0
    assert "has not stored a model" in cli("save", "saved").refusal


def test_feed_keeps_each_keys_events_in_one_partition_and_in_order(cli, bootstrap, topic):
    Path("table.csv").write_text("n,User\n" + "".join(f"{n},u{n % 20}\n" for n in range(200)))
    feed = ["feed", "table.csv", "--bootstrap", bootstrap, "--topic", topic, "--partitions", 3, "--key"]
    assert "no field absent" in cli(*feed, "absent").refusal
    assert cli(*feed, "user").status == 0
    sent = sorted(records(bootstrap, topic, 200), key=lambda record: record.key())
    assert {record.partition() for record in sent} == {0, 1, 2}
    for key, group in itertools.groupby(sent, lambda record: record.key()):
        group = list(group)
        assert len({record.partition() for record in group}) == 1
        assert [json.loads(record.value())["n"] for record in group] == list(range(int(key[1:]), 200, 20))


def test_a_broker_that_is_down_gets_a_line_and_is_waited_for(cli):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        broker = f"127.0.0.1:{unheard.getsockname()[1]}"
        assert "no service answers" in cli("status", broker).refusal
        with running("run", "--topic", "t", "--bootstrap", broker, *MODEL) as (process, address):
            assert any(broker in line for line in process.stderr)
            assert broker in cli("status", address).refusal
