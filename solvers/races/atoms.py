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
from solvers.measure import certified, time_ours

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


def _partial_auc(X: np.ndarray, y: np.ndarray) -> list[Figure]:
    """The squared hinge on 100 rows, where most negatives tie, against Clarabel on listed pairs."""
    rows = np.random.default_rng(0).permutation(len(y))[:100]
    options: dict[str, Any] = {"loss": "squared_hinge", "max_fpr": 0.1}
    X, y, w = X[rows], y[rows], cp.Variable(X.shape[1])
    risk: Callable[..., Any] = partial(atoms.pair_risk, X, y, **options)
    problem = cp.Problem(cp.Minimize(risk(w) + 1e-3 * cp.sum_squares(w)))
    rival = median_time(lambda: atoms.expand(problem).solve(cp.CLARABEL), 3)[0]
    ways: dict[str, Callable[[], Any]] = {
        "PairwiseProblem": partial(
            certified, X, y, bounds=(None, None), penalty=Ridge(1e-3), **options
        ),
        "the atoms": partial(_with_ridge, risk, X.shape[1], 1e-3),
    }
    return [
        _race(f"partial AUC on 100 rows by {name}, against Clarabel", 10, rival, solve)
        for name, solve in ways.items()
    ]


def _race(work: str, target: float, rival: float, solve: Callable[[], Any]) -> Figure:
    seconds, result = median_time(solve, 3)
    detail = f"{seconds:.2f} s, {result.n_iter} steps; against {rival:.3f} s"
    return Figure(f"spambase: {work}", seconds / rival, target, True, detail)


def run() -> list[Figure]:
    X, y = features()
    free = {"bounds": (None, None)}
    plain = time_ours(X, y, repeats=21, penalty=Ridge(1e-3), **free)[0]
    figures = [
        _race(
            name, 100 if "groups" in name else 600, plain, partial(solve_vector_model, name, X, y)
        )
        for name in VECTOR_MODELS
    ]
    Z = Nystroem(gamma=1 / 57, n_components=1_100, random_state=0).fit_transform(X)
    wide = time_ours(Z, y, repeats=3, penalty=Ridge(1e-4), **free)[0]
    one_atom = partial(_with_ridge, partial(atoms.pair_risk, Z, y), 1_100, 1e-4)
    return [
        *figures,
        _race("a ridge on 1,100 features", 3, wide, one_atom),
        _race(
            "57 free weights without a penalty",
            5,
            plain,
            lambda: certified(X, y, bounds=(None, None)),
        ),
        *_partial_auc(X, y),
    ]
