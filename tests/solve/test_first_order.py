"""The accelerated method is a fair baseline: it starts where others do, and beats plain descent."""

import numpy as np
import pytest
from scipy import sparse

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Lasso, Ridge
from elam_cvx.studies.solver_study import make_instance

pytestmark = pytest.mark.filterwarnings("ignore:Solver .* reached max_passes")

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 1200)
# Counts, as of words. Their quartiles say little: many columns are 0 in most rows.
COUNTS = RNG.exponential(size=(1200, 30)) * (
    RNG.random((1200, 30)) < np.geomspace(0.01, 0.3, 30) * (1 + Y[:, None] * RNG.random(30))
)
STANDARD = (COUNTS - COUNTS.mean(axis=0)) / COUNTS.std(axis=0)
FREE = {"bounds": (None, None), "penalty": Ridge(1e-3)}
PROBLEMS = {
    "standardised": lambda: PairwiseProblem(STANDARD, Y, **FREE),
    "lasso": lambda: PairwiseProblem(STANDARD, Y, bounds=(None, None), penalty=Lasso(1e-2)),
    "sparse": lambda: PairwiseProblem(sparse.csr_array(COUNTS), Y, **FREE),
    "squared": lambda: PairwiseProblem(COUNTS, Y, loss="squared", **FREE),
    "similar models": make_instance(500, 50, collinearity=0.99).problem,
}


class Descent:
    def solve(self, task):
        w, step = task.start, 1 / task.smoothness
        while not task.record(w):
            w = task.project(w - step * task.gradient(w), step)
        return w


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("passes", [15, 40, 100])
def test_it_is_no_worse_than_plain_descent(name, passes):
    problem = PROBLEMS[name]()
    ours, plain = (
        problem.solve(solver, max_passes=passes, tol=1e-11) for solver in ("first-order", Descent())
    )
    assert not ours.trace[0].weights.any()
    assert not plain.trace[0].weights.any()
    assert ours.objective <= plain.objective + 1e-11
