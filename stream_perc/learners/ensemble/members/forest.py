"""A forest of randomised trees, for thresholds and interactions."""

import math
from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, grown
from stream_perc.core.elementary import log
from stream_perc.core.jit import inline_subroutine, subroutine
from stream_perc.core.kernel_types import LabelledRows
from stream_perc.core.state import Array, Value, require
from stream_perc.learners.ensemble.dense_window import BLOCK
from stream_perc.learners.ensemble.extra_tree import DEPTH, NEVER, NODE, Nodes, Tree, TreeScratch, grow
from stream_perc.learners.ensemble.member import (
    EnsembleMember,
    Forgotten,
    MemberBlock,
    MemberReview,
    MemberRow,
    SharedFeatures,
)
from stream_perc.learners.ensemble.stacker import Prior
from stream_perc.learners.forgetting import ClassMap

TREES, NODES, EXAMPLES = 16, 1024, 4096
CELLS = 1 << 15
"""The most nodes times classes in a tree."""
PADDING = 12
"""Unused nodes after each tree, so that the roots do not all fall in one set of the cache."""
FLOOR = 0.003
"""Added to every probability: so few trees cannot rule a class out."""


class ForestArrays(NamedTuple):
    nodes: Nodes
    counts: Floats
    leaves: Ints
    """By tree and row of the block."""


class Forest(EnsembleMember):
    """Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), regrown in turn from the window.

    Between reviews, their leaves go on counting the labels that reach them.
    """

    name, priors = "forest", {"votes": Prior(0.4)}
    cost, short_trial, needs_columns = 50, "slow", True
    schema = {
        "counts": Array(float, TREES, "nodes", "classes", at="_counts_and_nodes"),
        "columns": Array(np.int32, TREES, "nodes", within=(0, None), at="_unpadded.column"),
        "thresholds": Array(float, TREES, "nodes", at="_unpadded.threshold"),
        "children": Array(np.int32, TREES, "nodes", within=(0, "nodes"), at="_unpadded.child"),
        "gains": Array(float, TREES, None),
        "seed": Array(np.int64, 1),
        "n_grown": Value(int),
    }

    def __init__(self, shared: SharedFeatures) -> None:
        super().__init__(shared)
        self._counts_and_nodes = np.zeros((TREES, NODES, 2))
        self.gains, self.seed, self.n_grown = np.zeros((TREES, 0)), np.full(1, 12345), 0

    def rebuild(self) -> None:
        width = self.shared.window.width
        require(self.counts.size, "counts: has no nodes")
        require(self.nodes["column"].max() < max(width, 1), "columns: has an index out of range")
        require(self.gains.shape[1] <= width, "gains: has too many columns")

    def arrays(self, examples: LabelledRows, budget: float) -> ForestArrays:
        return ForestArrays(self.nodes, self.counts, np.zeros((TREES, BLOCK), np.int32))

    @staticmethod
    @subroutine
    def look_ahead(arrays: ForestArrays, block: MemberBlock) -> None:
        """All rows descend together, so that none waits for another's nodes to be fetched."""
        for t in range(TREES):
            nodes, at, raw = arrays.nodes[t], arrays.leaves[t], block.raw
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

    @staticmethod
    @inline_subroutine
    def step(arrays: ForestArrays, row: MemberRow, scores: Floats) -> None:
        """The log of the mean of the leaves' distributions."""
        out = scores[0]
        for t in range(TREES):
            leaf = arrays.counts[t, np.uint32(arrays.leaves[t, row.position])]
            total = 1e-9
            for c in range(len(out)):
                total += leaf[c]
            share = 1 / (TREES * total)
            for c in range(len(out)):
                out[c] += leaf[c] * share
            if row.label >= 0:
                leaf[row.label] += 1
        for c in range(len(out)):
            out[c] = log(out[c] + FLOOR)

    def add_classes(self) -> None:
        nodes, classes = self.counts.shape[1], self.shared.classes
        if nodes * classes <= CELLS:
            self.counts: Floats = grown(self.counts, TREES, nodes, classes)
        else:
            self._replant()

    def forget_features(self, forgotten: Forgotten) -> None:
        if len(forgotten.columns):
            self._replant()

    def remap_classes(self, class_map: ClassMap) -> None:
        self._replant()

    def review(self, review: MemberReview) -> None:
        """Young trees date quickly, so more are regrown at first."""
        if review.resumed:
            self.regrow(TREES)
        if review.enabled and review.budget:
            self.regrow(2 if review.age < 2048 else 1)
        elif review.enabled:
            self.regrow(8 if review.age < 1024 else 4 if review.age < 8192 else 2)

    def on_drift(self) -> None:
        self.regrow(TREES)

    def regrow(self, trees: int) -> None:
        """Replace the oldest trees."""
        window = self.shared.window
        self.gains = grown(self.gains, TREES, window.width)
        if not window.width:
            return
        scratch = TreeScratch.of(window.values, window.labels, self.seed, *self.counts.shape[1:])
        rows = window.latest(EXAMPLES)
        for _ in range(trees):
            t = self.n_grown % TREES
            self.gains[t] = 0
            grow(Tree(self.nodes[t], self.counts[t], self.gains[t]), scratch, rows.copy())
            self.n_grown += 1

    def importances(self) -> Floats:
        """Each column's share in the trees' gains."""
        gains: Floats = grown(self.gains, TREES, self.shared.window.width).sum(axis=0) + 1e-9
        return gains / math.fsum(gains)

    def _replant(self) -> None:
        """New trees, as large as the classes allow."""
        classes = self.shared.classes
        nodes = min(1 << (CELLS // classes).bit_length() - 1, NODES)
        self._counts_and_nodes, self.gains = np.zeros((TREES, nodes, classes)), np.zeros((TREES, 0))
        self.regrow(TREES)

    @property
    def _counts_and_nodes(self) -> Floats:
        """Setting the counts also makes as many blank nodes."""
        return self.counts

    @_counts_and_nodes.setter
    def _counts_and_nodes(self, counts: Floats) -> None:
        self.counts, self.nodes = counts, np.zeros((TREES, counts.shape[1] + PADDING), NODE)
        self.nodes["threshold"] = NEVER

    @property
    def _unpadded(self) -> Nodes:
        return self.nodes[:, :-PADDING]


@inline_subroutine
def _child(nodes: Nodes, n: np.uint32, x: Floats) -> np.uint32:
    node = nodes[n]
    value = x[np.uint64(np.uint32(node["column"]) + 1)]
    return np.uint32(node["child"] + (value > node["threshold"]))
