"""This module maps ``solver=`` to a function. Only ``"auto"`` ever tries a second one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

from elam_cvx.errors import SolverError, TooLargeError
from elam_cvx.losses import FunctionLoss, Loss
from elam_cvx.solution import Attempt
from elam_cvx.solve.bounds.enclosure import enclosing_region
from elam_cvx.solve.job import Ending, Job, Outcome
from elam_cvx.solve.ledger import cross_checked
from elam_cvx.solve.methods import (
    conic,
    conic_retries,
    cutting_plane,
    first_order,
    newton,
    smoothing,
    top_negatives,
)

Backend = Callable[[Job], Outcome]

_POLISHED = 1e-12  # the tol at which Newton's method polishes an optimum
_SMOOTHED_FROM = 100_000  # pairs, among which enough lie near the kink
_BUNDLED_MODELS = 100  # beyond these, the hinge is smoothed before cutting planes are tried
_ALLOWANCE = 0.01  # of tol, for quicker sums
_REFERENCE_TOL = 1e-10  # the tol of a polishing solve by any solver but Newton's method
_TIGHT_GAP = 1e-9  # a polished bound with this gap needs no further solve

OURS: dict[str, Backend] = {
    "newton": newton.solve,
    "first-order": first_order.solve,
    "cutting-plane": cutting_plane.solve,
}
_ONLY_BY_AUTO: dict[str, Backend] = {
    "smoothing": smoothing.solve,
    "top-negatives": top_negatives.solve,
}


def choose(solver: str, loss: Loss, kinks: str = "") -> Backend:
    """Return the back end for ``solver``, or raise an error that says why it cannot take the loss.

    ``kinks`` names an option that gives the objective kinks, whatever the loss.
    """
    name = solver.lower().replace("_", "-")
    if name == "auto":
        return _conic_first if isinstance(loss, FunctionLoss) else partial(_own, best_effort, name)
    if name in OURS:
        _check_fit(name, loss, kinks)
        return partial(_own, OURS[name], name)
    import cvxpy as cp

    installed = cp.installed_solvers()
    if solver.upper() not in installed:
        if name == "ecos":
            raise ValueError("solver='ecos' is not installed. Install elam_cvx's extra 'ecos'.")
        known = ", ".join(["auto", *OURS, *map(str.lower, installed)])
        raise ValueError(f"Unknown or uninstalled solver {solver!r}. Choose from: {known}.")
    loss.expression(cp.Variable(2))  # raises if there is no CVXPY form
    return partial(conic_retries.solve_with_retries, name=solver.upper())


def _check_fit(name: str, loss: Loss, kinks: str) -> None:
    if name == "cutting-plane":
        if not loss.convex:
            raise ValueError(f"solver='cutting-plane' needs a convex loss, unlike {loss.name}.")
    elif isinstance(loss, FunctionLoss):
        raise ValueError(
            f"solver={name!r} needs derivatives, and a bare function has none. Use a conic solver "
            "such as 'clarabel', or subclass elam_cvx.losses.Loss."
        )
    elif kinks or not loss.smooth:
        cause = f"{kinks} gives kinks" if kinks else f"the {loss.name} loss has a kink"
        raise ValueError(
            f"solver={name!r} needs a continuous derivative, and {cause}. "
            + ("Use solver='cutting-plane' or 'auto'." if loss.convex else "Use solver='auto'.")
        )


def _own(backend: Backend, name: str, job: Job) -> Outcome:
    if job.options:
        raise ValueError(f"solver={name!r} has no solver_options; got {sorted(job.options)}.")
    job = job.metered()
    return _enclosed(job, backend(job), backend) if job.retry else backend(job)


def _enclosed(job: Job, outcome: Outcome, backend: Backend) -> Outcome:
    """Return the outcome, or one more try on a nearer box if far bounds spoilt the proof."""
    stuck = outcome.ending in (Ending.STALLED, Ending.ROUNDING, Ending.UNCONFINED)
    if not (stuck and job.risk.convex) or outcome.proof.contradiction:
        return outcome
    began = perf_counter()
    region = enclosing_region(job, outcome, best_effort)
    left = None if job.max_iter is None else job.max_iter - outcome.n_iter
    outcome = replace(outcome, seconds=outcome.seconds + perf_counter() - began)
    if region is None:
        return replace(outcome, ending=job.spent() or outcome.ending)
    inside = replace(job, region=region, start=outcome.point.w, max_iter=left)
    second = backend(inside)
    # Beyond that region, all that is known is that nothing beats the first weights.
    bound = second.proof.at_most(outcome.ceiling)
    second = replace(second, bound=bound, attempts=outcome.tries + second.tries)
    return cross_checked(job, _join(outcome, second, convex=True))


def _conic_first(job: Job) -> Outcome:
    if job.risk.n_pairs > job.max_pairs:
        raise TooLargeError(
            f"A bare function as the loss needs a conic solver, and {job.risk.n_pairs:,} "
            f"pairs exceed max_pairs={job.max_pairs:,}. Subclass elam_cvx.losses.Loss, or use "
            "problem.subsample(n_pairs) (n_pairs= on an estimator)."
        )
    began = perf_counter()
    try:
        outcome = conic.solve(job, "CLARABEL")
    except SolverError as error:
        reason, start = str(error), job.start
    else:
        if outcome.ending is not Ending.RETURNED:
            return outcome
        outcome = with_our_bound(job, outcome, polish(job, job.deadline))
        if outcome.gap <= job.allowed(outcome.objective) or perf_counter() >= job.deadline:
            return outcome
        reason, start = f"ended with a gap of {outcome.gap:.1e}", outcome.point.w
    failed = Attempt("clarabel", reason, perf_counter() - began)
    outcome = _own(best_effort, "auto", replace(job, start=start, options={}))
    return replace(outcome, attempts=(failed, *outcome.attempts))


def with_our_bound(job: Job, outcome: Outcome, reference: Outcome) -> Outcome:
    """Return an outside solver's outcome, with our bound."""
    outcome = replace(outcome, bound=reference.proof)
    if reference.ending is Ending.UNCONFINED and outcome.ending is Ending.RETURNED:
        outcome = replace(outcome, ending=reference.ending)
    return cross_checked(job, outcome, reference)


