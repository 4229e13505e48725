"""`ELAMClassifier`: cross-validate the base models, blend their scores, refit them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch, Tags, assert_all_finite, get_tags
from sklearn.utils.validation import validate_data

from elam_cvx import defaults
from elam_cvx.blend.fit import fit_rows
from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import BlendOptions
from elam_cvx.constraints import Term
from elam_cvx.errors import BlendWarning
from elam_cvx.feasible.terms import Terms
from elam_cvx.parallel import check_jobs
from elam_cvx.stacking.arguments import router, share_out
from elam_cvx.stacking.base_models import checked_models, frozen_names, is_family, listed_models
from elam_cvx.stacking.cross_fit import cross_fit
from elam_cvx.stacking.early_stopping import check_validation
from elam_cvx.stacking.estimator import BlendEstimator
from elam_cvx.stacking.features import digest_of, missing_shares
from elam_cvx.stacking.folds import Fold, make_folds
from elam_cvx.stacking.scoring import used_columns
from elam_cvx.text import listed
from elam_cvx.validation.columns import as_array, as_column, column_kinds
from elam_cvx.validation.rows import Rows, count_rows
from elam_cvx.validation.settings import as_choice


class ELAMClassifier(BlendEstimator):
    """Stack classifiers with the weights that give the best AUC (Algorithm 1 of the ELAM paper).

    The stack cross-validates its base models, blends their out-of-fold scores as `ELAMBlender`
    does, and refits them on all rows.

    Parameters
    ----------
    estimators : list of (str, estimator), or a family
        The base models. A model's score is its ``predict_proba``, or else its
        ``decision_function``, or else its ``predict``. An ``SVC`` whose
        ``decision_function_shape`` is "ovo" is refused. A family, such as `nested_models`, gives a
        column named ``name:member`` for each member. A model's parameters can be set as
        ``name__parameter``, and a model that is set to "drop" is left out.
    cv : int, splitter or iterable of (train, test), default=10
        The folds, which all models share. An integer gives stratified folds that keep ``groups``
        whole. It drops to the size of the rarer class with a warning, and each class needs 2 rows.
        A split that would train on one class is left out with a warning.
    pairs : {"pooled", "within-fold"}, default="pooled"
        Whether rows that were predicted by different fits are compared with each other.
    n_jobs : int, optional
        The number of base models' fits to run at once, on joblib's current back end.
    on_error : {"raise", "drop"}, default="raise"
        What to do about a base model that raises, returns NaN or cannot be cloned during `fit`.
        "raise" gives a ``ValueError`` that names the model and the fold, and "drop" a warning.
        A model cannot be dropped if a constraint or a penalty names it or is a function.
    progress : bool, optional
        Show a progress bar. By default it shows on a terminal once a fit has taken two seconds.
    random_state : int or RandomState, optional
        The seed that shuffles the rows for an integer ``cv``, and samples pairs. It also seeds base
        models that have no seed, so ``n_jobs`` changes no result. With None, rows stay in order.
    loss, C, bounds, constraints, penalty, max_models, max_fpr, aggregate, multi_class, pos_label
        The problem that the weights solve, as in `ELAMBlender`.
    solver, tol, max_iter, time_limit, n_pairs
        How that problem is solved, as in `ELAMBlender`.
    scale, calibration, cost, operating_point
        The scale of the scores, the probabilities and the threshold, as in `ELAMBlender`.
    missing : {"error", "fill"}, default="error"
        With "fill", a base model may give NaN for a row that it cannot score, and the blend fills
        that in as `ELAMBlender` does. Gaps in ``X`` are for the base models to handle.

    Attributes
    ----------
    estimators_ : list
        The base models, refitted on all rows. Prediction skips those with weight 0, unless
        ``missing`` is "fill".
    named_estimators_ : Bunch
        The refitted base models by name.
    oof_scores_ : ndarray of shape (n_predictions, n_models)
        The unscaled out-of-fold scores, in the order of the rows of X. A row appears once for each
        time that ``cv`` tests it. With several classes, a middle axis has those.
    oof_rows_, oof_folds_ : ndarray of shape (n_predictions,)
        The row of X and the fold of each out-of-fold prediction.
    dropped_ : dict
        The reason why each model that ``on_error="drop"`` left out failed, by name.
    weights_, normalized_weights_, names_, solution_, certificate_
        The weights and what was proven about them, as in `ELAMBlender`.
    scale_, training_auc_, threshold_, blend_, classes_
        The rest of the fitted blend, as in `ELAMBlender`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from elam_cvx import ELAMClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> learners = [("bayes", GaussianNB()), ("knn", KNeighborsClassifier())]
    >>> stack = ELAMClassifier(learners, cv=3).fit(X, y)
    >>> stack.oof_scores_.shape, round(stack.training_auc_, 2)
    ((569, 2), 0.99)
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimators: Any,
        *,
        cv: Any = 10,
        pairs: str = "pooled",
        n_jobs: int | None = None,
        on_error: str = "raise",
        progress: bool | None = None,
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
        missing: str = defaults.MISSING,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.pairs = pairs
        self.n_jobs = n_jobs
        self.on_error = on_error
        self.progress = progress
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

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Cross-validate the base models, blend their scores, and refit them on all rows.

        The settings are checked before any base model is fitted.

        A LightGBM or XGBoost model that is set to stop early stops on a fifth of its training rows,
        whether it stands alone, in a search or last in a pipeline. An ``eval_set`` of your own is
        passed on whole, and is refused if it holds rows of X. That check cannot recognise rows that
        a pipeline has transformed.

        Parameters
        ----------
        X : anything that the base models take
            The features, which are only sliced by position, so frames, sparse matrices and lists
            of texts all work. A precomputed kernel is sliced both ways, and takes no rows of
            weight 0.
        y : array-like of shape (n_samples,)
            The classes. They are passed on as they are, so ``class_weight`` may name them. A
            learner that refuses them, as XGBoost does, gets 0, 1, ... in their sorted order.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' weights. They go to the blend, to each model, and to every step or wrapped
            model that takes them and has no ``set_fit_request(sample_weight=False)``. A learner
            that cannot take them is an error. Rows of weight 0 are never trained on.
        groups : array-like of shape (n_samples,), optional
            Labels of the rows that must stay on one side of every split. Under metadata routing
            they are requested by default.
        **fit_params
            Arguments for the base models' ``fit``, given as ``name__argument`` or requested by
            metadata routing. Those with one value a row are sliced by fold.

        Returns
        -------
        ELAMClassifier
            The fitted stack itself.
        """
        labels, options = self._begin_fit(y), BlendOptions.of(self)
        X = self._read_rows(X, reset=True)
        labels = as_column(labels, "y")
        rows = Rows.of_several(X, labels, sample_weight, groups=groups, pos_label=self.pos_label)
        kind_of(rows).check(options)
        models, columns = checked_models(self.estimators, rows)
        self._check_own_options(list(models))
        options.check([*chain(*columns.values())])
        given = share_out(fit_params, models, dict(listed_models(self.estimators)))
        check_validation(fit_params, X)

        seed = None if self.random_state is None else options.seed()
        folds = make_folds(self._reusable_cv(), rows, seed)
        self._check_tested(rows, folds)
        remedy = None if self.on_error == "drop" else "\nTo go on without it, set on_error='drop'."
        found = cross_fit(
            models,
            replace(rows, may_have_gaps=options.fills),
            folds,
            seed,
            given=given,
            remedy=remedy,
            n_jobs=self.n_jobs,
            progress=self.progress,
        )
        names = tuple(column for name in found.fitted for column in columns[name])
        if found.failures:
            _report_dropped(list(found.failures.values()), options, names)

        self.oof_scores_, self.oof_rows_, self.oof_folds_ = (
            found.scores,
            found.positions,
            found.folds,
        )
        self.estimators_, self.named_estimators_ = list(found.fitted.values()), Bunch()
        self.named_estimators_.update(found.fitted)
        self.dropped_, self._widths = found.failures, [len(columns[name]) for name in found.fitted]
        tested = replace(rows, X=None).take(found.positions).with_scores(found.scores, names)
        tested = tested.with_gaps(options.fills)
        fit = fit_rows(
            replace(tested, strata=found.folds if self.pairs == "within-fold" else None), options
        )
        # With w = 0 no base model will see new rows, so none will object to NaN in them.
        finite = not fit.blend.weights.any() and _is_float(rows.X) and np.isfinite(rows.X).all()
        self._kinds, self._missing = column_kinds(X), missing_shares(X)
        self._digest = digest_of(X, rows)
        self._refuses_nan, (own, remarks) = finite, self._additions()
        return self._keep(replace(fit, settings=fit.settings | own, remarks=remarks))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        for name, model in listed_models(self.estimators) if deep else ():
            params.setdefault(name, model)
            if hasattr(model, "get_params") and not isinstance(model, type):
                params |= {f"{name}__{key}": value for key, value in model.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters; a base model's name replaces that model."""
        if "estimators" in params:
            self.estimators = params.pop("estimators")
        own = self.get_params(deep=False)
        if any(name in params and name not in own for name, _ in listed_models(self.estimators)):
            self.estimators = [
                (name, params.pop(name, model)) for name, model in listed_models(self.estimators)
            ]
        return super().set_params(**params)

    def get_metadata_routing(self) -> Any:
        """Return the stack's own requests, and its base models'."""
        return router(self, dict(listed_models(self.estimators))).add_self_request(self)

    def __sklearn_clone__(self) -> Self:
        self._reusable_cv()
        return super().__sklearn_clone__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        models = [model for _, model in listed_models(self.estimators)] or [self.estimators]
        inputs = [get_tags(m).input_tags for m in models if isinstance(m, BaseEstimator)]
        tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        tags.input_tags.positive_only = any(each.positive_only for each in inputs)
        tags.input_tags.pairwise = bool(inputs) and all(each.pairwise for each in inputs)
        tags.classifier_tags.multi_class = not any(map(is_family, models))
        tags.input_tags.string = True  # what X may hold is for the base models to say
        return tags

    def _blended_score(self, X: Any) -> np.ndarray:
        X, blend = self._read_rows(X, reset=False), self._fit.blend
        if self._refuses_nan and _is_float(X):
            assert_all_finite(X, allow_nan=get_tags(self).input_tags.allow_nan, input_name="X")
        models = list(dict.items(self.named_estimators_))
        columns = used_columns(
            models, self._widths, blend.needed, X, blend.wanted, blend.fill is not None
        )
        return blend.combine(columns, count_rows(X))

    def _additions(self) -> tuple[dict[str, Any], tuple[str, ...]]:
        own = {
            "pairs": self.pairs,
            "on_error": self.on_error,
            "n_folds": int(self.oof_folds_.max()) + 1,
        }
        remarks = [f"Dropped: {' '.join(reason.split())}" for reason in self.dropped_.values()]
        if frozen := frozen_names(self.estimators):
            remarks.append(
                f"Frozen, and so not cross-validated: {listed(frozen)}. A model that was trained "
                "on these rows gets too much weight."
            )
        return own, tuple(remarks)

    def _read_rows(self, X: Any, *, reset: bool) -> Any:
        """Return X in a form that can be sliced, and record or check a table's columns."""
        if hasattr(X, "tocsr") and X.format not in ("csr", "csc"):
            X = X.tocsr()
        elif np.ma.isMaskedArray(X) or (hasattr(X, "__array__") and not hasattr(X, "__getitem__")):
            X = as_array(X, "X")
        dimensions = len(getattr(X, "shape", ()))
        if dimensions == 1 and hasattr(self, "n_features_in_"):
            raise ValueError(
                f"X has one dimension, but the model was fitted on {self.n_features_in_} "
                "columns. Reshape your data: reshape(1, -1) for one sample."
            )
        if dimensions == 2 or _is_nested_table(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _reusable_cv(self) -> Any:
        # A generator could be neither cloned, pickled nor used again, so its splits replace it.
        if isinstance(self.cv, Iterator):
            self.cv = list(self.cv)
        return self.cv

    def _check_own_options(self, models: list[str]) -> None:
        for name in models:
            if "__" in name or name in self.get_params(deep=False):
                raise ValueError(
                    f"A base model cannot be named {name!r}: the name must have no '__', and "
                    "differ from every parameter of ELAMClassifier."
                )
        as_choice(self.pairs, "pairs", ("pooled", "within-fold"))
        as_choice(self.on_error, "on_error", ("raise", "drop"))
        check_jobs(self.n_jobs)
        if self.aggregate in ("macro", "worst") and self.pairs == "pooled":
            raise ValueError(
                f"aggregate={self.aggregate!r} combines the folds' risks, so it needs "
                "pairs='within-fold'."
            )

    def _check_tested(self, rows: Rows, folds: list[Fold]) -> None:
        """Refuse folds whose test rows have no pair to rank."""
        tests = [test for _, test in folds]
        if not (found := rows.has_pairs(np.concatenate(tests))).all():
            raise ValueError(f"The test rows of cv have {rows.target.name_lack(found)}.")
        if self.pairs == "within-fold" and not any(rows.has_pairs(t).any() for t in tests):
            raise ValueError(
                "pairs='within-fold' needs a fold of cv that tests both classes. Use larger "
                "folds, or pairs='pooled'."
            )


def _report_dropped(reasons: list[str], options: BlendOptions, remaining: tuple[str, ...]) -> None:
    refusal = "\n".join([*reasons, "It cannot be dropped:"])
    terms = Terms.of(remaining, options.constraints, options.penalty)
    if not all(isinstance(term, Term) for term in (*terms.constraints, *terms.penalties)):
        raise ValueError(
            f"{refusal} a function in constraints or penalty sees the weights by position, and "
            "the positions would shift."
        )
    try:
        options.check(remaining)
    except ValueError as error:
        raise ValueError(f"{refusal} {error}") from error
    for reason in reasons:
        warnings.warn(f"{reason}\nIt was dropped from the stack.", BlendWarning, stacklevel=3)


def _is_float(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind == "f"


def _is_nested_table(X: Any) -> bool:
    """Tell whether X is a list of equally long lists of numbers, and not of texts or tokens."""
    return (
        isinstance(X, list)
        and all(isinstance(row, list | tuple) and len(row) == len(X[0]) for row in X)
        and bool(X)
        and all(isinstance(entry, int | float) for entry in X[0])
    )
