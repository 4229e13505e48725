"""What the estimators share: scikit-learn's interface around a fitted blend."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from elam_cvx.blend.facts import Fit, describe
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.parameters import NESTED, parameters_of, with_parameter
from elam_cvx.labels import Order
from elam_cvx.validation.columns import as_array, column_keys
from elam_cvx.validation.rows import refuse_order


class FitEstimator(BaseEstimator):
    """The base class of all three estimators, which keeps the record of a fit."""

    loss: Any
    _fit: Fit

    def _record(self) -> Fit:
        check_is_fitted(self)
        return self._fit

    @property
    def blend_(self) -> Any:
        """The fitted blend as plain data, which is a `FrozenBlend` for two classes."""
        return self._record().blend

    def summary(self) -> str:
        """Return a text with the weights, what was proven about them, and any warnings.

        It notes a solve that stopped early, weights that are all 0 or all ``C``, dropped models,
        and separable classes. The search for a separating blend is short, so silence is no proof
        that the classes overlap.

        Returns
        -------
        str
            Several lines, ready to print.
        """
        return self._record().summary()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}

    def _repr_html_inner(self) -> str:
        """Return a fit as HTML tables, or scikit-learn's diagram if there is no fit yet."""
        return self._record().html() if self.__sklearn_is_fitted__() else super()._repr_html_inner()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        for option in NESTED if deep else ():
            if isinstance(value := params[option], str) or option != "loss":
                with suppress(ValueError):  # fit reports an unknown name, as scikit-learn expects
                    params |= parameters_of(option, value)
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including nested ones such as ``loss__margin``, and return self."""
        prefixes = tuple(f"{option}__" for option in NESTED)
        nested = {key: params.pop(key) for key in list(params) if key.startswith(prefixes)}
        super().set_params(**params)
        present = self.get_params() if nested else {}
        for key, new in nested.items():
            option, _, name = key.partition("__")
            if key not in present or present[key] is not new:  # so that a loss's name stays one
                setattr(self, option, with_parameter(option, getattr(self, option), name, new))
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def _begin_fit(self, y: Any) -> Any:
        """Forget the last fit, and return the labels.

        A failure could otherwise leave the old fit beside new attributes.
        """
        for name in list(vars(self)):
            if name == "_fit" or (name.endswith("_") and not name.startswith("_")):
                delattr(self, name)
        self._fitted_with = self.get_params(deep=False)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if isinstance(y, str | Order) or hasattr(y, "__dask_graph__"):
            return y
        labels = as_array(y, "y")
        if labels.shape[1:] == (1,):
            return column_or_1d(labels, warn=True)
        # A frame keeps its labels' names, and an ordered categorical its order.
        return y if labels.ndim == 2 or hasattr(y, "cat") else labels

    def _keep(self, fit: Fit) -> Self:
        blend = fit.blend
        self.solution_, self.certificate_ = fit.solution, fit.certificate
        self.n_iter_ = max(fit.solution.n_iter, 1)  # judging the start counts, for scikit-learn
        self.weights_, self.normalized_weights_ = blend.weights.copy(), blend.normalized_weights
        self.names_, self.scale_, self._fit = blend.names, blend.scale, fit
        return self

    def _keep_columns(self, X: Any) -> Self:
        """Set scikit-learn's attributes, for a fit whose weights apply to the columns of X."""
        blend = self._fit.blend
        self.n_features_in_ = len(blend.names)
        if blend.named and all(isinstance(name, str) for name in column_keys(X) or ()):
            self.feature_names_in_ = np.array(blend.names, dtype=object)
        return self


class BlendEstimator(ClassifierMixin, FitEstimator):
    """The base class of the two estimators that also give probabilities and decisions."""

    cost: float | None
    operating_point: Any

    def _record(self) -> Fit:
        """Return the fit that was made, at the current ``cost`` or ``operating_point``."""
        return super()._record().deciding(self.cost, self.operating_point)

    def _begin_fit(self, y: Any) -> Any:
        refuse_order(y := super()._begin_fit(y))
        return y

    def _keep(self, fit: Fit) -> Self:
        self.classes_, self.training_auc_ = fit.blend.classes, fit.training_auc
        return super()._keep(fit)

    @property
    def threshold_(self) -> Any:
        """The blended score above which ``predict`` gives the positive class.

        It follows ``cost`` and ``operating_point`` without a refit.
        """
        return self.blend_.threshold

    def decision_function(self, X: Any) -> np.ndarray:
        """Return how far each blended score is past ``threshold_``, toward ``classes_[1]``.

        As in scikit-learn, the result is negated if ``pos_label`` is ``classes_[0]``.

        Parameters
        ----------
        X : array-like
            New rows, in the form that ``fit`` took.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The values to rank by.
        """
        return self.blend_.margin(self._blended_score(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the calibrated probability of each class.

        Parameters
        ----------
        X : array-like
            New rows, in the form that ``fit`` took.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns follow ``classes_``.
        """
        return self.blend_.probabilities(self._blended_score(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return ``classes_[1]`` where `decision_function` is positive, and else ``classes_[0]``.

        Parameters
        ----------
        X : array-like
            New rows, in the form that ``fit`` took.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels. Several classes give the likeliest one.
        """
        return self.blend_.decide(self._blended_score(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, with the present threshold fixed.

        A pickle keeps only a pooled curve, from which the exact threshold cannot be found.
        """
        state = dict(super().__getstate__())
        with suppress(ValueError):  # it is not fitted, or has a cost that predict will refuse
            state["_fit"] = self._record()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the state, with defaults for the options that an older pickle lacks."""
        state = {
            field.name: field.default
            for field in fields(BlendOptions)
            if field.name in self._get_param_names()
        } | state
        blend, facts = state.pop("_blend", None), state.pop("_facts", None)
        super().__setstate__(state)
        if blend is not None:
            self._fit = _from_first_release(self, blend, dict(vars(facts)))

    def _as_fitted(self) -> Self:
        """Return a copy with the options of its fit, and the present cost and operating point."""
        copied = copy.copy(self)
        live = {"cost": self.cost, "operating_point": self.operating_point}
        for name, value in (getattr(self, "_fitted_with", {}) | live).items():
            setattr(copied, name, value)
        return copied

    def _blended_score(self, X: Any) -> np.ndarray:
        return self._fit.blend.blended_score(X)

    def _additions(self) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Return the settings and the remarks that this estimator adds to a fit's record."""
        return {}, ()


def _from_first_release(model: BlendEstimator, blend: FrozenBlend, facts: dict[str, Any]) -> Fit:
    """Build a `Fit` from a pickle of the first release.

    That release recorded a few options at the fit, and the rest only when it was pickled.
    """
    then = {name: facts.pop(name) for name in ("C", "max_models")}
    then["scale"] = "auto" if facts.pop("scale_was_chosen") else blend.scale
    own, remarks = model._additions()
    settings = describe(vars(BlendOptions.of(model)) | then | own)
    return Fit(blend, model.solution_, model.certificate_, settings, **facts, remarks=remarks)
