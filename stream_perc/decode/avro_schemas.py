"""Avro schemas, parsed as leniently as a registry accepts them.

Defaults are dropped, since a record is read with its writer's schema. A value that its logical type cannot
hold is read as the underlying type.
"""

import functools
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from stream_perc.decode.connect_decimals import VARIABLE_SCALE, decimal_number
from stream_perc.decode.schemas import Schema

_OURS = "stream-perc-"
"""fastavro has one table of logical types for the whole process, so ours have names of their own."""
_VARIABLE_SCALE_NAME = VARIABLE_SCALE.rpartition(".")[2]


def parse(source: Schema) -> tuple[Any, dict[str, Any]]:
    """A record whose one field is an array of the schema's values, and the named types.

    fastavro finds the types that a schema refers to only if it is a record.
    """
    import fastavro

    _register_logical_types()
    named: dict[str, Any] = {}
    parsed: set[Schema] = set()

    def parse_references(schema: Schema) -> None:
        for reference in schema.references:
            if reference not in parsed:
                parsed.add(reference)
                parse_references(reference)
                fastavro.parse_schema(_lenient(json.loads(reference.text)), named)

    parse_references(source)
    field = {"name": "values", "type": {"type": "array", "items": _lenient(json.loads(source.text))}}
    return fastavro.parse_schema({"type": "record", "name": "_StreamPerc", "fields": [field]}, named), named


def logical_type(schema: dict[str, Any]) -> str:
    """That of a parsed type, or an empty string."""
    return str(schema.get("logicalType", "")).removeprefix(_OURS)


def _lenient(schema: Any) -> Any:
    """Of a type, or of a record's field."""
    if isinstance(schema, list):
        return list(map(_lenient, schema))
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key != "default"}
    for key in schema.keys() & {"type", "fields", "items", "values"}:
        schema[key] = _lenient(schema[key])
    if schema.get("type") == "record" and str(schema.get("name")).rpartition(".")[2] == _VARIABLE_SCALE_NAME:
        schema["logicalType"] = _VARIABLE_SCALE_NAME
    if "logicalType" in schema:
        schema["logicalType"] = f"{_OURS}{schema['logicalType']}"
    return schema


@functools.cache
def _register_logical_types() -> None:
    from fastavro.read import LOGICAL_READERS

    readers: dict[str, Callable[..., Any]] = dict(LOGICAL_READERS)
    readers["bytes-decimal"] = readers["fixed-decimal"] = _decimal
    readers[f"record-{_VARIABLE_SCALE_NAME}"] = _variable_scale_decimal
    for name, reader in readers.items():
        if _OURS not in name:
            LOGICAL_READERS[name.replace("-", f"-{_OURS}", 1)] = _or_underlying(reader)


def _or_underlying(reader: Callable[..., Any]) -> Callable[..., Any]:
    def read(value: Any, schema: Any, reader_schema: Any) -> Any:
        try:
            return reader(value, schema, reader_schema)
        except (ValueError, ArithmeticError, TypeError, KeyError):
            return value

    return read


def _decimal(binary: bytes, schema: dict[str, Any], _: Any) -> Decimal:
    """The scale alone gives the number, so a wrong or missing precision does no harm."""
    return Decimal(f"{int.from_bytes(binary, signed=True)}e{-int(schema.get('scale', 0))}")


def _variable_scale_decimal(record: dict[str, Any], *_: Any) -> int | float:
    return decimal_number(record["value"], record["scale"])
