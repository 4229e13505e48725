"""Problems with pair risks, against the same problems on listed pairs."""

import warnings
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize
from scipy import sparse

from elam_cvx import PairwiseProblem
from elam_cvx.atoms import certify, expand, pair_risk, solve
from elam_cvx.errors import BlendWarning, ConvergenceWarning, InfeasibleError, TooLargeError
from tests.support.oracle import Oracle, assert_solves, conic_value, listed_risk
from tests.support.samples import make_scores, signed_features

X, y = signed_features(0, 36)
X2, y2 = signed_features(1, 30)
STRATA = np.arange(36) % 2


def ridge(risk, w):
    return cp.Minimize(risk(X, y, w) + 0.01 * cp.sum_squares(w)), []


def simplex(risk, w):
    return cp.Minimize(risk(sparse.csr_array(X), y, w)), [w >= 0, cp.sum(w) == 1]


def worst(risk, w):
    return cp.Minimize(cp.maximum(risk(X, y, w), 0.8 * risk(X2, y2, w))), [cp.norm(w) <= 2]


def capped(risk, w):
    return cp.Minimize(cp.norm1(w)), [risk(X, y, w) <= 0.68, risk(X2, y2, w) <= 0.69]


def two_tasks(risk, w):
    v = cp.Variable(4)
    tie = 0.1 * cp.norm(v) + 0.01 * cp.sum_squares(w)
    return cp.Minimize(risk(X, y, w + v) + 2 * risk(X2, y2, w - v) + tie), []


def affine(risk, w):
    return cp.Minimize(risk(X, y, np.tri(4, 2) @ w[:2] - 0.2) + cp.norm1(w[2:] - 1)), [
        cp.abs(w) <= 3
    ]


def maximised(risk, w):
    return cp.Maximize(0.02 * w[0] - risk(X, y, w)), [w <= 1, w >= -1]


def composed(risk, w):
    return cp.Minimize(cp.exp(risk(X, y, w)) + cp.square(cp.pos(risk(X2, y2, w)))), [cp.abs(w) <= 2]


def partial_auc(risk, w):
    return cp.Minimize(risk(X, y, w, max_fpr=0.6)), [cp.norm(w, "inf") <= 2]


def in_strata(risk, w):
    rows = {"strata": STRATA, "sample_weight": 1 + np.arange(36) % 3, "aggregate": "worst"}
    return cp.Minimize(risk(X, y, w, **rows) + 0.02 * cp.norm1(w)), []


STATEMENTS = [ridge, simplex, worst, capped, two_tasks, affine, maximised, composed, partial_auc,
              in_strata]  # fmt: skip


def stated(statement, risk, loss="logistic"):
    w = cp.Variable(4)
    return cp.Problem(*statement(partial(risk, loss=loss), w)), w


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
@pytest.mark.parametrize("statement", STATEMENTS)
def test_the_optimum_is_that_on_listed_pairs(statement, loss):
    optimum = conic_value(stated(statement, listed_risk, loss)[0])
    problem, _ = stated(statement, pair_risk, loss)
    result = solve(problem)
    assert_solves(result, optimum)
    assert result.upper_bound >= optimum - 2e-8
    assert (problem.status, problem.value) == ("optimal", pytest.approx(result.objective))
    assert max([0, *(np.max(c.violation()) for c in problem.constraints)]) <= 1e-7
    assert conic_value(expand(problem)) == pytest.approx(optimum, abs=1e-7)


@pytest.mark.parametrize("statement", [simplex, capped, worst, maximised])
def test_values_and_duals_are_cvxpys(statement):
    (theirs, their_w), (ours, our_w) = stated(statement, listed_risk), stated(statement, pair_risk)
    assert ours.solve(method="elam") == pytest.approx(conic_value(theirs), abs=1e-7)
    np.testing.assert_allclose(our_w.value, their_w.value, atol=2e-3)
    for own, other in zip(ours.constraints, theirs.constraints, strict=True):
        np.testing.assert_allclose(own.dual_value, other.dual_value, rtol=1e-2, atol=1e-3)


def test_a_parameter_is_followed():
    w, strength, shift = cp.Variable(4), cp.Parameter(nonneg=True), cp.Parameter(4)
    ours, theirs = (
        cp.Problem(cp.Minimize(risk(X, y, w + shift) + strength * cp.sum_squares(w)))
        for risk in (pair_risk, listed_risk)
    )
    with pytest.raises(ValueError, match="has no value"):
        solve(ours)
    for strength.value, shift.value in ((0.5, np.zeros(4)), (0.01, np.ones(4))):
        assert_solves(solve(ours), conic_value(theirs))


