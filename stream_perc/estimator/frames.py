"""Data frames of pandas or polars, on their way into the classifier and out of it."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from stream_perc.core.arrays import Floats, Ints
from stream_perc.decode.tables import Table
from stream_perc.features.labels import text_of

_FEW = 32


class Header:
    """pandas is slow to list its names, but slices of one frame know that they share them."""

    def __init__(self) -> None:
        self._index: object = None
        self._names: tuple[Hashable, ...] = ()

    def of(self, frame: Any) -> tuple[Hashable, ...]:
        names = getattr(frame, "columns", [])
        if isinstance(names, list):
            return tuple(names)
        if not names.is_(self._index):
            self._index, self._names = names, tuple(names.tolist())
        return self._names


def numbers(frame: Any) -> Floats | None:
    """None unless it has rows, and only numbers."""
    matrix = frame.to_numpy()
    return matrix.astype(np.float64, copy=False) if len(matrix) and matrix.dtype.kind in "biuf" else None


def factorised(labels: np.ndarray) -> tuple[Iterable[Any], np.ndarray] | None:
    """Labels that include all of these, and where each of these is among them. None unless of one kind."""
    if labels.dtype.kind == "b":
        return (False, True), labels.view(np.uint8)
    if labels.dtype.kind in "iu" and (high := int(labels.max())) - (low := int(labels.min())) < _FEW:
        return range(low, high + 1), (labels - low).astype(np.intp)
    if labels.dtype.kind not in "iu" and set(map(type, labels)) != {str}:
        return None
    places = defaultdict[Any, int](itertools.count().__next__)
    return places, np.fromiter(map(places.__getitem__, labels.tolist()), np.intp)


def as_source(frame: Any, labels: Any, label_field: str, first: int) -> Table | list[dict[str, Any]]:
    """What the decoder reads. `labels` may be None, and `first` is the first row's number."""
    import pyarrow as pa

    frame = nw.from_native(frame, eager_only=True)
    columns = {str(name): frame.get_column(name) for name in frame.columns}
    columns |= {} if labels is None else {label_field: nw.from_native(labels, series_only=True)}
    if has_index(frame.to_native()) or all(column.dtype != nw.Object for column in columns.values()):
        with contextlib.suppress(pa.ArrowException, OverflowError):  # mixed types, or over 64 bits
            batch = pa.record_batch({name: column.to_arrow() for name, column in columns.items()})
            return Table(batch, np.arange(first, first + len(frame)), typed=True)
    rows = zip(*(column.to_list() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def has_index(frame: Any) -> bool:
    return hasattr(frame, "index")


def series_like(frame: Any, name: str, values: Any) -> Any:
    """Of Python objects, if the values are of several types or do not fit in 64 bits."""
    types = set() if isinstance(values, np.ndarray) else set(map(type, values)) - {type(None)}
    odd = len(types) > 1 or (types == {int} and any(abs(value or 0) >> 63 for value in values))
    return nw.new_series(name, values, nw.Object if odd else None, backend=_library(frame)).to_native()


def choices_like(frame: Any, name: str, choices: list[Any], chosen: Ints) -> Any:
    """A series of the same library, and with the same index, of the choices at these places."""
    if not has_index(frame):
        if any(isinstance(choice, str) for choice in choices):  # no column of polars holds 1 and "not 1"
            choices = list(map(text_of, choices))
        return series_like(frame, name, [choices[c] for c in chosen.tolist()])
    import pandas as pd

    return pd.Series(pd.Series(choices).array.take(chosen), index=frame.index, name=name)


def frame_like(frame: Any, columns: dict[Any, Any]) -> Any:
    """A frame of the same library, and with the same index."""
    if has_index(frame):
        return type(frame)(columns, index=frame.index)
    return nw.from_dict(columns, backend=_library(frame)).to_native()


def _library(frame: Any) -> Any:
    return nw.from_native(frame, eager_only=True).implementation
