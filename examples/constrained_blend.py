"""Cap a group's share, keep a model in, and read what each rule costs."""

import numpy as np
import pandas as pd

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import MaxShare, MinShare, Ridge

rng = np.random.default_rng(0)
y = rng.integers(0, 2, 50_000)
noise = {"vendor_a": 0.8, "vendor_b": 1.0, "in_house": 1.5, "legacy": 3.0}
scores = pd.DataFrame({name: y + size * rng.normal(size=len(y)) for name, size in noise.items()})

rules = [
    MaxShare(0.6, ["vendor_a", "vendor_b"]),
    MinShare(0.1, "legacy"),
    lambda w: [w[0] <= 2 * w[1]],  # any DCP constraint on the raw weights
]
problem = PairwiseProblem(scores, y, constraints=rules, penalty=Ridge(1e-4))
solution = problem.solve()
free = PairwiseProblem(scores, y).solve()

print(f"{problem.n_pairs:,} pairs. {solution.message}")
print(pd.DataFrame({"free": free.weights, "constrained": solution.weights}, index=problem.names))
print(f"In-sample AUC {problem.auc(solution.weights):.4f}; free {problem.auc(free.weights):.4f}")
print("Dual values, 0 where a rule does not bind:", np.round(solution.duals, 5))
