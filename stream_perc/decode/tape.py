"""A parsed record, in the yyjson library's own form, and the calls into that library.

Each value takes two words. The first holds its type and, from bit 8, its length. The second holds a number,
the address of a string, or the size in bytes of a whole container, whose members follow it: a key, then its
value. Kernels call the C functions directly, so parsing makes no Python object and does not hold the GIL.
"""

import ctypes
import importlib.util
from typing import Any, NamedTuple, Self

import llvmlite.binding
import numba
import numpy as np

from stream_perc.core.arrays import Bytes, Longs
from stream_perc.core.jit import inline_kernel, inline_subroutine
from stream_perc.core.swar import PADDING, unsigned

RAW, NULL, BOOLEAN, NUMERIC, STRING, ARRAY, OBJECT = range(1, 8)
"""RAW is a number that 64 bits cannot hold, kept as text."""
TRUE, SIGNED, REAL = BOOLEAN | 8, NUMERIC | 8, NUMERIC | 16

_IN_PLACE, _ALLOW_NAN, _BIG_AS_RAW = 1, 16, 128
_NAN_AS_NULL = 16

_ALLOCATOR, _ERROR, _LENGTH, TEMPORARY, STACK = 0, 4, 7, 8, 10
"""Positions in `Tape.workspace`. TEMPORARY holds one value that is not part of the record."""

_LIBRARY = ctypes.CDLL(getattr(importlib.util.find_spec("cyyjson"), "origin", "cyyjson"))


def _bind(name: str, arity: int) -> Any:
    """A function of the library. Its arguments and result are all addresses, sizes or flags."""
    function = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arity)((name, _LIBRARY))
    if numba.config.DISABLE_JIT:
        return function
    # Called by name, since machine code that holds an address cannot be cached.
    llvmlite.binding.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return numba.types.ExternalFunction(name, numba.int64(*[numba.int64] * arity))


_pool_init = _bind("yyjson_alc_pool_init", 3)
_read = _bind("yyjson_read_opts", 5)
_read_number = _bind("yyjson_read_number", 5)
_write = _bind("yyjson_val_write_opts", 5)


class Tape(NamedTuple):
    words: Longs
    text: Bytes
    """The buffer that the strings lie in, with PADDING after them."""
    scratch: Bytes
    """Room for the text of one value."""
    workspace: Longs

    @classmethod
    def over(cls, words: Longs, text: Bytes, longest: int) -> Self:
        """For records of up to `longest` bytes."""
        return cls(words, text, np.empty(24 * longest + 8192, np.uint8), np.empty(256, np.int64))

    @classmethod
    def blank(cls, longest: int) -> Self:
        """To parse into. yyjson needs at most 12 bytes for each byte of JSON, and 4 of padding after it."""
        words, text = np.empty(2 * longest + 128, np.int64), np.empty(longest + PADDING, np.uint8)
        return cls.over(words, text, longest)


@inline_subroutine
def address(array: Any) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@inline_subroutine
def copy_bytes(source: Bytes, target: Bytes, at: int) -> int:
    """Returns where the copy ends."""
    target = target[at:]
    for k in range(len(source)):
        target[k] = source[k]
    return at + len(source)


@inline_subroutine
def parse(tape: Tape, record: Bytes) -> int:
    """The position of the record's outermost value, or -1 if it is not JSON."""
    words, workspace = tape.words, address(tape.workspace)
    size = copy_bytes(record, tape.text, 0)
    for k in range(4):
        tape.text[size + k] = 0
    _pool_init(workspace + 8 * _ALLOCATOR, address(words), 8 * len(words))
    flags = _IN_PLACE | _ALLOW_NAN | _BIG_AS_RAW
    document = _read(address(tape.text), size, flags, workspace + 8 * _ALLOCATOR, workspace + 8 * _ERROR)
    if document == 0:
        return -1
    root: int = words[(document - address(words)) >> 3]
    return (root - address(words)) >> 3


@inline_kernel
def serialize(tape: Tape, words: Longs, at: int) -> Bytes:
    """A value as JSON, until the next use of `tape.scratch`."""
    start = _serialize(tape, words, at)
    return tape.scratch[start : start + tape.workspace[_LENGTH]]


@inline_subroutine
def _serialize(tape: Tape, words: Longs, at: int) -> int:
    workspace, scratch = address(tape.workspace), address(tape.scratch)
    allocator = workspace + 8 * _ALLOCATOR
    _pool_init(allocator, scratch, len(tape.scratch))
    text: int = _write(address(words) + 8 * at, _NAN_AS_NULL, allocator, workspace + 8 * _LENGTH, 0)
    if text == 0:
        raise ValueError("no room to write a value as JSON")
    return text - scratch


@inline_subroutine
def parse_number(digits: Bytes, words: Longs, at: int) -> int:
    """Read a JSON number, which some other byte must follow, into `words[at]`. Returns its length."""
    end: int = _read_number(address(digits), address(words) + 8 * at, _ALLOW_NAN, 0, 0)
    return end - address(digits)


@inline_subroutine
def skip(words: Longs, at: int) -> int:
    """The position of the next value that is not inside this one."""
    return at + (words[at + 1] >> 3 if words[at] & 7 >= ARRAY else 2)


@inline_subroutine
def string_span(tape: Tape, at: int) -> tuple[int, int]:
    """Where a string starts and ends in `tape.text`."""
    start = tape.words[unsigned(at + 1)] - address(tape.text)
    return start, start + (tape.words[unsigned(at)] >> 8)


@inline_kernel
def string(tape: Tape, at: int) -> Bytes:
    start, end = string_span(tape, at)
    return tape.text[unsigned(start) : unsigned(end)]


@inline_subroutine
def number(words: Longs, at: int) -> float:
    """The value of a NUMERIC, with no minus on a zero."""
    tag, bits = words[unsigned(at)], words[unsigned(at + 1)]
    if tag == REAL:
        return float(np.int64(bits).view(np.float64) + 0.0)
    return float(bits) if tag == SIGNED else float(np.int64(bits).view(np.uint64))
