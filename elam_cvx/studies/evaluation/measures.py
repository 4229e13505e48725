"""What else held-out scores say: other metrics, the confusion matrix, and AUC by segment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context, metrics

from elam_cvx.metrics.intervals import interval_over_folds, placed_tally
from elam_cvx.studies.evaluation.held_out import AVERAGE, FoldScores
from elam_cvx.studies.evaluation.table import BLEND, judged_rows
from elam_cvx.summation import running_sum
from elam_cvx.text import intervals, number, shown
from elam_cvx.validation.columns import as_codes
from elam_cvx.validation.rows import Rows
from elam_cvx.validation.targets import Classes

_RANKING = ("partial_auc", "recall_at_fpr", "average_precision")
_FORECAST = ("log_loss", "brier")
_ROUNDING = 1e-13


def other_metrics(
    predictions: pd.DataFrame,
    kinds: Mapping[str, str],
    parts: list[FoldScores],
    rows: Rows,
    fpr: float,
) -> pd.DataFrame:
    """Return each method's other metrics, as means over the folds.

    The log loss and the Brier score need probabilities.
    """
    (tested, members), found = judged_rows(predictions, rows), {}
    cells = [tested.take(positions) for positions in members]
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for method, kind in kinds.items():
            score = predictions[method].to_numpy(float)
            ranking = [_ranking(c, score[p], fpr) for c, p in zip(cells, members, strict=True)]
            stated = [
                _probabilities(part, method, kind, score, members, k)
                for k, part in enumerate(parts)
            ]
            forecast = [
                _forecast(rows, part.rows, p) if p is not None else (np.nan, np.nan)
                for part, p in zip(parts, stated, strict=True)
            ]
            found[method] = [*np.mean(ranking, axis=0), *np.mean(forecast, axis=0)]
    return pd.DataFrame.from_dict(found, orient="index", columns=[*_RANKING, *_FORECAST])


def _ranking(rows: Rows, score: np.ndarray, fpr: float) -> np.ndarray:
    """Return McClish's partial AUC and the recall up to ``fpr``, and the average precision.

    With strata, each is the mean of the strata's own, weighted by their pairs as the AUC is.
    """
    _, ones, zeros, strata, _ = placed_tally(rows, score)[0]
    assert strata is not None
    all_zeros = np.bincount(strata, zeros)[strata]
    runs = strata if strata[-1] else None
    caught, flagged = (running_sum(side, runs, back=True) for side in (ones, zeros))
    mass, allowed = ones @ all_zeros, fpr * all_zeros
    # Each tie is a straight piece of the ROC curve, of which this much lies below the rate.
    inside = np.clip(allowed - (flagged - zeros), 0.0, zeros)
    height = caught - ones + ones * inside / np.where(zeros > 0, 2 * zeros, 1.0)
    area, least = inside @ height / mass, fpr**2 / 2
    recall = (ones * (flagged <= allowed * (1 + _ROUNDING))) @ all_zeros / mass
    precision = caught / np.where(caught > 0, caught + flagged, 1.0)
    return np.array(
        [(1 + (area - least) / (fpr - least)) / 2, recall, (ones * precision) @ all_zeros / mass]
    )


def _probabilities(
    part: FoldScores,
    method: str,
    kind: str,
    score: np.ndarray,
    members: list[np.ndarray],
    fold: int,
) -> np.ndarray | None:
    """Return the blend's probabilities, or a model's or the average's scores if in [0, 1]."""
    if method == BLEND:
        return part.probability
    if (kind == "baseline" and method != AVERAGE) or score.min() < 0 or score.max() > 1:
        return None
    if part.blend.ndim == 1:
        return score[members[fold]]
    return part.baselines[method] if kind == "baseline" else part.models.get(method)


def _forecast(rows: Rows, positions: np.ndarray, stated: np.ndarray) -> tuple[float, float]:
    """Return the log loss and the Brier score.

    Among classes the Brier score is the sum of their own, and among labels both are means.
    """
    tested = replace(rows, X=None).take(positions)
    y, weights = tested.is_positive, {"sample_weight": tested.full_weight}
    each = list(
        zip([tested] if y.ndim == 1 else tested.by_label(), np.atleast_2d(stated.T), strict=True)
    )

    def by_column(measure: Any) -> list[float]:
        return [measure(own.is_positive, p, sample_weight=own.full_weight) for own, p in each]

    briers = by_column(partial(metrics.brier_score_loss, pos_label=True))
    if not isinstance(rows.target, Classes):
        return float(np.mean(by_column(metrics.log_loss))), float(np.mean(briers))
    totals = stated.sum(axis=1, keepdims=True, dtype=float)
    if not np.allclose(totals, 1, atol=0.01):
        return np.nan, np.nan
    return metrics.log_loss(y.argmax(axis=1), stated / totals, **weights), sum(briers)


