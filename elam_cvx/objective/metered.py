"""Count a solver's work in passes over the rows, which are the same on any machine.

The value and the gradient at one point are one pass, and a Hessian is one more. Work on a sample of
the rows counts in proportion, so a drawn pair is two rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from elam_cvx.objective.base import Objective, Point


@dataclass
class Work:
    """This class counts a solver's work, of which ``n_rows`` rows make one pass.

    The counts are whole numbers, so that no rounding builds up.
    """

    n_rows: int = 1
    rows_read: int = 0
    pairs_drawn: int = 0

    @property
    def passes(self) -> float:
        return self.rows_read / self.n_rows

    def on(self, risk: Objective) -> Objective:
        """Return ``risk`` in a wrapper that adds its work to this count."""
        return cast("Objective", _Metered(risk, self))


class _Metered:
    def __init__(self, risk: Objective, work: Work) -> None:
        self._risk, self._work = risk, work
        self.convex, self.minimum, self.columns = risk.convex, risk.minimum, risk.columns

    def __getattr__(self, name: str) -> Any:
        return getattr(self._risk, name)

    def at(self, w: np.ndarray) -> Point:
        self._work.rows_read += self._risk.n_rows
        return _MeteredPoint(self._risk.at(w), self._work, self._risk.n_rows)

    def subsampled(self) -> Objective | None:
        return None if (risk := self._risk.subsampled()) is None else self._work.on(risk)

    def within(self, allowance: float) -> Objective | None:
        return None if (risk := self._risk.within(allowance)) is None else self._work.on(risk)

    def logistic(self) -> Objective:
        return self._work.on(self._risk.logistic())

    def smoothed(self, width: float) -> Objective | None:
        return None if (risk := self._risk.smoothed(width)) is None else self._work.on(risk)


class _MeteredPoint(Point):
    def __init__(self, point: Point, work: Work, n_rows: int) -> None:
        self._point, self._work, self._n_rows = point, work, n_rows
        self.w, self.value, self.noise = point.w, point.value, point.noise

    def differentiate(self) -> np.ndarray:
        return np.array([self._point.gradient, self._point.gradient_error])

    @cached_property
    def value_error(self) -> float:
        return self._point.value_error

    def hessian(self, columns: np.ndarray | None = None, exact: bool = False) -> np.ndarray:
        self._work.rows_read += self._n_rows
        return self._point.hessian(columns, exact)

    def branches(self) -> Sequence[Point]:
        branches = self._point.branches()
        return [_MeteredPoint(b, self._work, self._n_rows // len(branches)) for b in branches]

    def differences(self) -> Iterator[np.ndarray]:
        return self._point.differences()
