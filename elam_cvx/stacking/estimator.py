"""What the two estimators share: their settings, the fit of a blend, and prediction from it."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from elam_cvx.losses import resolve_loss
from elam_cvx.metrics.inputs import as_fraction, split_classes
from elam_cvx.metrics.tally import Tally
from elam_cvx.problem import PairwiseProblem, check_settings
from elam_cvx.solution import Certificate, Solution
from elam_cvx.stacking.frozen import FrozenBlend, fit_decisions, shares_of
from elam_cvx.stacking.matrix import finite_range, merge_if_wide, weighted_sum
from elam_cvx.stacking.scale_choice import choose_scale, fit_transforms, probability_columns
from elam_cvx.stacking.scales import SCALES, apply_transforms
from elam_cvx.stacking.separation import is_separable
from elam_cvx.stacking.summary import FitFacts, summarize


class BlendEstimator(ClassifierMixin, BaseEstimator):
    """Base of `ELAMBlender` and `ELAMClassifier`, which set these in their constructors."""

    loss: Any
    C: float
    scale: str
    constraints: Any
    penalty: Any
    max_models: int | None
    solver: Any
    tol: float
    max_iter: int | None
    time_limit: float | None
    n_pairs: int | None
    calibration: str | None
    cost: float | None
    random_state: Any

    @property
    def blend_(self) -> FrozenBlend:
        """The fitted blend as plain data, at the current ``cost``."""
        check_is_fitted(self)
        return self._blend.with_cost(self.cost)

    @property
    def threshold_(self) -> float:
        """``predict`` says positive above this blended score. It follows ``cost`` with no refit."""
        return self.blend_.threshold

    def decision_function(self, X: Any) -> np.ndarray:
        """The blended score minus ``threshold_``, of shape (n_samples,). Rank by this."""
        blend = self.blend_
        return self._blended_score(X) - blend.threshold

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities of ``classes_``, of shape (n_samples, 2)."""
        return self.blend_.probabilities(self._blended_score(X))

    def predict(self, X: Any) -> np.ndarray:
        """``classes_[1]`` where ``decision_function`` is positive, else ``classes_[0]``."""
        return self.blend_.decide(self._blended_score(X))

    def summary(self) -> str:
        """The weights, what was proven about them, and what to be careful of, as text."""
        return summarize(self.blend_, self.solution_, self.certificate_, self._facts, self._notes())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        if deep and isinstance(self.loss, str):
            params |= {f"loss__{key}": value for key, value in _loss_params(self.loss).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of the loss, such as ``loss__margin``, work on a name too."""
        of_loss = {
            key.removeprefix("loss__"): params.pop(key)
            for key in list(params)
            if key.startswith("loss__")
        }
        super().set_params(**params)
        if of_loss and not (isinstance(self.loss, str) and of_loss == _loss_params(self.loss)):
            # A copy: one loss object may be shared by every candidate of a search.
            self.loss = resolve_loss(self.loss).set_params(**of_loss)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_blend" in vars(self)

    def _blended_score(self, X: Any) -> np.ndarray:
        return self._blend.blended_score(X)

    def _notes(self) -> list[str]:
        return []

    def _forget_fit(self) -> None:
        """So that a fit that fails cannot leave an old blend beside new attributes."""
        for name in list(vars(self)):
            if name == "_blend" or (name.endswith("_") and not name.startswith("_")):
                delattr(self, name)

    def _read_labels(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The labels as a column, the two classes, and a mask of the positives."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        labels = np.asarray(y)
        if labels.ndim == 2:
            labels = column_or_1d(labels, warn=True)
        return labels, *split_classes(labels, n_rows)

    def _check_settings(self, names: Sequence[str]) -> None:
        """Everything that can be judged without scores."""
        self._check_options()
        check_settings(names, **self._model_settings(), **self._solver_settings())

    def _check_options(self) -> None:
        """The settings that are not the problem's or the solver's."""
        if self.scale not in (*SCALES, "auto"):
            raise ValueError(f"scale must be one of {[*SCALES, 'auto']}, not {self.scale!r}.")
        if self.calibration not in ("auto", "sigmoid", "isotonic", None):
            raise ValueError(
                "calibration must be 'auto', 'sigmoid', 'isotonic' or None, "
                f"not {self.calibration!r}."
            )
        if self.calibration is None and self.scale != "raw":
            raise ValueError(
                "calibration=None takes the blended score as the probability, which needs "
                f"scale='raw', not {self.scale!r}. Use calibration='auto'."
            )
        if self.cost is not None:
            as_fraction(self.cost, "cost")
        if self.n_pairs is not None and (
            isinstance(self.n_pairs, bool)
            or not isinstance(self.n_pairs, Integral)
            or self.n_pairs < 1
        ):
            raise ValueError(f"n_pairs must be a positive integer or None, not {self.n_pairs!r}.")
        try:
            check_random_state(self.random_state)
        except ValueError as error:
            raise ValueError(f"random_state is not usable: {error}") from error

    def _model_settings(self) -> dict[str, Any]:
        keys = ("loss", "C", "constraints", "penalty", "max_models")
        return {key: getattr(self, key) for key in keys}

    def _solver_settings(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("solver", "tol", "max_iter", "time_limit")}

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _fit_blend(
        self,
        matrix: np.ndarray,
        positive: np.ndarray,
        weight: np.ndarray | None,
        strata: np.ndarray | None,
        *,
        names: tuple[str, ...],
        classes: np.ndarray,
        named: bool = True,
    ) -> None:
        """Scale, solve, calibrate, and set the fitted attributes, from checked arrays."""
        method = self._calibration_method(matrix, weight, names)
        seed, settings = self._seed(), {**self._model_settings(), "names": names}
        if self.scale == "auto":
            budget: dict[str, Any] = {"n_pairs": self.n_pairs, "time_limit": self.time_limit}
            scale, transforms = choose_scale(
                matrix, positive, weight, strata, settings, seed=seed, **budget
            )
        else:
            scale, transforms = self.scale, fit_transforms(self.scale, matrix, positive, weight)
        scaled = apply_transforms(matrix, transforms)

        problem = PairwiseProblem(scaled, positive, sample_weight=weight, strata=strata, **settings)
        solved = problem
        if self.n_pairs is not None:
            solved = problem.subsample(self.n_pairs, random_state=seed)
        sampled = solved is not problem
        may_merge = not sampled and strata is None and self.solver == "auto"
        if may_merge and (merged := merge_if_wide(scaled, positive, weight)):
            solved = PairwiseProblem(merged[0], merged[1], sample_weight=merged[2], **settings)
        solution = solved.solve(**self._solver_settings(), random_state=seed)
        weights = solution.weights
        certificate = problem.certify(weights) if sampled else solution.certificate

        used = np.flatnonzero(weights)
        blended = weighted_sum([scaled[:, j] for j in used], shares_of(weights)[used], len(scaled))
        tally = Tally.of(positive, blended, weight)
        counted = np.ones(len(positive), dtype=bool) if weight is None else weight > 0
        auc = tally.auc()
        facts = FitFacts(
            n_rows=int(counted.sum()),
            n_pairs=problem.n_pairs,
            loss=repr(problem.loss),
            C=problem.C,
            max_models=self.max_models,
            training_auc=auc,
            separable=is_separable(scaled, positive, counted, blended, auc),
            n_sampled=solved.n_pairs if sampled else None,
            scale_was_chosen=self.scale == "auto",
            within_strata_auc=None if strata is None else problem.auc(weights),
        )
        in_use = {names[j]: transform for j in used if (transform := transforms[j])}
        decisions = _decide(tally, method, scale == "raw" and len(used) > 0)
        blend = FrozenBlend(names, weights.copy(), classes, scale, in_use, *decisions, named=named)
        self._keep_fit(blend, solution, certificate, facts)

    def _fit_stream(self, scores: Any, y: Any, weight: Any, strata: Any, *, named: bool) -> None:
        """The same for rows that are never all in memory: a histogram stands in for a sort."""
        if self.scale != "raw":
            raise ValueError(
                f"scale={self.scale!r} needs all rows in one place, and these scores are streamed. "
                "Use scale='raw', and transform the columns beforehand if you wish."
            )
        self._check_options()
        settings = self._model_settings()
        problem = PairwiseProblem(scores, y, sample_weight=weight, strata=strata, **settings)
        if self.n_pairs is not None:
            problem.subsample(self.n_pairs)  # refuses, unless that is all the pairs anyway
        method = self.calibration or "none"
        if method == "auto":
            method = "none" if problem._on_probabilities else "sigmoid"
        if method == "none" and not problem._on_probabilities:
            raise ValueError("calibration=None needs scores in [0, 1]. Use calibration='auto'.")
        solution = problem.solve(**self._solver_settings(), random_state=self._seed())
        weights = solution.weights.copy()
        table, n_rows = problem._digest(shares_of(weights))
        tally = Tally(*table)
        highest_negative, lowest_positive = tally.border()
        facts = FitFacts(
            n_rows=n_rows,
            n_pairs=problem.n_pairs,
            loss=repr(problem.loss),
            C=problem.C,
            max_models=self.max_models,
            training_auc=tally.auc(),
            separable=lowest_positive > highest_negative,
            n_bins=len(tally.values),
        )
        decisions = _decide(tally, method, weights.any())
        blend = FrozenBlend(
            problem.names, weights, problem.classes, "raw", {}, *decisions, named=named
        )
        self._keep_fit(blend, solution, solution.certificate, facts)

    def _keep_fit(
        self, blend: FrozenBlend, solution: Solution, certificate: Certificate, facts: FitFacts
    ) -> None:
        self.solution_, self.certificate_, self._facts = solution, certificate, facts
        self.n_iter_ = max(solution.n_iter, 1)  # judging the start counts, as scikit-learn expects
        self.weights_, self.normalized_weights_ = blend.weights.copy(), shares_of(blend.weights)
        self.classes_, self.names_, self.scale_ = blend.classes, blend.names, blend.scale
        self.training_auc_ = facts.training_auc
        self._blend: FrozenBlend = blend

    def _calibration_method(
        self, matrix: np.ndarray, weight: np.ndarray | None, names: tuple[str, ...]
    ) -> str:
        """The method for a raw blend; Eq. 14 is "none". Also refuses NaN and infinity."""
        low, high = finite_range(matrix, names)
        if self.calibration in ("sigmoid", "isotonic"):
            return str(self.calibration)
        if low >= 0 and high <= 1:
            return "none"
        if self.calibration == "auto" and (weight is None or weight.all()):
            return "sigmoid"
        inside = probability_columns(matrix, weight)
        if self.calibration is None and not inside.all():
            raise ValueError(
                f"calibration=None needs scores in [0, 1], but {names[inside.argmin()]!r} has "
                "others. Use calibration='auto', 'sigmoid' or 'isotonic'."
            )
        return "none" if inside.all() else "sigmoid"


def _decide(tally: Tally, method: str, is_mean_of_raw_scores: Any) -> tuple[Any, Any]:
    """The calibration and the thresholds. At w = 0 the sigmoid gives the base rate."""
    usable = method != "none" or is_mean_of_raw_scores
    return fit_decisions(tally, method if usable else "sigmoid")


def _loss_params(name: str) -> dict[str, Any]:
    try:
        return resolve_loss(name).get_params()
    except ValueError:
        return {}  # an unknown name is reported by fit, as scikit-learn expects
