"""A baseline's mistakes, beside ours on the same events."""

from typing import Any

import numpy as np

from stream_perc.core.arrays import Flags
from stream_perc.evaluation.prequential import RECENT, ratio


class BaselineScore:
    def __init__(self) -> None:
        self.events = self.mistakes = 0
        self._recent = np.zeros(0, np.bool_)

    def add(self, wrong: Flags) -> None:
        self.events += len(wrong)
        self.mistakes += int(np.count_nonzero(wrong))
        self._recent = np.concatenate([self._recent, wrong[-RECENT:]])[-RECENT:]

    @property
    def error_rate(self) -> float | None:
        return ratio(self.mistakes, self.events)

    @property
    def recent_error(self) -> float | None:
        return ratio(int(np.count_nonzero(self._recent)), len(self._recent))

    def report(self, ours: "BaselineScore") -> dict[str, Any]:
        return {
            "events": self.events,
            "mistakes": self.mistakes,
            "error_rate": self.error_rate,
            "recent_error": self.recent_error,
            "twin_error_rate": ours.error_rate,
            "twin_recent_error": ours.recent_error,
        }
