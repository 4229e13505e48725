"""The models' table, against plain refits."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from elam_cvx import ELAMBlender
from elam_cvx.constraints import MinShare
from elam_cvx.studies import assess_models
from tests.support.samples import class_sample

RNG = np.random.default_rng(0)
Y = np.arange(300) % 2
X = pd.DataFrame(
    Y[:, None] * [1.2, 0.7, 0, 0] + RNG.normal(size=(300, 4)),
    columns=["good", "fair", "noise", "twin"],
)
X["twin"] = X["fair"] + 0.05 * X["twin"]
FOLDS = np.arange(300) // 150


def held_out(columns):
    fits = [
        (ELAMBlender(scale="raw").fit(X[columns][~test], Y[~test]), test)
        for test in (FOLDS == 0, FOLDS == 1)
    ]
    return np.mean([roc_auc_score(Y[test], fit.decision_function(X[test])) for fit, test in fits])


def test_each_column_is_what_refits_give():
    found = assess_models(ELAMBlender(scale="raw"), X, Y, n_bootstrap=60, cv=FOLDS)
    table, whole = found.set_index("model").loc[X.columns], ELAMBlender(scale="raw").fit(X, Y)
    assert table["share"].tolist() == pytest.approx(whole.normalized_weights_)
    for name, row in table.iterrows():
        others = list(X.columns.drop(name))
        assert row["auc"] == pytest.approx(roc_auc_score(Y, X[name]))
        rise = (
            ELAMBlender(scale="raw").fit(X[others], Y).solution_.objective
            - whole.solution_.objective
        )
        assert row["drop_objective"] == pytest.approx(rise, abs=3e-7)
        assert row["drop_auc"] == pytest.approx(held_out(list(X)) - held_out(others), abs=6e-4)
    samples = [RNG.choice(300, 300) for _ in range(60)]
    shares = [
        ELAMBlender(scale="raw").fit(X.iloc[rows], Y[rows]).normalized_weights_[0]
        for rows in samples
    ]
    ends = table.loc["good", ["share_low", "share_high"]].tolist()
    assert ends == pytest.approx(np.quantile(shares, [0.025, 0.975]), abs=0.06)
    assert table.loc["good", "chosen"] == 1 > table.loc["twin", "chosen"] > 0
    first = found.attrs["by_count"][0]
    assert (first["n_models"], first["models"]) == (1, ["good"])
    assert first["auc"] == pytest.approx(held_out(["good"]))
    assert found.attrs["by_count"][1]["auc"] > first["auc"]


def test_groups_are_resampled_whole():
    """Copies of a row are no more evidence, once they are known for copies."""
    copies = np.arange(100).repeat(9)

    def width(rows, **how):
        table = assess_models(
            ELAMBlender(), X.iloc[rows, :2], Y[rows], n_bootstrap=60, cv=None, **how
        )
        return (table["share_high"] - table["share_low"])[0]

    assert width(copies, groups=copies) == pytest.approx(width(np.arange(100)), rel=0.35)
    assert width(copies) < 0.55 * width(copies, groups=copies)


def test_a_model_that_a_constraint_needs():
    model = ELAMBlender(bounds=({"noise": 0.1}, 10))
    table = assess_models(model, X, Y, n_bootstrap=3, cv=2).set_index("model")
    assert table.loc["noise", ["chosen", "drop_objective"]].tolist() == [1, np.inf]
    model = ELAMBlender(constraints=MinShare(0.1, "noise"))
    table = assess_models(model, X, Y, n_bootstrap=3, cv=None).set_index("model")
    assert table.loc["noise", "drop_objective"] == np.inf


def test_several_classes():
    scores, y = class_sample(120)
    table = assess_models(ELAMBlender(scale="logit"), scores, y, n_bootstrap=10, cv=2)
    assert table["model"][0] == "x0"
    assert table["auc"][0] == pytest.approx(roc_auc_score(y, scores[..., 0], multi_class="ovr"))
    assert table["drop_auc"][0] > 0.03
