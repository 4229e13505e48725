"""A problem that `PairwiseProblem` could state, solved as it would be there.

Such a problem has one vector variable. It is every risk's argument, and the risks are only added
to the objective. Bounds, a ridge and a lasso are recognised, since they have closed forms.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from elam_cvx.atoms.affine import affine_map, is_opaque, nodes, substituted, summands
from elam_cvx.atoms.atom import PairRiskAtom, risks_in
from elam_cvx.constraints import Lasso, Ridge
from elam_cvx.errors import InfeasibleError
from elam_cvx.expressions import exponent
from elam_cvx.feasible.box import Box
from elam_cvx.objective.combined import Sum
from elam_cvx.problem.options import region_of
from elam_cvx.solve.epigraph import Approximation
from elam_cvx.solve.job import Budget, Job, Outcome
from elam_cvx.solve.policy import choose
from elam_cvx.solve.reference import Driver

_BOUNDING = {
    "nonneg",
    "nonpos",
    "pos",
    "neg",
    "bounds",
}  # the attributes that only bound a variable


class OnWeights:
    """The parts of such a problem, as a minimisation. `of` tells whether a problem is one."""

    def __init__(self, problem: cp.Problem, terms: list[tuple[float, cp.Expression]]) -> None:
        (self._w,) = problem.variables()
        w, risks = self._w, [(c, node) for c, node in terms if risks_in(node)]
        self._loss = risks[0][1].problem.loss
        self._risk = Sum([atom.risk for _, atom in risks], np.array([c for c, _ in risks]))
        self._bounds: list[tuple[cp.Constraint, np.ndarray, np.ndarray, np.ndarray]] = []
        self._others: list[cp.Constraint] = []
        self._box = Box.unbounded(w.size)
        for constraint in [*problem.constraints, *w.domain]:
            if not self._take_bounds(constraint):
                self._others.append(constraint)
        rest = [(c, node) for c, node in terms if not risks_in(node)]
        self._offset = sum(c * np.asarray(n.value).item() for c, n in rest if n.is_constant())
        self._penalties = [_penalty(c, node, w) for c, node in rest if not node.is_constant()]

    @classmethod
    def of(cls, problem: cp.Problem, sign: float) -> OnWeights | None:
        """Return the parts of the problem, or None if it is of another form."""
        w, *more = problem.variables()
        stated = {key for key, value in w.attributes.items() if value not in (None, False)}
        if more or w.ndim != 1 or not stated <= _BOUNDING:
            return None
        terms = [term for term in summands(problem.objective.expr, sign) if term[0]]
        risks = [(c, node) for c, node in terms if type(node) is PairRiskAtom and c > 0]
        risks = [(c, node) for c, node in risks if node.args[0] is w]
        plain = {w.id: cp.Variable(w.shape)}  # which has no known sign
        others = [c * node for c, node in terms if not any(node is atom for _, atom in risks)]
        parts = [*others, *problem.constraints]
        if not risks or any(risks_in(part) or any(map(is_opaque, nodes(part))) for part in parts):
            return None
        if not all(substituted(term, plain).is_convex() for term in others):
            return None
        is_dcp = all(substituted(part, plain).is_dcp() for part in problem.constraints)
        return cls(problem, terms) if is_dcp else None

    def _take_bounds(self, constraint: cp.Constraint) -> bool:
        """Narrow the box by the constraint, if each of its rows is ``+-w[j] <= limit``."""
        if type(constraint) is not cp.constraints.Inequality or not constraint.expr.is_affine():
            return False
        if not all(side.is_constant() or _is_selection(side) for side in constraint.args):
            return False
        matrix, constant = affine_map(constraint.expr, [self._w])
        if (np.diff(matrix.indptr) != 1).any() or np.isnan(constant).any():
            return False
        columns, signs, ends = matrix.indices, matrix.data, -constant * matrix.data
        np.minimum.at(self._box.upper, columns[signs > 0], ends[signs > 0])
        np.maximum.at(self._box.lower, columns[signs < 0], ends[signs < 0])
        self._bounds.append((constraint, columns, signs, ends))
        return True

    def solve(self, budget: Budget, warm: bool) -> Approximation:
        """Give the variable its value and the constraints their duals."""
        w, box, driver = self._w, self._box, Driver(None)
        if ((box.lower > box.upper) | (box.lower == math.inf) | (box.upper == -math.inf)).any():
            raise InfeasibleError(f"The bounds on {w.name()} contradict each other.")
        constraints = [partial(_on, constraint, w) for constraint in self._others]
        names = [f"{w.name()}[{j}]" for j in range(w.size)]
        region = region_of(
            box, names, self._risk.columns, constraints, self._penalties, needs_blend=False
        )
        region = driver.confined(self._risk, region, budget.deadline)
        start = np.array(w.value, dtype=float) if warm else None
        job = Job(self._risk, region, start=start, **budget._asdict())
        outcome = driver.run(job, choose("auto", self._loss))
        w.save_value(outcome.point.w.copy())
        self._save_duals(job, outcome)
        added = f"a variable that CVXPY adds for a function of {w.name()}"
        bound, name = outcome.lower_bound + self._offset, added if box.is_finite else w.name()
        return Approximation(bound, outcome.ending, outcome.n_iter, name)

    def _save_duals(self, job: Job, outcome: Outcome) -> None:
        """A bound's dual is the slope that the risk, the penalty and the other duals leave."""
        minorant, w = outcome.proof.minorant, outcome.point.w
        duals = job.region.duals(minorant) if outcome.duals is None else outcome.duals
        for constraint, dual in zip(self._others, duals, strict=False):
            ends = np.cumsum([variable.size for variable in constraint.dual_variables])
            parts = np.split(np.ravel(dual), ends[:-1])
            for variable, part in zip(constraint.dual_variables, parts, strict=True):
                variable.save_value(np.resize(part, variable.shape))
        plane = outcome.proof.plane
        slope = (outcome.point.gradient if plane is None else plane.slope).copy()
        if minorant is not None:
            bent = 0.0 if minorant.curvature is None else minorant.curvature * (w - minorant.at)
            slope += minorant.slope + bent
            slope += minorant.lasso * np.where(w, np.sign(w), 0.0)
            slope -= np.clip(slope, -minorant.lasso, minorant.lasso) * (w == 0)
        for constraint, columns, signs, ends in self._bounds:
            tightest = np.where(signs > 0, self._box.upper[columns], self._box.lower[columns])
            dual = np.maximum(-signs * slope[columns], 0.0) * (ends == tightest)
            np.add.at(slope, columns, signs * dual)
            constraint.dual_variables[0].save_value(dual.reshape(constraint.shape, order="F"))


def _is_selection(node: cp.Expression) -> bool:
    """Tell whether the expression is some of a variable's entries."""
    is_index = type(node).__name__ in ("index", "special_index")
    return isinstance(node, cp.Variable) or (is_index and _is_selection(node.args[0]))


def _on(node: Any, w: cp.Variable, other: cp.Variable) -> Any:
    return substituted(node, {w.id: other})


def _penalty(factor: float, node: cp.Expression, w: cp.Variable) -> Any | Callable[..., Any]:
    """Return the term as a `Ridge`, a `Lasso`, or else a function of the weights."""
    inner, kind = node.args[0] if node.args else node, type(node).__name__
    summed = inner if kind == "Sum" and inner.args and inner.args[0] is w else None
    is_squares = kind == "quad_over_lin" and inner is w and node.args[1].is_constant()
    if is_squares and node.args[1].value > 0:
        return Ridge(factor / np.asarray(node.args[1].value).item())
    if summed is not None and exponent(summed) == 2:
        return Ridge(factor)
    if (kind == "norm1" and inner is w) or isinstance(summed, cp.abs):
        return Lasso(factor)
    return partial(_on, factor * node, w)