def test_the_atom_has_a_value_and_a_gradient():
    w = cp.Variable(4)
    risk, oracle = pair_risk(X, y, 2 * w), Oracle(X, y)
    assert (risk.is_convex(), risk.is_concave(), risk.shape, risk.value) == (True, False, (), None)
    w.value = np.array([0.3, -1, 0, 2])
    assert risk.value == pytest.approx(oracle.value(2 * w.value))
    expected = 2 * oracle.gradient(2 * w.value).astype(float)
    np.testing.assert_allclose(risk.grad[w].toarray().ravel(), expected)


def test_ten_billion_pairs():
    scores, labels = make_scores(0, 200_000, 3)
    w = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(pair_risk(scores, labels, w)), [w >= 0, w <= 10])
    assert_solves(solve(problem), PairwiseProblem(scores, labels).solve().objective)
    with pytest.raises(TooLargeError):
        expand(problem)


@pytest.mark.parametrize("budget", [{"max_iter": 1}, {"time_limit": 0}])
def test_a_limit_leaves_a_true_bound(budget):
    optimum = conic_value(stated(worst, listed_risk)[0])
    with pytest.warns(ConvergenceWarning, match="Raise the limit"):
        result = solve(stated(worst, pair_risk)[0], **budget)
    assert result.status == "limit"
    assert result.lower_bound <= optimum <= result.objective


def test_an_unbounded_problem_is_never_optimal():
    w = cp.Variable(4)
    with pytest.warns(ConvergenceWarning, match="(?i)bound"):
        result = solve(cp.Problem(cp.Minimize(pair_risk(X, y, w) - 5 * w[0])))
    assert (result.status, result.gap) == ("inaccurate", np.inf)


def test_contradictory_risk_constraints():
    w = cp.Variable(4, bounds=[-50, 50])
    problem = cp.Problem(cp.Minimize(0), [pair_risk(X, y, w) <= 0.6, pair_risk(X, 1 - y, w) <= 0.6])
    with pytest.raises(InfeasibleError, match="contradict"):
        solve(problem)
    assert problem.status == "infeasible"


@pytest.mark.parametrize("run", [solve, expand, lambda problem: problem.solve(method="elam")])
def test_what_breaks_dcp_gets_cvxpys_error(run):
    w = cp.Variable(4)
    for problem in (
        cp.Problem(cp.Maximize(pair_risk(X, y, w))),
        cp.Problem(cp.Minimize(w[0]), [pair_risk(X, y, w) >= 0.5]),
        cp.Problem(cp.Minimize(pair_risk(X, y, cp.square(w)))),
    ):
        with pytest.raises(cp.error.DCPError):
            run(problem)


def test_other_mistakes():
    w = cp.Variable(4)
    with pytest.raises(cp.SolverError, match=r"method='elam'.*expand"):
        cp.Problem(cp.Minimize(pair_risk(X, y, w))).solve()
    with pytest.raises(ValueError, match="integer or boolean"):
        solve(cp.Problem(cp.Minimize(pair_risk(X, y, cp.Variable(4, integer=True)))))
    with pytest.raises(ValueError, match="each of the 4 columns"):
        pair_risk(X, y, w[:3])
    with pytest.raises(ValueError, match="convex loss"):
        pair_risk(X, y, w, loss="sigmoid")
    with pytest.raises(ValueError, match=r"atoms\.solve"):
        PairwiseProblem(X, y, constraints=lambda w: [pair_risk(X2, y2, w) <= 1])


def test_a_far_optimum_along_nearly_dependent_columns_is_not_ruled_out():
    near, w = np.c_[X[:, 0], X[:, 0] + 1e-10 * X[:, 1], X[:, 2]], cp.Variable(3)
    reachable = PairwiseProblem(X[:, :3], y, bounds=(-50, 50)).solve().objective
    risk = cp.Minimize(pair_risk(near, y, w))
    with pytest.warns(ConvergenceWarning, match="Add bounds"):
        assert solve(cp.Problem(risk)).lower_bound <= reachable
    assert solve(cp.Problem(risk, [cp.norm(w) <= 50])).status == "optimal"


