"""Every solver reaches the optimum, and no gap is ever too small."""

import os
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from elam_cvx import PairwiseProblem
from elam_cvx.errors import BlendWarning, TooLargeError
from elam_cvx.solve.methods import newton
from tests.support.oracle import CONVEX, SMOOTH, Oracle, assert_honest
from tests.support.samples import make_scores

# Found by brute force over all pairs, for C = 10: logistic, exponential, squared.
KNOWN = {
    "credit": (0.16303155185, 0.33267926294, 0.22863246207),
    "mammographic": (0.22793801239, 0.43307435034, 0.31709359661),
    "spambase": (0.07365057333, 0.17322331088, 0.13284896285),
}
CONIC = [name for name in ("clarabel", "ecos") if name.upper() in cp.installed_solvers()]


@pytest.mark.parametrize("solver", ["newton", "first-order"])
@pytest.mark.parametrize("name", KNOWN)
def test_known_optima(name, solver):
    folder = os.environ.get("ELAM_CVX_SCORES")
    if not folder:
        pytest.skip("ELAM_CVX_SCORES does not name a folder of reference score matrices")
    data = np.load(Path(folder) / f"{name}.npz")
    for loss, optimum in zip(("logistic", "exponential", "squared"), KNOWN[name], strict=True):
        solution = PairwiseProblem(data["scores"], data["y"], loss=loss).solve(solver)
        assert (solution.status, solution.solver) == ("optimal", solver)
        assert solution.objective == pytest.approx(optimum, abs=1e-8)
        assert solution.certificate.lower_bound <= optimum + 5e-12


@pytest.mark.parametrize("loss", CONVEX)
@pytest.mark.parametrize("solver", ["auto", "first-order", "cutting-plane", *CONIC])
def test_solvers_agree_with_the_oracle(loss, solver):
    scores, y = make_scores(0, 50, 5)
    weight = np.random.default_rng(0).uniform(0.5, 2, 50)
    problem = PairwiseProblem(scores, y, loss=loss, sample_weight=weight)
    if (loss, solver) == ("hinge", "first-order"):
        with pytest.raises(ValueError, match="kink"):
            problem.solve(solver)
        return
    solution = problem.solve(solver.upper(), tol=1e-7)
    oracle = Oracle(scores, y, loss, weight)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(oracle.conic()[0], abs=2e-7)
    assert_honest(solution, oracle)


@pytest.mark.parametrize("loss", CONVEX)
def test_the_cvxpy_statement_has_the_objective_as_its_value(loss):
    scores, y = make_scores(1, 40, 3)
    problem = PairwiseProblem(scores, y, loss=loss, strata=np.arange(40) % 2)
    statement, w = problem.to_cvxpy()
    statement.solve(cp.CLARABEL)
    assert statement.value == pytest.approx(problem.objective(w.value), abs=1e-7)
    assert statement.value == pytest.approx(problem.solve().objective, abs=1e-7)
    assert (cp.logistic in statement.atoms()) == (loss == "logistic")


