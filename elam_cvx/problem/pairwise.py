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

    With ``s = scores @ w``, the objective is the mean of ``loss(s[i] - s[j])`` over all pairs of a
    positive row i and a negative row j, plus ``penalty(w)``. By default each weight lies from 0 to
    ``C``. `solve` finds the optimum with a proven gap, and `certify` gives the gap of any other
    weights.

    Parameters
    ----------
    scores : array, frame or SciPy sparse matrix of shape (n_samples, n_models)
        Out-of-fold predictions, or features. An array of over 1,000,000 entries is read in place,
        so do not change it while the problem is in use. A Dask array or frame, a Parquet path or a
        PyArrow data set is streamed.
    y : array of shape (n_samples,), Graded, Survival or Preferences
        The rows' two labels, or for a streamed table a column's name. An object from
        `elam_cvx.labels` gives its own pairs in place of those of a positive and a negative.
    loss : str, elam_cvx.losses.Loss or function of a CVXPY expression
        The cost of a pair. The names are ``"logistic"``, ``"exponential"``, ``"squared"``,
        ``"hinge"``, ``"squared_hinge"``, ``"smoothed_hinge"``, ``"huber"`` and ``"sigmoid"``.
    C : float
        The upper bound on each weight, unless ``bounds`` gives another.
    sample_weight : array of shape (n_samples,), optional
        The rows' weights. A pair weighs the product of its two rows' weights.
    names : sequence of str, optional
        The models' names, which by default are a frame's columns. For a streamed table, they choose
        the columns to blend.
    strata : array of shape (n_samples,), optional
        Each row's stratum. Rows are paired only within a stratum.
    constraints, penalty : optional
        Each is a function of the CVXPY variable ``w``, an object from ``elam_cvx.constraints``, or
        a list of those.
    max_models : int, optional
        At most this many weights may differ from 0.
    bounds : (lower, upper), optional
        Each is a number, one number a model, or a mapping by name in which other models keep 0 or
        ``C``. They may be negative or infinite, and None is infinite too.
    max_fpr : float in (0, 1], optional
        Count only this share of the negatives' weight, the highest-scoring, as partial AUC does.
    aggregate : {"pooled", "macro", "worst"}
        How strata are combined: by the mean over all their pairs, the mean of their risks, or the
        greatest risk.
    pos_label : optional
        The label that high scores stand for. By default it is the greater one.

    Attributes
    ----------
    names : tuple of str
        The models' names. This and the other attributes are read-only.
    n_models, n_pairs : int
        The number of weights, and the number of pairs whose weight is above 0.
    classes : ndarray
        With two classes, the negative label and then the positive one.
    loss : elam_cvx.losses.Loss
        The problem's own copy of the loss.
    bounds : tuple of two ndarrays
        The lower and the upper bound of each weight.
    C, max_models, max_fpr, aggregate
        The options of those names.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
    >>> y = [1, 1, 1, 0, 0, 0]
    >>> problem = PairwiseProblem(scores, y)
    >>> solution = problem.solve()
    >>> print(solution.status, round(solution.objective, 4), solution.gap <= 1e-8)
    optimal 0.3761 True
    >>> round(float(problem.certify([1.0, 1.0]).gap), 4)
    0.1807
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