def confusion(parts: list[FoldScores], rows: Rows) -> list[list[float]]:
    """Return the weight of each true class (down) and predicted one, ordered as ``rows.classes``.

    Several labels are pooled into one table of 0 and 1. A row that is tested twice counts once.
    """
    positions = np.concatenate([part.rows for part in parts])
    weight = rows.full_weight[positions] / np.bincount(positions)[positions]
    predicted = np.concatenate([part.labels for part in parts])
    true, size = rows.target.outcomes
    cells = (size * true[positions] + predicted).reshape(len(positions), -1)
    known = 1.0 if rows.known is None else rows.known[positions].ravel()
    counts = np.bincount(cells.ravel(), weight.repeat(cells.shape[1]) * known, size**2)
    return counts.reshape(size, size).astype(float).tolist()


def by_segment(
    predictions: pd.DataFrame, rows: Rows, segments: Any, level: float
) -> list[dict[str, Any]]:
    """Return the blend's AUC within each segment, worst first.

    It is the mean over the folds in which the segment has pairs.
    """
    labels, codes = as_codes(segments, "segments", len(rows))
    tested, members = judged_rows(predictions, rows)
    positions, score = predictions["row"].to_numpy(), predictions[BLEND].to_numpy(float)
    cell = np.repeat(range(len(members)), [len(each) for each in members])
    order, records = np.argsort(codes[positions], kind="stable"), []
    ends = np.bincount(codes[positions], minlength=len(labels)).cumsum()
    for label, inside in zip(labels.tolist(), np.split(order, ends[:-1]), strict=True):
        pieces = np.split(inside, np.flatnonzero(np.diff(cell[inside])) + 1)
        pieces, found = [p for p in pieces if tested.has_both_classes(p)], (np.nan,) * 3
        if pieces:
            kept, sizes = np.concatenate(pieces), np.cumsum([len(p) for p in pieces])
            own, local = tested.take(kept), np.split(np.arange(len(kept)), sizes[:-1])
            found = interval_over_folds(own, score[kept], local, level)[:3]
        present = np.unique(positions[inside])
        n_positives = rows.target.count_positives(present)
        counts = {"segment": label, "n_rows": len(present), "n_positives": n_positives}
        records.append(counts | dict(zip(("auc", "auc_low", "auc_high"), found, strict=True)))
    return sorted(records, key=lambda record: np.nan_to_num(record["auc"], nan=2.0))


def worst_segment(records: list[dict[str, Any]], level: float, measure: str) -> str:
    """Return a sentence on the worst segment, or "" if there are no segments."""
    if not records:
        return ""
    if np.isnan((worst := records[0])["auc"]):
        return f" No segment has a pair within one fold, so none has any {measure}."
    return (
        f" The worst segment is {shown(str(worst['segment']))}, with the {measure} "
        f"{worst['auc']:.4f} ({100 * level:g}% interval {worst['auc_low']:.4f} to "
        f"{worst['auc_high']:.4f})."
    )


def shown_metrics(table: pd.DataFrame) -> pd.DataFrame:
    """Return the metrics to display, for the blend and the best rival of each kind."""
    rate, best = f"{100 * table.attrs['scored_fpr']:g}% FPR", table.drop_duplicates("kind")
    titles = (
        f"partial AUC to {rate}",
        f"recall at {rate}",
        "average precision",
        "log loss",
        "Brier score",
    )
    columns = zip(titles, (*_RANKING, *_FORECAST), strict=True)
    return pd.DataFrame(
        {"method": best["method"].tolist()} | {t: best[c].tolist() for t, c in columns}
    )


def shown_segments(table: pd.DataFrame) -> pd.DataFrame:
    found = pd.DataFrame(table.attrs["segments"])
    columns = {
        "segment": found["segment"].map(str),
        "rows": found["n_rows"],
        "positives": found["n_positives"],
        table.attrs["measure"]: [number(value, ".4f") for value in found["auc"]],
        f"{100 * table.attrs['level']:g}% interval": intervals(found, "auc", ".4f"),
    }
    return pd.DataFrame(columns).dropna(axis=1)


def flagged_in_words(counts: np.ndarray) -> str:
    (cleared, false), (missed, caught) = counts.tolist()
    text = (
        f"The blend flags {(false + caught) / counts.sum():.2%} of the rows:"
        f" {caught / (caught + missed):.1%} of the positives and {false / (false + cleared):.2%} of"
        " the negatives."
    )
    return text + (f" Its precision is {caught / (caught + false):.1%}." if caught + false else "")
