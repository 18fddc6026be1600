"""How a file is to be read, where its content leaves a doubt."""

from dataclasses import dataclass

FORMATS = ("csv", "jsonl", "json", "parquet", "libsvm")


@dataclass(frozen=True)
class FileSettings:
    """None leaves a matter to the file's content."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool = True
