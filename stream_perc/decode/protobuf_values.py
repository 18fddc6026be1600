"""Protobuf messages as the values of a JSON event.

The library's own `MessageToDict` is several times slower, and writes 64-bit integers as strings.
"""

import datetime
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeAlias

from stream_perc.decode.connect_decimals import decimal_number

Unpack: TypeAlias = Callable[[str, bytes], dict[str, Any]]
"""Gives the fields of the message in an `Any`, from its type's name and its bytes."""
Convert: TypeAlias = Callable[[Any, Unpack], Any]

_WRAPPED = "Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"


class Converters(dict[Any, Convert]):
    """By a message's descriptor. Each is made when it is first needed, since a type may hold itself."""

    def __missing__(self, descriptor: Any) -> Convert:
        fields = self._fields(descriptor)
        name = descriptor.full_name
        if descriptor.name == "VariableScaleDecimal":  # Debezium's, nested in whichever message has one
            name = "confluent.type.Decimal"
        self[descriptor] = convert = _or_fields(_WELL_KNOWN[name], fields) if name in _WELL_KNOWN else fields
        return convert

    def _fields(self, descriptor: Any) -> Convert:
        """A field that cannot tell whether it was set has its default, so 0 and false are not missing."""
        fields = [(field.name, field.has_presence, self._field(field)) for field in descriptor.fields]
        plain = [name for name, optional, convert in fields if not optional and not convert]
        others = [(name, optional, convert) for name, optional, convert in fields if optional or convert]
        if len(plain) == 1:  # `attrgetter` gives a tuple only for several
            others.append((plain.pop(), False, None))
        read_plain = attrgetter(*plain) if plain else lambda _: ()

        def convert_fields(message: Any, unpack: Unpack) -> dict[str, Any]:
            row = dict(zip(plain, read_plain(message), strict=False))
            for name, optional, convert in others:
                if not optional or message.HasField(name):
                    value = getattr(message, name)
                    row[name] = convert(value, unpack) if convert else value
            return row

        return convert_fields

    def _field(self, field: Any) -> Convert | None:
        """None for a value that needs no change."""
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = self._item(field.message_type.fields_by_name["value"]) or (lambda item, _: item)
            # The library's order differs from one process to the next.
            return lambda pairs, unpack: {_key(key): value(pairs[key], unpack) for key in sorted(pairs)}
        convert = self._item(field)
        if not field.is_repeated:
            return convert
        if convert is None:
            return lambda items, _: items[:]
        return lambda items, unpack: [convert(item, unpack) for item in items]

    def _item(self, field: Any) -> Convert | None:
        if descriptor := field.message_type:
            return lambda message, unpack: self[descriptor](message, unpack)
        if not (enum := field.enum_type):
            return None
        if enum.full_name == "google.protobuf.NullValue":
            return lambda *_: None
        by_number = enum.values_by_number
        return lambda number, _: value.name if (value := by_number.get(number)) else number


def _key(key: str | int) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def _or_fields(special: Callable[[Any, Unpack], Any], fields: Convert) -> Convert:
    """A message that is out of its type's range, such as a date without a year, is read as its fields."""

    def convert(message: Any, unpack: Unpack) -> Any:
        row = fields(message, unpack)
        try:
            return special(row, unpack)
        except (ValueError, OverflowError, KeyError, TypeError):
            return row

    return convert


_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def _timestamp(row: dict[str, int], _: Unpack) -> datetime.datetime:
    return _EPOCH + datetime.timedelta(0, row["seconds"], row["nanos"] // 1000)


def _value(row: dict[str, Any], _: Unpack) -> Any:
    """A `Value` has only doubles, so a whole one is written as its JSON had it."""
    value = next(iter(row.values()), None)
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def _any(row: dict[str, Any], unpack: Unpack) -> dict[str, Any]:
    return {"@type": row["type_url"]} | unpack(row["type_url"].rpartition("/")[2], row["value"])


_WELL_KNOWN: dict[str, Callable[[Any, Unpack], Any]] = {
    **{f"google.protobuf.{kind}Value": lambda row, _: row["value"] for kind in _WRAPPED},
    "google.protobuf.Timestamp": _timestamp,
    "google.protobuf.Duration": lambda row, _: (row["seconds"] * 10**9 + row["nanos"]) / 10**9,
    "google.protobuf.FieldMask": lambda row, _: row["paths"],
    "google.protobuf.Struct": lambda row, _: row["fields"],
    "google.protobuf.ListValue": lambda row, _: row["values"],
    "google.protobuf.Value": _value,
    "google.protobuf.Any": _any,
    "google.type.Date": lambda row, _: datetime.date(row["year"], row["month"], row["day"]),
    "google.type.TimeOfDay": lambda row, _: datetime.time(
        row["hours"], row["minutes"], row["seconds"], row["nanos"] // 1000
    ),
    "google.type.Decimal": lambda row, _: row["value"],
    "confluent.type.Decimal": lambda row, _: decimal_number(row["value"], row["scale"]),
}
