"""Losses that are quadratic between knots, and so sum over all pairs by one sort."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from elam_cvx.losses.base import Loss
from elam_cvx.validation.columns import as_array, as_floats

if TYPE_CHECKING:
    import cvxpy as cp

_SAME = 1e-12  # pieces meet if they agree to this, relative to their terms
_ROUNDED = 1e-15  # relative
_FAR_KNOT = 100.0  # beyond this, a square loses more digits than a gap of 1e-8 can spare


class Pieces(NamedTuple):
    """Piece k is ``values[k] + slopes[k] z + squares[k] z^2``, where ``z = d - origins[k]``.

    K knots make K + 1 pieces, and a piece's origin is one of its own knots. ``jumps`` are the
    derivative's, at the knots.
    """

    knots: np.ndarray
    values: np.ndarray
    slopes: np.ndarray
    squares: np.ndarray
    jumps: np.ndarray
    origins: np.ndarray

    @classmethod
    def of(
        cls,
        knots: Sequence[float],
        squares: Sequence[float],
        jumps: Sequence[float],
        value: float = 0.0,
        slope: float = 0.0,
    ) -> Pieces:
        """Integrate from the last piece's value and slope, so that the pieces meet."""
        values, slopes = [value], [slope]
        for k in reversed(range(len(knots))):
            z = knots[k] - knots[min(k + 1, len(knots) - 1)]
            values.append(values[-1] + (slopes[-1] + squares[k + 1] * z) * z)
            slopes.append(slopes[-1] + 2 * squares[k + 1] * z - jumps[k])
        parts = (knots, values[::-1], slopes[::-1], squares, jumps, [*knots, knots[-1]])
        return cls(*(np.array(part, dtype=float) for part in parts))

    @classmethod
    def of_polynomials(cls, knots: np.ndarray, table: np.ndarray, jumps: np.ndarray) -> Pieces:
        """Expand each row (a, b, c) about its knot that is nearer to 0, where the pairs lie.

        A far origin would cost the digits of its square. So if all knots are far, 0 becomes one.
        """
        place = int(knots.searchsorted(0.0))
        if np.abs(knots[max(place - 1, 0) : place + 1]).min() > _FAR_KNOT:
            knots, jumps = np.insert(knots, place, 0.0), np.insert(jumps, place, 0.0)
            table = np.insert(table, place, table[place], axis=0)
        below, above = np.append(knots[0], knots), np.append(knots, knots[-1])
        origins = np.where(np.abs(below) < np.abs(above), below, above)
        exact = np.vectorize(Fraction, otypes=[object])
        (a, b, c), t = exact(table.T), exact(origins)
        values, slopes = (a + (b + c * t) * t).astype(float), (b + 2 * c * t).astype(float)
        # What the user's own rounding leaves of an intended 0 would hide the loss's least value.
        slopes[np.abs(slopes) <= _ROUNDED * np.abs(table[:, 1])] = 0.0
        return cls(knots, values, slopes, table[:, 2], jumps, origins)

    def locate(self, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the piece of each ``d``, and its z. A knot belongs to the piece above it."""
        piece = self.knots.searchsorted(d, side="right")
        return piece, d - self.origins[piece]

    def convex_terms(self) -> tuple[float, list[Term]]:
        """Return a convex loss as a constant plus terms, each of which is 0 at one near knot.

        The terms grow outward from that knot, so a far knot's term is 0 wherever the pairs lie. If
        the loss is least at a near knot, that one is taken, and the constant is its least value.
        """
        knots, squares, jumps = self.knots, self.squares, self.jumps
        piece, z = self.locate(knots)
        right = self.slopes[piece] + 2 * squares[piece] * z
        values = self.values[piece] + (self.slopes[piece] + squares[piece] * z) * z
        is_least = (right - jumps <= 0) & (right >= 0) & (np.abs(knots) <= _FAR_KNOT)
        anchor = int(np.lexsort((np.abs(knots), ~is_least))[0])
        terms = [Term(knots[anchor], -right[anchor], jumps[anchor] - right[anchor], 0.0)]
        for k, square in enumerate(squares.tolist()):
            rise = 2 * square * (knots[k] - knots[k - 1]) if 0 < k < len(knots) else math.inf
            if square and k <= anchor:
                terms.append(Term(knots[k], 0.0, rise, 0.5 / square))
            elif square:
                terms.append(Term(knots[k - 1], -rise, 0.0, 0.5 / square))
        terms += [Term(knots[k], 0.0, jumps[k], 0.0) for k in range(anchor)]
        terms += [Term(knots[k], -jumps[k], 0.0, 0.0) for k in range(anchor + 1, len(knots))]
        return float(values[anchor]), [term for term in terms if term.low or term.high]


class Term(NamedTuple):
    """A term is the greatest ``a (knot - d) - width a^2 / 2`` over ``low <= a <= high``."""

    knot: float
    low: float
    high: float
    width: float

    def expression(self, d: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        if not self.width:
            kink = (self.high - self.low) * cp.pos(self.knot - d) if self.high > self.low else 0
            return kink + self.low * (self.knot - d) if self.low else kink
        z, most = (self.knot - d, self.high) if self.high else (d - self.knot, -self.low)
        bend = cp.square(cp.pos(z)) if most == math.inf else cp.huber(cp.pos(z), most * self.width)
        return bend / (2 * self.width)


class PiecewiseQuadratic(Loss):
    """A piecewise quadratic loss is continuous, and is ``a + b d + c d^2`` between knots.

    Here ``d`` is a positive's score minus a negative's. Whether the loss is convex and smooth
    follows from the coefficients. Its sum over all pairs takes one sort.

    Parameters
    ----------
    knots : sequence of K floats
        The values of ``d`` at which the pieces meet, in rising order.
    coefficients : sequence of K + 1 triples (a, b, c)
        The pieces, from the one below the first knot to the one above the last.

    Examples
    --------
    This is a squared hinge whose slope stops growing at ``d = 0``.

    >>> import numpy as np
    >>> from elam_cvx.losses import PiecewiseQuadratic
    >>> loss = PiecewiseQuadratic([0, 1], [(1, -2, 0), (1, -2, 1), (0, 0, 0)])
    >>> loss.value(np.array([-1.0, 0.5, 2.0])).tolist(), loss.convex, loss.smooth
    ([3.0, 0.25, 0.0], True, True)
    """

    name = "piecewise_quadratic"

    def __init__(self, knots: Sequence[float], coefficients: Sequence[Sequence[float]]) -> None:
        self.knots, self.coefficients = knots, coefficients
        self.pieces()

    def __repr__(self) -> str:
        shown = (np.asarray(part).tolist() for part in (self.knots, self.coefficients))
        return "{}(knots={}, coefficients={})".format(type(self).__name__, *shown)

    def pieces(self) -> Pieces:
        knots, table = (
            as_floats(as_array(getattr(self, name), name), name).astype(float)
            for name in ("knots", "coefficients")
        )
        if knots.ndim != 1 or not len(knots) or not (np.diff(knots) > 0).all():
            raise ValueError(f"knots must be one or more rising numbers, not {self.knots!r}.")
        if table.shape != (len(knots) + 1, 3) or not np.isfinite(table.sum() + knots.sum()):
            raise ValueError(
                f"coefficients must be {len(knots) + 1} triples (a, b, c) of finite numbers: one "
                "for a + b d + c d^2 on each piece, between finite knots."
            )
        sides = np.array([table[:-1], table[1:]])
        values = sides * knots[:, None] ** np.arange(3)
        slopes = sides[..., 1:] * np.column_stack([np.ones(len(knots)), 2 * knots])
        if (steps := _rises(values)).any():
            raise ValueError(
                f"coefficients: the pieces must meet, but at the knot {knots[steps != 0][0]:g} the "
                f"loss jumps by {steps[steps != 0][0]:g}."
            )
        return Pieces.of_polynomials(knots, table, _rises(slopes))

    @property
    def convex(self) -> bool:  # type: ignore[override]
        pieces = self.pieces()
        return bool(pieces.squares.min() >= 0 and pieces.jumps.min() >= 0)

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return not self.pieces().jumps.any()

    @property
    def minimum(self) -> float:  # type: ignore[override]
        pieces = self.pieces()
        outward = zip(pieces.squares[[0, -1]], pieces.slopes[[0, -1]] * [-1, 1], strict=True)
        if any(end < (0, 0) for end in outward):
            return -math.inf
        curved = pieces.squares > 0
        vertices = pieces.origins[curved] - pieces.slopes[curved] / (2 * pieces.squares[curved])
        return float(self.value(np.append(pieces.knots, vertices)).min())

    def value(self, d: np.ndarray) -> np.ndarray:
        pieces = self.pieces()
        k, z = pieces.locate(d)
        return pieces.values[k] + (pieces.slopes[k] + pieces.squares[k] * z) * z

    def derivative(self, d: np.ndarray) -> np.ndarray:
        pieces = self.pieces()
        k, z = pieces.locate(d)
        return pieces.slopes[k] + 2 * pieces.squares[k] * z

    def second_derivative(self, d: np.ndarray) -> np.ndarray:
        pieces = self.pieces()
        return 2 * pieces.squares[pieces.locate(d)[0]]

    def expression(self, d: cp.Expression) -> cp.Expression:
        if not self.convex:
            return super().expression(d)
        constant, terms = self.pieces().convex_terms()
        first, *rest = [term.expression(d) for term in terms] or [0 * d]
        return sum(rest, first + constant if constant else first)

    def max_curvature(self, radius: float) -> float:
        return 2 * float(np.abs(self.pieces().squares).max()) if self.smooth else math.inf


def _rises(terms: np.ndarray) -> np.ndarray:
    """Return the sums of ``terms[1]`` less those of ``terms[0]``, or 0 within rounding."""
    rises = terms[1].sum(axis=1) - terms[0].sum(axis=1)
    return np.where(np.abs(rises) > _SAME * np.abs(terms).sum(axis=(0, 2)), rises, 0.0)


@dataclass
class Hinge(PiecewiseQuadratic):
    """The hinge loss is ``max(0, margin - d)``.

    Here ``d`` is a positive's score minus a negative's. The loss has a kink, and is not consistent
    with AUC. Its name is ``"hinge"``.

    Parameters
    ----------
    margin : float
        The difference of scores from which a pair costs nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx.losses import Hinge
    >>> Hinge(margin=1.0).value(np.array([-1.0, 0.0, 2.0])).round(3).tolist()
    [2.0, 1.0, 0.0]
    """

    margin: float = 1.0

    name = "hinge"
    convex, smooth, minimum = True, False, 0.0

    def pieces(self) -> Pieces:
        return Pieces.of([self.margin], squares=[0.0, 0.0], jumps=[1.0])

    def value(self, d: np.ndarray) -> np.ndarray:
        return np.maximum(0.0, self.margin - d)

    def derivative(self, d: np.ndarray) -> np.ndarray:
        return np.where(d < self.margin, -1.0, 0.0)


@dataclass
class SquaredHinge(PiecewiseQuadratic):
    """The squared hinge loss is ``max(0, margin - d)^2``.

    Here ``d`` is a positive's score minus a negative's. The loss's name is ``"squared_hinge"``.

    Parameters
    ----------
    margin : float
        The difference of scores from which a pair costs nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx.losses import SquaredHinge
    >>> SquaredHinge(margin=1.0).value(np.array([-1.0, 0.0, 2.0])).round(3).tolist()
    [4.0, 1.0, 0.0]
    """

    margin: float = 1.0

    name = "squared_hinge"
    convex, smooth, minimum = True, True, 0.0

    def pieces(self) -> Pieces:
        return Pieces.of([self.margin], squares=[1.0, 0.0], jumps=[0.0])

    def value(self, d: np.ndarray) -> np.ndarray:
        return np.maximum(0.0, self.margin - d) ** 2

    def derivative(self, d: np.ndarray) -> np.ndarray:
        return -2.0 * np.maximum(0.0, self.margin - d)


@dataclass
class SmoothedHinge(PiecewiseQuadratic):
    """The smoothed hinge loss is the hinge with a parabola in place of its kink.

    Let ``d`` be a positive's score minus a negative's, and ``z = max(0, margin - d)``. The loss is
    ``z^2 / (2 width)`` up to ``z = width``, and ``z - width / 2`` beyond. Its name is
    ``"smoothed_hinge"``.

    Parameters
    ----------
    margin : float
        The difference of scores from which a pair costs nothing.
    width : float
        The length of the quadratic piece, above 0.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx.losses import SmoothedHinge
    >>> SmoothedHinge(width=1.0).value(np.array([-1.0, 0.0, 2.0])).round(3).tolist()
    [1.5, 0.5, 0.0]
    """

    margin: float = 1.0
    width: float = 1.0

    name = "smoothed_hinge"
    convex, smooth, minimum = True, True, 0.0

    def pieces(self) -> Pieces:
        low = min(self.margin - self.width, np.nextafter(self.margin, -math.inf))
        # By the knots' own distance, so that the slope ends at -1 however that was rounded.
        return Pieces.of([low, self.margin], [0.0, 0.5 / (self.margin - low), 0.0], [0.0, 0.0])


@dataclass
class Huber(PiecewiseQuadratic):
    """The Huber loss is the squared loss near the margin, and a straight line far from it.

    Let ``d`` be a positive's score minus a negative's, and ``z = |margin - d|``. The loss is
    ``z^2`` up to ``z = width``, and ``2 width z - width^2`` beyond. Its name is ``"huber"``.

    Parameters
    ----------
    margin : float
        The difference of scores at which a pair costs nothing.
    width : float
        The distance from the margin at which the loss becomes linear, above 0.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx.losses import Huber
    >>> Huber(width=1.0).value(np.array([-1.0, 0.0, 2.0])).round(3).tolist()
    [3.0, 1.0, 1.0]
    """

    margin: float = 1.0
    width: float = 1.0

    name = "huber"
    convex, smooth, minimum = True, True, 0.0

    def pieces(self) -> Pieces:
        knots = [self.margin - self.width, self.margin + self.width]
        return Pieces.of(knots, [0.0, 1.0, 0.0], [0.0, 0.0], self.width**2, 2 * self.width)

    def value(self, d: np.ndarray) -> np.ndarray:
        z = np.abs(self.margin - d)
        near = np.minimum(z, self.width)
        return near * (2 * z - near)


def pieces_of(loss: Loss) -> Pieces | None:
    """Return the pieces of a piecewise quadratic loss.

    The result is None for any other loss, and for a subclass that may have changed the formula.
    """
    ours = (PiecewiseQuadratic, Hinge, SquaredHinge, Huber)
    kept = any(
        type(loss).value is kind.value and type(loss).derivative is kind.derivative for kind in ours
    )
    return loss.pieces() if isinstance(loss, PiecewiseQuadratic) and kept else None
