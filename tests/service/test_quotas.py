"""Quotas and slow links, on a real broker."""

import time

import pytest

from stream_perc.service import active_task
from stream_perc.settings import ModelSettings
from tests.clusters import connected, running
from tests.service.harness import events


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("kafka"), replicated=False) as cluster:
        yield cluster


def reaches(service, count, *others):
    """Wait until this many events are committed or replayed, with every service ready meanwhile."""

    def check():
        assert all(member.ready() and member.alive() for member in (service, *others)), service.status()
        return sum(service._replica().position.offsets.values()) >= count

    service.until(check)


def assert_never_restored(stage, service):
    assert service.status()["throttled_seconds"] > 0 and service.status()["recoveries"] == 0
    stage.assert_undisturbed(service.report())


def test_a_request_quota_slows_it_and_no_more(cluster, observer, linked):
    stream, sent = events(3000), 0
    observer.send([], 1)
    with observer.service(broker=linked) as service:
        service.reaches("active")
        cluster.set_quotas(request_percentage=0.5)
        while service.status()["throttled_seconds"] < 5:
            assert sent < 2500, "it was never throttled"
            observer.send(stream[sent : (sent := sent + 5)])
            reaches(service, sent)
        cluster.set_quotas()
        observer.send(stream[sent:])
        observer.drain(service)
    assert_never_restored(observer, service)


def test_a_backlog_under_a_consumer_quota_keeps_a_service_and_its_standby_ready(cluster, observer, linked):
    stream = events(40_000)
    observer.send([], 1)
    with connected(cluster.linked) as other, observer.service(broker=linked) as service:
        service.reaches("active")
        with observer.service(broker=other) as standby:
            standby.reaches("standby")
            cluster.set_quotas(consumer_byte_rate=200_000)
            for at in range(0, len(stream), 100):
                observer.send(stream[at : at + 100])
            reaches(service, 15_000, standby)
            cluster.set_quotas()
            observer.drain(service)
            reaches(standby, len(stream))
    assert_never_restored(observer, service)


def test_under_a_producer_quota_a_transaction_holds_what_can_be_sent_in_time(cluster, observer, linked):
    """The backlog's predictions would take twice the transaction's timeout."""
    observer.send(events(40_000), 1)
    cluster.set_quotas(producer_byte_rate=100_000)
    with (
        connected(cluster.linked, transaction_timeout=25) as broker,
        observer.service(broker=broker) as service,
    ):
        service.reaches("active")
        reaches(service, 18_000)
        cluster.set_quotas()
        observer.drain(service)
    assert_never_restored(observer, service)


@pytest.mark.parametrize("limit", ["quota", "link"])
def test_predictions_go_before_a_large_snapshot(cluster, observer, linked, monkeypatch, limit):
    """At 100 kB a second, the upload takes over a minute."""
    settings, stream = ModelSettings(learner="perceptron"), events(400)
    observer.send([{"id": i, "x": [i / 7] * 20} for i in range(60_000)], 1)
    with observer.service(settings, linked) as service:
        observer.drain(service)
        for at in range(0, 200, 5):
            observer.send(stream[at : at + 5])
            observer.drain(service)
        if limit == "quota":
            cluster.set_quotas(producer_byte_rate=100_000)
        else:
            cluster.links[0].rate = 100_000
        time.sleep(0.5)
        monkeypatch.setattr(active_task, "REPLAY_SECONDS", 0.0)
        before = service.status()["snapshots"]
        for at in range(200, 400, 20):
            observer.send(stream[at : at + 20])
            reaches(service, 60_020 + at)
        assert service._replica().snapshot_bytes > 10e6 and service.status()["snapshots"] == before
        cluster.set_quotas()
        cluster.links[0].rate = None
        service.until(lambda: service.status()["snapshots"] > before)
    assert service.status()["recoveries"] == 0
    assert observer.run(settings)["fingerprint"] == service.report()["fingerprint"]


def test_a_lower_size_limit_is_no_reason_to_stop(cluster, observer, linked):
    stream = events(4000)
    observer.send(stream[:10], 1)
    with observer.service(broker=linked) as service:
        observer.drain(service)
        cluster.configure(observer.topics.predictions, {"max.message.bytes": 20_000})
        service.until(lambda: linked.size_limit(observer.topics.predictions) < 20_000)
        observer.send(stream[10:])
        observer.drain(service)
    observer.assert_undisturbed(service.report())
