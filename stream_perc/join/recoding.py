"""Giving the store's entries new label codes and class numbers, when classes are retired or merged."""

import numpy as np

from stream_perc.core.arrays import Ints
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.join.entries import size_of
from stream_perc.join.store import GONE, WAITING, JoinStore, StoreArrays, change


def recode(store: JoinStore, codes: Ints, summary: np.dtype, numbers: Ints, no_class: int) -> None:
    """Code k becomes `codes[k]`, and class c `numbers[c]`. Those past the end of either table stay."""
    arrays = store.arrays()
    offset = arrays.log.headers.dtype.fields["summary"][1]  # type: ignore[index]
    summaries = np.ndarray(len(arrays.log.headers), summary, arrays.log.words, offset, (8,))
    with np.errstate(over="ignore"):  # Digests wrap round.
        _recode(arrays, codes, summaries, numbers, no_class)


@inline_subroutine
def _new(table: Ints, old: int) -> int:
    return int(table[old]) if 0 <= old < len(table) else int(old)


@noalloc_kernel
def _recode(store: StoreArrays, codes: Ints, summaries: np.ndarray, numbers: Ints, no_class: int) -> None:
    at = 0
    while at < store.totals[0]["tail"]:
        entry = store.log.headers[at]
        if entry["status"] != GONE:
            change(store, at, np.int64(entry["status"]), _new(codes, entry["code"]))
        if entry["status"] == WAITING:
            summary = summaries[at]
            summary["predicted"] = _new(numbers, summary["predicted"])
            summary["by_perceptron"] = _new(numbers, summary["by_perceptron"])
            summary["first"], summary["second"] = (
                _new(numbers, summary["first"]),
                _new(numbers, summary["second"]),
            )
            for k in range(len(summary["others"])):
                summary["others"][k] = _new(numbers, summary["others"][k])
            if summary["first"] == summary["second"] >= 0:
                summary["first_probability"] += summary["second_probability"]
                summary["second"], summary["second_probability"] = no_class, 0.0
        at += size_of(entry)
