"""What the commands that take a FILE share."""

import itertools
import queue
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from stream_perc.decode.settings import EventSettings
from stream_perc.errors import UserError
from stream_perc.files.column_roles import ColumnRoles

T = TypeVar("T")
U = TypeVar("U")

_DEPTH = 2
_HANDS = 2


def ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, made on a second thread that stays at most a few ahead."""
    made: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(_DEPTH)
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


def in_turns(items: Iterator[T], prepare: Callable[[T], U], finish: Callable[[U], None]) -> None:
    """Prepare and finish each item. They are finished one at a time and in order, up to the first error.

    One thread finishes an item while another takes and prepares the next. Each sees its own through, since
    handing large arrays from one core to another costs a fifth of the work on them.
    """
    endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    taking, ended, last = threading.Lock(), threading.Event(), threading.Event()
    last.set()

    def end(error: BaseException | None) -> None:
        endings.put(error)
        ended.set()

    def take_turn() -> None:
        nonlocal last
        done = threading.Event()
        try:
            with taking:
                before, last = last, done
                taken = list(itertools.islice(items, 1))
            prepared = [prepare(item) for item in taken]
            before.wait()
            if prepared and not ended.is_set():
                finish(*prepared)
            else:
                end(None)
        except BaseException as error:
            before.wait()
            end(error)
        done.set()

    def work() -> None:
        while not ended.is_set():
            take_turn()

    for _ in range(_HANDS):
        threading.Thread(target=work, name="learner", daemon=True).start()
    try:
        if error := endings.get():
            raise error
    finally:
        ended.set()


def check_columns(columns: ColumnRoles | None, labelled: bool) -> list[str]:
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
            if not columns.has(field):
                raise UserError(f"no column is named {field!r}; give --{option} one of: {columns.listed()}")
    others = {"ignore": events.ignore, "copy": events.copy, "categorical": events.categorical}
    return [
        f"No column is named {field!r}, so --{option} does nothing for it."
        for option, fields in others.items()
        for field in fields
        if not columns.has(field)
    ]


def where(place: dict[str, int]) -> str:
    return f"line {place['line']}" if "line" in place else f"row {place['row']}"
