"""A file's or a pipe's bytes, decompressed, as UTF-8, and cut at the ends of lines."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import select
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from stream_perc.decode.rejections import MAX_BYTES
from stream_perc.errors import UserError

BLOCK = 1 << 21
"""Bytes read at a time."""

_PIPE_WAIT = 0.05
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
"""By a pattern for the first bytes."""


class CountingReader(io.RawIOBase):
    """Counts the bytes read. From a slow pipe it takes what comes within a moment, so no row waits."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self.position = 0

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


def decompressed(raw: CountingReader) -> Iterator[bytes]:
    """The bytes in pieces of at most BLOCK, whatever the compression."""
    file = io.BufferedReader(raw)
    start = file.peek()
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, start)), None)
    read = opener(file).read if opener else file.read1
    try:
        while piece := read(BLOCK):
            yield piece
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"the file is damaged or cut short: {error}") from None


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
