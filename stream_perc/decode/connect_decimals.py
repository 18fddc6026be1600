"""Kafka Connect's decimals, which its JSON holds as base64, with their scales in the envelope's schema."""

import base64
import functools
import json
from typing import Any

from stream_perc.core.arrays import Longs, Spans
from stream_perc.decode.events import Rejection
from stream_perc.decode.rejections import MAX_BYTES, MAX_DECIMAL, Fault, rejection
from stream_perc.decode.rewritten_records import rewritten

_FIXED, VARIABLE_SCALE = "org.apache.kafka.connect.data.Decimal", "io.debezium.data.VariableScaleDecimal"
_MARKS = _FIXED.encode(), VARIABLE_SCALE.encode()
_LARGEST_SCALE = 10_000
"""Past this, any decimal within the limit is 0 or infinite as a float."""


class LongDecimal(Exception):
    """A decimal is over the limit of `MAX_DECIMAL` bytes."""


def with_plain_decimals(values: Spans, enveloped: Longs) -> tuple[Spans, dict[int, Rejection]]:
    """The same values, in which these envelopes write their decimals as numbers; `values` if none has any."""
    if b"Decimal" not in values.data[values.start.min() : (values.start + values.length).max()].tobytes():
        return values, {}
    changes = {i: plain for i in enveloped.tolist() if (plain := _plain_record(values.at(i) or b""))}
    return rewritten(values, changes)


def _plain_record(record: bytes) -> bytes | Rejection | None:
    if len(record) > MAX_BYTES or not any(mark in record for mark in _MARKS):
        return None
    try:
        envelope = json.loads(record)
        payload = _plain(envelope["payload"], envelope["schema"])
        return json.dumps({"schema": None, "payload": payload}).encode()
    except LongDecimal:
        return rejection(Fault.LONG_DECIMAL)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None  # its payload does not fit its schema, so it is read as it stands


def _plain(value: Any, schema: dict[str, Any]) -> Any:
    if isinstance(value, str) and schema.get("name") == _FIXED:
        return decimal_number(base64.b64decode(value, validate=True), schema["parameters"]["scale"])
    if isinstance(value, dict) and schema.get("name") == VARIABLE_SCALE:
        return decimal_number(base64.b64decode(value["value"], validate=True), value["scale"])
    if isinstance(value, dict):
        if not isinstance(fields := schema.get("fields", ()), dict):  # once for all the items of a list
            fields = schema["fields"] = {field["field"]: field for field in fields}
        return {key: _plain(item, fields.get(key, schema.get("values", {}))) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, schema.get("items", {})) for item in value]
    return value


@functools.lru_cache(64)
def _scale(given: str | int) -> int:
    return max(-_LARGEST_SCALE, min(int(given), _LARGEST_SCALE))


def decimal_number(binary: bytes, given_scale: str | int) -> int | float:
    """A whole one stays exact, since it may be an id."""
    if len(binary) > MAX_DECIMAL:
        raise LongDecimal
    unscaled, scale = int.from_bytes(binary, signed=True), _scale(given_scale)
    return float(f"{unscaled}e{-scale}") if scale else unscaled
