"""The mix topic, where each lane of a parallel service posts its report and its share of the model."""

import threading
from contextlib import closing
from typing import Any, NamedTuple

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.kafka.interface import BrokerError, Offset, OutOfRange, Partition, Unreadable
from stream_perc.service import state_records
from stream_perc.service.context import Context
from stream_perc.service.record_buffers import Rereader
from stream_perc.service.state_records import Damaged, Range, Stamped
from stream_perc.service.thread_group import ThreadGroup


class Heading(Stamped):
    era: str
    report: dict[str, Any]


class Post(NamedTuple):
    heading: Heading
    share: bytes
    place: Range


def message(era: str, report: dict[str, Any], share: bytes) -> bytes:
    return state_records.encode(Heading(era=era, report=report)) + b"\n" + share


def framed(lane: str, data: bytes, limit: int) -> tuple[Spans, Spans]:
    """The values and keys of a post's records."""
    size = state_records.chunk_size(limit)
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    keys = [f"{lane}/{part}/{len(chunks)}".encode() for part in range(len(chunks))]
    return Spans.of(chunks), Spans.of(keys)


def share_in(records: Records, lane: str) -> bytes | None:
    post = _Assembler().add(Partition("", 0), records).get(lane)
    return post.share if post else None


class _Assembler:
    def __init__(self) -> None:
        self._begun: dict[str, tuple[int, list[bytes]]] = {}

    def add(self, partition: Partition, records: Records) -> dict[str, Post]:
        """The latest post of each lane that these records complete."""
        posts = {}
        for i, key in enumerate(records.keys.tolist()):
            try:
                lane, part, count = map(int, (key or b"").split(b"/"))
                if post := self._add(str(lane), part, count, partition, records, i):
                    posts[str(lane)] = post
            except (ValueError, Damaged):
                continue
        return posts

    def _add(
        self, lane: str, part: int, count: int, partition: Partition, records: Records, i: int
    ) -> Post | None:
        offset = int(records.offset[i])
        start, chunks = self._begun.pop(lane, (offset, []))
        if part == 0:
            start, chunks = offset, []
        if part != len(chunks):
            return None
        chunks.append(records.values.at(i) or b"")
        if len(chunks) < count:
            self._begun[lane] = start, chunks
            return None
        heading, _, share = b"".join(chunks).partition(b"\n")
        return Post(state_records.decode(heading, Heading), share, Range(partition, start, offset + 1, count))


class SyncTopic:
    """The latest post of every lane. One thread of each process keeps it up."""

    def __init__(self, context: Context) -> None:
        self.loaded = threading.Event()
        self._context = context
        self._posts: dict[str, Post] = {}

    def posts(self, era: str) -> dict[str, Post]:
        return {lane: post for lane, post in sorted(self._posts.items()) if post.heading.era == era}

    def run(self, crew: ThreadGroup) -> None:
        while not crew.dismissed.is_set():
            try:
                self._follow(crew)
            except (OutOfRange, Unreadable):
                crew.dismissed.wait(0.1)
            except BrokerError as error:
                self._context.meter.wait_out("board", str(error))
                crew.dismissed.wait(1)

    def _follow(self, crew: ThreadGroup) -> None:
        log, topic = self._context.log, self._context.settings.topics.mix
        count = log.describe(topic).partitions
        lanes = range(log.describe(self._context.settings.topic).partitions)
        partitions, assembler = [Partition(topic, number) for number in range(count)], _Assembler()
        starts, ends = (log.offsets(partitions, edge) for edge in (Offset.EARLIEST, Offset.LAST_STABLE))
        with closing(Rereader(log)) as rereader:
            for p in partitions:
                wanted = {str(lane) for lane in lanes[p.number :: count]}
                self._look_back(rereader, Range(p, starts[p], ends[p], 0), wanted, crew)
        self.loaded.set()
        with closing(log.reader()) as reader:
            reader.seek(ends)
            while not crew.dismissed.is_set():
                self._context.meter.wait_out("board", None)
                for part in reader.poll(0.5):
                    self._posts = self._posts | assembler.add(part.partition, part.records)

    def _look_back(self, rereader: Rereader, whole: Range, wanted: set[str], crew: ThreadGroup) -> None:
        """Read ever more of a partition's tail, until it holds a post of each of its lanes."""
        start, reach = whole.stop, 4
        posts: dict[str, Post] = {}
        while start > whole.start and not wanted <= posts.keys():
            start, reach = max(whole.start, whole.stop - reach), reach * 4
            (records,) = rereader.read([whole._replace(start=start)], crew.check)
            posts = _Assembler().add(whole.partition, records)
        rereader.forget()
        self._posts = self._posts | posts
