"""The fill for missing scores, which predicts a missing cell from the row's other cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from elam_cvx.ranking import blended
from elam_cvx.validation.rows import Rows

_FLAT = 1e-12  # a spread below this share of the values' size is rounding


@dataclass(frozen=True, eq=False)
class Fill:
    """A line for each model, from the mean of a row's standardised scores to that model's score.

    All the scores are on the blend's scale. Each attribute has one number for each model.

    Attributes
    ----------
    centres, gains : ndarray
        A standardised score is ``(score - centre) * gain``.
    intercepts, slopes : ndarray
        A missing score becomes ``intercept + slope * mean``, for the mean of those that are there.
    shares : ndarray
        The share of the training rows that lacked the score. Only summaries use it.
    """

    centres: np.ndarray
    gains: np.ndarray
    intercepts: np.ndarray
    slopes: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Fill:
        """Fit each line by least squares, on the rows that have its score and another one."""
        X = rows.flat_scores()
        weight = rows.full_weight.repeat(len(X) // len(rows)) / rows.full_weight.max()
        X, weight = X[weight > 0].astype(float), weight[weight > 0]
        present = ~np.isnan(X)
        centres, gains, intercepts, slopes = np.zeros((4, X.shape[1]))
        for j in np.flatnonzero(present.any(axis=0)).tolist():
            has = present[:, j]
            centres[j], spread = _centre_and_spread(X[has, j], weight[has])
            gains[j] = 1 / spread if spread else 0.0
        standard = np.where(present, (X - centres) * gains, 0.0)
        totals, counts = standard.sum(axis=1), present.sum(axis=1)
        for j, has in enumerate((present & (counts > 1)[:, None]).T):
            intercepts[j] = centres[j]
            if has.any():
                others, own = (totals[has] - standard[has, j]) / (counts[has] - 1), weight[has]
                (centre, spread), level = (
                    _centre_and_spread(others, own),
                    np.average(X[has, j], weights=own),
                )
                if spread > _FLAT:
                    products = (others - centre) * (X[has, j] - level)
                    slopes[j] = np.average(products, weights=own) / spread**2
                intercepts[j] = level - slopes[j] * centre
        return cls(centres, gains, intercepts, slopes, 1 - present.mean(axis=0))

    def __call__(self, columns: Sequence[np.ndarray] | np.ndarray) -> list[np.ndarray]:
        """Return every model's column, filled in. A row with no score at all stays NaN."""
        gaps = [np.isnan(column) for column in columns]
        standard = [
            np.where(gap, 0.0, np.subtract(column, centre, dtype=float))
            for column, centre, gap in zip(columns, self.centres, gaps, strict=True)
        ]
        with np.errstate(invalid="ignore"):
            mean = blended(standard, self.gains, len(gaps[0])) / (len(gaps) - np.sum(gaps, axis=0))
        lines = zip(columns, gaps, self.intercepts, self.slopes, strict=True)
        return [np.where(gap, a + b * mean, column) for column, gap, a, b in lines]

    def applied(self, X: np.ndarray) -> np.ndarray:
        """Return a filled copy of scores whose last axis has the models."""
        return np.column_stack(self(X.reshape(-1, X.shape[-1]).T)).reshape(X.shape)


def filled(rows: Rows, fill: Fill | None = None) -> tuple[Rows, Fill | None]:
    """Return rows that lack no score, and the fill, which by default is learnt on them."""
    if not rows.may_have_gaps:
        return rows, None
    fill = fill or Fill.of(rows)
    # Only a row of weight 0 can be left without a score.
    return replace(rows, X=np.nan_to_num(fill.applied(rows.X)), may_have_gaps=False), fill


def _centre_and_spread(values: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    centre = float(np.average(values, weights=weight))
    spread = float(np.sqrt(np.average((values - centre) ** 2, weights=weight)))
    return centre, spread if spread > _FLAT * abs(centre) else 0.0
