"""river's learners and a twin of ours, which all start together and learn from one sample."""

import itertools
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np

from stream_perc.core.arrays import Flags
from stream_perc.core.examples import LEVEL, Examples, Origins
from stream_perc.evaluation.baselines.budget import Budget, effort
from stream_perc.evaluation.baselines.messages import RIVALS, TREE_FEATURES, Job, JobResult
from stream_perc.evaluation.baselines.score import BaselineScore
from stream_perc.evaluation.baselines.worker import shared_worker
from stream_perc.evaluation.progressive import mistakes
from stream_perc.learners.factory import make_learner
from stream_perc.settings import ModelSettings

_JOB_ROWS = 256
_MAX_BACKLOG = 32
_panels = itertools.count()
_twins = ThreadPoolExecutor(1, "twins")
"""A twin learns in order, and off the thread that sets the stream's pace."""


class _Pending(NamedTuple):
    marks: Future[JobResult]
    twin_wrong: Future[Flags]
    effort: int

    @property
    def futures(self) -> list[Future[Any]]:
        return [self.marks, self.twin_wrong]


class SampledBaselines:
    def __init__(self, settings: ModelSettings, budget: Budget) -> None:
        self._budget, self._twin = budget, make_learner(settings)
        self._worker, self._panel = shared_worker(), next(_panels)
        weakref.finalize(self, self._worker.close, self._panel)
        self._held: list[Examples] = []
        self._held_rows = self._named = 0
        self._fields: dict[int, str] = {}
        self._numbers: dict[int, int] = {}
        """Classes are numbered anew, since the sample meets them in its own order."""
        self._pending: deque[_Pending] = deque()
        self._tallies, self._twin_tally = [BaselineScore() for _ in RIVALS], BaselineScore()

    @property
    def behind(self) -> bool:
        return len(self._pending) >= _MAX_BACKLOG

    def offer(self, batch: Examples, name: Callable[[int], str]) -> bool:
        """Take what the budget allows, and say whether that was all."""
        chosen = self._budget.choose(batch)
        if len(chosen):
            rows = batch.rows.take(chosen)
            self._held.append(
                Examples(rows, batch.labels[chosen], *batch[2:4], Origins.numbered(len(chosen)))
            )
            self._held_rows += len(chosen)
            self._name_levels(batch, name)
        if self._held_rows >= _JOB_ROWS:
            self.send()
        return len(chosen) == batch.rows.size

    def send(self) -> None:
        """Hand the rows that are held to river and to the twin."""
        if not self._held:
            return
        batch, self._held, self._held_rows = Examples.concat(self._held), [], 0
        known = len(self._numbers)
        labels = [self._numbers.setdefault(label, len(self._numbers)) for label in batch.labels.tolist()]
        batch = batch._replace(labels=np.array(labels, np.int32), classes=max(len(self._numbers), 2))
        bounds, feature, value = (array.tobytes() for array in batch.rows)
        kind = batch.kinds[batch.rows.indices].tobytes()
        marks = self._worker.submit(Job(self._panel, bounds, feature, value, kind, labels, self._fields))
        self._fields = {}
        twin_wrong = _twins.submit(mistakes, self._twin, batch, known)
        self._pending.append(_Pending(marks, twin_wrong, int(effort(batch).sum())))

    def collect(self, patience: float | None) -> None:
        """Count what river and the twin have finished, after waiting up to this many seconds for the rest."""
        if patience != 0 and self._pending:
            wait(self._pending[-1].futures, patience)
        while self._pending and all(future.done() for future in self._pending[0].futures):
            future, twin_wrong, units = self._pending.popleft()
            marks = future.result()
            if marks.fault:
                raise RuntimeError(f"river raised {marks.fault}")
            self._budget.charge(units, marks.seconds)
            self._twin_tally.add(twin_wrong.result())
            for tally, wrong in zip(self._tallies, marks.wrong, strict=True):
                tally.add(np.frombuffer(wrong, np.bool_))

    def report(self) -> dict[str, Any]:
        return {
            name: tally.beside(self._twin_tally) for name, tally in zip(RIVALS, self._tallies, strict=True)
        }

    def _name_levels(self, batch: Examples, name: Callable[[int], str]) -> None:
        new = range(self._named, min(len(batch.kinds), TREE_FEATURES))
        self._fields |= {j: name(j).partition("=")[0] + "=" for j in new if batch.kinds[j] == LEVEL}
        self._named = max(self._named, new.stop)
