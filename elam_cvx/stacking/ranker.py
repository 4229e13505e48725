"""`ELAMRanker`: the exact linear ranker, for every kind of label."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from elam_cvx import defaults
from elam_cvx.blend.fit import fit_ranking
from elam_cvx.blend.options import BlendOptions
from elam_cvx.constraints import Ridge
from elam_cvx.metrics.orders import concordance_of
from elam_cvx.stacking.estimator import FitEstimator
from elam_cvx.validation.rows import Rows
from elam_cvx.validation.settings import as_positive


class ELAMRanker(FitEstimator):
    """Find the linear score that best ranks the rows, with a certificate of optimality.

    It minimises the mean of ``loss(s_i - s_j)`` over all pairs in which row i should outrank row
    j, plus ``alpha * sum(w**2)``, where ``s = X @ w``. The columns may be features or models'
    scores. The ridge treats all columns alike, so standardise features that differ in their units.

    Parameters
    ----------
    alpha : float, default=1e-4
        The strength of the ridge. With 0 there is none.
    C : float, optional
        Keep each weight from 0 to ``C``. Without it and without ``bounds``, the weights are free.
    loss, bounds, constraints, penalty, max_models, max_fpr, aggregate, pos_label
        The problem, as in `PairwiseProblem`. A ``penalty`` is added to the ridge.
    scale : {"raw", "logit", "rank", "auto"}, default="raw"
        The scale on which the columns are weighted, as in `ELAMBlender`.
    missing, solver, tol, max_iter, time_limit, n_pairs, random_state
        The treatment of missing values and the settings of the solve, as in `ELAMBlender`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights, which ``weights_`` also holds.
    certificate_ : Certificate
        The objective, the lower bound and their gap, over all pairs.
    solution_ : Solution
        The solver's result.
    names_, scale_, n_iter_, n_features_in_, feature_names_in_
        The columns' names, the scale and scikit-learn's usual attributes, as in `ELAMBlender`.

    Examples
    --------
    >>> from elam_cvx import ELAMRanker
    >>> from elam_cvx.labels import Survival
    >>> X = [[3.0, 1.0], [2.0, 0.0], [1.0, 1.0], [0.0, 0.0]]
    >>> y = Survival(time=[1, 4, 6, 9], event=[1, 1, 0, 1])
    >>> ranker = ELAMRanker(alpha=0.01).fit(X, y)
    >>> ranker.score(X, y), ranker.certificate_.gap < 1e-8
    (1.0, True)
    """

    def __init__(
        self,
        alpha: float = defaults.RIDGE,
        *,
        loss: Any = defaults.LOSS,
        C: float | None = None,
        bounds: Any = None,
        constraints: Any = None,
        penalty: Any = None,
        max_models: int | None = None,
        max_fpr: float | None = None,
        aggregate: str = defaults.AGGREGATE,
        pos_label: Any = None,
        scale: str = "raw",
        missing: str = defaults.MISSING,
        solver: Any = defaults.SOLVER,
        tol: float = defaults.TOL,
        max_iter: int | None = None,
        time_limit: float | None = None,
        n_pairs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.loss = loss
        self.C = C
        self.bounds = bounds
        self.constraints = constraints
        self.penalty = penalty
        self.max_models = max_models
        self.max_fpr = max_fpr
        self.aggregate = aggregate
        self.pos_label = pos_label
        self.scale = scale
        self.missing = missing
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.n_pairs = n_pairs
        self.random_state = random_state

    @classmethod
    def of(cls, options: BlendOptions) -> Self:
        """Return the ranker that solves the problem of a blend's options, with no added ridge."""
        return cls(0.0, **{k: v for k, v in vars(options).items() if k in cls._get_param_names()})

    def options(self) -> BlendOptions:
        """Return the options of the fit, with the ridge among the penalties."""
        options = BlendOptions.of(self, C=defaults.C if self.C is None else self.C)
        if self.C is None and self.bounds is None:
            options = replace(options, bounds=(-math.inf, math.inf))
        if self.alpha == 0:
            return options
        given = self.penalty if isinstance(self.penalty, list | tuple) else [self.penalty]
        terms = [term for term in given if term is not None]
        return replace(options, penalty=[*terms, Ridge(as_positive(self.alpha, "alpha"))])

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Self:
        """Find the optimal weights and their certificate.

        Parameters
        ----------
        X : array, frame or SciPy sparse matrix of shape (n_samples, n_features)
            The features, or the models' scores.
        y : Graded, Survival, Preferences or array-like of shape (n_samples,)
            The labels. An array holds two classes; or more numbers, which are grades; or records
            of an event and a time, as in scikit-survival.
        sample_weight : array-like of shape (n_samples,), optional
            A pair's weight is the product of its two rows' weights.
        strata : array-like of shape (n_samples,), optional
            Pair rows only within a stratum, such as a query.

        Returns
        -------
        ELAMRanker
            The fitted ranker itself.
        """
        self._keep(fit_ranking(X, self._begin_fit(y), self.options(), sample_weight, strata))
        self.coef_ = self.weights_
        return self._keep_columns(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's score, which on the raw scale is ``X @ coef_``.

        Parameters
        ----------
        X : array-like
            New rows, in the form that ``fit`` took.

        Returns
        -------
        ndarray of shape (n_samples,)
            The scores, of which a greater one ranks higher.
        """
        return self.blend_.blended_score(X)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> float:
        """Return the concordance of the scores with ``y``, which for two classes is the AUC.

        Parameters
        ----------
        X, y, sample_weight, strata
            The rows to judge the ranker on, in the forms that `fit` takes.

        Returns
        -------
        float
            The weighted share of the pairs that are in the right order.
        """
        score = self.predict(X)
        rows = Rows.of_ranked(score, y, sample_weight, strata=strata, pos_label=self.pos_label)
        return concordance_of(rows, score)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.scale in ("raw", "auto") and self.missing != "fill"
        tags.input_tags.allow_nan = self.missing == "fill"
        tags.target_tags.required = True
        return tags
