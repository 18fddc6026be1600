"""One object on the tape, flattened into cells under dotted names."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Ints, Longs
from stream_perc.core.jit import inline_kernel, inline_subroutine, subroutine
from stream_perc.core.swar import digest, unsigned
from stream_perc.decode.cells import CODE, Numbers
from stream_perc.decode.name_table import EMPTY, NameTable, add, decimal, extend, find, name_of, step
from stream_perc.decode.rejections import (
    LONG_NAMES,
    MAX_DEPTH,
    MAX_FEATURES,
    MAX_NAME,
    MAX_NAMES,
    NO_FAULT,
    REPEATED,
    TOO_DEEP,
    TOO_WIDE,
)
from stream_perc.decode.scalars import form_of, read_scalar, trim
from stream_perc.decode.tape import (
    ARRAY,
    BOOLEAN,
    LOOSE,
    NULL,
    NUMERIC,
    OBJECT,
    RAW,
    STACK,
    STRING,
    TRUE,
    Tape,
    after,
    copy_bytes,
    extent,
    number,
    spell,
    string,
)

LABEL, TIME, ID, IGNORED, COPIED, CATEGORICAL, SPELLING, RENAMED = (1 << k for k in range(8))
"""The roles of a name. A SPELLING is a label as JSON, kept in the same table as the fields' names."""
_NAMED = LABEL | TIME | ID
INHERITED = IGNORED | COPIED | CATEGORICAL
_NO_FEATURE = _NAMED | IGNORED | COPIED

FIELD = np.dtype([("role", "i8"), ("walk", "i8"), ("place", "i8")], align=True)
"""`walk` is the last walk that met the field, and `place` is where its value then lay on the tape."""

NUMBERS, STRINGS, TEXT, KEPT, WALKS, COPIES, CULPRIT = range(7)
"""Places in `DecodeBuffers.counts`. KEPT is the text before this record. A count may pass the capacity."""
NO_ROOM = -1

_DOT, _ZERO = b".0"
_LONGEST_RECALLED = 64


class DecodeBuffers(NamedTuple):
    """What is written about a batch as its records are walked."""

    names: NameTable
    fields: NDArray[np.void]
    numbers: Numbers
    strings: NDArray[np.void]
    recent: Ints
    """By digest, the string that was last seen with it. It is a guess, to be checked."""
    text: Bytes
    copies: Longs
    """The fields to copy from this record."""
    counts: Longs


@inline_subroutine
def walk(tape: Tape, sheet: DecodeBuffers, root: int, features: bool, cells_before: int) -> int:
    """Note where each field's value lies, and make cells if `features`. Returns the fault, or NO_ROOM."""
    words, stack, names, counts = tape.words, tape.notes[STACK:], sheet.names, sheet.counts
    counts[WALKS] += 1
    counts[COPIES], last_cell = 0, cells_before + MAX_FEATURES
    # The container under way: where it ends, its field, and its next position if it is a list.
    end, parent, position = after(words, root), -1, -1
    at, depth, spent = root + 2, 0, 0
    while at < end or depth > 0:
        if at >= end:
            depth -= 1
            end, parent, position = stack[3 * depth], stack[3 * depth + 1], stack[3 * depth + 2]
            continue
        prefix = EMPTY if parent < 0 else step(names.hashes[parent], _DOT)
        prefix_length = 0 if parent < 0 else names.bounds[parent + 1] - names.bounds[parent] + 1
        if position < 0 and features and words[at + 2] & 7 == NUMERIC:
            stop, key_bytes = _run_of_numbers(tape, sheet, at, end, prefix)
            spent += key_bytes + prefix_length * (stop - at) // 4
            at = stop
            if at == end:
                continue
        field, is_tag = parent, position >= 0 and _is_tag(words[at] & 7, sheet.fields[parent]["role"])
        if position < 0:
            key = string(tape, at)
            at += 2
        else:
            key = decimal(position, tape.spare)
            position += 1
        if not is_tag:
            spent += prefix_length + len(key)
            if prefix_length + len(key) > MAX_NAME or spent > MAX_NAMES:
                return LONG_NAMES
            code = extend(prefix, key)
            field = find(names, code)
            if field < 0:
                field = _new_field(names, sheet.fields, code, parent, key)
                if field < 0:
                    return NO_ROOM
            if not _visit(sheet, words, field, at):
                return REPEATED

        kind, role = words[at] & 7, sheet.fields[field]["role"]
        if kind >= ARRAY:
            if depth + 1 == MAX_DEPTH:
                return TOO_DEEP
            stack[3 * depth], stack[3 * depth + 1], stack[3 * depth + 2] = end, parent, position
            end, parent, position = after(words, at), field, -1 if kind == OBJECT else 0
            depth += 1
            if role & _NAMED:
                at = end - 2
        elif features and role == 0 and kind == NUMERIC:
            _number_cell(sheet, field, number(words, at))
        elif features and not role & _NO_FEATURE:
            _other_cell(tape, sheet, field, at, is_tag)
        at += 2
    return LONG_NAMES if spent > MAX_NAMES else TOO_WIDE if cell_count(sheet) > last_cell else NO_FAULT


