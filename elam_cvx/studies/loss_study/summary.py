"""Means over splits with paired intervals, and mean ranks over data sets."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from elam_cvx.feasible.box import shares_of
from elam_cvx.studies.loss_study.judging import LEVEL
from elam_cvx.validation.settings import as_choice

FACTORS = ("loss", "C", "folds", "scale", "n_pairs", "positive_rate")


def summarize_losses(table: pd.DataFrame, *, by: str = "loss") -> pd.DataFrame:
    """Average a `compare_losses` table over its splits, with 95% intervals.

    Splits share training rows, so their results vary less than independent ones would. The
    intervals allow for that by the corrected t statistic of Nadeau and Bengio (2003). With a single
    split they are DeLong's, which the table holds for differences between losses only.

    Parameters
    ----------
    table : DataFrame
        The result of `compare_losses`.
    by : {"loss", "C", "folds", "scale", "n_pairs", "positive_rate"}
        The factor to compare. ``difference`` is the held-out AUC minus that at this factor's first
        value, split by split, with all else equal.

    Returns
    -------
    DataFrame
        The table has a row for each data set, setting and loss.

        - ``splits`` and ``failed`` count the fits that succeeded and those that failed.
        - ``auc``, ``difference`` and ``partial_auc`` are means, with their intervals in the columns
          that end in ``_low`` and ``_high``.
        - ``train_auc``, ``gap`` and ``n_used`` are means, and ``seconds`` is a median.
        - ``C_binds`` is the share of fits with a weight at its bound.
        - ``shortfall`` is the mean by which the training AUC is below the best one found, and
          ``shortfall_bound`` is the most by which it can be below the best there is.

    Examples
    --------
    >>> from elam_cvx.studies.loss_study import Dataset, compare_losses, summarize_losses
    >>> from elam_cvx.studies.solver_study import make_instance
    >>> instance = make_instance(n_rows=200, n_models=3)
    >>> data = Dataset(instance.scores, instance.y)
    >>> table = compare_losses(data, ["logistic", "squared"], cv=2, n_jobs=1)
    >>> summarize_losses(table)[["loss", "splits", "failed"]].to_numpy().tolist()
    [['logistic', 2, 0], ['squared', 2, 0]]
    """
    as_choice(by, "by", FACTORS)
    rows = []
    for _, cell in _groups(table, ["dataset", *(factor for factor in FACTORS if factor != by)]):
        levels = [fits.set_index("split") for _, fits in _groups(cell, [by])]
        rows += [_summarize(fits, levels[0], delong=by == "loss") for fits in levels]
    keys = ["dataset", *FACTORS]
    return pd.DataFrame(rows).astype(table.dtypes[keys].to_dict())


def rank_losses(table: pd.DataFrame, *, by: str = "loss") -> pd.DataFrame:
    """Rank the losses by mean held-out AUC, and average their ranks over the data sets.

    Ranks are taken within each data set and setting, with 1 for the best, and each data set counts
    once. Ties share their ranks, and a loss that failed on any split comes last there.

    Parameters
    ----------
    table : DataFrame
        The result of `compare_losses`.
    by : {"loss", "C", "folds", "scale", "n_pairs", "positive_rate"}
        The factor whose values are ranked.

    Returns
    -------
    DataFrame
        The table has a row for each value of ``by``, the best first. It has the ``mean_rank``, the
        ``best_rank`` and the ``worst_rank`` over the data sets, and their number as ``datasets``.

    Examples
    --------
    >>> from elam_cvx.studies.loss_study import Dataset, compare_losses, rank_losses
    >>> from elam_cvx.studies.solver_study import make_instance
    >>> instance = make_instance(n_rows=200, n_models=3)
    >>> data = Dataset(instance.scores, instance.y)
    >>> table = compare_losses(data, ["logistic", "squared"], cv=2, n_jobs=1)
    >>> list(rank_losses(table))
    ['loss', 'mean_rank', 'best_rank', 'worst_rank', 'datasets']
    """
    summary = summarize_losses(table, by=by)
    cells = ["dataset", *(factor for factor in FACTORS if factor != by)]
    summary["merit"] = summary["auc"].round(12).where(summary["failed"] == 0, -1.0)
    summary["rank"] = _groups(summary, cells)["merit"].rank(ascending=False)
    ranks = _groups(summary, [by, "dataset"])["rank"].mean().reset_index()
    means = _groups(ranks, [by])["rank"].agg(
        mean_rank="mean", best_rank="min", worst_rank="max", datasets="size"
    )
    return means.reset_index().sort_values("mean_rank", kind="stable", ignore_index=True)


def varied(table: pd.DataFrame) -> list[str]:
    """Return the factors, besides the loss, that take several values within a data set."""
    counts = table.groupby("dataset")[list(FACTORS[1:])].nunique(dropna=False).max()
    return [factor for factor in FACTORS[1:] if counts[factor] > 1]


def weights_by_fit(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each fit and model, with its weight and its share of the total."""
    fits = table.dropna(subset="weights")
    weights = [np.array(list(named.values())) for named in fits["weights"]]
    rows = np.repeat(np.arange(len(fits)), [len(w) for w in weights])
    return (
        fits[["dataset", *FACTORS, "split"]]
        .iloc[rows]
        .reset_index(drop=True)
        .assign(
            model=[name for named in fits["weights"] for name in named],
            weight=np.concatenate([[], *weights]),
            share=np.concatenate([[], *map(shares_of, weights)]),
        )
    )


def _groups(frame: pd.DataFrame, keys: list[str]) -> Any:
    return frame.groupby(keys, sort=False, dropna=False)


def _summarize(fits: pd.DataFrame, reference: pd.DataFrame, *, delong: bool) -> dict[str, Any]:
    done = fits.dropna(subset="auc")
    row = {key: fits[key].iloc[0] for key in ("dataset", *FACTORS)}
    row |= {"splits": len(done), "failed": len(fits) - len(done)}
    differences = (done["auc"] - reference["auc"]).dropna()
    partial = done.reindex(columns=["partial_auc"])["partial_auc"]
    for name, values, lowest in (("auc", done["auc"], 0.0), ("difference", differences, -1.0)):
        low, high = np.clip(_interval(values, done["test_to_train"].mean()), lowest, 1.0)
        if len(values) == 1 and (delong or name == "auc"):
            low, high = done.loc[values.index[0], [f"{name}_low", f"{name}_high"]]
        row |= {name: values.mean(), f"{name}_low": low, f"{name}_high": high}
    low, high = np.clip(_interval(partial, done["test_to_train"].mean()), 0.0, 1.0)
    return row | {
        "train_auc": done["train_auc"].mean(),
        "shortfall": (done["best_train_auc"] - done["train_auc"]).mean(),
        "shortfall_bound": (done["train_auc_bound"] - done["train_auc"]).mean(),
        "gap": done["gap"].mean(),
        "C_binds": done["C_binds"].astype(float).mean(),
        "n_used": done["n_used"].astype(float).mean(),
        "seconds": done["seconds"].median(),
        "partial_auc": partial.mean(),
        "partial_auc_low": low,
        "partial_auc_high": high,
    }


def _interval(values: pd.Series, test_to_train: float) -> tuple[float, float]:
    count = len(values)
    if count < 2:
        return np.nan, np.nan
    error = np.sqrt(values.var(ddof=1) * (1 / count + test_to_train))
    half_width = stats.t.ppf((1 + LEVEL) / 2, count - 1) * error
    return values.mean() - half_width, values.mean() + half_width
