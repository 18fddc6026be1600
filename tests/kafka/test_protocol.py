"""One suite for the simulated broker and for Kafka."""

import time

import numpy as np
import pytest

from stream_perc.core.arrays import Spans
from stream_perc.kafka.interface import (
    Fenced,
    MissingTopic,
    Offset,
    OutOfRange,
    Partition,
    TooLarge,
    WriteFailed,
)
from tests.kafka.helpers import fetches, partitions, read, spans, until, values


@pytest.fixture
def first(broker, name):
    broker.create(name, 3)
    return Partition(name, 0)


def write(broker, partition, *items):
    writer = broker.writer()
    writer.send(*partition, spans(*items))
    writer.commit()
    writer.close()


def test_a_topic_is_made_once_with_its_settings(broker, name):
    made = broker.create(name, 3, {"cleanup.policy": "compact", "max.message.bytes": "5000"})
    assert (made.name, made.partitions) == (name, 3)
    assert broker.create(name, 5) == broker.describe(name) == made
    assert broker.create(f"{name}.other").id != made.id
    assert broker.config(name)["cleanup.policy"] == "compact"


def test_no_use_of_a_missing_topic_creates_it(broker, name):
    partition, reader, member = Partition(name, 0), broker.reader(), broker.member(name, [name])
    reader.seek({partition: 0})
    uses = (
        lambda: broker.config(name),
        lambda: broker.offsets([partition], Offset.LAST_STABLE),
        lambda: reader.poll(1),
        lambda: broker.writer().send(name, 0, spans(b"a")),
    )
    for use in uses:
        with pytest.raises(MissingTopic, match=name):
            use()
    until(member.joined)
    assert not member.assignment()
    with pytest.raises(MissingTopic):
        broker.describe(name)


def test_records_come_back_as_they_were_sent(broker, first):
    now = int(time.time() * 1000)
    keys, items = [b"k", None, b"", b"gone", None], [b"a", b"b" * 300, b"", None, None]
    times = [now, now - 5000, now + 5, now, now - 1]
    writer = broker.writer()
    writer.send(*first, Spans.of(items), Spans.of(keys), timestamps=np.array(times))
    writer.send(*first, spans())
    writer.commit()
    expected = list(zip(range(5), times, keys, items, strict=True))
    assert read(broker, first) == expected
    assert read(broker, first, start=3) == expected[3:]


def test_each_record_goes_to_its_own_partition_in_order(broker, first):
    numbers = np.random.default_rng(0).integers(0, 3, 200, dtype=np.int32)
    writer = broker.writer()
    writer.send(first.topic, numbers, Spans.of([b"%d" % i for i in range(200)]))
    writer.commit()
    for partition in partitions(broker, first.topic):
        assert values(broker, partition) == [b"%d" % i for i in np.flatnonzero(numbers == partition.number)]


def test_sent_bytes_may_be_overwritten_at_once(broker, first):
    writer, items = broker.writer(), spans(b"kept")
    writer.send(*first, items)
    items.data[:] = 0
    writer.commit()
    assert values(broker, first) == [b"kept"]


def test_the_size_limit_is_exact_and_spares_the_writer(broker, name):
    broker.create(name, config={"max.message.bytes": "5000"})
    limit, writer = broker.size_limit(name), broker.writer(name)
    with pytest.raises(TooLarge, match=r"max\.message\.bytes"):
        writer.send(name, 0, spans(b"a", b"b" * limit), headers={"h": spans(b"", b"")})
    items = [b"c" * limit, *[b"d" * 100] * 200, b"e" * limit]
    writer.send(name, 0, Spans.of(items))
    writer.commit()
    assert values(broker, Partition(name, 0)) == items


def test_offsets_by_time(broker, first):
    now, writer = int(time.time() * 1000), broker.writer()
    writer.send(*first, spans(b"a", b"b", b"c"), timestamps=np.array([now - 300, now - 200, now - 100]))
    writer.commit()
    found = [
        broker.offsets([first], at)[first]
        for at in (0, now - 250, now - 200, now, Offset.EARLIEST, Offset.LAST_STABLE)
    ]
    assert found == [0, 1, 1, 3, 0, 3]


def test_an_open_transaction_hides_itself_and_all_that_follows(broker, first):
    writer, reader = broker.writer(first.topic), broker.reader()
    write(broker, first, b"before")
    writer.send(*first, spans(b"within"))
    writer.flush()
    write(broker, first, b"after")
    assert [broker.offsets([first], at)[first] for at in (Offset.LAST_STABLE, Offset.HIGH_WATERMARK)] == [
        1,
        3,
    ]
    (fetched,) = fetches(reader, {first: 0}, {first: 1})
    assert (fetched.records.values.tolist(), fetched.position, fetched.end) == ([b"before"], 1, 1)
    assert reader.poll(0.1) == []
    writer.commit()
    assert values(broker, first) == [b"before", b"within", b"after"]


