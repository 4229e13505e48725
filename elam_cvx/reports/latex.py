"""A table for a paper."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from elam_cvx.files.atomic import atomic_path
from elam_cvx.text import printable
from elam_cvx.validation.settings import as_choice

# LaTeX prints these as other signs, or takes them for options. pandas' own escaping leaves them.
_MORE = {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_SPELLED = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_ESCAPES = str.maketrans({sign: "\\" + sign for sign in "&%$#_{}"} | _SPELLED | _MORE)
_MOST_DECIMALS, _MOST_DIGITS = 4, 7  # beyond either, a column takes powers of ten


class _Column(NamedTuple):
    heading: str
    style: str = ""  # for format(); by default it is chosen from the numbers
    best: str = ""  # "min" or "max"
    # A "cost" counts only in runs that reached the optimum, and their "gap"s count as equal.
    kind: str = ""


# The columns of the studies' summaries.
_KNOWN = {
    "instance": _Column("Instance"),
    "dataset": _Column("Data set"),
    "method": _Column("Method"),
    "solver": _Column("Solver"),
    "loss": _Column("Loss"),
    "setting": _Column("Setting"),
    "status": _Column("Status"),
    "reason": _Column("Reason"),
    "runs": _Column("Runs"),
    "solved": _Column("Solved"),
    "folds": _Column("Folds"),
    "scale": _Column("Scale"),
    "splits": _Column("Splits"),
    "failed": _Column("Failed"),
    "n_rows": _Column("Rows"),
    "n_models": _Column("Models"),
    "n_pairs": _Column("Pairs"),
    "positive_rate": _Column("Positives"),
    "gap": _Column("Gap", ".1e", "min", "gap"),
    "sample_gap": _Column("Sample gap", ".1e"),
    "passes": _Column("Passes", "", "min", "cost"),
    "seconds": _Column("Time (s)", "", "min", "cost"),
    "setup_seconds": _Column("Setup (s)"),
    "modelling_seconds": _Column("Modelling (s)"),
    "solver_seconds": _Column("Solving (s)"),
    "extra_mb": _Column("Memory (MB)", ",.1f", "min", "cost"),
    "auc": _Column("AUC", ".4f", "max"),
    "test_auc": _Column("Test AUC", ".4f", "max"),
    "train_auc": _Column("Training AUC", ".4f"),
    "partial_auc": _Column("Partial AUC", ".4f", "max"),
    "difference": _Column("Difference", "+.4f"),
    "C_binds": _Column("C binds", ".0%"),
    "n_used": _Column("Models", ",.1f"),
    "mean_rank": _Column("Mean rank", ".1f", "min"),
    "best_rank": _Column("Best rank", ".1f"),
    "worst_rank": _Column("Worst rank", ".1f"),
    "datasets": _Column("Data sets"),
}
_BLOCKS = ("instance", "dataset")


def latex_table(
    frame: pd.DataFrame,
    *,
    headings: Mapping[str, str] | None = None,
    best: Mapping[str, str] | None = None,
    within: list[str] | None = None,
) -> str:
    r"""Return a table as a LaTeX ``tabular`` for the package booktabs.

    The index is left out, text is escaped, and each column has one number format. The studies'
    columns get readable headings, their best entries are bold, and the ends of an interval share a
    cell. If the table has ``solved`` or ``status``, only runs that reached the optimum can have the
    best time, passes or memory, and their gaps count as equal.

    Parameters
    ----------
    frame : DataFrame
        The table, such as some columns of `summarize_solvers` or `summarize_losses`.
    headings : dict, optional
        Your own headings, by column.
    best : dict, optional
        The columns with a bold entry, each with ``"min"`` or ``"max"``. ``{}`` makes nothing bold.
    within : list of str, optional
        The columns that split the rows into blocks, each with its own best entries. By default they
        are ``instance`` and ``dataset``.

    Returns
    -------
    str
        The LaTeX source.

    Examples
    --------
    >>> import pandas as pd
    >>> from elam_cvx.reports import latex_table
    >>> frame = pd.DataFrame({"method": ["ours", "theirs"], "err": [0.125, 0.25]})
    >>> print(latex_table(frame, headings={"err": "Error"}, best={"err": "min"}), end="")
    \begin{tabular}{lr}
    \toprule
    Method & Error \\
    \midrule
    ours & {\boldmath$0.125$} \\
    theirs & $0.250$ \\
    \bottomrule
    \end{tabular}
    """
    frame, headings = frame.reset_index(drop=True), headings or {}
    keys = [name for name in _BLOCKS if name in frame] if within is None else list(within)
    for argument, names in (("headings", headings), ("best", best or {}), ("within", keys)):
        if unknown := [name for name in names if name not in frame]:
            raise ValueError(f"{argument} names {unknown[0]!r}; the columns are {list(frame)}.")
    blocks = pd.Series(0, frame.index)
    if keys:
        blocks = frame.groupby(keys, sort=False, dropna=False).ngroup()
    begins = blocks != blocks.shift()

    columns, aligned = [], ""
    for name, values in frame.items():
        column, (stem, _, end) = _describe(name), str(name).rpartition("_")
        is_numeric = values.dtype.kind in "iuf"
        ends = {f"{stem}_low", f"{stem}_high"}
        if stem in _KNOWN and name in ends and ends <= set(frame):
            if end == "high":
                continue
            column, cells = _Column("95% interval"), _intervals(frame, stem)
        elif is_numeric:
            if best is not None:
                aim = as_choice(best[name], "best", ("min", "max")) if name in best else ""
                column = column._replace(best=aim)
            cells = _numbers(values.astype(float), column, blocks, _reached_optimum(frame))
        else:
            cells = [_cell(value) for value in values]
        if name in keys:
            cells = [cell if first else "" for cell, first in zip(cells, begins, strict=True)]
        columns.append([_cell(headings.get(name, column.heading)), *cells])
        aligned += "r" if is_numeric else "l"

    head, *rows = (" & ".join(row) + r" \\" for row in zip(*columns, strict=True))
    lines = [rf"\begin{{tabular}}{{{aligned}}}", r"\toprule", head]
    for row, first in zip(rows, begins, strict=True):
        lines += [r"\midrule", row] if first else [row]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def write_latex(frame: pd.DataFrame, path: Path, **options: Any) -> Path:
    with atomic_path(path) as temporary:
        temporary.write_text(latex_table(frame, **options), encoding="utf-8")
    return path


def _describe(name: Any) -> _Column:
    return _KNOWN.get(name, _Column(str(name)))


def _reached_optimum(frame: pd.DataFrame) -> pd.Series | None:
    if "solved" in frame:
        return frame["solved"] == frame.get("runs", 1)
    return frame["status"] == "optimal" if "status" in frame else None


def _numbers(
    values: pd.Series, column: _Column, blocks: pd.Series, solved: pd.Series | None
) -> list[str]:
    """Return a column's cells. Entries that print alike are equally good."""
    write = _writer(values, column.style)
    cells = values.map(write)
    if not column.best:
        return list(cells)
    merits = values.groupby(cells).transform("first").where(np.isfinite(values))
    if solved is not None and column.kind == "cost":
        merits = merits.where(solved)
    if solved is not None and column.kind == "gap":
        merits = merits.mask(solved, 0.0)
    wins = merits == merits.groupby(blocks).transform(column.best)
    has_loser = (values.notna() & ~wins).groupby(blocks).transform("any")
    return list(cells.mask(wins & has_loser, r"{\boldmath" + cells.astype(str) + "}"))


