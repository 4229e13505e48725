"""Newton's method: minimise the quadratic model over the feasible set, then search the line."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from elam_cvx.errors import SolverError, TooLargeError
from elam_cvx.feasible.cone_step import Model
from elam_cvx.objective.base import Point
from elam_cvx.solve.job import Ending, Job, Outcome
from elam_cvx.solve.ledger import Ledger, first_point
from elam_cvx.solve.methods.conjugate import conjugate_step
from elam_cvx.solve.methods.curvature import Curvature

MAX_COLUMNS = 4_000  # of one Hessian
_DIRECT_DENSE, _DIRECT_SPARSE = 1_000, 400  # columns beyond which conjugate gradients come first
MAX_MODELLED_COLUMNS = 1_000  # of one that an interior-point solver factors many times
_FIRST_ENTERING = 64  # models that may join an empty blend in one step
_ENTERING = 24  # and any other, at least
_ARMIJO = 1e-4  # the share of the promised decrease that a step must deliver
_SHORTER, _FAR_SHORTER = 0.5, 0.05  # the second after a rise by an order of magnitude
_LEAST_EXCESS = 0.05  # of the curvature: a smaller excess decrease would not repay one more value
_STILL_FALLING = 0.4  # separable classes keep less than this share of their loss at each doubling
_ROUGH_SOLVE = 0.1  # the share of the gradient that conjugate gradients may leave at first
_CLOSE_GAP = 1e-3  # the gap from which they solve more finely
_FINE_SOLVE = 0.02  # the share that they may leave then
_SAMPLE_TOL = 1e-3  # the tol of the solve on a subsample that gives the start
_SHORTEST = 1e-30  # the step length at which backtracking gives up
_LONGEST = 1e6  # the step length at which extrapolation stops


def solve(job: Job) -> Outcome:
    region = job.region
    if not region.separable and len(region.box.free) > MAX_MODELLED_COLUMNS:
        raise TooLargeError(
            f"solver='newton' takes at most {MAX_MODELLED_COLUMNS:,} models under constraints, or "
            "a penalty other than Ridge and Lasso. Use solver='first-order'."
        )
    ledger = Ledger(job, "newton", max_iter=300, patience=4)
    point, objective = first_point(job, _guess(job))
    hessians, minorant = Curvature(job.risk), None
    direct = _DIRECT_SPARSE if job.risk.columns.sparse else _DIRECT_DENSE
    if not (region.separable and job.risk.convex):
        direct = MAX_COLUMNS
    while True:
        ledger.visit(point, objective)
        ledger.tangent(point, minorant)
        ending = ledger.ending()
        gradient = point.gradient - ledger.bounds.tilt
        if (
            ending is Ending.STALLED
            and direct < len(working_set(job, point.w, gradient)) <= MAX_COLUMNS
        ):
            direct, ending = MAX_COLUMNS, None  # too ill-conditioned for conjugate gradients
        if ending:
            return ledger.close(ending)
        columns = working_set(job, point.w, gradient)
        if len(columns) > MAX_COLUMNS and not job.risk.convex:
            raise TooLargeError(
                f"solver='newton' holds at most {MAX_COLUMNS:,} models in the blend at once, for a "
                "loss that is not convex. Use solver='first-order'."
            )
        moved = None
        if len(columns):
            try:
                if len(columns) > direct:
                    accuracy = _ROUGH_SOLVE if ledger.bounds.slack > _CLOSE_GAP else _FINE_SOLVE
                    target, curvature = conjugate_step(job, point, gradient, columns, accuracy)
                else:
                    hessian = hessians.at(point, columns, ledger.bounds.slack)
                    model = ledger.bounds.with_auxiliary_tilt(Model(point.w, gradient, hessian))
                    step = region.step(model, columns, job.deadline)
                    target, minorant, move = step.w, step.minorant, (step.w - point.w)[columns]
                    curvature = move @ hessian @ move
            except SolverError:
                return ledger.close(Ending.STALLED)
            if minorant is not None:
                ledger.tangent(point, minorant)
            noise = ledger.noise(point) + ledger.bounds.tilt_cost
            moved = _line_search(job, point, objective, target, curvature, noise)
        ledger.n_iter += 1
        if moved is not None:
            point, objective = moved
        elif not (hessians.sharpen() or ledger.tilt_further()):
            return ledger.close(Ending.STALLED)


def _guess(job: Job) -> np.ndarray | None:
    """Return the optimum on a subsample of the rows, which leaves few steps to do on all."""
    subsampled = job.risk.subsampled() if job.start is None else None
    if subsampled is None:
        return None
    return solve(replace(job, risk=subsampled, tol=_SAMPLE_TOL, max_iter=30, cutoff=np.inf)).point.w


def working_set(job: Job, w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Return the models in the blend, and those that most want to join it."""
    if not job.region.separable:
        return job.region.box.free
    box, gradient = job.region.orthant(w, gradient)
    # At rest: at the end of its range that is nearest to 0.
    can_rise, can_fall = w < box.upper, w > box.lower
    inside = (w != box.origin) | (can_rise & can_fall)
    descends = np.where(gradient < 0, can_rise, (gradient > 0) & can_fall)
    wanting = (~inside & descends).nonzero()[0]
    n_entering = max(_ENTERING, int(np.count_nonzero(inside))) if inside.any() else _FIRST_ENTERING
    if len(wanting) > n_entering:
        slopes = -np.abs(gradient[wanting]) / job.risk.columns.spread[wanting].clip(1e-150)
        wanting = wanting[np.argpartition(slopes, n_entering)[:n_entering]]
    inside[wanting] = True
    return inside.nonzero()[0]


