"""A table's columns, checked and brought to the few types that the tape holds."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from stream_perc.core.arrays import Bytes, Longs, Spans
from stream_perc.decode.events import Rejection
from stream_perc.decode.python_objects import from_objects
from stream_perc.decode.tables import Grid, SparseTable, Table

if TYPE_CHECKING:
    import pyarrow as pa

_NOT_UTF8 = Rejection("encoding", "the row holds a string that is not UTF-8")
_OUT_OF_RANGE = Rejection("malformed", "the row holds a nested date or time that is out of range")
_CONVERSION_ERRORS = OverflowError, ValueError
"""What pyarrow raises for a value that Python's types cannot hold."""


def plain(table: Table) -> Table:
    """Dictionaries decoded, dates and decimals as strings, durations in seconds, broken text rejected."""
    if isinstance(table.columns, Grid) or not table.typed:
        return table
    import pyarrow as pa

    columns = pa.RecordBatch.from_arrays(list(map(_plain, table.columns.columns)), table.columns.schema.names)
    broken = [] if _is_valid(columns) else [i for i in range(table.size) if not _is_valid(columns.take([i]))]
    if broken:
        columns = columns.take(pa.array(np.arange(table.size), mask=np.isin(np.arange(table.size), broken)))
    return replace(table, columns=columns, rejections=dict.fromkeys(broken, _NOT_UTF8) | table.rejections)


def plain_labels(table: SparseTable) -> SparseTable:
    """Rows whose labels are not UTF-8 are rejected."""
    texts = table.labels.tolist() if table.labels.data.max(initial=0) >= 128 else []
    broken = [i for i, text in enumerate(texts) if text and text.decode(errors="ignore").encode() != text]
    return replace(table, rejections=dict.fromkeys(broken, _NOT_UTF8) | table.rejections)


def is_flat(table: Table) -> bool:
    if isinstance(table.columns, Grid):
        return True
    from pyarrow import types

    tests = types.is_string, types.is_large_string, types.is_floating, types.is_integer, types.is_boolean
    return all(any(test(kind) for test in tests) for kind in set(table.columns.schema.types))


def nested_rows(table: Table) -> tuple[Spans, dict[int, Rejection]]:
    """Rows with lists, structs, maps or bytes become JSON by way of Python's own values."""
    assert not isinstance(table.columns, Grid)
    try:
        rows = table.columns.to_pylist(maps_as_pydicts="lossy")
    except _CONVERSION_ERRORS:
        rows = [_row(table.columns.slice(i, 1)) for i in range(table.size)]
    events, rejections = from_objects(rows)
    rejected = {i: _OUT_OF_RANGE for i, row in enumerate(rows) if row is None} | table.rejections
    events.length[list(rejected)] = -1
    return events, rejections | rejected


def unpack_strings(column: "pa.Array") -> tuple[Bytes, Longs]:
    """A column of strings as its cells' bytes end to end, and their boundaries."""
    _, offsets, data = column.buffers()
    width = np.int32 if str(column.type) == "string" else np.int64
    bounds = np.frombuffer(offsets, width)[column.offset : column.offset + len(column) + 1]
    cells = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return cells, np.subtract(bounds, bounds[0], dtype=np.int64)


def _row(columns: "pa.RecordBatch") -> object:
    try:
        return columns.to_pylist(maps_as_pydicts="lossy")[0]
    except _CONVERSION_ERRORS:
        return None


def _plain(column: "pa.Array") -> "pa.Array":
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        counts = column.cast(pa.int64()).to_numpy(zero_copy_only=False)
        return pa.array(counts / per_second, from_pandas=True)
    if pa.types.is_timestamp(kind):
        # The same instant in UTC, which needs no table of zones.
        column = column.cast(pa.timestamp(kind.unit))
    tests = pa.types.is_temporal, pa.types.is_decimal, pa.types.is_null, pa.types.is_string_view
    return column.cast(pa.large_string()) if any(test(kind) for test in tests) else column


def _is_valid(columns: "pa.RecordBatch") -> bool:
    try:
        columns.validate(full=True)
    except ValueError:
        return False
    return True
