"""Dask collections give what the same rows in memory give."""

import os
import signal

import numpy as np
import pytest

from elam_cvx import ELAMBlender, PairwiseProblem
from elam_cvx.constraints import MaxShare
from elam_cvx.solve.methods import newton
from tests.support.streams import (
    CLASSES,
    CUBE,
    FRAME,
    LAYOUTS,
    LOSSES,
    SMALL,
    SMALL_OPTIMUM,
    SMALL_WEIGHTS,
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


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.mark.slow
@pytest.mark.xdist_group("cluster")
class TestDask:
    @pytest.fixture(autouse=True)
    def _collections(self, client):
        import dask.array as da
        import dask.dataframe as dd

        self.array = da.from_array(X, chunks=(17_000, 2))
        self.y = da.from_array(Y, chunks=25_000)
        self.frame = dd.from_pandas(FRAME, npartitions=3)

    @pytest.mark.parametrize("loss", LOSSES)
    def test_arrays(self, loss):
        options = {"sample_weight": WEIGHT, "constraints": MaxShare(0.3)}
        assert_same(PairwiseProblem(self.array, self.y, loss=loss, **options), loss, **options)

    def test_frames(self):
        frame = self.frame
        assert_same(PairwiseProblem(frame, "y", sample_weight="weight"), sample_weight=WEIGHT)
        kept = frame[frame["weight"] > 0]  # partitions of unknown length
        w = np.ones(4)
        true = PairwiseProblem(X[WEIGHT > 0], Y[WEIGHT > 0]).objective(w)
        for y in (kept["y"], Y[WEIGHT > 0]):
            assert PairwiseProblem(kept[list("abcd")], y).objective(w) == pytest.approx(true, 1e-12)

    def test_the_blender(self):
        streamed = ELAMBlender(cost=0.2).fit(self.array, self.y, sample_weight=WEIGHT)
        assert_same_blender(streamed, cost=0.2)
        lazy = streamed.predict_proba(self.array)
        np.testing.assert_array_equal(lazy.compute(), streamed.predict_proba(X))
        named = ELAMBlender().fit(self.frame[[*"abcd", "y"]], "y")
        lazy = named.predict(self.frame[list("abcd")])
        np.testing.assert_array_equal(lazy.compute(), named.predict(FRAME[list("abcd")]))

    def test_the_command(self, client, folder):
        words = [folder, "--target", "y", "--ignore", "weight"]
        result = blend(*words, "--scheduler", client.scheduler.address)
        assert result["objective"] == pytest.approx(blend(*words)["objective"], abs=1e-10)
        assert (result["n_rows"], result["positive"]) == (N, "yes")

    @pytest.mark.parametrize("layout", LAYOUTS)
    def test_the_command_reads_the_files_that_a_stream_does(self, layout, client, tmp_path):
        write_parts(tmp_path, **LAYOUTS[layout])
        result = blend(
            tmp_path, "--target", "y", "--scale", "raw", "--scheduler", client.scheduler.address
        )
        assert (list(result["weights"]), result["n_rows"]) == (["a", "b"], 400)
        assert result["objective"] == pytest.approx(SMALL_OPTIMUM, abs=1e-9)

    def test_shuffled_rows(self):
        assert_shuffled_rows_stay_aligned()

    def test_base_models_and_studies_through_joblib(self, client):
        import joblib
        from sklearn.naive_bayes import GaussianNB

        from elam_cvx import ELAMClassifier
        from elam_cvx.studies import reproduce_paper

        def work():
            model = ELAMClassifier([("bayes", GaussianNB())], cv=3, n_jobs=-1, random_state=0)
            table = reproduce_paper("simulation-2-nested", repeats=1, n_jobs=n_jobs)
            return model.fit(X[:300], Y[:300]).oof_scores_, table["auc_risk"]

        n_jobs = 1
        with joblib.parallel_config(backend="sequential"):
            here = work()
        before, n_jobs = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks), -1
        with joblib.parallel_config(backend="dask"):
            there = work()
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
        for ours, theirs in zip(here, there, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-12)

    def test_refusals(self):
        with pytest.raises(ValueError, match="sorts"):
            PairwiseProblem(self.array, self.y, loss="hinge")
        with pytest.raises(ValueError, match="lengths"):
            PairwiseProblem(self.array, Y[:-1])
        with pytest.raises(ValueError, match="streamed"):
            PairwiseProblem(self.array, self.y).solve("clarabel", max_pairs=10**12)

    def test_rows_stay_on_the_workers(self, monkeypatch):
        import pickle

        from elam_cvx.data.dask_rows import DaskSource

        sizes, over_stored = [], DaskSource.over_stored

        def watched(rows, function, merge):
            result = over_stored(rows, function, merge)
            sizes.append(len(pickle.dumps((function, result))))
            return result

        monkeypatch.setattr(DaskSource, "over_stored", watched)
        PairwiseProblem(self.array, self.y).solve()
        *sums, sample = sorted(sizes)
        assert 0 < max(sums) < 20_000
        assert sample < X.nbytes / 10
        assert len(sizes) <= 15

    def test_scales_and_several_classes(self):
        import dask.array as da

        cube = da.from_array(CUBE, chunks=(2_000, 2, 2))
        assert_same_classes(model := ELAMBlender(scale="auto").fit(cube, WORDS), scale="auto")
        assert (model.predict_proba(cube).compute() == model.predict_proba(CUBE)).all()
        both = ELAMBlender(scale="logit", pos_label=False).fit(cube[:, :2], CLASSES > 0)
        true = ELAMBlender(scale="logit").fit(CUBE[:, 0], CLASSES == 0)
        assert both.weights_ == pytest.approx(true.weights_, abs=1e-6)
        with pytest.raises(ValueError, match="one column of labels"):
            model.fit(cube, np.eye(3)[CLASSES])

    def test_a_worker_killed_in_mid_solve(self, client, monkeypatch):
        problem = PairwiseProblem(self.array, self.y)
        search, killed, searches = newton._line_search, [], []

        def kill_then_search(job, *args):
            searches.append(job)
            if len(searches) == 2:
                held = client.has_what()
                victim = max(held, key=lambda worker: len(held[worker]))
                killed.append(client.run(os.getpid, workers=[victim])[victim])
                os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))
            return search(job, *args)

        monkeypatch.setattr(newton, "_line_search", kill_then_search)
        assert_same(problem)
        assert killed[0] not in client.run(os.getpid, on_error="ignore").values()


