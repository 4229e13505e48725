"""The other metrics and the segments, against scikit-learn on each fold."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.io import load_model, save_model
from elam_cvx.metrics import auc_interval
from elam_cvx.studies import evaluate
from tests.support.commands import run

RNG = np.random.default_rng(0)
Y, SITE = RNG.random(600) < 0.3, np.array(["north", "south", "west"])[np.arange(600) % 3]
SIGNAL = Y * np.where(SITE == "south", 0.2, 1.5)
X = pd.DataFrame(expit(SIGNAL[:, None] - 1 + RNG.normal(size=(600, 2))), columns=["a", "b"])
FOLDS, WEIGHT = np.arange(600) // 300, 1 + RNG.random(600)


def test_each_metric_is_scikit_learns():
    how = {"cv": FOLDS, "sample_weight": WEIGHT, "scored_fpr": 0.2}
    table = evaluate(ELAMBlender(operating_point={"recall": 0.8}), X, Y, **how).set_index("method")
    found, confusion = {"blend": [], "a": []}, 0
    for test in (FOLDS == 0, FOLDS == 1):
        fit = ELAMBlender(operating_point={"recall": 0.8}).fit(X[~test], Y[~test], WEIGHT[~test])
        y, weights = Y[test], {"sample_weight": WEIGHT[test]}
        confusion += metrics.confusion_matrix(y, fit.predict(X[test]), **weights)
        for method, p in (("blend", fit.predict_proba(X[test])[:, 1]), ("a", X["a"][test])):
            cuts = [
                metrics.confusion_matrix(y, p >= t, normalize="true", **weights)[:, 1]
                for t in np.sort(p[y])[::-1][20:60]
            ]
            others = (metrics.average_precision_score, metrics.log_loss, metrics.brier_score_loss)
            found[method].append(
                [
                    metrics.roc_auc_score(y, p, max_fpr=0.2, **weights),
                    max(true for false, true in cuts if false <= 0.2),
                    *(metric(y, p, **weights) for metric in others),
                ]
            )
    columns = ["partial_auc", "recall_at_fpr", "average_precision", "log_loss", "brier"]
    for method, values in found.items():
        assert table.loc[method, columns].tolist() == pytest.approx(np.mean(values, axis=0))
    assert table.attrs["confusion"] == pytest.approx(confusion)
    assert np.isnan(table.loc["logistic stacker", "log_loss"])


def test_segments():
    model, segments = (
        ELAMBlender().fit(X[:90], Y[:90]),
        np.where(Y & (SITE == "west"), "ones", SITE),
    )
    table = evaluate(model, X, Y, frozen=True, segments=segments)
    south, north, *without = table.attrs["segments"]
    for record in (south, north):
        inside = segments == record["segment"]
        expected = auc_interval(Y[inside], model.decision_function(X[inside]))
        assert [record[key] for key in ("auc", "auc_low", "auc_high")] == pytest.approx(
            expected[:3]
        )
    assert [np.isnan(record["auc"]) for record in without] == [True, True]
    assert "The worst segment is 'south'" in table.attrs["summary"]


def test_the_command():
    X.assign(y=Y, site=SITE).to_csv("t.csv", index=False)
    result = run("evaluate t.csv --target y --segment site --cv 2 --scored-fpr 0.05")
    assert result.err == ""
    assert "recall at 5% FPR" in result.out
    assert "The blend flags" in result.out
    assert "worst segment is 'south'" in " ".join(result.out.split())


def test_a_loaded_stack_is_given_features():
    stack = ELAMClassifier([("bayes", GaussianNB()), ("linear", LogisticRegression())], cv=2)
    save_model(stack.fit(X[:300].to_numpy(), Y[:300]), "m.elam")
    later = X[300:].to_numpy()
    table = evaluate(load_model("m.elam"), later, Y[300:], frozen=True)
    assert table["auc"][0] == pytest.approx(
        metrics.roc_auc_score(Y[300:], stack.decision_function(later))
    )
