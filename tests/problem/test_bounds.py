"""Signed, per-model and infinite bounds."""

import itertools
import re
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from elam_cvx import ELAMBlender, PairwiseProblem
from elam_cvx.constraints import Lasso, MaxShare, Ridge, ShareDistance
from elam_cvx.errors import BlendWarning, ConvergenceWarning, InfeasibleError
from tests.support.oracle import (
    CONVEX,
    Oracle,
    assert_solves,
    conic_value,
    listed_optimum,
    pair_auc,
)
from tests.support.samples import signed_features

X, y = signed_features()
FREE = (-np.inf, np.inf)
UNEVEN = ([-1, -0.2, 0.1, -np.inf], [0.3, 5, np.inf, -0.1])
PENALTIES = {
    "ridge": (Ridge(0.02), lambda w: 0.02 * cp.sum_squares(w)),
    "lasso": (Lasso(0.03), lambda w: 0.03 * cp.norm1(w)),
    "net": ([Ridge(0.01), Lasso(0.02)], lambda w: 0.01 * cp.sum_squares(w) + 0.02 * cp.norm1(w)),
    "norm": (lambda w: 0.05 * cp.norm(w),) * 2,
}


@pytest.mark.parametrize("loss", CONVEX)
def test_signed_weights_are_two_weights_of_at_least_0(loss):
    problem = PairwiseProblem(X, y, loss=loss, bounds=(-3, 3))
    solution = problem.solve()
    assert solution.weights.min() < 0
    assert_solves(solution, Oracle(np.hstack([X, -X]), y, loss).conic(C=3)[0])
    assert_solves(solution, conic_value(problem.to_cvxpy()[0]))


@pytest.mark.parametrize("bounds", [FREE, UNEVEN, (-2, 2)], ids=["free", "uneven", "finite"])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", ["logistic", "hinge", "huber"])
def test_a_penalty_confines_the_weights(loss, penalty, bounds):
    given, stated = PENALTIES[penalty]
    problem = PairwiseProblem(X, y, loss=loss, bounds=bounds, penalty=given)
    optimum = listed_optimum(X, y, bounds, stated, loss=loss)
    assert_solves(problem.solve(), optimum)
    other = problem.solve().weights * [0.5, 1, 1, 1]
    assert problem.certify(other).gap == pytest.approx(problem.objective(other) - optimum, abs=1e-7)


@pytest.mark.parametrize("solver", ["newton", "first-order", "cutting-plane", "clarabel"])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_every_solver_takes_free_weights(solver, penalty):
    given, stated = PENALTIES[penalty]
    solution = PairwiseProblem(X, y, bounds=(None, None), penalty=given).solve(solver, tol=1e-7)
    assert_solves(solution, listed_optimum(X, y, FREE, stated))


def test_a_norm_constraint_confines_the_weights():
    def ball(w):
        return [cp.norm(w) <= 0.7]

    solution = PairwiseProblem(X, y, bounds=FREE, constraints=ball).solve()
    assert_solves(solution, listed_optimum(X, y, FREE, constraints=ball))


def test_bounds_by_name_leave_the_others_as_they_were():
    frame = pd.DataFrame(X, columns=list("abcd"))
    problem = PairwiseProblem(frame, y, C=2, bounds=({"b": -0.5}, {"a": 0.25}))
    np.testing.assert_array_equal(problem.bounds, [[0, -0.5, 0, 0], [0.25, 2, 2, 2]])
    assert_solves(problem.solve(), listed_optimum(X, y, problem.bounds))


@pytest.mark.parametrize("bounds", [FREE, (-1e12, 1e12)], ids=["free", "far"])
@pytest.mark.parametrize(
    ("solver", "loss"),
    [("auto", "logistic"), ("auto", "hinge"), ("first-order", "squared"), ("clarabel", "logistic")],
)
def test_the_risk_itself_confines_the_weights(solver, loss, bounds):
    solution = PairwiseProblem(X, y, loss=loss, bounds=bounds).solve(solver)
    assert_solves(solution, listed_optimum(X, y, FREE, loss=loss))


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "hinge"])
@pytest.mark.parametrize("constraints", [None, lambda w: [w[0] + 0.3 * w[1] >= 0.7 * w[2]]])
def test_the_loss_is_never_below_0(loss, constraints):
    apart = X + 9 * y[:, None]
    solution = PairwiseProblem(apart, y, loss=loss, bounds=FREE, constraints=constraints).solve()
    assert (solution.status, solution.certificate.lower_bound) == ("optimal", 0)


@pytest.mark.parametrize("solver", ["auto", "first-order", "clarabel"])
def test_nothing_confines_the_weights_of_twins(solver):
    with pytest.warns(ConvergenceWarning, match="Ridge or Lasso"):
        solution = PairwiseProblem(X[:, [0, 1, 2, 3, 3]], y, bounds=FREE).solve(solver)
    assert solution.status == "inaccurate"
    assert solution.objective == pytest.approx(listed_optimum(X, y, FREE), abs=1e-6)
    assert np.abs(solution.weights).max() < 1e5


@pytest.mark.parametrize("difference", [1e-5, 1e-7, 1e-9])
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.slow
def test_an_optimum_far_along_near_twins_is_not_ruled_out(loss, difference):
    near_twins = np.c_[X[:, 1:], X[:, 1] + difference * X[:, 0]]  # they span what X spans
    optimum = listed_optimum(X, y, FREE, loss=loss)
    assert listed_optimum(X[:, 1:], y, FREE, loss=loss) > optimum + 0.01
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        solution = PairwiseProblem(near_twins, y, loss=loss, bounds=FREE).solve()
    assert solution.certificate.lower_bound <= optimum + 1e-6


