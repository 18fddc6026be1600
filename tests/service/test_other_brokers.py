"""Brokers that are old, or offer only part of the protocol."""

import contextlib
import struct
import threading

import pytest
from kafka.protocol.api_key import ApiKey
from kafka.protocol.metadata import ApiVersionsResponse

from scripts.broker import SINGLE_NODE, Broker, NoBroker, Server, free_port, jars
from scripts.link import Link
from stream_perc.kafka.interface import Refused
from tests.clusters import connected
from tests.programs import missing
from tests.service.faults import KillableBroker
from tests.service.harness import Stage, events, until

TRANSACTIONS = ApiKey.AddPartitionsToTxn, ApiKey.AddOffsetsToTxn, ApiKey.TxnOffsetCommit, ApiKey.EndTxn


class Subset(Link):
    """Offers each API in `newest` only up to that version, and hangs up on a client that goes beyond."""

    def __init__(self, target):
        super().__init__(target)
        self.newest, self.violations = {}, []

    def serve(self, client, server):
        asked = {}
        answering = threading.Thread(target=self._answer, args=(client, server, asked), daemon=True)
        answering.start()
        for frame in frames(client):
            key, version, correlation = struct.unpack_from(">hhi", frame)
            if version > self.newest.get(key, version):
                self.violations.append((ApiKey(key).name, version))
                return
            if key == ApiKey.ApiVersions:
                asked[correlation] = version
            server.sendall(struct.pack(">i", len(frame)) + frame)

    def _answer(self, client, server, asked):
        with contextlib.suppress(OSError):
            for frame in frames(server):
                if (version := asked.pop(int.from_bytes(frame[:4]), None)) is not None:
                    response = ApiVersionsResponse.decode(frame[4:], version=version)
                    for api in response.api_keys:
                        api.max_version = min(api.max_version, self.newest.get(api.api_key, api.max_version))
                    response.api_keys = [api for api in response.api_keys if api.max_version >= 0]
                    response._header = None
                    frame = frame[:4] + bytes(response.encode(version=version))
                client.sendall(struct.pack(">i", len(frame)) + frame)


def frames(connection):
    with connection.makefile("rb") as file:
        while head := file.read(4):
            yield file.read(int.from_bytes(head))


@pytest.fixture(scope="module")
def subset(tmp_path_factory):
    try:
        broker = Broker(tmp_path_factory.mktemp("kafka"))
    except NoBroker as error:
        missing(f"no Kafka broker: {error}")
    with Subset(free_port()) as link:
        broker.behind_proxy(link.port, link.target)
        with broker:
            yield link
        assert not link.violations


def test_old_versions_of_fetch_and_the_rest_will_do(subset):
    subset.newest = {
        ApiKey.Fetch: 6,
        ApiKey.Produce: 7,
        ApiKey.Metadata: 5,
        ApiKey.ListOffsets: 2,
        ApiKey.OffsetFetch: 5,
        ApiKey.JoinGroup: 4,
        ApiKey.SyncGroup: 2,
        ApiKey.Heartbeat: 2,
        ApiKey.DescribeConfigs: -1,
        ApiKey.OffsetForLeaderEpoch: -1,
    }
    with connected(subset.address) as client:
        stage, stream = Stage(client, "old"), events(200)
        for half in stream[:100], stream[100:]:
            stage.send(half)
            report = stage.run()
        stage.assert_undisturbed(report)


@pytest.mark.parametrize("lacking", [TRANSACTIONS, (*TRANSACTIONS, ApiKey.InitProducerId)])
def test_without_transactions_the_way_out_is_named_and_works(subset, lacking):
    subset.newest = dict.fromkeys(lacking, -1)
    with connected(subset.address) as client:
        stage = Stage(client, f"lacking-{len(lacking)}")
        stage.send(events(100))
        with pytest.raises(
            Refused, match=r"(AddPartitionsToTxn|InitProducerId) API.*--delivery at-least-once"
        ):
            stage.run()
        stage.assert_undisturbed(stage.run(delivery="at-least-once"))


def test_an_api_that_nothing_replaces_is_named(subset):
    subset.newest = {ApiKey.CreateTopics: -1}
    with (
        connected(subset.address) as client,
        pytest.raises(Refused, match=r"CreateTopics API.*create the topics"),
    ):
        client.create("new")


def old_broker(folder, release, zookeeper, port):
    broker = Server(folder, port, "kafka.Kafka", [f"{jars(release)}/*"])
    shared = {
        name: value for name, value in SINGLE_NODE.items() if name.startswith(("offsets", "trans", "group"))
    }
    own = {"broker.id": 1, "log.dirs": folder / "data", "listeners": f"PLAINTEXT://{broker.address}"}
    broker.configure(
        shared | own | {"zookeeper.connect": zookeeper.address, "zookeeper.session.timeout.ms": 6000}
    )
    return broker


def test_topics_that_gain_ids_in_an_upgrade_are_the_same_topics(tmp_path):
    """One service runs through the upgrade from 2.5 to 3.5, and another crashed before it."""
    (tmp_path / "zookeeper").mkdir()
    try:
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        zookeeper, port = Server(tmp_path / "zookeeper", None, main, [f"{jars('2.5.1')}/*"]), free_port()
        before, after = (old_broker(tmp_path, release, zookeeper, port) for release in ("2.5.1", "3.5.2"))
    except NoBroker as error:
        missing(f"no Kafka broker: {error}")
    place = {
        "clientPortAddress": "127.0.0.1",
        "clientPort": zookeeper.port,
        "dataDir": tmp_path / "zookeeper",
    }
    zookeeper.configure(place | {"admin.enableServer": "false"})
    stream = events(300)
    with zookeeper, before, connected(before.address) as client, contextlib.ExitStack() as stack:
        running, crashed, killable = (
            Stage(client, "running"),
            Stage(client, "crashed"),
            KillableBroker(client),
        )
        for stage in running, crashed:
            stage.send(stream[:100])
        service = stack.enter_context(running.service())
        with crashed.service(broker=killable) as victim:
            crashed.drain(victim)
            killable.dead = True
        running.drain(service)
        assert not client.describe("running").id

        before.process.terminate()
        before.process.wait()
        with after:
            until(lambda: client.describe("running").id and client.describe("crashed").id)
            for stage in running, crashed:
                stage.send(stream[100:])
            running.drain(service)
            service.until(lambda: service._replica().position.topic_ids["running"])
            stack.close()
            for stage, report in (running, service.report()), (crashed, crashed.run()):
                stage.assert_undisturbed(report)
                assert (
                    not report["service"]["inexact_recoveries"]
                    + report["service"]["input_faults"]["recreated"]
                )
