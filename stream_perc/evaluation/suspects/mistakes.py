"""Confident mistakes, and whether there are more of them than the probabilities predict.

A calibrated model that is 99.9% sure errs once in a thousand, and those labels are right. Wrong labels come
however sure it is, so they show as an excess of mistakes among its surest predictions.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_perc.core.arrays import Floats, Ints
from stream_perc.core.elementary import log
from stream_perc.core.jit import inline_subroutine, noalloc_kernel
from stream_perc.core.state import Array, Stateful
from stream_perc.features.class_usage import MAX_CLASSES

HALF_LIFE = 1 << 16
"""The counts are halved after this many labels, over which a mistake's claim to be listed falls by e."""
NEIGHBOURS = 32
"""A mistake is judged with this many labels on each side: in a run of mistakes, the model is at fault."""
_RUN, _USUAL = 3, 1 / 3
"""A run is 3 mistakes above twice the risks, each up to a third, as a model in a drift doubts itself."""
_RARE, _FEWEST = 10, 20
"""A class is rare with under a tenth of an even share, or under 20 labels."""
_LEAST_RISK, _MOST_RISK = 2.0**-24, 2.0**-4
"""A prediction's risk is its own probability of being wrong. It is confident below about 6%."""
_BANDS = 80
"""Four for each doubling of the risk, which the bits of a float32 give."""
_FIRST_BAND = int(np.float32(_LEAST_RISK).view(np.uint32)) >> 21
_EXCESS = 4 / 3
"""A band has an excess if its mistakes are this many times those expected, as calibration is never exact."""
_EVIDENCE = 5.0
"""The log likelihood ratio that shows an excess. Chernoff bounds its chance at one limit by e⁻⁵."""
_CONFIDENT = 1 / 4
"""A model that is confident of a smaller share of the labels is no judge of them."""
_SPAN = 2 * NEIGHBOURS

MISTAKE = np.dtype([("number", "i8"), ("label", "i8"), ("likely", "i8"), ("risk", "f8"), ("rank", "f8")])
"""The lowest `rank` is the likeliest to be wrong: the log of its label's probability, less its recency."""


class _Arrays(NamedTuple):
    by_class: Floats
    hits: Floats
    """Labels, and those that were the likeliest class."""
    predictions: Floats
    observed: Floats
    expected: Floats
    """Confident predictions and their mistakes, by band of risk."""
    classes: Ints
    """For each of the latest labels: itself, the likeliest class and the summary's second."""
    probabilities: NDArray[np.float32]
    """Its risk, and the probabilities of the label and of that second class."""
    surplus: Ints
    """Whether it was a mistake, less what its risk allows, in 65,536ths so that sums are exact."""


class ConfidentMistakes(Stateful):
    schema = {
        "by_class": Array(float, MAX_CLASSES, trim=True, at="_arrays.by_class"),
        "hits": Array(float, MAX_CLASSES, trim=True, at="_arrays.hits"),
        **{
            name: Array(float, _BANDS, trim=True, at=f"_arrays.{name}")
            for name in ("predictions", "observed", "expected")
        },
        "classes": Array(np.int32, _SPAN, 3, trim=True, within=(-1, MAX_CLASSES), at="_arrays.classes"),
        "probabilities": Array(np.float32, _SPAN, 3, trim=True, at="_arrays.probabilities"),
        "surplus": Array(np.int32, _SPAN, trim=True, at="_arrays.surplus"),
    }

    def __init__(self) -> None:
        latest = np.zeros((_SPAN, 3), np.int32), np.zeros((_SPAN, 3), np.float32), np.zeros(_SPAN, np.int32)
        self._arrays = _Arrays._make([*np.zeros((2, MAX_CLASSES)), *np.zeros((3, _BANDS)), *latest])

    def observe(self, summaries: NDArray[np.void], labels: Ints, count: int, worst: float) -> Any:
        """The mistakes that these labels settle and that rank below `worst`. `count` labels came before."""
        found = np.empty(len(labels), MISTAKE)
        return found[: _observe(self._arrays, summaries, labels, count, worst, found)].tolist()

    def risk_limit(self) -> float:
        """The risk below which mistakes are in excess, or 0."""
        observed, expected = self._arrays.observed.cumsum(), self._arrays.expected.cumsum()
        excess = observed - _EXCESS * expected
        seen, due = observed[excess > 0], np.maximum(expected[excess > 0], _LEAST_RISK)
        confident = self._arrays.predictions.sum() >= _CONFIDENT * self._arrays.by_class.sum()
        if not (confident and (seen * np.log(seen / due) - seen + due >= _EVIDENCE).any()):
            return 0.0
        return float(np.uint32((_FIRST_BAND + excess.argmax() + 1) << 21).view(np.float32))


