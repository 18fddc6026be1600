"""How good the published probabilities are: over all labels, and over recent ones."""

from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs
from stream_perc.core.elementary import log
from stream_perc.core.jit import inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.state import Array, Named, Stateful, require
from stream_perc.evaluation.ranking import BINS, bin_of, ranking, ratio
from stream_perc.evaluation.thresholds import EDGES, calibration
from stream_perc.learners.forgetting import ClassMap
from stream_perc.predictions.decisions import NAIVE, OTHERS

BLOCKS, BLOCK_LABELS, BLOCK_RARER = 10, 1000, 10
"""Recent labels are counted in blocks. One closes at 1,000 labels, or with two classes once it also has 10
of each. The recent figures cover the open block and as few closed ones as hold ten times that."""
_RING = BLOCKS + 1
_INNER_EDGES = np.array(EDGES[1:-1])
_LEAST = 1e-15
_ROUNDING = 2.0**-24
"""Two probabilities that add up to 1 come within this of it as 32-bit numbers."""
_NAIVE, _FIRST_NAIVE = len(NAIVE), OTHERS.index(NAIVE[0])

_OPEN, _MANY_CLASSES = range(2)
_LOSS, _WITH_LOSS = range(2)
_COUNT, _PROBABILITY, _HITS = range(3)


class _Counters(NamedTuple):
    """The first index is a block, and the last block is for all labels."""

    position: Longs
    labels: Longs
    """Of class 0, and of the others."""
    loss: Floats
    ranks: Longs
    """While there are two classes: by the log odds given to class 1, and by label."""
    naive: Longs
    """For the same labels, not in blocks: by naive baseline, by the class that it predicted, and by label."""
    bands: Floats
    """By the probability given to the positive class, or with many classes to the likeliest."""


class _Scratch(NamedTuple):
    likelihoods: Floats
    """The probability given to each label, or 1 where it had none."""
    odds: Floats


@inline_subroutine
def _given(summary: Any, label: int) -> float:
    """The probability that was published for a class, or -1 if the summary does not hold it."""
    if label == summary["first"]:
        return float(summary["first_probability"])
    return float(summary["second_probability"]) if label >= 0 and label == summary["second"] else -1.0


@inline_subroutine
def _of_two(summary: Any, label: int) -> float:
    """As `_given`, for one of two classes. One that was not known then had what the other left."""
    own = _given(summary, label)
    return own if own >= 0 else 1 - max(_given(summary, 1 - label), 0.5)


@inline_subroutine
def _likelihood(summary: Any, label: int, known: int) -> float:
    """As `_given`, but a late label outside the summary's two has an even share of the rest, if any."""
    probability = _given(summary, label)
    if probability < 0 and summary["second"] >= 0 and 0 <= label < known and known > 2:
        rest = 1 - np.float64(summary["first_probability"]) - np.float64(summary["second_probability"])
        return float(rest / (known - 2)) if rest > _ROUNDING else -1.0
    return probability


@subroutine
def _clear(counters: _Counters, block: int) -> None:
    counters.labels[block] = 0
    counters.loss[block] = 0.0
    counters.ranks[block] = 0
    counters.bands[block] = 0.0


@noalloc_kernel
def _add(
    counters: _Counters, summaries: np.ndarray, labels: Ints, known: int, positive: int, scratch: _Scratch
) -> None:
    likelihoods, odds = scratch
    for i in range(len(labels)):
        summary = summaries[i]
        probability = _likelihood(summary, labels[i], known)
        likelihoods[i] = max(probability, _LEAST) if probability >= 0 else 1.0
        odds[i] = max(_of_two(summary, 1), _LEAST) / max(_of_two(summary, 0), _LEAST)
    # The logarithms have a loop of their own, which takes several at a time.
    for i in range(len(labels)):
        likelihoods[i], odds[i] = log(likelihoods[i]), log(odds[i])

    binary, block = known <= 2, counters.position[_OPEN]
    if not binary and not counters.position[_MANY_CLASSES]:
        counters.position[_MANY_CLASSES] = 1
        counters.bands[:] = 0.0
    for i in range(len(labels)):
        summary, label = summaries[i], labels[i]
        if summary["predicted"] < 0 or label < 0:
            continue
        sizes = counters.labels[block]
        if sizes[0] + sizes[1] >= BLOCK_LABELS and (not binary or min(sizes[0], sizes[1]) >= BLOCK_RARER):
            block = (block + 1) % _RING
            _clear(counters, block)
        counters.labels[block, np.uint32(label != 0)] += 1
        with_loss, rank = _likelihood(summary, label, known) >= 0, np.uint32(bin_of(odds[i]))
        for at in (np.uint32(block), np.uint32(_RING)):
            counters.loss[at, _LOSS] -= likelihoods[i]
            counters.loss[at, _WITH_LOSS] += with_loss
            if binary and label < 2:
                counters.ranks[at, rank, np.uint32(label)] += 1
        for k in range(_NAIVE if binary and label < 2 else 0):
            other = summary["others"][_FIRST_NAIVE + k]
            counters.naive[k, int(other == 1), np.uint32(label)] += other >= 0
        subject = positive if binary else int(summary["first"])
        probability, band = _of_two(summary, subject) if binary else _given(summary, subject), 0
        for edge in _INNER_EDGES:
            band += probability >= edge
        totals = counters.bands[block, np.uint32(band)]
        totals[_COUNT] += 1
        totals[_PROBABILITY] += probability
        totals[_HITS] += label == subject
    counters.position[_OPEN] = block


