"""Pool a curve's parts, so that what is stored with a model gives away no single row's label.

A fit's curve has one part for each distinct score. Whoever knew a training row's scores could look
its label up there. A stored curve therefore joins neighbouring parts until each covers at least
`FEWEST_ROWS` rows. The stored thresholds for costs are derived from that curve, because a second,
finer partition would let a reader subtract one from the other.
"""

from __future__ import annotations

import numpy as np

from elam_cvx.decisions.operating_points import Curve
from elam_cvx.decisions.thresholds import CostCuts

FEWEST_ROWS = 20
MOST_CUTS = 100_000  # bounds the size of a saved blend


def pool(curve: Curve, cost_cuts: CostCuts, threshold: float) -> tuple[Curve | None, CostCuts]:
    """Return the pooled curve, or None if there are too few rows for one part, and its cost cuts.

    Where there is room, the cuts that are kept are first ``threshold``, then the best thresholds
    for other costs, and then as many others as fit.
    """
    n_parts = len(curve.positives)
    rows_above = np.append(0, np.cumsum(curve.rows_at_least()))
    kept = np.array([0, n_parts])
    for preferred in ([threshold], cost_cuts.cuts):
        places = np.searchsorted(-curve.cuts, np.negative(preferred)).clip(max=n_parts)
        kept = _with_more_cuts(kept, np.unique(places), rows_above)
    kept = _with_more_cuts(kept, _spread_places(n_parts, MOST_CUTS - len(kept)), rows_above)

    ones, zeros = (np.add.reduceat(side, kept[:-1]) for side in (curve.positives, curve.negatives))
    pooled = Curve(curve.cuts[kept], ones, zeros, counts=np.full(len(ones), FEWEST_ROWS))
    return (pooled if rows_above[-1] >= FEWEST_ROWS else None), pooled.cost_cuts


def _spread_places(n_parts: int, most: int) -> np.ndarray:
    """Return at most so many places along a curve, densest at its two ends."""
    if n_parts <= most:
        return np.arange(n_parts)
    steps = np.geomspace(1, n_parts, most // 3).astype(int)
    evenly = np.linspace(0, n_parts, most // 3).astype(int)
    return np.unique(np.concatenate([steps, n_parts - steps, evenly]))


def _with_more_cuts(kept: np.ndarray, places: np.ndarray, rows_above: np.ndarray) -> np.ndarray:
    """Add each of the sorted ``places`` that leaves enough rows on both of its sides."""
    before = kept[np.searchsorted(kept, places, "right") - 1]
    after = kept[np.searchsorted(kept, places, "left")]
    here = rows_above[places]
    has_room = np.minimum(here - rows_above[before], rows_above[after] - here) >= FEWEST_ROWS
    added, last = [], 0
    for place, rows in zip(places[has_room].tolist(), here[has_room].tolist(), strict=True):
        if rows - last >= FEWEST_ROWS:
            added.append(place)
            last = rows
    return np.union1d(kept, np.array(added, dtype=int))
