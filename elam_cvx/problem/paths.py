"""Where each solve of a path starts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np


def next_start(values: Sequence[Any], weights: Sequence[np.ndarray]) -> np.ndarray:
    """Return the start for ``values[len(weights)]``, extrapolated from the last two optima.

    The line runs along the logarithm of C or of a penalty's strength, and no weight crosses 0.
    Where no such line is known, the start is the last optimum.
    """
    last, recent = weights[-1], values[: len(weights) + 1][-3:]
    sizes = [getattr(value, "strength", value) for value in recent]
    if len(sizes) < 3 or not all(np.isscalar(size) and size != 0 for size in sizes):
        return last
    before, after = math.log(sizes[1] / sizes[0]), math.log(sizes[2] / sizes[1])
    if not (before and 0 < after / before < 1.5):
        return last
    ahead = last + after / before * (last - weights[-2])
    return np.where(ahead * last > 0, ahead, 0.0)
