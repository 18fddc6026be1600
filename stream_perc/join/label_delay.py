"""Whether the latest label is recent enough to say anything of the next event.

On many streams one event's label hints at the next one's. The hint misleads when labels come late, or stop.
"""

import numpy as np

from stream_perc.core.arrays import Flags
from stream_perc.core.state import Stateful, Value
from stream_perc.join.label_join import Plan

GAP = 3
"""The hint lapses once this many events in a row have gone without a prompt label."""


class LabelDelay(Stateful):
    """A label is prompt if it comes with its event, or straight after it."""

    schema = {"gap": Value(int, at="_gap"), "last_record": Value(list[int], at="_last_place", hashed=False)}

    def __init__(self) -> None:
        self._gap = 0
        self._last_place = [0, -1]

    @property
    def lapsed(self) -> bool:
        return self._gap >= GAP

    def update(self, plan: Plan) -> Flags | None:
        """For each step, whether the hint has lapsed; None if it has for none."""
        published, labelled = plan.arrival >= 0, plan.examples.labels >= 0
        partition, offset = plan.examples.origins.partition, plan.examples.origins.offset
        last, self._last_place = self._last_place, [int(partition[-1]), int(offset[-1])]
        if not self._gap and published.all() and labelled.all():
            return None
        again = (np.diff(partition, prepend=last[0]) == 0) & (np.diff(offset, prepend=last[1]) == 0)
        unanswered = self._gap + np.cumsum(published & ~labelled)
        gaps = unanswered - np.maximum.accumulate(unanswered * (labelled & (published | again)))
        before, self._gap = np.append(self._gap, gaps[:-1]), min(int(gaps[-1]), GAP)
        return before >= GAP
