"""Small seeded data for the estimators' tests, and an oracle over listed pairs."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def score_sample(n=120, seed=0):
    """Probabilities of three useful models, and of one that is worse than chance."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % 5 < 2).astype(int)
    return expit(np.outer(y - 0.5, [1.4, 1.0, 0.8, -1.5]) + rng.normal(size=(n, 4))), y


def table_sample(n=90, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % 5 < 2).astype(int)
    return np.outer(y, [1.2, 0.8, 0.0]) + rng.normal(size=(n, 3)), y


def differences(scores, y, strata=None):
    i, j = np.nonzero(np.outer(y == 1, y == 0))
    kept = slice(None) if strata is None else strata[i] == strata[j]
    return scores[i[kept]] - scores[j[kept]]


def risk(pairs, w):
    return np.logaddexp(0, -pairs @ w).mean()


def least_risk(pairs):
    size = pairs.shape[1]
    return minimize(
        lambda w: risk(pairs, w),
        np.ones(size),
        jac=lambda w: -expit(-pairs @ w) @ pairs / len(pairs),
        bounds=[(0, 10)] * size,
        options={"ftol": 1e-15, "gtol": 1e-11},
    ).fun
