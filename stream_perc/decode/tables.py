"""Events that arrive as the rows of a table."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from stream_perc.core.arrays import Bytes, Floats, Longs, Spans
from stream_perc.decode.events import Rejection

if TYPE_CHECKING:
    import pyarrow as pa


class Grid(NamedTuple):
    """Rows whose cells need no unquoting, so that they can be read where they lie in the file's text."""

    names: list[str]
    text: Bytes
    edges: Longs
    """The cells lie between these positions, row after row."""


@dataclass(frozen=True)
class Table:
    """A run of rows. Columns may be typed and nested, or hold each cell's text as it stood in the file."""

    columns: "pa.RecordBatch | Grid"
    numbers: Longs
    """Each row's number from 1."""
    rejections: dict[int, Rejection] = field(default_factory=dict)
    """The rows that the reader could not read, by position. Their cells are not looked at."""
    typed: bool = False
    """The file declares its types, so a string that reads as a number is passed on as a string."""

    @property
    def size(self) -> int:
        return len(self.numbers)

    @property
    def names(self) -> list[str]:
        return self.columns.names if isinstance(self.columns, Grid) else self.columns.schema.names

    def take(self, rows: slice) -> "Table":
        columns = self.columns
        if isinstance(columns, Grid):
            width = len(columns.names)
            columns = columns._replace(edges=columns.edges[rows.start * width : rows.stop * width + 1])
        else:
            columns = columns.slice(rows.start, rows.stop - rows.start)
        return replace(
            self, columns=columns, numbers=self.numbers[rows], rejections=_rejections_in(self, rows)
        )


@dataclass(frozen=True)
class SparseTable:
    """A run of LIBSVM rows: row i has `index[k]`, `value[k]` for k from `bounds[i]` up to `bounds[i + 1]`.

    A feature is named after its index, as written.
    """

    labels: Spans
    """Each label's text; null for none."""
    bounds: Longs
    index: Longs
    value: Floats
    numbers: Longs
    rejections: dict[int, Rejection] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.numbers)

    def take(self, rows: slice) -> "SparseTable":
        bounds = self.bounds[rows.start : rows.stop + 1]
        pairs = self.index[bounds[0] : bounds[-1]], self.value[bounds[0] : bounds[-1]]
        return SparseTable(
            self.labels.take(rows), bounds - bounds[0], *pairs, self.numbers[rows], _rejections_in(self, rows)
        )


def _rejections_in(table: Table | SparseTable, rows: slice) -> dict[int, Rejection]:
    positions = enumerate(range(rows.start, rows.stop))
    return {k: table.rejections[i] for k, i in positions if i in table.rejections}
