"""The best bound so far in one solve, and the tilt that helps it past a far end of the box."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from elam_cvx.errors import SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import Minorant
from elam_cvx.feasible.cone_step import Model, minimise
from elam_cvx.feasible.plane import Plane
from elam_cvx.feasible.region import FAR
from elam_cvx.objective.base import Point
from elam_cvx.solve.bounds.growth import growth_bound, has_growth
from elam_cvx.solve.bounds.ranges import below_level, level_above
from elam_cvx.solve.bounds.record import Bound, bound_from, plane_bound, tilt_away
from elam_cvx.solve.job import Job

_NEAR = 10.0  # a distance to a bound, in units or in multiples of the weight
_TILT_GROWTH = 10.0  # from one tilt's cost to the next
_DEAREST_TILT = 1e4  # as a multiple of tol
_GROWTH_TOL = 1e-8  # the bound from growth needs a nearly exact optimum, however loose tol is
_NEGLIGIBLE = 0.1  # of tol: what the auxiliary variables' ranges may cost unheeded
_UNSURE = 100.0  # a slope within so many of its errors of 0 may have either sign


class BestBound:
    """This class takes planes as a solver finds them, and keeps the record of the best.

    For a non-convex loss the record is the latest tangent's, which measures only stationarity.

    Attributes
    ----------
    record : Bound
    slack : float
        The gap that the latest plane leaves. Without a finite bound, it is the gap nearby.
    tilt : ndarray or 0
        Solvers subtract this from the gradient. A tangent from a little beyond the optimum rises
        toward a far end for certain, and so the distance to that end drops out.
    tilt_cost : float
        What the tilt gives up of the bound.
    has_far_ends : bool
    is_unconfined : bool
        Whether the weights are optimal nearby, but a variable has an open end that no tilt serves.
    """

    def __init__(self, job: Job) -> None:
        self._job, region = job, job.region
        self._latest: Plane | None = None
        self.record = Bound(job.risk.minimum if region.separable else -math.inf)
        self.slack = math.inf
        self.tilt: np.ndarray | float = 0.0
        self._auxiliary_tilt: np.ndarray | float = 0.0
        self.tilt_cost = 0.0
        self.has_far_ends = job.risk.convex and (region.covered.width > FAR * region.unit).any()
        self.is_unconfined = False
        # A tilt is cheaper, and serves wherever each weight has a near end.
        both_far = np.minimum(-region.covered.lower, region.covered.upper) > FAR * region.unit
        self._grows = region.plain and both_far.any() and has_growth(job.risk, region.covered)
        self._growth_tried_at = math.inf  # the gap nearby
        # The program with the auxiliary ranges of the points whose objective is under the level.
        self._ranged, self._level = region.program, math.inf
        self._minorant: Minorant | None = None  # the latest, over those ranges

    @property
    def _range_cost(self) -> float:
        """Return what the auxiliary variables' ranges take off the latest bound."""
        return 0.0 if self._minorant is None else max(0.0, self._minorant.range_cost)

    def add(
        self,
        plane: Plane,
        minorant: Minorant | None,
        best: Point,
        objective: float,
        point: Point | None = None,
    ) -> None:
        """Take the bound from a plane, which may be the tangent at ``point``.

        ``best`` and ``objective`` are the best weights so far.
        """
        region, risk, tol = self._job.region, self._job.risk, self._job.allowed(objective)
        minorant = region.minorant or minorant
        if minorant is None and not region.plain:
            return
        if minorant is not None and not region.separable:
            minorant = self._minorant = self._on_best_ranges(minorant, plane, best, objective)
        minimum = risk.minimum if risk.convex else -math.inf
        self._latest = plane
        bound = bound_from(plane, minorant, region.covered, region.unit, minimum)
        self.slack, is_open = objective - bound.value, bound.value == -math.inf
        if self.has_far_ends or is_open or self._range_cost > _NEGLIGIBLE * tol:
            nearby = objective - self._nearby_bound(plane, minorant)
            is_due = nearby <= min(tol, self._growth_tried_at / 10) and tol < self.slack
            if self._grows and point is not None and is_due:
                self._growth_tried_at = nearby
                if (level := growth_bound(risk, point, region.covered).value) > bound.value:
                    bound, self.slack, is_open = Bound(level, plane), objective - level, False
            if nearby <= tol / 2 < self.slack / 2 and not self.tilt_cost:
                self.tilt_further(best, objective)
            self.slack = nearby if is_open else self.slack
            both_open = np.isinf(region.covered.lower) & np.isinf(region.covered.upper)
            settled = min(tol, _GROWTH_TOL if self._grows else tol) / 100
            is_hopeless = both_open.any() or (
                self._range_cost == math.inf and not np.any(self._auxiliary_tilt)
            )
            self.is_unconfined = bool(is_open and nearby <= settled and is_hopeless)
        if not region.separable and minorant is not None and risk.minimum > -math.inf:
            if not region.penalised and objective <= risk.minimum + tol:
                # The loss's least value is a proof by itself, which multipliers could only spoil.
                minorant, bound = minorant.without_multipliers(), Bound(-math.inf)
            floor = Plane.flat(minorant.at, risk.minimum)
            if (level := plane_bound(floor, minorant, region.covered)) > bound.value:
                bound = Bound(level, floor, minorant)
        if bound.value > self.record.value or not risk.convex:
            self.record = bound.at_most(self._level)

    def _nearby_bound(self, plane: Plane, minorant: Minorant | None) -> float:
        """Return what the bound would be if every variable stayed near its present value."""
        region = self._job.region
        near = region.covered.near(plane.at, _NEAR * np.maximum(region.unit, np.abs(plane.at)))
        return plane_bound(plane, minorant and minorant.nearby(), near)

    def _on_best_ranges(
        self, minorant: Minorant, plane: Plane, best: Point, objective: float
    ) -> Minorant:
        """Return the minorant over the auxiliary ranges that the best objective so far implies.

        They are derived anew only if they are most of the gap, and the objective has fallen.
        """
        job, region = self._job, self._job.region
        if self._level < math.inf:
            minorant = self._ranged.over_ranges(minorant)
        level = level_above(objective + best.value_error, region.accuracy)
        cost, is_stale = minorant.range_cost, level + abs(level) < self._level
        is_due = is_stale and cost > _NEGLIGIBLE * job.allowed(objective)
        if is_due and cost >= objective - self._nearby_bound(plane, minorant):
            narrowed = below_level(job.risk, region, best, level, job.deadline)
            self._ranged, self._level = narrowed.program, level
            minorant = self._ranged.over_ranges(minorant)
        return minorant

    def refit_multipliers(self, best: Point, objective: float) -> None:
        """Find the multipliers that suit the latest plane best, for a bound that lags the weights.

        A step's own are blurred by its curvature, since an interior-point solver finds the
        step only to the root of its tolerance.
        """
        region, plane = self._job.region, self._latest
        if plane is None or region.separable:
            return
        model = self.with_auxiliary_tilt(Model(plane.at, plane.slope - self.tilt, 0 * plane.slope))
        with suppress(SolverError):
            box = region.covered if region.covered.is_finite else region.box
            step = minimise(
                region.program, box, region.unit, model, self._job.deadline, region.covered
            )
            self.add(plane, step.minorant, best, objective)

    def with_auxiliary_tilt(self, model: Model) -> Model:
        """Return a solver's model with the tilt of the variables that it does not see."""
        return replace(model, auxiliary_gradient=-self._auxiliary_tilt)

    def tilt_further(self, best: Point, objective: float) -> bool:
        """Increase the tilt. Return False if that cannot improve the bound."""
        region, tol = self._job.region, self._job.allowed(objective)
        cost, gap = _TILT_GROWTH * self.tilt_cost or tol / 4, self.gap(best, objective)
        is_blamed = self._range_cost >= gap / 2  # the auxiliary variables' ranges
        # For those, a tilt that costs more than tol gives way to an enclosure.
        dearest = tol if is_blamed else _DEAREST_TILT * tol
        if not (self.has_far_ends or is_blamed) or not cost < min(gap / 2, dearest):
            return False
        if self.has_far_ends:
            self.tilt = _tilt(region.box, best.w, region.unit, cost)
        latest, ranges = self._minorant, self._ranged.auxiliary_ranges
        if latest and ranges and self._range_cost > _NEGLIGIBLE * tol:
            x = latest.x[len(best.w) :]
            needed = ranges.holding(np.isin(np.arange(len(x)) + len(best.w), self._ranged.idle), x)
            self._auxiliary_tilt = _tilt(needed, x, latest.auxiliary_unit, cost)
        self.tilt_cost = cost
        return bool(np.any(self.tilt) or np.any(self._auxiliary_tilt))

    def gap(self, best: Point, objective: float) -> float:
        return objective + best.value_error - self.record.value

    def has_open_end(self) -> bool:
        """Tell whether an infinite bound, which no penalty makes up for, may be in the way."""
        region = self._job.region
        if self._range_cost == math.inf:
            return True
        if region.ridge or (region.lasso and self._job.risk.minimum > -math.inf):
            return False
        infinite = np.isinf(region.covered.width)
        return bool((region.program.curvature[: len(infinite)][infinite] <= 0).any())

    def rounding_floor(self, best: Point) -> float:
        """Return the part of the gap that comes from the last digits of slopes near 0."""
        region, box = self._job.region, self._job.region.covered
        if not box.is_finite:
            lasso_alone = region.lasso > 0 and region.ridge == 0
            blur = best.gradient_error.max() / region.lasso if lasso_alone else 0.0
            return 2 * best.value_error + float(blur) * abs(best.value)
        unsure = (np.abs(best.gradient) <= _UNSURE * best.gradient_error) | (best.w > box.lower)
        blur = float(best.gradient_error[unsure] @ box.width[unsure])
        return 2 * best.value_error + blur + self._range_cost


def _tilt(box: Box, x: np.ndarray, unit: np.ndarray, cost: float) -> np.ndarray:
    """Return the tilt at ``x`` that rises toward far ends, at this cost at the near ones."""
    below, above, near = x - box.lower, box.upper - x, _NEAR * np.maximum(unit, np.abs(x))
    tilt = tilt_away(below > near, above > near, 1 / unit)
    return tilt * cost / max(1.0, np.abs(tilt) @ np.minimum(np.minimum(below, above), near))
