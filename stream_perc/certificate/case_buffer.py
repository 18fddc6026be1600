"""Examples as the certificate keeps them, and their buffer."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, Rows
from stream_perc.core.buffers import RowBuffer
from stream_perc.core.examples import Examples, Origins, StoredOrigins, concat_columns, take_columns
from stream_perc.core.state import Array, Csr, Group

STORED_UPDATES = {
    "scaled": Csr("cases"),
    "labels": Array(np.int32, "cases", within=(0, "certified classes")),
    "rival": Array(np.int32, "cases", within=(-1, "certified classes")),
}


class Cases(NamedTuple):
    """Scaled examples, with all that it takes to check and name them in a witness."""

    scaled: Rows
    raw: Rows
    origins: Origins
    labels: Ints
    rival: Ints
    """The class that the perceptron updated against, or -1."""
    shrink: Floats
    position: Longs
    """How many examples came before."""

    @classmethod
    def of(cls, raw: Examples, scaled: Rows, shrink: Floats) -> Self:
        """Examples that no perceptron has been run on."""
        no_rivals = np.full_like(raw.labels, -1)
        return cls(scaled, raw.rows, raw.origins, raw.labels, no_rivals, shrink, np.arange(raw.size))

    @classmethod
    def concat(cls, parts: Sequence["Cases"]) -> Self:
        return cls(*concat_columns(parts))

    @property
    def size(self) -> int:
        return len(self.labels)

    def take(self, which: Longs | slice) -> "Cases":
        """A slice is a view; positions make a copy that shares no memory with these."""
        cases = Cases(*take_columns(self, which))
        return cases if isinstance(which, slice) else cases._replace(origins=Origins.concat([cases.origins]))

    def nbytes(self, which: Longs) -> Longs:
        """The memory that each of these takes, at 12 bytes for an entry."""
        entries = sum(rows.indptr[which + 1] - rows.indptr[which] for rows in (self.scaled, self.raw))
        return np.asarray(12 * entries + np.maximum(self.origins.ids.length[which], 0))


_STORED = STORED_UPDATES | {
    "raw": Csr("cases"),
    "origins": StoredOrigins("cases"),
    "shrink": Array(float, "cases"),
    "position": Array(np.int64, "cases"),
}


class CaseBuffer(RowBuffer[Cases]):
    schema = {"cases": Group(Cases, _STORED, at="held")}

    def __init__(self) -> None:
        rows, none = Rows.empty(), np.zeros(0, np.int32)
        super().__init__(Cases(rows, rows, Origins.numbered(0), none, none, np.zeros(0), np.arange(0)))
