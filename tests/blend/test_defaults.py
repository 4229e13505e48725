"""The blend that users get without setting anything."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, roc_auc_score

from elam_cvx import ELAMBlender, PairwiseProblem
from elam_cvx.errors import BlendWarning

RNG = np.random.default_rng(0)
RISK = RNG.normal(-4.5, 2, 30_000)
Y = RNG.random(len(RISK)) < expit(RISK)
OLD, NEW = slice(15_000), slice(15_000, None)


@pytest.mark.filterwarnings("error")
def test_a_class_weighted_model_does_not_drag_the_blend_below_its_best_input():
    noise = RNG.normal(size=(2, len(Y)))
    scores = expit(np.column_stack([RISK + 0.4 * noise[0], 0.6 * (RISK + 3.5 + 1.3 * noise[1])]))
    blended = ELAMBlender().fit(scores[OLD], Y[OLD]).predict_proba(scores[NEW])[:, 1]
    assert roc_auc_score(Y[NEW], blended) > roc_auc_score(Y[NEW], scores[NEW, 0]) - 0.001
    assert log_loss(Y[NEW], blended) < 1.01 * log_loss(Y[NEW], scores[NEW, 0])


@pytest.mark.parametrize("calibration", ["auto", "sigmoid"])
def test_the_sigmoid_puts_no_floor_under_small_raw_probabilities(calibration):
    scores = expit(RISK[:, None] + 0.3 * RNG.normal(size=(len(Y), 2)))
    model = ELAMBlender(scale="raw", calibration=calibration).fit(scores[OLD], Y[OLD])
    safe = RISK[NEW] < np.median(RISK)
    stated = model.predict_proba(scores[NEW][safe])[:, 1].mean()
    assert stated == pytest.approx(expit(RISK[NEW][safe]).mean(), rel=0.25)


def test_no_calibration_is_the_papers_method():
    scores = expit(RISK[:2000, None] + RNG.normal(size=(2000, 2)))
    model = ELAMBlender(calibration=None).fit(scores, Y[:2000])
    assert model.weights_ == pytest.approx(PairwiseProblem(scores, Y[:2000]).solve().weights)
    assert model.predict_proba(scores)[:, 1] == pytest.approx(scores @ model.normalized_weights_)
    assert "the scores as they are" in model.summary()


@pytest.mark.parametrize("pos_label", ["fraud", "ok"])
def test_a_tie_at_the_threshold_follows_the_decision_function(pos_label):
    y = np.array(["fraud", "ok"] * 20)
    votes = np.where(y == pos_label, [1, 1, 0.5, 0.5] * 10, [0, 0, 0.5, 0.5] * 10)[:, None]
    model = ELAMBlender(pos_label=pos_label, calibration=None).fit(votes, y)
    rows = [[0.0], [0.5], [1.0]]
    assert (model.predict(rows) == model.classes_[(model.decision_function(rows) > 0) * 1]).all()


def test_a_sparse_feature_that_speaks_for_the_negative_class_is_named():
    X = RNG.normal(size=(400, 30)) * (RNG.random((400, 30)) < 0.7)
    y = X[:, 0] - 3 * X[:, 17] + RNG.normal(size=400) > 0
    with pytest.warns(BlendWarning, match="'x17' looks reversed.*bounds="):
        ELAMBlender().fit(sparse.csr_array(X), y)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("as_probabilities", [True, False])
def test_swapped_axes_are_refused(n_classes, as_probabilities):
    y = np.arange(300) % n_classes
    scores = 1.5 * np.eye(n_classes)[y][..., None] + RNG.normal(size=(300, n_classes, n_classes))
    scores = softmax(scores, axis=1) if as_probabilities else scores
    model = ELAMBlender().fit(scores, y)
    with pytest.raises(ValueError, match="swapaxes"):
        ELAMBlender().fit(scores.swapaxes(1, 2), y)
    if as_probabilities:
        with pytest.raises(ValueError, match="swapaxes"):
            model.predict(scores.swapaxes(1, 2))
