"""When a lane of a parallel service posts its share, and mixes the others' in."""

import math
import time
from typing import Any

from stream_perc.kafka.congestion import CongestionWindow
from stream_perc.service import sync_topic
from stream_perc.service.context import Context
from stream_perc.service.replica import Replica
from stream_perc.service.state_records import Range
from stream_perc.service.sync_topic import SyncTopic

_FIRST_LABELS = 100
_GROWTH = 1.25
_BYTES_A_SECOND = 1 << 20
_LONGEST_REST_SECONDS = 10


class Averager:
    """A young model changes fast, so it exchanges whenever it has learned a quarter more.

    Besides, a lane exchanges once a second if there is news, or less often where that would take more than a
    hundredth of a core or a megabyte a second. Only then is its report, the dearest part, made afresh.
    The clock may decide all this, because each mix is journalled.
    """

    def __init__(self, context: Context, lane: str, posts: SyncTopic, replica: Replica) -> None:
        self.partition = context.home(context.settings.topics.mix, lane)
        self.limit = context.log.size_limit(self.partition.topic)
        self._lane, self._board, self._era, self._pipeline = lane, posts, replica.era, replica.pipeline
        self._report: dict[str, Any] = {}
        self._read, self._reported = 0, -1
        self._mixed: dict[str, Range] = {}
        self._next_time, self._next_version = -math.inf, 0
        self._mix_seconds = 0.0

    @property
    def young(self) -> bool:
        return self._pipeline.version >= self._next_version

    @property
    def due(self) -> bool:
        return self.young or time.monotonic() >= self._next_time

    @property
    def piece_size(self) -> int:
        """Small enough that a backlog is not learned in one go, before any mix."""
        return max(_FIRST_LABELS, max(self._pipeline.version, self._read) // 8)

    def stepped(self, records: int) -> None:
        self._read += records

    def post(self, window: CongestionWindow) -> bytes | None:
        """The message to post, if the lane has read anything since its last report."""
        began, timely, data = time.thread_time(), time.monotonic() >= self._next_time, None
        if self._reported < self._read:
            if timely:
                self._report, self._reported = self._pipeline.report(), self._read
            data = sync_topic.message(self._era, self._report, self._pipeline.model_update())
        if timely:
            seconds = time.thread_time() - began + self._mix_seconds
            rest = max(100 * seconds, len(data or b"") / _BYTES_A_SECOND)
            rest = min(max(rest, 1), _LONGEST_REST_SECONDS)
            if window.congested:
                # The window is then about a second's worth, and predictions need most of it.
                rest = max(rest, 4 * len(data or b"") / window.bytes)
            self._next_time = time.monotonic() + rest
        return data

    def mix(self) -> dict[str, Range]:
        """Mix the others' latest shares in, if any is new, and return where they lie."""
        began, pipeline = time.thread_time(), self._pipeline
        posts = {lane: post for lane, post in self._board.posts(self._era).items() if lane != self._lane}
        places = {lane: post.place for lane, post in posts.items()}
        news = bool(places) and places != self._mixed and not pipeline.settings.freeze
        if news:
            pipeline.average({int(lane): post.share for lane, post in posts.items()})
            self._mixed = places
        self._mix_seconds = time.thread_time() - began
        self._next_version = max(pipeline.version + _FIRST_LABELS, int(pipeline.version * _GROWTH))
        return places if news else {}
