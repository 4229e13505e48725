"""Several classes and several labels, against listed pairs and scikit-learn."""

import pickle
from itertools import permutations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.constraints import MaxShare
from elam_cvx.errors import BlendWarning
from elam_cvx.io import load_model, save_model
from elam_cvx.stacking import nested_models
from elam_cvx.studies import evaluate
from elam_cvx.studies.baselines import greedy_weights
from tests.support.samples import class_sample

S, Y = class_sample(40)
NAMES = np.array(["cat", "dog", "eel"])
LABELS = np.column_stack([Y == 0, Y == 1, (Y == 2) | (np.arange(40) < 5)]).astype(int)


def listed(w, kind="ovr", weight=None, strata=None, marks=None):
    """The mean of the subproblems' risks, as a CVXPY expression."""
    weight = np.ones(40) if weight is None else weight
    strata = np.zeros(40) if strata is None else strata
    marks = (Y[:, None] == np.arange(3)) if marks is None else marks.astype(bool)
    subproblems = [(k, marks[:, k], ~marks[:, k]) for k in range(3)]
    if kind == "ovo":
        subproblems = [(a, a == Y, b == Y) for a, b in permutations(range(3), 2)]
    total = 0
    for k, ones, zeros in subproblems:
        i, j = np.nonzero(np.outer(ones, zeros) & (strata[:, None] == strata))
        mass = weight[i] * weight[j]
        total += mass / mass.sum() @ cp.logistic((S[j, k] - S[i, k]) @ w) / len(subproblems)
    return total


def optimum(constraints=lambda w: [], **how):
    w = cp.Variable(3)
    return cp.Problem(cp.Minimize(listed(w, **how)), [w >= 0, w <= 10, *constraints(w)]).solve(
        cp.CLARABEL
    )


