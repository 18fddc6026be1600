"""Fetching committed records, a whole response at a time."""

import contextlib
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from kafka import errors
from kafka.protocol.consumer import FetchRequest, IsolationLevel

from stream_perc.kafka.congestion import CongestionWindow
from stream_perc.kafka.interface import (
    BrokerUnavailable,
    Epochs,
    Fetched,
    MissingTopic,
    Offsets,
    OutOfRange,
    Partition,
    Unreadable,
)
from stream_perc.kafka.wire.batch_decoder import Aborted, Batches
from stream_perc.kafka.wire.client import Client, by_topic
from stream_perc.kafka.wire.errors import check

FETCH_BYTES = 4 << 20
"""Bounds a reader's memory: one fetch from each broker, expanded about this much at a time."""
_LEAST_FETCH_BYTES, _LEAST_PARTITION_BYTES = 64 << 10, 1 << 20
_GIVE_UP_SECONDS, _RETRY_SECONDS, _THROTTLED_RETRY_SECONDS = 1.0, 0.2, 2.0
_IDLE_WAIT_MS, _BUSY_WAIT_MS, _THROTTLED_WAIT_MS, _BUSY_SECONDS = 400, 15, 1500, 1.0
"""A broker holds an empty fetch this long, and partitions that are resumed meanwhile must wait for it.

So the wait is short for a second after the partitions being read have changed.
"""


@dataclass(eq=False)
class _Cursor:
    position: int
    leader_epoch: int
    """That of the latest batch fetched. The leader checks that its own log has it up to the position."""
    end: int = 0
    paused: bool = False
    batches: Batches | None = None
    error: Exception | None = None


@dataclass
class _Fetch:
    future: Any
    cursors: dict[Partition, _Cursor]
    positions: dict[Partition, int]
    sent: float
    waited: float = 0.0
    """The seconds for which a poll has waited for it."""


