"""Put a block's blended scores into cells: moments on the way up, polynomials on the way down."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.objective.sums.chebyshev import SLICE_TERMS, SLICES, TERMS, power_basis, slice_basis
from elam_cvx.objective.sums.common import (
    Scorer,
)
from elam_cvx.summation import binned_sums

SLICED_CELLS = 48  # a run of so many cells is always cut into slices
_DENSE_ENTRIES = 50_000  # below this, building a sparse matrix costs more than it saves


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
        """Return each row's ``side * n_cells + cell``, and its place in that cell."""
        return self.slot, self.place

    def moments(self, weight: np.ndarray | None) -> np.ndarray:
        """Return the Chebyshev moments, of shape (2, n_cells, TERMS)."""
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
        """Return, at each row, its cell's polynomial.

        ``field`` has the shape (2, n_cells, TERMS).
        """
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

    def row_moments(
        self, weight: np.ndarray | None, combine: Callable[[Any], np.ndarray]
    ) -> np.ndarray:
        """Return the same moments of the rows themselves: shape (2, n_cells, TERMS, n_columns)."""
        powers = np.empty((SLICE_TERMS, len(self.place)))
        powers[0] = 1.0 if weight is None else weight
        for k in range(1, SLICE_TERMS):
            np.multiply(powers[k - 1], self.place, out=powers[k])
        sums = combine(slot_weights(self.slot, powers, 2 * len(self.cells) * SLICES))
        by_slice = slice_basis().transpose(2, 1, 0).reshape(TERMS, -1)
        return by_slice @ sums.reshape(2, len(self.cells), SLICES * SLICE_TERMS, -1)

    def evaluate(self, field: np.ndarray) -> np.ndarray:
        powers = (field.reshape(-1, TERMS) @ slice_basis().swapaxes(1, 2)).reshape(SLICE_TERMS, -1)
        return _horner(powers, self.slot, self.place)


def _horner(powers: np.ndarray, slot: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return, at each row, the polynomial in ``x`` whose coefficients are its slot's column."""
    result = powers[-1].take(slot, mode="clip")  # clipping skips the bounds check
    term = np.empty(len(x))
    for coefficients in powers[-2::-1]:
        result *= x
        result += coefficients.take(slot, mode="clip", out=term)
    return result


def place(block: Comparisons, scorer: Scorer, width: float) -> Placement:
    """Place the rows' scores in cells of this width."""
    scores = scorer(block, SLICES / width)
    first, last = float(scores.min()) // SLICES, float(scores.max()) // SLICES
    n_cells = last - first + 1
    if not math.isfinite(n_cells):
        raise ValueError("The blended scores overflow float64: rescale the scores or lower C.")
    if (
        block.strata is None
        and n_cells <= max(SLICED_CELLS, len(block) / SLICES)
        and abs(first) < 2.0**40
    ):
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
    """Return ``np.unique`` of whole numbers and its inverse, with no sort if they lie close."""
    low = whole.min()
    if whole.max() - low > 4 * len(whole):
        return np.unique(whole, return_inverse=True)
    shifted = (whole - low).astype(np.intp)
    occupied = np.bincount(shifted) > 0
    return np.flatnonzero(occupied) + low, (np.cumsum(occupied) - 1)[shifted]


@dataclass(frozen=True, eq=False)
class CellTable:
    """Numbers for each side of each cell: ``values`` has shape (2, n_cells, ...).

    Strata come only from a single block, so such tables are never merged.
    """

    cells: np.ndarray
    strata: np.ndarray | None
    values: np.ndarray

    def __add__(self, other: CellTable) -> CellTable:
        if np.array_equal(self.cells, other.cells):
            return CellTable(self.cells, None, self.values + other.values)
        cells = np.union1d(self.cells, other.cells)
        values = np.zeros((2, len(cells), *self.values.shape[2:]))
        for part in (self, other):
            values[:, np.searchsorted(cells, part.cells)] += part.values
        return CellTable(cells, None, values)

    def at(self, placement: Placement) -> np.ndarray:
        """Return the values for one block's cells."""
        if placement.cells is self.cells or np.array_equal(placement.cells, self.cells):
            return self.values
        return self.values[:, np.searchsorted(self.cells, placement.cells)]


def slot_weights(slot: np.ndarray, terms: np.ndarray, n_slots: int) -> Any:
    """Return a matrix whose row for each slot and term holds that term at the slot's entries."""
    n_terms, n_rows = terms.shape
    if n_slots * terms.size <= _DENSE_ENTRIES:
        dense = np.zeros((n_slots, n_terms, n_rows))
        dense[slot, :, np.arange(n_rows)] = terms.T
        return dense.reshape(-1, n_rows)
    entries = np.empty((n_rows, n_terms), dtype=np.int32)
    values = np.empty((n_rows, n_terms))
    first = slot * n_terms
    for k in range(n_terms):  # NumPy is slow along so short an axis
        entries[:, k], values[:, k] = first + k, terms[k]
    starts = np.arange(0, terms.size + 1, n_terms, dtype=np.int32)
    return sparse.csc_array((values.ravel(), entries.ravel(), starts), (n_slots * n_terms, n_rows))
