"""The scores of the blend and of its rivals, on rows that had no part in fitting them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from elam_cvx.blend.facts import quiet_fits
from elam_cvx.blend.fill import Fill
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.frozen_classes import Blend
from elam_cvx.blend.scales import Logit, apply_transforms
from elam_cvx.errors import BlendWarning
from elam_cvx.feasible.box import shares_of
from elam_cvx.metrics.orders import concordance_of
from elam_cvx.parallel import parallel_map
from elam_cvx.ranking import Tally, blended
from elam_cvx.stacking import ELAMClassifier
from elam_cvx.stacking.base_models import rows_for
from elam_cvx.stacking.features import digest_of
from elam_cvx.stacking.folds import Fold
from elam_cvx.studies import baselines
from elam_cvx.studies.evaluation.models import (
    fit_on,
    fitted_core,
    model_scores,
    not_refitted,
    options_of,
    prepared,
)
from elam_cvx.studies.evaluation.table import BEST_MODEL, BLEND, LOGISTIC, entry_columns
from elam_cvx.text import listed
from elam_cvx.validation.columns import (
    as_codes,
    column_names,
    is_sparse,
)
from elam_cvx.validation.rows import Rows, take

AVERAGE = "plain average"
_BEST_FEATURE = "best single feature"
_MOST_RANKED = 1_000  # columns, each of which takes a concordance in every fold
BASELINES = {
    BEST_MODEL: baselines.best_single_weights,
    "greedy selection": baselines.greedy_weights,
    "non-negative least squares": baselines.nnls_weights,
    LOGISTIC: baselines.logistic_weights,
}
IN_SAMPLE = "the rows that chose the weights (in sample)"
_RESERVED = ("row", "fold", "probability", BLEND, AVERAGE, *BASELINES)


class FoldScores(NamedTuple):
    """The scores on one fold's test rows. With several classes, each has a column for each."""

    rows: np.ndarray
    blend: np.ndarray
    probability: np.ndarray
    labels: np.ndarray
    baselines: dict[str, np.ndarray]
    models: dict[str, np.ndarray]

    @classmethod
    def of(cls, blend: Blend, rows: np.ndarray, score: np.ndarray, *rivals: Any) -> FoldScores:
        return cls(rows, score, blend.stated(score), blend.outcomes(score), *rivals)


class HeldOut(NamedTuple):
    predictions: pd.DataFrame  # fold after fold
    kinds: dict[str, str]  # of the methods, which are columns of the predictions
    measured_on: str
    parts: list[FoldScores]
    in_sample: bool = False


def cross_validated(
    model: Any,
    rows: Rows,
    champion: pd.Series | None,
    folds: list[Fold],
    *,
    n_jobs: int | None,
    random_state: Any,
    progress: bool | None,
) -> HeldOut:
    """Refit the model and the baselines in every fold."""
    model, is_stack = prepared(model, rows, random_state)
    calls = [(model, rows, fold, number) for number, fold in enumerate(folds)]
    parts = parallel_map(_run_fold, calls, n_jobs=n_jobs, progress=progress, label="Evaluating")
    where = f"{len(folds)} held-out fold{'s' if len(folds) > 1 else ''}"
    assembled = _assemble(parts, champion, rows, options_of(model).multi_class)
    where += " (nested)" if is_stack else ""
    if frozen := not_refitted(model):
        where += f", without refitting the frozen {listed(frozen)}"
        message = (
            f"Could not refit {listed(frozen)}, being frozen. If any of these rows went into a "
            "frozen model, its figures and the blend's are in sample, and too good."
        )
        warnings.warn(message, BlendWarning, stacklevel=3)
    return HeldOut(*assembled, where, parts)


