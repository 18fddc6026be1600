"""`stream-perc explain`."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from stream_perc.cli.models import opened, read_saved, settings_over_saved
from stream_perc.cli.option_sources import Options, paths_of
from stream_perc.cli.reading import inputs_of
from stream_perc.cli.terminal import print_json, tell
from stream_perc.errors import UserError
from stream_perc.explain.explanation import explain as explained
from stream_perc.files.output import STDIO, check_no_overwrite, replacing

_PACKED = (".gz", ".bz2", ".xz", ".zst", ".lz4")


def explain(options: Options, paths: Sequence[Path]) -> None:
    path = paths[0].resolve() if paths[0].name in ("", "..") else paths[0]
    name = path.name.encode(errors="surrogateescape").decode(errors="replace")
    title = "standard input" if path == STDIO else name
    title += f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    page = options.get("output") or (None if options.get("json") else _page_for(path))
    if page == STDIO and options.get("json"):
        raise UserError("--output and --json cannot both have standard output")
    inputs = inputs_of(paths, options.get("member", ())) | paths_of(options, "model", "config", "reference")
    check_no_overwrite({"--output": page}, inputs)
    settings = settings_over_saved(options, read_saved(options))
    with (
        opened(paths, options, settings, reread=True) as (file, settings),
        replacing(page) if page else contextlib.nullcontext() as output,
    ):
        explanation = explained((chunk.rows for chunk in file.chunks()), settings, title)
        for warning in file.warnings:
            tell(warning)
        if output:
            output.write(explanation.html().encode())
    if page and page != STDIO:
        tell(f"Wrote {page}")
    if options.get("json"):
        print_json(explanation.numbers)


def _page_for(path: Path) -> Path:
    """In the current folder, named after the file."""
    name = Path(path.stem if path.suffix.lower() in _PACKED else path.name)
    return Path(f"{'explain' if path == STDIO else name.stem}.html")
