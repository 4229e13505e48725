"""Means over splits with paired intervals, and mean ranks over data sets."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from elam_cvx.feasible.box import shares_of
from elam_cvx.validation.settings import as_choice

FACTORS = ("loss", "C", "folds", "scale", "n_pairs", "positive_rate")
_LEVEL = 0.95


def summarize_losses(table: pd.DataFrame, *, by: str = "loss") -> pd.DataFrame:
    """Average a `compare_losses` table over its splits, with 95% intervals.

    Splits share training rows, so their results vary less than independent ones would. The
    intervals allow for that by the corrected t statistic of Nadeau and Bengio (2003). With a
    single split they are DeLong's, which the table holds for differences between losses only.

    Parameters
    ----------
    table : DataFrame
    by : {"loss", "C", "folds", "scale", "n_pairs", "positive_rate"}
        ``difference`` is held-out AUC minus that at this factor's first value, split by split,
        with all else equal.

    Returns
    -------
    DataFrame
        A row for each data set, setting and loss.
    """
    as_choice(by, "by", FACTORS)
    rows = []
    for _, cell in _groups(table, ["dataset", *(factor for factor in FACTORS if factor != by)]):
        levels = [fits.set_index("split") for _, fits in _groups(cell, [by])]
        rows += [_summarize(fits, levels[0], delong=by == "loss") for fits in levels]
    keys = ["dataset", *FACTORS]
    return pd.DataFrame(rows).astype(table.dtypes[keys].to_dict())


def rank_losses(table: pd.DataFrame, *, by: str = "loss") -> pd.DataFrame:
    """Rank the values of ``by`` by mean held-out AUC, 1 being best, and average over data sets.

    Ranks are taken within each data set and setting, and each data set counts once. Ties share
    their ranks, and a loss that failed on any split comes last there.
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
    """The factors, besides the loss, that take several values within a data set."""
    counts = table.groupby("dataset")[list(FACTORS[1:])].nunique(dropna=False).max()
    return [factor for factor in FACTORS[1:] if counts[factor] > 1]


def weights_by_fit(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each fit and model, with its weight and its share of the total."""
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
    reach = stats.t.ppf((1 + _LEVEL) / 2, count - 1) * error
    return values.mean() - reach, values.mean() + reach
