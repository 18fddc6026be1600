"""What a real broker does to a transaction that is open."""

import contextlib
import threading
from dataclasses import replace

from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.interface import Offset
from stream_perc.kafka.settings import KafkaSettings
from tests.service.faults import Wrapper
from tests.service.harness import Stage, events, until


class Interrupting(Wrapper):
    """Runs `interruption` once, when a transaction's predictions are at the broker and not yet committed."""

    def __init__(self, inner, interruption):
        super().__init__(inner)
        self.interruption, self.armed, self.done = interruption, False, threading.Event()

    def writer(self, transactional_id=None):
        return InterruptedWriter(self.inner.writer(transactional_id), self)


class InterruptedWriter(Wrapper):
    def __init__(self, inner, broker):
        super().__init__(inner)
        self._broker = broker

    def commit(self, *arguments):
        if self._broker.armed and not self._broker.done.is_set():
            self.inner.flush()
            self._broker.interruption()
            self._broker.done.set()
        self.inner.commit(*arguments)


def run_through(stage, broker):
    stream = events(900)
    stage.send(stream[:300])
    with stage.service(broker=broker) as service:
        stage.drain(service)
        broker.armed = True
        stage.send(stream[300:600])
        service.until(broker.done.is_set)
        service.until(service.ready)
        stage.drain(service)
        stage.send(stream[600:])
        stage.drain(service)
    stage.assert_undisturbed(service.report())
    return service.status()


def test_a_transaction_that_the_broker_timed_out_is_done_again(kafka_stage, kafka_settings):
    stage = kafka_stage

    def wait_for_the_abort():
        outputs = stage.partitions(stage.topics.predictions)
        until(
            lambda: (
                stage.broker.offsets(outputs, Offset.LAST_STABLE)
                == stage.broker.offsets(outputs, Offset.HIGH_WATERMARK)
            )
        )

    with contextlib.closing(KafkaBroker(replace(kafka_settings, transaction_timeout=2))) as broker:
        assert run_through(stage, Interrupting(broker, wait_for_the_abort))["recoveries"] >= 1


def test_a_broker_killed_in_mid_transaction_changes_nothing(private_broker):
    def restart():
        private_broker.kill()
        private_broker.start()

    with contextlib.closing(KafkaBroker(KafkaSettings((private_broker.address,)))) as broker:
        run_through(Stage(broker, "events"), Interrupting(broker, restart))
