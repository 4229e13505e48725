"""`ELAMBlender`: weights for scores that you already have."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, metadata_routing

from elam_cvx import defaults
from elam_cvx.blend.fit import fit_blend
from elam_cvx.blend.frozen_classes import Blend
from elam_cvx.blend.options import BlendOptions
from elam_cvx.problem.streams import is_dask
from elam_cvx.stacking.estimator import BlendEstimator


class ELAMBlender(BlendEstimator):
    """Blend the columns of a score matrix for the best AUC, with a certificate of optimality.

    Minimises the mean of ``loss(s_i - s_j)`` over all pairs of a positive i and a negative j,
    where ``s = scores @ w`` and ``0 <= w <= C``.

    Parameters
    ----------
    loss : str, Loss or function, default="logistic"
        Its parameters can be set and searched as, say, ``loss__margin``.
    C : float, default=10.0
        The upper bound on each weight.
    bounds, max_fpr, aggregate
        As in `PairwiseProblem`: signed or infinite bounds, partial AUC, and how strata combine.
    pos_label : optional
        The label that high scores stand for; by default the greater.
    scale : {"auto", "raw", "logit", "rank"}, default="auto"
        Blend the scores as they are, as log-odds, or as ranks among the training rows. "auto"
        chooses among these on the training rows. "logit" leaves columns with values outside
        [0, 1] as they are. The weights, their bounds and any constraints apply on that scale.
    constraints, penalty : ready-made, function of a CVXPY variable, or a list of them, optional
    max_models : int, optional
        Use at most this many models.
    solver, tol, max_iter, time_limit
        As in `PairwiseProblem.solve`.
    n_pairs : int, optional
        Solve on this many sampled pairs. ``certificate_`` still judges over all pairs.
    calibration : {"auto", "sigmoid", "isotonic", None}, default="auto"
        "auto" fits a sigmoid, which takes the blended score's log-odds if that is a probability.
        None is the paper's method: it keeps the scale raw, needs scores in [0, 1], and takes the
        blended score as the probability.
    cost : float in (0, 1), optional
        ``cost_FP / (cost_FP + cost_FN)``: `predict` uses the threshold with the least such error
        on the training rows. With None it uses probability one half. Changing it needs no refit.
    operating_point : dict, optional
        In place of ``cost``: one of ``fpr``, ``recall``, ``precision`` and ``rate``, as in
        `threshold_at`, such as ``{"fpr": 0.01}``. Changing it needs no refit.
    multi_class : {"ovr", "ovo"}, default="ovr"
        With several classes, the mean risk of each against the rest, or against each other.
    multi_label : {"shared", "separate"}, default="shared"
        With several labels, one set of weights, or a set for each.
    missing : {"error", "fill"}, default="error"
        With "fill", a score that is NaN is predicted from the row's other scores, in the fit and
        later. Each row needs at least one score, and prediction then reads every model's column.
    random_state : int or RandomState, optional
        Seeds the sampling of pairs and a user's solver. None is the same as 0.

    Attributes
    ----------
    weights_ : ndarray of shape (n_models,)
    normalized_weights_ : ndarray of shape (n_models,)
        The weights of the blended score. Their sizes sum to 1, or all are 0.
    names_ : tuple of str
        A frame's columns, or "x0", "x1", ...
    solution_ : Solution
        Of the problem that was solved: with ``n_pairs``, the sample.
    certificate_ : Certificate
        Always over all pairs.
    scale_ : {"raw", "logit", "rank"}
    training_auc_ : float
        On the rows that chose the weights, and so optimistic.
    threshold_ : float
    blend_ : FrozenBlend
    classes_ : ndarray
        Sorted, whatever ``pos_label`` is.
    n_iter_, n_features_in_, feature_names_in_
        As usual in scikit-learn.
    """

    # The first argument is the data, although it is not called X.
    __metadata_request__fit: ClassVar = {"scores": metadata_routing.UNUSED}

    def __init__(
        self,
        *,
        loss: Any = defaults.LOSS,
        C: float = defaults.C,
        scale: str = defaults.SCALE,
        constraints: Any = None,
        penalty: Any = None,
        max_models: int | None = None,
        solver: Any = defaults.SOLVER,
        tol: float = defaults.TOL,
        max_iter: int | None = None,
        time_limit: float | None = None,
        n_pairs: int | None = None,
        calibration: str | None = defaults.CALIBRATION,
        cost: float | None = None,
        random_state: Any = None,
        bounds: Any = None,
        max_fpr: float | None = None,
        aggregate: str = defaults.AGGREGATE,
        pos_label: Any = None,
        operating_point: Any = None,
        multi_class: str = defaults.MULTI_CLASS,
        multi_label: str = defaults.MULTI_LABEL,
        missing: str = defaults.MISSING,
    ) -> None:
        self.loss = loss
        self.C = C
        self.scale = scale
        self.constraints = constraints
        self.penalty = penalty
        self.max_models = max_models
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.n_pairs = n_pairs
        self.calibration = calibration
        self.cost = cost
        self.random_state = random_state
        self.bounds = bounds
        self.max_fpr = max_fpr
        self.aggregate = aggregate
        self.pos_label = pos_label
        self.operating_point = operating_point
        self.multi_class = multi_class
        self.missing = missing
        self.multi_label = multi_label

    def fit(
        self,
        scores: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Self:
        """Find the weights, then the calibration and the thresholds.

        Parameters
        ----------
        scores : array, frame or SciPy sparse matrix of shape (n_samples, n_models)
            Out-of-fold predictions; greater means more likely to be positive. Or a mapping from
            the models' names to their vectors. For several classes or labels, the shape is
            (n_samples, n_classes, n_models), and a mapping holds matrices or frames.
            A Dask array or frame, a Parquet path, a PyArrow data set, or a memory map of over
            5,000,000 rows is streamed.
        y : array-like of shape (n_samples,)
            For several labels, a column of 0 and 1 for each.
            For a streamed table, this and ``sample_weight`` may name its columns.
        sample_weight : array-like of shape (n_samples,), optional
            Weight 2 is the same as a repeated row, and weight 0 as a removed one.
        strata : array-like of shape (n_samples,), optional
            Pair rows only within a stratum: a fold, a query, a site.
        """
        fit = fit_blend(scores, self._begin_fit(y), BlendOptions.of(self), sample_weight, strata)
        return self._keep(fit)._keep_columns(scores)

    def decision_function(self, X: Any) -> Any:
        """How far the blended score is past ``threshold_`` toward ``classes_[1]``. Rank by this.

        Lazy for Dask input.
        """
        return _apply(self.blend_, "decision_function", X)

    def predict_proba(self, X: Any) -> Any:
        """The probabilities of ``classes_``, a column for each. Lazy for Dask input."""
        return _apply(self.blend_, "predict_proba", X)

    def predict(self, X: Any) -> Any:
        """``classes_[1]`` where ``decision_function`` is positive. Lazy for Dask input."""
        return _apply(self.blend_, "predict", X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.scale in ("raw", "auto") and self.missing != "fill"
        tags.input_tags.allow_nan = self.missing == "fill"
        tags.classifier_tags.poor_score = True  # weights are non-negative: made for scores, not X
        return tags


def _apply(blend: Blend, name: str, X: Any) -> Any:
    """That method of the blend, a partition at a time if X is Dask's."""
    method = getattr(blend, name)
    if not is_dask(X):
        return method(X)
    import dask
    import dask.array as da

    from elam_cvx.data.dask_rows import refuse_shuffled

    refuse_shuffled(X)
    if isinstance(X, da.Array):
        whole_rows = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        parts, lengths = whole_rows.to_delayed().ravel(), X.chunks[0]
    else:
        parts = X.to_delayed()
        lengths = [np.nan] * len(parts)
    classes = [len(blend.column_labels)] if blend.column_labels else []
    lazy, empty = dask.delayed(method), method(np.zeros((1, *classes, len(blend.names))))[:0]
    return da.concatenate(
        [
            da.from_delayed(lazy(part), (length, *empty.shape[1:]), meta=empty)
            for part, length in zip(parts, lengths, strict=True)
        ]
    )
