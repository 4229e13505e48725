"""Value, gradient and Hessian against brute force, along every way of summing."""

import pickle

import numpy as np
import pytest

from elam_cvx import PairwiseProblem
from elam_cvx.data import block
from tests.support.oracle import FORMULAS, Oracle
from tests.support.samples import make_scores


def assert_matches(problem, oracle, w, tolerance=1e-11):
    for ours, true in (
        (problem.objective(w), oracle.value(w)),
        (problem.gradient(w), oracle.gradient(w)),
        (problem.hessian(w), oracle.hessian(w)),
    ):
        assert np.abs(ours - true).max() <= tolerance * max(1, np.abs(true).max())
    # The errors that the certificate allows for must cover the errors that there are.
    point = problem._at(w)
    assert abs(point.value - oracle.value(w)) <= point.value_error
    if oracle.loss in ("logistic", "sigmoid"):
        # Rounding the blended scores moves the tangent point, which costs the bound nothing.
        moved = 2e-16 * np.abs(oracle.differences).max(axis=0) * np.abs(w).sum() * oracle.scale
        assert np.all(np.abs(point.gradient - oracle.gradient(w)) <= point.gradient_error + moved)


def pair(scores, y, loss, **options):
    oracle = Oracle(scores, y, loss, **options)
    oracle.scale = np.ptp(scores, axis=0).max()
    return PairwiseProblem(scores, y, loss=loss, **options), oracle


@pytest.mark.parametrize("loss", FORMULAS)
@pytest.mark.parametrize("seed", range(8))
def test_probabilities(loss, seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(5, 150), rng.integers(1, 9)
    scores, y = make_scores(seed, n, m, share=rng.uniform(0.1, 0.9))
    weight = rng.exponential(size=n) if seed % 2 else None
    problem, oracle = pair(scores, y, loss, sample_weight=weight)
    for w in (np.zeros(m), rng.uniform(0, 2, m), rng.uniform(0, 10, m), rng.normal(size=m)):
        assert_matches(problem, oracle, w)


@pytest.mark.parametrize("loss", ["logistic", "squared", "hinge", "squared_hinge", "sigmoid"])
@pytest.mark.parametrize("size", [1e-6, 15, 60, 1e3, 1e7])
def test_any_range_of_scores(loss, size):
    scores, y = make_scores(1, 150, 3)
    assert_matches(*pair(size * scores, y, loss), np.array([1.0, 0.3, 2.0]), 1e-10)


@pytest.mark.parametrize("loss", FORMULAS)
@pytest.mark.parametrize("outlier", [1e9, 1e30])
def test_an_outlier_on_the_right_side_leaves_the_rest_exact(loss, outlier):
    scores, y = make_scores(2, 80, 3)
    scores[1, 0] = outlier
    assert_matches(*pair(scores, y, loss), np.array([1.0, 0.3, 2.0]))


@pytest.mark.parametrize("loss", FORMULAS)
@pytest.mark.parametrize("layout", ["C", "F", "float32", "offset", "strided"])
def test_many_blocks(loss, layout, monkeypatch):
    monkeypatch.setattr(block, "BLOCK_ROWS", 37)
    scores, y = make_scores(3, 200, 4)
    order = np.argsort(y)  # most blocks then hold one class
    scores, y = scores[order], y[order]
    weight = np.random.default_rng(0).integers(0, 3, 200).astype(float)
    weight[37:74] = 0
    scores = {
        "C": scores,
        "F": np.asfortranarray(scores),
        "float32": scores.astype(np.float32),
        "offset": scores + 1e9,
        "strided": np.repeat(scores, 2, axis=1)[:, ::2],
    }[layout]
    problem, oracle = pair(scores, y, loss, sample_weight=weight)
    for w in ([1.0, 0.0, 2.0, 0.5], [90.0, 0.0, 20.0, 5.0]):
        assert_matches(problem, oracle, np.array(w))
    assert pickle.loads(pickle.dumps(problem)).objective(w) == problem.objective(w)


@pytest.mark.parametrize("loss", FORMULAS)
@pytest.mark.parametrize("sizes", [[4] * 40, [70] * 5, [3, 3, 1, 9, 60, 90, 200], [300]])
def test_strata(loss, sizes, monkeypatch):
    monkeypatch.setattr("elam_cvx.objective.batches._OWN_BLOCK_ROWS", 150)
    rng = np.random.default_rng(len(sizes))
    strata = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    scores, y = make_scores(4, len(strata), 3)
    scores += 1e4 * rng.normal(size=(len(sizes), 3))[strata]
    weight = rng.integers(0, 4, len(y)).astype(float)
    labels = np.array([f"site {k}" for k in strata])
    problem = PairwiseProblem(scores, y, loss=loss, sample_weight=weight, strata=labels)
    oracle = Oracle(scores, y, loss, weight, strata)
    oracle.scale = 1.0
    assert problem.n_pairs == len(oracle.shares)
    for w in ([1.0, 0.2, 3.0], [80.0, 0.0, 50.0]):
        assert_matches(problem, oracle, np.array(w))
        assert problem.auc(w) == pytest.approx(oracle.auc(w), abs=1e-13)


def test_auc_counts_a_tie_as_one_half():
    scores, y = make_scores(5, 90, 2)
    scores = np.round(scores * 4)
    assert PairwiseProblem(scores, y).auc([1, 2]) == pytest.approx(Oracle(scores, y).auc([1, 2]))
    assert PairwiseProblem(scores, y).auc([0, 0]) == 0.5


@pytest.mark.parametrize("loss", ["logistic", "exponential", "squared", "squared_hinge", "hinge"])
def test_many_repeated_rows_have_the_optimum_of_the_few(loss):
    """A problem of 4e9 pairs whose answer brute force can still give."""
    scores, y = make_scores(7, 120, 4)
    counts = np.random.default_rng(0).integers(1, 2_000 if loss != "hinge" else 300, 120)
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(120), counts))
    solution = PairwiseProblem(scores[rows], y[rows], loss=loss).solve()
    oracle = Oracle(scores, y, loss, counts)
    assert solution.status == "optimal"
    assert solution.certificate.lower_bound <= oracle.best(start=solution.weights)
    assert solution.objective == pytest.approx(oracle.value(solution.weights), abs=1e-13)


@pytest.mark.parametrize("loss", ["logistic", "exponential", "squared", "squared_hinge", "hinge"])
@pytest.mark.parametrize("weight", [None, 0.1])
@pytest.mark.parametrize("strata", [False, True])
def test_the_error_allowances_hold_on_long_runs_of_equal_rows(loss, weight, strata):
    """Equal terms round the same way each time, so their errors add up and do not cancel."""
    scores, y = make_scores(8, 6, 2, share=0.5)
    counts = np.full(6, 30_000)
    rows = np.repeat(np.arange(6), counts)
    problem = PairwiseProblem(
        scores[rows],
        y[rows],
        loss=loss,
        sample_weight=weight and np.full(len(rows), weight),
        strata=np.arange(len(rows)) % 100 if strata else None,
    )
    oracle = Oracle(scores, y, loss)
    for w in ([1.3, 0.7], [4.1, 0.0]) + (([4096.0, 0.0],) if loss == "logistic" else ()):
        point = problem._at(w)
        assert abs(point.value - oracle.value(w)) <= point.value_error
        assert np.all(np.abs(point.gradient - oracle.gradient(w)) <= point.gradient_error)
