"""A solver of your own, with each of its iterates judged against the certified optimum."""

import numpy as np

from elam_cvx import PairwiseProblem
from elam_cvx.solution import Task


class ProjectedGradient:
    name = "projected-gradient"

    def solve(self, task: Task) -> np.ndarray:
        w, step = task.start, 1 / task.smoothness
        while not task.record(w):  # True once max_iter or time_limit is spent
            w = task.project(w - step * task.gradient(w), step)
        return w


rng = np.random.default_rng(0)
y = rng.integers(0, 2, 2_000)
scores = y[:, None] + rng.normal(size=(len(y), 3)) * [1.0, 1.5, 2.0]

solution = PairwiseProblem(scores, y).solve(ProjectedGradient(), max_iter=150)
for row in solution.trace[::25]:
    gap = row.objective - solution.certificate.lower_bound
    print(f"{1e3 * row.seconds:6.1f} ms  gap {gap:.1e}")
print(solution.message)
