"""Telling a file's format from how it starts."""

import re
from pathlib import PurePath

from stream_perc.errors import UserError

ARFF_DATA = re.compile(rb"^[ \t]*@data\b.*\n?", re.IGNORECASE | re.MULTILINE)
HEAD_LINES = 200
"""Formats and dialects are judged on this many lines."""

_MAX_ARFF_HEADER = 32 << 20
"""Room for the most columns that a table may have."""
_BINARY = {b"PAR1": "parquet", b"Obj\x01": "avro"}
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as xlsx or CSV, with no password",
    b"7z\xbc\xaf": "a 7-Zip archive; unpack it first",
    b"Rar!\x1a": "a RAR archive; unpack it first",
    b"ARROW1": "an Arrow file; convert it to Parquet",
    b"SQLite format 3": "a SQLite database; export a table as CSV",
}
_COMMENT = re.compile(rb"\s*(?:$|#|//|```)")
_OBJECT = re.compile(rb"\{.*\}\s*")
_ARRAY = re.compile(rb"\s*\[\s*(?:[{\]]|$)")
_LIBSVM = re.compile(rb"(?:\s*+(?:[-+.\w]+|[\d,]+))?(?:\s+qid:\d+)?(?:\s+\d+:[-+.\w]+)++\s*(?:#.*)?")
_ARFF_COMMENTS = re.compile(rb"(?:\s*+%.*+)*+\s*+")
_ARFF = re.compile(_ARFF_COMMENTS.pattern + rb"@(?:relation|attribute)\s", re.IGNORECASE)
_VOWPAL = re.compile(rb"[-+.\d ]+ \|\w* \S")


def binary_format(start: bytes, named: str | None) -> str | None:
    """None for text. `named` is the format that the user gave."""
    for magic, advice in _UNSUPPORTED.items():
        if start.startswith(magic):
            raise UserError(f"the file is {advice}")
    found = named or _BINARY.get(start[:4])
    return found if found in _BINARY.values() else None


def enough_to_detect(head: bytes) -> bool:
    """Whether enough has been read to tell. One line of JSON is, so that a slow pipe is not held up."""
    if _ARFF.match(head) or _ARFF_COMMENTS.fullmatch(head[: head.rfind(b"\n") + 1]):
        return bool(ARFF_DATA.search(head)) or len(head) > (_MAX_ARFF_HEADER if b"@" in head else 1 << 22)
    first, feed, _ = head.partition(b"\n")
    return bool(feed and _OBJECT.fullmatch(first)) or head.count(b"\n") >= HEAD_LINES or len(head) > 1 << 22


def text_format(head: bytes, name: PurePath) -> str:
    """The content decides, and the name only where the content is like no format but a table."""
    if _ARFF.match(head):
        return "arff"
    lines = [line for line in head.split(b"\n", HEAD_LINES)[:HEAD_LINES] if not _COMMENT.match(line)]
    if not lines:
        return "csv" if re.search(rb"[,;\t|]", head.strip()) else "jsonl"

    def most(pattern: re.Pattern[bytes]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(line)) for line in lines) > len(lines)

    if _ARRAY.match(lines[0]):
        return "json"
    if _OBJECT.fullmatch(lines[0]) or most(_OBJECT):
        return "jsonl"
    if re.match(rb'\s*\{\s*(?:"|$)', lines[0]):
        # In a broken line of JSON Lines, the next line starts an object; in indented JSON, it never does.
        return "jsonl" if len(lines) > 1 and lines[1].startswith(b"{") else "json"
    if most(_LIBSVM):
        return "libsvm"
    if _VOWPAL.match(lines[0]) and b":" in lines[0]:
        raise UserError("the file is in Vowpal Wabbit's format; convert it to LIBSVM or JSON Lines")
    suffixes = {suffix.lower() for suffix in name.suffixes}
    for format, known in (("jsonl", {".jsonl", ".ndjson"}), ("libsvm", {".libsvm", ".svm"})):
        if suffixes & known:
            return format
    return "json" if ".json" in suffixes and lines[0].lstrip().startswith(b"[") else "csv"
