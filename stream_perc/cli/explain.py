"""`stream-perc explain`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from stream_perc.cli.given import Options, named
from stream_perc.cli.models import opened, read_saved, settings_over_saved
from stream_perc.cli.terminal import print_json, tell
from stream_perc.errors import UserError
from stream_perc.explain.explanation import explain as explained
from stream_perc.files.chunk import Source
from stream_perc.files.output import STANDARD, check_apart, replacing

_PACKED = (".gz", ".bz2", ".xz")


def explain(given: Options, path: Path) -> None:
    title = (
        "standard input"
        if path == STANDARD
        else path.name.encode(errors="surrogateescape").decode(errors="replace")
    )
    page = given.get("output") or (None if given.get("json") else _page_for(path))
    if page == STANDARD and given.get("json"):
        raise UserError("--output and --json cannot both have standard output")
    check_apart({"--output": page}, {"the input": path} | named(given, "model", "config", "reference"))
    settings = settings_over_saved(given, read_saved(given))
    with (
        opened(path, given, settings, reread=True) as (file, settings),
        replacing(page) if page else contextlib.nullcontext() as output,
    ):
        for warning in file.warnings:
            tell(warning)

        def batches() -> Iterator[Source]:
            return (chunk.rows for chunk in file.chunks())

        explanation = explained(batches, settings, title)
        if output:
            output.write(explanation.html().encode())
    if page and page != STANDARD:
        tell(f"Wrote {page}")
    if given.get("json"):
        print_json(explanation.numbers)


def _page_for(path: Path) -> Path:
    """In the current folder, named after the file."""
    name = Path(path.stem if path.suffix.lower() in _PACKED else path.name)
    return Path(f"{'explain' if path == STANDARD else name.stem}.html")
