"""Ways in which a bound could come to describe another problem than the one that was asked."""

import inspect
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import MaxShare, MinShare, Total
from elam_cvx.errors import InfeasibleError
from elam_cvx.losses import Hinge, Loss
from elam_cvx.solve.bounds import best, record
from elam_cvx.solve.exact_auc import mip
from tests.support.oracle import Oracle
from tests.support.samples import make_scores

rng = np.random.default_rng(0)
Y = rng.integers(0, 2, 60)
X = Y[:, None] + rng.normal(size=(60, 4)) * [1, 1.2, 1.5, 3]
ORACLE = Oracle(X, Y)
OURS = ["newton", "first-order", "cutting-plane"]


def assert_optimal_at(solution, value):
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(value, abs=1e-7)
    assert solution.certificate.lower_bound <= value + 5e-9


DOMAINS = {
    "inverse": {"constraints": lambda w: [cp.inv_pos(w[3] - 2) <= 5]},
    "cube": {"penalty": lambda w: 0.1 * cp.sum(cp.power(w - 1, 3))},
    "quotient": {"penalty": lambda w: 0.1 * cp.quad_over_lin(w - 1, cp.sum(w) - 1)},
    "sixth power": {"penalty": lambda w: cp.power(w[3] - 1, 6)},
    "product": {"constraints": lambda w: [cp.geo_mean(w[2:] - 1) >= 0.1]},
    "fraction": {"penalty": lambda w: 0.01 * cp.matrix_frac(np.ones(4), cp.diag(w - 0.5))},
}


@pytest.mark.parametrize("solver", [*OURS, "clarabel"])
@pytest.mark.parametrize("name", DOMAINS)
def test_an_atoms_domain_binds(name, solver):
    problem = PairwiseProblem(X, Y, **DOMAINS[name])
    assert_optimal_at(problem.solve(solver, tol=5e-8), ORACLE.conic(**DOMAINS[name])[0])
    outside = problem.certify([0.2, 0.2, 0.2, 0.1])
    assert (outside.feasible, outside.gap) == (False, np.inf)


def test_the_edge_of_a_domain():
    cube = PairwiseProblem(X, Y, **DOMAINS["cube"])
    w = cube.solve().weights
    assert cube.objective(w - 0.01) == np.inf
    rounded = cube.certify(w - 1e-9)
    assert rounded.feasible
    assert rounded.gap <= 1e-8
    pole = PairwiseProblem(X, Y, **DOMAINS["inverse"])
    assert not any(pole.certify([1, 1, 1, 2 + near]).feasible for near in (-1e-9, 0, 1e-9, 1e-5))
    barrier = PairwiseProblem(X, Y, penalty=lambda w: 0.1 * cp.inv_pos(2 - cp.sum(w)))
    assert barrier.certify([0.5, 0.5, 0.5, 0.5 + 1e-9]).gap > 1e3


def test_a_domain_that_misses_the_box():
    with pytest.raises(InfeasibleError):
        PairwiseProblem(X, Y, penalty=lambda w: -cp.log(w[0] - 11))


def test_an_indicator_is_a_constraint():
    problem = PairwiseProblem(X, Y, penalty=lambda w: cp.transforms.indicator([w[3] >= 1]))
    assert_optimal_at(problem.solve(), ORACLE.conic(constraints=lambda w: [w[3] >= 1])[0])
    assert not problem.certify([1, 1, 1, 0.9995]).feasible


def test_a_quadratic_form_that_is_not_convex():
    form = cp.psd_wrap(np.eye(4) - 0.5)
    with pytest.raises(ValueError, match="negative eigenvalue"):
        PairwiseProblem(X, Y, penalty=lambda w: 1e-3 * cp.quad_form(w, form))


