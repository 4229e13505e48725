"""The feasible set and the penalty, as the solvers see them."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from elam_cvx.backends.box_qp import solve_box_qp
from elam_cvx.backends.cone_program import ConeProgram, Minorant

FEASIBLE = 1e-6  # how far anyone's weights may break a constraint


@dataclass(frozen=True, eq=False)
class Step:
    """The minimiser of a model over the region, and the minorant that its duals give."""

    w: np.ndarray
    minorant: Minorant | None = None


class Region:
    """The box ``0 <= w <= upper``, with no penalty."""

    plain = True
    accuracy = 0.0  # of a step's objective

    def __init__(self, upper: np.ndarray) -> None:
        self.upper = upper

    @property
    def program(self) -> ConeProgram:
        return ConeProgram.empty(len(self.upper))

    @property
    def constraint_program(self) -> ConeProgram:
        """The program of the constraints alone."""
        return self.program

    @property
    def linear(self) -> bool:
        """Whether the constraints describe a polyhedron."""
        return True

    def current(self) -> Region:
        """This region; or a new one, if a ``cp.Parameter`` in it has changed."""
        return self

    def only(self, allowed: np.ndarray) -> Self:
        """The same region with every other weight held at 0."""
        narrowed = copy.copy(self)
        narrowed.upper = self.upper * allowed
        return narrowed

    def penalty(self, w: np.ndarray) -> float:
        return 0.0

    def violation(self, w: np.ndarray) -> float:
        """The most by which a constraint other than the box is broken."""
        return 0.0

    def duals(self, minorant: Minorant | None) -> tuple[np.ndarray, ...]:
        return ()

    def step(
        self,
        w: np.ndarray,
        gradient: np.ndarray,
        hessian: np.ndarray,
        columns: np.ndarray | None = None,
    ) -> Step:
        """Minimise ``g'd + d'Hd / 2 + penalty(w + d)``; a vector stands for a diagonal H.

        A full H covers only ``columns``; the other weights are 0 and stay there.
        """
        if hessian.ndim == 1:
            return Step(np.clip(w - gradient / hessian, 0.0, self.upper))
        target = w.copy()
        target[columns] = solve_box_qp(w[columns], gradient[columns], hessian, self.upper[columns])
        return Step(target)

    def nearest(self, w: np.ndarray) -> np.ndarray:
        """The Euclidean projection."""
        return np.clip(w, 0.0, self.upper) + 0.0  # the sum turns -0.0 into 0.0

    def project(self, w: np.ndarray) -> np.ndarray:
        """Feasible weights near ``w`` with a finite penalty: ``w`` itself, if it will do."""
        return self.nearest(w)
