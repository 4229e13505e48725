"""Problems that are badly scaled, only just feasible, or short of time."""

import os
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import MaxShare, Ridge, Total
from elam_cvx.errors import BlendWarning, InfeasibleError, SolverError
from elam_cvx.feasible import cone_step
from elam_cvx.losses import Loss
from elam_cvx.problem import task as tasks
from elam_cvx.solve import best_subset
from elam_cvx.solve.exact_auc import mip
from elam_cvx.solve.methods import conic
from tests.support.oracle import Oracle
from tests.support.samples import make_scores

X, Y = make_scores(0, 60, 4)


@pytest.mark.parametrize("unit", [1e3, 1e6])
@pytest.mark.parametrize("loss", ["logistic", "squared", "squared_hinge", "exponential", "hinge"])
def test_a_total_with_one_column_in_large_units(loss, unit):
    solution = PairwiseProblem(X * [1, 1, 1, unit], Y, loss=loss, constraints=Total(5)).solve()
    true = Oracle(X, Y, loss).conic(1e3, lambda v: [cp.sum(v[:3]) + v[3] / unit == 5])[0]
    assert (solution.status, solution.n_iter < 80) == ("optimal", True)
    assert solution.objective == pytest.approx(true, abs=1e-7)


@pytest.mark.parametrize("solver", ["auto", "first-order", "cutting-plane", "clarabel"])
@pytest.mark.parametrize("C", [1e7, 1e9, 1e15])
def test_a_share_cap_under_a_huge_bound(C, solver):
    solution = PairwiseProblem(X, Y, C=C, constraints=MaxShare(0.3)).solve(solver)
    true = Oracle(X, Y).conic(100, lambda w: [w <= 0.3 * cp.sum(w)])[0]
    assert (solution.status, solution.n_iter < 150) == ("optimal", True)
    assert solution.objective == pytest.approx(true, abs=1e-7)


@pytest.mark.parametrize(("loss", "C"), [("logistic", 10), ("squared", 1e6)])
def test_raw_spambase_features(loss, C):
    if not (folder := os.environ.get("ELAM_CVX_DATA")):
        pytest.skip("ELAM_CVX_DATA does not name a folder with the UCI files")
    table = np.loadtxt(Path(folder, "spambase.data"), delimiter=",")
    features, y = np.c_[table[:, :-1], -table[:, :-1]], table[:, -1]
    solution = PairwiseProblem(features, y, loss=loss, C=C, penalty=Ridge(1e-4)).solve("newton")
    assert (solution.status, solution.n_iter < 30) == ("optimal", True)
    if loss == "squared":  # in closed form; the ridge puts each signed weight on one of its twins
        ones, zeros = table[y == 1, :-1], table[y == 0, :-1]
        lead = ones.mean(axis=0) - zeros.mean(axis=0)
        square = np.cov(ones.T, bias=True) + np.cov(zeros.T, bias=True) + np.outer(lead, lead)
        true = 1 - lead @ np.linalg.solve(square + 1e-4 * np.eye(57), lead)
        assert solution.objective == pytest.approx(true, abs=1e-8)


@pytest.mark.parametrize("solver", ["auto", "first-order", "cutting-plane", "clarabel"])
@pytest.mark.parametrize("far", [1e10, 1e25, np.inf])
def test_caps_that_never_bind(far, solver):
    def caps(w):
        return [w <= np.array([0.3, far, far, far]), -w[1] >= -far]

    problem = PairwiseProblem(X, Y, constraints=caps)
    solution = problem.solve(solver)
    true, _, (dual,) = Oracle(X, Y).conic(constraints=lambda w: [w[0] <= 0.3])
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(true, abs=1e-7)
    np.testing.assert_allclose(solution.duals[0], [dual, 0, 0, 0], atol=1e-5)
    assert not problem.certify([0.31, 1, 1, 1]).feasible
    assert PairwiseProblem(X[:14], Y[:14], constraints=caps, max_models=3).maximize_auc().optimal


@pytest.mark.parametrize(
    ("constraints", "error"),
    [
        (lambda w: [w[0] >= np.inf], InfeasibleError),
        (lambda w: [w[0] <= np.nan], ValueError),
        ([Total(4), lambda w: [cp.norm(w) <= 2 - 1e-6]], InfeasibleError),
        ([Total(4), lambda w: [cp.sum_squares(w) <= 4 - 1e-6]], InfeasibleError),
        (lambda w: [w <= 0], InfeasibleError),
    ],
)
def test_constraints_that_nothing_meets(constraints, error):
    with pytest.raises(error):
        PairwiseProblem(X, Y, constraints=constraints)


