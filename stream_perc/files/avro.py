"""Avro container files. Their records are read as those of a topic are.

The blocks are unpacked here, since fastavro's reader sets no limit on a block or on a record.
"""

import bz2
import io
import itertools
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import fastavro
import numpy as np
import pyarrow as pa
import snappy

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.decode.avro import AvroReader, avro_reader
from stream_perc.decode.events import Rejection
from stream_perc.decode.rejections import BatchTooLarge
from stream_perc.decode.schemas import Schema
from stream_perc.decode.tables import Table
from stream_perc.errors import UserError
from stream_perc.files import stream
from stream_perc.files.chunk import Chunk

MAX_BLOCK = 128 << 20
"""Writers close a block at 16 kB to a few MB."""
_MOST_ROWS = 8192
_SYNC_BYTES = 16
_METADATA = {"type": "map", "values": "bytes"}
_CODECS: dict[str, Callable[[], Any]] = {
    "deflate": lambda: zlib.decompressobj(-zlib.MAX_WBITS),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "zstandard": stream.zstd.ZstdDecompressor,
}


def read_avro(pieces: Iterable[bytes]) -> Iterator[Chunk]:
    file, first = stream.as_file(pieces), 1
    file.read(4)
    metadata, sync = _read(file, _METADATA), file.read(_SYNC_BYTES)
    reader = avro_reader(None, Schema("AVRO", metadata.get("avro.schema", b"").decode(errors="replace")))
    if reader is None:
        raise UserError("the Avro file's schema is not valid")
    codec = metadata.get("avro.codec", b"null").decode(errors="replace")
    for bodies in _runs(_records(reader, _blocks(file, codec, sync))):
        yield from _chunks(reader, bodies, first)
        first += bodies.size


def _read(file: IO[bytes], schema: Any) -> Any:
    try:
        return fastavro.schemaless_reader(file, schema, None)
    except (EOFError, ValueError, IndexError, OverflowError, MemoryError):
        raise UserError("the Avro file is damaged or cut short") from None


def _blocks(file: io.BufferedReader, codec: str, sync: bytes) -> Iterator[tuple[int, bytes]]:
    """Each block's count of records, and their bytes."""
    while file.peek(1):
        count, size = _read(file, "long"), _read(file, "long")
        if size <= MAX_BLOCK:
            data = file.read(max(size, 0))
            if count < 0 or file.read(_SYNC_BYTES) != sync:
                raise UserError("the Avro file is damaged or cut short")
            size = len(data := _unpacked(data, codec))
        if max(size, count) > MAX_BLOCK:
            raise UserError(f"a block of the Avro file is over the limit of {MAX_BLOCK >> 20} MiB")
        yield count, data


def _unpacked(data: bytes, codec: str) -> bytes:
    if codec == "null":
        return data
    if codec in _CODECS:
        with stream.undamaged():
            return bytes(_CODECS[codec]().decompress(data, MAX_BLOCK + 1))
    if codec != "snappy":
        raise UserError(f"the Avro file has the unknown codec {codec!r}; write it with deflate")
    try:
        plain = bytes(snappy.decompress(data[:-4]))  # at most 22 times as long
        if zlib.crc32(plain) == int.from_bytes(data[-4:]):
            return plain
    except snappy.UncompressError:
        pass
    raise UserError("the Avro file is damaged: a block fails its checksum")


def _records(reader: AvroReader, blocks: Iterable[tuple[int, bytes]]) -> Iterator[Spans]:
    done = 0
    for count, block in blocks:
        data = np.frombuffer(bytearray(block), np.uint8)
        for start in range(0, count, _MOST_ROWS):
            bodies = reader.types.split(data, wanted := min(_MOST_ROWS, count - start))
            done += bodies.size
            if bodies.size < wanted:
                raise UserError(f"record {done + 1:,} of the Avro file is damaged, or far over the limits")
            size = int(bodies.length.sum())
            yield bodies._replace(data=data[:size])
            data = data[size:]
        if len(data):
            raise UserError(f"the Avro file is damaged after record {done:,}")


def _runs(blocks: Iterable[Spans]) -> Iterator[Spans]:
    """Blocks are small, and each chunk has a fixed cost."""
    held: list[Spans] = []
    rows = size = 0
    for block in blocks:
        held.append(block)
        rows, size = rows + block.size, size + len(block.data)
        if rows >= _MOST_ROWS or size >= stream.BLOCK:
            yield Spans.concat(held)
            held, rows, size = [], 0, 0
    if held:
        yield Spans.concat(held)


def _chunks(reader: AvroReader, bodies: Spans, first: int) -> Iterator[Chunk]:
    try:
        texts, rejections = reader.read(bodies)
    except BatchTooLarge:
        half = bodies.size // 2
        yield from _chunks(reader, bodies.take(slice(half)), first)
        yield from _chunks(reader, bodies.take(slice(half, None)), first + half)
        return
    edges = np.flatnonzero(np.diff(texts.length < 0)) + 1
    for start, stop in itertools.pairwise([0, *edges.tolist(), bodies.size]):
        if start in rejections:
            yield _rejected([rejections[i] for i in range(start, stop)], first + start)
        else:
            yield Chunk(Records.of(texts.take(slice(start, stop)), first + start), None)


def _rejected(rejections: list[Rejection], first: int) -> Chunk:
    """Only a table can carry a reader's rejections."""
    blank = pa.RecordBatch.from_arrays([pa.nulls(len(rejections), pa.string())], ["record"])
    return Chunk(Table(blank, np.arange(len(rejections)) + first, dict(enumerate(rejections)), True), None)
