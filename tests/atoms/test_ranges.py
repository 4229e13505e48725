"""Far bounds, caps on risks and losses without a declared minimum, against listed pairs."""

import cvxpy as cp
import numpy as np
import pytest

from elam_cvx.atoms import pair_risk, pair_risks, solve
from elam_cvx.errors import ConvergenceWarning
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.compilation import Compiled
from elam_cvx.feasible.propagation import propagate
from elam_cvx.losses import Loss
from elam_cvx.losses.floor import least_loss
from elam_cvx.solve.bounds.enclosure import enclosing_box
from tests.campaign.cases import Huber
from tests.support.oracle import assert_solves, conic_value, listed_risk
from tests.support.samples import signed_features

X, y = signed_features(0, 36)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("far", [1e9, np.inf])
def test_far_bounds_in_the_general_route(loss, far):
    w = cp.Variable(4)
    problem = cp.Problem(cp.Minimize(pair_risk(X, y, 2 * w, loss=loss)), [w >= -far, w <= far])
    assert_solves(solve(problem), conic_value(cp.Problem(cp.Minimize(listed_risk(X, y, w, loss)))))


def test_a_cap_on_a_risk_confines_its_argument():
    def problem(risk):
        w = cp.Variable(4)
        return cp.Problem(cp.Minimize(np.arange(4.0) @ w), [risk(X, y, w) <= 0.68])

    assert_solves(solve(problem(pair_risk)), conic_value(problem(listed_risk)))


def test_a_cap_that_leaves_a_way_out_proves_nothing():
    w = cp.Variable(4)
    separating = np.c_[X[:, :3], y]
    problem = cp.Problem(cp.Minimize(w[0]), [pair_risk(separating, y, w) <= 0.68])
    with pytest.warns(ConvergenceWarning):
        assert solve(problem, max_iter=30).lower_bound == -np.inf


def test_an_added_variable_between_far_bounds():
    def problem(risk, far):
        w = cp.Variable(4)
        return cp.Problem(cp.Minimize(risk(X, y, w)), [cp.geo_mean(w[:2]) >= 0.9, w >= 0, w <= far])

    assert_solves(solve(problem(pair_risk, 1e9)), conic_value(problem(listed_risk, 100)))


def test_a_vector_of_a_loss_that_declares_no_minimum():
    w = cp.Variable(4)
    risks, ridge = pair_risks(X, y, w, by="negative", loss=Huber()), 0.01 * cp.sum_squares(w)
    optimum = conic_value(cp.Problem(cp.Minimize(listed_risk(X, y, w, "huber") + ridge)))
    assert_solves(solve(cp.Problem(cp.Minimize(cp.mean(risks) + ridge))), optimum)


@pytest.mark.parametrize("centre", [-300.0, 0.0, 0.7, 5e4])
def test_the_rough_minimum_of_a_loss(centre):
    class Bowl(Loss):
        def value(self, d):
            return (d - centre) ** 2 - 7

        def derivative(self, d):
            return 2 * (d - centre)

    assert -np.inf < least_loss(Bowl()) < -7


def test_a_loss_that_keeps_falling_has_no_minimum():
    class Falling(Loss):
        def value(self, d):
            return np.logaddexp(0, -d) - 1e-9 * d

        def derivative(self, d):
            return -np.exp(-np.logaddexp(0, d)) - 1e-9

    assert least_loss(Falling()) == -np.inf


def test_a_derivative_that_is_wrong_far_out_gives_no_minimum():
    class CutOff(Loss):
        def value(self, d):
            return -np.log1p(np.maximum(d, 0)) - np.minimum(d, 0)

        def derivative(self, d):
            return -1.0 * (d < 1e3) / (1 + np.maximum(d, 0))

    assert least_loss(CutOff()) == -np.inf


@pytest.mark.parametrize("top", [1.0, 1e3, 1e9])
def test_a_logarithm_has_a_narrow_range(top):
    t, v = cp.Variable(), cp.Variable()
    program = Compiled.of([t, v], cp.Constant(0), [t <= cp.log(v), v <= top]).program
    assert np.log(top) <= propagate(program, Box.unbounded(2)).upper[0] <= np.log(top) + 3


def test_only_the_faces_that_fail_move_out():
    def bound_on(box, face):  # of |w[0]| / 20 + |w[1]|, in which w[2] plays no part
        return np.abs(face.origin) @ [1 / 20, 1, 0]

    given = Box(np.full(3, -1e9), np.full(3, 1e9))
    box = enclosing_box(given, np.zeros(3), np.ones(3), 1.0, bound_on)
    assert box.upper.tolist() == (-box.lower).tolist() == [30, 1, 1e9]
    assert enclosing_box(Box.unbounded(3), np.zeros(3), np.ones(3), 1.0, bound_on) is None
