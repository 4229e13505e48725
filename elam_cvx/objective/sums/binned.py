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
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.losses.piecewise import Pieces
from elam_cvx.objective.sums.common import (
    PairedRows,
    PairSum,
    Scorer,
    Slopes,
    Summer,
    TakeCurvatures,
    TakeSlopes,
)
from elam_cvx.objective.sums.piecewise import Moments, moved
from elam_cvx.summation import ROUNDOFF, binned_sums, rounding, running_sum

LEAST_ROWS = 50_000  # from here, bins are quicker than a sort
_MOST_BINS = 2**19
_FEW_OFFSETS = 32

_InBins = Callable[[Comparisons], np.ndarray]  # the scores, in widths of a bin


class _Histogram(NamedTuple):
    """``sums[k, side, bin]`` is the weighted sum of the k-th power of the places in a bin."""

    first: int
    sums: np.ndarray


_TOO_MANY = _Histogram(0, np.zeros((3, 2, 0)))


def binned_sum(
    paired: PairedRows, pieces: Pieces, allowance: float, exact: Summer, scorer: Scorer
) -> PairSum:
    """Return the sum over pairs from bins.

    ``exact`` takes over if outliers or ties leave the bins more than ``allowance`` off.
    """
    bend = np.abs(np.diff(pieces.squares)).sum()
    widest = min((2 * allowance / bend) ** (1 / 3), np.diff(pieces.knots).min(initial=np.inf) / 4)
    h = 2.0 ** math.floor(math.log2(widest))
    in_bins = partial(_in_bins, scorer, h)
    histogram = paired.rows.fold(_count, _merge, in_bins)
    if histogram is _TOO_MANY:
        return exact(scorer)
    point = BinnedSum(paired, pieces, exact, scorer, in_bins, h, histogram)
    return point if point.noise <= 2 * allowance else exact(scorer)


class BinnedSum(PairSum):
    def __init__(
        self,
        paired: PairedRows,
        pieces: Pieces,
        exact: Summer,
        scorer: Scorer,
        in_bins: _InBins,
        h: float,
        histogram: _Histogram,
    ) -> None:
        self._scorer, self._paired, self._exact, self._in_bins = scorer, paired, exact, in_bins
        self._first, bins = histogram.first, _Bins(histogram.sums, h, paired.longest)
        starts, shortfall = _first_offsets(pieces, h, bins.moments[0])
        total, noise, self._slope_errors = 0.0, shortfall, np.zeros(2)
        field = np.zeros((2, 2, len(bins)))  # a row's slope is field[0] + field[1] * its place
        for k, (origin, value, slope, square) in enumerate(_polynomials(pieces)):
            if not (value or slope or square) or starts[k] >= starts[k + 1]:
                continue
            negatives, positives, extent, errors = bins.partners(starts[k], starts[k + 1], origin)
            level = slope * negatives[0] + 2 * square * negatives[1]
            at_edge = value * negatives[0] + slope * negatives[1] + square * negatives[2]
            total += (bins.moments[:, 0] * [at_edge, level, square * negatives[0]]).sum()
            field[0] += level, -slope * positives[0] - 2 * square * positives[1]
            field[1] += 2 * square * h * negatives[0], 2 * square * h * positives[0]
            size = abs(value) + extent * (abs(slope) + extent * abs(square))
            noise += size * errors[0] * bins.masses[0]
            self._slope_errors += (abs(slope) + 2 * extent * abs(square)) * errors / paired.mass
        self.value, self.noise = float(total / paired.mass), float(noise / paired.mass)
        self._field = field / paired.mass

    def slopes(self, take: TakeSlopes) -> Any:
        arguments = (self._in_bins, self._first, self._field, self._slope_errors, take)
        return self._paired.rows.fold(_slopes, operator.add, *arguments)

    def curvatures(self, take: TakeCurvatures, exact: bool) -> np.ndarray | None:
        return self._exact(self._scorer).curvatures(take, exact)


