"""A loss of your own: as a bare CVXPY function, and as a class that the fast solvers can use."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.special import expit

from elam_cvx import PairwiseProblem
from elam_cvx.losses import Loss


@dataclass
class ShiftedLogistic(Loss):
    """``ln(1 + e^(margin - d))``."""

    margin: float = 1.0

    # Analytic, and straight beyond |d| = 45: that earns the linear-time sums.
    scale = 1.0
    reach = 45.0

    def value(self, d: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, self.margin - d)

    def derivative(self, d: np.ndarray) -> np.ndarray:
        return -expit(self.margin - d)


rng = np.random.default_rng(0)
y = rng.integers(0, 2, 100_000)
scores = y[:, None] + rng.normal(size=(len(y), 3)) * [1.0, 1.5, 2.0]

for loss, n_rows in [
    (lambda d: cp.logistic(1 - d), 80),
    (ShiftedLogistic(), 80),
    (ShiftedLogistic(), 100_000),
]:
    problem = PairwiseProblem(scores[:n_rows], y[:n_rows], loss=loss)
    solution = problem.solve()
    print(f"{problem}: {solution.solver} reached {solution.objective:.9f}. {solution.message}")