def test_the_position_passes_aborted_records_and_markers(broker, first):
    writer = broker.writer(first.topic)
    writer.send(*first, spans(b"a", b"b"))
    writer.flush()
    writer.close()
    found = list(fetches(broker.reader(), {first: 0}, {first: 3}))
    assert sum(fetched.records.size for fetched in found) == 0
    assert (found[-1].position, found[-1].end) == (3, 3)
    with pytest.raises(WriteFailed):
        writer.commit()


@pytest.mark.parametrize("last_step", ["commit", "send"])
def test_a_new_writer_fences_the_old_and_aborts_its_transaction(broker, first, last_step):
    old = broker.writer(first.topic)
    old.send(*first, spans(b"old"))
    old.flush()
    new = broker.writer(first.topic)
    with pytest.raises(Fenced):
        if last_step == "send":
            old.send(*first, spans(b"older"))
        old.commit()
    new.send(*first, spans(b"new"))
    new.commit()
    old.close()
    assert values(broker, first) == [b"new"]


@pytest.mark.parametrize("transactional", [True, False])
def test_offsets_commit_only_while_the_member_holds_the_partition(broker, first, transactional):
    group, everything = first.topic, partitions(broker, first.topic)
    member = broker.member(group, [first.topic])
    until(member.assignment)
    writer = broker.writer(group if transactional else None)
    writer.commit({first: 5}, member)
    writer.send(*first, spans(b"kept"))
    writer.commit({first: 7}, member)
    member.close()
    writer.send(*first, spans(b"late"))
    with pytest.raises(Fenced):
        writer.commit({first: 9}, member)
    writer.close()
    assert broker.committed(group, everything) == {first: 7}
    assert values(broker, first) == ([b"kept"] if transactional else [b"kept", b"late"])


def test_an_offset_out_of_range_is_raised_until_the_reader_seeks(broker, first):
    write(broker, first, b"a")
    reader = broker.reader()
    reader.seek({first: 50})
    for _ in range(2):
        with pytest.raises(OutOfRange) as raised:
            reader.poll(30)
        assert (raised.value.partition, raised.value.offset) == (first, 50)
    assert [f.records.values.tolist() for f in fetches(reader, {first: 0}, {first: 1})] == [[b"a"]]


def test_pause_resume_seek_and_drop(broker, first):
    second, reader = first._replace(number=1), broker.reader()
    write(broker, first, b"a", b"b")
    write(broker, second, b"c")

    def polled():
        return [value for fetched in reader.poll(30) for value in fetched.records.values.tolist()]

    reader.seek({first: 0, second: 0})
    reader.pause([first])
    assert polled() == [b"c"]
    reader.resume([first])
    assert polled() == [b"a", b"b"]
    reader.seek({first: 1})
    assert polled() == [b"b"]
    reader.drop([first])
    write(broker, first, b"unread")
    write(broker, second, b"d")
    assert polled() == [b"d"]


def test_a_backlog_comes_in_bounded_polls_that_serve_every_partition(broker, name):
    broker.create(name, 64)
    everything, writer, reader = partitions(broker, name), broker.writer(), broker.reader()
    items = Spans.of([b"x" * 1000] * 6400)
    for _ in range(5):
        writer.send(name, np.arange(6400, dtype=np.int32) % 64, items)
    writer.commit()
    reader.seek(dict.fromkeys(everything, 0))
    offsets = {partition: [] for partition in everything}
    while sum(map(len, offsets.values())) < 32_000:
        polled = reader.poll(30)
        assert 0 < sum(fetched.records.size for fetched in polled) < 9000
        for fetched in polled:
            offsets[fetched.partition] += fetched.records.offset.tolist()
    assert offsets == {partition: list(range(500)) for partition in everything}


def test_a_standby_gets_nothing_disturbs_no_commit_and_takes_over(broker, first):
    group, everything = first.topic, set(partitions(broker, first.topic))
    live = broker.member(group, [first.topic])
    assigned = dict(until(live.assignment))
    assert assigned.keys() == everything
    writer, standby, commits = broker.writer(group), broker.member(group, [first.topic]), []

    def commit():
        writer.send(*first, spans(b"a"))
        writer.commit({first: len(commits)}, live)
        commits.append(standby.joined())
        return sum(commits) >= 3

    until(commit)
    assert (live.assignment(), standby.assignment(), broker.members(group)) == (assigned, {}, 2)
    assert len(values(broker, first)) == len(commits)
    live.close()
    assert until(standby.assignment).keys() == everything


def test_spread_partitions_keep_their_numbers_together_and_their_generations(broker, name):
    topics = [broker.create(topic, 4).name for topic in (name, f"{name}.labels")]
    one = broker.member(name, topics, spread=True)
    until(lambda: len(one.assignment()) == 8)
    before = dict(one.assignment())
    two = broker.member(name, topics, spread=True)
    until(lambda: len(two.assignment()) == 4)
    kept, moved = one.assignment(), two.assignment()
    assert kept.items() < before.items() and kept.keys() | moved.keys() == before.keys()
    assert len({partition.number for partition in moved}) == 2
    two.close()
    until(lambda: len(one.assignment()) == 8)
    assert {p for p, number in one.assignment().items() if number != before[p]} == moved.keys()
