"""Writing to the terminal, where users' text stays text."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def plain(text: object) -> str:
    """One line, with control characters spelled out so that none can move the cursor or hide what follows."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def tell(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextlib.contextmanager
def progress(title: str) -> Iterator[Callable[[float | None, int], None]]:
    """On a terminal, a bar. It is moved by the share done, None if unknown, and the rows read so far."""
    if not sys.stderr.isatty():
        yield lambda share, rows: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[rows]:,} rows"),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(plain(title), total=None, rows=0)
        yield lambda share, rows: bar.update(
            task, total=None if share is None else 1, completed=share, rows=rows
        )


def where(place: Mapping[str, Any]) -> str:
    """A row of a file, as a message names it."""
    row = f"line {place['line']}" if "line" in place else f"row {place.get('row_in_file', place['row'])}"
    return f"{place['file']}, {row}" if "file" in place else row
