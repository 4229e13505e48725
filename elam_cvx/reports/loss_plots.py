"""Plots of the table that `compare_losses` returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from elam_cvx.reports.page import plain_text
from elam_cvx.reports.style import (
    MAX_PANELS,
    legend_below,
    line_style,
    panels,
    sparse_labels,
)
from elam_cvx.studies.loss_study.summary import (
    rank_losses,
    summarize_losses,
    varied,
    weights_by_fit,
)
from elam_cvx.validation.settings import as_choice

TITLES = {
    "C": "C",
    "folds": "Folds",
    "scale": "Scale",
    "n_pairs": "Sampled pairs",
    "positive_rate": "Share of positives in training",
}
_UNSET = {"folds": "", "n_pairs": "all", "positive_rate": "as given"}
_MAX_MODELS = 12
_HEAT: dict[str, Any] = {"cmap": "RdBu", "vmin": -1.0, "vmax": 1.0}  # red is below 0


def level_text(factor: str, value: Any) -> str:
    if pd.isna(value):
        return _UNSET[factor]
    if isinstance(value, str):
        return value
    return f"{int(value):,}" if factor == "n_pairs" else f"{value:g}"


def first_setting(table: pd.DataFrame, but: str = "") -> pd.DataFrame:
    """Return the rows where each factor except ``but`` has its data set's first value."""
    others = [factor for factor in TITLES if factor != but]
    setting = table.groupby(["dataset", *others], sort=False, dropna=False).ngroup()
    return table[setting == setting.groupby(table["dataset"]).transform("first")]


def plot_losses(table: pd.DataFrame, value: str = "difference") -> Figure:
    """Plot each loss's mean held-out result with its 95% interval, in a panel for each data set.

    If the study crossed several settings, the plot shows the first.

    Parameters
    ----------
    table : DataFrame
        The result of `compare_losses`.
    value : {"difference", "auc", "partial_auc"}
        The result to draw. ``"difference"`` is the held-out AUC minus that of the first loss.

    Returns
    -------
    matplotlib.figure.Figure
        The plot.

    Examples
    --------
    >>> from elam_cvx.reports import plot_losses
    >>> from elam_cvx.studies.loss_study import Dataset, compare_losses
    >>> from elam_cvx.studies.solver_study import make_instance
    >>> instance = make_instance(n_rows=200, n_models=3)
    >>> data = Dataset(instance.scores, instance.y)
    >>> table = compare_losses(data, ["logistic", "squared"], cv=2, n_jobs=1)
    >>> plot_losses(table).savefig("losses.pdf")
    """
    as_choice(value, "value", ("difference", "auc", "partial_auc"))
    styles = _styles(table)
    datasets = _datasets(summarize_losses(first_setting(table)))
    figure, axes = panels(len(datasets), height=1.0 + 0.3 * len(styles), sharey=True)
    for ax, (name, rows) in zip(axes, datasets, strict=True):
        for place, (_, row) in enumerate(rows.iterrows()):
            style = styles[row["loss"]]
            ends = [row[f"{value}_low"], row[f"{value}_high"]]
            ax.plot(ends, [place, place], color=style["color"])
            ax.plot(row[value], place, **style)
            if row["failed"]:
                note = f"{row['failed']} failed"
                ax.text(0.01, place, note, va="bottom", transform=ax.get_yaxis_transform())
        if value == "difference":
            ax.axvline(0, color="0.4", linewidth=0.8)
        first = plain_text(next(iter(styles)), 24)
        titles = {"difference": f"AUC minus that of {first}", "auc": "AUC"}
        ax.set_xlabel("Held-out " + titles.get(value, "partial AUC, standardised"))
        ax.set_title(plain_text(name, 40), fontsize=10)
        ax.locator_params(axis="x", nbins=4)
        ax.ticklabel_format(axis="x", style="plain", useOffset=False)
        _name_rows(ax, list(styles))
    return figure


def plot_factor(table: pd.DataFrame, factor: str) -> Figure:
    """Plot each loss's change in held-out AUC from the factor's first value."""
    styles = _styles(table)
    summary = summarize_losses(first_setting(table, but=factor), by=factor)
    datasets = _datasets(summary.dropna(subset="folds") if factor == "folds" else summary)
    figure, axes = panels(len(datasets), height=3.2)
    for ax, (name, rows) in zip(axes, datasets, strict=True):
        levels = rows[factor].drop_duplicates()
        first = level_text(factor, levels.iloc[0])
        ordered = levels if factor == "scale" else levels.sort_values()
        texts = [level_text(factor, level) for level in ordered]
        for position, (loss, style) in enumerate(styles.items()):
            own = rows[rows["loss"] == loss]
            places = np.array([texts.index(level_text(factor, level)) for level in own[factor]])
            places = places + 0.6 * ((position + 0.5) / len(styles) - 0.5)
            ends = own["difference_low"], own["difference_high"]
            ax.vlines(places, *ends, color=style["color"], linewidth=1.1)
            ax.plot(places, own["difference"], linestyle="", **style)
        ax.axhline(0, color="0.4", linewidth=0.8)
        ax.set_xticks(range(len(texts)), texts, rotation=30 if len(texts) > 5 else 0)
        ax.set(xlabel=TITLES[factor], ylabel=f"AUC minus that at “{first}”")
        ax.set_xlim(-0.5, len(texts) - 0.5)
        ax.set_title(plain_text(name, 40), fontsize=10)
        ax.grid(False, axis="x")
    handles = [Line2D([], [], label=plain_text(loss, 40), **s) for loss, s in styles.items()]
    legend_below(figure, handles)
    return figure


