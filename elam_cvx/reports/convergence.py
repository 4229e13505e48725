"""How each method of a solver study approaches the optimum."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from elam_cvx.reports.page import plain_text
from elam_cvx.reports.solver_plots import SHORTEST_SECONDS, method_handles, method_styles
from elam_cvx.reports.style import MAX_PANELS, legend_below, panels, sparse_labels
from elam_cvx.studies.solver_study.summary import with_methods
from elam_cvx.validation.settings import as_choice

_WORK = {
    "seconds": "Seconds",
    "passes": "Passes over the rows",
    "iteration": "Iterations",
    "pairs_drawn": "Pairs drawn",
}
_MEASURES = {
    "gap": "Gap to the optimum",
    "sample_gap": "Gap on the sample",
    "test_auc": "Test AUC",
}
_MARKS = 5  # on a whole axis
_HIGHEST = 1e3  # times the greatest first gap: a diverging run must not flatten the others
_MARGIN, _LEAST_MARGIN = 0.05, 0.25  # around the gaps: a share of their decades, and in decades

Curve = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def plot_convergence(table: pd.DataFrame, *, x: str = "seconds", y: str = "gap") -> Figure:
    """Plot how each method of a solver study approaches the optimum.

    Each instance has a panel. A line is a method's median over the seeds, in a band from the best
    seed to the worst. A gap below a thousandth of ``tol`` is drawn at that level. Weights that
    are not feasible are left out. Under ``max_models`` a line keeps its level between iterates.

    Parameters
    ----------
    table : DataFrame
        The result of `compare_solvers`. With ``iterates=True`` it has whole traces to draw.
    x : {"seconds", "passes", "iteration", "pairs_drawn"}
        The measure of work.
    y : {"gap", "sample_gap", "test_auc"}
        The measure of progress.

    Returns
    -------
    matplotlib.figure.Figure
        The plot. Methods differ in dashes and markers as well as colour, so it prints in grey.

    Examples
    --------
    This table judges a trace from another program. To run solvers, list them in place of ``[]``.

    >>> import pandas as pd
    >>> from elam_cvx.reports import plot_convergence
    >>> from elam_cvx.studies.solver_study import compare_solvers, make_instance
    >>> trace = pd.DataFrame({"solver": "mine", "seed": 0, "seconds": [0.1, 0.2], "w1": [1, 4]})
    >>> table = compare_solvers(make_instance(40, 1), [], traces=trace, iterates=True)
    >>> plot_convergence(table).savefig("convergence.pdf")
    """
    as_choice(x, "x", list(_WORK))
    as_choice(y, "y", list(_MEASURES))
    rows, styles = with_methods(table), method_styles(table)
    instances = list(rows.groupby("instance", sort=False))[:MAX_PANELS]
    figure, axes = panels(len(instances), height=3.6 if len(instances) == 1 else 3.2)
    drawn = set()
    for ax, (name, instance) in zip(axes, instances, strict=True):
        ax.set(xscale="log", xlabel=_WORK[x], ylabel=_MEASURES[y])
        ax.set_title(plain_text(name, 40), fontsize=10)
        drawn |= _draw_instance(ax, instance, x, y, styles)
        sparse_labels(ax)
    handles = method_handles({method: s for method, s in styles.items() if method in drawn})
    handles += [line for ax in axes for line in ax.lines if line.get_label() == "tol"][:1]
    if handles:
        legend_below(figure, handles)
    return figure


def _draw_instance(
    ax: Axes, instance: pd.DataFrame, x: str, y: str, styles: dict[str, dict[str, Any]]
) -> set[str]:
    tol, work = instance["tol"].iloc[0], instance[x].astype(float)
    rows = instance.assign(work=work.clip(lower=SHORTEST_SECONDS) if x == "seconds" else work)
    if y == "test_auc":  # less is better below, and so a diverged run counts as the worst
        rows["measure"] = (-rows[y]).mask(np.isinf(rows["gap"]), np.inf)
    else:
        rows["measure"] = rows[y].clip(lower=tol / 1000)
        ax.set_yscale("log")
    rows = rows[(rows["work"] > 0) & rows["measure"].notna()]
    held = bool(instance["max_models"].notna().any())  # a search gains nothing between its finds
    methods = rows.groupby("method", sort=False)
    curves = {method: _over_seeds(runs, held) for method, runs in methods}
    curves = {method: curve for method, curve in curves.items() if np.isfinite(curve[2]).any()}
    if not curves:
        ax.set_xlim(0.1, 10)
        ax.text(0.5, 0.6, "Nothing to draw", ha="center", transform=ax.transAxes)
        return set()
    if y != "test_auc":
        _frame_gaps(ax, list(curves.values()), tol)
    sign, ends = -1 if y == "test_auc" else 1, np.log([rows["work"].min(), rows["work"].max()])
    for position, (method, (grid, *levels)) in enumerate(curves.items()):
        best, median, worst = (sign * np.where(np.isfinite(v), v, np.nan) for v in levels)
        style: dict[str, Any] = {**styles[method], "drawstyle": "steps-post" if held else "default"}
        band: dict[str, Any] = {
            "color": style["color"],
            "alpha": 0.18,
            "step": "post" if held else None,
        }
        ax.fill_between(grid, best, worst, linewidth=0, **band)
        # Each method has its marks at other places, so that lines which coincide all show.
        steps = (np.arange(_MARKS) + (position + 0.5) / len(curves)) / _MARKS
        places = np.exp(ends[0] + steps * (ends[1] - ends[0]))
        marks = grid.searchsorted(places[(places >= grid[0]) & (places <= grid[-1])])
        last = np.flatnonzero(np.isfinite(median))[-1]
        ax.plot(grid, median, markevery=sorted({*marks.tolist(), int(last)}), **style)
    if y == "test_auc":  # the first iterates are far below what the plot is about
        lasts = [-median[np.isfinite(median)][-1] for _, _, median, _ in curves.values()]
        span = max(3 * np.ptp(lasts), 0.02)
        ax.set_ylim(max(ax.get_ylim()[0], max(lasts) - span), max(lasts) + span / 8)
    return set(curves)


def _frame_gaps(ax: Axes, curves: list[Curve], tol: float) -> None:
    """Set the limits of the gaps' axis, which has a height even if they are all equal."""
    gaps = np.concatenate([level[np.isfinite(level)] for _, *levels in curves for level in levels])
    firsts = [median[np.isfinite(median)][0] for _, _, median, _ in curves]
    if near_tol := gaps.min() < _HIGHEST * tol:
        gaps = np.append(gaps, tol)
    low, high = np.log10([gaps.min(), min(gaps.max(), _HIGHEST * max(*firsts, tol))])
    margin = max(_MARGIN * (high - low), _LEAST_MARGIN)
    ax.set_ylim(10 ** (low - margin), 10 ** (high + margin))
    if near_tol:
        ax.axhline(tol, color="0.4", linewidth=0.8, label="tol")


def _over_seeds(runs: pd.DataFrame, held: bool) -> Curve:
    """Return amounts of work, with the least, median and greatest measure over the seeds.

    A run counts from its first iterate, and keeps its last value once it has ended. With
    ``held``, it also keeps each value until its next iterate.
    """
    grid = np.unique(runs["work"])
    curves = []
    for _, run in runs.sort_values("work", kind="stable").groupby("seed"):
        run = run.drop_duplicates("work", keep="last")
        values = run["measure"].to_numpy()
        if held:
            curves.append(np.append(np.inf, values)[run["work"].searchsorted(grid, "right")])
            continue
        logarithmic = (values > 0).all()
        with np.errstate(invalid="ignore"):  # between iterates, straight on the plot's axes
            known = np.log(values) if logarithmic else values
            curve = np.interp(np.log(grid), np.log(run["work"]), known, left=np.inf)
        curves.append(np.where(np.isnan(curve), np.inf, np.exp(curve) if logarithmic else curve))
    return grid, np.min(curves, axis=0), np.median(curves, axis=0), np.max(curves, axis=0)