@inline_subroutine
def cell_count(sheet: DecodeBuffers) -> int:
    return int(sheet.counts[NUMBERS] + sheet.counts[STRINGS])


@inline_subroutine
def _is_tag(kind: int, role: int) -> bool:
    """Whether a list's member is a level of the list's own field, not a field named by its position."""
    return kind == STRING or (kind <= NUMERIC and role & CATEGORICAL != 0)


@inline_kernel
def _visit(sheet: DecodeBuffers, words: Longs, field: int, at: int) -> bool:
    """Note where a field's value lies, and that it is to be copied. False if this walk has met it before."""
    entry, counts = sheet.fields[field], sheet.counts
    if entry["walk"] == counts[WALKS] and entry["role"] & _NO_FEATURE != IGNORED:
        counts[CULPRIT] = field
        return False
    entry["walk"], entry["place"] = counts[WALKS], at
    if entry["role"] & COPIED:
        count = counts[COPIES]
        if count == 0 or at >= after(words, sheet.fields[sheet.copies[count - 1]]["place"]):
            sheet.copies[count], counts[COPIES] = field, count + 1
    return True


@inline_kernel
def _run_of_numbers(tape: Tape, sheet: DecodeBuffers, at: int, end: int, prefix: int) -> tuple[int, int]:
    """The commonest members: numbers under names that are known and have no role.

    Returns where they stop, and the bytes in their keys.
    """
    words, text, numbers = tape.words, tape.text, sheet.numbers
    count, this_walk, key_bytes = sheet.counts[NUMBERS], sheet.counts[WALKS], 0
    field, known = -1, sheet.names.used[0]
    while at < end and words[unsigned(at + 2)] & 7 == NUMERIC and count < len(numbers.value):
        (start, stop), code = extent(tape, at), prefix
        for k in range(start, stop):
            code = step(code, text[unsigned(k)])
        # Keys tend to come in the order in which they were first met.
        field, value = field + 1, number(words, at + 2)
        if field >= known or sheet.names.hashes[unsigned(field)] != code:
            field = find(sheet.names, code)
        if field < 0 or not math.isfinite(value):
            break
        entry = sheet.fields[unsigned(field)]
        if entry["role"] != 0 or entry["walk"] == this_walk:
            break
        entry["walk"] = this_walk
        numbers.field[unsigned(count)], numbers.value[unsigned(count)] = field, value
        at, count, key_bytes = at + 4, count + 1, key_bytes + stop - start
    sheet.counts[NUMBERS] = count
    return at, key_bytes


@subroutine
def _new_field(names: NameTable, fields: NDArray[np.void], code: int, parent: int, key: Bytes) -> int:
    """A field takes its role from every name that its own begins with, whether it came nested or dotted."""
    field = add(
        names, code, key[:0] if parent < 0 else name_of(names, parent), 0 if parent < 0 else _DOT, key
    )
    if field >= 0:
        role, code = 0, EMPTY
        if parent >= 0:
            role, code = fields[parent]["role"], step(names.hashes[parent], _DOT)
        for k in range(len(key)):
            if key[k] == _DOT and find(names, code) >= 0:
                role |= fields[find(names, code)]["role"]
            code = extend(code, key[k : k + 1])
        fields[field]["role"] = role & INHERITED
    return field


