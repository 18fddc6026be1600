"""Reading checkpoints, which are snapshots and journal entries, from the state topic."""

import time
from contextlib import closing
from typing import NamedTuple

from stream_perc.kafka.interface import Broker, Offset, OutOfRange, Partition, Unreadable
from stream_perc.service import state_records
from stream_perc.service.context import Check
from stream_perc.service.errors import DamagedRecord
from stream_perc.service.record_buffers import RangeReader
from stream_perc.service.state_records import CHUNK, MANIFEST, SEED, Manifest, OffsetRange, StateKey


class StateRecord(NamedTuple):
    offset: int
    size: int
    value: bytes
    """Empty for other tasks, and for chunks, since the topic holds several snapshots and few are loaded."""


class CheckpointReader:
    """What one partition of the state topic holds, as it would be once compacted."""

    def __init__(self, broker: Broker, partition: Partition, task_id: str | None = None) -> None:
        """It keeps the values of the seed and of this task, or else of all."""
        self.partition, self._broker, self._task_id = partition, broker, task_id
        self.records: dict[StateKey, StateRecord] = {}
        self.records_read = self.chunks_loaded = 0
        self.position = self.offset(Offset.EARLIEST)
        self._reader = broker.reader()
        self._seek(self.position)

    def offset(self, at: Offset) -> int:
        return self._broker.offsets([self.partition], at)[self.partition]

    def read_to(self, end: Offset, check: Check) -> None:
        stop = self.offset(end)
        while self.position < stop:
            check()
            self._poll(0.2)

    def follow(self, timeout: float) -> bool:
        """Wait for records, and read on while there are more, for a second at most. False if none came."""
        before, deadline = self.position, time.monotonic() + timeout + 1
        while self._poll(timeout) and time.monotonic() < deadline:
            pass
        return self.position != before

    def keys(self, task_id: str, kind: str) -> list[StateKey]:
        """A task's journal entries or manifests, oldest first.

        Without transactions, a process that has lost the task can still write. So where two epochs have
        records for one point of the sequence, the earlier epoch's are void from there on.
        """
        own = [key for key in self.records if key.task_id == task_id and key.kind != CHUNK]
        kept: list[StateKey] = []
        for key in sorted(own, reverse=True):
            if not kept or key.epoch == kept[-1].epoch or key.sequence < kept[-1].sequence:
                kept.append(key)
        return [key for key in reversed(kept) if key.kind == kind]

    def task_ids(self) -> set[str]:
        """The tasks that have a snapshot here."""
        return {key.task_id for key in self.records if key.kind == MANIFEST}

    def snapshot(self, key: StateKey, check: Check) -> tuple[Manifest, bytearray]:
        """Raises DamagedRecord, also if the snapshot has been deleted since, which `records` then shows."""
        manifest = state_records.decode(self.records[key].value, Manifest)
        listed = map(key.chunk, range(min(manifest.chunk_count, len(self.records))))
        chunks = [self.records[chunk] for chunk in listed if chunk in self.records]
        data, filled = bytearray(sum(chunk.size for chunk in chunks)), 0
        with closing(RangeReader(self._broker)) as reader:
            start = chunks[0].offset if chunks else 0
            for offset, size, _ in chunks:
                span = OffsetRange(self.partition, min(start, offset), offset + 1, 0)
                (records,) = reader.read([span], check)
                if not records.size or records.values.length[-1] != size:
                    break
                data[filled : filled + size] = records.values.at(-1) or b""
                start, filled = offset + 1, filled + size
                self.chunks_loaded += 1
        if state_records.checksum(data) != manifest.checksum:
            self.read_to(Offset.LAST_STABLE, check)
            raise DamagedRecord("its checksum does not match")
        return manifest, data

    def close(self) -> None:
        self._reader.close()

    def _poll(self, timeout: float) -> bool:
        """Whether there is more to read."""
        try:
            parts = self._reader.poll(timeout)
        except OutOfRange:
            self.records = {}
            return self._seek(self.offset(Offset.EARLIEST))
        except Unreadable as error:
            return self._seek(error.resume)
        for part in parts:
            self.position = part.position
            self.records_read += part.records.size
            values, offsets = part.records.values, part.records.offset.tolist()
            for i, key in enumerate(map(StateKey.decode, part.records.keys.tolist())):
                if key and values.length[i] < 0:
                    self.records.pop(key, None)
                elif key:
                    wanted = key.kind != CHUNK and (not self._task_id or key.task_id in (self._task_id, SEED))
                    value = values.at(i) if wanted else None
                    self.records[key] = StateRecord(offsets[i], int(values.length[i]), value or b"")
        return any(part.position < part.end for part in parts)

    def _seek(self, position: int) -> bool:
        self.position = position
        self._reader.seek({self.partition: position})
        return True
