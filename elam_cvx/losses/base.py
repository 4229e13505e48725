"""What a loss must provide, and what it may declare."""

from __future__ import annotations

import inspect
import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

if TYPE_CHECKING:
    import cvxpy as cp


class Loss:
    """A loss is the cost of a pair, as a function of the difference of its two scores.

    The difference ``d`` is a positive's score minus a negative's. To write your own loss, subclass
    this class and define ``value`` and ``derivative``, elementwise on arrays of any shape. Define
    ``expression`` too if conic solvers are to take it. Constructor arguments that are stored under
    their own names can be searched as ``loss__name``.

    Attributes
    ----------
    convex : bool
        Whether the loss is convex. If it is not, a solve is local and has no certificate.
    smooth : bool
        Whether the derivative is continuous. At a kink, ``derivative`` returns any subgradient.
    minimum : float
        A value that the loss never goes below. It certifies separable problems sooner.
    scale, reach : float or None
        Declare both to get the linear-time sums. They promise that the loss is analytic, that it
        bends no faster than the logistic of ``d / scale``, and that it is a straight line wherever
        ``|d| >= reach``.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx import PairwiseProblem
    >>> from elam_cvx.losses import Loss
    >>> class CubedHinge(Loss):
    ...     minimum = 0.0
    ...
    ...     def value(self, d):
    ...         return np.maximum(0.0, 1 - d) ** 3
    ...
    ...     def derivative(self, d):
    ...         return -3 * np.maximum(0.0, 1 - d) ** 2
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
    >>> y = [1, 1, 1, 0, 0, 0]
    >>> print(PairwiseProblem(scores, y, loss=CubedHinge()).solve().status)
    optimal
    """

    convex: bool = True
    smooth: bool = True
    minimum: float = -math.inf
    scale: float | None = None
    reach: float | None = None

    @property
    def name(self) -> str:
        """The name labels the loss in messages and tables. By default it is the class's name."""
        return type(self).__name__

    def value(self, d: np.ndarray) -> np.ndarray:
        """Return the loss at each difference of scores in ``d``, in the shape of ``d``."""
        raise ValueError(f"loss {self.name} must define value(d).")

    def derivative(self, d: np.ndarray) -> np.ndarray:
        """Return the loss's derivative at each entry of ``d``, or at a kink a subgradient."""
        raise ValueError(f"loss {self.name} must define derivative(d).")

    def second_derivative(self, d: np.ndarray) -> np.ndarray:
        """Return the loss's second derivative at each entry of ``d``.

        By default it is a central difference, which is enough to steer Newton's method.
        """
        step = 1e-5 * np.maximum(self.scale or 1.0, 1e-3 * np.abs(d))
        return (self.derivative(d + step) - self.derivative(d - step)) / (2 * step)

    def expression(self, d: cp.Expression) -> cp.Expression:
        """Return the loss of the CVXPY expression ``d``, elementwise, for conic solvers.

        By default this raises ``ValueError``, and only the package's own solvers take the loss.
        """
        reason = "it defines no expression(d)" if self.convex else "it is not convex"
        raise ValueError(f"loss {self.name} has no CVXPY form: {reason}. Use solver='auto'.")

    def max_curvature(self, radius: float) -> float:
        """Return the largest size of the second derivative on ``|d| <= radius``.

        By default it is estimated from a grid, and is infinite for a loss that is not smooth.
        """
        if not self.smooth:
            return math.inf
        near = min(radius, 50 * (self.scale or 1.0))
        d = np.concatenate([np.linspace(-radius, radius, 2001), np.linspace(-near, near, 20001)])
        with np.errstate(over="ignore"):
            return 1.01 * float(np.abs(self.second_derivative(d)).max())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name, as a scikit-learn estimator does."""
        return {name: getattr(self, name) for name in _parameters(cast(type, type(self)))}

    def set_params(self, **params: Any) -> Self:
        """Set some of the constructor's arguments in place, and return the loss."""
        known = self.get_params()
        for name, value in params.items():
            if name not in known:
                raise ValueError(
                    f"loss {self.name} has no parameter {name!r}; it has {sorted(known) or 'none'}."
                )
            object.__setattr__(self, name, value)  # users' losses may be frozen dataclasses
        return self


@lru_cache
def _parameters(kind: type[object]) -> tuple[str, ...]:
    return () if kind.__init__ is object.__init__ else tuple(inspect.signature(kind).parameters)
