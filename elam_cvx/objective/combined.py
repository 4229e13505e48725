"""Sums and maxima of objectives on the same weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from elam_cvx.data.block import Columns
from elam_cvx.objective.base import Evaluate, Objective, Point

if TYPE_CHECKING:
    import cvxpy as cp


class Sum:
    """This objective is ``sum(coefficients * parts)``, with coefficients above 0."""

    def __init__(self, parts: Sequence[Objective], coefficients: np.ndarray) -> None:
        self.parts, self._coefficients = parts, coefficients
        self.name, self.n_pairs = parts[0].name, sum(part.n_pairs for part in parts)
        self.scale, self.n_rows = parts[0].scale, sum(part.n_rows for part in parts)
        self.convex = all(part.convex for part in parts)
        self.smooth = all(part.smooth for part in parts)
        self.may_be_smooth = all(part.may_be_smooth for part in parts)
        self.curved = all(part.curved for part in parts)
        self.fixed = all(part.fixed for part in parts)
        self.minimum = self._total([part.minimum for part in parts])
        self.at_zero = self._total([part.at_zero for part in parts])
        self.columns = Columns.joint([part.columns for part in parts])

    def _total(self, values: list[float]) -> float:
        return float(self._coefficients @ values)

    def at(self, w: np.ndarray) -> Point:
        point = SumPoint([part.at for part in self.parts], self._coefficients, w)
        point.row_length = self.columns.row_length
        return point

    def subsampled(self) -> Objective | None:
        return self._with([part.subsampled() for part in self.parts])

    def within(self, allowance: float) -> Objective | None:
        return self._with([part.within(allowance) for part in self.parts])

    def _with(self, others: Sequence[Objective | None]) -> Objective | None:
        parts = [other or part for other, part in zip(others, self.parts, strict=True)]
        return type(self)(parts, self._coefficients) if any(others) else None

    def logistic(self) -> Objective:
        return Sum([part.logistic() for part in self.parts], self._coefficients)

    def smoothed(self, width: float) -> Objective | None:
        parts = [smooth for part in self.parts if (smooth := part.smoothed(width))]
        return Sum(parts, self._coefficients) if len(parts) == len(self.parts) else None

    def terms(self) -> list[tuple[float, Objective]]:
        parts = zip(self._coefficients, self.parts, strict=True)
        return [(c * factor, term) for c, part in parts for factor, term in part.terms()]

    def expression(self, w: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        import cvxpy as cp

        terms, links = zip(*(part.expression(w) for part in self.parts), strict=True)
        return self._join(cp.hstack(terms)), [link for some in links for link in some]

    def _join(self, terms: cp.Expression) -> cp.Expression:
        return self._coefficients @ terms

    def audit(self, witnesses: Sequence[np.ndarray], radius: np.ndarray) -> None:
        for part in self.parts:
            part.audit(witnesses, radius)


class Max(Sum):
    """The greatest of the parts. The coefficients serve only `logistic`, which stays a sum."""

    def __init__(self, parts: Sequence[Objective], coefficients: np.ndarray | None = None) -> None:
        super().__init__(parts, np.full(len(parts), 1 / len(parts)))
        self.smooth = self.may_be_smooth = False

    def _total(self, values: list[float]) -> float:
        return max(values)

    def smoothed(self, width: float) -> Objective | None:
        return None

    def terms(self) -> list[tuple[float, Objective]]:
        return [(1.0, self)]

    def at(self, w: np.ndarray) -> Point:
        return MaxPoint([part.at(w) for part in self.parts])

    def _join(self, terms: cp.Expression) -> cp.Expression:
        return terms.max()


class SumPoint(Point):
    def __init__(self, parts: Sequence[Evaluate], coefficients: np.ndarray, w: np.ndarray) -> None:
        self.w, self._coefficients, self._points = w, coefficients, [part(w) for part in parts]
        self.value = float(coefficients @ [point.value for point in self._points])
        self.noise = float(2 * coefficients @ [point.noise for point in self._points])

    def differences(self) -> Iterator[np.ndarray]:
        return (d for point in self._points for d in point.differences())

    def differentiate(self) -> np.ndarray:
        parts = [point.differentiate() for point in self._points]
        return np.tensordot(self._coefficients, parts, axes=1)

    def hessian(self, columns: np.ndarray | None = None, exact: bool = False) -> np.ndarray:
        parts = zip(self._coefficients, self._points, strict=True)
        return np.asarray(sum(c * point.hessian(columns, exact) for c, point in parts))


class MaxPoint(Point):
    """A point of a maximum takes the greatest part's tangent, which lies under the maximum."""

    def __init__(self, points: Sequence[Point]) -> None:
        self._points, self._top = points, max(points, key=lambda point: point.value)
        self.w, self.value, self.noise = self._top.w, self._top.value, self._top.noise

    def branches(self) -> Sequence[Point]:
        return self._points

    @cached_property
    def value_error(self) -> float:
        return max(point.value + point.value_error for point in self._points) - self.value

    def differentiate(self) -> np.ndarray:
        return np.array([self._top.gradient, self._top.gradient_error])

    def hessian(self, columns: np.ndarray | None = None, exact: bool = False) -> np.ndarray:
        return self._top.hessian(columns, exact)
