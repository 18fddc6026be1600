"""A broker that fails when told to, by wrapping the protocol."""

from stream_perc.kafka.interface import BrokerUnavailable, WriteFailed
from stream_perc.service.state_records import StateKey


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


class FaultyBroker(Wrapper):
    """Fails once, just before or just after the nth time that a writer takes the given step.

    What was sent before the fault is stored, so that it is up to the transaction to take it back.
    """

    def __init__(self, inner, step=None, when="before", nth=1):
        super().__init__(inner)
        self.steps, self.fired = [], False
        self._fault = step, when, nth

    def writer(self, transactional_id=None):
        return _FaultyWriter(self.inner.writer(transactional_id), self)

    def take(self, step, writer, action):
        self.steps.append(step)
        self._maybe_fail(step, "before", writer)
        action()
        self._maybe_fail(step, "after", writer)

    def _maybe_fail(self, step, when, writer):
        if (step, when, self.steps.count(step)) == self._fault:
            writer.flush()
            self.fired = True
            raise WriteFailed(f"injected {when} {step}")


class _FaultyWriter(Wrapper):
    def __init__(self, inner, broker):
        super().__init__(inner)
        self._broker = broker

    def send(self, topic, partition, values, keys=None, **options):
        step = topic.rpartition(".")[2]
        if step == "state":
            step = "tombstones" if values.length[0] < 0 else StateKey.decode(keys.at(0)).kind
        self._broker.take(
            step, self.inner, lambda: self.inner.send(topic, partition, values, keys, **options)
        )

    def flush(self):
        self._broker.take("flush", self.inner, self.inner.flush)

    def commit(self, *arguments):
        self._broker.take("commit", self.inner, lambda: self.inner.commit(*arguments))


class KillableBroker(Wrapper):
    """Once `dead`, nothing more is written, so that a stop leaves what a crash would."""

    dead = False

    def writer(self, transactional_id=None):
        return _KillableWriter(self.inner.writer(transactional_id), self)


class _KillableWriter(Wrapper):
    def __init__(self, inner, broker):
        super().__init__(inner)
        self._broker = broker

    def __getattr__(self, name):
        if self._broker.dead and name not in ("close", "sending_seconds"):
            raise WriteFailed("the process is dead")
        return getattr(self.inner, name)


class DownBroker(Wrapper):
    """No broker answers a question about topics until it is `up`."""

    up = False

    def describe(self, topic):
        if not self.up:
            raise BrokerUnavailable("no broker answers")
        return self.inner.describe(topic)


def crash(stage, *batches, **options):
    """Run a service through these batches, and end it with no last snapshot. Returns its report."""
    broker = KillableBroker(stage.broker)
    stage.send([])
    with stage.service(broker=broker, **options) as service:
        service.reaches("active")
        for batch in batches:
            stage.send(batch)
            stage.drain(service)
        broker.dead = True
    return service.report()
