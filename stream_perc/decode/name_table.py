"""A table of distinct names, each with the lowest number that was free when it was added.

A name is known by a 64-bit hash that can be continued, so `a.b` is found from the hash of `a` and the key `b`
without being put together. Among a million names, two share a hash with a chance of one in 30 million.
"""

import secrets
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Bytes, Flags, Ints, Longs, Spans, grown
from stream_perc.core.jit import inline_kernel, inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.swar import unsigned
from stream_perc.decode.tape import copy_bytes

SEED = 0x243F6A8885A308D3
"""The hash of no bytes."""
_ODD = np.uint64(0x5851F42D4C957F2D)
_SALT = secrets.randbits(63)
_SPARSE_SLOTS = 1 << 17
"""Up to this size a table is kept sparse, so that a search seldom has to take a second step."""
SIZE, SALT, TEXT_SIZE, FREE, FIRST_FREE = range(5)
"""The entries of `NameTable.used`. FREE numbers below SIZE have no name.

The salt keeps anyone from choosing names that crowd one slot.
"""


class NameTable(NamedTuple):
    slots: Ints
    """Open addressing, at most half full: a name's number plus 1."""
    hashes: Longs
    """By number. That of a free number is the next free one."""
    bounds: Longs
    """Name j lies in `text` from `bounds[2j]` up to `bounds[2j + 1]`. A free number has 0 and -1."""
    text: Bytes
    used: Longs

    @classmethod
    def empty(cls, count: int = 64, size: int = 2048) -> Self:
        """With room for at least `count` names, of `size` bytes in all."""
        count = 1 << count.bit_length()
        slots = np.zeros(max(2 * count, min(8 * count, _SPARSE_SLOTS)), np.int32)
        hashes, bounds = np.empty(count, np.int64), np.empty(2 * count, np.int64)
        return cls(slots, hashes, bounds, np.empty(size, np.uint8), np.array([0, _SALT, 0, 0, 0], np.int64))

    @classmethod
    def of(cls, names: Spans) -> Self:
        """Each name's number is its position, and a null is a free number. A repeated name is left out."""
        table = cls.empty(names.size + 63, int(np.maximum(names.length, 0).sum()) + 2048)
        _fill(table, names)
        return table

    @property
    def size(self) -> int:
        """One more than the highest number."""
        return int(self.used[SIZE])

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.used[SIZE] - self.used[FREE])

    @property
    def capacity(self) -> int:
        return len(self.hashes)

    @property
    def text_size(self) -> int:
        return int(self.used[TEXT_SIZE])

    def spans(self) -> Spans:
        """The names by number, with a null for each free one."""
        start, end = self.bounds[: 2 * self.size].reshape(-1, 2).T
        return Spans(self.text, start.copy(), end - start)

    def named(self) -> Flags:
        """Which numbers are not free."""
        return self.bounds[1 : 2 * self.size : 2] >= 0

    def packed(self) -> Bytes:
        """The names end to end, by number."""
        text = np.empty(self.text_size, np.uint8)
        _pack(self, text)
        return text

    def without(self, numbers: Longs) -> "NameTable":
        """A copy in which these numbers are free."""
        names, table = self.spans(), NameTable.empty(self.capacity - 1, len(self.text))
        names.length[numbers] = -1
        _fill(table, names)
        return table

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
        if self.count + count <= self.capacity:
            return table
        larger = NameTable.empty(used + count, 0)._replace(text=table.text, used=self.used.copy())
        larger.hashes[:used], larger.bounds[: 2 * used] = self.hashes[:used], self.bounds[: 2 * used]
        _rehash(larger)
        return larger

    def at(self, j: int) -> str:
        """Empty for a free number."""
        return self.text[self.bounds[2 * j] : max(self.bounds[2 * j + 1], 0)].tobytes().decode()

    def tolist(self) -> list[str]:
        bounds = iter(np.maximum(self.bounds[: 2 * self.size], 0).tolist())
        text = self.text[: self.text_size].tobytes()
        return [text[start:end].decode() for start, end in zip(bounds, bounds, strict=True)]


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
    slot = finish_hash(code ^ names.used[SALT]) & mask
    while names.slots[unsigned(slot)] and names.hashes[unsigned(names.slots[unsigned(slot)] - 1)] != code:
        slot = (slot + 1) & mask
    return slot


@inline_subroutine
def find(names: NameTable, code: int) -> int:
    """The number of the name with this hash, or -1."""
    return int(names.slots[unsigned(_slot(names, code))]) - 1


@inline_kernel
def name_of(names: NameTable, j: int) -> Bytes:
    return names.text[names.bounds[2 * j] : names.bounds[2 * j + 1]]


@subroutine
def add(names: NameTable, code: int, head: Bytes, separator: int, tail: Bytes) -> int:
    """Number a new name: `head`, the byte `separator` unless 0, and `tail`. Gives -1 if it does not fit."""
    used, start = names.used, names.used[TEXT_SIZE]
    j: int = used[FIRST_FREE] if used[FREE] else used[SIZE]
    if j == len(names.hashes) or start + len(head) + 1 + len(tail) > len(names.text):
        return -1
    if used[FREE]:
        used[FREE], used[FIRST_FREE] = used[FREE] - 1, names.hashes[j]
    else:
        used[SIZE] += 1
    end = copy_bytes(head, names.text, start)
    names.text[end] = separator
    used[TEXT_SIZE] = copy_bytes(tail, names.text, end + (separator != 0))
    names.bounds[2 * j], names.bounds[2 * j + 1], names.hashes[j] = start, used[TEXT_SIZE], code
    names.slots[_slot(names, code)] = j + 1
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
    for j in range(names.used[SIZE]):
        if names.bounds[2 * j + 1] >= 0:
            names.slots[_slot(names, names.hashes[j])] = j + 1


@noalloc_kernel
def _fill(names: NameTable, given: Spans) -> None:
    used = names.used
    for k in range(len(given.start)):
        if given.length[k] >= 0:
            find_or_add(names, given.data[given.start[k] : given.start[k] + given.length[k]])
        else:
            names.bounds[2 * used[SIZE]], names.bounds[2 * used[SIZE] + 1] = 0, -1
            used[SIZE] += 1
    for j in range(used[SIZE] - 1, -1, -1):
        if names.bounds[2 * j + 1] < 0:
            names.hashes[j], used[FIRST_FREE], used[FREE] = used[FIRST_FREE], j, used[FREE] + 1


@noalloc_kernel
def _pack(names: NameTable, text: Bytes) -> None:
    at = 0
    for j in range(names.used[SIZE]):
        for k in range(names.bounds[2 * j], names.bounds[2 * j + 1]):
            text[at] = names.text[k]
            at += 1
