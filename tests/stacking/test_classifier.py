"""ELAMClassifier on the folds, tables and base models that people really have."""

import pickle
from typing import ClassVar

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeClassifier

from elam_cvx import ELAMClassifier
from elam_cvx.constraints import MaxShare, MinShare
from elam_cvx.errors import BlendWarning
from elam_cvx.stacking import nested_models
from tests.support.oracle import differences, least_risk
from tests.support.samples import table_sample

X, Y = table_sample()
NUMBERED = np.column_stack([X, np.arange(len(Y))])
NB = [("nb", GaussianNB())]


class Spy(ClassifierMixin, BaseEstimator):
    """Scores by the first column, and logs the row numbers that it finds in the last."""

    log: ClassVar[list] = []

    def __init__(self, sign=1, fault=None):
        self.sign = sign
        self.fault = fault

    def fit(self, X, y, sample_weight=None):
        self.classes_, self.rows_, self.weight_ = np.unique(y), X[:, -1].astype(int), sample_weight
        self.log.append(("fit", self.sign, self.rows_, None))
        if self.fault == "raise" and 40 not in self.rows_:
            raise RuntimeError("broken")
        return self

    def decision_function(self, X):
        self.log.append(("score", self.sign, self.rows_, X[:, -1].astype(int)))
        return np.where((self.fault == "nan") & (X[:, -1] == 40), np.nan, self.sign * X[:, 0])


@pytest.fixture(autouse=True)
def _empty_log():
    Spy.log.clear()


def splits_seen(sign=1):
    rows = [entry[2:] for entry in Spy.log if entry[:2] == ("score", sign)]
    return [(train.tolist(), test.tolist()) for train, test in rows]


def out_of_fold(model, data=X, y=Y, cv=3, **options):
    return cross_val_predict(model, data, y, cv=cv, method="predict_proba", **options)[:, 1]


@pytest.mark.parametrize("pairs", ["pooled", "within-fold"])
def test_algorithm_one_step_by_step(pairs):
    learners = [("lr", LogisticRegression()), *NB]
    model = ELAMClassifier(learners, cv=KFold(3), pairs=pairs, calibration=None).fit(X, Y)
    scores = np.column_stack([out_of_fold(each, cv=KFold(3)) for _, each in learners])
    assert model.oof_scores_ == pytest.approx(scores)
    strata = None if pairs == "pooled" else np.arange(90) // 30
    assert model.solution_.objective == pytest.approx(least_risk(differences(scores, Y, strata)))
    refits = np.column_stack([clone(m).fit(X, Y).predict_proba(X)[:, 1] for _, m in learners])
    assert model.predict_proba(X)[:, 1] == pytest.approx(refits @ model.normalized_weights_)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_no_group_is_on_both_sides(cv, routing):
    groups = np.array(list("abcdefghi"))[np.arange(90) % 9]
    with config_context(enable_metadata_routing=routing):
        ELAMClassifier([("spy", Spy())], cv=cv).fit(NUMBERED, Y, groups=groups)
    assert [set(groups[a]) & set(groups[b]) for a, b in splits_seen()] == [set()] * 3


def test_a_splitter_that_ignores_groups_is_pointed_out():
    with pytest.warns(BlendWarning, match="both sides"):
        ELAMClassifier(NB, cv=list(KFold(3).split(X))).fit(X, Y, groups=np.arange(90) % 9)


@pytest.mark.parametrize(
    "make_cv",
    [
        lambda: TimeSeriesSplit(3),
        lambda: RepeatedKFold(n_splits=3, n_repeats=2),
        lambda: KFold(3).split(X),
        lambda: KFold(3, shuffle=True),
    ],
)
def test_models_share_the_folds_and_only_predicted_rows_count(make_cv):
    model = ELAMClassifier([("a", Spy()), ("b", Spy(sign=-1))], cv=make_cv(), scale="raw").fit(
        NUMBERED, Y
    )
    assert splits_seen(1) == splits_seen(-1)
    rows = np.sort(np.concatenate([test for _, test in splits_seen()]))
    assert np.array_equal(model.oof_rows_, rows)
    assert np.array_equal(model.oof_scores_[:, 0], X[rows, 0])
    expected = least_risk(differences(X[rows, :1], Y[rows]))
    assert model.solution_.objective == pytest.approx(expected)


