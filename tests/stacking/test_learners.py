"""The learners that people have, real boosters among them, and their arguments."""

import json
import re
import shlex
import warnings
import zipfile
from typing import ClassVar

import lightgbm
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFECV, SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from elam_cvx import ELAMClassifier
from elam_cvx.errors import BlendWarning
from elam_cvx.io import load_model, save_model
from elam_cvx.studies import evaluate
from tests.support.commands import read_predictions, run

RNG = np.random.default_rng(0)
Y = (np.arange(240) % 3 == 0).astype(int)
X = Y[:, None] * [1.5, 1.0, 0.0] + RNG.normal(size=(240, 3))
WEIGHT = np.where(Y, 5.0, 1.0)
FOLDS = list(StratifiedKFold(3).split(X, Y))
XGB = XGBClassifier(n_estimators=8, max_depth=2, n_jobs=1)
LGBM = LGBMClassifier(n_estimators=8, num_leaves=4, min_child_samples=5, n_jobs=1, verbose=-1)


def stack(learner, y=Y, data=X, **arguments):
    return ELAMClassifier([("m", learner)], cv=FOLDS, calibration="sigmoid").fit(
        data, y, **arguments
    )


def assert_out_of_fold(model, learner, method="predict_proba", data=X, **params):
    expected = cross_val_predict(learner, data, Y, cv=FOLDS, method=method, params=params)
    assert model.oof_scores_[:, 0] == pytest.approx(expected.reshape(240, -1)[:, -1], abs=1e-6)


