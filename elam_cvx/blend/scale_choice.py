"""Learn a scale's transforms from the training rows, and choose among the scales."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.scales import SCALES, Logit, Rank, Transform, apply_transforms
from elam_cvx.data.survey import extremes
from elam_cvx.problem.core import Problem
from elam_cvx.problem.inputs import pairs_of
from elam_cvx.threads import map_in_threads
from elam_cvx.validation.columns import chunks, is_sparse
from elam_cvx.validation.rows import Rows

_WHOLE_UP_TO, _ROWS_A_CLASS, _MOST_STRATA = 100_000, 12_000, 100
_TOLERANCE = 1e-6

Transforms = list[Transform | None]


def probability_columns(rows: Rows) -> np.ndarray:
    """A mask of the columns that lie in [0, 1] on the rows that count."""
    runs = (
        rows.X[run] if rows.weight is None else rows.X[run][rows.weight[run] > 0]
        for run in chunks(len(rows))
    )
    found = np.array([extremes(x) for x in runs if len(x)])
    return (found[:, 0].min(axis=0) >= 0) & (found[:, 1].max(axis=0) <= 1)


def fit_transforms(rows: Rows, scale: str) -> Transforms:
    """One transform a column; None leaves the column as it is."""
    if is_sparse(rows.X) and scale != "raw":
        raise ValueError(
            f"scale={scale!r} would make sparse scores dense. Use scale='raw', and transform the "
            "columns beforehand if you wish."
        )
    if scale == "rank":
        return map_in_threads(lambda column: Rank.fit(column, rows.weight), rows.X.T)
    if scale == "logit":
        sides = (rows.is_positive, ~rows.is_positive)
        logit = Logit.at_base_rate(*(np.average(side, weights=rows.weight) for side in sides))
        return [logit if inside else None for inside in probability_columns(rows)]
    return [None] * len(rows.names)


def scaled(rows: Rows, transforms: Transforms) -> Rows:
    return replace(rows, X=apply_transforms(rows.X, transforms))


def choose_scale(rows: Rows, options: BlendOptions, basis: Rows) -> tuple[str, Transforms]:
    """The scale whose optimum is least; the first of ``SCALES`` among equals.

    The scales have equally many weights to fit, so their training objectives compare fairly.
    The costly ``max_models`` is left out here.
    """
    seed, options = options.seed(), replace(options, max_models=None)
    whole, some = basis, _thinned(rows, seed)
    if some is not rows:
        rows, basis = some, some if basis is rows else _thinned(basis, seed)
    # Ranks on a sample are near enough to choose by; the log-odds cost little to learn in full.
    candidates = {each: fit_transforms(basis if each == "rank" else whole, each) for each in SCALES}
    if not any(candidates["logit"]):
        del candidates["logit"]
    best, least = "raw", np.inf
    for scale, transforms in candidates.items():
        problem = Problem(pairs_of(scaled(rows, transforms)), options)
        if options.n_pairs is not None:
            problem = problem.subsample(options.n_pairs, random_state=seed)
        with warnings.catch_warnings():
            # The final solve repeats whatever applies to the scale that wins.
            warnings.simplefilter("ignore", UserWarning)
            objective = problem.solve(tol=_TOLERANCE, time_limit=options.time_limit).objective
        if objective < least - _TOLERANCE:
            best, least = scale, objective
    again = best == "rank" and basis is not whole
    return best, fit_transforms(whole, best) if again else candidates[best]


def _thinned(rows: Rows, seed: int) -> Rows:
    """Each class keeps its mass. Small strata would lose their pairs, so they stay whole."""
    n_strata = 1 if rows.strata is None else len(set(rows.strata[:: len(rows) // 10_000 + 1]))
    if len(rows) <= _WHOLE_UP_TO or n_strata > _MOST_STRATA:
        return rows
    some = rows.take(rows.thinned(_ROWS_A_CLASS, seed))
    whole, kept = (np.bincount(each.is_positive, each.weight) for each in (rows, some))
    return replace(some, weight=some.full_weight * (whole / kept).take(some.is_positive))
