"""A named conic solver gets the problem again where it fails or falls short."""

import cvxpy as cp
import pytest

from elam_cvx import PairwiseProblem
from elam_cvx.errors import SolverError
from elam_cvx.solve.methods import conic
from tests.campaign.cases import CONIC
from tests.support.oracle import assert_solves, listed_optimum
from tests.support.samples import make_scores

X, Y = make_scores(0, 24, 4)
CONES = {
    "linear": lambda w: [cp.sum(w) == 1, w[0] <= w[1]],
    "second-order": lambda w: [cp.norm(w - 1) <= 0.5],
    "exponential": lambda w: [cp.sum(cp.log(w)) >= 2],
    "power": lambda w: [cp.PowCone3D(w[0], w[1], w[2] + 2, 0.25)],
    "semidefinite": lambda w: [cp.bmat([[w[0], w[1] + 2], [w[1] + 2, w[2]]]) >> 0],
}


@pytest.fixture
def first_run_fails(monkeypatch):
    def fail(job, name):
        raise SolverError("The first run failed.")

    monkeypatch.setattr(conic, "solve", fail)


@pytest.mark.usefixtures("first_run_fails")
@pytest.mark.parametrize(
    ("solver", "cone"),
    [(solver, cone) for solver in CONIC for cone in CONES
     if solver != "ecos" or cone not in ("power", "semidefinite")],
)  # fmt: skip
def test_the_restated_problem_has_the_same_optimum(solver, cone):
    def penalty(w):
        return 0.01 * cp.sum_squares(w - cp.sum(w) / 3) + 0.02 * w[0]

    terms = {"loss": "squared_hinge", "penalty": penalty, "constraints": CONES[cone]}
    optimum = listed_optimum(X, Y, **terms)
    assert optimum > listed_optimum(X, Y, penalty=penalty, loss="squared_hinge") + 1e-4
    solution = PairwiseProblem(X, Y, **terms).solve(solver)
    assert_solves(solution, optimum)
    assert solution.attempts[0].reason == "The first run failed."
    assert {attempt.solver for attempt in solution.attempts} == {solver}
    assert solution.seconds == pytest.approx(sum(attempt.seconds for attempt in solution.attempts))


@pytest.mark.usefixtures("first_run_fails")
@pytest.mark.parametrize("given", [{"max_iter": 50}, {"solver_options": {"verbose": False}}])
def test_options_or_a_count_of_iterations_ask_for_one_run(given):
    with pytest.raises(SolverError, match="first run"):
        PairwiseProblem(X, Y).solve("clarabel", **given)


@pytest.mark.parametrize("solver", CONIC)
def test_a_first_run_that_succeeds_is_the_only_one(solver):
    solution = PairwiseProblem(X, Y, loss="squared").solve(solver)
    assert (solution.status, len(solution.attempts)) == ("optimal", 1)
