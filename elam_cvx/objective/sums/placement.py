"""Put a block's blended scores into cells: moments on the way up, polynomials on the way down."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.objective.sums.chebyshev import SLICE_TERMS, SLICES, TERMS, power_basis, slice_basis
from elam_cvx.objective.sums.common import (
    Scorer,
)
from elam_cvx.summation import binned_sums


@dataclass(frozen=True, eq=False)
class Placement:
    """Rows in the occupied cells, for any range of scores and any strata.

    Attributes
    ----------
    cells : ndarray of shape (n_cells,)
        Whole numbers, rising within each stratum.
    strata : ndarray of shape (n_cells,) or None
    slot : ndarray of shape (n_rows,)
        ``side * n_cells + cell`` of each row.
    place : ndarray of shape (n_rows,)
        Where the row lies in its slot, from 0 to 1.
    """

    cells: np.ndarray
    strata: np.ndarray | None
    slot: np.ndarray
    place: np.ndarray

    def in_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's ``side * n_cells + cell``, and its place in that cell."""
        return self.slot, self.place

    def moments(self, weight: np.ndarray | None) -> np.ndarray:
        """Chebyshev moments, of shape (2, n_cells, TERMS)."""
        centred, n_slots = 2 * self.place - 1, 2 * len(self.cells)
        sums = np.empty((TERMS, n_slots))
        sums[0] = binned_sums(self.slot, weight, n_slots)
        power = centred.copy() if weight is None else centred * weight
        # Each power counts about a sixth of the one before, so later ones may round freely.
        careful = 4 if self.strata is None else 1
        for k in range(1, TERMS):
            sums[k] = (binned_sums if k < careful else np.bincount)(self.slot, power, n_slots)
            power *= centred
        return (sums.T @ power_basis()).reshape(2, -1, TERMS)

    def evaluate(self, field: np.ndarray) -> np.ndarray:
        """At each row, the polynomial of its cell; ``field`` has shape (2, n_cells, TERMS)."""
        return _horner(power_basis() @ field.reshape(-1, TERMS).T, self.slot, 2 * self.place - 1)


class SlicedPlacement(Placement):
    """Rows in thin slices of a short run of cells: 5 operations a row in place of 16."""

    def in_cells(self) -> tuple[np.ndarray, np.ndarray]:
        slot = self.slot // SLICES
        return slot, (self.slot - slot * SLICES + self.place) / SLICES

    def moments(self, weight: np.ndarray | None) -> np.ndarray:
        n_slots = 2 * len(self.cells) * SLICES
        sums = np.empty((SLICE_TERMS, n_slots))
        sums[0] = binned_sums(self.slot, weight, n_slots)
        power = self.place.copy() if weight is None else self.place * weight
        for k in range(1, SLICE_TERMS):
            if k > 1:
                power *= self.place
            sums[k] = np.bincount(self.slot, power, n_slots)
        moments = sums.reshape(SLICE_TERMS, -1, SLICES) @ slice_basis()
        return moments.sum(axis=0).reshape(2, -1, TERMS)

    def evaluate(self, field: np.ndarray) -> np.ndarray:
        powers = (field.reshape(-1, TERMS) @ slice_basis().swapaxes(1, 2)).reshape(SLICE_TERMS, -1)
        return _horner(powers, self.slot, self.place)


def _horner(powers: np.ndarray, slot: np.ndarray, x: np.ndarray) -> np.ndarray:
    """At each row, the polynomial in ``x`` whose coefficients are its slot's column."""
    result = powers[-1].take(slot, mode="clip")  # clipping skips the bounds check
    term = np.empty(len(x))
    for coefficients in powers[-2::-1]:
        result *= x
        result += coefficients.take(slot, mode="clip", out=term)
    return result


def place(block: Comparisons, scorer: Scorer, width: float) -> Placement:
    """Place the blend ``w`` in cells of this width."""
    scores = scorer(block, SLICES / width)
    first, last = float(scores.min()) // SLICES, float(scores.max()) // SLICES
    n_cells = last - first + 1
    if not math.isfinite(n_cells):
        raise ValueError("The blended scores overflow float64: rescale the scores or lower C.")
    if block.strata is None and n_cells <= max(48, len(block) / SLICES) and abs(first) < 2.0**40:
        whole = np.floor(scores)
        scores -= whole
        slot = whole.astype(np.intp)
        slot += np.multiply(block.side, int(n_cells) * SLICES, dtype=np.int32)
        slot -= int(first) * SLICES
        return SlicedPlacement(np.arange(first, last + 1), None, slot, scores)

    scores /= SLICES
    whole = np.floor(scores)
    cells, slot = _distinct(whole)
    strata = None
    if block.strata is not None:
        keys, slot = _distinct(block.strata * len(cells) + slot)
        strata, cells = keys // len(cells), cells[keys % len(cells)]
    slot += len(cells) * block.side.astype(np.intp)
    return Placement(cells, strata, slot, scores - whole)


def _distinct(whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``np.unique`` with the inverse, for whole numbers; no sort if they lie close together."""
    low = whole.min()
    if whole.max() - low > 4 * len(whole):
        return np.unique(whole, return_inverse=True)
    shifted = (whole - low).astype(np.intp)
    occupied = np.bincount(shifted) > 0
    return np.flatnonzero(occupied) + low, (np.cumsum(occupied) - 1)[shifted]
