"""Lower bounds on the optimum, and the record of a solve that decides when it is over."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from time import perf_counter

import numpy as np

from elam_cvx.errors import SolverError
from elam_cvx.feasible.cone_program import Minorant
from elam_cvx.feasible.cone_step import Model, minimise
from elam_cvx.feasible.plane import Plane, plane_bound
from elam_cvx.feasible.region import FAR, FEASIBLE
from elam_cvx.objective.base import Point
from elam_cvx.solution import Iterate
from elam_cvx.solve.job import Ending, Job, Outcome

_NEAR = 10.0  # a distance to a bound, in units or in multiples of the weight


def shortfall(job: Job, point: Point, objective: float, proof: Outcome) -> float:
    """By how much feasible weights beat a bound that should hold for them; 0 if all is well.

    Rounding explains a little. So does a violation within the tolerance, at its multiplier's price.
    """
    region, minorant, bound = job.region, proof.minorant, proof.lower_bound
    if bound is None or not job.risk.convex or objective + point.value_error >= bound:
        return 0.0
    yardstick = region.yardstick(point.w)
    prices = np.abs(point.gradient) + np.abs(proof.point.gradient)
    if minorant is not None:
        prices = prices + minorant.sensitivity
    # Weights that are small enough not to count against max_models.
    spare = np.abs(point.w) * (np.abs(point.w) <= FEASIBLE * yardstick)
    allowed = 2 * prices @ ((region.excess(point.w) + region.resolution / 100) * yardstick + spare)
    allowed += point.value_error + region.accuracy * max(1.0, abs(objective))
    return bound - objective if bound - objective > allowed else 0.0


def cross_checked(job: Job, outcome: Outcome, proof: Outcome | None = None) -> Outcome:
    """The outcome, without a bound if its weights contradict its own or that of ``proof``."""
    below = shortfall(job, outcome.point, outcome.objective, proof or outcome)
    return replace(outcome, lower_bound=-math.inf, contradiction=below) if below else outcome


class Ledger:
    """The best weights and the best lower bound so far.

    For a non-convex loss the "bound" is the latest tangent's, which measures only stationarity.

    Attributes
    ----------
    tilt : ndarray or 0
        Solvers subtract this from the gradient. The last digits of a slope, times the distance to
        a far bound, can exceed ``tol``. A tangent from a little beyond the optimum rises toward
        that bound for certain, and so the distance drops out.
    tilt_cost : float
        What the tilt gives up of the bound.
    """

    def __init__(self, job: Job, solver: str, max_iter: int, patience: int) -> None:
        self.job, self._solver, self._patience = job, solver, patience
        self._max_iter = max_iter if job.max_iter is None else job.max_iter
        self._began = perf_counter()
        self._trace: list[Iterate] = []
        self.n_iter = 0
        self.objective = math.inf
        self.best: Point
        self.lower_bound = job.risk.minimum if job.region.separable else -math.inf
        self.minorant: Minorant | None = None
        self._proof: Plane | None = None
        self.slack = math.inf  # the gap that the latest plane leaves
        self._marks, self._progress_at = (math.inf, math.inf), 0
        self._plane: Plane | None = None
        self._level = (math.inf, 0)  # the objective when it last fell, and the iteration
        self.tilt: np.ndarray | float = 0.0
        self.tilt_cost = 0.0
        self._wide = job.risk.convex and (job.region.reach.width > FAR * job.region.unit).any()
        self._unconfined = False

    def noise(self, point: Point) -> float:
        """Objectives closer than this cannot be told apart."""
        return 2 * point.noise + self.job.region.accuracy

    def visit(self, point: Point, objective: float) -> None:
        """Note a feasible iterate."""
        self._note(point.w, objective)
        # Among equals the latest is the most accurate, unless a tilt is leading it away.
        leeway = self.noise(point) if len(self._trace) == 1 else self.noise(self.best)
        if len(self._trace) > 1 and self._wide and objective < math.inf:
            # Far out, where columns cancel, a gain may be nothing but rounding.
            blur = point.value_error - self.best.value_error - self.job.tol / 10
            if objective + blur > self.objective + leeway:
                return
        if objective <= self.objective + (-leeway if self.tilt_cost else leeway):
            self.best, self.objective = point, objective

    def _note(self, w: np.ndarray, objective: float) -> None:
        seconds, passes = perf_counter() - self._began, self.job.work.passes
        self._trace.append(Iterate(seconds, w, objective, self.n_iter, passes))

    def tangent(self, point: Point, minorant: Minorant | None) -> None:
        """Take the bound from the tangent at ``point``, which need not be feasible."""
        self.plane(Plane.tangent(point), minorant)

    def plane(self, plane: Plane, minorant: Minorant | None) -> None:
        region, risk = self.job.region, self.job.risk
        minorant = region.minorant or minorant
        if minorant is None and not region.plain:
            return
        self._plane = plane
        bound = plane_bound(plane, minorant, region.reach)
        if risk.convex and (flatter := region.flattened(plane, risk.minimum)) is not plane:
            other = plane_bound(flatter, minorant, region.reach)
            bound, plane = (other, flatter) if other > bound else (bound, plane)
        self.slack = self.objective - bound
        if self._wide or bound == -math.inf:
            near = region.reach.near(plane.at, _NEAR * np.maximum(region.unit, np.abs(plane.at)))
            nearby = self.objective - plane_bound(plane, minorant, near)
            if nearby <= self.job.tol / 2 < self.slack / 2 and not self.tilt_cost:
                self.tilt_further()
            if bound == -math.inf:  # progress must be judged by something
                self.slack = nearby
            # No tilt can rise toward both ends.
            both_open = np.isinf(region.reach.lower) & np.isinf(region.reach.upper)
            self._unconfined = bool(
                bound == -math.inf and nearby <= self.job.tol / 100 and both_open.any()
            )
        if not region.separable and minorant is not None and risk.minimum > -math.inf:
            floor = Plane.flat(minorant.at, risk.minimum)
            if not region.penalised and self.objective <= risk.minimum + self.job.tol:
                # The floor is a proof by itself, which stray multipliers could only spoil.
                minorant, bound = minorant.without_multipliers(), -math.inf
            if (level := plane_bound(floor, minorant, region.reach)) > bound:
                bound, plane = level, floor
        if bound > self.lower_bound or not risk.convex:
            self.lower_bound, self.minorant, self._proof = bound, minorant, plane

    def _refit_minorant(self) -> None:
        """The multipliers that suit the latest plane best, for when the proof lags the weights.

        A step's own are blurred by its curvature, since an interior-point solver finds the
        step only to the root of its tolerance.
        """
        job, plane = self.job, self._plane
        if plane is None or job.region.separable:
            return
        region, model = job.region, Model(plane.at, plane.slope - self.tilt, 0 * plane.slope)
        with suppress(SolverError):
            box = region.reach if region.reach.is_finite else region.box
            step = minimise(region.program, box, region.unit, model, job.deadline)
            self.plane(plane, step.minorant)

    def tilt_further(self) -> bool:
        """False if there is nothing to gain by it."""
        region, w = self.job.region, self.best.w
        cost = 10 * self.tilt_cost or self.job.tol / 4
        if not self._wide or not cost < min(self.gap / 2, 1e4 * self.job.tol):
            return False
        below, above = w - region.box.lower, region.box.upper - w
        reach = _NEAR * np.maximum(region.unit, np.abs(w))
        tilt = (1.0 * (above > reach) - (below > reach)) / region.unit
        self.tilt = tilt * cost / max(1.0, np.abs(tilt) @ np.minimum(below, above))
        self.tilt_cost, self._progress_at = cost, self.n_iter
        return bool(tilt.any())

    @property
    def gap(self) -> float:
        return self.objective + self.best.value_error - self.lower_bound

    def ending(self) -> Ending | None:
        """Why to stop now, if at all."""
        job = self.job
        # Tiny scores make any weights "optimal"; one step still picks the right ones.
        started = self.n_iter > 0 or job.start is not None
        if started and (self.gap <= job.tol or self.lower_bound >= job.cutoff):
            return Ending.CONVERGED
        if self._unconfined:
            return Ending.UNCONFINED
        if self.n_iter >= self._max_iter:
            return Ending.ITERATIONS
        if job.work.passes >= job.max_passes:
            return Ending.PASSES
        if perf_counter() >= job.deadline:
            return Ending.TIME
        objective, slack = self._marks
        if self.objective < self._level[0] - job.tol / 10:
            self._level = (self.objective, self.n_iter)
        elif (idle := self.n_iter - self._level[1]) > 1 and idle.bit_count() == 1:
            self._refit_minorant()
            if self.gap <= job.tol:
                return Ending.CONVERGED
        if job.risk.convex or job.risk.smooth:
            progress = (
                self.objective < objective - 10 * self.noise(self.best) or self.slack < 0.8 * slack
            )
        else:  # between kinks, slopes say nothing and the objective creeps for ever
            progress = self.objective < objective - 1e-6 * abs(self.objective)
        if progress:
            self._marks = (self.objective, min(slack, self.slack))
            self._progress_at = self.n_iter
        stalled = self.n_iter - self._progress_at >= self._patience
        return Ending.STALLED if stalled and not self.tilt_further() else None

    def close(self, ending: Ending, inexact: bool = False) -> Outcome:
        """``inexact`` says that an interior-point solver made the steps even on a plain box."""
        job = self.job
        if inexact or not job.region.separable:
            self._snap()
        if self.gap <= job.tol:
            ending = Ending.CONVERGED
        elif ending is Ending.STALLED and perf_counter() >= job.deadline:
            ending = Ending.TIME
        elif ending is Ending.STALLED and self._is_open():
            ending = Ending.UNCONFINED
        elif ending is Ending.STALLED and self._rounding_floor() > self.gap / 20:
            ending = Ending.ROUNDING
        seconds = perf_counter() - self._began
        self._trace[-1] = replace(self._trace[-1], iteration=self.n_iter, passes=job.work.passes)
        witnesses = () if self._proof is None else self._proof.witnesses
        job.risk.audit([*witnesses, self.best.w], job.region.box.radius)
        outcome = Outcome(
            self.best,
            self.objective,
            self.lower_bound,
            ending,
            self._solver,
            self.n_iter,
            seconds,
            tuple(self._trace),
            self.minorant,
            plane=self._proof,
        )
        return cross_checked(job, outcome)

    def _is_open(self) -> bool:
        """Whether an infinite bound, which no penalty makes up for, may be in the way."""
        region = self.job.region
        if region.ridge or (region.lasso and self.job.risk.minimum > -math.inf):
            return False
        infinite = np.isinf(region.reach.width)
        return bool((region.program.curvature[: len(infinite)][infinite] <= 0).any())

    def _rounding_floor(self) -> float:
        """The part of the gap that comes from the last digits of gradients near 0."""
        best, box = self.best, self.job.region.reach
        if not box.is_finite:
            region = self.job.region
            blur = (
                best.gradient_error.max() / region.lasso if region.lasso > region.ridge == 0 else 0
            )
            return 2 * best.value_error + float(blur) * abs(best.value)
        unsure = (np.abs(best.gradient) <= 100 * best.gradient_error) | (best.w > box.lower)
        return 2 * best.value_error + float(best.gradient_error[unsure] @ box.width[unsure])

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
    for reach in (1e-4, 1e-6, 1e-8):
        tiny = reach * min(1.0, box.radius.max()) / effect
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
    """The start and its objective: the user's, or else ``guess``, unless that is far off."""
    region, risk = job.region, job.risk
    given = guess if job.start is None else job.start
    if given is not None:
        point = risk.at(region.project(given))
        allowed = risk.at_zero if job.start is None else risk.at_zero + 1e6
        if point.value <= allowed:
            return point, point.value + region.penalty(point.w)
    point = risk.at(region.project(np.zeros(len(region.box))))
    if not math.isfinite(point.value):
        raise ValueError(
            f"The {risk.name} loss overflows at the smallest weights that the constraints "
            "allow. Rescale the scores, or use the logistic loss."
        )
    return point, point.value + region.penalty(point.w)
