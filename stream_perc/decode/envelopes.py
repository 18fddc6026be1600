"""The row inside Kafka Connect's envelope, or inside a Debezium change event."""

# Chains of == compile faster than `in`.
# ruff: noqa: SIM109

from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.decode.events import CHANGE, EVENT, SKIPPED
from stream_perc.decode.scalars import pack, packed
from stream_perc.decode.tape import NULL, OBJECT, STRING, Tape, skip, string

_SCHEMA, _PAYLOAD = packed("schema"), packed("payload")
_OP, _BEFORE, _AFTER, _SOURCE = packed("op"), packed("before"), packed("after"), packed("source")
_CREATE, _READ, _UPDATE, _DELETE, _TRUNCATE, _MESSAGE = b"crudtm"

NOT_A_CHANGE = -1


@subroutine
def _member(tape: Tape, root: int, key: int, kind: int) -> int:
    """The position of an object's member if it is of this kind (0 for any), else -1."""
    at = root + 2
    while at < skip(tape.words, root):
        if pack(string(tape, at)) == key and (kind == 0 or tape.words[at + 2] & 7 == kind):
            return at + 2
        at = skip(tape.words, at + 2)
    return -1


@inline_subroutine
def payload(tape: Tape, root: int) -> int:
    """What is inside `{"schema": {...}, "payload": ...}`, whose schema may be null; or else `root`."""
    if tape.words[root] == 2 << 8 | OBJECT:
        schema, inside = _member(tape, root, _SCHEMA, 0), _member(tape, root, _PAYLOAD, 0)
        if schema >= 0 and inside >= 0 and (tape.words[schema] & 7 == OBJECT or tape.words[schema] == NULL):
            return inside
    return root


@inline_subroutine
def change(tape: Tape, root: int) -> tuple[int, int, int]:
    """A change event's record kind, and the positions of the row before and after it (-1 for none)."""
    flat = skip(tape.words, root) == root + 2 + 4 * (tape.words[root] >> 8)
    op = -1 if flat else _member(tape, root, _OP, STRING)
    if op >= 0:
        before, row = _member(tape, root, _BEFORE, OBJECT), _member(tape, root, _AFTER, OBJECT)
        sourced = _member(tape, root, _SOURCE, OBJECT) >= 0
        letter = pack(string(tape, op))
        if before >= 0 or row >= 0 or (sourced and _member(tape, root, _AFTER, 0) >= 0):
            if letter == _CREATE or letter == _READ:
                return EVENT, -1, row
            if letter == _UPDATE:
                return CHANGE, before, row
            if letter == _DELETE:
                return SKIPPED, -1, -1
        if sourced and (letter == _TRUNCATE or letter == _MESSAGE):
            return SKIPPED, -1, -1
    return NOT_A_CHANGE, -1, root
