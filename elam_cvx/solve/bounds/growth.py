"""A bound over all of space, from the risk's own growth. It needs no range for any weight.

The logistic and exponential losses have ``|f'''| <= f''``, so a pair's curvature falls by at most
the factor ``e^-t`` when its difference moves by t. Let H be at most the Hessian at w, r the norm of
a move under H, nu that of the gradient under H^-1, and rho at least that of any pair's difference
of rows. No difference then moves by more than ``rho r``, and integrating twice gives

    F(w + d) - F(w)  >=  -nu r + (e^(-rho r) + rho r - 1) / rho^2.

If ``nu rho <= 1``, that is at least ``-nu^2`` for every r.
Columns are divided by their sizes, so each entry of a difference is at
most 2. That bounds rho by H's least eigenvalue alone, whichever pairs count and wherever rows live.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from elam_cvx.feasible.box import Box
from elam_cvx.losses import Exponential, Logistic
from elam_cvx.objective.base import Objective, Point
from elam_cvx.objective.risk import PairRisk
from elam_cvx.summation import rounding

# An entry of the scaled Hessian is a sum of terms whose sizes add up to at most 4 F, as f'' <= f.
# It is allowed this share of F, which covers the worst rounding of blocks of 200,000 rows,
RELATIVE_ERROR = 1e-10
TABLE_ERROR = 1e-12  # and this much for the logistic loss's tables
_MOST_COLUMNS = 2_000  # of a Hessian whose eigenvectors are worth their time
_MOST_NU_RHO = 0.99  # the limit on nu * rho: under 1, to leave room for the rounding of nu


class Growth(NamedTuple):
    """A bound from growth, and the rows of a basis in which the Hessian is the identity."""

    value: float = -math.inf
    basis: np.ndarray | None = None


def has_growth(risk: Objective, box: Box) -> bool:
    """Tell whether `growth_bound` holds for this risk."""
    return len(box.free) <= _MOST_COLUMNS and all(
        type(term) is PairRisk and type(term.loss) in (Logistic, Exponential)
        for _, term in risk.terms()
    )


def growth_bound(risk: Objective, point: Point, box: Box) -> Growth:
    """Return a bound on the risk over the box. It is ``-inf`` unless the point is nearly optimal.

    A slope that surely points out of the box, at one of its ends, can only add to the risk.
    """
    w, slope, error = point.w, point.gradient, point.gradient_error
    columns = box.free[~risk.columns.constant[box.free]]
    if not len(columns) or not np.array_equal(box.clip(w), w):
        return Growth()
    size, n = risk.columns.size[columns], len(columns)
    is_held = np.where(slope > 0, w == box.lower, w == box.upper) & (np.abs(slope) > error)
    slope, error = (np.where(is_held, 0.0, part)[columns] / size for part in (slope, error))
    with np.errstate(all="ignore"):
        hessian = point.hessian(columns, exact=True) / size / size[:, None]
    if not np.isfinite(hessian).all():
        return Growth()
    computed, vectors = np.linalg.eigh(hessian)
    factors = sum(factor for factor, _ in risk.terms())
    blur = RELATIVE_ERROR * point.value + TABLE_ERROR * factors + rounding(n) * computed[-1]
    values = computed - n * blur
    # The Hessian is that at rounded scores, and their errors change each pair's curvature too.
    values *= math.exp(-4 * rounding(len(w) ** 2) * (1 + risk.columns.size @ np.abs(w)))
    if not values[0] > 0:
        return Growth()
    unsure = np.linalg.norm(error) + n * rounding(n) * np.linalg.norm(slope)
    nu = np.linalg.norm(slope @ vectors / np.sqrt(values)) + unsure / math.sqrt(values[0])
    rho = 2 * math.sqrt(n / values[0])
    if not nu * rho <= _MOST_NU_RHO:
        return Growth()
    basis = (vectors / np.sqrt(computed)).T / size
    return Growth(float(point.value - point.value_error - nu**2), basis)
