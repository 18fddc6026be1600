"""The search for a witness: records with positive weights such that Σ weight·z = 0.

Whether the origin is in the hull does not depend on units, so the search is free to rescale the examples
and to look at a few of them. What it finds is checked on the raw records before it is reported.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.constraints import Combination, Constraints, columns, renumbered
from stream_perc.certificate.hull import measured
from stream_perc.certificate.wolfe import descend
from stream_perc.core.arrays import Bytes, Flags, Floats, Ints, Longs, Rows
from stream_perc.core.examples import HASHED
from stream_perc.core.jit import noalloc_kernel

TOLERANCE = 5e-10
"""Half of the 1e-9 that is promised, which leaves the rest for the rounding of whoever checks it."""

_OVERHEAD = 300_000
"""The interpreter's share of a search, as work."""
_PAIRS = 8
"""How many pairs of classes are tried before all the classes together."""


class Search(NamedTuple):
    witness: list[dict[str, Any]]
    """Each record's id and place, with its `weight` and the numbers of its `label` and `rival`."""
    separable: bool
    """The examples searched were shown to be separable."""
    work: int
    oldest: int = 0
    newest: int = 0
    """The positions in the stream of the witness's first and last records."""
    width: int = 0
    """How many features its records have among them."""


def candidate_sets(cases: Cases, classes: int) -> Iterator[Longs]:
    """Small sets that are likely to hold a witness if the cases do, the likeliest first.

    The perceptron's updates nearly cancel where nothing separates, and two classes that it confuses give a
    far shorter witness than all the classes together.
    """
    updates = np.flatnonzero(cases.rival >= 0)
    if not len(updates):
        return
    if classes == 2:
        enough = 32 + 5 * len(cases.scaled.data) // len(cases.labels)
        yield updates[-enough:]
        if len(updates) > enough:
            yield updates
        return
    labels, rival = cases.labels[updates].astype(np.int64), cases.rival[updates]
    pairs, counts = np.unique(
        np.minimum(labels, rival) * classes + np.maximum(labels, rival), return_counts=True
    )
    for pair in pairs[np.argsort(-counts, kind="stable")[:_PAIRS]]:
        yield np.flatnonzero((cases.labels == pair // classes) | (cases.labels == pair % classes))


def first_found(cases: Cases, sets: Iterable[Longs], kinds: Bytes, work: int) -> Search:
    """The first witness in any of these sets, or else what was found of the last."""
    found = Search([], False, 0)
    for which in sets:
        if found.witness or found.work >= work:
            return found._replace(separable=False)
        latest = search(cases, which, kinds, work - found.work)
        found = latest._replace(work=found.work + latest.work)
    return found


def search(cases: Cases, which: Longs, kinds: Bytes, work: int) -> Search:
    """Look for a witness among these cases."""
    names, inverse = np.unique(cases.labels[which], return_inverse=True)
    if len(names) == 1:
        names = np.append(names, 0 if names[0] else 1)
    labels = inverse.astype(np.int32)
    raw, features = renumbered(cases.raw.take(which))
    hashed = kinds[features] == HASHED
    alive = _cancellable(raw, labels, len(names), hashed)
    spent = _OVERHEAD + 12 * len(raw.data)
    if not len(alive):
        return Search([], not hashed.any(), spent)
    which = which[alive]
    rows, factor = _conditioned(cases.scaled.take(which))
    examples = Constraints.of(rows, labels[alive], len(names))
    support, direction, done = descend(examples, Combination.none(), 0.9, work)
    found = measured(examples, support, direction, 0.0, spent + done + 20 * len(rows.data))
    if not found.at_origin:
        return Search([], found.separates and not hashed.any(), found.work)

    terms = support.take(np.flatnonzero(support.weight > 1e-12))
    terms = terms.take(np.argsort(terms.example, kind="stable"))
    with np.errstate(over="ignore", invalid="ignore"):
        weight = terms.weight * factor[terms.example] * cases.shrink[which[terms.example]]
        if not np.isfinite(weight.sum()):  # --scale unit stretches a record of almost no length that far.
            return Search([], False, found.work)
    terms = Combination(which[terms.example], names[terms.rival].astype(np.int32), weight).convex()
    if not holds(cases, terms):
        return Search([], False, found.work)
    witness = [
        {**cases.origins.describe(i), "weight": weight, "label": int(cases.labels[i]), "rival": rival}
        for i, rival, weight in zip(*(column.tolist() for column in terms), strict=True)
    ]
    oldest, newest = cases.position[terms.example[[0, -1]]].tolist()
    width = len(np.unique(cases.raw.take(terms.example).indices))
    return Search(witness, False, found.work, oldest, newest, width)


def named_witness(witness: list[dict[str, Any]], names: Sequence[object]) -> list[dict[str, Any]]:
    """With the names of classes in place of their numbers. With two classes the rival goes without saying."""
    named = [record | {"label": names[record["label"]]} for record in witness]
    for record in named:
        rival = record.pop("rival")
        record |= {"rival": names[rival]} if len(names) > 2 else {}
    return named


def holds(cases: Cases, terms: Combination) -> bool:
    """Whether |Σ weight·z| ≤ TOLERANCE·Σ weight·|z| on the raw records, for each feature and class."""
    if not terms.size:
        return False
    raw = cases.raw.take(terms.example)
    term = np.repeat(np.arange(terms.size), np.diff(raw.indptr))
    feature, value = raw.indices.astype(np.int64), raw.data
    if _has_bias(cases.scaled):
        term = np.append(term, np.arange(terms.size))
        feature, value = np.append(feature, np.full(terms.size, -1)), np.append(value, np.ones(terms.size))
    part = terms.weight[term] * value
    classes = np.concatenate([cases.labels[terms.example][term], terms.rival[term]])
    _, cell = np.unique((np.tile(feature, 2) << 32) + classes, return_inverse=True)
    signed = np.concatenate([part, -part])
    return bool((np.abs(np.bincount(cell, signed)) <= TOLERANCE * np.bincount(cell, np.abs(signed))).all())


def _has_bias(scaled: Rows) -> bool:
    return bool((scaled.indices[:1] == 0).any())


def _conditioned(rows: Rows) -> tuple[Rows, Floats]:
    """The same problem in units that suit floating point, and the factor that each row was given."""
    feature, value = renumbered(rows)[0][1:]
    row = np.repeat(np.arange(rows.size), np.diff(rows.indptr))
    if _has_bias(rows) and (value[rows.indptr[:-1]] == 1).all():
        everywhere = (np.bincount(feature) == rows.size)[feature]
        matrix = value[everywhere].reshape(rows.size, -1)
        sample = np.sort(matrix[:: 1 + rows.size // 32, 1:], axis=0)
        matrix[:, 1:] -= sample[len(sample) // 2]
        value[everywhere] = matrix.ravel()
    # Powers of two, so that nothing is rounded: each feature by its mean exponent, each row by its largest.
    fraction, exponent = np.frexp(value)
    present = fraction != 0
    typical = np.bincount(feature, exponent) / np.maximum(np.bincount(feature, present), 1)
    exponent -= np.rint(typical).astype(np.int32)[feature]
    largest = np.full(rows.size, -1000, np.int32)
    np.maximum.at(largest, row[present], exponent[present])
    scaled = np.ldexp(fraction, exponent - largest[row])
    return Rows(rows.indptr, feature, scaled), np.ldexp(1.0, largest.min() - largest)


def _cancellable(raw: Rows, labels: Ints, classes: int, hashed: Flags) -> Longs:
    """The examples that could be in a witness: none has a hashed feature, or one that nothing can cancel."""
    alive, sides = np.ones(len(labels), np.bool_), np.empty(len(hashed), np.int64)
    # What is left after a few rounds is a superset, which is all that the search needs.
    for _ in range(16):
        sides.fill(0)
        if not _peel(raw, labels, columns(classes) == 1, hashed, sides, alive):
            break
    return np.flatnonzero(alive)


@noalloc_kernel
def _peel(raw: Rows, labels: Ints, two: bool, hashed: Flags, sides: Longs, alive: Flags) -> bool:
    """Drop the examples with a feature that pulls only one way among those left. Returns whether any went."""
    opposed, changed = 1 << 40, False
    for i in range(len(labels)):
        side = 2 * labels[i] - 1 if two else labels[i] + 1
        for k in range(np.uint64(raw.indptr[i]), np.uint64(raw.indptr[i + alive[i]])):
            j, signed = np.uint32(raw.indices[k]), side if raw.data[k] > 0 else -side
            if sides[j] != opposed and raw.data[k] != 0 and not hashed[j]:
                sides[j] = signed if sides[j] == 0 or sides[j] == signed else opposed
    for i in range(len(labels)):
        for k in range(np.uint64(raw.indptr[i]), np.uint64(raw.indptr[i + alive[i]])):
            j = np.uint32(raw.indices[k])
            if hashed[j] or (sides[j] != opposed and raw.data[k] != 0):
                alive[i], changed = False, True
    return changed
