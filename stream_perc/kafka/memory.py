"""A broker within the process, with Kafka's transactions, fencing and groups."""

import itertools
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from stream_perc.core.arrays import Ints
from stream_perc.kafka.assignment import assign
from stream_perc.kafka.congestion import Throttle
from stream_perc.kafka.interface import (
    Fenced,
    Fetched,
    GroupMember,
    LeaderEpoch,
    MissingTopic,
    Offset,
    Partition,
    Topic,
    WriteFailed,
    Writer,
)
from stream_perc.kafka.memory_partition import MemoryPartition, Transaction
from stream_perc.kafka.outgoing import Outgoing, size_limit

_POLL_BYTES = 4 << 20
"""As in a fetch from Kafka."""


class _MemoryTopic(NamedTuple):
    id: str
    config: Mapping[str, str]
    partitions: list[MemoryPartition]


class MemoryBroker:
    """With `retention_bytes`, each partition holds about that much, so it can be fed for ever.

    Services that share one stand for processes on one cluster, so `close` leaves it usable.
    """

    def __init__(self, retention_bytes: int | None = None) -> None:
        self.changed = threading.Condition()
        self.throttle = Throttle()
        self.groups: defaultdict[str, list[MemoryMember]] = defaultdict(list)
        self.group_offsets: defaultdict[str, dict[Partition, int]] = defaultdict(dict)
        self._retention = retention_bytes
        self._topics: dict[str, _MemoryTopic] = {}
        self._writers: dict[str, MemoryWriter] = {}
        self._assignment_numbers = itertools.count(1)

    def describe(self, topic: str) -> Topic:
        found = self._topic(topic)
        return Topic(topic, found.id, len(found.partitions))

    def create(self, topic: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> Topic:
        with self.changed:
            if topic not in self._topics:
                self._topics[topic] = _MemoryTopic(
                    str(uuid.uuid4()), {"cleanup.policy": "delete", **(config or {})}, []
                )
                self.grow(topic, max(partitions, 1))
            return self.describe(topic)

    def grow(self, topic: str, partitions: int) -> None:
        """Add partitions, up to this many."""
        with self.changed:
            found = self._topic(topic)
            compacted = "compact" in found.config["cleanup.policy"]
            for number in range(len(found.partitions), partitions):
                found.partitions.append(MemoryPartition(Partition(topic, number), compacted, self._retention))
            for group in self.groups:
                self.rebalance(group)

    def delete(self, topic: str) -> None:
        """Delete a topic, with the groups' offsets in it."""
        with self.changed:
            for partition in self._topic(topic).partitions:
                for offsets in self.group_offsets.values():
                    offsets.pop(partition.name, None)
            del self._topics[topic]

    def partition(self, partition: Partition) -> MemoryPartition:
        partitions = self._topic(partition.topic).partitions
        if partition.number >= len(partitions):
            raise MissingTopic(str(partition))
        return partitions[partition.number]

    def config(self, topic: str) -> Mapping[str, str]:
        return self._topic(topic).config

    def size_limit(self, topic: str) -> int:
        return size_limit(self.config(topic))

    def offsets(self, partitions: Collection[Partition], at: Offset | int) -> dict[Partition, int]:
        with self.changed:
            return {partition: self.partition(partition).offset(at) for partition in partitions}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        with self.changed:
            return {p: offset for p, offset in self.group_offsets[group].items() if p in partitions}

    def leader_epochs(self, group: str, positions: Mapping[Partition, int]) -> dict[Partition, LeaderEpoch]:
        """There are no replicas, and so no leaders."""
        return {}

    def members(self, group: str) -> int:
        with self.changed:
            return len(self.groups[group])

    def reader(self) -> "MemoryReader":
        return MemoryReader(self)

    def member(self, group: str, topics: Sequence[str], *, spread: bool = False) -> "MemoryMember":
        with self.changed:
            member = MemoryMember(self, group, topics, spread)
            self.groups[group].append(member)
            self.rebalance(group)
            return member

    def writer(self, transactional_id: str | None = None) -> "MemoryWriter":
        with self.changed:
            writer = MemoryWriter(self, transactional=transactional_id is not None)
            if transactional_id is not None:
                if transactional_id in self._writers:
                    self._writers[transactional_id].fail(
                        Fenced(f"another writer took over {transactional_id!r}")
                    )
                self._writers[transactional_id] = writer
            return writer

    def close(self) -> None:
        """There is nothing to release."""

    def rebalance(self, group: str) -> None:
        members = {f"{rank:09}": member for rank, member in enumerate(self.groups[group])}
        if not members:
            return
        leader = self.groups[group][0]
        topics = [self._topics[topic] for topic in leader.topics if topic in self._topics]
        partitions = [partition.name for topic in topics for partition in topic.partitions]
        for _ in ("revoke", "assign"):
            owned = {name: member.owned.keys() for name, member in members.items()}
            for name, assigned in assign(partitions, owned, leader.spread).items():
                before = members[name].owned
                members[name].owned = {
                    p: before.get(p) or next(self._assignment_numbers) for p in sorted(assigned)
                }

    def _topic(self, topic: str) -> _MemoryTopic:
        if topic not in self._topics:
            raise MissingTopic(topic)
        return self._topics[topic]


class MemoryMember:
    def __init__(self, broker: MemoryBroker, group: str, topics: Sequence[str], spread: bool) -> None:
        self.group, self.topics, self.spread = group, topics, spread
        self.owned: dict[Partition, int] = {}
        self._broker = broker

    def assignment(self) -> Mapping[Partition, int]:
        with self._broker.changed:
            return self.owned

    def joined(self) -> bool:
        return self in self._broker.groups[self.group]

    def close(self) -> None:
        with self._broker.changed:
            if self.joined():
                self.owned = {}
                self._broker.groups[self.group].remove(self)
                self._broker.rebalance(self.group)


class MemoryReader:
    def __init__(self, broker: MemoryBroker) -> None:
        self._broker = broker
        self._positions: dict[Partition, int] = {}
        self._paused: set[Partition] = set()

    def seek(
        self, positions: Mapping[Partition, int], leader_epochs: Mapping[Partition, int] | None = None
    ) -> None:
        self._positions.update(positions)
        self.resume(positions)

    def drop(self, partitions: Collection[Partition]) -> None:
        self._positions = {p: offset for p, offset in self._positions.items() if p not in partitions}

    def pause(self, partitions: Collection[Partition]) -> None:
        self._paused.update(partitions)

    def resume(self, partitions: Collection[Partition]) -> None:
        self._paused.difference_update(partitions)

    def poll(self, timeout: float) -> list[Fetched]:
        deadline = time.monotonic() + timeout
        with self._broker.changed:
            while not (fetched := self._read()) and (left := deadline - time.monotonic()) > 0:
                self._broker.changed.wait(left)
        self._positions.update({part.partition: part.position for part in fetched})
        return fetched

    def close(self) -> None:
        self._positions = {}

    def _read(self) -> list[Fetched]:
        wanted = {p: offset for p, offset in self._positions.items() if p not in self._paused}
        parts = (
            self._broker.partition(p).read(offset, _POLL_BYTES // len(wanted)) for p, offset in wanted.items()
        )
        return [part for part in parts if part]


class MemoryWriter(Writer):
    def __init__(self, broker: MemoryBroker, transactional: bool) -> None:
        self._broker = broker
        self._transaction = Transaction(None if transactional else True)
        self._touched: set[MemoryPartition] = set()
        self._failure: WriteFailed | None = None

    def _size_limit(self, topic: str) -> int:
        return self._broker.size_limit(topic)

    def _append(self, topic: str, partition: int | Ints, outgoing: Outgoing) -> None:
        with self._broker.changed:
            self.flush()
            for number, which in outgoing.by_partition(partition):
                target = self._broker.partition(Partition(topic, number))
                target.append(outgoing, which, self._transaction)
                self._touched.add(target)
            self._broker.changed.notify_all()

    def flush(self) -> None:
        if self._failure:
            raise self._failure

    def commit(
        self,
        offsets: Mapping[Partition, int] | None = None,
        member: GroupMember | None = None,
        leader_epochs: Mapping[Partition, int] | None = None,
    ) -> None:
        with self._broker.changed:
            if offsets:
                assert isinstance(member, MemoryMember)
                if not offsets.keys() <= member.owned.keys():
                    self.fail(Fenced(f"this member of group {member.group!r} has lost its partitions"))
                self.flush()
                self._broker.group_offsets[member.group].update(offsets)
            self.flush()
            self._end(committed=True)

    def close(self) -> None:
        self.fail(WriteFailed("the writer is closed"))

    def fail(self, failure: WriteFailed) -> None:
        """Abort the open transaction, and raise `failure` from every later call."""
        with self._broker.changed:
            self._failure = self._failure or failure
            self._end(committed=False)

    def _end(self, committed: bool) -> None:
        if self._transaction.committed is None:
            self._transaction.committed = committed
            for partition in self._touched:
                partition.mark(self._transaction)
            self._transaction = Transaction()
            self._broker.changed.notify_all()
        self._touched.clear()
