"""`ELAMRanker`, and the commands for grades and survival times."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from elam_cvx import ELAMRanker
from elam_cvx.io import load_model, save_model
from elam_cvx.labels import Preferences, Survival
from elam_cvx.metrics import concordance
from elam_cvx.studies import evaluate
from elam_cvx.studies.loss_study import Dataset, compare_losses
from elam_cvx.studies.solver_study import Instance, export_instance, load_instance
from tests.support.commands import run
from tests.support.orders import KINDS, Listed, draw_order


def case(kind, n=120):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    if kind == "classes":
        y = np.where(X[:, 0] + rng.normal(size=n) > 0, "yes", "no")
        return X, y, np.outer(y == "yes", y == "no")
    return X, *draw_order(kind, X @ [1.0, -0.5, 0.2], rng)


@pytest.mark.parametrize("kind", [*KINDS, "classes"])
def test_the_ranker_is_the_optimum_and_is_stored_whole(kind):
    X, y, outranks = case(kind)
    listed, ranker = Listed(outranks), ELAMRanker(0.01).fit(X, y)
    found = minimize(lambda w: listed.terms("logistic", 0, X @ w).sum() + 0.01 * w @ w, np.zeros(3))
    assert ranker.coef_ == pytest.approx(found.x, abs=1e-3)
    assert found.fun - 1e-8 < ranker.certificate_.lower_bound <= found.fun
    assert ranker.predict(X) == pytest.approx(X @ ranker.coef_)
    assert ranker.score(X, y) == pytest.approx(listed.shares @ listed.credits(X @ ranker.coef_))
    save_model(ranker, "ranker.json")
    for again in (load_model("ranker.json"), pickle.loads(pickle.dumps(ranker))):
        assert (again.predict(X) == ranker.predict(X)).all()
    assert evaluate(load_model("ranker.json"), X, y, frozen=True).attrs["in_sample"]
    with pytest.raises(ValueError, match="no probabilities"):
        load_model("ranker.json").predict_proba(X)


@pytest.mark.parametrize("kind", [*KINDS, "records"])
def test_a_search_over_a_pipeline(kind):
    X, y, _ = case(kind.replace("records", "survival"))
    if kind == "records":
        y = np.rec.fromarrays([y.event, y.time], names="event,time")
    pipeline, grid = make_pipeline(StandardScaler(), ELAMRanker()), {"elamranker__C": [1e-9, None]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X * [1, 1, 50], y)
    assert search.best_params_ == {"elamranker__C": None}
    assert search.best_score_ > 0.7


def test_preferences_are_split_by_their_rows():
    some = Preferences([0, 1, 2], [1, 2, 0], [1, 2, 3], n_rows=4)[[2, 3, 1]]
    assert [each.tolist() for each in (some.winners, some.losers, some.weight)] == [[2], [0], [2]]


def test_scikit_learns_checks():
    results = check_estimator(ELAMRanker(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("kind", ["survival", "preferences"])
def test_held_out_figures(kind):
    X, y, _ = case(kind, 200)
    fold = np.arange(200) % 2
    each = [
        ELAMRanker().fit(X[fold != k], y[fold != k]).score(X[fold == k], y[fold == k])
        for k in (0, 1)
    ]
    table = evaluate(ELAMRanker(), X, y, cv=fold)
    assert table["auc"][0] == pytest.approx(np.mean(each))
    assert table["method"].tolist() == ["blend", "best single feature"]
    options = {"bounds": (None, None), "n_jobs": 1, "penalty": ELAMRanker().options().penalty}
    study = compare_losses(Dataset(X, y, cv=fold), ["logistic", "squared"], **options)
    assert study.query("loss == 'logistic'")["auc"].tolist() == pytest.approx(each)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=200)
    y = draw_order("survival", risk, rng)[0]
    models = {name: risk + rng.normal(size=200) for name in ("cox", "forest")}
    frame = pd.DataFrame({"id": range(200), "days": y.time, "died": y.event, **models})
    frame.to_csv("oof.csv", index=False)
    return frame


@pytest.mark.usefixtures("_no_drawing")
def test_the_commands_on_survival_times(frame):
    labels, y = "oof.csv --survival days died --id id", Survival(frame["days"], frame["died"])
    more = "--save blend.json --proof proof --report page.html --json"
    result = run(f"blend {labels} {more}").json
    assert run("verify proof").status == run(f"check {labels} --weights blend.json").status == 0
    assert run("predict blend.json oof.csv --out new.csv").status == 0
    written = pd.read_csv("new.csv")
    assert list(written) == ["id", "score"]
    assert concordance(y, written["score"]) == pytest.approx(result["auc"])
    assert result["auc"] > max(concordance(y, frame[name]) for name in ("cox", "forest"))
    assert "Concordance" in Path("page.html").read_text(encoding="utf-8")
    assert "held-out concordance" in run(f"evaluate {labels}").out
    assert "in-sample concordance" in run(f"evaluate {labels} --model blend.json").out
    assert "an early event" in run(f"blend {labels}").out
    frame.assign(cox=-frame["cox"]).to_csv("oof.csv", index=False)
    assert "'cox' rank the rows in reverse" in run(f"blend {labels}").err


def test_a_letor_file(libsvm_folder):
    path = libsvm_folder / "letor.txt.gz"
    assert "--graded" in run("blend --strata qid", path).err
    result = run("blend --graded --strata qid --ridge 1e-3 --json --save w.json", path).json
    assert result["objective"] == pytest.approx(0.383615978, abs=1e-8)
    assert json.loads(Path("w.json").read_bytes())["blend"]["kind"] == "ranking"
    assert run("predict w.json --out scores.csv", path).status == 0
    table = run("evaluate --graded --strata qid --cv 2 --json", path).json["methods"]
    assert 0.75 < table[0]["auc"] < result["auc"]


@pytest.mark.parametrize(
    ("change", "flags", "words"),
    [
        ({"died": 2}, "", ["row 2", "'died'", "the event is '2'"]),
        ({"died": 0}, "", ["there is no event"]),
        ({"days": -1}, "", ["row 2", "the time is negative"]),
        ({"days": np.nan}, "", ["row 2", "--drop-unlabelled"]),
        ({}, "--max-fpr 0.1", ["--max-fpr", "no classes"]),
        ({}, "--calibration isotonic", ["--calibration", "no classes"]),
        ({}, "--recall 0.9", ["--recall", "no classes"]),
        ({}, "--stream", ["--stream", "loaded whole"]),
        ({}, "--target died", ["takes the place of --target"]),
    ],
)
def test_refusals(frame, change, flags, words):
    frame.assign(**change).to_csv("oof.csv", index=False)
    run(f"blend oof.csv --survival days died --id id {flags}").assert_refused(*words)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_an_instance_is_exported_whole(kind):
    X, y, _ = case(kind)
    instance = Instance(X, y, strata=np.arange(120) % 2, sample_weight=1 + np.arange(120) % 3)
    again, w = load_instance(export_instance(instance, "instance")), [1.0, 0.5, 0.25]
    assert again.problem().objective(w) == pytest.approx(instance.problem().objective(w))


@pytest.mark.slow
@pytest.mark.usefixtures("_no_drawing")
def test_both_studies(frame):
    labels = "oof.csv --survival days died --id id --jobs 1"
    summary = run(f"study solvers {labels} --solvers newton l-bfgs-b --test oof.csv --json").json
    assert [row["solved"] for row in summary["summary"]] == [1, 1]
    expected = run("blend oof.csv --survival days died --id id --scale raw --json").json["auc"]
    assert summary["summary"][0]["test_auc"] == pytest.approx(expected, abs=1e-3)
    assert run(f"study losses {labels} --losses logistic hinge --cv 2").status == 0
    assert pd.read_csv("study-losses/losses.csv")["auc"].mean() == pytest.approx(expected, abs=0.03)
