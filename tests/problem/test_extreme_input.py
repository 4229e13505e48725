"""Input at the edges of float64, the memory and the time limit gets a right answer or an error."""

import os
import signal
import threading
import tracemalloc
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import MaxShare, MinShare, NearShares, Total
from elam_cvx.errors import InfeasibleError, SolverError, TooLargeError
from elam_cvx.losses import PiecewiseQuadratic
from tests.support.commands import run

RNG = np.random.default_rng(0)
Y, STRATA = np.arange(60) % 2, np.arange(60) // 20
X = Y[:, None] * [1, -0.7, 0.3] + RNG.normal(size=(60, 3))
FREE = (None, None)


def differences(w, scores=X):
    s = scores @ w
    return s[Y == 1][:, None] - s[Y == 0]


@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge"])
@pytest.mark.parametrize("aggregate", ["worst", "macro"])
@pytest.mark.parametrize("factors", [[3e-163, 1, 1], [1e-300, 1e300, 1e-320]])
def test_a_factor_on_a_stratums_weights_changes_nothing(loss, aggregate, factors):
    options = {"loss": loss, "strata": STRATA, "aggregate": aggregate}
    solution = PairwiseProblem(X, Y, sample_weight=np.take(factors, STRATA), **options).solve()
    assert solution.status == "optimal"
    plain = PairwiseProblem(X, Y, **options).solve()
    assert solution.objective == pytest.approx(plain.objective, abs=2e-8)


@pytest.mark.parametrize("weight", [1e-163, 1e-310, 1e200])
def test_streamed_weights_of_any_size(weight):
    pd.DataFrame(X, columns=list("abc")).assign(y=Y, q=weight).to_parquet("a.parquet")
    solution = PairwiseProblem("a.parquet", "y", sample_weight="q", loss="squared").solve()
    assert solution.objective == pytest.approx(((1 - differences(solution.weights)) ** 2).mean())
    assert solution.objective == pytest.approx(
        PairwiseProblem(X, Y, loss="squared").solve().objective
    )


FAR, K, B = 1_037_496.3, 7.7, 30.7
FAR_KNOTS = {
    "beyond a hinge": (
        [1, B, FAR],
        [
            (1, -1, 0),
            (0, 0, 0),
            (K * B * B, -2 * K * B, K),
            (K * (B * B - FAR**2), 2 * K * (FAR - B), 0),
        ],
        lambda d: np.maximum(0, 1 - d),
    ),
    "alone": ([FAR], [(1, -2, 1), (1 - FAR**2, 2 * FAR - 2, 0)], lambda d: (1 - d) ** 2),
    "at the end of a reached piece": (
        [0, FAR],
        [(1, -2, 0), (1, -2, 1), (1 - FAR**2, 2 * FAR - 2, 0)],
        lambda d: 1 - 2 * d + np.maximum(d, 0) ** 2,
    ),
}


@pytest.mark.parametrize("kind", FAR_KNOTS)
def test_a_far_knot_leaves_the_near_pieces_as_they_were_given(kind):
    knots, table, formula = FAR_KNOTS[kind]
    loss, d = PiecewiseQuadratic(knots, table), np.linspace(-5, 5, 21)
    assert loss.value(d) == pytest.approx(formula(d), abs=1e-13)
    assert loss.expression(cp.Constant(d)).value == pytest.approx(formula(d), abs=1e-13)
    solution = PairwiseProblem(X, Y, loss=loss).solve()
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(
        formula(differences(solution.weights)).mean(), abs=1e-12
    )


def test_integers_that_a_float_would_round_are_refused():
    frame = pd.DataFrame({"a": np.round(1e4 * X[:, 0]).astype(int) + 17 * 10**17 + 1, "b": X[:, 1]})
    frame.assign(y=Y).to_parquet("t.parquet")
    frame.assign(y=Y).to_csv("t.csv", index=False)
    rows = [[int(a), b] for a, b in zip(frame["a"], frame["b"], strict=True)]
    for scores in (frame, frame[["a"]].to_numpy(), rows, sparse.csr_array(frame[["a"]].to_numpy())):
        with pytest.raises(ValueError, match="would round"):
            PairwiseProblem(scores, Y)
    with pytest.raises(ValueError, match="would round"):
        PairwiseProblem("t.parquet", "y")
    run("blend t.csv --target y --models a b").assert_refused("would round")


@pytest.mark.parametrize("change", [lambda t: t[10:], lambda t: t.assign(y=1 - t["y"])])
def test_a_dask_source_that_has_changed(change):
    dd, frame = pytest.importorskip("dask.dataframe"), pd.DataFrame({"a": X[:, 0], "y": Y})
    frame.to_csv("a.csv", index=False)
    problem = PairwiseProblem(dd.read_csv("a.csv", blocksize=None), "y")
    assert problem.solve().status == "optimal"
    change(frame).to_csv("a.csv", index=False)
    with pytest.raises(ValueError, match="have changed"):
        problem.solve()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("total", [1, 1e6])
