"""The solver study's tables, plots and page."""

from __future__ import annotations

import os
from pathlib import Path

import pandas as pd

from elam_cvx.reports import solver_plots
from elam_cvx.reports.convergence import plot_convergence
from elam_cvx.reports.latex import write_latex
from elam_cvx.reports.page import Section, write_sections
from elam_cvx.reports.scaling import plot_scaling
from elam_cvx.reports.style import MAX_PANELS
from elam_cvx.studies.solver_study.grids import RULE
from elam_cvx.studies.solver_study.summary import summarize_solvers, with_methods
from elam_cvx.tables.writing import write_table

__all__ = ["write_solver_report"]

_INSTANCE = ["instance", "n_rows", "n_models", "total_pairs", "loss", "C", "optimum", "lower_bound"]
_ITERATE = ["instance", "solver", "n_pairs", "seed", "seconds", "objective", "gap", "final"]
_ITERATE += ["iteration", "passes", "pairs_drawn", "sample_gap", "test_auc", "setting", "best"]
_MACHINE = ["cpu", "cores", "threads", "n_jobs", "system", "versions"]
_SEARCHED = (
    " Under max_models, any named solver ran once on each subproblem of a search. Its line shows "
    "the best blend so far, and ends when the search did."
)


def write_solver_report(table: pd.DataFrame, folder: str | os.PathLike[str]) -> list[Path]:
    """Write a solver study's tables, plots and self-contained HTML page.

    ``solvers.csv`` has a row for each run, and ``solvers-iterates.csv`` has the iterates.
    ``solvers-summary.tex`` is the summary, and ``solvers.html`` is the page. The plots show the gap
    against time and passes, performance profiles by both, the scaling of time and memory, and
    modelling against solver time. Each is written as PNG, SVG and PDF.

    Parameters
    ----------
    table : DataFrame
        The result of `compare_solvers`. With ``iterates=True`` it has whole traces to draw.
    folder : path
        The folder to write to.

    Returns
    -------
    list of Path
        The files that were written.

    Examples
    --------
    This table judges a trace from another program. To run solvers, list them in place of ``[]``.

    >>> import pandas as pd
    >>> from elam_cvx.reports.solver_report import write_solver_report
    >>> from elam_cvx.studies.solver_study import compare_solvers, make_instance
    >>> trace = pd.DataFrame({"solver": "mine", "seed": 0, "seconds": [0.1, 0.2], "w1": [1, 4]})
    >>> table = compare_solvers(make_instance(40, 1), [], traces=trace, iterates=True)
    >>> write_solver_report(table, "solvers")[0].name
    'solvers.csv'
    """
    folder = Path(folder)
    tables = [folder / "solvers.csv", folder / "solvers-iterates.csv"]
    write_table(table[table["final"]].drop(columns="final"), tables[0])
    write_table(table.reindex(columns=_ITERATE), tables[1])
    summary = summarize_solvers(table)
    tables.append(write_latex(_for_latex(summary), folder / "solvers-summary.tex"))
    sections = _sections(table)
    optional = ("scaling", "time-split", "passes", "profiles-passes", "test-auc")
    return tables + write_sections(folder, "solvers", "Solver comparison", sections, optional)


def shown_columns(summary: pd.DataFrame) -> list[str]:
    """Return the names of the summary's columns that are worth showing."""
    names = ["setting", "status", "gap", "sample_gap", "test_auc", "passes", "seconds"]
    filled = [name for name in names if (summary[name].notna() & (summary[name] != "")).any()]
    return ["instance", "method", *(n for n in names if n in (*filled, "gap", "seconds"))]


