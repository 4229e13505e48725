"""The user's own objective and constraints, evaluated at the values that the variables hold."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from elam_cvx import expressions
from elam_cvx.atoms.affine import nodes
from elam_cvx.atoms.atom import PairRiskAtom, risks_in
from elam_cvx.feasible.region import FEASIBLE

_MOVES = 8  # random moves, which estimate how much the tolerance can change a constraint
_LEAST_WEIGHT_SCALE = (
    1e-4  # of a harmless change: for a variable that is 0 but for a solver's noise
)


class Judgement(NamedTuple):
    """The minimised objective, a value that it is not above, and why it is infeasible, if it is."""

    objective: float
    ceiling: float
    fault: str


def judge(problem: cp.Problem, sign: float) -> Judgement:
    """Evaluate the problem. ``sign`` is -1 if it maximises."""
    minimised = sign * problem.objective.expr
    with np.errstate(all="ignore"):
        objective = float(np.asarray(minimised.value).item())
        # By the DCP rules the objective rises with each risk, so their errors bound its own.
        ceiling = float(np.asarray(expressions.rewrite(minimised, _at_most).value).item())
        fault = _fault(problem)
    if not math.isfinite(ceiling) and not fault:
        fault = "the objective is not finite"
    return Judgement(objective, ceiling, fault)


def _at_most(node: Any) -> Any:
    if not isinstance(node, PairRiskAtom) or node.is_constant():
        return node
    value, error = node.evaluate(node.args[0].value)
    return cp.Constant(np.nan_to_num(value + error, nan=np.inf, posinf=np.inf))


def _fault(problem: cp.Problem) -> str:
    parts = [problem.objective.expr, *problem.constraints]
    size = max(float(atom.risk.columns.size.max()) for part in parts for atom in risks_in(part))
    variables = {variable.id for variable in problem.variables()}
    domains = [c for part in parts for e in _expressions(part) for c in e.domain]
    inner = [n for n in nodes(parts[0]) if isinstance(n, cp.transforms.indicator)]
    for node in (node for part in parts for node in nodes(part) if _has_pole(node)):
        if not expressions.holds(node.domain):  # the sign changes within rounding of a pole
            return f"{node!s:.100} is outside its domain"
    for constraint in [*problem.constraints, *domains, *(c for n in inner for c in n.args)]:
        is_known = {variable.id for variable in constraint.variables()} <= variables
        if is_known and not _holds(constraint, 1 / max(1.0, size)):
            return f"the constraint {constraint!s:.100} does not hold"
    return ""


def _has_pole(node: Any) -> bool:
    if type(node).__name__ in ("quad_over_lin", "MatrixFrac", "tr_inv"):
        return not node.args[-1].is_constant()
    return (expressions.exponent(node) or 0) < 0


def _expressions(part: Any) -> list[cp.Expression]:
    return part.args if isinstance(part, cp.Constraint) else [part]


def _violation(constraint: cp.Constraint) -> np.ndarray:
    """Return the constraint's violation.

    Exponential and power cones use formulas, since CVXPY's conic solve for them is too rough.
    """
    if isinstance(constraint, cp.ExpCone):
        x, y, z = (np.asarray(arg.value, dtype=float) for arg in constraint.args)
        least = np.where(y > 0, y * np.exp(x / y), np.maximum(x, 0.0))
        return np.maximum(np.maximum(least - z, -y), 0.0)
    if isinstance(constraint, cp.PowCone3D | cp.PowConeND):
        *bases, z = (np.asarray(arg.value, dtype=float) for arg in constraint.args)
        base, powers, axis = (
            bases[0],
            np.asarray(constraint.alpha.value),
            getattr(constraint, "axis", 0),
        )
        if len(bases) == 2:
            base, powers = np.reshape(bases, (2, -1)), np.reshape([powers, 1 - powers], (2, -1))
        mean = np.prod(np.maximum(base, 0.0) ** powers.reshape(base.shape), axis=axis)
        return np.maximum(np.maximum(np.abs(z).ravel() - mean, -base.min(axis=axis)), 0.0)
    return np.asarray(constraint.violation(), dtype=float)


def _holds(constraint: cp.Constraint, harmless: float) -> bool:
    """Tell whether the violation is within what a move of `FEASIBLE` weight scales can change.

    The weight scale is that of `Region`, where ``harmless`` moves no score by more than 1.
    """
    violation = _violation(constraint)
    if not violation.any():
        return True
    variables, rng = constraint.variables(), np.random.default_rng(0)
    values, change = [variable.value for variable in variables], np.zeros(violation.shape)
    try:
        for _ in range(_MOVES):
            for variable, value in zip(variables, values, strict=True):
                size = np.abs(value)
                floor = np.clip(size.max(), _LEAST_WEIGHT_SCALE * harmless, harmless)
                move = FEASIBLE * np.maximum(size, floor) * rng.uniform(-1, 1, variable.shape)
                variable.save_value(value + move)
            change = np.fmax(change, np.abs(_violation(constraint) - violation))
    finally:
        for variable, value in zip(variables, values, strict=True):
            variable.save_value(value)
    # One of the moves that mend it leaves no violation, and so changes it by just that much.
    return bool((violation <= change).all())
