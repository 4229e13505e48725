"""The outer folds of an evaluation: by count, splitter or label, grouped or in time order."""

from __future__ import annotations

import warnings
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from elam_cvx.errors import BlendWarning
from elam_cvx.stacking.folds import Fold, make_folds
from elam_cvx.validation.columns import as_codes, as_labels
from elam_cvx.validation.rows import Rows


def outer_folds(cv: Any, rows: Rows, time: Any = None, random_state: Any = None) -> list[Fold]:
    """Return splits that have both classes on both sides, and no row of weight 0."""
    if time is not None:
        groups = None if rows.groups is None else as_codes(rows.groups, "groups", len(rows))[1]
        cv = _in_time_order(cv, _moments(time, len(rows)), groups)
    elif _is_column(cv):
        labels, codes = as_codes(cv, "cv", len(rows))
        if len(labels) < 2:
            raise ValueError("cv puts every row in the same fold; at least two are needed.")
        cv = [(np.flatnonzero(codes != k), np.flatnonzero(codes == k)) for k in range(len(labels))]
    elif isinstance(cv, Integral):  # many strata, such as queries, stay whole as groups do
        rows = replace(rows, groups=rows.independent_units())
    counted = rows.counted
    folds = [(train, test[counted[test]]) for train, test in make_folds(cv, rows, random_state)]
    judged = [(train, test) for train, test in folds if rows.has_both_classes(test)]
    lack = rows.target.name_lack(np.all([rows.has_pairs(test) for _, test in folds], axis=0))
    lack += "" if rows.strata is None else " in each stratum"
    if not judged:
        raise ValueError(
            f"No test fold of cv has {rows.target.every_class}, so none has an AUC: they have "
            f"{lack}. Use fewer folds."
        )
    if len(judged) < len(folds):
        warnings.warn(
            f"Left out {len(folds) - len(judged)} of {len(folds)} test folds: they have "
            f"{lack}, and so no AUC.",
            BlendWarning,
            stacklevel=3,
        )
    return judged


def restricted(splits: Any, rows: np.ndarray, n_rows: int) -> list[Fold]:
    """Restate splits of all rows as splits of ``rows`` alone."""
    position = np.full(n_rows, -1)
    position[rows] = np.arange(len(rows))
    moved = [(position[train], position[test]) for train, test in splits]
    kept = [(train[train >= 0], test[test >= 0]) for train, test in moved]
    return [(train, test) for train, test in kept if len(train) and len(test)]


def _is_column(cv: Any) -> bool:
    if isinstance(cv, list | tuple):
        return len(cv) > 0 and np.isscalar(cv[0])
    return getattr(cv, "ndim", None) == 1


def _moments(time: Any, n_rows: int) -> np.ndarray:
    """Return each row's rank among the distinct times."""
    import pandas as pd

    times = as_labels(time, "time", n_rows)
    if isinstance(times[0], str):  # "10" sorts before "9", and "1/2/2025" has two readings
        try:
            times = pd.to_datetime(times, format="ISO8601", utc=True).tz_localize(None).to_numpy()
        except ValueError:
            raise ValueError(
                "time must hold numbers, dates, or ISO 8601 text such as '2025-01-31', "
                f"but it has other text. It starts with {str(times[0])!r}."
            ) from None
    return as_codes(times, "time", n_rows)[1]


def _in_time_order(cv: Any, moments: np.ndarray, groups: np.ndarray | None) -> list[Fold]:
    """Cut time into ``cv + 1`` periods, and test on each after training on all before it."""
    if not isinstance(cv, Integral) or int(cv) < 1:
        raise ValueError("With time, cv must be the number of test periods, at least 1.")
    n_periods, counts = int(cv) + 1, np.bincount(moments)
    if len(counts) < 2:
        raise ValueError("time is the same in every row, so no row is later than another.")
    order, ends = np.argsort(moments, kind="stable"), np.cumsum(counts)
    if len(counts) > n_periods:  # about equal numbers of rows, with equal times together
        wanted = np.arange(1, n_periods) * len(order) / n_periods
        nearest = np.searchsorted((ends[:-2] + ends[1:-1]) / 2, wanted)
        ends = np.append(np.unique(ends[nearest]), len(order))
    if len(ends) < n_periods:
        warnings.warn(
            f"Rows with equal time stay together, which leaves {len(ends) - 1} test periods, "
            f"not cv={cv}.",
            BlendWarning,
            stacklevel=4,
        )
    folds = [(order[:start], order[start:end]) for start, end in pairwise(ends)]
    if groups is not None:
        folds = [(train[~np.isin(groups[train], groups[test])], test) for train, test in folds]
        if not any(len(train) for train, _ in folds):
            raise ValueError(
                "Every earlier row shares its group with a test row, so nothing is left to train "
                "on. Give time or groups, not both."
            )
    return folds
