"""What a user's own solver is given, and the count of what it does."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator, eigsh

from elam_cvx.feasible.penalised_box import PenalisedBox
from elam_cvx.feasible.region import Statement
from elam_cvx.losses import Loss, Squared
from elam_cvx.objective.base import Point
from elam_cvx.objective.metered import Work
from elam_cvx.objective.pairs import Draw, Pairs
from elam_cvx.objective.risk import PairRisk
from elam_cvx.objective.sums.listed import Listing
from elam_cvx.problem.proximal import proximal, sparse_proximal
from elam_cvx.solution import Iterate
from elam_cvx.solve.job import Ending, Job
from elam_cvx.validation.settings import as_count, as_positive

# With no budget given: how often to look whether it is done, and when to stop it regardless.
LOOK_EVERY, DEFAULT_RECORDS = 1_000, 50_000
_DENSE_EIGENVALUES = 1_000


class _Visits:
    """The value and the derivatives at a point share a pass. Asking for one twice makes another."""

    def __init__(self) -> None:
        self._w, self._served = np.zeros(0), set[str]()

    def is_new(self, w: np.ndarray, wanted: str) -> bool:
        if new := wanted in self._served or not np.array_equal(w, self._w):
            self._w, self._served = np.array(w), set()
        self._served.add(wanted)
        return new


def _gradient_of(statement: Statement, w: np.ndarray) -> np.ndarray:
    """Return CVXPY's gradient of the penalty at ``w``."""
    remedy = "task.project(w, step) takes a proximal step, which needs none."
    statement.w.value = w
    try:
        gradient = statement.penalty.grad.get(statement.w, np.zeros(len(w)))
    except NotImplementedError as error:
        raise ValueError(f"CVXPY has no gradient for an atom in the penalty. {remedy}") from error
    if gradient is None:
        raise ValueError(f"The penalty has no gradient on or beyond its domain's edge. {remedy}")
    return np.array(gradient.toarray() if issparse(gradient) else gradient, dtype=float).ravel()


class DrawnPairs:
    """These drawn pairs implement ``elam_cvx.solution.Batch``."""

    def __init__(self, listing: Listing, loss: Loss, work: Work) -> None:
        self._listing, self._loss, self._work = listing, loss, work
        self._x, self._visits = listing.block.scores(), _Visits()

    def _differences(self, w: np.ndarray, wanted: str) -> np.ndarray:
        if self._visits.is_new(w, wanted):
            self._d = self._listing.differences(self._x.matvec(np.asarray(w, dtype=float)))
            self._work.rows_read += 2 * len(self._d)
        return self._d

    def value(self, w: np.ndarray) -> float:
        return float(self._loss.value(self._differences(w, "value")).mean())

    def gradient(self, w: np.ndarray) -> np.ndarray:
        slopes = self._loss.derivative(self._differences(w, "gradient"))
        return self._x.rmatvec(np.subtract(*self._listing.by_row(slopes))) / len(slopes)

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        listing = self._listing
        self._work.rows_read += 2 * len(listing.positive_rows)
        return self._x.take(listing.positive_rows), self._x.take(listing.negative_rows)


