"""``fit``, ``predict`` and ``evaluate`` on raw tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from elam_cvx.errors import BlendWarning
from elam_cvx.io import load_model
from elam_cvx.tables.cases import read_cases
from elam_cvx.tables.features import encode, learn_encoding
from elam_cvx.tables.opening import read_table
from elam_cvx.tables.roles import Roles
from tests.support.commands import read_predictions, run
from tests.support.samples import raw_frame

FIT = "fit raw.csv --target y --id id --cv 2"
QUICK = "--learners logistic,naive_bayes"


@pytest.fixture
def raw():
    frame = raw_frame()
    frame.to_csv("raw.csv", index=False)
    return frame


def test_the_default_stack_learns_and_survives_saving(raw):
    new = raw_frame(300, seed=1)
    new.drop(columns="y").to_csv("new.csv", index=False)
    # Every learner keeps a share, so that every one is stored.
    found = run(f"{FIT} --min-share 0.05 --save m --apply new.csv --out a.csv --json").json
    assert found["status"] == "optimal"
    assert len(found["weights"]) == 6
    assert run("predict m new.csv --out p.csv").status == 0
    assert Path("a.csv").read_bytes() == Path("p.csv").read_bytes()
    predictions = read_predictions("p.csv")
    assert predictions["id"].tolist() == new["id"].tolist()
    assert set(predictions["label"]) == {"no", "yes"}
    assert roc_auc_score(new["y"], predictions["score"]) > 0.8
    np.testing.assert_allclose(load_model("m").predict_proba(new)[:, 1], predictions["probability"])


@pytest.mark.parametrize(
    ("flags", "scale", "calibration"),
    [
        ("", "auto", "auto"),
        ("--calibration none", "auto", None),
        ("--scale rank", "rank", "auto"),
    ],
)
def test_a_stack_is_scaled_and_calibrated_where_its_flags_allow(raw, flags, scale, calibration):
    assert run(f"{FIT} {QUICK} {flags} --save m").status == 0
    settings = load_model("m").settings
    assert (settings["scale"], settings["calibration"]) == (scale, calibration)


def test_evaluate_chooses_the_scale(oof):
    command = "evaluate oof.csv --target y --id id --cv 2 --json"
    assert (
        run(command).json
        == run(command, "--scale", "auto").json
        != run(command, "--scale", "raw").json
    )


def test_a_messy_table_gives_the_clean_fit(raw):
    expected = run(f"{FIT} {QUICK} --json").json["objective"]
    raw.loc[::2, "city"] = " " + raw["city"][::2].str.upper()
    messy = raw.iloc[:, ::-1].rename(columns=str.title)
    messy.to_csv("raw.csv", sep=";", decimal=",", na_rep="N/A", encoding="cp1252")
    assert run(f"{FIT} {QUICK} --json").json["objective"] == expected


def test_encoding():
    Path("t.csv").write_text("y,n,c,k\n1,1,red,1\n0,,Red,2\n1,4,?,1\n0,10,blue,1.0\n")
    cases = read_cases(["t.csv"], Roles("y"))
    encoding = learn_encoding(cases, ["k"])
    assert encode(cases.tables[0], encoding).tolist() == [
        [1, 0, 0, 1, 0, 1, 0],
        [1, 0, 0, 0, 1, 4, 1],
        [0, 1, 0, 1, 0, 4, 0],
        [0, 0, 1, 1, 0, 10, 0],
    ]
    Path("new.csv").write_text("k,c,n\n2,green,NA\n")
    with pytest.warns(BlendWarning, match="'green' did not occur"):
        assert encode(read_table("new.csv"), encoding).tolist() == [[0, 0, 0, 0, 1, 4, 1]]


def test_ids_and_free_text_are_no_features(raw):
    raw.assign(name=[f"person {k}" for k in range(120)]).to_csv("raw.csv")
    found = run(f"fit raw.csv --target y --cv 2 {QUICK} --json").json
    assert set(found["left_out"]) == {"(column 1)", "id", "name"}


def test_faults_in_raw_tables(raw):
    run(f"{FIT} {QUICK} --save m")
    raw.drop(columns="age").to_csv("new.csv", index=False)
    run("predict m new.csv --out p.csv").assert_refused("new.csv has no column 'age'")
    run("predict m new.csv --out m").assert_refused("would change the input")
    run(f"{FIT} --learners magic").assert_refused("'magic'", "'forest'")
    raw.astype({"income": str}).replace({"income": {str(raw["income"][5]): "lots"}}).to_csv(
        "raw.csv", index=False
    )
    run(FIT).assert_refused("row 7, column 'income': 'lots'", "--categorical")


@pytest.mark.parametrize(("flag", "n_folds"), [("--fold", 4), ("--time", 2), ("--group", 2)])
def test_folds_from_a_column(raw, flag, n_folds):
    part = np.arange(120) % (4 if flag == "--fold" else 40)
    raw.assign(part=part, w=1 + np.arange(120) % 2).to_csv("raw.csv", index=False)
    flags = f"{flag} part --sample-weight w {QUICK}"
    flags += "" if flag == "--fold" else " --cv 2"
    assert run(f"fit raw.csv --target y --id id {flags} --save m").status == 0
    assert load_model("m").settings["n_folds"] == n_folds
    nested = run(f"evaluate raw.csv --stack --target y --id id {flags} --json").json
    assert "nested" in nested["methods"][0]["measured_on"]


def test_reports_on_a_stack(raw):
    assert "plain average" in run(f"{FIT} {QUICK} --save m --report fit.html").out
    assert "y = yes" in Path("fit.html").read_text(encoding="utf-8")
    later = raw_frame(seed=1)
    later.to_csv("later.csv", index=False)
    table = pd.DataFrame(run("evaluate later.csv --target y --model m --json").json["methods"])
    expected = roc_auc_score(later["y"], load_model("m").decision_function(later))
    assert table["auc"][0] == pytest.approx(expected)
