"""Run a back end, and give every outcome a lower bound."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from elam_cvx.backends import newton, selection
from elam_cvx.backends.job import Ending, Job, Outcome, Risk
from elam_cvx.backends.policy import Backend, best_effort
from elam_cvx.errors import InfeasibleError, SolverError, TooLargeError
from elam_cvx.losses import LOSSES, FunctionLoss, Logistic
from elam_cvx.losses.checks import check_formulas
from elam_cvx.pairs.methods import Method

_POLISHED = 1e-12


class Runner:
    """Solves one problem, and keeps the polished optimum that outside weights are judged by."""

    def __init__(self, max_models: int | None) -> None:
        self._max_models = max_models
        self._reference: Outcome | None = None

    def __reduce__(self) -> tuple[type, tuple[int | None]]:
        return type(self), (self._max_models,)

    def run(self, job: Job, backend: Backend) -> Outcome:
        if not job.risk.loss.convex:
            return backend(job if job.start is not None else _from_logistic(job))
        if self._max_models is not None:
            outcome = selection.solve(job, partial(_bounded, backend), self._max_models)
        else:
            outcome = backend(job)
            if outcome.lower_bound is None:
                outcome = _vouched(outcome, self.reference(job))
        _recheck_loss(job.risk, outcome.point.w)
        return _without_constants(job, outcome, self._max_models)

    def reference(self, job: Job) -> Outcome:
        if self._reference is None:
            if self._max_models is None:
                reference = _polish(job)
            else:
                reference = selection.solve(_unlimited(job, 1e-10), _polish, self._max_models)
            _recheck_loss(job.risk, reference.point.w)
            self._reference = reference
        return self._reference


def _unlimited(job: Job, tol: float) -> Job:
    return Job(job.risk, job.region, job.terms, tol, cutoff=job.cutoff)


def _polish(job: Job) -> Outcome:
    """The tightest bound within easy reach."""
    loss = job.risk.loss
    if loss.smooth or isinstance(loss, FunctionLoss):  # a bare function is often smooth too
        try:
            first = newton.solve(
                replace(_unlimited(job, _POLISHED), max_iter=None if loss.smooth else 30)
            )
        except TooLargeError:
            return best_effort(_unlimited(job, 1e-10))
        if first.gap <= 1e-9 or first.ending in (Ending.CONVERGED, Ending.ROUNDING):
            return first
        second = best_effort(replace(_unlimited(job, 1e-9), start=first.point.w))
        return min(first, second, key=lambda outcome: outcome.gap)
    return best_effort(_unlimited(job, 1e-10))


def _vouched(outcome: Outcome, reference: Outcome) -> Outcome:
    return replace(outcome, lower_bound=reference.lower_bound, minorant=reference.minorant)


def _bounded(backend: Backend, job: Job) -> Outcome:
    outcome = backend(job)
    return outcome if outcome.lower_bound is not None else _vouched(outcome, _polish(job))


def _from_logistic(job: Job) -> Job:
    """Start a non-convex loss at the convex optimum, scaled to its sharpness."""
    convex = replace(_unlimited(job, 1e-4), risk=Risk(job.risk.pairs, Method.of(Logistic())))
    start = best_effort(replace(convex, deadline=job.deadline)).point.w
    return replace(job, start=start * (job.risk.loss.scale or 1.0))


def _recheck_loss(risk: Risk, w: np.ndarray) -> None:
    """Probe a user's loss again, now over the differences that the certificate rests on."""
    radius = 2 * float(risk.pairs.columns.size @ w)
    if type(risk.loss) not in LOSSES.values() and 30 * (risk.loss.scale or 1.0) < radius:
        check_formulas(risk.loss, radius)


def _without_constants(job: Job, outcome: Outcome, max_models: int | None) -> Outcome:
    """Give constant columns 0 if the constraints allow that at no cost."""
    constant, w = job.risk.pairs.columns.constant, outcome.point.w
    if not w[constant].any():
        return outcome
    zeroed = w * ~constant
    try:
        if job.region.violation(zeroed) <= 1e-9:
            point = job.risk.at(zeroed)
        else:
            narrowed = replace(
                job,
                region=job.region.only(~constant),
                start=w,
                tol=job.tol / 10,
                max_iter=40 if job.risk.loss.smooth else 200,
                cutoff=outcome.objective + job.tol,
            )
            point = best_effort(narrowed).point
    except (InfeasibleError, SolverError):
        return outcome
    tidy = replace(outcome, point=point, objective=point.value + job.region.penalty(point.w))
    few = np.count_nonzero(point.w) <= (max_models or len(w))
    return tidy if few and tidy.gap <= max(job.tol, outcome.gap) else outcome
