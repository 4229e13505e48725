"""The rivals solve the same problem, so that racing them means something."""

import numpy as np
import pandas as pd
import pytest

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Ridge
from solvers.a9a_race import gaps_after
from solvers.dense_lbfgs import DenseLBFGS
from solvers.direct_cvxpy import DirectCVXPY
from solvers.instances import generated
from solvers.pairwise_sgd import PairwiseSGD
from solvers.pairwise_svrg import PairwiseSVRG
from solvers.row_logistic import RowLogistic
from solvers.saddle_point import SOLAM, SPAM
from tests.support.oracle import Oracle
from tests.support.samples import signed_features

X, Y = generated(80, 4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("rival", "within"),
    [(DirectCVXPY(), 1e-7), (DenseLBFGS(), 1e-9), (PairwiseSGD(), 1e-4), (RowLogistic(), 0.1)],
)
def test_a_rival_nears_the_optimum(rival, within):
    solution = PairwiseProblem(X, Y).solve(rival)
    distance = solution.objective - float(Oracle(X, Y).best())
    assert solution.solver == rival.name
    assert -1e-14 <= distance <= within
    assert solution.gap == pytest.approx(distance, abs=1e-10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_sgd_follows_its_seed():
    problem, options = PairwiseProblem(X, Y), {"steps": 20}
    a, b, c = (
        problem.solve(PairwiseSGD(), solver_options=options, random_state=seed).weights
        for seed in (1, 1, 2)
    )
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("rival", "options", "within"),
    [(SOLAM(), {"step": 0.3}, 3e-4), (SPAM(), {"delay": 200}, 1e-4), (PairwiseSVRG(), {}, 1e-9)],
)
def test_a_stochastic_rival_nears_the_closed_form(rival, options, within):
    features, y = signed_features(0, 200)
    oracle = Oracle(features, y, "squared")
    d = oracle.differences.astype(float)
    best = np.linalg.solve(d.T @ d / len(d) + 0.3 * np.eye(4), d.mean(axis=0))
    problem = PairwiseProblem(features, y, loss="squared", bounds=(None, None), penalty=Ridge(0.3))
    solution = problem.solve(rival, max_passes=120, solver_options=options)
    assert -1e-14 <= solution.objective - oracle.value(best) - 0.3 * best @ best <= within
    assert 120 <= solution.trace[-1].passes <= 123


def test_the_races_table_takes_the_last_iterate_within_each_budget():
    rows = [("a", seed, True, n, (seed + 1) / n) for seed in range(3) for n in (1, 8, 11, 50, 51)]
    table = pd.DataFrame(
        [*rows, ("a", 0, False, 1, 9.0)], columns=["solver", "seed", "best", "passes", "gap"]
    )
    assert gaps_after(table).loc["a"].tolist() == ["2.0e+00", "2.5e-01", "4.0e-02"]
