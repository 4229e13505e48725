"""The studies take every option of the problem, with its one default."""

from dataclasses import fields
from inspect import signature

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from elam_cvx import PairwiseProblem
from elam_cvx.constraints import Ridge, Total
from elam_cvx.problem.options import ProblemOptions
from elam_cvx.studies import compare_losses
from elam_cvx.studies.loss_study import Dataset
from elam_cvx.studies.solver_study import Instance, export_instance, load_instance
from tests.support.samples import alternating_scores

X, Y = alternating_scores(0, 40, 3)
DEFAULTS = {field.name: field.default for field in fields(ProblemOptions)}
OTHER = {
    "loss": "squared_hinge",
    "C": 2.0,
    "bounds": (-1, 3),
    "constraints": [Total(1.0)],
    "penalty": [Ridge(0.1)],
    "max_models": 1,
    "max_fpr": 0.9,
    "aggregate": "macro",
    "pos_label": 0,
}


def defaults_of(*functions):
    return {name: p.default for f in functions for name, p in signature(f).parameters.items()}


@pytest.mark.parametrize("takers", [[PairwiseProblem], [Instance], [compare_losses, Dataset]])
def test_every_option_is_a_parameter_with_the_same_default(takers):
    found = {"loss": DEFAULTS["loss"]} if compare_losses in takers else {}  # it has `losses`
    found |= defaults_of(*takers)
    assert {name: found.get(name, "missing") for name in DEFAULTS} == DEFAULTS


@pytest.mark.filterwarnings("ignore:Every weight is 0")
@pytest.mark.parametrize("option", DEFAULTS)
def test_every_option_reaches_the_problem_and_its_export(option):
    rows = {"strata": np.arange(40) // 30}
    usual = PairwiseProblem(X, Y, **rows).solve().objective
    expected = PairwiseProblem(X, Y, **rows, **{option: OTHER[option]}).solve().objective
    instance = Instance(X, Y, **rows, **{option: OTHER[option]})
    for each in (instance, load_instance(export_instance(instance, "out"))):
        assert each.problem().solve().objective == pytest.approx(expected, abs=2e-8)
    assert abs(expected - usual) > 1e-4


def test_instances_are_compared_by_identity():
    assert len({Instance(X, Y), Instance(-X, Y)}) == 2


class Abstaining(GaussianNB):
    def predict_proba(self, X):
        return np.where(X[:, :1] > 0.8, np.nan, super().predict_proba(X))


def test_a_base_model_may_leave_gaps_to_fill():
    data = Dataset(X, Y, estimators=[("a", Abstaining()), ("b", GaussianNB())], cv=2)
    how = {"folds": 2, "n_jobs": 1}
    assert set(compare_losses(data, ["logistic"], missing="fill", **how)["status"]) == {"optimal"}
    with pytest.raises(ValueError, match='missing="fill"'):
        compare_losses(data, ["logistic"], **how)
