"""Accumulating records into batches, which a sender thread delivers while the caller goes on."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from kafka.errors import KafkaError

from stream_perc.core.arrays import Ints, Longs
from stream_perc.kafka.interface import (
    BrokerError,
    BrokerUnavailable,
    Epochs,
    GroupMember,
    Offsets,
    Partition,
    Refused,
    WriteFailed,
    Writer,
)
from stream_perc.kafka.outgoing import FRAMING, Outgoing, size_limit
from stream_perc.kafka.wire import admin
from stream_perc.kafka.wire.batch_encoder import RecordBatch, Unframed
from stream_perc.kafka.wire.client import Client
from stream_perc.kafka.wire.group_member import KafkaMember
from stream_perc.kafka.wire.producer import RETRY_SECONDS, Producer

_BATCH_BYTES = 1 << 20
_ABORT_SECONDS = 0.5


class KafkaWriter(Writer):
    """Sends wait for a megabyte, a flush or a commit, so that light traffic costs one request a commit."""

    def __init__(self, client: Client, transactional_id: str | None) -> None:
        self._client = client
        self._producer = Producer(client, transactional_id)
        self._limits: dict[str, int] = {}
        self._queues: dict[Partition, deque[RecordBatch]] = {}
        self._queued = 0
        self._sender = ThreadPoolExecutor(1, "kafka-writer")
        self._delivery: Future[None] | None = None
        self._failure: Exception | None = None
        self._busy = threading.Lock()

    @property
    def lingering(self) -> bool:
        """Some records are queued, and have not yet been given to the sender."""
        return bool(self._queues)

    @property
    def sending_seconds(self) -> float:
        return self._producer.sending_seconds

    def _append(self, topic: str, partition: int | Ints, outgoing: Outgoing) -> None:
        limit = min(self._size_limit(topic) + FRAMING, _BATCH_BYTES)
        with self._guarded():
            records = Unframed.of(outgoing)
            for number, which in outgoing.by_partition(partition):
                self._queue(Partition(topic, number), records, which, limit)
            if self._queued >= _BATCH_BYTES:
                self._dispatch()

    def flush(self) -> None:
        with self._guarded():
            self._deliver(self._delivery, self._drain())

    def commit(
        self, offsets: Offsets | None = None, member: GroupMember | None = None, epochs: Epochs | None = None
    ) -> None:
        assert member is None or isinstance(member, KafkaMember)
        with self._guarded():
            self._deliver(self._delivery, self._drain())
            self._producer.commit(offsets or {}, member, epochs or {})

    def close(self) -> None:
        """An open transaction would hold up every reader of its partitions until it timed out."""
        if self._busy.acquire(blocking=False):
            self._failure = self._failure or WriteFailed("the writer is closed")
            # The sender refuses work with RuntimeError once the writer has been closed.
            with contextlib.suppress(BrokerError, Refused, KafkaError, TimeoutError, RuntimeError):
                self._sender.submit(self._producer.end, False).result(_ABORT_SECONDS)
            self._busy.release()
        self._client.close()
        self._sender.shutdown(wait=False)

    def _size_limit(self, topic: str) -> int:
        if topic not in self._limits:
            # The client serves one thread at a time, so the sender must finish first.
            with self._guarded():
                if self._delivery:
                    self._delivery.result()
            try:
                self._limits[topic] = self._ask_limit(topic)
            except BrokerUnavailable as error:
                raise self._fail(error) from None
        return self._limits[topic]

    def _ask_limit(self, topic: str) -> int:
        return size_limit(self._client.retry(lambda: admin.config(self._client, topic), RETRY_SECONDS))

    def _queue(self, partition: Partition, records: Unframed, which: Longs, limit: int) -> None:
        queue = self._queues.setdefault(partition, deque([RecordBatch(limit)]))
        while True:
            before = queue[-1].size
            which = which[queue[-1].add(records, which) :]
            self._queued += queue[-1].size - before
            if not len(which):
                return
            queue.append(RecordBatch(limit))

    def _dispatch(self) -> None:
        """Give the sender the queued batches and wait for the previous ones, so that it is never idle."""
        last = self._delivery
        self._delivery = self._sender.submit(self._deliver, last, self._drain())
        if last:
            last.result()

    def _deliver(self, last: Future[None] | None, queues: dict[Partition, deque[RecordBatch]]) -> None:
        """It first raises the previous delivery's failure, since nothing may follow a batch that was lost."""
        if last:
            last.result()
        try:
            self._producer.produce(queues)
        except Refused:
            for topic, limit in list(self._limits.items()):
                if self._ask_limit(topic) < limit:
                    raise WriteFailed(f"the max.message.bytes of topic {topic!r} was lowered") from None
            raise

    def _drain(self) -> dict[Partition, deque[RecordBatch]]:
        queues, self._queues, self._queued = self._queues, {}, 0
        return queues

    def _fail(self, error: Exception) -> Exception:
        self._failure = error if isinstance(error, WriteFailed | Refused) else WriteFailed(str(error))
        return self._failure

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Any failure is final for the writer, so nothing can be committed after a record that was lost."""
        with self._busy:
            if self._failure:
                raise self._failure
            try:
                yield
            except (BrokerError, Refused) as error:
                raise self._fail(error) from None
