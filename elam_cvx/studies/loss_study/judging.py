"""The AUC of a blended score on held-out rows. Of several classes it is `evaluate`'s mean."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from elam_cvx.metrics import partial_auc
from elam_cvx.metrics.orders import concordance_of
from elam_cvx.studies.evaluation.table import BLEND, comparison_table, entry_columns, judged_rows
from elam_cvx.validation.rows import Rows

LEVEL = 0.95
_REFERENCE = "reference"


def as_judged(rows: Rows) -> Rows:
    """Return the rows to judge on. Classes lose their strata, and an order keeps them."""
    return replace(rows, strata=None) if rows.order is None else rows


class HeldOutRows:
    """Rows that had no part in a fit, laid out as their two-class subproblems."""

    def __init__(self, rows: Rows, multi_class: str) -> None:
        self._rows, self._layout = as_judged(rows), rows.target.subproblems(multi_class)
        self._entries = pd.DataFrame(entry_columns(self._layout, rows.classes, fold=0))
        tested, members = judged_rows(self._entries, self._rows)
        self._subproblems = [(tested.take(positions), positions) for positions in members]

    def auc(self, score: np.ndarray, max_fpr: float | None) -> float:
        """Return the AUC, or with ``max_fpr`` the partial AUC."""

        def measure(rows: Rows, own: np.ndarray) -> float:
            if max_fpr is None:
                return concordance_of(rows, own)
            return partial_auc(rows.is_positive, own, max_fpr=max_fpr, sample_weight=rows.weight)

        flat = self._layout.flat(score)
        return float(np.mean([measure(rows, flat[at]) for rows, at in self._subproblems]))

    def intervals(self, score: np.ndarray, reference: np.ndarray | None) -> dict[str, float]:
        """Return the AUC, and its difference from that of ``reference``, with their intervals."""
        scores = {BLEND: score} | ({} if reference is None else {_REFERENCE: reference})
        predictions = self._entries.assign(**{k: self._layout.flat(v) for k, v in scores.items()})
        kinds = {name: "blend" if name == BLEND else "baseline" for name in scores}
        table = comparison_table(predictions, kinds, self._rows, LEVEL)
        return {
            name + end: float(table[name + end][line])
            for line, name in enumerate(("auc", "difference")[: len(table)])
            for end in ("", "_low", "_high")
        }
