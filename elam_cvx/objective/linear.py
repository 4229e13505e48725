"""The linear model: the one place where the sums over pairs meet the matrix X.

With scores s = X w, the gradient in w is X' times the slopes in s, and the Hessian is X' H X.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from elam_cvx.data.block import Block
from elam_cvx.objective.base import Point
from elam_cvx.objective.sums.common import Curvatures, Slopes, Summer


class LinearPoint(Point):
    """A pair risk at the weights ``w``. ``size`` has each column's largest centred score."""

    def __init__(self, summer: Summer, size: np.ndarray, w: np.ndarray) -> None:
        self.w, self._size, self._sum = w, size, summer(partial(_scores, w))
        self.value, self.noise = self._sum.value, self._sum.noise

    def differentiate(self) -> np.ndarray:
        return np.asarray(self._sum.slopes(partial(_gradient, self._size)))

    def hessian(self, columns: np.ndarray | None = None, exact: bool = False) -> np.ndarray:
        return np.asarray(self._sum.curvatures(partial(_second_order, columns), exact))

    def differences(self) -> Iterator[np.ndarray]:
        return self._sum.differences()


def _scores(w: np.ndarray, block: Block, factor: float) -> np.ndarray:
    return block.blend(w if factor == 1 else w * factor)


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