def test_a_generator_of_splits_survives_clone_refit_and_pickle():
    model = ELAMClassifier(NB, cv=KFold(3).split(X))
    twin = clone(model).fit(X, Y)
    restored = pickle.loads(pickle.dumps(model.fit(X, Y).fit(X, Y)))
    assert np.array_equal(restored.weights_, twin.weights_)


def test_few_positives_mean_fewer_folds_and_never_a_one_class_fit():
    data = np.random.default_rng(0).normal(size=(100, 1))
    y = np.isin(np.arange(100), [40, 41, 90])
    learners = [("lr", LogisticRegression())]
    data += 2 * y[:, None]
    with pytest.warns(BlendWarning, match="3 folds, not cv=10"):
        assert set(ELAMClassifier(learners).fit(data, y).oof_folds_) == {0, 1, 2}
    with pytest.warns(BlendWarning, match="2 groups"):
        ELAMClassifier(learners).fit(data, y, groups=np.arange(100) // 10)
    with pytest.warns(BlendWarning, match=r"Left out splits \[0\]"):
        assert ELAMClassifier(learners, cv=TimeSeriesSplit(3)).fit(data, y).oof_rows_[0] == 50
    with pytest.raises(ValueError, match="only 1 row"):
        ELAMClassifier(learners).fit(data, np.arange(100) == 3)


def test_base_models_see_the_original_labels_frame_and_order():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", "down")})
    frame.loc[::7, "x"] = np.nan
    frame.index = np.random.default_rng(0).permutation(90)
    labels = pd.Series(np.array(["no", "yes"])[Y], index=frame.index)
    columns = make_column_transformer((SimpleImputer(), ["x"]), (OneHotEncoder(), ["kind"]))
    pipeline = make_pipeline(columns, LogisticRegression(class_weight={"no": 1, "yes": 2}))
    model = ELAMClassifier([("p", pipeline)], cv=3).fit(frame, labels)
    expected = np.empty(90)
    for fold in range(3):
        test = model.oof_folds_ == fold
        fitted = clone(pipeline).fit(frame[~test], labels[~test])
        expected[test] = fitted.predict_proba(frame[test])[:, 1]
    assert model.oof_scores_[:, 0] == pytest.approx(expected)
    assert set(model.predict(frame)) == {"no", "yes"}
    with pytest.raises(ValueError, match="order"):
        model.predict(frame[["kind", "x"]])


@pytest.mark.parametrize("kind", ["text", "coo", "csc"])
def test_texts_and_sparse_matrices(kind):
    texts = [" ".join(f"w{j}{value > 0.5}" for j, value in enumerate(row)) for row in X]
    if kind == "text":
        data, learner = texts, make_pipeline(CountVectorizer(), MultinomialNB())
    else:
        data, learner = sparse.coo_matrix(np.abs(X + 3)).asformat(kind), LogisticRegression()
    model = ELAMClassifier([("m", learner)], cv=3, calibration=None).fit(data, Y)
    assert model.oof_scores_[:, 0] == pytest.approx(out_of_fold(learner, data))
    assert model.predict_proba(data) == pytest.approx(learner.fit(data, Y).predict_proba(data))


@pytest.mark.parametrize("routing", [False, True])
def test_sample_weights_reach_the_learner_inside_pipelines_and_searches(routing):
    weight = np.arange(90.0) + 1
    inner = make_pipeline(SimpleImputer(), make_pipeline(Spy()))
    search = GridSearchCV(make_pipeline(Spy()), {"spy__sign": [1]}, scoring="roc_auc", cv=2)
    with config_context(enable_metadata_routing=routing):
        model = ELAMClassifier([("p", inner), ("s", search)], cv=2).fit(NUMBERED, Y, weight)
    assert np.array_equal(model.estimators_[0][-1][-1].weight_, weight)
    assert np.array_equal(model.estimators_[1].best_estimator_[-1].weight_, weight)


def test_a_pipelines_own_routing_requests_are_honoured():
    weight = np.arange(90.0) + 1
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, GaussianNB().set_fit_request(sample_weight=True))
        fitted = ELAMClassifier([("p", pipeline)], cv=2).fit(X, Y, weight).estimators_[0]
    assert fitted[0].mean_ == pytest.approx(X.mean(axis=0))
    assert fitted[1].class_prior_[1] == pytest.approx(np.average(Y, weights=weight))


