"""The losses that ship with the package, each as its formula for NumPy and for CVXPY."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from elam_cvx.losses.base import Loss
from elam_cvx.losses.piecewise import Hinge, Huber, SmoothedHinge, SquaredHinge

if TYPE_CHECKING:
    import cvxpy as cp

# e^-40 is 4e-18: from there on the logistic loss equals its asymptotes in float64.
_LOGISTIC_REACH = 40.0


def _falling(d: np.ndarray) -> np.ndarray:
    """Return ``1 / (1 + e^d)``, accurate in both tails."""
    with np.errstate(over="ignore"):
        return 1.0 / (1.0 + np.exp(d))


def _bell(d: np.ndarray) -> np.ndarray:
    """Return minus the derivative of ``1 / (1 + e^d)``."""
    tail = np.exp(-np.abs(d))
    return tail / (1.0 + tail) ** 2


@dataclass
class Logistic(Loss):
    """The logistic loss is ``ln(1 + e^-d)``.

    Here ``d`` is a positive's score minus a negative's. This is the default and the ELAM paper's
    loss, and its name is ``"logistic"``. It is consistent with AUC, which means that minimising it
    over all scoring functions gives the best ranking.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx.losses import Logistic
    >>> Logistic().value(np.array([-1.0, 0.0, 2.0])).round(3).tolist()
    [1.313, 0.693, 0.127]
    """

    name = "logistic"
    minimum = 0.0
    scale = 1.0
    reach = _LOGISTIC_REACH

    def value(self, d: np.ndarray) -> np.ndarray:
        return np.log1p(np.exp(-np.abs(d))) - np.minimum(d, 0.0)

    def derivative(self, d: np.ndarray) -> np.ndarray:
        return -_falling(d)

    def second_derivative(self, d: np.ndarray) -> np.ndarray:
        return _bell(d)

    def expression(self, d: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.logistic(-d)

    def max_curvature(self, radius: float) -> float:
        return 0.25


@dataclass
class Exponential(Loss):
    """The exponential loss is ``e^-d``.

    Here ``d`` is a positive's score minus a negative's. The loss is consistent with AUC, and its
    name is ``"exponential"``.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx.losses import Exponential
    >>> Exponential().value(np.array([-1.0, 0.0, 2.0])).round(3).tolist()
    [2.718, 1.0, 0.135]
    """

    name = "exponential"
    minimum = 0.0

    def value(self, d: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(-d)

    def derivative(self, d: np.ndarray) -> np.ndarray:
        return -self.value(d)

    def second_derivative(self, d: np.ndarray) -> np.ndarray:
        return self.value(d)

    def expression(self, d: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.exp(-d)

    def max_curvature(self, radius: float) -> float:
        return float(self.value(np.asarray(-radius)))


@dataclass
class Squared(Loss):
    """The squared loss is ``(margin - d)^2``.

    Here ``d`` is a positive's score minus a negative's. The loss is consistent with AUC, and its
    name is ``"squared"``. It rises again beyond the margin, so ``max_fpr`` refuses it.

    Parameters
    ----------
    margin : float
        The difference of scores at which a pair costs nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx.losses import Squared
    >>> Squared(margin=1.0).value(np.array([-1.0, 0.0, 2.0])).round(3).tolist()
    [4.0, 1.0, 1.0]
    """

    margin: float = 1.0

    name = "squared"
    minimum = 0.0

    def value(self, d: np.ndarray) -> np.ndarray:
        return (self.margin - d) ** 2

    def derivative(self, d: np.ndarray) -> np.ndarray:
        return 2.0 * (d - self.margin)

    def second_derivative(self, d: np.ndarray) -> np.ndarray:
        return np.full(np.shape(d), 2.0)

    def expression(self, d: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.square(self.margin - d)

    def max_curvature(self, radius: float) -> float:
        return 2.0


@dataclass
class Sigmoid(Loss):
    """The sigmoid loss is ``1 / (1 + e^(d / scale))``, which is close to the 0-1 loss.

    Here ``d`` is a positive's score minus a negative's. The loss is not convex, so a solve is local
    and has no certificate, and there is no CVXPY form. Its name is ``"sigmoid"``.

    Parameters
    ----------
    scale : float
        The width of the step, above 0. A smaller one is closer to the 0-1 loss.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx.losses import Sigmoid
    >>> Sigmoid(scale=0.5).value(np.array([-1.0, 0.0, 2.0])).round(3).tolist()
    [0.881, 0.5, 0.018]
    """

    scale: float = 1.0

    name = "sigmoid"
    minimum = 0.0
    convex = False

    @property
    def reach(self) -> float:  # type: ignore[override]
        return _LOGISTIC_REACH * self.scale

    def value(self, d: np.ndarray) -> np.ndarray:
        return _falling(d / self.scale)

    def derivative(self, d: np.ndarray) -> np.ndarray:
        return -_bell(d / self.scale) / self.scale

    def second_derivative(self, d: np.ndarray) -> np.ndarray:
        return _bell(d / self.scale) * np.tanh(d / (2 * self.scale)) / self.scale**2

    def max_curvature(self, radius: float) -> float:
        return 1 / (6 * math.sqrt(3) * self.scale**2)


LOSSES: dict[str, type[Loss]] = {
    kind().name: kind
    for kind in (Logistic, Exponential, Squared, Hinge, SquaredHinge, SmoothedHinge, Huber, Sigmoid)
}
