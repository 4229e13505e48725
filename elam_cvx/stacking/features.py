"""What a stack remembers of its training features, without keeping any row."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from elam_cvx.validation.columns import column_keys, column_names, is_sparse, model_names
from elam_cvx.validation.rows import Rows


def row_hashes(X: Any) -> np.ndarray:
    """Return a 64-bit hash of each row, in which numbers count in single precision."""
    if is_sparse(X):
        X = X.tocsr() @ np.random.default_rng(0).normal(size=(X.shape[1], 1))
    cells = np.asarray(X)
    with np.errstate(over="ignore"):  # boosters see float32, whatever type the numbers came in
        frame = pd.DataFrame(cells.astype(np.float32) if cells.dtype.kind in "biuf" else cells)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def digest_of(X: Any, rows: Rows) -> str | None:
    """Return one checksum of the features ``X`` and the classes of ``rows``, in any order.

    It is None for features that are no table or list of texts.
    """
    try:
        hashes = row_hashes(X)
    except (TypeError, ValueError):
        return None
    return f"{int((hashes * (2 * rows.kinds.astype(np.uint64) + 1)).sum()):016x}"


def missing_shares(X: Any) -> dict[str, float]:
    """Return each column's share of missing values, for a frame or a NumPy matrix."""
    if len(getattr(X, "shape", ())) != 2:
        return {}
    if not isinstance(X, pd.DataFrame | np.ndarray):  # polars and Arrow, a column at a time
        return {str(key): float(pd.isna(np.asarray(X[key])).mean()) for key in column_keys(X) or ()}
    names = column_names(X) or model_names(None, X.shape[1])
    return dict(zip(names, np.mean(pd.isna(X), axis=0).tolist(), strict=True))
