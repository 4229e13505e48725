"""A blend as plain data."""

import copy
import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from elam_cvx import ELAMBlender
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.scales import Rank
from tests.support.samples import score_sample

S, Y = score_sample()


@pytest.mark.parametrize("scale", ["raw", "logit", "rank"])
@pytest.mark.parametrize("calibration", ["auto", "isotonic"])
def test_json_predicts_the_same_from_the_used_columns_at_any_cost(scale, calibration):
    model = ELAMBlender(scale=scale, calibration=calibration).fit(S, np.array(["no", "yes"])[Y])
    blend = FrozenBlend.from_dict(json.loads(json.dumps(model.blend_.to_dict(), allow_nan=False)))
    new = score_sample(seed=1)[0]
    columns = {"x2": new[:, 2], "x0": new[:, 0], "x1": new[:, 1]}
    for cost in (None, 0.2):
        for method in ("predict", "predict_proba", "decision_function"):
            expected = getattr(model.set_params(cost=cost), method)(new)
            assert np.array_equal(getattr(blend.with_cost(cost), method)(columns), expected)


@pytest.mark.parametrize(("scale", "calibration"), [("rank", "isotonic"), ("logit", "sigmoid")])
def test_damage_to_any_field_is_refused(scale, calibration):
    data = ELAMBlender(scale=scale, calibration=calibration).fit(S, Y).blend_.to_dict()

    def paths(node):
        for key, value in node.items():
            yield (key,)
            if isinstance(value, dict):
                yield from ((key, *rest) for rest in paths(value))

    for *parents, key in paths(data):
        for damage in ("junk", float("nan"), 10**400, [], [[1.0]]):
            broken = node = copy.deepcopy(data)
            for parent in parents:
                node = node[parent]
            node[key] = damage
            with pytest.raises(ValueError, match=key):
                FrozenBlend.from_dict(broken)


def test_ranks_of_many_rows_are_stored_in_few_knots():
    column = np.maximum(np.random.default_rng(0).standard_cauchy(30_000), 0.0)
    rank = Rank.fit(column, None)
    assert len(rank.knots) <= 256
    exact = (rankdata(column) - 0.5) / len(column)
    error = np.abs(rank(column) - exact)
    assert error.max() < 3e-3
    assert error[exact > 0.999].max() < 5e-4
    assert error[column == 0].max() < 1e-15


def test_ranks_stay_finite_between_subnormal_scores():
    rank = Rank.fit(np.array([0.0, 4e-320]), None)
    assert rank(np.array([2e-320])) == pytest.approx([0.5], abs=1e-3)


def test_a_frozen_blend_predicts_without_scikit_learn():
    code = (
        "import json, sys; from elam_cvx.blend.frozen import FrozenBlend;"
        "FrozenBlend.from_dict(json.load(sys.stdin)).predict_proba([[.1, .2, .3, .4]]);"
        "print(sorted({'sklearn', 'scipy', 'cvxpy'} & set(sys.modules)))"
    )
    text = json.dumps(ELAMBlender(scale="logit").fit(S, Y).blend_.to_dict())
    done = subprocess.run([sys.executable, "-c", code], input=text, capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
def test_few_knots_cost_no_auc_on_real_tables(pools_folder, monkeypatch):
    def mean_test_auc():
        found = []
        for pool in map(np.load, sorted(pools_folder.glob("*.0.npz"))):
            model = ELAMBlender(scale="rank").fit(pool["scores"], pool["y"])
            score = model.decision_function(pool["test_scores"])
            found.append(roc_auc_score(pool["y_test"], score))
        return np.mean(found)

    coarse = mean_test_auc()
    monkeypatch.setattr("elam_cvx.blend.scales._MOST_KNOTS", 10**9)
    assert coarse > mean_test_auc() - 1e-4
