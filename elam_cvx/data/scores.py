"""A block's scores X, as the products that sums over pairs need."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from elam_cvx.summation import ROUNDOFF, rounding, row_sum

Operator = Callable[[np.ndarray], np.ndarray]

_ALL = slice(None)
_GRAM_ENTRIES = 16_000
_SANDWICH_ENTRIES = 500_000
_RUN_ENTRIES = 50_000
# Past this size of scores, a second pass to bound each column's rounding on its own pays off.
_LARGE_SCORES = 30.0


def needs_each_error(size: np.ndarray, is_sparse: bool) -> bool:
    """Tell whether a gradient's bound uses each slope's own error, and not just their total."""
    return is_sparse or bool(size.max() > _LARGE_SCORES)


class Scores:
    """A block's matrix X, of shape (n_rows, n_columns), in float64 and centred if that helps."""

    def __init__(self, x: Any) -> None:
        self._x, self.n_columns = x, x.shape[1]

    def matvec(self, w: Any) -> Any:
        """Return ``X w``, for an array or a CVXPY expression."""
        return self._x @ w

    def rmatvec(self, v: np.ndarray) -> np.ndarray:
        """Return ``X' v``, with an error within ``rounding(n_rows)``."""
        return row_sum(v, self._x)

    def combine(self, coefficients: Any) -> np.ndarray:
        """Return the sums of rows ``coefficients @ X``, for dense or sparse coefficients."""
        return coefficients @ self._x

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return a dense copy of some rows."""
        return self._x[rows]

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """Return ``X' diag(weights) X``."""
        x = self._x
        if weights.min() < 0:
            return (x.T * weights) @ x
        # A piece at a time: a fresh array as large as x would cost more to map than to multiply.
        roots, step = np.sqrt(weights)[:, None], max(256, _GRAM_ENTRIES // x.shape[1])
        gram = np.zeros((x.shape[1], x.shape[1]))
        for start in range(0, len(x), step):
            scaled = x[start : start + step] * roots[start : start + step]
            gram += scaled.T @ scaled  # NumPy halves the work for this form
        return gram

    def sandwich(self, operator: Operator, left: Any = _ALL, right: Any = _ALL) -> np.ndarray:
        """Return ``X[left]' K X[right]``, where ``operator`` applies K to dense columns."""
        return self._x[left].T @ operator(self._x[right])

    def gradient(
        self,
        slopes: np.ndarray,
        size: np.ndarray,
        noise: Callable[[], np.ndarray],
        total_noise: float | None = None,
    ) -> np.ndarray:
        """Return ``X' slopes`` and a bound on its error, of shape (2, n_columns).

        ``size`` bounds each column. ``noise()`` bounds each slope's error, beyond ordinary
        rounding; ``total_noise``, its sum, spares that call on ordinary scores.
        """
        result = np.empty((2, len(size)))
        result[0] = self.rmatvec(slopes)
        sizes, relative = np.abs(slopes), rounding(len(slopes))
        if size.max() > _LARGE_SCORES:
            result[1] = (relative * sizes + noise()) @ np.abs(self._x)
        else:
            total_noise = noise().sum() if total_noise is None else total_noise
            result[1] = (relative * sizes.sum() + total_noise) * size
        return result


class SparseScores(Scores):
    """A block's scores as a CSR matrix, which is never made dense as a whole."""

    def rmatvec(self, v: np.ndarray) -> np.ndarray:
        """Return ``X' v``. Within each of `_runs`, a column's terms are added one by one."""
        return np.asarray(sum(transposed @ v[rows] for rows, transposed in self._runs))

    def combine(self, coefficients: Any) -> np.ndarray:
        sums = coefficients @ self._x
        return sums.toarray() if hasattr(sums, "toarray") else sums

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return a sparse copy of some rows."""
        return self._x[rows]

    def gram(self, weights: np.ndarray) -> np.ndarray:
        x = self._x
        scaled = on_arrays(sparse.csr_array, x.shape, x, 0, x.shape[0])
        scaled.data = x.data * weights.repeat(np.diff(x.indptr))
        return (self._transposed.tocsr() @ scaled).toarray()

    def sandwich(self, operator: Operator, left: Any = _ALL, right: Any = _ALL) -> np.ndarray:
        transposed, x = self._x[left].T, self._x[right].tocsc()
        step = max(1, _SANDWICH_ENTRIES // x.shape[0])
        pieces = (x[:, start : start + step].toarray() for start in range(0, x.shape[1], step))
        return np.hstack([transposed @ operator(piece) for piece in pieces])

    def gradient(
        self,
        slopes: np.ndarray,
        size: np.ndarray,
        noise: Callable[[], np.ndarray],
        total_noise: float | None = None,
    ) -> np.ndarray:
        counts, totals = self._by_column

        def at_most(values: np.ndarray) -> np.ndarray:
            """Return a bound on ``|X|' values`` that needs no pass."""
            if size.max() > _LARGE_SCORES:
                return abs(self._transposed) @ values
            return np.minimum(values.sum() * size, values.max() * totals)

        n_terms = np.minimum(counts, self._runs[0][0].stop) + len(self._runs)
        error = ROUNDOFF * (8 + n_terms) * at_most(np.abs(slopes)) + at_most(noise())
        return np.array([self.rmatvec(slopes), error])

    @cached_property
    def _transposed(self) -> Any:
        return on_arrays(sparse.csc_array, self._x.shape[::-1], self._x, 0, self._x.shape[0])

    @cached_property
    def _runs(self) -> list[tuple[slice, Any]]:
        """Runs of rows with their transposes, as many as cost little, which keep each sum short."""
        x, (n_rows, n_columns) = self._x, self._x.shape
        n_runs = min(x.nnz // max(4 * n_columns, _RUN_ENTRIES), self._by_column[0].max() // 1024)
        step = -(-n_rows // max(1, int(n_runs)))
        runs = (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
        return [
            (r, on_arrays(sparse.csc_array, (n_columns, r.stop - r.start), x, r.start, r.stop))
            for r in runs
        ]

    @cached_property
    def _by_column(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of each column's entries, and the sum of their sizes."""
        x = self._x
        return np.bincount(x.indices, None, x.shape[1]), np.bincount(
            x.indices, np.abs(x.data), x.shape[1]
        )


def on_arrays(kind: type, shape: tuple[int, ...], x: Any, start: int, stop: int) -> Any:
    """Return a matrix on the memory of some rows of ``x``.

    SciPy's own slices and transposes may copy.
    """
    view, entries = kind(shape), slice(x.indptr[start], x.indptr[stop])
    view.data, view.indices = x.data[entries], x.indices[entries]
    view.indptr = x.indptr[start : stop + 1] - x.indptr[start]
    return view


def run_of(raw: Any, rows: slice) -> Any:
    """Return a view of consecutive rows, dense or sparse."""
    if not sparse.issparse(raw):
        return raw[rows]
    start, stop, _ = rows.indices(raw.shape[0])
    return on_arrays(sparse.csr_array, (stop - start, raw.shape[1]), raw, start, stop)
