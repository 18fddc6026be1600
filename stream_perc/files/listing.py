"""Which entries of a folder, an archive or a workbook hold events, and in what order."""

import fnmatch
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from stream_perc.errors import UserError

_SHOWN = 6
_ENDING = r"(\.(gz|bz2|xz|zstd?|lz4|\d+))*$"
_CONTAINERS = "zip|tar|tgz|tbz2?|txz|tzst|xls[xm]"
_CONTAINER = re.compile(rf"\.({_CONTAINERS}){_ENDING}", re.IGNORECASE)
_DATA = re.compile(
    rf"(\.({_CONTAINERS}|[ct]sv|data|json|jsonl|ndjson|parquet|pq|avro|arff|libsvm|svm)|(^|/)part-[-\w]+){_ENDING}",
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"(^|/)(_|~\$|\.(?!\.?/))")
"""As Hadoop, macOS and Excel name the files that they keep for themselves."""
_README = re.compile(r"(^|/)(read.?me|licen[cs]e|copying|thumbs\.db|desktop\.ini)\b[^/]*$", re.IGNORECASE)
_DESCRIPTION = re.compile(
    r"(^|/)(about|notes?|manifest|datapackage|(dataset-)?metadata|schema)(\.(json|txt))?$"
    r"|\.(md|rst|pdf|html?|names|crc|md5|sha\d+)$",
    re.IGNORECASE,
)
_TABLE_LOG = re.compile(r"(^|/)(_delta_log|\.hoodie)/")
_SERIAL = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}|\d+")
"""A UUID or a number."""


def files_under(folder: Path) -> list[str]:
    """Their paths from the folder."""

    def fail(error: OSError) -> None:
        raise error

    paths = (Path(root, name) for root, _, names in os.walk(folder, onerror=fail) for name in names)
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file() or not path.exists()]


def in_order(names: Iterable[str]) -> list[str]:
    """By name, with part-2 before part-10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda run: run[0].zfill(20), name), name))


def choose(names: Sequence[str], patterns: Sequence[str], parent: str = "") -> tuple[list[str], list[str]]:
    """The entries to read, and those left out that a user may have meant. `parent` begins their paths."""
    visible = [name for name in names if not _HIDDEN.search(name) or PurePosixPath(name).name in patterns]
    if patterns:
        return [name for name in visible if _matches(parent + name, patterns) or _CONTAINER.search(name)], []
    if any(map(_TABLE_LOG.search, names)):
        raise UserError("the files of a Delta or Hudi table also hold its deleted rows; export it first")
    visible = [name for name in visible if not _README.search(name) or _DATA.search(name)]
    likely = [name for name in visible if not _DESCRIPTION.search(name)] or visible
    chosen = list(filter(_DATA.search, likely)) or likely
    return chosen, in_order(set(visible).difference(chosen))


def _matches(path: str, patterns: Sequence[str]) -> bool:
    """A pattern may stand for any run of the path's components."""
    return any(
        f"/{one}/" in f"/{path}/" or fnmatch.fnmatchcase(f"/{path}/", f"*/{one}/*") for one in patterns
    )


def are_numbered(names: Sequence[str]) -> bool:
    """Whether they differ in numbers alone, as the parts of one data set do. Suffixes do not count."""
    stems = {re.sub(r"(\.[A-Za-z]\w*)+$", "", name) for name in names}
    return len(stems) == len(names) and len({_SERIAL.sub("0", stem) for stem in stems}) <= 1


def partition_keys(names: Iterable[str]) -> list[str]:
    """The columns that Hive's layout moves into folders' names, as in country=DE/part-0."""
    return sorted({key for name in names for key in re.findall(r"(?:^|(?<=/))([^/=]+)=[^/]*/", name)})


def printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in name)


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return printable(", ".join(names[:_SHOWN])) + more