class _Bins:
    """``moments[k, side, bin]`` is of the k-th power of a score less its bin's lower edge."""

    def __init__(self, sums: np.ndarray, h: float, longest: int) -> None:
        self._h, self.moments = h, sums * h ** np.arange(3.0)[:, None, None]
        self.masses = self.moments[0].sum(axis=1)
        self._within_a_bin = 4 * ROUNDOFF * longest * h  # where places are added one by one
        # From the middle bin, which keeps the terms small.
        self._edges = h * (np.arange(len(self)) - len(self) // 2)
        self._below = np.zeros((3, 2, len(self) + 1))
        for below, terms in zip(self._below, moved(list(self.moments), self._edges), strict=True):
            below[:, 1:] = running_sum(terms[0], None), running_sum(terms[1], None)

    def __len__(self) -> int:
        return self.moments.shape[2]

    def partners(
        self, first: int, beyond: int, origin: float
    ) -> tuple[Moments, Moments, float, np.ndarray]:
        """Return moments of the difference less ``origin``, over the pairs with ``a - b`` in range.

        They are for a positive at each bin's edge, and for a negative there. Then come the size of
        their terms, and for each side the mass by which rounding may have changed them.
        """
        if beyond - first <= _FEW_OFFSETS:
            return self._summed_directly(np.arange(first, beyond), origin)
        bins, extent = np.arange(len(self)), abs(origin) + self._h * (len(self) + 2)
        runs = ((1, bins - beyond + 1, bins - first + 1), (0, bins + first, bins + beyond))
        negatives, positives = (
            [
                sums.take(end, mode="clip") - sums.take(start, mode="clip")
                for sums in self._below[:, side]
            ]
            for side, start, end in runs
        )
        negatives[1] *= -1
        relative = 4 * rounding(len(self)) + self._within_a_bin / extent
        return (
            moved(negatives, self._edges - origin),
            moved(positives[:2], -self._edges - origin),
            extent,
            relative * self.masses[::-1],
        )

    def _summed_directly(
        self, offsets: np.ndarray, origin: float
    ) -> tuple[Moments, Moments, float, np.ndarray]:
        """Sum a narrow piece's moments without running sums.

        Such a piece is steep, and would magnify their rounding.
        """
        z, bins = self._h * offsets - origin, np.arange(len(self))

        def near(side: int, power: int, z_power: int) -> np.ndarray:
            """Return, at each bin of the other side, a sum over this side's bins that it meets."""
            step, start = (-1, -offsets[-1]) if side else (1, offsets[0])
            padded = np.pad(self.moments[power, side], len(z))
            sums = np.correlate(padded, z[::step] ** z_power)
            return sums.take(bins + start + len(z), mode="clip")

        negatives = [
            near(1, 0, 0),
            near(1, 0, 1) - near(1, 1, 0),
            near(1, 0, 2) - 2 * near(1, 1, 1) + near(1, 2, 0),
        ]
        positives = [near(0, 0, 0), near(0, 0, 1) + near(0, 1, 0)]
        extent = float(np.abs(z).max()) + 2 * self._h
        # Each z was rounded at the size of the origin.
        relative = 8 * rounding(len(z)) + (self._within_a_bin + 4 * ROUNDOFF * abs(origin)) / extent
        return (
            negatives,
            positives,
            extent,
            relative * np.array([negatives[0].max(), positives[0].max()]),
        )


def _polynomials(pieces: Pieces) -> Iterator[tuple[float, ...]]:
    parts = (pieces.origins, pieces.values, pieces.slopes, pieces.squares)
    return zip(*(part.tolist() for part in parts), strict=True)


def _first_offsets(pieces: Pieces, h: float, mass: np.ndarray) -> tuple[list[int], float]:
    """Return the least a - b of each piece and one more, and a bound on what flatter ones lose."""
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


def _in_bins(scorer: Scorer, h: float, block: Comparisons) -> np.ndarray:
    return scorer(block, 1 / h)


def _places(block: Comparisons, in_bins: _InBins) -> tuple[int, int, np.ndarray, np.ndarray] | None:
    """Return the first bin, the number of bins, each row's slot, and its place in its bin.

    A row's slot is ``side * n_bins + bin``.
    """

    def find() -> tuple[int, int, np.ndarray, np.ndarray] | None:
        scores = in_bins(block)
        first, last = np.floor([scores.min(), scores.max()])
        if not (
            last - first < min(_MOST_BINS, max(4 * len(block), 2**16)) and abs(first) < 2.0**40
        ):
            return None
        whole, n_bins = np.floor(scores), int(last - first) + 1
        scores -= whole
        slot = whole.astype(np.intp)
        slot += np.multiply(block.side, n_bins, dtype=np.int32)
        slot -= int(first)
        return int(first), n_bins, slot, scores

    return block.remember(in_bins, find)


def _count(block: Comparisons, in_bins: _InBins) -> _Histogram:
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


def _slopes(
    block: Comparisons,
    in_bins: _InBins,
    origin: int,
    field: np.ndarray,
    errors: np.ndarray,
    take: TakeSlopes,
) -> Any:
    found = _places(block, in_bins)
    assert found is not None
    first, n_bins, slot, place = found
    level, rise = field[..., first - origin : first - origin + n_bins].reshape(2, -1)
    slopes = rise.take(slot, mode="clip")
    slopes *= place
    slopes += level.take(slot, mode="clip")
    total = float(errors @ block.masses)
    return take(
        block,
        Slopes(block.weighted(slopes), lambda: block.weighted(errors.take(block.side)), total),
    )
