"""The report on a stack lists its input features, with their shares of missing values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from elam_cvx import ELAMClassifier
from elam_cvx.io import load_model, save_model
from elam_cvx.reports import write_report
from elam_cvx.stacking.features import missing_shares
from tests.support.commands import run
from tests.support.pages import Page

pytestmark = pytest.mark.usefixtures("_no_drawing")

ROW, Y = np.arange(80), np.arange(80) // 2 % 2
X = pd.DataFrame(Y[:, None] + np.random.default_rng(0).normal(size=(80, 2)), columns=["age", "<b>"])
X.loc[ROW % 10 == 0, "<b>"] = np.nan


def listed(path):
    text = Path(path).read_text(encoding="utf-8")
    Path("tables.html").write_text(text.replace("<img", "<figure"), encoding="utf-8")
    rows = Page(Path("tables.html")).rows
    return rows[rows.index(["Feature", "Missing"]) + 1 :]


def test_in_python():
    learner = make_pipeline(SimpleImputer(), GaussianNB())
    stack = ELAMClassifier([("bayes", learner)], cv=2).fit(X, Y)
    write_report("a.html", stack, X, Y, cv=2, n_bootstrap=0)
    save_model(stack, "stack")
    write_report("b.html", load_model("stack"), X[1:10], Y[1:10], frozen=True)
    assert listed("a.html")[:2] == listed("b.html")[:2] == [["<b>", "10.0%"], ["age", "0.0%"]]
    assert missing_shares(pa.table(X)) == {"age": 0, "<b>": 0.1}


def test_a_command_lists_the_tables_columns_and_not_their_encoding():
    city = np.where(ROW % 4 == 0, "NA", np.where(ROW % 3, "Oslo", "Lima"))
    X.assign(city=city, y=Y).to_csv("t.csv", index=False)
    run("fit t.csv --target y --learners naive_bayes --cv 2 --bootstrap 0 --save m --report a.html")
    run("evaluate t.csv --target y --model m --report b.html")
    expected = [["city", "25.0%"], ["<b>", "10.0%"], ["age", "0.0%"]]
    assert listed("a.html")[:3] == listed("b.html")[:3] == expected
