"""Make the function that CVXPY evaluates the one that it compiles, and one that can be bounded.

An atom's ``value`` is finite outside its domain, and ``cp.power`` evaluates the exact exponent but
compiles a nearby fraction. A bound on one function proves nothing about another.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np

from elam_cvx.errors import TooLargeError

_SHORT_FRACTION = 16  # a longer denominator compiles to a tower of cones that solves poorly
_DOMAIN_ROUNDING = 1e-14
_MOST_ENTRIES = 5_000_000  # each takes CVXPY about 130 bytes
_BROADCASTING = ("Promote", "broadcast_to", "AddExpression", "multiply", "DivExpression")


def rewrite(node: Any, change: Callable[[Any], Any]) -> Any:
    """Return an expression or a constraint with ``change`` applied to each node, leaves first."""
    if not isinstance(node, cp.Expression | cp.Constraint):
        return node
    args = [rewrite(arg, change) for arg in node.args]
    same = all(new is old for new, old in zip(args, node.args, strict=True))
    return change(node if same else node.copy(args))


def exponent(node: Any) -> float | None:
    """Return the exponent of a power of something that varies, and None for any other node."""
    if type(node).__name__.lower().startswith("power") and not node.is_constant():
        return float(node.p.value)
    return None


def for_compiling(node: Any) -> Any:
    """Return the node in an equal form that compiles exactly, to variables that have ranges."""
    return _without_free_threshold(_exact(node))


def _without_free_threshold(node: Any) -> Any:
    """Take the plain sum out of an ordered sum over all of an argument's entries.

    CVXPY compiles an ordered sum with a threshold. If every entry counts, that threshold can fall
    without end at no cost, and so it has no range.
    """
    if not isinstance(node, cp.sum_largest | cp.dotsort) or node.is_constant():
        return node
    x = node.args[0]
    if isinstance(node, cp.sum_largest):
        return cp.sum(x, node.axis, node.keepdims) if node.k * node.size >= x.size else node
    factors = np.ravel(node.args[1].value)
    if len(factors) < x.size:
        return node
    common = factors[np.abs(factors).argmin()]  # which leaves the others their signs
    rest = factors[factors != common] - common
    return common * cp.sum(x) + (cp.dotsort(x, rest) if len(rest) else 0.0)


def _exact(node: Any) -> Any:
    """Return the node in a form that compiles to the function that it evaluates."""
    if isinstance(node, cp.von_neumann_entr) and node.quad_approx:
        return cp.von_neumann_entr(node.args[0])
    p = exponent(node)
    if p is None or float(Fraction(p).limit_denominator(_SHORT_FRACTION)) == p <= _SHORT_FRACTION:
        return node
    return cp.power(node.args[0], p, approx=False)


def domain(expressions: Iterable[cp.Expression], variable: cp.Variable) -> list[cp.Constraint]:
    """Return the conditions on ``variable`` alone under which all the atoms are defined."""
    conditions = [condition for expression in expressions for condition in expression.domain]
    return [c for c in conditions if [v.id for v in c.variables()] == [variable.id]]


def holds(conditions: Iterable[cp.Constraint]) -> bool:
    """Tell whether the conditions hold at the variables' current values.

    An inequality gets no tolerance, since a pole may lie on its edge.
    """
    for condition in conditions:
        allowed = 0.0
        if not isinstance(condition, cp.constraints.Inequality):
            allowed = _DOMAIN_ROUNDING * np.abs(condition.args[0].value).max()
        if not np.max(condition.violation()) <= allowed:
            return False
    return True


def check_entries(parts: Iterable[Any], what: str) -> None:
    """Refuse expressions that CVXPY would spread into a far larger matrix than the user built.

    In ``w <= 0.1 * cp.sum(w)`` every row holds every weight, and CVXPY's compiler ends the
    interpreter when it runs out of memory.
    """
    parts = list(parts)
    given = sum(_stored_entries(leaf) for part in parts for leaf in part.constants())
    entries = sum(_entries(arg)[1] for part in parts for arg in _sides(part))
    if entries > _MOST_ENTRIES + 8 * given:
        raise TooLargeError(
            f"{what} would compile to a matrix of about {entries:,.0f} entries, since many rows "
            "each depend on many variables. Give a sum that they share a cp.Variable of its own, "
            "or bound only cp.max of them."
        )


def _sides(part: Any) -> list[Any]:
    if isinstance(part, cp.constraints.Inequality | cp.constraints.Equality):
        return [part.expr]  # in which a scalar side is spread over the other
    return part.args if isinstance(part, cp.Constraint) else [part]


def _stored_entries(constant: cp.Constant) -> int:
    return int(getattr(constant.value, "nnz", constant.size))


def _entries(node: Any) -> tuple[float, float]:
    """Estimate the entries in a node's own rows, and in all the rows that it compiles to."""
    if not isinstance(node, cp.Expression) or node.is_constant():
        return 0.0, 0.0
    sides = (side for arg in node.args for side in _sides(arg))  # an indicator holds constraints
    found = [(side, *_entries(side)) for side in sides if not side.is_constant()]
    if not found or not isinstance(node, cp.atoms.affine.affine_atom.AffAtom):
        return node.size, node.size + sum(total for *_, total in found)  # it gets a variable
    own = sum(rows for _, rows, _ in found)
    if type(node).__name__ == "MulExpression" and len(found) == 1:
        (factor,) = (arg for arg in node.args if arg.is_constant())
        stored = _stored_entries(factor) if isinstance(factor, cp.Constant) else factor.size
        inner = node.args[0].shape[-1] if node.args[0].ndim else 1
        own = min(own * stored / inner, node.size * sum(v.size for v in node.variables()))
    elif type(node).__name__ in _BROADCASTING:
        own = sum(rows * node.size / arg.size for arg, rows, _ in found)
    return own, own + sum(total - rows for _, rows, total in found)
