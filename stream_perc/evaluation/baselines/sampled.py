"""river's learners and a matched copy of ours, which all start together and see one sample.

Like the model, they predict an event when it comes, and learn from it when its label does.
"""

import itertools
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stream_perc.core.arrays import Floats, Longs
from stream_perc.core.buffers import ExampleBuffer
from stream_perc.core.examples import LEVEL, NUMBER, Examples
from stream_perc.evaluation.baselines.budget import SampleBudget, cost
from stream_perc.evaluation.baselines.matched_copy import MatchedCopy
from stream_perc.evaluation.baselines.messages import RIVER_MODELS, TREE_FEATURES, RiverJob, RiverResult
from stream_perc.evaluation.baselines.process import river_process
from stream_perc.evaluation.baselines.score import SampleScore
from stream_perc.evaluation.baselines.steps import Steps
from stream_perc.evaluation.progressive import classes_met
from stream_perc.evaluation.ranking import REACH
from stream_perc.settings import ModelSettings

_JOB_ROWS = 256
"""Rows are buffered up to this many, since each job has a fixed cost."""
_MAX_BACKLOG = 32
WAITING_SHARE = 16_384
"""Once more events than this wait for labels, only a share of new ones is predicted, to save memory."""
_MAX_WAITING = 8 * WAITING_SHARE
"""Past this many the oldest predictions go. So many gather only if their events will never be labelled."""
_streams = itertools.count()
_copies = ThreadPoolExecutor(1, "matched-copies")
"""A matched copy learns in order, and off the thread that sets the stream's pace."""

_Promise: TypeAlias = list[Floats]
"""Empty until an event's job is done. Then it has a class and log odds for each learner, with ours last."""


class _PendingJob(NamedTuple):
    river: Future[RiverResult]
    copy: Future[Floats]
    promises: list[_Promise | None]
    met: Longs
    cost: int


