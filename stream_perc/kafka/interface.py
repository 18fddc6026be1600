"""What the service needs of a broker. Apache Kafka and the in-process broker both provide it.

Every call ends within a bounded time, and every error's message is one line that holds no secret.
Threads may share a `Broker` or a `GroupMember`; a `Reader` or a `Writer` serves one thread at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

from stream_perc.core.arrays import Ints, Longs, Spans
from stream_perc.core.records import Records
from stream_perc.errors import UserError
from stream_perc.kafka.congestion import Throttle
from stream_perc.kafka.outgoing import Outgoing, size_limit


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


Offsets = Mapping[Partition, int]
Epochs = Mapping[Partition, int]
"""Leader epochs."""


class Topic(NamedTuple):
    name: str
    id: str
    """Differs when a topic is deleted and made again. Empty if the broker does not tell."""
    partitions: int


def ids_differ(first: str, second: str) -> bool:
    """Topics gain their ids when brokers are upgraded to 2.8 or later, so an empty one proves nothing."""
    return bool(first and second) and first != second


class LeaderEpoch(NamedTuple):
    """The records that one leader of a partition appended."""

    number: int
    end: int
    """The offset after the last of them that the partition still has."""


class Offset(Enum):
    EARLIEST = "earliest"
    LAST_STABLE = "last stable offset"
    """As far as a reader can get now: up to the first transaction that is still open."""
    HIGH_WATERMARK = "high watermark"


class Fetched(NamedTuple):
    """A run of one partition's committed records, without their headers. `records.is_label` is all false."""

    partition: Partition
    records: Records
    """Empty when only transaction markers, aborted records or compacted gaps were passed."""
    position: int
    """The offset at which reading goes on. Markers count, so it does reach the partition's end."""
    end: int
    """`Offset.LAST_STABLE` at the time of the fetch: the lag is `end - position`."""
    leader_epoch: int = -1
    """That of the latest record fetched, or -1 if it is unknown."""


class BrokerError(Exception):
    """A failure that is not the user's to fix."""


class BrokerUnavailable(BrokerError):
    """No broker answers, or not yet. Nothing was changed: try the same call again."""


class MissingTopic(BrokerError):
    """The topic does not exist. It may appear, so a service waits for it."""

    def __init__(self, topic: str) -> None:
        super().__init__(f"topic {topic!r} does not exist")
        self.topic = topic


class OutOfRange(BrokerError):
    """A reader's position is not in the log, or the log was truncated below it and has grown again.

    It is raised until the reader seeks or drops the partition.
    """

    def __init__(self, partition: Partition, offset: int) -> None:
        super().__init__(f"offset {offset} is not in {partition}")
        self.partition, self.offset = partition, offset


class WriteFailed(BrokerError):
    """The writer can no longer be used, and whether its last commit took effect is unknown.

    Close it. If the partitions are still assigned, make a new one, which commits or aborts the old
    transaction, and read what was committed.
    """


class Fenced(WriteFailed):
    """Another writer has the transactional id, or the member has lost its partitions."""


class Refused(UserError):
    """The cluster refuses these settings: a password, a certificate, an ACL, a name or a timeout."""


class TooLarge(UserError):
    """A record is over its topic's size limit. Nothing of that send was written, and the writer can go on."""


class Unreadable(UserError):
    """A stored batch is corrupt or expands past the limit. Seeking to `resume` passes over it."""

    def __init__(self, partition: Partition, offset: int, resume: int, cause: str) -> None:
        super().__init__(f"the records of {partition} from offset {offset} to {resume - 1} {cause}")
        self.partition, self.offset, self.resume = partition, offset, resume


class Reader(Protocol):
    """Reads committed records from any partitions, outside any group, holding a bounded number of bytes."""

    def seek(self, positions: Offsets, leader_epochs: Epochs | None = None) -> None:
        """Read these partitions from these offsets, beside those already being read, and unpause them.

        Given the leader epochs of the records before, it notices a truncation from its first fetch on.
        """

    def drop(self, partitions: Collection[Partition]) -> None: ...

    def pause(self, partitions: Collection[Partition]) -> None: ...

    def resume(self, partitions: Collection[Partition]) -> None: ...

    def poll(self, timeout: float) -> list[Fetched]:
        """Return as soon as any position has moved, with a few megabytes at most; empty after `timeout`.

        A partition appears at most once. Raises BrokerUnavailable, MissingTopic,
        OutOfRange, Unreadable and Refused; nothing is lost by any of them.
        """

    def close(self) -> None: ...