def test_dask_without_a_cluster():
    da = pytest.importorskip("dask.array")
    import dask

    with dask.config.set(scheduler="threads"):
        scores, order = da.from_array(X, chunks=(20_000, 4)), np.arange(N)[::-1]
        assert_same(PairwiseProblem(scores, Y))
        assert_same(PairwiseProblem(scores[order], Y[order]))  # an array's shuffle keeps its word


def test_bounds_that_bind():
    da = pytest.importorskip("dask.array")
    import dask

    bounds = ([-1, -1, -2, -np.inf], [0.1, -0.5, 10, np.inf])
    with dask.config.set(scheduler="threads"):
        streamed = ELAMBlender(bounds=bounds).fit(da.from_array(X, chunks=(20_000, 4)), Y)
    true = ELAMBlender(bounds=bounds).fit(X, Y)
    assert streamed.solution_.status == "optimal"
    assert streamed.weights_[:2] == pytest.approx([0.1, -0.5])
    assert streamed.certificate_.objective == pytest.approx(true.certificate_.objective, abs=1e-9)


def assert_shuffled_rows_stay_aligned():
    import dask.dataframe as dd

    table = SMALL.assign(id=range(400), one=1.0)
    right = dd.from_pandas(table[["b", "id"]].sample(frac=1, random_state=1), 3)
    merged = dd.from_pandas(table.drop(columns="b"), 4).merge(right, on="id")
    for frame in (
        merged,
        dd.from_pandas(table, 4).shuffle("id"),
        merged.repartition(npartitions=2),
    ):
        scores, kept = frame[["a", "b"]], frame.persist()
        for problem in (
            PairwiseProblem(frame, "y", names=["a", "b"], sample_weight="one"),
            PairwiseProblem(frame, "y", names=["a", "b"], sample_weight=frame["one"]),
            PairwiseProblem(scores, frame["y"]),
            PairwiseProblem(kept[["a", "b"]], kept["y"].compute().to_numpy()),
        ):
            assert problem.objective(SMALL_WEIGHTS) == pytest.approx(SMALL_OPTIMUM, abs=1e-9)
        if frame is merged:
            problem = PairwiseProblem(scores, frame["y"])
            assert problem.solve(max_iter=20).objective == pytest.approx(SMALL_OPTIMUM, abs=1e-9)
        for apart in (
            (scores, table["y"].to_numpy()),
            (scores.to_dask_array(lengths=True), table["y"].to_numpy()),
            (scores, dd.from_pandas(table["y"], frame.npartitions)),
        ):
            with pytest.raises(ValueError, match="cannot be matched by position"):
                PairwiseProblem(*apart)
        with pytest.raises(ValueError, match="sample_weight as a column"):
            PairwiseProblem(frame, "y", names=["a", "b"], sample_weight=np.ones(400))


