"""A proximal cutting-plane method, for losses with a kink.

One subgradient proves little there. The bound comes from the mixture of cuts that the master
problem's multipliers give, which lies under F whether or not they are exactly optimal.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elam_cvx.backends import newton
from elam_cvx.backends.certificate import Ledger, first_point
from elam_cvx.backends.job import Ending, Job, Outcome, Risk
from elam_cvx.errors import SolverError
from elam_cvx.losses import Logistic
from elam_cvx.pairs.methods import Method
from elam_cvx.pairs.point import Point
from elam_cvx.pairs.summation import rounding

_IDLE_ROUNDS = 15  # a cut unused for this long is dropped


class _Bundle:
    """Planes under F, each kept as its tangent point, value, slope and the slope's error."""

    def __init__(self) -> None:
        self._cuts: list[tuple[np.ndarray, float, np.ndarray, np.ndarray]] = []
        self._idle = np.zeros(0, dtype=int)

    def add(self, point: Point) -> None:
        if np.isfinite(point.value) and np.isfinite(point.gradient).all():
            value = point.value - point.value_error
            self._cuts.append((point.w, value, point.gradient, point.gradient_error))
            self._idle = np.append(self._idle, 0)

    def around(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Slopes, their errors, and safe values at ``w``."""
        points, values, slopes, errors = map(np.array, zip(*self._cuts, strict=True))
        errors = errors + rounding(len(w) + len(values)) * np.abs(slopes)
        moves = w - points
        return slopes, errors, values + (slopes * moves - errors * np.abs(moves)).sum(axis=1)

    def prune(self, shares: np.ndarray) -> None:
        self._idle = np.where(shares > 1e-7, 0, self._idle + 1)
        kept = np.flatnonzero(self._idle < _IDLE_ROUNDS)
        self._cuts, self._idle = [self._cuts[k] for k in kept], self._idle[kept]


def solve(job: Job) -> Outcome:
    risk, region = job.risk, job.region
    n_models = len(region.upper)
    ledger = Ledger(job, "cutting-plane", max_iter=5_000, patience=60 + 2 * n_models)
    if not region.upper.any():
        return replace(newton.solve(job), solver="cutting-plane")  # there is only w = 0 to try
    # Averaged over many pairs a kink is nearly smooth, and shaped much like the logistic loss.
    smooth = Risk(risk.pairs, Method.of(Logistic()))
    guide = newton.solve(
        replace(job, risk=smooth, tol=1e-2, start=None, max_iter=20, cutoff=np.inf)
    )
    metric = guide.point.hessian(np.flatnonzero(region.upper))
    metric += np.diag(1e-6 * metric.diagonal() + 1e-12 / region.upper.max() ** 2)
    centre, objective = first_point(job, guide.point.w / 2)
    ledger.visit(centre, objective)
    ledger.tangent(centre, None)
    bundle, stiffness, program = _Bundle(), 4.0, region.program
    bundle.add(centre)
    while not (ending := ledger.ending()):
        slopes, errors, values = bundle.around(centre.w)
        cuts = (slopes, values - centre.value)
        try:
            w, minorant, shares = program.minimise(
                region.upper, centre.w, np.zeros(n_models), stiffness * metric, cuts
            )
        except SolverError:
            return ledger.close(Ending.STALLED, inexact=True)
        ledger.n_iter += 1
        shares = np.maximum(shares, 0.0) / np.maximum(shares, 0.0).sum()
        level = shares @ values - rounding(len(shares)) * (shares @ np.abs(values))
        ledger.plane(centre.w, level, shares @ slopes, shares @ errors, minorant)
        penalty = region.penalty(w)
        promised = objective - (values + slopes @ (w - centre.w)).max() - penalty
        trial = risk.at(w)
        ledger.visit(trial, trial.value + penalty)
        bundle.prune(shares)
        bundle.add(trial)
        gained = objective - trial.value - penalty
        if gained > 0.1 * promised:
            centre, objective = trial, trial.value + penalty
        if gained > 0.7 * promised or promised < min(job.tol / 4, ledger.gap / 100):
            stiffness /= 2 if promised > job.tol else 5  # the proof lags: look further afield
        elif gained < -3 * promised and promised > job.tol:
            stiffness *= 2 if np.isfinite(gained) else 10
    return ledger.close(ending, inexact=True)
