"""The commands on several classes, and on several labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from elam_cvx import ELAMBlender
from elam_cvx.io import save_model
from elam_cvx.validation.class_names import class_columns
from tests.support.commands import run
from tests.support.pages import Page
from tests.support.samples import class_sample

(S, Y), NEW = class_sample(60), class_sample(8, seed=1)[0]
NAMES, MODELS = np.array(["cat", "dog", "eel"]), ["lgb", "net", "knn"]
FITTED = ELAMBlender().fit(S, Y)
OOF, TEST = (" ".join(f"{m}_{stage}.csv" for m in MODELS) for stage in ("oof", "test"))
DATA = f"{OOF} --labels train.csv --target y"


def write(labels=NAMES, form="{}"):
    pd.DataFrame({"id": range(60), "y": labels[Y]}).to_csv("train.csv", index=False)
    for stage, scores in (("oof", S), ("test", NEW)):
        for j, model in enumerate(MODELS):
            frame = pd.DataFrame(scores[..., j], columns=[form.format(c) for c in labels])
            frame.iloc[:, np.roll(range(3), j)].to_csv(f"{model}_{stage}.csv", index_label="id")
            np.save(f"{model}_{stage}", scores[..., j])


def assert_predicted(result, labels=NAMES):
    assert result.status == 0, result.err
    table = pd.read_csv("p.csv")
    found = table[[f"probability_{label}" for label in labels]].to_numpy()
    assert found == pytest.approx(FITTED.predict_proba(NEW))
    assert (table["label"] == labels[FITTED.predict(NEW)]).all()


@pytest.mark.parametrize(
    ("labels", "form"),
    [
        (NAMES, "{}"),
        (NAMES, "P({})"),
        (NAMES, "{}_prob"),
        (np.array([1, 2, 11]), "class{}"),
        (np.array([-1, 0, 1]), "p_{}"),
    ],
)
def test_a_file_a_model(labels, form):
    write(labels, form)
    result = run(f"blend {DATA} --save m.json --apply {TEST} --out p.csv --json")
    assert_predicted(result, labels)
    assert (result.err, result.json["classes"]) == ("", labels.tolist())
    assert_predicted(run(f"predict m.json {TEST} --out p.csv"), labels)


def test_arrays():
    write()
    command = f"blend {OOF} --apply {TEST}".replace(".csv", ".npy")
    assert_predicted(run(f"{command} --labels train.csv --target y --out p.csv"))


def test_check_evaluate_report_and_proof():
    write()
    assert (
        run(f"blend {DATA} --save m.json --proof proof --report r.html --cv 2 --bootstrap 5").status
        == 0
    )
    proof = pd.read_json("proof/proof.json", typ="series")
    assert proof["objective"] == pytest.approx(FITTED.certificate_.objective)
    assert ["", "Called cat", "Called dog", "Called eel"] in Page(Path("r.html")).rows
    assert run(f"check {DATA} --weights m.json").status == 0
    assert run(f"check {DATA} --weights m.json --multi-class ovo").status == 1
    frozen = run(f"evaluate {DATA} --model m.json --json").json
    assert frozen["in_sample"]
    assert frozen["methods"][0]["auc"] == pytest.approx(FITTED.training_auc_)
    assert "greedy selection" in run(f"evaluate {DATA} --cv 2").out


def test_like():
    write()
    pd.DataFrame({"id": range(7, -1, -1), "eel": 0, "cat": 0, "dog": 0}).to_csv(
        "like.csv", index=False
    )
    run(f"blend {DATA} --apply {TEST} --out p.csv --like like.csv")
    assert pd.read_csv("p.csv")[NAMES].to_numpy() == pytest.approx(FITTED.predict_proba(NEW)[::-1])


def test_what_is_refused():
    write()
    run(f"blend {DATA} --fpr 0.1").assert_refused("no threshold")
    run(f"blend {DATA} --save m.json")
    run("export m.json").assert_refused("several classes")
    run(f"predict m.json {TEST} --out p.csv --cost 0.2").assert_refused("no threshold")
    run("predict m.json knn_test.csv --out p.csv").assert_refused("'lgb_oof'")
    pd.read_csv("net_oof.csv").drop(columns="dog").to_csv("net_oof.csv", index=False)
    run(f"blend {DATA}").assert_refused("net_oof.csv", "no column for the class 'dog'")


def test_a_slip_among_numbered_models_is_no_class():
    frame = pd.DataFrame(S[:, 0], columns=["m0", "m1", "m2"])
    frame.assign(y=[2, *(Y[1:] == 0) * 1]).to_csv("t.csv", index=False)
    run("blend t.csv --target y").assert_refused("row 2", "more than two labels")


def test_fit_and_its_out_of_fold_table():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X.assign(y=NAMES[y]).to_csv("raw.csv", index=False)
    fit = "fit raw.csv --target y --cv 3 --learners logistic naive_bayes"
    fitted = run(f"{fit} --save m --oof-out o.csv --json").json
    assert run("predict m raw.csv --out p.csv").status == 0
    assert (pd.read_csv("p.csv")["label"] == NAMES[y]).mean() > 0.9
    again = run("blend o.csv --target y --id id --fold fold --scale auto --json").json
    assert again["weights"] == pytest.approx(fitted["weights"])
    assert run("evaluate raw.csv --target y --model m --json").json["methods"][0]["auc"] > 0.97
    X.assign(y=["dgo", *NAMES[y[1:] % 2]]).to_csv("raw.csv", index=False)
    run(fit).assert_refused("row 2", "'dgo' is one of more than two labels")


@pytest.mark.parametrize("sharing", ["shared", "separate"])
def test_several_labels(sharing):
    write()
    marks = pd.DataFrame(np.eye(3, dtype=int)[Y] | (np.arange(60) < 4)[:, None], columns=NAMES)
    marks.to_csv("train.csv", index_label="id")
    command = f"blend {OOF} --labels train.csv --targets cat,dog,eel --multi-label {sharing}"
    result = run(f"{command} --save m.json --report r.html --cv 2 --bootstrap 5")
    assert "The labels are 'cat', 'dog', 'eel'" in result.out, result.err
    assert run(f"predict m.json {TEST} --out p.csv").status == 0
    expected, table = ELAMBlender(multi_label=sharing).fit(S, marks), pd.read_csv("p.csv")
    assert table.filter(like="probability").to_numpy() == pytest.approx(expected.predict_proba(NEW))
    assert (table.filter(like="label").to_numpy() == expected.predict(NEW)).all()


def wide(heads, y, models=MODELS[:2], scores=S):
    columns = {
        f"{model}_{head}": scores[:, k, j]
        for j, model in enumerate(models)
        for k, head in enumerate(heads)
    }
    frame = pd.DataFrame(columns).assign(y=y)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    return frame


BOTH_WAYS = pytest.mark.parametrize("data", ["t.csv", "t.parquet --stream"])
RARE = np.where((Y == 2) & (np.cumsum(Y == 2) > 3), 0, Y)


@BOTH_WAYS
@pytest.mark.parametrize("models", [["a", "b"], ["m0", "m1"], ["lr_0.1", "lr_1.0"]])
def test_classes_that_are_written_as_floats(data, models):
    wide([0.0, 1.0, 2.0], Y * 1.0, models)
    expected = ELAMBlender(scale="raw").fit(S[..., :2], Y).weights_
    found = run(f"blend {data} --target y --scale raw --json").json["weights"]
    assert found == pytest.approx(dict(zip(models, expected, strict=True)), abs=1e-4)


def test_float_classes_as_the_whole_header_and_in_a_saved_model():
    write(np.array([0.0, 1.0, 2.0]))
    for path in OOF.split():
        pd.read_csv(path)[["0.0", "1.0", "2.0"]].to_csv(path, index=False)
    found = run(f"blend {DATA} --json").json["weights"]
    assert list(found.values()) == pytest.approx(FITTED.weights_)
    frame = wide([0.0, 1.0, 2.0], Y * 1.0, MODELS)
    fitted = ELAMBlender().fit(dict(zip(MODELS, S.transpose(2, 0, 1), strict=True)), Y * 1.0)
    assert fitted.predict_proba(frame) == pytest.approx(FITTED.predict_proba(S))
    save_model(fitted, "m.json")
    judged = run("evaluate t.csv --target y --model m.json --json").json
    assert judged["methods"][0]["auc"] == pytest.approx(FITTED.training_auc_)


def test_a_point_may_still_part_a_numbered_model_from_its_class():
    names = [f"m{j}.{k}" for j in range(3) for k in range(3)]
    expected = {f"m{j}": {k: f"m{j}.{k}" for k in range(3)} for j in range(3)}
    assert class_columns(names, [0, 1, 2]) == expected
    floats = {f"m{j}": {k: f"m{j}.{k}.0" for k in range(3)} for j in range(3)}
    assert class_columns([f"{name}.0" for name in names], [0, 1, 2]) == floats


@BOTH_WAYS
@pytest.mark.parametrize(
    ("labels", "model", "scores"),
    [
        (NAMES, "a", 3 * S),
        (np.arange(3), "class", 3 * S),
        (np.arange(3), "a", S / S.sum(axis=1, keepdims=True)),
    ],
)
def test_one_model_with_a_rare_class(data, labels, model, scores):
    wide(labels, labels[RARE], [model], scores)
    result = run(f"blend {data} --target y --scale raw --json").json
    expected = ELAMBlender(scale="raw").fit(scores[..., :1], RARE).certificate_.objective
    assert result["classes"] == labels.tolist()
    assert result["objective"] == pytest.approx(expected)


@BOTH_WAYS
def test_labels_that_do_not_match_the_columns(data):
    wide(NAMES, Y)
    run(f"blend {data} --target y").assert_refused("'0'", "'lgb_cat'", "do not match")
    wide(range(3), NAMES[Y])
    run(f"blend {data} --target y").assert_refused("'cat'", "'lgb_0'", "do not match")


def test_a_label_without_a_column_is_named_with_its_row():
    wide(NAMES, [*NAMES[Y[:5]], "dgo", *NAMES[Y[6:]]])
    run("blend t.csv --target y").assert_refused("row 7", "no column for the class 'dgo'")


def test_messages_name_classes_and_labels():
    frame = wide(NAMES, NAMES[RARE])
    assert "class 'eel' of y has only 3 rows" in run("evaluate t.csv --target y").err
    frame.assign(w=(RARE != 1) * 1, s=(RARE == 1) * 1).to_csv("t.csv", index=False)
    run("blend t.csv --target y --sample-weight w --ignore s").assert_refused("class 'dog'")
    run("blend t.csv --target y --strata s --ignore w").assert_refused("class 'dog'")
    marks = frame.drop(columns="y").assign(cat=(RARE == 0) * 1, eel=(RARE == 2) * 1)
    marks.filter(regex="cat|eel").to_csv("t.csv", index=False)
    assert "label 'eel' has only 3 rows" in run("evaluate t.csv --targets cat eel").err
    assert "Label 'cat'" in run("blend t.csv --targets cat eel --multi-label separate -C 1e-9").err


def test_later_rows_must_have_a_saved_models_classes():
    frame = wide(NAMES, NAMES[Y])
    run("blend t.csv --target y --save m.json")
    command = "evaluate later.csv --target y --model m.json"
    frame[Y > 0].to_csv("later.csv", index=False)
    run(command).assert_refused("lacks the model's class 'cat'")
    frame[Y == 2].to_csv("later.csv", index=False)
    run(command).assert_refused("lacks the model's classes 'cat', 'dog'")
    frame.assign(y=[*NAMES[Y[:-1]], "fox"]).to_csv("later.csv", index=False)
    run(command).assert_refused("row 61", "'fox' is not one of the model's classes")
