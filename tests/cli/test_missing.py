"""``--missing fill``, ``--reverse``, and rows that lack some labels."""

import numpy as np
import pandas as pd
import pytest

from elam_cvx import ELAMBlender
from elam_cvx.io import load_model
from tests.blend.test_missing import several, vendors
from tests.support.commands import run

FLAGS = "oof.csv --target y --id id"


@pytest.fixture
def frame():
    """Vendor b gives whole points, of which many mean safe. The last row has no score."""
    X, y = vendors()
    frame = X.assign(b=(850 - 500 * X["b"]).round(), y=y, id=range(600))
    frame.loc[599, ["a", "b", "c"]] = np.nan
    frame.to_csv("oof.csv", index=False)
    return frame


@pytest.mark.usefixtures("_no_drawing")
def test_a_blend_of_vendors_scores(frame):
    run(f"blend {FLAGS}").assert_refused("is missing", "--missing fill")
    assert "--reverse" in run(f"blend {FLAGS} --missing fill --models a b").err
    more = "--save blend.json --proof proof --report page.html --bootstrap 2 --cv 2 --json"
    result = run(f"blend {FLAGS} --missing fill --reverse B {more}")
    assert "left out 1 rows that have no score at all, the first in row 601" in result.err
    X, y = frame[:-1][["a", "b", "c"]], frame["y"][:-1]
    assert result.json["missing"] == pytest.approx(X.isna().mean().to_dict())
    expected = ELAMBlender(missing="fill").fit(X * [1, -1, 1], y).predict_proba(X * [1, -1, 1])
    assert load_model("blend.json").predict_proba(X) == pytest.approx(expected)
    assert run("verify proof").status == run(f"check {FLAGS} --weights blend.json").status == 0
    judged = run(f"evaluate {FLAGS} --model blend.json --json").json
    assert (judged["in_sample"], judged["methods"][0]["auc"]) == (True, result.json["auc"])
    for name, read in {"new.csv": pd.read_csv, "new.parquet": pd.read_parquet}.items():
        assert "1 rows have no score" in run(f"predict blend.json oof.csv --out {name}").err
        assert read(name)["probability"][:-1].tolist() == pytest.approx(expected[:, 1])
        assert read(name).iloc[-1].isna().tolist() == [False, True, True, True]


def test_a_reversed_probability_stays_one(frame):
    whole = frame.dropna().drop(columns="b")
    whole.to_csv("oof.csv", index=False)
    upright = run(f"blend {FLAGS} --json").json
    whole.assign(a=1 - whole["a"]).to_csv("oof.csv", index=False)
    turned = run(f"blend {FLAGS} --reverse a --json").json
    assert turned["weights"] == pytest.approx(upright["weights"], abs=1e-6)
    run(f"blend {FLAGS} --reverse d").assert_refused("--reverse", "'d'")


def test_each_label_uses_its_known_rows():
    scores, Y = several()
    Y[::3, 0] = Y[1::3, 1] = np.nan
    for name, values in {"a": scores[..., 0], "b": scores[..., 1], "y": Y}.items():
        pd.DataFrame(values, columns=list("uvw")).to_csv(f"{name}.csv", index_label="id")
    result = run("blend a.csv b.csv --labels y.csv --id id --targets u v w --json")
    assert "200 rows lack some label" in result.err
    expected = ELAMBlender().fit(scores, Y).certificate_.objective
    assert result.json["objective"] == pytest.approx(expected)
