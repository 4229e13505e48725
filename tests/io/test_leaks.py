"""What a saved model gives away about its training rows, and what it says of that."""

import base64
import json
import pickle
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from sklearn.impute import KNNImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.errors import BlendWarning
from elam_cvx.io import load_model, save_model

RNG = np.random.default_rng(0)
Y = RNG.random(2000) < 0.1
S = expit(Y[:, None] - 2.5 + RNG.normal(size=(2000, 3)))
RULES = [{}, {"cost": 0.1}, {"operating_point": {"recall": 0.013}}]


@pytest.mark.parametrize("weight", [None, RNG.integers(1, 50, 2000), RNG.random(2000)])
@pytest.mark.parametrize("rule", RULES)
def test_no_stored_part_covers_fewer_than_twenty_rows(rule, weight):
    model = ELAMBlender(**rule).fit(S, Y, weight)
    save_model(model, "b.json")
    stored = json.loads(Path("b.json").read_text())["blend"]
    numbers = np.frombuffer(zlib.decompress(base64.b64decode(stored["curve"])))
    cuts = np.union1d(numbers[: len(numbers) // 3 + 1], stored["cost_cuts"]["thresholds"])
    score = model.blend_.blended_score(S)
    assert np.histogram(score, cuts)[0].min() >= 20
    unpickled = pickle.loads(pickle.dumps(model))
    assert np.histogram(score, unpickled.blend_.curve.cuts[::-1])[0].min() >= 20
    assert load_model("b.json").threshold_ == unpickled.threshold_ == model.threshold_


@pytest.mark.parametrize(
    "learner", [KNeighborsClassifier(), SVC(), make_pipeline(KNNImputer(), GaussianNB())]
)
def test_saving_training_rows_is_announced(learner):
    stack = ELAMClassifier([("keeper", learner)], cv=2).fit(S[:300], Y[:300])
    with pytest.warns(BlendWarning, match="holds training rows, which 'keeper'"):
        save_model(stack, "s.elam")


def test_a_stack_that_keeps_no_rows_is_saved_quietly():
    stack = ELAMClassifier([("bayes", GaussianNB())], cv=2).fit(S, Y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        save_model(stack, "s.elam")
    assert not [each for each in caught if each.category is BlendWarning]