def awkward(seed):
    """A random problem with some of the things that go wrong in real score matrices."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(4, 60), rng.integers(1, 9)
    scores, y = make_scores(seed, n, m, share=rng.uniform(0.05, 0.9))
    for kind in rng.choice(8, 2, replace=False):
        column = rng.integers(m)
        if kind == 0:
            scores = np.round(scores, 1)
        elif kind == 1:
            scores[:, column] = scores[:, 0] + rng.choice([0, 1e-7]) * rng.normal(size=n)
        elif kind == 2:
            scores[:, column] = 0.3
        elif kind == 3:
            scores *= 10.0 ** rng.integers(-4, 4, m)
        elif kind == 4:
            scores[:, column] += y
        elif kind == 5:
            scores[rng.integers(n), column] = rng.choice([-1e4, 1e4])
        elif kind == 6:
            scores += 1e6
    weight = rng.exponential(size=n) if rng.random() < 0.3 else None
    return scores, y, weight, rng.choice([0.5, 10.0, 10.0, 1e3])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(60))
def test_no_gap_is_too_small(seed):
    scores, y, weight, C = awkward(seed)
    loss = CONVEX[seed % 5]
    problem = PairwiseProblem(scores, y, loss=loss, C=C, sample_weight=weight)
    oracle = Oracle(scores, y, loss, weight)
    solution = problem.solve()
    assert_honest(solution, oracle, C)
    assert solution.gap <= 1e-8 * max(1.0, np.ptp(scores) / 1e3)
    for solver in ["cutting-plane"] if loss == "hinge" else ["newton", "first-order"]:
        early = problem.solve(solver, max_iter=1 + seed % 3)
        assert early.certificate.lower_bound <= oracle.value(solution.weights)
        assert oracle.value(early.weights) - oracle.value(solution.weights) <= early.gap


@pytest.mark.parametrize("solver", ["auto", "newton", "first-order", "cutting-plane", *CONIC])
def test_max_iter_gives_feasible_weights_and_their_gap(solver):
    scores, y = make_scores(2, 60, 6)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        solution = PairwiseProblem(scores, y).solve(solver, max_iter=2)
    assert (solution.status, solution.n_iter, len(solution.attempts)) == ("limit", 2, 1)
    assert 1e-8 < solution.gap < np.inf
    assert_honest(solution, Oracle(scores, y))


@pytest.mark.parametrize("solver", ["auto", "first-order", "cutting-plane", "clarabel"])
def test_a_time_limit_that_runs_out(solver):
    scores, y = make_scores(2, 150, 6)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        solution = PairwiseProblem(scores, y).solve(solver, time_limit=1e-9)
    assert solution.status == "limit"
    assert_honest(solution, Oracle(scores, y))


def test_a_conic_solver_refuses_too_many_pairs_until_the_limit_is_raised():
    scores, _ = make_scores(3, 10_000, 2)
    with pytest.raises(TooLargeError, match=r"25,000,000.*'auto'.*subsample.*max_pairs"):
        PairwiseProblem(scores, np.arange(10_000) % 2).solve("clarabel")
    small = PairwiseProblem(*make_scores(3, 30, 2))
    with pytest.raises(TooLargeError):
        small.solve("clarabel", max_pairs=10)
    assert small.solve("clarabel", max_pairs=1_000).status == "optimal"


def test_only_auto_falls_back_when_there_are_too_many_models(monkeypatch):
    monkeypatch.setattr(newton, "MAX_MODELLED_COLUMNS", 2)
    problem = PairwiseProblem(*make_scores(4, 80, 6), constraints=lambda w: [w[0] <= w[1]])
    solution = problem.solve()
    assert [attempt.solver for attempt in solution.attempts] == ["newton", "first-order"]
    assert (solution.solver, solution.status) == ("first-order", "optimal")
    with pytest.raises(TooLargeError, match="first-order"):
        problem.solve("newton")


def test_only_auto_falls_back_when_newton_stalls(monkeypatch):
    monkeypatch.setattr(newton, "_line_search", lambda *args: None)
    scores, y = make_scores(4, 80, 6)
    solution = PairwiseProblem(scores, y).solve()
    assert "progress" in solution.attempts[0].reason
    assert solution.status == "optimal"
    assert_honest(solution, Oracle(scores, y))
    with pytest.warns(ConvergenceWarning), pytest.warns(BlendWarning):
        assert PairwiseProblem(scores, y).solve("newton").status == "inaccurate"


def test_auto_lets_an_interrupt_through(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(newton, "_line_search", interrupt)
    with pytest.raises(KeyboardInterrupt):
        PairwiseProblem(*make_scores(4)).solve()


@pytest.mark.parametrize("loss", SMOOTH)
def test_a_wild_start_does_no_harm(loss):
    scores, y = make_scores(5, 70, 4)
    problem = PairwiseProblem(1e3 * scores, y, loss=loss)
    solution = problem.solve(initial_weights=[10, -3, 50, 2])
    assert solution.status == "optimal"
    assert_honest(solution, Oracle(1e3 * scores, y, loss))


def test_the_trace_has_a_row_for_each_iterate():
    scores, y = make_scores(6)
    solution = PairwiseProblem(scores, y).solve()
    trace = pd.DataFrame(solution.trace)
    assert len(trace) == solution.n_iter + 1
    assert trace["seconds"].is_monotonic_increasing
    true = [float(Oracle(scores, y).value(w)) for w in trace["weights"]]
    np.testing.assert_allclose(trace["objective"], true, atol=1e-13)


def test_thousands_of_models():
    scores, y = make_scores(7, 60, 2_500)
    scores = 0.001 * scores + np.random.default_rng(0).random((60, 1)) + 0.3 * y[:, None]
    solution = PairwiseProblem(scores, y, C=1.0).solve()
    gradient = Oracle(scores, y).gradient(solution.weights)
    assert solution.status == "optimal"
    assert 0 < np.count_nonzero(solution.weights) < 2_500
    assert gradient @ solution.weights - np.minimum(gradient, 0).sum() <= 1e-8
