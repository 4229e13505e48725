"""A bound that far or infinite ends of the box play no part in.

The last digits of a slope, times the distance to such an end, can exceed any tolerance, and no tilt
rises toward both ends of a weight. So the bound is proven on a box near the weights, and each new
face of that box is shown to lie above their objective. By convexity, so does everything beyond.
The variables that CVXPY adds get new ranges too, from that box and that objective.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.propagation import propagate
from elam_cvx.feasible.region import Region
from elam_cvx.solve.job import Job, Outcome

_GROWTH, _WIDEST = 30.0, 1e3  # of a face's distance, in units or multiples of its weight
_KEPT = 10.0  # an end within so many of those distances is near enough as it is
_MOST_FACES = 200  # each takes a rough solve
_ROUNDS = 4  # how often the faces may be solved in all, on average
_MARGIN = 1e5  # times the region's accuracy: for weights that meet the constraints only nearly


def level_above(ceiling: float, accuracy: float) -> float:
    """Return the level that faces must reach, for weights with this objective."""
    return ceiling + _MARGIN * accuracy * max(1.0, abs(ceiling))


def enclosing_box(
    given: Box, w: np.ndarray, unit: np.ndarray, lies_above: Callable[[Box], bool]
) -> Box | None:
    """Return a smaller, finite part of ``given`` around ``w``, whose new faces all lie above.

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
            if not lies_above(box.holding(np.arange(len(w)) == j, ends[end])):
                wider = _GROWTH * radii[end, j]
                radii[end, j] = wider if wider <= _WIDEST else np.inf
                break
        else:
            return box
    return None


def enclosing_region(job: Job, outcome: Outcome, solve: Callable[[Job], Outcome]) -> Region | None:
    """Return a much smaller part of the region, outside which nothing beats the outcome."""
    region, w = job.region, outcome.point.w
    level = level_above(outcome.ceiling, region.accuracy)

    def lies_above(face: Box) -> bool:
        if job.spent():
            return False
        most = 200 + 10 * len(w)  # iterations; on near twins a solver would creep on for minutes
        part = _ranged(region.within(face), level - job.risk.minimum)
        try:
            found = solve(
                replace(job, region=part, start=face.clip(w), cutoff=level, max_iter=most)
            )
        except InfeasibleError:
            return True
        except (SolverError, ValueError):  # the second where the loss overflows
            return False
        return found.lower_bound >= level and not found.proof.solver_accurate

    box = enclosing_box(region.covered, w, region.unit, lies_above)
    narrowed = _ranged(region if box is None else region.within(box), level - job.risk.minimum)
    if box is not None:
        return narrowed
    before, after = (part.program.auxiliary_ranges for part in (region, narrowed))
    return narrowed if before and after and (_KEPT * after.width < before.width).any() else None


def _ranged(region: Region, budget: float) -> Region:
    """Narrow the auxiliary variables to where the penalty is within the budget, if it can be."""
    if not region.program.auxiliary_ranges:
        return region
    ranges, n = propagate(region.program, region.covered, budget), len(region.box)
    if (ranges.lower > ranges.upper).any():
        return region
    return region.with_ranges(region.covered, Box(ranges.lower[n:], ranges.upper[n:]))
