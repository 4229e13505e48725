"""Passes, grids, test rows, and runs that end badly."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from elam_cvx.studies import compare_solvers
from elam_cvx.studies.solver_study import Instance, summarize_solvers
from elam_cvx.studies.solver_study.grids import is_best
from solvers.pairwise_svrg import PairwiseSVRG
from tests.support.commands import run
from tests.support.oracle import Oracle, pair_auc
from tests.support.samples import make_scores, score_frame

X, y = make_scores(0, 160, 3)
INSTANCE = Instance(X[:100], y[:100], test_scores=X[100:], y_test=y[100:])
MEASURED = [
    "seconds",
    "setup_seconds",
    "modelling_seconds",
    "solver_seconds",
    "peak_mb",
    "extra_mb",
]


@pytest.mark.slow
def test_two_runs_under_max_passes_give_the_same_table():
    grids = {"pairwise-svrg": {"step": [1e-3, 1.0], "batch": [4]}}
    first, second = (
        compare_solvers(
            INSTANCE,
            ["first-order", PairwiseSVRG()],
            max_passes=12,
            grids=grids,
            iterates=True,
            n_jobs=2,
        )
        for _ in range(2)
    )
    pd.testing.assert_frame_equal(
        first.drop(columns=MEASURED), second.drop(columns=MEASURED), check_exact=True
    )
    final = first[first["final"]]
    assert final["setting"].tolist() == ["", "step=0.001, batch=4", "step=1.0, batch=4"]
    assert final["best"].tolist() == [True, False, True]
    assert final["passes"].between(12, 15).all()
    assert (final["pairs_drawn"] > 0).tolist() == [False, True, True]
    assert summarize_solvers(first)["gap"].tolist() == final["gap"].iloc[[0, 2]].tolist()


class Ends:
    def __init__(self, how):
        self.name = how

    def solve(self, task):
        for k in (1, 2, 3):
            task.gradient(task.start)
            task.record(np.array([k, 1.0, 0.0]))
        if task.n_rows < 100:  # the warm-up
            return task.start
        if self.name == "crashed":
            os._exit(3)
        time.sleep(60 * (self.name == "timeout"))
        return 1 / 0 if self.name == "failed" else np.full(3, np.inf)


@pytest.mark.slow
def test_a_run_that_diverges_or_is_killed_keeps_its_iterates():
    solvers = [Ends(how) for how in ("diverged", "failed", "crashed", "timeout")]
    table = compare_solvers(INSTANCE, solvers, time_limit=0.1, iterates=True, n_jobs=2)
    assert table[table["final"]]["status"].tolist() == ["failed", "failed", "crashed", "timeout"]
    weights, oracle = np.array([[k, 1, 0] for k in (1, 2, 3)]), Oracle(X[:100], y[:100])
    for _, rows in table[~table["final"]].groupby("solver"):
        assert rows["passes"].tolist() == [1, 2, 3]
        np.testing.assert_allclose(rows["objective"], [float(oracle.value(w)) for w in weights])
        np.testing.assert_allclose(
            rows["test_auc"], [pair_auc(y[100:], X[100:] @ w) for w in weights]
        )
    assert (~table["final"]).sum() == 12


def test_the_gap_on_the_sample_that_was_solved():
    table = compare_solvers(INSTANCE, ["newton"], n_pairs=60, iterates=True, random_state=4)
    assert table["sample_gap"].iloc[0] > 0.01
    assert table["sample_gap"].iloc[-1] <= 1e-8 < 1e-4 < table["gap"].iloc[-1]


def test_the_rule_for_the_best_setting():
    def best(gaps, passes, max_passes=np.nan):
        runs = {
            "gap": gaps,
            "passes": passes,
            "seconds": [2] * 3 + [1] * 3,
            "setting": list("aaabbb"),
        }
        same = {"instance": "i", "solver": "s", "n_pairs": np.nan, "final": True, "tol": 1e-8}
        table = pd.DataFrame(runs).assign(**same, max_passes=max_passes)
        return "".join(table["setting"][is_best(table)])

    assert best([1, 1, np.nan, 2, 2, 0], [5] * 6) == "aaa"
    assert best([1, np.nan, np.nan, 2, 2, 9], [5] * 6) == "bbb"
    assert best([1e-9] * 3 + [1e-12] * 3, [4] * 3 + [5] * 3) == "aaa"
    assert best([0] * 6, [5] * 6) == "bbb"
    assert best([0] * 6, [5] * 6, max_passes=9) == "aaa"


@pytest.mark.parametrize(
    ("instance", "options", "words"),
    [
        (INSTANCE, {"grids": {"sgd": {"step": [1]}}}, "grids names 'sgd'"),
        (INSTANCE, {"grids": {"newton": [1]}}, "must be a dict"),
        (INSTANCE, {"grids": {"newton": {"a": [1, 1]}}}, "2 times"),
        (INSTANCE, {"max_passes": 0}, "max_passes"),
        (Instance(X, y, test_scores=X), {}, "go together"),
        (Instance(X, y, test_scores=X[:, :2], y_test=y), {}, "the 3 columns"),
        (Instance(X, y, test_scores=X, y_test=y + 1), {}, "classes"),
    ],
)
def test_refusals(instance, options, words):
    with pytest.raises(ValueError, match=words):
        compare_solvers(instance, ["newton"], **options)


@pytest.mark.slow
def test_the_command(oof):
    test = score_frame(seed=1)
    test[["noise", "y", "beta", "alpha", "id"]].to_csv("test.csv", index=False)
    Path("trace.csv").write_text("solver,seed,seconds,passes,w1,w2,w3\nmine,0,0.1,7,1,2,0\n")
    result = run(
        "study solvers oof.csv --target y --id id --test test.csv --max-passes 6 --out o --json "
        "--solvers solvers.pairwise_svrg:PairwiseSVRG --grid pairwise-svrg:step=0.01,1 "
        "--traces trace.csv"
    )
    ours, imported = result.json["summary"]
    assert (ours["setting"], imported["passes"]) == ("step=1", 7)
    score = (test["alpha"] + 2 * test["beta"]).to_numpy()
    assert imported["test_auc"] == pytest.approx(pair_auc(test["y"].to_numpy(), score))
    for name in ("passes", "test-auc", "convergence"):
        assert Path(f"o/solvers-{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "pairwise-svrg & step=1 &" in Path("o/solvers-summary.tex").read_text()


@pytest.mark.slow
def test_a_grid_that_the_solver_never_reads_gets_a_warning():
    class OneStep:
        def __init__(self, reads):
            self.name, self.reads = f"reads={reads}", reads

        def solve(self, task):
            step = task.options["step"] if self.reads else 1.0
            return task.project(task.start - step * task.gradient(task.start))

    solvers = [OneStep(True), OneStep(False)]
    with pytest.warns(UserWarning, match="task.options") as caught:
        compare_solvers(INSTANCE, solvers, grids={s.name: {"step": [1, 2]} for s in solvers})
    assert ["reads=False" in str(each.message) for each in caught] == [True]


def test_the_summary_explains_the_run_whose_gap_it_shows():
    trace = pd.DataFrame({"solver": "mine", "seed": [0, 1], "seconds": 1.0, "w1": [1, 0]})
    table = compare_solvers(Instance(X[:, :1], y), [], traces=trace)
    (row,) = summarize_solvers(table.assign(reason=table["gap"].astype(str))).itertuples()
    assert float(row.reason) == row.gap > table["gap"].iloc[0]
