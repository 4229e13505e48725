"""Missing scores are filled in, and missing labels are left out label by label."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score

from elam_cvx import ELAMBlender, ELAMClassifier, ELAMRanker, PairwiseProblem
from elam_cvx.io import load_model, save_model
from elam_cvx.studies import assess_models, evaluate


def vendors(n=600, seed=0):
    """Three vendors' probabilities, of which the last is useless, with about a third missing."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    shared = 1.5 * y + rng.normal(size=n) / 2
    X = expit(np.outer(shared, [1, 0.8, 0]) + rng.normal(size=(n, 3)) * [0.6, 0.6, 1] - 1)
    gaps = rng.random((n, 3)) < 0.3
    X[gaps & ~gaps.all(axis=1, keepdims=True)] = np.nan
    return pd.DataFrame(X, columns=["a", "b", "c"]), y


def by_definition(train, new):
    standard, result = (lambda X: (X - train.mean()) / train.std(ddof=0)), new.copy()
    for name in train:
        others = standard(train).drop(columns=name).mean(axis=1)
        both = others.notna() & train[name].notna()
        line = np.polyfit(others[both], train[name][both], 1)
        result[name] = new[name].fillna(pd.Series(np.polyval(line, standard(new).mean(axis=1))))
    return result


@pytest.mark.parametrize("scale", ["raw", "logit", "rank"])
def test_the_fill_is_a_line_from_the_mean_of_the_other_cells(scale):
    (X, y), new = vendors(), vendors(seed=1)[0]
    blender = ELAMBlender(scale=scale, missing="fill").fit(X, y)
    transforms = blender.blend_.transforms
    train, test = (
        f.apply(lambda c: transforms.get(c.name, np.array)(c.to_numpy())) for f in (X, new)
    )
    assert train.isna().equals(X.isna())
    assert PairwiseProblem(by_definition(train, train), y).certify(blender.weights_).gap < 2e-8
    expected = by_definition(train, test) @ blender.normalized_weights_
    assert blender.blend_.blended_score(new) == pytest.approx(expected.to_numpy())
    save_model(blender, "blend.json")
    for again in (load_model("blend.json"), pickle.loads(pickle.dumps(blender))):
        assert (again.predict_proba(new) == blender.predict_proba(new.to_numpy())).all()
    assert f"{X['b'].isna().mean():.1%}" in blender.summary()


def test_a_weight_of_two_is_a_repeated_row():
    (X, y), weight = vendors(200), np.arange(200) % 3
    repeated = np.repeat(np.arange(200), weight)
    fits = [(X, y, weight), (X.iloc[repeated], y[repeated])]
    a, b = (ELAMBlender(missing="fill").fit(*data).predict_proba(X) for data in fits)
    assert a == pytest.approx(b, abs=1e-4)


def test_a_fit_without_gaps_takes_them_later():
    X, y = vendors()
    whole = X.notna().all(axis=1)
    for model in (ELAMBlender(missing="fill"), ELAMRanker(missing="fill")):
        assert roc_auc_score(y, model.fit(X[whole], y[whole]).blend_.blended_score(X)) > 0.85


def test_refusals():
    X, y = vendors()
    empty = X.mask(np.outer(np.arange(600) == 7, [True] * 3))
    fitted = ELAMBlender(missing="fill").fit(X, y)
    for action, words in [
        (lambda: ELAMBlender().fit(X, y), 'missing="fill"'),
        (lambda: ELAMBlender(missing="mean").fit(X, y), "missing must be"),
        (lambda: ELAMBlender(missing="fill").fit(empty, y), "Row 7 has no score"),
        (lambda: fitted.predict(empty), "Row 7 has no score"),
        (lambda: fitted.predict(X.fillna(np.inf)), "infinity"),
        (lambda: ELAMBlender(missing="fill").fit(X.assign(d=np.nan), y), "'d' has no score"),
        (lambda: ELAMBlender(missing="fill").fit(sparse.eye_array(600), y), "dense"),
    ]:
        with pytest.raises(ValueError, match=words):
            action()


