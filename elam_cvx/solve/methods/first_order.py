"""Accelerated proximal gradient descent, with restarts. A step is one pass, and needs no matrix.

    y  = w + b (w - v)                       v is the iterate before w
    g  = grad F(w) + b (grad F(w) - grad F(v))
    w+ = argmin over feasible u of  g'(u - y) + L |u - y|^2 / 2 + penalty(u)

The inertia b follows Nesterov's sequence. For a quadratic F, g is the gradient at y and this is
FISTA; extrapolating the gradient saves the second pass that y would cost. The norm has each weight
in its column's units, and L follows the curvature that the steps meet. A step with inertia must not
raise the objective. If it does, a plain step with backtracking takes its place.
"""

from __future__ import annotations

import math

import numpy as np

from elam_cvx.errors import SolverError
from elam_cvx.feasible.cone_step import Model
from elam_cvx.objective.base import Point
from elam_cvx.solve.job import Ending, Job, Outcome
from elam_cvx.solve.ledger import Ledger, first_point

# L falls by the inertia in each step, within these limits: fast at first, and slowly once a
# restart would waste much momentum.
_FASTEST_FALL, _SLOWEST_FALL = 0.8, 0.98
_FIRST_FALL = 1e-3  # the first L is only a ceiling
_GREATEST_RISE = 1e2  # far out on a steep loss, the curvature says little about a shorter step
_LEAST_LIPSCHITZ = 1e-100  # L is kept above this, so that a step is finite
_MOST_LIPSCHITZ = 1e100  # an L above this means that no step is accepted
_CONSTANT_DEVIATION = 1e-3  # over its unit: what stands for a constant column's deviation


def solve(job: Job) -> Outcome:
    risk, region = job.risk, job.region
    ledger = Ledger(
        job, "first-order", max_iter=50_000, patience=2_000 if region.separable else 200
    )
    metric = _metric(job)
    point, objective = first_point(job, None)
    ledger.visit(point, objective)
    ledger.tangent(point, None)
    # In this metric, about the trace of the logistic loss's Hessian at 0.
    lipschitz = len(metric) / 2
    earlier, momentum, inertia = point, 1.0, 0.0
    while not (ending := ledger.ending()):
        while True:
            ahead = point.w + inertia * (point.w - earlier.w)
            gradient = point.gradient + inertia * (point.gradient - earlier.gradient)
            inside = region.box.clip(ahead)
            slope = gradient - ledger.bounds.tilt + lipschitz * metric * (inside - ahead)
            model = ledger.bounds.with_auxiliary_tilt(Model(inside, slope, lipschitz * metric))
            try:
                step = region.step(model, None, job.deadline)
            except SolverError:
                return ledger.close(Ending.STALLED)
            trial, move = risk.at(step.w), step.w - ahead
            value, length = trial.value + region.penalty(step.w), float(metric @ move**2)
            met = _curvature_met(trial, gradient, move, length)
            if inertia:
                rise = value - objective - np.sum(ledger.bounds.tilt * (step.w - point.w))
                if rise <= ledger.noise(point) + point.value_error:
                    break
            elif _under_model(point, trial, lipschitz * length):
                break
            if inertia and met <= lipschitz:  # the step was not too long, so the momentum was
                momentum, inertia = 1.0, 0.0
            else:
                lipschitz = min(max(2 * lipschitz, met), _GREATEST_RISE * lipschitz)
            if lipschitz > _MOST_LIPSCHITZ:
                return ledger.close(Ending.STALLED)
        fall = min(max(inertia, _FASTEST_FALL), _SLOWEST_FALL) if ledger.n_iter else _FIRST_FALL
        lipschitz = max(fall * lipschitz, met, _LEAST_LIPSCHITZ)
        ledger.n_iter += 1
        ledger.visit(trial, value)
        ledger.tangent(trial, step.minorant)
        if not move.any() and not inertia and not ledger.tilt_further():
            return ledger.close(Ending.STALLED)
        earlier, point, objective = point, trial, value
        if (metric * move) @ (point.w - earlier.w) <= 0:  # the momentum points uphill
            momentum = 1.0
        following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        momentum, inertia = following, (momentum - 1) / following
    return ledger.close(ending)


def _metric(job: Job) -> np.ndarray:
    """Return about each column's variance, to which the Hessian's diagonal at 0 is proportional."""
    columns = job.risk.columns
    sampled = columns.sample_deviation
    deviation = columns.deviations if sampled is None else np.minimum(sampled, columns.size)
    # The loss does not resist a constant column, so there only the penalty sets the pace.
    return (
        np.where(columns.constant, _CONSTANT_DEVIATION / job.region.unit, deviation).clip(
            1e-100, 1e100
        )
        ** 2
    )


def _curvature_met(there: Point, gradient: np.ndarray, move: np.ndarray, length: float) -> float:
    """Return F's mean curvature along ``move``, whose squared norm is ``length``; 0 if unknown."""
    if not (length > 0 and math.isfinite(there.value)):
        return 0.0
    change = (there.gradient - gradient) @ move - 4 * there.gradient_error @ np.abs(move)
    return float(change / length) if 0 < change < math.inf else 0.0


def _under_model(here: Point, there: Point, curvature: float) -> bool:
    """Tell whether F at ``there`` is under the model, whose square term is ``curvature / 2``."""
    move = there.w - here.w
    noise = here.value_error + here.noise
    if not math.isfinite(there.value):
        return False
    if curvature > 100 * noise:
        return there.value <= here.value + here.gradient @ move + curvature / 2
    # Values no longer resolve the square term, but gradients still do.
    blur = (here.gradient_error + there.gradient_error) @ np.abs(move)
    change = (there.gradient - here.gradient) @ move
    return bool(
        change <= curvature + blur
        and there.value <= here.value + 200 * noise + here.gradient @ move
    )
