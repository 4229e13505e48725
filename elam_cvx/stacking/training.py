"""Fit one base model on some rows. This code runs on the workers."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from elam_cvx.stacking import early_stopping
from elam_cvx.stacking.arguments import Given, arguments_for
from elam_cvx.stacking.base_models import is_search
from elam_cvx.validation.rows import Rows


def seeded(model: Any, seed: int | None) -> Any:
    """Return a clone in which every ``random_state`` that was None has a seed."""
    model = clone(model)
    if seed is None or isinstance(model, FrozenEstimator):
        return model
    params = model.get_params()
    unset = [k for k, v in params.items() if k.split("__")[-1] == "random_state" and v is None]
    seeds = np.random.default_rng(seed).integers(2**31 - 1, size=len(unset)).tolist()
    return model.set_params(**dict(zip(sorted(unset), seeds, strict=True)))


def fit_clone(model: Any, rows: Rows, given: Given) -> Any:
    """Fit a clone of the model on the labels as they are, since ``class_weight`` may name them.

    A learner that refuses them, as XGBoost does, gets 0, 1, ... for the labels that these
    rows have, in their sorted order.
    """
    given = Given(early_stopping.as_eval_set(given.addressed), given.routed)
    try:
        return _fit(clone(model), rows, given)
    except ValueError:
        classes = np.unique(rows.y)
        if classes.tolist() != list(range(len(classes))):
            coded = replace(rows, y=classes.searchsorted(rows.y))
            parts = (early_stopping.relabelled(a, classes) for a in (given.addressed, given.routed))
            with suppress(ValueError):  # the labels were not the cause
                return _fit(clone(model), coded, Given(*parts))
        raise


def _fit(model: Any, rows: Rows, given: Given) -> Any:
    if not early_stopping.lacks_validation(model, given.addressed | given.routed):
        return _call(model, "fit", rows, given)
    train, held_out = early_stopping.hold_out(rows)
    rows, validation, given = rows.take(train), rows.take(held_out), given.take(train, len(rows))
    last = model
    if isinstance(model, Pipeline):  # its own fit would not transform the validation rows
        head, (name, last) = model[:-1], model.steps[-1]
        prefix, addressed = f"{name}__", given.addressed
        own = {k.removeprefix(prefix): v for k, v in addressed.items() if k.startswith(prefix)}
        if head.steps:
            others = {k: v for k, v in addressed.items() if not k.startswith(prefix)}
            rows = replace(rows, X=_call(head, "fit_transform", rows, Given(others, given.routed)))
            validation = replace(validation, X=head.transform(validation.X))
            model.steps[:-1] = head.steps
        given = Given(own, given.routed)
    added = early_stopping.validation_arguments(last, validation)
    if arguments_for(last, rows, given)[1] and is_search(last):  # it would refuse plain arguments
        early_stopping.request(last, added)
    _call(last, "fit", rows, Given(added | given.addressed, given.routed))
    return model


def _call(model: Any, method: str, rows: Rows, given: Given) -> Any:
    """Call a method of the model, and return the model after ``fit``, or else the result."""
    arguments, routing = arguments_for(model, rows, given)
    if not is_search(model) and not isinstance(model, Pipeline):  # those route by the old name
        arguments = early_stopping.as_eval_set(arguments)
    with config_context(enable_metadata_routing=routing), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
        result = getattr(model, method)(rows.X, rows.y, **arguments)
    return model if method == "fit" else result
