"""The compiled loop over a batch: parse, open the envelope, walk, and note the label, id and time."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Longs, Spans
from stream_perc.core.jit import inline_kernel, inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.swar import digest, mix, unsigned
from stream_perc.decode.envelopes import NOT_A_CHANGE, change, payload
from stream_perc.decode.events import EVENT, LATE_LABEL, REJECTED, SKIPPED
from stream_perc.decode.flatten import (
    COPIES,
    CULPRIT,
    KEPT,
    NO_ROOM,
    NUMBERS,
    RENAMED,
    SPELLING,
    STRINGS,
    TEXT,
    WALKS,
    DecodeBuffers,
    append,
    cell_count,
    walk,
    without_point_zero,
)
from stream_perc.decode.name_table import add, find, name_of
from stream_perc.decode.rejections import (
    BAD_ID,
    BAD_LABEL,
    MAX_BYTES,
    MAX_NAME,
    NO_FAULT,
    NO_LABEL,
    NO_ROW,
    NOT_JSON,
    NOT_OBJECT,
    TOO_LARGE,
)
from stream_perc.decode.scalars import trim
from stream_perc.decode.tape import (
    ARRAY,
    LOOSE,
    NULL,
    NUMERIC,
    OBJECT,
    RAW,
    SIGNED,
    STRING,
    Tape,
    address,
    extent,
    number,
    parse,
    spell,
    string,
)

FAULT, FIELD_AT_FAULT, LABEL_NOW, LABEL_BEFORE, IS_CHANGE, HAS_SCHEMA = range(6)
COPY_START, COPY_LENGTH, WIDTH, NAMED = range(6, 10)
"""The rows of `RecordMetadata.table`. From NAMED on, the time, then each part of the id have three rows."""
START, LENGTH, LITERAL = range(3)
"""Where a named value's text lies (length -1 for none), and whether it is JSON rather than a string."""

UNTOLD = -2
_COMMA, _COLON = b",:"
_RENAMED = np.frombuffer(b'"event.', np.uint8)


class Source(NamedTuple):
    """Records to parse; or, if `parsed`, the place on the tape (`start`) and size of each table row.

    The sheet then holds some of each row's numbers already, with room after them for the rest.
    """

    values: Spans
    parsed: bool
    is_label: Flags
    named: Longs
    """The fields of the label, the time (-1 for none) and each part of the id."""


class RecordMetadata(NamedTuple):
    """What is found about each record."""

    record_kind: Bytes
    bounds: Longs
    table: Longs


@noalloc_kernel
def read(source: Source, tape: Tape, sheet: DecodeBuffers, notes: RecordMetadata, first: int) -> int:
    """Read records from `first` on. Returns the one that there was no room for, or their count."""
    counts, table, numbers = sheet.counts, notes.table, sheet.numbers
    for i in range(first, len(notes.record_kind)):
        if not source.parsed and i > 0:
            numbers.start[i] = numbers.end[i] = numbers.end[i - 1]
        counts[NUMBERS], counts[STRINGS] = numbers.end[i], notes.bounds[i]
        counts[KEPT], counts[CULPRIT] = counts[TEXT], -1
        _clear(notes, i)
        fault = _read_record(source, tape, sheet, notes, i)
        if fault == NO_ROOM:
            return i
        if fault != NO_FAULT:
            _clear(notes, i)
            notes.record_kind[i], table[FAULT, i], table[FIELD_AT_FAULT, i] = REJECTED, fault, counts[CULPRIT]
            counts[NUMBERS], counts[STRINGS], counts[TEXT] = numbers.start[i], notes.bounds[i], counts[KEPT]
        if not _fits(sheet):
            return i
        numbers.end[i], notes.bounds[i + 1] = counts[NUMBERS], counts[STRINGS]
        width = numbers.end[i] - numbers.start[i]
        for k in range(notes.bounds[i], counts[STRINGS]):
            width += 1 + sheet.strings[unsigned(k)]["length"]
        table[WIDTH, i] = width
    return len(notes.record_kind)


@inline_subroutine
def _fits(sheet: DecodeBuffers) -> bool:
    counts = sheet.counts
    cells = counts[NUMBERS] <= len(sheet.numbers.value) and counts[STRINGS] <= len(sheet.strings)
    return bool(cells and counts[TEXT] <= len(sheet.text))


@inline_subroutine
def _clear(notes: RecordMetadata, i: int) -> None:
    notes.record_kind[i] = SKIPPED
    for row in range(NAMED):
        notes.table[row, i] = 0
    for row in range(NAMED, len(notes.table), 3):
        notes.table[row + START, i], notes.table[row + LENGTH, i], notes.table[row + LITERAL, i] = 0, -1, 0
    notes.table[LABEL_NOW, i], notes.table[LABEL_BEFORE, i] = -1, UNTOLD


@inline_kernel
def _read_record(source: Source, tape: Tape, sheet: DecodeBuffers, notes: RecordMetadata, i: int) -> int:
    root, size = source.values.start[i], source.values.length[i]
    if size < 0:
        return NO_FAULT
    if size > MAX_BYTES:
        return TOO_LARGE
    if not source.parsed:
        record = source.values.data[root : root + size]
        marked = size >= 3 and record[0] == 0xEF and record[1] == 0xBB and record[2] == 0xBF
        root = parse(tape, record[3 if marked else 0 :])
        if root < 0:
            return NOT_JSON
    inside = payload(tape, root)
    notes.table[HAS_SCHEMA, i] = inside != root
    if inside != root and tape.words[inside] == NULL:
        return NO_FAULT
    if tape.words[inside] & 7 != OBJECT:
        return NOT_OBJECT
    return _read_event(source, tape, sheet, notes, i, inside)


