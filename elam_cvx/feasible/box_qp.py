"""Minimise a convex quadratic over a box, by an active-set method that gives exact zeros."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dposv

_RIDGE = 1e-13


def solve_box_qp(
    w: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Return the u in ``[lower, upper]`` with the least ``g'(u - w) + (u - w)'H(u - w) / 2``."""
    # The damping vanishes at the optimum, and sends a flat direction to its bound, not to infinity.
    damping = np.abs(gradient) / (1e3 * (upper - lower)) + 1e-300
    diagonal = np.abs(hessian.diagonal())
    damped = hessian.copy()
    ridge = _RIDGE
    while ridge < 1e3:
        damped.flat[:: len(w) + 1] = diagonal * (1 + ridge) + damping
        try:
            return _active_set(w, gradient, damped, lower, upper)
        except np.linalg.LinAlgError:
            ridge *= 100
    return np.clip(w - gradient / (diagonal + damping), lower, upper)


def _active_set(
    w: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    def face_step(free: np.ndarray, slope: np.ndarray) -> np.ndarray:
        face = hessian.take(free, 0).take(free, 1).T  # in Fortran's order, so it is not copied
        _, step, failed = dposv(face, slope.take(free), overwrite_a=True, overwrite_b=True)
        if failed:
            raise np.linalg.LinAlgError
        return step

    def projected_steps(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fix all weights that overshoot at once, which is fast but may not descend."""
        y, y_slope = x.copy(), slope
        while len(free):
            target = y.take(free) - face_step(free, y_slope)
            y[free] = inside = np.minimum(np.maximum(target, lower.take(free)), upper.take(free))
            y_slope = gradient + hessian @ (y - w)
            stays = free[inside == target]
            if len(stays) == len(free):
                break
            free = stays
        return y, y_slope

    def ratio_test_steps(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Stop at the first bound each time, which always descends."""
        y, y_slope = x.copy(), slope
        while len(free):
            move, here = -face_step(free, y_slope), y.take(free)
            bottom, top = lower.take(free), upper.take(free)
            wall = np.where(move > 0, top, bottom)
            with np.errstate(over="ignore"):
                ratios = np.divide(wall - here, move, out=np.full(len(free), 2.0), where=move != 0)
            first = ratios.argmin()
            y[free] = np.clip(here + min(ratios[first], 1.0) * move, bottom, top)
            if ratios[first] < 1:
                y[free[first]] = wall[first]
            y_slope = gradient + hessian @ (y - w)
            free = np.delete(free, first) if ratios[first] < 1 else free[:0]
        return y, y_slope

    x, slope = w, gradient
    for round_ in range(20 + 3 * len(w)):
        can_rise, can_fall = x < upper, x > lower
        inner = can_rise & can_fall
        released = np.where(slope < 0, can_rise, can_fall & (slope > 0)) & ~inner
        if round_ and not released.any():
            break
        y, y_slope = projected_steps((inner | released).nonzero()[0])
        if not (slope + y_slope) @ (y - x) < 0:
            if round_ and released.any():
                inner[np.argmax(released * np.abs(slope) / np.sqrt(hessian.diagonal()))] = True
            y, y_slope = ratio_test_steps(inner.nonzero()[0])
            if round_ and not (slope + y_slope) @ (y - x) < 0:
                break
        x, slope = y, y_slope
    return x
