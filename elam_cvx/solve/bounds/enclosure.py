"""A bound that far or infinite ends of the box play no part in.

The last digits of a slope, times the distance to such an end, can exceed any tolerance, and no tilt
rises toward both ends of a weight. So the bound is proven on a box near the weights, and each new
face of that box is shown to lie above their objective. By convexity, so does everything beyond.
The variables that CVXPY adds get new ranges too, from that box and that objective.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.region import Region
from elam_cvx.solve.bounds.ranges import below_level, level_above
from elam_cvx.solve.job import Job, Outcome

_GROWTH, _WIDEST = 30.0, 1e3  # of a face's distance, in units or multiples of its weight
_KEPT = 10.0  # an end within so many of those distances is near enough as it is
_MOST_FACES = 200  # each takes a rough solve
_ROUNDS = 4  # how often the faces may be solved in all, on average

BoundOnFace = Callable[[Box, Box], float]  # from a box and a face to a lower bound on that face


def enclosing_box(
    given: Box, w: np.ndarray, unit: np.ndarray, level: float, bound_on: BoundOnFace
) -> Box | None:
    """Return a smaller, finite part of ``given`` around ``w``, whose new faces reach ``level``.

    A face that does not is moved out, and in the end to where it was given. The others then grow,
    and so are proven again.
    """
    given_ends, step = np.array([given.lower, given.upper]), np.maximum(unit, np.abs(w))
    radii, n_solved = np.ones((2, len(w))), 0
    while np.array_equal(given.clip(w), w):
        far = np.abs(given_ends - w) > _KEPT * radii * step
        ends = np.where(far, [w - radii[0] * step, w + radii[1] * step], given_ends)
        box = Box(*ends)
        if not (0 < far.sum() <= _MOST_FACES and box.is_finite) or n_solved > _ROUNDS * far.size:
            break
        for end, j in np.argwhere(far)[np.argsort(-radii[far], kind="stable")]:
            n_solved += 1
            if not _bound(bound_on, box, box.holding(np.arange(len(w)) == j, ends[end])) >= level:
                wider = _GROWTH * radii[end, j]
                radii[end, j] = wider if wider <= _WIDEST else np.inf
                break
        else:
            return box
    return None


def _bound(bound_on: BoundOnFace, box: Box, face: Box) -> float:
    try:
        return bound_on(box, face)
    except InfeasibleError:
        return math.inf
    except (SolverError, ValueError):  # the second where the loss overflows
        return -math.inf


def enclosing_region(job: Job, outcome: Outcome, solve: Callable[[Job], Outcome]) -> Region | None:
    """Return a much smaller part of the region, outside which nothing beats the outcome."""
    region, w = job.region, outcome.point.w
    level = level_above(outcome.ceiling, region.accuracy)
    most = 200 + 10 * len(w)  # iterations; on near twins a solver would creep on for minutes

    @cache
    def within(box: Box) -> Region:
        return below_level(job.risk, region.within(box), outcome.point, level, job.deadline)

    def bound_on(box: Box, face: Box) -> float:
        if job.spent():
            return -math.inf
        part = within(box).within(face)
        return solve(
            replace(job, region=part, start=face.clip(w), cutoff=level, max_iter=most)
        ).lower_bound

    box = enclosing_box(region.covered, w, region.unit, level, bound_on)
    return None if box is None else within(box)
