"""Predictions from a file that is read a page at a time are those from the file read whole."""

import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.io import load_model, save_model
from elam_cvx.tables.opening import read_pages
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.read import pages
from tests.support.commands import read_predictions, run
from tests.support.samples import class_sample

N = 4_000
RNG = np.random.default_rng(0)
Y = np.arange(N) % 2
X = pd.DataFrame(0.3 * Y[:, None] + 0.7 * RNG.random((N, 2)), columns=["a", "b"])
NEW = X.assign(id=[f"{k:05}" for k in range(N)])[["id", "a", "b"]]
MODEL = ELAMBlender().fit(X, Y)
EXPECTED = MODEL.predict_proba(X)[:, 1]


@pytest.fixture(autouse=True)
def _small_pages(_in_empty_folder, monkeypatch):
    """No file here could be read whole."""
    save_model(MODEL, "m.json")
    monkeypatch.setattr(pages, "PAGE_BYTES", 4_000)
    monkeypatch.setenv("ELAM_CVX_MAX_BYTES", "60000")


def assert_predicted(result, ids=NEW["id"], out="p.csv"):
    assert result.status == 0, result.err
    table = pd.read_parquet(out) if out.endswith("parquet") else read_predictions(out)
    assert table["id"].tolist() == list(ids)
    assert table["probability"].to_numpy() == pytest.approx(EXPECTED, abs=1e-12)


def as_text(before="", after="", encoding="utf-8", frame=NEW, **how):
    return (before + frame.to_csv(index=False, **how) + after).encode(encoding)


@pytest.mark.parametrize(
    "content",
    [
        as_text(),
        gzip.compress(as_text()),
        as_text(encoding="utf-8-sig", lineterminator="\r\n"),
        as_text(sep=";", decimal=","),
        as_text(sep=" "),
        as_text("Scores of May\n\n", "Total,1,2\n,,\n"),
        as_text(after="\n" * 200_000),
        as_text(frame=NEW.assign(note=['a "b",\nc\n\nd'] * N)),
        as_text(frame=NEW.assign(note=["x"] * (N - 1) + ["café"]), encoding="cp1252"),
        as_text(frame=NEW.assign(size="5 in")).replace(b"5 in", b'5"'),
    ],
)
def test_text_as_people_save_it(content):
    Path("new.csv").write_bytes(content)
    assert_predicted(result := run("predict m.json new.csv --out p.csv --json"))
    assert (result.json["n_rows"], result.json["n_positive"]) == (N, MODEL.predict(X).sum())


@pytest.mark.parametrize("out", ["p.parquet", "p.csv.gz", "p.csv.zip"])
def test_parquet_in_and_other_formats_out(out):
    NEW.to_parquet("new.parquet")
    assert_predicted(run(f"predict m.json new.parquet --out {out}"), out=out)


def test_ids_that_are_counted_or_stored_as_a_range():
    X.to_csv("new.csv", index=False)
    assert_predicted(run("predict m.json new.csv --out p.csv"), map(str, range(1, N + 1)))
    X.rename_axis("id").to_parquet("new.parquet")
    assert_predicted(run("predict m.json new.parquet --out p.csv"), map(str, range(N)))


def test_a_folder_through_apply():
    Path("new").mkdir()
    NEW[:1500].to_parquet("new/0.parquet")
    NEW[1500:][["b", "id", "a"]].to_parquet("new/1.parquet")
    X.assign(y=Y).to_parquet("oof.parquet")
    assert run("blend oof.parquet --target y --save m.json --apply new --out p.csv").status == 0
    written, expected = read_predictions("p.csv"), load_model("m.json").predict_proba(X)[:, 1]
    assert written["id"].tolist() == NEW["id"].tolist()
    assert written["probability"].to_numpy() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("03000,high,0.5", "row 3002, column 'a': 'high' is not a number"),
        ("03000,0.5", "row 3002 has 2 cells, but the header (row 1)"),
        ("03000,,0.5", "row 3002, column 'a': the number is missing"),
    ],
)
def test_a_late_fault_is_placed_and_the_old_output_stays(line, cause):
    lines = as_text().decode().splitlines()
    Path("new.csv").write_text("\n".join([*lines[:3001], line, *lines[3002:]]))
    Path("p.csv").write_text("old")
    run("predict m.json new.csv --out p.csv").assert_refused(cause)
    assert Path("p.csv").read_text() == "old"


