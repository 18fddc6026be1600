"""A broker within the process, for the demo.

It serves one service and never fails, so it needs neither transactions nor rebalances: a record is stored as
it is sent, and a group's one member has every partition.
"""

import math
import threading
import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from stream_perc.core.arrays import Ints
from stream_perc.kafka.congestion import Throttle
from stream_perc.kafka.interface import (
    Broker,
    Epochs,
    Fetched,
    GroupMember,
    LeaderEpoch,
    MissingTopic,
    Offset,
    Offsets,
    Partition,
    Topic,
    Writer,
)
from stream_perc.kafka.memory_partition import MemoryPartition
from stream_perc.kafka.outgoing import Outgoing

_POLL_BYTES = 4 << 20
"""As in a fetch from Kafka."""


class _MemoryTopic(NamedTuple):
    id: str
    config: Mapping[str, str]
    partitions: list[MemoryPartition]


class MemoryBroker(Broker):
    """With `retention_bytes`, each partition holds about that much, so it can be fed for ever."""

    def __init__(self, retention_bytes: float = math.inf) -> None:
        self.changed = threading.Condition()
        self.throttle = Throttle()
        self.groups: defaultdict[str, list[MemoryMember]] = defaultdict(list)
        self.group_offsets: defaultdict[str, dict[Partition, int]] = defaultdict(dict)
        self._retention = retention_bytes
        self._topics: dict[str, _MemoryTopic] = {}

    def describe(self, topic: str) -> Topic:
        found = self._topic(topic)
        return Topic(topic, found.id, len(found.partitions))

    def create(self, topic: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> Topic:
        config = {"cleanup.policy": "delete", **(config or {})}
        compacted = "compact" in config["cleanup.policy"]
        names = [Partition(topic, number) for number in range(max(partitions, 1))]
        logs = [MemoryPartition(name, compacted, self._retention) for name in names]
        self._topics.setdefault(topic, _MemoryTopic(str(uuid.uuid4()), config, logs))
        return self.describe(topic)

    def partition(self, partition: Partition) -> MemoryPartition:
        partitions = self._topic(partition.topic).partitions
        if partition.number >= len(partitions):
            raise MissingTopic(str(partition))
        return partitions[partition.number]

    def config(self, topic: str) -> Mapping[str, str]:
        return self._topic(topic).config

    def offsets(self, partitions: Collection[Partition], at: Offset | int) -> dict[Partition, int]:
        with self.changed:
            return {partition: self.partition(partition).offset(at) for partition in partitions}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        with self.changed:
            return {p: offset for p, offset in self.group_offsets[group].items() if p in partitions}

    def leader_epochs(self, group: str, positions: Offsets) -> dict[Partition, LeaderEpoch]:
        """There are no replicas, and so no leaders."""
        return {}

    def members(self, group: str) -> int:
        return sum(member.joined() for member in self.groups[group])

    def reader(self) -> "MemoryReader":
        return MemoryReader(self)

    def member(self, group: str, topics: Sequence[str], *, spread: bool = False) -> "MemoryMember":
        owned = {log.name: 1 for topic in topics for log in self._topic(topic).partitions}
        self.groups[group].append(member := MemoryMember(group, owned))
        return member

    def writer(self, transactional_id: str | None = None) -> "MemoryWriter":
        return MemoryWriter(self)

    def close(self) -> None:
        """There is nothing to release."""

    def _topic(self, topic: str) -> _MemoryTopic:
        if topic not in self._topics:
            raise MissingTopic(topic)
        return self._topics[topic]


class MemoryMember:
    def __init__(self, group: str, owned: dict[Partition, int]) -> None:
        self.group, self.owned, self._joined = group, owned, True

    def assignment(self) -> Mapping[Partition, int]:
        return self.owned

    def joined(self) -> bool:
        return self._joined

    def close(self) -> None:
        self.owned, self._joined = {}, False


class MemoryReader:
    def __init__(self, broker: MemoryBroker) -> None:
        self._broker = broker
        self._positions: dict[Partition, int] = {}
        self._paused: set[Partition] = set()

    def seek(self, positions: Offsets, leader_epochs: Epochs | None = None) -> None:
        self._positions.update(positions)
        self.resume(positions)

    def drop(self, partitions: Collection[Partition]) -> None:
        self._positions = {p: offset for p, offset in self._positions.items() if p not in partitions}

    def pause(self, partitions: Collection[Partition]) -> None:
        self._paused.update(partitions)

    def resume(self, partitions: Collection[Partition]) -> None:
        self._paused.difference_update(partitions)

    def poll(self, timeout: float) -> list[Fetched]:
        with self._broker.changed:
            fetched = self._broker.changed.wait_for(self._read, timeout)
        self._positions.update({part.partition: part.position for part in fetched})
        return fetched

    def close(self) -> None:
        self._positions = {}

    def _read(self) -> list[Fetched]:
        wanted = {p: offset for p, offset in self._positions.items() if p not in self._paused}
        parts = (self._broker.partition(p).read(at, _POLL_BYTES // len(wanted)) for p, at in wanted.items())
        return [part for part in parts if part]


class MemoryWriter(Writer):
    def __init__(self, broker: MemoryBroker) -> None:
        self._broker = broker

    def flush(self) -> None:
        """All that was sent is stored already."""

    def commit(
        self, offsets: Offsets | None = None, member: GroupMember | None = None, epochs: Epochs | None = None
    ) -> None:
        if offsets and member:
            with self._broker.changed:
                self._broker.group_offsets[member.group].update(offsets)

    def close(self) -> None:
        """There is nothing to release."""

    def _size_limit(self, topic: str) -> int:
        return self._broker.size_limit(topic)

    def _append(self, topic: str, partition: int | Ints, outgoing: Outgoing) -> None:
        with self._broker.changed:
            for number, which in outgoing.by_partition(partition):
                self._broker.partition(Partition(topic, number)).append(outgoing, which)
            self._broker.changed.notify_all()
