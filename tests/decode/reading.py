"""Short ways to see what events become."""

import json

import numpy as np

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.decode.decoder import Decoder
from stream_perc.decode.events import SKIPPED
from stream_perc.decode.settings import EventSettings
from stream_perc.features.vocabulary import Vocabulary


def records(values, keys=None, is_label=False):
    """Bytes and None go in as they are, and anything else as JSON."""
    raw = [v if v is None or isinstance(v, bytes) else json.dumps(v).encode() for v in values]
    batch = Records.of(Spans.of(raw))
    batch.is_label[:] = is_label
    return batch._replace(keys=Spans.of(keys)) if keys else batch


def decode(*values, schemas=None, keys=None, is_label=False, **settings):
    return Decoder(EventSettings(**settings), schemas).decode(records(values, keys, is_label))


def labels_of(events):
    return [None if k < 0 else events.labels[k] for k in events.label]


def ids_of(events):
    return [events.origins.describe(i)["id"] for i in range(events.size)]


def reasons_of(events):
    return [events.rejections[i].reason if i in events.rejections else None for i in range(events.size)]


def rows_of(vocabulary, events, grow=True):
    """The accepted events as lists of (feature number, value). A label's code is its text's length."""
    if events.parts:
        return [row for _, part in events.split() for row in rows_of(vocabulary, part, grow)]
    which = np.flatnonzero(events.record_kind < SKIPPED)
    codes = np.array([*(len(str(label)) for label in events.labels), -1], np.int32)
    rows = vocabulary.encode(events, which, codes[events.label[which]], grow)
    pairs = list(zip(rows.indices.tolist(), rows.data.tolist(), strict=True))
    return [pairs[rows.indptr[i] : rows.indptr[i + 1]] for i in range(rows.size)]


def named(events, vocabulary=None, grow=True):
    vocabulary = vocabulary or Vocabulary(EventSettings())
    rows, names = rows_of(vocabulary, events, grow), vocabulary.names()
    return [{names[j]: value for j, value in row} for row in rows]


def features(*values, **settings):
    return named(decode(*values, **settings))


def vocabulary_of(values, **settings):
    vocabulary = Vocabulary(EventSettings(**settings))
    rows_of(vocabulary, decode(*values, **settings))
    return vocabulary


def comparable(state):
    if isinstance(state, dict):
        return {key: comparable(value) for key, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state
