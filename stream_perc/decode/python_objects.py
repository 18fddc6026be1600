"""Python values as JSON, which is how they join the one path that every event takes."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

import msgspec
import numpy as np

from stream_perc.core.arrays import Spans
from stream_perc.decode.events import Rejection
from stream_perc.decode.parts import is_caused_by_record
from stream_perc.decode.rejections import Fault, rejection


def _plain(value: Any) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return str(value) if isinstance(value, np.datetime64) else value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # the missing values of pandas
        return None
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    for base in (float, int, str):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"a value of the type {type(value).__name__} has no form in JSON")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode


def json_of(event: object) -> bytes | Rejection:
    try:
        return _encode(event)
    except RecursionError:
        return rejection(Fault.TOO_DEEP)
    except UnicodeError:
        return Rejection("encoding", "the event holds a string that is not valid Unicode")
    except Exception as error:
        if not is_caused_by_record(error):
            raise
        if isinstance(event, dict) and not all(type(key) is str for key in event):
            return json_of({str(key): value for key, value in event.items()})  # river's n-grams are tuples
        return Rejection("malformed", f"the event cannot be read: {error}")


def from_objects(events: Iterable[object]) -> tuple[Spans, dict[int, Rejection]]:
    """Each event as JSON, or a null and its rejection."""
    texts = list(map(json_of, events))
    rejections = {i: text for i, text in enumerate(texts) if isinstance(text, Rejection)}
    return Spans.of([None if isinstance(text, Rejection) else text for text in texts]), rejections
