"""The paper's seven experiments: where the rows come from, and which models are blended."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from elam_cvx.io import datasets
from elam_cvx.stacking.families import LogisticFamily, nested_models, subset_models

C_VALUES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99)
SIZES = (100, 500, 2000, 5000)

Examples = tuple[Any, np.ndarray]


@dataclass(frozen=True)
class Experiment:
    """An experiment fits a family, whose last member is the full model, on data or simulations.

    ``draw(rng, n, c)`` is called for each case. The paper's ``c`` is the coefficient of the
    covariate that models miss, and has nothing to do with the bound ``C``.
    """

    family: LogisticFamily
    load: Callable[..., Examples] | None = None
    draw: Callable[[np.random.Generator, int, float], Examples] | None = None
    cases: tuple[tuple[int, float], ...] = ()
    singles: tuple[str, ...] = ()  # names under which the first members are reported alone


def draw_logistic(rng: np.random.Generator, n: int, c: float) -> Examples:
    """Draw the rows of simulation 1.

    It has 20 normal covariates of correlation 0.5, with the coefficients 1, 1, 1, c and then 0.
    """
    X = (rng.standard_normal((n, 20)) + rng.standard_normal((n, 1))) * np.sqrt(0.5)
    return X, rng.random(n) < expit(X[:, :4] @ [1, 1, 1, c])


def draw_misspecified(rng: np.random.Generator, n: int, c: float) -> Examples:
    """Draw the rows of simulation 2.

    Its covariates are skewed, the ninth one is hidden, and its link is not logistic.
    """
    covariance = 0.5 ** np.abs(np.subtract.outer(np.arange(9), np.arange(9)))
    X = (rng.standard_normal((n, 9)) @ np.linalg.cholesky(covariance).T) ** 2 - 1
    odds = np.maximum(0.0, 1 + 4 * X @ [1, 1, 0.1, 0.1, 0, 0, 0, 0, c]) ** 0.25
    return X[:, :8], rng.random(n) < odds / (1 + odds)


_THOUSAND_ROWS = tuple((1000, c) for c in C_VALUES)

EXPERIMENTS = {
    "mammographic": Experiment(subset_models(), load=datasets.load_mammographic),
    "spambase": Experiment(nested_models(), load=datasets.load_spambase),
    "monk": Experiment(subset_models(), load=datasets.load_monk),
    "credit": Experiment(nested_models(), load=datasets.load_credit),
    "simulation-1": Experiment(
        LogisticFamily([range(3), range(20)]),
        draw=draw_logistic,
        cases=tuple((n, c) for n in SIZES for c in C_VALUES),
        singles=("Incorrect", "Correct"),
    ),
    "simulation-2-nested": Experiment(
        nested_models(), draw=draw_misspecified, cases=_THOUSAND_ROWS
    ),
    "simulation-2-subsets": Experiment(
        subset_models(), draw=draw_misspecified, cases=_THOUSAND_ROWS
    ),
}
