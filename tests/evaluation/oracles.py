"""Slow, obvious answers that share no code with the package."""

import numpy as np
import pandas as pd


def make_scores(n_samples, n_models, seed):
    """Probabilities of models that see the label through partly shared noise."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_samples) < 0.4).astype(int)
    noise = 0.6 * rng.normal(size=(n_samples, 1)) + rng.normal(size=(n_samples, n_models))
    margins = (y[:, None] - 0.6) * np.linspace(1.6, 0.7, n_models) + noise
    return 1 / (1 + np.exp(-margins)), y


def pair_wins(y, score):
    """1, 1/2 or 0 for each positive (row) against each negative (column)."""
    above, below = score[y == 1][:, None], score[y == 0]
    return (above > below) + 0.5 * (above == below)


def pair_auc(y, score, weight=None):
    weight = np.ones(len(y)) if weight is None else weight
    pairs = np.outer(weight[y == 1], weight[y == 0])
    return (pair_wins(y, score) * pairs).sum() / pairs.sum()


def plain_greedy(scores, y, weight=None, steps=25):
    total, counts = np.zeros(len(y)), np.zeros(scores.shape[1])
    best_auc, best = -1.0, None
    for step in range(1, steps + 1):
        aucs = [pair_auc(y, total + column, weight) for column in scores.T]
        total = total + scores[:, np.argmax(aucs)]
        counts[np.argmax(aucs)] += 1
        if max(aucs) > best_auc:
            best_auc, best = max(aucs), counts / step
    return best


def make_frame(n_samples, n_models, seed):
    scores, y = make_scores(n_samples, n_models, seed)
    return pd.DataFrame(scores, columns=[f"m{j}" for j in range(n_models)]), y
