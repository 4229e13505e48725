"""Accelerated proximal gradient descent, with backtracking and restarts. No M x M matrix."""

from __future__ import annotations

import math

import numpy as np

from elam_cvx.errors import SolverError
from elam_cvx.feasible.cone_step import Model
from elam_cvx.objective.base import Point
from elam_cvx.solve.job import Ending, Job, Outcome
from elam_cvx.solve.ledger import Ledger, first_point


def solve(job: Job) -> Outcome:
    risk, region = job.risk, job.region
    ledger = Ledger(
        job, "first-order", max_iter=50_000, patience=2_000 if region.separable else 200
    )
    # Each weight moves in the units of its own column.
    columns = risk.columns
    # The loss does not resist a constant column, so there only the penalty sets the pace.
    spread = np.where(columns.constant, 1e-3 / region.unit, columns.spread).clip(1e-100, 1e100)
    metric = spread**2
    point, objective = first_point(job, ~columns.constant / (len(spread) * spread))
    ledger.visit(point, objective)
    ledger.tangent(point, None)
    ahead, momentum, proximal_weight = point, 1.0, 1.0
    while not (ending := ledger.ending()):
        proximal_weight *= 0.9
        inside = region.box.clip(ahead.w)
        while True:
            try:
                gradient = (
                    ahead.gradient
                    - ledger.bounds.tilt
                    + proximal_weight * metric * (inside - ahead.w)
                )
                step = region.step(
                    Model(inside, gradient, proximal_weight * metric), None, job.deadline
                )
            except SolverError:
                return ledger.close(Ending.STALLED)
            trial = risk.at(step.w)
            move = step.w - ahead.w
            if _under_model(ahead, trial, proximal_weight * (metric @ move**2)):
                break
            proximal_weight *= 2
            if proximal_weight > 1e100:
                return ledger.close(Ending.STALLED)
        ledger.n_iter += 1
        ledger.visit(trial, trial.value + region.penalty(step.w))
        ledger.tangent(trial, step.minorant)
        if not move.any() and ahead is point and not ledger.tilt_further():
            return ledger.close(Ending.STALLED)
        stride = step.w - point.w
        point = ahead = trial
        if (metric * move) @ stride <= 0:  # the momentum points uphill
            momentum = 1.0
            continue
        earlier, momentum = momentum, (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        if earlier > 1:
            ahead = risk.at(step.w + (earlier - 1) / momentum * stride)
            if not ahead.value <= 2 * abs(trial.value) + 1:
                ahead, momentum = trial, 1.0
    return ledger.close(ending)


def _under_model(here: Point, there: Point, curvature: float) -> bool:
    """Whether F at ``there`` lies under the model, whose square term is ``curvature / 2``."""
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
