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
from elam_cvx.solve.bounds.ranges import derive_ranges
from elam_cvx.solve.bounds.record import plane_bound

_SPARE_BUDGET = 1e-3  # of the objective's size: so that later points seldom need new ranges

# From the arguments' radius to the program with tangents that hold within it.
WithCuts = Callable[[np.ndarray], ConeProgram]


class Relaxation:
    """The best bound so far, for a program whose first ``n_arguments`` variables enter the risks.

    ``box`` holds the program's first variables, and ``searched`` is the finite part of it that a
    solver looks in.

    Attributes
    ----------
    value : float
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
        self.value, self._budget = -math.inf, -math.inf
        self.ranges: Box | None = None

    @property
    def open_columns(self) -> np.ndarray:
        """The variables that no range was derived for."""
        return (
            np.zeros(0, int) if self.ranges is None else np.flatnonzero(np.isinf(self.ranges.width))
        )

    def improve(
        self, with_cuts: WithCuts, x: np.ndarray, objective: float, deadline: float
    ) -> bool:
        """Use the tangents near ``x``, whose objective is given. Tell whether the bound rose."""
        if not objective <= self._budget:
            self._budget = objective + _SPARE_BUDGET * abs(objective) + math.ulp(1.0)
            self.ranges = derive_ranges(
                self._program, self._box, self._searched, self._unit, self._budget, deadline
            )
        assert self.ranges is not None
        if not np.isfinite(radius := self.ranges.radius[self._arguments]).all():
            return False
        program = with_cuts(radius)
        ranges = propagate(program, self.ranges, self._budget)
        bound = self._budget  # which points outside the ranges exceed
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
            whole = program.as_weights().minorant(step.minorant.x, step.minorant.z, np.zeros(0))
            bound = min(bound, plane_bound(Plane.flat(whole.at, 0.0), whole, ranges))
        gained, self.value = bound > self.value, max(bound, self.value)
        return gained

    def refute(self, with_cuts: WithCuts, x: np.ndarray, deadline: float) -> None:
        """Raise `InfeasibleError` if the tangents prove that nothing is feasible."""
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
