"""Rows to stream, and checks against the same rows in memory."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from elam_cvx import ELAMBlender, PairwiseProblem
from tests.support.commands import run
from tests.support.samples import class_sample, make_scores

N = 60_000
X, Y = make_scores(0, N, 4)
X[:, 3] += 1e3
WEIGHT = np.random.default_rng(0).integers(0, 3, N).astype(float)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=np.where(Y, "yes", "no"), weight=WEIGHT)
LOSSES = ["logistic", "exponential", "squared"]


def assert_same(streamed, loss="logistic", **options):
    ours, true = streamed.solve(), PairwiseProblem(X, Y, loss=loss, **options).solve()
    assert ours.status == "optimal"
    assert ours.objective == pytest.approx(true.objective, abs=1e-10)


def write_parts(folder, **frames):
    for name, frame in frames.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_parquet(folder / name, index=False)


SMALL = FRAME.head(400)[["a", "b", "y"]]
SMALL_SOLUTION = PairwiseProblem(X[:400, :2], Y[:400]).solve()
SMALL_OPTIMUM, SMALL_WEIGHTS = SMALL_SOLUTION.objective, SMALL_SOLUTION.weights
LAYOUTS = {
    "no extension": {"000000_0": SMALL[:200], "000001_0": SMALL[200:]},
    "leftovers": {
        "a.parquet": SMALL[:200],
        "000001_0": SMALL[200:],
        "_temporary/0.parquet": SMALL[:50],
    },
    "column order": {"a.parquet": SMALL[:200], "b.parquet": SMALL[200:][["y", "b", "a"]]},
    "one key": {"run=3/a.parquet": SMALL},
    "two keys": {"run=3/a.parquet": SMALL[:200], "run=4/a.parquet": SMALL[200:]},
}


def assert_same_blender(streamed, **options):
    """Exact weights; and from the bins, nearly the AUC, cost and probabilities of a sort."""
    true = ELAMBlender(**options).fit(X, Y, sample_weight=WEIGHT)
    np.testing.assert_allclose(streamed.weights_, true.weights_, atol=1e-6)
    exact = roc_auc_score(Y, streamed.blend_.blended_score(X), sample_weight=WEIGHT)
    assert streamed.training_auc_ == pytest.approx(exact, abs=3e-5)
    rows = FRAME[list("abcd")] if hasattr(streamed, "feature_names_in_") else X
    assert np.abs(streamed.predict_proba(rows) - true.predict_proba(X)).mean() < 1e-3

    def cost(model, rows):
        wrong = (model.decision_function(rows) > 0) != Y
        return np.average(wrong * np.where(Y, 0.8, 0.2), weights=WEIGHT)

    assert cost(streamed, rows) == pytest.approx(cost(true, X), abs=1e-4)
    assert "bins of the blended score" in " ".join(streamed.summary().split())


def blend(*words):
    """The result, or else the error."""
    result = run("blend --json", *words)
    return result.json if result.status == 0 else result.err


CUBE, CLASSES = class_sample(3_000)
WORDS = np.array(["cat", "dog", "eel"])[CLASSES]
BY_CLASS = pd.DataFrame(
    CUBE.reshape(-1, 9), columns=[f"x{j}_{c}" for c in ("cat", "dog", "eel") for j in range(3)]
)


def assert_same_classes(streamed, weight=None, **options):
    true = ELAMBlender(**options).fit(CUBE, WORDS, weight)
    assert (streamed.solution_.status, streamed.scale_) == ("optimal", true.scale_)
    assert streamed.certificate_.objective == pytest.approx(true.certificate_.objective, abs=1e-9)
    assert streamed.training_auc_ == pytest.approx(true.training_auc_, abs=1e-4)
    assert streamed.predict_proba(BY_CLASS) == pytest.approx(true.predict_proba(CUBE), abs=1e-3)
