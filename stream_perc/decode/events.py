"""A batch of decoded events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from stream_perc.core.arrays import Bytes, Ints, Longs, Spans
from stream_perc.core.examples import Examples, Origins

if TYPE_CHECKING:
    from stream_perc.decode.cells import Cells

Label: TypeAlias = str | int | float | bool

EVENT, LATE_LABEL, CHANGE, SKIPPED, REJECTED = range(5)
"""What a record is. A CHANGE is an update in a change feed: an event, and perhaps a late label too."""


REASONS = (
    "malformed",
    "encoding",
    "schema",
    "too_large",
    "too_deep",
    "too_wide",
    "id",
    "time",
    "label",
    "too_many_classes",
    "overflow",
)


class Rejection(NamedTuple):
    reason: str
    """One of REASONS, and so fit to be a metric's label."""
    message: str
    """One line that names the cause and the field, and quotes no feature's value."""


@dataclass(frozen=True)
class Events:
    """One entry for each record, whatever became of it."""

    record_kind: Bytes
    rejections: dict[int, Rejection]
    examples: Examples
    """Its rows are empty until features are made of `cells`. A label is a position in `labels`, or -1."""
    labels: list[Label]
    """The distinct labels of each part as they were written: 1, 1.0, "1" and true are four."""
    label_before: Ints | None
    """For a CHANGE, the row's label before it, as `label`; -2 where the feed does not tell."""
    time: Longs
    """Milliseconds since 1970 from the time field, else the record's timestamp, else NO_TIME."""
    timestamp: Longs
    """The record's own timestamp."""
    copied: Spans | None
    """The copied fields as members of a JSON object, each with a comma before it."""
    cells: "Cells"
    """The values of all other fields. A batch that is in parts has none: features are made of each part."""
    parts: Sequence[Callable[[], Iterable["Events"]]] = ()
    """For a batch that is too large to hold at once, how to get each run of its records with their cells."""

    @property
    def size(self) -> int:
        return len(self.record_kind)

    @property
    def origins(self) -> Origins:
        return self.examples.origins

    @property
    def label(self) -> Ints:
        return self.examples.labels

    def split(self) -> Iterator[tuple[int, "Events"]]:
        """The parts, or else the whole, each with its own first position."""
        start = 0
        for part in (part for read in self.parts for part in read()) if self.parts else [self]:
            yield start, part
            start += part.size
