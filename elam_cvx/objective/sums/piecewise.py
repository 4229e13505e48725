"""A piecewise quadratic loss over all pairs, by sorting each class and taking running sums.

With the negatives in order, those that put a given positive on one piece of the loss are a run.
Their losses sum to ``value M0 + slope M1 + square M2``, where Mk is the run's k-th moment about the
positive's score less the piece's origin. A negative's run of positives gives its slope likewise.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.losses.piecewise import Pieces
from elam_cvx.objective.sums.common import (
    Curvatures,
    PairedRows,
    PairSum,
    Scorer,
    Slopes,
    TakeCurvatures,
    TakeSlopes,
    whole_hessian,
)
from elam_cvx.summation import rounding, running_sum

Moments = list[np.ndarray]


class _Line(NamedTuple):
    """One class's scores, rising within each stratum."""

    x: np.ndarray
    mass: np.ndarray
    strata: np.ndarray | None

    def shifted(self, by: float) -> _Line:
        return self._replace(x=self.x + by)

    def mirrored(self) -> _Line:
        return _Line(
            -self.x[::-1], self.mass[::-1], None if self.strata is None else self.strata[::-1]
        )

    def keys(self) -> np.ndarray:
        """Return keys that sort by stratum and then by score.

        They are complex numbers, which sort by their real part first.
        """
        return self.x if self.strata is None else self.strata + 1j * self.x

    def read(self, sums: np.ndarray, places: np.ndarray, others: _Line) -> np.ndarray:
        """Return ``sums[places]``, or 0 where a place is off this line or in another stratum."""
        valid = (places >= 0) & (places < len(self.x))
        if self.strata is not None:
            valid &= self.strata.take(places, mode="clip") == others.strata
        found = (
            sums.take(places, axis=0, mode="clip")
            if sums.ndim == 1
            else sums[places.clip(0, len(sums) - 1)]
        )
        found[~valid] = 0.0
        return found

    def below(self, ends: np.ndarray, others: _Line, degree: int) -> Moments:
        """Return, for each of ``others``, the moments of its distance to the rows before its end.

        The sums run over the gaps between neighbours, so no term is negative and nothing cancels.
        """
        sums = [running_sum(self.mass, self.strata)]
        if degree:
            gaps = np.diff(self.x)
            if self.strata is not None:
                gaps[np.diff(self.strata) != 0] = 0.0
            sums.append(running_sum(np.append(0.0, gaps * sums[0][:-1]), self.strata))
            if degree > 1:
                areas = gaps * (sums[1][:-1] + sums[1][1:])
                sums.append(running_sum(np.append(0.0, areas), self.strata))
        found = [self.read(part, ends - 1, others) for part in sums]
        return moved(found, others.x - self.x.take(ends - 1, mode="clip")) if degree else found

    def above(self, starts: np.ndarray, others: _Line, degree: int) -> Moments:
        """Return for each of ``others`` the moments of its distance to the rows from its start."""
        return self.mirrored().below(len(self.x) - starts, others._replace(x=-others.x), degree)

    def between(
        self, starts: np.ndarray, ends: np.ndarray, others: _Line, degree: int, length: float
    ) -> tuple[Moments, Moments]:
        """Return the moments of ``x - others.x`` over runs of this length, and their sizes.

        The sizes are those of the moments' terms.

        A difference of running sums of the scores would let one outlier spoil every run. So each
        score is measured from the edge of a cell, of which a run meets two at most.
        """
        extent = max(min(length, np.ptp(self.x)), 1e-12 * np.abs(self.x).max(), 1e-100)
        width = 2.0 ** math.ceil(math.log2(1.001 * extent))
        edges = np.floor(self.x / width) * width
        powers = (self.mass * (self.x - edges) ** k for k in range(degree + 1))
        sums = [np.append(0.0, running_sum(power, None)) for power in powers]
        fresh = np.append(edges[1:] != edges[:-1], True)
        cell_ends = (np.flatnonzero(fresh) + 1)[np.cumsum(fresh) - fresh]
        middles = np.minimum(cell_ends.take(starts, mode="clip"), ends)
        halves = [
            moved([part[b] - part[a] for part in sums], edges.take(a, mode="clip") - others.x)
            for a, b in ((starts, middles), (middles, ends))
        ]
        masses = 2 * sums[0][ends] * (ends > starts)
        radius = 2 * width + np.abs(self.x.take(starts, mode="clip") - others.x)
        moments = [first + second for first, second in zip(*halves, strict=True)]
        return moments, [masses * radius**k for k in range(degree + 1)]


