"""Cross-validation of a blend: the table against a loop written out by hand."""

import importlib
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneOut, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elam_cvx.studies
from elam_cvx import ELAMBlender
from elam_cvx.constraints import MinShare
from elam_cvx.errors import BlendWarning
from elam_cvx.studies import evaluate
from elam_cvx.studies.evaluation.table import AHEAD, BEST_MODEL, WINS, verdict_in_words
from tests.support.oracle import pair_auc, pair_wins, plain_greedy
from tests.support.samples import graded_frame

pytestmark = pytest.mark.filterwarnings("ignore:The blend loses")
NUMBERS = ["auc", "auc_low", "auc_high", "difference", "difference_low", "difference_high"]


@pytest.fixture
def data():
    return graded_frame(0, 180, 3)


@pytest.fixture
def fits(monkeypatch):
    """The row positions that each fit of a blender was given."""
    seen, fit = [], ELAMBlender.fit

    def spy(self, scores, y, sample_weight=None, strata=None):
        seen.append(scores.index.to_numpy())
        return fit(self, scores, y, sample_weight, strata)

    monkeypatch.setattr(ELAMBlender, "fit", spy)
    return seen


def width(table, column="auc"):
    return (table[f"{column}_high"] - table[f"{column}_low"]).dropna().to_numpy()


def test_evaluate_is_a_function_even_after_its_module_is_imported():
    module = importlib.import_module("elam_cvx.studies.evaluation")
    assert elam_cvx.studies.evaluate is module.evaluate


def on_logits(S, y, weight, new):
    """A logistic regression on standardised log-odds, smoothed as the logit scale's are."""
    rate = np.average(y, weights=weight)
    old, new = (np.log((p + 0.002 * rate) / (1 - p + 0.002 * (1 - rate))) for p in (S, new))
    scaler = StandardScaler().fit(old, sample_weight=weight)
    kept = weight > 0
    model = LogisticRegression().fit(scaler.transform(old)[kept], y[kept], weight[kept])
    return model.decision_function(scaler.transform(new))


@pytest.mark.parametrize("weighted", [False, True])
def test_every_auc_matches_a_loop_over_the_same_folds(data, weighted):
    X, y = data
    weight = np.random.default_rng(0).integers(0, 3, len(y)) if weighted else np.ones(len(y))
    folds = list(StratifiedKFold(3).split(X, y))
    model, S, expected = ELAMBlender(scale="auto", max_models=2), X.to_numpy(), []
    table = evaluate(model, X, y, cv=iter(folds), sample_weight=weight if weighted else None)
    for train, test in folds:
        known = S[train], y[train], weight[train]
        blender = ELAMBlender(scale="auto", max_models=2).fit(*known)
        scores = dict(zip(X.columns, S[test].T, strict=True)) | {
            "blend": blender.decision_function(S[test]),
            "plain average": S[test].mean(axis=1),
            "best single model": S[test] @ plain_greedy(*known, steps=1),
            "greedy selection": S[test] @ plain_greedy(*known, steps=25),
            "non-negative least squares": LinearRegression(positive=True)
            .fit(*known)
            .predict(S[test]),
            "logistic stacker": on_logits(*known, S[test]),
        }
        expected.append({name: pair_auc(y[test], s, weight[test]) for name, s in scores.items()})
    means, found = pd.DataFrame(expected).mean(), table.set_index("method")
    assert found["auc"].to_dict() == pytest.approx(means.to_dict(), abs=1e-12)
    assert found["difference"][1:].to_dict() == pytest.approx(
        (means["blend"] - means.drop("blend")).to_dict(), abs=1e-12
    )
    assert table["kind"].tolist() == ["blend"] + 5 * ["baseline"] + 3 * ["model"]
    assert set(table["measured_on"]) == {"3 held-out folds"}
    assert not hasattr(model, "weights_")


def test_intervals_combine_the_delong_variances_of_equal_folds(data):
    X, _ = data
    y = np.tile([0, 0, 1], 60)
    X = X + 0.2 * y[:, None]
    table, predictions = evaluate(
        ELAMBlender(), X, y, cv=np.repeat(["a", "b", "c"], 60), level=0.9, return_predictions=True
    )

    def reach(wins):
        variances = [
            w.mean(1).var(ddof=1) / len(w) + w.mean(0).var(ddof=1) / w.shape[1] for w in wins
        ]
        return 1.6448536269514722 * np.sqrt(sum(variances)) / 3

    def wins(method):
        parts = predictions.groupby("fold")
        return np.array([pair_wins(y[p["row"]], p[method].to_numpy()) for _, p in parts])

    for row in table[1:].itertuples():
        assert row.auc - row.auc_low == pytest.approx(reach(wins(row.method)))
        paired = reach(wins("blend") - wins(row.method))
        assert row.difference_high - row.difference == pytest.approx(paired)
        assert row.difference - row.difference_low == pytest.approx(paired)


