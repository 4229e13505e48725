"""Solve a CVXPY problem that has pair risks, in time linear in their rows."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from elam_cvx import defaults, errors
from elam_cvx.atoms.atom import check_problem, risks_in
from elam_cvx.atoms.general import General
from elam_cvx.atoms.judging import Judgement, judge
from elam_cvx.atoms.on_weights import OnWeights
from elam_cvx.objective.partial import PartialRisk
from elam_cvx.problem.options import check_budget
from elam_cvx.problem.verdict import describe_contradiction
from elam_cvx.solution import Status
from elam_cvx.solve.epigraph import Approximation
from elam_cvx.solve.job import Budget, Ending, allowed_gap
from elam_cvx.threads import serial_blas

_TIGHTER = 20  # than the tolerance: the solve that other values are judged against
_EXCUSED = 1e-6  # of the objective: what a violation within the tolerance may gain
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
    """A result says how far to trust the variables' values, after `solve` or `certify`.

    Attributes
    ----------
    objective : float
        The objective, recomputed from those values.
    lower_bound, upper_bound : float
        The optimum lies between them. Under ``cp.Maximize`` it is the upper one that is proven.
    gap : float
        A bound on the objective's distance from the optimum. It is infinite if the values do not
        meet the constraints.
    status : Status
        One of ``"optimal"``, ``"limit"`` and ``"inaccurate"``.
    message : str
        The verdict in words, with the cause of any shortfall.
    n_iter : int
        The number of steps that the solve took.
    seconds : float
        The time that the call took.
    solver_accurate : bool
        Always False, since a bound that assumes a range for a variable is never reported.
    """

    objective: float
    lower_bound: float
    upper_bound: float
    gap: float
    status: Status
    message: str
    n_iter: int
    seconds: float
    solver_accurate: bool = False


def solve(
    problem: cp.Problem,
    *,
    tol: float = defaults.TOL,
    rtol: float = 0.0,
    max_iter: int | None = None,
    time_limit: float | None = None,
    warm_start: bool = True,
) -> Result:
    """Solve a CVXPY problem that has pair risks, with a proven gap and without listing the pairs.

    The call fills in the variables' values, the constraints' duals and ``problem.status``.
    ``problem.solve(method="elam")`` takes the same options, and returns only the objective.

    Parameters
    ----------
    problem : cvxpy.Problem
        A DCP problem with any number of `pair_risk` and `pair_risks` terms, and at least one.
    tol : float
        The absolute gap that counts as optimal.
    rtol : float
        A gap within this share of the objective's size counts as optimal too.
    max_iter, time_limit : number, optional
        Budgets in steps and in seconds. When either runs out, the status is ``"limit"``.
    warm_start : bool
        Whether to start from the variables' values, if the problem's last solve was optimal.

    Returns
    -------
    Result
        The objective with its bounds, gap and status. Unless the status is ``"optimal"``, a
        `ConvergenceWarning` repeats the message.

    Raises
    ------
    cvxpy.error.DCPError
        A risk is maximised, is bounded from below, or has an argument that is not affine.
    InfeasibleError
        The constraints are proven to contradict each other.
    ValueError
        The problem has integer variables, a parameter without a value, no risk of a variable, or a
        risk inside ``cp.perspective`` or ``partial_optimize``.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from elam_cvx import atoms
    >>> w = cp.Variable(1)
    >>> risk = atoms.pair_risk([[1.0], [0.0]], [1, 0], w, loss="squared")
    >>> result = atoms.solve(cp.Problem(cp.Minimize(risk + cp.sum_squares(w))))
    >>> print(result.status, round(result.objective, 4), w.value.round(3).tolist())
    optimal 0.5 [0.5]
    """
    check_budget(tol, max_iter, time_limit, rtol)
    began = perf_counter()
    deadline = math.inf if time_limit is None else began + time_limit
    stated, sign = _stated(problem)
    warm = warm_start and problem.status == cp.OPTIMAL and _has_values(problem)
    warm = warm and math.isfinite(judge(problem, sign).objective)
    try:
        with serial_blas():
            found = stated.solve(budget := Budget(tol, rtol, max_iter, deadline), warm)
    except errors.InfeasibleError:
        problem.unpack(Solution(cp.INFEASIBLE, sign * math.inf, {}, {}, {}))
        raise
    judged = judge(problem, sign)
    tol = budget.allowed(judged.objective)
    result = _result(judged, found, sign, tol, began, partial(_explain, found, judged, tol))
    values = {variable.id: variable.value for variable in problem.variables()}
    problem.unpack(Solution(_CVXPY_STATUS[result.status], result.objective, values, {}, {}))
    if result.status is not Status.OPTIMAL:
        warnings.warn(result.message, errors.ConvergenceWarning, stacklevel=2)
    elif _has_idle_risk(problem):
        warnings.warn(_IDLE, errors.BlendWarning, stacklevel=2)
    return result


def certify(
    problem: cp.Problem,
    *,
    tol: float = defaults.TOL,
    rtol: float = 0.0,
    time_limit: float | None = None,
) -> Result:
    """Judge the values that the problem's variables hold, whatever method found them.

    The problem is solved for its bound, and then the values and duals are put back. The status is
    ``"optimal"`` if the values are feasible and their gap is within ``tol`` or ``rtol``.

    Parameters
    ----------
    problem : cvxpy.Problem
        A problem that `solve` can take, each of whose variables has a value.
    tol : float
        The absolute gap that counts as optimal.
    rtol : float
        A gap within this share of the objective's size counts as optimal too.
    time_limit : float, optional
        The seconds allowed for the solve that gives the bound.

    Returns
    -------
    Result
        The objective at those values, with its bounds, gap and status.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from elam_cvx import atoms
    >>> w = cp.Variable(1, value=[0.0])
    >>> risk = atoms.pair_risk([[1.0], [0.0]], [1, 0], w, loss="squared")
    >>> round(atoms.certify(cp.Problem(cp.Minimize(risk + cp.sum_squares(w)))).gap, 6)
    0.5
    """
    check_budget(tol, None, time_limit, rtol)
    began = perf_counter()
    stated, sign = _stated(problem)
    if not _has_values(problem):
        raise ValueError("certify judges the variables' values. Set each variable's .value first.")
    judged = judge(problem, sign)
    held = [*problem.variables(), *(v for c in problem.constraints for v in c.dual_variables)]
    values = [variable.value for variable in held]
    try:
        with serial_blas():
            deadline = math.inf if time_limit is None else began + time_limit
            found = stated.solve(Budget(tol / _TIGHTER, rtol / _TIGHTER, None, deadline), False)
    finally:
        for variable, value in zip(held, values, strict=True):
            variable.save_value(value)

    tol = allowed_gap(tol, rtol, judged.objective)

    def explain(gap: float) -> tuple[Status, str]:
        if judged.fault:
            return Status.INACCURATE, f"The values are not feasible: {judged.fault}."
        if found.ending in (Ending.TIME, Ending.UNCONFINED):
            return _explain(found, judged, tol, gap)
        return Status.INACCURATE, f"The values have a gap of {gap:.1e}, above tol={tol:g}."

    return _result(judged, found, sign, tol, began, explain)


def _stated(problem: cp.Problem) -> tuple[OnWeights | General, float]:
    """Check the problem. Return its form for a solver, and -1 if it maximises or else 1."""
    check_problem(problem)
    discrete = any(isinstance(c, cp.constraints.FiniteSet) for c in problem.constraints)
    if problem.is_mixed_integer() or discrete:
        raise ValueError(
            "The problem has integer or boolean variables, so it is not convex. To limit the "
            "number of models, use PairwiseProblem's max_models; or list the pairs with "
            "elam_cvx.atoms.expand, for a mixed-integer solver."
        )
    if any(parameter.value is None for parameter in problem.parameters()):
        raise ValueError("A cp.Parameter in the problem has no value.")
    if not risks_in(problem):
        raise ValueError(
            "The problem has no pair_risk of a variable. Call atoms.expand(problem).solve()."
        )
    sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
    return OnWeights.of(problem, sign) or General(problem, sign), sign


def _has_values(problem: cp.Problem) -> bool:
    return all(variable.value is not None for variable in problem.variables())


def _result(
    judged: Judgement,
    found: Approximation,
    sign: float,
    tol: float,
    began: float,
    explain: Callable[[float], tuple[Status, str]],
) -> Result:
    """Set the values against the bound. ``explain`` words a gap that is above ``tol``."""
    bound, reached = found.lower_bound, math.inf if judged.fault else judged.ceiling
    below = bound - reached
    # The tolerance on the constraints can buy a little, which then counts as a gap.
    gap = below if below > 10 * tol + 1e-10 * abs(bound) else max(0.0, -below)
    status, message = Status.OPTIMAL, f"Certified within {gap:.1e} of the optimum."
    if below > 10 * tol + _EXCUSED * abs(bound):
        status, message = Status.INACCURATE, describe_contradiction(below)
        bound, gap = -math.inf, math.inf
    elif gap > tol:
        status, message = explain(gap)
    low, high = sorted([sign * bound, sign * max(reached, bound)])
    seconds = perf_counter() - began
    return Result(sign * judged.objective, low, high, gap, status, message, found.n_iter, seconds)


def _explain(found: Approximation, judged: Judgement, tol: float, gap: float) -> tuple[Status, str]:
    state = f"at a point where {judged.fault}."
    state = state if judged.fault else f"with a gap of {gap:.1e}, above tol={tol:g}."
    if found.ending in (Ending.ITERATIONS, Ending.TIME):
        return Status.LIMIT, f"The solve {found.ending.value} {state} Raise the limit."
    if found.ending is Ending.UNCONFINED:
        return Status.INACCURATE, (
            f"Nothing was found to confine {found.open_variable or 'the variables'}, so the solve "
            f"ended {state} Add bounds or narrow them, or add a norm constraint or a penalty "
            "such as cp.sum_squares."
        )
    return Status.INACCURATE, (
        f"The solve stopped making progress {state} Narrow the bounds or add a penalty, loosen "
        "constraints that only just hold, raise tol, or set rtol."
    )


def _has_idle_risk(problem: cp.Problem) -> bool:
    """Tell whether a partial risk is least where no row outscores another."""
    return any(
        atom.risk.columns.size @ np.abs(atom.args[0].value) < 1e-6
        for atom in risks_in(problem)
        if isinstance(atom.risk, PartialRisk)
    )


def _as_method(problem: cp.Problem, **options: Any) -> float:
    options.pop("verbose", None)
    if options.pop("solver", None) not in (None, cp.CLARABEL):
        raise ValueError(
            "method='elam' takes its steps with Clarabel, so solver= cannot name another. For "
            "another solver, call elam_cvx.atoms.expand(problem).solve(solver=...)."
        )
    return solve(problem, **options).objective


cp.Problem.register_solve("elam", _as_method)
