"""A bound that far or infinite ends of the box play no part in.

The last digits of a slope, times the distance to such an end, can exceed any tolerance, and no tilt
rises toward both ends of a weight. So the bound is proven on a box near the weights, and each new
face of that box is shown to lie above their objective. By convexity, so does everything beyond.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.solve.job import Job, Outcome

_RADII = (1.0, 30.0)  # in units, or multiples of a weight
_KEPT = 10.0  # an end within so many radii is near enough as it is
_MOST_FACES = 200  # each takes a rough solve
_MARGIN = 1e5  # times the region's accuracy: for weights that meet the constraints only nearly


def enclosing_box(job: Job, outcome: Outcome, solve: Callable[[Job], Outcome]) -> Box | None:
    """A part of the region's reach, outside which no weights are better than the outcome's."""
    region, w = job.region, outcome.point.w
    level = outcome.ceiling + _MARGIN * region.accuracy * max(1.0, abs(outcome.objective))
    given = np.array([region.reach.lower, region.reach.upper])
    inside = np.array_equal(region.reach.clip(w), w)
    for radius in _RADII if inside else ():
        distance = radius * np.maximum(region.unit, np.abs(w))
        far = np.abs(given - w) > _KEPT * distance
        if not 0 < far.sum() <= _MOST_FACES:
            break
        ends = np.where(far, [w - distance, w + distance], given)
        box = Box(*ends)
        faces = (box.holding(np.arange(len(w)) == j, ends[end]) for end, j in np.argwhere(far))
        if all(_lies_above(job, face, w, level, solve) for face in faces):
            return box
    return None


def _lies_above(
    job: Job, face: Box, w: np.ndarray, level: float, solve: Callable[[Job], Outcome]
) -> bool:
    if job.spent():
        return False
    region = job.region.within(face)
    most = 200 + 10 * len(w)  # iterations; on near twins a solver would creep on for minutes
    try:
        found = solve(replace(job, region=region, start=face.clip(w), cutoff=level, max_iter=most))
    except InfeasibleError:
        return True
    except (SolverError, ValueError):  # the second where the loss overflows
        return False
    return found.lower_bound >= level