class GroupMember(Protocol):
    """A consumer group's member. It joins, heartbeats and rebalances in the background, and reads nothing.

    Rebalances are cooperative, so a partition that stays is not disturbed. One that moves goes at once:
    work on it that was not committed is lost, and the next owner does it again.
    """

    group: str

    def assignment(self) -> Mapping[Partition, int]:
        """The partitions assigned now, each with a number that changes if it was revoked and assigned again.

        It is cheap and never blocks, and is empty while the group has not confirmed the member within a
        session timeout. If this is not called for five minutes the member leaves the group, so that a stuck
        process fails over. Raises Refused.
        """

    def joined(self) -> bool:
        """It is in the group, with or without partitions."""

    def close(self) -> None:
        """Leave the group, so that another member takes over at once."""


class Writer(ABC):
    """Writes in order and without duplicates. A transaction begins with the first send after a commit."""

    @property
    def sending_seconds(self) -> float:
        """The time that its records have spent on their way to the brokers, in all."""
        return 0.0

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
        """Queue records for one partition, or each for its own. A null value is a tombstone.

        `headers` gives each header's value for every record; `timestamps` default to now. The bytes are
        copied before it returns, and may wait for a flush or a commit. It blocks while too much is queued.
        Raises TooLarge, MissingTopic, WriteFailed and Refused.
        """
        outgoing = Outgoing.of(values, keys, headers, timestamps)
        if (size := outgoing.largest()) > (limit := self._size_limit(topic)):
            raise TooLarge(
                f"a record of {size:,} bytes is over the limit of {limit:,} for topic {topic!r}: "
                "raise its max.message.bytes"
            )
        self._append(topic, partition, outgoing)

    @abstractmethod
    def flush(self) -> None:
        """Wait until all that was sent is stored, without committing it. Raises WriteFailed and Refused."""

    @abstractmethod
    def commit(
        self, offsets: Offsets | None = None, member: GroupMember | None = None, epochs: Epochs | None = None
    ) -> None:
        """Wait until all that was sent is stored, and commit it with the group's offsets.

        The two are atomic if the writer is transactional; if not, the offsets follow the records. `member`
        must be assigned every partition in `offsets`. Raises WriteFailed and Refused.
        """

    @abstractmethod
    def close(self) -> None:
        """Abort what was not committed, if that can be done quickly. Never raises."""

    @abstractmethod
    def _size_limit(self, topic: str) -> int: ...

    @abstractmethod
    def _append(self, topic: str, partition: int | Ints, outgoing: Outgoing) -> None: ...


class Broker(Protocol):
    """Any call may raise BrokerUnavailable or Refused, and one that names a topic may raise MissingTopic."""

    throttle: Throttle

    def describe(self, topic: str) -> Topic:
        """Asks the cluster afresh, and never creates the topic."""

    def create(self, topic: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> Topic:
        """Make the topic with the cluster's default replication. One that exists is returned as it is.

        With -1 partitions it gets the cluster's default number.
        """

    def config(self, topic: str) -> Mapping[str, str]:
        """The topic's settings in force, such as `cleanup.policy`. Empty if an ACL hides them."""

    def size_limit(self, topic: str) -> int:
        """The most bytes that one record's key, value and headers (names and values) may add up to."""
        return size_limit(self.config(topic))

    def offsets(self, partitions: Collection[Partition], at: Offset | int) -> dict[Partition, int]:
        """The offsets at an edge, or of the first records from a time in milliseconds on, else the end."""

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The group's offsets, for those of the partitions that have one."""

    def leader_epochs(self, group: str, positions: Offsets) -> dict[Partition, LeaderEpoch]:
        """The epochs that the group committed with these very offsets, where it did.

        One that now ends before its offset was truncated, as an unclean leader election does.
        """

    def members(self, group: str) -> int:
        """How many members the group has."""

    def reader(self) -> Reader: ...

    def member(self, group: str, topics: Sequence[str], *, spread: bool = False) -> GroupMember:
        """Join a group. One member is assigned every partition, for as long as it lives.

        With `spread`, partition numbers are shared out evenly instead, and partitions of the same number stay
        together across the topics. Partitions added later are assigned within seconds.
        """

    def writer(self, transactional_id: str | None = None) -> Writer:
        """With an id, this fences every earlier writer of that id and ends its open transaction."""

    def close(self) -> None:
        """Close it with all its readers, writers and members, within two seconds."""
