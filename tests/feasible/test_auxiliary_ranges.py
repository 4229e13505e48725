"""The variables that CVXPY adds get derived ranges, or else nothing is proven."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from elam_cvx import PairwiseProblem, atoms
from elam_cvx.constraints import Lasso
from elam_cvx.errors import ConvergenceWarning
from elam_cvx.expressions import for_compiling
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.compilation import Compiled
from elam_cvx.solve.bounds import ranges as ranges_module
from elam_cvx.solve.bounds.ranges import derive_ranges
from tests.campaign.cases import Huber
from tests.support.oracle import assert_solves, conic_value, listed_optimum, listed_risk
from tests.support.samples import signed_features

X, y = signed_features(0, 36)
FREE = (-np.inf, np.inf)


def square(w):
    return cp.reshape(w, (2, 2), order="F")


def symmetric(w):
    return (square(w) + square(w).T) / 2 + 3 * np.eye(2)


# These need more than intervals along the rows.
HARD = {
    "sum_largest": lambda w: cp.sum_largest(w, 2),
    "sum_largest of all": lambda w: cp.sum_largest(cp.abs(w), 4),
    "dotsort of all": lambda w: cp.dotsort(cp.abs(w), [1, 2, 2, 4]),
    "lambda_sum_largest": lambda w: cp.lambda_sum_largest(symmetric(w), 1),
    "geo_mean": lambda w: -cp.geo_mean(w[:3] + 2),
    "an unpenalised weight": lambda w: np.array([0, 1, 1, 1]) @ cp.abs(w),
    "factors of 0": lambda w: 0 * cp.normNuc(square(w)) + 0 * cp.sum(cp.exp(w)) + cp.cvar(w, 0.6),
}
OTHERS = {
    "pnorm": lambda w: cp.pnorm(w, 3),
    "exact pnorm": lambda w: cp.pnorm(w, 3, approx=False),
    "tv": cp.tv,
    "min": lambda w: -cp.min(w),
    "ptp": cp.ptp,
    "std": cp.std,
    "cummax": lambda w: cp.sum(cp.cummax(w)),
    "sum_smallest": lambda w: -cp.sum_smallest(w, 2),
    "sum_largest by rows": lambda w: cp.sum(cp.sum_largest(square(w), 1, axis=1)),
    "dotsort": lambda w: cp.dotsort(w, [-1, 3]),
    "log_sum_exp": cp.log_sum_exp,
    "log": lambda w: -cp.sum(cp.log(w + 2)),
    "kl_div": lambda w: cp.sum(cp.kl_div(w + 2, 2)),
    "sqrt": lambda w: -cp.sum(cp.sqrt(w + 2)),
    "harmonic_mean": lambda w: -cp.harmonic_mean(w + 2),
    "inv_prod": lambda w: cp.inv_prod(w[:3] + 2),
    "sigma_max": lambda w: cp.sigma_max(square(w)),
    "log_det": lambda w: -cp.log_det(symmetric(w)),
}


def assert_proven(function, role, bounds):
    cap = function(cp.Constant([0.2, -0.1, 0.1, 0.0])).value
    stated = {
        "penalty": lambda w: 0.01 * function(w),
        "constraints": lambda w: [function(w) <= cap],
    }
    term = {role: stated[role]}
    solution = PairwiseProblem(X, y, bounds=bounds, **term).solve()
    assert_solves(solution, listed_optimum(X, y, np.clip(bounds, -50, 50), **term))


@pytest.mark.parametrize("role", ["penalty", "constraints"])
@pytest.mark.parametrize("name", HARD)
def test_free_weights_under_a_term_whose_variables_are_hard_to_bound(name, role):
    assert_proven(HARD[name], role, FREE)


@pytest.mark.slow
@pytest.mark.parametrize(("role", "bounds"), [("penalty", FREE), ("constraints", (-1, 1e9))])
@pytest.mark.parametrize("name", OTHERS)
def test_other_atoms_between_far_bounds(name, role, bounds):
    assert_proven(OTHERS[name], role, bounds)


@pytest.mark.parametrize("name", ["factors of 0", "dotsort of all"])
def test_the_same_terms_beside_an_atom(name):
    def problem(risk):
        w = cp.Variable(4)
        penalty = 0.01 * (HARD[name](w) + cp.sum_squares(w))
        return cp.Problem(cp.Minimize(risk(X, y, 2 * w) + penalty))

    assert_solves(atoms.solve(problem(atoms.pair_risk)), conic_value(problem(listed_risk)))


def test_a_budget_from_the_best_weights_where_the_start_gives_none():
    """The nearest feasible weights to 0 use every model, and so bound no blend of two."""
    terms = {"penalty": lambda w: 0.02 * cp.norm(w), "constraints": lambda w: [cp.sum(w) >= 1]}
    solution = PairwiseProblem(X, y, max_models=2, **terms).solve()
    pairs = [[i, j] for i in range(4) for j in range(i)]
    assert_solves(solution, min(listed_optimum(X[:, pair], y, **terms) for pair in pairs))


@pytest.mark.parametrize("penalty", [lambda w: 0.02 * cp.norm(w), Lasso(0.02)])
def test_a_loss_that_declares_no_minimum(penalty):
    solution = PairwiseProblem(X, y, loss=Huber(), bounds=FREE, penalty=penalty).solve()
    by_hand = penalty if callable(penalty) else lambda w: 0.02 * cp.norm1(w)
    assert_solves(solution, listed_optimum(X, y, FREE, by_hand, loss="huber"))


def test_the_rough_minimum_follows_a_changed_loss():
    class Shifted(Huber):
        shift = 0.0

        def value(self, d):
            return super().value(d) + self.shift

        def expression(self, d):
            return super().expression(d) + self.shift

    problem = PairwiseProblem(X, y, loss=Shifted())
    problem.solve()
    problem.loss.shift = -100.0
    assert_solves(problem.solve(), listed_optimum(X, y, loss="huber") - 100)


def test_a_tilt_serves_more_open_ends_than_a_box_can_have_faces():
    scores, labels = signed_features(1, 60, 210)
    spread = {"penalty": lambda w: 0.5 * cp.ptp(w)}
    solution = PairwiseProblem(scores, labels, bounds=(0, np.inf), **spread).solve()
    assert_solves(solution, listed_optimum(scores, labels, (0, np.inf), **spread))


def test_nothing_is_proven_under_variables_that_have_no_range():
    def ball(w):
        offset = cp.Variable(2)  # only the difference of its entries counts
        return [cp.norm(w) <= offset[0] - offset[1], offset[0] - offset[1] <= 0.5]

    with pytest.warns(ConvergenceWarning, match="Bound any cp.Variable of your own"):
        solution = PairwiseProblem(X, y, constraints=ball).solve()
    assert (solution.status, solution.gap) == ("inaccurate", np.inf)
    optimum = listed_optimum(X, y, constraints=lambda w: [cp.norm(w) <= 0.5])
    assert solution.objective == pytest.approx(optimum, abs=1e-7)


@pytest.mark.parametrize("n", [5, 300])
def test_one_threshold_closes_every_range_of_an_ordered_sum(n):
    w, t, q = cp.Variable(n), cp.Variable(n), cp.Variable()
    program = Compiled.of([w], cp.Constant(0), [w <= t + q, t >= 0, cp.sum(t) + 2 * q <= 3]).program
    box = Box.up_to(10.0, n)
    ranges = derive_ranges(program, box, box, np.ones(n), np.inf, np.inf)
    assert ranges.is_finite
    # With w = 0 and every t = -q, the threshold can fall to -3 / (n - 2), and no further.
    assert ranges.lower.min() <= -3 / (n - 2)
    assert ranges.upper[n:].max() >= 3 + 2 * 3 / (n - 2)


def test_no_range_is_drawn_around_a_point_that_the_inner_solver_did_not_reach(monkeypatch):
    """Around a point outside the set, every face is empty, though the set lies beyond them."""
    w = cp.Variable(2)
    far_off = [w[0] - w[1] >= 1, 1.001 * w[1] - w[0] >= 1]  # which need w[1] >= 2,000
    program = Compiled.of([w], cp.Constant(0), far_off).program
    minimise, calls = ranges_module.minimise, []

    def falling_short_at_first(*arguments):
        step = minimise(*arguments)
        calls.append(step)
        lost = replace(step.minorant, x=0 * step.minorant.x)
        return replace(step, minorant=lost, solved=False) if len(calls) == 1 else step

    monkeypatch.setattr(ranges_module, "minimise", falling_short_at_first)
    searched = Box(np.full(2, -1e9), np.full(2, 1e9))
    ranges = derive_ranges(program, Box.unbounded(2), searched, np.ones(2), np.inf, np.inf)
    feasible = np.array([4002.0, 4000.0])
    assert calls
    assert np.array_equal(ranges.clip(feasible), feasible)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: cp.sum_largest(x, 4),
        lambda x: cp.sum_largest(x, 9),
        lambda x: cp.sum_largest(square(x), 2, axis=0, keepdims=True),
        lambda x: cp.dotsort(x, [-2, 0.5, 3, 3]),
        lambda x: cp.dotsort(x, [2, 2, 2, 2]),
        lambda x: cp.dotsort(cp.abs(x), [0, 1, 2, 0]),
        lambda x: cp.dotsort(-cp.abs(x), [-1, -2, -3, -4]),
    ],
)
def test_an_ordered_sum_of_all_entries_keeps_its_value_and_its_convexity(function):
    x = cp.Variable(4)
    stated = function(x)
    compiled = for_compiling(stated)
    assert compiled is not stated
    assert (compiled.is_convex(), compiled.shape) == (True, stated.shape)
    for x.value in np.random.default_rng(0).normal(size=(5, 4)):
        assert compiled.value == pytest.approx(stated.value, abs=1e-13)
