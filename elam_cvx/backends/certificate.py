"""Lower bounds on the optimum, and the record of a solve that decides when it is over."""

from __future__ import annotations

import math
from time import perf_counter

import numpy as np

from elam_cvx.backends.cone_program import Minorant
from elam_cvx.backends.job import Ending, Job, Outcome
from elam_cvx.pairs.point import Point
from elam_cvx.pairs.summation import rounding
from elam_cvx.solution import Iterate


def plane_bound(
    at: np.ndarray,
    value: float,
    slope: np.ndarray,
    error: np.ndarray,
    upper: np.ndarray,
    minorant: Minorant | None,
) -> float:
    """The least of ``value + g'(u - at) + minorant(u)``, over the box and g in ``slope +- error``.

    If that plane lies under F, as a tangent does, no feasible weights do better.
    """
    size = abs(value)
    if minorant is not None:
        value += minorant.slope @ at + minorant.level
        size += np.abs(minorant.slope) @ np.abs(at) + abs(minorant.level)
        slope = slope + minorant.slope
    # Concave in each u, so the least is at an end, or where the error term turns.
    rise, turn = upper - at, np.minimum(np.maximum(at, 0.0), upper) - at
    drops = np.minimum(slope * rise - error * np.abs(rise), -slope * at - error * np.abs(at))
    drops = np.minimum(drops, slope * turn)
    bound = value + drops.sum() - rounding(len(at)) * (size + np.abs(drops).sum())
    return -math.inf if math.isnan(bound) else float(bound)


class Ledger:
    """The best weights and the best lower bound so far.

    For a non-convex loss the "bound" is the latest tangent's, which measures only stationarity.
    """

    def __init__(self, job: Job, solver: str, max_iter: int, patience: int) -> None:
        self.job, self._solver, self._patience = job, solver, patience
        self._max_iter = max_iter if job.max_iter is None else job.max_iter
        self._began = perf_counter()
        self._trace: list[Iterate] = []
        self.n_iter = 0
        self.objective = math.inf
        self.best: Point
        self.lower_bound = job.risk.loss.minimum if job.region.plain else -math.inf
        self.minorant: Minorant | None = None
        self.slack = math.inf  # the gap that the latest plane leaves
        self._marks, self._progress_at = (math.inf, math.inf), 0

    def noise(self, point: Point) -> float:
        """Objectives closer than this cannot be told apart."""
        return 2 * point.noise + self.job.region.accuracy

    def visit(self, point: Point, objective: float) -> None:
        """Note a feasible iterate."""
        self._trace.append(Iterate(perf_counter() - self._began, point.w, objective))
        if len(self._trace) == 1 or objective <= self.objective + self.noise(self.best):
            self.best, self.objective = point, objective

    def tangent(self, point: Point, minorant: Minorant | None) -> None:
        """Take the bound from the tangent at ``point``, which need not be feasible."""
        value = point.value - point.value_error
        self.plane(point.w, value, point.gradient, point.gradient_error, minorant)

    def plane(
        self,
        at: np.ndarray,
        value: float,
        slope: np.ndarray,
        error: np.ndarray,
        minorant: Minorant | None,
    ) -> None:
        region, loss = self.job.region, self.job.risk.loss
        if minorant is None and not region.plain:
            return
        bound = plane_bound(at, value, slope, error, region.upper, minorant)
        self.slack = self.objective - bound
        if minorant is not None and loss.minimum > -math.inf:
            flat = np.zeros(len(at))
            bound = max(bound, plane_bound(flat, loss.minimum, flat, flat, region.upper, minorant))
        if bound > self.lower_bound or not loss.convex:
            self.lower_bound, self.minorant = bound, minorant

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
        if self.n_iter >= self._max_iter:
            return Ending.ITERATIONS
        if perf_counter() >= job.deadline:
            return Ending.TIME
        objective, slack = self._marks
        if self.objective < objective - 10 * self.noise(self.best) or self.slack < 0.8 * slack:
            self._marks = (self.objective, min(slack, self.slack))
            self._progress_at = self.n_iter
        return Ending.STALLED if self.n_iter - self._progress_at >= self._patience else None

    def close(self, ending: Ending, inexact: bool = False) -> Outcome:
        """``inexact`` says that an interior-point solver made the steps even on a plain box."""
        if inexact or not self.job.region.plain:
            self._snap()
        if self.gap <= self.job.tol:
            ending = Ending.CONVERGED
        elif ending is Ending.STALLED and self._rounding_floor() > self.gap / 20:
            ending = Ending.ROUNDING
        return Outcome(
            self.best,
            self.objective,
            self.lower_bound,
            ending,
            self._solver,
            self.n_iter,
            perf_counter() - self._began,
            tuple(self._trace),
            self.minorant,
        )

    def _rounding_floor(self) -> float:
        """The part of the gap that comes from the last digits of gradients near 0."""
        best, upper = self.best, self.job.region.upper
        unsure = (np.abs(best.gradient) <= 100 * best.gradient_error) | (best.w > 0)
        return 2 * best.value_error + float(best.gradient_error[unsure] @ upper[unsure])

    def _snap(self) -> None:
        allowed = max(self.job.tol, self.gap) - self.gap
        snapped = snap(self.job, self.best, self.objective + allowed / 2)
        if snapped is not None:
            self.best, self.objective = snapped
            self._trace.append(Iterate(perf_counter() - self._began, self.best.w, self.objective))


def snap(job: Job, point: Point, ceiling: float) -> tuple[Point, float] | None:
    """Move an interior-point solver's near-zeros and near-bounds there, if that costs nothing.

    Normalising would otherwise turn a useless 1e-9 into the whole blend.
    """
    w, region = point.w, job.region
    effect = np.maximum(job.risk.pairs.columns.size, 1.0)
    for reach in (1e-4, 1e-6, 1e-8):
        tiny = reach * min(1.0, region.upper.max()) / effect
        snapped = np.where(w < tiny, 0.0, np.where(w > region.upper - tiny, region.upper, w))
        if np.array_equal(snapped, w):
            break
        if region.violation(snapped) <= 2e-9:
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
    point = risk.at(region.project(np.zeros(len(region.upper))))
    if not math.isfinite(point.value):
        raise ValueError(
            f"The {risk.loss.name} loss overflows at the smallest weights that the constraints "
            "allow. Rescale the scores, or use the logistic loss."
        )
    return point, point.value + region.penalty(point.w)
