"""Writing a task's snapshots and journal entries to the state topic, and keeping that topic bounded."""

from collections.abc import Iterable, Sequence

import msgspec

from stream_perc.core.arrays import Spans
from stream_perc.kafka.interface import Broker, Partition, Writer
from stream_perc.service import state_records
from stream_perc.service.state_records import JOURNAL, MANIFEST, JournalEntry, Manifest, StateKey

_BYTES_A_COMMIT = 4 << 20
"""The most of a snapshot in one transaction, so that predictions never queue behind much of it."""


class CheckpointWriter:
    """Keeps two whole snapshots and the journal since the older."""

    def __init__(
        self,
        broker: Broker,
        writer: Writer,
        partition: Partition,
        keys: Iterable[StateKey],
        last_manifest: StateKey | None = None,
    ) -> None:
        """`keys` are stored already, and this writer's to delete."""
        self._writer, self._partition = writer, partition
        self._size_limit = broker.size_limit(partition.topic)
        self._keys, self._last_manifest = set(keys), last_manifest
        self._unsent = memoryview(b"")
        self._manifest: tuple[StateKey, Manifest] | None = None

    @property
    def uploading(self) -> bool:
        return self._manifest is not None

    def begin_snapshot(self, key: StateKey, manifest: Manifest, data: bytes) -> None:
        """Nothing is sent yet. The manifest's count of chunks and checksum are filled in here."""
        self._unsent = memoryview(data)
        checksum = state_records.checksum(data)
        self._manifest = key, msgspec.structs.replace(manifest, chunk_count=0, checksum=checksum)

    def send_snapshot(self, size: int = _BYTES_A_COMMIT) -> int:
        """Send up to this many bytes of the snapshot, and after the last its manifest. Returns how many."""
        if self._manifest is None:
            return 0
        (key, manifest), size = self._manifest, min(size, _BYTES_A_COMMIT)
        # An empty slice of the view would keep the whole snapshot in memory.
        part, self._unsent = self._unsent[:size], self._unsent[size:] or memoryview(b"")
        for chunk in state_records.split(part, self._size_limit):
            self._send(key.chunk(manifest.chunk_count), chunk)
            manifest.chunk_count += 1
        if not self._unsent:
            self._send(key, msgspec.json.encode(manifest))
            self._delete_replaced(self._last_manifest or key, key)
            self._manifest, self._last_manifest = None, key
        return len(part)

    def send_entry(self, key: StateKey, entry: JournalEntry) -> None:
        value = msgspec.json.encode(entry)
        if entry.settings and len(state_records.split(value, self._size_limit)) > 1:
            # A --reference may be too long for one record. The snapshot beside this entry has it too.
            value = msgspec.json.encode(msgspec.structs.replace(entry, settings=None))
        self._send(key, value)

    def _send(self, key: StateKey, value: bytes) -> None:
        self._keys.add(key)
        self._write([key], [value])

    def _delete_replaced(self, older: StateKey, newer: StateKey) -> None:
        """Manifests go first, so that no reader finds one whose chunks are gone."""
        if keys := [key for key in self._keys if not _needed(key, older, newer)]:
            self._keys.difference_update(keys)
            self._write(sorted(keys, key=lambda key: key.kind != MANIFEST), [None] * len(keys))

    def _write(self, keys: Sequence[StateKey], values: Sequence[bytes | None]) -> None:
        self._writer.send(*self._partition, Spans.of(values), Spans.of([key.encode() for key in keys]))


def _needed(key: StateKey, older: StateKey, newer: StateKey) -> bool:
    if key.kind == JOURNAL:
        return key.task_id == newer.task_id and key.sequence > older.sequence
    return key[:3] in (older[:3], newer[:3])
