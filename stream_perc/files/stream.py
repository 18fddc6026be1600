"""A file's or a pipe's bytes, decompressed, as UTF-8, and cut at the ends of lines."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import json
import lzma
import os
import re
import select
import stat
import sys
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import lz4.frame
import numpy as np

from stream_perc.decode.rejections import MAX_BYTES
from stream_perc.errors import UserError

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

BLOCK = 1 << 21
"""Bytes read at a time."""

_PIPE_WAIT = 0.05
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
    rb"\x04\x22\x4d\x18": lz4.frame.open,
}
"""By a pattern for the first bytes."""
_DAMAGE = (EOFError, OSError, RuntimeError, UnicodeError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_ARCHIVE_DAMAGE = zipfile.BadZipFile, tarfile.TarError


class CountingReader(io.RawIOBase):
    """Counts the bytes read. From a slow pipe it takes what comes within a moment, so no row waits."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self.position = 0
        status = os.fstat(file.fileno())
        self._size = status.st_size if stat.S_ISREG(status.st_mode) else 0

    def fraction(self) -> float | None:
        """None for a pipe."""
        return self.position / self._size if self._size else None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        size = count = self._file.readinto(view) or 0
        deadline = time.monotonic() + _PIPE_WAIT
        while count and size < len(view) and self._ready(deadline):
            count = self._file.readinto(view[size:]) or 0
            size += count
        self.position += size
        return size

    def _ready(self, deadline: float) -> bool:
        wait = deadline - time.monotonic()
        return wait > 0 and bool(select.select([self._file], [], [], wait)[0])


class Tally:
    """The same pieces, and what fraction of `size` bytes they have come to."""

    def __init__(self, pieces: Iterable[bytes], size: int) -> None:
        self.pieces, self._size, self._position = map(self._count, pieces), size, 0

    def _count(self, piece: bytes) -> bytes:
        self._position += len(piece)
        return piece

    def fraction(self) -> float | None:
        return self._position / self._size if self._size else None


class _PieceReader(io.RawIOBase):
    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(rest), len(buffer))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def as_file(pieces: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_PieceReader(pieces))


@contextlib.contextmanager
def undamaged() -> Iterator[None]:
    try:
        yield
    except NotImplementedError:
        raise UserError("the file is packed in a way that Python cannot undo; unpack it first") from None
    except (*_DAMAGE, *_ARCHIVE_DAMAGE) as error:
        raise UserError(f"the file is damaged or cut short: {error}") from None


def pieces_of(read: Callable[[int], bytes | None]) -> Iterator[bytes]:
    """Of at most BLOCK bytes."""
    with undamaged():
        while piece := read(BLOCK):
            yield piece


def peeked(pieces: Iterator[bytes], enough: Callable[[bytes], bool]) -> tuple[bytes, Iterator[bytes]]:
    """The start of the pieces, and all of them still to be read."""
    head = b""
    for piece in pieces:
        if enough(head := head + piece):
            break
    return head, itertools.chain([head], pieces)


@contextlib.contextmanager
def spooled(pieces: Iterable[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as spool:
        spool.writelines(pieces)
        spool.seek(0)
        yield spool


def decompressed(head: bytes, pieces: Iterable[bytes]) -> Iterator[bytes] | None:
    """None if their `head` shows no compression."""
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, head)), None)
    return pieces_of(opener(as_file(pieces)).read) if opener else None


def utf8(pieces: Iterable[bytes], encoding: str | None) -> Iterator[bytes]:
    """The same text in UTF-8, with no byte-order mark. UTF-8 itself is checked later, row by row."""
    pieces = iter(pieces)
    first = next(pieces, b"")
    encoding = codecs.lookup(encoding or json.detect_encoding(first)).name
    if encoding.startswith("utf-8"):
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from pieces
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        yield decoder.decode(first).encode()
        for piece in pieces:
            yield decoder.decode(piece).encode()
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise UserError(f"the file is not {encoding} text throughout; name its --encoding") from None


def newlines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The same text with every kind of line end as a line feed."""
    after_return = False
    for piece in filter(None, pieces):
        text = piece.removeprefix(b"\n") if after_return else piece
        after_return = piece.endswith(b"\r")
        yield _without_returns(text) if b"\r" in text else text


def _without_returns(text: bytes) -> bytes:
    """A search for one byte is ten times as quick as one for two, and mostly a feed follows every return."""
    data = np.frombuffer(text, np.uint8)
    if ((data[:-1] == ord("\r")) & (data[1:] != ord("\n"))).any():
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text.replace(b"\r", b"") + b"\n" * text.endswith(b"\r")


def blocks(pieces: Iterable[bytes]) -> Iterator[bytearray]:
    """Whole lines, each with its line feed. One far over the limit loses its middle, but stays over it."""
    partial = bytearray()
    for piece in pieces:
        view, end = memoryview(piece), piece.rfind(b"\n") + 1
        if end:
            partial += view[:end]
            yield partial
            partial = bytearray()
        partial += view[end:]
        del partial[MAX_BYTES + 1 :]
    if partial:
        yield partial + b"\n"
