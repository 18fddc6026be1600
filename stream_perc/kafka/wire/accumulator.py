"""Gathering records into whole batches, which are delivered while the caller goes on."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from kafka.errors import KafkaError

from stream_perc.core.arrays import Ints, Longs, Spans
from stream_perc.kafka.interface import (
    BrokerError,
    BrokerUnavailable,
    GroupMember,
    Partition,
    Refused,
    WriteFailed,
)
from stream_perc.kafka.outgoing import FRAMING, Outgoing
from stream_perc.kafka.wire import admin
from stream_perc.kafka.wire.batch_encoder import RecordBatch, Unframed
from stream_perc.kafka.wire.client import Client
from stream_perc.kafka.wire.group_member import KafkaMember
from stream_perc.kafka.wire.producer import PATIENCE, Producer

_BATCH_BYTES = 1 << 20
_ABORT_SECONDS = 0.5


class KafkaWriter:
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
    def holding(self) -> bool:
        """Some of what was sent has not yet begun its way to the brokers."""
        return bool(self._queues)

    @property
    def sending_seconds(self) -> float:
        return self._producer.sending_seconds

    def send(
        self,
        topic: str,
        partition: int | Ints,
        values: Spans,
        keys: Spans | None = None,
        *,
        headers: Mapping[str, Spans] | None = None,
        timestamps: Longs | None = None,
    ) -> None:
        outgoing = Outgoing.of(values, keys, headers, timestamps)
        limit = self._limit(topic)
        outgoing.check_size(topic, limit)
        with self._working():
            records = Unframed.of(outgoing)
            for number, which in outgoing.by_partition(partition):
                self._queue(Partition(topic, number), records, which, min(limit + FRAMING, _BATCH_BYTES))
            if self._queued >= _BATCH_BYTES:
                self._dispatch()

    def flush(self) -> None:
        with self._working():
            self._deliver(self._delivery, self._hand_over())

    def commit(
        self,
        offsets: Mapping[Partition, int] | None = None,
        member: GroupMember | None = None,
        leader_epochs: Mapping[Partition, int] | None = None,
    ) -> None:
        assert member is None or isinstance(member, KafkaMember)
        with self._working():
            self._deliver(self._delivery, self._hand_over())
            self._producer.commit(offsets or {}, member, leader_epochs or {})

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

    def _limit(self, topic: str) -> int:
        if topic not in self._limits:
            with self._working():
                self._await_delivery()
            try:
                self._limits[topic] = self._ask_limit(topic)
            except BrokerUnavailable as error:
                raise self._fail(error) from None
        return self._limits[topic]

    def _ask_limit(self, topic: str) -> int:
        return self._client.retry(lambda: admin.size_limit(self._client, topic), PATIENCE)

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
        """The sender has its next load to hand while this waits for the last."""
        last = self._delivery
        self._delivery = self._sender.submit(self._deliver, last, self._hand_over())
        if last:
            last.result()

    def _deliver(self, last: Future[None] | None, queues: dict[Partition, deque[RecordBatch]]) -> None:
        """Nothing may follow a load that was lost."""
        if last:
            last.result()
        try:
            self._producer.produce(queues)
        except Refused:
            for topic, limit in list(self._limits.items()):
                if self._ask_limit(topic) < limit:
                    raise WriteFailed(f"the max.message.bytes of topic {topic!r} was lowered") from None
            raise

    def _hand_over(self) -> dict[Partition, deque[RecordBatch]]:
        queues, self._queues, self._queued = self._queues, {}, 0
        return queues

    def _await_delivery(self) -> None:
        if self._delivery:
            self._delivery.result()
            self._delivery = None

    def _fail(self, error: Exception) -> Exception:
        self._failure = error if isinstance(error, WriteFailed | Refused) else WriteFailed(str(error))
        return self._failure

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Any failure spends the writer, so nothing can be committed after a record that was lost."""
        with self._busy:
            if self._failure:
                raise self._failure
            try:
                yield
            except (BrokerError, Refused) as error:
                raise self._fail(error) from None
