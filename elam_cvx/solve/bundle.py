"""Tangents of one objective, kept for as long as steps use them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from elam_cvx.feasible.plane import Plane
from elam_cvx.objective.base import Point
from elam_cvx.summation import rounding

_IDLE_ROUNDS = 15  # a cut unused for this long is dropped
_SPARE_BRANCHES = 10  # beyond one for each weight, which is all that can meet at a point
_UNUSED = 1e-7  # a cut with no more than this share of the multipliers is idle
_NEGLIGIBLE_BRANCH = 1e-3  # of the greatest share: a branch below it is left out of the Hessian
_GOOD_AGREEMENT = 0.7  # a step that gains this share of its promise weakens the proximal term
_WEAKER = 0.5  # the factor on that term after such a step
_FAR_WEAKER = 0.2  # the factor once a step promises no more than tol
_STRONGER = 2.0  # the factor after a step that loses much more than it promised
_FAR_STRONGER = 10.0  # the factor after a step whose value is not finite


class Bundle:
    """A bundle holds planes under F, each with its branch of F and its count of idle rounds."""

    def __init__(self) -> None:
        self._cuts: list[Plane] = []
        self._idle, self._branches = np.zeros((2, 0), dtype=int)

    def __len__(self) -> int:
        return len(self._cuts)

    def add(self, point: Point) -> None:
        if not np.isfinite(point.value):
            return
        branches = point.branches()
        highest = np.argsort([-branch.value for branch in branches], kind="stable")
        for k in highest[: np.count_nonzero(point.w) + _SPARE_BRANCHES]:
            if np.isfinite(branches[k].gradient).all():
                self._cuts.append(Plane.tangent(branches[k]))
                self._idle, self._branches = np.append(self._idle, 0), np.append(self._branches, k)

    def around(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return around(self._cuts, w)

    @property
    def planes(self) -> Sequence[Plane]:
        return self._cuts

    def points(self) -> list[np.ndarray]:
        return [cut.at for cut in self._cuts]

    def by_branch(self, mixing: np.ndarray) -> np.ndarray:
        """Return the cuts' multipliers, added up for each branch."""
        return np.bincount(self._branches, mixing)

    def clear(self) -> None:
        self._idle += _IDLE_ROUNDS
        self.prune(np.zeros(len(self)))

    def prune(self, mixing: np.ndarray) -> None:
        self._idle = np.where(mixing > _UNUSED, 0, self._idle + 1)
        kept = np.flatnonzero(self._idle < _IDLE_ROUNDS)
        self._cuts = [self._cuts[k] for k in kept]
        self._idle, self._branches = self._idle[kept], self._branches[kept]


def around(cuts: Sequence[Plane], w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cuts' slopes, those slopes' errors, and safe values at ``w``."""
    parts = [(cut.at, cut.value, cut.slope, cut.error) for cut in cuts]
    points, values, slopes, errors = map(np.array, zip(*parts, strict=True))
    errors = errors + rounding(len(w) + len(values)) * np.abs(slopes)
    moves = w - points
    return slopes, errors, values + (slopes * moves - errors * np.abs(moves)).sum(axis=1)


def mixed_hessian(
    point: Point, shares: np.ndarray | None, columns: np.ndarray | None
) -> np.ndarray:
    """Return the Lagrangian's Hessian, which mixes the branches' by their multipliers' shares."""
    if shares is None or len(branches := point.branches()) == 1 or not shares.max() > 0:
        return point.hessian(columns)
    used = np.flatnonzero(shares > _NEGLIGIBLE_BRANCH * shares.max()).tolist()
    return np.asarray(
        sum(shares[k] * branches[k].hessian(columns) for k in used) / shares[used].sum()
    )


def proximal_change(gained: float, promised: float, tol: float, gap: float) -> float:
    """Return the factor on the proximal term after a step, by how well the cuts foretold it."""
    if gained > _GOOD_AGREEMENT * promised or promised < min(tol / 4, gap / 100):
        return _WEAKER if promised > tol else _FAR_WEAKER  # the proof lags: look further afield
    if not gained >= -3 * promised and promised > tol:
        return _STRONGER if np.isfinite(gained) else _FAR_STRONGER
    return 1.0
