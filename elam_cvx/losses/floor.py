"""A value that a convex loss never goes below, for a user's loss that declares none."""

from __future__ import annotations

import math

import numpy as np

from elam_cvx.losses.base import Loss
from elam_cvx.losses.checks import check_derivative

_DOUBLINGS = 2.0 ** np.arange(-2, 21)  # in multiples of the loss's scale


def least_loss(loss: Loss) -> float:
    """Return the declared minimum, or else a rough one. It is ``-inf`` if the loss keeps falling.

    If the slope is at most 0 at a and at least 0 at b, the loss is least between them, where it
    lies above its tangent at a. The result gives a range and need not be close, so it is lowered
    by far more than rounding.
    """
    if loss.minimum > -math.inf or not loss.convex:
        return loss.minimum
    d = (loss.scale or 1.0) * np.concatenate([-_DOUBLINGS[::-1], [0.0], _DOUBLINGS])
    with np.errstate(all="ignore"):
        values, slopes = loss.value(d), loss.derivative(d)
        floors = values[:-1] + slopes[:-1] * np.diff(d)
    turns = np.flatnonzero((slopes[:-1] <= 0) & (slopes[1:] >= 0) & np.isfinite(floors))
    if not len(turns):
        return -math.inf
    k = turns[np.abs(d[turns]).argmin()]
    try:
        check_derivative(loss, d[k : k + 2])
    except ValueError:  # so far out, it need not spoil a solve that never goes there
        return -math.inf
    return float(floors[k] - 1 - abs(values[k]))