def _for_latex(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the summary's shown columns, with any method that reached tol marked optimal."""
    status = summary["status"].mask(summary["solved"] == summary["runs"], "optimal")
    return summary.assign(status=status)[shown_columns(summary)]


def _sections(table: pd.DataFrame) -> dict[str, Section]:
    runs, summary = with_methods(table[table["final"]]), summarize_solvers(table)
    instances = runs.drop_duplicates("instance")
    stated = [name for name in ("max_models", "multi_class") if instances[name].notna().any()]
    instances = instances[[*_INSTANCE, *stated]]
    for column in ("optimum", "lower_bound"):
        instances[column] = instances[column].map("{:.12g}".format)
    shown = f" The first {MAX_PANELS} instances are shown." if len(instances) > MAX_PANELS else ""
    searched = _SEARCHED if "max_models" in stated else ""
    sections = {
        "results": Section(
            "Results",
            "The gap is a proven bound on how far a run's objective lies above the optimum over "
            f"all pairs, also for a run on a subsample. {runs['solved'].sum()} of {len(runs)} "
            f"runs reached tol = {runs['tol'].max():g}. The table has the worst gap over the "
            "seeds, and median times and memory." + _caveats(runs),
            summary[[*shown_columns(summary), "runs", "solved"]].join(summary["extra_mb"].round(1)),
        ),
        "convergence": Section(
            "Suboptimality against time",
            "A line is the median over the seeds, and its band runs from the best to the worst. "
            "Conic solvers give their answer only. Gaps under tol / 1000 are drawn there; "
            "infeasible iterates are left out." + searched + shown,
            figure=plot_convergence(table),
        ),
    }
    if has_passes := runs["passes"].notna().any():
        sections["passes"] = Section(
            "Suboptimality against passes",
            "The value and the gradient at a point are one pass over the rows, a Hessian is one "
            "more, and a drawn pair is two rows. Solvers that report no passes are left out.",
            figure=plot_convergence(table, x="passes"),
        )
    if runs["test_auc"].notna().any():
        figure = plot_convergence(table, x="passes" if has_passes else "seconds", y="test_auc")
        sections["test-auc"] = Section("Test AUC", "It plays no part in any choice.", figure=figure)
    sections["profiles"] = Section(
        "Performance profiles",
        "The share of runs that reached a gap within some multiple of the time of the fastest "
        "method on that instance. Higher and further left is better. A refusal, crash or "
        "time-out never gets there.",
        figure=solver_plots.plot_profiles(table),
    )
    if has_passes:
        sections["profiles-passes"] = Section(
            "Performance profiles by passes",
            "The same in passes over the rows, which do not depend on the machine. Less than a "
            "pass counts as one. Solvers that report no passes are left out.",
            figure=solver_plots.plot_profiles(table, x="passes"),
        )
    if (scaling := plot_scaling(table)) is not None:
        sections["scaling"] = Section(
            "Scaling of time and memory",
            "Medians over the seeds. A line joins only instances of one family. Extra memory is "
            "the peak beyond the loaded data and libraries, drawn at 0.1 MB if it is less. A run "
            "that gave no weights has no point.",
            figure=scaling,
        )
    if (split := solver_plots.plot_time_split(table)) is not None:
        sections["time-split"] = Section(
            "Modelling time and solver time", "Shares of each median time." + shown, figure=split
        )
    if len(short := summary.dropna(subset="reason").query("status != 'imported'")):
        sections["reasons"] = Section(
            "Why runs fell short", table=short[["instance", "method", "status", "reason"]]
        )
    sections["instances"] = Section("Instances", table=instances)
    if len(timed := runs.dropna(subset="cpu")):
        limits = timed.iloc[0]
        sections["machine"] = Section(
            "Machine and limits",
            f"Each run had its own process, {limits['time_limit']:g} s and "
            f"{limits['memory_limit_mb']:,.0f} MB. "
            "A named solver ran once, and any that takes a start began at the feasible weights "
            f"nearest to 0. Seeds: {', '.join(map(str, timed['seed'].unique()))}.",
            timed[_MACHINE].drop_duplicates(),
        )
    return sections


def _caveats(runs: pd.DataFrame) -> str:
    text = f"\n\n{RULE} solvers.csv has every setting." if (runs["setting"] != "").any() else ""
    if (runs["n_jobs"].fillna(1) != 1).any():
        text += "\n\nSeveral runs shared the machine at once, so their times disturb each other."
    if len(imported := runs.loc[runs["status"] == "imported", "solver"].unique()):
        text += (
            f"\n\nImported, with times taken outside this study: {', '.join(imported)}. "
            "Their weights were judged here."
        )
    return text
