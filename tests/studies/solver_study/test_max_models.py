"""The solver study under ``max_models``, against a search through every subset."""

from dataclasses import replace
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cvxpy.reductions.solvers.solving_chain import SolvingChain

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Lasso, MinShare, Ridge, Total
from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.solve import best_subset, policy
from elam_cvx.studies import compare_solvers
from elam_cvx.studies.solver_study import LBFGSB, Instance
from elam_cvx.studies.solver_study.judge import Judge
from elam_cvx.studies.solver_study.study import _default_solvers
from elam_cvx.studies.solver_study.trial import Trial
from tests.support.oracle import Oracle, listed_optimum
from tests.support.samples import make_scores

pytestmark = pytest.mark.filterwarnings("ignore:Solver .* with a gap")

X, Y = make_scores(1, 30, 5)
LIMITED = Instance(X, Y, max_models=2)
PAIRS = [list(pair) for pair in combinations(range(5), 2)]
OPTIMUM = float(min(Oracle(X[:, pair], Y).best() for pair in PAIRS))


def timed_run(instance, solver, max_passes=None):
    return Trial(instance, solver, None, None, 0, 1e-8, 60.0, 200_000, max_passes)._run(solver)


class Calling:
    def __init__(self, solve):
        self.solve = solve


def projected(w, step, **options):
    """What a user's solver gets from ``task.project``."""
    found = []

    def solve(task):
        found.append(task.project(w, step))
        return found[0]

    PairwiseProblem(X, Y, max_models=2, **options).solve(Calling(solve), retry=False)
    return found[0]


@pytest.mark.parametrize("solver", ["auto", "newton", "first-order", "cutting-plane", "clarabel"])
def test_a_named_solver_reaches_the_best_subset_through_feasible_iterates(solver):
    record = timed_run(LIMITED, solver)
    *iterates, result = Judge(LIMITED, 1e-8).rows(record, iterates=True)
    assert Oracle(X, Y).best() < OPTIMUM - 1e-3
    assert (result["status"], result["solved"], result["max_models"]) == ("optimal", True, 2)
    assert result["lower_bound"] <= OPTIMUM == pytest.approx(result["optimum"], abs=1e-10)
    for row in iterates:
        assert np.count_nonzero(row["weights"]) <= 2
        assert row["gap"] == pytest.approx(Oracle(X, Y).value(row["weights"]) - OPTIMUM, abs=1e-9)
    # The counts are those of the whole search, and not of the part that found the answer.
    assert iterates[-1]["seconds"] == pytest.approx(result["seconds"], abs=1e-12)
    assert iterates[-2]["iteration"] < result["iteration"] == result["n_iter"]


def test_each_subproblem_is_solved_once_from_the_common_start(monkeypatch):
    jobs, solve = [], policy.OURS["newton"]
    monkeypatch.setitem(policy.OURS, "newton", lambda job: jobs.append(job) or solve(job))
    record = timed_run(LIMITED, "newton")
    subsets = [tuple(job.region.box.free) for job in jobs]
    assert len(set(subsets)) == len(subsets) > 3
    assert (subsets[0], jobs[0].start.tolist()) == ((0, 1, 2, 3, 4), [0] * 5)
    assert not any(job.retry for job in jobs)
    assert record["passes"] == jobs[0].work.passes


def test_a_conic_solver_runs_once_on_each_subproblem_and_is_timed_on_all(monkeypatch):
    runs, outcomes = [], []
    solve, run = SolvingChain.solve_via_data, best_subset._Search._run

    def noting(search, job):
        outcomes.append(run(search, job))
        return outcomes[-1]

    monkeypatch.setattr(SolvingChain, "solve_via_data", lambda *a: runs.append(a) or solve(*a))
    monkeypatch.setattr(best_subset._Search, "_run", noting)
    record = timed_run(LIMITED, "clarabel")
    assert len(runs) == len(outcomes) > 3
    assert record["modelling_seconds"] == pytest.approx(sum(o.modelling_seconds for o in outcomes))


def test_a_subset_that_breaks_the_constraints_leaves_no_gap():
    record = timed_run(replace(LIMITED, constraints=[MinShare(0.4, [0]), Total(4)]), "clarabel")
    stated = {"constraints": lambda w: [w[0] >= 1.6, w.sum() == 4]}
    best = min(listed_optimum(X[:, pair], Y, **stated) for pair in PAIRS if 0 in pair)
    assert record["status"] == "optimal"
    assert Oracle(X, Y).value(record["weights"]) == pytest.approx(best, abs=1e-7)


