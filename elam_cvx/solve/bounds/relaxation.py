"""A bound for a cone program in which some variables lie above risks: put tangents in their place.

A tangent's slope has an error, so it lies under its risk only once it is lowered by that error
times the range of the argument. The ranges are derived first, and then the multipliers of the
relaxed program give a bound over them. If a range stays open, nothing is proven.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram
from elam_cvx.feasible.cone_step import Model, minimise
from elam_cvx.feasible.plane import Plane
from elam_cvx.feasible.propagation import propagate
from elam_cvx.solve.bounds.ranges import derive_ranges, open_ends
from elam_cvx.solve.bounds.record import plane_bound

_SPARE_BUDGET = 1e-3  # of the objective's size: so that later points seldom need new ranges
_STALE = 10.0  # times the objective's size: a budget so far above it gives needlessly wide ranges

# From the arguments' radius to the program with tangents that hold within it.
WithCuts = Callable[[np.ndarray], ConeProgram]


class Relaxation:
    """The best bound so far, for a program whose first ``n_arguments`` variables enter the risks.

    ``box`` holds the program's first variables, and ``searched`` is the finite part of it that a
    solver looks in.

    Attributes
    ----------
    value, budget : float
    ranges : Box or None
        Of all the variables, among points whose objective is within the budget.
    """

    def __init__(
        self,
        program: ConeProgram,
        box: Box,
        searched: Box,
        unit: np.ndarray,
        n_arguments: int,
    ) -> None:
        self._program, self._box, self._searched, self._unit = program, box, searched, unit
        self._arguments = slice(n_arguments)
        self.value, self.budget = -math.inf, -math.inf
        self.ranges: Box | None = None
        self._beyond = math.inf  # a bound on the points that `enclose` has left out

    def enclose(self, box: Box, level: float) -> None:
        """Go on within ``box``, since no point outside it has an objective below ``level``."""
        self._box, self._beyond, self.budget = box, level, -math.inf
        self._searched = self._searched.inside(box)

    @property
    def open_columns(self) -> np.ndarray:
        """Return the positions of the variables that no finite range was derived for."""
        if self.ranges is None:
            return np.zeros(0, int)
        return np.flatnonzero(open_ends(self._program, self.ranges).any(axis=0))

    def improve(
        self, with_cuts: WithCuts, x: np.ndarray, objective: float, deadline: float
    ) -> bool:
        """Use the tangents near ``x``, whose objective is given. Tell whether the bound rose."""
        if not objective <= self.budget < objective + _STALE * max(1.0, abs(objective)):
            self.budget = objective + _SPARE_BUDGET * abs(objective) + math.ulp(1.0)
            self.ranges = derive_ranges(
                self._program, self._box, self._searched, self._unit, self.budget, deadline
            )
        assert self.ranges is not None
        # The ranges alone give a bound, which is all that is needed where a loss reaches its least.
        origin = self.ranges.clip(x)
        self._take(_dual_bound(self._program, origin, 0 * self._program.b, self.ranges))
        if not np.isfinite(radius := self.ranges.radius[self._arguments]).all():
            return False
        program = with_cuts(radius)
        ranges = propagate(program, self.ranges, self.budget)
        bound = self.budget  # which points outside the ranges exceed
        if (ranges.lower <= ranges.upper).all():
            try:
                step = minimise(
                    program,
                    self._searched,
                    self._unit,
                    self._flat(x),
                    deadline,
                    self._box,
                )
            except (InfeasibleError, SolverError):
                return False
            assert step.minorant is not None
            bound = _dual_bound(program, step.minorant.x, step.minorant.z, ranges)
        return self._take(bound)

    def _take(self, bound: float) -> bool:
        bound = min(bound, self.budget, self._beyond)
        gained, self.value = bound > self.value, max(bound, self.value)
        return gained

    def refute(self, with_cuts: WithCuts, x: np.ndarray, deadline: float) -> None:
        """Raise `InfeasibleError` if the tangents prove that nothing is feasible."""
        if self._beyond < math.inf:  # the box is then only a part of what was stated
            return
        program = self._program.without_objective
        ranges = derive_ranges(program, self._box, self._searched, self._unit, math.inf, deadline)
        if not np.isfinite(radius := ranges.radius[self._arguments]).all():
            self.ranges = self.ranges or ranges
            return
        n, program = len(self._box), with_cuts(radius).without_objective
        with suppress(SolverError):
            true_box = Box(ranges.lower[:n], ranges.upper[:n])
            minimise(program, self._searched, self._unit, self._flat(x), deadline, true_box)

    def _flat(self, x: np.ndarray) -> Model:
        return Model(self._searched.clip(x[: len(self._box)]), 0 * self._unit, 0 * self._unit)


def _dual_bound(program: ConeProgram, x: np.ndarray, z: np.ndarray, ranges: Box) -> float:
    """Return the least of the Lagrangian over the ranges.

    A row that only bounds one variable is in the ranges already. Its multiplier would cancel that
    variable's slope, and leave last digits that may point to the far end, so it is tried as 0 too.
    """
    is_bound = np.bincount(program.A.indices, program.A.data != 0, len(z)) == 1
    is_bound[program.n_linear :] = False
    whole = program.as_weights()
    minorants = (whole.minorant(x, each, np.zeros(0)) for each in (z, z * ~is_bound))
    return max(plane_bound(Plane.flat(x, 0.0), minorant, ranges) for minorant in minorants)
