"""The fit of a blend of several classes, or of several labels at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from elam_cvx.blend.binary import fit_binary
from elam_cvx.blend.diagnosis import Reversed, diagnose_several, effective_rows
from elam_cvx.blend.facts import Fit, describe
from elam_cvx.blend.frozen import FrozenBlend, fit_decisions
from elam_cvx.blend.frozen_classes import ClassBlends
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.sample import Sample
from elam_cvx.blend.scale_choice import Transforms, scaled
from elam_cvx.blend.solving import calibration_method, find_scale, in_use, solve_blend
from elam_cvx.feasible.box import shares_of
from elam_cvx.problem.inputs import NamedPairs, pairs_of
from elam_cvx.ranking import Tally, blend_rows
from elam_cvx.solution import Certificate, Status
from elam_cvx.threads import map_in_threads
from elam_cvx.validation.contests import Contests
from elam_cvx.validation.rows import Rows

_SIDES = np.array([False, True])


def stated(rows: Rows, options: BlendOptions) -> tuple[Rows, BlendOptions, Rows]:
    """The rows and options of the one binary problem, and the rows that scales are learnt on."""
    if not rows.several:
        return rows, options, rows
    options.check_several(rows.exclusive)
    macro = options.aggregate == "macro" and rows.strata is not None
    contests = Contests.of(rows, options.multi_class, by_row=True)
    entries = contests.plain(rows)
    basis = Contests.of(rows, by_row=True).plain(rows) if options.multi_class == "ovo" else entries
    if options.aggregate == "macro" and not macro:
        raise ValueError("aggregate='macro' combines the risks of strata, but there are none.")
    return contests.balanced(rows, entries, macro), replace(options, aggregate="pooled"), basis


def fit_several(rows: Rows, options: BlendOptions) -> Fit:
    if options.multi_label == "separate" and not rows.exclusive:
        return _fit_separately(rows, options)
    entries, pooled, basis = stated(rows, options)
    scale, transforms = find_scale(entries, pooled, basis)
    on_scale = scaled(entries, transforms)
    by_class = on_scale if options.multi_class == "ovr" else scaled(basis, transforms)

    def measure(shares: np.ndarray) -> tuple[list[Tally], float]:
        score = blend_rows(by_class.X, shares).reshape(len(rows), -1)
        marks, each = rows.is_positive, range(len(rows.classes))
        tallies = map_in_threads(lambda k: Tally.of(marks[:, k], score[:, k], rows.weight), each)
        if options.multi_class == "ovo" and rows.exclusive:
            return tallies, mean_auc(replace(rows, strata=None), score, "ovo")
        return tallies, float(np.mean(map_in_threads(Tally.auc, tallies)))

    data = pairs_of(on_scale)
    return fit_contests(data, on_scale, rows, entries, options, scale, transforms, measure)


def fit_contests(
    data: NamedPairs,
    on_scale: Rows | None,
    rows: Rows,
    entries: Rows,
    options: BlendOptions,
    scale: str,
    transforms: Transforms,
    measure: Callable[[np.ndarray], tuple[list[Tally], float]],
) -> Fit:
    """``measure`` gives each class's tally and the mean AUC, for some shares.

    Without ``on_scale`` the data are streamed, and ``rows`` and their ``entries`` are a sample.
    """
    pooled = replace(options, aggregate="pooled")
    method = calibration_method(pooled, data, scale, on_scale)
    problem, n_sampled, solution = solve_blend(data, on_scale, pooled, several=True)
    weights = solution.weights.copy()
    tallies, auc = measure(shares_of(weights))
    method = method if weights.any() or method != "none" else "sigmoid"
    common = (rows.names, weights, _SIDES, scale, in_use(rows.names, transforms, weights))
    decisions = map_in_threads(lambda tally: fit_decisions(tally, method), tallies)
    parts = [FrozenBlend(*common, **each) for each in decisions]
    if rows.exclusive:
        parts = [replace(part.pooled(), curve=None) for part in parts]
    finished, n_rows = solution.status != Status.LIMIT, effective_rows(rows)
    findings = diagnose_several(rows, Sample.of(entries), parts, tallies, n_rows, options, finished)
    return Fit(
        ClassBlends(tuple(parts), rows.classes, rows.exclusive, named=rows.named),
        solution,
        solution.certificate if n_sampled is None else problem.certify(weights),
        describe(vars(options)),
        loss=repr(problem.loss),
        n_rows=int(rows.counted.sum()),
        n_pairs=problem.n_pairs,
        training_auc=auc,
        separable=auc == 1,
        n_sampled=n_sampled,
        within_strata_auc=None if rows.strata is None else problem.auc(weights),
        n_bins=None if on_scale else max(len(tally.values) for tally in tallies),
        findings=tuple(findings),
    )


def mean_auc(rows: Rows, score: np.ndarray, multi_class: str) -> float:
    """Over the contests, of a score with a column for each class."""
    contests = Contests.of(rows, multi_class)
    entries = contests.balanced(rows, contests.plain(replace(rows, X=None)))
    return Tally.of(entries.is_positive, contests.flat(score), entries.weight, entries.strata).auc()


def _fit_separately(rows: Rows, options: BlendOptions) -> Fit:
    """The mean risk falls apart into the labels' own, so its bounds are the means of theirs."""
    options.check_several(exclusive=False)
    labels, fits = rows.classes.tolist(), []
    for k in range(len(labels)):
        marks = rows.is_positive[:, k]
        fits.append(
            fit_binary(
                replace(rows, X=rows.X[:, k], y=marks, is_positive=marks, classes=_SIDES), options
            )
        )

    def mean(records: list[Any], name: str) -> Any:
        values = [getattr(record, name) for record in records]
        return None if None in values else float(np.mean(values))

    def joined(certificates: list[Certificate]) -> Certificate:
        objective, bound, gap = (
            mean(certificates, name) for name in ("objective", "lower_bound", "gap")
        )
        weights = np.array([each.weights for each in certificates])
        solver_accurate = any(each.solver_accurate for each in certificates)
        return Certificate(weights, objective, bound, gap, True, solver_accurate)

    solutions = [fit.solution for fit in fits]
    worst = max(solutions, key=lambda each: (each.status != Status.OPTIMAL, each.gap))
    parts: Any = tuple(fit.blend for fit in fits)
    return replace(
        fits[0],
        blend=ClassBlends(parts, rows.classes, False, shared=False, named=rows.named),
        solution=replace(
            worst,
            certificate=joined([each.certificate for each in solutions]),
            n_iter=sum(each.n_iter for each in solutions),
            seconds=sum(each.seconds for each in solutions),
            chosen_gap=mean(solutions, "chosen_gap"),
            notes=(),
            names=tuple(f"{label}: {name}" for label in labels for name in rows.names),
        ),
        certificate=joined([fit.certificate for fit in fits]),
        n_pairs=sum(fit.n_pairs for fit in fits),
        training_auc=mean(fits, "training_auc"),
        within_strata_auc=mean(fits, "within_strata_auc"),
        separable=any(fit.separable for fit in fits),
        findings=tuple(
            f"Label {label!r}: {text}"
            for label, fit in zip(labels, fits, strict=True)
            for text in replace(fit, findings=tuple(map(_plain, fit.findings))).doubts()
        ),
        left_out=(),
    )


def _plain(finding: str | Reversed) -> str:
    return finding if isinstance(finding, str) else finding.without_labels()
