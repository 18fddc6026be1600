"""What a schema registry says of an id."""

from typing import NamedTuple


class Schema(NamedTuple):
    kind: str
    """The registry's `schemaType`: AVRO, JSON or PROTOBUF."""
    text: str
    references: tuple["Schema", ...] = ()


class UnusableSchema(Exception):
    """The registry is well, but gives nothing usable for this id. The message says why."""
