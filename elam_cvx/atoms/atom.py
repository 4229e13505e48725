"""The atom, and its form with the pairs listed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from scipy import sparse

from elam_cvx import defaults
from elam_cvx.expressions import rewrite
from elam_cvx.objective.base import Objective
from elam_cvx.problem.pairwise import PairwiseProblem
from elam_cvx.solve.methods.conic import check_pairs


def pair_risk(
    scores: Any,
    y: Any,
    w: Any,
    *,
    loss: Any = defaults.LOSS,
    sample_weight: Any = None,
    strata: Any = None,
    max_fpr: float | None = None,
    aggregate: str = defaults.AGGREGATE,
) -> cp.Expression:
    """The mean loss of ``scores @ w`` over positive-negative pairs: a convex scalar expression.

    Solve a problem that has it with `solve` or ``problem.solve(method="elam")``, or list its pairs
    with `expand`.

    Parameters
    ----------
    w : affine CVXPY expression of shape (n_models,)
    scores, y, loss, sample_weight, strata, max_fpr, aggregate
        As in `PairwiseProblem`. The loss must be convex.
    """
    problem = PairwiseProblem(
        scores,
        y,
        loss=loss,
        sample_weight=sample_weight,
        strata=strata,
        max_fpr=max_fpr,
        aggregate=aggregate,
    )
    if not problem.loss.convex:
        raise ValueError(f"pair_risk needs a convex loss, unlike {problem.loss.name}.")
    argument = (
        w
        if isinstance(w, cp.Expression)
        else cp.hstack(w)
        if _has_expressions(w)
        else cp.Constant(w)
    )
    if argument.size != problem.n_models or max(argument.shape, default=1) != argument.size:
        raise ValueError(
            f"w must have one entry for each of the {problem.n_models} columns of scores, but its "
            f"shape is {argument.shape}."
        )
    if argument.is_complex():
        raise ValueError("w must be real.")
    if argument.ndim != 1:
        argument = cp.reshape(argument, (problem.n_models,), order="F")
    return PairRiskAtom(argument, problem)


def _has_expressions(w: Any) -> bool:
    return isinstance(w, list | tuple) and any(isinstance(entry, cp.Expression) for entry in w)


class PairRiskAtom(Atom):
    """The methods are those that CVXPY asks of an atom."""

    def __init__(self, w: cp.Expression, problem: PairwiseProblem) -> None:
        self.problem = problem
        super().__init__(w)

    @property
    def risk(self) -> Objective:
        return self.problem.risk

    def get_data(self) -> list[Any]:
        return [self.problem]

    def name(self) -> str:
        return f"pair_risk({self.args[0].name()})"

    def shape_from_args(self) -> tuple[int, ...]:
        return ()

    def sign_from_args(self) -> tuple[bool, bool]:
        return self.problem.loss.minimum >= 0, False

    def is_atom_convex(self) -> bool:
        return True

    def is_atom_concave(self) -> bool:
        return False

    def is_incr(self, idx: int) -> bool:
        return False

    def is_decr(self, idx: int) -> bool:
        return False

    def numeric(self, values: list[Any]) -> float:
        return self.risk.at(np.array(values[0], dtype=float).ravel()).value

    def _grad(self, values: list[Any]) -> list[Any]:
        return [sparse.csc_array(self.problem.gradient(np.ravel(values[0]))[:, None])]

    def _supports_diffengine(self) -> bool:
        return False  # so that CVXPY 1.10, too, reaches the message below

    def graph_implementation(self, *arguments: Any, **options: Any) -> NoReturn:
        raise cp.SolverError(
            "A conic solver cannot take a pair_risk as it is. Call problem.solve(method='elam') or "
            "elam_cvx.atoms.solve(problem), which take time linear in the rows; or list its pairs "
            "with elam_cvx.atoms.expand(problem), and solve that."
        )


def replaced(
    problem: cp.Problem, stand_in: Callable[[PairRiskAtom], cp.Expression]
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The objective's expression and the constraints, with one stand-in for each distinct atom."""
    if not isinstance(problem, cp.Problem):
        raise ValueError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}.")
    if not problem.is_dcp():
        parts = [part for part in (problem.objective, *problem.constraints) if not part.is_dcp()]
        raise cp.error.DCPError(
            f"Problem does not follow DCP rules: {parts[0]!s:.200} is not DCP. A pair_risk is "
            "convex in an affine argument, so it can be minimised, or bounded from above."
        )
    seen: dict[int, cp.Expression] = {}

    def change(node: Any) -> Any:
        if not isinstance(node, PairRiskAtom) or not (node.variables() or node.parameters()):
            return node
        if id(node) not in seen:
            seen[id(node)] = stand_in(node)
        return seen[id(node)]

    objective = rewrite(problem.objective.expr, change)
    return objective, [rewrite(constraint, change) for constraint in problem.constraints]


def expand(problem: cp.Problem, *, max_pairs: int = 5_000_000) -> cp.Problem:
    """The same problem on the same variables, with its pairs listed for any conic solver.

    Its constraints are the given ones in their order, and then those that define the rows' scores.
    """
    links: list[cp.Constraint] = []

    def listed(atom: PairRiskAtom) -> cp.Expression:
        check_pairs(atom.risk.n_pairs, max_pairs, "expand()")
        expression, more = atom.risk.expression(atom.args[0])
        links.extend(more)
        return cp.pos(expression) if atom.is_nonneg() > expression.is_nonneg() else expression

    objective, constraints = replaced(problem, listed)
    return cp.Problem(type(problem.objective)(objective), constraints + links)
