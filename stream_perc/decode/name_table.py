"""A table of distinct names, numbered in the order added.

A name is known by a 64-bit hash that can be continued, so `a.b` is found from the hash of `a` and the key `b`
without being put together. Among a million names, two share a hash with a chance of one in 30 million.
"""

import secrets
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Bytes, Ints, Longs, Spans, grown
from stream_perc.core.jit import inline_kernel, inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.swar import unsigned
from stream_perc.decode.tape import copy_bytes

SEED = 0x243F6A8885A308D3
"""The hash of no bytes."""
_ODD = np.uint64(0x5851F42D4C957F2D)
_SALT = secrets.randbits(63)
_SPARSE_SLOTS = 1 << 17
"""Up to this size a table is kept sparse, so that a search seldom has to take a second step."""


class NameTable(NamedTuple):
    slots: Ints
    """Open addressing, at most half full: a name's number plus 1."""
    hashes: Longs
    bounds: Longs
    text: Bytes
    used: Longs
    """The count of names; then the salt that keeps anyone from choosing names that crowd one slot."""

    @classmethod
    def empty(cls, count: int = 64, size: int = 2048) -> Self:
        """With room for at least `count` names, of `size` bytes in all."""
        count = 1 << count.bit_length()
        slots = np.zeros(max(2 * count, min(8 * count, _SPARSE_SLOTS)), np.int32)
        hashes, bounds = np.empty(count, np.int64), np.zeros(count + 1, np.int64)
        return cls(slots, hashes, bounds, np.empty(size, np.uint8), np.array([0, _SALT], np.int64))

    @classmethod
    def of(cls, names: Spans) -> Self:
        """The names must be distinct."""
        table = cls.empty(names.size + 63, int(names.length.sum()) + 2048)
        table.numbers(names, True)
        return table

    @property
    def size(self) -> int:
        return int(self.used[0])

    @property
    def capacity(self) -> int:
        return len(self.hashes)

    @property
    def text_size(self) -> int:
        return int(self.bounds[self.used[0]])

    def copy(self) -> "NameTable":
        return NameTable._make(array.copy() for array in self)

    def numbers(self, names: Spans, grow: bool) -> Ints:
        """Each name's number. One that is not there is added if `grow` and it fits, and is otherwise -1."""
        found = np.empty(names.size, np.int32)
        _numbers(self, names, grow, found)
        return found

    def with_room(self, count: int, size: int) -> "NameTable":
        """This table, or a larger copy, with room for `count` more names of `size` more bytes."""
        used = self.size
        table = self._replace(text=grown(self.text, self.text_size + size))
        if used + count <= self.capacity:
            return table
        larger = NameTable.empty(used + count, 0)._replace(text=table.text, used=self.used.copy())
        larger.hashes[:used], larger.bounds[: used + 1] = self.hashes[:used], self.bounds[: used + 1]
        _rehash(larger)
        return larger

    def at(self, j: int) -> str:
        return self.text[self.bounds[j] : self.bounds[j + 1]].tobytes().decode()

    def tolist(self) -> list[str]:
        bounds = self.bounds[: self.size + 1].tolist()
        text = self.text[: bounds[-1]].tobytes()
        return [text[bounds[j] : bounds[j + 1]].decode() for j in range(self.size)]


def spans_of(names: Sequence[str]) -> Spans:
    return Spans.of([name.encode(errors="replace") for name in names])


@inline_subroutine
def hash_byte(code: int, byte: int) -> int:
    """The hash of a name followed by one byte. Unsigned, since the compiler assumes no signed overflow."""
    return int(np.int64(np.uint64(np.int64(code) ^ np.int64(byte)) * _ODD))


@inline_subroutine
def hash_bytes(code: int, text: Bytes) -> int:
    """The hash of a name followed by `text`."""
    for k in range(len(text)):
        code = hash_byte(code, text[k])
    return code


@inline_subroutine
def finish_hash(code: int) -> int:
    """31 bits that each depend on the whole hash."""
    return hash_byte(code, code >> 32) >> 33 & 0x7FFFFFFF


@inline_subroutine
def _slot(names: NameTable, code: int) -> int:
    mask = len(names.slots) - 1
    slot = finish_hash(code ^ names.used[1]) & mask
    while names.slots[unsigned(slot)] and names.hashes[unsigned(names.slots[unsigned(slot)] - 1)] != code:
        slot = (slot + 1) & mask
    return slot


@inline_subroutine
def find(names: NameTable, code: int) -> int:
    """The number of the name with this hash, or -1."""
    return int(names.slots[unsigned(_slot(names, code))]) - 1


@inline_kernel
def name_of(names: NameTable, j: int) -> Bytes:
    return names.text[names.bounds[j] : names.bounds[j + 1]]


@subroutine
def add(names: NameTable, code: int, head: Bytes, separator: int, tail: Bytes) -> int:
    """Number a new name: `head`, the byte `separator` unless 0, and `tail`. Gives -1 if it does not fit."""
    j: int = names.used[0]
    if j == len(names.hashes) or names.bounds[j] + len(head) + 1 + len(tail) > len(names.text):
        return -1
    end = copy_bytes(head, names.text, names.bounds[j])
    names.text[end] = separator
    names.bounds[j + 1] = copy_bytes(tail, names.text, end + (separator != 0))
    names.hashes[j] = code
    names.slots[_slot(names, code)] = j + 1
    names.used[0] = j + 1
    return j


@subroutine
def find_or_add(names: NameTable, name: Bytes) -> int:
    code = hash_bytes(SEED, name)
    j = find(names, code)
    return j if j >= 0 else add(names, code, name, 0, name[:0])


@inline_kernel
def itoa(value: int, room: Bytes) -> Bytes:
    """The digits of a whole number from 0 up, written at the end of `room`."""
    return room[_write_decimal(value, room) :]


@inline_subroutine
def _write_decimal(value: int, room: Bytes) -> int:
    at = len(room)
    while value or at == len(room):
        at -= 1
        room[at] = 48 + value % 10
        value //= 10
    return at


@noalloc_kernel
def _numbers(names: NameTable, wanted: Spans, grow: bool, found: Ints) -> None:
    for k in range(len(found)):
        name = wanted.data[wanted.start[k] : wanted.start[k] + wanted.length[k]]
        found[k] = find_or_add(names, name) if grow else find(names, hash_bytes(SEED, name))


@noalloc_kernel
def _rehash(names: NameTable) -> None:
    for j in range(names.used[0]):
        names.slots[_slot(names, names.hashes[j])] = j + 1
