"""The search for a blend that puts every positive above every negative."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from elam_cvx.ranking import Tally, blend_rows, blended
from elam_cvx.validation.columns import chunks, is_sparse
from elam_cvx.validation.rows import Rows

_ROWS_A_ROUND = 40
_ROUNDS = 8
_MOST_MODELS = 200
_LEAST_AUC = 0.99


def is_separable(
    tallies: Sequence[Tally], rows: Rows | None, w: np.ndarray, auc: float, usual_box: bool
) -> bool:
    """Tell whether a blend is in hand that puts every positive above every negative, in each part.

    The first to try is the optimum ``w``, whose ``tallies`` these are. But the optimum of a bounded
    surrogate need not separate classes that could be separated. So this also tries each model
    alone and, if ``w`` comes close, a linear programme. To keep that cheap, it is done only for one
    part, dense rows in memory, and weights from 0 to C.
    """
    if all(np.less(*tally.border()) for tally in tallies):
        return True
    if rows is None or len(tallies) > 1:
        return False
    matrix, counted = rows.X, rows.counted
    ones, zeros = rows.is_positive & counted, ~rows.is_positive & counted
    if is_sparse(matrix) or not usual_box:
        return False
    if _one_model_separates(matrix, ones, zeros):
        return True
    if auc < _LEAST_AUC or matrix.shape[1] > _MOST_MODELS:
        return False
    return _search(matrix, ones, zeros, blend_rows(matrix, w))


def _separates(score: np.ndarray, ones: np.ndarray, zeros: np.ndarray) -> bool:
    return bool(score[ones].min() > score[zeros].max())


def _one_model_separates(matrix: np.ndarray, ones: np.ndarray, zeros: np.ndarray) -> bool:
    # One row of each class to start from, so that rows sorted by class also exit early.
    lowest, highest = matrix[ones.argmax()], matrix[zeros.argmax()]
    for rows in chunks(*matrix.shape):
        block = matrix[rows]
        lowest = np.minimum(lowest, block[ones[rows]].min(axis=0, initial=np.inf))
        highest = np.maximum(highest, block[zeros[rows]].max(axis=0, initial=-np.inf))
        if not (lowest > highest).any():
            return False
    return True


def _search(matrix: np.ndarray, ones: np.ndarray, zeros: np.ndarray, score: np.ndarray) -> bool:
    """Separate the worst-placed rows, add those that are now worst, and repeat."""
    from scipy.optimize import linprog

    n_rows, n_models = matrix.shape
    sign = np.where(ones, 1.0, -1.0)
    rows = np.empty(0, dtype=np.intp)
    for _ in range(_ROUNDS):
        for side in (np.flatnonzero(ones), np.flatnonzero(zeros)):
            count = min(_ROWS_A_ROUND + n_models, len(side))
            worst = np.argpartition(sign[side] * score[side], count - 1)[:count]
            rows = np.union1d(rows, side[worst])
        centred = matrix[rows] - np.median(matrix[rows], axis=0).astype(np.float64)
        size = np.abs(centred).max(axis=0)
        size[size == 0] = 1.0
        # Variables: the weights, the cut, and the margin, which is maximised.
        sides = sign[rows, None] * np.column_stack([-centred / size, np.ones(len(rows))])
        result = linprog(
            np.append(np.zeros(n_models + 1), -1.0),
            A_ub=np.column_stack([sides, np.ones(len(rows))]),
            b_ub=np.zeros(len(rows)),
            bounds=[(0, 1)] * n_models + [(None, None), (0, 1)],
        )
        if result.status != 0 or result.x[-1] <= 1e-9:
            return False
        score = blended(matrix.T, result.x[:n_models].clip(0) / size, n_rows)
        if _separates(score, ones, zeros):
            return True
    return False
