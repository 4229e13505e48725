"""The sums that only many rows get, forced onto few rows and judged on the listed pairs."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from elam_cvx import PairwiseProblem
from elam_cvx.losses import Huber, PiecewiseQuadratic, SmoothedHinge, SquaredHinge
from elam_cvx.metrics import auc
from elam_cvx.objective.sums.binned import BinnedSum
from tests.support.samples import make_scores

LOSSES = [
    SquaredHinge(),
    SquaredHinge(0.37),
    SmoothedHinge(1.0, 0.03),
    SmoothedHinge(0.5, 0.6),
    Huber(0.9, 0.7),
    PiecewiseQuadratic([0], [[1, -2, 1], [1, -2, 3]]),
]


@pytest.fixture
def few_rows_suffice(monkeypatch):
    monkeypatch.setattr("elam_cvx.objective.sums.choice.LEAST_ROWS", 10)
    monkeypatch.setattr("elam_cvx.data.block.BLOCK_ROWS", 16)


def listed(X, y, weight, loss, w):
    """The risk and its gradient, in extended precision."""
    X = X.astype(np.longdouble)
    differences = (X[y][:, None] - X[~y]).reshape(-1, X.shape[1])
    masses = np.outer(weight[y], weight[~y]).ravel()
    d = differences @ w
    return masses @ loss.value(d) / masses.sum(), masses * loss.derivative(
        d
    ) @ differences / masses.sum()


@pytest.mark.usefixtures("few_rows_suffice")
@pytest.mark.parametrize("allowance", [1e-2, 1e-5, 1e-10])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_a_binned_plane_lies_under_the_risk(loss, allowance):
    n_binned = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        y = np.arange(70) % 3 == 0
        X = rng.choice([0, 50, 1e4]) + 0.5 * y[:, None] + 0.4 * rng.normal(size=(70, 2))
        X = np.round(8 * X) / 8 if seed % 3 == 0 else X  # many pairs on a knot
        weight = rng.integers(1, 4, 70) / 3 if seed % 2 else np.ones(70)
        problem = PairwiseProblem(X, y, loss=loss, sample_weight=weight if seed % 2 else None)
        w = np.round(rng.uniform(-1, 2, 2), 1 + seed % 4)
        point = problem.risk.within(allowance).at(w)
        n_binned += isinstance(point._sum, BinnedSum)
        value, gradient = listed(X, y, weight, loss, w)
        assert abs(point.value - value) <= point.value_error <= 2 * allowance + 1e-9
        assert point.gradient == pytest.approx(gradient.astype(float), abs=10 * allowance**0.5)
        for move in rng.normal(size=(24, 2)) * np.geomspace(1e-5, 1e3, 24)[:, None]:
            plane = point.value + point.gradient @ move - point.gradient_error @ abs(move)
            assert plane - point.value_error <= listed(X, y, weight, loss, w + move)[0]
    assert n_binned >= 3


@pytest.mark.parametrize(
    ("loss", "tol"), [("squared_hinge", 1e-8), ("hinge", 1e-6), ("huber", 1e-8)]
)
@pytest.mark.parametrize("trait", ["plain", "outlier", "ties", "strata"])
def test_bins_find_the_optimum_of_the_sorted_sums(loss, tol, trait):
    X, y = make_scores(0, 110_000 if trait == "strata" else 60_000, 3)
    X[0, 0] += 1e3 * (trait == "outlier")
    X = np.round(4 * X) / 4 if trait == "ties" else X
    problem = PairwiseProblem(
        X, y, loss=loss, strata=np.arange(len(y)) % 2 if trait == "strata" else None
    )
    solution = problem.solve(tol=tol)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(problem.objective(solution.weights), abs=tol / 50)
    exact = problem.solve("cutting-plane" if loss == "hinge" else "newton", tol=tol)
    assert solution.certificate.lower_bound <= exact.objective <= solution.objective + tol


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_fused_strata_are_the_same_sums(loss, monkeypatch):
    X, y = make_scores(1, 6_000, 3)
    strata = np.searchsorted(np.cumsum([5] * 100 + [60] * 20 + [2_100]), np.arange(6_000))
    kept, w = PairwiseProblem(X, y, strata=strata, loss=loss), [1, 2, 0.5]
    monkeypatch.setattr("elam_cvx.objective.batches._FUSED_FROM", 1)
    monkeypatch.setattr("elam_cvx.data.block.BLOCK_ROWS", 256)
    fused = PairwiseProblem(X, y, strata=strata, loss=loss)
    for method in ("objective", "gradient", "hessian"):
        assert getattr(fused, method)(w) == pytest.approx(getattr(kept, method)(w), abs=1e-12)


def test_the_auc_of_many_tied_rows():
    X, y = make_scores(2, 30_000, 1)
    assert auc(y, X[:, 0].round(2)) == pytest.approx(roc_auc_score(y, X[:, 0].round(2)), abs=1e-14)
