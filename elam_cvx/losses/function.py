"""A loss given as a bare function of a CVXPY expression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from elam_cvx.losses.base import Loss

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass
class FunctionLoss(Loss):
    """CVXPY supplies the values and subgradients, which the certificate is built from."""

    function: Callable[[cp.Expression], cp.Expression]

    smooth = False  # not known to be

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def expression(self, d: cp.Expression) -> cp.Expression:
        return self.function(d)

    def value(self, d: np.ndarray) -> np.ndarray:
        import cvxpy as cp

        values = self.function(cp.Constant(np.ravel(d))).value
        return np.asarray(values, dtype=float).reshape(np.shape(d))

    def derivative(self, d: np.ndarray) -> np.ndarray:
        import cvxpy as cp

        variable = cp.Variable(np.size(d), value=np.ravel(d))
        try:
            jacobian = self.function(variable).grad[variable]
        except NotImplementedError:
            jacobian = None
        if jacobian is None:
            raise ValueError(
                f"loss {self.name}: CVXPY has no gradient for it, so no certificate can be built. "
                "It must be finite for every d; or subclass elam_cvx.losses.Loss."
            )
        slopes = jacobian.diagonal() if np.ndim(jacobian) == 2 else jacobian
        return np.asarray(slopes, dtype=float).reshape(np.shape(d))
