"""The loss study's tables, plots and page."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from elam_cvx.reports import loss_plots
from elam_cvx.reports.latex import write_latex
from elam_cvx.reports.loss_plots import TITLES, first_setting, level_text
from elam_cvx.reports.page import Section, write_sections
from elam_cvx.reports.style import MAX_PANELS
from elam_cvx.studies.loss_study.summary import (
    rank_losses,
    summarize_losses,
    varied,
    weights_by_fit,
)
from elam_cvx.tables.writing import write_table
from elam_cvx.text import intervals, number

__all__ = ["write_loss_report"]


def write_loss_report(table: pd.DataFrame, folder: str | os.PathLike[str]) -> list[Path]:
    """Write a loss study's tables, plots and self-contained HTML page.

    ``losses.csv`` has a row for each fit. The other tables are ``losses-summary.csv``,
    ``losses-ranks.csv``, ``losses-weights.csv`` and ``losses-summary.tex``, and the page is
    ``losses.html``. Each plot is written as PNG, SVG and PDF. The plot of the weights has the 12
    largest in size, with their signs. The page ranks the losses only if some differ.

    Parameters
    ----------
    table : DataFrame
        The result of `compare_losses`.
    folder : path
        The folder to write to.

    Returns
    -------
    list of Path
        The files that were written.

    Examples
    --------
    >>> from elam_cvx.reports.loss_report import write_loss_report
    >>> from elam_cvx.studies.loss_study import Dataset, compare_losses
    >>> from elam_cvx.studies.solver_study import make_instance
    >>> instance = make_instance(n_rows=200, n_models=3)
    >>> data = Dataset(instance.scores, instance.y)
    >>> table = compare_losses(data, ["logistic", "squared"], cv=2, n_jobs=1)
    >>> write_loss_report(table, "losses")[0].name
    'losses.csv'
    """
    folder = Path(folder)
    tuned = [json.dumps(t) if isinstance(t, dict) and t else "" for t in table["tuned"]]
    summaries = [summarize_losses(table, by=by).assign(by=by) for by in ("loss", *varied(table))]
    tables = {
        folder / "losses.csv": table.drop(columns="weights").assign(tuned=tuned),
        folder / "losses-summary.csv": pd.concat(summaries),
        folder / "losses-ranks.csv": rank_losses(table),
        folder / "losses-weights.csv": weights_by_fit(table),
    }
    for path, frame in tables.items():
        write_table(frame, path)
    optional = ("differences", "ranks", "weights", "time", *map(_factor_key, TITLES))
    drawn = write_sections(folder, "losses", "Loss comparison", _sections(table), optional)
    return [*tables, _write_latex(table, folder / "losses-summary.tex"), *drawn]


def _write_latex(table: pd.DataFrame, path: Path) -> Path:
    """Write a block for each data set and setting, with the paired intervals."""
    summary = summarize_losses(table)
    names = ["auc", "difference", "difference_low", "difference_high"]
    headings, best = {}, {"auc": "max"}
    if "scored_fpr" in table:
        names.append("partial_auc")
        headings["partial_auc"] = f"partial AUC to {table['scored_fpr'].iloc[0]:g}"
        best["partial_auc"] = "max"
    names += [name for name in ("C_binds", "failed") if summary[name].any()]
    frame = _keys(summary, table).join(summary[names])
    # With a single loss, it is the settings that compete.
    within = ["dataset", *(varied(table) if table["loss"].nunique() > 1 else [])]
    return write_latex(frame, path, headings=headings, best=best, within=within)


def readable_summary(table: pd.DataFrame, by: str = "loss") -> pd.DataFrame:
    """Return the summary with only the factors that vary, and its intervals as text."""
    summary = summarize_losses(table, by=by)
    shown = _keys(summary, table)
    shown["held-out AUC"] = _with_interval(summary, "auc", ".4f")
    shown["difference"] = _with_interval(summary, "difference", "+.4f")
    if "scored_fpr" in table:
        heading = f"partial AUC to {table['scored_fpr'].iloc[0]:g}"
        shown[heading] = _texts(summary["partial_auc"], ".4f")
    shown["C binds"] = _texts(summary["C_binds"], ".0%")
    shown["models"] = _texts(summary["n_used"], ".1f")
    shown["seconds"] = _texts(summary["seconds"], ".3f")
    if summary["failed"].any():
        shown["failed"] = summary["failed"]
    return shown


def _sections(table: pd.DataFrame) -> dict[str, Section]:
    factors, first, losses = varied(table), table.iloc[0], table["loss"].unique()
    setting = ", ".join(f"{factor} = {level_text(factor, first[factor])}" for factor in factors)
    where = f" Drawn at the first setting: {setting}." if factors else ""
    if table["dataset"].nunique() > MAX_PANELS:
        where += f" The first {MAX_PANELS} data sets are drawn."
    sections = {}
    verdict = loss_verdict(table)
    if len(losses) > 1:
        sections["differences"] = Section(
            "Does the loss matter?",
            verdict.text + where,
            figure=loss_plots.plot_losses(table, "difference"),
        )
    if verdict.differs:  # or else the ranks are those of noise
        sections["ranks"] = Section(
            "Mean ranks",
            "Each data set counts once; a line spans a loss's best and worst data set. Ranks "
            "ignore the size of a difference, so read them beside the intervals.",
            rank_losses(table),
            loss_plots.plot_ranks(table),
        )
    sections["auc"] = Section(
        "Held-out AUC",
        "Means over the splits, with 95% intervals that allow for the splits' shared rows (Nadeau "
        "and Bengio, 2003), or DeLong's for a single split. Judge by the paired differences: these "
        "intervals overlap even where one loss is reliably better." + _of_classes(table) + where,
        figure=loss_plots.plot_losses(table, "auc"),
    )
    if "scored_fpr" in table:
        sections["partial-auc"] = Section(
            "Held-out partial AUC",
            f"Up to a false-positive rate of {first['scored_fpr']:g}, standardised so that chance "
            "has 0.5." + where,
            figure=loss_plots.plot_losses(table, "partial_auc"),
        )
    for factor in factors:
        sections[_factor_key(factor)] = Section(
            TITLES[factor],
            "Each loss against itself at the first value, split by split, with 95% intervals if "
            "there are several splits. Other settings are at their first values.",
            readable_summary(first_setting(table, but=factor), factor),
            loss_plots.plot_factor(table, factor),
        )
    if (shares := loss_plots.plot_model_shares(table)) is not None:
        text = "Each weight over the sum of the weights' sizes, as a mean over the splits." + where
        sections["weights"] = Section("Weights", text, figure=shares)
    if (seconds := loss_plots.plot_seconds(table)) is not None:
        text = "One mark a fit, without tuning. Parallel fits slow each other down." + where
        sections["time"] = Section("Time", text, figure=seconds)
    if table["best_train_auc"].notna().any():
        sections["optimum"] = _true_optimum(table)
    sections["all"] = Section(
        "All results",
        f"The difference is from {losses[0]} at the same setting. “C binds” is the share of fits "
        "with a weight at the bound: there, C shapes the result as well as the loss.",
        readable_summary(table),
    )
    if len(troubled := table.dropna(subset="reason")):
        groups = troubled.groupby(["dataset", "loss", "status"], sort=False)["reason"]
        sections["reasons"] = Section(
            "Fits that are not certified optimal",
            table=groups.agg(fits="size", first_reason="first").reset_index(),
        )
    return sections


def _of_classes(table: pd.DataFrame) -> str:
    stated = table.reindex(columns=["multi_class"])["multi_class"].dropna()
    if stated.empty:
        return ""
    rivals = "the rest" if stated.iloc[0] == "ovr" else "each other class"
    return f" Of several classes, an AUC is the mean of each class's against {rivals}."


def _factor_key(factor: str) -> str:
    return "by-" + factor.replace("_", "-").lower()


class Verdict(NamedTuple):
    """The answer to whether the loss matters. ``text`` is empty if there is only one loss."""

    differs: bool
    text: str


def loss_verdict(table: pd.DataFrame) -> Verdict:
    """Return whether some loss differs from the first by an interval that leaves out 0."""
    reference, summary = table["loss"].iloc[0], summarize_losses(table)
    if table["loss"].nunique() == 1:
        return Verdict(False, "")
    rivals = summary[summary["loss"] != reference]
    if (others := rivals.dropna(subset="difference_low")).empty:
        return Verdict(False, f"No loss could be compared with {reference}, since fits failed.")
    better, worse = (others["difference_low"] > 0).sum(), (others["difference_high"] < 0).sum()
    if better or worse:
        finding = (
            f"Of {len(others)} paired comparisons with {reference}, {better} are better and "
            f"{worse} worse by a 95% interval that leaves out 0; by chance, about one in twenty "
            "would be."
        )
    else:
        which = "loss" if len(others) == len(rivals) else "loss that could be compared"
        finding = (
            f"No {which} differs from {reference} beyond noise: every paired 95% interval covers 0."
        )
    low, high = others["difference"].min(), others["difference"].max()
    sizes = f"The differences in held-out AUC run from {low:+.4f} to {high:+.4f}."
    if len(others) == 1:
        sizes = f"The difference in held-out AUC is {low:+.4f}."
    return Verdict(bool(better or worse), f"{finding} {sizes}")


def _true_optimum(table: pd.DataFrame) -> Section:
    summary = summarize_losses(table.dropna(subset="best_train_auc"))
    shown = _keys(summary, table)
    shown["training AUC"] = _texts(summary["train_auc"], ".4f")
    shown["short by at least"] = _texts(summary["shortfall"], ".4f")
    shown["short by at most"] = _texts(summary["shortfall_bound"], ".4f")
    return Section(
        "Distance to the true AUC optimum",
        "What each surrogate gives up against the weights with the highest AUC, both measured on "
        "the rows that chose the weights. The two ends meet where the optimum was proven.",
        shown,
    )


def _keys(summary: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    levels = {f: [level_text(f, value) for value in summary[f]] for f in varied(table)}
    return pd.DataFrame({"dataset": summary["dataset"], **levels, "loss": summary["loss"]})


def _texts(values: pd.Series, form: str) -> list[str]:
    return [number(value, form) for value in values]


def _with_interval(summary: pd.DataFrame, name: str, form: str) -> list[str]:
    spread = summary[f"{name}_high"] > summary[f"{name}_low"]
    texts = zip(_texts(summary[name], form), intervals(summary, name, form), spread, strict=True)
    return [f"{mean} ({interval})" if shown else mean for mean, interval, shown in texts]
