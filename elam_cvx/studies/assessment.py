"""Which models are worth running: how sure each share is, and what leaving a model out costs."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from elam_cvx import errors
from elam_cvx.blend.fill import filled
from elam_cvx.blend.fit import fit_rows
from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.scale_choice import scaled
from elam_cvx.feasible.box import shares_of
from elam_cvx.parallel import parallel_map
from elam_cvx.ranking import blend_rows
from elam_cvx.solution import Status
from elam_cvx.stacking import ELAMBlender
from elam_cvx.stacking.folds import Fold
from elam_cvx.studies.evaluation.splits import outer_folds
from elam_cvx.studies.refits import Refits
from elam_cvx.validation.columns import is_sparse
from elam_cvx.validation.rows import Rows
from elam_cvx.validation.settings import as_count, as_fraction

_DRAWS = 100  # for a resample that has pairs


def assess_models(
    blender: ELAMBlender,
    scores: Any,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    n_bootstrap: int = 200,
    cv: Any = 5,
    level: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Measure how certain each model's share is, and what leaving the model out would cost.

    The blend is refitted on resamples of the rows, and without each of its models. Every refit
    keeps the scale of the fit on all rows, and uses all pairs and the automatic solver.

    Parameters
    ----------
    blender : ELAMBlender
        The blender whose options are used. It need not be fitted, and is not changed.
    scores, y, sample_weight, strata
        The rows, in the forms that `ELAMBlender.fit` takes.
    groups : array-like of shape (n_samples,), optional
        Groups are resampled whole, and kept on one side of each split. By default they are the
        strata, if those are 20 or more. Otherwise each class's rows are resampled.
    n_bootstrap : int, default=200
        The number of resamples.
    cv : int, splitter, iterable of (train, test), array-like or None, default=5
        The folds, as in `evaluate`. None leaves out the held-out figures.
    level, random_state, n_jobs, progress
        The confidence level, the seed, the parallel fits and the progress bar, as in `evaluate`.

    Returns
    -------
    DataFrame
        A row for each model, with the greatest share first, and these columns.

        - ``model`` and ``auc`` are the model's name and its own AUC.
        - ``share`` is from the fit on all rows, and ``share_low`` and ``share_high`` are the ends
          of its percentile interval.
        - ``chosen`` is the share of the resamples in which the model has weight.
        - ``drop_objective`` is the rise in the optimum without the model, and ``drop_auc`` the
          fall in cross-validated AUC. They are infinite and NaN if a constraint needs the model.

        ``attrs["by_count"]`` lists ``n_models``, the cross-validated ``auc`` and the ``models``
        that are kept. Each step takes out whichever of the eight smallest shares is cheapest to
        lose.

    Examples
    --------
    >>> import numpy as np
    >>> from elam_cvx import ELAMBlender
    >>> from elam_cvx.studies import assess_models
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=400)
    >>> scores = {"good": y + rng.normal(size=400), "weak": y + 2 * rng.normal(size=400)}
    >>> table = assess_models(ELAMBlender(scale="raw"), scores, y, n_bootstrap=10, cv=2)
    >>> table["model"].tolist(), table["share"].round(1).tolist()
    (['good', 'weak'], [0.9, 0.1])
    """
    if not isinstance(blender, ELAMBlender):
        raise ValueError(
            f"blender must be an ELAMBlender, not {type(blender).__name__}. For a stack, give one "
            "with its options, and its oof_scores_ and y[oof_rows_]."
        )
    options = BlendOptions.of(blender)
    options.check()
    about = {"groups": groups, "strata": strata, "pos_label": options.pos_label}
    rows = Rows.of_any_scores(scores, y, sample_weight, options.fills, **about)
    how = {"n_jobs": n_jobs, "progress": progress}
    return assess(rows, options, n_bootstrap, cv, level, random_state, **how)