def test_open_bounds_are_searched_as_far_as_a_constraint_asks(total):
    scores = 1e10 * (Y[:, None] * [3, 4] + RNG.random((60, 2)))
    solution = PairwiseProblem(scores, Y, bounds=(0, np.inf), constraints=Total(total)).solve()
    assert solution.weights.sum() == pytest.approx(total)
    assert solution.objective < 1e-8


@pytest.mark.parametrize(
    "rule",
    [
        lambda w: [cp.sum(w) >= 1, 2 * cp.sum(w) <= 0],
        lambda w: [cp.norm(w) <= 1, cp.sum(w) >= 2],
        lambda w: [cp.norm1(w) <= 1, w[0] - w[1] >= 1.5],
    ],
)
def test_a_contradiction_among_free_weights_is_proven(rule):
    with pytest.raises(InfeasibleError):
        PairwiseProblem(X, Y, bounds=FREE, constraints=rule)


@pytest.mark.parametrize(
    "terms",
    [
        {"penalty": lambda w: 0.01 * cp.norm(w)},
        {"penalty": lambda w: 0.01 * cp.norm1(w) + 0.01 * cp.norm(w[:2])},
        {"penalty": lambda w: 0.01 * cp.sum_squares(np.tri(3) @ w - 1)},
        {"penalty": lambda w: 0.01 * cp.normNuc(cp.reshape(cp.hstack([w, 0]), (2, 2), order="C"))},
        {"penalty": lambda w: 0.01 * cp.log_sum_exp(cp.hstack([w, -w]))},
        {"constraints": lambda w: [cp.norm(w) <= 1]},
        {"constraints": lambda w: [cp.norm1(w) <= 1]},
    ],
)
@pytest.mark.parametrize("bounds", [None, FREE])
def test_a_bound_on_auxiliary_variables_assumes_no_range(terms, bounds):
    problem = PairwiseProblem(X, Y, bounds=bounds, **terms)
    solution = problem.solve()
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(problem.to_cvxpy()[0].solve("CLARABEL"), abs=1e-6)


def test_wide_constraints_are_built_in_linear_memory_or_refused():
    scores = sparse.random_array((60, 20_000), density=1e-3, format="csr", random_state=0)
    tracemalloc.start()
    problem = PairwiseProblem(scores, Y, constraints=[MaxShare(0.1), MinShare(1e-6)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000 * problem.n_models
    for rule in (lambda w: [w <= 0.1 * cp.sum(w)], NearShares(np.ones(20_000), 0.1)):
        with pytest.raises(TooLargeError, match="entries"):
            PairwiseProblem(scores, Y, constraints=rule)


def test_absurd_hessians_and_subsamples_are_refused():
    wide = PairwiseProblem(sparse.csr_array((np.ones(60), (range(60), range(60))), (60, 10**6)), Y)
    with pytest.raises(TooLargeError, match="Hessian"):
        wide.hessian(np.zeros(10**6))
    with pytest.raises(TooLargeError, match="subsample"):
        PairwiseProblem(np.arange(1e6)[:, None], np.arange(10**6) % 2).subsample(10**11)


def test_a_panic_in_clarabel_is_a_solver_error(monkeypatch):
    class PanicException(BaseException):
        pass

    def panic(*_):
        raise PanicException("out of the cone")

    problem = PairwiseProblem(X, Y)
    monkeypatch.setattr("clarabel.DefaultSolver", panic)
    with pytest.raises(SolverError):
        problem.solve("clarabel")
    with pytest.raises(SolverError):
        PairwiseProblem(X, Y, constraints=lambda w: [cp.geo_mean(w, approx=False) >= 0.5])


@pytest.mark.filterwarnings("ignore")
def test_a_budget_that_runs_out_among_the_faces_is_a_limit():
    scores = 0.1 * Y[:, None] + RNG.normal(size=(60, 8))
    problem = PairwiseProblem(scores, Y, loss="hinge", bounds=FREE)
    passes = problem.solve().trace[-1].passes
    assert problem.solve(max_passes=passes / 2).status == "limit"


@pytest.mark.skipif(os.name == "nt", reason="it sends itself a signal")
def test_ctrl_c_stops_the_search_for_the_highest_auc(monkeypatch):
    """Nothing is timed: without a time limit, a search that ignored it would not end."""
    import highspy

    class Interrupted(highspy.Highs):
        def run(self):
            threading.Timer(0.2, signal.pthread_kill, [main, signal.SIGINT]).start()
            return super().run()

    y, main = np.arange(200) % 2, threading.get_ident()
    problem = PairwiseProblem(0.5 * y[:, None] + RNG.normal(size=(200, 4))[:, :4], y).subsample(
        2000
    )
    monkeypatch.setattr(highspy, "Highs", Interrupted)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with warnings.catch_warnings(), pytest.raises(KeyboardInterrupt):
        problem.maximize_auc(time_limit=None)
    signal.signal(signal.SIGINT, earlier)