@pytest.mark.slow
def test_shuffled_rows_without_a_cluster():
    dask = pytest.importorskip("dask")
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        assert_shuffled_rows_stay_aligned()


@pytest.mark.slow
def test_a_dask_frame_from_parquet_with_labels_apart(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    import dask

    with dask.config.set(scheduler="threads"):
        dd.from_pandas(SMALL.assign(run=3), 8).to_parquet(tmp_path, partition_on="run")
        frame, labels = dd.read_parquet(tmp_path), SMALL["y"].to_numpy()
        for y in (labels, frame["y"], dd.from_pandas(SMALL["y"], 3), "y"):
            problem = PairwiseProblem(frame if isinstance(y, str) else frame[["a", "b"]], y)
            assert problem.names == ("a", "b")
            assert problem.solve().objective == pytest.approx(SMALL_OPTIMUM, abs=1e-9)


def test_partitions_too_small_to_subsample(monkeypatch):
    da = pytest.importorskip("dask.array")
    import dask

    monkeypatch.setattr("elam_cvx.objective.pairs._SUBSAMPLE_FROM", 1)
    monkeypatch.setattr("elam_cvx.objective.pairs._SUBSAMPLE_ROWS_PER_MODEL", 1)
    scores, y = X[:24, :1], np.arange(24) % 2
    with dask.config.set(scheduler="synchronous"):
        solution = PairwiseProblem(da.from_array(scores + 0.1 * y[:, None], chunks=2), y).solve()
    true = PairwiseProblem(scores + 0.1 * y[:, None], y).solve()
    assert solution.objective == pytest.approx(true.objective, abs=1e-10)


def test_lazy_predictions_after_a_merge_need_a_persisted_frame():
    dd = pytest.importorskip("dask.dataframe")
    frame = FRAME[["a", "b"]].assign(id=range(len(FRAME)))
    model = ELAMBlender().fit(frame[["a", "b"]], Y)
    left, right = (dd.from_pandas(frame[["id", c]], npartitions=n) for c, n in (("a", 6), ("b", 5)))
    with pytest.raises(ValueError, match="persist"):
        model.decision_function(left.merge(right, on="id"))
    kept = left.merge(right, on="id").persist()
    expected = model.decision_function(frame)[kept["id"].compute()]
    assert model.decision_function(kept).compute() == pytest.approx(expected)
