"""Proofs that no point meets the constraints. They hold on the true bounds, however far."""

from __future__ import annotations

from fractions import Fraction

import numpy as np
from scipy import sparse

from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram
from elam_cvx.feasible.propagation import propagate

_NEGLIGIBLE = 1e-7  # a multiplier, as a share of the largest: what a solver leaves for 0
_DENOMINATOR = 1_000  # of the ratios that contradictory rows are taken to have
_MOST_EXACT_ENTRIES = 100_000


def is_infeasible(program: ConeProgram, box: Box, at: np.ndarray, z: np.ndarray) -> bool:
    """Tell whether the rows' own ranges, or the multipliers ``z``, prove that nothing is feasible.

    By Farkas's lemma they do if ``z'(Ax - b)``, which is at most 0 wherever x is feasible, is above
    0 on the whole box. ``at`` is any point near the box.
    """
    ranges = propagate(program, box)
    if (ranges.lower > ranges.upper).any():
        return True
    if not np.isfinite(z).all() or not z.any():
        return False
    # A stray multiplier leaves a slope, which falls without end toward an open bound.
    np.maximum.at(sizes := np.zeros(len(z)), program.cone_of_row, np.abs(z) * _row_sizes(program))
    cleaned = z * (sizes[program.cone_of_row] > _NEGLIGIBLE * sizes.max())
    whole = program.without_objective.as_weights()
    for multipliers in (z, cleaned):
        proof = whole.minorant(at, multipliers, np.zeros(0))
        if proof.level + ranges.least(at, proof.slope, proof.error, None).sum() > 0:
            return True
    return _is_exactly_infeasible(program, ranges, cleaned[: program.n_linear])


def _row_sizes(program: ConeProgram) -> np.ndarray:
    return np.maximum(abs(program.A).max(axis=1).toarray().ravel(), np.abs(program.b))


def _is_exactly_infeasible(program: ConeProgram, ranges: Box, z: np.ndarray) -> bool:
    """Repeat the test in rationals, where the slopes of rows such as x <= 0 and x >= 1 cancel."""
    used = np.flatnonzero(z)
    A = sparse.csr_array(program.A)[used].tocoo()
    if not 0 < A.nnz <= _MOST_EXACT_ENTRIES:
        return False
    ratios = [Fraction(v).limit_denominator(_DENOMINATOR) for v in z[used] / np.abs(z).max()]
    if any(r < 0 for r, k in zip(ratios, used, strict=True) if k >= program.n_equalities):
        return False
    slopes = [Fraction(0)] * len(ranges)
    for row, column, value in zip(A.row, A.col, A.data, strict=True):
        slopes[column] += ratios[row] * Fraction(value)
    least = -sum(r * Fraction(b) for r, b in zip(ratios, program.b[used], strict=True))
    for slope, low, high in zip(slopes, ranges.lower, ranges.upper, strict=True):
        if slope and not np.isfinite(end := low if slope > 0 else high):
            return False
        least += slope and slope * Fraction(end)
    return bool(least > 0)
