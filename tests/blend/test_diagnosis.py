"""A blend that is optimal but poor says so once, with the remedy; a sound one says nothing."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from elam_cvx import ELAMBlender, PairwiseProblem
from elam_cvx.constraints import MaxShare, MinShare
from elam_cvx.errors import BlendWarning
from elam_cvx.studies import evaluate
from tests.support.commands import run
from tests.support.samples import class_sample


def uneven(n=3000):
    """The best ranker's probabilities are near 0, and the other's are as with class weights."""
    rng = np.random.default_rng(0)
    y = rng.random(n) < 0.05
    z = 1.9 * y + rng.normal(size=n)
    noisy = z + 0.7 * rng.normal(size=n)
    return pd.DataFrame({"sharp": expit(2.8 * z - 7), "weighted": expit(1.4 * noisy - 2)}), y


def sound(n=400):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    P = expit((y[:, None] - 0.5) * [1.6, 0.8] + rng.normal(size=(n, 2)))
    return pd.DataFrame(P, columns=["a", "b"]), y


def said(model, *data, **more):
    """The one warning of the fit, or an empty text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*data, **more)
    messages = [str(w.message) for w in caught if issubclass(w.category, BlendWarning)]
    assert len(messages) <= 1
    assert all(w.filename == __file__ for w in caught if w.category is BlendWarning)
    return "".join(messages)


@pytest.mark.parametrize("n", [3000, 200_000])
def test_a_model_that_outranks_the_blend_is_named(n):
    scores, y = uneven(n)
    message = said(model := ELAMBlender(scale="raw"), scores, y)
    assert roc_auc_score(y, scores["sharp"]) > model.training_auc_ + 0.005
    assert "'sharp' alone ranks" in message
    assert 'scale="auto"' in message
    assert 'scale="auto"' in " ".join(model.summary().split())
    assert said(ELAMBlender(scale="auto"), scores, y) == ""


@pytest.mark.parametrize(
    "how", [{"strata": np.arange(3000) % 3}, {"sample_weight": 1 + np.arange(3000) % 2}]
)
def test_also_with_strata_and_weights(how):
    assert "'sharp' alone" in said(ELAMBlender(scale="raw"), *uneven(), **how)


@pytest.mark.parametrize("rule", [{"constraints": MaxShare(0.5)}, {"bounds": (0, {"sharp": 0})}])
def test_a_rule_explains_a_weaker_blend(rule):
    assert "alone" not in said(ELAMBlender(**rule), *uneven())


def test_probabilities_far_from_the_base_rate():
    scores, y = uneven()
    message = said(model := ELAMBlender(calibration=None), scores[["weighted"]], y)
    mean = model.predict_proba(scores)[:, 1].mean()
    assert f"is {100 * mean:.3g}%, but {100 * y.mean():.3g}% of the rows" in message
    assert 'calibration="sigmoid"' in message
    assert said(ELAMBlender(calibration="sigmoid"), scores[["weighted"]], y) == ""


def test_a_reversed_model():
    scores, y = sound()
    assert said(ELAMBlender(), scores, y) == ""
    flipped = scores.assign(a=1 - scores["a"])
    message = said(ELAMBlender(), flipped, y)
    assert f"'a' looks reversed (AUC {roc_auc_score(y, flipped['a']):.3f})" in message
    assert "which is 1" in message
    assert said(ELAMBlender(bounds=(-10, 10)), flipped, y) == ""


def test_all_models_reversed_and_its_remedy():
    scores, y = sound()
    labels = np.where(y, "donated", "not donated")
    message = said(ELAMBlender(), scores, labels)
    for part in ("Every model looks reversed", "is 'not donated'", "pos_label='donated'"):
        assert part in message
    assert said(ELAMBlender(pos_label="donated"), scores, labels) == ""


def test_noise_is_not_called_reversed():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        n = int(rng.choice([6, 30, 300]))
        assert "reversed" not in said(ELAMBlender(), rng.random((n, 8)), np.arange(n) % 3 == 0)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
