"""Every base model on every fold and on all rows, as one batch of joblib tasks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from elam_cvx.stacking.base_models import (
    checked_scores,
    describe_failure,
    fit_clone,
    is_family,
    score_columns,
    take,
)
from elam_cvx.stacking.folds import Fold

_QUIET_SECONDS = 2.0  # a fit that ends sooner shows no progress bar unless asked to


class Rows(NamedTuple):
    """The training data, as the base models are to see it."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None


class CrossFit(NamedTuple):
    """By model name. A model is in ``failures`` or in both of the others."""

    scores: dict[str, np.ndarray]  # the folds' test rows, one fold after another
    fitted: dict[str, Any]
    failures: dict[str, str]


class _Failure(NamedTuple):
    message: str


def cross_fit(
    models: Mapping[str, Any],
    rows: Rows,
    folds: list[Fold],
    positive: Any,
    *,
    tolerant: bool,
    n_jobs: int | None,
    progress: bool | None,
) -> CrossFit:
    """Out-of-fold scores for the label ``positive``, and each model refitted on all rows."""
    jobs: list[tuple[str, str, Any, tuple[Any, ...]]] = []
    for name, model in models.items():
        if is_family(model) and hasattr(model, "out_of_fold"):
            jobs.append((name, f"in its batch of {len(folds)} folds", _score_family, (folds,)))
        else:
            for number, fold in enumerate(folds):
                where = f"in fold {number} (of 0 to {len(folds) - 1})"
                jobs.append((name, where, _score_fold, (fold, positive)))
        jobs.append((name, "in the refit on all rows", _refit, ()))
    # The data go as separate arguments, which is how back ends know to share or scatter them.
    tasks = (
        delayed(_attempt)(work, name, where, tolerant, models[name], *rows, *extra)
        for name, where, work, extra in jobs
    )
    results = list(_run(tasks, len(jobs), n_jobs, progress))

    parts: dict[str, list[Any]] = {name: [] for name in models}
    failures: dict[str, str] = {}
    for (name, *_), result in zip(jobs, results, strict=True):
        if isinstance(result, _Failure):
            failures.setdefault(name, result.message)
        parts[name].append(result)
    kept = {name: part for name, part in parts.items() if name not in failures}
    return CrossFit(
        {name: np.concatenate(part[:-1]) for name, part in kept.items()},
        {name: part[-1] for name, part in kept.items()},
        failures,
    )


def _run(
    tasks: Iterable[Any], total: int, n_jobs: int | None, progress: bool | None
) -> Iterator[Any]:
    from tqdm.auto import tqdm

    streams = get_active_backend()[0].supports_return_generator
    hidden = None if progress is None else not progress
    with tqdm(
        total=total,
        desc="Base models",
        unit="fit",
        disable=hidden,
        delay=0 if progress else _QUIET_SECONDS,
        leave=bool(progress),
    ) as bar:
        for result in Parallel(n_jobs, return_as="generator" if streams else "list")(tasks):
            bar.update()
            yield result


def _attempt(work: Any, name: str, where: str, tolerant: bool, model: Any, *args: Any) -> Any:
    try:
        return work(model, Rows(*args[:4]), *args[4:])
    except Exception as error:
        message = describe_failure(name, where, error)
        if tolerant:
            return _Failure(message)
        raise ValueError(f"{message}\nTo go on without it, set on_error='drop'.") from error


def _score_fold(model: Any, rows: Rows, fold: Fold, positive: Any) -> np.ndarray:
    train, test = fold
    fitted = fit_clone(model, *(take(part, train) for part in rows))
    return score_columns(fitted, take(rows.X, test), positive)


def _score_family(model: Any, rows: Rows, folds: list[Fold]) -> np.ndarray:
    parts = model.out_of_fold(rows.X, rows.y, folds, sample_weight=rows.weight)
    for number, (part, (_, test)) in enumerate(zip(parts, folds, strict=True)):
        try:
            checked_scores(part, len(test))
        except ValueError as error:
            raise ValueError(f"in fold {number}, {error}") from error
    return np.concatenate(parts, dtype=np.float64)


def _refit(model: Any, rows: Rows) -> Any:
    counted = None if rows.weight is None or rows.weight.all() else np.flatnonzero(rows.weight)
    return fit_clone(model, *(take(part, counted) for part in rows))
