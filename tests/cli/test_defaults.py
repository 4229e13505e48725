"""Commands give right numbers without extra flags, and ignore none that they are given."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

from tests.support.commands import read_predictions, run
from tests.support.pages import Page

RNG = np.random.default_rng(0)
BLEND = "blend oof.csv --target y --id id"


@pytest.mark.parametrize("scale", ["logit", "rank"])
def test_check_takes_the_scale_of_a_saved_blend(oof, scale):
    fit = run(f"{BLEND} --scale {scale} --save b.json --json").json
    command = "check oof.csv --target y --id id --weights b.json --as-given"
    checked = run(f"{command} --json").json
    assert (checked["within_tol"], checked["scale"]) == (True, scale)
    assert checked["as_given"]["objective"] == pytest.approx(fit["objective"], abs=1e-12)
    run(f"{command} --scale raw").assert_refused(scale)


def test_a_libsvm_file_gets_free_weights():
    X = RNG.normal(size=(300, 2))
    dump_svmlight_file(X, X @ [0.7, -2] + RNG.normal(size=300) > 0, "d.svm", zero_based=False)
    result = run("blend d.svm --json")
    assert "free, with --ridge" in result.err
    assert result.json["weights"]["x1"] < -1
    stated = run("blend d.svm --bounds -inf inf --ridge 1e-4 --json")
    assert (stated.json["weights"], stated.err) == (result.json["weights"], "")


@pytest.mark.parametrize("flag", ["--id patient_id", ""])
def test_a_patients_rows_stay_in_one_fold(flag):
    patient = np.repeat(np.arange(100), 4)
    X = RNG.normal(size=(100, 4))[patient] + 0.02 * RNG.normal(size=(400, 4))
    table = pd.DataFrame(X).add_prefix("f").assign(y=RNG.integers(2, size=100)[patient])
    table.assign(patient_id=patient).to_csv("p.csv", index=False)
    result = run(f"fit p.csv --target y --cv 2 --learners forest --total 1 {flag} --json")
    assert result.json["auc"] < 0.7
    assert "stay in one fold" in result.err


@pytest.fixture
def stack():
    table = pd.DataFrame(RNG.normal(size=(120, 2)), columns=["income", "age"]).round(3)
    table = table.assign(kind=RNG.choice(["a", "b"], 120), y=(table["income"] > 0) * 1)
    table.to_csv("t.csv", index=False)
    assert run("fit t.csv --target y --cv 2 --learners logistic --save m.elam").status == 0
    return table


def test_a_stack_recognises_its_training_rows(stack):
    stack[::-1].to_csv("reversed.csv", index=False, sep=";")
    stack.assign(age=stack["age"] + 1).to_csv("new.csv", index=False)
    for name, in_sample in (("t", True), ("reversed", True), ("new", False)):
        found = run(f"evaluate {name}.csv --target y --model m.elam --json").json
        assert found["in_sample"] is in_sample


@pytest.mark.parametrize("column", ["income", "kind"])
def test_a_feature_that_is_suddenly_empty_stops_the_predictions(stack, column):
    stack.assign(**{column: np.nan}).to_csv("new.csv", index=False)
    run("predict m.elam new.csv --out p.csv").assert_refused(repr(column), "never missing")
    run("evaluate new.csv --target y --model m.elam").assert_refused(repr(column))
    assert not Path("p.csv").exists()
    stack.assign(**{column: np.nan})[:3].to_csv("few.csv", index=False)
    assert run("predict m.elam few.csv --out p.csv").status == 0


def test_every_figure_is_within_strata():
    query = np.repeat(np.arange(40), 20)
    level, merit = RNG.normal(size=40)[query], RNG.normal(size=800)
    y = (merit + 1.5 * level + 0.5 * RNG.normal(size=800) > 0.5) * 1
    table = pd.DataFrame({"a": merit - 2 * level, "y": y, "q": query})
    table.to_csv("t.csv", index=False)
    parts = [part for _, part in table.groupby("q") if part["y"].nunique() == 2]
    pairs = [part["y"].sum() * (1 - part["y"]).sum() for part in parts]
    auc, partial = (
        np.average([roc_auc_score(p["y"], p["a"], max_fpr=rate) for p in parts], weights=pairs)
        for rate in (None, 0.1)
    )
    fit = run("blend t.csv --target y --strata q --scale raw --save b.json --json").json
    assert fit["within_strata_auc"] == pytest.approx(auc)
    frozen = run("evaluate t.csv --target y --strata q --model b.json --json").json["methods"][0]
    assert (frozen["auc"], frozen["partial_auc"]) == pytest.approx((auc, partial))
    for method in run("evaluate t.csv --target y --strata q --json").json["methods"]:
        assert method["auc"] == pytest.approx(auc, abs=0.03)


@pytest.mark.usefixtures("_no_drawing")
def test_a_saved_model_is_judged_at_the_given_threshold_and_with_its_settings(oof):
    run(f"{BLEND} --loss squared --seed 7 --save b.json")
    command = "evaluate oof.csv --target y --id id --model b.json"
    (_, _), (missed, caught) = run(f"{command} --recall 1 --report r.html --json").json["confusion"]
    assert (missed, caught) == (0, oof["y"].sum())
    page = Page(Path("r.html"))
    assert ["Seed of the fit", "7"] in page.rows
    assert "Gap over all pairs" in page.text


@pytest.mark.parametrize(
    "command",
    [
        "evaluate oof.csv --target y --model b.json --loss hinge",
        "evaluate oof.csv --target y --model b.json --cv 3",
        "evaluate oof.csv --target y --bootstrap 5",
        "evaluate oof.csv --target y --trust a.b",
        "evaluate oof.csv --target y --pairs pooled",
        "blend oof.csv --target y --cv 3",
        "blend oof.csv --target y --bounds 0 1 --C 3",
        "blend oof.csv --target y --multi-label separate",
        "export b.json --cost 0.2",
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(oof, command):
    run(f"{BLEND} --save b.json")
    run(command).assert_refused("no effect")


def test_like_keeps_the_ids_and_writes_labels_at_a_given_rate(oof):
    oof["id"] = [f"{'-@=+'[k % 4]}x{k}" for k in range(len(oof))]
    oof.to_csv("oof.csv", index=False)
    oof[["id", "y"]].to_csv("sample.csv", index=False)
    assert run(f"{BLEND} --apply oof.csv --like sample.csv --rate 0.25 --out s.csv").err == ""
    written = read_predictions("s.csv")
    assert written["id"].tolist() == oof["id"].tolist()
    assert set(written["y"]) == {0, 1}
    assert written["y"].mean() <= 0.25
    plain = run(f"{BLEND} --apply oof.csv --out p.csv")
    assert read_predictions("p.csv")["id"][:4].tolist() == ["-x0", "@x1", "'=x2", "'+x3"]
    assert plain.err.count("' in front") == 1


CLASS = np.arange(90) % 3
MODELS = [softmax(s * np.eye(3)[CLASS] + RNG.normal(size=(90, 3)), axis=1) for s in (2, 1, 0.5)]


def blend_of_columns(form, labels=CLASS, names=range(3)):
    columns = {form.format(m=m, c=names[c]): MODELS[m][:, c] for m in range(3) for c in range(3)}
    pd.DataFrame(columns).assign(y=labels).to_csv("t.csv", index=False)
    return run("blend t.csv --target y --json")


@pytest.mark.parametrize(
    "form", ["class_{c}_model_{m}", "p{c}_m{m}", "{c}_xgb{m}", "xgb{m}_{c}", "model_{m}_{c}"]
)
def test_a_models_number_is_not_taken_for_the_class(form):
    right = blend_of_columns("model_{m}_class_{c}").json
    assert blend_of_columns(form).json["objective"] == pytest.approx(right["objective"])


def test_columns_with_two_readings_are_refused():
    blend_of_columns("xgb_{c}_{m}").assert_refused("could be the class")


@pytest.mark.parametrize("odd", ["ELM", "elm."])
def test_a_class_has_its_commonest_spelling(odd):
    names = ["elm", "fir", "oak"]
    labels = [odd, *(names[k] for k in CLASS[1:])]
    assert blend_of_columns("m{m}_{c}", labels, names).json["classes"] == names


@pytest.mark.parametrize("stream", [False, True])
def test_common_labels_that_differ_in_case_are_two_classes(stream):
    names = ["G", "g", "h"]
    result = blend_of_columns("m{m}_{c}", np.array(names)[CLASS], names)
    if stream:
        pd.read_csv("t.csv").to_parquet("t.parquet")
        result = run("blend t.parquet --target y --stream --json")
    assert result.json["classes"] == names


def test_yes_and_no_in_any_case_are_two_classes(oof):
    clean = run(f"{BLEND} --json").json
    words = np.where(oof["y"], "yes", "no").tolist()
    oof.assign(y=[w.upper() if k % 4 < 2 else w for k, w in enumerate(words)]).to_csv(
        "oof.csv", index=False
    )
    assert json.loads(run(f"{BLEND} --json").out)["weights"] == clean["weights"]
