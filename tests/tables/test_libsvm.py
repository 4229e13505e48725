"""LIBSVM files through the commands, against the library on the matrix itself."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import numpy as np
import pytest

from elam_cvx import ELAMBlender
from elam_cvx.constraints import Ridge
from elam_cvx.io import save_model
from elam_cvx.studies.solver_study import load_instance
from tests.support.commands import read_predictions, run
from tests.support.oracle import pair_auc
from tests.support.samples import sparse_features

X, y = sparse_features()
QUERY = np.arange(len(y)) // 20
FREE = "--bounds -inf inf --ridge 0.01"


def text(matrix=X, first=1, qid=False):
    return "".join(
        " ".join(
            [f"{2 * label - 1:+d}", *[f"qid:{query}"] * qid]
            + [f"{j + first}:{value}" for j, value in enumerate(row) if value]
        )
        + "\n"
        for row, label, query in zip(matrix.toarray(), y, QUERY, strict=True)
    )


def fitted(**rows):
    return ELAMBlender(bounds=(None, None), penalty=Ridge(0.01)).fit(X, y, **rows)


@pytest.fixture(autouse=True)
def _train(_in_empty_folder):
    Path("train").write_text(text())


FORMS = {
    "from 1": text().encode(),
    "from 0": text(first=0).encode(),
    "gzip": gzip.compress(text().encode()),
    "bzip2": bz2.compress(text().encode()),
    "xz": lzma.compress(text().encode()),
    "comments": ("# made by, 1:2\n\n" + text().replace("\n", " # é 9:9\n")).encode(),
    "windows": text().replace("\n", " \r\n").encode("utf-8-sig"),
    "utf-16": text().encode("utf-16"),
    "tabs": text().replace(" ", "\t").rstrip().encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_weights(form):
    Path("data").write_bytes(FORMS[form])
    result = run(f"blend data {FREE} --json")
    assert result.err == ""
    assert result.json["weights"] == dict(zip(fitted().names_, fitted().weights_, strict=True))


def test_queries_are_strata_on_request():
    Path("data").write_text(text(qid=True))
    within = run(f"blend data {FREE} --strata qid --json")
    assert within.json["objective"] == fitted(strata=QUERY).certificate_.objective
    across = run(f"blend data {FREE} --json")
    assert across.json["objective"] == fitted().certificate_.objective
    assert (within.err, "--strata qid" in across.err) == ("", True)


@pytest.mark.parametrize("first", [0, 1])
def test_new_rows_may_lack_the_first_and_the_last_columns(first):
    new = X * np.array([0, 1, 1, 1, 0, 0])
    Path("train").write_text(text(first=first))
    Path("test").write_text(text(new, first))
    assert run(f"blend train {FREE} --save b.json --apply test --out a.csv").err == ""
    assert run("predict b.json test --out b.csv").err == ""
    for path in ("a.csv", "b.csv"):
        found = read_predictions(path)["probability"]
        np.testing.assert_allclose(found, fitted().predict_proba(new)[:, 1], rtol=1e-12)
    auc = run("evaluate test --model b.json --json").json["methods"][0]["auc"]
    assert auc == pytest.approx(pair_auc(y, new @ fitted().weights_))


def test_doubts_about_where_new_rows_start_to_count_are_said():
    run(f"blend train {FREE} --save b.json")
    Path("test").write_text(text(first=0))
    run("predict b.json test --out p.csv").assert_refused("index 0", "--first-index 0")
    assert run("predict b.json test --out p.csv --first-index 0").err == ""
    np.testing.assert_allclose(
        read_predictions("p.csv")["probability"], fitted().predict_proba(X)[:, 1]
    )
    Path("test").write_text(text(first=3))
    assert "indices from 7 to 8" in run("predict b.json test --out p.csv").err
    save_model(fitted(), "python.json")
    assert run("predict python.json train --out p.csv").err == ""
    Path("test").write_text(text(X[:, :4]))
    assert "counted from 1" in run("predict python.json test --out p.csv").err


def test_check_evaluate_and_fit():
    Path("w.json").write_text(json.dumps(fitted().weights_.tolist()))
    assert run(f"check train {FREE} --weights w.json --as-given").status == 0
    refused = run("check train --bounds 0 10 --weights w.json --json")
    assert "below its lower bound" in refused.json["as_given"]["reason"]
    methods = run(f"evaluate train {FREE} --cv 3 --report r.html --json").json["methods"]
    assert [row["method"] for row in methods] == ["blend", "logistic stacker"]
    Path("test").write_text(text(X[:, :4]))
    assert run("fit train --learners logistic --cv 2 --apply test --out p.csv").status == 0
    assert pair_auc(y, read_predictions("p.csv")["score"].to_numpy()) > 0.7


@pytest.mark.usefixtures("_no_drawing")
def test_the_studies():
    assert (
        run("study solvers train --bounds=-inf,inf --penalty Ridge(0.01) --export out").status == 0
    )
    instance = load_instance("out/train")
    assert (instance.scores != X).nnz == 0
    assert instance.problem().solve().objective == pytest.approx(fitted().certificate_.objective)
    assert run("study solvers out/train --solvers newton --json").json["summary"][0]["solved"] == 1
    losses = run("study losses train --losses logistic --cv 2 --jobs 1 --optimum-pairs 0 --json")
    assert losses.json["summary"][0]["failed"] == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1 2:1 1:1", "sorted"),
        ("1 2:abc", "abc"),
        ("1 2:", "not a LIBSVM line"),
        ("yes 2:1", "yes"),
        ("1,2 2:1", "1,2"),
        ("1 -2:1", "-2"),
        ("1 2:nan", "index 2 is nan"),
        ("3 2:1", "more than two labels"),
        ("1 2000000000:1", "index 2,000,000,000"),
        ("1 99999999999:1", "too large"),
    ],
)
def test_a_damaged_line_is_named(line, words):
    lines = text().splitlines()
    Path("data").write_text("\n".join(["# a comment", *lines[:9], line, *lines[9:]]))
    run("blend data").assert_refused("data, row 11", words)


@pytest.mark.parametrize("form", ["gzip", "bzip2", "xz"])
def test_a_damaged_archive(form):
    for content in (FORMS[form][:-30], FORMS[form][:40] + bytes(50) + FORMS[form][90:]):
        Path("data").write_bytes(content)
        run("blend data").assert_refused("data is damaged")


def test_what_needs_names_or_ids_is_refused(oof):
    run("blend train train").assert_refused("no ids")
    run("blend train --models x1").assert_refused("--models", "LIBSVM")
    run("blend train --scale rank").assert_refused("dense")
    run("blend train --bounds 1").assert_refused("--bounds", "two numbers")
    run("blend oof.csv").assert_refused("--target")
    run("blend oof.csv --target y --id id --save b.json")
    run("predict b.json train --out p.csv").assert_refused("by name", "alpha")


def test_a_table_with_times_of_day_is_no_libsvm_file(oof):
    oof.assign(time="2024-01-31 12:30").to_csv("oof.csv", index=False)
    assert run("blend oof.csv --target y --id id --ignore time").status == 0


def test_rows_without_a_label_are_dropped_with_their_features():
    Path("gaps").write_text("nan 1:9 2:9\n" + text())
    found = run(f"blend gaps {FREE} --drop-unlabelled --json").json
    assert list(found["weights"].values()) == pytest.approx(fitted().weights_, abs=1e-6)


def test_a_misspelt_feature_is_answered_with_the_features_names():
    run("fit train --features x_1").assert_refused("Did you mean 'x1'?")
