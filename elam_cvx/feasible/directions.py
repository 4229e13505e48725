"""Linear constraints as a set of directions, for mixed-integer programmes.

AUC and the number of models do not depend on the size of w. So such a programme searches x whose
sizes sum to 1, with ``w = unit * x / shrink``, which keeps its numbers near 1 whatever C is.
"""

from __future__ import annotations

from dataclasses import dataclass
from time import perf_counter

import cvxpy as cp
import numpy as np
from scipy import sparse

from elam_cvx.feasible.highs import run_highs
from elam_cvx.feasible.region import Region

_CHECK_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Directions:
    x: cp.Expression
    parts: list[cp.Variable]  # above 0 and, if weights may be negative, below it
    constraints: list[cp.Constraint]

    @classmethod
    def of(cls, region: Region, unit: np.ndarray) -> Directions:
        """Return the region's directions in ``unit``, which matters only up to a common factor."""
        unit, box = unit * (region.unit / unit).max(), region.box
        allowed = [box.upper > 0, box.lower < 0][: 1 + box.is_signed]
        parts, shrink = (
            [cp.Variable(len(unit), nonneg=True) for _ in allowed],
            cp.Variable(nonneg=True),
        )
        x = parts[0] - parts[1] if box.is_signed else parts[0]
        constraints = [cp.sum(sum(parts)) == 1]
        constraints += [part <= signs for part, signs in zip(parts, allowed, strict=True)]
        if region.constrained or box.origin.any():
            lower, upper = np.clip([box.lower / unit, box.upper / unit], -1e12, 1e12)
            constraints += [x <= shrink * upper] + [x >= shrink * lower] * bool(lower.any())
        if region.constrained:
            program = region.constraint_program
            extra, equal = len(program.c) - x.size, program.n_equalities
            A = program.A @ sparse.diags_array(np.r_[unit, np.full(extra, unit.max())])
            # HiGHS's tolerances are absolute, and it refuses entries over 1e15.
            size = np.maximum(abs(A).max(axis=1).toarray().ravel(), np.abs(program.b) / 1e12)
            size[size == 0] = 1.0
            stacked = cp.hstack([x, cp.Variable(extra)]) if extra else x
            slack = shrink * (program.b / size) - (sparse.diags_array(1 / size) @ A) @ stacked
            constraints += [slack[equal:] >= 0]
            constraints += [slack[:equal] == 0] if equal else []
        return cls(x, parts, constraints)

    def at_most(self, max_models: int | None) -> tuple[cp.Variable, list[cp.Constraint]]:
        """Return a variable that marks unused models, and the constraints with that limit added."""
        n = self.x.size
        unused = cp.Variable(n, boolean=True)
        limits = [sum(self.parts) <= 1 - unused, cp.sum(unused) >= n - (max_models or n)]
        if len(self.parts) > 1:  # or the parts could cancel to x = 0
            rises = cp.Variable(n, boolean=True)
            limits += [self.parts[0] <= rises, self.parts[1] <= 1 - rises]
        return unused, [*self.constraints, *limits]


def allows_so_few(region: Region, max_models: int) -> bool:
    """Return False only if HiGHS soon proves that no blend of ``max_models`` models is feasible."""
    _, constraints = Directions.of(region, np.ones(len(region.box))).at_most(max_models)
    problem = cp.Problem(cp.Minimize(0), constraints)
    return not (
        run_highs(problem, perf_counter() + _CHECK_SECONDS) and problem.status == cp.INFEASIBLE
    )
