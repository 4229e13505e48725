"""SciPy's L-BFGS-B, with every pair's loss computed in cache-sized blocks."""

import numpy as np
from scipy.optimize import minimize

from elam_cvx.solution import Task

_BLOCK_PAIRS = 65_536


class DenseLBFGS:
    name = "dense-lbfgs"

    def solve(self, task: Task) -> np.ndarray:
        if not task.plain:
            raise ValueError(f"{self.name} takes no constraints and no penalty.")
        positives, negatives = task.classes()
        step = max(1, _BLOCK_PAIRS // len(negatives))
        n_pairs = len(positives) * len(negatives)

        def risk(w: np.ndarray) -> tuple[float, np.ndarray]:
            above, below = positives @ w, negatives @ w
            total, by_positive, by_negative = 0.0, np.empty(len(above)), np.zeros(len(below))
            for start in range(0, len(above), step):
                d = above[start : start + step, None] - below
                total += task.loss.value(d).sum()
                slopes = task.loss.derivative(d)
                by_positive[start : start + step] = slopes.sum(axis=1)
                by_negative += slopes.sum(axis=0)
            return total / n_pairs, (by_positive @ positives - by_negative @ negatives) / n_pairs

        def record(w: np.ndarray) -> None:
            if task.record(w):
                raise StopIteration

        return minimize(
            risk,
            task.start,
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, task.C)] * task.n_models,
            callback=record,
            options={"ftol": 0.0, "gtol": task.tol / (10 * task.C), **task.options},
        ).x
