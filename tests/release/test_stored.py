"""What a release stored opens whole, and predicts what it predicted then.

Each folder is named after the commit that wrote its files, which are never rewritten.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone

from elam_cvx.cli import main
from elam_cvx.io import load_model, save_model
from elam_cvx.studies.solver_study import load_instance

HERE = Path(__file__).parent
ROWS = pd.read_csv(HERE / "d93247d" / "rows.csv")
X = ROWS[["a", "b", "c"]]
PICKLED_UNDER = "1.9.1"

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def stored(*suffixes):
    return [
        pytest.param(path.parent / name, expected, id=str(path.parent.relative_to(HERE) / name))
        for path in sorted(HERE.glob("**/expected.json"))
        for name, expected in json.loads(path.read_text()).items()
        if name.endswith(suffixes)
    ]


def input_of(path):
    """The blend of three classes takes two models' scores for each class."""
    return np.stack([X, X**2], axis=2) if path.stem == "classes" else X


def assert_predicts(model, path, expected):
    rows = input_of(path)
    probability = model.predict_proba(rows)
    if np.ndim(expected["probability"]) == 1:
        probability = probability[:, 1]
    np.testing.assert_allclose(model.decision_function(rows), expected["score"], atol=1e-12)
    np.testing.assert_allclose(probability, expected["probability"], atol=1e-12)
    assert model.predict(rows).tolist() == expected["label"]


def skip_under_an_older_scikit_learn():
    def release(version):
        return [int(part) for part in version.split(".")[:2]]

    if release(sklearn.__version__) < release(PICKLED_UNDER):
        pytest.skip(f"its base models were fitted under scikit-learn {PICKLED_UNDER}")


@pytest.mark.parametrize(("path", "expected"), stored(".json", ".elam"))
def test_a_saved_model(path, expected, tmp_path):
    if path.suffix == ".elam":
        skip_under_an_older_scikit_learn()
    model = load_model(path)
    assert_predicts(model, path, expected)
    assert (model.certificate["status"], model.settings["C"]) == ("optimal", 10.0)

    save_model(model, tmp_path / "again")
    assert_predicts(load_model(tmp_path / "again"), path, expected)

    rows, out = HERE / "d93247d" / "rows.csv", tmp_path / "predicted.csv"
    if path.stem == "classes":
        columns = [f"{name}_{label}" for label in model.classes_ for name in model.blend_.names]
        table = pd.DataFrame(input_of(path).reshape(len(X), -1), columns=columns)
        table.to_csv(rows := tmp_path / "rows.csv", index=False)
    assert main(["predict", str(path), str(rows), "--out", str(out)]) == 0
    written = pd.read_csv(out).filter(like="probability")
    if written.shape[1] > 1:
        written = written.iloc[:, 1]
    else:  # the command writes the positive class's, and scikit-learn's order may put it first
        written = written.squeeze() if model.blend_.pos_place else 1 - written.squeeze()
    np.testing.assert_allclose(written, expected["probability"], atol=1e-12)


@pytest.mark.parametrize(("path", "expected"), stored(".pickle"))
def test_a_pickled_estimator(path, expected, tmp_path):
    if path.stem.endswith("stack") and sklearn.__version__ != PICKLED_UNDER:
        pytest.skip(f"scikit-learn's own models were pickled under {PICKLED_UNDER}")
    model = pickle.loads(path.read_bytes())
    assert_predicts(model, path, expected)
    assert_predicts(pickle.loads(pickle.dumps(model)), path, expected)
    assert f"{model.certificate_.objective:.10g}" in model.summary()
    assert model.solution_.trace[-1].weights.shape == model.weights_.shape

    save_model(model, tmp_path / "model")
    saved = load_model(tmp_path / "model")
    assert_predicts(saved, path, expected)
    assert saved.certificate["objective"] == model.certificate_.objective

    refitted = clone(model).fit(input_of(path), np.resize(model.classes_, len(X)))
    assert refitted.get_params().keys() == model.get_params().keys()
    assert refitted.names_ == model.names_


@pytest.mark.parametrize("path", sorted(HERE.glob("*/*/instance.json")), ids=lambda p: p.parts[-3])
def test_an_exported_instance(path):
    optimum = json.loads(path.read_text())["optimum"]
    solution = load_instance(path.parent).problem().solve()
    assert solution.objective == pytest.approx(optimum["objective"], abs=1e-8)
    np.testing.assert_allclose(solution.weights, optimum["weights"], atol=1e-3)
