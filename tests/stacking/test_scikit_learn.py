"""Both estimators as citizens of scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn import config_context
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.losses import Hinge
from tests.support.oracle import differences
from tests.support.samples import score_sample, table_sample

pytestmark = pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")


def learners():
    return [("lr", LogisticRegression()), ("nb", GaussianNB())]


@parametrize_with_checks(
    [
        ELAMBlender(),
        ELAMClassifier(
            [("lr", LogisticRegression()), ("tree", DecisionTreeClassifier(max_depth=2))], cv=2
        ),
    ]
)
def test_estimator_checks(estimator, check):
    if sklearn.__version__.startswith("1.6.") and "sample_weight_equivalence" in repr(check):
        pytest.skip("scikit-learn 1.6 gives this check's two binary fits different labels")
    check(estimator)


def test_a_stack_in_a_pipeline_is_searched_and_pickled():
    X, y = table_sample()
    pipeline = make_pipeline(StandardScaler(), ELAMClassifier(learners(), cv=2))
    grid = {"elamclassifier__lr__C": [0.5], "elamclassifier__nb": ["drop"]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc", error_score="raise").fit(X, y)
    stack = search.best_estimator_[-1]
    assert stack.names_ == ("lr",)
    assert stack.named_estimators_.lr.C == 0.5
    restored = pickle.loads(pickle.dumps(search))
    assert np.array_equal(restored.predict_proba(X), search.predict_proba(X))


@pytest.mark.parametrize("loss", ["hinge", Hinge()])
def test_the_margin_is_searchable(loss):
    scores, y = score_sample(60)
    blender = ELAMBlender(loss=loss, scale="raw")
    assert blender.get_params()["loss__margin"] == 1.0
    search = GridSearchCV(blender, {"loss__margin": [0.25]}, cv=2, error_score="raise")
    best = search.fit(scores, y).best_estimator_
    expected = np.maximum(0, 0.25 - differences(scores, y) @ best.weights_).mean()
    assert best.solution_.objective == pytest.approx(expected)
    assert blender.get_params()["loss__margin"] == 1.0
    with pytest.raises(ValueError, match="margin"):
        ELAMBlender(scale="raw").set_params(loss__margin=2)


def test_the_blender_as_a_final_estimator_equals_the_classifier():
    X, y = table_sample()
    theirs = StackingClassifier(learners(), final_estimator=ELAMBlender(), cv=3).fit(X, y)
    ours = ELAMClassifier(learners(), cv=3).fit(X, y)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X))


def test_an_outer_loop_routes_groups_to_the_inner_folds():
    X, y = table_sample()
    groups = np.arange(len(y)) % 9
    with config_context(enable_metadata_routing=True):
        result = cross_validate(
            ELAMClassifier(learners(), cv=GroupKFold(3)),
            X,
            y,
            cv=GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    for model, train in zip(result["estimator"], result["indices"]["train"], strict=True):
        placements = set(zip(groups[train], model.oof_folds_, strict=True))
        assert len(placements) == len(set(groups[train]))
