"""A risk of an affine function of shared variables, with the tangents that a search has seen."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from elam_cvx.feasible.box import Box
from elam_cvx.feasible.plane import Plane
from elam_cvx.feasible.region import Region
from elam_cvx.objective.base import Objective, Point
from elam_cvx.objective.vector import RiskVector, VectorPoint
from elam_cvx.solve.bundle import Bundle, around, mixed_hessian
from elam_cvx.summation import rounding

_IDLE_ROUNDS = 5  # an entry's tangent that goes unused for this long is dropped
_UNUSED = 1e-7  # of the greatest multiplier
_ROUNDED = 1e-15  # of a Hessian's diagonal, which keeps it positive definite
_LEAST_SHARE = 1e-15  # of the greatest multiplier, since a sample weight must be above 0


class Visit(NamedTuple):
    """A risk at one point: its entries' values, and bounds on their errors."""

    point: Any
    values: np.ndarray
    errors: np.ndarray


class Cuts(NamedTuple):
    """The rows ``slopes @ z - heights @ t <= limits``, where t stands for the risk's entries."""

    slopes: np.ndarray
    heights: Any
    limits: np.ndarray


class PlacedRisk(ABC):
    """The function ``risk(matrix @ z + offset)`` of z, which has ``size`` entries."""

    size = 1

    def __init__(self, risk: Objective, matrix: sparse.csr_array, offset: np.ndarray) -> None:
        self.risk, self.matrix, self.offset, self.sizes = risk, matrix, offset, abs(matrix)
        self.unit = Region(Box.unbounded(len(offset)), risk.columns).unit

    def argument(self, z: np.ndarray) -> np.ndarray:
        return self.matrix @ z + self.offset

    def radius(self, radius: np.ndarray) -> np.ndarray:
        """Return the largest size of the argument's entries, given that of z's."""
        return self.sizes @ radius + np.abs(self.offset)

    def hessian(
        self, point: Any, multipliers: np.ndarray, damping: float, diagonal: bool
    ) -> np.ndarray:
        """Return the Hessian in z of the entries times their multipliers, or a diagonal like it.

        ``damping`` is the curvature that is added, per unit, so that a step is finite.
        """
        floor = damping * multipliers.sum() * self.unit**-2
        if diagonal:
            usual = multipliers.sum() * self.risk.columns.deviations**2 / 4
            return self.sizes.power(2).T @ (usual + floor)
        inner = self._hessian(point, multipliers)
        inner = inner + np.diag(max(damping, _ROUNDED) * inner.diagonal() + floor)
        return self.matrix.T @ (self.matrix.T @ inner).T

    def _cuts(self, planes: Sequence[Plane], heights: Any, u: np.ndarray, radius: Any) -> Cuts:
        """Return the planes in z, lowered so that they hold wherever ``|z| <= radius``."""
        slopes, errors, values = around(planes, u)
        errors = errors + rounding(sum(self.matrix.shape)) * np.abs(slopes)
        drops = errors @ (self.radius(radius) + np.abs(u)) + rounding(1) * np.abs(values)
        return Cuts(slopes @ self.matrix, heights, slopes @ (u - self.offset) - values + drops)

    @abstractmethod
    def fresh(self) -> PlacedRisk:
        """Return the same function, with no tangents yet."""

    @abstractmethod
    def visit(self, z: np.ndarray) -> Visit:
        """Evaluate the risk, and keep its tangents."""

    @abstractmethod
    def _hessian(self, point: Any, multipliers: np.ndarray) -> np.ndarray:
        """Return the Hessian, in the risk's argument, of the entries times their multipliers."""

    @abstractmethod
    def model(self, point: Any) -> Cuts:
        """Return the cuts that steer a step from ``point``."""

    @abstractmethod
    def learn(self, mixing: np.ndarray) -> np.ndarray:
        """Take the multipliers of the last `model`, and return their sum for each entry."""

    @abstractmethod
    def proven(self, point: Any, radius: np.ndarray) -> tuple[Cuts, list[np.ndarray]]:
        """Return cuts that hold wherever ``|z| <= radius``, and the points that they touch."""

    @abstractmethod
    def move_to(self, point: Any, is_near: bool) -> None:
        """Drop the tangents that a search at ``point`` no longer needs."""


def _steering(risk: Objective, point: Point, shares: np.ndarray | None = None) -> np.ndarray:
    if risk.curved:
        return mixed_hessian(point, shares, None)
    return 4 * risk.logistic().at(2 * point.w).hessian()


