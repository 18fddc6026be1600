"""Appending events that came by HTTP to the input topic."""

import itertools
import threading
from collections.abc import Sequence

import msgspec
import numpy as np

from stream_perc.core.arrays import Spans
from stream_perc.errors import BadEvent
from stream_perc.kafka.interface import Broker, BrokerError, Refused, TooLarge, Writer
from stream_perc.kafka.partitioner import partitions_of
from stream_perc.service.errors import ServiceUnavailable


class Appender:
    def __init__(self, broker: Broker, topic: str) -> None:
        self._broker, self._topic = broker, topic
        self._lock = threading.Lock()
        self._writer: Writer | None = None
        self._requests = itertools.count()

    def append(self, values: Sequence[object], ids: Sequence[bytes | None]) -> None:
        """Events go where a Java producer would put their ids. Those with none stay together."""
        data, keys = Spans.of([msgspec.json.encode(value) for value in values]), Spans.of(ids)
        if not self._lock.acquire(timeout=10):
            raise ServiceUnavailable("the input topic is not taking events")
        try:
            count = self._broker.describe(self._topic).partitions
            partitions = np.where(keys.length < 0, next(self._requests) % count, partitions_of(keys, count))
            self._writer = self._writer or self._broker.writer()
            self._writer.send(self._topic, partitions.astype(np.int32), data, keys)
            self._writer.flush()
        except TooLarge as error:
            raise BadEvent(str(error)) from error
        except (BrokerError, Refused) as error:
            self.close()
            raise ServiceUnavailable(str(error)) from error
        finally:
            self._lock.release()

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()
