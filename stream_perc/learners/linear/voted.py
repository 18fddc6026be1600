"""The voted perceptron."""

import numpy as np

from stream_perc.core.arrays import Floats, Ints, Longs, Rows, grown, trimmed
from stream_perc.core.examples import Examples
from stream_perc.core.jit import inline_kernel, kernel, subroutine
from stream_perc.core.state import Array, require
from stream_perc.learners.forgetting import ClassMap
from stream_perc.learners.linear.perceptron import (
    Perceptron,
    StoredWeights,
    forget_rows,
    remapped_columns,
    rival_of,
    score,
    update,
)

VOTERS = 32
"""Every voter scores every example, so their number is bounded."""
FADE = 1 - 2.0**-12
"""What is left of each voter's votes after an update."""
BUDGET = 2**24
"""The voters' weights in all. For features past it, the latest to arrive, they share the current weights."""


@inline_kernel
def _score_voters(voters: Floats, current: Floats, rows: Rows, i: int, sums: Floats) -> None:
    """Each voter's scores, by class and voter."""
    first = len(sums) - voters.shape[1]
    for c in range(len(sums)):
        for v in range(VOTERS + 1):
            sums[c, v] = 0.0
    for k in range(rows.indptr[i], rows.indptr[i + 1]):
        j, x = rows.indices[k], rows.data[k]
        for c in range(voters.shape[1]):
            for v in range(VOTERS):
                sums[first + c, v] += x * (voters[j, c, v] if j < len(voters) else current[j, c])


@subroutine
def _add_voter(voters: Floats, votes: Floats, current: Floats) -> None:
    """Before an update: the current weights replace the voter with the fewest votes, if they have more."""
    weakest = 0
    for v in range(VOTERS):
        if votes[v] < votes[weakest]:
            weakest = v
    if votes[weakest] > 0:
        for v in range(VOTERS):
            votes[v] *= FADE
    if votes[VOTERS] > votes[weakest]:
        votes[weakest] = votes[VOTERS]
        for j in range(min(len(voters), len(current))):
            for c in range(voters.shape[1]):
                voters[j, c, weakest] = current[j, c]
    votes[VOTERS] = 0


@kernel
def _run(voters: Floats, votes: Floats, current: Floats, rows: Rows, labels: Ints, scores: Floats) -> None:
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
            scores[i, choice] += votes[v]
            total += votes[v]
        for c in range(classes):
            scores[i, c] /= max(total, 1.0)
        if labels[i] >= 0:
            rival = rival_of(own, 0, labels[i])
            if rival >= 0:
                _add_voter(voters, votes, current)
                update(current, rows, i, labels[i], rival, 1.0)
            votes[VOTERS] += 1


def _room(columns: int) -> int:
    return BUDGET // (VOTERS * columns)


class Voted(Perceptron):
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
        "current": StoredWeights(at="table"),
        "voters": Array(float, None, None, VOTERS, trim=True),
        "votes": Array(float, VOTERS + 1),
    }

    def __init__(self) -> None:
        super().__init__()
        self.voters = np.zeros((0, 1, VOTERS))
        """Their weights, by feature, class column and voter. Averaging moves only the current weights."""
        self.votes = np.zeros(VOTERS + 1)
        """For each voter, and last for the current weights."""

    def run(self, batch: Examples) -> Floats:
        scores, columns = np.empty((batch.size, batch.classes)), batch.classes if batch.classes > 2 else 1
        if self.voters.shape[1] < columns:
            self.voters, self.votes = np.zeros((0, columns, VOTERS)), np.zeros(VOTERS + 1)
        room = _room(columns)
        self.voters = grown(self.voters, min(len(batch.kinds), room))[:room]
        _run(self.voters, self.votes, self.table.covering(batch), batch.rows, batch.labels, scores)
        return scores

    def weights(self) -> Floats | None:
        return None

    def forget_features(self, features: Longs, into_bias: Longs) -> None:
        super().forget_features(features, into_bias)
        forget_rows(self.voters, features, into_bias)

    def remap_classes(self, class_map: ClassMap) -> None:
        """Where fewer classes leave room for more features, the voters go on from the current weights."""
        shared_from = _room(self.voters.shape[1])
        super().remap_classes(class_map)
        voters = remapped_columns(trimmed(self.voters), class_map)
        current = self.table.used()[: _room(voters.shape[1])]
        self.voters = grown(voters, len(current))
        self.voters[shared_from : len(current)] = current[shared_from:, :, None]
        self.votes *= class_map.has_rivals

    def rebuild(self) -> None:
        require(self.voters.shape[1] <= self.table.array.shape[1], "voters: has too many classes")
