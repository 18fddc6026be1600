"""Writing a lane's records to the state topic, and keeping that topic bounded."""

from collections.abc import Collection, Iterable, Sequence

import msgspec

from stream_perc.core.arrays import Spans
from stream_perc.kafka.interface import Broker, Partition, Writer
from stream_perc.service import state_records
from stream_perc.service.state_records import JOURNAL, Entry, Key, Manifest

_BYTES_A_COMMIT = 4 << 20
"""The most of a snapshot in one transaction, so that predictions never queue behind much of it."""


class CheckpointWriter:
    """Keeps two whole snapshots and the journal since the older."""

    def __init__(
        self,
        log: Broker,
        writer: Writer,
        partition: Partition,
        keys: Iterable[Key] = (),
        whole: Key | None = None,
    ) -> None:
        """`keys` are stored already, and this ledger's to delete; `whole` is the newest sound manifest."""
        self._writer, self._partition = writer, partition
        self._chunk_size = state_records.chunk_size(log.size_limit(partition.topic))
        self._keys, self._whole = set(keys), whole
        self._unsent = memoryview(b"")
        self._manifest: tuple[Key, Manifest] | None = None

    @property
    def uploading(self) -> bool:
        return self._manifest is not None

    def begin_snapshot(self, key: Key, manifest: Manifest, data: bytes) -> None:
        """Nothing is sent yet. The manifest's chunks and checksum are filled in here."""
        self._unsent = memoryview(data)
        self._manifest = (
            key,
            msgspec.structs.replace(manifest, chunks=0, checksum=state_records.checksum(data)),
        )

    def send_snapshot(self, size: int = _BYTES_A_COMMIT) -> int:
        """Send up to this many bytes of the snapshot, and after the last its manifest. Returns how many."""
        if self._manifest is None:
            return 0
        (newer, manifest), size = self._manifest, min(size, _BYTES_A_COMMIT)
        stretch, self._unsent = self._unsent[:size], self._unsent[size:] or memoryview(b"")
        for at in range(0, len(stretch), self._chunk_size):
            self._send(newer.chunk(manifest.chunks), bytes(stretch[at : at + self._chunk_size]))
            manifest.chunks += 1
        if self._unsent:
            return len(stretch)
        self._send(newer, state_records.encode(manifest))
        self._manifest = None
        self._delete({key for key in self._keys if not _needed(key, self._whole, newer)})
        self._whole = newer
        return len(stretch)

    def send_entry(self, key: Key, entry: Entry) -> None:
        self._send(key, state_records.encode(entry))

    def _send(self, key: Key, value: bytes) -> None:
        self._keys.add(key)
        self._write([key], [value])

    def _delete(self, keys: Collection[Key]) -> None:
        """Manifests go first, so that no reader finds one whose chunks are gone."""
        if keys:
            self._keys.difference_update(keys)
            self._write(sorted(keys, key=lambda key: key.kind != state_records.MANIFEST), [None] * len(keys))

    def _write(self, keys: Sequence[Key], values: Sequence[bytes | None]) -> None:
        self._writer.send(*self._partition, Spans.of(values), Spans.of([key.encode() for key in keys]))


def _needed(key: Key, older: Key | None, newer: Key) -> bool:
    if key.kind == JOURNAL:
        return key.lane == newer.lane and key.sequence > (older or newer).sequence
    return any(kept and key[:3] == kept[:3] for kept in (older, newer))
