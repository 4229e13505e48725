"""Run a user's own solver, and judge what it recorded once the clock has stopped."""

from __future__ import annotations

import math
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from elam_cvx.backends.job import Ending, Job, Outcome
from elam_cvx.backends.region import FEASIBLE
from elam_cvx.errors import SolverError
from elam_cvx.losses import Loss, Squared
from elam_cvx.pairs.methods import Method
from elam_cvx.pairs.point import Point
from elam_cvx.pairs.sets import Draw
from elam_cvx.solution import Iterate


def name_of(solver: Any) -> str:
    return str(getattr(solver, "name", type(solver).__name__))


class JobTask:
    """The ``elam_cvx.solution.Task`` for a job."""

    def __init__(self, job: Job) -> None:
        self._job, upper = job, job.region.upper
        self.n_models, self.C, self.plain = len(upper), float(upper.max()), job.region.plain
        self.start = job.region.project(np.zeros(len(upper)) if job.start is None else job.start)
        self.seed, self.options, self.tol = job.seed, dict(job.options), job.tol
        self.max_iter = job.max_iter
        self.began = perf_counter()
        self.time_limit = None if job.deadline == math.inf else max(0.0, job.deadline - self.began)
        self.records: list[tuple[float, np.ndarray]] = []
        self._rng = np.random.default_rng(job.seed)
        self._point: Point | None = None

    @property
    def loss(self) -> Loss:
        return self._job.risk.loss

    @cached_property
    def smoothness(self) -> float:
        pairs = self._job.risk.pairs
        squares = pairs.evaluator(Method(Squared(), None))(np.zeros(self.n_models)).hessian() / 2
        bend = self.loss.max_curvature(2 * self.C * float(pairs.columns.size.sum()))
        return bend * float(np.linalg.eigvalsh(squares)[-1])

    def _at(self, w: np.ndarray) -> Point:
        if self._point is None or not np.array_equal(self._point.w, w):
            self._point = self._job.risk.at(np.array(w, dtype=float))
        return self._point

    def value(self, w: np.ndarray) -> float:
        return self._at(w).value

    def gradient(self, w: np.ndarray) -> np.ndarray:
        return self._at(w).gradient.copy()

    def hessian(self, w: np.ndarray) -> np.ndarray:
        return self._at(w).hessian(exact=True)

    @cached_property
    def _draw(self) -> Draw:
        return self._job.risk.pairs.sampler()

    def batch_gradient(self, w: np.ndarray, n_pairs: int) -> np.ndarray:
        listing = self._draw(n_pairs, self._rng)
        differences = listing.differences(listing.block.matrix())
        return self.loss.derivative(differences @ w) @ differences / n_pairs

    def penalty(self, w: np.ndarray) -> float:
        return self._job.region.penalty(np.asarray(w, dtype=float))

    def project(self, w: np.ndarray, step: float = 0.0) -> np.ndarray:
        region, w = self._job.region, np.asarray(w, dtype=float)
        if step == 0 or not self._job.terms.penalties:
            return region.nearest(w)
        inside = np.clip(w, 0.0, region.upper)
        return region.step(inside, (inside - w) / step, np.full(len(w), 1 / step)).w

    def classes(self) -> tuple[np.ndarray, np.ndarray]:
        block = self._job.risk.pairs.gather("task.classes()")
        if block.weight is not None or block.strata is not None:
            raise ValueError("task.classes() cannot describe sample weights or strata.")
        x = block.matrix()
        return x[block.side == 0], x[block.side == 1]

    def record(self, w: np.ndarray) -> bool:
        self.records.append((perf_counter() - self.began, np.array(w, dtype=float)))
        return self.spent() is not None

    def spent(self) -> Ending | None:
        if len(self.records) >= (self.max_iter or math.inf):
            return Ending.ITERATIONS
        return Ending.TIME if perf_counter() >= self._job.deadline else None


def solve(job: Job, solver: Any) -> Outcome:
    name, region, task = name_of(solver), job.region, JobTask(job)
    result = solver.solve(task)
    seconds, ending = perf_counter() - task.began, task.spent() or Ending.RETURNED

    def usable(w: Any) -> bool:
        return np.shape(w) == (task.n_models,) and bool(np.isfinite(w).all())

    def excess(w: np.ndarray) -> float:
        # A constant column's weight is idle, whatever the solver left there.
        top = np.where(job.risk.pairs.columns.constant & region.plain, math.inf, region.upper)
        return max(-w.min(), (w - top).max(), region.violation(w))

    def judge(w: np.ndarray) -> float:
        if not usable(w) or excess(w) > FEASIBLE:
            return math.inf
        return job.risk.at(w).value + region.penalty(w)

    if not usable(result):
        raise SolverError(
            f"solver {name}: solve(task) must return {task.n_models} finite weights; "
            f"it gave {result!r:.80}."
        )
    weights = np.array(result, dtype=float)
    if excess(weights) > FEASIBLE:
        raise SolverError(
            f"solver {name} returned weights that break a bound or constraint by "
            f"{excess(weights):.3g}. Pass them through task.project first."
        )
    point = job.risk.at(region.project(weights))
    objective = point.value + region.penalty(point.w)
    trace = [Iterate(time, w, judge(w)) for time, w in task.records]
    if not trace or not np.array_equal(trace[-1].weights, point.w):
        trace.append(Iterate(seconds, point.w, objective))
    return Outcome(point, objective, None, ending, name, len(task.records), seconds, tuple(trace))
