import os
import threading
import time

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from elam_cvx.reports import solver_plots
from elam_cvx.studies import compare_solvers
from elam_cvx.studies.solver_study import Instance, make_instance, summarize_solvers
from elam_cvx.studies.solver_study.summary import work_ratios
from tests.support.oracle import logistic_optimum, logistic_risk

SMALL = make_instance(40, 3, name="small")
ONE_TABLE = pytest.mark.xdist_group("table")  # or each test process would make its own


def solver(function):
    """A user's solver that travels by value."""

    class Own:
        solve = staticmethod(function)

    return Own()


@pytest.fixture(scope="module")
def table():
    def lazy(task):
        for value in np.linspace(0.1, 1.0, 500):
            task.record(np.full(task.n_models, value))
        return np.full(task.n_models, task.options["value"])

    def broken(task):
        raise ZeroDivisionError("no step")

    solvers = {
        "newton": "newton",
        "clarabel": "clarabel",
        "lazy": solver(lazy),
        "typo": "nwton",
        "broken": solver(broken),
        "crash": solver(lambda task: os._exit(7)),
    }
    options = {"lazy": {"value": 1.0}}
    return compare_solvers(SMALL, solvers, solver_options=options, iterates=True, random_state=5)


@ONE_TABLE
def test_gaps_are_distances_to_the_true_optimum(table):
    _, optimum = logistic_optimum(SMALL.scores, SMALL.y)
    runs = table[table["final"]].set_index("solver")
    assert runs["optimum"].tolist() == pytest.approx([optimum] * 6, abs=1e-10)
    excess = logistic_risk(SMALL.scores, SMALL.y, np.ones(3)) - optimum
    assert runs.loc["lazy", "gap"] == pytest.approx(excess, abs=1e-9)
    assert runs.loc["newton", "solved"]
    assert not runs.loc["lazy", "solved"]
    assert runs.loc["clarabel", "gap"] < 1e-6


@ONE_TABLE
def test_iterates_are_thinned_and_judged(table):
    steps = table[(table["solver"] == "lazy") & ~table["final"]]
    assert 50 < len(steps) <= 100
    assert steps["seconds"].is_monotonic_increasing
    ends = [logistic_risk(SMALL.scores, SMALL.y, np.full(3, value)) for value in (0.1, 1.0)]
    assert steps["objective"].iloc[[0, -1]].tolist() == pytest.approx(ends, abs=1e-10)


@ONE_TABLE
def test_failures_are_rows_with_reasons(table):
    runs = table[table["final"]].set_index("solver")
    expected = {
        "typo": ("refused", "nwton"),
        "broken": ("failed", "no step"),
        "crash": ("crashed", "exit status 7"),
    }
    for label, (status, words) in expected.items():
        assert runs.loc[label, "status"] == status
        assert words in runs.loc[label, "reason"]
        assert np.isnan(runs.loc[label, "seconds"])
        assert not runs.loc[label, "solved"]


@ONE_TABLE
def test_modelling_time_and_the_machine_are_recorded(table):
    runs = table[table["final"]].set_index("solver")
    assert runs.loc["newton", "modelling_seconds"] == 0 < runs.loc["clarabel", "modelling_seconds"]
    parts = runs.loc["clarabel", ["setup_seconds", "modelling_seconds", "solver_seconds"]]
    assert runs.loc["clarabel", "seconds"] == pytest.approx(parts.sum())
    assert runs[["seed", "threads", "n_jobs"]].drop_duplicates().to_numpy().tolist() == [[5, 1, 1]]
    assert runs["versions"].str.contains(f"numpy {np.__version__}").all()
    assert runs["cpu"].str.len().gt(0).all()


@pytest.mark.slow
def test_limits_end_a_run_and_memory_is_measured():
    def hungry(megabytes):
        def solve(task):
            if task.max_iter is None:  # not in the warm-up
                np.ones(megabytes * 2**17).sum()
            return task.start

        return solver(solve)

    deaf = compare_solvers(SMALL, solver(lambda task: time.sleep(60)), time_limit=0.01)
    assert deaf["status"].item() == "timeout"
    solvers = {"fed": hungry(64), "greedy": hungry(500)}
    runs = compare_solvers(SMALL, solvers, memory_limit_mb=450).set_index("solver")
    assert runs.loc["greedy", "status"] == "memory"
    assert 60 < runs.loc["fed", "extra_mb"] < 90