def test_a_file_that_is_cut_short():
    Path("new.gz").write_bytes(gzip.compress(as_text())[:-500])
    run("predict m.json new.gz --out p.csv").assert_refused("cut short")


def test_several_files_and_a_template_in_step():
    NEW[["id", "a"]].assign(note="long " * 3).to_csv("a.csv", index=False)
    NEW[["id", "b"]].to_parquet("b.parquet")
    NEW[["id"]].assign(probability=0).to_csv("like.csv", index=False)
    assert_predicted(run("predict m.json a.csv b.parquet --out p.csv"))
    assert_predicted(run("predict m.json a.csv b.parquet --out p.csv --like like.csv"))


@pytest.mark.parametrize("order", [np.r_[:3000, N - 1 : 2999 : -1], np.arange(N)[::-1]])
def test_files_in_different_orders_are_loaded_if_they_fit(order, monkeypatch):
    NEW[["id", "a"]].to_csv("a.csv", index=False)
    NEW[["id", "b"]].iloc[order].to_csv("b.csv", index=False)
    run("predict m.json a.csv b.csv --out p.csv").assert_refused("in the same order")
    monkeypatch.delenv("ELAM_CVX_MAX_BYTES")
    assert_predicted(run("predict m.json a.csv b.csv --out p.csv"))
    NEW[["id", "b"]][:-1].to_csv("b.csv", index=False)
    run("predict m.json a.csv b.csv --out p.csv").assert_refused("missing 1 of the ids")


def test_a_stack_and_several_classes():
    save_model(stack := ELAMClassifier([("bayes", GaussianNB())], cv=2).fit(X, Y), "m.elam")
    NEW.to_csv("new.csv", index=False)
    assert run("predict m.elam new.csv --out p.csv").status == 0
    assert read_predictions("p.csv")["probability"].values == pytest.approx(
        stack.predict_proba(X)[:, 1]
    )
    scores, y = class_sample(2_000)
    save_model(several := ELAMBlender().fit(scores, y), "m.json")
    columns = [f"x{j}_{k}" for k in range(3) for j in range(3)]
    pd.DataFrame(scores.reshape(-1, 9), columns=columns).to_parquet("new.parquet")
    assert run("predict m.json new.parquet --out p.csv").status == 0
    found = read_predictions("p.csv").filter(like="probability").to_numpy()
    assert found == pytest.approx(several.predict_proba(scores))


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 50_000)
    peaks = []
    for copies in (1, 2, 8):
        pd.concat([X] * copies).to_csv("new.csv", index=False)
        tracemalloc.start()
        assert run("predict m.json new.csv --out p.parquet").status == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize(
    ("early", "late", "cause"),
    [
        ("0,25", "0.25", "'0.25' does not use the decimal mark ','"),
        ("25%", "25", "'25' stands among percentages"),
    ],
)
def test_a_notation_holds_for_all_pages(early, late, cause):
    """The cells between the two spellings fit both, and fill more than a page."""
    cells = [early] * 300 + ["0"] * 5_000 + [late] * 5_000
    Path("new.csv").write_text("a;b\n" + "".join(f"{cell};1\n" for cell in cells))
    run("predict m.json new.csv --out p.csv").assert_refused("row 5302", cause)


def test_a_thousands_mark_is_read_as_the_first_page_proved():
    cells = ["1.000,5"] + ["0"] * 5_000 + ["1.250"] * 5_000
    Path("new.csv").write_text("a;b\n" + "".join(f"{cell};0.5\n" for cell in cells))
    *_, last = read_pages("new.csv", (), FileOptions())
    assert set(last.numbers("a")) == {1250}


def test_a_late_page_may_be_the_first_to_show_the_decimal_mark():
    Path("new.csv").write_text("a;b\n" + "1;0\n" * 20_000 + "0,25;0,5\n" * 10)
    assert run("predict m.json new.csv --out p.csv").status == 0
    expected = MODEL.predict_proba(pd.DataFrame({"a": [1, 0.25], "b": [0, 0.5]}))[:, 1]
    assert read_predictions("p.csv")["probability"].to_numpy()[[0, -1]] == pytest.approx(expected)
