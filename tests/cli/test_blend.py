"""``blend``, ``predict``, ``check`` and ``evaluate`` on tables of scores."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.metrics import roc_auc_score

from elam_cvx import ELAMBlender
from elam_cvx.constraints import Lasso, MaxShare, MinShare, NearShares, Ridge, ShareDistance, Total
from elam_cvx.losses import SquaredHinge
from tests.support.commands import logistic_objective, pair_differences, read_predictions, run
from tests.support.samples import MODELS, score_frame

BLEND = "blend oof.csv --target y --id id"
CHECK = "check oof.csv --target y --id id --weights w.json"
EVALUATE = "evaluate oof.csv --target y --id id"
SHARES = {"alpha": 0.25, "beta": 0.5, "noise": 0.25}


def optimum(frame):
    def objective(w):
        return logistic_objective(frame, dict(zip(MODELS, w, strict=True)))

    return minimize(objective, np.ones(3), bounds=[(0, 10)] * 3, tol=1e-14).fun


def test_blend_finds_the_optimum(oof):
    result = run(f"{BLEND} --scale raw --json")
    found = result.json
    assert (found["status"], result.err, found["weights"]["noise"]) == ("optimal", "", 0)
    assert found["objective"] == pytest.approx(logistic_objective(oof, found["weights"]), abs=1e-12)
    assert found["objective"] == pytest.approx(optimum(oof), abs=1e-8)
    assert 0 <= found["gap"] <= 1e-8
    assert found["auc"] == pytest.approx((pair_differences(oof, found["weights"]) > 0).mean())
    text = run(f"{BLEND} --scale raw").out
    assert f"{found['auc']:.4f} on the rows that chose the weights" in text


def test_the_positive_label_may_sort_first(oof):
    expected = run(f"{BLEND} --json").json["weights"]
    oof.assign(y=np.where(oof["y"], "Bad", "good")).to_csv("oof.csv", index=False)
    found = run(f"{BLEND} --positive bad --json --apply oof.csv --out p.csv").json
    assert (found["weights"], found["positive"]) == (expected, "Bad")
    predictions = read_predictions("p.csv")
    assert (predictions["label"] == "Bad").equals(predictions["probability"] > 0.5)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--loss squared-hinge --margin 2", {"loss": SquaredHinge(2.0)}),
        ("--C 2 --scale logit --solver first-order", {"C": 2.0, "scale": "logit"}),
        ("--max-models 1", {"max_models": 1}),
        ("--max-share 0.45", {"constraints": MaxShare(0.45)}),
        ("--min-share BETA,noise=0.7", {"constraints": MinShare(0.7, ["beta", "noise"])}),
        ("--total 1 --ridge 0.1", {"constraints": Total(1.0), "penalty": Ridge(0.1)}),
        ("--lasso 0.01", {"penalty": Lasso(0.01)}),
        ("--shares w.json --within 0.1", {"constraints": NearShares(SHARES, 0.1)}),
        ("--shares w.json --share-penalty 0.1", {"penalty": ShareDistance(SHARES, 0.1)}),
        ("--n-pairs 200 --seed 3", {"n_pairs": 200, "random_state": 3}),
        ("--cost 0.2 --calibration isotonic", {"cost": 0.2, "calibration": "isotonic"}),
    ],
)
def test_flags_reach_the_blender(oof, flags, options):
    Path("w.json").write_text('{"alpha": 1, "beta": 2, "noise": 1}')
    expected = ELAMBlender(**options).fit(oof[MODELS], oof["y"])
    found = run(f"{BLEND} {flags} --json").json
    assert found["objective"] == pytest.approx(expected.certificate_.objective, abs=1e-7)
    assert found["threshold"] == pytest.approx(expected.threshold_, abs=1e-3)


def test_a_sample_of_pairs_is_not_called_optimal(oof):
    found = run(f"{BLEND} --n-pairs 50 --json").json
    assert (found["status"], found["sample"]["status"]) == ("inaccurate", "optimal")
    assert found["gap"] >= found["objective"] - optimum(oof) - 1e-9 > 1e-6


def test_a_limit_is_one_line_of_warning(oof):
    result = run(f"{BLEND} --max-iter 1 --json")
    assert result.json["status"] == "limit"
    assert [line.split(":")[1] for line in result.err.splitlines()] == [" warning"]


def test_sample_weights_and_strata(oof):
    counts = np.arange(80) % 3
    oof.assign(w=counts, site=np.where(np.arange(80) < 30, "a", "b")).to_csv("t.csv", index=False)
    found = run(
        "blend t.csv --target y --id id --scale raw --sample-weight w --ignore site --json"
    ).json
    assert found["objective"] == pytest.approx(optimum(oof.loc[oof.index.repeat(counts)]), abs=1e-8)
    found = run("blend t.csv --target y --id id --scale raw --ignore w --strata site --json").json
    pairs = [pair_differences(part, found["weights"]).ravel() for part in (oof[:30], oof[30:])]
    assert found["objective"] == pytest.approx(np.logaddexp(0, -np.concatenate(pairs)).mean())


def test_apply_and_predict_agree_with_the_weights(oof):
    new = score_frame(20, seed=1).drop(columns=["y", "noise"])
    new.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", index=False, sep=";", decimal=",")
    shares = run(
        f"{BLEND} --calibration none --save b.json --apply new.csv --out a.csv --json"
    ).json["shares"]
    assert run("predict b.json new.csv --out p.csv --json").json["n_rows"] == 20
    assert Path("a.csv").read_bytes() == Path("p.csv").read_bytes()
    found = read_predictions("p.csv")
    score = shares["alpha"] * new["alpha"] + shares["beta"] * new["beta"]
    assert list(found) == ["id", "score", "probability", "label"]
    assert found["id"].tolist() == new["id"].tolist()
    np.testing.assert_allclose(found[["score", "probability"]].T, [score, score], atol=1e-15)
    assert found["label"].tolist() == (score > 0.5).astype(int).tolist()
    cautious = run("predict b.json new.csv --out p.csv --cost 0.95 --json").json
    assert cautious["n_positive"] < found["label"].sum()
    digest = hashlib.sha256(Path("oof.csv").read_bytes()).hexdigest()
    inputs = json.loads(Path("b.json").read_text())["inputs"]
    assert inputs == [{"name": "oof.csv", "sha256": digest}]


def test_one_file_per_model(oof):
    expected = run(f"{BLEND} --apply oof.csv --out expected.csv --json").json["weights"]
    for name in MODELS:
        part = oof[["id", name]].rename(columns={name: "pred"})
        part.to_csv(f"{name}_oof.csv", index=False)
        (part if name == "beta" else part[::-1]).to_csv(f"test_{name}.csv", index=False)
    found = run(
        "blend alpha_oof.csv beta_oof.csv noise_oof.csv --labels oof.csv --target y --id id --json "
        "--save b.json --apply test_beta.csv test_noise.csv test_alpha.csv --out a.csv"
    ).json
    assert found["weights"] == {f"{name}_oof": weight for name, weight in expected.items()}
    assert run("predict b.json test_beta.csv test_alpha.csv --out p.csv").status == 0
    for path in ("a.csv", "p.csv"):
        assert Path(path).read_bytes() == Path("expected.csv").read_bytes()
    run("predict b.json test_beta.csv test_noise.csv --out p.csv").assert_refused("'alpha_oof'")


def test_a_blend_of_no_model_predicts_the_base_rate(oof):
    assert "warning" in run(f"{BLEND} --models noise --apply oof.csv --out p.csv").err
    np.testing.assert_allclose(read_predictions("p.csv")["probability"], np.full(80, 0.5))


def test_check_passes_the_optimum_and_its_multiples(oof):
    found = run(f"{BLEND} --scale raw --save w.json --json").json
    assert run(f"{CHECK} --as-given").status == 0
    Path("w.json").write_text(json.dumps(list(found["shares"].values())))
    result = run(f"{CHECK} --json")
    excess = logistic_objective(oof, found["shares"]) - optimum(oof)
    assert result.status == 0
    assert result.json["as_given"]["gap"] == pytest.approx(excess, abs=1e-7)
    assert result.json["rescaled"]["gap"] < 1e-7
    assert "After rescaling" in run(CHECK).out
    assert run(f"{CHECK} --as-given").status == 1
    run(f"{BLEND} --scale rank --save w.json")
    assert run(f"{CHECK} --scale rank --as-given").status == 0


def test_check_fails_other_weights(oof):
    Path("w.json").write_text('{"Alpha": 1, "noise": "0.5"}')
    result = run(f"{CHECK} --json")
    assert (result.status, result.json["within_tol"]) == (1, False)
    assert "no weight to 'beta'" in result.err
    assert run(f"{CHECK} --tol 0.5").status == 0
    Path("w.json").write_text("[1, 1, -1]")
    given = run(f"{CHECK} --tol 0.5 --json").json["as_given"]
    assert (given["feasible"], given["gap"]) == (False, None)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"alpah": 1}', "Did you mean 'alpha'"),
        ("[1, 2]", "2 weights for 3 models"),
        ('{"alpha": NaN}', "finite number"),
        ('{"alpha": true}', "finite number"),
        ('{"alpha": 1, "alpha": 2}', "twice"),
        ('{"alpha": 1,}', "line 1"),
        ("3", "no weights"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_weights(oof, content, words):
    Path("w.json").write_text(content)
    run(CHECK).assert_refused("w.json", words)


def methods(result):
    return pd.DataFrame(result.json["methods"]).set_index("method")


def test_evaluate_uses_the_given_folds(oof):
    oof["part"] = np.arange(80) % 4
    oof.to_csv("oof.csv", index=False)
    table = methods(run(f"{EVALUATE} --fold part --champion BETA --json --out t.csv"))
    by_fold = [roc_auc_score(part["y"], part["beta"]) for _, part in oof.groupby("part")]
    assert table.loc["beta", "auc"] == pytest.approx(np.mean(by_fold))
    assert table.loc["beta", "kind"] == "champion"
    assert pd.read_csv("t.csv")["method"].tolist() == table.index.tolist()
    assert run(f"{EVALUATE} --group part --cv 2 --json").json["n_folds"] == 2
    later = methods(run(f"{EVALUATE} --time part --cv 3 --json"))
    assert later.loc["beta", "auc"] == pytest.approx(np.mean(by_fold[1:]))
    assert "greedy selection" in run(f"{EVALUATE} --ignore part").out


def test_evaluate_a_saved_blend_on_later_rows(oof):
    shares = run(f"{BLEND} --scale raw --save b.json --json").json["shares"]
    later = score_frame(60, seed=2).assign(old=np.linspace(0, 1, 60))
    later.to_csv("later.csv", index=False)
    table = methods(run("evaluate later.csv --target y --model b.json --champion old --json"))
    assert table.loc["blend", "auc"] == pytest.approx((pair_differences(later, shares) > 0).mean())
    for name in ("old", "noise"):
        assert table.loc[name, "auc"] == pytest.approx(roc_auc_score(later["y"], later[name]))


def test_users_text_stays_text(oof):
    name = "<script>\x1b[31m"
    oof = oof.rename(columns={"alpha": name}).assign(y=np.where(oof["y"], "+", "-"))
    oof.loc[:3, "id"] = ["=1+1", "@x", "-5", "+a"]
    oof.to_csv("oof.csv", index=False)
    result = run(f"{BLEND} --apply oof.csv --out p.csv --report r.html")
    assert "<script>\\x1b[31m" in result.out
    assert "\x1b" not in result.out + result.err + run(f"{BLEND} --ignore nothing").err
    predictions = read_predictions("p.csv")
    assert predictions["id"][:4].tolist() == ["'=1+1", "@x", "-5", "'+a"]
    assert set(predictions["label"]) == {"+", "-"}
    page = Path("r.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    for heading in ("Weights", "Certificate", "ROC", "Reliability", "greedy selection"):
        assert heading in page


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("blend oof.csv", "--target"),
        ("blend absent.csv --target y", "absent.csv: no such file"),
        ("blend . --target y", "is a folder"),
        ("blend oof.csv --target label", "no column 'label'"),
        (f"{BLEND} --apply oof.csv", "--out"),
        (f"{BLEND} --save ./oof.csv", "would change the input"),
        (f"{BLEND} --save a --report a", "two outputs"),
        (f"{BLEND} --save oof.csv/b.json", "oof.csv"),
        (f"{BLEND} --C -1", "C"),
        (f"{BLEND} --C many", "'many' is not a finite number"),
        (f"{BLEND} --loss zero-one", "zero_one"),
        (f"{BLEND} --margin 2", "no margin"),
        (f"{BLEND} --solver guess", "guess"),
        (f"{BLEND} --max-share gamma=0.5", "no model 'gamma'"),
        (f"{BLEND} --total 100", "constraints"),
        (f"{BLEND} --within 0.1", "--shares"),
        (f"{BLEND} --sep ab", "one character"),
        (f"{BLEND} --encoding klingon", "not a known encoding"),
        ("predict oof.csv oof.csv --out p.csv", "oof.csv is damaged or is not JSON"),
        (f"{EVALUATE} --learners forest", "--stack"),
        ("blend oof.csv --target y --C 0", "C"),  # after a warning about the ids
        ("bland", "invalid choice"),
    ],
)
def test_a_mistake_is_one_line(oof, command, words):
    before = Path("oof.csv").read_bytes()
    run(command).assert_refused(words)
    assert [path.name for path in Path().iterdir()] == ["oof.csv"]
    assert Path("oof.csv").read_bytes() == before
