"""Projected stochastic gradient descent on batches of pairs, with a running average."""

import math

import numpy as np

from elam_cvx.solution import Task


class PairwiseSGD:
    """Options: ``batch`` (pairs a step), ``steps``, and ``every`` (steps between records)."""

    name = "pairwise-sgd"

    def solve(self, task: Task) -> np.ndarray:
        batch, every = task.options.get("batch", 256), task.options.get("every", 50)
        first = 4 / task.smoothness if math.isfinite(task.smoothness) else 1.0
        w = average = task.start
        for k in range(1, task.options.get("steps", 5_000) + 1):
            step = first / math.sqrt(1 + k / 500)
            w = task.project(w - step * task.batch_gradient(w, batch), step)
            average = average + 4 / (k + 3) * (w - average)  # weighs late iterates most
            if k % every == 0 and task.record(average):
                break
        return average
