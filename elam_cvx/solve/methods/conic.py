"""The CVXPY statement, one atom a pair, and any installed CVXPY solver on it."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from elam_cvx.errors import BlendWarning, SolverError, TooLargeError
from elam_cvx.feasible.box import Box
from elam_cvx.panics import panics_as
from elam_cvx.solution import Iterate
from elam_cvx.solve.job import Ending, Job, Outcome
from elam_cvx.solve.ledger import snap

if TYPE_CHECKING:
    import cvxpy as cp

# Each solver's own words for: its tolerances, max_iter, time_limit.
_OPTION_NAMES: dict[str, tuple[tuple[str, ...], str | None, str | None]] = {
    "CLARABEL": (("tol_gap_abs", "tol_gap_rel", "tol_feas"), "max_iter", "time_limit"),
    "ECOS": (("abstol", "reltol", "feastol"), "max_iters", None),
    "SCS": (("eps_abs", "eps_rel"), "max_iters", "time_limit_secs"),
    "OSQP": (("eps_abs", "eps_rel"), "max_iter", "time_limit"),
    "HIGHS": ((), None, "time_limit"),
}
_FIRST_HALF_WIDTH = 1e3  # in units: the box that is tried before a wider one
WELL_KNOWN = frozenset(_OPTION_NAMES)
_RESTATED_TOL = 1e-11  # the solver's own tolerances on a restated problem
_LEAST_TOL = 1e-10  # the tightest that they are on a first run
_STEP_FRACTION = 0.8  # the share of the way to a cone's boundary that a Clarabel step may go
_LEAST_SECONDS = 1e-3  # the shortest time limit that a solver is given


def check_pairs(n_pairs: int, max_pairs: float, what: str) -> None:
    if n_pairs > max_pairs:
        raise TooLargeError(
            f"{what} lists every pair, and {n_pairs:,} pairs exceed max_pairs={max_pairs:,}. Use "
            "solver='auto', which needs no list; or problem.subsample(n_pairs) (n_pairs= on an "
            "estimator); or raise max_pairs, at about 6 kB of memory a pair."
        )


def solve(job: Job, name: str) -> Outcome:
    """Run the named CVXPY solver, first on a nearer box if a bound is far off.

    A far bound costs an interior-point method its digits.
    """
    region = job.region
    centre = region.project(np.zeros(len(region.box)))
    half_width = _FIRST_HALF_WIDTH * np.maximum(region.unit, np.abs(centre))
    if (region.box.width <= half_width).all():
        return _solve(job, name, region.box)
    near = _solve(job, name, region.box.near(centre, half_width))
    held = (np.abs(near.point.w - centre) > half_width / 2) & (region.box.width > half_width)
    if near.ending is not Ending.RETURNED or not held.any():
        return near
    try:
        whole = _solve(job, name, region.box)
    except SolverError:
        return near
    best = min(near, whole, key=lambda outcome: outcome.objective)
    spent = ("n_iter", "seconds", "modelling_seconds")
    return replace(best, **{key: getattr(near, key) + getattr(whole, key) for key in spent})


def solve_as_stated(job: Job, name: str) -> Outcome:
    """Run the solver once, within the user's own bounds. An infinite one is left out."""
    box, bounds = job.region.box, job.region.bounds
    is_free = box.width > 0  # the others are held at 0
    lower, upper = np.where(is_free, [bounds.lower, bounds.upper], [box.lower, box.upper])
    return _solve(job, name, Box(lower, upper))


def _solve(job: Job, name: str, box: Box) -> Outcome:
    check_pairs(job.risk.n_pairs, job.max_pairs, f"solver={name.lower()!r}")
    import cvxpy as cp

    from elam_cvx.feasible.compiled_terms import dual_value, in_units, with_unit_rows

    region, n_pairs = job.region, job.risk.n_pairs
    began = perf_counter()
    # A box with no inside slows an interior-point method, so constant columns are zeroed later.
    idle = (
        job.risk.columns.constant & region.separable & (box.width == 0) & (region.bounds.upper > 0)
    )
    idle &= region.bounds.origin == 0
    unit = np.where(region.unit > 0, region.unit, 1.0)
    terms = in_units(region.statement(), unit)
    v, w = terms.w, cp.multiply(unit, terms.w)
    scaled = [with_unit_rows(constraint, v) for constraint in terms.constraints]
    objective, links = job.risk.expression(w)
    for sign, end in ((-1, box.lower / unit), (1, np.where(idle, 1.0, box.upper / unit))):
        if len(finite := np.flatnonzero(np.isfinite(end))):
            links.append(sign * v[finite] <= sign * end[finite])
    # A sum solves faster and more reliably than a mean. CVXPY keeps options, so none is reused.
    problem = cp.Problem(
        cp.Minimize(n_pairs * (objective + terms.penalty)), [row for row, _ in scaled] + links
    )
    outcome = _run(job, name, problem, w, _options(job, name), began)
    duals = tuple(dual_value(row) * factors / n_pairs for row, factors in scaled)
    return replace(outcome, duals=duals)


