"""Whatever the labels are, a base model's scores are those that it gives with labels 0, 1, ..."""

import numpy as np
import pytest
import sklearn
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from elam_cvx import ELAMClassifier
from elam_cvx.errors import BlendWarning
from elam_cvx.studies import evaluate

X, Y3 = make_classification(500, n_informative=8, n_classes=3, random_state=0)
Y = (Y3 > 0) * 1
STOPS = {"n_estimators": 30, "early_stopping_rounds": 3, "verbose": -1, "n_jobs": 1}


def scores(model, y, cv=2, **arguments):
    return ELAMClassifier([("m", model)], cv=cv).fit(X[:400], y[:400], **arguments).oof_scores_


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("labels", [[1, 2], [2, 4], ["a", "b"], [1, 2, 3]])
def test_lightgbm_stops_early_as_with_codes(labels):
    codes = Y if len(labels) == 2 else Y3
    weights = [
        {label: 1 + k for k, label in enumerate(own)} for own in (labels, range(len(labels)))
    ]
    named, coded = (LGBMClassifier(class_weight=each, **STOPS) for each in weights)
    assert scores(named, np.array(labels)[codes]) == pytest.approx(scores(coded, codes))


def test_lightgbm_with_the_users_own_validation_rows():
    given = scores(LGBMClassifier(**STOPS), Y + 1, m__eval_X=X[400:], m__eval_y=Y[400:] + 1)
    coded = scores(LGBMClassifier(**STOPS), Y, m__eval_set=[(X[400:], Y[400:])])
    assert given == pytest.approx(coded)


def test_lightgbm_in_a_search_under_routing():
    grid, weight = {"num_leaves": [4]}, 1.0 + np.arange(400) % 3
    plain = scores(GridSearchCV(LGBMClassifier(**STOPS), grid, cv=2), Y, sample_weight=weight)
    with sklearn.config_context(enable_metadata_routing=True):
        booster = LGBMClassifier(**STOPS).set_fit_request(sample_weight=True)
        search = GridSearchCV(booster.set_score_request(sample_weight=True), grid, cv=2)
        assert scores(search, Y + 1, sample_weight=weight) == pytest.approx(plain)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("labels", [[-1, 0, 1], [0, 1, 2]])
@pytest.mark.parametrize("absent", range(3))
def test_xgboost_in_a_fold_that_lacks_a_class(labels, absent):
    train, test = np.flatnonzero(Y3[:200] != absent), np.arange(200, 400)
    booster = XGBClassifier(n_estimators=3, n_jobs=1)
    found = scores(booster, np.array(labels)[Y3], cv=[(train, test)])[..., 0]
    alone = booster.fit(X[train], np.unique(Y3[train], return_inverse=True)[1])
    assert found == pytest.approx(np.insert(alone.predict_proba(X[test]), absent, 0, axis=1))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_logistic_regression_cv_is_no_search():
    model = LogisticRegressionCV(Cs=2, cv=2)
    found = scores(model, Y, cv=[(np.arange(200), np.arange(200, 400))])
    assert found[:, 0] == pytest.approx(model.fit(X[:200], Y[:200]).predict_proba(X[200:400])[:, 1])


def test_columns_for_pairs_of_classes_are_refused():
    with pytest.raises(ValueError, match="decision_function_shape='ovo'"):
        scores(make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")), Y3)


def test_evaluate_names_the_models_that_it_could_not_refit():
    models = [("old", FrozenEstimator(LogisticRegression().fit(X, Y))), ("new", SVC())]
    with pytest.warns(BlendWarning, match="Could not refit 'old',"):
        table = evaluate(ELAMClassifier(models, cv=2), X, Y, cv=2)
    assert "without refitting the frozen 'old'" in table.attrs["summary"]
