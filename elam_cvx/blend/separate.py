"""Several labels with a set of weights each: their own fits, joined into one record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elam_cvx.blend.diagnosis import Reversed
from elam_cvx.blend.facts import Fit
from elam_cvx.blend.frozen import FrozenBlend
from elam_cvx.blend.frozen_classes import ClassBlends
from elam_cvx.solution import Certificate, Status
from elam_cvx.validation.rows import Rows


def joined(rows: Rows, fits: Sequence[Fit]) -> Fit:
    """Join the labels' own fits into one record.

    The mean risk separates into the labels' risks, so its bounds are the means of theirs.
    """
    labels, solutions = rows.classes.tolist(), [fit.solution for fit in fits]
    worst = max(solutions, key=lambda each: (each.status != Status.OPTIMAL, each.gap))
    parts = tuple(fit.blend for fit in fits if isinstance(fit.blend, FrozenBlend))
    return replace(
        fits[0],
        blend=ClassBlends(parts, rows.classes, False, shared=False, named=rows.named),
        solution=replace(
            worst,
            certificate=_mean_certificate([each.certificate for each in solutions]),
            n_iter=sum(each.n_iter for each in solutions),
            seconds=sum(each.seconds for each in solutions),
            chosen_gap=_mean(solutions, "chosen_gap"),
            notes=(),
            names=tuple(f"{label}: {name}" for label in labels for name in rows.names),
        ),
        certificate=_mean_certificate([fit.certificate for fit in fits]),
        n_pairs=sum(fit.n_pairs for fit in fits),
        training_auc=_mean(fits, "training_auc"),
        within_strata_auc=_mean(fits, "within_strata_auc"),
        separable=all(fit.separable for fit in fits),
        findings=tuple(
            f"Label {label!r}: {text}"
            for label, fit in zip(labels, fits, strict=True)
            for text in replace(fit, findings=tuple(map(_plain, fit.findings))).doubts()
        ),
        left_out=(),
    )


def _mean(records: Sequence[Any], name: str) -> Any:
    values = [getattr(record, name) for record in records]
    return None if None in values else float(np.mean(values))


def _mean_certificate(certificates: Sequence[Certificate]) -> Certificate:
    objective, bound, gap = (_mean(certificates, n) for n in ("objective", "lower_bound", "gap"))
    weights = np.array([each.weights for each in certificates])
    return Certificate(weights, objective, bound, gap, True)


def _plain(finding: str | Reversed) -> str:
    return finding if isinstance(finding, str) else finding.without_labels()
