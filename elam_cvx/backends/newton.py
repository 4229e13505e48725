"""Newton's method: minimise the quadratic model over the feasible set, then search the line."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elam_cvx.backends.certificate import Ledger, first_point
from elam_cvx.backends.job import Ending, Job, Outcome, Risk
from elam_cvx.errors import SolverError, TooLargeError
from elam_cvx.pairs.point import Point

MAX_COLUMNS = 4_000  # of one Hessian
MAX_MODELLED_COLUMNS = 1_000  # of one that an interior-point solver factors many times
_ENTERING = 8  # models that may join the blend in one step, at least


def solve(job: Job) -> Outcome:
    region = job.region
    if not region.plain and np.count_nonzero(region.upper) > MAX_MODELLED_COLUMNS:
        raise TooLargeError(
            f"solver='newton' takes at most {MAX_MODELLED_COLUMNS:,} models under constraints or "
            "a penalty. Use solver='first-order'."
        )
    ledger = Ledger(job, "newton", max_iter=300, patience=4)
    point, objective = first_point(job, _guess(job))
    curvature, minorant = _Curvature(job.risk), None
    while True:
        ledger.visit(point, objective)
        ledger.tangent(point, minorant)
        if ending := ledger.ending():
            return ledger.close(ending)
        columns = _working_set(job, point)
        moved = None
        if len(columns):
            hessian = curvature.at(point, columns, ledger.slack)
            try:
                step = region.step(point.w, point.gradient, hessian, columns)
            except SolverError:
                return ledger.close(Ending.STALLED)
            minorant = step.minorant
            if minorant is not None:
                ledger.tangent(point, minorant)
            moved = _search(job, point, objective, step.w, ledger.noise(point))
        ledger.n_iter += 1
        if moved is not None:
            point, objective = moved
        elif not curvature.sharpen():
            return ledger.close(Ending.STALLED)


def _guess(job: Job) -> np.ndarray | None:
    """The optimum on a sample of the rows, which leaves only the last few steps to do on all."""
    thinned = job.risk.thinned if job.start is None else None
    if thinned is None:
        return None
    return solve(replace(job, risk=thinned, tol=1e-3, max_iter=30, cutoff=np.inf)).point.w


def _working_set(job: Job, point: Point) -> np.ndarray:
    """The models in the blend, and those that most want to join it."""
    upper = job.region.upper
    if not job.region.plain:
        return upper.nonzero()[0]
    inside = point.w > 0
    wanting = (~inside & (point.gradient < 0) & (upper > 0)).nonzero()[0]
    room = max(_ENTERING, int(np.count_nonzero(inside)))
    if len(wanting) > room:
        pull = point.gradient[wanting] / job.risk.pairs.columns.spread[wanting]
        wanting = wanting[np.argpartition(pull, room)[:room]]
    inside[wanting] = True
    columns = inside.nonzero()[0]
    if len(columns) > MAX_COLUMNS:
        raise TooLargeError(
            f"solver='newton' holds at most {MAX_COLUMNS:,} models in the blend at once. "
            "Use solver='first-order'."
        )
    return columns


class _Curvature:
    """Hessians from a sample of the rows, mended by secants, for as long as they converge fast."""

    def __init__(self, risk: Risk) -> None:
        self._thinned, self._convex = risk.thinned, risk.loss.convex
        self._secants: list[tuple[np.ndarray, np.ndarray]] = []
        self._last: tuple[np.ndarray, np.ndarray, float] | None = None
        self._sampled: tuple[np.ndarray, np.ndarray] | None = None
        self._slow_steps = 0

    def sharpen(self) -> bool:
        """Use all rows from now on; False if that was so already."""
        sampled, self._thinned = self._thinned is not None, None
        return sampled

    def at(self, point: Point, columns: np.ndarray, slack: float) -> np.ndarray:
        if self._last is not None:
            w, gradient, earlier = self._last
            self._secants.append((point.w - w, point.gradient - gradient))
            self._slow_steps += slack > 0.3 * earlier
            if self._slow_steps >= 2:
                self.sharpen()
        if self._thinned is None:
            self._last = None
            hessian = point.hessian(columns)
        else:
            self._last = (point.w, point.gradient, slack)
            hessian = self._from_sample(self._thinned, point.w, columns)
        if self._convex:
            return hessian
        values, vectors = np.linalg.eigh(hessian)
        return (vectors * np.abs(values)) @ vectors.T

    def _from_sample(self, thinned: Risk, w: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self._sampled is None or not np.isin(columns, self._sampled[0]).all():
            self._sampled = (columns, thinned.at(w).hessian(columns))
        known = np.searchsorted(self._sampled[0], columns)
        hessian = self._sampled[1][np.ix_(known, known)]
        for move, change in self._secants:
            if np.count_nonzero(move[columns]) == np.count_nonzero(move):
                move, change = move[columns], change[columns]
                image = hessian @ move
                if move @ change > 0 and move @ image > 0:  # the BFGS update
                    hessian += np.outer(change, change / (move @ change))
                    hessian -= np.outer(image, image / (move @ image))
        return hessian


def _search(
    job: Job, point: Point, objective: float, target: np.ndarray, noise: float
) -> tuple[Point, float] | None:
    """A better point on the way to ``target`` or beyond, with its objective."""
    region, w = job.region, point.w
    move = target - w
    if not move.any():
        return None

    def visit(u: np.ndarray) -> tuple[Point, float]:
        trial = job.risk.at(u)
        return trial, trial.value + region.penalty(u)

    noise += point.value_error
    trial, value = visit(target)
    promised = min(0.0, point.gradient @ move + (value - trial.value) - (objective - point.value))
    length = 1.0
    while not value <= objective + 1e-4 * length * promised + noise:
        # A rise by orders of magnitude means that the step is too long by orders too.
        length *= 0.5 if value - objective < -10 * length * promised else 0.05
        if length < 1e-30:
            return None
        trial, value = visit(w + length * move)
    # A parabola gains half of what its slope promises; an exponential tail gains more.
    if region.plain and length == 1 and value < objective + 0.57 * promised - 100 * noise:
        while value - job.risk.loss.minimum > job.tol / 10 and length < 1e6:
            length *= 2
            further, lower = visit(region.nearest(w + length * move))
            if not lower < value:
                break
            trial, value, gain = further, lower, (value - lower) / (objective - lower)
            if gain < 0.15:
                break
    return trial, value
