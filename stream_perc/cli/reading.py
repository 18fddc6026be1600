"""What the commands that take a FILE share."""

import queue
import threading
from collections.abc import Iterator
from typing import TypeVar

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.files.column_roles import ColumnRoles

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


def check_columns(columns: ColumnRoles | None, labelled: bool, saved: bool = False) -> list[str]:
    """Refuse at once a table that lacks a column it needs, and warn of any others that it lacks."""
    if columns is None:
        return []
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


def where(place: dict[str, int]) -> str:
    return f"line {place['line']}" if "line" in place else f"row {place['row']}"
