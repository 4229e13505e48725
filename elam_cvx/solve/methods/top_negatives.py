"""Sequential quadratic programming for partial AUC with a smooth loss.

At the optimum about as many negatives tie at the cut as there are weights, and cutting planes learn
their orders one at a time. Here a step has every negative's own tangent, and takes the greatest
mixture of them that ``max_fpr`` allows. Its multipliers are a choice of the negatives' weight. The
ordinary risk on that choice gives the bound, and the next step's Hessian.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from elam_cvx.errors import SolverError
from elam_cvx.feasible.cone_step import Caps, Model
from elam_cvx.objective.base import Point
from elam_cvx.objective.combined import SumPoint
from elam_cvx.objective.negatives import Negatives
from elam_cvx.objective.partial import PartialRisk
from elam_cvx.solve.job import Ending, Job, Outcome
from elam_cvx.solve.ledger import Ledger, first_point
from elam_cvx.solve.methods.cutting_plane import logistic_guide, step_metric

_ROWS_PER_MODEL = 40  # beyond these the kinks average out, and cutting planes cost less
_MOST_ENTRIES = 1_000_000  # of the rows' matrix, since each step factors a dense one like it
_ARMIJO = 1e-4  # the share of the promised decrease that a step must deliver
_LENGTHS = 0.4 ** np.arange(25)  # the step lengths that backtracking tries


def suits(job: Job) -> bool:
    risk, n_models = job.risk, len(job.region.box)
    is_partial = all(isinstance(term, PartialRisk) for _, term in risk.terms())
    few = risk.n_rows <= min(_ROWS_PER_MODEL * len(job.region.box.free), _MOST_ENTRIES / n_models)
    return is_partial and risk.convex and risk.curved and few


class _Terms:
    """The negatives of all the partial risks in a sum, one after another."""

    def __init__(self, job: Job) -> None:
        terms = job.risk.terms()
        self._job, self._factors = job, np.array([factor for factor, _ in terms])
        self._parts = [Negatives(term) for _, term in terms if isinstance(term, PartialRisk)]
        self._starts = np.cumsum([len(part.caps) for part in self._parts])[:-1]
        firsts = np.cumsum([0, *(part.strata[-1] + 1 for part in self._parts)])
        self.caps = Caps(
            np.concatenate([part.strata + firsts[k] for k, part in enumerate(self._parts)]),
            np.concatenate([part.caps for part in self._parts]),
        )

    def cuts(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._job.work.rows_read += self._job.risk.n_rows * (1 + len(w))
        tangents = [np.column_stack(part.tangents(w)) for part in self._parts]
        rows = np.vstack([c * each for c, each in zip(self._factors, tangents, strict=True)])
        return rows[:, :-1], rows[:, -1]

    def at(self, q: np.ndarray, w: np.ndarray) -> Point:
        self._job.work.rows_read += self._job.risk.n_rows
        shares = zip(self._parts, np.split(q, self._starts), strict=True)
        parts = [partial(part.at, part.allowed(own)) for part, own in shares]
        point = SumPoint(parts, self._factors, w)
        point.value_error *= 3  # as for each part
        return point


def solve(job: Job) -> Outcome:
    region, terms = job.region, _Terms(job)
    ledger = Ledger(job, "top-negatives", max_iter=200, patience=6)
    point, objective = first_point(job, logistic_guide(job).w)
    ledger.visit(point, objective)
    ledger.tangent(point, None)
    mixed = point
    while not (ending := ledger.ending()):
        w, (slopes, values) = point.w, terms.cuts(point.w)
        if not np.isfinite(slopes).all():
            return ledger.close(Ending.STALLED, inexact=True)
        hessian = step_metric(job, mixed, None, region.box.free)
        model = Model(w, 0 * w - ledger.bounds.tilt, hessian, (slopes, values), terms.caps)
        model = ledger.bounds.with_auxiliary_tilt(model)
        try:
            step = region.step(model, region.box.free, job.deadline)
        except SolverError:
            return ledger.close(Ending.STALLED, inexact=True)
        ledger.n_iter += 1
        assert step.multipliers is not None
        q, move = step.multipliers, step.w - w
        ledger.tangent(terms.at(q, w), step.minorant)
        promised = max(0.0, objective - q @ (values + slopes @ move) - region.penalty(step.w))
        noise = ledger.noise(point) + ledger.bounds.tilt_cost + point.value_error + job.tol / 100
        for length in _LENGTHS:
            trial = job.risk.at(step.w if length == 1 else w + length * move)
            value = trial.value + region.penalty(trial.w)
            if value <= objective - _ARMIJO * length * promised + noise:
                point, objective = trial, value
                ledger.visit(point, objective)
                break
        mixed = terms.at(q, point.w)
        ledger.tangent(mixed, step.minorant)
    return ledger.close(ending, inexact=True)
