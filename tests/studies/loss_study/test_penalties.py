"""Penalties, bounds and partial AUC in the loss study, and nested parameters in a search."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score

from elam_cvx import ELAMBlender
from elam_cvx.constraints import Lasso, MaxShare, MinShare, Ridge
from elam_cvx.studies import compare_losses
from elam_cvx.studies.loss_study import Dataset
from tests.support.commands import run
from tests.support.samples import make_scores, signed_features

X, y = signed_features(0, 200)
X = 0.4 * X + np.outer(y, [0.3, -0.3, 0, 0])
SPLIT = [(np.arange(120), np.arange(120, 200))]
QUICK = {"cv": SPLIT, "n_jobs": 1, "optimum_pairs": 0}


@pytest.mark.parametrize("max_fpr", [None, 0.5])
def test_a_penalty_is_tuned_for_each_loss(max_fpr):
    options = {"bounds": (None, None), "max_fpr": max_fpr}
    tune = {"penalty__strength": [50.0, 1e-3], "hinge": {"penalty__strength": [50.0, 1e-2]}}
    table = compare_losses(
        Dataset(X, y), ["logistic", "hinge"], penalty=Lasso(1.0), tune=tune, **options, **QUICK
    )
    for row, strength in zip(table.itertuples(), (1e-3, 1e-2), strict=True):
        assert row.tuned == {"penalty__strength": strength}
        alone = ELAMBlender(loss=row.loss, penalty=Lasso(strength), **options, scale="raw").fit(
            X[:120], y[:120]
        )
        expected = roc_auc_score(y[120:], X[120:] @ alone.weights_, max_fpr=max_fpr or 0.1)
        assert (row.partial_auc, row.C_binds) == (pytest.approx(expected), False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tune": {"penalty__strength": [1]}}, "can tune only"),
        ({"tune": {"penalty__strength": [-1]}, "penalty": Ridge(1)}, "strength"),
        ({"bounds": (-1, 1), "C": [1, 2]}, "place of C"),
        ({"bounds": (2, 1)}, "bounds"),
        ({"scored_fpr": 2}, "scored_fpr"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        compare_losses(Dataset(X, y), **options, **QUICK)


def test_the_command(oof):
    result = run(
        "study losses oof.csv --target y --id id --losses logistic --cv 2 --jobs 1 --bounds -5 5 "
        "--penalty Lasso(1) --tune penalty__strength=9,0.001 --max-fpr 0.8 --out o "
        "--optimum-pairs 0"
    )
    assert "partial AUC to 0.8" in result.out
    assert "0.001" in Path("o/losses.csv").read_text()
    assert "partial AUC to 0.8" in Path("o/losses-summary.tex").read_text()


@pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
@pytest.mark.parametrize(
    ("option", "make", "key"),
    [
        ("penalty", Lasso, "penalty__strength"),
        ("penalty", lambda v: [Ridge(0.01), Lasso(v)], "penalty__1__strength"),
        ("constraints", MaxShare, "constraints__share"),
        ("constraints", lambda v: (MinShare(v, 0),), "constraints__share"),
    ],
)
def test_a_grid_search_reaches_the_terms(option, make, key):
    scores, labels = make_scores(0, 120)
    given, values = make(0.5), [0.26, 0.9] if option == "constraints" else [0.01, 0.9]
    blender, how = ELAMBlender(**{option: given}), {"cv": 2, "scoring": "roc_auc"}
    search = GridSearchCV(blender, {key: values}, **how).fit(scores, labels)
    expected = [
        cross_val_score(ELAMBlender(**{option: make(v)}), scores, labels, **how).mean()
        for v in values
    ]
    assert search.cv_results_["mean_test_score"].tolist() == expected
    assert expected[0] != expected[1]
    assert clone(blender).set_params(**{key: 0.3}).get_params()[key] == 0.3
    assert given == make(0.5)


def test_a_parameter_that_no_term_has():
    with pytest.raises(ValueError, match="set penalty= to one first"):
        ELAMBlender().set_params(penalty__strength=1)
    with pytest.raises(ValueError, match="penalty__0__strength"):
        ELAMBlender(penalty=[Ridge(1), Lasso(1)]).set_params(penalty__strength=1)
