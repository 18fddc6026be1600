"""The certificate."""

from typing import Any

import numpy as np

from stream_perc.core.state import State
from stream_perc.persistence.format_1.common import NO_ROWS, csr, named, origins, renamed

_CASE_TYPES = np.int64, np.bool_, np.int32, np.int64, np.int32, np.int32, np.float64, np.int64
NO_CASES: State = {
    "scaled": NO_ROWS,
    "raw": NO_ROWS,
    "ids": np.zeros(0, np.uint8),
    "columns": [np.zeros(0, dtype) for dtype in _CASE_TYPES],
}
_DRIFT_COUNTS = "count mistakes oldest rose_at old old_wrong new new_wrong"
_BLOCK, _BLOCKS, _REMEMBERED = 8, 4096, 512


def bound_monitor(old: State) -> State:
    tally, drift, windows = old["certificate"]["tally"], old["drift"], old["certificate"]["windows"]
    last, current = windows["windows"]
    steps = [[*window["rows"], window["labels"], window["rival"]] for window in (last, current)]
    *counts, max_square = tally["counts"]
    by_class, errors = tally["classes"][0], named(_DRIFT_COUNTS, drift["tally"])
    share = 1 - by_class.max() / by_class.sum() if by_class.any() else 0.0
    labels = _label_windows(errors["count"], share, int(by_class.argmax()) if by_class.any() else 0)
    return {
        "certificate": {
            "counts": {
                "counts": named("count updates streak", counts)
                | named("settled_streak settled_at settled_updates settled_rarer", [0] * 4),
                "max_square": max_square,
                **named("by_class streak_by_class missed", tally["classes"]),
            },
            "tracker": _tracker(old["certificate"]["tracker"]),
            "hinge": {
                "classes": current["classes"],
                "last_classes": last["classes"],
                "window": _window("steps", "scaled labels rival", *steps),
                "start": named("features weights", windows["start"]),
                "dropped": 0.0,
                "closed": None,
            },
        },
        "windows": labels,
        "drift": _drift(errors, drift["totals"], share) | {"windows": labels},
        "nonlinearity": {
            "window": _window("examples", "rows labels", *old["curvature"]["samples"]),
            "credit": 0,
        },
        "progress": old["progress"],
        "hypothesis": old["belief"] and renamed(old["belief"], max_square="square"),
    }


def _label_windows(count: int, share: float, commonest: int) -> State:
    """Format 1 did not keep where the rarer class came, so it is taken to have come evenly."""
    rarer, positions = int(count * share), np.zeros(_REMEMBERED, np.int64)
    latest = np.arange(max(rarer - _REMEMBERED, 0), rarer)
    positions[latest % _REMEMBERED] = latest * (count / max(rarer, 1))
    return {
        "counts": named("count rarer commonest lead", [count, rarer, commonest, 1]),
        "positions": positions,
    }


def _drift(counts: State, totals: Any, share: float) -> State:
    """Format 1's blocks were all of one length."""
    blocks, ends = counts["count"] // _BLOCK, np.zeros(_BLOCKS, np.int64)
    latest = np.arange(max(blocks + 1 - _BLOCKS, 0), blocks + 1)
    ends[latest % _BLOCKS] = latest * _BLOCK
    rarer, at_rise = int(counts["count"] * share), int(counts["rose_at"] * share)
    added = named("blocks rarer spent rarer_at_rise", [blocks, rarer, 0, at_rise])
    return {"counts": counts | added, "totals": totals, "ends": ends}


def _tracker(old: State) -> State:
    # Release 0.1.0 deferred no witness.
    deferred = old.get("reserve", {"shelves": [NO_CASES] * 2, "filled_at": 0})
    kept, status = old["kept"], renamed(old["standing"], support_evicted="crowded")
    return {
        **named("classes several_classes unverified distance skip_until", old["scalars"]),
        "working_set": {"buffer": _cases(kept["shelf"]), **named("max_slack sample_rate", kept["limits"])},
        "status": status | {"newest": max(status["witnessed_at"] - 1, 0), "width": 0},
        "budget": old["allowance"],
        "deferred": named(
            "ready pending filled_at", [*map(_cases, deferred["shelves"]), deferred["filled_at"]]
        ),
        "support": named("example rival weight", old["support"]),
        "direction": named("features weights", old["direction"]),
    }


def _cases(old: State) -> State:
    cases = {name: csr(old[name]) for name in ("scaled", "raw")}
    cases["origins"] = origins(old["ids"], *old["columns"][:4])
    return {"cases": cases | named("labels rival shrink position", old["columns"][4:])}


def _window(key: str, names: str, last: list[Any], current: list[Any]) -> State:
    """Format 1 stored the two windows apart, each as its sparse rows and then its other columns."""
    indptr = np.append(last[0], last[0][-1] + current[0][1:])
    indices, data, *columns = map(np.concatenate, zip(last[1:], current[1:], strict=True))
    buffer = {key: named(names, [csr([indptr, indices, data]), *columns])}
    return {"buffer": buffer, "last_size": len(last[0]) - 1, "current_entries": len(current[1])}
