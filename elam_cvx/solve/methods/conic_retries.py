"""Further runs of a named conic solver, where its first one fails or falls short."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np

from elam_cvx.errors import SolverError
from elam_cvx.solution import Attempt, Iterate
from elam_cvx.solve.job import Job, Outcome
from elam_cvx.solve.methods import conic

_INTERIOR_POINT = ("CLARABEL", "ECOS")
_RESTATEMENTS = 6
_FIRST_RADIUS = 10.0  # in units, or multiples of a weight
_WIDER, _NARROWER = 10, 0.1  # factors on the radius, by whether the weights came near the edge


def solve_with_retries(job: Job, name: str) -> Outcome:
    """Run a conic solver, and retry on a rescaled problem if Clarabel or ECOS falls short.

    Each new statement covers a box around the solver's own best weights, which shrinks while they
    lie well inside it. A user who sets options or counts iterations wants none of that.
    """
    if not job.retry:
        return conic.solve_as_stated(job, name)
    is_tuned = bool(job.options) or job.max_iter is not None
    if name not in _INTERIOR_POINT or is_tuned or job.reference is None:
        return conic.solve(job, name)
    tries = _Tries(job, name)
    tries.make(partial(conic.solve, job, name))
    radius = _FIRST_RADIUS
    for k in range(_RESTATEMENTS):
        if perf_counter() >= job.deadline or tries.is_settled(job.reference()):
            break
        centre = (
            job.region.project(np.zeros(len(job.region.box)))
            if tries.best is None
            else tries.best.point.w
        )
        half_width = radius * np.maximum(job.region.unit, np.abs(centre))
        # Of the mean and the sum, either can suit a solver where the other does not.
        factor = job.risk.n_pairs if k % 2 else 1
        box = job.region.box.near(centre, half_width)
        found = tries.make(partial(conic.solve_restated, job, name, box, centre, factor))
        held = found is not None and (np.abs(found.point.w - centre) > half_width / 2).any()
        radius *= _WIDER if held else _NARROWER
    return tries.outcome()


class _Tries:
    """One solver's runs on one problem, and all that they spent."""

    def __init__(self, job: Job, name: str) -> None:
        self._job, self._label = job, name.lower()
        self.best: Outcome | None = None
        self._errors: list[SolverError] = []
        self._attempts: list[Attempt] = []
        self._n_iter, self._modelling_seconds = 0, 0.0

    def make(self, run: Callable[[], Outcome]) -> Outcome | None:
        began = perf_counter()
        try:
            found = run()
        except SolverError as error:
            self._errors.append(error)
            self._attempts.append(Attempt(self._label, str(error), perf_counter() - began))
            return None
        self._attempts.append(Attempt(self._label, found.ending.value, found.seconds))
        self._n_iter += found.n_iter
        self._modelling_seconds += found.modelling_seconds
        if self.best is None or found.ceiling < self.best.ceiling:
            self.best = found
        return found

    def is_settled(self, reference: Outcome) -> bool:
        """Tell whether better weights could no longer change the verdict."""
        job, bound = self._job, reference.lower_bound
        assert bound is not None
        goal = bound + job.tol if reference.gap < job.tol else reference.ceiling + job.tol
        return self.best is not None and (self.best.ceiling <= goal or bound >= job.cutoff)

    def outcome(self) -> Outcome:
        if self.best is None:
            raise self._errors[0]
        seconds = sum(attempt.seconds for attempt in self._attempts)
        return replace(
            self.best,
            n_iter=self._n_iter,
            seconds=seconds,
            trace=(Iterate(seconds, self.best.point.w, self.best.objective, self._n_iter),),
            modelling_seconds=self._modelling_seconds,
            attempts=tuple(self._attempts),
        )
