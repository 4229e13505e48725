"""The reproduction's folder: tables, figures, a record of the run, and one HTML page."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from elam_cvx.files.atomic import StrPath, atomic_path
from elam_cvx.reports import paper_plots
from elam_cvx.reports.page import Section, write_with_figures
from elam_cvx.reports.paper_plots import TITLES
from elam_cvx.studies.paper.summary import LEAST_REPEATS, compare_with_paper, summarize
from elam_cvx.tables.writing import write_table

_RISK_FIGURES = {1: ["mammographic", "spambase"], 4: ["monk", "credit"]}
_TABLES = {1: "simulation-2-nested", 2: "simulation-2-subsets"}
_DIGITS = {"reduction": 2, "ratio": 4, "full_share": 3}
_CREDITS = {
    "mammographic": "Elter, M. (2007), Mammographic Mass, doi:10.24432/C53K6Z.",
    "spambase": (
        "Hopkins, M., Reeber, E., Forman, G. and Suermondt, J. (1999), Spambase, "
        "doi:10.24432/C53G6X."
    ),
    "monk": "Wnek, J. (1993), MONK's Problems, doi:10.24432/C5R30R.",
    "credit": "Quinlan, J. R. (1987), Credit Approval, doi:10.24432/C5FS30.",
}
_CAUSES = {
    "spambase": (
        "Spambase: Newton's method without a line search, as in R's glm, diverges on the full "
        "model in a few splits, which is enough to account for the paper's FULL. Our fits do not "
        "diverge. We have found no cause for the paper's weaker SA and AUCW."
    ),
    "credit": (
        "Credit Approval: the paper does not say how it codes the categories, and that choice "
        "moves the figures by several points. We use a block of columns for each; integer codes "
        "come nearer to its SA, AUCW and SBIC, and go further from its FULL, AIC and SAIC."
    ),
}
_READING = """
AUC risk is 1 minus the test AUC, with a tie counted as one half. A number after ± is one standard
error over the repeats, paired where two methods are compared. It measures the luck of the splits,
not that of the data set. A figure differs, and is marked *, when it is more than three standard
errors of the difference from the paper's; the paper's 200 repeats are taken to vary as ours do.

The paper gives ME no optimiser, and ours is built to be strong, not to match. ME-R minimises the
pooled out-of-fold risk in the way of R's SuperLearner. ME adds a second search and keeps the
better, and ME-FOLDS does the same for the mean of the folds' risks. All three are set against the
paper's one ME column. GREEDY is ensemble selection with replacement, which the paper omits.
"""


def write_paper_report(results: pd.DataFrame, folder: StrPath) -> pd.DataFrame:
    """Write the files for a table from ``reproduce_paper``; return the comparison."""
    folder, run = Path(folder), results.attrs["run"]
    summary = summarize(results)
    comparison = compare_with_paper(summary)
    for name, table in results.groupby("experiment", sort=False):
        write_table(table.dropna(axis=1, how="all"), folder / f"{name}.csv")
    write_table(summary, folder / "summary.csv")
    write_table(comparison, folder / "comparison.csv")
    with atomic_path(folder / "run.json") as temporary:
        temporary.write_text(json.dumps(run, indent=2) + "\n", encoding="utf-8")

    causes = [_CAUSES[name] for name in run["experiments"] if name in _CAUSES]
    sections = [
        Section("Where we differ from the paper", "\n\n".join(findings(results, comparison))),
        Section("Notes, and what is known of the causes", "\n\n".join([_READING, *causes])),
    ]
    shown = _results(results, summary, comparison)
    for number, name in _TABLES.items():
        if len(own := _of(summary, name)):
            ratios = own.pivot(index="c", columns="method", values="ratio")
            write_table(
                ratios[own["method"].unique()].reset_index(), folder / f"table-{number}.csv"
            )
    sections += [*shown.values(), _record(run)]
    figures = {stem: section.figure for stem, section in shown.items()}
    write_with_figures(folder / "report.html", "The ELAM paper, reproduced", sections, figures)
    return comparison


def findings(results: pd.DataFrame, comparison: pd.DataFrame) -> list[str]:
    """Return one plain line for each experiment, and one on the solves."""
    lines = []
    for name, table in comparison.groupby("experiment", sort=False):
        judged = table[table["verdict"].isin(["agrees", "differs"])]
        differing = judged[judged["verdict"] == "differs"]
        if judged.empty:
            lines.append(
                f"{TITLES[name]}: too few repeats for a verdict; {LEAST_REPEATS} are needed."
            )
            continue
        details = [
            _difference(method, own, int((judged["method"] == method).sum()))
            for method, own in differing.groupby("method", sort=False)
        ]
        count = f"{len(judged) - len(differing)} of {len(judged)}"
        tail = f" Different: {'; '.join(details)}." if details else ""
        lines.append(f"{TITLES[name]}: agrees with the paper in {count} comparisons.{tail}")
        if winners := _winners(table):
            lines[-1] += f" Lower risk than ELAM on average: {', '.join(winners)}."
    solves = results[results["method"] == "ELAM"]
    lines.append(
        f"ELAM's weights are certified optimal in {(solves['status'] == 'optimal').sum():,} of "
        f"{len(solves):,} solves; the largest gap is {solves['gap'].max():.1e}."
    )
    return lines


def reduction_table(comparison: pd.DataFrame) -> pd.DataFrame:
    """Return each baseline's reduction of risk: ours with its standard error, and the paper's."""
    rows = comparison[comparison["measure"] == "reduction"]
    rows = rows.assign(cell=[_cell(row) for row in rows.itertuples()])
    table = rows.pivot(index="method", columns="experiment", values="cell")
    table = table.loc[rows["method"].unique(), rows["experiment"].unique()]
    return table.rename(columns=TITLES).rename_axis("Against").reset_index()


def _winners(comparison: pd.DataFrame) -> list[str]:
    """Return the methods that are ahead of ELAM over one experiment's cases, however narrowly."""
    even = {"reduction": 0.0, "ratio": 1.0}.get(comparison["measure"].iloc[0], -float("inf"))
    means = comparison.groupby("method", sort=False)["ours"].mean()
    return list(means.index[means < even])


