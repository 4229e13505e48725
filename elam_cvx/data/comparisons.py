"""The pairs that count, stated as indices of rows. This module holds no scores.

An entry is a row on one side of a stratum, and every positive entry is paired with every negative
entry of its stratum. Two classes are one stratum. A row may have several entries, as it has among
several classes, where each class against its rivals is a stratum, and in the splits of an order.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from elam_cvx.errors import NoPairsError
from elam_cvx.summation import binned_sums
from elam_cvx.validation.columns import chunks
from elam_cvx.validation.rows import Rows

T = TypeVar("T")

MODERATE = 1e50  # sample weights within this factor of 1 can be multiplied and summed safely
STACKED_ROWS = 128  # up to here, strata of one shape may be summed as one array
_LEAST_EXPONENT = -900  # of a stratum's mass beside the greatest: it adds nothing, and is normal
_COUNTED_AT_ONCE = 2**18


@dataclass(eq=False, kw_only=True)
class Comparisons:
    """The entries that make up the pairs, in the order of their strata.

    Attributes
    ----------
    side : ndarray of uint8, shape (n_entries,)
        0 for a positive and 1 for a negative.
    weight : ndarray or None
        All above 0. A pair weighs the product of its entries' weights.
    keep : ndarray or None
        Each entry's row. None if the entries are just the rows, in their order.
    strata : ndarray or None
        Codes 0, 1, ... in rising order. Every stratum has both sides.
    start : int
        Of a run of rows, the position of its first among all the rows.
    remembers : bool
        Whether `remember` may keep what it computes.
    """

    side: np.ndarray
    weight: np.ndarray | None = None
    keep: np.ndarray | None = None
    strata: np.ndarray | None = None
    start: int = 0
    remembers: bool = True

    def __post_init__(self) -> None:
        self._memo: tuple[object, Any] | None = None

    @staticmethod
    def within_strata(
        is_positive: np.ndarray,
        weight: np.ndarray | None,
        codes: np.ndarray,
        rows: np.ndarray | None = None,
    ) -> tuple[Comparisons, np.ndarray]:
        """Arrange entries that come in any order. Also return the code that each stratum had.

        Strata go in order of rising size, with equal shapes together, and a small one has its
        positives first. Entries of weight 0 and strata with one side are left out. ``rows`` has
        each entry's row, if that is not its own position.
        """
        side = np.logical_not(is_positive).view(np.uint8)
        if weight is not None and not weight.all():
            codes = np.where(weight > 0, codes, np.int64(codes.max()) + 1)
            side = side * (weight > 0)  # which leaves their stratum with one side
        counts = count_sides(codes, side)
        mixed = np.flatnonzero(counts.min(axis=1) > 0)
        if len(mixed) == 0:
            raise NoPairsError("strata: no stratum holds both classes, so there are no pairs.")
        mixed = mixed[_by_shape(counts[mixed])]
        sizes = counts[mixed].sum(axis=1)
        # A key holds the stratum's place, the side if the stratum is small, and the position.
        shift, lead = len(codes).bit_length(), np.full((len(counts), 2), 2 * len(mixed))
        lead[mixed] = 2 * np.arange(len(mixed))[:, None] + np.outer(sizes <= STACKED_ROWS, [0, 1])
        lead, order = (lead << shift).ravel(), np.arange(len(codes))
        for run in chunks(len(codes)):
            order[run] += lead.take(2 * codes[run].astype(np.intp) + side[run])
        order.sort()
        order = np.bitwise_and(order, (1 << shift) - 1, out=order)[: sizes.sum()]
        comparisons = Comparisons(
            side=side[order],
            weight=None if weight is None else weight[order],
            keep=order if rows is None else rows[order],
            strata=np.repeat(np.arange(len(mixed), dtype=np.int32), sizes),
        )
        return comparisons._with_moderate_weights(), mixed

    @staticmethod
    def of_rows(rows: Rows) -> Comparisons:
        """Return the pairs of two classes or of an order, within the strata if there are any."""
        if rows.order is None and (codes := rows.stratum_codes()) is not None:
            return Comparisons.within_strata(rows.is_positive, rows.weight, codes)[0]
        if rows.order is None:
            side = np.logical_not(rows.is_positive).view(np.uint8)
            keep = side.argsort(kind="stable")
            keep = keep if rows.weight is None else keep[rows.weight[keep] > 0]
            weight = None if rows.weight is None else rows.weight[keep]
            return Comparisons(side=side[keep], weight=weight, keep=keep)._with_moderate_weights()
        by_row = rows.weight
        if by_row is not None:  # so that a product with a pair's own weight stays in range
            by_row = np.ldexp(by_row, -np.frexp(by_row.max())[1])
        parts, n_codes = [], 0
        for split in rows.order.splits(rows.stratum_codes()):
            parts.append(
                (split.is_positive, split.weights(by_row), split.codes + n_codes, split.rows)
            )
            n_codes += int(split.codes.max()) + 1
        if not parts:
            raise rows.no_pairs()
        entries: list[Any] = [
            None if each[0] is None else np.concatenate(each) for each in zip(*parts, strict=True)
        ]
        parts.clear()
        try:
            return Comparisons.within_strata(*entries)[0]
        except NoPairsError:
            raise rows.no_pairs() from None

    def _with_moderate_weights(self) -> Self:
        """Scale each side of each stratum by a power of two, so that no product of weights is lost.

        The strata keep the ratios of their masses, down to one that adds nothing to a pooled risk.
        """
        weight = self.weight
        if weight is None or 1 / MODERATE < weight.min() <= weight.max() < MODERATE:
            return self
        np.maximum.at(largest := np.zeros(2 * self.n_strata), self.groups(), weight)
        exponents = np.frexp(largest.reshape(-1, 2))[1]
        masses = np.maximum(exponents.sum(axis=1) - exponents.sum(axis=1).max(), _LEAST_EXPONENT)
        shifts = np.column_stack([masses // 2, masses - masses // 2]) - exponents
        scaled = np.ldexp(weight, shifts.ravel()[self.groups()])
        return replace(self, weight=np.maximum(scaled, np.finfo(float).smallest_subnormal))

    def balanced(self, sets: np.ndarray | None = None) -> Self:
        """Reweight so that each set of strata has the same mass. By default each is its own set.

        ``sets`` has a code for each stratum. Within a set, strata keep the ratios of their masses.
        """
        masses = self.group_sums(self.weight).astype(float)
        factors = np.ones((self.n_strata, 2))
        if sets is not None:
            own = masses.prod(axis=1)
            factors[:] = np.sqrt(own / np.bincount(sets, own)[sets])[:, None]
        weight = np.ones(len(self)) if self.weight is None else self.weight
        groups = self.groups()
        return replace(self, weight=weight / masses.ravel()[groups] * factors.ravel()[groups])

    def reweighted(self, weight: np.ndarray) -> Self:
        """Return the same entries with other weights, which here may be 0."""
        return replace(self, weight=weight)

    def __len__(self) -> int:
        return len(self.side)

    @property
    def rows(self) -> np.ndarray:
        """Each entry's row."""
        return np.arange(len(self)) if self.keep is None else self.keep

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_memo": None}

    def remember(self, key: object, compute: Callable[[], T]) -> T:
        """Return ``compute()``, or what it gave last time if ``key`` is the same object."""
        memo = self._memo
        if memo is not None and memo[0] is key:
            return memo[1]
        result = compute()
        if self.remembers:
            self._memo = (key, result)
        return result

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weight is None else values * self.weight

    @cached_property
    def masses(self) -> np.ndarray:
        """The total weight of the positives and of the negatives."""
        if self.weight is None:
            negatives = np.count_nonzero(self.side)
            return np.array([len(self) - negatives, negatives], dtype=float)
        return np.array([self.weight.compress(self.side == side).sum() for side in (0, 1)])

    @cached_property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the positives and of the negatives."""
        return np.flatnonzero(self.side == 0), np.flatnonzero(self.side)

    @property
    def n_strata(self) -> int:
        return 1 if self.strata is None else int(self.strata[-1]) + 1

    def groups(self) -> np.ndarray:
        """Return ``2 * stratum + side`` of each entry."""
        side = self.side.astype(np.intp)
        return side if self.strata is None else side + 2 * self.strata

    def group_sums(self, values: np.ndarray | None) -> np.ndarray:
        """Return the sums of ``values``, or the counts for None, of shape (n_strata, 2)."""
        return binned_sums(self.groups(), values, 2 * self.n_strata).reshape(-1, 2)


def _by_shape(counts: np.ndarray) -> np.ndarray:
    """Return the order of strata by their size, and of small ones then by their positives."""
    sizes = counts.sum(axis=1)
    keys = np.where(sizes <= STACKED_ROWS, STACKED_ROWS * sizes + counts[:, 0], sizes + 2**15)
    return np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")


def shape_changes(counts: np.ndarray) -> np.ndarray:
    """Return a mask of the strata whose numbers on their two sides differ from the last one's."""
    return np.append(True, (counts[1:, 0] != counts[:-1, 0]) | (counts[1:, 1] != counts[:-1, 1]))


def count_sides(codes: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Return the numbers of positives and of negatives that have each code."""
    n_bins = 2 * int(codes.max()) + 2
    step = max(n_bins, _COUNTED_AT_ONCE)  # which bounds the temporaries
    runs = (slice(start, start + step) for start in range(0, len(codes), step))
    counts = sum(np.bincount(2 * codes[r].astype(np.intp) + side[r], None, n_bins) for r in runs)
    return np.reshape(counts, (-1, 2))
