"""A finite range for each variable, which is derived and never guessed.

An optimum has a penalty within a budget: the objective of any feasible weights, less the least
value of the risk. Intervals are first passed along the rows of the cone program and that budget.
Some of the ends that stay open are then given trial values, from which the others follow in the
same way. If no point on those trial faces is feasible within the budget, then by convexity no point
beyond them is.
"""

from __future__ import annotations

import math
from dataclasses import replace
from time import perf_counter

import numpy as np

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram
from elam_cvx.feasible.cone_step import Model, minimise
from elam_cvx.feasible.plane import Plane
from elam_cvx.feasible.propagation import propagate
from elam_cvx.feasible.region import Region
from elam_cvx.objective.base import Objective, Point
from elam_cvx.solve.bounds.record import plane_bound

_RADII = (3.0, 30.0, 1e3, 1e6)  # in units: the boxes that are tried in place of open ends
_MOST_AUXILIARY_FACES = 200  # each takes a conic solve
_INSIDE = 1e-9  # of the budget: the accuracy of the point that the boxes are drawn around
_FACE_UNITS = 100.0  # a face is searched in steps of this share of its width, at least
_MARGIN = 1e5  # times the region's accuracy: for weights that meet the constraints only nearly


def level_above(ceiling: float, accuracy: float) -> float:
    """Return a level that the optimum is surely under, given weights with this objective."""
    return ceiling + _MARGIN * accuracy * max(1.0, abs(ceiling))


def confined(risk: Objective, region: Region, max_models: int | None, deadline: float) -> Region:
    """Return the region with the ranges that its constraints and its penalty imply."""
    n = len(region.box)
    if region.separable or (region.covered.is_finite and len(region.program.c) == n):
        return region
    w, budget = region.project(np.zeros(n)), math.inf
    if region.penalised and np.count_nonzero(w) <= (max_models or n):
        point = risk.at(w)
        ceiling = point.value + point.value_error + region.penalty(w)
        budget = ceiling - _least_risk(risk, point, region)
    return _within_budget(region, region.program, budget, deadline)


def below_level(
    risk: Objective, region: Region, point: Point, level: float, deadline: float
) -> Region:
    """Return the region with the ranges of its points whose objective is at most ``level``.

    ``point`` is one of them.
    """
    if len(region.program.c) == len(region.box):
        return region
    # The ranges so far hold only an optimum, and may leave out other points under the level.
    program = replace(region.program, auxiliary_ranges=None)
    return _within_budget(region, program, level - _least_risk(risk, point, region), deadline)


def _least_risk(risk: Objective, point: Point, region: Region) -> float:
    """Return a value that the risk does not go below, from its loss or its tangent at the point."""
    if risk.minimum > -math.inf or not risk.convex:
        return risk.minimum
    return plane_bound(Plane.tangent(point), None, region.covered)


def _within_budget(region: Region, program: ConeProgram, budget: float, deadline: float) -> Region:
    n, searched = len(region.box), region.box.inside(region.covered)
    ranges = derive_ranges(program, region.covered, searched, region.unit, budget, deadline)
    # The margin keeps a derived end inactive, so that it takes no share of the multipliers.
    margin = np.maximum(region.unit, np.nan_to_num(ranges.width[:n], posinf=0.0))
    given = _ends(region.covered)
    derived = [ranges.lower[:n] - margin, ranges.upper[:n] + margin]
    weights = Box(*np.where(np.isinf(given), derived, given))
    return region.with_ranges(weights, Box(ranges.lower[n:], ranges.upper[n:]))


def open_ends(program: ConeProgram, ranges: Box) -> np.ndarray:
    """Return the mask, of shape (2, n_variables), of the infinite ends that a bound needs."""
    is_open = np.isinf(_ends(ranges))
    is_open[:, program.idle] = False
    return is_open


def derive_ranges(
    program: ConeProgram, box: Box, searched: Box, unit: np.ndarray, budget: float, deadline: float
) -> Box:
    """Return ranges for all the variables of the points in ``box`` that are within the budget.

    ``searched`` is a finite part of ``box`` that holds such a point. An end that cannot be closed,
    or not before the deadline, is infinite.
    """
    program = program.without_idle_cones()
    ranges, n = propagate(program, box, budget), len(box)
    is_open = open_ends(program, ranges)
    if not is_open.any():
        return ranges
    try:
        zero = Model(searched.origin, 0 * unit, 0 * unit)
        near = searched.near(searched.origin, _RADII[-1] * unit)
        step = minimise(program, near, unit, zero, deadline)
    except (InfeasibleError, SolverError):
        return ranges
    inside = step.minorant
    assert inside is not None
    x, whole = inside.x, program.as_weights()
    room = budget - x @ (program.P @ x / 2 + program.c) - program.offset
    # Faces with no point of the set on them prove nothing unless one lies between them.
    if not (step.solved and room >= -_INSIDE * abs(budget)):
        return ranges
    units = np.concatenate([unit, np.maximum(np.abs(x[n:]), inside.auxiliary_unit)])
    half_widths = [radius * max(1.0, np.abs(x[:n] / unit).sum()) * units for radius in _RADII]
    falls = is_open & np.array([program.c > 0, program.c < 0])
    if falls.any() and 0 < room < math.inf:
        # What the objective can fall along such an end widens every other range, so start close.
        half_widths.insert(
            0, np.divide(room, abs(program.c), half_widths[0].copy(), where=falls.any(axis=0))
        )
    priority = _priority(program, n, falls)
    for half_width in half_widths:
        if not (tried := ranges.near(x, half_width)).is_finite:
            break
        ends, chosen = ranges, np.zeros_like(is_open)
        while (left := open_ends(program, ends)).any():
            first = left & (priority == priority[left].max())
            chosen |= first
            if chosen[:, n:].sum() > _MOST_AUXILIARY_FACES:
                return ranges
            ends = propagate(program, _closed(ends, tried, first), budget)
        finite = ends.holding(np.isinf(ends.width), x)  # only an idle variable is still open
        faces = (
            finite.holding(np.arange(len(x)) == j, _ends(tried)[end])
            for end, j in np.argwhere(chosen & (_ends(ends) == _ends(tried)))
        )
        if (ends.lower <= ends.upper).all() and all(
            _least(whole, face, x, units, deadline) > min(budget, 1e300) for face in faces
        ):
            return ends
    return ranges


def _priority(program: ConeProgram, n_first: int, falls: np.ndarray) -> np.ndarray:
    """Rank the ends, so that closing the highest lets the most others follow without a face.

    First come the ends along which the objective falls, since they keep the budget from closing
    any other. Next come the first ``n_first`` variables, from which most auxiliary ones follow.
    The rest go by their number of rows, so the threshold of ``cp.sum_largest`` is closed early.
    """
    n_rows = np.diff(program.A.indptr)
    n_rows[:n_first] = n_rows.max() + 1
    return n_rows + falls * n_rows[0]


def _ends(box: Box) -> np.ndarray:
    return np.array([box.lower, box.upper])


def _closed(box: Box, other: Box, chosen: np.ndarray) -> Box:
    """Return the box with the chosen ends taken from another."""
    return Box(*np.where(chosen, _ends(other), _ends(box)))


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
