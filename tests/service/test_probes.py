"""Liveness and readiness, when a thread is stuck or Kafka fails."""

import itertools
import threading
from types import SimpleNamespace

import pytest

from stream_perc.kafka.interface import BrokerUnavailable, WriteFailed
from stream_perc.pipeline import Pipeline
from stream_perc.service import health
from stream_perc.service import service as service_module
from tests.service.faults import DownLog, Wrapper
from tests.service.harness import events, until


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(health, "STALL_SECONDS", 1.0)
    monkeypatch.setattr(service_module, "STANDBY_LAG_SECONDS", 0.3)
    monkeypatch.setattr(service_module, "_WATCH_SECONDS", 0.05)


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
    def __init__(self, inner, log):
        super().__init__(inner)
        self._log = log

    def __getattr__(self, name):
        if name == self._log.method and not self._log.open.is_set():
            if self._log.error:
                raise self._log.error
            self._log.open.wait(60)
        return getattr(self.inner, name)


def stays(condition, seconds=2.0):
    with pytest.raises(AssertionError, match="never held"):
        until(lambda: not condition(), seconds)


@pytest.mark.parametrize(
    "fault", [("poll",), ("commit",), ("poll", BrokerUnavailable("never")), ("commit", WriteFailed("never"))]
)
def test_work_that_makes_no_progress_fails_liveness_until_it_does(stage, fault):
    log, stream = Gated(stage.log, *fault), events(60)
    stage.send(stream[:30])
    with stage.service(log=log) as service:
        stage.drain(service)
        log.open.clear()
        stays(service.alive)
        stage.send(stream[30:])
        service.until(lambda: not service.alive())
        log.open.set()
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
    log = Gated(stage.log, "poll")
    log.open.clear()
    with stage.service(log=log) as service:
        service.until(lambda: service.status()["role"] == "restoring" and not service.alive())
        log.open.set()
        service.until(lambda: service.alive() and service.ready())


def test_without_kafka_it_is_alive_and_not_ready(stage):
    gated = Gated(stage.log, "poll")
    log = DownLog(gated)
    log.up = True
    stage.send([])
    with stage.service(log=log) as service:
        service.reaches("active")
        gated.open.clear()
        stays(service.ready, 0.7)
        log.up = False
        stage.send(events(30))
        service.until(lambda: not service.ready())
        stays(service.alive)
        gated.open.set()


def test_a_standby_that_falls_behind_is_not_ready_unless_it_is_throttled(stage, monkeypatch):
    monkeypatch.setattr(health, "STALL_SECONDS", 60.0)
    log, stream = Gated(stage.log, "poll"), events(60)
    stage.send(stream[:30])
    with stage.service() as live:
        stage.drain(live)
        with stage.service(log=log) as standby:
            standby.reaches("standby")
            log.open.clear()
            stays(lambda: standby.ready() and standby.alive())
            assert (standby.status()["standby_lag_seconds"], live.status()["standby_lag_seconds"]) == (
                0,
                None,
            )
            stage.send(stream[30:])
            standby.until(lambda: not standby.ready())
            assert standby.status()["standby_lag_seconds"] > 0.3 and "behind" in standby.status()["problem"]
            stage.log.throttle.note(1.0)
            assert standby.ready() and standby.status()["throttled_seconds"] == pytest.approx(1)
            monkeypatch.setattr(service_module, "_THROTTLED_SECONDS", 0)
            monkeypatch.setattr(health, "STALL_SECONDS", 1.0)
            standby.until(lambda: not standby.ready() and not standby.alive())
            log.open.set()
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
