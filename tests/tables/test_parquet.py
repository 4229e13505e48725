"""Folders and data sets of Parquet give the rows that their own libraries read."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from elam_cvx import ELAMBlender, PairwiseProblem
from elam_cvx.io import save_model
from tests.support.commands import logistic_objective, run

RNG = np.random.default_rng(0)
Y = np.arange(240) % 2
X = pd.DataFrame(Y[:, None] + RNG.normal(size=(240, 2)), columns=["a", "b"]).round(4)
ROWS = X.assign(y=Y)


def assert_streams(source, rows=ROWS):
    problem = PairwiseProblem(source, "y")
    assert problem.names == ("a", "b")
    assert problem.objective([1, 2]) == pytest.approx(logistic_objective(rows, {"a": 1, "b": 2}))


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 245), pd.Index(np.arange(240) ** 2)])
@pytest.mark.parametrize("name", ["id", None])
def test_twelve_dask_parts_keep_their_order_and_ids(index, name):
    dd = pytest.importorskip("dask.dataframe")
    save_model(model := ELAMBlender().fit(X, Y), "m.json")
    dd.from_pandas(X.set_index(index.rename(name)), npartitions=12).to_parquet("new")
    result = run("predict m.json new --out p.csv", *(["--id", name] if name else []))
    assert result.status == 0, result.err
    written = pd.read_csv("p.csv")
    assert written["id"].tolist() == index.tolist()
    assert written["probability"].to_numpy() == pytest.approx(model.predict_proba(X)[:, 1])


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/x"),
        ("Iceberg", "metadata/1.metadata.json"),
    ],
)
def test_a_table_that_keeps_replaced_files_is_refused(kind, log):
    for path in (Path("lake/t", log), Path("lake/t/run=1/0.parquet")):
        path.parent.mkdir(parents=True)
        path.write_text("{}")
    ROWS.to_parquet(path)
    save_model(ELAMBlender().fit(X, Y), "m.json")
    for folder in ("lake", "lake/t", "lake/t/run=1"):
        with pytest.raises(ValueError, match=kind):
            ELAMBlender().fit(folder, "y")
        run(f"blend {folder} --target y").assert_refused(kind)
        run(f"predict m.json {folder} --out p.csv").assert_refused(kind)


def test_a_key_that_is_in_the_files_and_in_the_folders_names():
    """That is how polars partitions."""
    for key, part in ROWS.assign(run=np.arange(240) % 3).groupby("run"):
        Path(f"t/run={key}").mkdir(parents=True)
        part.to_parquet(f"t/run={key}/0.parquet", index=False)
    assert_streams("t")
    assert list(run("blend t --target y --json").json["weights"]) == ["a", "b"]


def test_labels_that_are_only_in_the_folders_names():
    ROWS.to_parquet("t", partition_cols=["y"], index=False)
    assert_streams("t")
    assert run("blend t --target y --json").json["n_rows"] == 240


def test_filtered_united_and_held_data_sets():
    ROWS.to_parquet("t.parquet", row_group_size=50)
    plain, kept = ds.dataset("t.parquet"), ds.field("a") > 0
    assert_streams(plain.filter(kept), ROWS[X["a"] > 0])
    assert_streams(ds.dataset([plain, plain]))
    assert_streams(ds.dataset(pa.table(ROWS)).filter(kept), ROWS[X["a"] > 0])


def test_decimal_columns():
    exact = {name: [Decimal(f"{value:.4f}") for value in X[name]] for name in X}
    pq.write_table(pa.table({**exact, "y": [Decimal(f"{label}.0") for label in Y]}), "t.parquet")
    assert_streams("t.parquet")
    loaded, streamed = (run(f"blend t.parquet --target y --json {how}") for how in ("", "--stream"))
    assert streamed.json["objective"] == pytest.approx(loaded.json["objective"])