class ProbabilityMetrics(Stateful):
    schema = {
        "position": Named("open_block", "many_classes", at="_counters.position"),
        "labels": Array(np.int64, _RING, 2, trim=True, at="_counters.labels"),
        "loss": Array(float, _RING + 1, 2, at="_counters.loss"),
        "ranks": Array(np.int64, None, 2, at="_sparse_ranks"),
        "naive": Array(np.int64, _NAIVE, 2, 2, at="_counters.naive"),
        "bands": Array(float, _RING, len(EDGES) - 1, 3, trim=True, at="_counters.bands"),
    }

    def __init__(self) -> None:
        self._counters = _Counters(
            position=np.zeros(2, np.int64),
            labels=np.zeros((_RING, 2), np.int64),
            loss=np.zeros((_RING + 1, 2)),
            ranks=np.zeros((_RING + 1, BINS, 2), np.int64),
            naive=np.zeros((_NAIVE, 2, 2), np.int64),
            bands=np.zeros((_RING, len(EDGES) - 1, 3)),
        )

    def rebuild(self) -> None:
        require(self._counters.position[_OPEN] in range(_RING), "position: has an index out of range")

    def add(self, summaries: np.ndarray, labels: Ints, known: int, positive: int) -> None:
        _add(self._counters, summaries, labels, known, positive, _Scratch(*np.empty((2, len(labels)))))

    def report(self, positive: int | None, flip: bool) -> dict[str, Any]:
        """`flip` says that `positive` is not the class that `add` was given."""
        counters, recent, figures = self._counters, self._recent_blocks(), dict[str, Any]()
        for prefix, blocks in ("", [_RING]), ("recent_", recent):
            auc, average_precision = ranking(counters.ranks[blocks].sum(axis=0), positive)
            figures[f"{prefix}log_loss"] = ratio(*counters.loss[blocks].sum(axis=0))
            figures[f"{prefix}auc"], figures[f"{prefix}average_precision"] = auc, average_precision
        figures["recent_labels"] = int(counters.labels[recent].sum())
        return figures | {"calibration": calibration(counters.bands[recent].sum(axis=0), flip)}

    def naive_average_precision(self, positive: int | None) -> dict[str, tuple[float | None, float | None]]:
        """Each naive baseline's, whose decisions rank events in just two steps, and ours on the same."""
        ranks = self._counters.ranks[_RING]
        ours = ranking(ranks, positive)[1]
        return {
            name: (ranking(table, positive)[1], ours if table.sum() == ranks.sum() else None)
            for name, table in zip(NAIVE, self._counters.naive, strict=True)
        }

    def remap_classes(self, class_map: ClassMap) -> None:
        """The recent figures start again, and so do the ranks unless they are still of the same two."""
        counters = self._counters
        counters.position[:] = 0
        for by_block in counters.labels, counters.loss, counters.ranks, counters.bands:
            by_block[:_RING] = 0
        if class_map.mapping[:2].tolist() != [0, 1]:
            counters.ranks[_RING], counters.naive[:] = 0, 0

    def _recent_blocks(self) -> list[int]:
        counters, blocks = self._counters, []
        rarer = 0 if counters.position[_MANY_CLASSES] else BLOCKS * BLOCK_RARER
        for age in range(_RING):
            blocks.append(int(counters.position[_OPEN] - age) % _RING)
            labels = counters.labels[blocks].sum(axis=0)
            if labels.sum() >= BLOCKS * BLOCK_LABELS and labels.min() >= rarer:
                break
        return blocks

    @property
    def _sparse_ranks(self) -> Longs:
        """The position and the count of each cell that is not zero."""
        ranks = self._counters.ranks.ravel()
        cells = np.flatnonzero(ranks != 0)
        return np.column_stack([cells, ranks[cells]])

    @_sparse_ranks.setter
    def _sparse_ranks(self, stored: Longs) -> None:
        ranks, (cells, counts) = self._counters.ranks.ravel(), stored.T
        require(((cells >= 0) & (cells < len(ranks))).all(), "ranks: has an index out of range")
        ranks[cells] = counts
