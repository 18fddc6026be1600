"""Zip and tar archives, read in place, and the limits on what one file may unpack to."""

import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, NamedTuple, cast

from stream_perc.errors import UserError
from stream_perc.files.listing import printable
from stream_perc.files.stream import as_file, undamaged

MAX_RATIO = 250
"""Real tables compress 3 to 50 times; a run of one byte deflates 1,000 times."""
FREE_BYTES = 256 << 20
"""So little takes a second to unpack, whatever its ratio."""
MAX_ENTRIES = 100_000
MAX_LAYERS = 6
"""A zip of tar.gz files of gzipped parts has four."""

ZIP = rb"PK(\x03\x04|\x05\x06)"
TAR = rb"(?s).{257}ustar(\x00|  \x00)"
_SMALL_READ = 256
"""zipfile expands all that it reads of bzip2 or LZMA at once, and this much can make a few hundred MB."""
_ADVICE = "if you trust it, unpack it first"


class Entry(NamedTuple):
    size: int
    open: Callable[[], IO[bytes]]


class Expansion:
    """What has come out of one file, through all its layers. `packed` gives the bytes that it took."""

    def __init__(self, packed: Callable[[], int]) -> None:
        self.packed = packed
        self._bytes = self._entries = 0

    def add(self, size: int, entries: int = 0) -> None:
        self._bytes, self._entries = self._bytes + size, self._entries + entries
        if self._bytes > max(FREE_BYTES, MAX_RATIO * self.packed()):
            raise UserError(f"the file unpacks to over the limit of {MAX_RATIO} times its size; {_ADVICE}")
        if self._entries > MAX_ENTRIES:
            raise UserError(f"the file is over the limit of {MAX_ENTRIES:,} entries; {_ADVICE}")

    def counted(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self.add(len(piece))
            yield piece


def check_layers(layers: int) -> None:
    if layers > MAX_LAYERS:
        raise UserError(f"the file is packed over the limit of {MAX_LAYERS} layers deep; {_ADVICE}")


def zip_entries(file: IO[bytes], expansion: Expansion) -> dict[str, Entry]:
    """zipfile gives no more of an entry than its stated size."""
    with undamaged():
        archive = zipfile.ZipFile(file)
    infos = [info for info in archive.infolist() if not info.filename.endswith(("/", "\\"))]
    expansion.add(0, len(infos))
    return _by_name(
        [
            (info.filename.replace("\\", "/"), Entry(info.file_size, partial(_unzipped, archive, info)))
            for info in infos
        ]
    )


def _unzipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & 1:
        raise UserError("the file needs a password; unpack it first")
    with undamaged():
        file = cast(zipfile.ZipExtFile, archive.open(info))
    if info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return cast(IO[bytes], file)
    file.MIN_READ_SIZE = _SMALL_READ
    return as_file(iter(partial(file.read1, _SMALL_READ), b""))


def tar_entries(file: IO[bytes], expansion: Expansion) -> dict[str, Entry]:
    entries = []
    with undamaged():
        archive = tarfile.TarFile(fileobj=file)
        for info in archive:
            expansion.add(info.size if info.issparse() else 0, 1)
            if not info.isdir():
                entry = Entry(info.size, partial(_untarred, archive, info))
                entries.append((info.name.removeprefix("./"), entry))
        # tarfile takes a broken or missing header for the end, which is really marked by zeros.
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("the archive has no end")
    return _by_name(entries)


def _untarred(archive: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    if not info.isfile() or (file := archive.extractfile(info)) is None:
        raise UserError("it is a link or a device, not a file; choose the others with --member")
    return file


def _by_name(entries: list[tuple[str, Entry]]) -> dict[str, Entry]:
    for name, count in Counter(name for name, _ in entries).most_common(1):
        if count > 1:
            raise UserError(f"the archive holds {count} files named {printable(name)}; unpack it first")
    return dict(entries)