def test_a_feasible_set_far_from_zero_is_not_taken_for_empty():
    solution = PairwiseProblem(X, Y, C=1e9, constraints=lambda w: [w[0] >= 1e5]).solve(tol=1e-3)
    assert solution.status == "optimal"
    assert solution.weights[0] == pytest.approx(1e5)


def test_only_zero_with_so_few_models():
    problem = PairwiseProblem(
        X, Y, max_models=2, constraints=lambda w: [cp.norm(w) <= 0.6 * w.sum()]
    )
    with pytest.raises(InfeasibleError, match="max_models=2"):
        problem.solve()
    with pytest.warns(BlendWarning, match="Every weight is 0"):
        assert PairwiseProblem(-X, Y, max_models=2, constraints=MaxShare(0.6)).solve().gap <= 1e-8


def own_variables(w):
    u = cp.Variable(4)
    return [u >= w - 0.8, u >= 0.8 - w, cp.sum(u) <= 1.5]


@pytest.mark.parametrize("C", [10, 1e8])
@pytest.mark.parametrize(
    "model",
    [
        {"constraints": own_variables},
        {"constraints": lambda w: [cp.PowCone3D(w[1], w[2], w[0], 0.3)]},
        {"constraints": lambda w: [cp.inv_pos(w[3] - 2) <= 5]},
        {"constraints": Total(0.01)},
        {"penalty": lambda w: 0.1 * cp.inv_pos(2 - cp.sum(w))},
    ],
)
def test_the_best_multiple(model, C):
    problem = PairwiseProblem(X, Y, C=C, **model)
    w = problem.solve(tol=1e-9).weights
    judged = problem.certify(w / w.sum(), rescale=True)
    assert judged.gap <= 1e-8
    assert judged.weights.sum() == pytest.approx(w.sum(), rel=1e-3)


def test_a_loss_with_a_variable_of_its_own():
    t = cp.Variable()
    with pytest.raises(ValueError, match="d alone"):
        PairwiseProblem(X, Y, loss=lambda d: t + cp.pos(1 - d - t))


