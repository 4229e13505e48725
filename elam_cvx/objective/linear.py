"""The linear model: the one place where the sums over pairs meet the matrix X.

With scores s = X w, the gradient in w is X' times the slopes in s, and the Hessian is X' H X.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from elam_cvx.data.block import Block
from elam_cvx.data.scores import needs_each_error
from elam_cvx.objective.base import Point
from elam_cvx.objective.sums.common import Combiner, Curvatures, Slopes, Summer

_COMBINED_COLUMNS = 100  # beyond which the sums of a run's rows are as large as the run


class LinearPoint(Point):
    """A pair risk at the weights ``w``. ``size`` has each column's largest centred score."""

    def __init__(self, summer: Summer, size: np.ndarray, w: np.ndarray) -> None:
        self.w, self._size, self._sum = w, size, summer(_Model(w, size))
        self.value, self.noise = self._sum.value, self._sum.noise

    def differentiate(self) -> np.ndarray:
        return np.asarray(self._sum.slopes(partial(_gradient, self._size)))

    def hessian(self, columns: np.ndarray | None = None, exact: bool = False) -> np.ndarray:
        return np.asarray(self._sum.curvatures(partial(_second_order, columns), exact))

    def differences(self) -> Iterator[np.ndarray]:
        return self._sum.differences()


class _Model(Combiner):
    def __init__(self, w: np.ndarray, size: np.ndarray) -> None:
        self._w, self._size = w, size

    @property
    def score_bound(self) -> float:
        # The error bound for large scores needs the rows themselves.
        usable = len(self._w) <= _COMBINED_COLUMNS and not needs_each_error(self._size, False)
        return float(self._size @ np.abs(self._w)) if usable else math.inf

    def __call__(self, run: Block, factor: float) -> np.ndarray:
        return run.blend(self._w if factor == 1 else self._w * factor)

    def combine(self, run: Block, weights: Any) -> np.ndarray:
        return run.scores().combine(weights)

    def as_run(self, sums: np.ndarray) -> Block:
        return Block(raw=sums, side=np.zeros(len(sums), np.uint8))


def _gradient(size: np.ndarray, block: Block, slopes: Slopes) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):  # where the value itself overflows
        return block.scores().gradient(slopes.values, size, slopes.errors, slopes.total_error)


def _second_order(
    columns: np.ndarray | None, block: Block, curvatures: Curvatures
) -> tuple[np.ndarray, ...]:
    x, (diagonal, moments, partners, positives, negatives) = block.scores(columns), curvatures
    if moments is not None:
        return x.gram(diagonal), x.combine(moments())
    if partners is not None:
        return x.gram(diagonal), x.sandwich(partners, positives, negatives)
    return (np.zeros((x.n_columns, x.n_columns)),) * 2