@pytest.mark.parametrize("p", [np.e, 3.1416, 1.2345])
def test_a_power_is_judged_as_it_is_compiled(p):
    problem = PairwiseProblem(X, Y, penalty=lambda w: 0.05 * cp.sum(cp.power(w, p)))
    solution = problem.solve()
    if "approx" not in inspect.signature(cp.power).parameters:
        p = float(cp.power(cp.Variable(), p).p_rational)

    def objective(w):
        return float(ORACLE.value(w) + 0.05 * np.sum(w**p))

    options = {"xatol": 1e-9, "fatol": 1e-15}
    best = minimize(objective, solution.weights, method="Nelder-Mead", options=options)
    assert (solution.status, solution.n_iter < 20) == ("optimal", True)
    assert solution.objective == pytest.approx(objective(solution.weights), abs=1e-13)
    assert solution.certificate.lower_bound <= best.fun
    assert problem.certify(1.0008 * best.x).gap >= objective(1.0008 * best.x) - best.fun


@pytest.mark.parametrize("p", [3, np.e])
def test_a_bare_loss_with_a_power(p):
    def objective(w):
        return float(ORACLE.shares @ np.maximum(1 - ORACLE.differences @ w, 0) ** p)

    best = minimize(objective, np.full(4, 0.2), bounds=[(0, 10)] * 4, tol=1e-15)
    solution = PairwiseProblem(X, Y, loss=lambda d: cp.power(cp.pos(1 - d), p)).solve()
    assert_optimal_at(solution, best.fun)
    assert solution.certificate.lower_bound <= best.fun
    with pytest.raises(ValueError, match="finite for every d"):
        PairwiseProblem(X, Y, loss=lambda d: cp.power(1 - d, p))


def changeable(kind):
    """A squared hinge with a margin of 1, and a function that makes that 0.5 on a problem."""
    margin, box = cp.Parameter(value=1.0), [1.0]

    class Global(Loss):
        def value(self, d):
            return np.maximum(box[0] - d, 0) ** 2

        def derivative(self, d):
            return -2 * np.maximum(box[0] - d, 0)

    def change(problem):
        margin.value = box[0] = 0.5
        if kind == "attribute":
            problem.loss.set_params(margin=0.5)

    return {
        "parameter": lambda d: cp.square(cp.pos(margin - d)),
        "closure": lambda d: cp.square(cp.pos(box[0] - d)),
        "subclass": Global(),
        "attribute": "squared_hinge",
    }[kind], change


@pytest.mark.parametrize("kind", ["parameter", "closure", "subclass", "attribute"])
def test_no_bound_outlives_its_loss(kind):
    loss, change = changeable(kind)
    problem, poor = PairwiseProblem(X, Y, loss=loss), np.array([0.2, 0, 0, 0])
    sample = problem.subsample(300)
    for each in (problem, sample):
        each.certify(poor)
    change(problem)
    halved = Oracle(2 * X, Y, "squared_hinge")
    distance = (halved.value(poor) - halved.best()) / 4
    assert problem.certify(poor).gap == pytest.approx(distance, abs=1e-8)
    assert_optimal_at(problem.solve(), halved.best() / 4)
    assert sample.certify(sample.solve().weights).gap <= 1e-8
    assert sample.certify(poor).gap > 0.01


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_terms_keep_the_values_that_they_were_stated_with(solver):
    caps, problems = np.empty(4), []
    for cap in (0.3, 0.6):
        caps[:] = cap
        problems.append(PairwiseProblem(X, Y, constraints=lambda w: [w <= caps, w[0] <= cap]))  # noqa: B023
    assert_optimal_at(problems[0].solve(solver), ORACLE.best(0.3))
    assert not problems[0].certify(np.full(4, 0.5)).feasible
    assert problems[0].to_cvxpy()[0].solve(cp.CLARABEL) == pytest.approx(ORACLE.best(0.3), abs=1e-7)


