"""`solve_path`, and the closed forms of a ridge and a lasso on a box."""

import cvxpy as cp
import numpy as np
import pytest

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Lasso, Ridge, Total
from elam_cvx.feasible import cone_step
from tests.support.oracle import assert_solves, conic_value, listed_optimum
from tests.support.samples import signed_features

X, y = signed_features(1)


@pytest.mark.filterwarnings("ignore:Every weight is 0")
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_path_of_penalties(loss):
    problem = PairwiseProblem(X, y, loss=loss, bounds=(None, None), penalty=Ridge(1.0))
    strengths, before = [2.0, 0.2, 0.05, 0.01], problem.objective(np.ones(4))
    path = problem.solve_path(penalty=[Lasso(s) for s in strengths])
    for s, solution in zip(strengths, path, strict=True):
        free = (-np.inf, np.inf)
        assert_solves(
            solution, listed_optimum(X, y, free, lambda w, s=s: s * cp.norm1(w), loss=loss)
        )
    assert not path[0].weights.any()
    assert problem.objective(np.ones(4)) == before


@pytest.mark.filterwarnings("ignore:Every weight is at")
def test_a_path_of_bounds_keeps_the_constraints():
    path = PairwiseProblem(X, y, constraints=Total(1)).solve_path(C=[0.9, 0.3, 0.5])
    for C, solution in zip([0.9, 0.3, 0.5], path, strict=True):
        optimum = listed_optimum(X, y, (0, C), constraints=lambda w: [cp.sum(w) == 1])
        assert_solves(solution, optimum)


def test_a_path_starts_each_solve_from_the_last():
    problem = PairwiseProblem(X, y, bounds=(-9, 9))
    first, second = problem.solve_path(penalty=[Ridge(0.01), Ridge(0.011)])
    np.testing.assert_array_equal(second.trace[0].weights, first.weights)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({}, "not both"), ({"C": [1], "penalty": [None]}, "not both"), ({"C": []}, "empty"),
     ({"C": [1, -1]}, "C must be"), ({"penalty": [0.1]}, "must be a function")],
)  # fmt: skip
def test_bad_paths(arguments, words):
    with pytest.raises(ValueError, match=words):
        PairwiseProblem(X, y).solve_path(**arguments)


@pytest.mark.parametrize("bounds", [(0, 10), (-1, 2), (0.5, 3), (-4, -1)])
def test_a_ridge_and_a_lasso_need_no_conic_solve(bounds, monkeypatch):
    start, u = np.array([-3, -0.1, 0.4, 5]), cp.Variable(4)
    penalty = 0.3 * cp.sum_squares(u) + 0.5 * cp.norm1(u)
    box = [u >= bounds[0], u <= bounds[1]]
    conic_value(cp.Problem(cp.Minimize(cp.sum_squares(u - start) / 2 + 0.7 * penalty), box))
    monkeypatch.delattr(cone_step, "ScaledStep")

    class Probe:
        def solve(self, task):
            np.testing.assert_allclose(task.project(start, 0.7), u.value, atol=1e-5)
            w = task.start
            while not task.record(w):
                w = task.project(w - task.gradient(w) / task.smoothness, 1 / task.smoothness)
            return w

    problem = PairwiseProblem(X, y, bounds=bounds, penalty=[Ridge(0.3), Lasso(0.5)])
    assert problem.solve(Probe(), max_iter=100).status == problem.solve().status == "optimal"
