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

    The blender minimises the mean of ``loss(s_i - s_j)`` over all pairs of a positive i and a
    negative j, where ``s = scores @ w`` and ``0 <= w <= C``. It then fits a calibration and a
    threshold to the blended score.

    A fit keeps the options that it was made with. Setting them afterwards changes neither the
    summary, a report nor a saved file, except for ``cost`` and ``operating_point``.

    Parameters
    ----------
    loss : str, Loss or function, default="logistic"
        The penalty on a pair's difference. Its parameters can be set and searched under names
        such as ``loss__margin``.
    C : float, default=10.0
        The upper bound on each weight.
    bounds, max_fpr, aggregate
        Signed or infinite bounds, partial AUC, and how strata combine, as in `PairwiseProblem`.
    pos_label : optional
        The label that high scores stand for, which by default is the greater. If it is
        ``classes_[0]``, its probability is the first column, and a low `decision_function`
        speaks for it.
    scale : {"auto", "raw", "logit", "rank"}, default="auto"
        Blend the scores as they are, as log-odds, or as ranks among the training rows. "logit"
        leaves columns with values outside [0, 1] as they are. The weights, their bounds and any
        constraints apply on that scale.

        "auto" takes the scale with the least optimal objective. That costs three more solves,
        which each have their own ``time_limit`` and ignore ``max_models``. Above 100,000 rows they
        use at most 12,000 of each class, unless the rows are in more than about 100 strata.
    constraints, penalty : ready-made term, function of a CVXPY variable, or list, optional
        Conditions on the weights, and a term to add to the objective, as in `PairwiseProblem`.
        Ready-made terms can be searched under names such as ``penalty__strength``, or
        ``constraints__0__share`` for the first of a list.
    max_models : int, optional
        Use at most this many models.
    solver, tol, max_iter, time_limit
        The solver and when it stops, as in `PairwiseProblem.solve`.
    n_pairs : int, optional
        Solve on this many sampled pairs. ``certificate_`` still judges over all pairs.
    calibration : {"auto", "sigmoid", "isotonic", None}, default="auto"
        "auto" fits a sigmoid, which takes the blended score's log-odds if that is a probability.
        None is the paper's method: it keeps the scale raw, needs scores in [0, 1], and takes the
        blended score as the probability.
    cost : float in (0, 1), optional
        The ratio ``cost_FP / (cost_FP + cost_FN)``. `predict` uses the threshold with the least
        such error on the training rows, or probability one half by default. Changing the cost
        needs no refit.
    operating_point : dict, optional
        An aim that sets the threshold in place of ``cost``, such as ``{"fpr": 0.01}``. Its key is
        "fpr", "recall", "precision" or "rate", as in `threshold_at`. Changing it needs no refit.
    multi_class : {"ovr", "ovo"}, default="ovr"
        With several classes, minimise the mean of the one-vs-rest or of the one-vs-one risks.
    multi_label : {"shared", "separate"}, default="shared"
        With several labels, fit one set of weights, or a set for each label.
    missing : {"error", "fill"}, default="error"
        With "fill", a score that is NaN is predicted from the row's other scores, in the fit and
        later. Each row needs at least one score, and prediction then reads every model's column.
    random_state : int or RandomState, optional
        The seed for the sampling of pairs and for a user's solver. None is the same as 0.

    Attributes
    ----------
    weights_ : ndarray of shape (n_models,)
        The optimal weights, each in [0, ``C``] or within ``bounds``.
    normalized_weights_ : ndarray of shape (n_models,)
        The weights of the blended score. Their sizes sum to 1, or all are 0.
    names_ : tuple of str
        The models' names, which are a frame's columns or else "x0", "x1", ...
    solution_ : Solution
        The solver's result. With ``n_pairs``, it describes the sample of pairs.
    certificate_ : Certificate
        The objective, the lower bound and their gap, always over all pairs.
    scale_ : {"raw", "logit", "rank"}
        The scale that was used.
    training_auc_ : float
        The AUC on the rows that chose the weights, which is therefore optimistic.
    threshold_ : float
        The blended score above which a row is called positive.
    blend_ : FrozenBlend
        The predictor as plain data. Several classes have a record with the same methods.
    classes_ : ndarray
        The labels in sorted order, whatever ``pos_label`` is.
    n_iter_, n_features_in_, feature_names_in_
        The number of iterations, and the number and the names of the columns.

    Warns
    -----
    BlendWarning
        A fit gives one warning for all of these findings.

        - One model outranks the blend by 2% of the blend's 1 - AUC and by 1.5 standard errors,
          and no constraint, penalty, ``max_fpr`` or ``aggregate`` explains it.
        - With ``calibration=None``, the mean probability misses the base rate by a factor of 1.4
          in the odds and by 4 standard errors.
        - A model's AUC is under 0.4 and 4 standard errors below chance, and its weight cannot be
          negative.
        - A column is 1 minus another. The one that ranks worse is held at 0, unless ``bounds`` is
          given, the constraints need it, or there are several classes.

        A few hundred pairs screen every column, and the suspects are ranked on up to 5,000 rows
        of each class. Streamed rows cost one more pass. A sparse matrix is checked only for
        reversed columns.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx import ELAMBlender
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=400)
    >>> scores = {"good": y + rng.normal(size=400), "weak": y + 2 * rng.normal(size=400)}
    >>> blender = ELAMBlender(scale="raw").fit(scores, y)
    >>> blender.names_, blender.normalized_weights_.round(1).tolist()
    (('good', 'weak'), [0.9, 0.1])
    >>> bool(blender.certificate_.gap < 1e-8)
    True
    >>> blender.predict({"good": [2.0, -1.0], "weak": [1.0, 0.0]}).tolist()
    [1, 0]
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
        """Find the weights, and then the calibration and the thresholds.

        Parameters
        ----------
        scores : array, frame or SciPy sparse matrix of shape (n_samples, n_models)
            Out-of-fold predictions, where greater means more likely to be positive. A mapping from
            the models' names to their vectors also works. For several classes or labels, the shape
            is (n_samples, n_classes, n_models), and a mapping holds matrices or frames.
            A Dask array or frame, a Parquet path, a PyArrow data set, or a memory map of over
            5,000,000 rows is streamed.
        y : array-like of shape (n_samples,)
            The classes. Several labels have a column each, of 0, 1, and NaN for not known.
            For a streamed table, ``y`` and ``sample_weight`` may name its columns.
        sample_weight : array-like of shape (n_samples,), optional
            Weight 2 is the same as a repeated row, and weight 0 as a removed one.
        strata : array-like of shape (n_samples,), optional
            Pair rows only within a stratum, such as a fold, a query or a site.

        Returns
        -------
        ELAMBlender
            The fitted blender itself.
        """
        fit = fit_blend(scores, self._begin_fit(y), BlendOptions.of(self), sample_weight, strata)
        return self._keep(fit)._keep_columns(scores)

    def decision_function(self, X: Any) -> Any:
        """Return how far each blended score is past ``threshold_``, toward ``classes_[1]``.

        Parameters
        ----------
        X : array, frame or mapping
            The scores of new rows. Named columns are matched by name, and only those in use are
            read. An array needs every column, in the fitted order.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The values to rank by. Dask input gives a lazy array.
        """
        return _apply(self.blend_, "decision_function", X)

    def predict_proba(self, X: Any) -> Any:
        """Return the calibrated probability of each class.

        Parameters
        ----------
        X : array, frame or mapping
            The scores of new rows. Named columns are matched by name, and only those in use are
            read. An array needs every column, in the fitted order.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns follow ``classes_``. Dask input gives a lazy array.
        """
        return _apply(self.blend_, "predict_proba", X)

    def predict(self, X: Any) -> Any:
        """Return ``classes_[1]`` where `decision_function` is positive, and else ``classes_[0]``.

        Parameters
        ----------
        X : array, frame or mapping
            The scores of new rows. Named columns are matched by name, and only those in use are
            read. An array needs every column, in the fitted order.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels. Several classes give the likeliest one, and several labels a column of 0
            and 1 each. Dask input gives a lazy array.
        """
        return _apply(self.blend_, "predict", X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.scale in ("raw", "auto") and self.missing != "fill"
        tags.input_tags.allow_nan = self.missing == "fill"
        tags.classifier_tags.poor_score = True  # weights are non-negative: made for scores, not X
        return tags


def _apply(blend: Blend, name: str, X: Any) -> Any:
    """Apply the blend's method ``name`` to X, a partition at a time if X is a Dask collection."""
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