def test_large_arrays_that_change_in_place(tmp_path):
    scores, y = make_scores(0, 200_000, 6)
    weight = np.random.default_rng(0).uniform(1, 3, len(y))
    np.save(tmp_path / "weight.npy", weight)
    mapped = np.load(tmp_path / "weight.npy", mmap_mode="r+")
    problem = PairwiseProblem(scores, y, sample_weight=weight)
    on_disk = PairwiseProblem(scores, y, sample_weight=mapped)
    w = problem.solve().weights
    before = problem.certify(w)
    weight /= weight.sum()
    y[:] = 1 - y
    assert problem.solve().objective == before.objective
    mapped /= 2
    with pytest.raises(ValueError, match="changed since"):
        on_disk.solve()

    scores[1] += 3e4  # a positive row between those that are watched, and so seen by a pass alone
    scores[5:200] = np.where(y[5:200, None] == 0, 50.0, -50.0)
    fresh = PairwiseProblem(scores, 1 - y, sample_weight=weight).solve()
    assert problem.certify(w).lower_bound == pytest.approx(fresh.objective, abs=1e-8)
    assert fresh.objective < before.lower_bound - 1e-4
    scores *= 2
    with pytest.raises(ValueError, match="changed since"):
        problem.certify(w)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6, np.array([1e6, 1, 1e-3, 1])], ids=str)
def test_feasibility_does_not_depend_on_the_scores_units(unit):
    C = 10 / np.min(unit)
    w = PairwiseProblem(X, Y).solve().weights / unit
    for options, feasible in [
        ({}, True),
        ({"max_models": 3}, False),
        ({"constraints": MaxShare(0.26)}, False),
        ({"constraints": Total(w.sum())}, True),
        ({"constraints": Total(1.001 * w.sum())}, False),
        ({"constraints": lambda v: [v[0] <= 0.999 * w[0]]}, False),
        ({"constraints": lambda v: [v[0] <= (1 - 1e-8) * w[0]]}, True),
        ({"constraints": lambda v: [cp.sum_squares(v) <= 0.999 * w @ w]}, False),
        ({"constraints": lambda v: [cp.SOC(0.999 * w[0], v[:1])]}, False),
    ]:
        assert PairwiseProblem(X * unit, Y, C=C, **options).certify(w).feasible == feasible, options
    assert not PairwiseProblem(X * unit, Y, C=C).certify(w * [-1e-3, 1, 1, 1]).feasible


def own_level(w, k):
    level = cp.Variable()
    return [w[3] >= k * level, level >= 9 / k]


@pytest.mark.parametrize("solver", OURS)
@pytest.mark.parametrize("k", [1e-10, 1e10])
@pytest.mark.parametrize(
    "constraints",
    [lambda w, k: [k * w[3] >= 9 * k], lambda w, k: [k * cp.sqrt(w[3]) >= 3 * k], own_level],
    ids=["linear", "root", "own variable"],
)
def test_nor_on_a_factor_in_a_constraint(constraints, k, solver):
    problem = PairwiseProblem(X, Y, constraints=lambda w: constraints(w, k))
    assert not problem.certify([1, 1, 1, 8.99]).feasible
    true = ORACLE.conic(constraints=lambda w: [w[3] >= 9])[0]
    solution = problem.solve(solver)
    assert solution.weights[3] >= 9 - 1e-7
    assert solution.certificate.lower_bound <= true + 5e-9 <= solution.objective + 1e-8
    assert solution.status == "optimal"


@pytest.mark.parametrize(
    "constraints",
    [lambda w, k: [cp.sum(w) == k], lambda w, k: [cp.sum_squares(w) <= 0.3 * k**2]],
    ids=["total", "squares"],
)
def test_tiny_weights_are_a_blend(constraints):
    problem = PairwiseProblem(1e9 * X, Y, constraints=lambda w: constraints(w, 1e-9))
    assert_optimal_at(problem.solve(), ORACLE.conic(constraints=lambda w: constraints(w, 1))[0])


class TwoKinks(Loss):
    smooth = False

    def value(self, d):
        return np.maximum(1 - d, 0) + np.maximum(-d, 0)

    def derivative(self, d):
        return -2.0 * (d < 0) - 1.0 * ((d > 0) & (d < 1))


def test_a_derivative_that_is_wrong_only_at_zero():
    with pytest.raises(ValueError, match=r"derivative\(d\) is wrong. At d = 0 "):
        PairwiseProblem(X, Y, loss=TwoKinks())


