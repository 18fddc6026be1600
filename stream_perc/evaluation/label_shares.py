"""A jump in the classes' shares of the latest labels, found by binary segmentation."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, Stateful, Value, require
from stream_perc.features.class_usage import MAX_CLASSES
from stream_perc.learners.forgetting import ClassMap

BLOCK, BLOCKS = 250, 40
"""A jump is placed to within a block, and is forgotten once it is older than all of them."""
MIN_G = 45.0
"""The G statistic passes this by chance 2 times in 10¹¹, which allows for every class, place and report."""
MIN_ODDS_RATIO = 3.0
_MEDIAN_G = 0.455
"""The median of χ² with one degree of freedom."""
_MIN_BLOCKS = 5
"""With fewer, a jump cannot be told from the usual swing between one block and the next."""
_EPOCH, _LAST_TIME = datetime.fromtimestamp(0, UTC), 253_402_300_799_000


class Jump(NamedTuple):
    block: int
    before: float
    after: float


@noalloc_kernel
def _count(counts: Ints, began: Longs, seen: int, labels: Ints, times: Longs, classes: int) -> int:
    for i in range(len(labels)):
        if labels[i] < 0:
            continue
        block = seen // BLOCK % BLOCKS
        if seen % BLOCK == 0:
            counts[:classes, block], began[block] = 0, times[i]
        counts[labels[i], block] += 1
        seen += 1
    return seen


class LabelShares(Stateful):
    schema = {
        "seen": Value(int, at="_seen"),
        "counts": Array(np.int32, MAX_CLASSES, BLOCKS, trim=True, at="_counts"),
        "began": Array(np.int64, BLOCKS, trim=True, at="_began"),
    }

    def __init__(self) -> None:
        self._seen = 0
        self._counts, self._began = np.zeros((MAX_CLASSES, BLOCKS), np.int32), np.zeros(BLOCKS, np.int64)

    def rebuild(self) -> None:
        require(self._seen >= 0, "seen: is negative")

    def add(self, labels: Ints, times: Longs, classes: int) -> None:
        """`times` are those of the labels' events, and are only for saying when."""
        self._seen = int(_count(self._counts, self._began, self._seen, labels, times, classes))

    def remap_classes(self, class_map: ClassMap) -> None:
        class_map.sum_in_place(self._counts)

    def warning(self, names: list[str]) -> str | None:
        last = (self._seen - 1) // BLOCK
        blocks = np.arange(max(last + 1 - BLOCKS, 0), last + 1)
        blocks = blocks[self._counts[: len(names), blocks % BLOCKS].any(axis=0)]
        if len(blocks) < _MIN_BLOCKS:
            return None
        which, jumps = find_jumps(self._counts[: len(names), blocks % BLOCKS].astype(float))
        if not jumps:
            return None
        told = ", and ".join(
            f"from {_percent(jump.before)} to {_percent(jump.after)} {self._when(int(blocks[jump.block]))}"
            for jump in jumps[-2:]
        )
        return (
            f"The labels' shares jumped: that of {names[which]!r} went {told}. Unless the events changed "
            "too, look for a fault in how labels are given."
        )

    def _when(self, block: int) -> str:
        text, time = f"at about label {block * BLOCK:,}", int(self._began[block % BLOCKS])
        if not 0 < time <= _LAST_TIME:
            return text
        return f"{text} ({_EPOCH + timedelta(milliseconds=time):%Y-%m-%d %H:%M} UTC)"


def find_jumps(counts: Floats) -> tuple[int, list[Jump]]:
    """The class whose share changed most surely, and its large jumps, from counts by class and block."""
    sizes = counts.sum(axis=0)
    # Labels that come in runs swing more than independent ones, so G is scaled by its usual size.
    usual = np.median(_g(counts[:, :-1], sizes[:-1], counts[:, 1:], sizes[1:]), axis=1)
    needed = MIN_G * np.maximum(usual / _MEDIAN_G, 1)
    surest = np.round(_splits(counts, sizes).max(axis=1) / needed, 9)
    which = int(np.lexsort([counts.sum(axis=1), -surest])[0])  # Two classes tie, and the rarer is named.
    hits = counts[which]
    edges = [0, *_change_points(hits, sizes, needed[which]), len(sizes)]
    parts = [
        (start, stop, hits[start:stop].sum(), sizes[start:stop].sum()) for start, stop in pairwise(edges)
    ]
    shares = [hit / size for _, _, hit, size in parts]
    # The block in which a jump falls has a share between those on its two sides.
    whole = [
        part
        for k, part in enumerate(parts)
        if k in (0, len(parts) - 1)
        or part[1] - part[0] > 1
        or (shares[k] - shares[k - 1]) * (shares[k + 1] - shares[k]) < 0
    ]
    return which, [
        Jump(block, a / m, b / n)
        for (_, block, a, m), (_, _, b, n) in pairwise(whole)
        if abs(np.log((a + 0.5) / (m - a + 0.5) * (n - b + 0.5) / (b + 0.5))) >= np.log(MIN_ODDS_RATIO)
    ]


def _change_points(hits: Floats, sizes: Floats, needed: float) -> list[int]:
    if len(sizes) < 2 or (g := _splits(hits, sizes)).max() < needed:
        return []
    at = int(g.argmax()) + 1
    later = _change_points(hits[at:], sizes[at:], needed)
    return [*_change_points(hits[:at], sizes[:at], needed), at, *(at + point for point in later)]


def _splits(hits: Floats, sizes: Floats) -> Floats:
    """G for a change of share after each block but the last."""
    a, m = hits.cumsum(axis=-1), sizes.cumsum()
    return _g(a[..., :-1], m[:-1], a[..., -1:] - a[..., :-1], m[-1] - m[:-1])


def _g(a: Floats, m: Floats, b: Floats, n: Floats) -> Floats:
    """The likelihood-ratio statistic for a of m against b of n."""
    return 2 * (_log_likelihood(a, m) + _log_likelihood(b, n) - _log_likelihood(a + b, m + n))


def _log_likelihood(hits: Floats, size: Floats) -> Floats:
    total: Floats = hits * np.log(np.maximum(hits, 1) / size)
    return total + (size - hits) * np.log(np.maximum(size - hits, 1) / size)


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
