"""A finite range for each variable, derived before a solve and never guessed.

An optimum has a penalty within a budget: the objective of any feasible weights, less the least
value of the risk. Intervals are first passed along the rows of the cone program and that budget.
For the ends that stay open, a box is tried. If no point on its new faces is feasible within the
budget, then by convexity no point beyond them is.
"""

from __future__ import annotations

import math
from time import perf_counter

import numpy as np

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram
from elam_cvx.feasible.cone_step import Model, minimise
from elam_cvx.feasible.plane import Plane
from elam_cvx.feasible.propagation import propagate
from elam_cvx.feasible.region import Region
from elam_cvx.objective.base import Objective
from elam_cvx.solve.bounds.record import plane_bound

_RADII = (3.0, 30.0, 1e3, 1e6)  # in units: the boxes that are tried in place of open ends
_MOST_AUXILIARY_FACES = 50  # each takes a conic solve, which a plain problem must not wait for
_FACE_UNITS = 100.0  # a face is searched in steps of this share of its width, at least


def confined(risk: Objective, region: Region, max_models: int | None, deadline: float) -> Region:
    """Return the region with the ranges that its constraints and its penalty imply."""
    n = len(region.box)
    if region.separable or (region.reach.is_finite and len(region.program.c) == n):
        return region
    w, budget = region.project(np.zeros(n)), math.inf
    if region.penalised and np.count_nonzero(w) <= (max_models or n):
        point, least = risk.at(w), risk.minimum
        if least == -math.inf and risk.convex:
            least = plane_bound(Plane.tangent(point), None, region.reach)
        budget = point.value + point.value_error + region.penalty(w) - least
    ranges = derive_ranges(region.program, region.reach, region.box, region.unit, budget, deadline)
    # The margin keeps a derived end inactive, so that it takes no share of the multipliers.
    margin = np.maximum(region.unit, np.nan_to_num(ranges.width[:n], posinf=0.0))
    given = np.array([region.reach.lower, region.reach.upper])
    derived = [ranges.lower[:n] - margin, ranges.upper[:n] + margin]
    weights = Box(*np.where(np.isinf(given), derived, given))
    return region.with_ranges(weights, Box(ranges.lower[n:], ranges.upper[n:]))


def derive_ranges(
    program: ConeProgram, box: Box, searched: Box, unit: np.ndarray, budget: float, deadline: float
) -> Box:
    """Return ranges for all the variables of the points in ``box`` that are within the budget.

    ``searched`` is a finite part of ``box`` that holds such a point. An end that cannot be closed,
    or not before the deadline, is infinite.
    """
    ranges, n = propagate(program, box, budget), len(box)
    is_open = np.isinf([ranges.lower, ranges.upper])
    if not is_open.any() or is_open[:, n:].sum() > _MOST_AUXILIARY_FACES:
        return ranges
    try:
        zero = Model(searched.origin, 0 * unit, 0 * unit)
        near = searched.near(searched.origin, _RADII[-1] * unit)
        inside = minimise(program, near, unit, zero, deadline).minorant
    except (InfeasibleError, SolverError):
        return ranges
    assert inside is not None
    x, whole = inside.x, program.as_weights()
    units = np.concatenate([unit, np.maximum(np.abs(x[n:]), unit.max())])
    for radius in _RADII:
        tried = ranges.near(x, radius * np.maximum(units, np.abs(x[:n]).sum()))
        ends = np.where(is_open, [tried.lower, tried.upper], [ranges.lower, ranges.upper])
        faces = (
            Box(*ends).holding(np.arange(len(x)) == j, ends[end]) for end, j in np.argwhere(is_open)
        )
        if all(_least(whole, face, x, units, deadline) > min(budget, 1e300) for face in faces):
            return propagate(program, Box(*ends), budget)
    return ranges


def _least(
    program: ConeProgram, face: Box, near: np.ndarray, unit: np.ndarray, deadline: float
) -> float:
    """Return a bound on the program's objective over a face; infinite if none of it is feasible."""
    if perf_counter() >= deadline:
        return -math.inf
    flat = Plane.flat(face.clip(near), 0.0)
    unit = np.maximum(unit, face.width / _FACE_UNITS)
    try:
        step = minimise(program, face, unit, Model(flat.at, flat.slope, flat.slope), deadline)
    except (InfeasibleError, SolverError) as error:
        return math.inf if isinstance(error, InfeasibleError) else -math.inf
    return plane_bound(flat, step.minorant, face)
