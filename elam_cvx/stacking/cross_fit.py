"""Every base model on every fold and on all rows, as one batch of joblib tasks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from elam_cvx.parallel import parallel_map
from elam_cvx.stacking.arguments import Given
from elam_cvx.stacking.base_models import is_family, rows_for
from elam_cvx.stacking.folds import Fold
from elam_cvx.stacking.scoring import describe_failure, family_scores, score_columns
from elam_cvx.stacking.training import fit_clone, seeded
from elam_cvx.validation.rows import Rows


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The out-of-fold scores in row order, and each model's refit or failure by name.

    Attributes
    ----------
    scores : ndarray of shape (n_predictions, n_columns)
    positions, folds : ndarray of shape (n_predictions,)
        The row and the fold of each prediction.
    """

    scores: np.ndarray
    positions: np.ndarray
    folds: np.ndarray
    fitted: dict[str, Any]
    failures: dict[str, str]


class _Failure(NamedTuple):
    message: str


def cross_fit(
    models: Mapping[str, Any],
    rows: Rows,
    folds: list[Fold],
    seed: int | None,
    *,
    given: Mapping[str, Given] | None = None,
    remedy: str | None = "",
    n_jobs: int | None = None,
    progress: bool | None = False,
) -> CrossFit:
    """Fit every model on every fold and on all rows.

    A failure raises, with ``remedy`` added to the message. If ``remedy`` is None, the failure is
    listed in the result instead.
    """
    jobs: list[tuple[str, str, Callable[..., Any], tuple[Any, ...]]] = []
    given, failures, copies = given or {name: Given() for name in models}, {}, {}
    for number, (name, model) in enumerate(models.items()):
        own_seed = None if seed is None else seed + number
        copies[name] = _attempt(seeded, name, "to be cloned", remedy, model, own_seed)
        if isinstance(copies[name], _Failure):
            failures[name] = copies.pop(name).message
    for name, model in copies.items():
        is_plain = not (given[name].addressed or given[name].routed)
        if is_family(model) and hasattr(model, "out_of_fold") and is_plain:
            jobs.append((name, f"in its batch of {len(folds)} folds", _score_family, (folds,)))
        else:
            for number, fold in enumerate(folds):
                jobs.append(
                    (name, f"in fold {number} (of 0 to {len(folds) - 1})", _score_fold, fold)
                )
        jobs.append((name, "in the refit on all rows", _refit, ()))
    labels = replace(rows, X=None)
    calls = [
        (_on_rows, name, where, remedy, work, copies[name], rows.X, labels, given[name], *extra)
        for name, where, work, extra in jobs
    ]
    results = parallel_map(_attempt, calls, n_jobs=n_jobs, progress=progress, label="Base models")

    parts: dict[str, list[Any]] = {name: [] for name in copies}
    for (name, *_), result in zip(jobs, results, strict=True):
        if isinstance(result, _Failure):
            failures.setdefault(name, result.message)
        parts[name].append(result)
    kept = {name: part for name, part in parts.items() if name not in failures}
    if not kept:
        raise ValueError("\n".join(["Every base model failed.", *failures.values()]))
    tested = np.concatenate([test for _, test in folds])
    order = np.argsort(tested, kind="stable")
    return CrossFit(
        np.concatenate([np.concatenate(part[:-1]) for part in kept.values()], -1)[order],
        tested[order],
        np.repeat(range(len(folds)), [len(test) for _, test in folds])[order],
        {name: part[-1] for name, part in kept.items()},
        failures,
    )


def _attempt(
    work: Callable[..., Any], name: str, where: str, remedy: str | None, *args: Any
) -> Any:
    try:
        return work(*args)
    except Exception as error:
        message = describe_failure(name, where, error)
        if remedy is None:
            return _Failure(message)
        raise ValueError(message + remedy) from error


def _on_rows(work: Callable[..., Any], model: Any, X: Any, labels: Rows, *extra: Any) -> Any:
    """Run ``work`` on the rows that X and ``labels`` make up.

    X is a separate argument so that a joblib back end can share it.
    """
    return work(model, replace(labels, X=X), *extra)


def _fit_on(model: Any, rows: Rows, given: Given, train: np.ndarray) -> Any:
    some = replace(replace(rows, X=None).take(train), X=rows_for(model, rows.X, train, train))
    return fit_clone(model, some, given.take(train, len(rows)))


def _score_fold(
    model: Any, rows: Rows, given: Given, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    fitted = _fit_on(model, rows, given, train)
    trained_on = None if isinstance(model, FrozenEstimator) else np.unique(rows.y[train]).tolist()
    X = rows_for(model, rows.X, test, train)
    return score_columns(fitted, X, rows.wanted, trained_on=trained_on, gaps=rows.may_have_gaps)


def _score_family(model: Any, rows: Rows, given: Given, folds: list[Fold]) -> np.ndarray:
    parts = list(model.out_of_fold(rows.X, rows.y, folds, sample_weight=rows.weight))
    for number, (part, (_, test)) in enumerate(zip(parts, folds, strict=True)):
        try:
            parts[number] = family_scores(part, len(test), rows.positive)
        except ValueError as error:
            raise ValueError(f"in fold {number}, {error}") from error
    return np.concatenate(parts)


def _refit(model: Any, rows: Rows, given: Given) -> Any:
    if rows.counted.all():
        return fit_clone(model, rows, given)
    return _fit_on(model, rows, given, np.flatnonzero(rows.counted))
