"""Parquet files."""

import contextlib
import itertools
from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stream_perc.decode.settings import EventSettings
from stream_perc.decode.tables import Table
from stream_perc.errors import UserError
from stream_perc.files.chunk import Chunk
from stream_perc.files.column_roles import ColumnRoles
from stream_perc.files.stream import BLOCK

_MOST_ROWS = 8192
_ITEM_BYTES = 128
_MOST_BYTES = 64 << 20
"""In a run of rows, even if each holds the longest strings of the dictionaries."""
_PANDAS_INDEX = "__index_level_"
"""pandas stores its row numbers under such a name, and they are no part of the events."""


class ParquetReader:
    def __init__(self, file: IO[bytes], events: EventSettings) -> None:
        with _readable():
            self._open = partial(pq.ParquetFile, file, buffer_size=1 << 16, pre_buffer=False)
            self._file = self._open()
        names = [name for name in self._file.schema_arrow.names if not name.startswith(_PANDAS_INDEX)]
        self.columns = ColumnRoles(names, events)
        self.progress = 0.0
        """The fraction of the file that has been read."""

    def chunks(self) -> Iterator[Chunk]:
        first, total = 1, self._file.metadata.num_rows
        with _readable():
            for batch in self._file.iter_batches(self._rows_at_once(), use_threads=False):
                numbers = np.arange(first, first + batch.num_rows)
                first += batch.num_rows
                self.progress = (first - 1) / max(total, 1)
                yield Chunk(Table(self._events(batch), numbers, typed=True), None)

    def _events(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Categorical columns become plain ones, which are decoded without a Python object for each cell."""
        arrays = [
            array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
            for name, array in zip(batch.schema.names, batch.columns, strict=True)
            if not name.startswith(_PANDAS_INDEX)
        ]
        return pa.RecordBatch.from_arrays(arrays, self.columns.names)

    def _rows_at_once(self) -> int:
        metadata = self._file.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
        usual = 2 * BLOCK // max(row_bytes, 8 * metadata.num_columns, 1)
        return int(min(_MOST_ROWS, 1 + usual, 1 + _MOST_BYTES // (1 + self._expanded_row_bytes())))

    def _expanded_row_bytes(self) -> int:
        """What repeats is stored once, so the size on disk is no guide. Each row group's first row is read.

        The counts of values in the metadata would tell more, but pyarrow aborts if that is damaged.
        """
        schema, most = self._file.schema, 0
        paths = [c.path for c in schema if c.physical_type == "BYTE_ARRAY" or c.max_repetition_level]
        file = self._open(metadata=self._file.metadata, read_dictionary=paths)
        for group in range(file.num_row_groups if paths else 0):
            for first in itertools.islice(file.iter_batches(1, [group], paths, use_threads=False), 1):
                most = max(most, sum(map(_expanded, first.columns)))
        return most


def _expanded(column: pa.Array) -> int:
    """Its lists' items, and the longest string of each dictionary, which comes whole with the first row."""
    if pa.types.is_dictionary(column.type):
        return pc.max(pc.binary_length(column.dictionary)).as_py() or 0
    if pa.types.is_struct(column.type):
        return sum(map(_expanded, column.flatten()))
    return (
        _ITEM_BYTES * len(column.values) + _expanded(column.values) if pa.types.is_nested(column.type) else 0
    )


@contextlib.contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UserError(f"the file is not whole Parquet: {str(error).strip()}") from None