def _line_search(
    job: Job, point: Point, objective: float, target: np.ndarray, curvature: float, noise: float
) -> tuple[Point, float] | None:
    """Return a better point toward ``target`` with its objective, or None if there is none.

    The search backtracks until the Armijo condition holds. If the full step gains more than the
    model promised, it extrapolates beyond ``target``.

    ``curvature`` is the model's second derivative along that way.
    """
    region, w = job.region, point.w
    move = target - w
    if not move.any():
        return None

    def visit(u: np.ndarray) -> tuple[Point, float]:
        trial = job.risk.at(u)
        return trial, trial.value + region.penalty(u)

    noise += point.value_error
    trial, value = visit(target)
    promised = min(0.0, point.gradient @ move + (value - trial.value) - (objective - point.value))
    length = 1.0
    while not value <= objective + _ARMIJO * length * promised + noise:
        length *= _SHORTER if value - objective < -10 * length * promised else _FAR_SHORTER
        if length < _SHORTEST:
            return None
        trial, value = visit(w + length * move)
    # Gaining more than the parabola promised shows that the curvature fades along the way.
    excess_decrease = objective + promised + curvature / 2 - value - 100 * noise
    # Under constraints a longer step must be checked, which pays only far from the optimum.
    may_extrapolate = region.separable or value > 10 * abs(job.risk.at_zero)
    if may_extrapolate and length == 1 and excess_decrease > _LEAST_EXCESS * curvature > 0:
        length, floor = _extrapolated_length(excess_decrease / curvature), job.risk.minimum
        while value - floor > job.tol / 10 and length < _LONGEST:
            u = region.box.clip(w + length * move)
            if not (region.separable or region.is_feasible(u, tolerance=region.resolution)):
                break
            further, lower = visit(u)
            if not lower < value:
                break
            falling = lower - floor < _STILL_FALLING * (value - floor)
            trial, value = further, lower
            if not falling:
                break
            length *= 2
    return trial, value


def _extrapolated_length(excess_decrease: float) -> float:
    """Return the best step length if the curvature decays exponentially along the step.

    ``excess_decrease`` is what the full step gained beyond its promise, over the curvature.

    With curvature ``e^(-rate t)`` along the step, a full step gains about ``rate / 6`` of it beyond
    the parabola's promise, and the minimum is at ``-ln(1 - rate) / rate``. The divisor is a fit to
    the higher terms; the cap keeps the length under 2.6.
    """
    rate = min(6 * excess_decrease / (1 - 1.8 * min(excess_decrease, 0.5)), 0.9)
    return -math.log1p(-rate) / rate
