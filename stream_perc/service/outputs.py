"""Publishing predictions and rejected records."""

from typing import NamedTuple, Self

import numpy as np

from stream_perc.core.arrays import Flags, Ints, Longs, Spans
from stream_perc.core.records import Records
from stream_perc.decode.events import Rejection
from stream_perc.kafka.interface import Writer
from stream_perc.pipeline import Outcome
from stream_perc.service.context import Context
from stream_perc.service.journal import source, sources
from stream_perc.service.state_records import Positions

_UNPUBLISHABLE = Rejection("too_large", "it was predicted, but the prediction is too large for its topic")
_FRAMING, _MESSAGE_BYTES = 10, 400
_HEADER_BYTES = _MESSAGE_BYTES + 400
"""Room for the message, the topic's name, the other headers and all their names."""


class Results(NamedTuple):
    """What the model made of some records."""

    records: Records
    predicted: Longs
    predictions: Spans
    """End to end in their buffer, each followed by a newline."""
    rejections: dict[int, Rejection]

    @classmethod
    def of(cls, records: Records, outcome: Outcome) -> Self:
        return cls(records, outcome.predicted, outcome.predictions, outcome.rejections)

    def sizes(self) -> Longs:
        """About how many bytes are published for each record."""
        sizes, rejected = np.zeros(self.records.size, np.int64), list(self.rejections)
        sizes[self.predicted] = self.predictions.length + _FRAMING
        sizes[rejected] = self.records.values.length[rejected] + _HEADER_BYTES // 4
        return sizes + np.maximum(self.records.keys.length, 0)

    def take(self, start: int, stop: int) -> "Results":
        if stop - start == self.records.size:
            return self
        which = slice(*np.searchsorted(self.predicted, [start, stop]))
        data, begin, length = self.predictions.take(which)
        first = begin[0] if len(begin) else 0
        predictions = Spans(data[first : first + (length + 1).sum()], begin - first, length)
        rejections = {i - start: rejection for i, rejection in self.rejections.items() if start <= i < stop}
        return Results(
            self.records.take(slice(start, stop)), self.predicted[which] - start, predictions, rejections
        )


class _Topic:
    def __init__(self, context: Context, name: str) -> None:
        self.name = name
        self.limit = context.log.size_limit(name)
        self._partitions = context.log.describe(name).partitions

    def partitions(self, records: Records) -> int | Ints:
        """Each input partition goes to one output partition, which keeps the order of every key."""
        return 0 if self._partitions == 1 else records.partition % np.int32(self._partitions)


class Outputs:
    def __init__(self, context: Context, writer: Writer, silent_below: Positions) -> None:
        self._settings, self._writer = context.settings, writer
        self._predictions = _Topic(context, context.settings.topics.predictions)
        self._rejected = _Topic(context, context.settings.topics.rejected)
        self._silent_below = {source(p, context.settings.topic): at for p, at in silent_below.items()}

    def send(self, results: Results) -> Longs:
        """Returns the timestamps of the events whose predictions were sent."""
        records, positions, values, rejections = results
        aloud = self._aloud(records)
        predicted = records if values.size == records.size else records.take(positions)
        fits = values.length + np.maximum(predicted.keys.length, 0) <= self._predictions.limit
        rejections = rejections | dict.fromkeys(positions[~fits].tolist(), _UNPUBLISHABLE)
        if not (wanted := fits & aloud[positions]).all():
            predicted, values = predicted.take(np.flatnonzero(wanted)), values.take(np.flatnonzero(wanted))
        if values.size:
            topic = self._predictions
            self._writer.send(topic.name, topic.partitions(predicted), values, predicted.keys)
        if refused := [i for i in sorted(rejections) if aloud[i]]:
            self._reject(records.take(np.array(refused)), [rejections[i] for i in refused])
        return predicted.timestamp

    def _aloud(self, records: Records) -> Flags:
        if not self._silent_below:
            return np.ones(records.size, np.bool_)
        numbers = sources(records)
        floors = [self._silent_below.get(number, 0) for number in range(numbers.max() + 1)]
        return records.offset >= np.array(floors, np.int64)[numbers]

    def _reject(self, records: Records, rejections: list[Rejection]) -> None:
        """Runs of whole and of cut records are sent in turn, since only the cut ones have `truncated`."""
        room = self._rejected.limit - _HEADER_BYTES
        too_large = np.maximum(records.keys.length, 0) + np.maximum(records.values.length, 0) > room
        turns = (np.flatnonzero(np.diff(too_large)) + 1).tolist()
        for start, stop in zip([0, *turns], [*turns, records.size], strict=True):
            run = records.take(slice(start, stop))
            keys, values, headers = run.keys, run.values, self._headers(run, rejections[start:stop])
            if too_large[start]:
                headers["truncated"] = _digits(values.length)
                keys = keys._replace(length=np.minimum(keys.length, room // 2))
                values = values._replace(length=np.minimum(values.length, room - np.maximum(keys.length, 0)))
            self._writer.send(
                self._rejected.name, self._rejected.partitions(run), values, keys, headers=headers
            )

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
