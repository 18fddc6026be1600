"""Sending events to a topic, in order and without duplicates."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from stream_perc.core.arrays import Spans
from stream_perc.errors import UserError
from stream_perc.kafka.broker import KafkaBroker
from stream_perc.kafka.interface import BrokerError, BrokerUnavailable, Refused, TooLarge, Topic, Writer
from stream_perc.kafka.partitioner import partitions_of
from stream_perc.kafka.settings import KafkaSettings

KeyedBatches: TypeAlias = Iterable[tuple[Spans, Spans]]
"""Batches of values, each with its keys."""

_TICK_SECONDS = 0.005
"""Events that are due within this time go together, since each send is a request."""
_CATCH_UP_SECONDS = 1.0
_START_SECONDS = 15
_logger = logging.getLogger(__name__)


def feed(
    settings: KafkaSettings,
    topic: str,
    batches: KeyedBatches,
    rate: float | None = None,
    *,
    spread: bool = False,
    partitions: int | None = None,
) -> int:
    """Send every event, at most `rate` a second, and return how many there were.

    They go to partition 0, or with `spread` to their key's. A missing topic is made with `partitions`.
    """
    sent = stored = 0
    with contextlib.closing(KafkaBroker(settings)) as broker:
        try:
            count = _create(broker, topic, partitions or (-1 if spread else 1)).partitions
            writer = broker.writer()
            for values, keys in _flushing(_paced(batches, rate) if rate else batches, writer):
                writer.send(topic, partitions_of(keys, count) if spread else 0, values, keys)
                # The next batch may be long in coming, so a small one is not left waiting for it.
                if flushed := writer.lingering:
                    writer.flush()
                stored = sent + flushed * values.size
                sent += values.size
        except (BrokerError, Refused, TooLarge) as error:
            raise UserError(
                f"{error}; at least {stored:,} events were sent" if stored else str(error)
            ) from None
    return sent


def _flushing(batches: KeyedBatches, writer: Writer) -> Iterator[tuple[Spans, Spans]]:
    """The same batches. When they end or fail, it waits until what came before is stored."""
    try:
        yield from batches
    except Exception:
        writer.flush()
        raise
    writer.flush()


def _create(broker: KafkaBroker, topic: str, partitions: int) -> Topic:
    """A feeder is often started together with its broker."""
    try:
        return broker.create(topic, partitions)
    except BrokerUnavailable as error:
        _logger.warning("%s; trying again for %d s", error, _START_SECONDS)
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BrokerUnavailable):
            return broker.create(topic, partitions)
    return broker.create(topic, partitions)


def _paced(batches: KeyedBatches, rate: float) -> Iterator[tuple[Spans, Spans]]:
    """Cut the batches so that each part comes when it is due. A stall is not made up for by a burst."""
    due = time.monotonic()
    for values, keys in batches:
        at = 0
        while at < values.size:
            time.sleep(max(due - time.monotonic(), 0))
            now = time.monotonic()
            due = max(due, now - _CATCH_UP_SECONDS)
            stop = min(at + max(int((now - due + _TICK_SECONDS) * rate), 1), values.size)
            yield values.take(slice(at, stop)), keys.take(slice(at, stop))
            due += (stop - at) / rate
            at = stop
