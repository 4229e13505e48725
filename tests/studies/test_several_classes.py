"""Both studies on several classes, against listed pairs, the blender and scikit-learn."""

from dataclasses import replace
from itertools import permutations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from elam_cvx import ELAMBlender
from elam_cvx.studies import compare_losses, compare_solvers, evaluate
from elam_cvx.studies.fingerprint import fingerprint
from elam_cvx.studies.loss_study import Dataset
from elam_cvx.studies.solver_study import Instance, export_instance, load_instance
from elam_cvx.studies.solver_study.judge import Judge
from elam_cvx.studies.solver_study.rescaled import on_scale
from elam_cvx.studies.solver_study.trial import _few_rows
from tests.support.oracle import conic_value, logistic_optimum, pair_auc
from tests.support.samples import class_sample

S, Y = class_sample(80)
TRAIN, TEST = np.arange(40), np.arange(40, 80)
SPLIT = [(TRAIN, TEST)]
QUICK = {"n_jobs": 1, "optimum_pairs": 0}
KINDS = pytest.mark.parametrize("kind", ["ovr", "ovo"])


def subproblems(y, kind):
    """The scoring class, the positives and the negatives of each."""
    if kind == "ovr":
        return [(k, y == k, y != k) for k in range(3)]
    return [(a, y == a, y == b) for a, b in permutations(range(3), 2)]


def listed_optimum(scores, y, kind):
    w = cp.Variable(3)
    risks = [
        cp.mean(cp.logistic((scores[zeros, k] - scores[ones, k][:, None]).reshape(-1, 3) @ w))
        for k, ones, zeros in subproblems(y, kind)
    ]
    return conic_value(cp.Problem(cp.Minimize(sum(risks) / len(risks)), [w >= 0, w <= 10]))


def sklearn_auc(w, kind):
    return roc_auc_score(Y[TEST], S[TEST] @ w / w.sum(), multi_class=kind)


def weights(row):
    return np.array(list(row["weights"].values()))


@KINDS
def test_the_solver_study(kind):
    tested = {"test_scores": S[TEST], "y_test": Y[TEST]}
    instance = Instance(S[TRAIN], Y[TRAIN], multi_class=kind, **tested)
    blender = ELAMBlender(multi_class=kind, scale="raw").fit(S[TRAIN], Y[TRAIN])
    trace = pd.DataFrame([np.ones(3), blender.weights_], columns=["w1", "w2", "w3"])
    trace = trace.assign(solver="blend", seed=0, seconds=[1, 2])
    table = compare_solvers(instance, [], traces=trace, iterates=True)
    assert table["solved"].tolist() == [False, True]
    row = table.iloc[-1]
    assert row["optimum"] == pytest.approx(listed_optimum(S[TRAIN], Y[TRAIN], kind), abs=1e-8)
    assert row["optimum"] == pytest.approx(blender.certificate_.objective, abs=1e-8)
    expected = [sklearn_auc(w, kind) for w in (np.ones(3), blender.weights_)]
    assert table["test_auc"].tolist() == pytest.approx(expected, abs=1e-12)
    assert (row["multi_class"], row["n_rows"], np.isnan(row["positive_rate"])) == (kind, 40, True)


@KINDS
def test_the_loss_study(kind):
    table = compare_losses(
        Dataset(S, Y, cv=SPLIT), ["logistic", "hinge"], multi_class=kind, **QUICK
    )
    first, second = table.iloc[0], table.iloc[1]
    assert first["objective"] == pytest.approx(listed_optimum(S[TRAIN], Y[TRAIN], kind), abs=2e-8)
    aucs = [sklearn_auc(weights(row), kind) for row in (first, second)]
    assert table["auc"].tolist() == pytest.approx(aucs, abs=1e-12)
    assert second["difference"] == pytest.approx(aucs[1] - aucs[0], abs=1e-12)
    score = S[TEST] @ weights(first)
    partial = [
        roc_auc_score(ones[ones | zeros], score[ones | zeros, k], max_fpr=0.1)
        for k, ones, zeros in subproblems(Y[TEST], kind)
    ]
    assert first["partial_auc"] == pytest.approx(np.mean(partial))
    evaluated = evaluate(ELAMBlender(multi_class=kind, scale="raw"), S, Y, cv=SPLIT).iloc[0]
    assert first["auc_low"] == pytest.approx(evaluated["auc_low"])
    assert set(table["multi_class"]) == {kind}


def test_tuning_and_the_true_optimum():
    data = Dataset(S[:, :, :2], Y, cv=[(TRAIN[:16], TEST)])
    tuning = {"tune": {"scale": ["raw", "logit"]}, "inner_cv": 2}
    row = compare_losses(data, ["squared"], multi_class="ovo", n_jobs=1, **tuning).iloc[0]
    assert row["tuned"] == {"scale": row["fitted_scale"]}
    row = compare_losses(data, ["squared"], multi_class="ovo", n_jobs=1).iloc[0]
    swept = [S[:16, :, :2] @ [share, 1 - share] for share in np.linspace(0, 1, 101)]
    aucs = [
        np.mean([pair_auc(a[a | b] * 1, s[a | b, k]) for k, a, b in subproblems(Y[:16], "ovo")])
        for s in swept
    ]
    assert row["best_train_auc"] == pytest.approx(max(aucs))


