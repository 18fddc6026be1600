"""One object on the tape, flattened into cells under dotted names."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Bytes, Ints, Longs
from stream_perc.core.jit import inline_kernel, inline_subroutine, subroutine
from stream_perc.core.swar import digest, unsigned
from stream_perc.decode.cells import CATEGORY, Numbers
from stream_perc.decode.name_table import (
    SALT,
    SEED,
    SIZE,
    NameTable,
    add,
    find,
    hash_byte,
    hash_bytes,
    itoa,
    name_of,
)
from stream_perc.decode.rejections import MAX_DEPTH, MAX_FEATURES, MAX_NAME, MAX_NAMES, Fault
from stream_perc.decode.roles import CATEGORICAL, COPIED, IGNORED, INHERITED, METADATA, NO_FEATURE
from stream_perc.decode.scalars import classify, read_scalar, trim
from stream_perc.decode.tape import (
    ARRAY,
    BOOLEAN,
    NULL,
    NUMERIC,
    OBJECT,
    RAW,
    STACK,
    STRING,
    TEMPORARY,
    TRUE,
    Tape,
    copy_bytes,
    number,
    serialize,
    skip,
    string,
    string_span,
)

FIELD = np.dtype([("role", "i8"), ("visit", "i8"), ("position", "i8")], align=True)
"""`visit` is the last call of `flatten` that met the field, and `position` is its value's on the tape."""

CURSOR = np.dtype(
    [
        ("numbers", "i8"),  # how much of each buffer is used. One that passes its capacity asks for more
        ("strings", "i8"),
        ("text", "i8"),
        ("copies", "i8"),
        ("record_start", "i8"),  # in the text
        ("visit", "i8"),  # counts the calls of `flatten`
        ("fault_field", "i8"),
    ],
    align=True,
)

_DOT, _ZERO = b".0"
_MAX_CACHED_BYTES = 64


class DecodeBuffers(NamedTuple):
    """What a batch's records are flattened into."""

    names: NameTable
    fields: NDArray[np.void]
    numbers: Numbers
    strings: NDArray[np.void]
    string_cache: Ints
    """By digest, the string that was last seen with it. It is a guess, to be checked."""
    text: Bytes
    copies: Longs
    """The fields to copy from this record."""
    cursor: np.void


@inline_subroutine
def flatten(tape: Tape, buffers: DecodeBuffers, root: int, features: bool, cells_before: int) -> Fault:
    """Note where each field's value lies, and make cells if `features`."""
    words, stack, names, cursor = tape.words, tape.workspace[STACK:], buffers.names, buffers.cursor
    cursor["visit"] += 1
    cursor["copies"], last_cell = 0, cells_before + MAX_FEATURES
    # The open container: where it ends, its field, and its next position if it is a list.
    end, parent, position = skip(words, root), -1, -1
    at, depth, name_bytes = root + 2, 0, 0
    while at < end or depth > 0:
        if at >= end:
            depth -= 1
            end, parent, position = stack[3 * depth], stack[3 * depth + 1], stack[3 * depth + 2]
            continue
        prefix = SEED if parent < 0 else hash_byte(names.hashes[parent], _DOT)
        prefix_length = 0 if parent < 0 else names.bounds[2 * parent + 1] - names.bounds[2 * parent] + 1
        if position < 0 and features and words[at + 2] & 7 == NUMERIC:
            stop, key_bytes = _run_of_numbers(tape, buffers, at, end, prefix)
            name_bytes += key_bytes + prefix_length * (stop - at) // 4
            at = stop
            if at == end:
                continue
        field, is_tag = parent, position >= 0 and _is_tag(words[at] & 7, buffers.fields[parent]["role"])
        if position < 0:
            key = string(tape, at)
            at += 2
        else:
            key = itoa(position, tape.scratch)
            position += 1
        if not is_tag:
            name_bytes += prefix_length + len(key)
            if prefix_length + len(key) > MAX_NAME or name_bytes > MAX_NAMES:
                return Fault.LONG_NAMES
            code = hash_bytes(prefix, key)
            field = find(names, code)
            if field < 0:
                field = _new_field(names, buffers.fields, code, parent, key)
                if field < 0:
                    return Fault.NO_ROOM
            if not _visit(buffers, words, field, at):
                return Fault.REPEATED

        kind, role = words[unsigned(at)] & 7, buffers.fields[unsigned(field)]["role"]
        if kind >= ARRAY:
            if depth + 1 == MAX_DEPTH:
                return Fault.TOO_DEEP
            stack[3 * depth], stack[3 * depth + 1], stack[3 * depth + 2] = end, parent, position
            end, parent, position = skip(words, at), field, -1 if kind == OBJECT else 0
            depth += 1
            if role & METADATA:
                at = end - 2
        elif features and role == 0 and kind == NUMERIC:
            _number_cell(buffers, field, number(words, at))
        elif features and not role & NO_FEATURE:
            _other_cell(tape, buffers, field, at, is_tag)
        at += 2
    if name_bytes > MAX_NAMES:
        return Fault.LONG_NAMES
    return Fault.TOO_WIDE if cell_count(buffers) > last_cell else Fault.NONE


