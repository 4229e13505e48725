"""Users' text and our numbers, as they are shown on a terminal, in a summary or on a page."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from numbers import Integral, Real
from typing import Any

# Controls, line and direction marks, and code points that XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: object) -> str:
    """Spell out the characters by which a user's text could drive a terminal or break a page."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], str(text))


def cell(value: Any) -> str:
    """Format a cell: a float gets four decimals or an exponent, and None or NaN is blank."""
    if not _is_number(value) or isinstance(value, Integral):
        return "" if value is None else printable(value)
    return number(value, ".4f" if value == 0 or 1e-4 <= abs(value) < 1e7 else ".1e")


def number(value: float, style: str) -> str:
    return "" if math.isnan(value) else format(value, style)


def intervals(table: Any, column: str, style: str) -> list[str]:
    """Format a frame's ``<column>_low`` and ``<column>_high`` as an interval for each row."""
    ends = zip(table[f"{column}_low"], table[f"{column}_high"], strict=True)
    return ["" if math.isnan(low) else f"{low:{style}} to {high:{style}}" for low, high in ends]


def outward(bound: float, digits: int, up: bool) -> float:
    """Round a bound outward, so that what is printed is still proven."""
    context = Context(digits, ROUND_CEILING if up else ROUND_FLOOR)
    return float(context.create_decimal(repr(float(bound))))


def gap_text(gap: float) -> str:
    return f"{outward(gap, 3, up=True):.2e}"


def table_lines(
    header: Sequence[str], rows: Iterable[Sequence[Any]], right: Sequence[bool] | None = None
) -> list[str]:
    """Return the lines of a table, by default with text to the left and numbers to the right."""
    body = [list(row) for row in rows]
    right = right or [any(_is_number(row[k]) for row in body) for k in range(len(header))]
    cells = [[cell(value) for value in row] for row in [header, *body]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    styles = [f"{'>' if flush else '<'}{width}" for flush, width in zip(right, widths, strict=True)]
    return ["  ".join(map(format, row, styles)).rstrip() for row in cells]


def html_table(header: Sequence[str], rows: Iterable[Sequence[Any]], caption: str = "") -> str:
    """Return an HTML table for a notebook. Text stays text, also for MathJax."""

    def line(cells: Iterable[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{_escaped(each)}</{tag}>" for each in cells) + "</tr>"

    top = f"<caption>{_escaped(caption)}</caption>" if caption else ""
    top += line(header, "th") if header else ""
    body = "".join(line(row, "td") for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{top}{body}</table>'


def html_paragraphs(texts: Iterable[str]) -> str:
    return "".join(f'<p class="tex2jax_ignore mathjax_ignore">{_escaped(t)}</p>' for t in texts)


def _escaped(text: Any) -> str:
    return html.escape(printable(text))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def shown(text: str) -> str:
    """Return a user's text as it is quoted in a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Iterable[str], most: int = 8) -> str:
    items = list(texts)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(shown, items[:most])) + more
