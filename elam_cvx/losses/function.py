"""A loss given as a bare function of a CVXPY expression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from elam_cvx.losses.base import Loss

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass
class FunctionLoss(Loss):
    """This loss wraps a CVXPY function, which supplies its values and subgradients."""

    function: Callable[[cp.Expression], cp.Expression]

    smooth = False  # not known to be

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def expression(self, d: cp.Expression) -> cp.Expression:
        return self.function(d)

    def value(self, d: np.ndarray) -> np.ndarray:
        return np.asarray(self._at(d)[0].value, dtype=float).reshape(np.shape(d))

    def derivative(self, d: np.ndarray) -> np.ndarray:
        from elam_cvx.expressions import rewrite

        expression, variable = self._at(d)
        try:
            jacobian = rewrite(expression, _tangent_of_power).grad.get(variable, 0 * d)
        except NotImplementedError:
            jacobian = None
        if jacobian is None:
            raise ValueError(
                f"loss {self.name}: CVXPY has no gradient for it, so no certificate can be built. "
                "Subclass elam_cvx.losses.Loss."
            )
        slopes = jacobian.diagonal() if hasattr(jacobian, "nnz") else jacobian
        return np.asarray(slopes, dtype=float).reshape(np.shape(d))

    def _at(self, d: np.ndarray) -> tuple[cp.Expression, cp.Variable]:
        import cvxpy as cp

        from elam_cvx.expressions import domain, holds

        variable = cp.Variable(np.size(d))
        variable.save_value(np.ravel(d).astype(float))
        expression = self.function(variable)
        if not holds(domain([expression], variable)):
            raise ValueError(
                f"loss {self.name} must be finite for every d, but an atom in it has a smaller "
                "domain. For an odd power, write cp.power(cp.pos(1 - d), 3)."
            )
        return expression, variable


def _tangent_of_power(node: Any) -> Any:
    """Replace a power by its tangent, and return any other node as it is.

    CVXPY's own gradient of a power takes a rounded exponent, and is missing at 0.
    """
    import cvxpy as cp

    from elam_cvx.expressions import exponent

    p = exponent(node)
    if p is None:
        return node
    x = node.args[0].value
    return x**p + cp.multiply(p * x ** (p - 1), node.args[0] - x)
