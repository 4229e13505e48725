"""The adapters, with the real libraries. Those for PyTorch skip if it is not installed."""

import pickle

import lightgbm
import numpy as np
import pytest
import xgboost

from elam_cvx.errors import BlendWarning
from elam_cvx.integrations.boosting import objective
from elam_cvx.labels import Graded, Survival
from elam_cvx.metrics import concordance
from tests.support.orders import KINDS, Listed, draw_order

RNG = np.random.default_rng(0)
X, WEIGHT, QUERY = RNG.normal(size=(300, 3)), RNG.integers(1, 4, 300), np.arange(300) // 30
MERIT = 2 * np.abs(X[:, 0]) + X[:, 1]
GRADES = np.digitize(MERIT + RNG.normal(size=300) / 2, [1, 2.5])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def pair_loss(torch):
    from elam_cvx.integrations.torch import pair_loss

    return pair_loss


@pytest.mark.parametrize("kind", [*KINDS, "classes"])
def test_gradcheck(kind, torch, pair_loss):
    y, outranks = draw_order(kind, MERIT[:12], np.random.default_rng(0))
    if kind == "classes":
        y, outranks = torch.arange(12) % 2, np.outer(np.arange(12) % 2, np.arange(1, 13) % 2)
    more = {"sample_weight": torch.tensor(WEIGHT[:12]), "strata": torch.arange(12) // 6}
    scores = torch.tensor(X[:12, :1], requires_grad=True)
    assert torch.autograd.gradcheck(lambda s: 3 * pair_loss(s, y, **more), scores)
    listed = Listed(outranks, WEIGHT[:12], np.arange(12) // 6)
    expected = listed.terms("logistic", 0, X[:12, 0]).sum()
    assert pair_loss(scores, y, **more).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
def test_every_float_type(name, torch, pair_loss):
    scores = torch.zeros(2, dtype=getattr(torch, name), requires_grad=True)
    (loss := pair_loss(scores, torch.tensor([True, False]))).backward()
    assert (loss.dtype, loss.shape, scores.grad.tolist()) == (scores.dtype, (), [-0.5, 0.5])


@pytest.mark.parametrize(
    ("y", "options"),
    [
        ([1, 1], {}),
        (Graded([3, 3]), {}),
        (Survival([1, 2], [0, 0]), {}),
        ([0, 1], {"strata": [0, 1]}),
        ([0, 1], {"sample_weight": [0, 1]}),
    ],
)
def test_a_batch_with_no_pair(y, options, torch, pair_loss):
    scores = torch.ones(2, requires_grad=True)
    (loss := pair_loss(scores, y, **options)).backward()
    assert (loss.item(), scores.grad.tolist()) == (0, [0, 0])


def test_a_diverging_model_gives_nan_and_mistakes_are_errors(torch, pair_loss):
    scores = torch.tensor([0.0, np.inf], requires_grad=True)
    (loss := pair_loss(scores, [0, 1])).backward()
    assert loss.isnan()
    assert scores.grad.isnan().all()
    with pytest.raises(ValueError, match="length 3"):
        pair_loss(scores, [1, 1, 1])
    with pytest.raises(ValueError, match="Unknown loss"):
        pair_loss(scores, [1, 1], loss="logistik")
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(pair_loss(scores, [0, 1]), scores, create_graph=True)


def listed_objective(listed):
    def derivatives(scores):
        slopes, curvatures = (listed.terms("logistic", k, scores.astype(float)) for k in (1, 2))
        return len(X) * listed.by_row(slopes, -1), len(X) * listed.by_row(curvatures)

    return derivatives


def test_lightgbm_grows_the_trees_of_the_listed_pairs():
    listed = listed_objective(Listed(GRADES[:, None] > GRADES, WEIGHT, QUERY))

    def trained(function):
        data = lightgbm.Dataset(X, GRADES, weight=WEIGHT, group=[30] * 10)
        return lightgbm.train({"objective": function, "verbose": -1}, data, 10).predict(X)

    expected = trained(lambda scores, _: listed(scores))
    assert concordance(GRADES, expected) > 0.9
    assert trained(objective()) == pytest.approx(expected, abs=1e-5)
    ranker = lightgbm.LGBMRanker(objective=objective(), n_estimators=10, verbose=-1)
    ranker.fit(X, GRADES, sample_weight=WEIGHT, group=[30] * 10)
    assert pickle.loads(pickle.dumps(ranker)).predict(X) == pytest.approx(expected, abs=1e-5)


def test_xgboost_grows_the_trees_of_the_listed_pairs():
    def trained(function, **about):
        data = xgboost.DMatrix(X, GRADES, **about)
        return xgboost.train({"base_score": 0.5}, data, 5, obj=function).predict(data)

    outranks, by_query = GRADES[:, None] > GRADES, np.arange(1.0, 11)
    listed = listed_objective(Listed(outranks * by_query[QUERY], None, QUERY))
    expected = trained(lambda scores, _: listed(scores), qid=QUERY, weight=by_query)
    assert trained(objective(), qid=QUERY, weight=by_query) == pytest.approx(expected, abs=1e-4)
    listed = listed_objective(Listed(outranks, WEIGHT))
    expected = trained(lambda scores, _: listed(scores), weight=WEIGHT)
    model = xgboost.XGBRegressor(objective=objective(), n_estimators=5, base_score=0.5)
    assert model.fit(X, GRADES, sample_weight=WEIGHT).predict(X) == pytest.approx(
        expected, abs=1e-4
    )


def test_classifiers_and_survival_times():
    y = GRADES > 1
    model = xgboost.XGBClassifier(objective=objective(max_fpr=0.5), n_estimators=10).fit(X, y)
    assert concordance(y, model.predict_proba(X)[:, 1]) > 0.95
    model = lightgbm.LGBMClassifier(objective=objective(), n_estimators=10, verbose=-1)
    assert concordance(y, model.fit(X, y).predict(X, raw_score=True)) > 0.95
    with pytest.raises(ValueError, match="regressor or its ranker"):
        model.fit(X, GRADES)
    times = draw_order("survival", MERIT, np.random.default_rng(0))[0]
    model = lightgbm.LGBMRegressor(objective=objective(y=times), n_estimators=10, verbose=-1)
    assert concordance(times, model.fit(X, times.time).predict(X)) > 0.75


def test_a_booster_with_no_pair_or_no_curvature():
    with pytest.warns(BlendWarning, match="nothing to learn"):
        assert not np.any(objective()(np.ones(3), np.zeros(3)))
    with pytest.raises(ValueError, match="second derivative"):
        objective(loss="hinge")
