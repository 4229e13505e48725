"""Solve one problem under every built-in loss, and compare the blends on new rows."""

import numpy as np

from elam_cvx import PairwiseProblem
from elam_cvx.losses import Hinge, Sigmoid
from elam_cvx.metrics import auc

rng = np.random.default_rng(0)
y = rng.integers(0, 2, 4_000)
scores = 1 / (1 + np.exp(0.5 - y[:, None] + rng.normal(size=(4_000, 4)) * [0.8, 1, 1.5, 3]))
train, test = slice(0, 1_000), slice(1_000, None)

for loss in ["logistic", "exponential", "squared", "squared_hinge", Hinge(0.5), Sigmoid(0.2)]:
    solution = PairwiseProblem(scores[train], y[train], loss=loss).solve()
    shares = solution.weights / solution.weights.sum()
    print(
        f"{loss!s:20} {solution.status:8} gap {solution.gap:7.0e}  shares {shares.round(2)}  "
        f"held-out AUC {auc(y[test], scores[test] @ shares):.4f}"
    )
