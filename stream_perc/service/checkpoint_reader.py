"""Reading the state topic."""

import time
from collections.abc import Callable
from contextlib import closing

from stream_perc.kafka.interface import Broker, Offset, OutOfRange, Partition, Unreadable
from stream_perc.service import state_records
from stream_perc.service.context import Check
from stream_perc.service.record_buffers import Rereader
from stream_perc.service.state_records import CHUNK, MANIFEST, Damaged, Key, Manifest, Range


class CheckpointReader:
    """What one partition of the state topic holds, as it would be once compacted.

    Of chunks it keeps only the offsets, since the topic holds several snapshots and few are loaded.
    """

    def __init__(self, log: Broker, partition: Partition, wanted: Callable[[Key], bool]) -> None:
        self.partition = partition
        self.values: dict[Key, bytes] = {}
        """Empty for chunks, and for keys that are not wanted."""
        self.offsets: dict[Key, int] = {}
        self.records_read = self.chunks_loaded = 0
        self._sizes: dict[Key, int] = {}
        self._log, self._wanted = log, wanted
        self.position = log.offsets([partition], Offset.EARLIEST)[partition]
        self._reader = log.reader()
        self._reader.seek({partition: self.position})

    def read_to(self, edge: Offset, check: Check) -> None:
        end = self._log.offsets([self.partition], edge)[self.partition]
        while self.position < end:
            check()
            self._poll(0.2)

    def follow(self, timeout: float) -> bool:
        """Wait for news, and read on while there is more, for a second at most. False if there was none."""
        before, deadline = self.position, time.monotonic() + timeout + 1
        while self._poll(timeout) and time.monotonic() < deadline:
            pass
        return self.position != before

    def keys(self, lane: str, kind: str) -> list[Key]:
        """A lane's journal entries or manifests, oldest first.

        Without transactions, a process that has lost the lane can still write. So where two epochs have
        records for one point of the sequence, the earlier epoch's are void from there on.
        """
        own = [key for key in self.values if key.lane == lane and key.kind != CHUNK]
        kept: list[Key] = []
        for key in sorted(own, reverse=True):
            if not kept or key.epoch == kept[-1].epoch or key.sequence < kept[-1].sequence:
                kept.append(key)
        return [key for key in reversed(kept) if key.kind == kind]

    def lanes(self) -> set[str]:
        """The lanes that have a snapshot here."""
        return {key.lane for key in self.values if key.kind == MANIFEST}

    def snapshot(self, key: Key, check: Check) -> tuple[Manifest, bytearray]:
        """Raises Damaged, also if the snapshot has been deleted since, which the store then knows."""
        manifest = state_records.decode(self.values[key], Manifest)
        listed = map(key.chunk, range(min(manifest.chunks, len(self.values))))
        chunks = [chunk for chunk in listed if chunk in self.values]
        data, filled = bytearray(sum(self._sizes[chunk] for chunk in chunks)), 0
        with closing(Rereader(self._log)) as rereader:
            start = self.offsets[chunks[0]] if chunks else 0
            for chunk in chunks:
                stop = self.offsets[chunk] + 1
                (records,) = rereader.read([Range(self.partition, min(start, stop - 1), stop, 0)], check)
                if not records.size or records.values.length[-1] != self._sizes[chunk]:
                    break
                data[filled : filled + self._sizes[chunk]] = records.values.at(-1) or b""
                start, filled = stop, filled + self._sizes[chunk]
                self.chunks_loaded += 1
        if state_records.checksum(data) != manifest.checksum:
            self.read_to(Offset.LAST_STABLE, check)
            raise Damaged("its checksum does not match")
        return manifest, data

    def close(self) -> None:
        self._reader.close()

    def _poll(self, timeout: float) -> bool:
        """Whether there is more to read."""
        try:
            parts = self._reader.poll(timeout)
        except OutOfRange:
            self.values, self.offsets, self._sizes = {}, {}, {}
            return self._seek(self._log.offsets([self.partition], Offset.EARLIEST)[self.partition])
        except Unreadable as error:
            return self._seek(error.resume)
        for part in parts:
            self.position = part.position
            self.records_read += part.records.size
            values, offsets = part.records.values, part.records.offset.tolist()
            for i, text in enumerate(part.records.keys.tolist()):
                if (key := Key.decode(text)) is None:
                    continue
                if values.length[i] < 0:
                    for known in self.values, self.offsets, self._sizes:
                        known.pop(key, None)
                else:
                    wanted = key.kind != CHUNK and self._wanted(key)
                    self.values[key] = (values.at(i) if wanted else None) or b""
                    self.offsets[key], self._sizes[key] = offsets[i], int(values.length[i])
        return any(part.position < part.end for part in parts)

    def _seek(self, position: int) -> bool:
        self.position = position
        self._reader.seek({self.partition: position})
        return True
