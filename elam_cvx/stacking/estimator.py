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
    """Base of all three estimators, which keep the record of a fit."""

    loss: Any
    _fit: Fit

    def _record(self) -> Fit:
        check_is_fitted(self)
        return self._fit

    @property
    def blend_(self) -> Any:
        """The fitted blend as plain data: a `FrozenBlend`, or one for each of several classes."""
        return self._record().blend

    def summary(self) -> str:
        """The weights, what was proven about them, and what to be careful of, as text."""
        return self._record().summary()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}

    def _repr_html_inner(self) -> str:
        """A notebook shows a fit as tables, and before that scikit-learn's diagram."""
        return self._record().html() if self.__sklearn_is_fitted__() else super()._repr_html_inner()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        for option in NESTED if deep else ():
            if isinstance(value := params[option], str) or option != "loss":
                with suppress(ValueError):  # fit reports an unknown name, as scikit-learn expects
                    params |= parameters_of(option, value)
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, among them such as ``loss__margin`` and ``penalty__strength``."""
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
        """Forget the last fit, lest a failure leave it beside new attributes. Gives the labels."""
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
    """Base of `ELAMBlender` and `ELAMClassifier`, which also give probabilities and decisions."""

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
        """``predict`` says positive above it. It follows ``cost`` and ``operating_point``."""
        return self.blend_.threshold

    def decision_function(self, X: Any) -> np.ndarray:
        """The blended score minus ``threshold_``, of shape (n_samples,). Rank by this.

        As in scikit-learn it speaks of ``classes_[1]``, so it is negated if ``pos_label`` is not.
        """
        return self.blend_.margin(self._blended_score(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities of ``classes_``, of shape (n_samples, n_classes)."""
        return self.blend_.probabilities(self._blended_score(X))

    def predict(self, X: Any) -> np.ndarray:
        """``classes_[1]`` where ``decision_function`` is positive; of several, the likeliest."""
        return self.blend_.decide(self._blended_score(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only a pooled curve, so the present threshold is fixed beforehand."""
        state = dict(super().__getstate__())
        with suppress(ValueError):  # it is not fitted, or has a cost that predict will refuse
            state["_fit"] = self._record()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Options that a pickle is too old to have take their defaults."""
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
        """A twin with the options of its fit, but for those that need no refit."""
        twin = copy.copy(self)
        live = {"cost": self.cost, "operating_point": self.operating_point}
        for name, value in (getattr(self, "_fitted_with", {}) | live).items():
            setattr(twin, name, value)
        return twin

    def _blended_score(self, X: Any) -> np.ndarray:
        return self._fit.blend.blended_score(X)

    def _additions(self) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The settings and the remarks that this kind of estimator adds to a fit's record."""
        return {}, ()


def _from_first_release(model: BlendEstimator, blend: FrozenBlend, facts: dict[str, Any]) -> Fit:
    """It recorded a few options at the fit, and has the rest only as they were when pickled."""
    then = {name: facts.pop(name) for name in ("C", "max_models")}
    then["scale"] = "auto" if facts.pop("scale_was_chosen") else blend.scale
    own, remarks = model._additions()
    settings = describe(vars(BlendOptions.of(model)) | then | own)
    return Fit(blend, model.solution_, model.certificate_, settings, **facts, remarks=remarks)
