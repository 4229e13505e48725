"""Plots of the table that `compare_solvers` returns."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from elam_cvx.reports.page import plain_text
from elam_cvx.reports.style import (
    COLOURS,
    MAX_PANELS,
    legend_below,
    line_style,
    panels,
    sparse_labels,
)
from elam_cvx.studies.solver_study.summary import summarize_solvers, with_methods, work_ratios
from elam_cvx.validation.settings import as_choice

_RATIOS = {"seconds": "Time, over the fastest", "passes": "Passes, over the fewest"}
_PHASES = {
    "setup_seconds": ("Checking and sampling", "0.75"),
    "modelling_seconds": ("CVXPY modelling", COLOURS[4]),
    "solver_seconds": ("Solver", COLOURS[0]),
}
SHORTEST_SECONDS = 1e-5


def plot_profiles(table: pd.DataFrame, *, x: str = "seconds") -> Figure:
    """Plot the performance profiles (Dolan and Moré, 2002) of a solver study.

    A method's profile is the share of its runs that reach a gap within some multiple of the least
    work on that instance. There is a panel for each of up to three gaps.

    Parameters
    ----------
    table : DataFrame
        The result of `compare_solvers`. With ``iterates=True`` it has whole traces to draw.
    x : {"seconds", "passes"}
        The work that is compared. A profile by passes leaves out the methods that report none, such
        as conic solvers.

    Returns
    -------
    matplotlib.figure.Figure
        The plot.

    Examples
    --------
    This table judges a trace from another program. To run solvers, list them in place of ``[]``.

    >>> import pandas as pd
    >>> from elam_cvx.reports import plot_profiles
    >>> from elam_cvx.studies.solver_study import compare_solvers, make_instance
    >>> trace = pd.DataFrame({"solver": "mine", "seed": 0, "seconds": [0.1, 0.2], "w1": [1, 4]})
    >>> table = compare_solvers(make_instance(40, 1), [], traces=trace, iterates=True)
    >>> plot_profiles(table).savefig("profiles.pdf")
    """
    as_choice(x, "x", list(_RATIOS))
    tol = table["tol"].max()
    counted = set(work_ratios(table, tol, x)["method"])
    if not counted:
        raise ValueError("No solver in this table reports its passes. Use x='seconds'.")
    styles = {method: style for method, style in method_styles(table).items() if method in counted}
    levels = [level for level in (1e-2, 1e-4) if level > 10 * tol] + [tol]
    figure, axes = panels(len(levels), sharey=True)
    for ax, level in zip(axes, levels, strict=True):
        runs = work_ratios(table, level, x)
        reached = runs[np.isfinite(runs["ratio"])].sort_values("ratio")
        end = max(10.0, 2 * reached["ratio"].to_numpy().max(initial=1.0))
        for position, (method, style) in enumerate(styles.items()):
            own = reached[reached["method"] == method]
            shares = np.cumsum([0.0, *own["weight"], 0.0])
            # Curves often coincide at 0 and at 1, so each gets its marker at a different place.
            place = end ** ((position + 1) / (len(styles) + 1))
            ax.step([1, *own["ratio"], end], shares, where="post", **_changed(style, marker=""))
            ax.plot(place, own["weight"][own["ratio"] <= place].sum(), **style)
        ax.set(xscale="log", xlim=(0.9, end), ylim=(-0.04, 1.04), xlabel=_RATIOS[x])
        ax.set_title(f"To a gap of {level:.0e}", fontsize=10)
        ax.yaxis.set_major_formatter(PercentFormatter(1.0))
        sparse_labels(ax)
    axes[0].set_ylabel("Share of runs")
    legend_below(figure, method_handles(styles))
    return figure


def plot_time_split(table: pd.DataFrame) -> Figure | None:
    """Plot the modelling time apart from the solver's, or return None if no run was timed."""
    summary = summarize_solvers(table).query("status != 'imported'")
    instances = list(summary.groupby("instance", sort=False))[:MAX_PANELS]
    if summary["solver_seconds"].isna().all():
        return None
    methods = list(summary["method"].unique())
    figure, axes = panels(len(instances), height=0.9 + 0.25 * len(methods), sharey=True)
    for ax, (name, runs) in zip(axes, instances, strict=True):
        places = [methods.index(method) for method in runs["method"]]
        total, left = runs[list(_PHASES)].sum(axis=1), np.zeros(len(runs))
        for column, (_, colour) in _PHASES.items():
            share = (runs[column] / total).fillna(0.0).to_numpy()
            ax.barh(places, share, left=left, color=colour, height=0.7)
            left = left + share
        for place, seconds, status in zip(places, runs["seconds"], runs["status"], strict=True):
            x, text = (0.02, status) if np.isnan(seconds) else (1.02, f"{seconds:.3g} s")
            ax.text(x, place, text, va="center", fontsize=8.5)
        ax.set_yticks(range(len(methods)), [plain_text(method, 36) for method in methods])
        ax.set(xlim=(0, 1.3), ylim=(len(methods) - 0.5, -0.5), xticks=[0, 0.5, 1])
        ax.xaxis.set_major_formatter(PercentFormatter(1.0))
        ax.set_title(plain_text(name, 40), fontsize=10)
        ax.grid(False)
    legend_below(figure, [Patch(color=colour, label=label) for label, colour in _PHASES.values()])
    return figure


def method_styles(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    methods = with_methods(table)["method"].unique()
    return {method: line_style(k) for k, method in enumerate(methods)}


def _changed(style: dict[str, Any], **changes: str) -> dict[str, Any]:
    return style | changes


def method_handles(styles: dict[str, dict[str, Any]]) -> list[Line2D]:
    return [Line2D([], [], label=plain_text(name, 40), **style) for name, style in styles.items()]
