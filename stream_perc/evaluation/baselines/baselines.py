"""The learners that run beside ours, for comparison. They decide nothing, and are never saved."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

from stream_perc.core.arrays import Flags
from stream_perc.core.examples import Examples
from stream_perc.evaluation.baselines.budget import CpuBudget, FileBudget, SampleBudget
from stream_perc.evaluation.baselines.naive import NaiveBaselines
from stream_perc.evaluation.baselines.process import river_process
from stream_perc.evaluation.baselines.sampled import SampledBaselines
from stream_perc.settings import ModelSettings

logger = logging.getLogger(__name__)

_REPORT_WAIT = 0.25
"""The seconds that a service's report may wait for river, when that brings it right up to date."""

_service_budget = functools.cache(CpuBudget)


class Baselines:
    def __init__(self, mode: str, settings: ModelSettings, finite: bool) -> None:
        """`mode` is auto, all or none. A finite stream is a file."""
        self._mode, self._finite = mode, finite
        self._naive = NaiveBaselines()
        self._sample: SampledBaselines | None = None
        self._fault: str | None = None
        self._kept_up = True
        if mode != "none":
            budget = SampleBudget() if mode == "all" else FileBudget() if finite else _service_budget()
            with self._stopping_on_fault():
                self._sample = SampledBaselines(settings, budget)
                if mode == "auto" and not finite:  # Otherwise the stream or its report waits for river.
                    river_process().lower_priority()

    def observe(self, batch: Examples, wrong: Flags, name: Callable[[int], str]) -> None:
        """Labelled rows, with whether the serving learner erred on each, and the features' names."""
        if batch.size == 0:
            return
        self._naive.observe(batch.labels, batch.classes, wrong)
        if self._sample is None or self._fault:
            return
        with self._stopping_on_fault():
            # Only `all` ever holds the stream up for river. A file's sample is small enough to queue whole.
            self._sample.collect(None if self._mode == "all" and self._sample.behind else 0)
            if self._sample.behind and not self._finite:
                self._kept_up = False
            else:
                self._kept_up &= self._sample.offer(batch, name)

    def report(self) -> dict[str, Any]:
        if self._mode == "none":
            return {}
        if self._sample is None:
            return self._naive.report()
        if not self._fault:
            with self._stopping_on_fault():
                self._sample.send()
                self._sample.collect(None if self._finite else _REPORT_WAIT if self._kept_up else 0)
        self._kept_up = True
        return self._sample.report() | self._naive.report()

    def warnings(self) -> list[str]:
        return self._naive.warnings() + ([self._fault] if self._fault else [])

    @contextlib.contextmanager
    def _stopping_on_fault(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The stream matters more than any comparison.
            self._fault = f"river's baselines have stopped, and the model is unaffected: {error!r}"
            logger.warning(self._fault)
