"""Liveness and readiness, when a thread is stuck or Kafka fails."""

import itertools
import threading
from types import SimpleNamespace

import pytest

from stream_perc.kafka.interface import BrokerUnavailable, WriteFailed
from stream_perc.pipeline import Pipeline
from stream_perc.service import health
from stream_perc.service import service as service_module
from tests.service.faults import DownBroker, Wrapper
from tests.service.harness import events, until


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(health, "STALL_SECONDS", 1.0)
    monkeypatch.setattr(service_module, "STANDBY_LAG_SECONDS", 0.3)
    monkeypatch.setattr(service_module, "_MONITOR_SECONDS", 0.05)


class Gated(Wrapper):
    """While `open` is clear, the named method of a reader or a writer hangs, or else raises `error`."""

    def __init__(self, inner, method, error=None):
        super().__init__(inner)
        self.open, self.method, self.error = threading.Event(), method, error
        self.open.set()

    def reader(self):
        return Gate(self.inner.reader(), self)

    def writer(self, transactional_id=None):
        return Gate(self.inner.writer(transactional_id), self)


class Gate(Wrapper):
    def __init__(self, inner, broker):
        super().__init__(inner)
        self._broker = broker

    def __getattr__(self, name):
        if name == self._broker.method and not self._broker.open.is_set():
            if self._broker.error:
                raise self._broker.error
            self._broker.open.wait(60)
        return getattr(self.inner, name)


def stays(condition, seconds=2.0):
    with pytest.raises(AssertionError, match="never held"):
        until(lambda: not condition(), seconds)


@pytest.mark.parametrize(
    "fault", [("poll",), ("commit",), ("poll", BrokerUnavailable("never")), ("commit", WriteFailed("never"))]
)
def test_work_that_makes_no_progress_fails_liveness_until_it_does(stage, fault):
    broker, stream = Gated(stage.broker, *fault), events(60)
    stage.send(stream[:30])
    with stage.service(broker=broker) as service:
        stage.drain(service)
        broker.open.clear()
        stays(service.alive)
        stage.send(stream[30:])
        service.until(lambda: not service.alive())
        broker.open.set()
        stage.drain(service)
        service.until(lambda: service.alive() and service.ready())


def test_a_model_that_is_stuck_fails_liveness(stage, monkeypatch):
    released, step = threading.Event(), Pipeline.step
    stage.send([])
    with stage.service() as service:
        service.reaches("active")
        monkeypatch.setattr(Pipeline, "step", lambda *arguments: released.wait(60) and step(*arguments))
        stage.send(events(30))
        until(lambda: not service.alive())
        released.set()
        service.until(service.alive)


def test_a_restore_that_never_ends_fails_liveness(stage):
    stage.send(events(30))
    stage.run()
    broker = Gated(stage.broker, "poll")
    broker.open.clear()
    with stage.service(broker=broker) as service:
        service.until(lambda: service.status()["role"] == "restoring" and not service.alive())
        broker.open.set()
        service.until(lambda: service.alive() and service.ready())


def test_without_kafka_it_is_alive_and_not_ready(stage):
    gated = Gated(stage.broker, "poll")
    broker = DownBroker(gated)
    broker.up = True
    stage.send([])
    with stage.service(broker=broker) as service:
        service.reaches("active")
        gated.open.clear()
        stays(service.ready, 0.7)
        broker.up = False
        stage.send(events(30))
        service.until(lambda: not service.ready())
        stays(service.alive)
        gated.open.set()


def test_a_standby_that_falls_behind_is_not_ready_unless_it_is_throttled(stage, monkeypatch):
    monkeypatch.setattr(health, "STALL_SECONDS", 60.0)
    broker, stream = Gated(stage.broker, "poll"), events(60)
    stage.send(stream[:30])
    with stage.service() as live:
        stage.drain(live)
        with stage.service(broker=broker) as standby:
            standby.reaches("standby")
            broker.open.clear()
            stays(lambda: standby.ready() and standby.alive())
            assert (standby.status()["standby_lag_seconds"], live.status()["standby_lag_seconds"]) == (
                0,
                None,
            )
            stage.send(stream[30:])
            standby.until(lambda: not standby.ready())
            assert standby.status()["standby_lag_seconds"] > 0.3 and "behind" in standby.status()["problem"]
            stage.broker.throttle.note(1.0)
            assert standby.ready() and standby.status()["throttled_seconds"] == pytest.approx(1)
            monkeypatch.setattr(service_module, "_THROTTLED_SECONDS", 0)
            monkeypatch.setattr(health, "STALL_SECONDS", 1.0)
            standby.until(lambda: not standby.ready() and not standby.alive())
            broker.open.set()
            standby.until(lambda: standby.ready() and standby.alive())
            assert standby.report()["labelled"] == 60


def test_after_a_failure_only_a_restore_that_gets_further_is_progress(monkeypatch):
    watchdog, now, learned = health.Watchdog(), [0.0], itertools.count()
    monkeypatch.setattr(health, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def attempt(records):
        for read in range(records):
            now[0] += 0.3
            watchdog.observe("the same positions", (read,), next(learned))
        watchdog.failed()
        return watchdog.stalled

    assert [attempt(10), attempt(10), attempt(50)] == [False, True, False]


def test_one_long_batch_is_progress(monkeypatch):
    watchdog, now = health.Watchdog(), itertools.count()
    monkeypatch.setattr(health, "time", SimpleNamespace(monotonic=lambda: next(now)))
    for learned in range(10):
        watchdog.observe("the same positions", learned=learned)
    assert not watchdog.stalled
