"""Three real brokers, whose leaders move and die."""

import contextlib

import pytest

from stream_perc.core.arrays import Spans
from stream_perc.kafka.feed import feed
from stream_perc.kafka.interface import BrokerUnavailable, Offset, OutOfRange, Partition
from stream_perc.persistence import snapshot
from stream_perc.service import admin
from tests.clusters import connected, running, settings_for
from tests.kafka.helpers import fetches, values
from tests.service.harness import events, until


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("kafka"), replicated=True) as cluster:
        yield cluster


def leader(cluster, topic):
    return cluster.partitions(topic)[0]["leader_id"]


def move(cluster, topic, replicas):
    cluster.reassign(topic, 0, replicas)
    until(lambda: sorted(cluster.partitions(topic)[0]["replica_nodes"]) == sorted(replicas))


def test_a_standby_is_not_misled_by_a_former_leader_that_is_catching_up(cluster, observer, linked):
    stage, stream = observer, events(30_000)
    stage.send(stream[:29_000], 1)
    with connected(cluster.linked) as other, stage.service(broker=linked) as live:
        stage.drain(live)
        with stage.service(broker=other) as standby:
            stage.send(stream[29_000:29_100])
            standby.until(lambda: standby.report()["labelled"] == 29_100)
            former = leader(cluster, stage.topic)
            rest = [node for node in cluster.ids if node != former]
            move(cluster, stage.topic, rest)
            cluster.throttle_replica(stage.topic, 0, former, 1000)
            move(cluster, stage.topic, [*rest, former])
            for at in range(29_100, 29_500, 100):
                stage.send(stream[at : at + 100])
                standby.until(lambda at=at: standby.report()["labelled"] == at + 100)
            assert former not in cluster.partitions(stage.topic)[0]["isr_nodes"]
            live.stop()
            standby.reaches("active")
            stage.send(stream[29_500:])
            stage.drain(standby)
    cluster.unthrottle(stage.topic)
    stage.assert_undisturbed(standby.report())


def test_records_that_take_the_offsets_of_lost_ones_are_predicted(cluster, observer, linked):
    stage, stream, first = observer, events(300), Partition(observer.topic, 0)
    stage.broker.create(
        stage.topic, 1, {"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}
    )
    stage.send(stream[:100])
    ahead = leader(cluster, stage.topic)
    behind = next(node for node in cluster.ids if node != ahead)
    move(cluster, stage.topic, [ahead, behind])
    brokers = dict(zip(cluster.ids, cluster.brokers, strict=True))
    stage.run(broker=linked)

    brokers[behind].kill()
    until(lambda: cluster.partitions(stage.topic)[0]["isr_nodes"] == [ahead])
    stage.send(stream[100:150])
    stage.run(broker=linked)
    reader = linked.reader()
    assert sum(part.records.size for part in fetches(reader, {first: 0}, {first: 150})) == 150
    brokers[ahead].kill()
    brokers[behind].start()
    until(lambda: leader(cluster, stage.topic) == behind)
    stage.send(stream[150:])
    assert stage.broker.offsets([first], Offset.LAST_STABLE) == {first: 250}

    with pytest.raises(OutOfRange):
        for _ in range(60):
            with contextlib.suppress(BrokerUnavailable):
                assert not reader.poll(1)
    report = stage.run(broker=linked)
    assert report["service"]["input_faults"]["truncated"] == 1
    assert any("offsets 100 to 149" in warning for warning in report["warnings"])
    assert [prediction["id"] for prediction in stage.predictions()] == [event["id"] for event in stream]
    assert stage.run(broker=linked)["service"]["input_faults"]["truncated"] == 0


def test_commands_outlast_the_death_of_a_leader(cluster, observer, linked):
    stage = observer
    stage.send(events(100), 1)
    stage.run(broker=linked)
    cluster.brokers[cluster.ids.index(leader(cluster, stage.topics.state))].kill()
    with connected(cluster.linked) as broker:
        assert snapshot.load(admin.save(broker, stage.settings.name)).version == 100
    batches = [(Spans.of([b"{}"] * 30), Spans.of([b"%d" % i for i in range(30)]))]
    assert feed(settings_for(cluster.linked), stage.topic, batches) == 30
    assert len(values(stage.broker, Partition(stage.topic, 0))) == 130


def test_a_service_goes_on_while_one_broker_is_silent(cluster, observer, linked):
    """The broker leads the input, and is cut off from its clients just before it dies."""
    stage, stream = observer, events(300)
    stage.send(stream[:100], 1)
    with stage.service(broker=linked) as service:
        stage.drain(service)
        silent = cluster.ids.index(leader(cluster, stage.topic))
        cluster.links[silent].passing.clear()
        cluster.brokers[silent].kill()
        stage.send(stream[100:])
        stage.drain(service)
    stage.assert_undisturbed(service.report())
