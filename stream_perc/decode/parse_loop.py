"""The compiled loop over a batch: parse, open the envelope, flatten, and find the label, id and time."""

import math
from typing import NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Longs, Spans
from stream_perc.core.jit import inline_kernel, inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.swar import digest, mix, unsigned
from stream_perc.decode.envelopes import NOT_A_CHANGE, change, payload
from stream_perc.decode.events import EVENT, LATE_LABEL, REJECTED, SKIPPED
from stream_perc.decode.flatten import DecodeBuffers, append, cell_count, flatten, without_point_zero
from stream_perc.decode.name_table import SALT, add, find, name_of
from stream_perc.decode.rejections import MAX_BYTES, MAX_NAME, Fault
from stream_perc.decode.roles import LABEL_VALUE, RENAMED
from stream_perc.decode.scalars import trim
from stream_perc.decode.tape import (
    ARRAY,
    NULL,
    NUMERIC,
    OBJECT,
    RAW,
    SIGNED,
    STRING,
    TEMPORARY,
    Tape,
    address,
    number,
    parse,
    serialize,
    string,
    string_span,
)

_NO_LABEL, _UNKNOWN = -1, -2
_KEY_START, _COLON = np.frombuffer(b',"event.', np.uint8), np.frombuffer(b":", np.uint8)


class ParserInput(NamedTuple):
    """Records to parse; or, if `on_tape`, the position on the tape (`start`) and size of each table row.

    The buffers then hold some of each row's numbers already, with room after them for the rest.
    """

    values: Spans
    on_tape: bool
    is_label: Flags
    label_field: int
    text_fields: Longs
    """The fields whose values are wanted as text: the time (-1 for none), then each part of the id."""


class RecordMetadata(NamedTuple):
    """What is found about each record."""

    kind: Bytes
    string_bounds: Longs
    fault: Longs
    fault_field: Longs
    label: Longs
    label_before: Longs
    """Both are numbers in the table of names; or -1 for none, or -2 where a change feed does not tell."""
    is_change: Longs
    has_schema: Longs
    copy_start: Longs
    copy_length: Longs
    width: Longs
    text_start: Longs
    text_length: Longs
    is_literal: Longs
    """These three have a row for each of `text_fields`. A literal is JSON rather than a string."""

    @classmethod
    def empty(cls, size: int, text_fields: int) -> Self:
        columns, texts = np.empty((9, size), np.int64), np.empty((3, text_fields, size), np.int64)
        return cls._make([np.empty(size, np.uint8), np.zeros(size + 1, np.int64), *columns, *texts])


@noalloc_kernel
def read(source: ParserInput, tape: Tape, buffers: DecodeBuffers, meta: RecordMetadata, first: int) -> int:
    """Read records from `first` on. Returns the one that there was no room for, or their count."""
    cursor, numbers, bounds = buffers.cursor, buffers.numbers, meta.string_bounds
    for i in range(first, len(meta.kind)):
        if not source.on_tape and i > 0:
            numbers.start[i] = numbers.end[i] = numbers.end[i - 1]
        cursor["numbers"], cursor["strings"] = numbers.end[i], bounds[i]
        cursor["record_start"], cursor["fault_field"] = cursor["text"], -1
        _clear(meta, i)
        fault = _read_record(source, tape, buffers, meta, i)
        if fault == Fault.NO_ROOM:
            return i
        if fault != Fault.NONE:
            _clear(meta, i)
            meta.kind[i], meta.fault[i], meta.fault_field[i] = REJECTED, fault.value, cursor["fault_field"]
            cursor["numbers"], cursor["strings"] = numbers.start[i], bounds[i]
            cursor["text"] = cursor["record_start"]
        cells_fit = cursor["numbers"] <= len(numbers.value) and cursor["strings"] <= len(buffers.strings)
        if not cells_fit or cursor["text"] > len(buffers.text):
            return i
        numbers.end[i], bounds[i + 1] = cursor["numbers"], cursor["strings"]
        width = numbers.end[i] - numbers.start[i]
        for k in range(bounds[i], cursor["strings"]):
            width += 1 + buffers.strings[unsigned(k)]["length"]
        meta.width[i] = width
    return len(meta.kind)


@inline_subroutine
def _clear(meta: RecordMetadata, i: int) -> None:
    meta.kind[i], meta.label[i], meta.label_before[i] = SKIPPED, _NO_LABEL, _UNKNOWN
    meta.fault[i] = meta.is_change[i] = meta.has_schema[i] = meta.copy_start[i] = meta.copy_length[i] = 0
    for k in range(len(meta.text_start)):
        meta.text_start[k, i], meta.text_length[k, i], meta.is_literal[k, i] = 0, -1, 0


@inline_kernel
def _read_record(
    source: ParserInput, tape: Tape, buffers: DecodeBuffers, meta: RecordMetadata, i: int
) -> Fault:
    root, size = source.values.start[i], source.values.length[i]
    if size < 0:
        return Fault.NONE
    if size > MAX_BYTES:
        return Fault.TOO_LARGE
    if not source.on_tape:
        record = source.values.data[root : root + size]
        has_bom = size >= 3 and record[0] == 0xEF and record[1] == 0xBB and record[2] == 0xBF
        root = parse(tape, record[3 if has_bom else 0 :])
        if root < 0:
            return Fault.NOT_JSON
    inside = payload(tape, root)
    meta.has_schema[i] = inside != root
    if inside != root and tape.words[inside] == NULL:
        return Fault.NONE
    if tape.words[inside] & 7 != OBJECT:
        return Fault.NOT_OBJECT
    return _read_event(source, tape, buffers, meta, i, inside)


