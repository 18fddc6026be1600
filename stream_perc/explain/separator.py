"""The widest separator w*, from the quadratic programme: the least ‖w‖² such that w·z ≥ 1 for every z."""

from typing import Any, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.constraints import Combination, Constraints, weakest
from stream_perc.certificate.hull import Effort, Nearest, measured, nearest
from stream_perc.certificate.witness import named_witness, search
from stream_perc.core.arrays import Floats, Longs, Rows
from stream_perc.explain.sample import FileSample

TOLERANCE = 5e-7
"""A margin is exact when a point of the hull and a separator agree on it to twice this."""
_FIRST_SEARCH = Effort(1e-9, 2_000_000_000, 3000)
_SOLVER_WORK = 2e9
_ROUNDS, _ADDED = 12, 200


class Separation(NamedTuple):
    """A separator, a witness, or neither if the search was cut short."""

    direction: Floats | None = None
    """A unit vector."""
    margin: float | None = None
    """The direction's own margin, so never above γ."""
    ceiling: float | None = None
    """Never below γ."""
    exact: bool = False
    support: Longs | None = None
    """The examples that hold the separator in place, the weightiest first."""
    witness: tuple[dict[str, Any], ...] = ()


def matrix(rows: Rows, width: int) -> Any:
    return sparse.csr_array((rows.data, rows.indices, rows.indptr), (rows.size, width))


def separate(sample: FileSample, certificate: dict[str, Any]) -> Separation:
    """`certificate` is the report on the whole file, whose witness settles the matter."""
    if witness := certificate["witness"] or certificate["last_witness"]:
        return Separation(witness=tuple(witness))
    examples = sample.examples
    found = nearest(examples, Combination.none(), _FIRST_SEARCH)
    if not found.at_origin:
        found = _solved(examples, found)
    if not found.separates:
        return Separation(witness=_witness(sample, np.unique(found.support.example)))
    weight = np.bincount(found.support.example, found.support.weight)
    support = np.argsort(-weight, kind="stable")[: np.count_nonzero(weight > 1e-6 * weight.max())]
    margin = float(sample.leads(found.direction).min())
    exact = found.distance - margin <= 2 * TOLERANCE * margin
    return Separation(found.direction, margin, found.distance, exact, support)


def _solved(examples: Constraints, start: Nearest) -> Nearest:
    """Solve on the constraints that the first search found tight, adding those that the answer breaks.

    If the solver cannot finish within its work or its precision, the first search's answer stands.
    """
    found, spent = start, 0.0
    pairs = np.unique(start.support.example * examples.classes + start.support.rival)
    for _ in range(_ROUNDS):
        leads, rival = weakest(found.direction, examples.rows, examples.labels)
        worst = np.argsort(leads, kind="stable")[:_ADDED]
        pairs = np.union1d(pairs, worst * examples.classes + rival[worst])
        example, against = np.divmod(pairs, examples.classes)
        terms = Combination(example, against.astype(np.int32), np.zeros(0))
        constraints = _vectors(examples, terms)
        used = np.unique(constraints.indices)
        spent += len(pairs) * min(len(pairs), len(used)) ** 2
        if spent > _SOLVER_WORK:
            break
        # Dividing by the margin so far gives w a length near 1, which suits the solver.
        solution, multipliers = _programme(constraints[:, used] / start.distance)
        if not (np.isfinite(solution).all() and np.isfinite(multipliers).all() and multipliers.max() > 0):
            break
        weights = examples.zeros()
        weights.flat[used] = solution
        found = measured(examples, terms._replace(weight=multipliers).convex(), weights, TOLERANCE, 0)
        if found.exact or found.at_origin:
            return found
    return start


def _programme(constraints: Any) -> tuple[Floats, Floats]:
    """w, and the multiplier of each constraint."""
    count, width = constraints.shape
    options = clarabel.DefaultSettings()
    options.verbose, options.max_iter, options.max_threads = False, 50, 1
    options.tol_gap_abs = options.tol_gap_rel = options.tol_feas = 1e-12
    objective = sparse.identity(width, format="csc"), np.zeros(width)
    limits = sparse.csc_matrix(-constraints), np.full(count, -1.0), [clarabel.NonnegativeConeT(count)]
    solution = clarabel.DefaultSolver(*objective, *limits, options).solve()
    return np.array(solution.x), np.array(solution.z)


def _vectors(examples: Constraints, terms: Combination) -> Any:
    """The terms' vectors z as rows, laid out like a flattened matrix of weights."""
    x = matrix(examples.rows, len(examples.features))[terms.example].tocoo()
    label, rival = examples.labels[terms.example][x.row], terms.rival[x.row]
    if examples.classes == 2:
        return sparse.csr_array((x.data * (label - rival), (x.row, x.col)), x.shape)
    first = x.col.astype(np.int64) * examples.classes
    places = np.tile(x.row, 2), np.concatenate([first + label, first + rival])
    return sparse.csr_array(
        (np.concatenate([x.data, -x.data]), places), (terms.size, x.shape[1] * examples.classes)
    )


def _witness(sample: FileSample, suspects: Longs) -> tuple[dict[str, Any], ...]:
    cases = Cases.of(sample.raw, sample.scaled, sample.shrink)
    witness = search(cases, suspects, sample.raw.kinds, _FIRST_SEARCH.work).witness
    return tuple(named_witness(witness, sample.model.classes.names))
