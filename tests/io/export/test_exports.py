"""Exported code, run in real databases and in Python, gives the blend's own answers."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlglot
from scipy.special import expit
from sklearn.naive_bayes import GaussianNB
from sqlglot import exp

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.scales import Rank
from elam_cvx.io import export_python, export_sql, load_model, save_model
from tests.support.commands import run
from tests.support.databases import ERRORS, connect, quoted

pytestmark = pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")

NAMES = ['a"b`]; --', "s", "x'\n{0}%s?\\ \N{SNOWMAN}\\"]
RNG = np.random.default_rng(0)
Y = RNG.random(400) < 0.3
SCORES = expit(Y[:, None] * [1.5, 1, 0.7] + RNG.normal(size=(400, 3)) - 1)
X = pd.DataFrame(SCORES.round(2), columns=NAMES).assign(s=SCORES[:, 1])
NEW = pd.concat([X[:40], pd.DataFrame(RNG.uniform(-0.1, 1.1, (40, 3)), columns=NAMES)])
NEW.iloc[-5:] = [[0, 0, 0], [1, 1, 1], [1e6, -1e6, 1e3], [5e-324] * 3, [1e308] * 3]
NO_NUMBERS = [None, np.nan, np.inf, -np.inf]
LABELS = np.array(["it's not\\", "'); DROP TABLE t; --"])[Y * 1]
OPTIONS = [
    {"scale": "raw", "calibration": None},
    *(
        {"scale": scale, "calibration": calibration}
        for scale in ("raw", "logit", "rank")
        for calibration in ("sigmoid", "isotonic")
    ),
    {"scale": "logit", "operating_point": {"fpr": 0.1}},
    {"scale": "raw", "cost": 0.2, "bounds": ([-5, -5, -5], [5, -0.1, 5])},
    {"bounds": (0, 0)},
]
RELEASES = Path(__file__).parents[2] / "release"


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def database(request):
    with connect(request.param) as opened:
        yield opened


@pytest.fixture(params=["standard", "own"])
def dialect(request, database):
    return database.dialect if request.param == "own" else None


@cache
def fitted(k):
    return ELAMBlender(pos_label=LABELS[Y][0], **OPTIONS[k]).fit(X, LABELS).blend_


@cache
def exported(k, dialect, output):
    return export_sql(fitted(k), dialect, output=output)


@cache
def mean_of(*names):
    frame = X.iloc[:, : len(names)].set_axis(names, axis=1)
    return ELAMBlender(scale="raw", bounds=(1, 1), calibration=None).fit(frame, Y).blend_


def answers(blend, frame):
    return {
        "probability": pytest.approx(
            blend.predict_proba(frame)[:, blend.pos_place].tolist(), abs=1e-12, rel=0
        ),
        "score": pytest.approx(blend.blended_score(frame).tolist(), abs=1e-12, rel=1e-14),
        "label": blend.predict(frame).tolist(),
    }


def assert_same_in_sql(blend, frame, database, dialect, output):
    database.store(frame.columns, frame.to_numpy().tolist())
    found = database.select(export_sql(blend, dialect, output=output))
    assert found == answers(blend, frame)[output]


def in_python(source):
    namespace = {}
    exec(source, namespace)
    return namespace["predict"]


every_blend = pytest.mark.parametrize("k", range(len(OPTIONS)), ids=lambda k: str(OPTIONS[k]))


@every_blend
def test_python_matches_the_blend(k):
    rows = list(map(in_python(export_python(fitted(k))), NEW.to_dict("records")))
    for output, values in answers(fitted(k), NEW).items():
        assert [row[output] for row in rows] == values


@pytest.mark.parametrize("value", NO_NUMBERS)
def test_python_refuses_what_is_no_number(value):
    with pytest.raises(ValueError, match="'s' is missing"):
        in_python(export_python(mean_of("a", "s")))({"a": 0.5, "s": value})


@every_blend
def test_sql_matches_the_blend_and_gives_null_for_what_is_no_number(k, database, dialect):
    blend = fitted(k)
    gaps = [
        [value if name == used else 0.5 for name in NAMES]
        for used in blend.used_names
        for value in NO_NUMBERS
    ]
    database.store(NAMES, NEW.to_numpy().tolist() + gaps)
    for output, values in answers(blend, NEW).items():
        found = database.select(exported(k, dialect, output))
        assert found[: len(NEW)] == values
        assert found[len(NEW) :] == [None] * len(gaps)


@pytest.mark.parametrize("kind", ["INTEGER", "REAL", "DECIMAL(6, 3)"])
def test_columns_of_other_types(kind, database):
    frame = pd.DataFrame([[0, 0, 0], [1, 1, 1], [0, 1, 700], [1, -3, 0]], columns=NAMES)
    frame = frame if kind == "INTEGER" else frame / 8
    database.store(NAMES, frame.to_numpy().tolist(), kind)
    for k in range(7):
        found = database.select(exported(k, database.dialect, "probability"))
        assert found == answers(fitted(k), frame)["probability"]


@pytest.mark.parametrize("labels", [(False, True), (-1, 1), (0.1, 2.5)])
def test_labels_that_are_not_text(labels, database):
    blend = replace(mean_of("a"), classes=np.array(labels))
    database.store(["a"], [[0.0], [1.0]])
    found = database.select(export_sql(blend, database.dialect, output="label"))
    assert tuple(map(float, found)) == labels


def test_ranks_among_the_smallest_doubles(database, dialect):
    frame = pd.DataFrame({"a": [0, 5e-324, 1e-320, 2e-320, 3e-320, 1e-310, 1e-300, 0.5, 1]})
    for knots in ([0, 1e-320, 3e-320, 1e-300, 1], [0, 40, 41, 42, 43], [0.5]):
        rank = Rank(np.array(knots, float), np.linspace(0.1, 0.9, len(knots)))
        blend = replace(mean_of("a"), scale="rank", transforms={"a": rank})
        assert_same_in_sql(blend, frame, database, dialect, "score")


@pytest.mark.parametrize(
    "names", [("v1", "V0", "v3"), ("true", "null", "order"), ("t", "0", "A.b")]
)
def test_names_that_sql_could_mistake(names, database, dialect):
    frame = NEW[:5].set_axis(names, axis=1)
    assert_same_in_sql(mean_of(*names), frame, database, dialect, "probability")


def test_a_model_named_user_needs_the_table_in_duckdb(database, dialect):
    database.store(["user"], [[0.25]])
    table = "t" if database.dialect == "duckdb" else None
    assert database.select(export_sql(mean_of("user"), dialect, table=table)) == [0.25]


@pytest.mark.slow
def test_no_keyword_is_left_unquoted(database):
    listing = {
        "postgres": "SELECT word FROM pg_get_keywords()",
        "duckdb": "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_name <> 'user'",
        "sqlite": "VALUES ('nothing'), ('raise'), ('transaction'), ('current_time'), ('isnull')",
    }[database.dialect]
    names = sorted({word for (word,) in database.connection.execute(listing).fetchall()})
    blend = replace(mean_of("a"), names=tuple(names), weights=np.ones(len(names)))
    frame = pd.DataFrame(np.random.default_rng(0).random((2, len(names))), columns=names)
    assert_same_in_sql(blend, frame, database, None, "score")


def test_a_misspelt_column_is_an_error(database, dialect):
    database.store(["a_v2", "b"], [[0.9, 0.9]])
    for name, table in (("a", None), ("a", "t"), ("My model", "t"), ("0", "t")):
        with pytest.raises(ERRORS, match="olumn"):
            database.select(export_sql(mean_of(name, "b"), dialect, table=table))


@pytest.mark.parametrize("name", ["My model", "0", "1e-3", "order"])
def test_sqlite_never_reads_a_quoted_name_as_a_score(name):
    with connect("sqlite") as database:
        database.store(["b"], [[0.9]])
        assert database.select(export_sql(mean_of(name, "b"))) == [None]
        with pytest.raises(ERRORS, match="no such column"):
            database.select(export_sql(mean_of(name, "b"), "sqlite"))


@pytest.mark.parametrize("dialect", [None, "sqlite"])
def test_sqlite_reads_text_only_if_it_spells_a_number(dialect):
    with connect("sqlite") as database:
        database.store(["a"], [["0.25"], ["5e-1"], ["-3"], [""], ["NaN"], ["0,5"]], "TEXT")
        found = database.select(export_sql(mean_of("a"), dialect, output="score"))
        assert found == [0.25, 0.5, -3, None, None, None]


@pytest.mark.parametrize("table", ["t", "v2", "my table; --", 'a."b'])
def test_a_table_with_and_without_its_schema(table, database, dialect):
    database.store(["a", "s"], [[0.25, 0.75]], table=table)
    given = quoted(table) if "." in table else table
    for schema in ("", f"{database.schema}."):
        sql = export_sql(mean_of("a", "s"), dialect, table=schema + given)
        assert database.select(sql, schema + quoted(table)) == [0.5]


def test_more_models_than_sqlite_nests():
    wide = pd.DataFrame(np.random.default_rng(0).random((3, 1100))).rename(columns=str)
    blend = replace(mean_of("a"), names=tuple(wide), weights=np.ones(1100))
    with connect("sqlite") as database:
        assert_same_in_sql(blend, wide, database, None, "probability")


@pytest.mark.parametrize("name", ["raw", "logit", "rank", "sigmoid", "signed"])
def test_what_a_release_stored(name, database):
    blend = load_model(RELEASES / "7ed1256" / f"{name}.json").blend_
    frame = pd.read_csv(RELEASES / "7ed1256" / "rows.csv")[["a", "b", "c"]]
    assert_same_in_sql(blend, frame, database, database.dialect, "probability")


@pytest.mark.slow
def test_an_older_file_keeps_its_finer_rank_map(database):
    rng = np.random.default_rng(0)
    rank = Rank(np.sort(rng.random(2048)), np.sort(rng.random(2048)))
    stored = replace(mean_of("a"), scale="rank", transforms={"a": rank}).to_dict()
    frame = pd.DataFrame({"a": rng.random(100)})
    database.store(["a"], frame.to_numpy().tolist())
    found = database.select(export_sql(FrozenBlend.from_dict(stored), database.dialect))
    assert found == pytest.approx(np.interp(frame.a, rank.knots, rank.ranks), abs=1e-15)


@cache
def four_ranked_models(calibration):
    rng = np.random.default_rng(0)
    y = rng.random(10_000) < 0.3
    frame = pd.DataFrame(y[:, None] + rng.normal(size=(10_000, 4)), columns=list("abcd"))
    return ELAMBlender(scale="rank", calibration=calibration).fit(frame, y).blend_, frame


@pytest.mark.parametrize("dialect", [None, "postgres", "bigquery"])
def test_four_ranked_models_take_under_200_kb(dialect):
    blend, _ = four_ranked_models("isotonic")
    assert len(blend.used) == 4
    assert len(export_sql(blend, dialect, table="risk.scores")) < 200_000


@pytest.mark.parametrize("dialect", [None, "postgres"])
@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic"])
@pytest.mark.slow
def test_postgres_scores_10_000_rows_before_its_timeout(calibration, dialect):
    with connect("postgres") as database:
        blend, frame = four_ranked_models(calibration)
        database.store(frame.columns, frame.to_numpy().tolist())
        database.connection.execute("ANALYZE t")
        assert database.select(export_sql(blend, dialect)) == answers(blend, frame)["probability"]


@pytest.mark.parametrize(
    "dialect",
    ["bigquery", "clickhouse", "databricks", "mysql", "oracle", "redshift", "snowflake", "spark",
     "trino", "tsql"],
)  # fmt: skip
def test_names_and_labels_stay_whole_in_dialects_that_are_only_generated(dialect):
    tree = sqlglot.parse_one(f"SELECT {exported(4, dialect, 'label')}", dialect)
    assert {column.name for column in tree.find_all(exp.Column) if column.this.quoted} == {*NAMES}
    assert {text.name for text in tree.find_all(exp.Literal) if text.is_string} == {*LABELS}


def test_the_command(tmp_path):
    save_model(model := ELAMBlender(scale="logit").fit(X, Y), "m.json")
    assert run("export m.json").out == export_sql(model) + "\n"
    found = run("export m.json --dialect MySQL --table risk.t").out
    assert found == export_sql(model, dialect="mysql", table="risk.t") + "\n"
    assert "`risk`.`t`.`s`" in found
    assert run("export m.json --out m.py --recall 0.9").status == 0
    assert (tmp_path / "m.py").read_text() == export_python(
        load_model("m.json").blend_.with_operating_point({"recall": 0.9})
    )
    run("export m.json --out m.json").assert_refused("m.json")
    run("export m.json --dialect postgresql").assert_refused("'postgres'")
    run("export m.json --to python --dialect sqlite").assert_refused("are for SQL")


def test_what_is_refused():
    save_model(ELAMClassifier([("bayes", GaussianNB())], cv=2).fit(X, Y), "m.elam")
    run("export m.elam").assert_refused("A stack cannot be exported")
    for names, cause in ((["a", "A"], "letter case"), (["a\0", "b"], "cannot spell")):
        with pytest.raises(ValueError, match=cause):
            export_sql(mean_of(*names))
    for table in ("", "a.", "a..b", 3):
        with pytest.raises(ValueError, match="table must be a name"):
            export_sql(mean_of("a"), table=table)
