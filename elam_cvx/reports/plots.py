"""Plots of a blend: weights, ROC, reliability, cost against threshold, and the comparison.

Each draws on ``ax`` if one is given, else on a new figure that pyplot does not know of, and
returns the figure. ``in_sample=True`` marks a plot of the rows that chose the weights.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from elam_cvx.blend.frozen_classes import Blend
from elam_cvx.decisions import best_threshold
from elam_cvx.feasible.box import shares_of
from elam_cvx.ranking import Tally
from elam_cvx.reports.page import plain_text
from elam_cvx.reports.style import BLUE, COLOURS, GREY, ORANGE, one_panel
from elam_cvx.validation.columns import as_codes, as_numbers
from elam_cvx.validation.rows import Rows
from elam_cvx.validation.settings import as_count, as_fraction

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["plot_comparison", "plot_cost", "plot_reliability", "plot_roc", "plot_weights"]

_MOST_ROWS = 25  # of a bar or interval chart
_POINTS = 1000  # finer than the eye, so that a million rows do not make a huge file


def plot_weights(weights: Any, *, ax: Axes | None = None) -> Figure:
    """Plot each model's share of the blend, largest first.

    Parameters
    ----------
    weights : fitted or loaded model, mapping, Series or array
        The weights, by model name if they have names.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure
        The plot.

    Examples
    --------
    >>> from elam_cvx.reports import plot_weights
    >>> plot_weights({"trees": 4.0, "net": 1.5}).savefig("weights.pdf")
    """
    if "blend_" in dir(weights):
        weights = weights.blend_
    if isinstance(weights, Blend):
        weights = dict(zip(weights.names, weights.weights, strict=True))
    if not hasattr(weights, "items"):
        weights = {f"x{j}": value for j, value in enumerate(as_numbers(weights, "weights"))}
    names = [name for name, _ in weights.items()]
    values = as_numbers([value for _, value in weights.items()], "weights")
    if len(values) == 0:
        raise ValueError("weights must be one number for each model.")
    order = np.argsort(-np.abs(values), kind="stable")
    shares = shares_of(values)[order]
    labels = [plain_text(names[j], 32) for j in order[:_MOST_ROWS]]
    if len(order) > _MOST_ROWS:
        kept = min(int(np.count_nonzero(shares)), _MOST_ROWS - 1)
        labels = [*labels[:kept], f"{len(order) - kept} other models"]
        shares = np.append(shares[:kept], np.abs(shares[kept:]).sum())

    figure, ax = one_panel(ax, 1.3 + 0.27 * len(shares))
    bars = ax.barh(
        np.arange(len(shares)),
        shares,
        color=[ORANGE if s < 0 else BLUE for s in shares],
        height=0.7,
    )
    ax.bar_label(bars, [_percent(share) for share in shares], padding=3, fontsize=9)
    ax.set_yticks(np.arange(len(shares)), labels)
    room = 0.14 * (np.ptp([0, *shares]) or 1.0)  # for the labels
    ends = (shares.min() - room if shares.min() < 0 else 0, max(shares.max(), 0) + room)
    ax.set(xlim=ends, ylim=(len(shares) - 0.4, -0.6))
    ax.set(title="Weights", xlabel="Share of the blend")
    ax.xaxis.set_major_formatter("{x:.0%}")
    return figure


def plot_roc(
    y: ArrayLike,
    scores: Any,
    *,
    sample_weight: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    in_sample: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Plot the ROC curve and the AUC of one score, or of several.

    Parameters
    ----------
    y : array of shape (rows,)
        Two classes, of which the greater is the positive one.
    scores : array of shape (rows,), or a mapping or frame of such arrays
        High values stand for the positive class.
    sample_weight : array of shape (rows,), optional
        Each row's weight.
    folds : array of shape (rows,), optional
        Each row's fold. A curve is then the mean of the folds' curves, so that scores from
        different fits are never compared with each other.
    in_sample : bool, default=False
        Whether to say in the title that these rows also fitted the model.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure
        The plot.

    Examples
    --------
    >>> from elam_cvx.reports import plot_roc
    >>> plot_roc([1, 1, 0, 0], {"trees": [0.9, 0.4, 0.6, 0.1]}).savefig("roc.pdf")
    """
    checked = Rows.of(None, y, sample_weight)
    is_positive, weight = checked.is_positive, checked.weight
    parts: list[Any] = [slice(None)]
    if folds is not None:
        labels, codes = as_codes(folds, "folds", len(is_positive))
        parts = [codes == k for k in range(len(labels))]
    several = isinstance(scores, Mapping) or hasattr(scores, "columns")

    figure, ax = one_panel(ax, 5.0)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    for k, (name, score) in enumerate(scores.items() if several else [("score", scores)]):
        values = as_numbers(score, f"scores[{name!r}]" if several else "scores", len(is_positive))
        tallies = [
            Tally.checked(is_positive[rows], values[rows], None if weight is None else weight[rows])
            for rows in parts
        ]
        ax.plot(
            *_mean_curve([_roc(tally) for tally in tallies]),
            label=f"{plain_text(name, 32)}: AUC {np.mean([t.auc() for t in tallies]):.4f}",
            color=COLOURS[k % len(COLOURS)],
            linewidth=1.2 if k else 2.0,
            zorder=2 if k else 3,
        )
    ax.set(xlabel="False positive rate", ylabel="True positive rate")
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    _title(ax, f"ROC, mean of {len(parts)} folds" if len(parts) > 1 else "ROC", in_sample)
    ax.legend(loc="lower right", fontsize=9)
    return figure