class KafkaReader:
    """It holds one response from each broker, and in a backlog asks for the next while it is worked on."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._window = CongestionWindow(client.throttle, _LEAST_FETCH_BYTES, FETCH_BYTES)
        self._cursors: dict[Partition, _Cursor] = {}
        """In the order in which they are served: one that had its turn goes to the back."""
        self._fetches: dict[int, _Fetch] = {}
        self._changed = self._retry_at = 0.0
        self._failing_since: float | None = None

    def seek(self, positions: Offsets, leader_epochs: Epochs | None = None) -> None:
        epochs = leader_epochs or {}
        self._cursors.update({p: _Cursor(int(offset), epochs.get(p, -1)) for p, offset in positions.items()})
        self._changed = time.monotonic()

    def drop(self, partitions: Collection[Partition]) -> None:
        self._cursors = {p: cursor for p, cursor in self._cursors.items() if p not in partitions}

    def pause(self, partitions: Collection[Partition]) -> None:
        self._set_paused(partitions, True)

    def resume(self, partitions: Collection[Partition]) -> None:
        self._set_paused(partitions, False)

    def poll(self, timeout: float) -> list[Fetched]:
        deadline, wait = time.monotonic() + timeout, 0.0
        while True:
            self._exchange(wait)
            if fetched := self._take():
                # With no backlog, the answer would hold the next record alone, and be stale when it is read.
                if any(part.position < part.end for part in fetched):
                    self._prefetch()
                return fetched
            now = time.monotonic()
            if now >= deadline:
                return []
            wait = min(deadline, self._retry_at if self._retry_at > now else now + 1) - now

    def close(self) -> None:
        self._client.close()

    def _set_paused(self, partitions: Collection[Partition], paused: bool) -> None:
        for partition in partitions:
            if (cursor := self._cursors.get(partition)) and cursor.paused != paused:
                cursor.paused, self._changed = paused, time.monotonic()

    def _exchange(self, wait: float) -> None:
        try:
            self._request()
            began = time.monotonic()
            self._client.wait(wait)
            self._collect(time.monotonic() - began)
        except errors.KafkaError as error:
            now = time.monotonic()
            self._retry_at, self._failing_since = now + _RETRY_SECONDS, self._failing_since or now
            self._client.fail(error, now - self._failing_since, _GIVE_UP_SECONDS)

    def _prefetch(self) -> None:
        """Have the brokers work while the caller does. A failure will come again at the next poll."""
        with contextlib.suppress(errors.KafkaError, MissingTopic, BrokerUnavailable):
            self._request()
            for node in self._fetches:
                self._client.gather(node, 2 * FETCH_BYTES)

    def _request(self) -> None:
        now = time.monotonic()
        if now < self._retry_at:
            return
        active = {p: cursor for p, cursor in self._cursors.items() if not (cursor.paused or cursor.error)}
        wait = _BUSY_WAIT_MS if now - self._changed < _BUSY_SECONDS else _IDLE_WAIT_MS
        wait = _THROTTLED_WAIT_MS if self._client.throttle.request_quota else wait
        for node, epochs in sorted(self._client.by_leader(active).items(), reverse=True):
            cursors = {partition: active[partition] for partition in epochs}
            if node in self._fetches or any(cursor.batches for cursor in cursors.values()):
                continue
            if self._client.ready(node):
                request = _fetch_request(cursors, epochs, self._window.bytes, wait)
                positions = {partition: cursor.position for partition, cursor in cursors.items()}
                self._fetches[node] = _Fetch(self._client.send(node, request), cursors, positions, now)

    def _collect(self, waited: float) -> None:
        for node, fetch in list(self._fetches.items()):
            fetch.waited += waited
            if not fetch.future.is_done:
                self._client.expire(node, fetch.sent)
            if fetch.future.is_done:
                del self._fetches[node]
                self._receive(self._client.result(node, fetch.future), fetch)

    def _receive(self, response: Any, fetch: _Fetch) -> None:
        check(response, "a fetch")
        failed, size = None, 0
        for topic in response.responses:
            for answer in topic.partitions:
                partition = Partition(topic.topic, answer.partition_index)
                cursor = fetch.cursors[partition]
                if cursor.batches or cursor.position != fetch.positions[partition]:
                    continue  # a new leader has answered since
                if answer.error_code == errors.OffsetOutOfRangeError.errno or _diverges(answer):
                    cursor.error = OutOfRange(partition, cursor.position)
                elif answer.error_code:
                    failed = answer, f"topic {topic.topic!r}"
                elif answer.records:
                    size += len(answer.records)
                    _buffer(answer, partition, cursor)
        if size:
            self._window.adapt(size, fetch.waited)
        elif response.throttle_time_ms and self._client.throttle.request_quota:
            self._retry_at = time.monotonic() + _THROTTLED_RETRY_SECONDS
        elif response.throttle_time_ms:
            # A fetch that would pass the quota comes back empty, and at that size it might do so for ever.
            self._window.resize(self._window.bytes / 2)
        if failed:
            check(*failed)
        self._failing_since = None

    def _take(self) -> list[Fetched]:
        ready = {p: c for p, c in self._cursors.items() if (c.batches or c.error) and not c.paused}
        for cursor in ready.values():
            if cursor.error:
                raise cursor.error.with_traceback(None)
        fetched, budget = [], FETCH_BYTES
        for partition, cursor in ready.items():
            assert cursor.batches
            try:
                records = cursor.batches.take(budget)
            except Unreadable as error:
                cursor.error = error
                continue
            cursor.position = cursor.batches.position
            end = max(cursor.end, cursor.position)
            fetched.append(Fetched(partition, records, cursor.position, end, cursor.leader_epoch))
            cursor.batches = cursor.batches or None
            self._cursors[partition] = self._cursors.pop(partition)
            if (budget := budget - len(records.values.data)) <= 0:
                break
        return fetched


def _fetch_request(cursors: Mapping[Partition, _Cursor], epochs: Epochs, size: int, wait_ms: int) -> Any:
    partition_bytes = max(size // len(cursors), _LEAST_PARTITION_BYTES)
    entries = {
        partition: FetchRequest.FetchTopic.FetchPartition(
            partition=partition.number,
            current_leader_epoch=epochs[partition],
            fetch_offset=cursor.position,
            last_fetched_epoch=cursor.leader_epoch,
            partition_max_bytes=partition_bytes,
        )
        for partition, cursor in cursors.items()
    }
    return FetchRequest(
        max_wait_ms=wait_ms,
        min_bytes=1,
        max_bytes=size,
        isolation_level=IsolationLevel.READ_COMMITTED,
        topics=by_topic(entries),
        forgotten_topics_data=[],
        min_version=4,
        max_version=12,
    )


def _diverges(answer: Any) -> bool:
    return bool(answer.diverging_epoch and answer.diverging_epoch.end_offset >= 0)


def _buffer(answer: Any, partition: Partition, cursor: _Cursor) -> None:
    aborted = [Aborted(entry.first_offset, entry.producer_id) for entry in answer.aborted_transactions or ()]
    cursor.end = answer.last_stable_offset
    try:
        cursor.batches = Batches(partition, cursor.position, answer.records, aborted)
        cursor.leader_epoch = cursor.batches.leader_epoch if cursor.batches else cursor.leader_epoch
    except Unreadable as error:
        cursor.error = error
