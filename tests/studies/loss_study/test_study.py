import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import GaussianNB

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.errors import BlendWarning
from elam_cvx.losses import Logistic, Squared
from elam_cvx.studies import compare_losses
from elam_cvx.studies.loss_study import Dataset, rank_losses, summarize_losses
from elam_cvx.studies.loss_study.datasets import SplitDataset
from tests.support.oracle import differences, logistic_optimum
from tests.support.samples import alternating_scores

SCORES, Y = alternating_scores(0, 240, 3)
DATA = Dataset(SCORES, Y)
HALVES = [(np.arange(120), np.arange(120, 240))]
TIMES = ["seconds", "solver_seconds", "tuning_seconds"]


def study(data=DATA, losses=("logistic", "squared"), **options):
    return compare_losses(data, losses, **{"n_jobs": 1, "cv": 3, **options})


def test_held_out_auc_comes_from_the_training_rows_optimum():
    table = study(Dataset(SCORES, Y, cv=HALVES))
    w, objective = logistic_optimum(SCORES[:120], Y[:120])
    logistic, squared = table.itertuples()
    assert list(logistic.weights.values()) == pytest.approx(w, abs=1e-3)
    assert logistic.objective == pytest.approx(objective, abs=1e-8)
    for fit in (logistic, squared):
        score = SCORES @ list(fit.weights.values())
        assert fit.auc == pytest.approx(roc_auc_score(Y[120:], score[120:]))
        assert fit.train_auc == pytest.approx(roc_auc_score(Y[:120], score[:120]))
    assert squared.difference == pytest.approx(squared.auc - logistic.auc)
    summary = summarize_losses(table).iloc[1]
    assert summary["difference_low"] == squared.difference_low < squared.difference


def test_factors_are_crossed_and_each_takes_effect():
    table = study(
        C=[10, 0.1],
        scale=["raw", "rank"],
        n_pairs=[None, 40],
        positive_rate=[None, 0.1],
        optimum_pairs=0,
    )
    assert len(table.drop_duplicates(["loss", "C", "scale", "n_pairs", "positive_rate"])) == 32
    assert len(table) == 32 * 3
    assert table.loc[table["C"] == 0.1, "C_binds"].all()
    plain = table[(table["C"] == 10) & table["positive_rate"].isna()]
    assert not plain.loc[plain["n_pairs"].isna(), "C_binds"].any()
    assert (plain["gap"] > 1e-8).tolist() == plain["n_pairs"].notna().tolist()
    assert plain["objective"].nunique() == len(plain)
    thinned = table[table["positive_rate"] == 0.1]
    assert set(zip(thinned["n_train"], thinned["n_train_positives"], strict=True)) == {(89, 9)}
    assert set(table["n_test"]) == {80}


def test_folds_set_the_stack_that_a_classifier_would_fit():
    models = [("lr", LogisticRegression()), ("nb", GaussianNB())]
    table = study(Dataset(SCORES, Y, estimators=models, cv=HALVES), "logistic", folds=[2, 4])
    for fit in table.itertuples():
        stack = ELAMClassifier(models, cv=fit.folds, random_state=fit.seed, scale="raw").fit(
            SCORES[:120], Y[:120]
        )
        assert fit.objective == pytest.approx(stack.solution_.objective, abs=1e-9)
        assert fit.auc == pytest.approx(
            roc_auc_score(Y[120:], stack.decision_function(SCORES[120:]))
        )
    assert table["objective"].nunique() == 2


def test_tuning_matches_a_grid_search_on_the_training_rows():
    own = {"C": [0.01, 10.0], "loss__margin": [0.5, 40.0]}
    tune = {"C": own["C"], "squared": {"loss__margin": own["loss__margin"]}}
    skewed = SCORES * [1, 0.3, 3]
    logistic, squared = study(Dataset(skewed, Y, cv=HALVES), tune=tune).itertuples()
    folds = StratifiedKFold(3, shuffle=True, random_state=squared.seed)
    search = GridSearchCV(
        ELAMBlender(loss="squared", scale="raw"), own, scoring="roc_auc", cv=folds
    )
    with pytest.warns(BlendWarning):
        search.fit(skewed[:120], Y[:120])
    assert squared.tuned == search.best_params_
    assert squared.fitted_C == search.best_params_["C"]
    assert list(logistic.tuned) == ["C"]


def test_groups_weights_and_fold_labels_are_respected(monkeypatch):
    groups, weight, seen = np.arange(240) // 12, 1.0 + np.arange(240) % 3, []
    real = SplitDataset.scores

    def spy(data, train, test, *others):
        seen.append((train, test))
        return real(data, train, test, *others)

    monkeypatch.setattr(SplitDataset, "scores", spy)
    table = study(Dataset(SCORES, Y, groups=groups, sample_weight=weight), "logistic")
    assert len(seen) == 3
    for (train, test), fit in zip(seen, table.itertuples(), strict=True):
        assert not set(groups[train]) & set(groups[test])
        score = SCORES[test] @ list(fit.weights.values())
        assert fit.auc == pytest.approx(roc_auc_score(Y[test], score, sample_weight=weight[test]))
    seen.clear()
    study(Dataset(SCORES, Y, cv=np.repeat(["a", "b"], 120)), "logistic")
    study(Dataset(SCORES, Y, time=-np.arange(240), cv=1), "logistic")
    assert [(min(test), max(test)) for _, test in seen] == [(0, 119), (120, 239), (0, 119)]


