"""Take the CVXPY statement, change it, and solve it yourself."""

import cvxpy as cp
import numpy as np

from elam_cvx import PairwiseProblem

rng = np.random.default_rng(0)
y = rng.integers(0, 2, 80)
scores = y[:, None] + rng.normal(size=(80, 3)) * [1.0, 1.5, 2.0]
problem = PairwiseProblem(scores, y)
statement, w = problem.to_cvxpy()

# Another question: the lightest use of model 0 that stays within 5% of the optimum.
budget = 1.05 * problem.solve().objective
edited = cp.Problem(cp.Minimize(w[0]), [*statement.constraints, statement.objective.expr <= budget])
edited.solve(cp.CLARABEL)

certificate = problem.certify(w.value)
print(f"Weights {certificate.weights.round(3)}")
print(f"Objective {certificate.objective:.5f} of {budget:.5f}; gap {certificate.gap:.5f}")