@pytest.mark.parametrize("digits", [17, 4])
def test_the_negative_class_gets_no_weight(solver, digits):
    scores, y = sound(100)
    both = scores.assign(not_a=1 - scores["a"])[["not_a", "a", "b"]].round(digits)
    message = said(model := ELAMBlender(solver=solver), both, y)
    assert "'not_a' is 1 minus 'a'" in message
    assert "reversed" not in message
    assert model.weights_[0] == 0
    alone = ELAMBlender().fit(both[["a", "b"]], y)
    assert model.predict_proba(both) == pytest.approx(alone.predict_proba(both), abs=1e-4)
    assert model.certificate_.objective == pytest.approx(alone.certificate_.objective, abs=1e-8)


def test_a_complement_that_is_asked_for_keeps_its_weight():
    scores, y = sound()
    both = scores.assign(not_a=1 - scores["a"])
    assert "constraints need it" in said(model := ELAMBlender(constraints=MinShare(0.1)), both, y)
    assert model.normalized_weights_[2] >= 0.1 - 1e-6
    both.loc[399, "not_a"] = 0.123
    assert "1 minus '" not in said(ELAMBlender(), both, y)


def test_the_proof_is_about_the_columns_that_were_blended():
    scores, y = sound(100)
    # A negative weight on "noise" would help, so its complement would be used if it could be.
    noise = np.random.default_rng(1).random(100) * 0.8 + 0.1 * y
    table = scores.assign(a=(scores["a"] + noise) / 2, noise=noise, rest=1 - noise)
    table.assign(y=y).to_csv("t.csv", index=False)
    result = run("blend t.csv --target y --proof p --json").json
    assert result["objective"] > PairwiseProblem(table, y).solve().objective + 1e-3
    proof = pd.read_json("p/proof.json", typ="series")
    assert proof["objective"] - proof["lower_bound"] < 1e-7
    assert "the gap covers blends of the other columns" in result["notes"][0]


@pytest.mark.parametrize("more", ["", "--stream", "--report r.html --cv 2"])
def test_the_command_uses_the_files_labels(more, tmp_path):
    scores, y = sound()
    scores.assign(a=1 - scores["a"], y=np.where(y, "ill", "well")).to_parquet("t.parquet")
    result = run(f"blend t.parquet --target y --positive ill --json {more}")
    assert result.err.count("looks reversed") == 1
    texts = [result.err, result.json["notes"][0]]
    texts += [(tmp_path / "r.html").read_text().replace("&#39;", "'")] if "report" in more else []
    assert all("positive class, which is 'ill'" in text for text in texts)


def test_evaluate_says_what_to_try():
    scores, y = uneven(12_000)
    with pytest.warns(BlendWarning, match='loses to.* Try scale="auto"') as caught:
        evaluate(ELAMBlender(scale="raw"), scores, y, cv=3)
    assert len(caught) == 1
    assert "Try" not in evaluate(ELAMBlender(scale="auto"), scores, y, cv=3).attrs["summary"]


def test_nothing_fires_on_real_pools_with_the_automatic_scale(pools_folder):
    paths = sorted(pools_folder.glob("*.npz"))
    assert paths
    for path in paths:
        pool = np.load(path)
        assert said(ELAMBlender(scale="auto"), pool["scores"], pool["y"]) == "", path.name


def labelled():
    rng = np.random.default_rng(0)
    marks = (rng.random((3000, 2)) < 0.1) * 1
    return expit(1.5 * marks[..., None] + rng.normal(size=(3000, 2, 3)) - 2.9), marks


@pytest.mark.parametrize("sharing", ["shared", "separate"])
@pytest.mark.parametrize("labels", [[1], [0, 1]])
def test_a_reversed_model_among_labels(sharing, labels):
    scores, marks = labelled()
    model = ELAMBlender(multi_label=sharing, C=100, calibration=None)
    assert said(model, scores, marks) == ""
    assert 'calibration="sigmoid"' in said(model, scores**0.5, marks)
    scores[:, labels, 0] = 1 - scores[:, labels, 0]
    assert "'x0' looks reversed" in (message := said(model, scores, marks))
    assert "pos_label" not in message
    assert "out of order" not in message


def test_a_reversed_model_among_classes():
    scores, y = class_sample(900)
    scores[..., 0] = 1 - scores[..., 0]
    assert "'x0' looks reversed" in said(ELAMBlender(scale="auto"), scores, y)
