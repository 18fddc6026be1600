"""The records of the state topic. docs/formats.md describes them."""

from typing import NamedTuple, Self, TypeVar

import msgspec
import xxhash

from stream_perc import __version__
from stream_perc.errors import UserError
from stream_perc.kafka.interface import Partition
from stream_perc.service.settings import Start

FORMAT = 1

JOURNAL, MANIFEST, CHUNK = "journal", "manifest", "chunk"
SINGLE, SEED = "all", "seed"
"""The lane of a service without --parallel, and the one that `reset` writes. Others are partition numbers."""

Positions = dict[Partition, int]


class Damaged(Exception):
    """A stored record cannot be read."""


class Key(NamedTuple):
    lane: str
    epoch: int
    """Rises whenever a process takes the lane over."""
    sequence: int
    """The number of a journal entry; for a snapshot, of the last entry that it includes."""
    kind: str
    part: int = 0

    def encode(self) -> bytes:
        return "/".join(map(str, self)).encode()

    @classmethod
    def decode(cls, data: bytes | None) -> Self | None:
        try:
            lane, epoch, sequence, kind, part = (data or b"").decode().split("/")
            return cls(lane, int(epoch), int(sequence), kind, int(part))
        except ValueError:
            return None

    def chunk(self, part: int) -> "Key":
        return self._replace(kind=CHUNK, part=part)


class Range(NamedTuple):
    """The offsets from `start` up to `stop`, which hold `size` records."""

    partition: Partition
    start: int
    stop: int
    size: int


class Stamped(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    release: str = __version__


class Entry(Stamped, kw_only=True):
    """What one commit did to the model: first a mix, then records."""

    mixed: dict[str, Range]
    """Where in the mix topic each other lane's share lies."""
    ranges: list[Range]
    order: bytes
    """For each record in turn, its position in `ranges`. Empty if the ranges were taken one after another."""
    input_checksum: str
    predictions_checksum: str


class Manifest(Stamped, kw_only=True):
    """Describes a snapshot, and by being written last shows that it is whole."""

    chunks: int = 0
    checksum: str = ""
    frozen: bool = False
    era: str
    """Differs after a reset, so that shares from before it are never mixed in."""
    topic: str
    topic_ids: dict[str, str] = {}
    positions: list[tuple[Partition, int]]
    silent_below: list[tuple[Partition, int]] = []
    start: Start | None = None
    """In a seed, where to begin if `positions` is for another topic."""


S = TypeVar("S", bound=Stamped)


def encode(record: Stamped) -> bytes:
    return msgspec.json.encode(record)


def decode(data: bytes, shape: type[S]) -> S:
    try:
        stamp = msgspec.json.decode(data, type=Stamped)
        if stamp.format > FORMAT:
            raise UserError(
                f"the state was stored by a newer stream-perc ({stamp.release}, format {stamp.format}), and "
                f"this release ({__version__}) reads up to format {FORMAT}: upgrade stream-perc"
            )
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(f"its {shape.__name__.lower()} cannot be read") from error


def transactional_id(name: str, lane: str) -> str:
    return name if lane == SINGLE else f"{name}-{lane}"


def checksum(data: bytes | bytearray) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def chunk_size(size_limit: int) -> int:
    """The largest chunk that fits a topic's size limit, with room for a key."""
    return min(size_limit - 128, 900_000)