@pytest.mark.parametrize("options", [None, {"max_step_fraction": 1e-9}, {"tol_gap_rel": 1e-2}])
def test_auto_falls_back_from_clarabel(options, monkeypatch):
    def fail(job, name):
        raise SolverError("Clarabel failed.")

    if options is None:
        monkeypatch.setattr(conic, "solve", fail)
    problem = PairwiseProblem(X, Y, loss=lambda d: cp.logistic(-d))
    solution = problem.solve(solver_options=options and options | {"tol_feas": 1e-2})
    assert [attempt.solver for attempt in solution.attempts] == ["clarabel", "cutting-plane"]
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(Oracle(X, Y).best(), abs=1e-8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("constraints", [None, MaxShare(0.4)])
@pytest.mark.parametrize("seed", range(3))
def test_a_ramp_ends_local(seed, constraints):
    class Ramp(Loss):
        convex = smooth = False

        def value(self, d):
            return np.clip(1 - d, 0, 2)

        def derivative(self, d):
            return -1.0 * (np.abs(d) < 1)

    scores, y = make_scores(seed, 60, 4)
    problem = PairwiseProblem(scores, y, loss=Ramp(), constraints=constraints)
    solution = problem.solve()
    start = PairwiseProblem(scores, y, constraints=constraints).solve().weights
    assert (solution.status, solution.gap) == ("local", np.inf)
    assert solution.objective < problem.objective(start)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", [5, 123, 124])
def test_maximize_auc_with_outliers(seed):
    rng = np.random.default_rng(seed)
    n, m = int(rng.integers(10, 22)), int(rng.integers(2, 5))
    y = np.arange(n) % 2
    scores = (y[:, None] * 0.6 + rng.normal(size=(n, m))) * np.where(
        rng.random((n, m)) < 0.05, 1e7, 1
    )
    problem = PairwiseProblem(scores, y, constraints=lambda w: [cp.norm1(w - 1) <= 0.8])
    found = problem.maximize_auc(time_limit=2)
    tries = 1 + 0.8 * rng.dirichlet(np.ones(m), 2_000) * rng.choice([-1, 1], (2_000, m))
    assert np.abs(found.weights - 1).sum() <= 0.8 + 1e-7
    assert found.upper_bound >= max(found.auc, *map(Oracle(scores, y).auc, tries)) - 1e-12


@pytest.mark.parametrize("weighted", [False, True])
def test_the_sweep_stays_exact_on_millions_of_pairs(weighted):
    scores, y = make_scores(1, 4_000, 2, share=0.5)
    weight = np.random.default_rng(0).uniform(1, 2, len(y)) if weighted else None
    assert PairwiseProblem(scores, y, sample_weight=weight).maximize_auc().optimal


class Endless:
    def __init__(self, move):
        self.move = move

    def solve(self, task):
        w = task.start
        while not task.record(w):
            w = task.project(self.move(task, w))
        return w


@pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
def test_a_users_solver_with_no_budget_ends(monkeypatch):
    monkeypatch.setattr(tasks, "DEFAULT_RECORDS", 3_000)
    problem = PairwiseProblem(X, Y, loss="squared")
    descent = problem.solve(Endless(lambda task, w: w - task.gradient(w) / task.smoothness))
    assert (descent.status, descent.n_iter) == ("optimal", tasks.LOOK_EVERY)
    with pytest.warns(ConvergenceWarning, match="stopped making progress"):
        assert problem.solve(Endless(lambda task, w: w)).n_iter == tasks.LOOK_EVERY
    with pytest.warns(ConvergenceWarning, match="no budget.*max_iter"):
        hopping = problem.solve(Endless(lambda task, w: 1 - w))
    assert (hopping.status, hopping.n_iter) == ("limit", 3_000)


class Clock:
    """Stands in for time: each look at it takes a hundredth of a second."""

    def __init__(self, monkeypatch):
        from time import perf_counter

        self.now, self.looks = perf_counter() + 1e3, 0
        for module in ("solve.best_subset", "solve.job", "solve.ledger", "problem.core"):
            monkeypatch.setattr(f"elam_cvx.{module}.perf_counter", self)

    def __call__(self):
        self.looks += 1
        return self.now + self.looks / 100


@pytest.mark.parametrize("time_limit", [1, None])
def test_a_search_with_nothing_feasible_yet_keeps_to_its_budget(time_limit, monkeypatch):
    monkeypatch.setattr(best_subset, "DEFAULT_SOLVES", 5)
    limits = [Total(5), lambda w: [cp.norm(w) <= 2]]
    problem = PairwiseProblem(*make_scores(0, 60, 20), max_models=4, constraints=limits)
    clock = Clock(monkeypatch)
    with pytest.raises(SolverError, match="before it found a blend of at most max_models=4"):
        problem.solve(time_limit=time_limit)
    assert clock.looks < 150


def test_maximize_auc_gives_every_part_a_deadline(monkeypatch):
    deadlines, solve, run = [], best_subset.solve, mip.run_highs
    monkeypatch.setattr(
        best_subset, "solve", lambda job, *a: deadlines.append(job.deadline) or solve(job, *a)
    )
    monkeypatch.setattr(
        mip, "run_highs", lambda p, end, **k: deadlines.append(end) or run(p, end, **k)
    )
    PairwiseProblem(X[:20], Y[:20], loss="hinge", max_models=2).maximize_auc(time_limit=50)
    assert len(deadlines) >= 3
    assert np.ptp(deadlines) <= 25.1


def test_the_hinge_on_many_models_takes_small_steps(monkeypatch):
    sizes, scaled = [], cone_step.ScaledStep
    monkeypatch.setattr(
        cone_step,
        "ScaledStep",
        lambda p, box, *a: sizes.append(len(box.free)) or scaled(p, box, *a),
    )
    scores, y = make_scores(0, 60, 1_200)
    scores += 2 * np.random.default_rng(0).normal(size=(60, 1)) + y[:, None]
    solution = PairwiseProblem(scores, y, loss="hinge", C=0.5).solve("cutting-plane")
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(Oracle(scores, y, "hinge").value(solution.weights))
    assert 0 < np.count_nonzero(solution.weights) <= max(sizes) < 600


def test_the_hinge_under_a_constraint_on_more_models_than_newton_takes(monkeypatch):
    scores, y = make_scores(0, 40, 6)
    true = PairwiseProblem(scores, y, loss="hinge", constraints=Total(5)).solve()
    monkeypatch.setattr("elam_cvx.solve.methods.newton.MAX_MODELLED_COLUMNS", 5)
    wide = PairwiseProblem(scores, y, loss="hinge", constraints=Total(5)).solve()
    assert wide.objective == pytest.approx(true.objective, abs=1e-8)
