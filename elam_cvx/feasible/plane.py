"""A plane under the risk."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elam_cvx.objective.base import Point


@dataclass(frozen=True, eq=False)
class Plane:
    """F is above ``value + g'(u - at)`` for some g in ``slope +- error``.

    It is a mixture of the tangents at ``witnesses``; with a ``width``, those of F smoothed.
    """

    at: np.ndarray
    value: float
    slope: np.ndarray
    error: np.ndarray
    witnesses: Sequence[np.ndarray] = ()
    width: float = 0.0

    @classmethod
    def tangent(cls, point: Point) -> Plane:
        value = point.value - point.value_error
        return cls(point.w, value, point.gradient, point.gradient_error, (point.w,))

    @classmethod
    def flat(cls, at: np.ndarray, value: float) -> Plane:
        return cls(at, value, np.zeros(len(at)), np.zeros(len(at)))
