"""What a schema registry says of an id."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias


class Schema(NamedTuple):
    kind: str
    """The registry's `schemaType`: AVRO, JSON or PROTOBUF."""
    text: str
    references: tuple["Schema", ...] = ()


Schemas: TypeAlias = Callable[[int], Schema | None]


class UnusableSchema(Exception):
    """The registry is well, but gives nothing usable for this id. The message says why."""