def test_each_fold_learns_its_own_fill():
    (X, y), fold = vendors(), np.arange(600) % 2
    blender = ELAMBlender(missing="fill", scale="raw")
    table, predictions = evaluate(blender, X, y, cv=fold, return_predictions=True)
    train, test = (X[fold == k].reset_index(drop=True) for k in (1, 0))
    first = predictions[predictions["fold"] == 0]
    assert first["a"].to_numpy() == pytest.approx(by_definition(train, test)["a"].to_numpy())
    own = blender.fit(train, y[fold == 1]).blend_.blended_score(test)
    assert first["blend"].to_numpy() == pytest.approx(own)
    assert evaluate(blender, X, y, frozen=True)["auc"][0] == pytest.approx(
        table["auc"][0], abs=0.02
    )
    assert assess_models(blender, X, y, n_bootstrap=2, cv=2)["model"].iloc[-1] == "c"


class Vendor(ClassifierMixin, BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return np.asarray(X)[:, self.column]


@pytest.mark.filterwarnings("ignore:.*is saved, but")
def test_a_stack_whose_models_cannot_score_every_row():
    (X, y), models = vendors(), [(name, Vendor(j)) for j, name in enumerate("abc")]
    with pytest.raises(ValueError, match='missing="fill"'):
        ELAMClassifier(models, cv=2).fit(X, y)
    stack = ELAMClassifier(models, cv=2, missing="fill").fit(X, y)
    expected = ELAMBlender(missing="fill").fit(X, y).predict_proba(X)
    assert stack.predict_proba(X) == pytest.approx(expected)
    assert evaluate(stack, X, y, cv=2)["auc"][0] > 0.85


def several(n=300):
    rng = np.random.default_rng(0)
    Y = rng.integers(2, size=(n, 3)).astype(float)
    return Y[:, :, None] + rng.normal(size=(n, 3, 2)) * [1, 2], Y


def test_several_classes_share_one_fill():
    y = np.arange(300) % 3
    scores = (y[:, None] == range(3))[:, :, None] + np.random.default_rng(0).normal(
        size=(300, 3, 3)
    )
    scores[::4, :, 0] = np.nan
    blender = ELAMBlender(missing="fill", scale="raw").fit(scores, y)
    flat = pd.DataFrame(scores.reshape(-1, 3))
    expected = (by_definition(flat, flat) @ blender.normalized_weights_).to_numpy()
    save_model(blender, "blend.json")
    assert load_model("blend.json").blend_.blended_score(scores).ravel() == pytest.approx(expected)


@pytest.mark.parametrize("multi_label", ["shared", "separate"])
def test_each_label_uses_its_known_rows(multi_label):
    scores, Y = several()
    Y[::3, 0] = Y[1::3, 1] = np.nan
    known = ~np.isnan(Y.T)
    blender = ELAMBlender(scale="raw", multi_label=multi_label).fit(scores, Y)
    problems = [PairwiseProblem(scores[has, k], Y[has, k]) for k, has in enumerate(known)]
    weights = np.broadcast_to(blender.weights_, (3, 2))
    risks = [problem.objective(w) for problem, w in zip(problems, weights, strict=True)]
    assert blender.certificate_.objective == pytest.approx(np.mean(risks), abs=1e-12)
    means = [blender.predict_proba(scores)[has, k].mean() for k, has in enumerate(known)]
    assert means == pytest.approx(np.nanmean(Y, axis=0), abs=0.01)
    aucs = [problem.auc(w) for problem, w in zip(problems, weights, strict=True)]
    table = evaluate(blender, scores, Y, frozen=True)
    assert (table["auc"][0], table.attrs["in_sample"]) == (pytest.approx(np.mean(aucs)), True)
    assert np.sum(table.attrs["confusion"]) == known.sum()
    assert evaluate(blender, scores, Y, cv=2)["auc"][0] == pytest.approx(np.mean(aucs), abs=0.03)
