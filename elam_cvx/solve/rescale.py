"""The best feasible multiple of some weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import minimize_scalar

from elam_cvx.feasible.region import FEASIBLE, Region
from elam_cvx.objective.base import Objective

_GOLDEN = (math.sqrt(5) - 1) / 2
_SMALLEST = 1e-12  # of the multiples that are tried for feasibility, against the weights' units
_LEAST_MULTIPLE = 1e-30  # of the largest feasible multiple: where halving stops
_EXCESS_MARGIN = 1.01  # times the least excess: the most that still counts as feasible
_EDGE_ACCURACY = 1e-13  # the relative width at which bisection for an edge stops
_NEGLIGIBLE_EXCESS = 1e-4  # of the excess that is enough: where golden sections stop
_LAST_DIGIT = 1e-15  # the relative width at which they stop in any case


def best_multiple(risk: Objective, region: Region, w: np.ndarray) -> np.ndarray:
    """Return the ``t * w`` with the least objective, or ``w`` if no multiple is feasible."""
    bounds = region.bounds
    wrong_sign = np.where(w < 0, bounds.lower >= 0, bounds.upper <= 0)
    if (
        not (w * ~wrong_sign).any()
        or (np.abs(w) > FEASIBLE * region.weight_scale(w))[wrong_sign].any()
    ):
        return w
    direction = w * ~wrong_sign / np.abs(w).max() + 0.0
    span = feasible_multiples(region, direction)
    if span is None:
        return w
    low, high = span

    def objective(t: float) -> float:
        return risk.at(t * direction).value + region.penalty(t * direction)

    # Halve first: the best multiple may be orders of magnitude below the largest.
    best, value = high, objective(high)
    while best / 2 > max(low, _LEAST_MULTIPLE * high):
        lower = objective(best / 2)
        if lower >= value and math.isfinite(value):
            break
        best, value = best / 2, lower
    ends = (max(low, best / 2), min(high, 2 * best))
    with np.errstate(invalid="ignore"):  # a barrier is infinite at an end
        found = minimize_scalar(objective, bounds=ends, method="bounded", options={"xatol": 0.0})
    return min((best, float(found.x), low), key=objective) * direction


def feasible_multiples(region: Region, direction: np.ndarray) -> tuple[float, float] | None:
    """Return the least and the greatest t at which ``t * direction`` is feasible, or None."""
    used, box = direction != 0, region.bounds if region.bounds.is_finite else region.box
    ends = np.array([box.lower[used], box.upper[used]]) / direction[used]
    least, top = max(0.0, ends.min(axis=0).max()), float(ends.max(axis=0).min())
    if box.origin[~used].any() or not 0 < top >= least * (1 - FEASIBLE):
        return None
    if region.separable:
        return min(least, top), top
    excess = cache(lambda t: region.excess(t * direction))
    bottom = _SMALLEST * float((region.unit[used] / np.abs(direction[used])).min())
    safest = _least_excess(excess, bottom, top, region.resolution)
    if excess(safest) > FEASIBLE:
        return None
    allowed = min(FEASIBLE, _EXCESS_MARGIN * excess(safest) + region.resolution / 10)

    def edge(outside: float) -> float:
        inside = outside if excess(outside) <= allowed else safest
        while abs(math.log(inside / outside)) > _EDGE_ACCURACY:
            middle = math.sqrt(inside * outside)
            inside, outside = (middle, outside) if excess(middle) <= allowed else (inside, middle)
        return inside

    low = edge(bottom)
    return 0.0 if low == bottom and excess(0.0) <= allowed else low, edge(top)


def _least_excess(
    excess: Callable[[float], float], bottom: float, top: float, enough: float
) -> float:
    """Return the multiple with the least excess, or one whose excess is small enough.

    It is found by halving, and then by golden sections to the last digit, which an equality needs.
    """
    best = t = top
    while excess(best) > enough and (t := t / 2) > bottom:
        best = min(best, t, key=excess)
    low, high = best / 2, min(top, 2 * best)
    left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    while excess(best) > _NEGLIGIBLE_EXCESS * enough and high - low > _LAST_DIGIT * high:
        best = min(best, left, right, key=excess)
        if excess(left) <= excess(right):
            high, right = right, left
            left = high - _GOLDEN * (high - low)
        else:
            low, left = left, right
            right = low + _GOLDEN * (high - low)
    return best
