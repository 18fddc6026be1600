"""The records of the state topic. docs/formats.md describes them."""

from typing import NamedTuple, Self, TypeVar

import msgspec
import xxhash

from stream_perc import __version__
from stream_perc.errors import UserError
from stream_perc.kafka.interface import Partition
from stream_perc.persistence.format_1 import topics as format_1
from stream_perc.service.errors import DamagedRecord
from stream_perc.service.settings import Start
from stream_perc.settings import ModelSettings

FORMAT = 2

JOURNAL, MANIFEST, CHUNK = "journal", "manifest", "chunk"
SINGLE, SEED = "all", "seed"
"""The task id of a service without --parallel, and the one that `reset` writes. Others are partitions."""


class StateKey(NamedTuple):
    task_id: str
    epoch: int
    """Rises whenever a process takes the task over."""
    sequence: int
    """The number of a journal entry; for a snapshot, of the last entry that it includes."""
    kind: str
    part: int = 0

    def encode(self) -> bytes:
        return "/".join(map(str, self)).encode()

    @classmethod
    def decode(cls, data: bytes | None) -> Self | None:
        try:
            task_id, epoch, sequence, kind, part = (data or b"").decode().split("/")
            return cls(task_id, int(epoch), int(sequence), kind, int(part))
        except ValueError:
            return None

    def chunk(self, part: int) -> "StateKey":
        return self._replace(kind=CHUNK, part=part)


class OffsetRange(NamedTuple):
    """The offsets from `start` up to `stop`, which hold `size` records."""

    partition: Partition
    start: int
    stop: int
    size: int


class Versioned(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    release: str = __version__

    @property
    def by_this_release(self) -> bool:
        return (self.format, self.release) == (FORMAT, __version__)


class JournalEntry(Versioned, kw_only=True):
    """What one commit did to the model: first an averaging, then records."""

    settings: ModelSettings | None = None
    """At a takeover, the new settings that the model goes on under."""
    model_updates: dict[int, OffsetRange]
    """By task, where the sync topic holds each model update that was averaged in."""
    ranges: list[OffsetRange]
    order: bytes
    """For each record in turn, its index in `ranges`. Empty if the ranges were taken one after another."""
    input_checksum: str
    predictions_checksum: str


class Manifest(Versioned, kw_only=True):
    """Describes a snapshot, and by being written last shows that it is whole."""

    chunk_count: int = 0
    checksum: str = ""
    frozen: bool = False
    generation: str
    topic: str
    topic_ids: dict[str, str] = {}
    offsets: list[tuple[Partition, int]]
    publish_from: list[tuple[Partition, int]] = []
    start: Start | None = None
    """In a seed, where to begin if `offsets` is for another topic."""
    carried: bool = False
    """In a seed, that its model has the service's waiting events in place of its own."""


V = TypeVar("V", bound=Versioned)


def decode(data: bytes, shape: type[V]) -> V:
    try:
        fields = msgspec.json.decode(data)
        version = msgspec.convert(fields, Versioned)
        if version.format > FORMAT:
            raise UserError(
                f"the state was stored by a newer stream-perc ({version.release}, format {version.format}), "
                f"and this release ({__version__}) reads up to format {FORMAT}: upgrade stream-perc"
            )
        fields = format_1.migrate(fields) | {"format": 1} if version.format == 1 else fields
        return msgspec.convert(fields, shape, str_keys=True)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedRecord(f"its {shape.__name__.lower()} cannot be read") from error


def transactional_id(name: str, task_id: str) -> str:
    return name if task_id == SINGLE else f"{name}-{task_id}"


def checksum(data: bytes | bytearray) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def split(data: bytes | memoryview, size_limit: int) -> list[bytes]:
    """Chunks that fit a topic's size limit with room for a key, and Kafka's default limit of 1 MB."""
    size = min(size_limit - 128, 900_000)
    return [bytes(data[at : at + size]) for at in range(0, len(data), size)]