def _difference(method: str, rows: pd.DataFrame, n_cases: int) -> str:
    worst = rows.loc[(rows["ours"] - rows["paper"]).abs().idxmax()]
    digits, unit = _DIGITS[worst["measure"]], "%" if worst["measure"] == "reduction" else ""
    where = f" at {len(rows)} of {n_cases} values of c, most at {worst['c']}" if n_cases > 1 else ""
    figures = f"ours {worst['ours']:.{digits}f}{unit}, paper {worst['paper']:.{digits}f}{unit}"
    return f"{method}{where} ({figures})"


def _of(table: pd.DataFrame, *names: str) -> pd.DataFrame:
    return table[table["experiment"].isin(names)]


def _ratio_table(comparison: pd.DataFrame) -> pd.DataFrame:
    """Return the ratios in three lines for each c, since eleven methods fill the width."""
    lines = []
    for c, own in comparison.groupby("c"):
        for column, label in {"ours": "ours", "se": "±", "paper": "paper"}.items():
            line = {"c": f"{c:g}" if column == "ours" else "", "": label}
            for row in own.to_dict("records"):
                star = "*" if column == "ours" and row["verdict"] == "differs" else ""
                line[row["method"]] = "" if pd.isna(row[column]) else f"{row[column]:.4f}{star}"
            lines.append(line)
    return pd.DataFrame(lines)


def _cell(row: Any) -> str:
    digits = _DIGITS[row.measure]
    error = "" if pd.isna(row.se) else f" ± {row.se:.{digits}f}"
    paper = "" if pd.isna(row.paper) else f" ({row.paper:.{digits}f})"
    return f"{row.ours:.{digits}f}{error}{paper}{'*' if row.verdict == 'differs' else ''}"


def _results(
    results: pd.DataFrame, summary: pd.DataFrame, comparison: pd.DataFrame
) -> dict[str, Section]:
    """Return the sections for the experiments that were run, by the stem of their files."""
    sections = {}
    if len(reductions := comparison[comparison["measure"] == "reduction"]):
        sections["comparison"] = Section(
            "Reduction of mean AUC risk by ELAM",
            "In percent, with the paper's figure in brackets. Below zero, ELAM loses.",
            reduction_table(comparison),
            paper_plots.plot_reductions(reductions),
        )
    for number, names in _RISK_FIGURES.items():
        if len(own := _of(results, *names)):
            figure = paper_plots.plot_risks(own)
            sections[f"figure-{number}"] = Section(f"Figure {number}: AUC risk", figure=figure)
    if len(own := _of(summary, "simulation-1")):
        share = _of(comparison, "simulation-1")
        sections["figure-2"] = Section(
            "Figure 2: relative risk in simulation 1",
            "The correct model has all 20 covariates. The incorrect one has the first three, and "
            "misses the one with coefficient c. Bands are two standard errors wide on each side.",
            figure=paper_plots.plot_relative_risks(own),
        )
        sections["figure-3"] = Section(
            "Figure 3: weight on the correct model",
            " ".join(
                f"At n = {row.n} and c = {row.c}, with the paper's in brackets: {_cell(row)}."
                for row in share.itertuples()
            ),
            figure=paper_plots.plot_shares(own, share),
        )
    for number, name in _TABLES.items():
        if len(own := _of(comparison, name)):
            sections[f"table-{number}"] = Section(
                f"Table {number}: {TITLES[name]}",
                "Mean AUC risk over ELAM's. Below 1, ELAM loses.",
                _ratio_table(own),
            )
    return sections


def _record(run: Mapping[str, Any]) -> Section:
    facts = {
        "Repeats": run["repeats"],
        "Seed": run["seed"],
        "Bound C": f"{run['C']:g}",
        "Wall time": f"{run['wall_seconds']:,.0f} s",
        "Repeats taken from earlier runs": run["resumed_repeats"],
        "Wall time of those runs": f"{run['earlier_wall_seconds']:,.0f} s",
        "CPU time of all repeats": f"{sum(run['cpu_seconds'].values()):,.0f} s",
        "Workers": run["workers"],
        "Machine": f"{run['cpu']}, {run['cores']} cores, {run['system']}",
        "Versions": run["versions"],
    }
    credits = " ".join(_CREDITS[name] for name in run["experiments"] if name in _CREDITS)
    text = credits and f"Data from the UCI Machine Learning Repository, CC BY 4.0. {credits}"
    table = pd.DataFrame({"Item": list(facts), "Value": [str(value) for value in facts.values()]})
    return Section("The run", text, table)
