"""A batch's records, with a few of them rewritten."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_perc.core.arrays import Longs, Spans
from stream_perc.decode.events import Rejection


def to_list(values: Spans) -> list[bytes]:
    """Several times as quick as `Spans.tolist`. A null gives no bytes."""
    ends = values.start + np.maximum(values.length, 0)
    low = int(values.start.min(initial=len(values.data)))
    data = values.data[low : ends.max(initial=0)].tobytes()
    return [data[a:b] for a, b in zip((values.start - low).tolist(), (ends - low).tolist(), strict=True)]


def rewritten(values: Spans, changes: Mapping[int, bytes | Rejection]) -> tuple[Spans, dict[int, Rejection]]:
    """A record that is rejected becomes a null."""
    rejections = {i: text for i, text in changes.items() if isinstance(text, Rejection)}
    texts = {i: None if isinstance(text, Rejection) else text for i, text in changes.items()}
    return replaced(values, texts), rejections


def replaced(values: Spans, changes: Mapping[int, bytes | None]) -> Spans:
    """`values` itself if there are no changes."""
    if not changes:
        return values
    return overlaid(values, [(np.fromiter(changes, np.int64), Spans.of(list(changes.values())))])


def overlaid(values: Spans, runs: Sequence[tuple[Longs, Spans]]) -> Spans:
    """Each run's texts take the positions that come with it. No position may come twice."""
    if not runs:
        return values
    positions, texts = np.concatenate([positions for positions, _ in runs]), [texts for _, texts in runs]
    order = np.arange(values.size)
    kept = [values] if len(positions) < values.size else []
    order[positions] = len(kept) * values.size + np.arange(len(positions))
    return Spans.concat(kept + texts).take(order)