def test_weight_zero_removes_a_row_from_folds_and_fits():
    weight = (np.arange(90) % 4 > 0).astype(float)
    weighted = ELAMClassifier(NB, cv=3).fit(X, Y, weight)
    removed = ELAMClassifier(NB, cv=3).fit(X[weight > 0], Y[weight > 0])
    assert weighted.oof_scores_[weight > 0] == pytest.approx(removed.oof_scores_)
    assert weighted.weights_ == pytest.approx(removed.weights_)


def test_margins_and_frozen_models():
    earlier = GaussianNB().fit(*table_sample(seed=1))
    learners = [("svm", LinearSVC()), ("old", FrozenEstimator(earlier))]
    model = ELAMClassifier(learners, cv=3, random_state=0).fit(X, Y, np.ones(90))
    assert model.oof_scores_[:, 0].min() < 0
    assert model.oof_scores_[:, 1] == pytest.approx(earlier.predict_proba(X)[:, 1])
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(Y.mean(), abs=0.03)
    scores, words = model.oof_scores_, np.array(["no", "yes"])[Y]
    assert model.fit(X, words).oof_scores_ == pytest.approx(scores)  # 0 and 1 are their codes
    with pytest.raises(ValueError, match=r"'old'.*classes are \['no', 'yes'\]"):
        model.set_params(old=FrozenEstimator(GaussianNB().fit(X, words))).fit(X, Y)


@pytest.mark.parametrize(("fault", "cause"), [("raise", "broken"), ("nan", "NaN")])
def test_a_failing_model_is_named_with_its_fold_and_dropped_on_request(fault, cause):
    model = ELAMClassifier([("bad", Spy(fault=fault)), *NB], cv=KFold(3), calibration=None)
    message = f"'bad' failed in fold 1.*{cause}"
    with pytest.raises(ValueError, match=message):
        model.fit(NUMBERED, Y)
    with pytest.warns(BlendWarning, match=message):
        model.set_params(on_error="drop").fit(NUMBERED, Y)
    assert (model.names_, list(model.dropped_)) == (("nb",), ["bad"])
    assert "Dropped: Base model 'bad'" in model.summary()
    assert model.predict_proba(NUMBERED) == pytest.approx(
        model.estimators_[0].predict_proba(NUMBERED)
    )
    for constraints in (lambda w: [w[0] <= 1], MinShare(0.2, "bad")):
        with pytest.raises(ValueError, match="cannot be dropped"):
            model.set_params(constraints=constraints).fit(NUMBERED, Y)
    with pytest.raises(ValueError, match="Every base model failed"):
        model.set_params(constraints=None, nb="drop").fit(NUMBERED, Y)


def test_models_with_weight_zero_are_not_asked_to_predict():
    model = ELAMClassifier([("wrong", Spy(sign=-1)), ("right", Spy())], cv=2).fit(NUMBERED, Y)
    Spy.log.clear()
    model.predict_proba(NUMBERED)
    assert [entry[:2] for entry in Spy.log] == [("score", 1)]


