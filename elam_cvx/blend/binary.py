"""The fit of a blend of two classes: scale, solve, calibrate, diagnose."""

from __future__ import annotations

import numpy as np

from elam_cvx.blend.diagnosis import (
    describe_complements,
    diagnose,
    effective_rows,
    opposed_features,
)
from elam_cvx.blend.facts import Fit, describe
from elam_cvx.blend.frozen import FrozenBlend, fit_decisions
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.sample import Sample
from elam_cvx.blend.scale_choice import Transforms, scaled
from elam_cvx.blend.separation import is_separable
from elam_cvx.blend.solving import calibration_method, find_scale, in_use, solve_blend
from elam_cvx.data.histogram import binned_tally
from elam_cvx.errors import InfeasibleError
from elam_cvx.feasible.box import shares_of
from elam_cvx.objective.pairs import AllPairs
from elam_cvx.problem.inputs import NamedPairs, pairs_of
from elam_cvx.ranking import Tally, blend_rows
from elam_cvx.solution import Status
from elam_cvx.threads import both
from elam_cvx.validation.columns import is_sparse
from elam_cvx.validation.rows import Rows

_SHARED_FROM = 50_000  # distinct scores, from which a second thread pays


def fit_binary(rows: Rows, options: BlendOptions) -> Fit:
    scale, transforms = find_scale(rows, options, rows)
    on_scale = scaled(rows, transforms)
    data = pairs_of(on_scale)
    sample = None if is_sparse(rows.X) else Sample.of(rows)  # sparse columns are no models
    return fit_scaled(data, on_scale, sample, options, rows.named, scale, transforms)


def fit_scaled(
    data: NamedPairs,
    rows: Rows | None,
    sample: Sample | None,
    options: BlendOptions,
    named: bool,
    scale: str,
    transforms: Transforms,
) -> Fit:
    """On the final scale, but for ``sample``. Without ``rows``, a histogram stands in for them."""
    pairs, names = data.pairs, data.names
    method = calibration_method(options, data, scale, rows)
    complements = sample.complements() if sample and options.bounds is None else {}
    left_out = tuple(names[j] for j in complements)
    try:
        problem, n_sampled, solution = solve_blend(data, rows, options.without(left_out))
    except InfeasibleError:
        if not left_out:
            raise
        (problem, n_sampled, solution), left_out = solve_blend(data, rows, options), ()
    weights = solution.weights.copy()

    if rows is None:
        assert isinstance(pairs, AllPairs)
        tally, n_rows = binned_tally(pairs.rows, shares_of(weights)), pairs.census.counts.sum()
    else:
        score = blend_rows(rows.X, shares_of(weights))
        tally, n_rows = Tally.of(rows.is_positive, score, rows.weight), rows.counted.sum()
    # At w = 0 the sigmoid gives the base rate.
    method = method if weights.any() or method != "none" else "sigmoid"
    decisions, auc = both(
        lambda: fit_decisions(tally, method), tally.auc, len(tally.values) > _SHARED_FROM
    )
    if rows is None:
        separable = bool(np.less(*tally.border()))
    else:
        separable = is_separable(rows, score, auc, options.bounds is None)
    kept = in_use(names, transforms, weights)
    place = int(data.classes[1] > data.classes[0])
    blend = FrozenBlend(
        names,
        weights,
        np.sort(data.classes),
        scale,
        kept,
        **decisions,
        named=named,
        pos_place=place,
    )
    opposed = () if sample or rows is None else opposed_features(rows, options)
    pinned = [describe_complements(complements, names, bool(left_out))] if complements else []
    finished = solution.status != Status.LIMIT
    findings = diagnose(
        sample,
        blend,
        tally,
        effective_rows(rows) if rows else int(n_rows),
        options,
        list(complements),
        finished,
    )
    return Fit(
        blend,
        solution,
        solution.certificate if n_sampled is None else problem.certify(weights),
        describe(vars(options)),
        loss=repr(problem.loss),
        n_rows=int(n_rows),
        n_pairs=problem.n_pairs,
        training_auc=auc,
        separable=separable,
        n_sampled=n_sampled,
        within_strata_auc=None if rows is None or rows.strata is None else problem.auc(weights),
        n_bins=len(tally.values) if rows is None else None,
        findings=(*pinned, *opposed, *findings),
        labels=tuple(data.classes.tolist()),
        left_out=left_out,
    )
