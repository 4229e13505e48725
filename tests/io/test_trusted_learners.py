"""A stack of scikit-learn's own learners loads without a list of types to trust."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import FeatureAgglomeration
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer

from elam_cvx import ELAMClassifier
from elam_cvx.errors import BlendWarning
from elam_cvx.io import load_model, save_model

pytestmark = pytest.mark.filterwarnings("ignore:.*holds training rows")

Y = np.arange(80) % 2
X = pd.DataFrame(Y[:, None] + np.random.default_rng(0).normal(size=(80, 3)), columns=list("abc"))
CITY = pd.Categorical(np.where(X["a"] > 0.5, "Oslo", "Lima"))
LEARNERS = {
    "splines": (make_pipeline(SplineTransformer(), LogisticRegression()), X),
    "boosting with a category": (
        HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5),
        X.assign(a=CITY, b=X["b"].where(X["c"] > -1)),
    ),
    "Gaussian process": (
        GaussianProcessClassifier(2 * Matern() + WhiteKernel(), optimizer=None),
        X,
    ),
    "agglomeration": (make_pipeline(FeatureAgglomeration(), GaussianNB()), X),
    "tuned threshold": (TunedThresholdClassifierCV(GaussianNB(), cv=2, thresholds=3), X),
    "sparse neighbours": (KNeighborsClassifier(), sparse.csr_array(X)),
    "temperature": (CalibratedClassifierCV(GaussianNB(), method="temperature", cv=2), X),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_it_loads_and_predicts_the_same(name):
    if name == "temperature":
        pytest.importorskip("sklearn", minversion="1.8")
    learner, rows = LEARNERS[name]
    stack = ELAMClassifier([("m", learner)], cv=2).fit(rows, Y)
    expected = stack.predict_proba(rows)
    assert stack.weights_[0] > 0
    save_model(stack, "stack")
    np.testing.assert_array_equal(load_model("stack").predict_proba(rows), expected)
    np.testing.assert_array_equal(stack.predict_proba(rows), expected)


def test_a_function_with_arguments_of_the_files_choice_still_needs_trust():
    learner = make_pipeline(FunctionTransformer(partial(np.multiply, 2.0)), GaussianNB())
    with pytest.warns(BlendWarning, match="functools.partial"):
        save_model(ELAMClassifier([("m", learner)], cv=2).fit(X, Y), "stack")
    with pytest.raises(ValueError, match=r"functools\.partial"):
        load_model("stack")
