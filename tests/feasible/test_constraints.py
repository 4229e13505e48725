"""Constraints and penalties, against the same model written out in CVXPY by hand."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import (
    Lasso,
    MaxShare,
    MinShare,
    NearShares,
    Ridge,
    ShareDistance,
    Total,
)
from elam_cvx.errors import BlendWarning, InfeasibleError
from tests.support.oracle import CONVEX, Oracle
from tests.support.samples import make_scores

X, Y = make_scores(3, 36, 4)
NAMES = list("abcd")
TARGET = np.array([0.5, 0.0, 0.25, 0.25])
CONSTRAINTS = {
    "each": (MaxShare(0.3), lambda w: [w <= 0.3 * cp.sum(w)]),
    "group": (MaxShare(0.2, ["a", "c"]), lambda w: [w[0] + w[2] <= 0.2 * cp.sum(w)]),
    "least": (MinShare(0.5, "b"), lambda w: [w[1] >= 0.5 * cp.sum(w)]),
    "total": (Total(1.5), lambda w: [cp.sum(w) == 1.5]),
    "near": (
        NearShares({"a": 2, "c": 1, "d": 1}, 0.05),
        lambda w: [cp.abs(w - TARGET * cp.sum(w)) <= 0.05 * cp.sum(w)],
    ),
}
PENALTIES = {
    "ridge": (Ridge(0.01), lambda w: 0.01 * cp.sum_squares(w)),
    "lasso": (Lasso(0.02), lambda w: 0.02 * cp.norm1(w)),
    "pull": (ShareDistance(TARGET, 0.05), lambda w: 0.05 * cp.sum_squares(w - TARGET * cp.sum(w))),
}


def assert_agrees(solution, loss, **model):
    oracle = Oracle(X, Y, loss)
    value, _, _ = oracle.conic(**model)
    w = cp.Variable(4, value=solution.weights)
    penalty = model["penalty"](w).value if "penalty" in model else 0
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(value, abs=1e-7)
    assert solution.objective == pytest.approx(oracle.value(w.value) + penalty, abs=1e-12)
    assert solution.certificate.lower_bound <= value + 2e-9  # the oracle's own accuracy
    for constraint in model.get("constraints", lambda w: [])(w):
        assert np.max(constraint.violation()) <= 1e-8


@pytest.mark.parametrize("loss", CONVEX)
@pytest.mark.parametrize("name", [*CONSTRAINTS, *PENALTIES])
def test_ready_made_terms(name, loss):
    kind = "constraints" if name in CONSTRAINTS else "penalty"
    term, by_hand = (CONSTRAINTS | PENALTIES)[name]
    problem = PairwiseProblem(X, Y, loss=loss, names=NAMES, **{kind: term})
    problem = pickle.loads(pickle.dumps(problem))
    solvers = {"logistic": ["auto", "first-order", "clarabel"]}.get(loss, ["auto"])
    for solver in solvers:
        solution = problem.solve(solver)
        assert_agrees(solution, loss, **{kind: by_hand})
    assert problem.to_cvxpy()[0].solve(cp.CLARABEL) == pytest.approx(solution.objective, abs=1e-7)


@pytest.mark.parametrize("solver", ["newton", "first-order", "cutting-plane"])
@pytest.mark.parametrize(
    "model",
    [
        {"constraints": lambda w: [cp.norm(w) <= 1.5, w[0] == w[1]]},
        {"constraints": lambda w: [cp.log_sum_exp(w) <= 2]},
        {"penalty": lambda w: 0.02 * cp.norm(w[:2]) + 0.02 * cp.norm(w[2:]) + 3},
        {"penalty": lambda w: 0.02 * cp.sum_squares(w - 1) + 0.01 * cp.tv(w)},
        {"penalty": lambda w: -0.1 * cp.sum(cp.log(w))},
    ],
)
def test_any_dcp_model(model, solver):
    solution = PairwiseProblem(X, Y, **model).solve(solver, tol=1e-7 if "cut" in solver else 1e-8)
    assert_agrees(solution, "logistic", **model)


def test_a_constraint_with_a_variable_of_its_own():
    def band(w):
        level = cp.Variable()
        return [w >= level, w <= level + 0.2]

    problem = PairwiseProblem(X, Y, constraints=band)
    solution = problem.solve()
    assert solution.objective == pytest.approx(Oracle(X, Y).conic(constraints=band)[0], abs=1e-7)
    assert problem.certify([1, 1.1, 1.2, 1]).feasible
    assert not problem.certify([1, 1.1, 1.3, 1]).feasible


@pytest.mark.parametrize("solver", ["newton", "first-order", "cutting-plane", "clarabel"])
def test_a_dual_value_is_the_price_of_its_constraint(solver):
    def solve(total, solver):
        limits = [Total(total), lambda w: [w <= 0.6, w[0] <= 9]]
        return PairwiseProblem(X, Y, constraints=limits).solve(solver)

    duals = solve(1.5, solver).duals
    price = (solve(1.499, "auto").objective - solve(1.501, "auto").objective) / 0.002
    true = Oracle(X, Y).conic(constraints=lambda w: [cp.sum(w) == 1.5, w <= 0.6, w[0] <= 9])[2]
    assert duals[0] == pytest.approx(price, abs=1e-5)
    for ours, theirs in zip(duals, true, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_constraints_at_a_size_that_cvxpy_could_not_state():
    counts = np.random.default_rng(0).integers(1, 6_000, len(Y))
    solution = PairwiseProblem(
        X.repeat(counts, axis=0), Y.repeat(counts), constraints=MaxShare(0.3), penalty=Ridge(0.01)
    ).solve()
    true = Oracle(X, Y, sample_weight=counts).conic(
        constraints=CONSTRAINTS["each"][1], penalty=PENALTIES["ridge"][1]
    )
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(true[0], abs=1e-7)


def test_constant_columns_get_zero_only_where_the_constraints_allow():
    scores = np.column_stack([X, np.full(len(Y), 0.5)])
    for loose in (lambda w: [w[0] <= 1], MaxShare(0.9), MaxShare(0.1, "x0")):
        free = PairwiseProblem(scores, Y, constraints=loose).solve()
        without = PairwiseProblem(X, Y, constraints=loose).solve()
        assert (free.weights[4] == 0) == (without.objective - free.objective < 1e-8)
    forced = PairwiseProblem(scores, Y, constraints=MinShare(0.1, "x4")).solve()
    assert forced.weights[4] >= 0.1 * forced.weights.sum() - 1e-8


def test_useless_models_get_exact_zeros_under_constraints():
    with pytest.warns(BlendWarning, match="Every weight is 0"):
        solution = PairwiseProblem(-X, Y, constraints=MaxShare(0.5)).solve()
    assert solution.status == "optimal"


@pytest.mark.parametrize(
    "model",
    [
        {"constraints": lambda w: [w[0] >= 2, w[0] <= 1]},
        {"constraints": Total(41)},
        {"constraints": MaxShare(0.2)},
        {"constraints": [MinShare(0.6, "a"), MinShare(0.6, "b")]},
        {"constraints": MaxShare(0.4), "max_models": 2},
    ],
)
def test_contradictions(model):
    with pytest.raises(InfeasibleError, match="contradict"):
        PairwiseProblem(X, Y, names=NAMES, **model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"constraints": lambda w: [cp.norm(w) >= 1]}, "DCP"),
        ({"constraints": lambda w: [w <= cp.Variable(4, boolean=True)]}, "integer.*max_models"),
        ({"constraints": lambda w: cp.sum(w)}, "list of CVXPY constraints"),
        ({"constraints": lambda w: None}, "NoneType"),
        ({"constraints": [Total(1), lambda w: [w[9] <= 1]]}, r"constraints\[1\] failed"),
        ({"constraints": [cp.Variable(4) <= 1]}, "function of the CVXPY variable"),
        ({"constraints": Ridge(1)}, "belongs in penalty"),
        ({"constraints": MaxShare(0.5, "e")}, "unknown model 'e'"),
        ({"constraints": NearShares([1, 1], 0.1)}, "4 numbers"),
        ({"penalty": lambda w: -cp.norm(w)}, "DCP"),
        ({"penalty": lambda w: w}, "scalar"),
        ({"penalty": Total(1)}, "belong in constraints"),
        ({"penalty": lambda w: cp.Variable() ** 2}, "w alone"),
    ],
)
def test_malformed_terms(model, message):
    with pytest.raises(ValueError, match=message):
        PairwiseProblem(X, Y, names=NAMES, **model)


def test_ready_made_terms_check_their_numbers():
    with pytest.raises(ValueError, match="share must be a number from 0 to 1"):
        MaxShare(30)
    with pytest.raises(ValueError, match="strength"):
        Ridge(-1)


def test_a_changed_parameter_is_followed():
    strength = cp.Parameter(nonneg=True, value=0.1)
    problem = PairwiseProblem(X, Y, penalty=lambda w: strength * cp.sum_squares(w))
    first = problem.certify(problem.solve().weights)
    strength.value = 0.01
    second = problem.solve()
    assert_agrees(second, "logistic", penalty=PENALTIES["ridge"][1])
    assert problem.certify(first.weights).lower_bound == pytest.approx(second.objective, abs=1e-8)


def test_a_start_far_outside_the_constraints():
    problem = PairwiseProblem(X, Y, constraints=Total(30))
    solution = problem.solve(initial_weights=[-1e9, 1e9, -1e9, 0])
    assert_agrees(solution, "logistic", constraints=lambda w: [cp.sum(w) == 30])


@pytest.mark.parametrize("solver", ["newton", "first-order"])
def test_a_cap_on_each_of_many_models(solver):
    scores, y = make_scores(0, 40, 30)
    solution = PairwiseProblem(scores, y, constraints=MaxShare(0.05), penalty=Ridge(0.01)).solve(
        solver
    )
    true = Oracle(scores, y).conic(10, lambda w: [w <= 0.05 * cp.sum(w)], PENALTIES["ridge"][1])
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(true[0], abs=1e-7)
    np.testing.assert_allclose(solution.duals[0], true[2][0], atol=1e-5)
