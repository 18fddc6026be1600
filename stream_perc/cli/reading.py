"""What the commands that take a FILE share."""

import queue
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.files.column_roles import ColumnRoles
from stream_perc.files.event_file import EventFile
from stream_perc.files.listing import choose, files_under
from stream_perc.files.output import STDIO

T = TypeVar("T")


def prefetched(items: Iterator[T]) -> Iterator[T]:
    """The same items, made on a second thread that stays at most two ahead, since each takes megabytes."""
    made: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(1)
    abandoned = threading.Event()

    def make() -> None:
        try:
            for item in items:
                made.put((item,))
                if abandoned.is_set():
                    return
            made.put(None)
        except BaseException as error:
            made.put(error)

    threading.Thread(target=make, name="reader", daemon=True).start()
    try:
        while entry := made.get():
            if isinstance(entry, BaseException):
                raise entry
            yield entry[0]
    finally:
        abandoned.set()
        while not made.empty():
            made.get()


def inputs_of(paths: Sequence[Path], patterns: Sequence[str]) -> dict[str, Path | None]:
    """The files that will be read, by the names that a message shows."""
    files: list[Path] = []
    for path in paths:
        is_folder = path != STDIO and path.is_dir()
        files += [path / name for name in choose(files_under(path), patterns)[0]] if is_folder else [path]
    return {"the input" if len(files) == 1 else f"the input {file}": file for file in files}


def check_columns(file: EventFile, labelled: bool, saved: bool = False) -> list[str]:
    """Refuse at once a table that lacks a column it needs, and warn of any others that it lacks."""
    if file.columns is None:
        return []
    with file.location.naming():
        try:
            return _check_columns(file.columns, labelled, saved)
        except UserError as error:
            raise UserError(f"{error}{'; or choose with --member' * file.location.unrelated}") from None


def _check_columns(columns: ColumnRoles, labelled: bool, saved: bool) -> list[str]:
    events = columns.events
    ids = () if events.id == EventSettings.id else events.id
    needed = {
        "label": [events.label] if labelled else [],
        "id": ids,
        "time": [events.time] if events.time else [],
    }
    for option, fields in needed.items():
        for field in fields:
            if columns.has(field):
                continue
            if not saved:
                raise UserError(f"no column is named {field!r}; give --{option} one of: {columns.listed()}")
            other = ", or give --freeze to predict without labels" if option == "label" else ""
            raise UserError(f"no column is named {field!r}, the saved model's --{option}; rename one{other}")
    others = {"ignore": events.ignore, "copy": events.copy, "categorical": events.categorical}
    return [
        f"No column is named {field!r}, so --{option} does nothing for it."
        for option, fields in others.items()
        for field in fields
        if not columns.has(field)
    ]