def test_a_budget_holds_while_far_bounds_are_ruled_out():
    problem = PairwiseProblem(X, y, loss="squared_hinge", bounds=FREE)
    whole = problem.solve()
    assert len(whole.attempts) > 1
    with pytest.warns(ConvergenceWarning):
        short = problem.solve(max_passes=whole.trace[-1].passes / 2)
    assert short.status != "optimal"
    assert short.trace[-1].passes < whole.trace[-1].passes


def test_an_unbounded_problem_is_never_optimal():
    problem = PairwiseProblem(X, y, bounds=FREE, penalty=lambda w: -5 * w[0])
    with pytest.warns(ConvergenceWarning, match="finite bounds"):
        solution = problem.solve()
    assert (solution.status, solution.gap) == ("inaccurate", np.inf)


def test_at_most_two_signed_models():
    supports = map(list, itertools.combinations(range(4), 2))
    optimum = min(listed_optimum(X[:, support], y, (-3, 3)) for support in supports)
    solution = PairwiseProblem(X, y, bounds=(-3, 3), max_models=2).solve()
    assert_solves(solution, optimum)
    assert sorted(np.sign(solution.weights)) == [-1, 0, 0, 1]


@pytest.mark.parametrize("constraints", [None, lambda w: [w[0] <= 9]], ids=["sweep", "programme"])
def test_the_highest_auc_of_signed_weights(constraints):
    few, labels = X[:22, :2], y[:22]
    angles = np.linspace(0, 2 * np.pi, 5_000)
    highest = max(pair_auc(labels, few @ [np.cos(a), np.sin(a)]) for a in angles)
    best = PairwiseProblem(few, labels, bounds=(-1, 1), constraints=constraints).maximize_auc()
    assert best.optimal
    assert best.auc == pytest.approx(highest) == pair_auc(labels, few @ best.weights)


def test_the_best_multiple_of_signed_weights():
    problem = PairwiseProblem(X, y, bounds=(-5, 5))
    w = problem.solve().weights
    assert problem.certify(w / 100).gap > 0.1
    assert problem.certify(w / 100, rescale=True).gap < 1e-7


def test_normalising_keeps_the_ranking():
    blender = ELAMBlender(bounds=(-5, 5)).fit(X[:, [1, 3]], y)
    assert blender.weights_.sum() < 0
    assert np.abs(blender.normalized_weights_).sum() == pytest.approx(1)
    score = blender.decision_function(X[:, [1, 3]])
    assert pair_auc(y, score) == pair_auc(y, X[:, [1, 3]] @ blender.weights_) > 0.6


@pytest.mark.parametrize(
    ("options", "w", "words"),
    [
        ({}, [1, -1, 0, 0], "'x1' is below its lower bound 0.*bounds="),
        ({"bounds": (-1, 1)}, [2, 2, 0, 0], "'x0' is above its upper bound 1, and 1 more"),
        ({"max_models": 1}, [1, 1, 0, 0], "2 models, but max_models=1"),
        ({"constraints": lambda w: [w[0] >= 0, w[2] <= w[3]]}, [1, 1, 3, 1], "constraint 1 by 2"),
        ({"penalty": lambda w: cp.inv_pos(w[0] - 1)}, [0.5, 1, 1, 1], "domain"),
    ],
)
def test_a_certificate_says_why_weights_are_infeasible(options, w, words):
    problem = PairwiseProblem(X, y, **options)
    assert re.search(words, problem.certify(w).reason)
    assert problem.certify(problem.solve().weights).reason == ""


def test_a_constraint_that_the_default_box_overrides_gets_a_note():
    with pytest.warns(BlendWarning, match="to -5.*bounds="):
        solution = PairwiseProblem(X, y, constraints=lambda w: [w >= -5]).solve()
    assert "bounds=" in solution.notes[0]
    for size in (cp.abs, cp.norm_inf):
        with pytest.warns(BlendWarning, match="to -5.*bounds="):
            PairwiseProblem(X, y, constraints=lambda w, size=size: [size(w) <= 5]).solve()
    with pytest.warns(BlendWarning, match="or the penalty"):
        PairwiseProblem(X, y, max_fpr=0.99, penalty=Lasso(5)).solve()
    assert not PairwiseProblem(X, y, bounds=(-9, 9), constraints=lambda w: [w >= -5]).solve().notes


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bounds": (1, 0)}, "bounds: no weight of 'x0'"),
        ({"bounds": (np.inf, np.inf)}, "bounds: no weight"),
        ({"bounds": (np.nan, 1)}, "bounds: lower is NaN"),
        ({"bounds": (0, [1, 2])}, "bounds: upper must hold one number for each of 4"),
        ({"bounds": (0, {"z": 1})}, "bounds: upper names the unknown model 'z'"),
        ({"bounds": 3}, "bounds must be a pair"),
        ({"bounds": ("a", 1)}, "bounds: lower must hold real numbers"),
        ({"bounds": (-1, 1), "constraints": MaxShare(0.5)}, "MaxShare speaks of shares"),
        ({"bounds": (-1, 1), "penalty": ShareDistance([1] * 4, 1)}, "ShareDistance speaks"),
        ({"bounds": (-1, 1), "calibration": None}, "calibration=None.*bounds"),
    ],
)
def test_bad_bounds(options, words):
    with pytest.raises(ValueError, match=words):
        ELAMBlender(**options).fit(1 / (1 + np.exp(-X)), y)


def test_bounds_that_contradict_max_models():
    with pytest.raises(InfeasibleError, match="max_models=2"):
        PairwiseProblem(X, y, bounds=(0.1, 1), max_models=2)