def test_a_subsample_is_judged_over_all_pairs_for_any_number_of_workers():
    runs = compare_solvers(SMALL, "newton", n_pairs=30, repeats=2, n_jobs=2)
    _, optimum = logistic_optimum(SMALL.scores, SMALL.y)
    for seed, run in enumerate(runs.itertuples()):
        w = SMALL.problem().subsample(30, random_state=seed).solve(solver="newton").weights
        assert run.gap == pytest.approx(logistic_risk(SMALL.scores, SMALL.y, w) - optimum, abs=1e-8)
    assert runs["status"].tolist() == ["sample-optimal"] * 2
    assert summarize_solvers(runs)["method"].tolist() == ["newton, 30 pairs"]


def test_finished_runs_are_reused_until_something_changes(tmp_path, monkeypatch):
    from elam_cvx.studies.solver_study import isolation, study

    started = []

    def in_place(trial, **limits):
        started.append(trial.seed)
        if len(started) == 2:
            raise KeyboardInterrupt
        return isolation.Exit("timeout", f"run {len(started)}", None, 1.0)

    monkeypatch.setattr(study, "run_isolated", in_place)

    def run(instance=SMALL, step=1, **options):
        own = {"own": solver(lambda task: step)}
        return compare_solvers(instance, own, repeats=2, cache_dir=tmp_path, **options)

    with pytest.raises(KeyboardInterrupt):
        run()
    assert run()["reason"].tolist() == run()["reason"].tolist() == ["run 1", "run 3"]
    other = make_instance(40, 3, name="small", C=5.0)
    for change in ({"step": 2}, {"tol": 1e-6}, {"threads": 2}, {"instance": other}):
        before = len(started)
        run(**change)
        assert len(started) == before + 2


def test_profiles_count_failures_and_use_the_first_crossing():
    rows = [
        ("a", "fast", 1.0, 1e-9),
        ("a", "slow", 2.0, 1e-3),
        ("a", "slow", 4.0, 1e-9),
        ("a", "slow", 9.0, 1e-10),
        ("b", "fast", np.nan, np.nan),
        ("b", "slow", 5.0, 1e-9),
        ("c", "fast", 1.0, 1.0),
        ("c", "slow", 1.0, np.inf),
    ]
    table = pd.DataFrame(rows, columns=["instance", "solver", "seconds", "gap"])
    table = table.assign(seed=0, n_pairs=np.nan, tol=1e-8)
    assert work_ratios(table, 1e-8)["ratio"].tolist() == [1, 4, np.inf, 1, np.inf, np.inf]
    fast, _, slow, _ = solver_plots.plot_profiles(table).axes[-1].lines
    assert fast.get_ydata()[-1] == pytest.approx(1 / 3)
    assert slow.get_xydata()[2].tolist() == pytest.approx([4, 2 / 3])


def test_generated_instances_have_the_traits_asked_for():
    instance = make_instance(20_000, 4, positive_rate=0.05, collinearity=0.9, random_state=1)
    assert instance.scores.shape == (20_000, 4)
    assert instance.y.sum() == 1000
    correlations = np.corrcoef(logit(instance.scores[instance.y == 0]).T)
    assert correlations[np.triu_indices(4, 1)] == pytest.approx(0.9, abs=0.01)
    assert make_instance(10, positive_rate=1e-6).y.sum() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instances": [SMALL.scores]}, "Wrap the data"),
        ({"instances": [SMALL, SMALL]}, "'small' 2 times"),
        ({"instances": Instance(SMALL.scores, np.ones(40), name="flat")}, "Instance 'flat'"),
        ({"instances": make_instance(40, loss="sigmoid")}, "not convex"),
        ({"solvers": []}, "solvers is empty"),
        ({"solvers": ["newton", "Newton"]}, "'newton' 2 times"),
        ({"solvers": [dict]}, "not a class"),
        ({"solvers": [solver(threading.Lock().acquire)]}, "another process"),
        ({"solver_options": {"nobody": {}}}, "nobody"),
        ({"n_pairs": [0]}, "n_pairs"),
        ({"repeats": 0}, "repeats"),
        ({"time_limit": -1}, "time_limit"),
        ({"memory_limit_mb": np.nan}, "memory_limit_mb"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        compare_solvers(**{"instances": SMALL, **options})
