"""A forest of randomised trees, regrown in turn from recent examples, whose leaves go on counting."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, grown
from stream_perc.core.elementary import log
from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.core.kernel_types import Index
from stream_perc.core.state import State
from stream_perc.learners.ensemble.dense_window import BLOCK, DenseWindow
from stream_perc.learners.ensemble.extra_tree import DEPTH, NEVER, NODE, Growth, Nodes, Tree, grow
from stream_perc.learners.growing import Stored

TREES = 16
NODES = 1024
CELLS = 1 << 15
"""The most nodes times classes in a tree."""
SPARE = 12
"""Unused nodes after each tree, so that the roots do not all fall in one set of the cache."""
EXAMPLES = 4096
FLOOR = 0.003
"""Added to every probability: so few trees cannot rule a class out."""
FIELDS = ("column", "threshold", "child")


class Trees(NamedTuple):
    nodes: Nodes
    counts: Floats
    at: Ints
    """By tree and row in hand, the node reached."""


class Forest(Stored):
    """Extremely randomised trees."""

    stored = ("counts", "gains", "seed", "regrown")

    def __init__(self) -> None:
        self.seed = np.full(1, 12345)
        self.regrown = 0
        self._clear(NODES, 2)
        self.gains = np.zeros((TREES, 0))

    def view(self) -> Trees:
        return Trees(self.nodes, self.counts, np.zeros((TREES, BLOCK), np.int32))

    def widen(self, columns: DenseWindow, classes: int) -> None:
        nodes = self.counts.shape[1]
        if nodes * classes <= CELLS:
            self.counts: Floats = grown(self.counts, TREES, nodes, classes)
        else:
            self._clear(1 << (CELLS // classes).bit_length() - 1, classes)
            self.regrow(columns, TREES)

    def regrow(self, columns: DenseWindow, trees: int) -> None:
        """Replace the oldest trees."""
        self.gains = grown(self.gains, TREES, columns.width)
        if not columns.width:
            return
        growth = Growth.of(columns.window, columns.labels, self.seed, *self.counts.shape[1:])
        rows = columns.latest(EXAMPLES)
        for _ in range(trees):
            t = self.regrown % TREES
            self.gains[t] = 0
            grow(Tree(self.nodes[t], self.counts[t], self.gains[t]), growth, rows.copy())
            self.regrown += 1

    def relevance(self, width: int) -> Floats:
        """Each column's share in the trees' gains."""
        gains: Floats = grown(self.gains, TREES, width).sum(axis=0) + 1e-9
        return gains / math.fsum(gains)

    def state(self) -> State:
        return {name: self.nodes[name][:, :-SPARE].copy() for name in FIELDS} | super().state()

    def restore(self, state: State) -> None:
        self._clear(*state["counts"].shape[1:])
        super().restore(state)
        for name in FIELDS:
            self.nodes[name][:, :-SPARE] = state[name]

    def _clear(self, nodes: int, classes: int) -> None:
        self.nodes = np.zeros((TREES, nodes + SPARE), NODE)
        self.nodes["threshold"] = NEVER
        self.counts = np.zeros((TREES, nodes, classes))


@subroutine
def descend(trees: Trees, raw: Floats) -> None:
    """Find the leaves of these rows of `Dense.raw`: all at once, so that none waits for another's nodes."""
    for t in range(TREES):
        nodes, at = trees.nodes[t], trees.at[t]
        for r in range(len(raw)):
            at[r] = 0
        for _ in range(DEPTH // 2):
            moved = np.uint32(0)
            for r in range(len(raw)):
                halfway = _child(nodes, np.uint32(at[r]), raw[r])
                at[r] = reached = _child(nodes, halfway, raw[r])
                moved |= reached ^ halfway
            if not moved:
                break


@inline_subroutine
def _child(nodes: Nodes, n: np.uint32, x: Floats) -> np.uint32:
    node = nodes[n]
    value = x[np.uint64(np.uint32(node["column"]) + 1)]
    return np.uint32(node["child"] + (value > node["threshold"]))


@inline_subroutine
def consult(trees: Trees, r: int, label: Index, scores: Floats) -> None:
    """The log of the mean of the leaves' distributions. Then they count row r if it has a label."""
    _, counts, at = trees
    # The first two classes are summed in registers, which is quicker than in the array.
    first = second = 0.0
    for t in range(TREES):
        leaf = counts[t, np.uint32(at[t, r])]
        total = 1e-9 + leaf[0] + leaf[1]
        for c in range(2, len(scores)):
            total += leaf[c]
        share = 1 / (TREES * total)
        first, second = first + leaf[0] * share, second + leaf[1] * share
        for c in range(2, len(scores)):
            scores[c] += leaf[c] * share
        if label >= 0:
            leaf[label] += 1
    scores[0], scores[1] = first, second
    for c in range(len(scores)):
        scores[c] = log(scores[c] + FLOOR)
