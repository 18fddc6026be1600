"""The files, folders or pipes that a command is given, as one stream of events, read in bounded memory."""

import contextlib
import itertools
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.files.chunk import Chunk
from stream_perc.files.column_roles import ColumnRoles
from stream_perc.files.listing import in_order, some_of
from stream_perc.files.members import Members
from stream_perc.files.part import Part
from stream_perc.files.settings import FileSettings

_MOST_WARNINGS = 10
"""About the later parts, of which there may be thousands."""


class EventFile:
    """Entering it reads enough to know the first part's format and columns. `-` is standard input.

    `chunks` may be called once, or any number of times with `reread`, for which a pipe is first copied to
    a temporary file.
    """

    def __init__(
        self,
        paths: Path | Sequence[Path],
        settings: FileSettings,
        events: EventSettings,
        reread: bool = False,
    ) -> None:
        self.events = self._given = events
        """The fields as the events name them: a column's number has become its name."""
        self.columns: ColumnRoles | None = None
        self.warnings: list[str] = []
        """Reading may add more."""
        self._paths = [paths] if isinstance(paths, Path) else paths
        self._settings, self._reread = settings, reread
        self._open = contextlib.ExitStack()

    def __enter__(self) -> "EventFile":
        with self._open as opening:
            self._members = Members(self._paths, self._settings.member, self._reread, opening)
            parts = self._parts()
            opening.callback(_close, parts)
            first = self._part = next(parts)
            self._unread: Iterator[Part] | None = itertools.chain([first], parts)
            self.location, self.columns = first.location, first.columns
            self.events = first.columns.events if first.columns else self.events
            self.warnings = self._members.warnings + first.warnings
            self._most_warnings = len(self.warnings) + _MOST_WARNINGS
            self._open = opening.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def chunks(self) -> Iterator[Chunk]:
        parts, self._unread, rows = self._unread or self._parts(), None, 0
        for index, part in enumerate(parts):
            self._part, before = part, rows
            with part.location.naming():
                for chunk in part.chunks:
                    yield chunk.within(part.location.name, before)
                    rows += chunk.rows.size
            self._warn(*(f"{part.location.name}: {one}" if index else one for one in part.warnings))
        self._warn(*self._members.warnings)

    def progress(self) -> float | None:
        """The fraction that has been read; None for a pipe or a sheet."""
        at, fraction = self._part.location, self._part.fraction()
        return None if fraction is None else at.start + at.share * fraction

    def _parts(self) -> Generator[Part, None, None]:
        """Empty ones, which Spark writes many of, are passed over unless there is no other."""
        first = part = None
        marks: dict[str, str | None] = {}
        for member in self._members:
            events = self.events if first else self._given
            part = Part(member, self._settings, events, marks)
            if part.blank:
                continue
            if part.columns and self.columns:
                part.columns.spell_as(self.columns)
            if first:
                with part.location.naming():
                    self._compare(part, first)
            first = first or part
            yield part
        if part and not first:
            yield part

    def _compare(self, part: Part, first: Part) -> None:
        """A column may come or go between numbered parts, or files given by name, unless it has a role."""
        other, unrelated = first.location.name, part.location.unrelated
        remedy = "; choose with --member" if part.location.inner else ""
        if unrelated and part.format != first.format:
            raise UserError(f"it is {part.format}, but {other} is {first.format}{remedy}")
        if part.columns and part.columns.events != self.events:
            raise UserError(f"its columns must be named in options as the fields of {other} are")
        if not (part.columns and self.columns):
            return
        ours, theirs = set(part.columns.names), set(self.columns.names)
        changes = {"lacks": in_order(theirs - ours), "adds": in_order(ours - theirs)}
        if change := " and ".join(f"{verb} {some_of(names)}" for verb, names in changes.items() if names):
            roles = {self.events.label, self.events.time, *self.events.id}
            if unrelated or not self._settings.header or roles & (ours ^ theirs):
                raise UserError(f"its columns are not those of {other}: it {change}{remedy}")
            self._warn(f"The columns of {part.location.name} are not those of {other}: it {change}.")

    def _warn(self, *warnings: str) -> None:
        for warning in warnings:
            if len(self.warnings) < self._most_warnings and warning not in self.warnings:
                self.warnings.append(warning)


def _close(parts: Generator[Part, None, None]) -> None:
    with contextlib.suppress(ValueError):  # a thread that was abandoned may still be inside it
        parts.close()
