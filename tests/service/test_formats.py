"""format-1.json was written by the first release. Every later one must read it as it stands."""

import json
from pathlib import Path

import numpy as np
import pytest

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.kafka.interface import Offset, Partition
from stream_perc.service import state_records, sync_topic
from stream_perc.service.checkpoint_reader import CheckpointReader
from stream_perc.service.journal import Checksums, in_order
from stream_perc.service.state_records import JOURNAL, MANIFEST, SEED, Entry, Key, Range

EXAMPLE = json.loads(Path(__file__).with_name("format-1.json").read_text())
EVENTS, LABELS = Partition("events", 0), Partition("labels", 0)


def put(stage, topic):
    records = EXAMPLE[topic]
    stage.send([v.encode() for v in records.values()], 1, topic=topic, keys=[k.encode() for k in records])


@pytest.fixture
def store(stage):
    put(stage, "state")
    store = CheckpointReader(stage.log, Partition("state", 0), lambda key: True)
    store.read_to(Offset.LAST_STABLE, lambda: None)
    return store


def test_its_snapshot_opens(store):
    assert store.keys("0", MANIFEST) == [Key("0", 2, 7, MANIFEST)]
    manifest, model = store.snapshot(Key("0", 2, 7, MANIFEST), lambda: None)
    assert model == b"model " * 250 and manifest.frozen
    assert (manifest.topic, manifest.topic_ids, manifest.era) == (
        "events",
        {"events": "A", "labels": "B"},
        "first",
    )
    assert (manifest.positions, manifest.silent_below) == ([(EVENTS, 10), (LABELS, 3)], [(EVENTS, 11)])


def test_its_seed_opens(store):
    seed, model = store.snapshot(*store.keys(SEED, MANIFEST), lambda: None)
    assert (seed.start, model) == (1_700_000_000_000, b"")


def fetched(values, offsets, timestamps):
    partition = np.zeros(len(values), np.int32)
    return Records.of(Spans.of(values))._replace(
        partition=partition, offset=np.array(offsets), timestamp=np.array(timestamps)
    )


def test_its_journal_gives_the_order_and_the_checksums(store):
    (key,) = store.keys("0", JOURNAL)
    entry = state_records.decode(store.values[key], Entry)
    assert entry.ranges == [Range(EVENTS, 10, 14, 2), Range(LABELS, 3, 4, 1)]
    assert entry.mixed == {"1": Range(Partition("events-perc.mix", 1), 4, 5, 1)}
    records = in_order(
        entry, [fetched([b"e1", b"e2"], [10, 12], [100, 102]), fetched([b"l1"], [3], [101])], "events"
    )
    assert records.values.tolist() == [b"e1", b"l1", b"e2"]
    checksums = Checksums()
    checksums.add(records, Spans.of([b"{}\n"]))
    assert checksums.digests() == (entry.input_checksum, entry.predictions_checksum)


def test_its_post_opens(stage):
    put(stage, "mix")
    assert sync_topic.share_in(stage.read("mix"), "1") == b"share\nbytes"
