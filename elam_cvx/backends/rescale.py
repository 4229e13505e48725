"""The best feasible multiple of some weights."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from elam_cvx.backends.job import Risk
from elam_cvx.backends.region import FEASIBLE, Region

_GOLDEN = (math.sqrt(5) - 1) / 2


def best_multiple(risk: Risk, region: Region, C: float, w: np.ndarray) -> np.ndarray:
    """``t * w`` with the least objective; ``w`` itself if no multiple is feasible."""
    if not w.max() > 0 or w.min() < -FEASIBLE * w.max():
        return w
    direction = np.maximum(w, 0.0) / w.max()
    low, high = 0.0, C
    if not region.plain:
        # Per unit of weight: a tiny multiple would meet any constraint on shares.
        def broken(t: float) -> float:
            return region.violation(t * direction) / (t * direction.sum())

        safest = min((C, _least(broken, C)), key=broken)
        if broken(safest) > FEASIBLE:
            return w
        allowed = broken(safest) * (1 + 1e-6) + 1e-13

        def fits(t: float) -> bool:
            return broken(t) <= allowed and region.violation(t * direction) <= FEASIBLE

        if region.violation(safest * direction) > FEASIBLE:
            return w
        low, high = _edge(fits, safest, 0.0), C if fits(C) else _edge(fits, safest, C)

    def objective(t: float) -> float:
        return risk.at(t * direction).value + region.penalty(t * direction)

    # Halve first: the best multiple may be orders of magnitude below the largest.
    best, value = high, objective(high)
    while best / 2 > max(low, 1e-30 * C):
        lower = objective(best / 2)
        if lower >= value and math.isfinite(value):
            break
        best, value = best / 2, lower
    bounds = (max(low, best / 2), min(high, 2 * best))
    found = minimize_scalar(objective, bounds=bounds, method="bounded", options={"xatol": 0.0})
    return min((best, float(found.x), low), key=objective) * direction


def _least(function: Callable[[float], float], high: float) -> float:
    """Golden-section search to the last digit, which Brent's method stops short of at a kink."""
    low = 0.0
    left, right = high - _GOLDEN * high, _GOLDEN * high
    at_left, at_right = function(left), function(right)
    for _ in range(80):
        if at_left <= at_right * (1 + 1e-9):
            if at_left <= 1e-15:
                break
            high, right, at_right = right, left, at_left
            left = high - _GOLDEN * (high - low)
            at_left = function(left)
        else:
            low, left, at_left = left, right, at_right
            right = low + _GOLDEN * (high - low)
            at_right = function(right)
    return left


def _edge(fits: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(50):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if fits(middle) else (inside, middle)
    return inside