def moved(moments: Moments, by: np.ndarray) -> Moments:
    """Return the moments of ``z + by``, from those of z."""
    found = moments[:1]
    if len(moments) > 1:
        found.append(moments[1] + by * moments[0])
    if len(moments) > 2:
        found.append(moments[2] + by * (moments[1] + found[1]))
    return found


class PiecewiseSum(PairSum):
    def __init__(
        self, paired: PairedRows, block: Comparisons, pieces: Pieces, scorer: Scorer
    ) -> None:
        self._paired, self._block, self._pieces = paired, block, pieces
        scores, strata, self._rows, lines = scorer(block, 1.0), block.strata, [], []
        for rows in block.sides:
            x = scores[rows]
            order = np.argsort(x) if strata is None else np.lexsort((x, strata[rows]))
            self._rows.append(rows := rows[order])
            mass = np.ones(len(rows)) if block.weight is None else block.weight[rows]
            lines.append(_Line(x[order], mass, None if strata is None else strata[rows]))
        self._positives, self._negatives = positives, negatives = lines
        # For each knot and positive: the first negative that puts their pair below the knot.
        keys = negatives.keys()
        self._cuts = [
            keys.searchsorted(positives.shifted(-t).keys(), "right") for t in pieces.knots
        ]
        total = size = shift = 0.0
        self._slopes = np.zeros((2, len(positives.x)))
        for k, moments, sizes in self._runs(of_positives=True):
            factors = np.array([pieces.values[k], pieces.slopes[k], pieces.squares[k]])
            for factor, moment, terms in zip(factors, moments, sizes, strict=False):
                if factor:
                    total += factor * (positives.mass * moment).sum()
                    size += abs(factor) * (positives.mass @ terms)
            before = positives.mass @ self._slopes[1]
            self._add_slopes(self._slopes, k, moments, sizes)
            # A score less the piece's origin is rounded at the origin's size.
            shift += abs(pieces.origins[k]) * (positives.mass @ self._slopes[1] - before)
        self.value = float(total / paired.mass)
        self.noise = float((3 * paired.rounding * size + rounding(1) * shift) / paired.mass)

    def _runs(self, of_positives: bool) -> Iterator[tuple[int, Moments, Moments]]:
        """Yield each piece that is not 0, with each row's moments of z and their terms' sizes."""
        pieces, negatives, cuts = self._pieces, self._negatives, self._cuts
        if not of_positives:  # from the positives' cuts, so that both classes agree at a kink
            cuts = [np.bincount(cut, minlength=len(negatives.x) + 1).cumsum()[:-1] for cut in cuts]
        for k, origin in enumerate(pieces.origins):
            degree = 2 if pieces.squares[k] else 1 if pieces.slopes[k] else 0
            if not (degree or pieces.values[k]):
                continue
            levels = self._positives.shifted(-origin)
            line, others = (negatives, levels) if of_positives else (levels, negatives)
            degree = degree if of_positives else max(degree - 1, 0)
            if 0 < k < len(cuts):
                ends = (cuts[k], cuts[k - 1]) if of_positives else (cuts[k - 1], cuts[k])
                length = pieces.knots[k] - pieces.knots[k - 1]
                moments, sizes = line.between(*ends, others, degree, length)
                sign = -1 if of_positives else 1
            else:
                tail = line.above if (k == 0) == of_positives else line.below
                moments = sizes = tail(cuts[0 if k == 0 else -1], others, degree)
                sign = -1 if k == 0 else 1
            yield k, [sign * m if power == 1 else m for power, m in enumerate(moments)], sizes

    def _add_slopes(self, slopes: np.ndarray, k: int, moments: Moments, sizes: Moments) -> None:
        """Add piece k to each row's sum of the loss's derivative, and to that sum's terms' size."""
        factors = (self._pieces.slopes[k], 2 * self._pieces.squares[k])
        for factor, moment, terms in zip(factors, moments, sizes, strict=False):
            if factor:
                slopes[0] += factor * moment
                slopes[1] += abs(factor) * terms

    def positive_losses(self) -> np.ndarray:
        pieces, found = self._pieces, np.zeros((2, len(self._block)))
        for k, moments, sizes in self._runs(of_positives=True):
            factors = (pieces.values[k], pieces.slopes[k], pieces.squares[k])
            for factor, moment, terms in zip(factors, moments, sizes, strict=False):
                found[:, self._rows[0]] += [factor * moment, abs(factor) * terms]
        found[1, self._rows[0]] += np.abs(pieces.origins).max() * self._slopes[1]
        found[1] *= 3 * self._paired.rounding
        return self._block.weighted(found) / self._paired.mass

    def slopes(self, take: TakeSlopes) -> Any:
        of_negatives = np.zeros((2, len(self._negatives.x)))
        for run in self._runs(of_positives=False):
            self._add_slopes(of_negatives, *run)
        of_negatives[0] *= -1
        slopes, sizes = np.empty((2, len(self._block)))
        lines, sums = (self._positives, self._negatives), (self._slopes, of_negatives)
        for rows, line, part in zip(self._rows, lines, sums, strict=True):
            slopes[rows], sizes[rows] = part * (line.mass / self._paired.mass)
        return take(self._block, Slopes(slopes, lambda: rounding(len(slopes)) * sizes))

    def curvatures(self, take: TakeCurvatures, exact: bool) -> np.ndarray | None:
        squares, positives, negatives = self._pieces.squares, self._positives, self._negatives
        if not squares.any():
            return whole_hessian(take(self._block, Curvatures(np.zeros(len(self._block)))))
        first = np.zeros(len(positives.x), dtype=int)
        if negatives.strata is not None and positives.strata is not None:
            first = negatives.strata.searchsorted(positives.strata)
        # From each cut on, a pair's second derivative is greater by that step.
        steps = zip(
            -2 * np.diff(squares, append=0.0) / self._paired.mass, [*self._cuts, first], strict=True
        )
        rises = [(step, cut) for step, cut in steps if step]

        def partners(z: np.ndarray) -> np.ndarray:
            """Return each positive's sum of z over its negatives, times the pairs' curvatures."""
            terms = z if self._block.weight is None else z * negatives.mass[:, None]
            if negatives.strata is None:  # nothing is proven from a Hessian, so it may round
                above = np.cumsum(terms[::-1], axis=0)[::-1]
            else:
                above = running_sum(terms, negatives.strata, back=True)
            found = [negatives.read(above, cut, positives) for _, cut in rises]
            for sums, (step, _) in zip(found, rises, strict=True):
                sums *= (step * positives.mass)[:, None]
            return sum(found[1:], found[0])

        curvatures = np.zeros(len(self._block))
        curvatures[self._rows[0]] = partners(np.ones((len(negatives.x), 1)))[:, 0]
        below = running_sum(positives.mass, positives.strata)
        for step, cut in rises:
            ends = np.bincount(cut, minlength=len(negatives.x) + 1).cumsum()[:-1]
            masses = positives.read(below, ends - 1, negatives)
            curvatures[self._rows[1]] += step * negatives.mass * masses
        if squares.min() >= 0:
            curvatures = curvatures.clip(0)  # what steps that cancel leave
        return whole_hessian(take(self._block, Curvatures(curvatures, None, partners, *self._rows)))
