"""A registry's Protobuf schema as descriptors, with the files that it imports."""

import base64
import importlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from stream_perc.decode.schemas import Schema, UnusableSchema

_GOOGLE = re.compile(r"(google/(?:protobuf|type)/\w+)\.proto")
"""Serialisers need not register these, nor Confluent's own files."""
_CONFLUENT = {
    "confluent/type/decimal.proto": ("Decimal", {"value": "BYTES", "precision": "UINT32", "scale": "INT32"}),
    "confluent/type/variant.proto": ("Variant", {"metadata": "BYTES", "value": "BYTES"}),
}
_MOVED = {"confluent/types/decimal.proto": "confluent/type/decimal.proto"}
_ROOT = "the registry's schema"


def message_types(source: Schema) -> tuple[list[Any], list[Any]]:
    """The descriptors of the schema's top-level messages, in order, and of every message in any file."""
    from google.protobuf.descriptor_pool import DescriptorPool

    pool, files = DescriptorPool(), {}
    given = {reference.name: reference for reference in source.references} | {_ROOT: source}
    added: dict[str, bool] = {}

    def add(path: str) -> bool:
        """False for a file that is not to be had. One that only declares options is not missed."""
        if path not in added:
            added[path] = False
            if (file := _built_in(path)) is None and path in given:
                file = _parsed(given[path])
            if file is not None:
                imports = [_MOVED.get(name, name) for name in file.dependency]
                public = {imports[k] for k in file.public_dependency}
                _keep_only_types(file)
                file.dependency.extend(filter(add, dict.fromkeys(imports)))
                file.public_dependency.extend(k for k, name in enumerate(file.dependency) if name in public)
                file.name = path
                pool.Add(file)
                files[path], added[path] = file, True
        return added[path]

    def top_level(file: Any) -> list[Any]:
        by_name = pool.FindFileByName(file.name).message_types_by_name
        return [by_name[message.name] for message in file.message_type]

    add(_ROOT)
    every = [inner for file in files.values() for inner in _with_nested(top_level(file), "nested_types")]
    return top_level(files[_ROOT]), every


def _parsed(schema: Schema) -> Any:
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    try:
        serialized = base64.b64decode(schema.text, validate=True)
    except ValueError:
        raise UnusableSchema("the registry does not serve Protobuf with format=serialized") from None
    return FileDescriptorProto.FromString(serialized)


def _built_in(path: str) -> Any:
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    if path in _CONFLUENT:
        name, kinds = _CONFLUENT[path]
        file = FileDescriptorProto(package="confluent.type", syntax="proto3")
        fields = file.message_type.add(name=name).field
        for number, (field, kind) in enumerate(kinds.items(), 1):
            fields.add(name=field, number=number, type=f"TYPE_{kind}", label="LABEL_OPTIONAL")
        return file
    if not (match := _GOOGLE.fullmatch(path)):
        return None
    name = f"{match[1].replace('/', '.')}_pb2"
    try:
        return FileDescriptorProto.FromString(importlib.import_module(name).DESCRIPTOR.serialized_pb)
    except ModuleNotFoundError as error:
        if error.name != name:  # a whole package is missing, which is not the schema's fault
            raise
        return None


def _keep_only_types(file: Any) -> None:
    """Extensions are then skipped in a record, as unknown fields are."""
    for part in "dependency", "public_dependency", "weak_dependency", "service", "extension":
        file.ClearField(part)
    for message in _with_nested(file.message_type, "nested_type"):
        message.ClearField("extension")


def _with_nested(messages: Iterable[Any], attribute: str) -> Iterator[Any]:
    for message in messages:
        yield message
        yield from _with_nested(getattr(message, attribute), attribute)
