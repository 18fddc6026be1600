"""What a schema registry says of an id."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias
from uuid import UUID

SchemaId: TypeAlias = int | UUID


class Schema(NamedTuple):
    kind: str
    """The registry's `schemaType`: AVRO, JSON or PROTOBUF."""
    text: str
    """For Protobuf, a `FileDescriptorProto` in base64."""
    references: tuple["Schema", ...] = ()
    name: str = ""
    """The path by which a Protobuf reference is imported."""


Schemas: TypeAlias = Callable[[SchemaId, str | None], Schema | None]
"""It takes the record's subject too, if that is known, since each context of a registry has its own ids."""


class UnusableSchema(Exception):
    """The registry is well, but gives nothing usable for this id. The message says why."""


def describe(schema_id: SchemaId) -> str:
    return f"the {'GUID' if isinstance(schema_id, UUID) else 'id'} {schema_id}"
