"""Exports fill in missing scores and turn reversed columns round, as the blend does."""

import numpy as np
import pytest

from elam_cvx import ELAMBlender, ELAMRanker
from elam_cvx.io import export_python, export_sql
from tests.blend.test_missing import vendors
from tests.support.databases import connect

X, Y = vendors(200)
NEW = vendors(30, seed=1)[0].assign(b=lambda frame: 1 - frame["b"])
ODD = [[None, None, None], [np.nan, np.nan, None], [0.5, np.inf, 0.5], [0.5, 0.5, -np.inf]]


def fitted(scale, kind=ELAMBlender):
    return kind(scale=scale, missing="fill").fit(X, Y).blend_.with_reversed({"b": 1.0})


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgres"])
@pytest.mark.parametrize("scale", ["raw", "logit", "rank"])
def test_sql(database, scale):
    blend, ranking = fitted(scale), fitted(scale, ELAMRanker)
    with connect(database) as server:
        server.store(list(NEW), [*NEW.to_numpy().tolist(), *ODD])
        for dialect in (None, database):
            for sql, expected in [
                (export_sql(blend, dialect), blend.predict_proba(NEW)[:, 1]),
                (export_sql(ranking, dialect, output="score"), ranking.predict(NEW)),
            ]:
                found = server.select(sql)
                assert found[:30] == pytest.approx(expected, abs=1e-12)
                assert found[30:] == [None] * 4


@pytest.mark.parametrize("scale", ["raw", "logit", "rank"])
def test_python(scale):
    blend, ranking, rows = fitted(scale), fitted(scale, ELAMRanker), NEW.to_dict("records")
    exec(export_python(blend), code := {})
    found = [code["predict"](row)["probability"] for row in rows]
    assert found == pytest.approx(blend.predict_proba(NEW)[:, 1], abs=1e-12)
    assert code["predict"](dict.fromkeys("abc"))["label"] is None
    with pytest.raises(ValueError, match="infinite"):
        code["predict"](dict.fromkeys("abc", np.inf))
    exec(export_python(ranking), code)
    assert [code["predict"](row)["score"] for row in rows] == pytest.approx(ranking.predict(NEW))


def test_refusals():
    with pytest.raises(ValueError, match="output='score'"):
        export_sql(fitted("raw", ELAMRanker))
    with pytest.raises(ValueError, match="misspelt"):
        export_sql(ELAMBlender(missing="fill").fit(X.rename(columns=str.upper), Y))
