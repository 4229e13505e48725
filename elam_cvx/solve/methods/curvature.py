"""The Hessians that steer Newton's method. They need not be exact; only the gradient must."""

from __future__ import annotations

import numpy as np

from elam_cvx.objective.base import Objective, Point

_NEARBY = 1e-5  # a step this short, in the Hessian's norm against the value, hardly changes it
_SLOW = 0.3  # a step is slow if it leaves more than this share of the gap


class Curvature:
    """This class supplies the Hessians of one Newton solve.

    They come from a subsample of the rows, with BFGS updates, for as long as that converges fast.
    """

    def __init__(self, risk: Objective) -> None:
        self._subsampled, self._convex = risk.subsampled(), risk.convex
        self._secants: list[tuple[np.ndarray, np.ndarray]] = []
        self._last: tuple[np.ndarray, np.ndarray, float] | None = None
        self._sampled: tuple[np.ndarray, np.ndarray] | None = None
        self._fresh: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        self._slow_steps = 0

    def sharpen(self) -> bool:
        """Use all rows from now on. Return False if that was so already."""
        sampled, self._subsampled = self._subsampled is not None, None
        return sampled

    def at(self, point: Point, columns: np.ndarray, slack: float) -> np.ndarray:
        """Return a Hessian among ``columns``, made positive semidefinite if F is not convex.

        ``slack`` is the gap at ``point``, which shows how well the last step went.
        """
        if self._subsampled is not None and self._last is not None:
            w, gradient, earlier = self._last
            self._secants.append((point.w - w, point.gradient - gradient))
            self._slow_steps += slack > _SLOW * earlier
            if self._slow_steps >= 2:
                self.sharpen()
        self._last = (point.w, point.gradient, slack)
        if self._subsampled is None:
            hessian = self._from_all(point, columns)
        else:
            hessian = self._from_sample(self._subsampled, point.w, columns)
        if self._convex:
            return hessian
        values, vectors = np.linalg.eigh(hessian)
        return (vectors * np.abs(values)) @ vectors.T

    def _from_all(self, point: Point, columns: np.ndarray) -> np.ndarray:
        fresh, self._fresh = self._fresh, None  # each serves twice at most
        if fresh is not None and np.array_equal(columns, fresh[1]):
            move = (point.w - fresh[0])[columns]
            if abs(move @ fresh[2] @ move) <= _NEARBY * abs(point.value):
                return fresh[2]
        self._fresh = (point.w, columns, point.hessian(columns))
        return self._fresh[2]

    def _from_sample(self, subsampled: Objective, w: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self._sampled is None or not np.isin(columns, self._sampled[0]).all():
            self._sampled = (columns, subsampled.at(w).hessian(columns))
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