def plot_ranks(table: pd.DataFrame) -> Figure:
    """Plot the mean ranks, with their range over the data sets."""
    ranks, styles = rank_losses(table), _styles(table)
    figure, (ax,) = panels(1, height=0.4 + 0.3 * len(ranks))
    for place, row in enumerate(ranks.itertuples()):
        ax.plot([row.best_rank, row.worst_rank], [place, place], color=styles[row.loss]["color"])
        ax.plot(row.mean_rank, place, **styles[row.loss])
    over = "data sets and settings" if varied(table) else "data sets"
    ax.set(xlabel=f"Mean rank over {over} (1 is best)", xticks=range(1, len(ranks) + 1))
    _name_rows(ax, list(ranks["loss"]))
    return figure


def plot_model_shares(table: pd.DataFrame) -> Figure | None:
    """Plot each loss's signed mean shares of the largest weights, if any fit succeeded."""
    datasets = _datasets(weights_by_fit(first_setting(table)))
    if not datasets:
        return None
    count = min(_MAX_MODELS, max(rows["model"].nunique() for _, rows in datasets))
    figure, axes = panels(len(datasets), columns=2, height=1.2 + 0.26 * count)
    for ax, (name, rows) in zip(axes, datasets, strict=True):
        shares = rows.pivot_table("share", "model", "loss", sort=False)
        # By the greatest size under any loss, so that no loss's chief model is left out.
        sizes = rows.assign(share=rows["share"].abs()).groupby(["model", "loss"], sort=False)
        largest = sizes["share"].mean().groupby("model", sort=False).max().nlargest(_MAX_MODELS)
        title = plain_text(name, 40)
        if len(largest) < len(shares):
            title += f": the largest {len(largest)} of {len(shares):,} weights"
        shares = shares.loc[largest.index]
        ax.pcolormesh(*(np.arange(n + 1) - 0.5 for n in shares.shape[::-1]), shares, **_HEAT)
        for (row, column), share in np.ndenumerate(shares.to_numpy()):
            text, colour = _share_text(share), "white" if abs(share) > 0.6 else "black"
            ax.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
        losses = [plain_text(loss, 24) for loss in shares.columns]
        ax.set_xticks(range(len(losses)), losses, rotation=25, ha="right")
        ax.set_title(title, fontsize=10)
        ax.grid(False)
        _name_rows(ax, list(shares.index))
    return figure


def _share_text(share: float) -> str:
    """Return a share as text. A weight of 0 is blank, and a small one keeps its sign."""
    if not abs(share) > 0:
        return ""
    size = f"{abs(share):.0%}" if abs(share) >= 0.01 else f"{abs(share):.1%}"
    return f"\N{MINUS SIGN}{size}" if share < 0 else size


def plot_seconds(table: pd.DataFrame) -> Figure | None:
    """Plot the time of each fit at the first setting, or return None if no fit succeeded."""
    styles, datasets = _styles(table), _datasets(first_setting(table).dropna(subset="seconds"))
    if not datasets:
        return None
    figure, axes = panels(len(datasets), height=1.0 + 0.3 * len(styles), sharex=True, sharey=True)
    for ax, (name, rows) in zip(axes, datasets, strict=True):
        for place, (loss, style) in enumerate(styles.items()):
            seconds = rows.loc[rows["loss"] == loss, "seconds"]
            ax.plot(seconds, [place] * len(seconds), linestyle="", alpha=0.5, **style)
        ax.set(xscale="log", xlabel="Seconds for one fit")
        ax.tick_params(labelbottom=True)
        ax.set_title(plain_text(name, 40), fontsize=10)
        _name_rows(ax, list(styles))
    sparse_labels(axes[0])
    return figure


def _datasets(frame: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return list(frame.groupby("dataset", sort=False))[:MAX_PANELS]


def _name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), [plain_text(name, 30) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)


def _styles(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    return {
        loss: {key: line_style(k)[key] for key in ("color", "marker", "markersize")}
        for k, loss in enumerate(table["loss"].unique())
    }
