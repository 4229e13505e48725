"""Solve a CVXPY problem that has pair risks, in time linear in their rows."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from elam_cvx import errors, expressions
from elam_cvx.atoms.atom import PairRiskAtom, replaced
from elam_cvx.feasible.compilation import Compiled
from elam_cvx.feasible.cone_program import Minorant
from elam_cvx.objective.partial import PartialRisk
from elam_cvx.problem.options import check_budget
from elam_cvx.problem.verdict import describe_contradiction
from elam_cvx.solution import Status
from elam_cvx.solve.epigraph import Approximation, Search
from elam_cvx.solve.job import Ending
from elam_cvx.threads import serial_blas

_MOST_STEPS = 2_000
_IDLE = (
    "The argument of a pair risk with max_fpr is 0 at the optimum, so it ranks nothing. Fix its "
    "size with a constraint such as cp.sum(w) == 1, raise max_fpr, or weaken the penalty."
)
_CVXPY_STATUS = {
    Status.OPTIMAL: cp.OPTIMAL,
    Status.INACCURATE: cp.OPTIMAL_INACCURATE,
    Status.LIMIT: cp.USER_LIMIT,
}


@dataclass(frozen=True)
class Result:
    """How far to trust the values that `solve` gave the variables.

    Attributes
    ----------
    objective : float
        Recomputed from those values.
    lower_bound, upper_bound : float
        The optimum lies between them. Under ``cp.Maximize`` it is the upper one that is proven.
    gap : float
        Their distance; infinite if the values do not meet the constraints.
    solver_accurate : bool
        Always True. No range is known for the variables, so the bound leans on the residuals of an
        inner solver, as it does for a `Certificate` with auxiliary variables.
    """

    objective: float
    lower_bound: float
    upper_bound: float
    gap: float
    status: Status
    message: str
    n_iter: int
    seconds: float
    solver_accurate: bool = True


def solve(
    problem: cp.Problem,
    *,
    tol: float = 1e-8,
    max_iter: int | None = None,
    time_limit: float | None = None,
) -> Result:
    """Solve a problem with any number of `pair_risk` terms, and fill in values and duals.

    Parameters
    ----------
    tol : float
        The absolute gap that counts as optimal.
    max_iter, time_limit : optional
        When either runs out, the status is ``"limit"``.

    Raises
    ------
    cvxpy.error.DCPError, InfeasibleError
    ValueError
        For integer variables, or a parameter without a value.
    """
    check_budget(tol, max_iter, time_limit)
    began = perf_counter()
    deadline = math.inf if time_limit is None else began + time_limit
    stated = _Epigraph(problem)
    try:
        with serial_blas():
            search = Search(stated.compiled.program, stated.risks, stated.limited, tol)
            found = search.run(
                _MOST_STEPS if max_iter is None else max_iter, deadline, stated.unpack
            )
    except errors.InfeasibleError:
        problem.unpack(Solution(cp.INFEASIBLE, stated.sign * math.inf, {}, {}, {}))
        raise
    objective, bound, gap = found.objective, found.lower_bound, math.inf
    if found.feasible and math.isfinite(objective):
        gap = max(0.0, objective + found.error - bound)
    below = bound - objective - 10 * tol if gap < math.inf else 0.0
    if below > 1e-10 * abs(objective):  # the inner solver's tolerance on constraints can buy this
        gap = bound - objective
    status, message = _explain(found, gap, tol)
    if below > 1e-8 * abs(objective):
        status, message = Status.INACCURATE, describe_contradiction(bound - objective)
        bound, gap = -math.inf, math.inf
    stated.conclude(_CVXPY_STATUS[status])
    if status is not Status.OPTIMAL:
        warnings.warn(message, errors.ConvergenceWarning, stacklevel=2)
    elif stated.has_idle_risk():
        warnings.warn(_IDLE, errors.BlendWarning, stacklevel=2)
    reached = max(objective + found.error, bound) if gap < math.inf else math.inf
    low, high = sorted([stated.sign * bound, stated.sign * reached])
    seconds = perf_counter() - began
    return Result(stated.sign * objective, low, high, gap, status, message, found.n_iter, seconds)


def _explain(found: Approximation, gap: float, tol: float) -> tuple[Status, str]:
    if gap <= tol:
        return Status.OPTIMAL, (
            f"Certified within {gap:.1e} of the optimum. The bound is solver-accurate: it leans on "
            "an inner solver's residuals."
        )
    state = f"with a gap of {gap:.1e}, above tol={tol:g}."
    if not found.feasible:
        state = "at a point that does not meet the constraints."
    if found.ending in (Ending.ITERATIONS, Ending.TIME):
        return Status.LIMIT, f"The solve {found.ending.value} {state} Raise the limit."
    if found.ending is Ending.UNCONFINED:
        return Status.INACCURATE, (
            f"The problem looks unbounded: the solve ended {state} Add bounds on the variables, a "
            "norm constraint, or a penalty such as cp.sum_squares."
        )
    return Status.INACCURATE, (
        f"The solve stopped making progress {state} Bound the variables or add a penalty, loosen "
        "constraints that only just hold, or raise tol."
    )


class _Epigraph:
    """The problem as a minimisation, compiled with a variable in the place of each risk."""

    def __init__(self, problem: cp.Problem) -> None:
        self._problem, heights, atoms = problem, [], []

        def height(atom: PairRiskAtom) -> cp.Expression:
            if atom.is_constant():  # one with no value is refused below
                return cp.Constant(0.0 if atom.value is None else atom.value)
            atoms.append(atom)
            heights.append(cp.Variable(nonneg=atom.is_nonneg()))
            return heights[-1]

        objective, constraints = replaced(problem, height)
        discrete = any(isinstance(c, cp.constraints.FiniteSet) for c in constraints)
        if problem.is_mixed_integer() or discrete:
            raise ValueError(
                "The problem has integer or boolean variables, so it is not convex. To limit the "
                "number of models, use PairwiseProblem's max_models; or list the pairs with "
                "elam_cvx.atoms.expand, for a mixed-integer solver."
            )
        if any(parameter.value is None for parameter in problem.parameters()):
            raise ValueError("A cp.Parameter in the problem has no value.")
        if not atoms:
            raise ValueError(
                "The problem has no pair_risk of a variable. Call atoms.expand(problem).solve()."
            )
        self.sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
        self._atoms, self.risks = atoms, [atom.risk for atom in atoms]
        bounded = {v.id for part in constraints for v in part.variables()}

        def note_indicator(node: Any) -> Any:
            if isinstance(node, cp.transforms.indicator):
                bounded.update(v.id for v in node.variables())
            return node

        expressions.rewrite(objective, note_indicator)
        self.limited = np.array([t.id in bounded for t in heights])
        self._constraints = [expressions.rewrite(c, expressions.exact) for c in constraints]
        stacked = cp.hstack([*(atom.args[0] for atom in atoms), *heights])
        v = cp.Variable(stacked.size + len(atoms))
        links = [v[: stacked.size] == stacked]
        floors = zip(heights, self.risks, strict=True)
        links += [t >= risk.minimum for t, risk in floors if risk.minimum not in (0, -math.inf)]
        objective = expressions.rewrite(self.sign * objective, expressions.exact)
        self.compiled = Compiled.of(v, objective, [*self._constraints, *links])

    def unpack(self, duals: Minorant) -> float:
        """Give the variables their values, and return the minimised objective there."""
        self.compiled.unpack(duals)
        with np.errstate(all="ignore"):
            return self.sign * float(self._problem.objective.value)

    def has_idle_risk(self) -> bool:
        """Whether a partial risk is least where no row outscores another."""
        return any(
            atom.risk.columns.size @ np.abs(atom.args[0].value) < 1e-6
            for atom in self._atoms
            if isinstance(atom.risk, PartialRisk)
        )

    def conclude(self, status: str) -> None:
        problem = self._problem
        values = {variable.id: variable.value for variable in problem.variables()}
        problem.unpack(Solution(status, problem.objective.value, values, {}, {}))
        for given, stated in zip(problem.constraints, self._constraints, strict=True):
            for own, other in zip(given.dual_variables, stated.dual_variables, strict=True):
                own.save_value(other.value)


def _as_method(problem: cp.Problem, **options: Any) -> float:
    for ignored in ("verbose", "warm_start"):
        options.pop(ignored, None)
    return solve(problem, **options).objective


cp.Problem.register_solve("elam", _as_method)
