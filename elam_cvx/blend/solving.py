"""What every kind of blend shares: its scale, its solve, and how it is calibrated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.scale_choice import (
    Transforms,
    choose_scale,
    fit_transforms,
    probability_columns,
)
from elam_cvx.problem.core import Problem
from elam_cvx.problem.inputs import NamedPairs, pairs_of
from elam_cvx.solution import Solution
from elam_cvx.validation.columns import is_sparse
from elam_cvx.validation.rows import Rows

_MOST_MERGED_ROWS_A_MODEL = 8
_MOST_MERGED_CONTEST_ROWS = 1_000
_MOST_MERGED_ENTRIES = 1 << 17


def find_scale(rows: Rows, options: BlendOptions, basis: Rows) -> tuple[str, Transforms]:
    """The transforms are learnt on ``basis``, and any choice is made on ``rows``."""
    scale = options.scale
    if scale == "auto" and (is_sparse(rows.X) or not options.chooses_scale):
        scale = "raw"
    if scale != "raw":
        rows.finite()  # a transform would hide an infinity
    if scale == "auto":
        return choose_scale(rows, options, basis)
    return scale, fit_transforms(basis, scale)


def in_use(names: Sequence[str], transforms: Transforms, weights: np.ndarray) -> dict[str, Any]:
    return {name: t for name, t, w in zip(names, transforms, weights, strict=False) if t and w}


def solve_blend(
    data: NamedPairs, rows: Rows | None, options: BlendOptions, *, several: bool = False
) -> tuple[Problem, int | None, Solution]:
    """The problem over all pairs; how many were sampled, if any; and the solution."""
    problem = solved = Problem(data, options)
    seed = options.seed()
    if options.n_pairs is not None:
        solved = problem.subsample(options.n_pairs, random_state=seed)
    n_sampled = None if solved is problem else solved.n_pairs
    if n_sampled is None and options.solver == "auto" and (merged := _merged(rows, several)):
        solved = Problem(pairs_of(merged), options)
    budget = {name: getattr(options, name) for name in ("tol", "max_iter", "time_limit")}
    return problem, n_sampled, solved.solve(options.solver, **budget, random_state=seed)


def calibration_method(
    options: BlendOptions, data: NamedPairs, scale: str, rows: Rows | None
) -> str:
    """Return the method for `fit_decisions`.

    With "none", a mean of raw probabilities is the probability: Eq. 14 of the paper.
    """
    options.check_signs(data.names)
    if options.calibration == "isotonic":
        return "isotonic"
    is_mean = scale == "raw" and not options.box(data.names).is_signed
    if is_mean and data.pairs.columns.probabilities:
        return "none" if options.calibration is None else "sigmoid of log-odds"
    if options.calibration is None:
        culprit = (
            "a column"
            if rows is None or is_sparse(rows.X)
            else repr(rows.names[probability_columns(rows).argmin()])
        )
        raise ValueError(
            f"calibration=None needs scores in [0, 1], but {culprit} has others. "
            "Use calibration='auto', 'sigmoid' or 'isotonic'."
        )
    return "sigmoid"


def _merged(rows: Rows | None, several: bool) -> Rows | None:
    """The distinct rows, sorted, with their total weights; None if they are many.

    With no more rows than models, many weights are optimal, and rounding decides which of them a
    solver reaches. In this form, repeating, weighting or reordering rows cannot change that.
    Tiny contests among classes are merged too, since their size decides how they are summed.
    """
    if rows is None or is_sparse(rows.X) or rows.X.size > _MOST_MERGED_ENTRIES:
        return None
    most = _MOST_MERGED_CONTEST_ROWS if several else _MOST_MERGED_ROWS_A_MODEL * len(rows.names)
    if len(rows) > most or (rows.strata is not None and not several):
        return None
    strata = np.zeros(len(rows)) if rows.strata is None else rows.strata
    table = np.column_stack([rows.X, rows.is_positive, strata])
    distinct, place = np.unique(table[rows.counted], axis=0, return_inverse=True)
    if len(distinct) > len(rows.names) + 1 and not several:
        return None
    weight = np.bincount(place.ravel(), rows.full_weight[rows.counted])
    about = {"names": rows.names, "strata": distinct[:, -1] if several else None}
    return Rows.of_scores(distinct[:, :-2], distinct[:, -2] > 0, weight, **about)