def frozen_scores(model: Any, rows: Rows, champion: pd.Series | None, in_sample: bool) -> HeldOut:
    """Apply a fitted model, with the rivals that need no fitting.

    The rows count as in sample if ``in_sample`` says so, or if the model recognises them.
    """
    core, X = fitted_core(model, _without_champion(model, rows.X, champion))
    blend = getattr(core, "blend_", core)
    blend.check_classes(rows.classes, rows.exclusive)
    if isinstance(core, ELAMClassifier):
        core.predict(take(X, np.arange(1)))  # for its check of the columns
        models = dict(zip(blend.names, np.moveaxis(model_scores(core, X), -1, 0), strict=True))
        score, models = (
            blend.blended_score(models),
            {n: x for n, x in models.items() if not np.isnan(x).any()},
        )
        in_sample |= _has_digest(X, rows, getattr(core, "_digest", None))
        in_sample |= len(rows.y) > core.oof_rows_[-1] and _is_training_set(
            blend, blend.blended_score(core.oof_scores_), rows, core.oof_rows_
        )
    else:
        if (base := getattr(core, "base_models", None)) is not None:  # a loaded stack
            in_sample |= _has_digest(base.matrix(X), rows, base.digest)
            X = base.scores(X, blend)
        score, models = blend.blended_score(X), blend.columns_in(X)
        in_sample |= _is_training_set(blend, score, rows, slice(None))
    kept = np.flatnonzero(rows.counted)
    models = {name: column[kept] for name, column in models.items()}
    complete = len(models) == len(blend.names)
    average = {AVERAGE: _combined(models.values(), np.ones(len(models)))} if complete else {}
    parts = [FoldScores.of(blend, kept, score[kept], average, models)]
    where = IN_SAMPLE if in_sample else "the given rows, with frozen weights"
    assembled = _assemble(parts, champion, rows, options_of(model).multi_class)
    return HeldOut(*assembled, where, parts, bool(in_sample))


def _run_fold(model: Any, rows: Rows, fold: Fold, number: int) -> FoldScores:
    train, test = fold
    try:
        with quiet_fits():  # the table says how these fits did
            fitted = fit_on(model, rows, train)
        core, X_test = fitted_core(fitted, rows_for(model, rows.X, test, train))
        tested = model_scores(core, X_test)
    except ValueError as error:
        error.args = (f"In outer fold {number}: {error}",)
        raise
    if isinstance(core, ELAMClassifier):
        scores, train = core.oof_scores_, train[core.oof_rows_]
    else:
        scores = model_scores(core, fitted_core(fitted, take(rows.X, train))[1])
    trained = replace(rows, X=None).take(train)
    weight, score = trained.weight, core.blend_.blended_score(tested)
    if core.blend_.fill is not None:  # the rivals get a fill too, from the same rows
        fill = Fill.of(trained.with_scores(scores, core.names_))
        scores, tested = fill.applied(scores), fill.applied(tested)
    if rows.only_ranks:
        rivals, models = _ranking_rivals(core, scores, trained, tested)
    elif is_sparse(tested):  # its columns are features, which no one would use alone or average
        linear = baselines.logistic_weights(scores, trained.is_positive, weight)
        rivals, models = {LOGISTIC: tested @ linear}, {}
    else:
        models = dict(zip(core.names_, np.moveaxis(tested, -1, 0), strict=True))
        rivals = {AVERAGE: _combined(models.values(), np.ones(len(models)))}
        labels = trained.is_positive if trained.known is None else trained.y
        for name, find_weights in BASELINES.items():
            seen, new = (
                _as_logits(scores, tested, trained) if name == LOGISTIC else (scores, tested)
            )
            weights = find_weights(_centred_in_strata(seen, trained), labels, weight)
            rivals[name] = _combined(np.moveaxis(new, -1, 0), weights)
    return FoldScores.of(core.blend_, test, score, rivals, models)