def _intervals(frame: pd.DataFrame, stem: str) -> list[str]:
    low, high = frame[f"{stem}_low"].astype(float), frame[f"{stem}_high"].astype(float)
    write = _writer(pd.concat([low, high]), _describe(stem).style)
    return [f"({write(a)}, {write(b)})" if a < b else "--" for a, b in zip(low, high, strict=True)]


def _writer(values: pd.Series, style: str) -> Callable[[float], str]:
    """Return the function that writes all of these numbers in one format."""
    style = style or _common_style(values.to_numpy())

    def write(value: float) -> str:
        if math.isnan(value):
            return "--"
        text = "0" if value == 0 and style.endswith("e") else format(value, style)
        text = re.sub(r"^[+-](?=[0.]+$)", "", text)  # 0 has no sign
        text = re.sub(r"e([+-]\d+)", lambda power: rf" \times 10^{{{int(power[1])}}}", text)
        return "$" + text.replace("inf", r"\infty").replace(",", "{,}").replace("%", r"\%") + "$"

    return write


def _common_style(values: np.ndarray) -> str:
    """Return a format that gives the smallest number two digits, and the largest three."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if (sizes % 1 == 0).all() and sizes.max(initial=0) < 2**53:
        return ",.0f"
    least, greatest = np.floor(np.log10([sizes.min(), sizes.max()])).astype(int)
    if 1 - least > _MOST_DECIMALS + 1 or greatest >= _MOST_DIGITS:
        return ".1e"
    return f",.{min(max(1 - least, 2 - greatest, 0), _MOST_DECIMALS)}f"


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "--"
    if isinstance(value, Real) and not isinstance(value, bool):  # in a column of mixed types
        return _writer(pd.Series([float(value)]), "")(float(value))
    return printable(value).translate(_ESCAPES)
