"""The record of one solve: the best point so far, and the rule for when to stop."""

from __future__ import annotations

import math
from dataclasses import replace
from time import perf_counter

import numpy as np

from elam_cvx.feasible.cone_program import Minorant
from elam_cvx.feasible.plane import Plane
from elam_cvx.feasible.region import FEASIBLE
from elam_cvx.objective.base import Point
from elam_cvx.solution import Iterate
from elam_cvx.solve.bounds.best import BestBound
from elam_cvx.solve.job import Ending, Job, Outcome

_PROGRESS = 0.8  # a bound makes progress if it leaves less than this share of the earlier slack
_CREEP = 1e-6  # a relative gain that is no progress, for a loss that is neither convex nor smooth
_MOSTLY_ROUNDING = 20.0  # rounding is blamed for a gap of which it explains one part in this many
_SNAP_DISTANCES = (1e-4, 1e-6, 1e-8)  # in blended score
_POOR_START = 1e6  # a user's start is passed over if its risk is so much above that at 0


def shortfall(job: Job, point: Point, objective: float, proof: Outcome) -> float:
    """Return by how much feasible weights beat a bound that should hold for them, or else 0.

    Rounding explains a little. So does a violation within the tolerance, at its multiplier's price.
    """
    region, minorant, bound = job.region, proof.proof.minorant, proof.lower_bound
    if not job.risk.convex or objective + point.value_error >= bound:
        return 0.0
    weight_scale = region.weight_scale(point.w)
    prices = np.abs(point.gradient) + np.abs(proof.point.gradient)
    if minorant is not None:
        prices = prices + minorant.sensitivity
    # Weights that are small enough not to count against max_models.
    spare = np.abs(point.w) * (np.abs(point.w) <= FEASIBLE * weight_scale)
    allowed = 2 * prices @ ((region.excess(point.w) + region.excess_error) * weight_scale + spare)
    allowed += point.value_error + region.accuracy * max(1.0, abs(objective))
    return bound - objective if bound - objective > allowed else 0.0


def cross_checked(job: Job, outcome: Outcome, proof: Outcome | None = None) -> Outcome:
    """Return the outcome, with no bound if its weights contradict its own or that of ``proof``."""
    below = shortfall(job, outcome.point, outcome.objective, proof or outcome)
    return replace(outcome, bound=outcome.proof.withdrawn(below)) if below else outcome


