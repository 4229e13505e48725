"""A frozen blend on later rows, against a champion."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.errors import BlendWarning
from elam_cvx.metrics import auc_interval, compare_auc
from elam_cvx.studies import evaluate
from tests.support.oracle import pair_auc
from tests.support.samples import graded_frame

pytestmark = pytest.mark.filterwarnings("ignore:The blend loses")
X, y = graded_frame(0, 200, 3)
LATER, Y_LATER = graded_frame(1, 200, 3)
OLD = 0.3 * Y_LATER + np.random.default_rng(0).random(200)


def stored(model):
    return FrozenBlend.from_dict(json.loads(json.dumps(model.blend_.to_dict())))


@pytest.fixture(scope="module")
def model():
    return ELAMBlender(scale="logit").fit(X, y)


@pytest.mark.parametrize("form", [lambda m: m, stored, FrozenEstimator])
@pytest.mark.parametrize("options", [{}, {"sample_weight": 1 + OLD, "groups": np.arange(200) // 4}])
def test_the_champion_gets_a_paired_delong_interval(model, form, options):
    later = LATER.assign(old=OLD).iloc[:, ::-1]
    table = evaluate(form(model), later, Y_LATER, frozen=True, champion="old", **options)
    blend, champion = table.iloc[0], table.iloc[1]
    score = model.decision_function(LATER)
    assert (champion["method"], champion["kind"]) == ("old", "champion")
    assert champion["auc"] == pytest.approx(pair_auc(Y_LATER, OLD, options.get("sample_weight")))
    assert tuple(blend[["auc", "auc_low", "auc_high"]]) == pytest.approx(
        auc_interval(Y_LATER, score, **options)[:3]
    )
    assert tuple(champion[["difference", "difference_low", "difference_high"]]) == pytest.approx(
        compare_auc(Y_LATER, score, OLD, **options)[:3]
    )
    assert set(table["method"][2:]) == {"plain average", "m0", "m1", "m2"}
    assert set(table["measured_on"]) == {"the given rows, with frozen weights"}
    assert table.attrs["summary"].count("the champion old") == 1


def test_a_better_champion_is_reported(model):
    with pytest.warns(BlendWarning, match="loses to the champion"):
        table = evaluate(model, LATER, Y_LATER, frozen=True, champion=OLD + 0.6 * Y_LATER)
    assert table["verdict"][1] == "blend loses"


@pytest.mark.parametrize("frozen", [False, True])
def test_a_champion_that_is_in_the_blend_has_one_row(model, frozen):
    table = evaluate(model, LATER, Y_LATER, frozen=frozen, champion="m1", cv=2)
    assert table["kind"][table["method"].str.startswith("m1")].tolist() == ["champion"]


def test_unused_models_may_be_gone_or_incomplete():
    model = ELAMBlender(max_models=1).fit(X, y)
    table = evaluate(model, LATER.drop(columns="m1").assign(m2=np.nan), Y_LATER, frozen=True)
    assert table["method"].tolist() == ["blend", "m0"]


def test_a_champion_beside_unnamed_columns_is_not_taken_for_a_model():
    model = ELAMBlender(scale="raw").fit(X.to_numpy(), y)
    later = pd.concat([pd.Series(OLD, name="old"), LATER], axis=1)
    table = evaluate(model, later, Y_LATER, frozen=True, champion="old")
    assert table["auc"][0] == pytest.approx(pair_auc(Y_LATER, LATER.to_numpy() @ model.weights_))


@pytest.mark.parametrize("form", [lambda m: m, stored])
@pytest.mark.parametrize("weight", [None, 1 + OLD])
def test_the_training_rows_are_labelled_as_such_in_any_order(form, weight):
    model = form(ELAMBlender().fit(X, y, weight))
    backwards = None if weight is None else weight[::-1]
    table = evaluate(model, X[::-1], y[::-1], frozen=True, sample_weight=backwards)
    assert set(table["measured_on"]) == {"the rows that chose the weights (in sample)"}
    assert "in sample" in table.attrs["summary"]


def test_a_frozen_stack_on_later_rows_and_on_its_own():
    stack = ELAMClassifier([("lr", LogisticRegression())], cv=3).fit(X, y)
    table = evaluate(stack, LATER.assign(old=OLD), Y_LATER, frozen=True, champion="old")
    assert table["auc"][0] == pytest.approx(pair_auc(Y_LATER, stack.decision_function(LATER)))
    assert "in sample" not in table.attrs["summary"]
    assert "in sample" in evaluate(stack, X, y, frozen=True).attrs["summary"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": LATER.drop(columns="m0")}, "m0"),
        ({"X": LATER.to_numpy(), "champion": "m0"}, "no column names"),
        ({"X": LATER.assign(old=np.nan), "champion": "old"}, "champion 'old'.*row 0"),
        ({"y": np.array(["no", "yes"])[Y_LATER]}, "fitted on"),
        ({"time": OLD}, "time has no use"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(**{"model": model, "X": LATER, "y": Y_LATER, "frozen": True, **options})


def test_a_stored_blend_cannot_be_cross_validated(model):
    with pytest.raises(ValueError, match="frozen=True"):
        evaluate(stored(model), LATER, Y_LATER)