def _ranking_rivals(
    core: Any, scores: Any, trained: Rows, tested: Any
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the baselines of a ranking, and its models' scores, unless those are features."""

    def column(X: Any, j: int) -> np.ndarray:
        return X[:, [j]].toarray().ravel() if is_sparse(X) else X[:, j]

    if len(core.names_) > _MOST_RANKED:
        return {}, {}
    found = np.array([concordance_of(trained, column(scores, j)) for j in range(scores.shape[1])])
    if is_sparse(tested) or options_of(core).box(core.names_).is_signed:
        best = int(np.abs(found - 0.5).argmax())
        return {_BEST_FEATURE: np.sign(found[best] - 0.5) * column(tested, best)}, {}
    models = dict(zip(core.names_, tested.T, strict=True))
    average = _combined(models.values(), np.ones(len(models)))
    return {AVERAGE: average, BEST_MODEL: tested[:, found.argmax()]}, models


def _as_logits(scores: np.ndarray, tested: np.ndarray, trained: Rows) -> list[np.ndarray]:
    """Return both arrays with log-odds in place of the columns that are probabilities."""
    n_models, rate = scores.shape[-1], np.average(trained.is_positive, 0, trained.weight).mean()
    columns, logit = scores.reshape(-1, n_models).T, Logit.at_base_rate(rate, 1 - rate)
    transforms = [logit if each.min() >= 0 and each.max() <= 1 else None for each in columns]
    return [
        apply_transforms(each.reshape(-1, n_models), transforms).reshape(each.shape)
        for each in (scores, tested)
    ]


def _centred_in_strata(scores: np.ndarray, trained: Rows) -> np.ndarray:
    """Subtract each stratum's mean, so that a baseline too learns from within the strata."""
    if trained.strata is None:
        return scores
    flat = pd.DataFrame(scores.reshape(len(scores), -1))
    means = flat.groupby(as_codes(trained.strata, "strata", len(scores))[1]).transform("mean")
    return (flat - means).to_numpy().reshape(scores.shape)


def _combined(columns: Iterable[np.ndarray], weights: np.ndarray) -> np.ndarray:
    listed = list(columns)
    flat = [column.ravel() for column in listed]
    return blended(flat, shares_of(weights), len(flat[0])).reshape(listed[0].shape)


def _assemble(
    parts: list[FoldScores], rival: pd.Series | None, rows: Rows, multi_class: str
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the frame of held-out predictions, and the kind of each method.

    With several classes, a row has a line for each subproblem that it is in.
    """
    labels = replace(rows, X=None)
    layouts = [labels.take(part.rows).target.subproblems(multi_class) for part in parts]

    def joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([own.flat(a) for own, a in zip(layouts, arrays, strict=True)])

    entries = [
        entry_columns(own, rows.classes, k) | {"row": part.rows[own.positions]}
        for k, (part, own) in enumerate(zip(parts, layouts, strict=True))
    ]
    columns = {name: np.concatenate([each[name] for each in entries]) for name in entries[0]}
    tested = columns["row"]
    if not rows.only_ranks:
        columns["probability"] = joined(part.probability for part in parts)
    columns[BLEND] = joined(part.blend for part in parts)
    kinds = {BLEND: "blend"}

    def add(name: str, kind: str, score: np.ndarray) -> None:
        while kind != "baseline" and (name in columns or name in _RESERVED):
            name += f" ({kind})"
        columns[name], kinds[name] = score, kind

    for name in parts[0].baselines:
        add(name, "baseline", joined(part.baselines[name] for part in parts))
    champion = None if rival is None else rival.to_numpy()[tested]
    champion_name = None if rival is None else str(rival.name)
    if champion is not None:
        add(str(champion_name), "champion", champion)
    for name in dict.fromkeys(name for part in parts for name in part.models):
        if not all(name in part.models for part in parts):
            message = f"Model {name!r} is missing from some folds, so it has no row in the table."
            warnings.warn(message, BlendWarning, stacklevel=4)
            continue
        score = joined(part.models[name] for part in parts)
        if name != champion_name or (score != champion).any():
            add(name, "model", score)
    return pd.DataFrame(columns, copy=False), kinds


def _without_champion(model: Any, X: Any, champion: pd.Series | None) -> Any:
    """Return ``X`` without the champion's column, if the model was not fitted on that one."""
    names = column_names(X)
    if champion is None or names is None:
        return X
    known = (
        model.names if isinstance(model, FrozenBlend) else getattr(model, "feature_names_in_", ())
    )
    if len(names) != getattr(model, "n_features_in_", len(known)) + 1:
        return X
    return X[list(compress(X.columns, [name != champion.name or name in known for name in names]))]


def _has_digest(X: Any, rows: Rows, digest: str | None) -> bool:
    return digest is not None and digest_of(X, rows) == digest


def _is_training_set(blend: Blend, score: np.ndarray, rows: Rows, where: Any) -> bool:
    """Tell whether these are the rows that the blend was fitted on.

    Its thresholds for all costs are a fingerprint of those rows.
    """
    if not isinstance(first := blend.parts[0], FrozenBlend):
        return first.was_fitted_on(score)
    score, is_positive = (np.atleast_2d(a.T)[0] for a in (score, rows.is_positive[where]))
    own = rows if rows.known is None else next(replace(rows, X=None).by_label())
    weights = [None] if own.weight is None else [own.weight[where], None]
    return any(
        first.cost_cuts.are_of(Tally.of(is_positive, score, weight))
        for weight in weights
        if weight is None or weight.any()
    )
