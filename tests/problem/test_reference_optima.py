"""Optima on public data that were found independently. They skip without the data."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

from elam_cvx import PairwiseProblem
from elam_cvx.atoms import pair_risk, solve
from elam_cvx.constraints import Ridge

NAMES = ("credit", "mammographic", "spambase")
OPTIMA = {
    "signed": ({"bounds": (-10, 10)}, 0.15884976, 0.20596897, 0.06875227),
    "free": ({"bounds": (None, None), "penalty": Ridge(1e-3)}, 0.17482174, 0.2361932, 0.08124883),
    "worst": ({"aggregate": "worst"}, 0.1967753, 0.29312272, 0.08083588),
    "fpr 0.3": ({"max_fpr": 0.3}, 0.42327324, 0.53450923, 0.18977428),
    "fpr 0.05": ({"max_fpr": 0.05}, np.log(2), np.log(2), 0.60229846),
}


def load(folder, name):
    stored = np.load(folder / f"{name}.npz")
    return stored["scores"], stored["y"]


@pytest.mark.filterwarnings("ignore:Every weight is 0")
@pytest.mark.parametrize("kind", OPTIMA)
@pytest.mark.parametrize("name", NAMES)
def test_the_score_matrices(scores_folder, name, kind):
    (scores, y), (options, *optima) = load(scores_folder, name), OPTIMA[kind]
    strata = np.arange(len(y)) % 3 if kind == "worst" else None
    solution = PairwiseProblem(scores, y, strata=strata, **options).solve()
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optima[NAMES.index(name)], abs=2e-8)


@pytest.mark.parametrize(
    ("name", "cost"), list(zip(NAMES, (4.178658, 1.909522, 5.757202), strict=True))
)
def test_the_cheapest_blend(scores_folder, name, cost):
    scores, y = load(scores_folder, name)
    least, w = PairwiseProblem(scores, y).solve(tol=1e-11).objective, cp.Variable(scores.shape[1])
    prices = np.arange(1, w.size + 1) / w.size
    limits = [pair_risk(scores, y, w) <= 1.05 * least, w >= 0, w <= 10]
    result = solve(cp.Problem(cp.Minimize(prices @ w), limits))
    assert (result.status, result.objective) == ("optimal", pytest.approx(cost, abs=2e-6))


@pytest.mark.parametrize(
    ("loss", "optimum", "within"),
    [("logistic", 0.225666527, 1e-8), ("exponential", 0.4067432768, 1e-8),
     ("squared", 0.3564597169, 1e-8), ("squared_hinge", 0.2839726839, 1e-8),
     ("hinge", 0.23221245, 2.5e-7)],
)  # fmt: skip
def test_a9a(libsvm_folder, loss, optimum, within):
    X, y = load_svmlight_file(str(libsvm_folder / "a9a.bz2"))
    solution = PairwiseProblem(X, y, loss=loss, bounds=(None, None), penalty=Ridge(1e-4)).solve()
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, abs=within))
    assert loss != "squared" or solution.n_iter == 1