class Ledger:
    """The ledger keeps the best weights, hands planes to ``bounds``, and says when to stop."""

    def __init__(self, job: Job, solver: str, max_iter: int, patience: int) -> None:
        self.job, self._solver, self._patience = job, solver, patience
        self._max_iter = max_iter if job.max_iter is None else job.max_iter
        self._began = perf_counter()
        self._trace: list[Iterate] = []
        self.n_iter = 0
        self.objective = math.inf
        self.best: Point
        self.bounds = BestBound(job)
        self._marks, self._progress_at = (math.inf, math.inf), 0
        self._level = (math.inf, 0)  # the objective when it last fell, and the iteration

    def noise(self, point: Point) -> float:
        """Return the distance within which two objectives cannot be told apart."""
        return 2 * point.noise + self.job.region.accuracy

    def visit(self, point: Point, objective: float) -> None:
        """Note a feasible iterate."""
        self._note(point.w, objective)
        # Among equals the latest is the most accurate, unless a tilt is leading it away.
        leeway = self.noise(point) if len(self._trace) == 1 else self.noise(self.best)
        if len(self._trace) > 1 and self.bounds.has_far_ends and objective < math.inf:
            # Far out, where columns cancel, a gain may be nothing but rounding.
            blur = point.value_error - self.best.value_error - self.job.tol / 10
            if objective + blur > self.objective + leeway:
                return
        if objective <= self.objective + (-leeway if self.bounds.tilt_cost else leeway):
            self.best, self.objective = point, objective

    def _note(self, w: np.ndarray, objective: float) -> None:
        seconds, passes = perf_counter() - self._began, self.job.work.passes
        self._trace.append(Iterate(seconds, w, objective, self.n_iter, passes))

    def tangent(self, point: Point, minorant: Minorant | None) -> None:
        """Take the bound from the tangent at ``point``, which need not be feasible."""
        self.plane(Plane.tangent(point), minorant, point)

    def plane(self, plane: Plane, minorant: Minorant | None, point: Point | None = None) -> None:
        """Take the bound from any plane under the risk, which may be the tangent at ``point``."""
        cost = self.bounds.tilt_cost
        self.bounds.add(plane, minorant, self.best, self.objective, point)
        self._progress_at = self._progress_at if self.bounds.tilt_cost == cost else self.n_iter

    def tilt_further(self) -> bool:
        """Go on with a greater tilt. Return False if that cannot improve the bound."""
        if tilted := self.bounds.tilt_further(self.best, self.objective):
            self._progress_at = self.n_iter
        return tilted

    @property
    def gap(self) -> float:
        return self.bounds.gap(self.best, self.objective)

    def ending(self) -> Ending | None:
        """Return the reason to stop now, or None to go on."""
        job = self.job
        # Tiny scores make any weights "optimal"; one step still picks the right ones.
        started = self.n_iter > 0 or job.start is not None
        if started and (
            self.gap <= job.allowed(self.objective) or self.bounds.record.value >= job.cutoff
        ):
            return Ending.CONVERGED
        if self.bounds.is_unconfined:
            return Ending.UNCONFINED
        if self.n_iter >= self._max_iter:
            return Ending.ITERATIONS
        if spent := job.spent():
            return spent
        objective, slack = self._marks
        if self.objective < self._level[0] - job.tol / 10:
            self._level = (self.objective, self.n_iter)
        elif (idle := self.n_iter - self._level[1]) > 1 and idle.bit_count() == 1:
            self.bounds.refit_multipliers(self.best, self.objective)
            if self.gap <= job.allowed(self.objective):
                return Ending.CONVERGED
        if job.risk.convex or job.risk.smooth:
            progress = (
                self.objective < objective - 10 * self.noise(self.best)
                or self.bounds.slack < _PROGRESS * slack
            )
        else:  # between kinks, slopes say nothing and the objective creeps for ever
            progress = self.objective < objective - _CREEP * abs(self.objective)
        if progress:
            self._marks = (self.objective, min(slack, self.bounds.slack))
            self._progress_at = self.n_iter
        stalled = self.n_iter - self._progress_at >= self._patience
        return Ending.STALLED if stalled and not self.tilt_further() else None

    def close(self, ending: Ending, inexact: bool = False) -> Outcome:
        """Return the outcome of the solve, after snapping the weights and auditing the loss.

        ``inexact`` says that an interior-point solver made the steps even on a plain box.
        """
        job = self.job
        if inexact or not job.region.separable:
            self._snap()
        if self.gap <= job.allowed(self.objective):
            ending = Ending.CONVERGED
        elif ending is Ending.STALLED and (spent := job.spent()):
            ending = spent
        elif ending is Ending.STALLED and self.bounds.has_open_end():
            ending = Ending.UNCONFINED
        elif (
            ending is Ending.STALLED
            and self.bounds.rounding_floor(self.best) > self.gap / _MOSTLY_ROUNDING
        ):
            ending = Ending.ROUNDING
        seconds = perf_counter() - self._began
        self._trace[-1] = replace(self._trace[-1], iteration=self.n_iter, passes=job.work.passes)
        bound = self.bounds.record
        witnesses = () if bound.plane is None else bound.plane.witnesses
        job.risk.audit([*witnesses, self.best.w], job.region.box.radius)
        outcome = Outcome(
            self.best,
            self.objective,
            bound,
            ending,
            self._solver,
            self.n_iter,
            seconds,
            tuple(self._trace),
        )
        return cross_checked(job, outcome)

    def _snap(self) -> None:
        allowed = max(self.job.tol, self.gap) - self.gap if math.isfinite(self.gap) else 0.0
        snapped = snap(self.job, self.best, self.objective + allowed / 2)
        if snapped is not None:
            self.best, self.objective = snapped
            self._note(self.best.w, self.objective)


def snap(job: Job, point: Point, ceiling: float) -> tuple[Point, float] | None:
    """Move an interior-point solver's near-zeros and near-bounds there, if that costs nothing.

    Normalising would otherwise turn a useless 1e-9 into the whole blend.
    """
    w, region, box = point.w, job.region, job.region.box
    effect = np.maximum(job.risk.columns.size, 1.0)
    for distance in _SNAP_DISTANCES:
        tiny = distance * min(1.0, box.radius.max()) / effect
        snapped = np.where(np.abs(w - box.origin) < tiny, box.origin, w)
        snapped = np.where(w > box.upper - tiny, box.upper, snapped)
        snapped = np.where(w < box.lower + tiny, box.lower, snapped)
        if np.array_equal(snapped, w):
            break
        if region.is_feasible(snapped, tolerance=2 * region.resolution):
            candidate = job.risk.at(snapped)
            objective = candidate.value + region.penalty(snapped)
            if objective <= ceiling:
                return candidate, objective
    return None


def first_point(job: Job, guess: np.ndarray | None) -> tuple[Point, float]:
    """Return the start and its objective.

    The start is the user's, or else ``guess``. If that is missing or poor, it is the projection of
    0.
    """
    region, risk = job.region, job.risk
    given = guess if job.start is None else job.start
    if given is not None:
        point = risk.at(region.project(given))
        allowed = risk.at_zero if job.start is None else risk.at_zero + _POOR_START
        if point.value <= allowed:
            return point, point.value + region.penalty(point.w)
    point = risk.at(region.project(np.zeros(len(region.box))))
    if not math.isfinite(point.value):
        raise ValueError(
            f"The {risk.name} loss overflows at the smallest weights that the constraints "
            "allow. Rescale the scores, or use the logistic loss."
        )
    return point, point.value + region.penalty(point.w)
