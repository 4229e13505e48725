"""Bounds on each weight, and the normalisation of weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np


def shares_of(w: np.ndarray) -> np.ndarray:
    """Return the weights scaled so that their sizes sum to 1, or all zeros.

    That keeps their ranking.
    """
    return w / (np.abs(w).sum() or 1.0)


@dataclass(frozen=True, eq=False)
class Box:
    """A box is the set ``lower <= w <= upper``, where each end has the shape (n_models,)."""

    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def up_to(cls, C: float, n_models: int) -> Box:
        return cls(np.zeros(n_models), np.full(n_models, C))

    @classmethod
    def unbounded(cls, n_models: int) -> Box:
        return cls(np.full(n_models, -np.inf), np.full(n_models, np.inf))

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def width(self) -> np.ndarray:
        return self.upper - self.lower

    @cached_property
    def free(self) -> np.ndarray:
        """Return the positions of the weights that have a choice."""
        return np.flatnonzero(self.width)

    @cached_property
    def radius(self) -> np.ndarray:
        """Return the largest size of each weight."""
        return np.maximum(self.upper, -self.lower)

    @cached_property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.width).all())

    @cached_property
    def is_signed(self) -> bool:
        """Tell whether a weight may be below 0."""
        return bool((self.lower < 0).any())

    @cached_property
    def origin(self) -> np.ndarray:
        """Return the point nearest to 0. Where it is not 0, the model cannot be left out."""
        return self.clip(np.zeros(len(self)))

    def clip(self, w: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(w, self.lower), self.upper) + 0.0  # which turns -0.0 into 0.0

    def only(self, allowed: np.ndarray) -> Box:
        """Return this box with every weight that is not allowed held as near to 0 as may be."""
        return self.holding(~allowed, self.origin)

    def holding(self, held: np.ndarray, w: np.ndarray) -> Box:
        return Box(np.where(held, w, self.lower), np.where(held, w, self.upper))

    def inside(self, other: Box) -> Box:
        """Return this box with each end moved into the other."""
        return Box(other.clip(self.lower), other.clip(self.upper))

    def starting_with(self, first: Box) -> Box:
        """Return this box with the ends of its first variables replaced."""
        n = len(first)
        return Box(np.append(first.lower, self.lower[n:]), np.append(first.upper, self.upper[n:]))

    def halves(self) -> tuple[Box, Box]:
        """Return the parts of the box below and above its origin."""
        return Box(self.lower, self.origin), Box(self.origin, self.upper)

    def near(self, w: np.ndarray, half_width: np.ndarray) -> Box:
        """Return the part of the box within ``half_width`` of ``w``."""
        return Box(self.clip(w - half_width), self.clip(w + half_width))

    def least(
        self, at: np.ndarray, slope: np.ndarray, error: np.ndarray, curvature: np.ndarray | None
    ) -> np.ndarray:
        """Return the least ``g d + curvature d^2 / 2`` for each weight.

        That is over ``at + d`` in the box, and over g in ``slope +- error``.
        """
        slopes = np.array([slope - error, slope + error])
        down, up = self.lower - at, self.upper - at
        moves = np.where(slopes > 0, down, up)
        if not self.is_finite:
            moves = np.where(slopes == 0, np.clip(0.0, down, up), moves)
        if curvature is None:
            return (slopes * moves).min(axis=0)
        stationary = np.divide(-slopes, curvature, out=moves, where=curvature > 0)
        moves = np.minimum(np.maximum(stationary, down), up)
        if (concave := curvature < 0).any():
            rises = slopes + curvature * (down + up) / 2 > 0
            moves = np.where(concave, np.where(rises, down, up), moves)
        return (moves * (slopes + curvature * moves / 2)).min(axis=0)
