"""Arithmetic on doubles as SQLGlot expressions. NULL gives NULL in all of it.

PostgreSQL raises an error where a product underflows to 0, and naive Bayes does give scores such
as 5e-324. So no product here can underflow.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from elam_cvx.decisions.calibration import Logit
from elam_cvx.io.export.sql_query import Query, scalar

_TERMS_A_SUM = 200  # SQLite limits an expression's depth to 1,000
_BRANCHES = 16  # of one CASE in a search; SQL Server nests only ten of them
_TINY = math.ulp(0.0)
_STRETCH = 2.0**100  # any gap between doubles, times this, has a finite reciprocal

Branch = tuple[exp.Expr, exp.Expr]  # a condition, and the value where it holds


def number(value: float) -> exp.Expr:
    """Return a constant. It has an exponent, without which databases take it for a decimal."""
    digits = exp.Literal(this=_digits(abs(value)), is_string=False)
    return exp.Neg(this=digits) if value < 0 else digits


def double(x: exp.Expr) -> exp.Expr:
    """Return ``x`` cast to double precision."""
    return exp.Cast(this=x, to=exp.DataType.build("double"))


def case(
    branches: Sequence[Branch],
    otherwise: exp.Expr | None = None,
) -> exp.Expr:
    """Return the value of the first branch whose condition holds."""
    return exp.Case(
        ifs=[exp.If(this=when, true=then) for when, then in branches], default=otherwise
    )


def times(factor: float, x: exp.Expr) -> exp.Expr:
    """Return ``factor * x``, for an ``x`` that may be as small as a double can be."""
    if not 0 < abs(factor) < 1:
        return number(factor) * x
    underflows = exp.Abs(this=x) < number(_TINY / abs(factor))
    return case([(underflows, number(0))], number(factor) * x)


def total(terms: Sequence[exp.Expr]) -> exp.Expr:
    """Return the sum of the terms, added from the left."""
    if len(terms) > _TERMS_A_SUM:
        starts = range(0, len(terms), _TERMS_A_SUM)
        return total([total(terms[k : k + _TERMS_A_SUM]) for k in starts])
    added = reduce(lambda a, b: exp.Add(this=a, expression=b), terms or [number(0)])
    return exp.Paren(this=added)


def clipped(x: exp.Expr, low: float, high: float) -> exp.Expr:
    """Return ``x`` held between two ends. LEAST and GREATEST would turn NULL into an end."""
    return case([(x < number(low), number(low)), (x > number(high), number(high))], x)


def log_odds(x: exp.Expr, logit: Logit) -> exp.Expr:
    """Return what ``logit`` makes of ``x``."""
    p = clipped(x, 0.0, 1.0)
    return exp.Ln(this=p + number(logit.low)) - exp.Ln(this=number(1) - p + number(logit.high))


def interpolated(query: Query, x: exp.Expr, knots: np.ndarray, values: np.ndarray) -> exp.Expr:
    """Return straight lines between the knots, and constants beyond them."""
    first, last = number(knots[0]), number(knots[-1])
    branches: list[Branch] = [(x <= first, number(values[0])), (x >= last, number(values[-1]))]
    if len(knots) > 1:
        lines = _Lines.through(knots, values)
        inside = lines.look_up(query, x) if query.dialect == "postgres" else lines.search(x)
        branches.append((x < last, inside))
    return case(branches)


class _Lines(NamedTuple):
    """The lines ``start + (x - origin) * stretch * slope`` from each knot to the next.

    The origin is the knot and the stretch is 1, except among numbers as small as 1e-300.
    """

    knots: np.ndarray
    starts: np.ndarray
    origins: np.ndarray
    stretches: np.ndarray
    slopes: np.ndarray

    @classmethod
    def through(cls, knots: np.ndarray, values: np.ndarray) -> _Lines:
        with np.errstate(over="ignore", under="ignore"):
            rises, runs = np.diff(values), np.diff(knots)
            stretches = np.where(np.isfinite(rises / runs), 1.0, _STRETCH)
            slopes = rises / (runs * stretches)
            # An origin this far to the left keeps the product from underflowing.
            margins = _TINY / np.where(slopes > 0, slopes, np.inf)
        return cls(knots[:-1], values[:-1], knots[:-1] - margins, stretches, slopes)

    def search(self, x: exp.Expr) -> exp.Expr:
        """Return the line that ``x`` falls on, found by nested CASEs."""

        def among(first: int, stop: int) -> exp.Expr:
            if stop == first + 1:
                return self._line(x, first)
            ends = np.unique(np.linspace(first, stop, _BRANCHES + 1).astype(int)).tolist()
            branches = [(x < number(self.knots[b]), among(a, b)) for a, b in pairwise(ends[:-1])]
            return case(branches, among(ends[-2], stop))

        return among(0, len(self.knots))

    def look_up(self, query: Query, x: exp.Expr) -> exp.Expr:
        """Return the line that ``x`` falls on, found in PostgreSQL's arrays.

        On a large table PostgreSQL first compiles an expression to machine code, which takes
        minutes for thousands of branches. An array is one constant, however long it is.
        """
        bucket = exp.Anonymous(this="WIDTH_BUCKET", expressions=[x, _array(self.knots)])
        source, (place,) = query.one_row([bucket])
        start, origin, stretch, slope = (
            exp.Bracket(this=exp.Paren(this=_array(each)), expressions=[place], offset=1)
            for each in (self.starts, self.origins, self.stretches, self.slopes)
        )
        return scalar(start + (x - origin) * stretch * slope, source)

    def _line(self, x: exp.Expr, k: int) -> exp.Expr:
        if not self.slopes[k]:
            return number(self.starts[k])
        along: exp.Expr = x - number(self.origins[k])
        if self.stretches[k] != 1:
            along *= number(self.stretches[k])
        return exp.Add(this=number(self.starts[k]), expression=along * number(self.slopes[k]))


def _array(values: np.ndarray) -> exp.Expr:
    text = exp.Literal.string("{" + ",".join(map(repr, values.tolist())) + "}")
    return exp.Cast(this=text, to=exp.DataType.build("array<double>"))


def _digits(value: float) -> str:
    """Return 17 digits, less the zeros at the end. SQLite can misread the shortest spelling."""
    mantissa, exponent = f"{value:.16e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
