"""Which of a table's columns the options mean."""

import dataclasses
from collections.abc import Sequence

from stream_perc.decode.normalization import normalized
from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError

MAX_COLUMNS = 1 << 18
_LISTED = 40


def folded(name: str) -> str:
    return normalized("NFKC", name).strip().casefold()


def distinct(header: Sequence[str]) -> list[str]:
    """The columns' names. One without a name is called after its number, and a repeat has that added."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = normalized("NFC", cell.strip()) or f"c{number}"
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)


class ColumnRoles:
    """A table's names, as its events will have them.

    An option means the column of exactly that name; else the one in other letter case, which takes the
    option's spelling, so that one model serves both; else the column of that number, from 1.
    """

    def __init__(self, header: Sequence[str], events: EventSettings) -> None:
        if len(header) > MAX_COLUMNS:
            raise UserError(f"the table has {len(header):,} columns, over the limit of {MAX_COLUMNS:,}")
        self.names = distinct(header)
        self._taken: set[str] = set()
        self.events = dataclasses.replace(
            events,
            label=self.find(events.label),
            id=tuple(map(self.find, events.id)),
            time=events.time and self.find(events.time),
            ignore=tuple(map(self.find, events.ignore)),
            copy=tuple(map(self.find, events.copy)),
            categorical=tuple(map(self.find, events.categorical)),
        )

    def find(self, field: str) -> str:
        if field not in self.names:
            alike = [i for i, name in enumerate(self.names) if folded(name) == folded(field)]
            if len(alike) > 1:
                spellings = " and ".join(repr(self.names[i]) for i in alike)
                raise UserError(f"{field!r} could be any of the columns {spellings}; spell it as one of them")
            if alike and self.names[alike[0]] in self._taken:
                field = self.names[alike[0]]
            elif alike:
                self.names[alike[0]] = field
            elif field.isdecimal() and len(field) < 10:
                field = self._numbered(int(field))
        self._taken.add(field)
        return field

    def spell_as(self, other: "ColumnRoles") -> None:
        """Take another part's spelling of the names that differ only in letter case."""
        spellings = {folded(name): name for name in sorted(set(other.names).difference(self.names))}
        known = set(other.names)
        self.names[:] = [name if name in known else spellings.pop(folded(name), name) for name in self.names]

    def _numbered(self, number: int) -> str:
        if not 1 <= number <= len(self.names):
            raise UserError(f"there is no column {number}: they are numbered from 1 to {len(self.names)}")
        return self.names[number - 1]

    def has(self, field: str) -> bool:
        """A dotted name is taken on trust when its first part is a column."""
        return field in self.names or field.partition(".")[0] in self.names

    def listed(self) -> str:
        if len(self.names) <= _LISTED:
            return ", ".join(self.names)
        return ", ".join([*self.names[: _LISTED - 3], "...", *self.names[-3:]])
