"""Each flag with which `blend` states its problem has the same effect in both studies."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

from elam_cvx.cli import blend
from tests.support.commands import run
from tests.support.samples import alternating_scores, class_sample, sparse_features

GROUPS = ("the problem", "constraints and penalties", "missing and reversed scores")
# For each flag: the file, the flags that it needs, and its value.
EXAMPLES = {
    "--loss": ("two", "", "exponential"),
    "--margin": ("two", "--loss squared", "2"),
    "--width": ("two", "--loss smoothed_hinge", "0.3"),
    "--C": ("two", "", "1"),
    "--scale": ("two", "", "logit"),
    "--max-models": ("two", "", "1"),
    "--bounds": ("two", "", "-1 2"),
    "--max-fpr": ("two", "", "0.8"),
    "--aggregate": ("strata", "--strata s", "macro"),
    "--multi-class": ("classes", "", "ovo"),
    "--max-share": ("two", "", "c=0.1"),
    "--min-share": ("two", "", "a=0.8"),
    "--total": ("two", "", "1"),
    "--shares": ("two", "--within 0.1 --shares w.json", "v.json"),
    "--within": ("two", "--shares w.json --within 1", "0.1"),
    "--share-penalty": ("two", "--shares w.json --within 1", "0.1"),
    "--ridge": ("two", "", "0.1"),
    "--lasso": ("two", "", "0.01"),
    "--missing": ("gaps", "--scale logit", "fill"),
    "--reverse": ("two", "--scale logit", "b"),
}
X, Y = alternating_scores(0, 80, 3)
S, CLASSES = class_sample(80)
FEATURES, MARKS = sparse_features(n=80)
LABELS = np.array(["cat", "dog", "eel"])


def frames():
    two = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
    columns = {f"{m}_{c}": S[:, k, j] for j, m in enumerate("abc") for k, c in enumerate(LABELS)}
    return {
        "two": two,
        "strata": two.assign(s=np.arange(80) % 40 // 30),
        "gaps": two.assign(a=two["a"].mask(np.arange(80) % 7 == 0)),
        "classes": pd.DataFrame(columns).assign(y=LABELS[CLASSES]),
        "labels": pd.DataFrame(columns).assign(cat=CLASSES == 0, dog=CLASSES == 1, eel=CLASSES > 0),
    }


@pytest.fixture(autouse=True)
def _only_tables(monkeypatch):
    def write(table, folder):
        table.to_pickle("table.pickle")
        return []

    monkeypatch.setattr("elam_cvx.reports.loss_report.write_loss_report", write)
    monkeypatch.setattr("elam_cvx.reports.solver_report.write_solver_report", write)
    Path("w.json").write_text("[8, 1, 1]")
    Path("v.json").write_text("[1, 8, 1]")


def write(data):
    """Write the halves of some rows, and all of them with a fold that tests the second first."""
    frame = frames()[data]
    frame[:40].to_csv("train.csv", index=False)
    frame[40:].iloc[:, ::-1].to_csv("test.csv", index=False)
    pd.concat([frame[40:].assign(k=0), frame[:40].assign(k=1)]).to_csv("all.csv", index=False)


def blended(flags):
    return run(f"blend {flags} --json" + ("" if "--scale" in flags else " --scale raw"))


def exported(flags):
    (folder,) = run(f"study solvers {flags} --export ex --json").json["folders"]
    return json.loads(Path(folder, "instance.json").read_text())


def first_row(command):
    result = run(f"study {command} --no-cache")
    assert result.status == 0, result.err
    return pd.read_pickle("table.pickle").iloc[0]


def first_fit(flags):
    loss = "" if "--loss" in flags else "--loss logistic"
    return first_row(f"losses {flags} {loss} --jobs 1 --optimum-pairs 0")


def test_the_examples_cover_the_flags_of_blend():
    blend.add_arguments(parser := argparse.ArgumentParser())
    groups = {group.title: group._group_actions for group in parser._action_groups}
    assert {a.option_strings[0] for title in GROUPS for a in groups[title]} == set(EXAMPLES)


@pytest.mark.parametrize("flag", EXAMPLES)
def test_a_flag_has_the_effect_that_it_has_in_blend(flag):
    data, needed, value = EXAMPLES[flag]
    write(data)
    flags = f"--target y {needed} {flag} {value}"
    expected = blended(f"train.csv {flags}").json["objective"]
    without = blended(f"train.csv --target y {needed}")
    if data == "gaps":
        without.assert_refused("--missing fill")
    else:
        assert abs(without.json["objective"] - expected) > 1e-4
    assert exported(f"train.csv {flags}")["optimum"]["objective"] == pytest.approx(
        expected, abs=2e-8
    )
    assert first_fit(f"all.csv --fold k {flags}")["objective"] == pytest.approx(expected, abs=2e-8)


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        ("classes", "--target y --multi-class ovo --scale rank --reverse c --bounds -5 5"),
        ("gaps", "--target y --missing fill --scale logit --reverse b --bounds -5 5"),
        ("labels", "--targets cat dog eel"),
    ],
)
def test_test_rows_are_read_and_scaled_as_the_training_rows_are(data, flags):
    write(data)
    fit = first_fit(f"all.csv --fold k {flags}")
    trace = pd.DataFrame([fit["weights"] | {"solver": "fit", "seed": 0, "seconds": 1}])
    trace.to_csv("t.csv", index=False)
    row = first_row(f"solvers train.csv {flags} --test test.csv --solvers none --traces t.csv")
    assert (row["solved"], row["test_auc"]) == (True, pytest.approx(fit["auc"], abs=1e-12))


@pytest.mark.parametrize("kind", ["ovr", "ovo"])
def test_an_archive_of_several_classes(kind):
    write("classes")
    scores, flags = S[..., :2], f"--multi-class {kind} --max-share x0=0.5"
    tested = {"test_scores": scores[40:], "y_test": CLASSES[40:]}
    np.savez("train.npz", scores=scores[:40], y=CLASSES[:40], **tested)
    np.savez("all.npz", scores=scores, y=CLASSES, fold=np.arange(80) < 40)
    best = blended(f"train.csv --target y --models a b {flags.replace('x0', 'a')}").json
    Path("t.csv").write_text("solver,seed,seconds,w1,w2\nmean,0,1,1,1\n")
    row = first_row(f"solvers train.npz {flags} --solvers none --traces t.csv")
    assert row["optimum"] == pytest.approx(best["objective"], abs=2e-8)
    expected = roc_auc_score(CLASSES[40:], scores[40:].mean(axis=2), multi_class=kind)
    assert row["test_auc"] == pytest.approx(expected)
    assert first_fit(f"all.npz {flags}")["objective"] == pytest.approx(best["objective"], abs=2e-8)


def test_base_models_for_several_classes():
    write("classes")
    Path("my.py").write_text(
        "from sklearn.naive_bayes import GaussianNB\nmodels = [('bayes', GaussianNB())]"
    )
    fit = first_fit("all.csv --target y --fold k --estimators my.py:models --folds 2")
    assert (fit["status"], fit["multi_class"], fit["auc"] > 0.8) == ("optimal", "ovr", True)


def test_an_export_keeps_the_options_that_no_flag_changes():
    write("strata")
    first = exported("train.csv --target y --strata s --aggregate macro -C 3 --max-models 1")
    Path("ex/train").rename("first")
    again = exported("first --max-models 2")
    assert [again[key] for key in ("aggregate", "C", "max_models")] == ["macro", 3, 2]
    assert again["optimum"]["objective"] < first["optimum"]["objective"]
    run("study solvers first --multi-class ovo").assert_refused("--multi-class", "exported")


@pytest.fixture
def _libsvm():
    dump_svmlight_file(FEATURES[:40].toarray(), MARKS[:40], "train", zero_based=False)
    order, folds = np.roll(np.arange(80), 40), np.arange(80) // 40
    dump_svmlight_file(
        FEATURES[order].toarray(), MARKS[order], "all", zero_based=False, query_id=folds
    )


@pytest.mark.usefixtures("_libsvm")
@pytest.mark.parametrize(
    ("flags", "of_blend"),
    [
        ("", ""),
        ("-C 0.5", "-C 0.5"),
        ("--bounds 0 10", "--bounds 0 10"),
        ("--penalty Lasso(0.01)", "--lasso 0.01"),
        ("--constraints MaxShare(0.4)", "--max-share 0.4"),
    ],
)
def test_a_libsvm_file_gets_the_problem_of_blend(flags, of_blend):
    expected = pytest.approx(blended(f"train {of_blend}").json["objective"], abs=2e-8)
    assert exported(f"train {flags}")["optimum"]["objective"] == expected
    assert first_fit(f"all --fold qid {flags}")["objective"] == expected


@pytest.mark.usefixtures("_libsvm")
def test_a_libsvm_file_changes_no_other_files_problem():
    np.savez("other.npz", scores=X, y=Y)
    assert run("study solvers train other.npz --export ex").status == 0
    features, scores = (
        json.loads(Path("ex", n, "instance.json").read_text()) for n in ("train", "other")
    )
    assert (features["bounds"][0][0], features["penalty"][0]["strength"]) == (None, 1e-4)
    assert (scores["bounds"], scores["penalty"]) == (None, [])
    for more, words in (("other.npz", "a table of scores"), ("-C 1 2", "values of C")):
        result = run(f"study losses train {more} --loss squared --cv 2 --jobs 1 --optimum-pairs 0")
        assert result.status == 0
        assert "from 0 to C only" in result.err
        assert words in result.err
