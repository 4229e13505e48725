"""The blended score by class, in fine bins: a stand-in for rows that cannot be sorted."""

from __future__ import annotations

import operator

import numpy as np

from elam_cvx.data.block import Block
from elam_cvx.data.source import RowSource
from elam_cvx.ranking import Tally

BINS = 16_384
_MARKS = 1_024

Sketch = tuple[np.ndarray, float]  # evenly spaced quantiles, and the rows that they stand for


def binned_tally(rows: RowSource, w: np.ndarray) -> Tally:
    """Bins hold about equal numbers of rows. Rows in one bin tie, at their mean score."""
    marks, _ = rows.fold(_sketch, _merge_sketches, w)
    edges = np.unique(np.interp(np.linspace(0, _MARKS - 1, BINS), np.arange(_MARKS), marks))
    sums = rows.fold(_bin, operator.add, w, edges)
    positives, negatives, totals, counts = sums[:, sums[0] + sums[1] > 0]
    scores, bins = np.unique(totals / (positives + negatives), return_inverse=True)
    positives, negatives, counts = (np.bincount(bins, x) for x in (positives, negatives, counts))
    return Tally(scores, positives, negatives, counts=counts)


def _blend(block: Block, w: np.ndarray) -> np.ndarray:
    return block.stored() @ w


def _sketch(block: Block, w: np.ndarray) -> Sketch:
    scores = np.sort(_blend(block, w))
    return scores[np.linspace(0, len(scores) - 1, _MARKS).round().astype(int)], len(scores)


def _merge_sketches(a: Sketch, b: Sketch) -> Sketch:
    marks = np.concatenate([a[0], b[0]])
    order = np.argsort(marks, kind="stable")
    ranks = np.cumsum(np.repeat([a[1], b[1]], _MARKS)[order])
    return np.interp(np.linspace(ranks[0], ranks[-1], _MARKS), ranks, marks[order]), a[1] + b[1]


def _bin(block: Block, w: np.ndarray, edges: np.ndarray) -> np.ndarray:
    scores = _blend(block, w)
    order = np.argsort(scores)  # sorted keys make the search several times faster
    bins = np.empty(len(scores), dtype=np.intp)
    bins[order] = np.searchsorted(edges, scores[order])
    parts = (1.0 - block.side, block.side.astype(float), scores)
    sums = [np.bincount(bins, block.weighted(part), len(edges) + 1) for part in parts]
    return np.array([*sums, np.bincount(bins, minlength=len(edges) + 1)])