def test_repeats_add_splits_but_never_the_same_one_twice():
    assert study(losses="squared", repeats=2)["objective"].nunique() == 6
    with pytest.warns(BlendWarning, match="Only 3 of the 6 splits"):
        table = study(Dataset(SCORES, Y, groups=np.arange(240) // 80), "squared", repeats=2)
    assert len(table) == 3


def test_the_distance_to_the_true_optimum_matches_a_sweep():
    scores, y = alternating_scores(3, 60, 2)
    table = study(Dataset(scores, y, cv=[(np.arange(30), np.arange(30, 60))]))
    angles = np.linspace(0, np.pi / 2, 20_001)
    sweep = (differences(scores[:30], y[:30]) @ [np.cos(angles), np.sin(angles)] > 0).mean(axis=0)
    assert table["best_train_auc"].tolist() == pytest.approx([sweep.max()] * 2)
    summary = summarize_losses(table)
    assert summary["shortfall_bound"].tolist() == pytest.approx(sweep.max() - table["train_auc"])
    assert study(losses="logistic")["best_train_auc"].isna().all()


def test_a_failing_loss_is_a_row_and_ranks_last():
    from elam_cvx.losses import Loss

    class Broken(Loss):
        def value(self, d):
            raise RuntimeError("not today")

    with pytest.warns(UserWarning, match="'Broken' failed.*not today"):
        table = study(losses=["logistic", Broken(), Squared(margin=2)])
    assert table["loss"].unique().tolist() == ["logistic", "Broken", "squared(margin=2)"]
    broken = table[table["loss"] == "Broken"]
    assert set(broken["status"]) == {"failed"}
    assert broken["reason"].str.contains("not today").all()
    assert rank_losses(table).iloc[-1].tolist()[:2] == ["Broken", 3.0]


@pytest.mark.slow
def test_results_do_not_depend_on_workers():
    options = {"n_pairs": [None, 50], "positive_rate": 0.3, "optimum_pairs": 0}
    one, two = (study(n_jobs=n, **options).drop(columns=TIMES) for n in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_an_interrupted_study_resumes_and_a_changed_one_does_not(tmp_path, monkeypatch):
    calls, real = [], SplitDataset.scores

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    expected = study().drop(columns=TIMES)
    monkeypatch.setattr(SplitDataset, "scores", interrupted)
    with pytest.raises(KeyboardInterrupt):
        study(cache_dir=tmp_path)
    pd.testing.assert_frame_equal(study(cache_dir=tmp_path).drop(columns=TIMES), expected)
    assert len(calls) == 4
    for change in (
        {"C": 9.0},
        {"random_state": 1},
        {"data": Dataset(SCORES**2, Y)},
        {"losses": {"logistic": Logistic(), "squared": Squared(margin=2)}},
    ):
        before = len(calls)
        study(cache_dir=tmp_path, **change)
        assert len(calls) == before + 3


def test_summaries_pair_by_split_and_rank_each_data_set_once():
    table = study([DATA, Dataset(SCORES, Y, name="other")], C=[10, 1])
    table["auc"] = np.random.default_rng(0).uniform(0.7, 0.8, len(table))
    wide = table.pivot_table("auc", "split", ["dataset", "C", "loss"])
    for by, reference in (("loss", ("other", 1, "logistic")), ("C", ("other", 10, "squared"))):
        row = summarize_losses(table, by=by).query("dataset == 'other' and C == 1").iloc[-1]
        paired = wide["other", 1, "squared"] - wide[reference]
        reach = stats.t.ppf(0.975, 2) * paired.std() * np.sqrt(1 / 3 + 80 / 160)
        found = row[["difference_low", "difference_high"]].tolist()
        assert found == pytest.approx([paired.mean() - reach, paired.mean() + reach])
    means = wide.mean().unstack()
    expected = 1 + (means["squared"] > means["logistic"]).mean()
    assert rank_losses(table).set_index("loss")["mean_rank"]["logistic"] == expected
    assert rank_losses(table.assign(auc=0.9))["mean_rank"].tolist() == [1.5, 1.5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": SCORES}, "Wrap the data"),
        ({"data": [DATA, DATA]}, "'data' 2 times"),
        ({"data": Dataset(SCORES, Y[1:], name="short")}, "Data set 'short'"),
        ({"data": Dataset(SCORES * [1, np.nan, 1], Y)}, "NaN"),
        ({"data": Dataset(SCORES, Y, cv=[(np.arange(9), np.arange(5, 20))])}, "both sides"),
        ({"losses": ["logistic", Logistic()]}, "'logistic' 2 times"),
        ({"losses": ["logistc"]}, "Unknown loss"),
        ({"losses": []}, "losses is empty"),
        ({"C": [1, 0]}, "C must be"),
        ({"scale": "log"}, "scale must be"),
        ({"positive_rate": 1}, "positive_rate"),
        ({"folds": 5}, "scores already"),
        ({"tol": -1}, "tol"),
        ({"solver": "nwton"}, "nwton"),
        ({"tune": {"hinge": {"C": [1]}}}, "names the loss 'hinge'"),
        ({"tune": {"loss__margin": [1]}}, "'logistic' can tune only"),
        ({"tune": {"C": [1, -1]}}, "C must be"),
        ({"tune": {"C": [1]}, "C": [1, 2]}, "also tuned"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        study(**options)
