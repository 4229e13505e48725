"""One run, one start, and SciPy as a rival."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.solvers.solving_chain import SolvingChain
from scipy.special import expit

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Lasso, MaxShare, Ridge
from elam_cvx.solve import policy
from elam_cvx.solve.job import Ending
from elam_cvx.studies import compare_solvers
from elam_cvx.studies.solver_study import LBFGSB, Instance, make_instance
from elam_cvx.studies.solver_study.judge import Judge
from elam_cvx.studies.solver_study.rescaled import on_scale
from elam_cvx.studies.solver_study.trial import Trial
from tests.campaign.cases import CONIC
from tests.support.oracle import listed_optimum
from tests.support.samples import make_scores

pytestmark = pytest.mark.filterwarnings("ignore:Solver .* with a gap", "ignore:The weights")

X, Y = make_scores(0, 30, 4)


def timed_run(instance, solver):
    """What a run's own process times."""
    return Trial(instance, solver, None, None, 0, 1e-8, 60.0, 200_000)._run(solver)


def test_a_conic_solver_runs_once_and_sees_no_bound_that_was_not_stated(monkeypatch):
    limits, solve = [], SolvingChain.solve_via_data

    def noting(chain, problem, data, warm_start, verbose, options):
        limits.append(np.abs(data["b"]).max())
        return solve(
            chain, problem, data, warm_start, verbose, options | {"max_iter": 3}
        )  # too few

    monkeypatch.setattr(SolvingChain, "solve_via_data", noting)
    instance = Instance(X, Y, bounds=(None, None), penalty=Ridge(0.01))
    instance.problem().solve("clarabel")
    assert len(limits) > 2
    limits.clear()
    record = timed_run(instance, "clarabel")
    assert len(limits) == 1
    assert limits[0] < 10
    assert record["n_iter"] == 3


@pytest.mark.parametrize("solver", CONIC)
@pytest.mark.parametrize("bounds", [(None, None), (0, None), ([-1, 0, 0, -np.inf], 0.5)])
def test_the_single_run_solves_the_stated_problem(solver, bounds):
    problem = PairwiseProblem(X, Y, loss="squared", bounds=bounds, penalty=Ridge(0.01))
    assert problem.solve(solver, retry=False).status == "optimal"


def test_our_own_solver_gets_no_second_run(monkeypatch):
    runs, solve = [], policy.OURS["first-order"]

    def stalling(job):
        runs.append(job)
        return replace(solve(replace(job, max_iter=10)), ending=Ending.STALLED)

    monkeypatch.setitem(policy.OURS, "first-order", stalling)
    instance = Instance(X, Y, bounds=(None, None))
    instance.problem().solve("first-order")
    assert len(runs) == 2
    timed_run(instance, "first-order")
    assert len(runs) == 3


@pytest.mark.parametrize("solver", ["auto", "newton", "first-order", "cutting-plane", LBFGSB()])
def test_every_solver_starts_at_the_same_point(solver):
    # On so many rows Newton's method would start from a sample's optimum.
    instance = make_instance(60_000 if solver == "newton" else 100, 3, bounds=([0.5, 0, -1], 9))
    assert timed_run(instance, solver)["trace"][0]["weights"] == [0.5, 0, 0]


@pytest.mark.parametrize(
    ("options", "in_cvxpy"),
    [
        ({}, {}),
        ({"C": 1.0}, {"constraints": lambda w: [w <= 1]}),
        ({"penalty": Lasso(0.01)}, {"penalty": lambda w: 0.01 * cp.norm1(w)}),
        ({"penalty": Ridge(0.01)}, {"penalty": lambda w: 0.01 * cp.sum_squares(w)}),
    ],
)
def test_scipy_reaches_the_optimum(options, in_cvxpy):
    solution = PairwiseProblem(X, Y, **options).solve(LBFGSB())
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(listed_optimum(X, Y, **in_cvxpy), abs=1e-7)
    assert solution.trace[0].passes == 1


def test_scipy_keeps_to_a_budget():
    solution = PairwiseProblem(X, Y).solve(LBFGSB(), max_passes=3)
    assert (solution.status, solution.trace[-1].passes) == ("limit", 3)


@pytest.mark.slow
def test_a_study_knows_scipy_by_name():
    instances = [Instance(X, Y, name="box"), Instance(X, Y, name="cap", constraints=MaxShare(0.3))]
    table = compare_solvers(instances, ["L-BFGS-B"])
    assert table["status"].tolist() == ["optimal", "refused"]
    assert "no constraints" in table["reason"][1]


def test_a_family_and_its_problem_are_recorded():
    def traits(instance):
        described = Judge(instance, 1e-8).describe()
        return described["family"], described["problem_digest"]

    assert traits(make_instance(20, 2)) == traits(make_instance(40, 3, random_state=1))
    assert traits(make_instance(20, 2)) != traits(make_instance(20, 2, penalty=Ridge(0.1)))
    assert [traits(Instance(X, Y, family=name))[0] for name in (None, "mine")] == [None, "mine"]


def test_the_test_rows_go_on_the_training_rows_scale():
    scaled = on_scale(Instance(X, Y, test_scores=X[:9], y_test=Y[:9]), "logit")
    np.testing.assert_allclose(scaled.test_scores, scaled.scores[:9])
    np.testing.assert_allclose(expit(scaled.scores), X, atol=1e-2)
