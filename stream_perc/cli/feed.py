"""`stream-perc feed`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from stream_perc.cli.option_sources import Options
from stream_perc.cli.reading import check_columns, prefetched
from stream_perc.cli.settings import event_settings, file_settings, kafka_settings, required
from stream_perc.cli.terminal import progress, tell, where
from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.rejections import MAX_BYTES, Fault, rejection
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.table_json import to_json
from stream_perc.errors import UserError
from stream_perc.files.chunk import Chunk
from stream_perc.files.event_file import EventFile
from stream_perc.kafka.feed import feed as send

_SHOWN = 10
_log = logging.getLogger(__name__)


def feed(options: Options, paths: Sequence[Path]) -> None:
    topic, kafka = required(options, "topic"), kafka_settings(options)
    files, events = file_settings(options), event_settings(options)
    with EventFile(paths, files, events) as file, progress("Sending") as advance:
        for warning in file.warnings + check_columns(file, labelled="label" in options):
            _log.warning("%s", warning)
        logged = len(file.warnings)
        feeder = _Feeder(file, options.get("key", ()), advance)
        rate, spread, partitions = options.get("rate"), "key" in options, options.get("partitions")
        sent = send(kafka, topic, prefetched(feeder.batches()), rate, spread=spread, partitions=partitions)
    for warning in file.warnings[logged:]:
        _log.warning("%s", warning)
    left_out = f" Left out {feeder.left_out:,} that could not be read." if feeder.left_out else ""
    tell(f"Sent {sent:,} record{'s' * (sent != 1)} to {topic}.{left_out}")


class _Feeder:
    """JSON is sent as it stands, broken or not, for the service to judge. A table's bad row is left out."""

    def __init__(
        self, file: EventFile, key: tuple[str, ...], advance: Callable[[float | None, int], None]
    ) -> None:
        self._file, self._advance = file, advance
        self._key = tuple(map(file.columns.find, key)) if file.columns else key
        self._decoder = Decoder(EventSettings(id=self._key)) if key else None
        self._keyed = False
        self.left_out = 0

    def batches(self) -> Iterator[tuple[Spans, Spans]]:
        rows = 0
        for chunk in self._file.chunks():
            if (values := self._values(chunk)).size:
                yield values, self._keys(values)
            rows += chunk.rows.size
            self._advance(self._file.progress(), rows)
        if rows == self.left_out:
            raise UserError("no row of the file could be read" if rows else "the file holds no events")

    def _values(self, chunk: Chunk) -> Spans:
        rows = chunk.rows
        values, rejections = (
            (rows.values, {})
            if isinstance(rows, Records)
            else (to_json(rows, self._file.events.label), rows.rejections)
        )
        unfit = (values.length < 0) | (values.length > MAX_BYTES)
        for i in np.flatnonzero(unfit)[: max(0, _SHOWN - self.left_out)].tolist():
            why = rejections.get(i, rejection(Fault.TOO_LARGE)).message
            _log.warning("left out %s: %s", where(chunk.place(i)), why)
        self.left_out += int(unfit.sum())
        return values.take(np.flatnonzero(~unfit))

    def _keys(self, values: Spans) -> Spans:
        if self._decoder is None:
            return Spans.nulls(values.size)
        keys = self._decoder.decode(Records.of(values)).origins.ids
        self._keyed = self._keyed or bool((keys.length >= 0).any())
        if not self._keyed:
            raise UserError(f"the file's first rows have no field {', '.join(self._key)} for --key")
        return keys
