"""A ranking or a blend of two classes as one SQL expression.

The expression is a nest of one-row SELECTs, which are read from the inside out::

    (SELECT calibration(score) FROM
        (SELECT share_0 * scale_0(cell_0) + ... AS score FROM
            (SELECT read(column_0) AS cell_0, ...)))

Only the innermost one mentions the user's columns. Every value is a finite double or NULL.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from sqlglot import exp

from elam_cvx.blend.fill import Fill
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.frozen_ranking import ONLY_RANKS
from elam_cvx.blend.scales import Logit, Transform
from elam_cvx.blend.weighted import WeightedSum
from elam_cvx.decisions.calibration import Calibration, Isotonic, Sigmoid
from elam_cvx.io.export.exportable import MOST_EXPONENT, class_labels, one_formula
from elam_cvx.io.export.sql_formulas import (
    case,
    clipped,
    double,
    interpolated,
    log_odds,
    number,
    times,
    total,
)
from elam_cvx.io.export.sql_query import Query, literal
from elam_cvx.validation.settings import as_choice

if TYPE_CHECKING:
    from elam_cvx.io.export.exportable import Exportable

OUTPUTS = ("probability", "score", "label")
_LARGEST = 1e308  # short of the largest double, which a parser might round up to infinity


def export_sql(
    model: Exportable,
    dialect: str | None = None,
    *,
    output: str = "probability",
    table: str | None = None,
) -> str:
    """Return a blend as one SQL expression, on columns that are named as the models are.

    It is NULL for a row in which a score is NULL, NaN or infinite. A blend that fills in missing
    scores is NULL only where all are missing, or one is infinite.

    Parameters
    ----------
    model : ELAMBlender, ELAMRanker, SavedModel or FrozenBlend
        A fitted ranker, or a fitted blend of two classes.
    dialect : str, optional
        SQLGlot's name for the database, such as "postgres", "duckdb", "sqlite" or "bigquery".
        The default is standard SQL, which runs in the first three.
    output : {"probability", "score", "label"}, default="probability"
        What the expression computes. A ranker has only the score.
    table : str, optional
        The table that qualifies the columns, as "t" or "schema.t". Each part is quoted for you, so
        its letter case counts. Put a part that holds a dot in double quotes.

    Returns
    -------
    str
        An expression for a SELECT list.

    Examples
    --------
    >>> import sqlite3
    >>> from elam_cvx import ELAMBlender
    >>> from elam_cvx.io import export_sql
    >>> blender = ELAMBlender().fit({"a": [0.9, 0.3, 0.6, 0.2]}, [1, 1, 0, 0])
    >>> label = export_sql(blender, dialect="sqlite", output="label")
    >>> sqlite3.connect(":memory:").execute(f"SELECT {label} FROM (SELECT 0.8 AS a)").fetchone()
    (1,)
    """
    blend = one_formula(model)
    as_choice(output, "output", OUTPUTS)
    query = Query(dialect, blend.needed_names, table)
    score = _score(query, blend)
    if output == "score":
        return query.sql(score)
    if not isinstance(blend, FrozenBlend):
        raise ValueError(f"{ONLY_RANKS} Export it with output='score'.")
    (score,) = query.define([score])
    if output == "label":
        return query.sql(_label(score, blend))
    return query.sql(double(_probability(query, score, blend.calibration)))


def _score(query: Query, blend: WeightedSum) -> exp.Expr:
    names, factors, pivots = blend.needed_names, blend.factors[blend.needed], blend.reversed or {}
    cells = [number(pivots[n]) - _read(query, n) if n in pivots else _read(query, n) for n in names]
    transforms = [blend.transforms.get(name) for name in names]
    if blend.fill is not None:
        query.check_unmistakable(names)
        *cells, usable = query.define([*cells, _unless_infinite(query, names)])
        scaled = [_scaled(query, *each) for each in zip(cells, transforms, strict=True)]
        return _filled_score(query, scaled, usable, blend.fill, factors)
    terms = []
    for cell, transform, factor in zip(query.define(cells), transforms, factors, strict=True):
        value = _scaled(query, cell, transform)
        # A rank or a log-odds is never so close to 0 that its product underflows.
        terms.append(number(factor) * value if transform else times(factor, value))
    return double(total(terms))


def _unless_infinite(query: Query, names: Sequence[str]) -> exp.Expr:
    """Return 0, or NULL if a score is infinite. NaN fails one of the two tests in any database."""
    sizes = (exp.Abs(this=query.column(name)) for name in names)
    tests = (exp.and_(s > number(_LARGEST), exp.Neg(this=s) < number(-_LARGEST)) for s in sizes)
    return case([(test, exp.null()) for test in tests], number(0))


def _filled_score(
    query: Query, scaled: list[exp.Expr], usable: exp.Expr, fill: Fill, factors: np.ndarray
) -> exp.Expr:
    """Return the score with each missing cell predicted as `Fill` does, or NULL if all are."""
    *scaled, usable = query.define([*scaled, usable])
    each = zip(scaled, fill.centres, fill.gains, strict=True)
    standard = [exp.func("COALESCE", times(gain, x - number(c)), number(0)) for x, c, gain in each]
    count = total([case([(x.is_(exp.null()), number(0))], number(1)) for x in scaled])
    mean: exp.Expr = total(standard) / exp.Nullif(this=count, expression=number(0))
    *scaled, mean = query.define([*scaled, usable + mean])
    lines = zip(scaled, fill.intercepts, fill.slopes, factors, strict=True)
    terms = [
        times(factor, exp.func("COALESCE", x, number(intercept) + times(slope, mean)))
        for x, intercept, slope, factor in lines
        if factor
    ]
    return case([(exp.not_(mean.is_(exp.null())), double(total(terms)))])


def _read(query: Query, name: str) -> exp.Expr:
    """Return a model's column as a double, or NULL where it holds no finite number.

    NaN fails the range check whether it is unordered or, as in PostgreSQL, above every number.
    So does text in SQLite. There the casts of the ends let text that spells a number pass,
    which must not happen to a missing column's name.
    """
    column = query.column(name)
    low, high = number(-_LARGEST), number(_LARGEST)
    if not query.may_read_as_number(name):
        low, high = double(low), double(high)
    return case([(exp.Between(this=column, low=low, high=high), double(column))])


def _scaled(query: Query, cell: exp.Expr, transform: Transform | None) -> exp.Expr:
    """Return a cell on the blend's scale. The result mentions ``cell`` many times."""
    if transform is None:
        return cell
    if isinstance(transform, Logit):
        return log_odds(cell, transform)
    return interpolated(query, cell, transform.knots, transform.ranks)


def _probability(query: Query, score: exp.Expr, curve: Calibration) -> exp.Expr:
    if isinstance(curve, Isotonic):
        return interpolated(query, score, curve.knots, curve.probabilities)
    if not isinstance(curve, Sigmoid):
        return clipped(score, 0.0, 1.0)
    if curve.link is not None:
        (score,) = query.define([log_odds(score, curve.link)])
    farthest = min(MOST_EXPONENT * curve.width, _LARGEST)
    shortfall = clipped(number(curve.midpoint) - score, -farthest, farthest)
    return number(1) / (number(1) + exp.Exp(this=shortfall / number(curve.width)))


def _label(score: exp.Expr, blend: FrozenBlend) -> exp.Expr:
    negative, positive = map(literal, class_labels(blend))
    return case([(score > number(blend.cut), positive), (score <= number(blend.cut), negative)])
