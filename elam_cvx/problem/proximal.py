"""The projections and proximal steps that a user's own solver is offered."""

from __future__ import annotations

import numpy as np

from elam_cvx.errors import InfeasibleError
from elam_cvx.feasible.cone_step import Model
from elam_cvx.feasible.penalised_box import PenalisedBox
from elam_cvx.feasible.region import Region


def proximal(region: Region, w: np.ndarray, step: float) -> np.ndarray:
    """Return the u in the region with the least ``|u - w|^2 / 2 + step * penalty(u)``."""
    if step == 0 or not region.penalised:
        return region.nearest(w)
    if isinstance(region, PenalisedBox):
        return region.proximal(w, step)
    inside = region.box.clip(w)
    return region.step(Model(inside, (inside - w) / step, np.full(len(w), 1 / step))).w


def sparse_proximal(region: Region, w: np.ndarray, step: float, max_models: int) -> np.ndarray:
    """Return the proximal point with at most ``max_models`` weights that are not 0.

    In a separable region, it keeps the models that gain the most over a weight of 0, which is
    exact. In any other it keeps the largest weights.
    """
    u = proximal(region, w, step)
    if np.count_nonzero(u) <= max_models:
        return u
    gains = np.abs(u)
    if region.separable:
        gains = u * (w - u / 2) - step * (region.ridge * u**2 + region.lasso * gains)
    order = np.argsort(-np.where(region.box.origin, np.inf, gains), kind="stable")
    allowed = np.isin(np.arange(len(u)), order[:max_models])
    try:
        return proximal(region.only(allowed), w, step)
    except InfeasibleError as error:
        raise InfeasibleError(
            f"task.project kept the max_models={max_models} largest weights, and those models "
            "alone cannot meet the constraints. Give it weights that favour other models."
        ) from error
