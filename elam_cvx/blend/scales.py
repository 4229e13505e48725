"""The scales that scores can be blended on: one increasing map for each model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elam_cvx.decisions.calibration import Logit, interpolate
from elam_cvx.threads import map_in_threads
from elam_cvx.validation.columns import chunks

SCALES = ("raw", "logit", "rank")
# What the weights multiply on each scale.
SCALE_WORDS = {
    "raw": "the scores as they are",
    "logit": "the scores' log-odds",
    "rank": "the scores' ranks",
}

_MOST_KNOTS = 256  # bounds the size of a saved blend, and of its SQL


@dataclass(frozen=True, eq=False)
class Rank:
    """The map from a score to the share of training rows below it.

    Ties count one half, and the map is linear between its knots.
    """

    knots: np.ndarray
    ranks: np.ndarray

    def __call__(self, column: np.ndarray) -> np.ndarray:
        return interpolate(column, self.knots, self.ranks)

    @classmethod
    def fit(cls, column: np.ndarray, weight: np.ndarray | None) -> Rank:
        mass: np.ndarray
        if (gaps := np.isnan(column)).any():
            column, weight = column[~gaps], None if weight is None else weight[~gaps]
        if weight is None:
            knots, mass = np.unique(column, return_counts=True)
        else:
            knots, place = np.unique(column[weight > 0], return_inverse=True)
            mass = np.bincount(place, weight[weight > 0])
        below = np.cumsum(mass)
        ranks = np.maximum.accumulate((below - mass / 2) / below[-1])
        if len(knots) > _MOST_KNOTS:
            # The levels crowd toward both ends, where a rare class lies. Both neighbours of each
            # are kept, so that a heavy tie keeps its own rank.
            levels = np.sin(np.linspace(0, np.pi / 2, _MOST_KNOTS // 2)) ** 2
            after = np.searchsorted(ranks, levels)
            kept = np.unique(np.clip([after - 1, after], 0, len(knots) - 1))
            knots, ranks = knots[kept], ranks[kept]
        return cls(knots.astype(np.float64), ranks)


Transform = Logit | Rank


def apply_transforms(matrix: np.ndarray, transforms: Sequence[Transform | None]) -> np.ndarray:
    """Return the scaled matrix, which is ``matrix`` itself if no column has a transform."""
    if not any(transforms):
        return matrix
    scaled, first = np.empty(matrix.shape), transforms[0]
    alike = first if all(transform is first for transform in transforms) else None

    def fill(rows: slice) -> None:
        if alike:
            scaled[rows] = alike(matrix[rows])
            return
        columns = zip(transforms, matrix[rows].T.copy(), strict=True)
        scaled[rows] = np.array([each(column) if each else column for each, column in columns]).T

    map_in_threads(fill, chunks(len(matrix), matrix.shape[1] if alike else matrix.shape[1] // 8))
    return scaled