def test_a_risk_of_a_parameter_alone():
    w, given = cp.Variable(X.shape[1]), cp.Parameter(X.shape[1], value=np.ones(X.shape[1]))
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(w)), [pair_risk(X, y, w) <= 0.6 + 0 * pair_risk(X, y, given)]
    )
    assert solve(problem).objective == pytest.approx(conic_value(expand(problem)), abs=1e-6)
    alone = cp.Problem(cp.Minimize(pair_risk(X, y, given) + cp.sum_squares(w)))
    assert conic_value(expand(alone)) == pytest.approx(Oracle(X, y).value(given.value), abs=1e-6)


def test_a_partial_risk_that_is_least_at_zero_warns():
    w = cp.Variable(1)
    with pytest.warns(BlendWarning, match="ranks nothing"):
        solve(cp.Problem(cp.Minimize(pair_risk(X[:, :1], y, w, max_fpr=0.02)), [w >= 0, w <= 10]))


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("factor", [1, 0.5])
def test_a_far_optimum_is_above_the_bound(loss, factor):
    x = (2 * y - 1) * np.where(np.arange(36) % 3, 1.0, 1e-9)
    w = cp.Variable(1, bounds=[0, 1e12])
    problem = cp.Problem(
        cp.Minimize(pair_risk(x[:, None], y, w if factor == 1 else w / 2, loss=loss))
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        assert solve(problem).lower_bound <= 0  # which the greatest w reaches


def test_a_variable_that_nothing_confines_is_named():
    w, drift = cp.Variable(4, bounds=[-1, 1]), cp.Variable(name="drift")
    with pytest.warns(ConvergenceWarning, match="confine drift"):
        result = solve(cp.Problem(cp.Minimize(pair_risk(X, y, w) - 1e-11 * drift)))
    assert (result.status, result.gap, np.isfinite(w.value).all()) == ("inaccurate", np.inf, True)


@pytest.mark.parametrize("factor", [1, 0.5])
def test_a_tiny_column_does_not_loosen_an_equality(factor):
    w = cp.Variable(4)
    risk = pair_risk(X * [1, 1, 1, 1e-12], y, w if factor == 1 else factor * w)
    problem = cp.Problem(cp.Minimize(risk), [w >= 0, cp.sum(w) == 1])
    optimum = conic_value(expand(problem))
    assert_solves(solve(problem), optimum)
    assert w.value.sum() == pytest.approx(1, abs=1e-9)


def test_a_cap_that_is_met_far_off_is_not_called_infeasible():
    x, w = (2 * y - 1) * np.where(np.arange(36) % 3, 1.0, 1e-4), cp.Variable(1, nonneg=True)
    cap = pair_risk(x[:, None], y, w, loss="hinge") <= 0.01
    problem = cp.Problem(cp.Minimize(1e-4 * w[0]), [cap])
    optimum = conic_value(expand(problem))
    assert_solves(solve(problem), optimum)


def test_a_lasso_gives_exact_zeros_and_bounds_get_their_duals():
    problems = []
    for risk in (pair_risk, listed_risk):
        w = cp.Variable(4)
        objective = cp.Minimize(risk(X, y, w) + 0.12 * cp.norm1(w) + cp.sum_squares(w) / 100)
        problems.append(cp.Problem(objective, [w <= 0.3, w[1:] >= -0.2]))
    assert_solves(solve(problems[0]), conic_value(problems[1]))
    ours, theirs = (problem.variables()[0].value for problem in problems)
    assert (ours == 0).tolist() == (np.abs(theirs) < 1e-6).tolist() != [False] * 4
    for own, other in zip(*(problem.constraints for problem in problems), strict=True):
        np.testing.assert_allclose(own.dual_value, other.dual_value, atol=1e-4)


def test_constraints_that_only_zero_meets_are_feasible():
    w = cp.Variable(4)
    problem = cp.Problem(cp.Minimize(pair_risk(X, y, w)), [w >= 0, cp.sum(w) == 0])
    assert_solves(solve(problem), np.log(2))


@pytest.mark.parametrize("statement", [simplex, capped, maximised])
def test_certify_judges_the_values_and_leaves_them(statement):
    optimum = conic_value(stated(statement, listed_risk)[0])
    problem, w = stated(statement, pair_risk)
    with pytest.raises(ValueError, match=r"\.value"):
        certify(problem)
    solve(problem)
    assert certify(problem, tol=1e-7).status == "optimal"
    w.value = other = np.full(4, 0.25) if statement is not capped else 1.2 * w.value
    judged = certify(problem)
    assert (judged.status, w.value.tolist()) == ("inaccurate", other.tolist())
    assert judged.gap == pytest.approx(abs(problem.objective.value - optimum), abs=1e-7)
    w.value = np.full(4, 1.001) * (statement is not capped)
    assert (certify(problem).gap, "does not hold" in certify(problem).message) == (np.inf, True)


@pytest.mark.parametrize("inside", [True, False])
def test_certify_knows_the_exponential_and_power_cones(inside):
    w = cp.Variable(4, bounds=[-3, 3], value=[0.0, 1.0, 1.0 + (1e-3 if inside else -1e-3), 1.0])
    cones = [
        cp.ExpCone(w[0], w[1], w[2]),
        cp.PowCone3D(w[1], w[2], w[3], 0.3),
        cp.PowConeND(w[1:3], w[3], np.array([0.3, 0.7])),
    ]
    for cone in cones:
        assert (certify(cp.Problem(cp.Minimize(pair_risk(X, y, w)), [cone])).gap < np.inf) == inside


@pytest.mark.parametrize("factor", [1, 0.5])
def test_a_second_solve_starts_warm(factor):
    w, strength = cp.Variable(4), cp.Parameter(nonneg=True, value=0.01)
    risk = pair_risk(X, y, w if factor == 1 else factor * w)
    problem = cp.Problem(cp.Minimize(risk + strength * cp.sum_squares(w)))
    solve(problem)
    strength.value = 0.01001
    assert solve(problem).n_iter < solve(problem, warm_start=False).n_iter


@pytest.mark.parametrize("factor", [1, 0.5])
def test_rtol_certifies_a_large_objective(factor):
    w = cp.Variable(4)
    objective = 1e9 * pair_risk(X, y, w if factor == 1 else factor * w) + 1e7 * cp.sum_squares(w)
    optimum = 1e9 * conic_value(expand(cp.Problem(cp.Minimize(objective / 1e9))))
    result = solve(cp.Problem(cp.Minimize(objective)), rtol=1e-8)
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, rel=1e-7))
    assert 1e-8 < result.gap <= 1e-8 * result.objective