def polish(job: Job, deadline: float = math.inf) -> Outcome:
    """Solve for the tightest bound that is cheap to get, whatever the job's own budget."""
    free = Job(job.risk, job.region, _REFERENCE_TOL, cutoff=job.cutoff, deadline=deadline)
    outcome = _polish(free)
    return outcome if outcome.gap <= _TIGHT_GAP else _enclosed(free, outcome, _polish)


def _polish(job: Job) -> Outcome:
    def to(tol: float, **more: Any) -> Job:
        return replace(job, tol=tol, **more)

    risk = job.risk
    if risk.may_be_smooth:
        try:
            first = newton.solve(to(_POLISHED, max_iter=None if risk.smooth else 30))
        except TooLargeError:
            return best_effort(to(_REFERENCE_TOL))
        if first.gap <= _TIGHT_GAP or first.ending in (Ending.CONVERGED, Ending.UNCONFINED):
            return first
        if first.ending is Ending.ROUNDING and risk.smooth:
            return first
        second = best_effort(to(_TIGHT_GAP, start=first.point.w))
        return min(first, second, key=lambda outcome: outcome.gap)
    return best_effort(to(_REFERENCE_TOL))


def best_effort(job: Job) -> Outcome:
    """Run our solvers in turn, each from the last one's weights, until one has no more to gain."""
    risk = job.risk
    names = ["newton", "first-order"] if risk.smooth or not risk.convex else ["cutting-plane"]
    many = risk.n_pairs >= _SMOOTHED_FROM or len(job.region.box.free) > _BUNDLED_MODELS
    if many and risk.smoothed(1.0) is not None:
        names.insert(0, "smoothing")
    if top_negatives.suits(job):
        names.insert(0, "top-negatives")
    tries = [(name, risk) for name in names]
    is_newton = names[0] in ("newton", "smoothing")
    if is_newton and (quicker := risk.within(_ALLOWANCE * job.tol)):
        tries.insert(0, (names[0], quicker))
    attempts: list[Attempt] = []
    result: Outcome | None = None
    for name, summed in tries:
        began = perf_counter()
        try:
            outcome = (OURS | _ONLY_BY_AUTO)[name](replace(job, risk=summed))
        except (TooLargeError, SolverError) as error:
            if name == names[-1] and result is None:
                raise
            attempts.append(Attempt(name, str(error), perf_counter() - began))
            continue
        attempts.append(Attempt(name, outcome.ending.value, outcome.seconds))
        result = (
            outcome if result is None else cross_checked(job, _join(result, outcome, risk.convex))
        )
        own_cap = outcome.ending is Ending.ITERATIONS and job.max_iter is None
        own_floor = outcome.ending is Ending.ROUNDING and summed is not risk
        if outcome.ending is not Ending.STALLED and not own_cap and not own_floor:
            break
        left = None if job.max_iter is None else job.max_iter - outcome.n_iter
        job = replace(job, start=outcome.point.w, max_iter=left)
    assert result is not None
    return replace(result, attempts=tuple(attempts))


def _join(first: Outcome, second: Outcome, convex: bool) -> Outcome:
    """Return the second try, with the first one's history and, if it is better, its bound."""
    better = convex and first.lower_bound > second.lower_bound and not second.proof.contradiction
    prover = first if better else second
    later = [
        replace(row, seconds=row.seconds + first.seconds, iteration=row.iteration + first.n_iter)
        for row in second.trace
    ]
    return replace(
        second,
        bound=prover.bound,
        n_iter=first.n_iter + second.n_iter,
        seconds=first.seconds + second.seconds,
        trace=(*first.trace, *later),
    )
