"""An analytic loss, tabulated as polynomials on cells of the score axis.

Between a positive in one cell and a negative ``offset`` cells below, the loss is a polynomial in
their two places within the cells. So a cell's rows act only through their Chebyshev moments.

For the logistic loss, ``|f^(k)| <= 2.2 (k - 1)! / pi^k``. Interpolation at 16 Chebyshev points on
cells of width 1 is then off by under 1e-16, and so is a quartic on 1/128 of a cell. What remains
is the tables' own rounding, which is measured when they are built and carried into every gap.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from elam_cvx.losses import Logistic, Loss
from elam_cvx.summation import ROUNDOFF

TERMS = 16  # Chebyshev moments of a cell
SLICES = 128  # equal parts of a cell, within which fewer moments do
SLICE_TERMS = 5
_ACCURACY = 1e-13  # relative; a loss that misses it is summed exactly instead
_MAX_SPAN = 2_000


@dataclass(frozen=True, eq=False)
class Kernel:
    """A loss's tables.

    Attributes
    ----------
    width : float
        Of a cell; a power of two, so that dividing by it is exact.
    span : int
        Cells further apart than this are on the loss's straight tails.
    tables : ndarray of shape (3, 2 * span + 1, TERMS, TERMS)
        For the value and two derivatives, by offset, positive's term and negative's term.
    errors : ndarray of shape (2, 2 * span + 1)
        Bounds for the value and the first derivative.
    forward, backward : ndarray of shape (2 * span + 1, TERMS, ...)
        The same tables, laid out to act on a window of negatives' or of positives' moments.
    slopes, intercepts : ndarray of shape (2,)
        Of the tails: for a very negative and for a very positive difference.
    tail_error : float
    """

    width: float
    span: int
    tables: np.ndarray
    errors: np.ndarray
    forward: np.ndarray
    backward: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray
    tail_error: float


def tabulate(loss: Loss) -> Kernel | None:
    """Return the loss's tables, or None if it is less smooth or straight-tailed than declared."""
    return _logistic_kernel() if type(loss) is Logistic else _tabulate(loss)


@cache
def _logistic_kernel() -> Kernel | None:
    return _tabulate(Logistic())


def _fit(n_terms: int) -> tuple[np.ndarray, np.ndarray]:
    """Return chebyshev points on [0, 1], and the matrix from values there to coefficients."""
    nodes = chebyshev.chebpts1(n_terms)
    return (nodes + 1) / 2, np.linalg.inv(chebyshev.chebvander(nodes, n_terms - 1))


def basis(places: np.ndarray, n_terms: int = TERMS) -> np.ndarray:
    """Return Chebyshev polynomials at ``places`` in [0, 1], of shape (n_terms, n_places)."""
    terms = np.empty((n_terms, len(places)))
    terms[0] = 1.0
    twice = 4 * places - 2
    terms[1] = twice / 2
    for k in range(2, n_terms):
        np.multiply(twice, terms[k - 1], out=terms[k])
        terms[k] -= terms[k - 2]
    return terms


@cache
def power_basis() -> np.ndarray:
    """Return a cell's polynomials, one a column, in powers of ``2 * place - 1``."""
    columns = (chebyshev.cheb2poly(unit) for unit in np.eye(TERMS))
    return np.column_stack([np.pad(column, (0, TERMS - len(column))) for column in columns])


@cache
def slice_basis() -> np.ndarray:
    """Return a cell's polynomials in powers of the place within a slice.

    The shape is (SLICE_TERMS, SLICES, TERMS).
    """
    nodes, fit = _fit(SLICE_TERMS)
    places = (nodes[:, None] + np.arange(SLICES)) / SLICES
    values = basis(places.ravel()).T.reshape(SLICE_TERMS, -1)
    first = values[0].copy()  # taken out and put back, so that rounding sees only the variation
    powers = np.zeros((SLICE_TERMS, SLICE_TERMS))
    for k in range(SLICE_TERMS):
        term = chebyshev.Chebyshev.basis(k, domain=[0, 1]).convert(kind=polynomial.Polynomial)
        powers[: k + 1, k] = term.coef
    result = powers @ (fit @ (values - first))
    result[0] += first
    return result.reshape(SLICE_TERMS, SLICES, TERMS)


def _tabulate(loss: Loss) -> Kernel | None:
    if loss.scale is None or loss.reach is None or not loss.smooth:
        return None
    widest = 2.0 ** math.floor(math.log2(loss.scale))
    for width in (widest, widest / 2, widest / 4):
        span = math.ceil(loss.reach / width)
        kernel = _build(loss, width, span) if span <= _MAX_SPAN else None
        if kernel is not None:
            return kernel
    return None


def _build(loss: Loss, width: float, span: int) -> Kernel | None:
    offsets = np.arange(-span, span + 1.0)[:, None, None]
    formulas = (loss.value, loss.derivative, loss.second_derivative)
    nodes, fit = _fit(TERMS)
    d = width * (offsets + np.subtract.outer(nodes, nodes))
    values = np.array([formula(d) for formula in formulas])
    level = values[:, :, :1, :1]
    tables = fit @ (values - level) @ fit.T
    tables[:, :, :1, :1] += level

    # Probe both ways of placing a row, at exact binary fractions, the cell's ends included.
    places = np.round(np.linspace(0, 2**20 - 1, 24)) / 2**20
    within, slices = np.modf(places * SLICES)
    powers = within ** np.arange(SLICE_TERMS)[:, None]
    sliced = np.einsum("pn,pnt->tn", powers, slice_basis()[:, slices.astype(int)])
    d = width * (offsets + np.subtract.outer(places, places))
    truth = np.array([formula(d) for formula in formulas[:2]])
    whole = power_basis().T @ (2 * places - 1) ** np.arange(TERMS)[:, None]
    misses = [np.abs(terms.T @ tables[:2] @ terms - truth) for terms in (whole, sliced)]
    sizes = np.abs(truth).max(axis=(2, 3))
    errors = 2 * np.max(misses, axis=(0, 3, 4)) + 2 * ROUNDOFF * sizes
    if not (errors.max(axis=1) <= _ACCURACY * sizes.max(axis=1)).all():
        return None

    ends = np.array([-span, span]) * width
    slopes = np.array(loss.derivative(ends), dtype=float)
    slopes[np.abs(slopes) < ROUNDOFF * sizes[1].max()] = 0.0
    intercepts = loss.value(ends) - slopes * ends
    far = ends * np.geomspace(1, 1e12, 200)[:, None]
    with np.errstate(all="ignore"):
        miss = np.abs(loss.value(far) - (intercepts + slopes * far))
        tail_error = float(np.max(miss - 4 * ROUNDOFF * np.abs(slopes * far), initial=0.0))
    if not tail_error <= _ACCURACY * sizes[0].max():
        return None
    # A window lists cells in rising order: falling offsets from a positive, rising from a negative.
    forward = np.concatenate([*tables[:2].swapaxes(2, 3)], axis=2)[::-1].copy()
    return Kernel(
        width, span, tables, errors, forward, tables[1].copy(), slopes, intercepts, tail_error
    )
