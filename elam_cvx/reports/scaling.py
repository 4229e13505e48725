"""How the time and the memory of each method grow within a family of instances."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from elam_cvx.reports.page import plain_text
from elam_cvx.reports.solver_plots import SHORTEST_SECONDS, method_handles, method_styles
from elam_cvx.reports.style import MAX_PANELS, legend_below, panels, sparse_labels
from elam_cvx.studies.solver_study.instances import GENERATED
from elam_cvx.studies.solver_study.summary import summarize_solvers

_FACTORS = {
    "n_rows": "Rows",
    "n_models": "Models",
    "positive_rate": "Share of positives",
    "collinearity": "Collinearity",
}
_MEASURES = {"seconds": ("Seconds", SHORTEST_SECONDS), "extra_mb": ("Extra memory (MB)", 0.1)}
_MOST_TICKS = 8


class _Series(NamedTuple):
    factor: str
    instances: pd.DataFrame
    title: str
    is_joined: bool = True


def plot_scaling(table: pd.DataFrame) -> Figure | None:
    """Plot each method's time and memory against each trait of the instances that varies.

    The traits are the numbers of rows and of models, and for generated instances also the share of
    positives and the collinearity. A line joins instances of one ``family`` and one problem, which
    differ in that trait alone. If some instance is on no line, a last row of panels has all
    instances as single points.

    Parameters
    ----------
    table : DataFrame
        The result of `compare_solvers`.

    Returns
    -------
    matplotlib.figure.Figure or None
        The plot, or None if the table has a single instance.

    Examples
    --------
    This table judges traces from another program. To run solvers, list them in place of ``[]``.

    >>> import pandas as pd
    >>> from elam_cvx.reports import plot_scaling
    >>> from elam_cvx.studies.solver_study import compare_solvers, make_instance
    >>> instances = [make_instance(40, 1, name="small"), make_instance(400, 1, name="large")]
    >>> runs = pd.DataFrame({"instance": ["small", "large"], "seconds": [0.1, 0.8], "w1": [4, 5]})
    >>> table = compare_solvers(instances, [], traces=runs.assign(solver="mine", seed=0))
    >>> plot_scaling(table).savefig("scaling.pdf")
    """
    traits = table.drop_duplicates("instance")
    if len(traits) < 2:
        return None
    series = list(_families(traits))[: MAX_PANELS // 2 - 1]
    if set(traits["instance"]) - {name for each in series for name in each.instances["instance"]}:
        series.append(_Series("n_rows", traits, "All instances, not joined", is_joined=False))
    summary, styles = summarize_solvers(table).dropna(subset="seconds"), method_styles(table)
    summary["solved"] = summary["solved"] == summary["runs"]
    figure, axes = panels(2 * len(series), columns=2)
    for row, each in enumerate(series):
        runs = summary.merge(each.instances[["instance", each.factor]])
        for ax, column in zip(axes[2 * row : 2 * row + 2], _MEASURES, strict=True):
            _draw(ax, each, runs.dropna(subset=column), column, styles)
    short = Line2D([], [], color="0.4", marker="o", mfc="white", ls="", label="short of tol")
    legend_below(figure, [*method_handles(styles), short])
    return figure


def _families(traits: pd.DataFrame) -> Iterator[_Series]:
    """Yield, for each family and trait, the widest set of instances that differ in it alone."""
    if "family" not in traits:  # a table that an earlier release stored
        generated = traits["collinearity"].notna().map({True: GENERATED})
        traits = traits.assign(family=generated, problem_digest="")
    problems = traits.groupby(["family", "problem_digest", "loss", "C"], sort=False)
    for (name, _, loss, _), family in problems:
        # The share of positives in samples of real rows varies by chance.
        factors = list(_FACTORS) if name == GENERATED else ["n_rows", "n_models"]
        for factor in factors:
            others = [other for other in factors if other != factor]
            groups = (group for _, group in family.groupby(others, dropna=False, sort=False))
            widest = max(groups, key=lambda group: group[factor].nunique())
            if widest[factor].nunique() > 1:
                held = ", ".join(f"{_FACTORS[f].lower()} {widest[f].iloc[0]:,g}" for f in others)
                yield _Series(factor, widest, plain_text(f"{name}, {loss} loss", 60) + f"\n{held}")


def _draw(
    ax: Axes, series: _Series, runs: pd.DataFrame, column: str, styles: dict[str, dict[str, Any]]
) -> None:
    factor, (label, least) = series.factor, _MEASURES[column]
    for method, own in runs.groupby("method", sort=False):
        if series.is_joined:  # instances from several seeds share a point
            own = own.groupby(factor, as_index=False).agg({column: "median", "solved": "all"})
        values = own.set_index(factor)[column].clip(lower=least)
        points: dict[str, Any] = styles[method] | {"linestyle": ""}
        ax.plot(values, **(styles[method] if series.is_joined else points), mfc="white")
        ax.plot(values[own["solved"].to_numpy()], **points)
    if not ax.lines:
        ax.set_ylim(least, 1)
    ticks = sorted(set(series.instances[factor]))
    ax.set_xscale("linear" if factor == "collinearity" else "log")
    ax.set(yscale="log", xlabel=_FACTORS[factor], ylabel=label)
    if series.is_joined and len(ticks) <= _MOST_TICKS:
        ax.set_xticks(ticks, [f"{t:,.0f}" if t >= 1 else f"{t:g}" for t in ticks])
        ax.set_xticks([], minor=True)
    elif factor != "collinearity":
        sparse_labels(ax)
    sparse_labels(ax, "y")
    ax.set_title(series.title, fontsize=9)