@pytest.mark.parametrize("solver", OURS)
@pytest.mark.parametrize("strata", [None, np.arange(60) % 5])
def test_a_derivative_that_is_wrong_only_where_a_solve_looks(solver, strata):
    class Slip(Loss):
        def value(self, d):
            return np.logaddexp(0, -d)

        def derivative(self, d):
            return np.where(np.abs(d) == 0.375, 0.0, (np.tanh(d / 2) - 1) / 2)

    problem = PairwiseProblem(Y[:, None], Y, loss=Slip(), strata=strata)
    with pytest.raises(ValueError, match=r"is wrong. At d = 0.375"):
        problem.solve(solver, initial_weights=[0.375])


def test_a_minimum_that_is_wrong_only_far_out():
    class Sinking(Loss):
        minimum = 0.0

        def value(self, d):
            return 40 - d

        def derivative(self, d):
            return -np.ones_like(d)

    with pytest.raises(ValueError, match="declares minimum"):
        PairwiseProblem(X, Y, loss=Sinking(), C=100).solve(max_iter=1)


@pytest.mark.parametrize("cone", [lambda w: cp.SOC(1e3, w), lambda w: cp.diag(w + 1) >> 0])
def test_maximize_auc_takes_no_cone_for_linear(cone):
    with pytest.raises(ValueError, match="linear constraints only"):
        PairwiseProblem(X[:20], Y[:20], constraints=lambda w: [cone(w)]).maximize_auc()


@pytest.fixture
def raised_bounds(monkeypatch):
    """Every bound comes out 1e-7 too high."""
    true = record.plane_bound
    for module in (record, best):
        monkeypatch.setattr(module, "plane_bound", lambda *args: true(*args) + 1e-7)


@pytest.mark.parametrize("solver", ["newton", "clarabel"])
@pytest.mark.parametrize(
    "options", [{}, {"constraints": MinShare(0.2)}, {"max_models": 2}], ids=str
)
def test_a_contradiction_is_never_optimal(options, solver, request):
    w = PairwiseProblem(X, Y, **options).solve(tol=1e-11).weights
    request.getfixturevalue("raised_bounds")
    problem = PairwiseProblem(X, Y, **options)
    with pytest.warns(ConvergenceWarning, match="Contradiction"):
        judged = problem.certify(w)
    with pytest.warns(ConvergenceWarning, match="Contradiction"):
        solution = problem.solve(solver, initial_weights=w)
    assert (judged.gap, judged.lower_bound, judged.feasible) == (np.inf, -np.inf, True)
    assert (solution.status, solution.gap) == ("inaccurate", np.inf)


def test_weights_that_beat_the_bound_withdraw_it_for_all():
    problem = PairwiseProblem(X, Y, loss=Hinge())
    w = problem.solve().weights
    problem.certify(w)
    driver = problem._driver
    driver._reference = replace(driver._reference, bound=record.Bound(problem.objective(w) + 1e-7))
    for weights in (w, np.ones(4)):
        with pytest.warns(ConvergenceWarning, match="Contradiction"):
            assert problem.certify(weights).gap == np.inf


@pytest.mark.filterwarnings("error")
def test_a_violation_within_the_tolerance_is_no_contradiction():
    problem = PairwiseProblem(X, Y, constraints=lambda w: [w[3] >= 9])
    judged = problem.certify(problem.solve().weights - [0, 0, 0, 2e-6])
    assert (judged.feasible, judged.gap) == (True, 0.0)
    assert judged.objective < judged.lower_bound - 1e-7


def test_an_auc_above_its_bound_proves_nothing(monkeypatch):
    monkeypatch.setattr(mip, "search", lambda *args: 0.6)
    with pytest.warns(ConvergenceWarning, match="Contradiction"):
        found = PairwiseProblem(X[:20], Y[:20]).maximize_auc()
    assert (found.optimal, found.upper_bound) == (False, 1.0)
