"""What learners share when they forget features, or retire, merge or reorder classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Floats, Ints, Longs, grown
from stream_perc.core.examples import Examples


def clear_rows(table: NDArray[Any], rows: Longs) -> None:
    """Rows past the table's end count as zeros already."""
    table[rows[rows < len(table)]] = 0


def without_features(examples: Examples, features: Longs) -> Examples:
    rows = examples.rows.take(np.arange(examples.size))
    numbers = np.arange(rows.indices.max(initial=0) + 1, dtype=np.int32)
    numbers[features[features < len(numbers)]] = -1
    return examples._replace(rows=rows.mapped(numbers))


class ClassMap:
    """Old class c becomes `mapping[c]`. One that becomes -1, or that the mapping leaves out, is retired.

    >>> merge = ClassMap(np.array([1, -1, 0, 1]), counts=np.array([5.0, 1.0, 9.0, 7.0]))
    >>> merge.summed(np.array([10.0, 20.0, 30.0, 40.0])), merge.commonest(np.array([10.0, 20.0, 30.0, 40.0]))
    (array([30., 50.]), array([30., 40.]))
    """

    def __init__(self, mapping: Ints, counts: Floats | None = None) -> None:
        """`counts` says which of the old classes are the commoner. Of equals, the first is."""
        self.mapping, self._kept = mapping, np.flatnonzero(mapping >= 0)
        self.classes = max(int(mapping.max(initial=0)) + 1, 2)
        counts = grown(np.zeros(0) if counts is None else counts, len(mapping))
        ranked = self._kept[np.argsort(-counts[self._kept], kind="stable")]
        self._new, first = np.unique(mapping[ranked], return_index=True)
        self._commonest = ranked[first]

    @property
    def has_rivals(self) -> bool:
        """Whether two classes are left. If not, weights that told classes apart mean nothing."""
        return len(self._new) > 1

    def labels(self, old: Ints) -> Ints:
        known = old < len(self.mapping)
        new = np.full(old.shape, -1, np.int32)
        new[known] = self.mapping[old[known]]
        return new

    def examples(self, old: Examples) -> Examples:
        """Labelled examples, without those of retired classes."""
        labels = self.labels(old.labels)
        return old._replace(labels=labels, classes=self.classes).take(np.flatnonzero(labels >= 0))

    def sum_in_place(self, table: NDArray[Any]) -> None:
        """As `summed`, for a table that has a row for every class that there can be."""
        summed = self.summed(table)
        table[:] = 0
        table[: len(summed)] = summed

    def summed(self, table: NDArray[Any], axis: int = 0) -> NDArray[Any]:
        """For counts: each new class has the sum of its old ones."""
        new, by_old, by_new = self._blank(table, axis)
        for c in self._kept[self._kept < len(by_old)]:
            by_new[self.mapping[c]] += by_old[c]
        return new

    def commonest(self, table: NDArray[Any], axis: int = 0) -> NDArray[Any]:
        """For weights: each new class has those of its commonest old one, if it has a rival."""
        new, by_old, by_new = self._blank(table, axis)
        held = (self._commonest < len(by_old)) & self.has_rivals
        by_new[self._new[held]] = by_old[self._commonest[held]]
        return new

    def _blank(self, table: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
        """The new table as zeros, and views of the old and the new with the classes first."""
        new = np.zeros((*table.shape[:axis], self.classes, *table.shape[axis + 1 :]), table.dtype)
        return new, np.moveaxis(table, axis, 0), np.moveaxis(new, axis, 0)
