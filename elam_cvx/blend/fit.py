"""The one pipeline that fits a blend: scale, solve, calibrate and diagnose.

`blend.training` says where the rows are, and `blend.kinds` what the target is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from elam_cvx.blend import diagnosis, separate
from elam_cvx.blend.facts import Fit, describe
from elam_cvx.blend.fill import filled
from elam_cvx.blend.frozen import fit_decisions
from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.scale_choice import find_scale
from elam_cvx.blend.separation import is_separable
from elam_cvx.blend.solving import calibration_method, solve_blend
from elam_cvx.blend.training import InMemory, Mapped, Streamed, Training
from elam_cvx.errors import InfeasibleError
from elam_cvx.feasible.box import shares_of
from elam_cvx.labels import as_ranked
from elam_cvx.problem.streams import ORDER_IN_MEMORY, is_stream, open_stream
from elam_cvx.ranking import Tally
from elam_cvx.solution import Status
from elam_cvx.threads import in_threads
from elam_cvx.validation.mask_labels import own_labels
from elam_cvx.validation.rows import Rows, refuse_order

STREAMED_ROWS = 5_000_000
_SHARED_FROM = 50_000  # distinct scores, from which a second thread pays


def fit_blend(
    scores: Any, y: Any, options: BlendOptions, sample_weight: Any = None, strata: Any = None
) -> Fit:
    """Fit a user's scores, as `ELAMBlender.fit` takes them."""
    options.check()
    refuse_order(y)
    if is_stream(scores):
        if options.fills:
            raise ValueError('missing="fill" needs the scores in memory. Load them first.')
        named = not hasattr(scores, "dtype")  # tables have names, and arrays do not
        stream = open_stream(scores, y, sample_weight, strata, options.pos_label, several=True)
        return _finished(Streamed(stream, options, named), options)
    about = {"strata": strata, "pos_label": options.pos_label}
    rows = Rows.of_any_scores(scores, y, sample_weight, options.fills, **about)
    huge = isinstance(scores, np.memmap) and len(rows) > STREAMED_ROWS and rows.X.ndim == 2
    in_place = huge and strata is None and options.n_pairs is None and not options.fills
    return _finished(Mapped(rows, options) if in_place else InMemory(rows), options)


def fit_ranking(
    X: Any, y: Any, options: BlendOptions, sample_weight: Any = None, strata: Any = None
) -> Fit:
    """Fit a user's columns, as `ELAMRanker.fit` takes them."""
    options.check()
    if is_stream(X):
        raise ValueError(ORDER_IN_MEMORY)
    rows = Rows.of_scores(
        X, as_ranked(y), sample_weight, strata=strata, pos_label=options.pos_label
    )
    return _finished(InMemory(replace(rows.with_gaps(options.fills), only_ranks=True)), options)


def fit_rows(rows: Rows, options: BlendOptions) -> Fit:
    """Fit checked rows of scores, with checked options."""
    return _finished(InMemory(rows), options)


def _finished(training: Training, options: BlendOptions) -> Fit:
    rows, seeded = training.rows, replace(options, random_state=options.seed())
    kind_of(rows).check(options)
    if options.multi_label == "separate" and not rows.exclusive:
        fit = separate.joined(rows, [_fit(InMemory(own), seeded) for own in rows.by_label()])
    else:
        fit = _fit(training, seeded)
    fit = replace(fit, settings=describe(vars(options)))
    return fit.deciding(options.cost, options.operating_point).warn()


def _fit(training: Training, options: BlendOptions) -> Fit:
    rows, kind, names = training.rows, kind_of(training.rows), training.rows.names
    scale, transforms = find_scale(rows, options, training.basis())
    scaled, rows = training.on(transforms, options), filled(rows)[0]  # whose columns are judged
    sample = kind.sample(rows, options)
    method = "" if rows.only_ranks else calibration_method(options, scaled, scale, training.rows)

    complements = kind.complements(sample, options)
    left_out = tuple(names[j] for j in complements)
    try:
        problem, n_sampled, solution = solve_blend(scaled, kind, options.without(left_out))
    except InfeasibleError:
        if not left_out:
            raise
        (problem, n_sampled, solution), left_out = solve_blend(scaled, kind, options), ()
    weights = solution.weights.copy()

    tallies, find_auc = scaled.measure(shares_of(weights))
    method = "sigmoid" if method == "none" and not weights.any() else method  # for the base rate
    tasks: list[Callable[[], Any]] = [partial(fit_decisions, tally, method) for tally in tallies]
    shared = sum(len(tally.values) for tally in tallies) > _SHARED_FROM
    with in_threads(lambda task: task(), [*tasks, find_auc], shared) as results:
        *decisions, auc = results
    each, fill = zip(names, transforms, weights, strict=True), scaled.fill
    in_use = {name: transform for name, transform, w in each if transform and (w or fill)}
    common = {
        "names": names,
        "weights": weights,
        "scale": scale,
        "transforms": in_use,
        "fill": fill,
    }
    blend = kind.assemble(
        training.rows, [common | {"named": rows.named} | own for own in decisions or [{}]]
    )

    findings: list[Any] = []
    if complements:
        findings.append(diagnosis.describe_complements(complements, names, bool(left_out)))
    if sample is not None and solution.status != Status.LIMIT:
        findings += diagnosis.outranked(sample, blend.parts[0], options)
    judged = options.box(names).lower >= 0
    judged[list(complements)] = False
    findings += kind.misplaced(rows, sample, judged)
    findings += islice(_miscalibrated(training, method, tallies), 1)
    return Fit(
        blend,
        solution,
        solution.certificate if n_sampled is None else problem.certify(weights),
        describe(vars(options)),
        loss=repr(problem.loss),
        n_rows=training.n_rows,
        n_pairs=problem.n_pairs,
        training_auc=auc,
        separable=bool(tallies)
        and is_separable(tallies, scaled.rows, weights, auc, options.bounds is None),
        n_sampled=n_sampled,
        within_strata_auc=None if rows.strata is None or rows.only_ranks else problem.auc(weights),
        n_bins=None if scaled.rows else max(len(tally.values) for tally in tallies),
        findings=tuple(findings),
        labels=tuple(own_labels(rows.classes)),
        left_out=left_out,
    )


def _miscalibrated(training: Training, method: str, tallies: Sequence[Tally]) -> Iterator[str]:
    rows = training.rows
    for k, tally in enumerate(tallies if method == "none" else ()):
        for text in diagnosis.off_the_base_rate(tally, training.effective_rows()):
            yield kind_of(rows).subject(rows, k) + text