def assess(
    rows: Rows,
    options: BlendOptions,
    n_bootstrap: int,
    cv: Any,
    level: float,
    seed: int,
    **how: Any,
) -> pd.DataFrame:
    n_bootstrap, level = as_count(n_bootstrap, "n_bootstrap", least=2), as_fraction(level, "level")
    if is_sparse(rows.X) or (options.multi_label == "separate" and not rows.exclusive):
        raise ValueError("assess_models needs dense scores, and one set of weights for all labels.")
    seeds = np.random.SeedSequence(as_count(seed, "random_state", least=0)).spawn(n_bootstrap)
    options = replace(options, solver="auto", n_pairs=None, cost=None, operating_point=None)
    folds = [] if cv is None else outer_folds(cv, rows, None, seed)
    rows = filled(rows.with_gaps(options.fills))[0]  # once, since a fill never sees the labels
    fit = fit_rows(rows, options)
    blend, options = fit.blend, options.without(fit.left_out)
    whole = Refits(rows, options, blend.scale, blend.weights)
    batches = [(whole, _units(rows), seeds[k : k + 10]) for k in range(0, n_bootstrap, 10)]
    resampled = parallel_map(_resample, batches, label="Resampling", **how)
    shares = np.concatenate([found for found, _ in resampled])
    if short := sum(count for _, count in resampled):
        message = (
            f"{short} of {n_bootstrap} refits stopped short of their optimum, and count as they"
            " were."
        )
        warnings.warn(message, errors.BlendWarning, stacklevel=3)
    low, high = np.quantile(shares, [(1 - level) / 2, (1 + level) / 2], axis=0)
    table = pd.DataFrame(
        {
            "model": rows.names,
            "auc": [
                kind_of(rows).auc(rows, column, options) for column in np.moveaxis(rows.X, -1, 0)
            ],
            "share": blend.normalized_weights,
            "share_low": low,
            "share_high": high,
            "chosen": (np.abs(shares) > 1e-6).mean(axis=0),
            "drop_objective": [
                np.inf if s is None else max(s.objective - whole.best.objective, 0)
                for s in whole.dropping()
            ],
        }
    )
    calls = [(rows, options, blend.scale, blend.weights, fold) for fold in folds]
    held_out = parallel_map(_held_out, calls, label="Leaving out", **how)
    table["drop_auc"] = np.mean([drops for drops, _ in held_out], axis=0) if folds else np.nan
    table = table.iloc[np.argsort(-table["share"].abs(), kind="stable")].reset_index(drop=True)
    table.attrs = {"level": level, "n_bootstrap": n_bootstrap, "by_count": []}
    for count, weights in sorted(whole.shrinking().items()) if folds else ():
        aucs = [_within(path, count) for _, path in held_out]
        kept = [rows.names[j] for j in np.flatnonzero(weights)]
        table.attrs["by_count"].append(
            {"n_models": count, "auc": float(np.mean(aucs)), "models": kept}
        )
    return table


def _units(rows: Rows) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each row's unit, and the sets of units that are each resampled to their own size."""
    if (units := rows.independent_units()) is not None:
        return units, [np.unique(units[rows.counted])]
    kinds = np.where(rows.counted, rows.kinds.astype(int), -1)
    return np.arange(len(rows)), [np.flatnonzero(kinds == k) for k in range(kinds.max() + 1)]


def _resample(
    whole: Refits, units: tuple[np.ndarray, list[np.ndarray]], seeds: list[Any]
) -> tuple[np.ndarray, int]:
    """Return the shares on some resamples, and how many solves fell short. A count is a weight."""
    rows, (unit, sets), solutions = whole.rows, units, []
    for rng in map(np.random.default_rng, seeds):
        for _ in range(_DRAWS):
            drawn = np.concatenate([rng.choice(each, len(each)) for each in sets])
            counts = np.bincount(drawn, minlength=unit.max() + 1)[unit]
            kept = np.flatnonzero(counts * rows.full_weight)
            if rows.has_both_classes(kept):
                break
        else:
            raise ValueError("Too few groups have every class for a resample to hold them all.")
        sample = replace(rows, weight=counts * rows.full_weight).take(kept)
        solutions.append(whole.solve(whole.pairs(sample), np.ones(len(rows.names), bool)))
    short = sum(each.status in (Status.LIMIT, Status.INACCURATE) for each in solutions)
    return np.array([shares_of(each.weights) for each in solutions]), short


def _held_out(
    rows: Rows, options: BlendOptions, scale: str, start: np.ndarray, fold: Fold
) -> tuple[list[float], dict[int, float]]:
    """Return the test AUC that is lost without each model, and that by the number of models."""
    refits = Refits(rows.take(fold[0]), options, scale, start)
    test = scaled(rows.take(fold[1]), refits.transforms)

    def auc(weights: np.ndarray) -> float:
        score = blend_rows(test.X.reshape(-1, len(weights)), shares_of(weights))
        return kind_of(test).auc(test, score.reshape(test.X.shape[:-1]), options)

    full = auc(refits.best.weights)
    drops = [
        np.nan if s is None else 0.0 if s is refits.best else full - auc(s.weights)
        for s in refits.dropping()
    ]
    return drops, {count: auc(weights) for count, weights in refits.shrinking().items()}


def _within(path: dict[int, float], count: int) -> float:
    """Return a fold's AUC with the most models that do not exceed ``count``."""
    if not path:  # its weights were all 0
        return 0.5
    sizes = [n for n in path if n <= count]
    return path[max(sizes)] if sizes else np.nan
