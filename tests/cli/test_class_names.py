"""With two classes, the commands' messages call a class by the file's own label."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from elam_cvx import ELAMBlender
from tests.support.commands import run

ROWS = np.arange(60)
HALF = ROWS % 2 == 0
FLAGS = "--target y --positive fraud"
FOLDED = [
    "blend t.csv --report r.html",
    "fit t.csv --learners logistic",
    "evaluate t.csv",
    "evaluate t.csv --stack --learners logistic",
]


def write(is_fraud, **more):
    scores = 0.3 * is_fraud[:, None] + 0.7 * np.random.default_rng(0).random((len(ROWS), 2))
    frame = pd.DataFrame(scores, columns=["a", "b"])
    frame = frame.assign(y=np.where(is_fraud, "fraud", "ok"), **more)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    return frame


@pytest.mark.parametrize("command", FOLDED)
@pytest.mark.parametrize(("is_fraud", "label"), [(ROWS == 0, "fraud"), (ROWS != 0, "ok")])
def test_a_class_of_one_row(command, is_fraud, label):
    write(is_fraud)
    run(f"{command} {FLAGS}").assert_refused(f"The class '{label}' of y has only 1 row")


def test_a_rare_class_in_the_outer_and_the_inner_folds():
    write(ROWS < 3)
    said = run(f"{FOLDED[-1]} {FLAGS}").err
    assert "The class 'fraud' of y has only 3 rows" in said
    assert "The class 'fraud' of y has only 2 rows" in said


@pytest.mark.parametrize("more", ["", "--estimators subsets"])
def test_each_file_of_a_study_keeps_its_own_labels(more):
    write(HALF).to_csv("u.csv", index=False)
    write(ROWS != 0).replace("ok", "paid").to_csv("v.csv", index=False)
    run(f"study losses u.csv v.csv {FLAGS} {more}").assert_refused("'paid' of y has only 1 row")


def test_a_class_in_one_group():
    write(ROWS < 10, site=ROWS // 10)
    run(f"evaluate t.csv {FLAGS} --group site").assert_refused("'fraud' of y has only 1 group")


@pytest.mark.parametrize(
    "command",
    [
        *FOLDED,
        "blend t.csv",
        "blend t.parquet --stream",
        "check t.csv --weights w.json",
        "evaluate t.csv --model m.json",
        "study losses t.csv",
        "study solvers t.csv",
    ],
)
@pytest.mark.parametrize(("weight", "label"), [(~HALF, "fraud"), (HALF, "ok")])
def test_a_class_without_weight(command, weight, label):
    write(HALF, w=weight.astype(float))
    Path("w.json").write_text("[1, 1]")
    assert run(f"blend t.csv {FLAGS} --ignore w --save m.json").status == 0
    run(f"{command} {FLAGS} --sample-weight w").assert_refused("is zero", f"(class '{label}')")


def test_zero_as_the_positive_label():
    write(ROWS == 0).assign(y=(ROWS != 0).astype(int)).to_csv("t.csv", index=False)
    run("evaluate t.csv --target y --positive 0").assert_refused("The class 0 of y has only 1 row")


def test_the_labels_do_not_outlive_a_command():
    frame = write(HALF, w=HALF.astype(float))
    run(f"blend t.csv {FLAGS} --sample-weight w").assert_refused("'ok'")
    with pytest.raises(ValueError, match="every negative row, which"):
        ELAMBlender().fit(frame[["a", "b"]], HALF, frame["w"])


@pytest.mark.parametrize("command", ["blend t.csv", "blend t.parquet --stream"])
def test_reversed_scores(command):
    write(HALF)
    said = run(f"{command} --target y --positive ok").err
    assert "the positive class, which is 'ok'. If all stand for 'fraud'" in said
