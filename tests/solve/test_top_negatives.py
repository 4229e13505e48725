"""Partial AUC where many negatives tie at the cut, against Clarabel on listed pairs."""

import cvxpy as cp
import numpy as np
import pytest

from elam_cvx import PairwiseProblem, atoms
from elam_cvx.constraints import Ridge, Total
from elam_cvx.objective.negatives import Negatives
from tests.support.oracle import assert_solves, conic_value, listed_optimum, listed_risk

RNG = np.random.default_rng(0)
y = np.arange(50) % 2
X = RNG.normal(size=(50, 20)) + 0.4 * y[:, None]
WEIGHTED = {"sample_weight": RNG.exponential(size=50), "strata": np.arange(50) // 20}


@pytest.mark.parametrize("loss", ["squared_hinge", "logistic"])
@pytest.mark.parametrize("more", [{}, WEIGHTED, WEIGHTED | {"aggregate": "macro"}])
def test_few_steps_certify_it(loss, more):
    options = {"loss": loss, "max_fpr": 0.15, "bounds": (-10, 10)} | more
    solution = PairwiseProblem(X, y, penalty=Ridge(1e-3), **options).solve(max_iter=25)
    assert [attempt.solver for attempt in solution.attempts] == ["top-negatives"]
    optimum = listed_optimum(X, y, penalty=lambda w: 1e-3 * cp.sum_squares(w), **options)
    assert_solves(solution, optimum)


def test_under_a_constraint():
    options = {"loss": "squared_hinge", "max_fpr": 0.15}
    solution = PairwiseProblem(X, y, constraints=Total(1), **options).solve(max_iter=25)
    assert_solves(solution, listed_optimum(X, y, constraints=lambda w: [cp.sum(w) == 1], **options))


def test_a_sum_of_two_atoms():
    def problem(risk):
        w = cp.Variable(20)
        first = risk(X, y, w, loss="squared_hinge", max_fpr=0.1)
        second = risk(X[:30], y[:30], w, max_fpr=0.3)
        return cp.Problem(cp.Minimize(first + 3 * second + 1e-3 * cp.sum_squares(w)))

    result = atoms.solve(problem(atoms.pair_risk), max_iter=25)
    assert_solves(result, conic_value(problem(listed_risk)))


@pytest.mark.parametrize("size", [0.0, 1e-3, 1.0, 1e3])
def test_any_multipliers_give_a_plane_under_the_risk(size):
    risk = PairwiseProblem(X, y, max_fpr=0.3, **WEIGHTED).risk
    negatives, rng = Negatives(risk), np.random.default_rng(1)
    q = negatives.allowed(size * rng.normal(size=25))
    assert np.bincount(negatives.strata, q) == pytest.approx(1, abs=1e-15)
    assert ((q >= 0) & (q <= negatives.caps)).all()
    point = negatives.at(q, np.zeros(20))
    for u in rng.normal(size=(2, 20)) * 0.01:
        true = listed_risk(X, y, cp.Constant(u), max_fpr=0.3, **WEIGHTED)
        assert point.value + point.gradient @ u <= conic_value(cp.Problem(cp.Minimize(true)))
