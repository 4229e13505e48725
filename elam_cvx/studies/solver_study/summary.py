"""Condense a solver study over its seeds."""

from __future__ import annotations

import pandas as pd

_MEDIANS = ["seconds", "setup_seconds", "modelling_seconds", "solver_seconds", "extra_mb"]
# The columns that a results file stored by an earlier release lacks.
_LATER = {"best": True, "setting": "", "max_models": None, "multi_class": None} | dict.fromkeys(
    ["iteration", "passes", "pairs_drawn", "max_passes", "sample_gap", "test_auc"], float("nan")
)
_RUN = ["instance", "method", "seed"]
# Less counts as this much. A start that is good enough takes one solver no pass, and another one.
_LEAST_WORK = {"seconds": 1e-9, "passes": 1.0}


def summarize_solvers(table: pd.DataFrame) -> pd.DataFrame:
    """Condense a solver study over its seeds, to a row for each instance and method.

    A method is a solver at one size of subsample and, with a grid, at its best setting.

    Parameters
    ----------
    table : DataFrame
        The result of `compare_solvers`.

    Returns
    -------
    DataFrame
        ``runs`` counts the method's runs, ``solved`` counts those that reached ``tol``, and ``gap``
        is the worst of their gaps. ``status`` lists their statuses, and ``reason`` explains the
        worst that fell short. The times, ``extra_mb``, ``passes``, ``sample_gap`` and ``test_auc``
        are medians over the runs that gave weights.

    Examples
    --------
    This table judges a trace from another program. To run solvers, list them in place of ``[]``.

    >>> import pandas as pd
    >>> from elam_cvx.studies.solver_study import compare_solvers, make_instance, summarize_solvers
    >>> trace = pd.DataFrame({"solver": "mine", "seed": 0, "seconds": [0.1, 0.2], "w1": [1, 4]})
    >>> table = compare_solvers(make_instance(40, 1), [], traces=trace, iterates=True)
    >>> summarize_solvers(table)[["method", "runs", "seconds"]].to_numpy().tolist()
    [['mine', 1, 0.2]]
    """
    runs = with_methods(table[table["final"]])
    runs["extra_mb"] = runs["extra_mb"].where(runs["seconds"].notna())
    runs["reason"] = runs["reason"].where(~runs["solved"] & (runs["status"] != "sample-optimal"))
    keys = ["instance", "method"]
    worst_first = runs.sort_values("gap", ascending=False, na_position="first", kind="stable")
    runs["reason"] = worst_first.groupby(keys)["reason"].transform("first")
    summary = runs.groupby(keys, sort=False).agg(
        status=("status", lambda statuses: ", ".join(statuses.unique())),
        runs=("solved", "size"),
        solved=("solved", "sum"),
        gap=("gap", "max"),
        **{column: (column, "median") for column in _MEDIANS},
        reason=("reason", "first"),
        setting=("setting", "first"),
        **{column: (column, "median") for column in ("passes", "sample_gap", "test_auc")},
    )
    return summary.reset_index()


def with_methods(table: pd.DataFrame) -> pd.DataFrame:
    """Return the best settings' rows, with the solver and its subsample size as ``method``."""
    table = table.assign(**{key: value for key, value in _LATER.items() if key not in table})
    table = table[table["best"]]
    return table.assign(
        method=[
            solver if pd.isna(n_pairs) else f"{solver}, {int(n_pairs):,} pairs"
            for solver, n_pairs in zip(table["solver"], table["n_pairs"], strict=True)
        ]
    )


def work_ratios(table: pd.DataFrame, gap: float, work: str = "seconds") -> pd.DataFrame:
    """Return each run's work to reach ``gap``, over the best median on its instance.

    The ratio is infinite for a run that never got there. ``weight`` sums to 1 over each
    method's runs if it met every instance, so that methods with more seeds count no more.
    A method that never reports this kind of work is left out.
    """
    rows = with_methods(table)
    n_instances = rows["instance"].nunique()
    if work != "seconds":
        rows = rows[rows.groupby("method")[work].transform("count") > 0]
    reached = (rows["gap"] <= gap) & rows[work].notna()
    rows = rows.assign(work=rows[work].where(reached, float("inf")).clip(lower=_LEAST_WORK[work]))
    runs = rows.groupby(_RUN, sort=False, as_index=False)["work"].min()
    cells = runs.groupby(_RUN[:2])["work"]
    typical = cells.transform(lambda work: work.quantile(0.5, interpolation="lower"))
    least = runs.groupby("instance")["work"].transform("min")
    best = typical.groupby(runs["instance"]).transform("min")
    best = best.where(best < float("inf"), least)
    runs["ratio"] = (runs["work"] / best).fillna(float("inf")).clip(lower=1.0)
    runs["weight"] = 1 / (cells.transform("size") * n_instances)
    return runs
