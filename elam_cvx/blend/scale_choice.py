"""Learn a scale's transforms from the training rows, and choose among the scales."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from elam_cvx.blend.fill import Fill, filled
from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.sample import sample_rows
from elam_cvx.blend.scales import SCALES, Logit, Rank, Transform, apply_transforms
from elam_cvx.data.survey import extremes
from elam_cvx.threads import map_in_threads
from elam_cvx.validation.columns import chunks, is_sparse
from elam_cvx.validation.rows import Rows

_WHOLE_UP_TO = 100_000  # rows times classes; beyond that, the scale is chosen on a sample
_ROWS_A_CLASS, _FEWEST_ROWS = 12_000, 100  # of two classes, and of each of very many
_TOLERANCE = 1e-6

Transforms = list[Transform | None]


def probability_columns(rows: Rows) -> np.ndarray:
    """Return a mask of the columns that lie in [0, 1] on the rows that count."""
    runs = (
        rows.X[run] if rows.weight is None else rows.X[run][rows.weight[run] > 0]
        for run in chunks(len(rows))
    )
    found = np.array(
        [extremes(np.nan_to_num(x) if rows.may_have_gaps else x) for x in runs if len(x)]
    )
    return (found[:, 0].min(axis=0) >= 0) & (found[:, 1].max(axis=0) <= 1)


def fit_transforms(rows: Rows, scale: str) -> Transforms:
    """Return one transform for each column, or None for a column that stays as it is."""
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


def scaled(rows: Rows, transforms: Transforms, fill: Fill | None = None) -> Rows:
    """Return the rows as the weights see them: transformed, and with any gaps filled in."""
    return filled(transformed(rows, transforms), fill)[0]


def transformed(rows: Rows, transforms: Transforms) -> Rows:
    """Return the rows with each model's scores transformed, for all classes alike."""
    if not any(transforms):
        return rows
    return replace(rows, X=apply_transforms(rows.flat_scores(), transforms).reshape(rows.X.shape))


def find_scale(rows: Rows, options: BlendOptions, basis: Rows) -> tuple[str, Transforms]:
    """Return the scale and its transforms, which are learnt on ``basis``.

    The automatic scale is the one whose optimum on ``rows`` is least, and the first of ``SCALES``
    among equals. The scales have equally many weights to fit, so their objectives compare fairly.
    The costly ``max_models`` is left out of that choice.
    """
    if options.stays_raw or (options.scale == "auto" and is_sparse(rows.X)):
        return "raw", fit_transforms(basis, "raw")
    rows.finite()  # a transform would hide an infinity
    if options.scale != "auto":
        return options.scale, fit_transforms(basis, options.scale)
    seed, kind, few = options.seed(), kind_of(rows), basis
    if len(basis) > _WHOLE_UP_TO:
        most = max(4 * _ROWS_A_CLASS // len(rows.classes) ** 2, _FEWEST_ROWS)
        rows = sample_rows(rows, most, seed)
        few = basis if rows.may_have_gaps else rows.flat()  # a sample may miss a rare model
    # Ranks on a sample are near enough to choose by; the log-odds cost little to learn in full.
    candidates = {each: fit_transforms(few if each == "rank" else basis, each) for each in SCALES}
    if not any(candidates["logit"]):
        del candidates["logit"]
    best, least, unlimited = "raw", np.inf, replace(options, max_models=None)
    for scale, transforms in candidates.items():
        problem = kind.problem(scaled(rows, transforms), unlimited)
        if options.n_pairs is not None:
            problem = problem.subsample(options.n_pairs, random_state=seed)
        with warnings.catch_warnings():
            # The final solve repeats whatever applies to the scale that wins.
            warnings.simplefilter("ignore", UserWarning)
            objective = problem.solve(tol=_TOLERANCE, time_limit=options.time_limit).objective
        if objective < least - _TOLERANCE:
            best, least = scale, objective
    again = best == "rank" and few is not basis
    return best, fit_transforms(basis, best) if again else candidates[best]