@inline_subroutine
def cell_count(buffers: DecodeBuffers) -> int:
    return int(buffers.cursor["numbers"] + buffers.cursor["strings"])


@inline_subroutine
def _is_tag(kind: int, role: int) -> bool:
    """Whether a list's member is a level of the list's own field, not a field named by its position."""
    return kind == STRING or (kind <= NUMERIC and role & CATEGORICAL != 0)


@inline_kernel
def _visit(buffers: DecodeBuffers, words: Longs, field: int, at: int) -> bool:
    """Note where a field's value lies, and that it is to be copied. False if it is given twice."""
    entry, cursor = buffers.fields[unsigned(field)], buffers.cursor
    if entry["visit"] == cursor["visit"] and entry["role"] & NO_FEATURE != IGNORED:
        cursor["fault_field"] = field
        return False
    entry["visit"], entry["position"] = cursor["visit"], at
    if entry["role"] & COPIED:
        count = cursor["copies"]
        if count == 0 or at >= skip(words, buffers.fields[buffers.copies[count - 1]]["position"]):
            buffers.copies[count], cursor["copies"] = field, count + 1
    return True


@inline_kernel
def _run_of_numbers(tape: Tape, buffers: DecodeBuffers, at: int, end: int, prefix: int) -> tuple[int, int]:
    """The commonest members: numbers under names that are known and have no role.

    Returns where they stop, and the bytes in their keys.
    """
    words, text, numbers = tape.words, tape.text, buffers.numbers
    count, visit, key_bytes = buffers.cursor["numbers"], buffers.cursor["visit"], 0
    field, known = -1, buffers.names.used[SIZE]
    while at < end and words[unsigned(at + 2)] & 7 == NUMERIC and count < len(numbers.value):
        (start, stop), code = string_span(tape, at), prefix
        for k in range(start, stop):
            code = hash_byte(code, text[unsigned(k)])
        # Keys tend to come in the order in which they were first met.
        field, value = field + 1, number(words, at + 2)
        if field >= known or buffers.names.hashes[unsigned(field)] != code:
            field = find(buffers.names, code)
        if field < 0 or not math.isfinite(value):
            break
        entry = buffers.fields[unsigned(field)]
        if entry["role"] != 0 or entry["visit"] == visit:
            break
        entry["visit"] = visit
        numbers.field[unsigned(count)], numbers.value[unsigned(count)] = field, value
        at, count, key_bytes = at + 4, count + 1, key_bytes + stop - start
    buffers.cursor["numbers"] = count
    return at, key_bytes


@subroutine
def _new_field(names: NameTable, fields: NDArray[np.void], code: int, parent: int, key: Bytes) -> int:
    """A field takes its role from every name that its own begins with, whether it came nested or dotted."""
    head = key[:0] if parent < 0 else name_of(names, parent)
    field = add(names, code, head, 0 if parent < 0 else _DOT, key)
    if field >= 0:
        role, code = 0, SEED
        if parent >= 0:
            role, code = fields[parent]["role"], hash_byte(names.hashes[parent], _DOT)
        for k in range(len(key)):
            if key[k] == _DOT and find(names, code) >= 0:
                role |= fields[find(names, code)]["role"]
            code = hash_bytes(code, key[k : k + 1])
        fields[field]["role"] = role & INHERITED
    return field


