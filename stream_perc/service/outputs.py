"""Publishing predictions, and rejected records as dead letters."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Ints, Longs, Spans
from stream_perc.core.records import Records
from stream_perc.decode.events import Rejection
from stream_perc.kafka.interface import Writer
from stream_perc.service.context import Context
from stream_perc.service.journal import source_id, source_ids
from stream_perc.service.replica import Position

_TOO_LARGE = Rejection("too_large", "it was predicted, but the prediction is too large for its topic")
_FRAMING = 10
"""About what Kafka adds to each record."""
_MESSAGE_BYTES = 400
_HEADER_BYTES = _MESSAGE_BYTES + 400
"""Room for the message, the topic's name, the other headers and all their names."""


class OutputBatch(NamedTuple):
    """What the model made of some records."""

    records: Records
    predicted: Longs
    predictions: Spans
    """End to end in their buffer, each followed by a newline."""
    rejections: dict[int, Rejection]

    def sizes(self) -> Longs:
        """About how many bytes are published for each record."""
        sizes, rejected = np.zeros(self.records.size, np.int64), list(self.rejections)
        sizes[self.predicted] = self.predictions.length + _FRAMING
        sizes[rejected] = self.records.values.length[rejected] + _HEADER_BYTES // 4
        return sizes + np.maximum(self.records.keys.length, 0)

    def take(self, start: int, stop: int) -> "OutputBatch":
        which = slice(*np.searchsorted(self.predicted, [start, stop]))
        data, begin, length = self.predictions.take(which)
        first = begin[0] if len(begin) else 0
        predictions = Spans(data[first : first + (length + 1).sum()], begin - first, length)
        rejections = {i - start: rejection for i, rejection in self.rejections.items() if start <= i < stop}
        records = self.records.take(slice(start, stop))
        return OutputBatch(records, self.predicted[which] - start, predictions, rejections)


class _OutputTopic:
    def __init__(self, context: Context, name: str) -> None:
        self.name, self.limit = name, context.broker.size_limit(name)
        self._partitions = context.broker.describe(name).partitions

    def partitions(self, records: Records) -> int | Ints:
        """Each input partition goes to one output partition, which keeps the order of every key."""
        return 0 if self._partitions == 1 else records.partition % np.int32(self._partitions)


class Publisher:
    def __init__(self, context: Context, writer: Writer, position: Position) -> None:
        self._settings, self._writer = context.settings, writer
        self._predictions = _OutputTopic(context, context.settings.topics.predictions)
        self._dead_letters = _OutputTopic(context, context.settings.topics.rejected)
        floors = {source_id(p, self._settings.topic): at for p, at in position.publish_from.items()}
        last = max(source_id(p, self._settings.topic) for p in position.offsets)
        self._publish_from = np.array([floors.get(number, 0) for number in range(last + 1)], np.int64)

    def send(self, batch: OutputBatch) -> Longs:
        """Returns the timestamps of the events whose predictions were sent."""
        records, positions, values, rejections = batch
        published = records.offset >= self._publish_from[source_ids(records)]
        predicted = records.take(positions)
        fits = values.length + np.maximum(predicted.keys.length, 0) <= self._predictions.limit
        rejections = rejections | dict.fromkeys(positions[~fits].tolist(), _TOO_LARGE)
        wanted = np.flatnonzero(fits & published[positions])
        predicted, values = predicted.take(wanted), values.take(wanted)
        if values.size:
            topic = self._predictions
            self._writer.send(topic.name, topic.partitions(predicted), values, predicted.keys)
        if refused := [i for i in sorted(rejections) if published[i]]:
            self._send_dead_letters(records.take(np.array(refused)), [rejections[i] for i in refused])
        return predicted.timestamp

    def _send_dead_letters(self, records: Records, rejections: list[Rejection]) -> None:
        """Runs of whole and of cut records are sent in turn, since only the cut ones have `truncated`."""
        topic, room = self._dead_letters, self._dead_letters.limit - _HEADER_BYTES
        too_large = np.maximum(records.keys.length, 0) + np.maximum(records.values.length, 0) > room
        changes = (np.flatnonzero(np.diff(too_large)) + 1).tolist()
        for start, stop in zip([0, *changes], [*changes, records.size], strict=True):
            run = records.take(slice(start, stop))
            keys, values, headers = run.keys, run.values, self._headers(run, rejections[start:stop])
            if too_large[start]:
                headers["truncated"] = _digits(values.length)
                keys = keys._replace(length=np.minimum(keys.length, room // 2))
                values = values._replace(length=np.minimum(values.length, room - np.maximum(keys.length, 0)))
            self._writer.send(topic.name, topic.partitions(run), values, keys, headers=headers)

    def _headers(self, records: Records, rejections: list[Rejection]) -> dict[str, Spans]:
        topics = self._settings.topic.encode(), (self._settings.label_topic or "").encode()
        return {
            "reason": Spans.of([rejection.reason.encode() for rejection in rejections]),
            "message": Spans.of([_shortened(rejection.message) for rejection in rejections]),
            "topic": Spans.of([topics[is_label] for is_label in records.is_label.tolist()]),
            "partition": _digits(records.partition),
            "offset": _digits(records.offset),
        }


def _digits(numbers: Ints | Longs) -> Spans:
    return Spans.of([b"%d" % number for number in numbers.tolist()])


def _shortened(message: str) -> bytes:
    return message.encode(errors="replace")[:_MESSAGE_BYTES].decode(errors="ignore").encode()
