"""Sums of an analytic loss over all pairs, in time linear in the rows.

Cut the score axis into cells. A row in cell a has a place u in [0, 1) there, and T_k are Chebyshev
polynomials. For a positive in cell a and a negative in cell b, to the last digit (see `chebyshev`),

    loss(s_i - s_j) = sum_kl  K[a - b][k, l] T_k(u_i) T_l(u_j).

So rows act only through their cell's moments: P[a, k] = sum_i c_i T_k(u_i) over its positives, with
sample weights c, and N[b, l] likewise over its negatives. With K' the table of the derivative,

    sum over pairs        =  sum_ab  P[a]' K[a - b] N[b]                            (value)
    its slope in s_i      =  c_i sum_k  T_k(u_i) (sum_b K'[a - b] N[b])_k           (gradient)

and the same, negated, with P for a negative. Pass one collects the moments. The bracket is one
polynomial a cell, called its field; pass two reads it at every row. Cells further
apart than the kernel's span are on the loss's straight tails, and need only masses and means.

If a pass is costly, the first also collects R[a, k] = sum_i c_i T_k(u_i) x_i, the moments of the
rows themselves. The gradient of a linear model is then the sum of those times the field.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.objective.sums.chebyshev import SLICE_TERMS, SLICES, TERMS, Kernel, basis, slice_basis
from elam_cvx.objective.sums.common import (
    Combiner,
    Curvatures,
    PairedRows,
    PairSum,
    Scorer,
    Slopes,
    TakeCurvatures,
    TakeSlopes,
    add_each,
    pair_gram,
)
from elam_cvx.objective.sums.placement import (
    SLICED_CELLS,
    CellTable,
    Placement,
    SlicedPlacement,
    place,
    slot_weights,
)
from elam_cvx.summation import ROUNDOFF, running_sum

Band = tuple[slice, slice, np.ndarray]

_STEERING_TERMS = 3  # curvature to half a percent
_WINDOW_ENTRIES = 200_000
_BAND = 64
# Within so many cells on either side of 0, the rows' moments are few.
_CENTRAL_CELLS = SLICED_CELLS / 2 - 2
_FULLEST_SLICE = 5_000  # rows, beyond which adding them one by one rounds too much for a gradient
_LATER_SUMS = 128  # a bound on the roundoffs of merging the runs, and of the final product


@dataclass(frozen=True, eq=False)
class _RowMoments:
    """These are the moments of the rows.

    ``fullest`` is the most rows that one run had in one slice.
    """

    table: CellTable
    fullest: int

    def __add__(self, other: _RowMoments) -> _RowMoments:
        return _RowMoments(self.table + other.table, max(self.fullest, other.fullest))


class CellSum(PairSum):
    def __init__(self, paired: PairedRows, kernel: Kernel, scorer: Scorer) -> None:
        self._scorer, self._paired, self._kernel = scorer, paired, kernel
        self._row_moments: _RowMoments | None = None
        if (
            paired.rereads
            and isinstance(scorer, Combiner)
            and scorer.score_bound < _CENTRAL_CELLS * kernel.width
        ):
            table, self._row_moments = paired.rows.fold(
                _all_moments, add_each, scorer, kernel.width
            )
        else:
            table = paired.rows.fold(_moments, operator.add, scorer, kernel.width)
        self._table = table
        self._line, self._span, extent = _lay_out(table, kernel.span)
        moments = table.values
        # For positives: the negatives' loss and its slope, then bounds on the errors of both.
        self._forward, self._forward_errors = self._convolve(
            moments[1], kernel.forward, kernel.errors.T[::-1], moments[0]
        )
        terms = moments[0] * self._forward[:, :TERMS]
        total, size = terms.sum(), np.abs(terms).sum()
        noise = moments[0, :, 0] @ self._forward_errors[:, 0]
        self._tail_slopes: np.ndarray | None = None
        if extent > kernel.span:
            tails, tail_size, self._tail_slopes = self._sum_tails()
            total, size = total + tails, size + tail_size
            noise += kernel.tail_error * paired.mass * paired.share
        self.value = float(total / paired.mass)
        self.noise = float((noise + paired.rounding * size) / paired.mass)

    def _convolve(
        self, moments: np.ndarray, tables: np.ndarray, errors: np.ndarray, own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """At each cell, apply ``tables`` to the moments around it and ``errors`` to the masses.

        Cells in which the ``own`` moments have no mass may be passed over.
        """
        n_cells, n_terms = moments.shape
        span, line = self._span, self._line
        near = slice(self._kernel.span - span, self._kernel.span + span + 1)
        matrix = tables[near, :n_terms].reshape(-1, tables.shape[2])
        padded = np.zeros((n_cells + 1, n_terms))
        padded[1:] = moments
        if n_cells <= _BAND and line[-1] == n_cells - 1:
            around = padded.take(_windows(n_cells, span), axis=0)
            return around.reshape(n_cells, -1) @ matrix, around[:, :, 0] @ errors[near]
        cell_at = np.zeros(line[-1] + 2 * span + 1, dtype=np.int32)
        cell_at[line + span] = np.arange(1, n_cells + 1)
        window = np.arange(2 * span + 1)
        field, noise = np.zeros((n_cells, matrix.shape[1])), np.zeros((n_cells, errors.shape[1]))
        step, filled = max(1, _WINDOW_ENTRIES // len(matrix)), np.flatnonzero(own[:, 0])
        for start in range(0, len(filled), step):
            part = filled[start : start + step]
            around = padded.take(cell_at[line[part, None] + window], axis=0)
            field[part] = around.reshape(len(around), -1) @ matrix
            noise[part] = around[:, :, 0] @ errors[near]
        return field, noise

    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mass and the weighted sum of the scores, for each side of each cell."""
        table, mass = self._table, self._table.values[:, :, 0]
        return mass, self._kernel.width * ((table.cells + 0.5) * mass + table.values[:, :, 1] / 2)

    def _beyond(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum each row of ``values`` over the cells beyond each cell's span, above and below."""
        table, span, line = self._table, self._kernel.span, self._line
        strata = np.zeros(len(line), dtype=int) if table.strata is None else table.strata

        def beyond(edge: np.ndarray, back: bool) -> np.ndarray:
            cell = edge.clip(0, len(line) - 1)
            within = (cell == edge) & (strata[cell] == strata)
            return running_sum(values.T, table.strata, back)[cell].T * within

        above = beyond(np.searchsorted(line, line + span, side="right"), back=True)
        return above, beyond(np.searchsorted(line, line - span) - 1, back=False)

    def positive_losses(self) -> np.ndarray:
        paired, kernel, field = self._paired, self._kernel, self._forward[:, :TERMS]
        block = paired.rows.gather("Each row's loss")
        placement = _placement(block, self._scorer, kernel.width)
        cell = placement.in_cells()[0] % len(field)
        values = placement.evaluate(np.array([field, field]))
        errors = (self._forward_errors[:, 0] + paired.rounding * np.abs(field).sum(axis=1))[cell]
        if self._tail_slopes is not None:
            mass, total = (part[1] for part in self._totals())
            tails = np.array(self._beyond(np.array([mass, total, np.abs(total)])))[:, :, cell]
            own = self._scorer(block, 1.0) * (masses := tails[:, 0])
            values += kernel.slopes @ (own - tails[:, 1]) + kernel.intercepts @ masses
            sizes = abs(kernel.slopes) @ (abs(own) + tails[:, 2]) + abs(kernel.intercepts) @ masses
            errors += paired.rounding * sizes + kernel.tail_error * masses.sum(axis=0)
        return block.weighted(np.array([values, errors])) / paired.mass

    def _sum_tails(self) -> tuple[float, float, np.ndarray]:
        """Return the loss of the pairs beyond the span, its terms' size, and the cells' slopes.

        The loss is linear there.
        """
        kernel, (mass, total_score) = self._kernel, self._totals()
        above, below = self._beyond(mass)
        # By side, then by tail: a negative far above a positive makes their difference negative.
        partners = np.array([[above[1], below[1]], [below[0], above[0]]])
        slopes = kernel.slopes @ partners
        terms = np.array(
            [
                total_score[0] * slopes[0],
                -total_score[1] * slopes[1],
                mass[0] * (kernel.intercepts @ partners[0]),
            ]
        )
        return terms.sum(), np.abs(terms).sum(), slopes

    def slopes(self, take: TakeSlopes) -> Any:
        paired, kernel, table = self._paired, self._kernel, self._table
        backward, errors = self._convolve(
            table.values[0], kernel.backward, kernel.errors.T, table.values[1]
        )
        # The last entry for each cell is the bound on its polynomial's error.
        field = np.empty((2, len(table.cells), TERMS + 1))
        field[0, :, :TERMS], field[0, :, TERMS] = (
            self._forward[:, TERMS:],
            self._forward_errors[:, 1],
        )
        field[1, :, :TERMS], field[1, :, TERMS] = -backward, errors[:, 1]
        if self._tail_slopes is not None:
            field[0, :, 0] += self._tail_slopes[0]
            field[1, :, 0] -= self._tail_slopes[1]
        field /= paired.mass
        if self._row_moments is not None and self._row_moments.fullest <= _FULLEST_SLICE:
            return self._slopes_of_moments(field, self._row_moments, take)
        slopes = CellTable(table.cells, table.strata, field)
        return paired.rows.fold(_slopes, operator.add, self._scorer, kernel.width, slopes, take)

    def _slopes_of_moments(self, field: np.ndarray, found: _RowMoments, take: TakeSlopes) -> Any:
        """Hand over the rows' moments as a run, whose slopes are the field's coefficients."""
        assert isinstance(self._scorer, Combiner)
        coefficients, sums = field[:, :, :TERMS], found.table.values
        # A slice's rows are added one by one, then a cell's slices, and then the runs as a tree.
        relative = ROUNDOFF * (found.fullest + SLICES * SLICE_TERMS + _LATER_SUMS)
        sizes = np.abs(coefficients) @ np.abs(slice_basis()).sum(axis=0).max(axis=0)
        errors = (field[:, :, TERMS] + relative * sizes) * self._table.values[:, :, 0]
        run = self._scorer.as_run(sums.reshape(-1, sums.shape[-1]))
        return take(run, Slopes(coefficients.ravel(), errors.ravel, float(errors.sum())))

    def curvatures(self, take: TakeCurvatures, exact: bool) -> np.ndarray | None:
        paired, table = self._paired, self._table
        n_terms = TERMS if exact else _STEERING_TERMS
        moments = table.values[:, :, :n_terms]
        field = np.zeros_like(moments)
        bands = self._bands(n_terms)
        for rows, near, band in bands():
            field[0, rows] = (band @ moments[1, near].ravel()).reshape(-1, n_terms)
            field[1, near] += (moments[0, rows].ravel() @ band).reshape(-1, n_terms)
        curvatures = CellTable(table.cells, table.strata, field / paired.mass)
        found = paired.rows.fold(
            _curvatures, add_each, self._scorer, self._kernel.width, curvatures, take
        )
        if not found:
            return None
        diagonal, sums = found
        width = len(diagonal)
        cross = np.zeros_like(diagonal)
        for rows, near, band in bands():
            negatives = band @ sums.values[1, near].reshape(-1, width)
            cross += sums.values[0, rows].reshape(-1, width).T @ negatives
        return pair_gram(diagonal, cross / paired.mass)

    def _bands(self, n_terms: int) -> Callable[[], Iterable[Band]]:
        """Return a function that gives all the bands.

        If they are few they are kept, and otherwise each call makes them afresh.
        """
        kernel, line, span = self._kernel, self._line, self._span
        if len(line) > _BAND:
            return partial(_bands, kernel, line, span, n_terms)
        if n_terms == _STEERING_TERMS and line[-1] == len(line) - 1:
            return _steering_bands(kernel, len(line), span).copy
        return list(_bands(kernel, line, span, n_terms)).copy


def _bands(kernel: Kernel, line: np.ndarray, span: int, n_terms: int) -> Iterator[Band]:
    """Yield the second derivative between runs of positives' cells and the cells near them."""
    tables = kernel.tables[2, :, :n_terms, :n_terms]
    for start in range(0, len(line), _BAND):
        rows = slice(start, start + _BAND)
        near = slice(*line.searchsorted([line[start] - span, line[rows][-1] + span + 1]))
        offsets = line[rows, None] - line[near]
        band = tables.take(offsets + kernel.span, axis=0, mode="clip")
        band[np.abs(offsets) > span] = 0.0
        yield rows, near, band.swapaxes(1, 2).reshape(n_terms * len(offsets), -1)


@lru_cache(maxsize=16)
def _steering_bands(kernel: Kernel, n_cells: int, span: int) -> list[Band]:
    """Return the bands of a Hessian that only steers, for a short run of cells without gaps."""
    return list(_bands(kernel, np.arange(n_cells), span, _STEERING_TERMS))


def _lay_out(table: CellTable, span: int) -> tuple[np.ndarray, int, float]:
    """Number the cells along one line, with gaps past the kernel's span closed up.

    Also returns the part of that span in use, and the widest range of cells in a stratum.
    """
    cells, strata = table.cells, table.strata
    if strata is None:
        extent = cells[-1] - cells[0]
    else:
        starts = np.flatnonzero(np.diff(strata, prepend=-1))
        extent = (np.maximum.reduceat(cells, starts) - cells[starts]).max()
    span = int(min(span, extent))
    if strata is None and extent == len(cells) - 1:
        return np.arange(len(cells)), span, extent
    gaps = np.minimum(np.diff(cells), span + 1)
    if strata is not None:
        gaps[np.diff(strata) != 0] = span + 1
    return np.concatenate([[0], np.cumsum(gaps.astype(np.intp))]), span, extent


@cache
def _windows(n_cells: int, span: int) -> np.ndarray:
    """Return each cell's neighbours, for a run of cells without gaps.

    They are counted from 1, and 0 stands for none.
    """
    around = np.arange(1, n_cells + 1)[:, None] + np.arange(-span, span + 1)
    return around * ((around >= 1) & (around <= n_cells))


def _placement(block: Comparisons, scorer: Scorer, width: float) -> Placement:
    return block.remember(scorer, lambda: place(block, scorer, width))


def _moments(block: Comparisons, scorer: Scorer, width: float) -> CellTable:
    placement = _placement(block, scorer, width)
    return CellTable(placement.cells, placement.strata, placement.moments(block.weight))


def _all_moments(
    block: Comparisons, scorer: Combiner, width: float
) -> tuple[CellTable, _RowMoments]:
    placement = _placement(block, scorer, width)
    assert isinstance(placement, SlicedPlacement)
    sums = placement.row_moments(block.weight, partial(scorer.combine, block))
    fullest = int(np.bincount(placement.slot).max())
    return _moments(block, scorer, width), _RowMoments(
        CellTable(placement.cells, None, sums), fullest
    )


def _slopes(
    block: Comparisons, scorer: Scorer, width: float, slopes: CellTable, take: TakeSlopes
) -> Any:
    placement = _placement(block, scorer, width)
    field = slopes.at(placement)
    errors = field[:, :, TERMS]
    found = Slopes(
        block.weighted(placement.evaluate(field[:, :, :TERMS])),
        lambda: block.weighted(errors.ravel()[placement.in_cells()[0]]),
        float(errors.max(axis=1) @ block.masses),
    )
    return take(block, found)


def _curvatures(
    block: Comparisons, scorer: Scorer, width: float, curvatures: CellTable, take: TakeCurvatures
) -> tuple[Any, ...]:
    """Return the Hessian's part that sums over single rows, and the moments of each variable."""
    placement = _placement(block, scorer, width)
    field = curvatures.at(placement)
    n_terms = field.shape[2]
    slot, places = placement.in_cells()
    terms = block.weighted(basis(places, n_terms))
    coefficients = field.reshape(-1, n_terms).T.take(slot, axis=1, mode="clip")
    moments = partial(slot_weights, slot, terms, field.size // n_terms)
    if not (found := take(block, Curvatures(np.einsum("tn,tn->n", terms, coefficients), moments))):
        return ()
    return found[0], CellTable(
        placement.cells, placement.strata, found[1].reshape(*field.shape, -1)
    )
