"""Thresholds for an aim, against a scan of every cut."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from elam_cvx import ELAMBlender
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.decisions import threshold_at
from elam_cvx.io import load_model, save_model
from tests.support.commands import read_predictions, run

AIMS = ["fpr", "recall", "precision", "rate"]
RNG = np.random.default_rng(0)
Y = RNG.random(3000) < 0.02
X = pd.DataFrame(expit(1.5 * Y[:, None] - 4 + RNG.normal(size=(3000, 2))), columns=["a", "b"])


def measured(y, flagged, weight):
    caught, total = weight[flagged & y].sum(), weight[flagged].sum()
    return {
        "fpr": weight[flagged & ~y].sum() / weight[~y].sum(),
        "recall": caught / weight[y].sum(),
        "precision": caught / total if total else -1,
        "rate": total / weight.sum(),
    }


def best_by_scan(y, score, weight, aim, value):
    """The rows that the best cut flags; None if no cut meets the aim."""
    cuts = [score > t for t in [np.inf, *np.unique(score[weight > 0])[::-1], -np.inf]]
    found = [(measured(y, cut, weight), cut) for cut in cuts]
    if aim in ("fpr", "rate"):
        return [cut for m, cut in found if m[aim] <= value][-1]
    met = [(m["recall"], cut) for m, cut in found if m[aim] >= value]
    return (met[0] if aim == "recall" else max(met, key=lambda p: p[0], default=(0, None)))[1]


@pytest.mark.parametrize("aim", AIMS)
def test_against_every_cut(aim):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        y = np.r_[True, False, rng.random(18) < 0.4]
        score = np.round(y + rng.normal(size=20), seed % 2)
        weight = np.r_[1, 1, rng.integers(4, size=18)] if seed % 3 else np.ones(20)
        value = rng.choice([0, 0.1, 0.25, 0.5, 0.8, 1])
        expected = best_by_scan(y, score, weight, aim, value)
        if expected is None:
            with pytest.raises(ValueError, match="No threshold reaches a precision"):
                threshold_at(y, score, precision=value, sample_weight=weight)
        else:
            t = threshold_at(y, score, **{aim: value}, sample_weight=0.1 * weight)
            assert ((score > t) == expected)[weight > 0].all(), seed


@pytest.mark.parametrize("aims", [{}, {"fpr": 0.1, "rate": 0.1}, {"fpr": 2}, {"recall": np.nan}])
def test_bad_aims(aims):
    with pytest.raises(ValueError, match=r"exactly one of|from 0 to 1"):
        threshold_at(Y, X["a"], **aims)


@pytest.mark.parametrize("aim", AIMS)
def test_it_changes_without_a_refit_also_once_saved(aim, tmp_path):
    model, point = ELAMBlender().fit(X, Y), {aim: 0.2}
    expected = best_by_scan(Y, model.blend_.blended_score(X), np.ones(3000), aim, 0.2)
    save_model(model, "plain.json")
    assert (model.set_params(operating_point=point).predict(X) == expected).all()
    assert ((model.decision_function(X) > 0) == expected).all()
    save_model(model, "point.json")
    assert (load_model("point.json").predict(X) == expected).all()
    X.assign(y=Y * 1).to_csv("t.csv", index=False)
    assert run(f"blend t.csv --target y --apply t.csv --out p.csv --{aim} 0.2").status == 0
    assert (read_predictions("p.csv")["label"] == expected).all()
    # A new aim on a stored curve is still met, a few rows short of the best.
    assert run(f"predict plain.json t.csv --out p.csv --{aim} 0.2").status == 0
    flagged = read_predictions("p.csv")["label"].to_numpy() == 1
    reached = {
        "fpr": -flagged[~Y].mean(),
        "rate": -flagged.mean(),
        "recall": flagged[Y].mean(),
        "precision": Y[flagged].mean(),
    }
    assert reached[aim] >= (-0.2 if aim in ("fpr", "rate") else 0.2)
    assert (flagged != expected).sum() < 60


def test_a_thinned_curve_keeps_its_own_point_and_meets_others(monkeypatch):
    monkeypatch.setattr("elam_cvx.decisions.pooling.MOST_CUTS", 90)
    model = ELAMBlender(operating_point={"fpr": 0.123}).fit(X, Y)
    loaded = FrozenBlend.from_dict(model.blend_.to_dict())
    assert len(loaded.curve.cuts) <= 92
    assert loaded.threshold == model.threshold_
    flagged = loaded.with_operating_point({"rate": 0.3}).predict(X)
    assert 0.24 < flagged.mean() <= 0.3


def test_what_is_refused():
    with pytest.raises(ValueError, match="both set the threshold"):
        ELAMBlender(cost=0.1, operating_point={"fpr": 0.1}).fit(X, Y)
    with pytest.raises(ValueError, match="the highest is"):
        ELAMBlender(operating_point={"precision": 1}).fit(X.round(1).clip(upper=0.1), Y)
    data = ELAMBlender().fit(X, Y).blend_.to_dict()
    with pytest.raises(ValueError, match="curve"):
        FrozenBlend.from_dict(data | {"curve": data["curve"][:-400]})
    del data["curve"]
    with pytest.raises(ValueError, match="Fit it again"):
        FrozenBlend.from_dict(data).with_operating_point({"fpr": 0.1})
