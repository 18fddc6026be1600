"""How a file is to be read, where its content leaves a doubt."""

from dataclasses import dataclass

FORMATS = ("csv", "jsonl", "json", "parquet", "avro", "arff", "libsvm")


@dataclass(frozen=True)
class FileSettings:
    """None leaves a matter to the file's content."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool = True
    member: tuple[str, ...] = ()
    """Patterns for the entries to read, in a folder, an archive or a workbook."""
