"""Runs of events that are numbers in the same fields, whose rows need no lookups and no sorting."""

from stream_perc.core.arrays import Ints, Rows
from stream_perc.core.jit import inline_subroutine
from stream_perc.core.swar import unsigned
from stream_perc.decode.cells import Cells
from stream_perc.features.field_stats import QUANTITY, count_presences
from stream_perc.features.vocabulary_arrays import VectorizerInput, VocabularyArrays


@inline_subroutine
def encode_run(vocab: VocabularyArrays, cells: Cells, batch: VectorizerInput, rows: Rows, first: int) -> int:
    """Make the rows from `first` on that differ from the one before only in value. Returns the next."""
    if first == 0 or not _same_fields(cells, batch.which[first - 1], batch.which[first]):
        return first
    numbers, template, at = cells.numbers, batch.which[first - 1], rows.indptr[first]
    fields = numbers.field[numbers.start[template] : numbers.end[template]]
    features, i = rows.indices[rows.indptr[first - 1] : at], first
    if len(features) != len(fields) or not _find_order(vocab, batch, fields, features):
        return first
    while i < len(batch.which) and _same_fields(cells, template, batch.which[i]):
        start = numbers.start[batch.which[i]]
        for k in range(len(fields)):
            rows.indices[unsigned(at + k)] = features[k]
            rows.data[unsigned(at + k)] = numbers.value[unsigned(start + batch.order[k])]
        i, at = i + 1, at + len(fields)
        rows.indptr[i] = at
    batch.votes[0]["vote_lead"] = -1
    for k in range(len(fields) if batch.grow else 0):
        count_presences(vocab.stats[batch.stats_index[fields[k]]], batch.labels[first:i], batch.votes)
    return i


@inline_subroutine
def _same_fields(cells: Cells, one: int, other: int) -> bool:
    """Whether the other event has no string, and numbers in the same fields in the same order."""
    numbers, differences = cells.numbers, 0
    here, there = numbers.start[one], numbers.start[other]
    size = numbers.end[one] - here
    if cells.bounds[other + 1] > cells.bounds[other] or numbers.end[other] - there != size:
        return False
    if size and numbers.field[unsigned(here + size // 2)] != numbers.field[unsigned(there + size // 2)]:
        return False
    for k in range(size):
        differences |= numbers.field[unsigned(here + k)] ^ numbers.field[unsigned(there + k)]
    return differences == 0


@inline_subroutine
def _find_order(vocab: VocabularyArrays, batch: VectorizerInput, fields: Ints, features: Ints) -> bool:
    """Put in `batch.order` which field each of the rising features is from, if all are quantities."""
    for k in range(len(fields)):
        stats = vocab.stats[batch.stats_index[fields[k]]]
        if stats["flags"] & QUANTITY != QUANTITY or stats["feature"] == 0:
            return False
    for k in range(len(fields)):
        feature, low, high = vocab.stats[batch.stats_index[fields[k]]]["feature"] - 1, 0, len(features)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if features[middle] <= feature else (low, middle)
        if features[low] != feature:
            return False
        batch.order[low] = k
    return True
