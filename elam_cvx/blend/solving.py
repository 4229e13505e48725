"""The solve of a blend's problem, and the choice of how its score is calibrated."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elam_cvx.blend.kinds import Kind
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.scale_choice import probability_columns
from elam_cvx.blend.training import Scaled
from elam_cvx.problem.core import Problem
from elam_cvx.solution import Solution
from elam_cvx.validation.columns import is_sparse
from elam_cvx.validation.rows import Rows

_MOST_MERGED_ENTRIES = 1 << 17


def solve_blend(
    scaled: Scaled, kind: Kind, options: BlendOptions
) -> tuple[Problem, int | None, Solution]:
    """Return the problem over all pairs; how many were sampled, if any; and the solution."""
    seed = options.seed()
    problem = solved = Problem(scaled.data, kind.problem_options(options))
    if options.n_pairs is not None:
        solved = problem.subsample(options.n_pairs, random_state=seed)
    n_sampled = None if solved is problem else solved.n_pairs
    if n_sampled is None and options.solver == "auto" and (merged := _merged(scaled.rows, kind)):
        solved = kind.problem(merged, options)
    budget = {name: getattr(options, name) for name in ("tol", "max_iter", "time_limit")}
    return problem, n_sampled, solved.solve(options.solver, **budget, random_state=seed)


def calibration_method(options: BlendOptions, scaled: Scaled, scale: str, given: Rows) -> str:
    """Return the method for `fit_decisions`.

    With "none", a mean of raw probabilities is the probability: Eq. 14 of the paper.
    """
    data, rows = scaled.data, scaled.rows
    options.check_signs(data.names)
    if options.calibration == "isotonic":
        return "isotonic"
    # A fitted line may fill in a little beyond 0 or 1, which the calibration clips.
    given_probabilities = given.may_have_gaps and probability_columns(given.flat()).all()
    is_mean = scale == "raw" and not options.box(data.names).is_signed
    if is_mean and (data.pairs.columns.probabilities or given_probabilities):
        return "none" if options.calibration is None else "sigmoid of log-odds"
    if options.calibration is None:
        culprit = (
            "a column"
            if rows is None or is_sparse(rows.X)
            else repr(rows.names[probability_columns(rows.flat()).argmin()])
        )
        raise ValueError(
            f"calibration=None needs scores in [0, 1], but {culprit} has others. "
            "Use calibration='auto', 'sigmoid' or 'isotonic'."
        )
    return "sigmoid"


def _merged(rows: Rows | None, kind: Kind) -> Rows | None:
    """Return the distinct rows, sorted, with their total weights; or None if they are many.

    With no more rows than models, many weights are optimal, and rounding decides which of them a
    solver reaches. In this form, repeating, weighting or reordering rows cannot change that.
    """
    if rows is None or is_sparse(rows.X) or rows.X.size > _MOST_MERGED_ENTRIES:
        return None
    most_rows, most_distinct = kind.most_merged(rows)
    if len(rows) > most_rows:
        return None
    some = rows.take(np.flatnonzero(rows.counted))
    strata = np.zeros(len(some)) if (codes := some.stratum_codes()) is None else codes
    table = np.column_stack([some.X.reshape(len(some), -1), some.is_positive, strata])
    _, first, place = np.unique(table, axis=0, return_index=True, return_inverse=True)
    if len(first) > most_distinct:
        return None
    return replace(some.take(first), weight=np.bincount(place.ravel(), some.full_weight))
