"""The checked input of an evaluation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from elam_cvx.metrics.inputs import as_codes, as_column, as_numbers, as_weights, split_classes


@dataclass(frozen=True, eq=False)
class Rows:
    """``X`` as it was given, and everything else as arrays with one value a row."""

    X: Any
    y: np.ndarray
    classes: np.ndarray
    positive: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None
    strata: np.ndarray | None
    champion: pd.Series | None

    @classmethod
    def checked(
        cls, X: Any, y: Any, sample_weight: Any, groups: Any, strata: Any, champion: Any
    ) -> Rows:
        from sklearn.utils import indexable

        if not hasattr(X, "shape") and (isinstance(X, str) or not hasattr(X, "__len__")):
            raise ValueError(f"X must be a table, array or list of rows, not {type(X).__name__}.")
        (X,) = indexable(X)
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        classes, positive = split_classes(y, n_rows)
        return cls(
            X,
            as_column(y, "y"),
            classes,
            positive,
            as_weights(sample_weight, positive),
            None if groups is None else as_codes(groups, "groups", n_rows)[1],
            None if strata is None else as_codes(strata, "strata", n_rows)[1],
            None if champion is None else _champion(champion, X, n_rows),
        )


def _champion(champion: Any, X: Any, n_rows: int) -> pd.Series:
    if np.ndim(champion):
        name = getattr(champion, "name", None)
        values = as_numbers(champion, "champion", n_rows)
        return pd.Series(values, name="champion" if name is None else str(name))
    if not hasattr(X, "columns"):
        raise ValueError(
            f"champion={champion!r} names a column, but X has no column names. "
            "Pass X as a frame, or the champion's scores themselves."
        )
    columns = list(X.columns)
    if columns.count(champion) != 1:
        raise ValueError(f"champion={champion!r} must name one column of X, which has {columns}.")
    return pd.Series(as_numbers(X[champion], f"champion {champion!r}", n_rows), name=str(champion))
