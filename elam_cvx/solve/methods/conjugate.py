"""Newton's step for very many weights: conjugate gradients, with no matrix.

A product with the Hessian is the change in the gradient over a short move, and so costs two passes
over the rows, for any objective.
"""

from __future__ import annotations

from time import perf_counter

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from elam_cvx.errors import SolverError
from elam_cvx.objective.base import Point
from elam_cvx.solve.job import Job

_MOVE = 1e-6  # of the loss's scale: short enough to be linear, and long enough to keep ten digits
_MOST_PRODUCTS = 300  # of one linear solve
_FACES = 3  # solves of one step, each with the weights that overshot held at their bounds
_CURVATURE = 0.2  # a usual second derivative of a loss of scale 1, for the preconditioner
_FLAT_STEP = 1e3  # in widths of the box, or of its part nearby: a flat direction's damped step
# The lengths that are tried if no clipped move lowers the model.
_BACKTRACKING = 0.25 ** np.arange(1, 12)


def conjugate_step(
    job: Job, point: Point, gradient: np.ndarray, columns: np.ndarray, accuracy: float
) -> tuple[np.ndarray, float]:
    """Return better weights in a separable region, and F's second derivative on the way to them.

    ``accuracy`` is the share of the gradient that the linear solve may leave.
    """
    risk, region, w = job.risk, job.region, point.w
    box, slope = region.orthant(w, gradient)
    deviation = risk.columns.deviations
    # As in `solve_box_qp`, damping sends a flat direction to its bound, not to infinity.
    far = _FLAT_STEP * np.minimum(box.width, 10 * np.maximum(region.unit, np.abs(w))).clip(1e-150)
    added = 2 * region.ridge + np.abs(slope) / far

    def times(v: np.ndarray) -> np.ndarray:
        if perf_counter() >= job.deadline:
            raise SolverError("The time limit ran out during an inner step.")
        size = np.linalg.norm(v * deviation)
        if size == 0:
            return added * v
        step = _MOVE * risk.scale / size
        return (risk.at(w + step * v).gradient - point.gradient) / step + added * v

    diagonal = _CURVATURE / risk.scale * deviation**2 + added + 1e-300
    blocked = np.where(slope > 0, w <= box.lower, w >= box.upper)
    free, move, residual = columns[~blocked[columns]], np.zeros(len(w)), slope
    best, first = (0.0, move, 0.0), None

    def on_face(v: np.ndarray) -> np.ndarray:
        whole = np.zeros(len(w))
        whole[free] = v.ravel()
        return times(whole)[free]

    def try_move(wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Clip the move, and keep it if the model is least there."""
        nonlocal best
        inside = box.clip(w + wanted) - w
        image = times(inside)
        if (model := inside @ (slope + image / 2)) < best[0]:
            best = (model, wanted, inside @ (image - added * inside))
        return inside, slope + image

    for _ in range(_FACES):
        if not len(free):
            break
        shape, wanted = (len(free), len(free)), move.copy()
        wanted[free] += cg(
            LinearOperator(shape, on_face, dtype=float),
            -residual[free],
            rtol=accuracy,
            maxiter=_MOST_PRODUCTS,
            M=sparse.diags_array(1 / diagonal[free]),
        )[0]
        first = wanted if first is None else first
        move, residual = try_move(wanted)
        stays = (box.clip(w + wanted) == w + wanted)[free]
        if stays.all():
            break
        free = free[stays]
    for length in _BACKTRACKING:
        if best[0] < 0 or first is None:
            break
        try_move(length * first)
    return box.clip(w + best[1]), best[2]