def plot_reliability(
    y: ArrayLike,
    probability: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    n_bins: int = 10,
    in_sample: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Plot the observed rate of positives against the predicted probability.

    The bins hold about equal weight and never split a tie. Bars are 95% Wilson intervals, for
    independent rows.

    Parameters
    ----------
    y : array of shape (rows,)
        Two classes, of which the greater is the positive one.
    probability : array of shape (rows,)
        The predicted probability of the positive class.
    sample_weight : array of shape (rows,), optional
        Each row's weight.
    n_bins : int, default=10
        The greatest number of bins.
    in_sample : bool, default=False
        Whether to say in the title that these rows also fitted the model.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure
        The plot.

    Examples
    --------
    >>> from elam_cvx.reports import plot_reliability
    >>> plot_reliability([1, 1, 0, 0], [0.9, 0.4, 0.6, 0.1], n_bins=2).savefig("bins.pdf")
    """
    rows, n_bins = Rows.of(None, y, sample_weight), as_count(n_bins, "n_bins")
    values = as_numbers(probability, "probability", len(rows))
    outside = (values < 0) | (values > 1)
    if outside.any():
        raise ValueError(f"probability is outside [0, 1] in row {outside.argmax()}.")
    is_positive, values, weight = (
        a[rows.counted] for a in (rows.is_positive, values, rows.full_weight)
    )
    _, place = np.unique(values, return_inverse=True)
    mass = np.bincount(place, weight)
    middle = (np.cumsum(mass) - mass / 2) / mass.sum()
    bins = np.unique(np.minimum(middle * n_bins, n_bins - 1).astype(int), return_inverse=True)[1]
    total, stated, observed, squares = (
        np.bincount(bins[place], weight * term) for term in (1.0, values, is_positive, weight)
    )
    rate, prior = observed / total, 1.96**2 * squares / total**2  # z^2 over the effective count
    centre = (rate + prior / 2) / (1 + prior)
    half_width = np.sqrt(prior * np.maximum(rate * (1 - rate), 0) + prior**2 / 4) / (1 + prior)

    figure, ax = one_panel(ax, 5.0)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1, label="Calibrated")
    ax.plot(stated / total, rate, "o-", color=BLUE, label="Observed, with 95% interval")
    ax.vlines(stated / total, centre - half_width, centre + half_width, color=BLUE, linewidth=1)
    top = min(1.0, 1.1 * max((stated / total).max(), (centre + half_width).max()))  # rare positives
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    if (least := (stated / total).min()) > 0 and np.median(stated / total) < top / 8:
        low = max(min(least, rate[rate > 0].min()) / 2, top * 1e-4)  # most bins would crowd at 0
        knee = 10 ** np.floor(np.log10(4 * low))
        for scale in (ax.set_xscale, ax.set_yscale):
            scale("symlog", linthresh=knee, linscale=0.4)
        ax.set(xlim=(-0.1 * knee, 1.3 * top), ylim=(-0.1 * knee, 1.3 * top))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter("{x:g}")
    ax.set(xlabel="Predicted probability", ylabel="Rate of positives")
    _title(ax, "Reliability", in_sample)
    ax.legend(loc="upper left", fontsize=9)
    return figure


def plot_cost(
    y: ArrayLike,
    score: ArrayLike,
    *,
    cost: float = 0.5,
    threshold: float | None = None,
    sample_weight: ArrayLike | None = None,
    in_sample: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Plot the cost-weighted error of the rule ``score > t`` against t, and mark the best t.

    Parameters
    ----------
    y : array of shape (rows,)
        Two classes, of which the greater is the positive one.
    score : array of shape (rows,)
        High values stand for the positive class.
    cost : float, default=0.5
        The cost of a false positive. A false negative costs ``1 - cost``.
    threshold : float, optional
        The threshold in use, which is marked too.
    sample_weight : array of shape (rows,), optional
        Each row's weight.
    in_sample : bool, default=False
        Whether to say in the title that these rows also fitted the model.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure
        The plot.

    Examples
    --------
    >>> from elam_cvx.reports import plot_cost
    >>> plot_cost([1, 1, 0, 0], [0.9, 0.4, 0.6, 0.1], cost=0.2).savefig("cost.pdf")
    """
    cost = as_fraction(cost, "cost")
    tally = Tally.checked(y, score, sample_weight)
    values = tally.values
    missed = np.append(0.0, np.cumsum(tally.positives))
    cleared = np.append(0.0, np.cumsum(tally.negatives))
    error = ((1 - cost) * missed + cost * (cleared[-1] - cleared)) / (missed[-1] + cleared[-1])
    best = best_threshold(y, score, cost, sample_weight)
    marks = [("Best here", best, "o", BLUE)]
    if threshold is not None:
        marks.append(("In use", as_numbers([threshold], "threshold")[0], "x", ORANGE))
    # The view leaves out far outliers, which would squeeze the curve into a line.
    seen = [*values[[len(values) // 10, -1 - len(values) // 10]], *(mark[1] for mark in marks)]
    margin = 20 * tally.spread()
    low, high = max(values[0], min(seen) - margin), min(values[-1], max(seen) + margin)
    low, high = np.array([low, high]) + np.array([-0.04, 0.04]) * ((high - low) or tally.spread())
    cuts = np.concatenate([values[:: 1 + len(values) // _POINTS], np.linspace(low, high, _POINTS)])
    cuts = np.unique(np.clip(np.append(cuts, best), low, high))

    figure, ax = one_panel(ax, 4.2)
    ax.step(cuts, error[values.searchsorted(cuts, "right")], where="post", color=BLUE)
    for name, cut, marker, colour in marks:
        below = int(values.searchsorted(cut, "right"))
        rule = {0: "all positive", len(values): "all negative"}.get(below, f"t = {cut:.4g}")
        label = f"{name}: {rule}, error {error[below]:.4g}"
        point = np.clip(cut, low, high), error[below]
        ax.plot(*point, marker, color=colour, markersize=8, mew=2, clip_on=False, label=label)
    ax.set(xlabel="Threshold t, for the rule score > t", ylabel="Cost-weighted error")
    # With rare positives, calling all rows positive costs so much that it would flatten the rest.
    marked = error[values.searchsorted([mark[1] for mark in marks], "right")].max()
    ax.set(
        xlim=(low, high), ylim=(0, 1.25 * min(error.max(), max(2 * min(error[[0, -1]]), marked)))
    )
    _title(ax, f"Error at cost {cost:g}", in_sample)
    ax.legend(loc="upper center", fontsize=9)
    return figure


def plot_comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Plot the blend's held-out AUC minus each rival's, with its interval.

    Parameters
    ----------
    table : DataFrame
        The result of `evaluate`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.figure.Figure
        The plot.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx import ELAMBlender
    >>> from elam_cvx.reports import plot_comparison
    >>> from elam_cvx.studies import evaluate
    >>> y = np.arange(100) % 2
    >>> scores = y[:, None] + np.random.default_rng(0).normal(size=(100, 2))
    >>> plot_comparison(evaluate(ELAMBlender(), scores, y)).savefig("rivals.pdf")
    """
    needed = ["method", "kind", "difference", "difference_low", "difference_high", "measured_on"]
    if not set(needed) <= set(getattr(table, "columns", ())):
        raise ValueError(f"table must come from evaluate, with the columns {needed}.")
    rivals = table[table["kind"] != "blend"]
    if rivals.empty:
        raise ValueError("table has no rival to compare the blend with.")
    shown = rivals.head(_MOST_ROWS)
    middle, low, high = (shown[column].to_numpy(float) for column in needed[2:5])
    rows = np.arange(len(shown))

    figure, ax = one_panel(ax, 1.9 + 0.27 * len(shown))
    ax.axvline(0, color="black", linewidth=0.8)
    for label, chosen, colour in (
        ("Blend wins", low > 0, BLUE),
        ("Within noise", (low <= 0) & (high >= 0), GREY),
        ("Blend loses", high < 0, ORANGE),
    ):
        if chosen.any():
            ax.hlines(rows[chosen], low[chosen], high[chosen], color=colour)
            ax.plot(middle[chosen], rows[chosen], "o", color=colour, markersize=5, label=label)
    # Far weaker models would squeeze the close comparison into a line, so they go off scale.
    close = (shown["kind"] != "model").to_numpy() | ~shown["kind"].duplicated().to_numpy()
    left = low.min(initial=0.0)
    edge = 3 * max(high[close].max(initial=0.0), -left)
    if 0 < edge < middle.max(initial=0.0):
        ax.set_xlim(left - 0.04 * edge, edge)
        for row in rows[middle > edge]:
            ax.text(
                edge,
                float(row),
                f"{middle[row]:+.3f} →",
                color=BLUE if low[row] > 0 else GREY,
                fontsize=9,
                ha="right",
                va="center",
                bbox={"color": "white", "pad": 1},
            )
    ax.set_yticks(rows, [plain_text(name, 32) for name in shown["method"]])
    ax.set(xlabel="AUC of the blend minus AUC of the rival", ylim=(len(shown) + 1.2, -0.6))
    title = "Comparison" if len(shown) == len(rivals) else f"First {len(shown)} of {len(rivals)}"
    ax.set_title(f"{title}\n{plain_text(table['measured_on'].iloc[0])}")
    ax.locator_params(axis="x", nbins=6)
    ax.legend(loc="lower center", ncols=3, fontsize=9, columnspacing=1, handletextpad=0.1)
    return figure


def _title(ax: Axes, title: str, in_sample: bool) -> None:
    ax.set_title(f"{title}\nin sample: the rows that chose the weights" if in_sample else title)


def _percent(share: float) -> str:
    return "0" if share == 0 else "<0.1%" if abs(share) < 0.0005 else f"{share:.1%}"


def _roc(tally: Tally) -> tuple[np.ndarray, np.ndarray]:
    false, true = (np.append(0.0, np.cumsum(w[::-1])) for w in (tally.negatives, tally.positives))
    false, true = false / false[-1], true / true[-1]
    # Keep both ends of each segment that crosses a mark, so that long segments stay exact.
    crossing = np.flatnonzero(np.diff(np.floor((false + true) * _POINTS)))
    kept = np.unique(np.concatenate([[0, len(true) - 1], crossing, crossing + 1]))
    return false[kept], true[kept]


def _mean_curve(curves: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The mean true positive rate at each false positive rate."""
    if len(curves) == 1:
        return curves[0]
    grid = np.linspace(0, 1, _POINTS + 1)
    mean = np.mean([np.interp(grid, *curve) for curve in curves], axis=0)
    return np.append(0.0, grid), np.append(0.0, mean)
