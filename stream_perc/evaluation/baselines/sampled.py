"""river's learners and a matched copy of ours, which all start together and learn from one sample."""

import itertools
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Flags
from stream_perc.core.buffers import ExampleBuffer
from stream_perc.core.examples import LEVEL, NUMBER, Examples
from stream_perc.evaluation.baselines.budget import SampleBudget, cost
from stream_perc.evaluation.baselines.messages import RIVER_MODELS, TREE_FEATURES, RiverJob, RiverResult
from stream_perc.evaluation.baselines.process import river_process
from stream_perc.evaluation.baselines.score import BaselineScore
from stream_perc.evaluation.progressive import mistakes
from stream_perc.learners.factory import make_learner
from stream_perc.settings import ModelSettings

_JOB_ROWS = 256
"""Rows are buffered up to this many, since each job has a fixed cost."""
_MAX_BACKLOG = 32
_streams = itertools.count()
_copies = ThreadPoolExecutor(1, "matched-copies")
"""A matched copy learns in order, and off the thread that sets the stream's pace."""


class _PendingJob(NamedTuple):
    river: Future[RiverResult]
    copy_wrong: Future[Flags]
    cost: int


class SampledBaselines:
    def __init__(self, settings: ModelSettings, budget: SampleBudget) -> None:
        self._budget, self._copy = budget, make_learner(settings)
        self._process, self._stream = river_process(), next(_streams)
        weakref.finalize(self, self._process.close, self._stream)
        self._buffer, self._named = ExampleBuffer(), 0
        self._fields: dict[int, str] = {}
        self._class_codes: dict[int, int] = {}
        """Classes are numbered anew, since the sample meets them in its own order."""
        self._pending: deque[_PendingJob] = deque()
        self._scores, self._copy_score = {name: BaselineScore() for name in RIVER_MODELS}, BaselineScore()

    @property
    def behind(self) -> bool:
        return len(self._pending) >= _MAX_BACKLOG

    def offer(self, batch: Examples, name: Callable[[int], str]) -> bool:
        """Take what the budget allows, and say whether that was all."""
        chosen = self._budget.choose(batch)
        if len(chosen):
            self._buffer.append(batch, chosen)
            self._name_levels(batch, name)
        if self._buffer.size >= _JOB_ROWS:
            self.send()
        return len(chosen) == batch.size

    def send(self) -> None:
        """Send the buffered rows to river and to the matched copy."""
        if not self._buffer.size:
            return
        batch, known = self._buffer.held, len(self._class_codes)
        self._buffer.clear()
        labels = [
            self._class_codes.setdefault(label, len(self._class_codes)) for label in batch.labels.tolist()
        ]
        batch = batch._replace(labels=np.array(labels, np.int32), classes=max(len(self._class_codes), 2))
        is_number = batch.kinds[batch.rows.indices] == NUMBER
        river = self._process.submit(RiverJob(self._stream, batch.rows, is_number, labels, self._fields))
        self._fields = {}
        copy_wrong = _copies.submit(mistakes, self._copy, batch, known)
        self._pending.append(_PendingJob(river, copy_wrong, int(cost(batch).sum())))

    def collect(self, timeout: float | None) -> None:
        """Score the jobs that are done, after waiting up to this many seconds for the rest."""
        if timeout != 0 and self._pending:
            futures: tuple[Future[Any], ...] = self._pending[-1][:2]
            wait(futures, timeout)
        while self._pending and self._pending[0].river.done() and self._pending[0].copy_wrong.done():
            job = self._pending.popleft()
            river_wrong, seconds = job.river.result()
            self._budget.record(job.cost, seconds)
            self._copy_score.add(job.copy_wrong.result())
            for score, wrong in zip(self._scores.values(), river_wrong, strict=True):
                score.add(wrong)

    def report(self) -> dict[str, Any]:
        return {name: score.report(self._copy_score) for name, score in self._scores.items()}

    def _name_levels(self, batch: Examples, name: Callable[[int], str]) -> None:
        new = range(self._named, min(len(batch.kinds), TREE_FEATURES))
        self._fields |= {j: name(j).partition("=")[0] + "=" for j in new if batch.kinds[j] == LEVEL}
        self._named = max(self._named, new.stop)
