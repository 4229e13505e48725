"""Slow, obvious answers that share no code with the package."""

import numpy as np
from scipy.optimize import minimize


def make_scores(n_rows=120, n_models=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 2
    logits = np.outer(y - 0.5, np.linspace(0.7, 1.3, n_models)) + rng.normal(
        size=(n_rows, n_models)
    )
    return 1 / (1 + np.exp(-logits)), y


def differences(scores, y):
    scores = np.asarray(scores)
    return (scores[y == 1][:, None] - scores[y == 0][None]).reshape(-1, scores.shape[1])


def logistic_risk(scores, y, w):
    return np.logaddexp(0, -differences(scores, y) @ w).mean()


def logistic_optimum(scores, y, C=10.0):
    D = differences(scores, y)

    def value_and_gradient(w):
        d = D @ w
        return np.logaddexp(0, -d).mean(), -D.T @ (1 / (1 + np.exp(d))) / len(d)

    start, bounds = np.ones(D.shape[1]), [(0, C)] * D.shape[1]
    options = {"ftol": 0, "gtol": 1e-12}
    best = minimize(value_and_gradient, start, jac=True, bounds=bounds, options=options)
    return best.x, best.fun
