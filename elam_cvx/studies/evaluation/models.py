"""Fit and read the model under evaluation, through any pipeline or search around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, indexable

from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.frozen_classes import Blend
from elam_cvx.blend.frozen_ranking import FrozenRanking
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.weighted import Predictor
from elam_cvx.io.saved import SavedModel
from elam_cvx.stacking import ELAMBlender, ELAMClassifier, ELAMRanker
from elam_cvx.stacking.base_models import frozen_names, is_search, rows_for
from elam_cvx.stacking.estimator import FitEstimator
from elam_cvx.stacking.scoring import all_columns
from elam_cvx.studies.evaluation.splits import restricted
from elam_cvx.validation.classes import as_class_scores, has_class_axis
from elam_cvx.validation.columns import as_scores, is_mapping
from elam_cvx.validation.rows import Rows


def rows_of(model: Any, X: Any, y: Any, sample_weight: Any, **others: Any) -> Rows:
    """Return checked rows whose X can be sliced, and keeps any names of its models."""
    others["pos_label"] = options_of(model).pos_label
    core = list(_layers(model))[-1]
    if only_ranks(model):
        X = pd.DataFrame(X) if is_mapping(X) else indexable(X)[0]
        return replace(Rows.of_ranked(X, y, sample_weight, **others), only_ranks=True)
    if isinstance(core, ELAMClassifier) or not (is_mapping(X) or has_class_axis(X)):
        check = Rows.of if isinstance(core, ELAMBlender | FrozenBlend) else Rows.of_several
        return check(indexable(X)[0], y, sample_weight, **others)
    rows = Rows.of_any_scores(X, y, sample_weight, options_of(model).fills, **others)
    if rows.named and rows.X.ndim > 2:
        return replace(rows, X=dict(zip(rows.names, np.moveaxis(rows.X, -1, 0), strict=True)))
    return replace(rows, X=pd.DataFrame(rows.X, columns=list(X))) if rows.named else rows


def only_ranks(model: Any) -> bool:
    """Tell whether the estimator or the saved model inside ``model`` is a ranking."""
    if isinstance(model, FrozenEstimator):
        return only_ranks(model.estimator)
    core = list(_layers(model))[-1]
    return isinstance(
        core.blend_ if isinstance(core, SavedModel) else core, ELAMRanker | FrozenRanking
    )


def prepared(model: Any, rows: Rows, random_state: Any) -> tuple[Any, bool]:
    """Return a seeded, unfitted copy of ``model`` for ``rows``, and whether it is a stack."""
    if isinstance(model, Predictor | FrozenEstimator):
        raise ValueError("model is frozen, so it cannot be refitted in folds. Pass frozen=True.")
    if not isinstance(list(_layers(model))[-1], FitEstimator):
        raise ValueError(_wrong_kind(model))
    model = clone(model)
    core = list(_layers(model))[-1]
    if not isinstance(core, ELAMClassifier):
        if core is model:  # here, so that a fault is reported by its row in X
            Rows.of_any_scores(rows.X, rows.y, gaps=options_of(core).fills).finite()
        return model, False
    if rows.strata is not None:
        raise ValueError("strata is for an ELAMBlender; a stack has pairs='within-fold'.")
    core.progress = False
    if random_state is not None:
        # The stack's own seed is left alone: setting it would also shuffle its folds.
        draw = check_random_state(random_state).randint
        for key, value in core.get_params().items():
            if key.endswith("__random_state") and value is None:
                core.set_params(**{key: draw(2**31 - 1)})
    return model, True


def not_refitted(model: Any) -> list[str]:
    """Return the names of the base models and pipeline steps that a new fit leaves as they are."""
    *wrappers, core = _layers(model)
    steps = [step for each in wrappers if isinstance(each, Pipeline) for step in each.steps[:-1]]
    return frozen_names(steps) + frozen_names(getattr(core, "estimators", ()))


def fit_on(model: Any, rows: Rows, train: np.ndarray) -> Any:
    """Return a copy of ``model``, fitted on the rows at ``train``."""
    model = clone(model)
    layers = list(_layers(model))
    for layer in layers:
        if isinstance(getattr(layer, "cv", None), list | tuple):
            layer.cv = restricted(layer.cv, train, len(rows.y))
    extra = {"sample_weight": rows.weight, "strata": rows.strata}
    if isinstance(layers[-1], ELAMClassifier) or any(hasattr(layer, "cv") for layer in layers):
        extra["groups"] = rows.groups
    params = {key: value[train] for key, value in extra.items() if value is not None}
    X, y, last = rows_for(model, rows.X, train, train), rows.y[train], model
    while isinstance(last, Pipeline):  # step by step, so that no argument needs a step's name
        for step in _transformers(last):
            X = step.fit_transform(X, y)
        last = last[-1]
    last.fit(X, y, **params)
    return model


def fitted_core(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the fitted estimator or `FrozenBlend` inside ``model``, and ``X`` as it gets it."""
    if isinstance(model, FrozenEstimator):
        return fitted_core(model.estimator, X)
    if isinstance(model, Pipeline):
        for step in _transformers(model):
            X = None if X is None else step.transform(X)
        return fitted_core(model[-1], X)
    if hasattr(model, "best_estimator_"):
        return fitted_core(model.best_estimator_, X)
    if isinstance(model, Predictor) or hasattr(model, "blend_"):
        return model, X
    if isinstance(list(_layers(model))[-1], FitEstimator):
        raise ValueError("model is not fitted. Call fit first, and give a search refit=True.")
    raise ValueError(_wrong_kind(model))


def options_of(model: Any) -> BlendOptions:
    """Return the options of the estimator inside ``model``.

    A `FrozenBlend` knows only its positive class.
    """
    if isinstance(model, Blend):
        return BlendOptions(
            scale=model.scale,
            pos_label=model.pos_label,
            missing="error" if model.fill is None else "fill",
        )
    if isinstance(model, FrozenEstimator):
        return options_of(model.estimator)
    core = list(_layers(model))[-1]
    if isinstance(core, SavedModel):
        return replace(options_of(core.blend_), multi_class=core.settings.get("multi_class", "ovr"))
    return core.options() if isinstance(core, ELAMRanker) else BlendOptions.of(core)


def model_scores(core: Any, X: Any) -> np.ndarray:
    """Return every model's score on ``X``, whatever its weight, of shape (n_samples, n_models)."""
    if isinstance(core, ELAMClassifier):
        fitted = dict(dict.items(core.named_estimators_))
        return all_columns(fitted, X, core.blend_.wanted, core.blend_.fill is not None)
    return as_class_scores(X, core.classes_.tolist()) if has_class_axis(X) else as_scores(X)


def _layers(model: Any) -> Iterator[Any]:
    yield model
    if isinstance(model, Pipeline):
        yield from _layers(model[-1])
    elif is_search(model):
        yield from _layers(model.estimator)


def _transformers(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps[:-1] if step not in (None, "passthrough")]


def _wrong_kind(model: Any) -> str:
    return (
        "model must be an ELAMBlender, ELAMClassifier or ELAMRanker, alone, in a search, or as "
        f"the last step of a pipeline; not {type(model).__name__}."
    )
