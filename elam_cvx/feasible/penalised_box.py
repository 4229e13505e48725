"""A box with a ridge and a lasso, whose steps and bounds have closed forms."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from elam_cvx.constraints import Lasso, Ridge
from elam_cvx.data.block import Columns
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.box_qp import solve_box_qp
from elam_cvx.feasible.cone_program import ConeProgram, Minorant
from elam_cvx.feasible.cone_step import Model, Step
from elam_cvx.feasible.region import Region, Statement
from elam_cvx.feasible.terms import Terms

_CROSSINGS = 8  # rounds of one step in which weights may pass through 0


class PenalisedBox(Region):
    """This region is a box with the penalty ``ridge * sum(w ** 2) + lasso * sum(|w|)``."""

    plain, penalised = False, True

    @staticmethod
    def suits(terms: Terms) -> bool:
        return not terms.constraints and all(type(t) in (Ridge, Lasso) for t in terms.penalties)

    def __init__(self, bounds: Box, columns: Columns, terms: Terms) -> None:
        super().__init__(bounds, columns)
        self._terms = terms
        self.ridge, self.lasso = (
            float(sum(term.strength for term in terms.penalties if type(term) is kind))
            for kind in (Ridge, Lasso)
        )
        self.minorant = Minorant.of_ridge_and_lasso(len(bounds), self.ridge, self.lasso)

    def statement(self) -> Statement:
        return self._terms.state()

    def penalty(self, w: np.ndarray) -> float:
        return float(self.ridge * (w * w).sum() + self.lasso * np.abs(w).sum())

    def orthant(self, w: np.ndarray, gradient: np.ndarray) -> tuple[Box, np.ndarray]:
        box, slope = self.box, gradient + 2 * self.ridge * w
        if not self.lasso:
            return box, slope
        falls = (w < 0) | ((w == 0) & (slope > self.lasso) & (box.lower < 0))
        lower, upper = (
            np.where(falls, box.lower, box.origin),
            np.where(falls, box.origin, box.upper),
        )
        return Box(lower, upper), slope + np.where(falls, -self.lasso, self.lasso)

    def proximal(self, w: np.ndarray, step: float | np.ndarray) -> np.ndarray:
        """Return the u in the box with the least ``(u - w)^2 / 2 + step * penalty(u)``."""
        if self.lasso:
            w = w - np.minimum(np.maximum(w, -step * self.lasso), step * self.lasso)
        return self.box.clip(w / (1 + 2 * step * self.ridge))

    def step(
        self, model: Model, columns: np.ndarray | None = None, deadline: float = math.inf
    ) -> Step:
        w, gradient, hessian = model.w, model.gradient, model.hessian
        if model.cuts is not None:
            return replace(super().step(model, columns, deadline), minorant=None)
        if hessian.ndim == 1:
            return Step(self.proximal(w - gradient / hessian, 1 / hessian))
        target, slope = w.copy(), gradient.copy()
        total, earlier = hessian + 2 * self.ridge * np.eye(len(hessian)), None
        for _ in range(_CROSSINGS if self.lasso and self.box.is_signed else 1):
            box, smooth = self.orthant(target, slope)
            if earlier is not None and np.array_equal(box.lower[columns], earlier):
                break
            earlier = box.lower[columns]
            target[columns] = solve_box_qp(
                target[columns], smooth[columns], total, earlier, box.upper[columns]
            )
            slope[columns] = gradient[columns] + hessian @ (target - w)[columns]
        return Step(target)

    @property
    def constraint_program(self) -> ConeProgram:
        return ConeProgram.empty(len(self.box))

    @cached_property
    def program(self) -> ConeProgram:
        """Return the penalty as a cone program, which steps with cuts need."""
        return with_ridge_and_lasso(self.constraint_program, self.bounds, self.ridge, self.lasso)


def with_ridge_and_lasso(program: ConeProgram, box: Box, ridge: float, lasso: float) -> ConeProgram:
    """Add a ridge and a lasso to a program whose only variables are the weights.

    Under a lasso, a weight of either sign gets a variable for its size.
    """
    n, either = len(box), np.flatnonzero((box.lower < 0) & (box.upper > 0) & bool(lasso))
    signs, extra = 1.0 * (box.upper > 0) - (box.lower < 0), len(either)
    P, A = sparse.csc_array(program.P + 2 * ridge * sparse.eye_array(n)), program.A.copy()
    P.resize((n + extra, n + extra))
    A.resize((len(program.b), n + extra))
    program = replace(program, P=P, A=A, c=lasso * np.append(signs, np.ones(extra)))
    picked, sizes = sparse.eye_array(n, format="csr")[either], -sparse.eye_array(extra)
    rows = sparse.block_array([[picked, sizes], [-picked, sizes]])
    return program.with_rows(rows, np.zeros(2 * extra)) if extra else program
