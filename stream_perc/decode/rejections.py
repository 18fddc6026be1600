"""The limits on a record, and every reason for which the decoder rejects one."""

from enum import IntEnum

from stream_perc.decode.events import Rejection

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_FEATURES = 100_000
MAX_NAME = 1024
"""Bytes in a field's dotted name, a label or an id."""
MAX_NAMES = 16 << 20
"""Bytes in all of a record's dotted names, which can far exceed the record's own."""
MAX_DECIMAL = 1024
"""Bytes in a binary decimal, which takes quadratic time to write in digits."""

PART_BYTES = 8 << 20
PART_NAMES = 1 << 18
"""A batch is decoded in parts of about this many bytes, of records or of names, and this many names."""


class BatchTooLarge(Exception):
    """These records must be decoded fewer at a time. It is never raised for one alone."""


class Fault(IntEnum):
    """What a kernel finds wrong with a record. NO_ROOM only asks for larger buffers."""

    NO_ROOM, NONE = -1, 0
    NOT_JSON, NOT_AVRO, NOT_OBJECT, NO_ROW, REPEATED = range(1, 6)
    TOO_LARGE, TOO_DEEP, TOO_WIDE, LONG_NAMES, LONG_DECIMAL = range(6, 11)
    BAD_LABEL, NO_LABEL, BAD_ID, NO_ID, BAD_TIME = range(11, 16)


_FAULTS = {
    Fault.NOT_OBJECT: ("malformed", "the record is JSON, but not an object"),
    Fault.NO_ROW: ("malformed", "the change event holds no row as an object under 'after'"),
    Fault.TOO_LARGE: ("too_large", f"the record is over the limit of {MAX_BYTES >> 20} MiB"),
    Fault.TOO_DEEP: ("too_deep", f"the record is nested over the limit of {MAX_DEPTH} levels deep"),
    Fault.TOO_WIDE: ("too_wide", f"the record is over the limit of {MAX_FEATURES:,} features"),
    Fault.LONG_NAMES: (
        "too_large",
        f"field names are over the limit of {MAX_NAME:,} bytes each or {MAX_NAMES >> 20} MiB in all",
    ),
    Fault.LONG_DECIMAL: ("too_large", f"a decimal is over the limit of {MAX_DECIMAL:,} bytes"),
    Fault.REPEATED: ("malformed", "the field {} is given twice"),
    Fault.BAD_LABEL: (
        "label",
        f"the label in {{}} must be a number, a boolean or a string of up to {MAX_NAME:,} bytes",
    ),
    Fault.NO_LABEL: ("label", "the record is from the label topic, but has no label in {}"),
    Fault.BAD_ID: ("id", f"the id in {{}} is over the limit of {MAX_NAME:,} bytes"),
    Fault.NO_ID: ("id", "the record is from the label topic, but has no id in {} and no key"),
    Fault.BAD_TIME: ("time", "the time in {} is neither ISO 8601 nor a count of s, ms, µs or ns since 1970"),
}


def rejection(fault: Fault, field: str = "") -> Rejection:
    reason, message = _FAULTS[fault]
    return Rejection(reason, message.format(quoted(field)))


def quoted(name: str) -> str:
    """A user's name for something, on one line and of a length fit for a message."""
    return repr(name if len(name) <= 80 else name[:79] + "…")
