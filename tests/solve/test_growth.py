"""The bound from the risk's own growth, against Newton's method on listed pairs."""

import numpy as np
import pytest
from scipy import sparse

from elam_cvx import PairwiseProblem
from elam_cvx.data.block import Block
from elam_cvx.data.comparisons import Comparisons
from elam_cvx.feasible.box import Box
from elam_cvx.objective.risk import PairRisk
from elam_cvx.objective.strata import StratifiedPairs
from elam_cvx.solve import policy
from elam_cvx.solve.bounds import growth
from tests.support.oracle import assert_solves, listed_optimum

FREE, KINDS = (None, None), ["two classes", "sparse", "small strata", "large strata", "entries"]


def sample(n, m, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return rng.standard_t(4, (n, m)) + y[:, None] * rng.normal(size=m) / m**0.5, y


def listed(kind, loss):
    """A risk, and its pairs' differences and shares in extended precision."""
    (X, y), rng = sample(240, 4), np.random.default_rng(1)
    X = X * [1e-3, 1, 1, 1e4] * (rng.random(X.shape) < 0.7)
    rows = rng.integers(240, size=400) if kind == "entries" else np.arange(240)
    y, weight = y[rows] ^ (rng.random(len(rows)) < 0.1), rng.exponential(size=len(rows))
    strata = np.arange(len(rows)) % {"small strata": 30, "large strata": 2, "entries": 3}.get(
        kind, 1
    )
    if kind == "entries":
        whole = PairwiseProblem(X, np.arange(240) % 2, loss=loss)
        entries, _ = Comparisons.within_strata(y == 1, weight, strata, rows)
        risk = PairRisk(
            StratifiedPairs.of(Block.indexed(X, entries), whole.risk.columns), whole.loss
        )
    else:
        options = {"sample_weight": weight, "strata": strata if strata.any() else None}
        matrix = sparse.csr_array(X) if kind == "sparse" else X
        risk = PairwiseProblem(matrix, y, loss=loss, **options).risk
    i, j = np.nonzero((y[:, None] > y) & (strata[:, None] == strata))
    X, masses = X.astype(np.longdouble)[rows], weight[i] * weight[j]
    return risk, X[i] - X[j], masses / masses.sum()


def derivatives(loss, differences, shares, w):
    e = np.exp(-differences @ w)
    f = (e, -e, e) if loss == "exponential" else (np.log1p(e), -e / (1 + e), e / (1 + e) ** 2)
    hessian = (differences.T * shares * f[2]) @ differences
    return shares @ f[0], (shares * f[1] @ differences).astype(float), hessian.astype(float)


@pytest.mark.parametrize("loss", ["logistic", "exponential"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_bound_is_under_the_optimum_and_reaches_it(kind, loss):
    risk, *pairs = listed(kind, loss)
    w, size, rng = np.zeros(4), risk.columns.size, np.random.default_rng(2)
    for _ in range(12):
        least, gradient, hessian = derivatives(loss, *pairs, w)
        w = w - np.linalg.solve(hessian, gradient)
    points = [risk.at(w + 10.0**k * rng.normal(size=4) / size) for k in np.arange(-8, 2, 0.5)]
    bounds = np.array([growth.growth_bound(risk, p, Box.unbounded(4)).value for p in points])
    assert (bounds <= least).all()
    assert bounds[0] > least - 1e-11
    assert points[np.isfinite(bounds).sum() - 1].value > least + 1e-8  # so that one could fail
    for point in points[::6]:
        value, _, hessian = derivatives(loss, *pairs, point.w)
        error = np.abs(point.hessian(None, exact=True) - hessian) / np.outer(size, size)
        assert error.max() < (growth.RELATIVE_ERROR * value + growth.TABLE_ERROR) / 1e3


@pytest.mark.parametrize("loss", ["logistic", "exponential"])
@pytest.mark.parametrize("margin", [1.0, 1e-9])
def test_a_risk_that_falls_for_ever_gets_no_bound(loss, margin):
    X, y = sample(60, 2)
    X[:, 1] = margin * (np.arange(60) == y.argmax())  # this weight only ever helps
    first = PairwiseProblem(X[:, :1], y, loss=loss, bounds=FREE).solve().weights[0]
    risk = PairwiseProblem(X, y, loss=loss).risk
    for far in (0, 1, 10, 30, 100):
        point = risk.at(np.array([first, far / margin]))
        assert growth.growth_bound(risk, point, Box.unbounded(2)).value == -np.inf


@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_hundreds_of_free_weights_need_no_faces(monkeypatch, tol):
    monkeypatch.delattr(policy, "enclosing_region")
    X, y = sample(1_500, 150)
    solution = PairwiseProblem(np.c_[X, 1 + 0 * y], y, bounds=FREE).solve(tol=tol)
    assert solution.status == "optimal"


def test_a_weight_that_is_held_at_its_bound(monkeypatch):
    monkeypatch.delattr(policy, "enclosing_region")
    X, y = sample(40, 3)
    bounds = ([-np.inf, 2, -np.inf], [np.inf, np.inf, -2])
    assert_solves(PairwiseProblem(X, y, bounds=bounds).solve(), listed_optimum(X, y, bounds))
