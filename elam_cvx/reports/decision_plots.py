"""Plots for whoever must choose a threshold, or the models to keep."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from elam_cvx.decisions.operating_points import Curve
from elam_cvx.reports.style import BLUE, GREY, ORANGE, one_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 500
_LEAST_SPAN = 0.01  # of an axis of AUC, so that noise looks small


def plot_precision(curve: Curve, in_use: tuple[float, float] | None, title: str) -> Figure:
    """Plot precision against recall. ``in_use`` has both at the blend's threshold."""
    ones, zeros = (side[1:] for side in curve.flagged())
    recall, precision, rate = ones / ones[-1], ones / (ones + zeros), ones[-1] / (ones + zeros)[-1]
    kept = np.unique(np.append(recall.searchsorted(np.linspace(0, 1, _POINTS)[1:]), len(ones) - 1))
    figure, ax = one_panel(None, 4.2)
    ax.step([0, *recall[kept]], precision[[kept[0], *kept]], where="pre", color=BLUE, label="Blend")
    ax.axhline(rate, color=GREY, linestyle=":", label=f"Chance: {rate:.1%} are positive")
    if in_use is not None:
        label = f"In use: recall {in_use[0]:.1%}, precision {in_use[1]:.1%}"
        ax.plot(*in_use, "x", color=ORANGE, markersize=9, mew=2, clip_on=False, label=label)
    top = min(1.02, 1.15 * max(precision[kept].max(), in_use[1] if in_use else 0))
    ax.set(xlabel="Recall", ylabel="Precision", xlim=(-0.01, 1.01), ylim=(0, top), title=title)
    ax.legend(loc="best", fontsize=9)
    return figure


def plot_by_count(records: list[dict[str, Any]]) -> Figure:
    """Plot held-out AUC against the number of models, from ``assess_models``."""
    figure, ax = one_panel(None, 3.2)
    ax.plot(*([record[key] for record in records] for key in ("n_models", "auc")), "o-", color=BLUE)
    ax.set(
        xlabel="Models in the blend", ylabel="Held-out AUC", title="What each further model adds"
    )
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, high - _LEAST_SPAN), high + 0.05 * _LEAST_SPAN)
    ax.ticklabel_format(axis="y", useOffset=False)
    return figure
