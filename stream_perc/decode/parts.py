"""A batch that is decoded in parts, which bounds its memory and confines an exception to one record."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from numba.core.errors import NumbaError

from stream_perc.core.arrays import Spans
from stream_perc.core.examples import Examples
from stream_perc.core.records import Records
from stream_perc.decode.cells import NO_CELLS
from stream_perc.decode.events import Events, Label, Rejection
from stream_perc.decode.rejections import PART_BYTES
from stream_perc.decode.tables import SparseTable, Table
from stream_perc.errors import UserError

Source: TypeAlias = Records | Table | SparseTable

KEPT_BYTES = 128 << 20
"""A batch keeps about this much of its parts. Later ones are decoded again when their turn comes."""
_RECORD_BYTES = 64
"""What even an empty record counts for."""
_ENVIRONMENTAL = MemoryError, OSError, ImportError, NumbaError, UserError


def is_caused_by_record(error: Exception) -> bool:
    """False for what the same record might not meet at another time, or in another process."""
    return not isinstance(error, _ENVIRONMENTAL) and not hasattr(error, "from_registry")


def in_parts(
    source: Source, decode: Callable[[Source], Events], reject: Callable[[Source, Rejection], Events]
) -> Events:
    """What `decode` would give for the whole source. `reject` gives the events of a single record."""

    def bisect(some: Source) -> list[Events] | Iterator[Events]:
        """Records that are too much at once, or that raise an exception, are tried in halves."""
        try:
            return [decode(some)]
        except Exception as error:
            if not is_caused_by_record(error) or not some.size:
                raise
            cause = type(error).__name__  # its message may quote a value
        if some.size == 1:
            return [reject(some, Rejection("malformed", f"the record could not be decoded ({cause})"))]
        return between(some, 0, some.size // 2, some.size)

    def between(some: Source, *cuts: int) -> Iterator[Events]:
        for start, stop in itertools.pairwise(cuts):
            yield from bisect(_slice(some, start, stop))

    parts = between(source, 0, *cuts, source.size) if (cuts := _boundaries(source)) else bisect(source)
    return parts[0] if isinstance(parts, list) else _collect(parts, partial(between, source))


def _collect(parts: Iterable[Events], again: Callable[[int, int], Iterable[Events]]) -> Events:
    headers: list[Events] = []
    readers: list[Callable[[], Iterable[Events]]] = []
    start = held = 0
    for part in parts:
        held += part.cells.nbytes
        readers.append([part].copy if held <= KEPT_BYTES else partial(again, start, start + part.size))
        # These copies do not keep the cells' buffers alive.
        examples, copied = Examples.concat([part.examples]), part.copied and part.copied.compact()
        headers.append(replace(part, examples=examples, copied=copied, cells=NO_CELLS))
        start += part.size
    return replace(_concat(headers), parts=readers)


def _boundaries(source: Source) -> list[int]:
    """A table is left whole: it comes from a file in runs of a bounded size, or from the caller's memory."""
    if not isinstance(source, Records):
        return []
    values, keys = source.values, source.keys
    if len(values.data) + len(keys.data) + _RECORD_BYTES * source.size <= PART_BYTES:
        return []
    part_numbers = np.cumsum(values.length + keys.length + _RECORD_BYTES) // PART_BYTES
    return (np.flatnonzero(np.diff(part_numbers)) + 1).tolist()


def _slice(source: Source, start: int, stop: int) -> Source:
    """A few records leave their large buffer behind, since some steps copy all of it."""
    some = source.take(slice(start, stop))
    if isinstance(some, Records):
        spans = some.values, some.keys
        if 64 * sum(np.abs(one.length).sum() for one in spans) < len(some.values.data):
            return some._replace(values=some.values.compact(), keys=some.keys.compact())
    return some


def _concat(parts: list[Events]) -> Events:
    rejections: dict[int, Rejection] = {}
    labels: list[Label] = []
    now, before, start = [], [], 0
    for part in parts:
        rejections |= {start + i: rejection for i, rejection in part.rejections.items()}
        earlier = np.full_like(part.label, -2) if part.label_before is None else part.label_before
        now.append(np.where(part.label < 0, part.label, part.label + len(labels)))
        before.append(np.where(earlier < 0, earlier, earlier + len(labels)))
        labels += part.labels
        start += part.size
    examples = Examples.concat([part.examples for part in parts])
    copied = [part.copied for part in parts if part.copied is not None]
    return Events(
        np.concatenate([part.record_kind for part in parts]),
        rejections,
        examples._replace(labels=np.concatenate(now), classes=max(len(labels), 2)),
        labels,
        np.concatenate(before) if any(part.label_before is not None for part in parts) else None,
        np.concatenate([part.time for part in parts]),
        np.concatenate([part.timestamp for part in parts]),
        Spans.concat(copied) if copied else None,
        NO_CELLS,
    )
