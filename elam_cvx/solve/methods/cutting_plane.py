"""A proximal cutting-plane method, for objectives with kinks.

One subgradient proves little there. The bound comes from the mixture of cuts that the master
problem's multipliers give, which lies under F whether or not they are exactly optimal.

Where F is smooth between its kinks, the proximal term is its own Hessian, as in sequential
quadratic programming. The hinge has no curvature, and borrows the logistic loss's.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elam_cvx.errors import SolverError
from elam_cvx.feasible.cone_step import Model
from elam_cvx.feasible.plane import Plane
from elam_cvx.objective.base import Point
from elam_cvx.solve.bundle import Bundle, mixed_hessian, proximal_change
from elam_cvx.solve.job import Ending, Job, Outcome
from elam_cvx.solve.ledger import Ledger, first_point
from elam_cvx.solve.methods import first_order, newton
from elam_cvx.summation import rounding

_ALL_MODELS = 100  # up to here, every model takes part in every step
_SUFFICIENT_DECREASE = 0.1  # the share of its promise that a step must gain to move the centre
_BORROWED_WEIGHT = 4.0  # the first factor on the proximal term, if its Hessian is borrowed
_GUIDE_TOL = 1e-2  # the tol of the logistic solve that gives the start
_LEAST_CURVATURE = 1e-12  # over the box's greatest width squared: added to every diagonal entry
_OWN_DAMPING = 1e-6  # the share of the Hessian's own diagonal that is added to it
_USUAL_DAMPING = 1e-9  # the share of each column's variance that is added too


def solve(job: Job) -> Outcome:
    risk, region = job.risk, job.region
    n_models = len(region.box)
    ledger = Ledger(job, "cutting-plane", max_iter=5_000, patience=60 + 2 * n_models)
    if not len(region.box.free):
        return replace(newton.solve(job), solver="cutting-plane")  # there is only w = 0 to try
    guide = logistic_guide(job)
    centre, objective = first_point(job, guide.w / (1 if risk.curved else 2))
    ledger.visit(centre, objective)
    ledger.tangent(centre, None)
    bundle, proximal_weight = Bundle(), 1.0 if risk.curved else _BORROWED_WEIGHT
    bundle.add(centre)
    columns = region.box.free if len(region.box.free) <= _ALL_MODELS else np.zeros(0, dtype=int)
    metric, slope, shares = None, centre.gradient, None
    while not (ending := ledger.ending()):
        # The models in play only grow in number; the bound covers the others too.
        wanted = np.union1d(columns, newton.working_set(job, centre.w, slope - ledger.bounds.tilt))
        if metric is None or len(wanted) > len(columns):
            columns = wanted if len(wanted) else region.box.free[:1]
            metric = step_metric(job, centre if risk.curved else guide, shares, columns)
        slopes, errors, values = bundle.around(centre.w)
        cuts = (slopes, values - centre.value)
        model = Model(
            centre.w, np.zeros(n_models) - ledger.bounds.tilt, proximal_weight * metric, cuts
        )
        try:
            step = region.step(ledger.bounds.with_auxiliary_tilt(model), columns, job.deadline)
        except SolverError:
            return ledger.close(Ending.STALLED, inexact=True)
        ledger.n_iter += 1
        assert step.multipliers is not None
        w, mixing = step.w, step.multipliers / step.multipliers.sum()
        level = mixing @ values - rounding(len(mixing)) * (mixing @ np.abs(values))
        slope = mixing @ slopes
        mixture = Plane(centre.w, level, slope, mixing @ errors, bundle.points())
        ledger.plane(mixture, step.minorant)
        penalty = region.penalty(w)
        promised = objective - (values + slopes @ (w - centre.w)).max() - penalty
        trial = risk.at(w)
        ledger.visit(trial, trial.value + penalty)
        shares = bundle.by_branch(mixing)
        bundle.prune(mixing)
        bundle.add(trial)
        gained = objective - trial.value - penalty
        if gained > _SUFFICIENT_DECREASE * promised:
            centre, objective = trial, trial.value + penalty
            metric = None if risk.curved else metric
        proximal_weight *= proximal_change(gained, promised, job.tol, ledger.gap)
    return ledger.close(ending, inexact=True)


def logistic_guide(job: Job) -> Point:
    """Return a rough optimum of the logistic loss, which a kink resembles over many pairs."""
    region = job.region
    too_wide = not region.separable and len(region.box.free) > newton.MAX_MODELLED_COLUMNS
    rough = replace(
        job, risk=job.risk.logistic(), tol=_GUIDE_TOL, start=None, max_iter=20, cutoff=np.inf
    )
    return (first_order if too_wide else newton).solve(rough).point


def step_metric(
    job: Job, point: Point, shares: np.ndarray | None, columns: np.ndarray
) -> np.ndarray:
    """Return the Hessian among ``columns``, made positive definite."""
    floor = _LEAST_CURVATURE / job.region.box.width.max() ** 2
    if len(columns) > newton.MAX_MODELLED_COLUMNS:
        return job.risk.columns.deviations**2 / 4 + floor
    metric = mixed_hessian(point, shares, columns)
    # Far out on a straight tail there is no curvature, but steps must still be finite.
    usual = job.risk.columns.deviations[columns] ** 2 * job.risk.curved
    return metric + np.diag(_OWN_DAMPING * metric.diagonal() + _USUAL_DAMPING * usual + floor)