def test_a_budget_of_passes_stops_the_search():
    whole, short = timed_run(LIMITED, "newton"), timed_run(LIMITED, "newton", max_passes=20)
    assert (short["status"], np.count_nonzero(short["weights"]) <= 2) == ("limit", True)
    assert "max_passes" in short["reason"]
    assert 20 <= short["passes"] <= 24 < whole["passes"]


def test_weights_with_too_many_models_are_infeasible_though_their_objective_is_less():
    relaxed = PairwiseProblem(X, Y).solve().weights
    trace = pd.DataFrame([relaxed], columns=["w1", "w2", "w3", "w4", "w5"])
    trace = trace.assign(solver="mine", seed=0, seconds=1.0)
    for rescale in (False, True):
        (row,) = compare_solvers(LIMITED, [], traces=trace, rescale_traces=rescale).itertuples()
        assert (row.feasible, row.solved, row.gap) == (False, False, np.inf)
        assert row.objective < row.optimum


def test_an_own_solver_runs_once_and_is_told_the_limit():
    tasks = []

    def exhaustive(task):
        tasks.append(task)
        task.record(np.ones(5))
        candidates = []
        for chosen in combinations(range(task.n_models), task.max_models):
            candidates.append(w := np.zeros(task.n_models))
            w[list(chosen)] = Oracle(X[:, chosen], Y).descend(np.zeros(len(chosen)), task.C)
        return min(candidates, key=task.value)

    solution = LIMITED.problem().solve(Calling(exhaustive), retry=False)
    ((limit, plain, constrained),) = [(t.max_models, t.plain, t.constrained) for t in tasks]
    assert (limit, plain, constrained) == (2, False, True)
    assert (solution.status, solution.trace[0].objective) == ("optimal", np.inf)
    assert solution.objective == pytest.approx(OPTIMUM, abs=1e-9)
    with pytest.raises(SolverError, match="5 models, but max_models=2"):
        timed_run(LIMITED, Calling(lambda task: np.ones(5)))


def test_outside_a_study_an_own_solver_gets_the_subproblems():
    solution = LIMITED.problem().solve(LBFGSB(), tol=1e-6)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(OPTIMUM, abs=1e-6)


@pytest.mark.parametrize("step", [0.0, 2.0])
@pytest.mark.parametrize("least", [0.0, 0.1])
def test_the_proximal_point_is_the_best_over_all_subsets(step, least):
    w = np.array([-9.0, 5.0, 2.5, -2.0, 0.0])
    lower, upper = np.array([-0.2, -3, -3, -3, least]), np.array([3, 0.7, 3, 3, 3])

    def best(pair):
        u, others = cp.Variable(5), np.setdiff1d(range(5), pair)
        cost = cp.sum_squares(u - w) / 2 + step * (0.1 * cp.sum_squares(u) + 0.3 * cp.norm1(u))
        problem = cp.Problem(cp.Minimize(cost), [u >= lower, u <= upper, u[others] == 0])
        return problem.solve(cp.CLARABEL), u.value

    found = projected(w, step, bounds=(lower, upper), penalty=[Ridge(0.1), Lasso(0.3)])
    np.testing.assert_allclose(found, min(map(best, PAIRS), key=lambda b: b[0])[1], atol=1e-6)


def test_a_projection_under_constraints_keeps_the_largest_weights():
    w = np.array([3.0, 1.0, 2.0, 0.5, 0.5])
    np.testing.assert_allclose(projected(w, 0, constraints=Total(7)), [4, 0, 3, 0, 0], atol=1e-6)
    with pytest.raises(InfeasibleError, match="2 largest weights"):
        projected(w, 0, constraints=[Total(7), MinShare(0.01, [4])])


@pytest.mark.slow
def test_scipy_refuses_the_limit_and_is_no_default():
    table = compare_solvers(LIMITED, ["newton", "l-bfgs-b"])
    assert table["status"].tolist() == ["optimal", "refused"]
    assert "no max_models" in table["reason"][1]
    assert "l-bfgs-b" not in _default_solvers([LIMITED])
