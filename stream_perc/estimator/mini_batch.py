"""Labelled events of plain numbers, which wait until they make a batch that is worth its overhead."""

from collections.abc import Callable

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, Rows
from stream_perc.core.jit import noalloc_kernel
from stream_perc.features.label_validation import LARGEST_UNSCALED


@noalloc_kernel
def copy_rows(matrix: Floats, order: Longs, values: Floats) -> bool:
    """Copy rows end to end, with their columns in this order. False if a number is missing or too large."""
    width, plain = len(order), True
    for i in range(len(matrix)):
        for k in range(width):
            value = matrix[i, np.uint32(order[k])] + 0.0  # no event holds -0
            values[np.uint64(i * width + k)] = value
            plain &= abs(value) <= LARGEST_UNSCALED
    return plain


class MiniBatchBuffer:
    """For events that hold a number for each of these features, in this order, and nothing else.

    Batches make no difference to the model, so nothing shows as long as this is flushed before it is read.
    """

    def __init__(
        self, learn: Callable[[Rows, Ints], None], features: Ints, classes: int, numbers: int
    ) -> None:
        """It holds about this many numbers, counting a score for each class."""
        self._learn, self.features, self.order = learn, features, np.argsort(features)
        self.room = 1 + numbers // (len(features) + classes)
        self._shape = Rows.dense(np.empty((self.room, len(features))), features[self.order])
        self.values, self.codes, self.size = self._shape.data, np.empty(self.room, np.int32), 0

    def extend(self, matrix: Floats, codes: Ints) -> bool:
        """Take all the rows, or none if any is not plain."""
        if len(matrix) > self.room - self.size:
            self.flush()
        if len(matrix) > self.room and not max(-matrix.min(), matrix.max()) <= LARGEST_UNSCALED:
            return False
        for start in range(0, len(matrix), self.room):
            if start:
                self.flush()
            part = matrix[start : start + self.room]
            if not copy_rows(part, self.order, self.values[self.size * len(self.order) :]):
                return False
            self.codes[self.size : self.size + len(part)] = codes[start : start + self.room]
            self.size += len(part)
        return True

    def flush(self) -> None:
        """The model keeps views of what it learns, so the arrays are new afterwards."""
        if self.size:
            rows = self._shape._replace(data=self.values).take(slice(self.size))
            codes = self.codes[: self.size]
            self.values, self.codes, self.size = np.empty_like(self.values), np.empty_like(self.codes), 0
            self._learn(rows, codes)
