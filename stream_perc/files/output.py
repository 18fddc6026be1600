"""Files that a command writes: whole or not at all, and never over what it reads."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from stream_perc.errors import UserError

STDIO = Path("-")


def check_no_overwrite(written: Mapping[str, Path | None], read: Mapping[str, Path | None]) -> None:
    """Refuse to write a file that is read, or that another option writes. The keys are for the message."""
    others = {name: Path("/dev/stdin") if path == STDIO else path for name, path in read.items() if path}
    for name, path in written.items():
        if path is None or path == STDIO or _is_stream(path):
            continue
        for other, taken in others.items():
            if path.resolve() == taken.resolve() or (
                path.exists() and taken.exists() and path.samefile(taken)
            ):
                raise UserError(f"{name} {path} would overwrite {other}")
        others[name] = path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` if the block ends well. A pipe or a device is written directly."""
    if path == STDIO:
        yield sys.stdout.buffer
    elif _is_stream(path):
        with path.open("wb") as file:
            yield file
    else:
        with _atomic_write(path.resolve()) as file:
            yield file


def _is_stream(path: Path) -> bool:
    """A descriptor's name is one even if the shell has pointed it at a file."""
    return path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file())


@contextlib.contextmanager
def _atomic_write(path: Path) -> Iterator[BinaryIO]:
    temporary = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        file = temporary.open("xb")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    try:
        with file:
            if path.exists():
                shutil.copymode(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
