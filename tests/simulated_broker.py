"""The in-process broker, with Kafka's transactions, fencing and rebalances, and topics that a test may alter.

Services that share one stand for processes on one cluster. tests/kafka/test_protocol.py holds it to Kafka.
"""

import itertools
import math

from stream_perc.kafka.assignment import assign
from stream_perc.kafka.interface import Fenced, Offset, Partition, WriteFailed
from stream_perc.kafka.memory import MemoryBroker, MemoryMember, MemoryWriter
from stream_perc.kafka.memory_partition import MemoryPartition


class SimulatedBroker(MemoryBroker):
    def __init__(self):
        super().__init__()
        self._writers = {}
        self._assignment_numbers = itertools.count(1)

    def create(self, topic, partitions=1, config=None):
        with self.changed:
            if topic not in self._topics:
                count = super().create(topic, partitions, config).partitions
                self._topics[topic].partitions.clear()
                self.grow(topic, count)
            return self.describe(topic)

    def describe(self, topic):
        with self.changed:
            return super().describe(topic)

    def grow(self, topic, partitions):
        """Add partitions, up to this many."""
        with self.changed:
            logs = self._topic(topic).partitions
            logs += [_Partition(Partition(topic, number)) for number in range(len(logs), partitions)]
            for group in list(self.groups):
                self.rebalance(group)

    def delete(self, topic):
        """Delete a topic, with the groups' offsets in it."""
        with self.changed:
            for log in self._topics.pop(topic).partitions:
                for offsets in self.group_offsets.values():
                    offsets.pop(log.name, None)

    def member(self, group, topics, *, spread=False):
        with self.changed:
            self.groups[group].append(member := _Member(self, group, topics, spread))
            self.rebalance(group)
            return member

    def writer(self, transactional_id=None):
        with self.changed:
            writer = _Writer(self, transactional=transactional_id is not None)
            if transactional_id is not None:
                if earlier := self._writers.get(transactional_id):
                    earlier.fail(Fenced(f"another writer took over {transactional_id!r}"))
                self._writers[transactional_id] = writer
            return writer

    def rebalance(self, group):
        joined = [member for member in self.groups[group] if member.joined()]
        if not joined:
            return
        members, leader = {f"{rank:09}": member for rank, member in enumerate(joined)}, joined[0]
        topics = [self._topics[topic] for topic in leader.topics if topic in self._topics]
        partitions = [log.name for topic in topics for log in topic.partitions]
        for _ in ("revoke", "assign"):
            owned = {name: member.owned.keys() for name, member in members.items()}
            for name, assigned in assign(partitions, owned, leader.spread).items():
                before = members[name].owned
                members[name].owned = {
                    p: before.get(p) or next(self._assignment_numbers) for p in sorted(assigned)
                }


class _Partition(MemoryPartition):
    """It keeps every record until a test deletes or compacts some."""

    def __init__(self, name):
        super().__init__(name, compacted=False, retention=math.inf)
        self.open = {}
        """For each writer with an open transaction, the first offset of each of its batches."""

    def offset(self, at):
        if at in (Offset.EARLIEST, Offset.HIGH_WATERMARK):
            return super().offset(at)
        return min([super().offset(at), *(starts[0] for starts in self.open.values())])

    def compact(self):
        assert not self.open
        super().compact()

    def mark(self, writer, committed):
        """End a transaction with a marker, which takes up an offset."""
        starts = self.open.pop(writer)
        if not committed:
            self.batches = [batch for batch in self.batches if batch.offset[0] not in starts]
        self.end += 1


class _Member(MemoryMember):
    def __init__(self, broker, group, topics, spread):
        super().__init__(group, {})
        self._broker, self.topics, self.spread = broker, topics, spread

    def assignment(self):
        with self._broker.changed:
            return super().assignment()

    def close(self):
        with self._broker.changed:
            super().close()
            self._broker.rebalance(self.group)


class _Writer(MemoryWriter):
    def __init__(self, broker, transactional):
        super().__init__(broker)
        self._transactional, self._touched, self._failure = transactional, set(), None

    def flush(self):
        if self._failure:
            raise self._failure

    def commit(self, offsets=None, member=None, epochs=None):
        with self._broker.changed:
            if offsets and not offsets.keys() <= member.owned.keys():
                self.fail(Fenced(f"this member of group {member.group!r} has lost its partitions"))
            self.flush()
            super().commit(offsets, member, epochs)
            self._end(committed=True)

    def close(self):
        self.fail(WriteFailed("the writer is closed"))

    def fail(self, failure):
        """Abort the open transaction, and raise `failure` from every later call."""
        with self._broker.changed:
            self._failure = self._failure or failure
            self._end(committed=False)

    def _append(self, topic, partition, outgoing):
        with self._broker.changed:
            self.flush()
            for number, _ in outgoing.by_partition(partition) if self._transactional else ():
                log = self._broker.partition(Partition(topic, number))
                log.open.setdefault(self, []).append(log.end)
                self._touched.add(log)
            super()._append(topic, partition, outgoing)

    def _end(self, committed):
        while self._touched:
            self._touched.pop().mark(self, committed)
        self._broker.changed.notify_all()
