"""One report for a parallel group, which any member can give."""

import threading
import time
from typing import Any

from stream_perc.averaging.report import group_report
from stream_perc.service.state_records import Range
from stream_perc.service.sync_topic import SyncTopic

_REST = 30
"""The search for a witness across partitions is dear, so after each comes this many times as long without."""


class GroupView:
    def __init__(self, board: SyncTopic) -> None:
        self._board = board
        self._lock = threading.Lock()
        self._places: list[Range] = []
        self._report: dict[str, Any] | None = None
        self._rest_until = 0.0

    def report(self, era: str) -> dict[str, Any] | None:
        """None until a lane has posted."""
        with self._lock:
            posts = {int(lane): post for lane, post in self._board.posts(era).items()}
            places = [post.place for post in posts.values()]
            if posts and places != self._places and time.monotonic() >= self._rest_until:
                began = time.thread_time()
                reports = {lane: posts[lane].heading.report for lane in sorted(posts)}
                self._report = group_report(reports, {lane: posts[lane].share for lane in reports})
                self._report["warnings"] += _strays(self._report["join"])
                # The first search may load kernels, which says nothing of the next.
                rest = min(_REST * (time.thread_time() - began), 10) if self._places else 0
                self._places, self._rest_until = places, time.monotonic() + rest
            return self._report


def _strays(join: dict[str, Any]) -> list[str]:
    """Producers that hash keys differently send at least half of the labels to the wrong lane."""
    if 2 * join["unmatched"] < max(join["joined"], 20):
        return []
    return [
        "Under --parallel a late label meets its event only in the same partition number. Key both by id, "
        "and give librdkafka's producers partitioner=murmur2_random, to hash as Java, feed and /events do."
    ]