@inline_kernel
def _read_event(
    source: ParserInput, tape: Tape, buffers: DecodeBuffers, meta: RecordMetadata, i: int, root: int
) -> Fault:
    kind, before, row = change(tape, root)
    if kind == SKIPPED:
        return Fault.NONE
    if row < 0:
        return Fault.NO_ROW
    # Three objects in turn: the envelope for the time, the old row for the label before, and the row itself.
    time, time_field = -1, source.text_fields[0]
    cells_before = buffers.numbers.start[i] + meta.string_bounds[i]
    for turn in range(0 if row != root and time_field >= 0 else 1, 3):
        part = root if turn == 0 else before if turn == 1 else row
        if part < 0:
            continue
        fault = flatten(tape, buffers, part, turn == 2 and not source.is_label[i], cells_before)
        if fault != Fault.NONE:
            return fault
        if turn != 1 and _position(buffers, time_field) >= 0:
            time = _position(buffers, time_field)
        if turn > 0 and _position(buffers, source.label_field) >= 0:
            fault, label = _label(tape, buffers, _position(buffers, source.label_field))
            if fault != Fault.NONE:
                return fault
            (meta.label_before if turn == 1 else meta.label)[i] = label
    features = cell_count(buffers) - cells_before

    has_id, cursor = False, buffers.cursor
    for k in range(len(source.text_fields)):
        at = time if k == 0 else _position(buffers, source.text_fields[k])
        if at >= 0 and not _is_blank(tape, at):
            literal = tape.words[at] & 7 != STRING
            text = without_point_zero(serialize(tape, tape.words, at)) if literal else string(tape, at)
            if len(text) > MAX_NAME and k > 0:
                return Fault.BAD_ID
            meta.text_start[k, i], meta.text_length[k, i] = cursor["text"], len(text)
            meta.is_literal[k, i] = literal
            append(buffers, text)
            has_id |= k > 0
    if cursor["copies"]:
        meta.copy_start[i] = cursor["text"]
        _copy(tape, buffers)
        meta.copy_length[i] = cursor["text"] - meta.copy_start[i]

    labelled, meta.is_change[i] = meta.label[i] >= 0, kind != NOT_A_CHANGE
    if source.is_label[i] and not labelled:
        return Fault.NO_LABEL if kind == NOT_A_CHANGE else Fault.NONE
    if source.is_label[i] or (kind == NOT_A_CHANGE and labelled and has_id and features == 0):
        kind = LATE_LABEL
    meta.kind[i] = EVENT if kind == NOT_A_CHANGE else kind
    return Fault.NONE


@inline_subroutine
def _position(buffers: DecodeBuffers, field: int) -> int:
    """Where the last call of `flatten` found this field's value, or -1."""
    met = field >= 0 and buffers.fields[field]["visit"] == buffers.cursor["visit"]
    return buffers.fields[field]["position"] if met else -1


@inline_subroutine
def _is_blank(tape: Tape, at: int) -> bool:
    kind = tape.words[at] & 7
    if kind == STRING:
        start, end = string_span(tape, at)
        start, end = trim(tape.text, start, end)
        return start == end
    return bool(kind == NULL or (kind == NUMERIC and not math.isfinite(number(tape.words, at))))


@inline_subroutine
def _label(tape: Tape, buffers: DecodeBuffers, at: int) -> tuple[Fault, int]:
    """The number of the label's JSON in the table of names."""
    if _is_blank(tape, at):
        return Fault.NONE, _NO_LABEL
    if tape.words[at] & 7 >= ARRAY or tape.words[at] >> 8 > MAX_NAME:
        return Fault.BAD_LABEL, _NO_LABEL
    code = _digest_of(tape, at, buffers.names.used[SALT])
    label = find(buffers.names, code)
    if label < 0:
        text = serialize(tape, tape.words, at)
        label = add(buffers.names, code, text, 0, text[:0])
        if label < 0:
            return Fault.NO_ROOM, _NO_LABEL
        buffers.fields[label]["role"] = LABEL_VALUE
    return Fault.NONE, label


@inline_subroutine
def _digest_of(tape: Tape, at: int, salt: int) -> int:
    """A hash that scalars share if their JSON is the same."""
    head, bits = tape.words[at], tape.words[at + 1]
    if head & 7 == STRING or head & 7 == RAW:
        start, end = string_span(tape, at)
        return digest(mix(salt, head & 7), tape.text, start, end)
    kind = NUMERIC if (head == SIGNED) & (bits >= 0) else head
    return mix(mix(salt, kind), bits if head & 7 == NUMERIC else np.int64(0))


@subroutine
def _copy(tape: Tape, buffers: DecodeBuffers) -> None:
    """Append `,"name":value` to the text for each field that is to be copied."""
    for field in buffers.copies[: buffers.cursor["copies"]]:
        name, workspace = name_of(buffers.names, field), tape.workspace
        workspace[TEMPORARY], workspace[TEMPORARY + 1] = len(name) << 8 | STRING, address(name)
        append(buffers, _KEY_START[: len(_KEY_START) if buffers.fields[field]["role"] & RENAMED else 2])
        append(buffers, serialize(tape, workspace, TEMPORARY)[1:])
        append(buffers, _COLON)
        append(buffers, serialize(tape, tape.words, _position(buffers, field)))