def test_repeating_the_folds_adds_no_evidence(data):
    X, y = data
    folds = list(StratifiedKFold(3).split(X, y))
    once, twice = (evaluate(ELAMBlender(), X, y, cv=folds * k) for k in (1, 2))
    np.testing.assert_allclose(width(twice), width(once), rtol=0.02)


def test_a_group_stays_together_and_counts_once(data, fits):
    X, y = data
    plain = evaluate(ELAMBlender(), X, y, cv=3)
    copies, groups = X.loc[X.index.repeat(4)].reset_index(drop=True), np.arange(len(y)).repeat(4)
    table, predictions = evaluate(
        ELAMBlender(), copies, y.repeat(4), cv=3, groups=groups, return_predictions=True
    )
    for train, (_, part) in zip(fits[3:], predictions.groupby("fold"), strict=True):
        assert not set(groups[train]) & set(groups[part["row"]])
    assert width(table)[0] == pytest.approx(width(plain)[0], rel=0.15)


@pytest.mark.parametrize("form", ["numbers", "dates", "text"])
def test_time_order_trains_on_all_the_past_and_only_the_past(data, fits, form):
    X, y = data
    day = np.random.default_rng(0).integers(0, 20, len(y))
    dates = pd.Series(pd.Timestamp("2024-12-20", tz="UTC") + pd.to_timedelta(day, unit="D"))
    time = {"numbers": day, "dates": dates, "text": dates.dt.strftime("%Y-%m-%d")}[form]
    _, predictions = evaluate(ELAMBlender(), X, y, cv=3, time=time, return_predictions=True)
    assert len(fits) == 3
    for train, (_, part) in zip(fits, predictions.groupby("fold"), strict=True):
        assert sorted(train) == np.flatnonzero(day < day[part["row"]].min()).tolist()
        assert 30 <= len(part) <= 60


def test_time_with_groups_keeps_tested_groups_out_of_training(data, fits):
    X, y = data
    time, groups = np.arange(180), np.arange(180) // 7
    _, predictions = evaluate(
        ELAMBlender(), X, y, cv=2, time=time, groups=groups, return_predictions=True
    )
    assert [train.max() for train in fits] == [55, 118]
    assert predictions["row"].tolist() == list(range(60, 180))


def test_few_distinct_times_give_fewer_periods_with_a_warning(data):
    with pytest.warns(BlendWarning, match="2 test periods"):
        table = evaluate(ELAMBlender(), *data, time=np.arange(180) % 3)
    assert table.attrs["n_folds"] == 2


def test_a_fold_with_one_class_is_left_out_with_a_warning(data):
    X, y = data
    fold = np.arange(180) % 2
    fold[np.flatnonzero(y)[:5]] = 2
    with pytest.warns(BlendWarning, match="Left out 1 of 3"):
        table = evaluate(ELAMBlender(), X, y, cv=fold)
    assert np.isfinite(table[NUMBERS][1:]).all(axis=None)


@pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
def test_three_positives_give_an_honest_interval(data):
    X, y = data
    y = np.isin(np.arange(180), np.flatnonzero(y)[:3])
    table = evaluate(ELAMBlender(), X, y)
    assert table.attrs["n_folds"] == 3
    assert (width(table) == 1).all()
    assert not table["verdict"].isin(["blend wins", "blend loses"]).any()


@pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
def test_noise_is_not_mistaken_for_skill():
    rng = np.random.default_rng(0)
    X, y = rng.random((120, 60)), np.arange(120) % 2
    table = evaluate(ELAMBlender(), X, y).set_index("method")
    assert ELAMBlender().fit(X, y).training_auc_ > 0.75
    assert (table.loc[table["kind"] != "model", "auc_low"] < 0.5).all()


def test_a_losing_blend_is_said_to_lose(data):
    X, y = data
    X = X.assign(junk=np.random.default_rng(1).random(180))
    with pytest.warns(BlendWarning, match="The blend loses to"):
        table = evaluate(ELAMBlender(constraints=MinShare(0.7, "junk")), X, y, cv=3)
    verdicts = table.set_index("method")["verdict"]
    assert (verdicts["greedy selection"], verdicts["junk"]) == ("blend loses", "blend wins")
    assert table.attrs["summary"].startswith("The blend loses to")


