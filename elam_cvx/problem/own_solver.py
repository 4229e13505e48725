"""Run a user's own solver, and judge what it recorded once the clock has stopped."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from elam_cvx.errors import SolverError
from elam_cvx.feasible.region import FEASIBLE
from elam_cvx.losses import Loss
from elam_cvx.objective.pairs import Pairs
from elam_cvx.problem.task import JobTask
from elam_cvx.solution import Task
from elam_cvx.solve.job import Ending, Job, Outcome


class OwnSolver(Protocol):
    def solve(self, task: Task) -> Any: ...


def name_of(solver: str | OwnSolver) -> str:
    if isinstance(solver, str):
        return solver.lower()
    return str(getattr(solver, "name", None) or type(solver).__name__)


def solve(
    job: Job, solver: OwnSolver, pairs: Pairs, loss: Loss, kinks: str, max_models: int | None
) -> Outcome:
    name, region = name_of(solver), job.region

    def usable(w: Any) -> bool:
        return np.shape(w) == (len(region.box),) and bool(np.isfinite(w).all())

    def judge(w: np.ndarray) -> float:
        if not (usable(w) and region.is_feasible(w, max_models)):
            return math.inf
        return job.risk.at(w).value + region.penalty(w)

    def is_optimal(w: np.ndarray) -> bool:
        # Half of tol leaves room for rounding, and for a last step after the last record.
        bound = None if job.reference is None else job.reference().lower_bound
        return bound is not None and judge(w) - bound <= job.tol / 2

    task = JobTask(job, pairs, loss, kinks, is_optimal, max_models)
    result = solver.solve(task)
    last, ending = task.iterate(task.start), task.spent() or Ending.RETURNED
    trace = [replace(row, objective=judge(row.weights)) for row in task.records]

    def failure(message: str) -> SolverError:
        error = SolverError(message)
        error.trace = tuple(trace)
        return error

    if not usable(result):
        raise failure(
            f"solver {name}: solve(task) must return {task.n_models} finite weights; "
            f"it gave {result!r:.80}."
        )
    weights = np.array(result, dtype=float)
    # A constant column's weight has no effect, whatever the solver left there.
    weights = np.where(job.risk.columns.constant & region.separable, region.box.origin, weights)
    inside = region.project(weights)
    # Where the optimum is 0, a solver's noise is all there is, and cannot be judged by its size.
    distance = float(np.abs(inside - weights).max())
    if distance > FEASIBLE and not region.is_feasible(weights):
        raise failure(
            f"solver {name} returned weights that break a bound or constraint by "
            f"{distance:.3g}. Pass them through task.project first."
        )
    if max_models and not region.is_feasible(inside, max_models):
        raise failure(
            f"solver {name} returned weights for {np.count_nonzero(inside):,} models, but "
            f"max_models={max_models}. Pass them through task.project first."
        )
    point = job.risk.at(inside)
    objective = point.value + region.penalty(point.w)
    if (
        not trace
        or not np.array_equal(trace[-1].weights, point.w)
        or last.passes > trace[-1].passes
    ):
        trace.append(replace(last, weights=point.w, objective=objective))
    return Outcome(
        point, objective, None, ending, name, len(task.records), last.seconds, tuple(trace)
    )