@inline_subroutine
def _number_cell(buffers: DecodeBuffers, field: int, value: float) -> None:
    count = buffers.cursor["numbers"]
    if count < len(buffers.numbers.value):
        buffers.numbers.field[unsigned(count)], buffers.numbers.value[unsigned(count)] = field, value
    buffers.cursor["numbers"] = count + math.isfinite(value)


@inline_subroutine
def _string_cell(
    buffers: DecodeBuffers, field: int, kind: int, start: int, length: int, first: int, code: int
) -> None:
    count = buffers.cursor["strings"]
    buffers.cursor["strings"] = count + 1
    if count < len(buffers.strings):
        cell = buffers.strings[unsigned(count)]
        cell["start"], cell["length"], cell["field"], cell["kind"] = start, length, field, kind
        cell["first"], cell["digest"] = first, code


@inline_subroutine
def _copy_cached(buffers: DecodeBuffers, code: int) -> bool:
    """Repeat the cell of an earlier string with this digest, if it is cached. Levels mostly recur."""
    slot, count = unsigned(code & len(buffers.string_cache) - 1), buffers.cursor["strings"]
    first = buffers.string_cache[slot]
    if first < min(count, len(buffers.strings)) and buffers.strings[unsigned(first)]["digest"] == code:
        cell = buffers.strings[unsigned(first)]
        _string_cell(buffers, cell["field"], cell["kind"], cell["start"], cell["length"], cell["first"], code)
        return True
    buffers.string_cache[slot] = count
    return False


@inline_kernel
def _other_cell(tape: Tape, buffers: DecodeBuffers, field: int, at: int, tag: bool) -> None:
    """Any scalar but a plain number. A tag, which is a member of a list, is never read as a number."""
    words, workspace, categorical = tape.words, tape.workspace, buffers.fields[field]["role"] & CATEGORICAL
    head, text, code = words[at], tape.scratch[:0], 0
    if head & 7 == STRING or head & 7 == RAW:
        start, end = string_span(tape, at)
        if end - start <= _MAX_CACHED_BYTES:
            code = digest(buffers.names.used[SALT] ^ (2 * field + tag) << 32, tape.text, start, end)
            if _copy_cached(buffers, code):
                return
        start, end = trim(tape.text, start, end)
        text = tape.text[start:end]
        if len(text) and not tag and read_scalar(tape.text, start, end, tape.scratch, workspace, TEMPORARY):
            head = workspace[TEMPORARY]
            if head & 7 == NUMERIC and not categorical:
                _number_cell(buffers, field, number(workspace, TEMPORARY))
                return
    elif (head & 7 == NUMERIC and math.isfinite(number(words, at))) or (head & 7 == BOOLEAN and tag):
        text = serialize(tape, words, at)
    if head & 7 == BOOLEAN and not tag:
        _number_cell(buffers, field, 1.0 if head == TRUE else 0.0)
    elif len(text) and head != NULL:
        text = without_point_zero(text) if head & 7 == NUMERIC else text
        kind = CATEGORY if categorical else classify(text)
        _string_cell(buffers, field, kind, buffers.cursor["text"], len(text), buffers.cursor["strings"], code)
        append(buffers, text)


@inline_kernel
def without_point_zero(digits: Bytes) -> Bytes:
    """`1.0` and `1` are one level, and one id."""
    size = len(digits)
    is_whole = size > 2 and digits[size - 2] == _DOT and digits[size - 1] == _ZERO
    return digits[: size - 2] if is_whole else digits


@inline_subroutine
def append(buffers: DecodeBuffers, text: Bytes) -> None:
    at = buffers.cursor["text"]
    buffers.cursor["text"] = at + len(text)
    if at + len(text) <= len(buffers.text):
        copy_bytes(text, buffers.text, at)
