"""Iterations, passes and drawn pairs."""

import pickle

import numpy as np
import pandas as pd
import pytest

from elam_cvx import PairwiseProblem
from elam_cvx.errors import SolverError
from elam_cvx.objective.risk import PairRisk
from elam_cvx.objective.sums.cells import CellSum
from elam_cvx.solution import Iterate
from tests.support.oracle import Oracle
from tests.support.samples import make_scores

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, y = make_scores(0, 100, 3)


class Solver:
    def __init__(self, solve):
        self.solve = solve


def test_an_iterate_is_a_record():
    row = PairwiseProblem(X, y).solve().trace[-1]
    copy, weights = pickle.loads(pickle.dumps(row)), row.weights
    assert row.iteration > 0
    assert (copy.seconds, copy.passes, copy.iteration) == (row.seconds, row.passes, row.iteration)
    assert list(pd.DataFrame([Iterate(0.0, weights, 1.0)])) == [
        "seconds", "weights", "objective", "iteration", "passes", "pairs_drawn",
    ]  # fmt: skip


@pytest.mark.parametrize("solver", ["newton", "first-order", "cutting-plane"])
def test_our_solvers_passes_are_their_evaluations(solver, monkeypatch):
    calls = []
    for kind, name in ((PairRisk, "at"), (CellSum, "curvatures")):
        method = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *a, m=method: calls.append(1) or m(*a))
    solution = PairwiseProblem(X, y).solve(solver, tol=1e-14, max_passes=9)
    assert 9 <= solution.trace[-1].passes == len(calls) <= 14
    assert solution.trace[-1].iteration == solution.n_iter
    assert (solution.status, "max_passes" in solution.message) == ("limit", True)


def test_the_task_counts_a_users_work():
    def solve(task):
        w = task.start + 1
        task.record(w)
        task.value(w), task.gradient(w)  # one pass
        task.record(w)
        task.hessian(w), task.gradient(w)  # two more
        task.record(w)
        batch = task.draw(10)
        batch.gradient(w), batch.value(w), batch.gradient(2 * w)
        task.batch_gradient(w, 5)
        task.record(w, iteration=40)
        return w

    trace = pd.DataFrame(PairwiseProblem(X, y).solve(Solver(solve)).trace)
    assert trace["iteration"].tolist() == [0, 1, 2, 40]
    assert trace["passes"].tolist() == [0, 1, 3, 3 + (20 + 20 + 10) / 100]
    assert trace["pairs_drawn"].tolist() == [0, 0, 0, 15]


def test_a_solver_that_reads_the_rows_reports_its_own_passes():
    def solve(task):
        task.classes()
        task.record(task.start)
        task.gradient(task.start)
        assert not task.record(task.start, passes=2.5)
        assert task.record(task.start, passes=4)
        return task.start

    trace = PairwiseProblem(X, y).solve(Solver(solve), max_passes=5).trace
    np.testing.assert_array_equal([row.passes for row in trace], [np.nan, 3.5, 5])


def test_max_passes_ends_a_solver_that_stands_still():
    def solve(task):
        while not task.record(task.start):
            task.gradient(task.start)
        return task.start

    assert PairwiseProblem(X, y).solve(Solver(solve), max_passes=7).trace[-1].passes == 7


def test_a_batch_is_the_same_pairs_at_every_point():
    rows = {"sample_weight": np.arange(100) % 4, "strata": np.arange(100) % 3}
    oracle, u, v = Oracle(X, y, **rows), np.array([1.0, 2, 3]), np.array([1.001, 2, 3])

    def solve(task):
        batch = task.draw(200_000)
        np.testing.assert_allclose(batch.gradient(u), oracle.gradient(u).astype(float), atol=1e-3)
        assert batch.value(u) == pytest.approx(oracle.value(u), abs=3e-3)
        change = (oracle.gradient(v) - oracle.gradient(u)).astype(float)
        np.testing.assert_allclose(batch.gradient(v) - batch.gradient(u), change, atol=1e-6)
        return u

    assert PairwiseProblem(X, y, **rows).solve(Solver(solve)).weights.tolist() == u.tolist()


def test_a_diverging_solver_leaves_its_iterates():
    def solve(task):
        task.record(np.ones(3))
        return np.full(3, np.nan)

    with pytest.raises(SolverError, match="finite") as raised:
        PairwiseProblem(X, y).solve(Solver(solve))
    assert [row.objective for row in raised.value.trace] == [
        pytest.approx(Oracle(X, y).value(np.ones(3)))
    ]


def test_zeros_from_a_users_solver_are_far_from_the_optimum():
    solution = PairwiseProblem(X, y).solve(Solver(lambda task: np.zeros(3)))
    assert solution.gap == pytest.approx(np.log(2) - Oracle(X, y).best())
    assert "chance" not in " ".join([solution.message, *solution.notes])


@pytest.mark.parametrize("solver", ["newton", "first-order"])
def test_no_iterations_give_the_start(solver):
    solution = PairwiseProblem(X, y).solve(solver, max_iter=0, initial_weights=[1, 2, 3])
    assert (solution.status, solution.n_iter, solution.weights.tolist()) == ("limit", 0, [1, 2, 3])
