"""A cone program in which some variables stand for pair risks: ``t_k >= F_k(M_k z + c_k)``.

The steps come from `sqp`, and the lower bound from `bounds.relaxation`. This module says when to
try that bound, and when to stop. If far ends hold the bound back, it is taken on a box near the
point, each of whose faces gets a rough search of its own (`bounds.enclosure`).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram, Minorant
from elam_cvx.feasible.modelled_region import ModelledRegion
from elam_cvx.solve.bounds.enclosure import enclosing_box
from elam_cvx.solve.bounds.ranges import level_above
from elam_cvx.solve.bounds.relaxation import Relaxation, WithCuts
from elam_cvx.solve.job import Budget, Ending
from elam_cvx.solve.placed import PlacedRisk
from elam_cvx.solve.sqp import MARGIN, Centre, Descent, Layout, with_cuts

VIOLATION = 1e-9  # of a risk in a constraint, relative to its value
_VIOLATION_NOISE = 1e-13  # the absolute violation that is always allowed
_PATIENCE, _PATIENCE_WITH_KINKS = 8, 68  # steps without progress; for kinks, one more a variable
_STUCK = 3  # steps without progress, after which far ends are taken to be what holds the bound back
_MOST_STEPS, _MOST_ON_A_FACE = 2_000, 60
_GRACE = 4  # steps' worth of time that the last bound may take, beyond the time limit
_PROGRESS = 0.9  # a gap is progress if it is under this share of the least so far

Ceiling = Callable[[Minorant], float]


class Approximation(NamedTuple):
    """How a search ended. ``open_variable`` names one that nothing was shown to confine."""

    lower_bound: float
    ending: Ending
    n_iter: int = 0
    open_variable: str = ""


class Search:
    """A search solves one cone program with risks.

    ``limited`` marks the risks that are in a constraint. ``ceiling`` bounds the true objective at
    a minorant's point. ``within`` bounds z further.
    """

    def __init__(
        self,
        program: ConeProgram,
        risks: Sequence[PlacedRisk],
        limited: np.ndarray,
        budget: Budget,
        ceiling: Ceiling,
        within: Box | None = None,
    ) -> None:
        self._program, self._risks, self._limited = program, risks, limited
        self._budget, self._ceiling = budget, ceiling
        self._layout = layout = Layout(program, risks, within)
        whole, searched = map(layout.without_slack, (layout.whole, layout.searched))
        self._proof = Relaxation(program, whole, searched, layout.unit, layout.z.stop)
        self._witnesses: list[list[np.ndarray]] = [[] for _ in risks]
        self._may_enclose = within is None

    @property
    def open_columns(self) -> np.ndarray:
        return self._proof.open_columns

    def run(self, start: np.ndarray | None) -> tuple[Approximation, Minorant | None]:
        """Search from the feasible point nearest to ``start``, which is a value of z.

        The best point is returned too, unless time ran out before there was one.
        """
        deadline, layout = self._budget.deadline, self._layout
        try:
            descent = Descent(self._program, self._risks, layout, start, deadline)
        except SolverError:
            if perf_counter() < deadline:
                raise
            return Approximation(-math.inf, Ending.TIME), None
        ending, n_iter = self._descend(descent)
        if ending is not Ending.CONVERGED:  # a stop for time gets its bound too, a little late
            self._prove(descent, max(deadline, perf_counter() + _GRACE * descent.pace))
        if ending is Ending.STALLED and len(self.open_columns):
            ending = Ending.UNCONFINED
        radius = np.minimum(layout.stated, layout.searched.radius[layout.z])
        points = descent.centre.points
        for each, point, witnesses in zip(self._risks, points, self._witnesses, strict=True):
            each.risk.audit([*witnesses, point.w], each.radius(radius))
        return Approximation(self._proof.value, ending, n_iter), descent.solution

    def _descend(self, descent: Descent) -> tuple[Ending, int]:
        """Take steps until there is a reason to stop. Return it, and the number of steps."""
        n_iter, progress_at, least_gap = 0, 0, math.inf
        patience = _PATIENCE if descent.is_smooth else _PATIENCE_WITH_KINKS + self._layout.z.stop
        while not (ending := self._spent(n_iter)):
            n_iter += 1
            try:
                trial = descent.advance()
            except SolverError:
                return self._spent(0) or Ending.STALLED, n_iter
            tol = self._tolerance(trial.merit)
            if descent.is_at_price:
                self._check_feasible(descent.centre)
                descent.raise_price()
            elif trial.promised < 10 * tol + trial.noise:
                self._prove(descent, self._budget.deadline)
                is_stuck = n_iter - progress_at > _STUCK or trial.promised < tol / 100
                if self._may_enclose and is_stuck and self._enclose(descent):
                    self._may_enclose, progress_at = False, n_iter
            gap = self._gap(descent)
            if gap < _PROGRESS * least_gap or trial.gained > 100 * (tol + trial.noise):
                least_gap, progress_at = min(gap, least_gap), n_iter
            if self._is_done(descent, tol):
                return Ending.CONVERGED, n_iter
            if self._layout.runs_off(descent.centre.x):
                return Ending.UNCONFINED, n_iter
            if n_iter - progress_at > patience:
                return Ending.STALLED, n_iter
            descent.adapt(trial, tol, gap)
        return ending, n_iter

    def _tolerance(self, merit: float) -> float:
        return self._budget.allowed(merit)

    def _gap(self, descent: Descent) -> float:
        return descent.centre.merit(descent.multipliers) - self._proof.value

    def _is_done(self, descent: Descent, tol: float) -> bool:
        is_close = self._gap(descent) <= tol and self._is_feasible(descent, tol)
        return is_close and self._ceiling(descent.solution) - self._proof.value <= tol

    def _spent(self, n_iter: int) -> Ending | None:
        max_iter = self._budget.max_iter
        if n_iter >= (_MOST_STEPS if max_iter is None else max_iter):
            return Ending.ITERATIONS
        return Ending.TIME if perf_counter() >= self._budget.deadline else None

    def _is_feasible(self, descent: Descent, tol: float) -> bool:
        """Tell whether each capped risk's excess is negligible, for itself and the objective."""
        centre, layout = descent.centre, self._layout
        allowed = np.minimum(VIOLATION * np.abs(centre.x[layout.t]), tol / descent.multipliers)
        holds = centre.violations <= allowed + _VIOLATION_NOISE
        return centre.solved and bool(holds[self._limited[layout.owner]].all())

    def _enclose(self, descent: Descent) -> bool:
        """Try the bound on a box near the centre. Return False if it is needless or too early."""
        layout, tol = self._layout, self._tolerance(descent.centre.merit(descent.multipliers))
        if self._gap(descent) <= tol or not self._is_feasible(descent, tol):
            return False
        if (reached := self._ceiling(descent.solution)) == math.inf:
            return False
        z, level = descent.centre.x[layout.z], level_above(reached, ModelledRegion.accuracy)

        def bound_on(_: Box, face: Box) -> float:
            return _FaceSearch(self, face, level).run(z)[0].lower_bound

        ranges = self._proof.ranges
        assert ranges is not None
        given = Box(np.minimum(ranges.lower[layout.z], z), np.maximum(ranges.upper[layout.z], z))
        if box := enclosing_box(given, z, layout.unit[layout.z], level, bound_on):
            enclosed = layout.without_slack(layout.whole).starting_with(box)
            self._proof.enclose(enclosed, min(reached, self._proof.budget))
            self._prove(descent, self._budget.deadline)
        return True

    def _relaxed(self, centre: Centre, witnesses: list[Any]) -> WithCuts:
        """Return the function from z's radius to the program with cuts that hold within it."""

        def within(radius: np.ndarray) -> ConeProgram:
            found = [r.proven(p, radius) for r, p in zip(self._risks, centre.points, strict=True)]
            witnesses[:] = [points for _, points in found]
            return with_cuts(self._program, [cuts for cuts, _ in found])

        return within

    def _prove(self, descent: Descent, deadline: float) -> None:
        centre, witnesses = descent.centre, list(self._witnesses)
        objective = centre.merit(MARGIN * descent.multipliers)
        if self._proof.improve(self._relaxed(centre, witnesses), centre.x, objective, deadline):
            self._witnesses = witnesses

    def _check_feasible(self, centre: Centre) -> None:
        if not self._limited.any():
            return
        x = centre.x.copy()
        x[self._layout.t] += centre.violations
        try:
            self._proof.refute(self._relaxed(centre, []), x, self._budget.deadline)
        except InfeasibleError as error:
            raise InfeasibleError(
                "The constraints on the pair risks contradict each other or the other constraints: "
                "no point meets them all. Raise a risk's cap, or widen the bounds on its argument."
            ) from error


class _FaceSearch(Search):
    """A rough search of one face, which ends once it knows on which side of ``level`` that lies."""

    def __init__(self, whole: Search, face: Box, level: float) -> None:
        risks = [risk.fresh() for risk in whole._risks]
        budget = whole._budget._replace(max_iter=_MOST_ON_A_FACE)
        super().__init__(whole._program, risks, whole._limited, budget, whole._ceiling, face)
        self._level = level

    def _tolerance(self, merit: float) -> float:
        return max(super()._tolerance(merit), (merit - self._level) / 10)

    def _is_done(self, descent: Descent, tol: float) -> bool:
        centre = descent.centre
        is_below = centre.solved and centre.merit(descent.weights) < self._level
        return is_below or self._proof.value >= self._level
