"""Two one-row-a-step methods for the squared loss, from its saddle-point form.

With p the share of positives and s = w'x, ``p (1 - p) (F(w) - 1)`` is the least over a and b, and
the greatest over alpha, of the mean over the rows of

    (1 - p) ((s - a)^2 - 2 (1 + alpha) s) - p (1 - p) alpha^2    for a positive,
    p       ((s - b)^2 + 2 (1 + alpha) s) - p (1 - p) alpha^2    for a negative.

The penalty is scaled by ``p (1 - p)`` too, and applied by its proximal step.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from elam_cvx.losses import Squared
from elam_cvx.solution import Task


class _Rows:
    """The rows, in a fresh order on each pass."""

    def __init__(self, task: Task, name: str) -> None:
        if task.loss != Squared():
            raise ValueError(f"{name} takes only the squared loss, with the margin 1.")
        positives, negatives = (x.toarray() if hasattr(x, "toarray") else x for x in task.classes())
        self.x, self.n_positives = np.vstack([positives, negatives]), len(positives)
        self._task = task

    def __iter__(self) -> Iterator[tuple[int, np.ndarray, bool]]:
        rng, count = np.random.default_rng(self._task.seed), itertools.count(1)
        while True:
            for i in rng.permutation(len(self.x)).tolist():
                yield next(count), self.x[i], i < self.n_positives

    def is_due(self, t: int) -> bool:
        """After each pass, and at each doubling within the first."""
        return t % len(self.x) == 0 or (len(self.x) / 64 < t < len(self.x) and t.bit_count() == 1)

    def record(self, w: np.ndarray, t: int) -> bool:
        spent = self._task.record(w, iteration=t, passes=t / len(self.x))
        return spent or not np.isfinite(w).all()


class SOLAM:
    """Ying, Wen and Lyu (2016): descend in w, a and b, ascend in alpha, and average.

    Options: ``step``, which is divided by the root of the count; ``radius``, a bound on ``|w|``.
    """

    name = "solam"

    def solve(self, task: Task) -> np.ndarray:
        rows, first = _Rows(task, self.name), task.options.get("step", 1.0)
        radius = task.options.get("radius", 10.0)
        score_bound = radius * np.linalg.norm(rows.x, axis=1).max()
        w, total, steps = task.start, np.zeros(task.n_models), 0.0
        p = a = b = alpha = 0.0
        for t, x, is_positive in rows:
            p += (is_positive - p) / t
            step, s = first / math.sqrt(t), float(x @ w)
            total += step * w
            steps += step
            if is_positive:
                slope, pull = 2 * (1 - p) * (s - a - 1 - alpha), -2 * (1 - p) * s
                a = min(max(a + step * 2 * (1 - p) * (s - a), -score_bound), score_bound)
            else:
                slope, pull = 2 * p * (s - b + 1 + alpha), 2 * p * s
                b = min(max(b + step * 2 * p * (s - b), -score_bound), score_bound)
            alpha = min(
                max(alpha + step * (pull - 2 * p * (1 - p) * alpha), -2 * score_bound),
                2 * score_bound,
            )
            w = task.project(w - step * slope * x, step * p * (1 - p))
            if (length := math.sqrt(w @ w)) > radius:
                w *= radius / length
            if rows.is_due(t) and rows.record(total / steps, t):
                break
        return total / steps


class SPAM:
    """Natole, Ying and Lyu (2018): a, b and alpha in closed form, from the classes' means.

    The means are taken as given, and cost no pass. Options: ``step``, which falls as
    ``1 / (1 + t / delay)``; ``delay``.
    """

    name = "spam"

    def solve(self, task: Task) -> np.ndarray:
        rows, first = _Rows(task, self.name), task.options.get("step", 0.01)
        w, delay, p = task.start, task.options.get("delay", 3_000), rows.n_positives / len(rows.x)
        positive_mean, negative_mean = (
            x.mean(axis=0) for x in np.split(rows.x, [rows.n_positives])
        )
        for t, x, is_positive in rows:
            # With a = w'positive_mean, b = w'negative_mean and alpha = b - a:
            if is_positive:
                slope = 2 * (1 - p) * float(x @ w - negative_mean @ w - 1)
            else:
                slope = 2 * p * float(x @ w - positive_mean @ w + 1)
            step = first / (1 + t / delay)
            w = task.project(w - step * slope * x, step * p * (1 - p))
            if rows.is_due(t) and rows.record(w, t):
                break
        return w
