"""Memory maps and Parquet data sets give what the same rows in memory give."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pytest
from sklearn.metrics import roc_auc_score

from elam_cvx import ELAMBlender, PairwiseProblem
from elam_cvx.constraints import MaxShare
from elam_cvx.data.parquet_rows import ParquetSource
from elam_cvx.io import load_model
from tests.support.commands import run
from tests.support.samples import make_scores
from tests.support.streams import (
    BY_CLASS,
    FRAME,
    LAYOUTS,
    LOSSES,
    SMALL,
    SMALL_OPTIMUM,
    WEIGHT,
    WORDS,
    N,
    X,
    Y,
    assert_same,
    assert_same_blender,
    assert_same_classes,
    blend,
    write_parts,
)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_memory_map_is_not_copied(tmp_path, dtype):
    scores, y = make_scores(1, 600_000, 20)
    np.save(tmp_path / "scores.npy", scores := scores.astype(dtype))
    mapped = np.load(tmp_path / "scores.npy", mmap_mode="r")
    true = PairwiseProblem(scores.astype(float), y).solve()
    tracemalloc.start()
    solution = PairwiseProblem(mapped, y).solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.objective == pytest.approx(true.objective, abs=1e-12)
    assert peak < 0.5 * scores.size * 8


@pytest.mark.parametrize("loss", LOSSES)
def test_parquet(folder, loss):
    problem = PairwiseProblem(folder, "y", sample_weight="weight", loss=loss)
    assert (problem.names, problem.classes.tolist()) == (tuple("abcd"), ["no", "yes"])
    assert_same(problem, loss, sample_weight=WEIGHT)


def test_parquet_partitioned_by_label(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["y"])
    assert_same(PairwiseProblem(tmp_path, "y", names=list("abcd")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "sorts the blended scores"),
        ({"strata": "weight"}, "shuffle"),
        ({"y": "label"}, "no column 'label'"),
        ({"y": Y}, "names of its columns"),
        ({"y": "weight"}, "column 'y' holds .*string"),
        ({"y": "weight", "names": ["a"]}, "two classes"),
        ({"names": ["a", "y"]}, "neither y"),
    ],
)
def test_what_a_stream_refuses(folder, options, message):
    with pytest.raises(ValueError, match=message):
        PairwiseProblem(ds.dataset(folder), **({"y": "y"} | options))


def test_a_missing_score_in_parquet_is_placed(tmp_path):
    frame = FRAME.head(100).copy()
    frame.loc[57, "c"] = None
    frame.to_parquet(tmp_path / "s.parquet", row_group_size=50)
    with pytest.raises(ValueError, match=r"NaN in row 7 of row group 1 of .*s.parquet.*'c'"):
        PairwiseProblem(tmp_path / "s.parquet", "y")
    with pytest.raises(ValueError, match="cannot read"):
        PairwiseProblem(tmp_path / "absent.parquet", "y")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_files_of_a_folder(layout, tmp_path):
    write_parts(tmp_path, **LAYOUTS[layout])
    sources = [tmp_path, ds.dataset(tmp_path, format="parquet", partitioning="hive")]
    for source in sources + [tmp_path / "run=3/a.parquet"] * (layout == "one key"):
        problem = PairwiseProblem(source, "y")
        assert problem.names == ("a", "b")
        assert problem.solve().objective == pytest.approx(SMALL_OPTIMUM, abs=1e-9)
    result = blend(tmp_path, "--target", "y")
    assert (list(result["weights"]), result["n_rows"]) == (["a", "b"], 400)


@pytest.mark.parametrize("first", ["float32", "int32"])
def test_files_of_different_types_are_read_in_the_widest(first, tmp_path):
    narrow = SMALL[:200].assign(a=(8 * SMALL["a"]).round().astype(first))
    write_parts(tmp_path, **{"0.parquet": narrow, "1.parquet": SMALL[200:]})
    whole, w = pd.concat([narrow.astype({"a": float}), SMALL[200:]]), [1, 2]
    true = PairwiseProblem(whole[["a", "b"]], whole["y"]).objective(w)
    for source in (tmp_path, ds.dataset(tmp_path)):
        assert PairwiseProblem(source, "y").objective(w) == pytest.approx(true, abs=1e-14)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (SMALL.assign(c=0.5), r"0.parquet has no column 'c', which .*1.parquet has"),
        (SMALL.drop(columns="b"), r"1.parquet has no column 'b'"),
        (SMALL.astype({"b": str}), r"'b' holds double in .*0.parquet, but .*string in .*1.parquet"),
    ],
)
def test_files_that_disagree_are_refused_by_name(second, message, tmp_path):
    write_parts(tmp_path, **{"0.parquet": SMALL, "1.parquet": second})
    with pytest.raises(ValueError, match=message):
        PairwiseProblem(tmp_path, "y")
    assert re.search(message, blend(tmp_path, "--target", "y"))
    assert PairwiseProblem(tmp_path, "y", names=["a"]).solve().status == "optimal"
    assert blend(tmp_path, "--target", "y", "--models", "a")["n_rows"] == 800


def test_a_file_that_is_rewritten(tmp_path):
    write_parts(tmp_path, **{"0.parquet": SMALL})
    problem = PairwiseProblem(tmp_path, "y")
    write_parts(tmp_path, **{"0.parquet": SMALL[:300]})
    with pytest.raises(ValueError, match="changed since"):
        problem.solve()


@pytest.mark.parametrize("calibration", ["auto", "isotonic"])
def test_the_blender_on_parquet(folder, calibration):
    options = {"calibration": calibration, "cost": 0.2}
    streamed = ELAMBlender(**options).fit(folder, "y", sample_weight="weight")
    assert streamed.classes_.tolist() == ["no", "yes"]
    assert_same_blender(streamed, **options)


def test_the_blender_on_a_memory_map(tmp_path, monkeypatch):
    monkeypatch.setattr("elam_cvx.blend.fit.STREAMED_ROWS", 1_000)
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_same_blender(ELAMBlender(cost=0.2).fit(mapped, Y, sample_weight=WEIGHT), cost=0.2)


def test_bins_keep_tied_scores_apart_and_probabilities_as_they_are(tmp_path):
    frame = pd.DataFrame({"a": np.round(X[:, 0] * 4) / 4, "y": Y})
    frame.to_parquet(tmp_path / "s.parquet")
    streamed = ELAMBlender(calibration=None).fit(tmp_path / "s.parquet", "y")
    assert streamed.training_auc_ == pytest.approx(roc_auc_score(Y, frame["a"]), abs=1e-12)
    np.testing.assert_allclose(streamed.predict_proba(frame[["a"]])[:, 1], frame["a"])


@pytest.mark.parametrize("options", [{"max_fpr": 0.5}, {"n_pairs": 100}, {"loss": "hinge"}])
def test_what_the_blender_refuses_on_a_stream(folder, options):
    with pytest.raises(ValueError, match="streamed"):
        ELAMBlender(**options).fit(folder, "y")


def test_the_command_streams_what_it_cannot_load(tmp_path, monkeypatch):
    path = tmp_path / "s.parquet"
    FRAME.assign(id=np.arange(N), y=FRAME["y"].where(Y == 0, "Bad")).to_parquet(path)
    words = [path, "--target", "Y", "--positive", "bad", "--sample-weight", "weight"]
    loaded = blend(*words)
    monkeypatch.setenv("ELAM_CVX_MAX_BYTES", "1000000")
    streamed = blend(*words, "--save", tmp_path / "b.json")
    assert streamed["objective"] == pytest.approx(loaded["objective"], abs=1e-10)
    assert streamed["weights"] == pytest.approx(loaded["weights"], abs=1e-6)
    for key in ("positive", "n_rows", "left_out", "status"):
        assert streamed[key] == loaded[key]
    saved = load_model(tmp_path / "b.json")
    assert set(saved.predict(FRAME)) == {"no", "Bad"}
    assert len(saved.inputs[0]["sha256"]) == 64
    assert "--report" in blend(*words, "--report", tmp_path / "r.html")
    assert "--positive" in blend(path, "--target", "y")


def test_the_command_maps_an_array(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", 2 * Y - 1)
    result = blend(tmp_path / "x.npy", "--labels", tmp_path / "y.npy", "--scale", "raw")
    assert result["objective"] == pytest.approx(PairwiseProblem(X, Y).solve().objective, abs=1e-10)
    assert "--labels" in blend(tmp_path / "x.npy")
    assert "one label a row" in blend(tmp_path / "x.npy", "--labels", tmp_path / "x.npy")


@pytest.mark.parametrize(
    "options",
    [{"scale": "logit"}, {"scale": "rank"}, {"scale": "auto", "bounds": (-1, {"a": 0.1})}],
)
def test_scales_and_bounds(folder, options):
    streamed = ELAMBlender(**options).fit(folder, "y", sample_weight="weight")
    true = ELAMBlender(**options).fit(FRAME[list("abcd")], Y, sample_weight=WEIGHT)
    assert (streamed.scale_, streamed.solution_.status) == (true.scale_, "optimal")
    assert streamed.certificate_.objective == pytest.approx(true.certificate_.objective, abs=1e-9)
    assert streamed.predict_proba(FRAME) == pytest.approx(true.predict_proba(FRAME), abs=1e-3)


def test_the_log_odds_do_not_depend_on_the_sample(monkeypatch):
    monkeypatch.setattr("elam_cvx.blend.training._SCALE_ROWS", 1)
    frame = FRAME[["a", "b", "y"]].copy()
    frame.loc[7, "b"] = 1.5  # so that column is no probability
    frame.to_parquet("s.parquet")
    streamed = ELAMBlender(scale="logit").fit("s.parquet", "y")
    true = ELAMBlender(scale="logit").fit(frame[["a", "b"]], Y)
    assert list(streamed.blend_.transforms) == ["a"]
    assert streamed.certificate_.objective == pytest.approx(true.certificate_.objective, abs=1e-10)


@pytest.mark.parametrize(
    "options",
    [{}, {"multi_class": "ovo", "scale": "logit"}, {"scale": "auto", "constraints": MaxShare(0.5)}],
)
def test_several_classes(options):
    weight = 1.0 * (np.arange(3_000) % 5)
    BY_CLASS.iloc[:, ::-1].assign(y=WORDS, w=weight).iloc[:, [2, 1, 0, *range(3, 11)]].to_parquet(
        "s.parquet", row_group_size=1_000
    )
    assert_same_classes(ELAMBlender(**options).fit("s.parquet", "y", "w"), weight, **options)


def test_several_classes_from_the_command():
    BY_CLASS.assign(y=WORDS, id=range(3_000)).to_parquet("s.parquet")
    words = ["s.parquet", "--target", "y", "--id", "id", "--scale", "auto"]
    loaded, streamed = blend(*words), blend(*words, "--stream", "--save", "m.json")
    assert streamed["objective"] == pytest.approx(loaded["objective"], abs=1e-9)
    assert (streamed["classes"], streamed["n_rows"]) == (["cat", "dog", "eel"], 3_000)
    assert run("predict m.json s.parquet --out p.csv").status == 0
    assert (pd.read_csv("p.csv")["label"] == WORDS).mean() > 0.7


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (BY_CLASS.drop(columns="x1_dog"), "'x1' has no column for the class 'dog'"),
        (BY_CLASS.assign(age=3), "'age', which is named after no class"),
        (BY_CLASS.assign(x2_eel=np.nan), "NaN in row 0 .*'x2_eel'"),
        (FRAME[["a", "b"]][:3_000], "must have two classes"),
    ],
)
def test_columns_that_do_not_suit_several_classes(frame, cause):
    frame.assign(y=WORDS).to_parquet("s.parquet")
    with pytest.raises(ValueError, match=cause):
        ELAMBlender().fit("s.parquet", "y")


@pytest.mark.parametrize("n_levels", [None, 2], ids=["distinct", "tied"])
def test_one_read_gives_the_value_and_the_gradient(n_levels, monkeypatch):
    """Heavy ties would round too much in the rows' moments, so they take a second read."""
    rng = np.random.default_rng(0)
    X, y = rng.random((60_000, 2)), rng.integers(2, size=60_000)
    X = (X if n_levels is None else np.floor(n_levels * X)) + np.outer(y, [0.3, 0.1])
    weight, w = rng.integers(3, size=len(y)) / 3 + (n_levels or 0), np.array([5.0, -2.0])
    pd.DataFrame(X, columns=["a", "b"]).assign(y=y, weight=weight).to_parquet("rows.parquet")
    streamed, reads = PairwiseProblem("rows.parquet", "y", sample_weight="weight"), []
    over_stored = ParquetSource.over_stored
    monkeypatch.setattr(
        ParquetSource, "over_stored", lambda *given: reads.append(1) or over_stored(*given)
    )
    point, exact = streamed.risk.at(w), PairwiseProblem(X, y, sample_weight=weight).gradient(w)
    assert (np.abs(point.gradient - exact) <= point.gradient_error).all()
    assert point.gradient_error.max() < 1e-12
    assert len(reads) == (1 if n_levels is None else 2)
