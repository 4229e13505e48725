"""``pos_label`` is the class that high scores stand for. scikit-learn's conventions hold."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC

from elam_cvx import ELAMBlender, ELAMClassifier, PairwiseProblem
from elam_cvx.io import load_model, save_model
from elam_cvx.reports import write_report
from elam_cvx.stacking import nested_models
from elam_cvx.studies import compare_losses, evaluate
from elam_cvx.studies.loss_study import Dataset
from tests.support.commands import read_predictions, run

Y = np.arange(200) % 3 == 0
X = pd.DataFrame(Y[:, None] + np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
LABELS = np.where(Y, "bad", "good")


def assert_mirrors(model, plain, labels=LABELS):
    """``model`` has the positive label first, and ``plain`` was fitted on booleans."""
    positive, negative = labels[:2]
    assert model.classes_.tolist() == [positive, negative]
    assert model.weights_ == pytest.approx(plain.weights_, abs=1e-3)
    assert model.predict_proba(X) == pytest.approx(plain.predict_proba(X)[:, ::-1], abs=1e-4)
    assert model.decision_function(X) == pytest.approx(-plain.decision_function(X), abs=1e-3)
    assert (model.predict(X) == np.where(plain.predict(X), positive, negative)).all()


def test_the_problem():
    X.assign(y=LABELS).to_parquet("t.parquet")
    for data in ((X, LABELS), ("t.parquet", "y")):
        problem = PairwiseProblem(*data, pos_label="bad")
        assert problem.classes.tolist() == ["good", "bad"]
        assert problem.objective([1, 2]) == pytest.approx(PairwiseProblem(X, Y).objective([1, 2]))
    with pytest.raises(ValueError, match="pos_label='ugly' is not one of the labels"):
        PairwiseProblem(X, LABELS, pos_label="ugly")


def test_the_blender_and_its_file(tmp_path):
    model, plain = (
        ELAMBlender(pos_label="bad", cost=0.3).fit(X, LABELS),
        ELAMBlender(cost=0.3).fit(X, Y),
    )
    assert_mirrors(model, plain)
    save_model(model, "m.json")
    assert_mirrors(load_model("m.json"), plain)
    X.to_csv("new.csv", index=False)
    assert run("predict m.json new.csv --out p.csv --json").json["positive"] == "bad"
    assert read_predictions("p.csv")["probability"].values == pytest.approx(
        plain.predict_proba(X)[:, 1]
    )


def test_scorers_see_the_right_direction():
    ours = cross_val_score(ELAMBlender(pos_label="bad"), X, LABELS, scoring="roc_auc", cv=2)
    assert ours == pytest.approx(cross_val_score(ELAMBlender(), X, Y, scoring="roc_auc", cv=2))


@pytest.mark.parametrize(
    "learner", [LogisticRegression(), LinearSVC(), LinearRegression(), nested_models()]
)
def test_a_stack(learner):
    labels = np.where(Y, 0, 1)
    model = ELAMClassifier([("m", learner)], cv=2, pos_label=0).fit(X, labels)
    plain = ELAMClassifier([("m", learner)], cv=2).fit(X, Y)
    assert model.training_auc_ == pytest.approx(plain.training_auc_, abs=1e-3)
    assert model.predict_proba(X) == pytest.approx(plain.predict_proba(X)[:, ::-1], abs=1e-3)
    save_model(model, "m.elam")
    assert (load_model("m.elam").predict_proba(X) == model.predict_proba(X)).all()


def test_the_studies_and_the_report():
    model = ELAMBlender(pos_label="bad").fit(X, LABELS)
    for how in ({"cv": 2}, {"frozen": True}):
        expected = evaluate(ELAMBlender().fit(X, Y), X, Y, **how)["auc"].tolist()
        assert evaluate(model, X, LABELS, **how)["auc"].tolist() == pytest.approx(expected)
    assert "67 are positive" in write_report("r.html", model, X, LABELS, cv=2).read_text()
    both = [Dataset(X, LABELS, pos_label="bad", name="words"), Dataset(X, Y)]
    table = compare_losses(both, ["logistic"], cv=2, n_jobs=1, optimum_pairs=0)
    assert table["auc"][:2].tolist() == pytest.approx(table["auc"][2:].tolist())


@pytest.mark.parametrize("kind", [dict, pl.DataFrame, pa.table])
def test_scores_by_name_in_other_containers(kind):
    columns, plain = {name: X[name].to_numpy() for name in X}, ELAMBlender().fit(X, Y)
    model = ELAMBlender().fit(kind(columns), Y)
    assert model.names_ == tuple(model.feature_names_in_) == ("a", "b")
    backwards = kind(dict(reversed(columns.items())))
    assert (model.predict_proba(backwards) == plain.predict_proba(X)).all()
    if kind is not pa.table:
        assert set(evaluate(model, kind(columns), Y, cv=2)["method"]) >= {"a", "b"}


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        ({}, "empty mapping"),
        ({"a": X["a"], "b": X["b"][1:]}, "'b' of scores has length 199"),
        ({"a": X["a"], "b": X["b"][::-1]}, "'b' of scores has another index"),
        ({"a": np.ones((200, 3))}, "a column for each of the 2 classes"),
    ],
)
def test_a_bad_mapping(scores, cause):
    with pytest.raises(ValueError, match=cause):
        ELAMBlender().fit(scores, Y)
