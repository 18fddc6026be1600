"""river's learners beside ours, for comparison. They decide nothing, and are never saved."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

from stream_perc.evaluation.baselines.budget import CpuBudget, FileBudget, SampleBudget
from stream_perc.evaluation.baselines.process import river_process
from stream_perc.evaluation.baselines.sampled import SampledBaselines
from stream_perc.evaluation.baselines.steps import Steps
from stream_perc.settings import ModelSettings

logger = logging.getLogger(__name__)

_REPORT_WAIT = 0.25
"""The seconds that a service's report may wait for river, when that brings it right up to date."""

_service_budget = functools.cache(CpuBudget)


class Baselines:
    def __init__(self, mode: str, settings: ModelSettings, finite: bool) -> None:
        """`mode` is auto, all or none. A finite stream is a file."""
        self._mode, self._settings, self._finite = mode, settings, finite
        self._sample: SampledBaselines | None = None
        self._fault: str | None = None
        self._kept_up = True
        self._numbering: int | None = None
        if mode != "none":
            self._start()

    def observe(self, steps: Steps, name: Callable[[int], str]) -> None:
        """`name` gives a feature's name."""
        if self._sample is None or self._fault:
            return
        if self._numbering not in (None, steps.numbering):
            self._start()
        self._numbering = steps.numbering
        with self._stopping_on_fault():
            # Only `all` ever holds the stream up for river. A file's sample is small enough to queue whole.
            self._sample.collect(None if self._mode == "all" and self._sample.behind else 0)
            self._kept_up &= self._sample.offer(steps, name, skip=self._sample.behind and not self._finite)

    def report(self, naive: dict[str, Any], positive: int | None) -> dict[str, Any]:
        """river's figures, and then the naive baselines', which the model keeps."""
        if self._sample is None:
            return {} if self._mode == "none" else naive
        if not self._fault:
            with self._stopping_on_fault():
                self._sample.send()
                self._sample.collect(None if self._finite else _REPORT_WAIT if self._kept_up else 0)
        self._kept_up = True
        return self._sample.report(positive) | naive

    def warnings(self) -> list[str]:
        return [self._fault] if self._fault else []

    def _start(self) -> None:
        budget = SampleBudget if self._mode == "all" else FileBudget if self._finite else _service_budget
        with self._stopping_on_fault():
            self._sample = SampledBaselines(self._settings, budget(), budget())
            if (
                self._mode == "auto" and not self._finite
            ):  # Otherwise the stream or its report waits for river.
                river_process().lower_priority()

    @contextlib.contextmanager
    def _stopping_on_fault(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The stream matters more than any comparison.
            self._fault = f"river's baselines have stopped, and the model is unaffected: {error!r}"
            logger.warning(self._fault)