def test_a_family_gives_a_column_a_member():
    frame = pd.DataFrame(X, columns=list("abc"))
    assert ELAMClassifier(nested_models(), cv=3, calibration=None).fit(frame, Y).names_ == (
        "a",
        "a..b",
        "a..c",
    )
    model = ELAMClassifier(
        [*NB, ("lr", nested_models())], cv=3, constraints=MinShare(0.2, "lr:a"), calibration=None
    )
    model.fit(frame, Y)
    members = [make_column_transformer(("passthrough", list("abc"[:k]))) for k in (1, 2, 3)]
    exact = [make_pipeline(each, LogisticRegression(C=1e12, tol=1e-10)) for each in members]
    for j, learner in enumerate(exact, start=1):
        assert model.oof_scores_[:, j] == pytest.approx(out_of_fold(learner, frame), abs=1e-5)
    refits = [m.fit(frame, Y).predict_proba(frame)[:, 1] for m in (GaussianNB(), *exact)]
    expected = model.normalized_weights_ @ refits
    assert model.predict_proba(frame)[:, 1] == pytest.approx(expected, abs=1e-5)


def seeded_stack(**options):
    learners = [("tree", make_pipeline(ExtraTreeClassifier(min_samples_leaf=5))), *NB]
    return ELAMClassifier(learners, cv=3, random_state=7, **options).fit(X, Y)


def test_the_same_seed_gives_the_same_stack_for_any_n_jobs():
    parallel = seeded_stack(n_jobs=2)
    assert np.array_equal(parallel.oof_scores_, seeded_stack().oof_scores_)
    assert np.array_equal(parallel.predict_proba(X), seeded_stack().predict_proba(X))


def test_base_models_are_fitted_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 1, "protocol": "tcp://", "host": "127.0.0.1"}
    options["dashboard_address"] = "127.0.0.1:0"
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        with joblib.parallel_config("dask"):
            remote = seeded_stack(n_jobs=-1)
        assert cluster.workers[0].state.executed_count > 0
    assert np.array_equal(remote.predict_proba(X), seeded_stack().predict_proba(X))


def test_progress_is_shown_on_request_and_not_in_a_log(capsys):
    seeded_stack()
    assert capsys.readouterr().err == ""
    seeded_stack(progress=True)
    assert "8/8" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": [MinShare(0.8, "spy"), MaxShare(0.2, "spy")]}, None),
        ({"constraints": lambda w: [w[0] >= 2, w[0] <= 1]}, "onstraints"),
        ({"constraints": lambda w: [cp.square(w[0]) >= 1]}, "DCP"),
        ({"constraints": lambda w: [w[0] == cp.Variable(integer=True)]}, "integer"),
        ({"constraints": lambda w: 3}, "constraints"),
        ({"constraints": MaxShare(0.5, "nobody")}, "nobody"),
        ({"penalty": lambda w: -cp.sum_squares(w)}, "penalty"),
        ({"max_models": 0}, "max_models"),
        ({"solver": "nope"}, "nope"),
        ({"cost": 3}, "cost"),
        ({"pairs": "all"}, "pairs"),
        ({"on_error": "skip"}, "on_error"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"cv": 1}, "cv"),
        ({"cv": "five"}, "cv"),
        ({"cv": []}, "no splits"),
        ({"cv": [(range(60), range(50, 90))]}, "row 50 on both sides"),
        ({"cv": [(range(60), [90])]}, "row positions"),
        ({"cv": KFold(90), "pairs": "within-fold"}, "both classes"),
        ({"nb": make_pipeline(KNeighborsClassifier())}, "'nb' cannot take sample_weight"),
        ({"nb": StandardScaler()}, "'nb' has none of"),
        ({"nb": GaussianNB}, "'nb' must be an estimator"),
        ({"estimators": [Spy()]}, "estimators must be"),
        ({"estimators": [("a", Spy()), ("a", Spy())]}, "'a' 2 times"),
        ({"estimators": [("cv", Spy())]}, "named 'cv'"),
    ],
)
def test_bad_settings_are_refused_before_any_base_model_is_fitted(options, message):
    model = ELAMClassifier([("spy", Spy()), *NB]).set_params(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(NUMBERED, Y, np.ones(90))
    assert Spy.log == []
