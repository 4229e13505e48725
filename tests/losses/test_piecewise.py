"""Losses that are quadratic between knots, against their coefficients applied pair by pair."""

import cvxpy as cp
import numpy as np
import pytest

from elam_cvx import PairwiseProblem
from elam_cvx.losses import Huber, PiecewiseQuadratic, SmoothedHinge
from elam_cvx.objective.sums import listed
from tests.support.oracle import Oracle, assert_solves, conic_value
from tests.support.samples import make_scores


def draw(rng, convex):
    """Knots, and the coefficients of a sum of ramps and their squares."""
    knots = np.sort(rng.uniform(-2, 2, rng.integers(1, 5)))
    squares = rng.uniform(0 if convex else -1, 1, len(knots) + 1) * (
        rng.random(len(knots) + 1) < 0.7
    )
    jumps = rng.uniform(0 if convex else -1, 1, len(knots)) * (rng.random() < 0.5)
    rows = [np.array([1.0, -1.0, squares[0]])]
    for knot, jump, bend in zip(knots, jumps, np.diff(squares), strict=True):
        rows.append(rows[-1] + [bend * knot**2 - jump * knot, jump - 2 * bend * knot, bend])
        rows[-1][2] = squares[len(rows) - 1]
    return knots, np.array(rows)


@pytest.mark.parametrize("seed", range(30))
def test_the_sums(seed):
    rng = np.random.default_rng(seed)
    knots, table = draw(rng, convex=seed % 2)
    scores, y = make_scores(seed, 300, 3)
    scores = np.round(scores, 1) if seed % 3 == 0 else scores
    scores[5] *= 1e5 if seed % 5 == 0 else 1
    rows = {"sample_weight": rng.random(300) if seed % 4 else None}
    rows["strata"] = rng.integers(2, size=300) if seed % 7 < 3 else None
    problem = PairwiseProblem(scores, y, loss=PiecewiseQuadratic(knots, table), **rows)
    oracle, w = Oracle(scores, y, **rows), rng.uniform(0, 3, 3)
    d = oracle.differences @ w
    a, b, c = table[knots.searchsorted(d.astype(float))].T
    assert problem.objective(w) == pytest.approx(oracle.shares @ (a + b * d + c * d * d), rel=1e-11)
    gradient = (oracle.shares * (b + 2 * c * d)) @ oracle.differences
    np.testing.assert_allclose(problem.gradient(w), gradient.astype(float), rtol=1e-9, atol=1e-11)
    hessian = (oracle.differences.T * oracle.shares * 2 * c) @ oracle.differences
    np.testing.assert_allclose(problem.hessian(w), hessian.astype(float), rtol=1e-7, atol=1e-8)


@pytest.mark.filterwarnings("ignore:Every weight")
@pytest.mark.parametrize("seed", range(8))
def test_the_optimum(seed):
    loss = PiecewiseQuadratic(*draw(np.random.default_rng(seed), convex=True))
    problem = PairwiseProblem(*make_scores(seed, 30, 3), loss=loss, bounds=(-2, 2))
    statement, w = problem.to_cvxpy()
    assert_solves(problem.solve(), conic_value(statement))
    assert statement.value == pytest.approx(problem.objective(w.value), abs=1e-7)


def test_the_ready_made_ones_have_their_formulas():
    d = np.linspace(-4, 6, 201)
    np.testing.assert_allclose(Huber(2, 0.5).value(d), cp.huber(2 - d, 0.5).value, atol=1e-14)
    smoothed = cp.huber(np.maximum(2 - d, 0), 0.25).value / 0.5
    np.testing.assert_allclose(SmoothedHinge(2, 0.25).value(d), smoothed, atol=1e-14)


def test_no_pair_is_visited(monkeypatch):
    monkeypatch.delattr(listed.ListedSum, "__init__")
    scores, y = make_scores(0, 200_000, 2)  # 1e10 pairs
    assert PairwiseProblem(scores, y, loss=SmoothedHinge(width=0.3)).solve().status == "optimal"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: PiecewiseQuadratic([1, 0], np.zeros((3, 3))), "rising"),
        (lambda: PiecewiseQuadratic([1], [[1, -1, 0]]), "2 triples"),
        (lambda: PiecewiseQuadratic([1], [[1, 0, 0], [0, 0, 0]]), "jumps by -1"),
        (lambda: PiecewiseQuadratic([np.nan], np.zeros((2, 3))), "finite"),
        (lambda: SmoothedHinge(width=0), "width"),
        (lambda: Huber(width=-1), "width"),
    ],
)
def test_bad_pieces(make, words):
    with pytest.raises(ValueError, match=words):
        PairwiseProblem(*make_scores(0), loss=make())