def test_base_models():
    X, y = load_iris(return_X_y=True)
    models = [("bayes", GaussianNB()), ("linear", LogisticRegression())]
    train, test, X = np.arange(0, 150, 2), np.arange(1, 150, 2), X[:, :2]
    data = Dataset(X, y, estimators=models, cv=[(train, test)])
    row = compare_losses(data, ["logistic"], folds=2, **QUICK).iloc[0]
    scores = np.dstack([m.fit(X[train], y[train]).predict_proba(X[test]) for _, m in models])
    blended = scores @ weights(row) / weights(row).sum()
    assert row["auc"] == pytest.approx(roc_auc_score(y[test], blended, multi_class="ovr"))


ROWS = {"sample_weight": np.arange(80) % 5 * 1.5, "strata": np.arange(80) // 30}
CASES = {
    "weighted strata": (Y, ROWS, {"aggregate": "macro", "multi_class": "ovo"}),
    "partial": (Y, {}, {"max_fpr": 0.7, "loss": "squared_hinge"}),
    "limited": (np.array(["cat", "dog", "eel"])[Y], {}, {"max_models": 1}),
    "labels": (np.column_stack([Y == 0, Y == 1, (Y == 2) | (np.arange(80) < 9)]), {}, {}),
}


@pytest.mark.parametrize("scale", ["raw", "auto"])
@pytest.mark.parametrize("case", CASES)
def test_an_export_states_the_blenders_problem(case, scale):
    y, rows, options = CASES[case]
    instance = on_scale(Instance(S, y, **rows, **options), scale)
    blender = ELAMBlender(scale=scale, **options).fit(S, y, **rows)
    for problem in (instance.problem(), load_instance(export_instance(instance, "out")).problem()):
        certificate = problem.certify(blender.weights_)
        assert certificate.objective == pytest.approx(blender.certificate_.objective, abs=1e-12)
        assert certificate.gap <= 2e-8
    assert _few_rows(instance).problem().n_pairs < instance.problem().n_pairs


@KINDS
def test_another_program_needs_only_the_rule_for_two_classes(kind):
    export_instance(Instance(S[TRAIN], Y[TRAIN], multi_class=kind), "out")
    table, w = pd.read_csv("out/scores.csv"), np.array([1.0, 2.0, 0.5])
    table["s"] = table[["s1", "s2", "s3"]] @ w
    pairs = table.query("y == 1").merge(table.query("y == 0"), on="stratum")
    losses = np.logaddexp(0, pairs["s_y"] - pairs["s_x"])
    score = S[TRAIN] @ w
    risks = [
        np.logaddexp(0, score[zeros, k] - score[ones, k][:, None]).mean()
        for k, ones, zeros in subproblems(Y[TRAIN], kind)
    ]
    found = np.average(losses, weights=pairs["weight_x"] * pairs["weight_y"])
    assert found == pytest.approx(np.mean(risks), abs=1e-13)


def test_models_are_matched_by_name_and_two_classes_keep_one_column():
    named = {name: S[..., j] for j, name in enumerate("abc")}
    instance = Instance(named, Y, test_scores=dict(reversed(named.items())), y_test=Y)
    (row,) = Judge(instance, 1e-8).rows({"weights": [1, 0, 0]}, iterates=False)
    assert row["test_auc"] == pytest.approx(roc_auc_score(Y, S[..., 0], multi_class="ovr"))
    assert Instance(S, Y, names=list("abc")).problem().names == ("a", "b", "c")
    two = Instance(np.stack([1 - S[:, 0], S[:, 0]], axis=1), Y == 0)
    described = Judge(two, 1e-8).describe()
    assert described["optimum"] == pytest.approx(logistic_optimum(S[:, 0], 1 * (Y == 0))[1])
    assert (described["multi_class"], described["positive_rate"]) == (None, 0.25)
    np.testing.assert_array_equal(load_instance(export_instance(two, "out")).scores, S[:, 0])


def test_stored_results_are_for_one_problem():
    instances = [Instance(S, Y, **how) for how in ({}, {"multi_class": "ovo"}, {"max_models": 1})]
    assert len(set(map(fingerprint, instances))) == 3
    assert len({Judge(each, 1e-8).describe()["problem_digest"] for each in instances}) == 3
    data, cached = Dataset(S, Y, cv=SPLIT), {"cache_dir": "cache", **QUICK}
    objectives = [
        compare_losses(data, ["squared"], multi_class=kind, **cached)["objective"][0]
        for kind in ("ovr", "ovo", "ovr")
    ]
    assert objectives[0] == objectives[2] != objectives[1]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"multi_class": "all"}, "multi_class"),
        ({"aggregate": "worst"}, "two classes"),
        ({"pos_label": 1}, "pos_label is for"),
        ({"test_scores": S[Y < 2], "y_test": Y[Y < 2]}, "y_test has the classes"),
        ({"test_scores": S[:, 0], "y_test": Y}, "a column for each class"),
        ({"test_scores": S[..., :2], "y_test": Y}, "the 3 columns"),
    ],
)
def test_bad_instances(changes, words):
    with pytest.raises(ValueError, match=words):
        Judge(replace(Instance(S, Y), **changes), 1e-8)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ({}, {"multi_class": "all"}, "multi_class"),
        ({}, {"positive_rate": 0.1}, "positive_rate is for two classes"),
        ({"strata": Y * 0}, {"aggregate": "worst"}, "two classes"),
        ({"pos_label": 1}, {}, "pos_label is for"),
    ],
)
def test_bad_loss_studies(data, options, words):
    with pytest.raises(ValueError, match=words):
        compare_losses(Dataset(S, Y, **data), **options, **QUICK)
