"""A smooth, convex, piecewise quadratic loss over all pairs, from fine bins and with no sort.

A positive in bin a and a negative in bin b differ by (a - b) h, give or take a bin's width h. That
names their piece of the loss, unless a knot is so near. A piece is a quadratic in the two scores,
so its sum over a run of bins follows exactly from their masses, sums and sums of squares.

A pair that may lie on either side of a knot is given the flatter piece. At a distance e beyond the
knot, that piece is ``(difference of the squares' factors) e^2`` too low, and its tangent still lies
under the loss everywhere. So the value is low by no more than a bound that falls with h^3, and the
plane that it makes with the gradient lies under F.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from elam_cvx.data.block import Block
from elam_cvx.losses.piecewise import Pieces
from elam_cvx.objective.base import Evaluate, Point
from elam_cvx.objective.sums.common import PairedRows
from elam_cvx.summation import ROUNDOFF, binned_sums, rounding, running_sum

LEAST_ROWS = 50_000  # from here, bins are quicker than a sort
_MOST_BINS = 2**16


class _Histogram(NamedTuple):
    """``sums[k, side, bin]`` is the weighted sum of the k-th power of the places in a bin."""

    first: int
    sums: np.ndarray


_TOO_MANY = _Histogram(0, np.zeros((3, 2, 0)))


def binned_point(
    paired: PairedRows, pieces: Pieces, allowance: float, exact: Evaluate, w: np.ndarray
) -> Point:
    """``exact(w)`` takes over if outliers or ties leave the bins more than ``allowance`` off."""
    bend = np.abs(np.diff(pieces.squares)).sum()
    widest = min((2 * allowance / bend) ** (1 / 3), np.diff(pieces.knots).min(initial=np.inf) / 4)
    h = 2.0 ** math.floor(math.log2(widest))
    in_bins = w / h
    histogram = paired.rows.fold(_count, _merge, in_bins)
    if histogram is _TOO_MANY:
        return exact(w)
    point = BinnedPoint(paired, pieces, exact, w, in_bins, h, histogram)
    return point if point.noise <= 2 * allowance else exact(w)


class BinnedPoint(Point):
    def __init__(
        self,
        paired: PairedRows,
        pieces: Pieces,
        exact: Evaluate,
        w: np.ndarray,
        in_bins: np.ndarray,
        h: float,
        histogram: _Histogram,
    ) -> None:
        self.w, self._paired, self._exact, self._in_bins = w, paired, exact, in_bins
        self._first, (mass, places, squares) = histogram
        n_bins = mass.shape[1]
        # Scores are measured from the middle bin, which keeps the terms small.
        edges = h * (np.arange(n_bins) - n_bins // 2)
        moments = np.array(
            [
                mass,
                edges * mass + h * places,
                edges * (edges * mass + 2 * h * places) + h * h * squares,
            ]
        )
        below = np.zeros((3, 2, n_bins + 1))
        below[..., 1:] = running_sum(moments.T, None).T
        starts, shortfall = _first_offsets(pieces, h, mass)
        bins, span, total, sizes = np.arange(n_bins), h * (n_bins + 2), 0.0, np.zeros(2)
        level, rise = np.zeros((2, 2, n_bins))  # a row's slope is level + rise * its score

        def within(side: int, first: np.ndarray, beyond: np.ndarray) -> np.ndarray:
            sums = below[:, side]
            return sums.take(beyond, axis=1, mode="clip") - sums.take(first, axis=1, mode="clip")

        for k, (origin, value, slope, square) in enumerate(_polynomials(pieces)):
            if not (value or slope or square):
                continue
            # In powers of the difference itself.
            constant, linear = (
                value - origin * (slope - origin * square),
                slope - 2 * origin * square,
            )
            negatives = within(1, bins - starts[k + 1] + 1, bins - starts[k] + 1)
            positives = within(0, bins + starts[k], bins + starts[k + 1])
            factors = [
                constant * negatives[0] - linear * negatives[1] + square * negatives[2],
                linear * negatives[0] - 2 * square * negatives[1],
                square * negatives[0],
            ]
            total += (moments[:, 0] * factors).sum()
            level += [factors[1], -linear * positives[0] - 2 * square * positives[1]]
            rise += [2 * factors[2], 2 * square * positives[0]]
            reach = abs(origin) + span
            sizes += [
                abs(value) + reach * (abs(slope) + reach * abs(square)),
                abs(slope) + 2 * reach * abs(square),
            ]
        # Running sums, the merging of blocks, and the plain sums of places within one bin.
        relative = 4 * rounding(n_bins) + 4 * ROUNDOFF * paired.longest * h / span
        self.value = float(total / paired.mass)
        self.noise = float(shortfall / paired.mass + relative * sizes[0])
        self._field = np.array([level + rise * edges, rise * h]) / paired.mass
        self._slope_errors = relative * sizes[1] * below[0, ::-1, -1] / paired.mass

    def differentiate(self) -> np.ndarray:
        arguments = (self._in_bins, self._first, self._field, self._slope_errors, self._paired.size)
        return self._paired.rows.fold(_gradient, np.add, *arguments)

    def hessian(self, columns: np.ndarray | None = None, exact: bool = False) -> np.ndarray:
        return self._exact(self.w).hessian(columns, exact)


def _polynomials(pieces: Pieces) -> Iterator[tuple[float, ...]]:
    parts = (pieces.origins, pieces.values, pieces.slopes, pieces.squares)
    return zip(*(part.tolist() for part in parts), strict=True)


def _first_offsets(pieces: Pieces, h: float, mass: np.ndarray) -> tuple[list[int], float]:
    """The least a - b of each piece, and one more; and a bound on what the flatter ones lose."""
    n_bins, shortfall = mass.shape[1], 0.0
    starts = [-n_bins]
    for knot, bend in zip((pieces.knots / h).tolist(), np.diff(pieces.squares), strict=True):
        low, high = math.floor(knot), math.ceil(knot)
        starts.append(min(max(low if bend <= 0 else high + 1, -n_bins), n_bins))
        for offset in range(max(low, 1 - n_bins), min(high + 1, n_bins)):
            beyond = h * (1 + (knot - offset if bend <= 0 else offset - knot))
            a, b = max(offset, 0), max(-offset, 0)
            shortfall += abs(bend) * beyond**2 * (mass[0, a : n_bins - b] @ mass[1, b : n_bins - a])
    return [*starts, n_bins], shortfall * (1 + 1e-9)


def _places(block: Block, in_bins: np.ndarray) -> tuple[int, int, np.ndarray, np.ndarray] | None:
    """The first bin and their number; each row's ``side * n_bins + bin``, and its place there."""

    def find() -> tuple[int, int, np.ndarray, np.ndarray] | None:
        scores = block.blend(in_bins)
        first, last = np.floor([scores.min(), scores.max()])
        if not (last - first < _MOST_BINS and abs(first) < 2.0**40):
            return None
        whole, n_bins = np.floor(scores), int(last - first) + 1
        scores -= whole
        slot = whole.astype(np.intp)
        slot += np.multiply(block.side, n_bins, dtype=np.int32)
        slot -= int(first)
        return int(first), n_bins, slot, scores

    return block.remember(in_bins, find)


