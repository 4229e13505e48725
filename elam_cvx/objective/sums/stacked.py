"""Any loss, pair by pair, on many small strata of one shape at once.

Each stratum has the same numbers of positives and negatives, and lists its positives first. Their
pairs then form an array by positive, negative and stratum, which needs no index.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from elam_cvx.data.comparisons import Comparisons
from elam_cvx.losses import Logistic, Loss
from elam_cvx.objective.sums.common import (
    Curvatures,
    PairSum,
    Scorer,
    Slopes,
    TakeCurvatures,
    TakeSlopes,
    whole_hessian,
)
from elam_cvx.summation import rounding

_TILE_PAIRS = 250_000
_LARGEST_EXPONENT = 300.0  # of a score, for which e^s and its reciprocal stay in range
_LEAST_LOSS = 1e-3  # below which a difference of logarithms has too few digits left


@dataclass(frozen=True, eq=False)
class Stack:
    """Strata of one shape. ``mass`` is the total weight of all the problem's pairs."""

    block: Comparisons
    n_positives: int
    n_negatives: int
    mass: float

    def arranged(self, values: np.ndarray) -> np.ndarray:
        """Return the entries' values with a column for each stratum, as a view."""
        return values.reshape(-1, self.n_positives + self.n_negatives).T

    def tiles(self, *by_entry: np.ndarray | None) -> Iterator[tuple[Any, ...]]:
        """Yield a few strata at a time: their slice, and their part of each array or None."""
        n_strata = len(self.block) // (self.n_positives + self.n_negatives)
        step = max(1, _TILE_PAIRS // (self.n_positives * self.n_negatives))
        views = [None if each is None else self.arranged(each) for each in by_entry]
        for start in range(0, n_strata, step):
            strata = slice(start, start + step)
            yield strata, *(None if view is None else view[:, strata].copy() for view in views)


class StackedSum(PairSum):
    """This sum over strata of one shape takes the slopes in its first pass, while in cache."""

    def __init__(self, stack: Stack, loss: Loss, scorer: Scorer) -> None:
        self._stack, self._loss, self._scores = stack, loss, scorer(stack.block, 1.0)
        self._slopes = np.empty(len(stack.block))
        self._sizes: np.ndarray | None = None  # of each slope's terms, if they differ in sign
        slopes, found = stack.arranged(self._slopes), []
        with np.errstate(invalid="ignore", over="ignore"):  # where the value itself overflows
            for strata, s, weight in stack.tiles(self._scores, stack.block.weight):
                quick = type(loss) is Logistic and self._by_exponentials(s, weight)
                total, size, slopes[:, strata] = quick or self._by_formulas(s, weight, strata)
                found.append((total, size))
            self._slopes /= stack.mass
            total, size = np.array(found).T.copy().sum(axis=1) / stack.mass
        self.value = float(total)
        self.noise = float((8 * rounding(1) + rounding(len(slopes) ** 2)) * size)

    def _differences(self, s: np.ndarray) -> np.ndarray:
        p = self._stack.n_positives
        return s[:p, None] - s[None, p:]

    def _weighted(self, terms: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        p = self._stack.n_positives
        return terms if weight is None else terms * (weight[:p, None] * weight[None, p:])

    def _formula(self, name: str, d: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        return self._weighted(getattr(self._loss, name)(d.ravel()).reshape(d.shape), weight)

    def _by_formulas(
        self, s: np.ndarray, weight: np.ndarray | None, strata: slice
    ) -> tuple[float, float, np.ndarray]:
        """Return a tile's total loss, the size of that sum's terms, and its entries' slopes."""
        d = self._differences(s)
        terms, slopes = (self._formula(name, d, weight) for name in ("value", "derivative"))
        total = float(terms.sum())
        if not slopes.max() <= 0:
            self._sizes = np.zeros(len(self._slopes)) if self._sizes is None else self._sizes
            self._stack.arranged(self._sizes)[:, strata] = _by_entry(np.abs(slopes), 1.0)
        size = total if self._loss.minimum >= 0 else float(np.abs(terms).sum())
        return total, size, _by_entry(slopes, -1.0)

    def _by_exponentials(
        self, s: np.ndarray, weight: np.ndarray | None
    ) -> tuple[float, float, np.ndarray] | None:
        """Sum a tile of the logistic loss by exponentials, or return None if that loses digits.

        With e = exp(s), a pair's loss is ln(e_i + e_j) - s_i, and its slope is -e_j / (e_i + e_j).
        """
        p, n = self._stack.n_positives, self._stack.n_negatives
        if not (largest := max(s.max(), -s.min())) < _LARGEST_EXPONENT:
            return None
        e = np.exp(s)
        tile, slopes = e[:p, None] + e[None, p:], np.empty_like(s)
        if weight is None:
            mass = float(tile.size)
            # One logarithm serves a whole product, if that stays in range.
            factors = tile.prod(axis=0) if p * (largest + 1) < 2 * _LARGEST_EXPONENT else tile
            total = np.log(factors).sum() - n * s[:p].sum()
        else:
            partners = weight[p:].sum(axis=0)
            mass = float(weight[:p].sum(axis=0) @ partners)
            logs = np.einsum("ijk,jk->ik", np.log(tile), weight[p:])
            total = (weight[:p] * (logs - s[:p] * partners)).sum()
            e *= weight
        if not total > _LEAST_LOSS * mass:
            return None
        np.reciprocal(tile, out=tile)
        np.einsum("ijk,jk->ik", tile, -e[p:], out=slopes[:p])
        if weight is None:
            tile.sum(axis=0, out=slopes[p:])
        else:
            np.einsum("ijk,ik->jk", tile, weight[:p], out=slopes[p:])
            slopes[:p] *= weight[:p]
        slopes[p:] *= e[p:]
        return float(total), (2 * float(largest) + 2) * mass, slopes

    def differences(self) -> Iterator[np.ndarray]:
        return (self._differences(s).ravel() for _, s in self._stack.tiles(self._scores))

    def slopes(self, take: TakeSlopes) -> Any:
        stack, errors = self._stack, np.abs(self._slopes)
        if self._sizes is not None:
            errors += self._sizes / stack.mass
        # An entry's few terms are added one by one.
        errors *= rounding((stack.n_positives + stack.n_negatives) ** 2)
        return take(stack.block, Slopes(self._slopes, lambda: errors, float(errors.sum())))

    def curvatures(self, take: TakeCurvatures, exact: bool) -> np.ndarray | None:
        stack, diagonal, tiles = self._stack, np.empty(len(self._slopes)), []
        for strata, s, weight in stack.tiles(self._scores, stack.block.weight):
            tile = self._formula("second_derivative", self._differences(s), weight) / stack.mass
            stack.arranged(diagonal)[:, strata] = _by_entry(tile, 1.0)
            tiles.append((strata, tile.transpose(2, 0, 1).copy()))

        def partners(z: np.ndarray) -> np.ndarray:
            by_stratum = z.reshape(-1, stack.n_negatives, z.shape[1])
            sums = [tile @ by_stratum[strata] for strata, tile in tiles]
            return np.concatenate(sums).reshape(-1, z.shape[1])

        found = Curvatures(diagonal, None, partners, *stack.block.sides)
        return whole_hessian(take(stack.block, found))


def _by_entry(tile: np.ndarray, sign: float) -> np.ndarray:
    """Return the sums of the pairs' terms at their positives, and times ``sign`` at negatives."""
    return np.concatenate([tile.sum(axis=1), sign * tile.sum(axis=0)])
