"""Each way in which people keep their predictions gives the clean table's result."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from elam_cvx import ELAMBlender
from tests.support.commands import run

RNG = np.random.default_rng(0)
Y = np.arange(90) % 2
OOF = pd.DataFrame(
    expit((Y[:, None] - 0.5) * [1.5, 1] + RNG.normal(size=(90, 2))), columns=["lgb", "xgb"]
)
NEW = pd.DataFrame(RNG.random((12, 2)), columns=["lgb", "xgb"])
IDS, NEW_IDS = [f"r{k}" for k in range(90)], [f"{k:03}" for k in range(12)]
EXPECTED = ELAMBlender().fit(OOF, Y).predict_proba(NEW)[:, 1]
BY_FILE = "blend lgb_oof{0} xgb_oof{0} --apply test_xgb{0} test_lgb{0} --out p.csv"


@pytest.fixture(autouse=True)
def _labels(_in_empty_folder):
    pd.DataFrame({"id": IDS, "age": 30, "target": Y}).to_csv("train.csv", index=False)


def write_each(save):
    for name in OOF:
        save(f"{name}_oof", OOF[name].to_numpy(), IDS)
        save(f"test_{name}", NEW[name].to_numpy(), NEW_IDS)


def headed(header):
    def save(stem, p, ids):
        frame = pd.DataFrame({"id": ids, header(stem): p})
        (frame[::-1] if "lgb" in stem else frame).to_csv(f"{stem}.csv", index=False)

    return save


def assert_as_clean(result, expected=EXPECTED):
    assert result.status == 0, result.err
    assert pd.read_csv("p.csv")["probability"].to_numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "labels", ["train.csv --target target", "train.csv --target target --id id", "y.npy"]
)
@pytest.mark.parametrize(
    "shape", [lambda p: p, lambda p: p[:, None].astype(">f4"), lambda p: np.c_[1 - p, p]]
)
def test_an_array_for_each_model(shape, labels):
    write_each(lambda stem, p, _: np.save(stem, shape(p)))
    np.save("y", np.array(["no", "yes"])[Y])
    result = run(f"{BY_FILE.format('.npy')} --labels {labels} --save m.json --json")
    assert_as_clean(result)
    assert list(result.json["weights"]) == ["lgb_oof", "xgb_oof"]
    assert result.err.count("by position") == 2
    assert_as_clean(run("predict m.json test_lgb.npy test_xgb.npy --out p.csv"))


@pytest.mark.parametrize("order", [1, -1])
def test_two_columns_when_the_positive_label_sorts_first(order):
    write_each(lambda stem, p, _: np.save(stem, np.c_[1 - p, p][:, ::order]))
    np.save("y", np.array(["good", "bad"])[Y])
    assert_as_clean(run(f"{BY_FILE.format('.npy')} --labels y.npy --positive bad"))


@pytest.mark.parametrize("labels", ["train.csv --target target", "y.npy"])
def test_one_matrix_of_all_the_models(labels):
    for name, array in {"oof": OOF, "test": NEW, "y": Y, "wide": NEW.assign(more=0.5)}.items():
        np.save(name, array)
    assert_as_clean(run(f"blend oof.npy --labels {labels} --apply test.npy --out p.csv"))
    run(f"blend oof.npy --labels {labels} --apply wide.npy --out p.csv").assert_refused("has 3")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((90, 2, 2)), "shape (90, 2, 2)"),
        (np.array([{}] * 90), "Python objects"),
        (np.ones(90) * 1j, "complex128"),
        (np.full(89, 0.5), "has 89"),
        (np.r_[np.full(89, 0.5), np.nan], "row 90"),
    ],
)
def test_a_bad_array(array, cause):
    np.save("a", OOF["lgb"])
    np.save("b", array)
    run("blend a.npy b.npy --labels train.csv --target target").assert_refused("b.npy", cause)


@pytest.mark.parametrize(
    "save",
    [
        lambda stem, p, _: pd.DataFrame({"p": p}).to_csv(f"{stem}.csv", index=False),
        lambda stem, p, _: pd.DataFrame({"target": p}).to_csv(f"{stem}.csv"),
        lambda stem, p, _: np.savetxt(f"{stem}.csv", p),
        lambda stem, p, _: np.savetxt(
            f"{stem}.csv", p, header="Run 7\n\np", footer="```", comments=""
        ),
    ],
)
def test_files_without_ids(save):
    write_each(save)
    result = run(f"{BY_FILE.format('.csv')} --labels train.csv --target target")
    assert_as_clean(result)
    assert "by position" in result.err


@pytest.mark.parametrize("column", ["id", "customer", "Unnamed: 0", "row_id"])
def test_files_with_ids_are_never_joined_by_position(column):
    OOF[["lgb"]].to_csv("a.csv", index=False)
    OOF[["xgb"]].assign(**{column: range(90)})[::-1].to_csv("b.csv", index=False)
    run("blend a.csv b.csv --labels train.csv --target target").assert_refused("--id")


@pytest.mark.parametrize(
    "header", [lambda _: "target", lambda stem: "OOF_p" if "oof" in stem else "p"]
)
def test_headers_that_do_not_name_the_model(header):
    write_each(headed(header))
    result = run(
        f"{BY_FILE.format('.csv')} --labels train.csv --target target --id id --save m.json"
    )
    assert_as_clean(result)
    assert result.err == ""
    result = run(
        "evaluate lgb_oof.csv xgb_oof.csv --labels train.csv --target target --model m.json"
    )
    assert result.status == 0, result.err


def test_a_bad_cell_under_the_labels_name_is_a_bad_score():
    pd.DataFrame({"id": IDS, "target": ["high", *OOF["lgb"][1:]]}).to_csv("a.csv", index=False)
    run("blend a.csv --labels train.csv --target target").assert_refused("'high' is not a number")


def test_other_labels_under_the_labels_name_are_still_refused():
    OOF.assign(id=IDS, target=1 - Y).to_csv("oof.csv", index=False)
    run("blend oof.csv --labels train.csv --target target").assert_refused("label differs")


@pytest.mark.parametrize(("then", "now"), [("OOF_p", "p"), ("oof_pred", "pred"), ("oof", "target")])
def test_a_lone_column(then, now):
    pd.DataFrame({then: OOF["lgb"], "target": Y}).to_csv("oof.csv", index=False)
    pd.DataFrame({"id": NEW_IDS, now: NEW["lgb"]}).to_csv("new.csv", index=False)
    assert_as_clean(
        run("blend oof.csv --target target --calibration none --apply new.csv --out p.csv"),
        NEW["lgb"],
    )


def test_columns_that_differ_by_their_stage():
    OOF.add_prefix("oof_").assign(target=Y).to_csv("oof.csv", index=False)
    NEW[["xgb", "lgb"]].add_suffix("_test").to_csv("new.csv", index=False)
    assert_as_clean(run("blend oof.csv --target target --apply new.csv --out p.csv"))
    NEW.set_axis(["lgb", "cat"], axis=1).to_csv("new.csv", index=False)
    run("blend oof.csv --target target --apply new.csv --out p.csv").assert_refused("'oof_xgb'")


class TestLike:
    BLEND = "blend oof.csv --target y --apply new.csv --out p.csv --like like.csv"

    @pytest.fixture(autouse=True)
    def _files(self, _in_empty_folder):
        OOF.assign(y=Y).to_csv("oof.csv", index=False)
        NEW.assign(Key=NEW_IDS).to_csv("new.csv", index=False)
        pd.DataFrame({"Key": NEW_IDS[::-1], "Exited": 0.5}).to_csv("like.csv", index=False)

    def assert_written(self, result, expected):
        assert result.status == 0, result.err
        written = pd.read_csv("p.csv", dtype={"Key": str})
        assert list(written) == ["Key", "Exited"]
        assert written["Key"].tolist() == NEW_IDS[::-1]
        assert written["Exited"].to_numpy() == pytest.approx(expected)

    def test_its_header_and_order(self):
        self.assert_written(run(f"{self.BLEND} --save m.json"), EXPECTED[::-1])
        self.assert_written(
            run("predict m.json new.csv --out p.csv --like like.csv"), EXPECTED[::-1]
        )

    def test_rows_without_ids_take_its_own(self):
        NEW.to_csv("new.csv", index=False)
        self.assert_written(result := run(self.BLEND), EXPECTED)
        assert "by position" in result.err

    @pytest.mark.parametrize(
        ("new", "cause"),
        [
            (NEW.assign(Key=NEW_IDS)[1:], "missing 1 of the ids in like.csv: '000'"),
            (NEW.assign(Key=["001", *NEW_IDS[1:]]), "repeated"),
            (NEW.assign(customer=NEW_IDS), "no column 'Key'"),
            (NEW[1:], "has 11 rows"),
        ],
    )
    def test_rows_that_do_not_fit_it(self, new, cause, tmp_path):
        new.to_csv("new.csv", index=False)
        run(self.BLEND).assert_refused(cause)
        assert not (tmp_path / "p.csv").exists()

    def test_ids_alone_are_no_template(self):
        pd.DataFrame({"id": NEW_IDS}).to_csv("like.csv", index=False)
        run(self.BLEND).assert_refused("one column to fill")

    def test_it_is_never_overwritten(self):
        run(self.BLEND.replace("p.csv", "like.csv")).assert_refused("like.csv")


@pytest.mark.parametrize("labels", [(0, 1), ("-", "+")])
def test_rows_without_a_label(labels):
    table = pd.concat([NEW.assign(y=None), OOF.assign(y=np.array(labels)[Y])])
    table.to_csv("oof.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    command = "blend oof.csv --target y --apply new.csv --out p.csv"
    run(command).assert_refused("row 2", "--drop-unlabelled")
    assert_as_clean(result := run(command, "--drop-unlabelled"))
    assert "left out 12 rows" in result.err


def test_fit_writes_a_table_that_blend_takes():
    OOF.assign(id=IDS, w=1 + Y, y=np.array(["no", "yes"])[Y]).to_csv("raw.csv", index=False)
    roles = "--target y --id id --weight w --scale auto --json"
    fitted = run(f"fit raw.csv {roles} --cv 3 --learners logistic naive_bayes --oof-out o.csv").json
    table = pd.read_csv("o.csv")
    assert list(table) == ["id", "y", "w", "fold", "logistic", "naive_bayes"]
    assert (table["id"].tolist(), set(table["fold"])) == (IDS, {0, 1, 2})
    assert run(f"blend o.csv {roles} --fold fold").json["weights"] == pytest.approx(
        fitted["weights"]
    )