def saved_and_loaded(model):
    """With what `save_model` said must be trusted, which is returned too."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        save_model(model, "m.elam")
    trusted = [t for w in caught for t in re.findall(r"--trust (\S+)\.$", str(w.message))]
    types = shlex.split(trusted[0])[0].split(",") if trusted else []
    return load_model("m.elam", trusted=types), types


class Spy(ClassifierMixin, BaseEstimator):
    calls: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None, offset=None, note=None):
        self.calls.append({"X": X, "weight": sample_weight, "offset": offset, "note": note})
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 0]


@pytest.fixture
def calls():
    Spy.calls.clear()
    return Spy.calls


@pytest.mark.parametrize("labels", [("no", "yes"), (-1, 1), (1, 2)])
@pytest.mark.parametrize("place", [1, 0])
def test_xgboost_takes_any_labels_beside_class_weight(labels, place):
    y = np.array(labels)[Y if place else 1 - Y]
    weighted = LogisticRegression(class_weight={labels[1 - place]: 1, labels[place]: 2})
    model = ELAMClassifier([("x", XGB), ("l", weighted)], cv=FOLDS, pos_label=labels[place]).fit(
        X, y
    )
    assert_out_of_fold(model, XGB)
    expected = cross_val_predict(
        LogisticRegression(class_weight={0: 1, 1: 2}), X, Y, cv=FOLDS, method="predict_proba"
    )
    assert model.oof_scores_[:, 1] == pytest.approx(expected[:, 1], abs=1e-6)
    model = ELAMClassifier([("x", XGB)], cv=FOLDS, pos_label=labels[place]).fit(X, y)
    assert (model.predict(X) == y).mean() > 0.8
    assert (saved_and_loaded(model)[0].predict_proba(X) == model.predict_proba(X)).all()


def test_another_failure_is_reported_as_it_was():
    with pytest.raises(ValueError, match=r"\['yes'\]"):
        stack(LogisticRegression(class_weight={"no": 1, "yes!": 2}), np.array(["no", "yes"])[Y])


@pytest.mark.parametrize("how", ["addressed", "pipeline", "routed", "alias", "from a search"])
def test_fit_arguments_arrive_sliced(how, calls):
    given = {"offset": X[:, 0], "note": ["whole"]}
    with config_context(enable_metadata_routing=how not in ("addressed", "pipeline")):
        if how == "addressed":
            stack(Spy(), **{f"m__{key}": value for key, value in given.items()})
        elif how == "pipeline":
            stack(make_pipeline(Spy()), **{f"m__spy__{k}": value for k, value in given.items()})
        elif how == "alias":
            stack(Spy().set_fit_request(offset="shift", note=True), shift=X[:, 0], note=["whole"])
        else:
            model = ELAMClassifier([("m", Spy().set_fit_request(offset=True, note=True))], cv=3)
            (model if how == "routed" else GridSearchCV(model, {"C": [1]}, cv=2)).fit(X, Y, **given)
    assert len(calls) == (12 if how == "from a search" else 4)
    for call in calls:
        assert (call["offset"] == call["X"][:, 0]).all()
        assert call["note"] == ["whole"]


@pytest.mark.parametrize("key", ["offset", "other__offset"])
def test_an_argument_for_no_one_is_refused(key):
    with pytest.raises(ValueError, match=f"{key!r}, which no base model takes"):
        stack(Spy(), **{key: X[:, 0]})


@pytest.mark.parametrize("routing", [True, False])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda spy: spy,
        lambda spy: make_pipeline(StandardScaler(), spy),
        lambda spy: GridSearchCV(spy, {}, scoring="roc_auc", cv=2),
        lambda spy: CalibratedClassifierCV(spy, cv=2),
    ],
)
def test_declined_weights_do_not_arrive(wrap, routing, calls):
    with config_context(enable_metadata_routing=True):
        learner = wrap(Spy().set_fit_request(sample_weight=False))
    with config_context(enable_metadata_routing=routing):
        stack(learner, sample_weight=WEIGHT)
    assert calls
    assert all(call["weight"] is None for call in calls)


def test_one_step_declines_and_the_other_is_weighted(calls):
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = stack(make_pipeline(scaler, Spy()), sample_weight=WEIGHT)
    assert (calls[-1]["weight"] == WEIGHT).all()
    assert model.estimators_[0][0].mean_ == pytest.approx(X.mean(axis=0))


@pytest.mark.parametrize("requested", [True, False])
@pytest.mark.parametrize(
    "wrap",
    [
        OneVsRestClassifier,
        lambda inner: RFECV(inner, min_features_to_select=3, cv=2, scoring="roc_auc"),
        lambda inner: make_pipeline(RFECV(inner, min_features_to_select=3, cv=2), clone(inner)),
    ],
)
def test_weights_reach_wrappers_that_need_routing(wrap, requested):
    with config_context(enable_metadata_routing=requested):
        inner = LogisticRegression()
        model = stack(
            wrap(inner.set_fit_request(sample_weight=True) if requested else inner),
            sample_weight=WEIGHT,
        )
    assert_out_of_fold(model, LogisticRegression(), sample_weight=WEIGHT)
    assert (saved_and_loaded(model)[0].predict_proba(X) == model.predict_proba(X)).all()


def test_a_precomputed_kernel():
    model = stack(SVC(kernel="precomputed"), data=X @ X.T)
    assert_out_of_fold(model, SVC(kernel="precomputed"), "decision_function", X @ X.T)
    linear = stack(SVC(kernel="linear"))
    assert model.predict_proba(X[:5] @ X.T) == pytest.approx(linear.predict_proba(X[:5]), abs=1e-3)
    tables = [
        evaluate(m.set_params(cv=2), data, Y, cv=2) for m, data in ((model, X @ X.T), (linear, X))
    ]
    assert tables[0]["auc"][0] == pytest.approx(tables[1]["auc"][0], abs=1e-3)
    with pytest.raises(ValueError, match="X must be a square array"):
        stack(SVC(kernel="precomputed"))


def test_an_unfitted_stacking_classifier():
    learner = StackingClassifier([("bayes", GaussianNB())], cv=2)
    assert_out_of_fold(stack(learner), learner.set_params(final_estimator=LogisticRegression()))


class Altering(Spy):
    def __init__(self, sizes=(1,)):
        self.sizes = list(sizes)


class Bare:
    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0]


@pytest.mark.parametrize("learner", [Altering(), Bare()])
def test_a_learner_that_cannot_be_cloned(learner):
    model = ELAMClassifier([("odd", learner), ("bayes", GaussianNB())], cv=2)
    with pytest.raises(ValueError, match=r"(?s)'odd' failed to be cloned.*on_error='drop'"):
        model.fit(X, Y)
    with pytest.warns(BlendWarning, match="'odd' failed to be cloned"):
        model.set_params(on_error="drop").fit(X, Y)
    assert (model.names_, list(model.dropped_)) == (("bayes",), ["odd"])


def stopping(kind):
    if kind == "callback":
        return clone(LGBM).set_params(n_estimators=300), {
            "callbacks": [lightgbm.early_stopping(3, verbose=False)]
        }
    return clone(XGB if kind == "xgboost" else LGBM).set_params(
        n_estimators=300, early_stopping_rounds=3
    ), {}


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "callback"])
def test_early_stopping_never_sees_the_rows_that_it_predicts(kind, piped):
    learner, arguments = stopping(kind)
    prefix = f"m__{type(learner).__name__.lower()}__" if piped else "m__"
    learner = make_pipeline(StandardScaler(), learner) if piped else learner
    arguments = {prefix + key: value for key, value in arguments.items()} | {
        "sample_weight": WEIGHT
    }
    labels, tested = np.array(["no", "yes"]), FOLDS[0][1]
    model = stack(learner, labels[Y], **arguments)
    booster = model.estimators_[0][-1] if piped else model.estimators_[0]
    assert (booster.best_iteration if kind == "xgboost" else booster.best_iteration_) < 200
    assert model.training_auc_ > 0.75
    spoilt = Y.copy()
    spoilt[tested] = 1 - Y[tested]
    again = stack(learner, labels[spoilt], **arguments)
    assert (again.oof_scores_[tested] == model.oof_scores_[tested]).all()


def test_validation_rows_from_elsewhere_arrive_whole():
    fresh = Y[:90, None] * [1.5, 1.0, 0.0] + RNG.normal(size=(90, 3))
    learner, _ = stopping("xgboost")
    model = stack(learner, Y + 1, m__eval_set=[(fresh, Y[:90] + 1)], m__verbose=False)
    assert_out_of_fold(model, learner, eval_set=[(fresh, Y[:90])], verbose=False)


@pytest.mark.parametrize("rows", [slice(None), slice(30, 80)])
def test_validation_rows_from_x_are_refused(rows):
    with pytest.raises(ValueError, match="m__eval_set holds rows of X"):
        stack(stopping("xgboost")[0], m__eval_set=[(X[rows].copy(), Y[rows])])
    with pytest.raises(ValueError, match="m__eval_set holds rows of X"):
        stack(stopping("xgboost")[0], m__eval_set=[(X[rows].astype("f4"), Y[rows])])
    stack(stopping("xgboost")[0], data=X.round(), m__eval_set=[(X[::-1].round()[:, ::-1], Y[::-1])])


@pytest.mark.parametrize(
    "learner",
    [
        GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9, 0.1]}, cv=2),
        GridSearchCV(
            GaussianNB(), {"var_smoothing": [0.1]}, cv=StratifiedKFold(2), scoring="roc_auc"
        ),
        VotingClassifier([("a", GaussianNB()), ("b", LogisticRegression())], voting="soft"),
        make_pipeline(SelectKBest(k=2), GaussianNB()),
    ],
)
def test_saved_wrappers_load_as_they_are(learner):
    loaded, trusted = saved_and_loaded(model := stack(learner))
    assert trusted == []
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()


def test_a_saved_booster_names_what_to_trust_and_its_version(monkeypatch):
    _, trusted = saved_and_loaded(stack(LGBM))
    with pytest.raises(ValueError, match=re.escape(f"trusted={trusted!r}")):
        load_model("m.elam")
    manifest = json.loads(zipfile.ZipFile("m.elam").read("manifest.json"))
    assert manifest["base_models"]["versions"]["lightgbm"] == lightgbm.__version__
    monkeypatch.setattr(lightgbm, "__version__", "99.0")
    load_model("m.elam", trusted=trusted)  # it still gives the stored answers
    monkeypatch.setattr(LGBMClassifier, "predict_proba", lambda self, X: np.full((len(X), 2), 0.5))
    with pytest.raises(ValueError, match=r"saved with lightgbm .*, and this is 99\.0"):
        load_model("m.elam", trusted=trusted)


@pytest.mark.parametrize("levels", [["Oslo", "Lima", "Pune"], [30, 10, 20], ["007", "7", "x"]])
@pytest.mark.parametrize("learner", [LGBM, clone(XGB).set_params(enable_categorical=True)])
def test_categories_in_a_file_are_as_in_python(learner, levels):
    codes = np.where(RNG.random(240) < 0.7, 2 * Y, RNG.integers(-1, 3, 240))
    frame = pd.DataFrame({"x": X[:, 1], "city": pd.Categorical.from_codes(codes, levels)})
    _, trusted = saved_and_loaded(model := stack(learner, data=frame))
    new = frame[codes != 0]
    new.to_csv("new.csv", index=False)
    result = run("predict m.elam new.csv --out p.csv --trust", *trusted)
    assert result.status == 0, result.err
    assert read_predictions("p.csv")["probability"].values == pytest.approx(
        model.predict_proba(new)[:, 1]
    )
