"""The voted perceptron."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Rows, grown
from stream_perc.core.examples import Examples
from stream_perc.core.jit import inline_kernel, kernel, subroutine
from stream_perc.core.state import Array, Group, Stateful, require
from stream_perc.learners.linear.perceptron import StoredWeights, Weights, rival_of, score, update

VOTERS = 32
"""Every voter scores every example, so their number is bounded."""
FADE = 1 - 2.0**-12
"""What is left of each voter's votes after an update."""
BUDGET = 2**24
"""The voters' weights in all. For features past it, the latest to arrive, they share the current weights."""


class _Voters(NamedTuple):
    weights: Floats
    """By feature, class column and voter."""
    votes: Floats
    """For each voter, and last for the current weights."""


@inline_kernel
def _score_voters(voters: _Voters, current: Floats, rows: Rows, i: int, sums: Floats) -> None:
    """Each voter's scores, by class and voter."""
    first = len(sums) - voters.weights.shape[1]
    for c in range(len(sums)):
        for v in range(VOTERS + 1):
            sums[c, v] = 0.0
    for k in range(rows.indptr[i], rows.indptr[i + 1]):
        j, x = rows.indices[k], rows.data[k]
        for c in range(voters.weights.shape[1]):
            for v in range(VOTERS):
                sums[first + c, v] += x * (
                    voters.weights[j, c, v] if j < len(voters.weights) else current[j, c]
                )


@subroutine
def _add_voter(voters: _Voters, current: Floats) -> None:
    """Before an update: the current weights replace the voter with the fewest votes, if they have more."""
    votes, weakest = voters.votes, 0
    for v in range(VOTERS):
        if votes[v] < votes[weakest]:
            weakest = v
    if votes[weakest] > 0:
        for v in range(VOTERS):
            votes[v] *= FADE
    if votes[VOTERS] > votes[weakest]:
        votes[weakest] = votes[VOTERS]
        for j in range(min(len(voters.weights), len(current))):
            for c in range(voters.weights.shape[1]):
                voters.weights[j, c, weakest] = current[j, c]
    votes[VOTERS] = 0


@kernel
def _run(voters: _Voters, current: Floats, rows: Rows, labels: Ints, scores: Floats) -> None:
    classes = scores.shape[1]
    sums, own = np.empty((classes, VOTERS + 1)), np.empty((1, classes))
    for i in range(len(labels)):
        _score_voters(voters, current, rows, i, sums)
        score(current, rows, i, own, 0)
        for c in range(classes):
            sums[c, VOTERS], scores[i, c] = own[0, c], 0.0
        total = 0.0
        for v in range(VOTERS + 1):
            choice = 0
            for c in range(classes):
                if sums[c, v] > sums[choice, v]:
                    choice = c
            scores[i, choice] += voters.votes[v]
            total += voters.votes[v]
        for c in range(classes):
            scores[i, c] /= max(total, 1.0)
        if labels[i] >= 0:
            rival = rival_of(own, 0, labels[i])
            if rival >= 0:
                _add_voter(voters, current)
                update(current, rows, i, labels[i], rival, 1.0)
            voters.votes[VOTERS] += 1


class Voted(Stateful):
    """Past weights vote, each as often as it survived an example (Freund and Schapire, 1999).

    A class's score is its share of the votes. This is exact for the first VOTERS weights. After that the
    voter with the fewest votes gives way to a better one, and votes fade so that the rule can change. A new
    class clears the voters, since all of them would vote against it.

    >>> from river import datasets, evaluate, metrics
    >>> from stream_perc import Classifier
    >>> evaluate.progressive_val_score(datasets.Phishing(), Classifier("voted"), metrics.Accuracy())
    Accuracy: 88.71%
    """

    schema = {
        "current": StoredWeights(at="_current"),
        "voters": Group(
            _Voters,
            {"weights": Array(float, None, None, VOTERS, trim=True), "votes": Array(float, VOTERS + 1)},
            at="_voters",
        ),
    }

    def __init__(self) -> None:
        self._current = Weights()
        self._voters = _Voters(np.zeros((0, 1, VOTERS)), np.zeros(VOTERS + 1))

    def run(self, batch: Examples) -> Floats:
        scores = np.empty((batch.rows.size, batch.classes))
        self._cover(batch)
        _run(self._voters, self._current.covering(batch), batch.rows, batch.labels, scores)
        return scores

    def weights(self) -> Floats | None:
        return None

    def adopt(self, columns: Floats) -> None:
        """The voters stay, and the weights that they are drawn from move."""
        self._current = Weights.by_class(columns)

    def rebuild(self) -> None:
        require(self._voters.weights.shape[1] <= self._current.array.shape[1], "voters: has too many classes")

    def _cover(self, batch: Examples) -> None:
        weights, columns = self._voters.weights, batch.classes if batch.classes > 2 else 1
        if weights.shape[1] < columns:
            weights = np.zeros((0, columns, VOTERS))
            self._voters.votes.fill(0)
        room = BUDGET // (VOTERS * columns)
        weights = grown(weights, min(len(batch.kinds), room))[:room]
        self._voters = self._voters._replace(weights=weights)