def solve_restated(job: Job, name: str, box: Box, centre: np.ndarray, factor: float) -> Outcome:
    """Run the solver on a box around ``centre``, with the objective times ``factor``.

    ECOS stalls on a few exponential cones among many others, so the terms bring it none.
    """
    import cvxpy as cp

    from elam_cvx.feasible.restatement import restate

    began = perf_counter()
    w, penalty, constraints = restate(job.region, box, centre, second_order=name == "ECOS")
    objective, links = job.risk.expression(w)
    problem = cp.Problem(cp.Minimize(factor * (objective + penalty)), constraints + links)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BlendWarning)  # the first run gave them
        options = _options(job, name) | dict.fromkeys(_OPTION_NAMES[name][0], _RESTATED_TOL)
    return _run(job, name, problem, w, options, began, salvage=True)


def _run(
    job: Job,
    name: str,
    problem: cp.Problem,
    w: cp.Expression,
    options: dict[str, Any],
    began: float,
    salvage: bool = False,
) -> Outcome:
    import cvxpy as cp

    label, region = name.lower(), job.region
    try:
        data, chain, inverse = problem.get_problem_data(name, solver_opts=dict(options))
    except cp.SolverError as error:
        raise ValueError(
            f"solver={label!r} cannot take this loss and these constraints: {error}"
        ) from error
    modelled = perf_counter()
    try:
        with panics_as(cp.SolverError):
            raw = chain.solve_via_data(problem, data, False, options.pop("verbose", False), options)
        seconds = perf_counter() - modelled
        if name == "ECOS" and raw["info"]["exitFlag"] in ((-1, -2, -3) if salvage else (-1,)):
            # At its iteration cap, or in numerical trouble. CVXPY would drop the weights, unless
            # they are called inaccurate.
            raw["info"]["exitFlag"] = 10
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", "Solution may be inaccurate")  # our gap says so
            problem.unpack_results(raw, chain, inverse)
    except cp.SolverError as error:
        raise SolverError(
            f"solver={label!r} failed, as conic solvers can on separable classes or badly scaled "
            f"scores. Use solver='auto'. CVXPY said: {error}"
        ) from error
    if w.value is None or not np.isfinite(w.value).all():
        raise SolverError(f"solver={label!r} ended as {problem.status!r}, without weights.")

    point = job.risk.at(region.project(w.value))
    value = point.value + region.penalty(point.w)
    point, value = snap(job, point, value + job.tol / 100) or (point, value)
    n_iter = int(problem.solver_stats.num_iters or 0)
    ending = Ending.RETURNED
    if problem.status != cp.OPTIMAL:
        if perf_counter() >= job.deadline and _OPTION_NAMES.get(name, ((), None, None))[2]:
            ending = Ending.TIME
        elif problem.status == cp.USER_LIMIT or (
            job.max_iter is not None and n_iter >= job.max_iter
        ):
            ending = Ending.ITERATIONS

    return Outcome(
        point,
        value,
        None,
        ending,
        label,
        n_iter,
        seconds,
        (Iterate(seconds, point.w, value, n_iter),),
        modelling_seconds=modelled - began,
    )


def _options(job: Job, name: str) -> dict[str, Any]:
    tolerances, iterations, seconds = _OPTION_NAMES.get(name, ((), None, None))
    options: dict[str, Any] = dict.fromkeys(tolerances, max(job.tol / 10, _LEAST_TOL))
    if name == "CLARABEL":
        options["max_step_fraction"] = _STEP_FRACTION
    if name == "ECOS":
        options["max_iters"] = 300
    remaining = (
        None if job.deadline == math.inf else max(_LEAST_SECONDS, job.deadline - perf_counter())
    )
    for ours, theirs, value in (
        ("max_iter", iterations, job.max_iter),
        ("max_passes", None, None if job.max_passes == math.inf else job.max_passes),
        ("time_limit", seconds, remaining),
    ):
        if value is not None and theirs is not None:
            options[theirs] = value
        elif value is not None:
            warnings.warn(
                f"solver={name.lower()!r} has no {ours} that is known here, so it runs without.",
                BlendWarning,
                stacklevel=2,
            )
    return options | dict(job.options)