def test_a_blend_of_one_model_ties_quietly(data):
    X, y = data
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        table = evaluate(ELAMBlender(), X[["m0"]], y, cv=3)
    assert set(table["verdict"][1:]) == {"tie"}
    assert "ties with" in table.attrs["summary"]


def test_the_form_of_the_input_and_the_workers_change_nothing(data):
    import joblib

    X, y = data
    expected = evaluate(ELAMBlender(), X.to_numpy().tolist(), y, cv=3)
    index = np.random.default_rng(0).permutation(180)
    labels = pd.Series(np.array(["no", "yes"])[y], index=index[::-1])
    with joblib.parallel_config("threading"):
        found = evaluate(ELAMBlender(), X.set_axis(index), labels, cv=3, n_jobs=2)
    pd.testing.assert_frame_equal(found[NUMBERS], expected[NUMBERS])


def test_a_model_may_have_any_name(data):
    X, y = data
    names = ["blend", "fold", "plain average"]
    table, predictions = evaluate(
        ELAMBlender(), X.set_axis(names, axis=1), y, cv=3, return_predictions=True
    )
    assert table["method"].is_unique
    for j, name in enumerate(names):
        np.testing.assert_array_equal(predictions[f"{name} (model)"], X.iloc[predictions["row"], j])


def test_a_search_in_a_pipeline_is_repeated_in_each_fold_with_strata(data):
    X, y = data
    strata, folds = np.arange(180) % 2, list(StratifiedKFold(2).split(X, y))
    search = GridSearchCV(ELAMBlender(), {"max_models": [1, 2]}, scoring="roc_auc", cv=2)
    model = make_pipeline(StandardScaler(), search)
    _, predictions = evaluate(model, X, y, cv=folds, strata=strata, return_predictions=True)
    for (train, test), (_, part) in zip(folds, predictions.groupby("fold"), strict=True):
        model.fit(X.iloc[train], y[train], gridsearchcv__strata=strata[train])
        np.testing.assert_allclose(part["probability"], model.predict_proba(X.iloc[test])[:, 1])


def test_progress_is_shown_on_request(data, capsys):
    evaluate(ELAMBlender(), *data, cv=2, progress=True)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": LeaveOneOut()}, "No test fold"),
        ({"cv": np.zeros(180)}, "same fold"),
        ({"cv": [0, 1, 0]}, "cv has length 3"),
        ({"time": np.zeros(180)}, "time is the same"),
        ({"time": ["1/2/2025"] * 180}, "ISO 8601"),
        ({"time": np.r_[np.nan, 1:180]}, "time has a missing value"),
        ({"time": np.arange(180), "cv": StratifiedKFold()}, "With time, cv"),
        ({"time": np.arange(180), "groups": np.arange(180) % 4}, "time or groups"),
        ({"groups": [1, 2]}, "groups has length 2"),
        ({"sample_weight": -np.ones(180)}, "sample_weight"),
        ({"level": 95}, "level"),
        ({"champion": "absent"}, "'absent'"),
        ({"frozen": True}, "not fitted"),
        ({"model": LogisticRegression()}, "not LogisticRegression"),
        ({"model": ELAMBlender(C=-1)}, "C must"),
        ({"y": np.ones(180)}, "one class"),
        ({"X": np.where(np.arange(360).reshape(180, 2) == 341, np.nan, 0.5)}, "row 170.*'x1'"),
    ],
)
def test_bad_input_is_named(data, options, message):
    X, y = data
    with pytest.raises(ValueError, match=message):
        evaluate(**{"model": ELAMBlender(), "X": X, "y": y, **options})


def test_beating_the_model_that_each_fold_chose_is_not_beating_every_model():
    table = pd.DataFrame(
        [
            ("blend", "blend", 0.0, None),
            ("forest", "model", 0.001, AHEAD),
            (BEST_MODEL, "baseline", 0.013, WINS),
        ],
        columns=["method", "kind", "difference", "verdict"],
    ).assign(auc=0.9, auc_low=0.8, auc_high=1, difference_low=0, difference_high=1, measured_on="")
    assert "does not clearly beat forest" in verdict_in_words(table, 0.95)
    assert "clearly beat " not in verdict_in_words(table.replace(AHEAD, WINS), 0.95)
