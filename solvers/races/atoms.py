"""Models stated with the atoms, against `PairwiseProblem` on the same features."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import scale

from elam_cvx import atoms
from elam_cvx.constraints import Ridge
from elam_cvx.io.datasets import load_spambase
from solvers.figures import Figure, median_time
from solvers.measure import time_ours

# Each maps a function that builds a vector of risks, by so many groups or by negative, to a scalar.
VECTOR_MODELS: dict[str, Callable[..., Any]] = {
    "the mean of 20 groups": lambda risks: cp.mean(risks(20)),
    "a soft maximum of 100 groups": lambda risks: (
        0.1 * (cp.log_sum_exp(risks(100) / 0.1) - np.log(100))
    ),
    "the worst of 100 groups": lambda risks: cp.max(risks(100)),
    "the 4-norm of the negatives": lambda risks: cp.pnorm(r := risks(), 4) / r.size**0.25,
    "the CVaR of the negatives": lambda risks: cp.cvar(risks(), 0.7),
}


def features() -> tuple[np.ndarray, np.ndarray]:
    X, y = load_spambase()
    return scale(np.log1p(X.to_numpy(float))), y


def solve_vector_model(name: str, X: np.ndarray, y: np.ndarray) -> atoms.Result:
    def risks(w: cp.Variable, n_groups: int = 0) -> cp.Expression:
        if not n_groups:
            return atoms.pair_risks(X, y, w, by="negative")
        return atoms.pair_risks(X, y, w, by="stratum", strata=np.arange(len(y)) % n_groups)

    return _with_ridge(lambda w: VECTOR_MODELS[name](partial(risks, w)), X.shape[1], 1e-3)


def _with_ridge(risk: Callable[[cp.Variable], Any], width: int, ridge: float) -> atoms.Result:
    w = cp.Variable(width)
    result = atoms.solve(cp.Problem(cp.Minimize(risk(w) + ridge * cp.sum_squares(w))))
    if result.status != "optimal":
        raise RuntimeError("A race counts only certified solves.")
    return result


def run() -> list[Figure]:
    X, y = features()
    free, figures = {"bounds": (None, None)}, []

    def race(work: str, target: float, rival: float, solve: Callable[[], atoms.Result]) -> None:
        seconds, result = median_time(solve, 3)
        detail = f"{seconds:.2f} s, {result.n_iter} steps; against {rival:.3f} s"
        figures.append(Figure(f"spambase: {work}", seconds / rival, target, True, detail))

    plain = time_ours(X, y, repeats=21, penalty=Ridge(1e-3), **free)[0]
    for name in VECTOR_MODELS:
        race(name, 100 if "groups" in name else 600, plain, partial(solve_vector_model, name, X, y))
    Z = Nystroem(gamma=1 / 57, n_components=1_100, random_state=0).fit_transform(X)
    wide = time_ours(Z, y, repeats=3, penalty=Ridge(1e-4), **free)[0]
    one_atom = partial(atoms.pair_risk, Z, y)
    race("a ridge on 1,100 features", 3, wide, partial(_with_ridge, one_atom, 1_100, 1e-4))
    return figures
