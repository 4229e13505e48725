"""How much is lost on the way from a ranking to decisions and probabilities?

The population is finite and P(y = 1 | x) is known, so every regret is exact. One sample of n rows
chooses the blend; a second, as the theorems require, its threshold and isotonic calibration.
The bounds are from Narasimhan and Agarwal (2013), "On the Relationship Between Binary
Classification, Bipartite Ranking, and Binary Class Probability Estimation".
Writes regret_bounds.png.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from elam_cvx import PairwiseProblem
from elam_cvx.decisions import best_threshold, calibrate
from elam_cvx.metrics import auc

COST, DELTA = 0.3, 0.05  # the sample bounds hold with probability 1 - DELTA
SIZES, REPEATS = (100, 300, 1_000, 3_000, 10_000, 30_000), 6

# Each model sees one feature. None sees the interaction, so some ranking regret remains.
rng = np.random.default_rng(0)
x = rng.normal(size=(5_000, 4))
eta = 1 / (1 + np.exp(0.5 - x @ [1.5, 1.0, 0.5, 0.0] - 0.15 * x[:, 0] * x[:, 1]))
variance = eta.mean() * (1 - eta.mean())


def sample(n):
    rows = rng.integers(len(x), size=n)
    return rows, rng.random(n) < eta[rows]


def true_auc(score):
    return auc(np.repeat([1, 0], len(x)), np.tile(score, 2), np.concatenate([eta, 1 - eta]))


def true_error(called_positive):
    return np.where(called_positive, COST * (1 - eta), (1 - COST) * eta).mean()


def trial(n):
    rows, y = sample(n)
    score = x @ PairwiseProblem(x[rows], y).solve().weights
    rows, y = sample(n)
    threshold, probability = best_threshold(y, score[rows], COST), calibrate(y, score[rows])
    ranking = true_auc(eta) - true_auc(score)
    theorem_4, theorem_14 = np.sqrt(2 * variance * ranking), np.sqrt(8 * variance * ranking)
    cut_term = np.sqrt(32 * (2 * (np.log(2 * n) + 1) + np.log(4 / DELTA)) / n)
    fit_term = 96 * np.sqrt(2 * np.log(n) / n) + 2 * np.sqrt(2 * np.log(8 / DELTA) / n)
    return {
        "n": n,
        "ranking": ranking,
        "cost": true_error(score > threshold) - true_error(eta > COST),
        "Theorem 4": theorem_4,
        "Theorem 6": theorem_4 + cut_term,
        "squared": np.mean((probability(score) - eta) ** 2),
        "Theorem 14": theorem_14,
        "Theorem 16": theorem_14 + fit_term,
    }


regrets = pd.DataFrame([trial(n) for n in SIZES for _ in range(REPEATS)]).groupby("n").mean()
print(regrets.to_string(float_format="{:.3g}".format))

figure = Figure(figsize=(11, 4.2), layout="constrained")
panels = {
    "ranking": (),
    "cost": ("Theorem 4", "Theorem 6"),
    "squared": ("Theorem 14", "Theorem 16"),
}
for ax, (name, bounds) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
    ax.loglog(regrets[name], "o-", label=f"Measured, mean of {REPEATS} samples")
    for bound, style, note in zip(bounds, (":", "--"), ("endless data", "n rows"), strict=False):
        ax.loglog(regrets[bound], style, label=f"{bound}: bound for {note}")
    ax.set(title=f"{name.capitalize()} regret", xlabel="Rows n", ylim=(1e-4, 3e3))
    ax.legend(loc="upper right", fontsize=9)
figure.savefig("regret_bounds.png", dpi=120)
