"""Rows of one vocabulary in the feature numbers of another."""

import numpy as np

from stream_perc.core.arrays import Ints, Longs, Rows, Spans
from stream_perc.core.examples import HASHED
from stream_perc.core.jit import noalloc_kernel
from stream_perc.decode.name_table import SEED, finish_hash, hash_bytes, spans_of
from stream_perc.features.vocabulary import Vocabulary

PAST_THE_CAPS = 2**31, 2**62
"""For `Vocabulary.add`, of features that are numbered even if it is full."""
_UNMET = -2


class Renumbering:
    """Features are matched by name. The target gains those that rows use, or hashes them if it is full."""

    def __init__(self, source: Vocabulary, target: Vocabulary) -> None:
        self._source, self._target = source, target
        self._numbers = np.full(source.size, _UNMET, np.int32)

    @property
    def dropped_any(self) -> bool:
        return bool((self._numbers == -1).any())

    def rows(self, rows: Rows) -> Rows:
        unmet = np.unique(rows.indices[self._numbers[rows.indices] == _UNMET])
        if len(unmet):
            self._numbers[unmet] = self._number(unmet)
        features = self._numbers[rows.indices]
        kept = np.flatnonzero(features >= 0)
        keys = np.repeat(np.arange(rows.size) << 32, np.diff(rows.indptr))[kept] | features[kept]
        order = np.argsort(keys, kind="stable")
        # Of features that now share a bucket the largest value stands, as in the vectorizer.
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        keys, data = keys[order[firsts]], np.maximum.reduceat(rows.data[kept[order]], firsts)
        return Rows(np.searchsorted(keys, np.arange(rows.size + 1) << 32), keys.astype(np.int32), data)

    def _number(self, features: Ints) -> Ints:
        """A bucket's names are lost, so it is -1 unless the target would put them all in one bucket too."""
        source, target = self._source, self._target
        kinds, numbers = source.kinds[features], np.full(len(features), -1, np.int32)
        named, hashed = np.flatnonzero(kinds != HASHED), np.flatnonzero(kinds == HASHED)
        names = [source.name(j) for j in features[named].tolist()]
        numbers[named] = target.add(names, kinds[named])
        overflow = np.flatnonzero(numbers[named] < 0)
        hashes = np.empty(len(overflow), np.int64)
        _hash_names(spans_of(names).take(overflow), hashes)
        numbers[named[overflow]] = self._buckets(hashes)
        if target.profile().hashing and target.profile().buckets <= source.profile().buckets:
            buckets = [int(source.name(j).removeprefix("#")) for j in features[hashed].tolist()]
            numbers[hashed] = self._buckets(np.array(buckets, np.int64))
        return numbers

    def _buckets(self, hashes: Longs) -> Ints:
        buckets, inverse = np.unique(hashes % self._target.profile().buckets, return_inverse=True)
        names = [f"#{bucket}" for bucket in buckets.tolist()]
        return self._target.add(names, np.full(len(names), HASHED, np.uint8), PAST_THE_CAPS)[inverse]


@noalloc_kernel
def _hash_names(names: Spans, hashes: Longs) -> None:
    for k in range(len(hashes)):
        hashes[k] = finish_hash(
            hash_bytes(SEED, names.data[names.start[k] : names.start[k] + names.length[k]])
        )
