"""A program written against a release keeps working. Additions pass; nothing else does."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from elam_cvx import ELAMBlender, ELAMClassifier, PairwiseProblem
from tests.release import surface

RELEASES = {
    path.parent.name: json.loads(path.read_text())
    for path in Path(__file__).parent.glob("*/surface.json")
}
# The defaults that changed on purpose, each with its upgrade step in CHANGELOG.md.
NEW_FLAG_DEFAULTS = {(command, "--scale") for command in ("blend", "check", "fit", "evaluate")}
NEW_FLAG_DEFAULTS |= {("fit", "--jobs"), ("evaluate", "--jobs")}
NEW_DEFAULTS = {
    ("ELAMBlender", "scale"): "'auto'",
    ("ELAMClassifier", "scale"): "'auto'",
    ("Result", "solver_accurate"): "False",
}
# The members that went on purpose. This one told pandas that the tuple was a record.
REMOVED = {("solution.Iterate", "ndim")}


def released(section):
    return [
        pytest.param(key, value, id=f"{release} {key}")
        for release, sections in sorted(RELEASES.items())
        for key, value in sections[section].items()
    ]


def assert_takes_the_same_calls(now, then):
    by_position = [p for p in then if p[1].startswith("POSITIONAL")]
    assert now[: len(by_position)] == by_position
    assert [p for p in then if p not in now] == []
    added = [p for p in now if p not in then and not p[1].startswith("VAR")]
    assert [p for p in added if p[2] == "required"] == []


@pytest.mark.parametrize(("path", "then"), released("names"))
def test_a_public_name(path, then):
    assert path in set(surface.public_names())
    now = surface.describe_name(path)
    assert set(then.get("bases", ())) <= set(now.get("bases", ()))
    parameters = [
        [name, kind, NEW_DEFAULTS.get((path.rpartition(".")[2], name), default)]
        for name, kind, default in then.get("parameters", [])
    ]
    assert_takes_the_same_calls(now.get("parameters", []), parameters)
    for name, member in then.get("members", {}).items():
        if isinstance(member, list):
            assert_takes_the_same_calls(now["members"][name], member)
        elif (path, name) not in REMOVED:
            assert now["members"][name] == member


@pytest.mark.parametrize(
    "now",
    [
        [["b", "POSITIONAL_OR_KEYWORD", "1"], ["a", "POSITIONAL_OR_KEYWORD", "required"]],
        [["a", "POSITIONAL_OR_KEYWORD", "required"], ["b", "POSITIONAL_OR_KEYWORD", "2"]],
        [["a", "POSITIONAL_OR_KEYWORD", "required"], ["b", "KEYWORD_ONLY", "1"]],
        [["a", "POSITIONAL_OR_KEYWORD", "required"]],
    ],
)
def test_the_guard_sees_a_changed_signature(now):
    then = [["a", "POSITIONAL_OR_KEYWORD", "required"], ["b", "POSITIONAL_OR_KEYWORD", "1"]]
    with pytest.raises(AssertionError):
        assert_takes_the_same_calls(now, then)


@pytest.mark.parametrize(("command", "then"), released("flags"))
def test_a_commands_flags(command, then):
    now = surface.describe_flags(command)
    for flag, was in then.items():
        assert now[flag]["nargs"] == was["nargs"], flag
        assert now[flag]["default"] == was["default"] or (command, flag) in NEW_FLAG_DEFAULTS, flag
        assert now[flag]["required"] <= was["required"], flag
        choices = now[flag]["choices"]
        assert choices is None or set(was["choices"]) <= set(choices), flag
    assert [flag for flag in now if flag not in then and now[flag]["required"]] == []


@pytest.mark.usefixtures("_no_drawing")
@pytest.mark.parametrize(("run", "then"), released("json"))
def test_a_commands_json_keys(run, then, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert set(then) - set(surface.json_keys(surface.RUNS[run])) == set()


def test_the_attributes_of_problems_and_fits():
    y = np.arange(40) % 2
    X = pd.DataFrame(y[:, None] + np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    problem = PairwiseProblem(X, y, C=3, max_models=1)
    assert (problem.names, problem.n_models, problem.n_pairs) == (("a", "b"), 2, 400)
    assert (problem.classes.tolist(), problem.loss.name) == ([0, 1], "logistic")
    assert (problem.C, problem.max_models) == (3.0, 1)

    fitted = """blend_ certificate_ classes_ feature_names_in_ n_features_in_ n_iter_ names_
        normalized_weights_ scale_ solution_ threshold_ training_auc_ weights_"""
    stacked = "dropped_ estimators_ named_estimators_ oof_folds_ oof_rows_ oof_scores_"
    for model, names in (
        (ELAMBlender(), fitted),
        (ELAMClassifier([("bayes", GaussianNB())], cv=2), f"{fitted} {stacked}"),
    ):
        model.fit(X, y)
        assert [name for name in names.split() if not hasattr(model, name)] == []
