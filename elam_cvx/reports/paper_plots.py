"""The paper's Figures 1 to 4, drawn from our results, and our reductions beside its own."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from elam_cvx.reports.style import BLUE, GREEN, ORANGE, PURPLE, panels

TITLES = {
    "mammographic": "Mammographic Mass",
    "spambase": "Spambase",
    "monk": "MONK-3",
    "credit": "Credit Approval",
    "simulation-1": "Simulation 1",
    "simulation-2-nested": "Simulation 2, nested",
    "simulation-2-subsets": "Simulation 2, all subsets",
}


def plot_risks(results: pd.DataFrame) -> Figure:
    """Plot Figures 1 and 4: each method's test risks over the repeats, by data set."""
    groups = results.groupby("experiment", sort=False)
    figure, grid = panels(len(groups), columns=2, height=4.2)
    for axes, (name, table) in zip(grid, groups, strict=True):
        risks = {method: own["auc_risk"] for method, own in table.groupby("method", sort=False)}
        drawn = axes.boxplot(
            list(risks.values()),
            tick_labels=list(risks),
            patch_artist=True,
            showmeans=True,
            medianprops={"color": "black"},
            flierprops={"markersize": 3, "markeredgecolor": "0.5"},
            meanprops={"marker": "D", "markersize": 4, "mfc": ORANGE, "mec": ORANGE},
        )
        for box, method in zip(drawn["boxes"], risks, strict=True):
            box.set_facecolor("#9ecae8" if method == "ELAM" else "0.92")
        line = axes.axhline(risks["ELAM"].mean(), color=BLUE, linewidth=1, linestyle="--")
        axes.set(title=TITLES[name], ylabel="Test AUC risk")
        axes.tick_params(axis="x", labelrotation=90)
    handles = [drawn["means"][0], line]
    figure.legend(handles, ["Mean", "ELAM's mean"], loc="outside lower center", ncols=2)
    return figure


def plot_relative_risks(summary: pd.DataFrame) -> Figure:
    """Plot Figure 2: the two base models' mean risks over ELAM's, by sample size."""
    groups = summary.groupby("n")
    figure, grid = panels(len(groups), columns=2, height=3.1)
    for axes, (n, table) in zip(grid, groups, strict=True):
        axes.axhline(1, color=BLUE, label="ELAM")
        for method, colour, marker in [("Correct", GREEN, "o"), ("Incorrect", ORANGE, "s")]:
            _curve(axes, table[table["method"] == method], "ratio", method, colour, marker)
        axes.set(title=f"n = {n}", xlabel="c", ylabel="Mean AUC risk over ELAM's")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def plot_shares(summary: pd.DataFrame, comparison: pd.DataFrame) -> Figure:
    """Plot Figure 3: ELAM's mean share of weight on the correct model."""
    figure, (axes,) = panels(1, height=3.2)
    groups = summary[summary["method"] == "ELAM"].groupby("n")
    for (n, table), colour, marker in zip(
        groups, [PURPLE, ORANGE, GREEN, BLUE], "vs^o", strict=False
    ):
        _curve(axes, table, "full_share", f"n = {n}", colour, marker)
    for row in comparison.itertuples():
        axes.plot(row.c, row.paper, "kx", markersize=9, label=f"Paper, n = {row.n}")
    axes.set(xlabel="c", ylabel="Share of weight on the correct model", ylim=(0, 1))
    figure.legend(loc="outside right center")
    return figure


def plot_reductions(comparison: pd.DataFrame) -> Figure:
    """Plot our reductions of risk, with two standard errors, beside the paper's."""
    groups = comparison.groupby("experiment", sort=False)
    figure, grid = panels(len(groups), columns=2, height=3.4)
    for axes, (name, table) in zip(grid, groups, strict=True):
        place = np.arange(len(table))
        axes.axvline(0, color="0.4", linewidth=0.8)
        errors = 2 * table["se"].fillna(0)
        axes.errorbar(
            table["ours"],
            place,
            xerr=errors,
            fmt="o",
            color=BLUE,
            markersize=4,
            label="Ours, ± 2 standard errors",
        )
        axes.plot(table["paper"], place, "x", color=ORANGE, label="Paper")
        axes.set_yticks(place, table["method"])
        axes.invert_yaxis()
        axes.set(title=TITLES[name], xlabel="Reduction of mean AUC risk by ELAM, %")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _curve(
    axes: Axes, table: pd.DataFrame, column: str, label: str, colour: str, marker: str
) -> None:
    mean, margin = table[column], 2 * table[f"{column}_se"].fillna(0)
    axes.plot(table["c"], mean, color=colour, marker=marker, markersize=4, label=label)
    axes.fill_between(table["c"], mean - margin, mean + margin, color=colour, alpha=0.15, lw=0)
