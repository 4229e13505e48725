"""Run a solver, and give every outcome a lower bound."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from time import perf_counter

import numpy as np

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.region import Region
from elam_cvx.objective.base import Objective, Point
from elam_cvx.solve import best_subset
from elam_cvx.solve.bounds.ranges import confined
from elam_cvx.solve.job import Job, Outcome
from elam_cvx.solve.ledger import cross_checked
from elam_cvx.solve.policy import Backend, best_effort, polish, with_our_bound

_SUBSET_TOL = 1e-10  # the tol of the reference solve under max_models
_START_TOL = 1e-4  # the tol of the logistic solve that starts a non-convex loss


class Driver:
    """The driver solves one problem, and keeps the polished optimum that judges outside weights."""

    def __init__(self, max_models: int | None) -> None:
        self._max_models = max_models
        self._reference: Outcome | None = None
        self._confined: Region | None = None

    def __reduce__(self) -> tuple[type, tuple[int | None]]:
        return type(self), (self._max_models,)

    def confined(self, risk: Objective, region: Region, deadline: float) -> Region:
        """Return the region with its variables' ranges. They are kept if time did not run out."""
        if self._confined is not None and risk.fixed:
            return self._confined
        narrowed = confined(risk, region, self._max_models, deadline)
        self._confined = narrowed if perf_counter() < deadline else None
        return narrowed

    def run(self, job: Job, backend: Backend, takes_limit: bool = False) -> Outcome:
        """Run the back end. Unless it takes ``max_models`` itself, it solves a search's parts."""
        if not job.risk.convex:
            return backend(job if job.start is not None else _from_logistic(job))
        if self._max_models is not None and not takes_limit:
            outcome = best_subset.solve(job, partial(_bounded, backend), self._max_models)
        else:
            outcome = _bounded(backend, job, partial(self.reference, job))
        return _without_constants(job, outcome, self._max_models)

    def reference(self, job: Job) -> Outcome:
        if self._reference is None or not _still_holds(job.risk, self._reference.point):
            if self._max_models is None:
                reference = polish(job)
            else:
                reference = best_subset.solve(
                    _unlimited(job, _SUBSET_TOL), polish, self._max_models
                )
            _ = reference.point.gradient  # computed now, to be compared later
            self._reference = reference
        return self._reference

    def withdraw(self, contradiction: float) -> None:
        """Withdraw the reference's bound, which some feasible weights have beaten."""
        assert self._reference is not None
        self._reference = replace(
            self._reference, bound=self._reference.proof.withdrawn(contradiction)
        )


def _unlimited(job: Job, tol: float) -> Job:
    return Job(job.risk, job.region, tol, cutoff=job.cutoff)


def _still_holds(risk: Objective, old: Point) -> bool:
    """Tell whether F is what it was.

    Rows that we read in place, or a user's loss, may have changed.
    """
    if risk.fixed:
        return True
    new = risk.at(old.w.copy())
    same_value = abs(new.value - old.value) <= new.value_error + old.value_error
    errors = new.gradient_error + old.gradient_error
    return same_value and bool((np.abs(new.gradient - old.gradient) <= errors).all())


def _bounded(backend: Backend, job: Job, reference: Callable[[], Outcome] | None = None) -> Outcome:
    reference = cache(reference or partial(polish, job, job.deadline))
    outcome = backend(replace(job, reference=reference))
    return with_our_bound(job, outcome, reference()) if outcome.bound is None else outcome


def _from_logistic(job: Job) -> Job:
    """Start a non-convex loss at the convex optimum, scaled to its sharpness."""
    convex = replace(_unlimited(job, _START_TOL), risk=job.risk.logistic())
    start = best_effort(replace(convex, deadline=job.deadline)).point.w
    return replace(job, start=start * job.risk.scale)


def _without_constants(job: Job, outcome: Outcome, max_models: int | None) -> Outcome:
    """Give constant columns 0 if the constraints allow that at no cost."""
    constant, w = job.risk.columns.constant, outcome.point.w
    zeroed = np.where(constant, job.region.box.origin, w)
    if np.array_equal(zeroed, w):
        return outcome
    try:
        if job.region.is_feasible(zeroed, tolerance=job.region.resolution):
            point = job.risk.at(zeroed)
        else:
            narrowed = replace(
                job,
                region=job.region.only(~constant),
                start=w,
                tol=job.tol / 10,
                max_iter=40 if job.risk.smooth else 200,
                cutoff=outcome.objective + job.tol,
            )
            point = best_effort(narrowed).point
    except (InfeasibleError, SolverError):
        return outcome
    tidy = replace(outcome, point=point, objective=point.value + job.region.penalty(point.w))
    tidy = cross_checked(job, tidy)
    few = np.count_nonzero(point.w) <= (max_models or len(w))
    as_good = tidy.proof.contradiction or tidy.gap <= max(
        job.allowed(outcome.objective), outcome.gap
    )
    return tidy if few and as_good and math.isfinite(tidy.objective) else outcome
