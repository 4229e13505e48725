"""scikit-learn's logistic regression on the rows: another problem, but a baseline for time."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from elam_cvx.solution import Task


class RowLogistic:
    name = "row-logistic"

    @staticmethod
    def fit(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """What the benchmark times: the default fit, with nothing around it."""
        return LogisticRegression().fit(scores, y).coef_[0]

    def solve(self, task: Task) -> np.ndarray:
        positives, negatives = task.classes()
        y = np.repeat([1, 0], [len(positives), len(negatives)])
        return task.project(self.fit(np.concatenate([positives, negatives]), y))
