"""Reading bytes as a file, into plain values."""

import json
from itertools import pairwise
from typing import NamedTuple

from stream_perc.core.records import Records
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.tables import Grid, Table
from stream_perc.files.event_file import EventFile
from stream_perc.files.settings import FileSettings


class Read(NamedTuple):
    rows: list
    """A dict for each row that could be read, and for any other its line."""
    lines: list
    problems: list
    file: EventFile


def read(folder, data, name="events", events=None, **settings):
    path = folder / name
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_path(path, events, **settings)


def read_path(path, events=None, **settings):
    rows, lines, problems = [], [], []
    with EventFile(path, FileSettings(**settings), events or EventSettings()) as file:
        for chunk in file.chunks():
            for i, (row, problem) in enumerate(_rows(chunk.rows)):
                place = chunk.place(i)
                assert place["row"] == len(rows) + 1
                rows.append(place.get("line") if problem else row)
                lines.append(place.get("line"))
                problems += [problem] if problem else []
    return Read(rows, lines, problems, file)


def _rows(source):
    if isinstance(source, Records):
        return map(_parsed, source.values.tolist())
    problems = [source.rejections[i].message if i in source.rejections else None for i in range(source.size)]
    if isinstance(source, Table) and isinstance(grid := source.columns, Grid):
        cells = (grid.text[a + 1 : b].tobytes().decode().strip() for a, b in pairwise(grid.edges))
        rows = [{name: next(cells) for name in grid.names} for _ in range(source.size)]
    elif isinstance(source, Table):
        rows = [
            {name: cell if source.typed else cell.strip() for name, cell in row.items()}
            for row in source.columns.to_pylist()
        ]
    else:
        rows = [
            {"label": label and label.decode(errors="replace")}
            | dict(zip(source.index[a:b].tolist(), source.value[a:b].tolist(), strict=True))
            for label, a, b in zip(source.labels.tolist(), source.bounds, source.bounds[1:], strict=False)
        ]
    return zip(rows, problems, strict=True)


def _parsed(value):
    try:
        return json.loads(value), None
    except ValueError:
        return None, f"{len(value)} bytes that are not JSON"