class SampledBaselines:
    def __init__(self, settings: ModelSettings, learning: SampleBudget, predicting: SampleBudget) -> None:
        """The first budget is for labelled rows, and the second for events whose labels will come later."""
        self._learning, self._predicting = learning, predicting
        self._copy, self._frozen = MatchedCopy(settings), settings.freeze
        self._process, self._stream = river_process(), next(_streams)
        weakref.finalize(self, self._process.close, self._stream)
        self._buffer, self._lapsed, self._promises = ExampleBuffer(), list[bool](), list[_Promise | None]()
        self._named, self._fields = 0, dict[int, str]()
        self._class_codes: dict[int, int] = {}
        """Classes are numbered anew, since the sample meets them in its own order."""
        self._predicts_unlabelled, self._unlabelled = not predicting.limited, 0
        self._waiting: OrderedDict[int, _Promise] = OrderedDict()
        self._to_score: deque[tuple[_Promise, int]] = deque()
        self._pending: deque[_PendingJob] = deque()
        self._scores = {name: SampleScore() for name in (*RIVER_MODELS, "ours")}

    @property
    def behind(self) -> bool:
        return len(self._pending) >= _MAX_BACKLOG

    def offer(self, steps: Steps, name: Callable[[int], str], skip: bool) -> bool:
        """Take what the budgets allow, which with `skip` is nothing. Says whether that was all."""
        batch, chosen = steps.examples, np.arange(0)
        labelled, unlabelled = np.flatnonzero(batch.labels >= 0), self._worth_predicting(steps)
        if not skip:
            costs = cost(batch)
            learned = labelled[self._learning.choose(costs[labelled])]
            chosen = np.sort(np.append(learned, unlabelled[self._predicting.choose(costs[unlabelled])]))
        self._promises += self._promise(steps, chosen)
        if len(chosen):
            self._buffer.append(batch, chosen)
            lapsed = np.zeros(batch.size, np.bool_) if batch.lapsed is None or self._frozen else batch.lapsed
            self._lapsed += lapsed[chosen].tolist()
            self._name_levels(batch, name)
        if self._buffer.size >= _JOB_ROWS:
            self.send()
        return len(chosen) == len(labelled) + len(unlabelled)

    def send(self) -> None:
        """Send the buffered rows to river and to the matched copy."""
        if not self._buffer.size:
            return
        batch, codes, known = self._buffer.held, self._class_codes, len(self._class_codes)
        labels = [-1 if label < 0 else codes.setdefault(label, len(codes)) for label in batch.labels.tolist()]
        batch = batch._replace(
            labels=np.array(labels, np.int32), classes=max(len(codes), 2), lapsed=np.array(self._lapsed)
        )
        is_number = batch.kinds[batch.rows.indices] == NUMBER
        asked = [promise is not None for promise in self._promises]
        job = RiverJob(self._stream, batch.rows, is_number, labels, asked, self._fields)
        futures = self._process.submit(job), _copies.submit(self._copy.run, batch, known)
        met = classes_met(batch.labels, known)
        self._pending.append(_PendingJob(*futures, self._promises, met, int(cost(batch).sum())))
        self._buffer.clear()
        self._lapsed, self._promises, self._fields = [], [], {}

    def collect(self, timeout: float | None) -> None:
        """Score the jobs that are done, after waiting up to this many seconds for the rest."""
        if timeout != 0 and self._pending:
            futures: tuple[Future[Any], ...] = self._pending[-1][:2]
            wait(futures, timeout)
        while self._pending and self._pending[0].river.done() and self._pending[0].copy.done():
            job = self._pending.popleft()
            predictions, seconds = job.river.result()
            self._learning.record(job.cost, seconds)
            predictions = np.concatenate([predictions, job.copy.result()[:, None]], axis=1)
            for promise, row in zip(job.promises, self._in_model_terms(predictions, job.met), strict=True):
                if promise is not None:
                    promise.append(row)
        self._score()

    def report(self, positive: int | None) -> dict[str, Any]:
        return {name: self._scores[name].report(self._scores["ours"], positive) for name in RIVER_MODELS}

    def _worth_predicting(self, steps: Steps) -> Longs:
        """The unlabelled events to predict: an even share, but on a budget none until a label comes late."""
        late = np.logical_or.accumulate(~steps.published) | self._predicts_unlabelled
        self._predicts_unlabelled = bool(late[-1])
        events = np.flatnonzero(late & steps.published & (steps.examples.labels < 0))
        every = 1 + steps.waiting // WAITING_SHARE
        first, self._unlabelled = -self._unlabelled % every, self._unlabelled + len(events)
        return events[first::every]

    def _promise(self, steps: Steps, chosen: Longs) -> list[_Promise | None]:
        """A promise for each chosen step that is an event's arrival. It is scored once its label comes."""
        batch, picked = steps.examples, np.zeros(steps.examples.size, np.bool_)
        picked[chosen] = True
        which = np.flatnonzero(picked | ~steps.published) if self._waiting or len(chosen) else chosen
        keys = batch.origins.offset[which] << 16 | batch.origins.partition[which] + 1
        columns = keys, batch.labels[which], steps.published[which], picked[which]
        promises: list[_Promise | None] = []
        for key, label, published, is_picked in zip(*(column.tolist() for column in columns), strict=True):
            promise = [] if published else self._waiting.pop(key, None)
            if is_picked:
                promises.append(promise if published else None)
            if promise is not None and label >= 0:
                self._to_score.append((promise, label))
            elif promise is not None and published:
                self._waiting[key] = promise
        while len(self._waiting) > _MAX_WAITING:
            self._waiting.popitem(last=False)
        return promises

    def _in_model_terms(self, predictions: Floats, met: Longs) -> Floats:
        """With the model's numbers for the classes. One that the sample had not met had no probability."""
        classes = np.array([*self._class_codes, -1])
        predictions[:, :, 0] = classes[np.minimum(predictions[:, :, 0], met[:, None] - 1).astype(int)]
        predictions[met < 2, :, 1] = -REACH
        predictions[:, :, 1] *= -1 if classes[0] == 1 else 1
        return predictions

    def _score(self) -> None:
        rows, labels = [], []
        while self._to_score and self._to_score[0][0]:
            (row,), label = self._to_score.popleft()
            if row[-1, 0] >= 0:  # Before the sample's first label every prediction is null.
                rows.append(row)
                labels.append(label)
        if rows:
            by_learner, truth = np.array(rows).transpose(1, 2, 0), np.array(labels, np.int32)
            for score, (predicted, log_odds) in zip(self._scores.values(), by_learner, strict=True):
                score.add(predicted != truth, log_odds, truth)

    def _name_levels(self, batch: Examples, name: Callable[[int], str]) -> None:
        new = range(self._named, min(len(batch.kinds), TREE_FEATURES))
        self._fields |= {j: name(j).partition("=")[0] + "=" for j in new if batch.kinds[j] == LEVEL}
        self._named = max(self._named, new.stop)
