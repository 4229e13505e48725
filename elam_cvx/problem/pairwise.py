"""The problem that users build, solve and check weights against."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from elam_cvx import defaults
from elam_cvx.errors import BlendWarning
from elam_cvx.problem.core import Problem
from elam_cvx.problem.inputs import pairs_of
from elam_cvx.problem.options import ProblemOptions
from elam_cvx.problem.streams import is_stream, open_stream
from elam_cvx.solution import Solution
from elam_cvx.validation.rows import Rows


class PairwiseProblem(Problem):
    """Minimise the mean loss over positive-negative pairs, plus a penalty, within bounds.

    Parameters
    ----------
    scores : array, frame or SciPy sparse matrix of shape (n_samples, n_models)
        Out-of-fold predictions. An array of over 1,000,000 entries is read in place, so do not
        change it while the problem is in use.
        A Dask array or frame, a Parquet path or a PyArrow data set is streamed.
    y : array of shape (n_samples,), Graded, Survival or Preferences
        Two labels; for a streamed table, a column's name. Or an order from `elam_cvx.labels`,
        whose pairs take the place of those of a positive and a negative.
    loss : str, elam_cvx.losses.Loss or function of a CVXPY expression
    C : float
        The upper bound on each weight, unless ``bounds`` gives another.
    bounds : (lower, upper), optional
        Each is a number, one number a model, or a mapping by name in which other models keep 0 or
        ``C``. They may be negative or infinite; None is infinite too.
    sample_weight : array of shape (n_samples,), optional
        A pair weighs the product of its rows' weights.
    names : sequence of str, optional
        Of the models; a frame's columns by default. For a streamed table, the columns to blend.
    strata : array of shape (n_samples,), optional
        Rows are paired only within a stratum.
    constraints, penalty : optional
        A function of the CVXPY variable ``w``, an object from ``elam_cvx.constraints``, or a list.
    max_models : int, optional
        At most this many weights may differ from 0.
    max_fpr : float in (0, 1], optional
        Count only this share of the negatives' weight, the highest-scoring: partial AUC.
    aggregate : {"pooled", "macro", "worst"}
        Over strata: the mean over all their pairs, the mean of their risks, or the greatest risk.
    pos_label : optional
        The label that high scores stand for; by default the greater. It is ``classes[1]``.

    Attributes
    ----------
    names, n_models, n_pairs, classes, loss, C, bounds, max_models, max_fpr, aggregate
        Read-only.
    """

    def __init__(
        self,
        scores: Any,
        y: Any,
        *,
        loss: Any = defaults.LOSS,
        C: float = defaults.C,
        sample_weight: Any = None,
        names: Sequence[Any] | None = None,
        strata: Any = None,
        constraints: Any = None,
        penalty: Any = None,
        max_models: int | None = None,
        bounds: Any = None,
        max_fpr: float | None = None,
        aggregate: str = defaults.AGGREGATE,
        pos_label: Any = None,
    ) -> None:
        options = ProblemOptions(
            loss=loss,
            C=C,
            bounds=bounds,
            constraints=constraints,
            penalty=penalty,
            max_models=max_models,
            max_fpr=max_fpr,
            aggregate=aggregate,
            pos_label=pos_label,
        )
        options = replace(options, loss=options.checked_loss())  # before any data are read
        if is_stream(scores):
            data = open_stream(scores, y, sample_weight, strata, pos_label, names).pairs()
        else:
            about = {"names": names, "strata": strata, "pos_label": pos_label}
            data = pairs_of(Rows.of_scores(scores, y, sample_weight, **about))
        super().__init__(data, options)

    def _warn(self, solution: Solution) -> None:
        super()._warn(solution)
        for note in solution.notes:
            warnings.warn(note, BlendWarning, stacklevel=3)
