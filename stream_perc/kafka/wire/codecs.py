"""Expanding a compressed batch, within a limit."""

import struct
import zlib
from collections.abc import Callable, Iterator

import lz4.frame
import snappy
import zstandard

LIMIT = 64 << 20
_STEP = 256 << 10
_GZIP, _SNAPPY, _LZ4, _ZSTD = range(1, 5)
_XERIAL, _XERIAL_HEADER = b"\x82SNAPPY\0", 16
_DAMAGE = zlib.error, snappy.UncompressError, struct.error, zstandard.ZstdError, RuntimeError


class CannotExpand(Exception):
    """The message completes a sentence about the batch's records."""


class Expander:
    """It keeps one zstd context, which costs more to make than a small batch does to expand."""

    def __init__(self) -> None:
        self._zstd = zstandard.ZstdDecompressor()

    def expand(self, codec: int, data: memoryview) -> bytes | memoryview:
        try:
            expanded = self._expand(codec, data) if codec else data
        except _DAMAGE as error:
            raise CannotExpand("cannot be decompressed") from error
        if codec and len(expanded) > LIMIT:
            raise _too_large()
        return expanded

    def _expand(self, codec: int, data: memoryview) -> bytes:
        if codec == _ZSTD:
            return _read(self._zstd.stream_reader(data, read_across_frames=True).read)
        if codec == _LZ4:
            frame, unread = lz4.frame.LZ4FrameDecompressor(), [bytes(data)]
            return _read(
                lambda size: b"" if frame.eof else frame.decompress(unread.pop() if unread else b"", size)
            )
        if codec == _GZIP:
            return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, LIMIT + 1)
        if codec == _SNAPPY:
            if sum(map(_declared_length, _snappy_blocks(data))) > LIMIT:
                raise _too_large()
            return b"".join(map(snappy.decompress, _snappy_blocks(data)))
        raise CannotExpand(f"use compression codec {codec}, which is unknown")


def _too_large() -> CannotExpand:
    return CannotExpand(f"expand to more than {LIMIT >> 20} MiB in one batch")


def _snappy_blocks(data: memoryview) -> Iterator[memoryview]:
    """librdkafka writes one bare block. Java writes a header, and then each block after its size."""
    if data[: len(_XERIAL)] != _XERIAL:
        yield data
        return
    at = _XERIAL_HEADER
    while at < len(data):
        start = at + 4
        at = start + struct.unpack_from(">I", data, at)[0]
        yield data[start:at]


def _declared_length(block: memoryview) -> int:
    """The varint that a block starts with. The library allocates that much before it reads on."""
    length = 0
    for k, byte in enumerate(block[:10]):
        length |= (byte & 0x7F) << 7 * k
        if byte < 0x80:
            break
    return length


def _read(read: Callable[[int], bytes]) -> bytes:
    parts, size = [], 0
    while size <= LIMIT and (part := read(_STEP)):
        parts.append(part)
        size += len(part)
    return b"".join(parts)
