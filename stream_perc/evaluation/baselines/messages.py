"""What passes between this process and the one that runs river."""

import struct
from typing import IO, TypeVar

import msgspec

RIVALS = (
    "river.Perceptron",
    "river.LogisticRegression",
    "river.PAClassifier",
    "river.HoeffdingTreeClassifier",
)

TREE_FEATURES = 1000
"""The tree keeps statistics on every feature in every leaf, so it is shown only the first to appear."""

_LENGTH = struct.Struct("<Q")
M = TypeVar("M", bound=msgspec.Struct)


class Job(msgspec.Struct):
    """Labelled rows, as the bytes of their arrays, for the learners of one panel."""

    panel: int
    bounds: bytes
    feature: bytes
    value: bytes
    kind: bytes
    """The kind of each entry's feature."""
    labels: list[int]
    fields: dict[int, str]
    """The field of each level that the tree may meet, unless an earlier job named it."""
    closed: list[int] = []
    """Panels whose learners are no longer needed."""


class JobResult(msgspec.Struct):
    wrong: list[bytes]
    """For each of RIVALS, a byte for each row."""
    seconds: float
    """The processor time that the job took."""
    fault: str | None = None
    """The kind of error that ended the panel's learners. Its message might quote a feature's value."""


def send(pipe: IO[bytes], message: msgspec.Struct) -> None:
    body = msgspec.msgpack.encode(message)
    pipe.write(_LENGTH.pack(len(body)) + body)
    pipe.flush()


def receive(pipe: IO[bytes], shape: type[M]) -> M:
    head = pipe.read(_LENGTH.size)
    if len(head) < _LENGTH.size:
        raise EOFError("the other process has ended")
    return msgspec.msgpack.decode(pipe.read(*_LENGTH.unpack(head)), type=shape)