class PlacedScalar(PlacedRisk):
    def __init__(self, risk: Objective, matrix: sparse.csr_array, offset: np.ndarray) -> None:
        super().__init__(risk, matrix, offset)
        self._bundle = Bundle()
        self._shares: np.ndarray | None = None
        self._metric: tuple[Point, np.ndarray] | None = None

    def fresh(self) -> PlacedRisk:
        return PlacedScalar(self.risk, self.matrix, self.offset)

    def visit(self, z: np.ndarray) -> Visit:
        self._bundle.add(point := self.risk.at(self.argument(z)))
        return Visit(point, np.array([point.value]), np.array([point.value_error]))

    def _hessian(self, point: Point, multipliers: np.ndarray) -> np.ndarray:
        if self._metric is None or self._metric[0] is not point:
            self._metric = point, _steering(self.risk, point, self._shares)
        return multipliers[0] * self._metric[1]

    def model(self, point: Point) -> Cuts:
        return self.proven(point, np.zeros(self.matrix.shape[1]))[0]

    def learn(self, mixing: np.ndarray) -> np.ndarray:
        self._shares = self._bundle.by_branch(mixing)
        self._bundle.prune(mixing / (mixing.sum() or 1.0))
        return mixing.sum(keepdims=True)

    def proven(self, point: Point, radius: np.ndarray) -> tuple[Cuts, list[np.ndarray]]:
        if not len(self._bundle):  # all were idle, as for a risk that is far below its cap
            self._bundle.add(point)
        heights = np.ones((len(self._bundle), 1))
        return self._cuts(self._bundle.planes, heights, point.w, radius), self._bundle.points()

    def move_to(self, point: Point, is_near: bool) -> None:
        """Keep only this point's tangent if the risk is smooth and the optimum is near.

        The tangents are then almost alike, and blur the multipliers.
        """
        if is_near and self.risk.smooth:
            self._bundle.clear()
            self._bundle.add(point)


class _Tangents:
    """Some entries' tangents at one point, with their last multipliers."""

    def __init__(self, point: VectorPoint) -> None:
        self.point, self.entries = point, np.arange(len(point.values))
        self.idle: np.ndarray = np.zeros(len(self.entries))
        self.mixing: np.ndarray = np.zeros(len(self.entries))


class PlacedVector(PlacedRisk):
    """A placed vector of risks steers by its Jacobians.

    A bound rests only on the tangents of mixtures of the entries.
    """

    def __init__(self, vector: RiskVector, matrix: sparse.csr_array, offset: np.ndarray) -> None:
        super().__init__(vector.risk, matrix, offset)
        self._vector, self.size = vector, vector.size
        self._seen: list[_Tangents] = []
        self._multipliers = np.ones(self.size)

    def fresh(self) -> PlacedRisk:
        return PlacedVector(self._vector, self.matrix, self.offset)

    def visit(self, z: np.ndarray) -> Visit:
        point = self._vector.at(self.argument(z))
        if np.isfinite(point.values).all():
            self._seen.append(_Tangents(point))
        return Visit(point, point.values, point.errors)

    def _hessian(self, point: VectorPoint, multipliers: np.ndarray) -> np.ndarray:
        mixed = self._vector.mixed(multipliers)
        return _steering(mixed, mixed.at(point.w))

    def model(self, point: VectorPoint) -> Cuts:
        parts = [(seen.point, seen.entries) for seen in self._seen]
        slopes = np.vstack([at.jacobian[k] for at, k in parts])
        limits = [at.jacobian[k] @ (at.w - self.offset) - at.values[k] for at, k in parts]
        heights = sparse.eye_array(self.size, format="csr")[np.concatenate([k for _, k in parts])]
        return Cuts(slopes @ self.matrix, heights, np.concatenate(limits))

    def learn(self, mixing: np.ndarray) -> np.ndarray:
        ends = np.cumsum([len(seen.entries) for seen in self._seen])
        for seen, part in zip(self._seen, np.split(mixing, ends[:-1]), strict=True):
            seen.mixing = np.bincount(seen.entries, part, self.size)
            seen.idle = np.where(seen.mixing > _UNUSED * mixing.max(), 0, seen.idle + 1)
            seen.entries = seen.entries[seen.idle[seen.entries] < _IDLE_ROUNDS]
        self._multipliers = np.sum([seen.mixing for seen in self._seen], axis=0)
        self._seen = [seen for seen in self._seen if len(seen.entries)]
        return self._multipliers

    def proven(self, point: VectorPoint, radius: np.ndarray) -> tuple[Cuts, list[np.ndarray]]:
        used = [(point.w, self._multipliers + 1e-300)]
        used += [(seen.point.w, seen.mixing) for seen in self._seen if seen.mixing.max() > 0]
        heights = np.array([np.maximum(mixing / mixing.max(), _LEAST_SHARE) for _, mixing in used])
        heights /= heights.sum(axis=1, keepdims=True)
        points = [self._vector.mixed(row).at(w) for (w, _), row in zip(used, heights, strict=True)]
        heights *= 1 + rounding(len(self._vector.block))  # as sample weights, they were rounded
        planes = [Plane.tangent(each) for each in points]
        return self._cuts(planes, heights, point.w, radius), [w for w, _ in used]

    def move_to(self, point: VectorPoint, is_near: bool) -> None:
        if self.risk.smooth:
            self._seen = [_Tangents(point)]
