"""Any loss, pair by pair: on a list of pairs, or on all of them a tile at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.losses import Loss
from elam_cvx.objective.sums.common import (
    Curvatures,
    PairSum,
    Scorer,
    Slopes,
    TakeCurvatures,
    TakeSlopes,
    whole_hessian,
)
from elam_cvx.summation import binned_sums, rounding

_TILE_PAIRS = 100_000


@dataclass(frozen=True, eq=False)
class Listing:
    """Pairs by their rows in ``block``, with ``masses`` that sum to their share of all pairs."""

    block: Any  # the `Comparisons`, of whatever kind
    positive_rows: np.ndarray
    negative_rows: np.ndarray
    masses: np.ndarray

    def differences(self, scores: np.ndarray) -> np.ndarray:
        return scores.take(self.positive_rows, axis=0) - scores.take(self.negative_rows, axis=0)

    def by_row(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums of the pairs' values, at their positives and at their negatives."""
        n_rows = len(self.block)
        return binned_sums(self.positive_rows, values, n_rows), binned_sums(
            self.negative_rows, values, n_rows
        )


def list_pairs(block: Comparisons, share: float = 1.0) -> Listing:
    """List every pair within a stratum."""
    positives, negatives = np.flatnonzero(block.side == 0), np.flatnonzero(block.side)
    counts = block.group_sums(None)
    partners = np.repeat(counts[:, 1], counts[:, 0])
    first_partner = np.repeat(np.cumsum(counts[:, 1]) - counts[:, 1], counts[:, 0])
    starts = np.cumsum(partners) - partners
    positive_rows = np.repeat(positives, partners)
    negative_rows = negatives[
        np.arange(len(positive_rows)) + np.repeat(first_partner - starts, partners)
    ]
    weight = block.weight
    masses = (
        np.ones(len(positive_rows))
        if weight is None
        else weight[positive_rows] * weight[negative_rows]
    )
    return Listing(block, positive_rows, negative_rows, masses * (share / (masses.sum() or 1.0)))


class ListedSum(PairSum):
    def __init__(self, listing: Listing, loss: Loss, scorer: Scorer) -> None:
        self._listing, self._loss = listing, loss
        self._d = listing.differences(scorer(listing.block, 1.0))
        terms = listing.masses * loss.value(self._d)
        self.value = float(terms.sum())
        # NumPy sums by halves, so the error grows only with the logarithm of the count.
        self.noise = float(8 * rounding(1) * np.abs(terms).sum())

    def differences(self) -> Iterator[np.ndarray]:
        yield self._d

    def positive_losses(self) -> np.ndarray:
        terms = self._listing.masses * self._loss.value(self._d)
        parts = (terms, rounding(len(self._listing.block)) * np.abs(terms))
        return np.array([self._listing.by_row(part)[0] for part in parts])

    def slopes(self, take: TakeSlopes) -> Any:
        listing = self._listing
        slopes = listing.masses * self._loss.derivative(self._d)
        relative = rounding(len(slopes) // len(listing.block) + len(listing.block))
        with np.errstate(invalid="ignore", over="ignore"):  # where the value itself overflows
            sizes = relative * np.abs(slopes)
            found = Slopes(
                np.subtract(*listing.by_row(slopes)),
                lambda: np.add(*listing.by_row(sizes)),
                2 * float(sizes.sum()),
            )
            return take(listing.block, found)

    def curvatures(self, take: TakeCurvatures, exact: bool) -> np.ndarray | None:
        listing, n_rows = self._listing, len(self._listing.block)
        curvatures = listing.masses * self._loss.second_derivative(self._d)
        links = sparse.coo_array(
            (curvatures, (listing.positive_rows, listing.negative_rows)), (n_rows, n_rows)
        )
        found = Curvatures(np.add(*listing.by_row(curvatures)), partners=links.dot)
        return whole_hessian(take(listing.block, found))


class TiledSum(PairSum):
    """All pairs of one stratum: time grows with the pairs, memory only with the rows."""

    def __init__(self, block: Comparisons, share: float, loss: Loss, scorer: Scorer) -> None:
        self._block, self._loss = block, loss
        self._scores = scorer(block, 1.0)
        self._negatives = np.flatnonzero(block.side)
        self._masses = block.weighted((np.array([share, 1.0]) / block.masses)[block.side])
        sums = []
        for _, d, masses in self._tiles():
            terms = masses * loss.value(d)
            sums.append((terms.sum(), np.abs(terms).sum()))
        self.value = float(np.sum([total for total, _ in sums]))
        self.noise = float(8 * rounding(1) * sum(size for _, size in sums))

    def _tiles(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield some positives, their differences to every negative, and those pairs' masses."""
        positives, negatives = np.flatnonzero(self._block.side == 0), self._negatives
        scores, masses = self._scores[negatives], self._masses[negatives]
        step = max(1, _TILE_PAIRS // len(negatives))
        for start in range(0, len(positives), step):
            rows = positives[start : start + step]
            yield rows, self._scores[rows, None] - scores, self._masses[rows, None] * masses

    def differences(self) -> Iterator[np.ndarray]:
        return (d for _, d, _ in self._tiles())

    def positive_losses(self) -> np.ndarray:
        found = np.zeros((2, len(self._block)))
        for rows, d, masses in self._tiles():
            terms = masses * self._loss.value(d)
            found[:, rows] = terms.sum(axis=1), 8 * rounding(1) * np.abs(terms).sum(axis=1)
        return found

    def slopes(self, take: TakeSlopes) -> Any:
        slopes, sizes = np.zeros((2, len(self._block)))
        for rows, d, masses in self._tiles():
            terms = masses * self._loss.derivative(d)
            slopes[rows] = terms.sum(axis=1)
            slopes[self._negatives] -= terms.sum(axis=0)
            np.abs(terms, out=terms)
            sizes[rows] = terms.sum(axis=1)
            sizes[self._negatives] += terms.sum(axis=0)
        return take(self._block, Slopes(slopes, lambda: rounding(len(sizes)) * sizes))

    def curvatures(self, take: TakeCurvatures, exact: bool) -> np.ndarray | None:
        def tiles() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            return ((r, mass * self._loss.second_derivative(d)) for r, d, mass in self._tiles())

        def partners(z: np.ndarray) -> np.ndarray:
            sums, of_negatives = np.zeros(z.shape), z[self._negatives]
            for rows, terms in tiles():
                sums[rows] = terms @ of_negatives
            return sums

        diagonal = np.zeros(len(self._block))
        for rows, terms in tiles():
            diagonal[rows] = terms.sum(axis=1)
            diagonal[self._negatives] += terms.sum(axis=0)
        return whole_hessian(take(self._block, Curvatures(diagonal, partners=partners)))