@inline_kernel
def _read_event(
    source: Source, tape: Tape, sheet: DecodeBuffers, notes: RecordMetadata, i: int, root: int
) -> int:
    table, named = notes.table, source.named
    record_kind, before, row = change(tape, root)
    if record_kind == SKIPPED:
        return NO_FAULT
    if row < 0:
        return NO_ROW
    # The envelope may give the time, and the old row the label before; the row itself has the last word.
    time, cells_before = -1, sheet.numbers.start[i] + notes.bounds[i]
    for turn in range(0 if row != root and named[1] >= 0 else 1, 3):
        part = root if turn == 0 else before if turn == 1 else row
        if part < 0:
            continue
        fault = walk(tape, sheet, part, turn == 2 and not source.is_label[i], cells_before)
        if fault != NO_FAULT:
            return fault
        if turn != 1 and _place(sheet, named[1]) >= 0:
            time = _place(sheet, named[1])
        if turn > 0 and _place(sheet, named[0]) >= 0:
            label = _label(tape, sheet, _place(sheet, named[0]))
            if label < -1:
                return NO_ROOM if label == -2 else BAD_LABEL
            table[LABEL_BEFORE if turn == 1 else LABEL_NOW, i] = label
    features = cell_count(sheet) - cells_before

    has_id = False
    for k in range(1, len(named)):
        at, first = time if k == 1 else _place(sheet, named[k]), NAMED + 3 * (k - 1)
        if at >= 0 and not _is_blank(tape, at):
            literal = tape.words[at] & 7 != STRING
            text = without_point_zero(spell(tape, tape.words, at)) if literal else string(tape, at)
            if len(text) > MAX_NAME and k > 1:
                return BAD_ID
            table[first + START, i], table[first + LENGTH, i] = sheet.counts[TEXT], len(text)
            table[first + LITERAL, i] = literal
            append(sheet, text)
            has_id |= k > 1
    if sheet.counts[COPIES]:
        table[COPY_START, i] = sheet.counts[TEXT]
        _copy(tape, sheet)
        table[COPY_LENGTH, i] = sheet.counts[TEXT] - table[COPY_START, i]

    labelled, table[IS_CHANGE, i] = table[LABEL_NOW, i] >= 0, record_kind != NOT_A_CHANGE
    if source.is_label[i] and not labelled:
        return NO_LABEL if record_kind == NOT_A_CHANGE else NO_FAULT
    if source.is_label[i] or (record_kind == NOT_A_CHANGE and labelled and has_id and features == 0):
        record_kind = LATE_LABEL
    notes.record_kind[i] = EVENT if record_kind == NOT_A_CHANGE else record_kind
    return NO_FAULT


@inline_subroutine
def _place(sheet: DecodeBuffers, field: int) -> int:
    """Where the last walk found this field's value, or -1."""
    met = field >= 0 and sheet.fields[field]["walk"] == sheet.counts[WALKS]
    return sheet.fields[field]["place"] if met else -1


@inline_subroutine
def _is_blank(tape: Tape, at: int) -> bool:
    kind = tape.words[at] & 7
    if kind == STRING:
        start, end = extent(tape, at)
        start, end = trim(tape.text, start, end)
        return start == end
    return bool(kind == NULL or (kind == NUMERIC and not math.isfinite(number(tape.words, at))))


@inline_subroutine
def _label(tape: Tape, sheet: DecodeBuffers, at: int) -> int:
    """The number of the label's spelling; -1 for no label, -2 for no room, -3 for what cannot be a label."""
    if _is_blank(tape, at):
        return -1
    if tape.words[at] & 7 >= ARRAY or tape.words[at] >> 8 > MAX_NAME:
        return -3
    code = _digest_of(tape, at, sheet.names.used[1])
    spelling = find(sheet.names, code)
    if spelling < 0:
        text = spell(tape, tape.words, at)
        spelling = add(sheet.names, code, text, 0, text[:0])
        if spelling < 0:
            return -2
        sheet.fields[spelling]["role"] = SPELLING
    return spelling


@inline_subroutine
def _digest_of(tape: Tape, at: int, salt: int) -> int:
    """A hash that scalars share if they are spelled alike."""
    head, bits = tape.words[at], tape.words[at + 1]
    if head & 7 == STRING or head & 7 == RAW:
        start, end = extent(tape, at)
        return digest(mix(salt, head & 7), tape.text, start, end)
    kind = NUMERIC if (head == SIGNED) & (bits >= 0) else head
    return mix(mix(salt, kind), bits if head & 7 == NUMERIC else np.int64(0))


@subroutine
def _copy(tape: Tape, sheet: DecodeBuffers) -> None:
    for k in range(sheet.counts[COPIES]):
        name = name_of(sheet.names, sheet.copies[k])
        tape.notes[LOOSE], tape.notes[LOOSE + 1] = len(name) << 8 | STRING, address(name)
        for is_value in range(2):
            tape.spare[0] = _COLON if is_value else _COMMA
            renamed = int(not is_value and sheet.fields[sheet.copies[k]]["role"] & RENAMED != 0)
            for n in range(renamed * len(_RENAMED)):
                tape.spare[1 + n] = _RENAMED[n]
            append(sheet, tape.spare[: 1 + renamed * len(_RENAMED)])
            words, at = (tape.words, _place(sheet, sheet.copies[k])) if is_value else (tape.notes, LOOSE)
            append(sheet, spell(tape, words, at)[renamed:])
