"""A blend of two classes as one SQL expression.

The expression is a nest of one-row SELECTs, which are read from the inside out::

    (SELECT calibration(score) FROM
        (SELECT share_0 * scale_0(cell_0) + ... AS score FROM
            (SELECT read(column_0) AS cell_0, ...)))

Only the innermost one mentions the user's columns. Every value is a finite double or NULL.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlglot import exp

from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.scales import Logit, Transform
from elam_cvx.decisions.calibration import Calibration, Isotonic, Sigmoid
from elam_cvx.io.export.exportable import MOST_EXPONENT, binary_blend, class_labels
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
    """Return one SQL expression, on columns that are named as the models are.

    It is NULL for a row in which a score is NULL, NaN or infinite.

    Parameters
    ----------
    model : a fitted or loaded blend of two classes
    dialect : str, optional
        SQLGlot's name for the database, such as "postgres", "duckdb", "sqlite" or "bigquery".
        The default is standard SQL, which runs in the first three.
    output : {"probability", "score", "label"}
    table : str, optional
        Qualifies the columns: "t" or "schema.t". Put a part that holds a dot in double quotes.

    Examples
    --------
    >>> probability = export_sql(blender, dialect="postgres", table="risk.scores")
    >>> rows = connection.execute(f"SELECT id, {probability} FROM risk.scores")
    """
    blend = binary_blend(model)
    as_choice(output, "output", OUTPUTS)
    query = Query(dialect, blend.used_names, table)
    score = _score(query, blend)
    if output == "score":
        return query.sql(score)
    (score,) = query.define([score])
    if output == "label":
        return query.sql(_label(score, blend))
    return query.sql(double(_probability(query, score, blend.calibration)))


def _score(query: Query, blend: FrozenBlend) -> exp.Expr:
    names, shares = blend.used_names, blend.normalized_weights[blend.used]
    cells = query.define([_read(query, name) for name in names])
    terms = []
    for name, cell, share in zip(names, cells, shares, strict=True):
        transform = blend.transforms.get(name)
        scaled = _scaled(query, cell, transform)
        # A rank or a log-odds is never so close to 0 that its product underflows.
        terms.append(number(share) * scaled if transform else times(share, scaled))
    return double(total(terms))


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
