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
    """A penalty on ``d``, a positive's blended score minus a negative's.

    A subclass defines ``value`` and ``derivative``, elementwise on arrays of any shape, and
    ``expression`` if conic solvers are to take it. Constructor arguments that are stored under
    their own names can be searched as ``loss__name``.

    Attributes
    ----------
    convex : bool
        False gives a local solve and no certificate.
    smooth : bool
        False if the derivative jumps; ``derivative`` then returns any subgradient.
    minimum : float
        A value that the loss never goes below. It certifies separable problems sooner.
    scale, reach : float or None
        Declare both to get the linear-time sums: the loss is analytic and bends no faster than
        the logistic of ``d / scale``, and it is a straight line wherever ``|d| >= reach``.
    """

    convex: bool = True
    smooth: bool = True
    minimum: float = -math.inf
    scale: float | None = None
    reach: float | None = None

    @property
    def name(self) -> str:
        return type(self).__name__

    def value(self, d: np.ndarray) -> np.ndarray:
        raise ValueError(f"loss {self.name} must define value(d).")

    def derivative(self, d: np.ndarray) -> np.ndarray:
        raise ValueError(f"loss {self.name} must define derivative(d).")

    def second_derivative(self, d: np.ndarray) -> np.ndarray:
        """By default a central difference, which is enough to steer Newton's method."""
        step = 1e-5 * np.maximum(self.scale or 1.0, 1e-3 * np.abs(d))
        return (self.derivative(d + step) - self.derivative(d - step)) / (2 * step)

    def expression(self, d: cp.Expression) -> cp.Expression:
        reason = "it defines no expression(d)" if self.convex else "it is not convex"
        raise ValueError(f"loss {self.name} has no CVXPY form: {reason}. Use solver='auto'.")

    def max_curvature(self, radius: float) -> float:
        """The largest ``|second_derivative|`` on ``|d| <= radius``; by default from a scan."""
        if not self.smooth:
            return math.inf
        near = min(radius, 50 * (self.scale or 1.0))
        d = np.concatenate([np.linspace(-radius, radius, 2001), np.linspace(-near, near, 20001)])
        with np.errstate(over="ignore"):
            return 1.01 * float(np.abs(self.second_derivative(d)).max())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameters(cast(type, type(self)))}

    def set_params(self, **params: Any) -> Self:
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
