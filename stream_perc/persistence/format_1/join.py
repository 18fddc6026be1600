"""The events that wait for labels."""

import numpy as np

from stream_perc.core.arrays import Longs
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import State, require
from stream_perc.persistence.format_1.common import renamed

_STUB_WORDS, _HEADER_WORDS, _SUMMARY_END = 3, 7, 5


def label_join(decides: State, rest: State) -> State:
    clock, store = decides["clock"], rest["store"]
    totals = renamed(store["totals"], stubs="memos")
    # The old words go at the end of the new log and move forward, so that no second copy is needed.
    log = np.empty(totals["entries"] + sum(map(len, store["log"])), np.int64)
    np.concatenate([log[:0], *store["log"]], out=log[totals["entries"] :])
    head, tail = _lengthen_summaries(log, totals["entries"], totals["head"])
    require(tail >= 0, "join: the totals do not fit the log")
    log.resize(tail, refcheck=False)
    totals |= {"head": head, "waiting_words": totals["waiting_words"] + totals["waiting"]}
    return rest | {
        "earlier_records": 0,
        "inherited": 0,
        "store": {
            "log": [log],
            "totals": {
                name: totals[name] for name in ("head", "entries", "waiting", "waiting_words", "stubs")
            }
            | {"complete_from": 0},
            "digest": np.array([decides["digest"]]),
        },
        "clock": {
            "watermark": clock["latest"],
            "outliers": clock["doubts"],
            "last_outlier": clock["doubted"],
        },
    }


@noalloc_kernel
def _lengthen_summaries(log: Longs, start: int, old_head: int) -> tuple[int, int]:
    """Give each event's summary a word of -1s: the other learners' predictions, which were not kept.

    Returns the new head and tail. The tail is -1 if the entries do not fit.
    """
    at, tail, head = start, 0, 0
    while at < len(log):
        stub = at + _STUB_WORDS > len(log) or log[at + 2] >> 32 & 0xFF != 0
        size = _STUB_WORDS if stub else _HEADER_WORDS
        if not stub and at + size <= len(log):
            count, id_length = log[at + 6] & 0xFFFFFFFF, log[at + 6] >> 48
            gap_bits, decimals = log[at + 2] >> 48 & 0xFF, log[at + 2] >> 56
            size += count if decimals < 0 else (count + 1) >> 1
            size += ((count * gap_bits + 63) >> 6) + ((id_length + 7) >> 3)
        if size < _STUB_WORDS or at + size > len(log) or tail >= at:
            return 0, -1
        for k in range(size):
            if k == _SUMMARY_END:
                log[tail] = -1
                tail += 1
            log[tail] = log[at + k]
            tail += 1
        at += size
        if at - start <= old_head:
            head = tail
    return head, tail