class JobTask:
    """This class implements ``elam_cvx.solution.Task`` for a job."""

    def __init__(
        self,
        job: Job,
        pairs: Pairs,
        loss: Loss,
        kinks: str,
        is_optimal: Callable[[np.ndarray], bool],
        max_models: int | None,
    ) -> None:
        self._pairs, self.loss, self._kinks = pairs, loss, kinks
        self._job, self._is_optimal, box = job, is_optimal, job.region.bounds
        searched = job.region.box  # a subproblem of max_models holds some weights at 0
        held = (searched.width == 0) & ~job.risk.columns.constant
        self.lower, self.upper = np.where(held, searched.lower, [box.lower, box.upper])
        self.n_models, self.C, self.max_models = len(box), float(box.radius.max()), max_models
        self.plain = job.region.plain and max_models is None
        self.constrained = job.region.constrained or max_models is not None
        self.start = job.region.project(np.zeros(len(box)) if job.start is None else job.start)
        self.seed, self.tol = job.seed, job.tol
        self.options: Mapping[str, Any] = dict(job.options)
        self.max_iter, self.n_rows = job.max_iter, job.work.n_rows
        self.max_passes = None if job.max_passes == math.inf else job.max_passes
        self.began = perf_counter()
        self.time_limit = None if job.deadline == math.inf else max(0.0, job.deadline - self.began)
        self.records: list[Iterate] = []  # without their objectives
        self.on_record: Callable[[Iterate], None] | None = None  # called off the clock
        self._risk, self._work = job.metered().risk, job.work
        self._own_passes: float | None = None
        self._reads_rows = False
        self._rng = np.random.default_rng(job.seed)
        self._point: Point
        self._visits = _Visits()
        self._stopped: Ending | None = None

    @cached_property
    def smoothness(self) -> float:
        if self._kinks:
            return math.inf
        pairs, squared = self._pairs, PairRisk(self._pairs, Squared())
        origin = squared.at(np.zeros(self.n_models))
        if self.n_models <= _DENSE_EIGENVALUES:
            largest = np.linalg.eigvalsh(origin.hessian())[-1]
        else:  # the gradient is affine

            def times(v: np.ndarray) -> np.ndarray:
                return squared.at(v.ravel().copy()).gradient - origin.gradient

            hessian = LinearOperator((self.n_models,) * 2, times, dtype=float)
            largest = 1.001 * eigsh(hessian, 1, v0=np.ones(self.n_models), tol=1e-6)[0][0]
        largest_difference = 2 * float(self._job.region.box.radius @ pairs.columns.size)
        return self.loss.max_curvature(largest_difference) * float(largest) / 2

    def _at(self, w: np.ndarray, wanted: str) -> Point:
        if self._visits.is_new(w, wanted):
            self._point = self._risk.at(np.array(w, dtype=float))
        return self._point

    def value(self, w: np.ndarray) -> float:
        return self._at(w, "value").value

    def gradient(self, w: np.ndarray) -> np.ndarray:
        return self._at(w, "gradient").gradient.copy()

    def hessian(self, w: np.ndarray) -> np.ndarray:
        return self._at(w, "hessian").hessian(exact=True)

    @cached_property
    def _sampler(self) -> Draw:
        if self._kinks:
            raise ValueError(f"Drawn pairs give no unbiased gradient under {self._kinks}.")
        return self._pairs.sampler()

    def draw(self, n_pairs: int) -> DrawnPairs:
        listing = self._sampler(as_count(n_pairs, "n_pairs"), self._rng)
        self._work.pairs_drawn += int(n_pairs)
        return DrawnPairs(listing, self.loss, self._work)

    def batch_gradient(self, w: np.ndarray, n_pairs: int) -> np.ndarray:
        return self.draw(n_pairs).gradient(w)

    def penalty(self, w: np.ndarray) -> float:
        return self._job.region.penalty(np.asarray(w, dtype=float))

    @cached_property
    def _statement(self) -> Statement:
        return self._job.region.statement()

    def penalty_gradient(self, w: np.ndarray) -> np.ndarray:
        region, w = self._job.region, np.asarray(w, dtype=float)
        if not region.penalised:
            return np.zeros(len(w))
        if not isinstance(region, PenalisedBox):
            return _gradient_of(self._statement, w)
        # A weight of one sign has no kink at 0: its slope there is that of its own side.
        sides = 1.0 * (self.upper > 0) - (self.lower < 0)
        return 2 * region.ridge * w + region.lasso * np.where(w == 0, sides, np.sign(w))

    def project(self, w: np.ndarray, step: float = 0.0) -> np.ndarray:
        region, w = self._job.region, np.asarray(w, dtype=float)
        if self.max_models is None:
            return proximal(region, w, step)
        return sparse_proximal(region, w, step, self.max_models)

    def classes(self) -> tuple[np.ndarray, np.ndarray]:
        block = self._pairs.gather("task.classes()")
        if block.weight is not None or block.strata is not None:
            raise ValueError("task.classes() cannot describe sample weights or strata.")
        x, self._reads_rows = block.scores(), True
        return x.take(block.side == 0), x.take(block.side == 1)

    def record(
        self, w: np.ndarray, *, iteration: int | None = None, passes: float | None = None
    ) -> bool:
        if passes is not None:
            self._own_passes = float(passes) and as_positive(passes, "passes")
        self.records.append(self.iterate(np.array(w, dtype=float), iteration))
        paused = perf_counter()
        if self.on_record is not None:
            self.on_record(self.records[-1])
        counted = self.max_passes is not None and self.passes > 0
        unlimited = self.max_iter is None and self.time_limit is None and not counted
        if unlimited and len(self.records) % LOOK_EVERY == 0:
            self._look()
        self.began += perf_counter() - paused
        return self.spent() is not None

    @property
    def passes(self) -> float:
        unknown = self._reads_rows and self._own_passes is None
        return math.nan if unknown else self._work.passes + (self._own_passes or 0.0)

    def iterate(self, w: np.ndarray, iteration: int | None = None) -> Iterate:
        """Return the next row of the trace."""
        if iteration is None:
            iteration = self.records[-1].iteration + 1 if self.records else 0
        seconds = perf_counter() - self.began
        return Iterate(seconds, w, math.nan, int(iteration), self.passes, self._work.pairs_drawn)

    def _look(self) -> None:
        recent = np.array([row.weights for row in self.records[-LOOK_EVERY:]])
        if self._is_optimal(recent[-1]):
            self._stopped = Ending.CONVERGED
        elif not np.isfinite(recent[-1]).all() or (recent == recent[-1]).all():
            self._stopped = Ending.STALLED
        elif len(self.records) >= DEFAULT_RECORDS:
            self._stopped = Ending.RECORDS

    def spent(self) -> Ending | None:
        if self.max_iter is not None and len(self.records) >= self.max_iter:
            return Ending.ITERATIONS
        if self.passes >= self._job.max_passes:
            return Ending.PASSES
        return Ending.TIME if perf_counter() >= self._job.deadline else self._stopped
