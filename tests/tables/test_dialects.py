"""The boosters' files, and flags that do not apply, against the library on the arrays."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from elam_cvx import ELAMBlender
from elam_cvx.tables.read import pages
from tests.support.commands import read_predictions, run

RNG = np.random.default_rng(0)
Y, WEIGHT, SIZES = np.arange(60) % 2, 1 + np.arange(60) % 3, [10, 20, 30]
X = (Y[:, None] + RNG.normal(size=(60, 3))).round(3)
X[0, 1:] = 0
NAMES = ["column_2", "column_3", "column_4"]
RAW = "--scale raw --bounds 0 10"
FIRST = f"--no-header --target column_1 {RAW}"


def fitted(X=X, **rows):
    return ELAMBlender(scale="raw").fit(X, Y, **rows)


def write_table(path, columns, sep="\t"):
    pd.DataFrame(dict(enumerate(columns))).to_csv(path, sep=sep, header=False, index=False)


def write_libsvm(path, heads, matrix=X, first=1):
    lines = (
        head + " ".join(f"{j}:{value}" for j, value in enumerate(row, start=first))
        for head, row in zip(heads, matrix, strict=True)
    )
    Path(path).write_text("\n".join(lines) + "\n")


def assert_fits(result, model):
    assert list(result.json["weights"].values()) == pytest.approx(model.weights_, abs=1e-6)


def assert_predicts(result, rows=X):
    assert result.status == 0, result.err
    expected = fitted().predict_proba(rows)[:, 1]
    np.testing.assert_allclose(read_predictions("p.csv")["probability"], expected, atol=1e-6)


@pytest.mark.parametrize("sep", ["\t", ",", " "])
@pytest.mark.parametrize("above", ["", "# made today\n\n"])
def test_a_table_with_the_label_first(sep, above):
    write_table("t", [Y, *X.T], sep)
    Path("t").write_text(above + Path("t").read_text())
    result = run(f"blend t {FIRST} --json")
    assert_fits(result, fitted())
    assert (list(result.json["weights"]), result.json["n_rows"], result.err) == (NAMES, 60, "")


@pytest.mark.parametrize("target", ["0", "1", "x0"])
def test_without_the_flag_the_error_names_it(target):
    write_table("t", [1 - Y, *X.T])
    run(f"blend t --target {target}").assert_refused("has no header", "--no-header")


def test_whole_numbers_without_a_header_are_not_taken_in_silence():
    write_table("t", [1 - Y, 7 + np.arange(60) % 5, 3 + Y + np.arange(60) % 3])
    run("blend t --target y").assert_refused("--no-header")
    assert "--no-header" in run("blend t --target 1").err


@pytest.mark.parametrize("sep", ["\t", " "])
def test_a_fault_is_placed_by_the_files_own_rows(sep):
    write_table("t", [Y, [*X[:6, 0], "x", *X[7:, 0]], X[:, 1]], sep)
    run(f"blend t {FIRST}").assert_refused("row 7", "column_2")


@pytest.mark.parametrize("page_bytes", [2**23, 64])
def test_new_rows_may_lack_the_label_but_nothing_else(monkeypatch, page_bytes):
    monkeypatch.setattr(pages, "PAGE_BYTES", page_bytes)
    write_table("t", [Y, *X.T])
    run(f"blend t {FIRST} --save m.json")
    new, command = np.tile(X, (50, 1)), "predict m.json new --no-header --out p.csv"
    for columns in ([np.tile(Y, 50), *new.T], new.T):
        write_table("new", columns)
        assert_predicts(run(command), new)
    write_table("new", [*new.T, *new.T[:2]])
    run(command).assert_refused("has 5 columns", "had 4")


def test_a_stack_and_files_that_do_have_a_header():
    write_table("t", [Y, np.arange(100, 160), *X.T])
    write_table("new", [np.arange(100, 160), *X.T])
    pd.DataFrame({"id": range(100, 160), "p": 0.5}).to_csv("like.csv", index=False)
    fit = "fit t --no-header --target column_1 --id column_2 --learners logistic --cv 2"
    assert run(f"{fit} --save m --apply t --out a.csv").err == ""
    assert run("predict m new --no-header --like like.csv --out p.csv").status == 0
    assert pd.read_csv("p.csv")["p"].tolist() == pd.read_csv("a.csv")["probability"].tolist()
    assert run("evaluate t --no-header --target column_1 --model m --json").json["in_sample"]


def test_a_numbered_column_is_not_taken_for_a_class():
    write_table("t", [*X.T, *X.T + 0.5, 1 + np.arange(60) % 3])
    run("blend t --no-header --target column_7").assert_refused("do not match")


@pytest.mark.parametrize("labels", [Y, 2 * Y - 1])
def test_label_and_weight(labels):
    write_libsvm("t", [f"{label}:{weight} " for label, weight in zip(labels, WEIGHT, strict=True)])
    result = run(f"blend t {RAW} --json")
    assert_fits(result, fitted(sample_weight=WEIGHT))
    assert "label:weight" in result.err
    assert run(f"blend t {RAW} --sample-weight weight").err == ""
    assert_fits(run(f"blend t {RAW} --ignore weight --save m.json --json"), fitted())
    assert_predicts(run("predict m.json t --out p.csv"))


@pytest.mark.parametrize("head", ["", "qid:3 "])
def test_new_rows_without_labels(head):
    write_libsvm("t", [f"{label} " for label in Y])
    write_libsvm("new", [head] * 60)
    result = run(f"blend t {RAW} --apply new --out p.csv")
    assert_predicts(result)
    assert result.err == ""
    run("blend new").assert_refused("without labels")
    Path("new").write_text(Path("new").read_text().replace("\n", "\n\n", 1))
    assert "row 2" in run(f"blend t {RAW} --apply new --out p.csv").err


def test_a_first_pair_that_could_be_either_takes_a_flag():
    write_libsvm("t", [f"{label} " for label in Y])
    run(f"blend t {RAW} --save m.json")
    write_libsvm("new", [""] * 60, np.abs(X))
    run("predict m.json new --out p.csv").assert_refused("row 1", "--first-pair")
    assert_predicts(run("predict m.json new --out p.csv --first-pair feature"), np.abs(X))
    write_libsvm("t", [f"{a}:{b} " for a, b in zip(Y, WEIGHT, strict=True)], X[:, 1:], first=2)
    run("blend t").assert_refused("--first-pair")
    found = run(f"blend t {RAW} --first-pair label --json").json["objective"]
    assert found == pytest.approx(fitted(X[:, 1:], sample_weight=WEIGHT).certificate_.objective)


@pytest.mark.parametrize(
    ("usual", "odd", "words"),
    [
        ("{} ", "0,2 ", "multi-label"),
        ("{} ", "", "not a LIBSVM line"),
        ("{}:2 ", "1 ", "same form"),
        ("", "1 ", "same form"),
    ],
)
def test_a_line_of_another_form_is_named(usual, odd, words):
    write_libsvm("t", [odd if row == 8 else usual.format(label) for row, label in enumerate(Y)])
    run("blend t").assert_refused("row 9", words)


@pytest.mark.parametrize("flags", [RAW, FIRST])
def test_a_file_of_query_sizes(flags):
    if flags == RAW:
        write_libsvm("t", [f"{label} " for label in Y])
    else:
        write_table("t", [Y, *X.T])
    write_table("t.query", [SIZES])
    assert "--queries" in run(f"blend t {flags}").err
    result = run(f"blend t {flags} --queries t.query --save m.json --json")
    assert_fits(result, fitted(strata=np.repeat(range(3), SIZES)))
    assert result.err == ""
    assert_fits(run(f"blend t {flags} --queries t.query --group qid --json"), fitted())
    reading = flags.removesuffix(RAW)
    judged = run(f"evaluate t {reading} --queries t.query --model m.json --json").json
    assert judged["methods"][0]["auc"] == pytest.approx(result.json["within_strata_auc"])
    fit = f"fit t {reading} --queries t.query --learners logistic --cv 3 --oof-out o.csv"
    assert run(fit).status == 0
    assert pd.read_csv("o.csv").groupby("qid")["fold"].nunique().tolist() == [1, 1, 1]
    run(f"blend t {flags} --queries t.query --save t.query").assert_refused("t.query")
    for sizes, words in (([10, 20], "have 30 rows"), ([70, -10], "row 2")):
        write_table("t.query", [sizes])
        run(f"blend t {flags} --queries t.query").assert_refused(words)


FLAGS = ["--sheet a", "--first-index 0", "--sep ,", "--first-pair label", "--no-header"]


@pytest.mark.parametrize("flag", FLAGS)
def test_a_flag_that_does_not_apply_is_said(flag):
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    write_libsvm("t.svm", [f"{label} " for label in Y], first=0)
    said = f"{flag.split()[0]} has no effect on"
    assert said in run(f"blend t.parquet --target y --stream {flag}").err
    assert said in run(f"blend t.parquet --target y --save m.json {flag}").err
    assert (said in run(f"predict m.json t.csv --out p.csv {flag}").err) == (flag != "--sep ,")
    assert (said in run(f"blend t.svm {flag}").err) == (flag != "--first-index 0")


def test_a_flag_need_apply_to_only_one_of_the_files():
    pd.DataFrame(X, columns=list("abc")).rename_axis("id").reset_index().to_parquet("t.parquet")
    pd.DataFrame({"y": Y}).to_csv("y.csv", index_label="id", sep=";")
    assert run("blend t.parquet --labels y.csv --target y --sep ;").err == ""