@inline_subroutine
def probability_given(summary: Any, label: int) -> float:
    """What the prediction gave this label. That of a late label outside the summary is an upper bound."""
    first, second = np.float64(summary["first_probability"]), summary["second_probability"]
    other = second if label == summary["second"] else min(second, 1 - first - second)
    given = first if label == summary["first"] else max(other, _LEAST_RISK)
    return float(given) if summary["second"] >= 0 else 1.0  # no prediction, or only one class to choose from


@inline_subroutine
def _is_improbable(by_class: Floats, hits: Floats, label: int, total: float, classes: int) -> bool:
    """Whether a class is rare or mostly missed, so that even its right labels get low probabilities."""
    count, found = by_class[np.uint32(max(label, 0))], hits[np.uint32(max(label, 0))]
    return bool((count < _FEWEST) | (count * _RARE * classes < total) | (2 * found < count))


@noalloc_kernel
def _observe(
    arrays: _Arrays, summaries: np.ndarray, labels: Ints, count: int, worst: float, found: np.ndarray
) -> int:
    by_class, hits, predictions, observed, expected, classes, probabilities, surplus = arrays
    size, around, total, known = 0, surplus.sum(), by_class.sum(), 0
    for c in range(len(by_class)):
        known += by_class[c] > 0
    for i in range(len(labels)):
        summary, label, number = summaries[i], np.uint32(labels[i]), count + i
        if number % HALF_LIFE == 0:
            total = _halve(arrays)
        known += by_class[label] == 0
        by_class[label] += 1
        hits[label] += summary["first"] == label
        total += 1
        at = np.uint64(number % _SPAN)
        risk = max(1 - summary["first_probability"], summary["second_probability"], _LEAST_RISK)
        risk = risk if summary["second"] >= 0 else 1.0
        own = np.int32(((summary["first"] != label) - min(2 * risk, _USUAL)) * 65536)
        around += own - surplus[at]
        surplus[at] = own
        classes[at, 0], classes[at, 1], classes[at, 2] = label, summary["first"], summary["second"]
        probabilities[at, 0], probabilities[at, 2] = risk, summary["second_probability"]
        probabilities[at, 1] = probability_given(summary, labels[i])

        at = np.uint64((number + NEIGHBOURS) % _SPAN)
        risk, its_label, likely, second = probabilities[at, 0], classes[at, 0], classes[at, 1], classes[at, 2]
        # Labels are random, so nothing branches on them until a mistake is kept.
        counted = (risk >= _LEAST_RISK) & (risk < _MOST_RISK) & (around - surplus[at] < _RUN * 65536)
        band = np.uint64((np.float32(risk).view(np.uint32) >> 21) - _FIRST_BAND) * counted
        unjudged = probabilities[at, 2] * _is_improbable(by_class, hits, second, total, known)
        erred = (
            counted & (its_label != likely) & (not _is_improbable(by_class, hits, its_label, total, known))
        )
        predictions[band] += counted
        expected[band] += counted * (risk - unjudged)
        if erred:
            observed[band] += 1
            rank = log(np.float64(probabilities[at, 1])) - number / HALF_LIFE
            if rank < worst:
                out = found[size]
                out["number"], out["label"], out["likely"] = number - NEIGHBOURS, its_label, likely
                out["risk"], out["rank"] = risk, rank
                size += 1
    return size


@inline_subroutine
def _halve(arrays: _Arrays) -> float:
    """Returns the sum of the classes' counts, which stay whole so that it is exact."""
    for c in range(len(arrays.by_class)):
        arrays.by_class[c] = np.ceil(arrays.by_class[c] / 2)
        arrays.hits[c] /= 2
    for band in range(_BANDS):
        arrays.predictions[band] /= 2
        arrays.observed[band] /= 2
        arrays.expected[band] /= 2
    return float(arrays.by_class.sum())