@inline_subroutine
def _number_cell(sheet: DecodeBuffers, field: int, value: float) -> None:
    count = sheet.counts[NUMBERS]
    if count < len(sheet.numbers.value):
        sheet.numbers.field[unsigned(count)], sheet.numbers.value[unsigned(count)] = field, value
    sheet.counts[NUMBERS] = count + math.isfinite(value)


@inline_subroutine
def _string_cell(
    sheet: DecodeBuffers, field: int, kind: int, start: int, length: int, first: int, code: int
) -> None:
    count = sheet.counts[STRINGS]
    sheet.counts[STRINGS] = count + 1
    if count < len(sheet.strings):
        cell = sheet.strings[unsigned(count)]
        cell["start"], cell["length"], cell["field"], cell["kind"] = start, length, field, kind
        cell["first"], cell["digest"] = first, code


@inline_subroutine
def _recall(sheet: DecodeBuffers, code: int) -> bool:
    """Repeat the cell of an earlier string with this digest, if one is at hand. Levels mostly recur."""
    slot, count = unsigned(code & len(sheet.recent) - 1), sheet.counts[STRINGS]
    first = sheet.recent[slot]
    if first < min(count, len(sheet.strings)) and sheet.strings[unsigned(first)]["digest"] == code:
        cell = sheet.strings[unsigned(first)]
        _string_cell(sheet, cell["field"], cell["kind"], cell["start"], cell["length"], cell["first"], code)
        return True
    sheet.recent[slot] = count
    return False


@inline_kernel
def _other_cell(tape: Tape, sheet: DecodeBuffers, field: int, at: int, tag: bool) -> None:
    """Any scalar but a plain number. A tag, which is a member of a list, is never read as a number."""
    words, categorical = tape.words, sheet.fields[field]["role"] & CATEGORICAL
    head, text, code = words[at], tape.spare[:0], 0
    if head & 7 == STRING or head & 7 == RAW:
        start, end = extent(tape, at)
        if end - start <= _LONGEST_RECALLED:
            code = digest(sheet.names.used[1] ^ (2 * field + tag) << 32, tape.text, start, end)
            if _recall(sheet, code):
                return
        start, end = trim(tape.text, start, end)
        text = tape.text[start:end]
        if len(text) and not tag and read_scalar(tape.text, start, end, tape.spare, tape.notes, LOOSE):
            head = tape.notes[LOOSE]
            if head & 7 == NUMERIC and not categorical:
                _number_cell(sheet, field, number(tape.notes, LOOSE))
                return
    elif (head & 7 == NUMERIC and math.isfinite(number(words, at))) or (head & 7 == BOOLEAN and tag):
        text = spell(tape, words, at)
    if head & 7 == BOOLEAN and not tag:
        _number_cell(sheet, field, 1.0 if head == TRUE else 0.0)
    elif len(text) and head != NULL:
        text = without_point_zero(text) if head & 7 == NUMERIC else text
        kind = CODE if categorical else form_of(text)
        _string_cell(sheet, field, kind, sheet.counts[TEXT], len(text), sheet.counts[STRINGS], code)
        append(sheet, text)


@inline_kernel
def without_point_zero(digits: Bytes) -> Bytes:
    """`1.0` and `1` are one level, and one id."""
    size = len(digits)
    return (
        digits[: size - 2] if size > 2 and digits[size - 2] == _DOT and digits[size - 1] == _ZERO else digits
    )


@inline_subroutine
def append(sheet: DecodeBuffers, text: Bytes) -> None:
    at = sheet.counts[TEXT]
    sheet.counts[TEXT] = at + len(text)
    if at + len(text) <= len(sheet.text):
        copy_bytes(text, sheet.text, at)