def test_rtol_on_a_pairwise_problem():
    problem = PairwiseProblem(1e6 * X, y, loss="squared", bounds=(1, 2))
    solution = problem.solve(rtol=1e-9)
    assert solution.status == "optimal"
    assert 1e-8 < solution.gap <= 1e-9 * solution.objective
    with pytest.raises(ValueError, match="rtol"):
        problem.solve(rtol=1)


def test_habits_from_cvxpy_get_their_true_cause():
    w, s = cp.Variable(4), cp.Variable(nonneg=True)
    risk = pair_risk(X, y, w)
    inner = cp.Problem(cp.Minimize(pair_risk(X, y, w + s)))
    for hidden in (cp.perspective(risk, s), partial_optimize(inner, opt_vars=[s])):
        for run in (solve, expand):
            with pytest.raises(ValueError, match=r"cp\.perspective or partial_optimize"):
                run(cp.Problem(cp.Minimize(hidden + cp.sum_squares(w))))
    with pytest.raises(ValueError, match="scores must be fixed numbers"):
        pair_risk(cp.Parameter(X.shape, value=X), y, w)
    problem = cp.Problem(cp.Minimize(risk + cp.sum_squares(w)))
    assert problem.solve(method="elam", solver=cp.CLARABEL) == pytest.approx(
        solve(problem).objective
    )
    with pytest.raises(ValueError, match="solver="):
        problem.solve(method="elam", solver=cp.SCS)


def test_matrix_and_symmetric_variables():
    for W in (cp.Variable((4, 4)), cp.Variable((4, 4), symmetric=True)):
        risks = pair_risk(X, y, W[:, 0] + W[1]) + pair_risk(X2, y2, W[:, 1])
        problem = cp.Problem(cp.Minimize(risks + 0.1 * cp.normNuc(W)))
        optimum = conic_value(expand(problem))
        assert_solves(solve(problem), optimum)


def test_certify_refuses_a_point_just_beyond_a_pole():
    w = cp.Variable(4, bounds=[-3, 3], value=[-1e-13, 1, 1, 1])
    judged = certify(cp.Problem(cp.Minimize(pair_risk(X, y, w)), [cp.inv_pos(w[0]) <= 5]))
    assert (judged.gap, "outside its domain" in judged.message) == (np.inf, True)
