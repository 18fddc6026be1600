"""A forest's trees, and how one is grown: a split is the best of a few cuts, each between two examples."""

import math
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Floats, Ints, Longs
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.kernel_types import Index

Nodes: TypeAlias = NDArray[np.void]

NODE = np.dtype([("threshold", np.float64), ("column", np.int32), ("child", np.int32)], align=True)
"""`child` is the left one, with the right next to it. A leaf is its own child, and its threshold NEVER."""
NEVER = 1e300
DEPTH = 16
SAMPLE = 128
"""A node's split is chosen on at most this many of its examples."""
INHERITED = 0.5
"""How many examples' worth of its parent's distribution a node starts with."""
CHANCE = 3.0
"""About the best gain that a few tries find in one example's worth of noise."""
START, STOP, PARENT, LEVEL = range(4)


class Tree(NamedTuple):
    nodes: Nodes
    counts: Floats
    """By node and class."""
    gains: Floats
    """By column, the Gini impurity that the splits removed."""


class TreeScratch(NamedTuple):
    window: Floats
    labels: Ints
    seed: Longs
    spans: Longs
    """By node: its part of the order, its parent and its level."""
    class_counts: Ints
    """By node and class, its examples."""
    columns: Ints
    """By try."""
    cuts: Floats
    above: Ints
    """By class and try, the sample's examples above the cut."""
    sampled: Ints
    """By class."""

    @classmethod
    def of(cls, window: Floats, labels: Ints, seed: Longs, nodes: int, classes: int) -> Self:
        tries = int(2 * math.sqrt(window.shape[1])) + 2
        spans, counts = np.zeros((nodes, 4), np.int64), np.empty((nodes, classes), np.int32)
        by_try = np.empty(tries, np.int32), np.empty(tries), np.empty((classes, tries), np.int32)
        return cls(window, labels, seed, spans, counts, *by_try, np.empty(classes, np.int32))


