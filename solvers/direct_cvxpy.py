"""The model as one would first write it: CVXPY on a dense matrix of pair differences."""

import cvxpy as cp
import numpy as np

from elam_cvx.solution import Task


class DirectCVXPY:
    name = "direct-cvxpy"

    def solve(self, task: Task) -> np.ndarray:
        if not task.plain:
            raise ValueError(f"{self.name} takes no constraints and no penalty.")
        positives, negatives = task.classes()
        differences = (positives[:, None] - negatives).reshape(-1, task.n_models)
        w = cp.Variable(task.n_models)
        # The sum, which Clarabel solves faster than the mean.
        total = cp.sum(task.loss.expression(differences @ w))
        cp.Problem(cp.Minimize(total), [w >= 0, w <= task.C]).solve(cp.CLARABEL, **task.options)
        return task.project(np.asarray(w.value))
