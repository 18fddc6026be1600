"""The calibration table, and what follows from it: the table of thresholds, and which one to suggest."""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.evaluation.ranking import ratio

Report = dict[str, Any]

_LOW = (0.0, 0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4)
EDGES = (*_LOW, 0.5, *(round(1 - edge, 4) for edge in reversed(_LOW)))
"""Of the bands of probability: round numbers, finer at each end, and the same for either of two classes."""

RARE = 0.1
"""Below this share of recent labels, the error says little of a class: ignoring it is 90% right."""
_MIN_LABELS = 100
_MIN_HITS = 5
"""A threshold that caught fewer may have been lucky."""
_MIN_GAIN = 1.25
"""Another threshold is suggested if it multiplies F1 by this much."""


def calibration(bands: Floats, flip: bool = False) -> list[Report]:
    """From each band's count, sum of probabilities and hits. With `flip`, for the other of two classes."""
    if flip:
        count, probability, hits = bands[::-1].T
        bands = np.column_stack([count, count - probability, count - hits])
    return [
        {"from": low, "to": high, "count": int(count), "predicted": total / count, "actual": hits / count}
        for low, high, (count, total, hits) in zip(EDGES, EDGES[1:], bands.tolist(), strict=False)
        if count
    ]


def bands_of(table: Sequence[Report]) -> Floats:
    """The inverse of `calibration`."""
    bands = np.zeros((len(EDGES) - 1, 3))
    for row in table:
        count = row["count"]
        bands[EDGES.index(row["from"])] = count, count * row["predicted"], round(count * row["actual"])
    return bands


def rarer(counts: Sequence[float]) -> int | None:
    """Which of two classes is rare, if one is."""
    rare = sum(counts) >= _MIN_LABELS and min(counts) < RARE * sum(counts)
    return int(np.argmin(counts)) if rare else None


def threshold_figures(report: Report) -> Report:
    """What a report's `calibration` implies, for two classes."""
    if (positive := report["positive"]) is None:
        return {"rare_class": None, "thresholds": [], "suggested_threshold": None}
    count, _, hits = bands_of(report["calibration"]).T
    flagged, caught = count[::-1].cumsum()[::-1], hits[::-1].cumsum()[::-1]
    total, positives = float(flagged[0]), float(caught[0])
    rare = rarer([positives, total - positives])
    names = sorted(report["per_class"], key=lambda name: name != positive)
    rows = [
        {"threshold": edge, "flagged": n / total, "precision": hit / n, "recall": ratio(hit, positives)}
        for edge, n, hit in zip(EDGES[1:], flagged[1:].tolist(), caught[1:].tolist(), strict=False)
        if n
    ]
    suggested = _better_threshold(flagged, caught, report["settings"]["threshold"]) if rare == 0 else None
    return {
        "rare_class": None if rare is None else names[rare],
        "thresholds": rows,
        "suggested_threshold": suggested,
    }


def _better_threshold(flagged: Floats, caught: Floats, in_force: float | None) -> float | None:
    """The one with the best F1, if that is clearly better than the one in force, and than guessing."""
    f1 = 2 * caught / np.maximum(flagged + caught[0], 1)
    informed = (caught >= _MIN_HITS) & (caught * flagged[0] >= 2 * flagged * caught[0])
    best = int(np.argmax(f1 * informed))
    # The threshold in force may lie inside a band, and then has the better of the figures at its two edges.
    current = 0.5 if in_force is None else in_force
    around = slice(np.searchsorted(EDGES, current, "right") - 1, np.searchsorted(EDGES, current) + 1)
    return EDGES[best] if informed[best] and f1[best] > _MIN_GAIN * f1[around].max(initial=0) else None


def threshold_warning(report: Report) -> str | None:
    if (threshold := report["suggested_threshold"]) is None:
        return None
    rare, named = report["rare_class"], report["settings"]["positive"] is not None
    own = report["per_class"][rare]
    row = next(row for row in report["thresholds"] if row["threshold"] == threshold)
    options = f"--threshold {threshold:g}"
    subject = f"With {options} it" if named else f"A new one with --positive {shlex.quote(rare)} {options}"
    return (
        f"The model has caught {own['hits']:,} of the {own['support']:,} events of the rare class {rare!r}. "
        f"{subject} would have flagged {row['flagged']:.2%} of recent events, with a precision of "
        f"{row['precision']:.0%} and a recall of {row['recall']:.0%}."
    )
