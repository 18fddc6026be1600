"""A batch's records, with a few of them rewritten."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_perc.core.arrays import Longs, Spans


def replaced(values: Spans, changes: Mapping[int, bytes | None]) -> Spans:
    """`values` itself if there are no changes."""
    if not changes:
        return values
    return overlaid(values, [(np.fromiter(changes, np.int64), Spans.of(list(changes.values())))])


def overlaid(values: Spans, runs: Sequence[tuple[Longs, Spans]]) -> Spans:
    """Each run's texts take the places that come with it. No place may come twice."""
    if not runs:
        return values
    places, texts = np.concatenate([places for places, _ in runs]), [texts for _, texts in runs]
    order = np.arange(values.size)
    kept = [values] if len(places) < values.size else []
    order[places] = len(kept) * values.size + np.arange(len(places))
    return Spans.concat(kept + texts).take(order)
