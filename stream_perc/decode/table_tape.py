"""A table's rows written to the tape, as if each had been parsed from JSON.

`learn` flattens this tape and `feed` serializes it, so a file gives the same model either way. A number in a
field that has no role would only be copied from the tape to a cell, so for `learn` it goes there at once.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, Spans
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.swar import padded, unsigned
from stream_perc.decode.arrow_columns import is_flat, nested_rows, plain, plain_labels
from stream_perc.decode.cells import Numbers
from stream_perc.decode.events import Rejection
from stream_perc.decode.name_table import NameTable, find_or_add, itoa, spans_of
from stream_perc.decode.rejections import MAX_NAME
from stream_perc.decode.table_values import TableValues, read_cell, values_of
from stream_perc.decode.tables import SparseTable, Table
from stream_perc.decode.tape import NULL, NUMERIC, OBJECT, REAL, STRING, Tape, address, number

_CACHE_SLOTS = 1 << 16
_PUNCTUATION = len('"":, ')


class ParsedTable(NamedTuple):
    tape: Tape
    names: NameTable
    numbers: Numbers
    """Those that are not on the tape, with their fields in `names`."""


class _Keys(NamedTuple):
    bounds: Longs
    """The boundaries of the columns' names in the tape's text."""
    field: Ints
    """The field of each column whose numbers bypass the tape, and -1 for any other."""


class _Pairs(NamedTuple):
    bounds: Longs
    indexes: Longs
    value: Floats
    labels: Spans
    """They lie in the tape's text, and the first is the label field's name."""
    cache: Longs
    """By its remainder, the index that was last met, and then its field."""


def to_tape(
    table: Table | SparseTable, label: str, nulls: bool = False, reserved: NameTable | None = None
) -> tuple[ParsedTable | None, Spans, dict[int, Rejection]]:
    """The tape, each row's position on it and size in bytes (null if it is rejected), and the rejections.

    A table with nested columns has no tape, and its rows are JSON. `label` names the first word of a LIBSVM
    row. With `nulls`, a table keeps its missing values. Given the `reserved` names, which are those that have
    roles, the numbers in other fields bypass the tape.
    """
    table = plain(table) if isinstance(table, Table) else plain_labels(table)
    if isinstance(table, Table) and not is_flat(table):
        return None, *nested_rows(table)
    rows = Spans.nulls(table.size)
    rows.length[:] = 0
    rows.length[list(table.rejections)] = -1
    if isinstance(table, Table):
        parsed = _dense(table, rows, nulls, reserved)
    else:
        parsed = _sparse(table, rows, label, reserved)
    tape = Tape.over(parsed.tape.words, parsed.tape.text, int(rows.length.max(initial=0)))
    return parsed._replace(tape=tape), rows, dict(table.rejections)


def _dense(table: Table, rows: Spans, nulls: bool, reserved: NameTable | None) -> ParsedTable:
    keys = spans_of(table.names)
    field, names = np.full(keys.size, -1, np.int32), NameTable.empty()
    if reserved is not None:
        free = _without_roles(keys, reserved)
        names = reserved.copy().with_room(len(free) + 64, len(keys.data) + 2048)
        field[free] = names.numbers(keys.take(free), True)
    values, text = values_of(table, keys.data, field >= 0)
    tape = Tape.over(np.empty(table.size * (2 + 4 * keys.size), np.int64), text, 0)
    parsed = ParsedTable(tape, names, Numbers.blank(table.size, table.size * keys.size))
    _write_dense(values, _Keys(np.append(keys.start, len(keys.data)), field), parsed, rows, nulls)
    return parsed


def _without_roles(keys: Spans, reserved: NameTable) -> Longs:
    """The columns that surely have no role, even by inheritance, and whose names get no row rejected."""
    names = [name or b"" for name in keys.tolist()]
    roots, uses = {name.encode().partition(b".")[0] for name in reserved.tolist()}, Counter(names)
    return np.flatnonzero(
        [uses[name] == 1 and len(name) <= MAX_NAME and name.partition(b".")[0] not in roots for name in names]
    )


def _sparse(table: SparseTable, rows: Spans, label: str, reserved: NameTable | None) -> ParsedTable:
    count, highest = len(table.index), int(table.index.max(initial=0))
    most = min(count, highest + 1) + 64
    names = NameTable.empty() if reserved is None else reserved.copy()
    names = names.with_room(most, most * len(str(highest)) + 2048)
    # The names begin the tape's text, so that they serve as its keys too.
    labels = Spans.concat([Spans.nulls(0)._replace(data=names.text), spans_of([label]), table.labels])
    text = padded(labels.data)
    tape = Tape.over(np.empty(6 * table.size + 4 * count, np.int64), text, 0)
    names = names._replace(text=text[: len(names.text)])
    parsed = ParsedTable(tape, names, Numbers.blank(table.size, count + table.size))
    cache = np.full(2 * min(1 << highest.bit_length(), _CACHE_SLOTS), -1)
    pairs = _Pairs(table.bounds, table.index, table.value, labels, cache)
    _write_sparse(pairs, parsed, rows, names.capacity if reserved is None else reserved.size)
    return parsed


@inline_subroutine
def _is_present(words: Longs, at: int) -> bool:
    tag = words[unsigned(at)]
    return bool(tag != NULL and (tag != REAL or math.isfinite(number(words, at))))


@inline_subroutine
def _write_key(tape: Tape, at: int, start: int, length: int) -> int:
    """Returns about the bytes of the whole member as JSON."""
    tape.words[unsigned(at)], tape.words[unsigned(at + 1)] = length << 8 | STRING, address(tape.text) + start
    return length + _PUNCTUATION + int(tape.words[unsigned(at + 2)] >> 8)


@inline_subroutine
def _close_object(words: Longs, root: int, end: int) -> None:
    """Make the members from `root` up to `end` an object."""
    words[root], words[root + 1] = (end - root) // 4 << 8 | OBJECT, 8 * (end - root)


@noalloc_kernel
def _write_dense(values: TableValues, keys: _Keys, parsed: ParsedTable, rows: Spans, nulls: bool) -> None:
    tape, numbers, words, at = parsed.tape, parsed.numbers, values.words, 0
    for i in range(len(rows.start)):
        count = numbers.start[i] = numbers.end[i] = i * len(keys.field)
        if rows.length[i] < 0:
            continue
        root, at, size = at, at + 2, 1
        for j in range(len(keys.field)):
            cell = i * values.row_stride + j * values.column_stride
            value, length = values.numbers[unsigned(cell)], keys.bounds[j + 1] - keys.bounds[j]
            if math.isnan(value):
                if not nulls and not _is_present(words, 2 * cell):
                    continue
                if keys.field[j] >= 0 and words[unsigned(2 * cell)] & 7 == NUMERIC:
                    value = number(words, 2 * cell)
            if not math.isnan(value):
                numbers.field[unsigned(count)], numbers.value[unsigned(count)] = keys.field[j], value
                count, size = count + 1, size + length + _PUNCTUATION
            else:
                tape.words[unsigned(at + 2)] = words[unsigned(2 * cell)]
                tape.words[unsigned(at + 3)] = words[unsigned(2 * cell + 1)]
                at, size = at + 4, size + _write_key(tape, at, keys.bounds[j], length)
        _close_object(tape.words, root, at)
        rows.start[i], rows.length[i], numbers.end[i] = root, size, count


@noalloc_kernel
def _write_sparse(pairs: _Pairs, parsed: ParsedTable, rows: Spans, bypass: int) -> None:
    """The numbers of the fields from `bypass` on do not go on the tape."""
    tape, names, numbers = parsed
    labels, cache, words, at = pairs.labels, pairs.cache, tape.words, 0
    for i in range(len(rows.start)):
        count = numbers.start[i] = numbers.end[i] = pairs.bounds[i] + i
        if rows.length[i] < 0:
            continue
        root, at, size = at, at + 2, 1
        start = labels.start[i + 1]
        read_cell(tape.text, start, start + max(labels.length[i + 1], 0), tape.scratch, words, at + 2)
        if _is_present(words, at + 2):
            at, size = at + 4, size + _write_key(tape, at, labels.start[0], labels.length[0])
        for k in range(pairs.bounds[i], pairs.bounds[i + 1]):
            index, value = pairs.indexes[unsigned(k)], pairs.value[unsigned(k)]
            slot = 2 * index & len(cache) - 1
            if cache[unsigned(slot)] != index:
                cache[slot], cache[slot + 1] = index, find_or_add(names, itoa(index, tape.scratch))
            field = cache[unsigned(slot + 1)]
            start, end = names.bounds[unsigned(2 * field)], names.bounds[unsigned(2 * field + 1)]
            if field >= bypass and math.isfinite(value):
                numbers.field[unsigned(count)], numbers.value[unsigned(count)] = field, value + 0.0
                count, size = count + 1, size + end - start + _PUNCTUATION
            else:
                words[unsigned(at + 2)], words[unsigned(at + 3)] = REAL, np.float64(value).view(np.int64)
                at, size = at + 4, size + _write_key(tape, at, start, end - start)
        _close_object(words, root, at)
        rows.start[i], rows.length[i], numbers.end[i] = root, size, count