@pytest.mark.parametrize("kind", ["ovr", "ovo"])
@pytest.mark.parametrize(
    "how", [{}, {"weight": np.arange(40) % 3 * 1.5}, {"strata": np.arange(40) // 14}]
)
def test_the_optimum_is_that_of_the_listed_pairs(kind, how):
    model = ELAMBlender(multi_class=kind, calibration=None).fit(
        S, Y, how.get("weight"), how.get("strata")
    )
    assert model.solution_.status == "optimal"
    assert model.certificate_.objective == pytest.approx(optimum(kind=kind, **how), abs=1e-7)
    assert model.certificate_.objective == pytest.approx(listed(model.weights_, kind, **how).value)
    if "weight" not in how:
        expected = roc_auc_score(Y, model.predict_proba(S), multi_class=kind)
        assert model.training_auc_ == pytest.approx(expected)


def test_constraints_and_max_models():
    capped = ELAMBlender(constraints=MaxShare(0.4), scale="raw").fit(S, Y)
    assert capped.certificate_.objective == pytest.approx(
        optimum(lambda w: [w <= 0.4 * cp.sum(w)]), abs=1e-7
    )
    alone = min(optimum(lambda w, j=j: [cp.sum(w) == w[j]]) for j in range(3))
    assert ELAMBlender(max_models=1, scale="raw").fit(S, Y).certificate_.objective == pytest.approx(
        alone, abs=1e-7
    )


@pytest.mark.parametrize(
    ("name", "known"),
    [("digits", 0.02476100), ("maternal", 0.15974270), ("white_wine", 0.35184488)],
)
def test_known_optima(name, known, classes_folder):
    data = np.load(classes_folder / f"{name}.npz")
    certificate = ELAMBlender(scale="raw").fit(data["scores"].astype(float), data["y"]).certificate_
    assert certificate.gap <= 1e-8
    assert certificate.objective == pytest.approx(known, abs=2e-8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": "auto"},
        {"scale": "rank", "calibration": "isotonic", "multi_class": "ovo"},
        {"scale": "logit", "n_pairs": 300},
    ],
)
def test_predictions_agree_and_survive_saving(options):
    model, new = ELAMBlender(**options).fit(S, NAMES[Y]), class_sample(50, seed=1)[0]
    probability = model.predict_proba(new)
    assert probability.sum(axis=1) == pytest.approx(1)
    assert (model.predict(new) == NAMES[probability.argmax(axis=1)]).all()
    assert (model.decision_function(new).argmax(axis=1) == probability.argmax(axis=1)).all()
    save_model(model, "m.json")
    for copy in (load_model("m.json"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(new) == probability).all()
    assert "3 classes" in model.summary()
    assert not hasattr(model, "threshold_")


def frames(scores, order=(0, 1, 2), prefix=""):
    columns = [prefix + name for name in NAMES]
    return {
        f"m{j}": pd.DataFrame(scores[..., j], columns=columns).iloc[:, list(order)]
        for j in range(3)
    }


def test_columns_go_by_their_classes_names():
    plain = ELAMBlender().fit(S, NAMES[Y])
    model = ELAMBlender().fit(frames(S, (2, 0, 1), "p_"), NAMES[Y])
    assert model.names_ == ("m0", "m1", "m2")
    assert model.predict_proba(frames(S, (1, 0, 2))) == pytest.approx(plain.predict_proba(S))
    with pytest.raises(ValueError, match="'m0' has no column for the class 'dog'"):
        model.fit(frames(S, (0, 2)), NAMES[Y])


def test_an_arrays_columns_out_of_order_are_named():
    scores, y = class_sample(600)
    scores[..., 0] = scores[:, [1, 2, 0], 0]
    with pytest.warns(BlendWarning, match=r"'x0' look out of order.*\[2, 0, 1\]"):
        ELAMBlender().fit(scores, y)


@pytest.mark.parametrize(
    ("options", "scores", "cause"),
    [
        ({}, S[:, :2], "a column for each of the 3 classes"),
        ({}, S[:, 0], r"\(rows, classes, models\)"),
        ({}, np.where(S > 0.9, np.nan, S), "NaN or infinity in row"),
        ({"cost": 0.3}, S, "no threshold"),
        ({"pos_label": 0}, S, "two classes"),
        ({"multi_class": "all"}, S, "multi_class"),
    ],
)
def test_what_is_refused(options, scores, cause):
    with pytest.raises(ValueError, match=cause):
        ELAMBlender(**options).fit(scores, Y)


def test_two_classes_with_a_column_each_are_the_binary_blend():
    scores, y = class_sample(60, 2)
    both, plain = ELAMBlender().fit(scores, y), ELAMBlender().fit(scores[:, 1], y)
    assert (both.predict_proba(scores) == plain.predict_proba(scores[:, 1])).all()


def test_several_labels_with_shared_weights():
    model = ELAMBlender(operating_point={"recall": 1}, scale="raw").fit(
        S, pd.DataFrame(LABELS, columns=NAMES)
    )
    assert model.classes_.tolist() == NAMES.tolist()
    assert model.certificate_.objective == pytest.approx(optimum(marks=LABELS), abs=1e-7)
    assert model.training_auc_ == pytest.approx(roc_auc_score(LABELS, model.decision_function(S)))
    assert (model.predict(S) >= LABELS).all()


def test_several_labels_with_a_set_each():
    model = ELAMBlender(multi_label="separate", scale="auto").fit(S, LABELS)
    each = [ELAMBlender(scale="auto").fit(S[:, k], LABELS[:, k]) for k in range(3)]
    assert model.weights_ == pytest.approx(np.array([one.weights_ for one in each]))
    assert model.certificate_.objective == pytest.approx(
        np.mean([one.certificate_.objective for one in each])
    )
    save_model(model, "m.json")
    expected = np.column_stack([one.predict_proba(S[:, k])[:, 1] for k, one in enumerate(each)])
    assert load_model("m.json").predict_proba(S) == pytest.approx(expected)
    assert "mean over 3 labels" in model.summary()


class TestStack:
    X, y = load_iris(return_X_y=True)

    @pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
    def test_it_blends_the_learners_out_of_fold_scores(self):
        learners = [
            ("nb", GaussianNB()),
            ("svm", LinearSVC()),
            ("xgb", XGBClassifier(n_estimators=3, n_jobs=1)),
        ]
        model = ELAMClassifier(learners, cv=3, constraints=MaxShare(0.4)).fit(self.X, NAMES[self.y])
        expected = cross_val_predict(learners[2][1], self.X, self.y, cv=3, method="predict_proba")
        assert model.oof_scores_[..., 2] == pytest.approx(expected)
        assert model.score(self.X, NAMES[self.y]) > 0.9
        save_model(model, "m.elam")
        loaded = load_model(
            "m.elam",
            trusted=["builtins.bytearray", "xgboost.core.Booster", "xgboost.sklearn.XGBClassifier"],
        )
        assert (loaded.predict_proba(self.X) == model.predict_proba(self.X)).all()

    def test_a_class_that_a_fold_lacks(self):
        rows = np.arange(150)
        splits = [(rows[:100], rows[100:]), (rows[1::2], rows[::2])]
        with pytest.warns(BlendWarning, match="trains without the class 'eel'"):
            model = ELAMClassifier([("nb", GaussianNB())], cv=splits).fit(self.X, NAMES[self.y])
        assert not model.oof_scores_[model.oof_folds_ == 0, 2].any()
        with pytest.raises(ValueError, match="no pairs for the class 'cat'"):
            model.set_params(cv=[(rows[::2], rows[51::2])]).fit(self.X, NAMES[self.y])
        with pytest.raises(ValueError, match="class 'eel' of y has only 1 row"):
            model.set_params(cv=3).fit(self.X[:101], NAMES[self.y[:101]])

    @pytest.mark.parametrize("learner", [nested_models(), LinearRegression()])
    def test_binary_learners_are_refused(self, learner):
        with pytest.raises(ValueError, match="by the base model 'm'"):
            ELAMClassifier([("m", learner)]).fit(self.X, self.y)

    def test_nested_evaluation(self):
        model = ELAMClassifier([("lr", LogisticRegression(max_iter=500))], cv=2)
        assert evaluate(model, self.X, self.y, cv=2)["auc"][0] > 0.97


@pytest.mark.parametrize("kind", ["ovr", "ovo"])
def test_evaluate_agrees_with_scikit_learn(kind):
    scores, y = class_sample(120)
    folds = np.arange(120) // 60
    table = evaluate(
        ELAMBlender(multi_class=kind, calibration=None), frames(scores), NAMES[y], cv=folds
    ).set_index("method")
    assert {"greedy selection", "logistic stacker", "plain average", "m2"} <= set(table.index)
    found = []
    for test in (folds == 0, folds == 1):
        blend = (
            ELAMBlender(multi_class=kind, calibration=None)
            .fit(scores[~test], y[~test])
            .predict_proba(scores[test])
        )
        aucs = [roc_auc_score(y[test], p, multi_class=kind) for p in (blend, scores[test, :, 1])]
        found.append([*aucs, log_loss(y[test], blend), average_precision_score(y[test], blend)])
    ours = [
        *table.loc[["blend", "m1"], "auc"],
        *table.loc["blend", ["log_loss", "average_precision"]],
    ]
    compared = 4 if kind == "ovr" else 3
    assert ours[:compared] == pytest.approx(np.mean(found, axis=0)[:compared])
    assert np.sum(table.attrs["confusion"], axis=1).tolist() == np.bincount(y).tolist()


def test_greedy_selection_goes_by_the_mean_auc():
    total, picks, aucs = 0, [], []
    for _ in range(5):
        tried = [roc_auc_score(np.eye(3)[Y], total + S[..., j]) for j in range(3)]
        picks.append(np.argmax(tried))
        aucs.append(max(tried))
        total = total + S[..., picks[-1]]
    kept = picks[: np.argmax(aucs) + 1]
    assert greedy_weights(S, Y, steps=5) == pytest.approx(
        np.bincount(kept, minlength=3) / len(kept)
    )
