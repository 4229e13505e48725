import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.commands import run
from tests.support.oracle import logistic_optimum
from tests.support.samples import alternating_scores, class_sample

SCORES, Y = alternating_scores(0, 160, 3)
OWN = """
from dataclasses import dataclass
import numpy as np
from elam_cvx.losses import Loss

@dataclass
class Descent:
    steps: int = 5

    def solve(self, task):
        w = task.start
        for _ in range(self.steps):
            w = task.project(w - task.gradient(w) / task.smoothness)
            task.record(w)
        return w

class Quadratic(Loss):
    def value(self, d):
        return (1 - d) ** 2

    def derivative(self, d):
        return 2 * (d - 1)
"""


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    frame = pd.DataFrame(SCORES, columns=["<b>a</b>", "$b_$", "c"])
    frame.assign(y=Y, k=np.arange(160) // 80).to_csv("oof.csv", index=False)
    np.savez("other.npz", scores=SCORES[:, :2] ** 2, y=Y)
    Path("own.py").write_text(OWN)


def study(command):
    return run(f"study {command}")


def check_plots(stem, names):
    for name in names:
        assert Path(f"out/{stem}-{name}.png").read_bytes().startswith(b"\x89PNG")
        assert "<svg" in Path(f"out/{stem}-{name}.svg").read_text(encoding="utf-8")
    page = Path(f"out/{stem}.html").read_text(encoding="utf-8")
    assert page.count('src="data:image/svg+xml') == page.count("src=") == len(names)
    return page


@pytest.mark.slow
def test_export_then_race_an_own_solver_against_outside_traces():
    result = study("solvers oof.csv other.npz --target y --ignore k --export ex")
    assert result.status == 0
    best = json.loads(Path("ex/oof/instance.json").read_text())["optimum"]
    assert best["objective"] == pytest.approx(logistic_optimum(SCORES, Y)[1], abs=1e-10)
    row = ",".join(map(repr, best["weights"]))
    Path("t.csv").write_text(f"instance,solver,seed,seconds,w1,w2,w3\noof,<i>R</i>,0,0.5,{row}\n")
    result = study(
        "solvers ex/oof ex/other --solvers own.py:Descent(steps=7) --traces t.csv --out out"
    )
    assert result.status == 0
    runs = pd.read_csv("out/solvers.csv")
    assert runs["solver"].tolist() == ["Descent(steps=7)", "<i>R</i>", "Descent(steps=7)"]
    assert runs["solved"].tolist() == [False, True, False]
    iterates = pd.read_csv("out/solvers-iterates.csv").query("instance == 'other' and not final")
    assert len(iterates) >= 7
    assert iterates["gap"].is_monotonic_decreasing
    page = check_plots(
        "solvers", ["convergence", "passes", "profiles", "profiles-passes", "scaling", "time-split"]
    )
    assert "&lt;i&gt;R" in page
    assert "<i>" not in page
    assert "Descent(steps=7)" in result.out


def test_generated_instances_are_crossed_or_varied_one_at_a_time():
    command = "solvers --rows 20,30 --n-models 2 3 --collinearity 0.1 0.9 --export ex --json"
    for extra, expected in (("", 8), (" --one-at-a-time", 4)):
        result = study(command + extra)
        assert result.status == 0
        assert len(result.json["folders"]) == expected


PROBLEMS = [
    "--bounds -inf inf --ridge 1e-2 --lasso 1e-3 --scale logit",
    "--loss smoothed_hinge --margin 2 --width 0.5 -C 1 --max-share c=0.3 --min-share 0.1",
    "--shares w.json --within 0.2 --share-penalty 0.1 --total 3 --scale rank",
    "--scale auto --strata k --aggregate macro",
]


@pytest.mark.parametrize("flags", PROBLEMS)
def test_the_solver_study_states_the_problem_that_blend_does(flags):
    Path("w.json").write_text("[1, 1, 6]")
    flags = f"oof.csv --target y {flags}" + ("" if "--strata" in flags else " --ignore k")
    blend = run(f"blend {flags} --json" + ("" if "--scale" in flags else " --scale raw")).json
    assert study(f"solvers {flags} --export ex").status == 0
    optimum = json.loads(Path("ex/oof/instance.json").read_text())["optimum"]
    assert optimum["objective"] == pytest.approx(blend["objective"], abs=2e-8)


@pytest.mark.usefixtures("_no_drawing")
@pytest.mark.parametrize("flags", PROBLEMS[:3])
def test_the_loss_study_states_the_problem_that_blend_does(flags):
    Path("w.json").write_text("[1, 1, 6]")
    pd.read_csv("oof.csv").query("k == 1").drop(columns="k").to_csv("half.csv", index=False)
    flags += ("" if "--loss" in flags else " --loss logistic") + " --target y"
    blend = run(f"blend half.csv {flags} --json" + ("" if "--scale" in flags else " --scale raw"))
    assert study(f"losses oof.csv {flags} --fold k --jobs 1 --out out").status == 0
    objective = pd.read_csv("out/losses.csv")["objective"][0]
    assert objective == pytest.approx(blend.json["objective"], abs=2e-8)


def test_flags_and_specifications_of_terms_add_up():
    assert study("solvers --rows 30 --ridge 0.5 --penalty Lasso(0.01) --export ex").status == 0
    (path,) = Path("ex").glob("*/instance.json")
    assert [term["kind"] for term in json.loads(path.read_text())["penalty"]] == ["ridge", "lasso"]


@pytest.mark.usefixtures("_no_drawing")
def test_a_study_in_which_every_run_is_refused_still_reports():
    result = study("solvers --rows 40 --solvers clarabel --max-pairs 10 --json --no-cache")
    assert result.status == 0
    (row,) = result.json["summary"]
    assert (row["status"], row["gap"]) == ("refused", None)
    assert "pairs" in row["reason"]
    assert not Path("study-solvers/cache").exists()


def test_losses_writes_tables_plots_and_a_page():
    command = "losses oof.csv --target y --fold k --losses squared own.py:Quadratic"
    Path("out").mkdir()
    for name in ("losses-by-c.png", "losses-ranks.png", "losses-of-mine.png"):
        Path("out", name).touch()
    result = study(command + " --n-pairs all 1e2 --n-jobs 1 --out out")
    assert result.status == 0
    table = pd.read_csv("out/losses.csv")
    assert len(table) == 2 * 2 * 2
    assert set(table["n_test"]) == {80}
    wide = table.pivot(index=["split", "n_pairs"], columns="loss", values="objective")
    assert wide["Quadratic"].tolist() == pytest.approx(wide["squared"].tolist(), abs=1e-5)
    weights = pd.read_csv("out/losses-weights.csv").fillna({"n_pairs": 0})
    totals = weights.groupby(["loss", "n_pairs", "split"])["share"].sum()
    assert totals.tolist() == pytest.approx([1.0] * 8)
    page = check_plots(
        "losses", ["differences", "auc", "partial-auc", "by-n-pairs", "weights", "time"]
    )
    assert not Path("out/losses-by-c.png").exists()
    assert Path("out/losses-of-mine.png").exists()
    assert not Path("out/losses-ranks.png").exists()
    assert "mean_rank" not in result.out
    for text in (result.out, page):
        assert "No loss differs from squared" in text


@pytest.mark.usefixtures("_no_drawing")
def test_losses_are_ranked_if_one_differs():
    Path("own.py").write_text(OWN.replace("(1 - d)", "(1 + d)").replace("(d - 1)", "(d + 1)"))
    np.savez("clear.npz", scores=SCORES + Y[:, None], y=Y)
    result = study("losses clear.npz --losses squared own.py:Quadratic --n-jobs 1 --out out")
    assert "0 are better and 1 worse" in result.out
    assert "mean_rank" in result.out
    assert "Mean ranks" in Path("out/losses.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.usefixtures("_no_drawing")
def test_the_pages_say_which_problem_several_classes_and_a_limit_make():
    scores, y = class_sample(60)
    np.savez("three.npz", scores=scores, y=y)
    flags = "three.npz --multi-class ovo --max-models 2 --out out --json"
    assert study(f"solvers {flags} --solvers newton").json["summary"][0]["solved"] == 1
    page = Path("out/solvers.html").read_text(encoding="utf-8")
    assert [
        words for words in (">ovo<", ">max_models<", "each subproblem") if words not in page
    ] == []
    assert (
        study(f"losses {flags} --losses squared --jobs 1 --cv 2").json["summary"][0]["n_used"] <= 2
    )
    assert "against each other class" in Path("out/losses.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("_no_drawing")
def test_losses_on_features_with_tuning():
    command = "losses oof.csv --target y --ignore k --estimators nested --folds 2 3 --cv 2"
    tuning = " --losses squared --tune squared:margin=1,2 --tune scale=raw,rank --inner-cv 2"
    result = study(command + tuning + " --n-jobs 1 --json")
    assert result.status == 0
    assert [row["folds"] for row in result.json["summary"]] == [2, 3]
    tuned = json.loads(pd.read_csv("study-losses/losses.csv")["tuned"][0])
    assert set(tuned) == {"loss__margin", "scale"}


@pytest.mark.usefixtures("_no_drawing")
def test_a_study_in_which_every_fit_fails_still_reports():
    np.savez("big.npz", scores=np.tile(SCORES, (20, 1)), y=np.tile(Y, 20))
    result = study("losses big.npz --losses hinge squared --solver clarabel --C 1 2 --n-jobs 1")
    assert result.status == 0
    assert result.err.count("The loss 'hinge' failed on 'big'") == 1


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("solvers oof.csv", "--target"),
        ("solvers missing.npz", "missing.npz"),
        ("solvers other.npz --fold k", "no splits"),
        ("solvers --rows 1.5", "whole number"),
        ("solvers --collinearity 2", "collinearity"),
        ("solvers --solvers newton newton", "twice"),
        ("solvers --solvers own.py:np", "solve(task)"),
        ("solvers --constraints Cap(1)", "MaxShare"),
        ("solvers --export ex --solvers newton", "second call"),
        ("solvers --traces solvers.csv --out .", "would change the input"),
        ("solvers --max-models 0", "max_models"),
        ("solvers --reverse a", "columns of a table"),
        ("solvers other.npz --reverse x0", "no columns"),
        ("solvers oof.csv --target y --ignore k --test few.csv", "which --test needs"),
        ("solvers --margin 2", "logistic loss has no margin"),
        ("solvers --family mine", "for files"),
        ("solvers --max-share nobody=0.5", "no model 'nobody'"),
        ("losses other.npz --margin 2", "--losses"),
        ("losses oof.csv --target y --graded --multi-class ovo", "no classes"),
        ("losses oof.csv --target y --estimators nested --reverse c", "features"),
        ("losses flat.npz", "(rows, classes, models)"),
        ("losses oof.csv --target y --estimators nested --max-share a=0.5", "by position"),
        ("losses other.npz --sample-weight w", "no columns"),
        ("losses own.py.npz", "numpy.savez"),
        ("losses other.npz --losses own.py:Descent", "loss must be"),
        ("losses other.npz --tune C", "C=1,10,100"),
        ("losses oof.csv --target y --fold k --cv 3", "Drop one"),
    ],
)
def test_a_mistake_is_one_line(command, words):
    Path("own.py.npz").write_text(OWN)
    np.savez("flat.npz", scores=Y, y=Y)
    pd.read_csv("oof.csv").drop(columns="c").to_csv("few.csv", index=False)
    result = study(command)
    assert result.status == 2
    (line,) = result.err.splitlines()
    assert words in line