@noalloc_kernel
def grow(tree: Tree, scratch: TreeScratch, order: Longs) -> None:
    """From these rows of the window, breadth first, until the nodes run out."""
    spans, class_counts = scratch.spans, scratch.class_counts
    spans[0, STOP] = len(order)
    _count(class_counts[0], scratch.labels, order)
    smallest = max(3, len(order) * 5 // (2 * len(spans)))
    n, made = np.int64(0), 1
    while n < made:
        start, stop, level, node = spans[n, START], spans[n, STOP], spans[n, LEVEL], tree.nodes[n]
        node["column"], node["threshold"], node["child"] = 0, NEVER, n
        rows, mixed = order[start:stop], _inherit(tree.counts, scratch, n)
        if mixed and len(rows) >= smallest and level < DEPTH and made + 2 <= len(spans):
            gain, a, cut = _best_split(scratch, rows)
            middle = start + _partition(scratch.window[:, a], cut, rows)
            if start < middle < stop:
                node["column"], node["threshold"], node["child"] = a, cut, made
                tree.gains[a] += gain
                _branch(scratch, order, n, made, middle)
                made += 2
        n += 1


@inline_subroutine
def _count(class_counts: Ints, labels: Ints, rows: Longs) -> None:
    for c in range(len(class_counts)):
        class_counts[c] = 0
    for s in rows:
        class_counts[np.uint32(labels[np.uint64(s)])] += 1


@inline_subroutine
def _inherit(counts: Floats, scratch: TreeScratch, node: Index) -> bool:
    """Give a node its counts, and return whether its examples are of several classes."""
    spans, parent, most = scratch.spans, scratch.spans[node, PARENT], 0
    share = INHERITED / (spans[parent, STOP] - spans[parent, START] + INHERITED) if node else 0.0
    for c in range(counts.shape[1]):
        counts[node, c] = share * counts[parent, c] + scratch.class_counts[node, c]
        most = max(most, scratch.class_counts[node, c])
    return bool(most < spans[node, STOP] - spans[node, START])


@inline_subroutine
def _partition(values: Floats, cut: float, rows: Longs) -> int:
    """Put first the rows whose value is not above the cut, and return their number."""
    below = 0
    for k in range(len(rows)):
        s = rows[k]
        rows[k], rows[np.uint64(below)] = rows[np.uint64(below)], s
        below += values[np.uint64(s)] <= cut
    return below


@inline_subroutine
def _branch(scratch: TreeScratch, order: Longs, node: Index, left: int, middle: int) -> None:
    """Make a node's children. Only the smaller is counted, since the other has the rest."""
    spans, class_counts = scratch.spans, scratch.class_counts
    start, stop = spans[node, START], spans[node, STOP]
    for side in range(2):
        spans[left + side, START], spans[left + side, STOP] = (middle, stop) if side else (start, middle)
        spans[left + side, PARENT], spans[left + side, LEVEL] = node, spans[node, LEVEL] + 1
    side = stop - middle < middle - start
    smaller, larger = left + side, left + 1 - side
    _count(class_counts[smaller], scratch.labels, order[spans[smaller, START] : spans[smaller, STOP]])
    for c in range(class_counts.shape[1]):
        class_counts[larger, c] = class_counts[node, c] - class_counts[smaller, c]


@inline_subroutine
def _draw(seed: Longs, below: int) -> np.uint64:
    """From a linear congruential generator's high bits."""
    seed[0] = (seed[0] * 1664525 + 1013904223) & 0xFFFFFFFF
    return np.uint64(seed[0] * below >> 32)


@inline_subroutine
def _draw_cuts(scratch: TreeScratch, rows: Longs) -> int:
    """Choose the tries, each halfway between two examples that differ, and return their number."""
    window, seed, columns, found = scratch.window, scratch.seed, scratch.columns, 0
    for _ in range(4 * len(columns)):
        a = _draw(seed, window.shape[1])
        one = window[np.uint64(rows[_draw(seed, len(rows))]), a]
        other = window[np.uint64(rows[_draw(seed, len(rows))]), a]
        columns[np.uint64(found)], scratch.cuts[np.uint64(found)] = a, (one + other) / 2
        found += one != other
        if found == len(columns):
            break
    return found


@inline_subroutine
def _count_above(scratch: TreeScratch, sample: Longs, tries: int) -> None:
    """A row at a time, since its values lie side by side."""
    window, columns, cuts, above = scratch.window, scratch.columns, scratch.cuts, scratch.above
    for c in range(len(above)):
        scratch.sampled[c] = 0
        for t in range(tries):
            above[c, t] = 0
    for s in sample:
        label, row = np.uint32(scratch.labels[np.uint64(s)]), window[np.uint64(s)]
        scratch.sampled[label] += 1
        for t in range(tries):
            above[label, t] += row[np.uint32(columns[t])] > cuts[t]


@inline_subroutine
def _best_split(scratch: TreeScratch, rows: Longs) -> tuple[float, int, float]:
    """The gain, less most of what chance would give, the column and the threshold."""
    stride = (len(rows) + SAMPLE - 1) // SAMPLE
    sample = rows[_draw(scratch.seed, stride) :: stride]
    tries, size = _draw_cuts(scratch, rows), len(sample)
    _count_above(scratch, sample, tries)
    best, column, threshold = -1.0, 0, NEVER
    for t in range(tries):
        above, gain = 0, 0.0
        for c in range(len(scratch.sampled)):
            above += scratch.above[c, t]
        share = above / size
        for c in range(len(scratch.sampled)):
            gain += (scratch.above[c, t] - scratch.sampled[c] * share) ** 2
        gain *= len(rows) / (above * (size - above) + 1e-9)
        if gain > best:
            best, column, threshold = gain, scratch.columns[t], scratch.cuts[t]
    return max(0.0, best - CHANCE * stride) + best / 20, column, threshold