def _count(block: Block, in_bins: np.ndarray) -> _Histogram:
    if (found := _places(block, in_bins)) is None:
        return _TOO_MANY
    first, n_bins, slot, place = found
    powers = block.weighted(place)
    sums = [
        binned_sums(slot, block.weight, 2 * n_bins),
        np.bincount(slot, powers, 2 * n_bins),
        np.bincount(slot, powers * place, 2 * n_bins),
    ]
    return _Histogram(first, np.reshape(sums, (3, 2, n_bins)))


def _merge(a: _Histogram, b: _Histogram) -> _Histogram:
    first = min(a.first, b.first)
    n_bins = max(part.first + part.sums.shape[2] for part in (a, b)) - first
    if n_bins > _MOST_BINS or a is _TOO_MANY or b is _TOO_MANY:
        return _TOO_MANY
    sums = np.zeros((3, 2, n_bins))
    for start, part in (a, b):
        sums[..., start - first : start - first + part.shape[2]] += part
    return _Histogram(first, sums)


def _gradient(
    block: Block,
    in_bins: np.ndarray,
    origin: int,
    field: np.ndarray,
    errors: np.ndarray,
    size: np.ndarray,
) -> np.ndarray:
    found = _places(block, in_bins)
    assert found is not None
    first, n_bins, slot, place = found
    level, rise = field[..., first - origin : first - origin + n_bins].reshape(2, -1)
    slopes = rise.take(slot, mode="clip")
    slopes *= place
    slopes += level.take(slot, mode="clip")
    return block.scores().gradient(
        block.weighted(slopes),
        size,
        lambda: block.weighted(errors.take(block.side)),
        float(errors @ block.masses),
    )
