"""format-1.json was written by the first release. Every later one must read it as it stands."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.kafka.interface import Offset, Partition
from stream_perc.service import state_records, sync_topic
from stream_perc.service.checkpoint_reader import CheckpointReader
from stream_perc.service.journal import Checksums, replay_order
from stream_perc.service.state_records import (
    JOURNAL,
    MANIFEST,
    SEED,
    JournalEntry,
    Manifest,
    OffsetRange,
    StateKey,
)

EXAMPLE = json.loads(Path(__file__).with_name("format-1.json").read_text())
FORMAT_2_FIELDS = {
    MANIFEST: "format release chunk_count checksum frozen generation topic topic_ids "
    "offsets publish_from start carried",
    JOURNAL: "format release settings model_updates ranges order input_checksum predictions_checksum",
}
EVENTS, LABELS = Partition("events", 0), Partition("labels", 0)


def put(stage, topic):
    records = EXAMPLE[topic]
    stage.send([v.encode() for v in records.values()], 1, topic=topic, keys=[k.encode() for k in records])


@pytest.fixture
def checkpoints(stage):
    put(stage, "state")
    checkpoints = CheckpointReader(stage.broker, Partition("state", 0))
    checkpoints.read_to(Offset.LAST_STABLE, lambda: None)
    return checkpoints


def test_its_snapshot_opens(checkpoints):
    assert checkpoints.keys("0", MANIFEST) == [StateKey("0", 2, 7, MANIFEST)]
    manifest, model = checkpoints.snapshot(StateKey("0", 2, 7, MANIFEST), lambda: None)
    assert model == b"model " * 250 and manifest.frozen
    assert (manifest.topic, manifest.topic_ids, manifest.generation) == (
        "events",
        {"events": "A", "labels": "B"},
        "first",
    )
    assert (manifest.offsets, manifest.publish_from) == ([(EVENTS, 10), (LABELS, 3)], [(EVENTS, 11)])


def test_its_seed_opens(checkpoints):
    seed, model = checkpoints.snapshot(*checkpoints.keys(SEED, MANIFEST), lambda: None)
    assert (seed.start, model) == (1_700_000_000_000, b"")


def fetched(values, offsets, timestamps):
    partition = np.zeros(len(values), np.int32)
    return Records.of(Spans.of(values))._replace(
        partition=partition, offset=np.array(offsets), timestamp=np.array(timestamps)
    )


def test_its_journal_gives_the_order_and_the_checksums(checkpoints):
    (key,) = checkpoints.keys("0", JOURNAL)
    entry = state_records.decode(checkpoints.records[key].value, JournalEntry)
    assert entry.ranges == [OffsetRange(EVENTS, 10, 14, 2), OffsetRange(LABELS, 3, 4, 1)]
    assert entry.model_updates == {1: OffsetRange(Partition("events-perc.mix", 1), 4, 5, 1)}
    records = replay_order(
        entry, [fetched([b"e1", b"e2"], [10, 12], [100, 102]), fetched([b"l1"], [3], [101])], "events"
    )
    assert records.values.tolist() == [b"e1", b"l1", b"e2"]
    checksums = Checksums()
    checksums.add(records, Spans.of([b"{}\n"]))
    assert checksums.digests() == (entry.input_checksum, entry.predictions_checksum)


def test_its_sync_message_opens(stage):
    put(stage, "mix")
    assert sync_topic.model_update_in(stage.read("mix"), 1) == b"share\nbytes"


def test_a_sync_message_in_a_newer_format_is_passed_over(stage):
    put(stage, "mix")
    newer = state_records.FORMAT + 1
    stage.send([b'{"format":%d}\nnewer' % newer], topic="mix", keys=[b"1/0/1/%d" % newer])
    assert sync_topic.model_update_in(stage.read("mix"), 1) == b"share\nbytes"


def test_format_2_is_format_1_under_other_names(checkpoints):
    for key, shape in [
        (StateKey("0", 2, 7, MANIFEST), Manifest),
        (StateKey("0", 2, 8, JOURNAL), JournalEntry),
    ]:
        migrated = state_records.decode(checkpoints.records[key].value, shape)
        assert list(json.loads(msgspec.json.encode(migrated))) == FORMAT_2_FIELDS[key.kind].split()
        assert not migrated.by_this_release
        current = msgspec.structs.replace(migrated, format=2)
        assert state_records.decode(msgspec.json.encode(current), shape) == current
