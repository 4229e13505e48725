"""Exported code, run in SQLite and in Python, gives the blend's own answers."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.naive_bayes import GaussianNB

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.io import export_python, export_sql, load_model, save_model
from tests.support.commands import run

NAMES = ['a"b; --', "s", "x'\n{0}\\ \N{SNOWMAN}"]
RNG = np.random.default_rng(0)
Y = RNG.random(400) < 0.3
X = pd.DataFrame(expit(Y[:, None] * [1.5, 1, 0.7] + RNG.normal(size=(400, 3)) - 1), columns=NAMES)
NEW = pd.concat([X[:100], pd.DataFrame(RNG.uniform(-0.1, 1.1, (100, 3)), columns=NAMES)])
NEW.iloc[-3:] = [[0, 0, 0], [1, 1, 1], [1e6, -1e6, 1e3]]
LABELS = np.array(["it's not", "'); DROP TABLE t; --"])[Y * 1]


def in_sqlite(expression, frame=NEW):
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute("SELECT LN(1), EXP(1)")
        except sqlite3.OperationalError:  # a build without the mathematical functions
            database.create_function("LN", 1, lambda x: x and float(np.log(x)))
            database.create_function("EXP", 1, lambda x: None if x is None else float(np.exp(x)))
        frame.to_sql("t", database, index=False)
        return [value for (value,) in database.execute(f"SELECT {expression} FROM t")]


def in_python(source):
    namespace = {}
    exec(source, namespace)
    return namespace["predict"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": "logit", "operating_point": {"fpr": 0.1}},
        {"scale": "rank", "cost": 0.2},
        {"scale": "rank", "calibration": "isotonic"},
        {"bounds": ([-5, -5, -5], [5, -0.1, 5])},
        {"bounds": (0, 0)},
    ],
)
@pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
def test_both_match_the_blend(options):
    model = ELAMBlender(pos_label=LABELS[Y][0], **options).fit(X, LABELS)
    expected = {
        "probability": pytest.approx(model.predict_proba(NEW)[:, 0], abs=1e-12, rel=0),
        "score": pytest.approx(model.blend_.blended_score(NEW), abs=1e-12, rel=1e-14),
        "label": model.predict(NEW).tolist(),
    }
    rows = list(map(in_python(export_python(model)), NEW.to_dict("records")))
    for output, values in expected.items():
        assert in_sqlite(export_sql(model, output=output)) == values
        assert [row[output] for row in rows] == values


@pytest.mark.parametrize("scale", ["raw", "logit", "rank"])
def test_a_missing_value_gives_no_number(scale):
    model, row = ELAMBlender(scale=scale).fit(X, Y), NEW[:1].assign(s=np.nan)
    assert [in_sqlite(export_sql(model, output=o), row) for o in ("probability", "label")] == [
        [None]
    ] * 2
    with pytest.raises(ValueError, match="'s' is missing"):
        in_python(export_python(model))(row.iloc[0])
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(export_sql(model, table="t"), NEW.drop(columns="s"))


def test_more_models_than_sqlite_nests():
    wide = pd.DataFrame(RNG.random((20, 1100))).rename(columns=str)
    model = ELAMBlender(bounds=(1, 1), calibration=None).fit(wide, np.arange(20) % 2)
    assert in_sqlite(export_sql(model), wide) == pytest.approx(wide.mean(axis=1).tolist())


def test_the_command(tmp_path):
    save_model(model := ELAMBlender().fit(X, Y), "m.json")
    assert run("export m.json").out == export_sql(model) + "\n"
    assert run("export m.json --out m.py --recall 0.9").status == 0
    assert (tmp_path / "m.py").read_text() == export_python(
        load_model("m.json").blend_.with_operating_point({"recall": 0.9})
    )
    run("export m.json --out m.json").assert_refused("m.json")


def test_what_is_refused():
    save_model(ELAMClassifier([("bayes", GaussianNB())], cv=2).fit(X, Y), "m.elam")
    run("export m.elam").assert_refused("A stack cannot be exported")
    for names, cause in ((["a", "A", "b"], "letter case"), (["a\0", "b", "c"], "cannot spell")):
        with pytest.raises(ValueError, match=cause):
            export_sql(ELAMBlender().fit(X.set_axis(names, axis=1), Y))
