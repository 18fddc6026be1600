"""What every cell of a flat table holds."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Floats, Longs
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.swar import padded, unsigned
from stream_perc.decode.arrow_columns import unpack_strings
from stream_perc.decode.scalars import PLAIN_SCALAR, read_scalar, trim
from stream_perc.decode.short_decimals import short_decimals
from stream_perc.decode.tables import Grid, Table
from stream_perc.decode.tape import BOOLEAN, NULL, NUMERIC, REAL, SIGNED, STRING, TRUE, Tape, address

if TYPE_CHECKING:
    import pyarrow as pa


class TableValues(NamedTuple):
    """The cell in row i and column j is number `i * row_stride + j * column_stride`."""

    numbers: Floats
    """The cell's number if that is all that need be known of it, and otherwise NaN."""
    words: Longs
    """For any other cell, the two words that it takes on the tape."""
    row_stride: int
    column_stride: int


def values_of(table: Table, head: Bytes, bare_numbers: Flags) -> tuple[TableValues, Bytes]:
    """Also the padded buffer that the strings lie in, which starts with `head`.

    In the columns of `bare_numbers` it does not matter how a number was written.
    """
    if isinstance(table.columns, Grid):
        return _of_grid(table.columns, head, bare_numbers)
    columns, size = table.columns.columns if table.size else [], table.size
    strings = {j: unpack_strings(cells) for j, cells in enumerate(columns) if "string" in str(cells.type)}
    text = padded(head, *(data for data, _ in strings.values()))
    at, scratch = len(head), Tape.blank(0).scratch
    numbers, words = np.full((len(columns), size), math.nan), np.empty((len(columns), 2 * size), np.int64)
    for j, column in enumerate(columns):
        if j in strings:
            data, bounds = strings[j]
            cells, at = (text[at:], bounds[:-1] - 1, bounds[1:]), at + len(data)
            if bare_numbers[j] and not table.typed and not column.null_count:
                numbers[j] = short_decimals(*cells)
            _read_cells(*cells, table.typed, numbers[j], scratch, words[j])
        else:
            words[j, ::2], words[j, 1::2] = _typed(column)
        if column.null_count:
            words[j, ::2][column.is_null().to_numpy(zero_copy_only=False)] = NULL
    return TableValues(numbers.ravel(), words.ravel(), 1, size), text


def _of_grid(grid: Grid, head: Bytes, bare_numbers: Flags) -> tuple[TableValues, Bytes]:
    text, width = padded(head, grid.text), len(grid.names)
    cells = text[len(head) :], grid.edges[:-1], grid.edges[1:]
    numbers, words = short_decimals(*cells), np.empty(2 * (len(grid.edges) - 1), np.int64)
    numbers.reshape(-1, width)[:, ~bare_numbers] = math.nan
    _read_cells(*cells, False, numbers, Tape.blank(0).scratch, words)
    return TableValues(numbers, words, width, 1), text


def _typed(column: "pa.Array") -> tuple[Longs | int, Longs | int]:
    if column.null_count:
        column = column.fill_null(False if str(column.type) == "bool" else 0)
    values = column.to_numpy(zero_copy_only=False)
    if values.dtype.kind == "b":
        return np.where(values, TRUE, BOOLEAN), 0
    if values.dtype.kind == "f":
        return REAL, values.astype(np.float64, copy=False).view(np.int64)
    return NUMERIC if values.dtype.kind == "u" else SIGNED, values.astype(np.int64, copy=False)


@noalloc_kernel
def _read_cells(
    text: Bytes, before: Longs, ends: Longs, typed: bool, numbers: Floats, scratch: Bytes, words: Longs
) -> None:
    """Only those that `numbers` does not hold."""
    for k in range(len(ends)):
        if not math.isnan(numbers[k]):
            continue
        start = before[k] + 1
        if typed:
            words[2 * k], words[2 * k + 1] = (ends[k] - start) << 8 | STRING, address(text) + start
        else:
            read_cell(text, start, ends[k], scratch, words, 2 * k)


@inline_subroutine
def read_cell(text: Bytes, start: int, end: int, scratch: Bytes, words: Longs, at: int) -> None:
    """Text is a number or a boolean if it reads as one, and is missing if it is blank."""
    start, end = trim(text, start, end)
    if start == end:
        words[unsigned(at)] = NULL
    elif read_scalar(text, start, end, scratch, words, at) != PLAIN_SCALAR:
        words[unsigned(at)], words[unsigned(at + 1)] = (end - start) << 8 | STRING, address(text) + start
