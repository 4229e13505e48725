"""Vectors of risks, against the same vectors on listed pairs."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from elam_cvx import PairwiseProblem
from elam_cvx.atoms import expand, pair_risks, solve
from elam_cvx.errors import TooLargeError
from solvers.races.atoms import VECTOR_MODELS, features, solve_vector_model
from tests.campaign.cases import LOSSES
from tests.campaign.referee import FORMULAS
from tests.support.oracle import assert_solves, conic_value
from tests.support.samples import signed_features

X, y = signed_features(0, 36)
STRATA = np.array(["c", "a", "b"])[np.r_[np.arange(24) // 2 % 3, [0] * 12]]
WEIGHT = 1.0 + np.arange(36) % 4
BY = ["positive", "negative", "stratum"]


def listed(scores, loss, by, strata, weight, max_fpr=1.0):
    def of_row(i):
        others = np.flatnonzero((y != y[i]) & (strata == strata[i]))
        others = others[np.argsort(-scores[others])]
        tops = np.minimum(np.cumsum(weight[others]), max_fpr * weight[others].sum())
        differences = (scores[i] - scores[others]) * (1 if y[i] else -1)
        return np.average(FORMULAS[loss][0](differences), weights=np.diff(tops, prepend=0))

    if by != "stratum":
        return np.array([of_row(i) for i in np.flatnonzero(y == (by == "positive"))])
    groups = [np.flatnonzero((strata == label) & (y == 1)) for label in np.unique(strata)]
    return np.array([np.average(list(map(of_row, g)), weights=weight[g]) for g in groups])


@pytest.mark.parametrize("by", BY)
@pytest.mark.parametrize("loss", [name for name in LOSSES if name != "sigmoid"])
def test_values_and_gradients_are_those_of_listed_pairs(loss, by):
    w = cp.Variable(4)
    partial = [0.55] * (by != "negative" and loss not in ("squared", "huber"))
    for strata in [STRATA] + [None] * (by != "stratum"):
        labels = np.zeros(36) if strata is None else strata
        for size, max_fpr, form in [(1, 1.0, np.array), (30, 1.0, sparse.csr_array)] + [
            (1, share, np.array) for share in partial
        ]:
            options = {"strata": strata, "sample_weight": WEIGHT, "max_fpr": max_fpr}
            risks = pair_risks(form(X), y, w, by=by, loss=LOSSES[loss], **options)
            w.value = size * np.array([0.31, -0.72, 0.13, 0.54])
            around = [X @ (w.value + step) for step in [0, *(1e-6 * np.r_[np.eye(4), -np.eye(4)])]]
            true, *near = (listed(s, loss, by, labels, WEIGHT, max_fpr) for s in around)
            values, errors = risks.evaluate(w.value)
            assert (np.abs(values - true) <= errors).all()
            np.testing.assert_allclose(risks.value, true, rtol=1e-10, atol=1e-12)
            slopes = (np.array(near[:4]) - near[4:]) / 2e-6
            np.testing.assert_allclose(risks.grad[w].toarray(), slopes, rtol=1e-5, atol=1e-6)


MODELS = {
    "max": lambda r, w: (cp.max(r) + 0.01 * cp.sum_squares(w), []),
    "cvar": lambda r, w: (cp.cvar(r, 0.6) + 0.02 * cp.norm1(w), []),
    "log_sum_exp": lambda r, w: (0.5 * cp.log_sum_exp(2 * r), [cp.norm(w) <= 2]),
    "norm": lambda r, w: (cp.norm(r, 4), [cp.abs(w) <= 3]),
    "capped": lambda r, w: (cp.sum_squares(w - 1), [r <= 1.2]),
}


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("by", BY)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_the_optimum_is_that_on_listed_pairs(model, by, loss):
    w = cp.Variable(4)
    risks = pair_risks(X, y, w, by=by, loss=loss, strata=STRATA, sample_weight=WEIGHT)
    objective, constraints = MODELS[model](risks, w)
    problem = cp.Problem(cp.Minimize(objective), constraints)
    optimum = conic_value(expand(problem))
    assert problem.objective.value == pytest.approx(
        optimum, abs=1e-6
    )  # so expand is the same model
    assert_solves(solve(problem), optimum)


def test_two_way_partial_auc():
    w = cp.Variable(4)
    risks = pair_risks(X, y, w, by="positive", max_fpr=0.7)
    problem = cp.Problem(cp.Minimize(cp.cvar(risks, 0.2) + 0.01 * cp.sum_squares(w)))
    optimum = conic_value(expand(problem))
    assert problem.objective.value == pytest.approx(optimum, abs=1e-6)
    assert_solves(solve(problem), optimum)


def test_the_cvar_of_the_negatives_is_the_partial_risk():
    w = cp.Variable(4, bounds=[-3, 3])
    problem = cp.Problem(cp.Minimize(cp.cvar(pair_risks(X, y, w, by="negative"), 0.4)))
    partial = PairwiseProblem(X, y, bounds=(-3, 3), max_fpr=0.6)
    assert_solves(solve(problem), partial.solve().objective)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "row"}, "by must be"),
        ({"by": "stratum"}, "needs strata"),
        ({"by": "negative", "max_fpr": 0.5}, "cp.cvar"),
        ({"by": "stratum", "strata": np.where(np.arange(36), STRATA, "z")}, "1 of the 4 entries"),
        ({"by": "positive", "sample_weight": np.arange(36) != y.argmax()}, "no pair"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        pair_risks(X, y, cp.Variable(4), **options)


def test_a_jacobian_beyond_the_memory_is_refused():
    n = 200_000
    with pytest.raises(TooLargeError, match="Jacobian"):
        pair_risks(
            sparse.eye_array(n, format="csr"), np.arange(n) % 2, cp.Variable(n), by="positive"
        )


@pytest.mark.slow
@pytest.mark.usefixtures("uci_folder")
@pytest.mark.parametrize(
    ("name", "optimum"),
    list(
        zip(
            VECTOR_MODELS, [0.05904569, 0.06616150, 0.11545863, 0.25711075, 0.15461021], strict=True
        )
    ),
)
def test_optima_on_spambase(name, optimum):
    """These were found on the five million listed pairs."""
    result = solve_vector_model(name, *features())
    assert result.objective == pytest.approx(optimum, abs=2e-8)
    assert result.lower_bound <= optimum + 1e-8
