"""The feasible set and the penalty, as the solvers see them."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np

from elam_cvx.data.block import Columns
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.box_qp import solve_box_qp
from elam_cvx.feasible.cone_program import ConeProgram, Minorant
from elam_cvx.feasible.cone_step import Model, Step, minimise

if TYPE_CHECKING:
    import cvxpy as cp

FEASIBLE = 1e-6  # the excess that anyone's weights may have
FAR = 1e3  # units: over such a distance, the last digits of a slope matter
_SEARCHED = 1e9  # units: how far solvers go toward an infinite bound


_no_program = lru_cache(8)(ConeProgram.empty)


@dataclass(frozen=True, eq=False)
class Statement:
    """The user's constraints and penalty, on a variable of their own."""

    w: cp.Variable
    constraints: list[cp.Constraint]
    penalty: cp.Expression


class Region:
    """A box, with no penalty.

    Attributes
    ----------
    bounds : Box
        As the user stated them.
    box : Box
        The part of them that is searched. It is finite.
    covered : Box
        The part that a lower bound must cover, since an optimum is known to lie in it.
    unit : ndarray
        For each weight, a change that moves a typical blended score by about 1.
    """

    plain = True  # no constraints and no penalty
    separable = True  # no constraints, and a penalty on each weight alone
    ridge = lasso = 0.0  # the strengths of such a penalty
    minorant: Minorant | None = None  # and that penalty itself
    constrained = False
    penalised = False
    accuracy = 0.0  # of a step's objective
    resolution = 1e-9  # the excess that a solver's own weights are held to
    excess_error = 1e-11  # by how much `excess` may fall short of the truth
    _program: ConeProgram | None = None

    def __init__(self, bounds: Box, columns: Columns) -> None:
        self.bounds = self.covered = bounds
        varying = ~columns.constant & (columns.spread > 0)
        typical = np.median(columns.spread[varying]) if 0 < varying.sum() < len(bounds) else 1.0
        spread = np.where(varying, columns.spread, typical)
        radius = np.where(bounds.radius > 0, bounds.radius, np.inf)
        self.unit = np.minimum(1 / np.clip(spread, 1e-150, None), radius)
        self.box = self._searched(0.0)
        self._harmless = 1 / np.where(varying, columns.size, 0.0).clip(1e-150)

    def _searched(self, least: float) -> Box:
        """Return the bounds, with each infinite end far out, and at least ``least`` away."""
        bounds = self.bounds
        far = bounds.near(bounds.origin, np.maximum(_SEARCHED * self.unit, least))
        ends = ((bounds.lower, far.lower), (bounds.upper, far.upper))
        return Box(*(np.where(np.isfinite(given), given, own) for given, own in ends))

    @property
    def program(self) -> ConeProgram:
        return self._program or _no_program(len(self.box))

    @property
    def constraint_program(self) -> ConeProgram:
        """Return the program of the constraints alone."""
        return self.program

    def statement(self) -> Statement:
        """Return a fresh copy of the constraints and the penalty, for a new CVXPY problem."""
        import cvxpy as cp

        return Statement(cp.Variable(len(self.box), name="w"), [], cp.Constant(0.0))

    def current(self) -> Region:
        """Return this region, or a new one if a ``cp.Parameter`` in it has changed."""
        return self

    def only(self, allowed: np.ndarray) -> Self:
        """Return this region with every weight that is not allowed held at 0."""
        narrowed = copy.copy(self)
        if not allowed.all():
            narrowed.box, narrowed.covered = self.box.only(allowed), self.covered.only(allowed)
        return narrowed

    def within(self, box: Box) -> Self:
        """Return the part of this region in a finite ``box``."""
        narrowed = copy.copy(self)
        narrowed.box = narrowed.covered = box
        return narrowed

    def with_ranges(self, weights: Box, auxiliary: Box) -> Self:
        """Return this region, with an optimum known to have its variables in these ranges."""
        narrowed = copy.copy(self)
        narrowed.covered, narrowed._program = (
            weights,
            replace(self.program, auxiliary_ranges=auxiliary),
        )
        return narrowed

    def orthant(self, w: np.ndarray, gradient: np.ndarray) -> tuple[Box, np.ndarray]:
        """Return the box's part around ``w`` where the penalty is smooth, and the whole gradient.

        The region must be separable. The penalty's gradient is added to ``gradient``, and at a kink
        it is that of the side that descends.
        """
        return self.box, gradient

    def check(self, max_models: int) -> None:
        """Raise if linear constraints are quickly seen to need more models than this."""

    def has_blend(self) -> bool:
        """Tell whether any weights but 0 are feasible."""
        return True

    def penalty(self, w: np.ndarray) -> float:
        """Return the penalty at ``w``, which is infinite outside the domain of any of its atoms."""
        return 0.0

    def weight_scale(self, w: np.ndarray) -> np.ndarray:
        """Return what a change in each weight is measured against, so that units play no part.

        That is the weight's own size or, if greater, a change that neither exceeds the largest
        weight nor moves any blended score by more than 1.
        """
        size = np.abs(w)
        return np.maximum(size, np.minimum(size.max(), self._harmless))

    def excess(self, w: np.ndarray) -> float:
        """Return how far ``w`` is from the bounds and constraints, in weight scales."""
        return relative(np.abs(self.bounds.clip(w) - w), self.weight_scale(w))

    def is_feasible(
        self, w: np.ndarray, max_models: int | None = None, tolerance: float = FEASIBLE
    ) -> bool:
        n_used = self._n_used(w, tolerance)
        return bool(n_used <= (max_models or n_used) and self.excess(w) <= tolerance)

    def fault(self, w: np.ndarray, names: Sequence[str], max_models: int | None = None) -> str:
        """Return a sentence that says why ``w`` is not feasible."""
        weight_scale, inside = self.weight_scale(w), self.bounds.clip(w)
        if (outside := np.abs(inside - w) > FEASIBLE * weight_scale).any():
            j = int(outside.argmax())
            side = "below its lower" if w[j] < inside[j] else "above its upper"
            n_more = outside.sum() - 1
            others = f", and {n_more:,} more are outside theirs" if n_more else ""
            return (
                f"The weight {w[j]:.6g} of {names[j]!r} is {side} bound {inside[j]:g}{others}. "
                "bounds= sets them; by default they are 0 and C."
            )
        if (n_used := self._n_used(w)) > (max_models or n_used):
            return f"The weights use {n_used:,} models, but max_models={max_models}."
        return self._broken_term(w)

    def _broken_term(self, w: np.ndarray) -> str:
        return "The weights are outside their bounds."

    def _n_used(self, w: np.ndarray, tolerance: float = FEASIBLE) -> int:
        return int(np.count_nonzero(np.abs(w) > tolerance * self.weight_scale(w)))

    def stated_bounds(self) -> Box:
        """Return the bounds that the constraints state for single weights, and NaN elsewhere."""
        return Box(*np.full((2, len(self.box)), np.nan))

    def duals(self, minorant: Minorant | None) -> tuple[np.ndarray, ...]:
        return ()

    def step(
        self, model: Model, columns: np.ndarray | None = None, deadline: float = math.inf
    ) -> Step:
        """Minimise the model plus the penalty. The result is feasible.

        A full Hessian covers only ``columns``; the other weights stay where they are.
        """
        w, gradient, hessian, box = model.w, model.gradient, model.hessian, self.box
        if model.cuts is not None:
            moving = np.zeros(len(w), dtype=bool)
            moving[columns] = True
            return minimise(self.program, box.holding(~moving, w), self.unit, model, deadline)
        if hessian.ndim == 1:
            return Step(box.clip(w - gradient / hessian))
        target = w.copy()
        target[columns] = solve_box_qp(
            w[columns], gradient[columns], hessian, box.lower[columns], box.upper[columns]
        )
        return Step(target)

    def nearest(self, w: np.ndarray) -> np.ndarray:
        """Return the Euclidean projection of ``w`` onto the feasible set."""
        return self.box.clip(w)

    def project(self, w: np.ndarray) -> np.ndarray:
        """Return feasible weights with a finite penalty, whose blend is close to that of ``w``."""
        return self.box.clip(w)


def relative(amounts: np.ndarray, scales: np.ndarray) -> float:
    """Return the largest of the amounts above 0, each as a multiple of its scale."""
    over = ~(amounts <= 0)
    if not over.any():
        return 0.0
    with np.errstate(all="ignore"):
        worst = float((amounts[over] / np.abs(scales[over])).max())
    return math.inf if math.isnan(worst) else worst
