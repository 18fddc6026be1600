"""Multinomial naive Bayes, which needs few examples of a word."""

import math

import numpy as np

from stream_perc.core.arrays import Floats
from stream_perc.core.elementary import log
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.kernel_types import ALL, MET, Index
from stream_perc.learners.ensemble.members.additive import BIAS, Terms

COUNT, EVIDENCE = range(2)
"""For a term and a class: its total, and the log of that over the smoothing. BIAS holds the class's sum."""
SMOOTHING = 0.07


@inline_subroutine
def count_terms(terms: Terms, label: Index, scores: Floats) -> None:
    """Score the row by its log likelihood over the root of its length, then count it if it has a label.

    Counting uses up the row's values.
    """
    counts, row = terms.counts, terms.row
    # The first two classes are summed in registers, which is quicker than in the array.
    length = first = second = 0.0
    for k in range(1, row.size[MET]):
        j, x = np.uint32(row.feature[k]), max(row.value[k], 0.0)
        first, second = first + x * counts[j, 0, EVIDENCE], second + x * counts[j, 1, EVIDENCE]
        met = counts[j, 0, COUNT] + counts[j, 1, COUNT]
        for c in range(2, len(scores)):
            scores[c] += x * counts[j, c, EVIDENCE]
            met += counts[j, c, COUNT]
        length += x * (met > 0)
    scores[0], scores[1] = first, second
    damping = 1 / math.sqrt(1 + length)
    for c in range(len(scores)):
        scores[c] = (scores[c] - length * counts[BIAS, c, EVIDENCE]) * damping
    if label < 0:
        return
    own, total = np.uint32(label), counts[BIAS, label, COUNT]
    for k in range(1, row.size[ALL]):
        j, x = np.uint32(row.feature[k]), max(row.value[k], 0.0)
        total += x
        counts[j, own, COUNT] += x
        row.value[k] = counts[j, own, COUNT]
    counts[BIAS, own, COUNT] = total
    # The logarithms have a loop of their own, which takes several at a time.
    values = row.value[1 : row.size[ALL]]
    for k in range(len(values)):
        values[k] = log(1 + values[k] * (1 / SMOOTHING))
    for k in range(1, row.size[ALL]):
        counts[np.uint32(row.feature[k]), own, EVIDENCE] = row.value[k]
    for c in range(len(scores)):
        counts[BIAS, c, EVIDENCE] = log(terms.size[0] + counts[BIAS, c, COUNT] * (1 / SMOOTHING))
