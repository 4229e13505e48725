import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from elam_cvx.constraints import MaxShare, Ridge
from elam_cvx.losses import Logistic, Squared
from elam_cvx.studies import compare_solvers
from elam_cvx.studies.solver_study import Instance, export_instance, load_instance
from tests.support.oracle import logistic_optimum, logistic_risk
from tests.support.samples import alternating_scores

SCORES, Y = alternating_scores(0, 40, 3)
INSTANCE = Instance(pd.DataFrame(SCORES, columns=["=a", "b", "c"]), np.where(Y, "yes", "no"))
BEST, OPTIMUM = logistic_optimum(SCORES, Y)


def traces(*weights, **columns):
    frame = pd.DataFrame(weights, columns=["w1", "w2", "w3"])
    return frame.assign(**{"solver": "julia", "seed": 1, "seconds": frame.index + 1.0, **columns})


def test_another_program_can_reach_the_exported_optimum(tmp_path):
    export_instance(INSTANCE, tmp_path)
    header, *rows = csv.reader((tmp_path / "scores.csv").read_text().splitlines())
    assert header == ["y", "weight", "stratum", "s1", "s2", "s3"]
    data = np.array(rows, dtype=float)
    np.testing.assert_array_equal(data[:, 3:], SCORES)
    document = json.loads((tmp_path / "instance.json").read_text())
    assert document["models"] == ["=a", "b", "c"]
    _, optimum = logistic_optimum(data[:, 3:], data[:, 0], document["C"])
    assert optimum - 1e-10 <= document["optimum"]["lower_bound"] <= optimum + 1e-14
    assert logistic_risk(SCORES, Y, document["optimum"]["weights"]) == pytest.approx(optimum)


def test_everything_about_an_instance_survives_the_round_trip(tmp_path):
    rich = replace(
        INSTANCE,
        loss=Squared(margin=2.0),
        C=3.0,
        sample_weight=np.arange(40) % 3,
        strata=np.repeat(["north", "south"], 20),
        constraints=MaxShare(0.5, ["b", "c"]),
        penalty=Ridge(0.01),
    )
    before, after = rich.problem(), load_instance(export_instance(rich, tmp_path)).problem()
    assert after.names == before.names
    assert after.objective([1, 2, 3]) == pytest.approx(before.objective([1, 2, 3]), abs=1e-13)
    assert after.solve().objective == pytest.approx(before.solve().objective, abs=1e-8)


def test_the_first_format_still_opens():
    instance = load_instance(Path(__file__).parent / "instance-v1")
    assert instance.scores.shape == (8, 2)
    assert (instance.loss, instance.C) == (Squared(margin=2.0), 5.0)
    assert instance.constraints == [MaxShare(0.6)]


def test_version_2_opens_and_the_newest_is_written(tmp_path):
    instance = load_instance(Path(__file__).parent / "instance-v2")
    assert (instance.max_fpr, instance.aggregate, instance.scores.format) == (0.8, "macro", "csr")
    np.testing.assert_array_equal(instance.bounds, [[-np.inf] * 3, [1, np.inf, 2]])
    plain = Instance(instance.scores.toarray() + instance.y[:, None], instance.y)
    for changes in ({}, {"bounds": (-1, 1)}, {"max_fpr": 0.9}, {"loss": "huber"}, vars(instance)):
        folder = export_instance(replace(plain, **changes), tmp_path)
        assert json.loads((folder / "instance.json").read_text())["version"] == 4
        load_instance(folder)  # which checks the stored optimum


def test_versions_3_and_4_open():
    survival, classes = (load_instance(Path(__file__).parent / f"instance-v{k}") for k in (3, 4))
    assert (survival.y.event.sum(), survival.max_models) == (5, None)
    assert (len(set(classes.strata)), classes.max_models) == (6, 1)
    stored = json.loads((Path(__file__).parent / "instance-v4/instance.json").read_text())
    optimum = stored["optimum"]["objective"]
    assert classes.problem().solve().objective == pytest.approx(optimum, abs=1e-8)
    assert replace(classes, max_models=2).problem().solve().objective < optimum - 1e-3


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("instance.json", '"version": 4', '"version": 99', "newer"),
        ("instance.json", '"C"', '"D"', "damaged"),
        ("instance.json", "{", "", "damaged"),
        ("scores.csv", "\n1,", "\n0,", "has changed"),
    ],
)
def test_a_changed_export_is_refused(tmp_path, name, old, new, message):
    path = export_instance(INSTANCE, tmp_path) / name
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=message):
        load_instance(tmp_path)


def test_python_code_is_not_exported(tmp_path):
    class Own(Logistic):
        pass

    with pytest.raises(ValueError, match="no plain form"):
        export_instance(replace(INSTANCE, constraints=lambda w: [w[0] <= 1]), tmp_path)
    assert not list(tmp_path.iterdir())
    export_instance(replace(INSTANCE, loss=Own()), tmp_path)
    with pytest.raises(ValueError, match="own loss"):
        load_instance(tmp_path)
    assert isinstance(load_instance(tmp_path, loss=Own()).loss, Own)


def test_imported_iterates_meet_the_same_judge(tmp_path):
    outside = traces([1, 1, 1], [11, 0, 0], [np.nan, 1, 1], BEST, solver=["jl", "JL", "Jl", "jl"])
    outside[::-1].to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    table = compare_solvers(INSTANCE, [], traces=tmp_path / "t.csv", iterates=True)
    excess = logistic_risk(SCORES, Y, np.ones(3)) - OPTIMUM
    assert table["gap"].tolist() == pytest.approx([excess, np.inf, np.inf, 0], abs=1e-9)
    assert table["final"].tolist() == table["solved"].tolist() == [False, False, False, True]
    assert table["seconds"].tolist() == [1, 2, 3, 4]
    assert set(table["status"]) == {"imported"}


def test_named_weights_that_sum_to_one_can_be_rescaled():
    shares = traces(BEST / BEST.sum()).rename(columns={"w1": "=a", "w2": "B", "w3": "c"})
    shares = shares[shares.columns[::-1]]
    assert not compare_solvers(INSTANCE, [], traces=shares)["solved"].item()
    assert compare_solvers(INSTANCE, [], traces=shares, rescale_traces=True)["solved"].item()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (traces(BEST).drop(columns="seed"), "no column 'seed'"),
        (traces(BEST).drop(columns="w3"), "'w3'"),
        (traces(BEST, w4=1.0), "a weight too many"),
        (traces(BEST, w2="x"), "w2 must be a number"),
        (traces(BEST, BEST, seconds=[1, -1]), "seconds .* row 1"),
        (traces(BEST, BEST, solver=["jl", None]), "Row 1 has no solver"),
        (traces(BEST, seed=0.5), "seed must be an integer"),
        (traces(BEST, instance="other"), "instance must be one of"),
        (traces(BEST, solver="newton"), "Name the imported solver differently"),
        ([traces(BEST), traces(BEST)], "in one file"),
    ],
)
def test_bad_traces_are_refused_before_any_run(frame, message):
    with pytest.raises(ValueError, match=message):
        compare_solvers(INSTANCE, ["newton"], traces=frame)
