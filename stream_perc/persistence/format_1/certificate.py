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


def bound_monitor(old: State) -> State:
    tally, drift, windows = old["certificate"]["tally"], old["drift"], old["certificate"]["windows"]
    last, current = windows["windows"]
    steps = [[*window["rows"], window["labels"], window["rival"]] for window in (last, current)]
    return {
        "certificate": {
            "counts": named("count updates streak max_square", tally["counts"])
            | named("by_class streak_by_class missed", tally["classes"]),
            "tracker": _tracker(old["certificate"]["tracker"]),
            "hinge": {
                "classes": current["classes"],
                "last_classes": last["classes"],
                "window": _window("steps", "scaled labels rival", *steps),
                "start": named("features weights", windows["start"]),
            },
        },
        "drift": {
            "counts": named("count mistakes oldest rose_at old old_wrong new new_wrong", drift["tally"]),
            "totals": drift["totals"],
        },
        "nonlinearity": {"window": _window("examples", "rows labels", *old["curvature"]["samples"])},
        "progress": old["progress"],
        "hypothesis": old["belief"] and renamed(old["belief"], max_square="square"),
    }


def _tracker(old: State) -> State:
    # Release 0.1.0 deferred no witness.
    deferred = old.get("reserve", {"shelves": [NO_CASES] * 2, "filled_at": 0})
    kept = old["kept"]
    return {
        **named("classes several_classes unverified distance skip_until", old["scalars"]),
        "working_set": {"buffer": _cases(kept["shelf"]), **named("max_slack sample_rate", kept["limits"])},
        "status": renamed(old["standing"], support_evicted="crowded"),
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
