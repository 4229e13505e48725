"""From a solver's outcome to what the user is told."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from elam_cvx import errors
from elam_cvx.problem.options import ProblemOptions
from elam_cvx.solution import Certificate, Solution, Status
from elam_cvx.solve.job import Ending, Job, Outcome

_LIMITS = (Ending.ITERATIONS, Ending.PASSES, Ending.TIME, Ending.NODES, Ending.RECORDS)


def conclude(job: Job, outcome: Outcome, options: ProblemOptions, names: Sequence[str]) -> Solution:
    convex = job.risk.convex
    gap = outcome.gap if convex else math.inf
    bound = outcome.lower_bound if convex else -math.inf
    chosen_gap = None
    if outcome.chosen_bound is not None:
        chosen_gap = max(0.0, outcome.ceiling - outcome.chosen_bound)
    status, message = _explain(job, outcome, gap)
    if chosen_gap is not None:
        message += (
            f" The gap covers every choice of models; among the chosen ones it is {chosen_gap:.1e}."
        )
    return Solution(
        Certificate(outcome.point.w.copy(), outcome.objective, bound, gap, True),
        status,
        outcome.solver,
        message,
        outcome.n_iter,
        outcome.seconds,
        outcome.modelling_seconds,
        outcome.trace,
        outcome.tries,
        job.region.duals(outcome.proof.minorant) if outcome.duals is None else outcome.duals,
        chosen_gap,
        tuple(_notes(job, outcome.point.w, status, options, names)),
        tuple(names),
    )


def describe_contradiction(shortfall: float) -> str:
    return (
        f"Contradiction: feasible weights have an objective {shortfall:.1e} below the lower bound, "
        "so the bound is withdrawn and nothing is proven. Check that the loss, the constraints and "
        "the penalty are convex, and that nothing they use has changed. If so, this is a fault in "
        "elam_cvx: please report it."
    )


def _explain(job: Job, outcome: Outcome, gap: float) -> tuple[Status, str]:
    ending, who = outcome.ending, f"Solver {outcome.solver!r}"
    if outcome.proof.contradiction:
        return Status.INACCURATE, describe_contradiction(outcome.proof.contradiction)
    if gap <= job.allowed(outcome.objective):
        return Status.OPTIMAL, f"Certified within {gap:.1e} of the optimum."
    short = f"with a gap of {gap:.1e}, above tol={job.tol:g}."
    # With kinks and no convexity, nothing could tell our solvers that they are done.
    endless = not (job.risk.convex or job.risk.smooth) and job.max_iter is None
    if ending in _LIMITS and not (endless and ending is Ending.ITERATIONS):
        remedy = {
            Ending.NODES: "Set time_limit to search longer.",
            Ending.RECORDS: "Set max_iter or time_limit to run longer.",
        }.get(ending, "Raise the limit.")
        return Status.LIMIT, f"{who} {ending.value} {short} The weights are feasible. {remedy}"
    if not job.risk.convex:
        return Status.LOCAL, f"The {job.risk.name} loss is not convex: a local solution only."
    if ending is Ending.UNCONFINED and job.region.bounds.is_finite:
        return Status.INACCURATE, (
            "The weights may well be optimal, but nothing confines a variable in the constraints "
            f"or the penalty, so only a gap of {gap:.1e} is proven. Bound any cp.Variable of your "
            "own there, or state the terms in another way."
        )
    if ending is Ending.UNCONFINED:
        box, w = job.region.box, outcome.point.w
        runs_off = (np.abs(w) > box.radius / 2) & np.isinf(job.region.bounds.width)
        found = (
            "The weights grow without end" if runs_off.any() else "The weights may well be optimal"
        )
        return Status.INACCURATE, (
            f"{found}, but nothing confines them, so only a gap of {gap:.1e} is proven. Add a "
            "Ridge or Lasso penalty, a norm constraint, or finite bounds."
        )
    if ending is Ending.ROUNDING:
        size = job.risk.columns.size.max()
        return Status.INACCURATE, (
            f"{who} {ending.value} {short} That floor grows with the objective, the scores' size "
            f"({size:.1e}) and the bounds': rescale or clip the scores, narrow the bounds, "
            "raise tol, or set rtol."
        )
    verb = "ended" if ending is Ending.CONVERGED else ending.value
    return Status.INACCURATE, f"{who} {verb} {short} Try another solver, or raise tol."


def _notes(
    job: Job, w: np.ndarray, status: Status, options: ProblemOptions, names: Sequence[str]
) -> Iterator[str]:
    region, varying = job.region, w[~job.risk.columns.constant]
    if options.bounds is None and region.constrained:
        stated = region.stated_bounds()
        looser = (stated.lower < 0) | ((stated.upper > options.C) & (w >= options.C * (1 - 1e-9)))
        if looser.any():
            j = int(looser.argmax())
            yield (
                f"A constraint would let the weight of {names[j]!r} go to "
                f"{stated.lower[j] if stated.lower[j] < 0 else stated.upper[j]:g}, but the default "
                f"bounds 0 <= w <= {options.C:g} hold as well. Set bounds= to widen them."
            )
    if status is Status.LIMIT:
        return
    if not w.any() and status is not Status.OPTIMAL and job.risk.convex:
        yield "Every weight is 0, which is not proven optimal: see the gap."
    elif not w.any() and options.is_partial and not region.penalised:
        yield (
            f"Every weight is 0: at max_fpr={options.max_fpr:g}, the top negatives of every blend "
            "outscore the positives on average. Fix the weights' size with constraints=Total(...), "
            "or raise max_fpr."
        )
    elif not w.any():
        cause = "" if region.plain else ", or the penalty or the constraints rule them out"
        yield f"Every weight is 0: no blend of these models ranks better than chance{cause}."
    elif options.bounds is None and len(varying) > 1 and (varying >= options.C * (1 - 1e-9)).all():
        yield (
            f"Every weight is at the bound C={options.C:g}, so the blend is only the plain "
            "average. Raise C."
        )


def warn_if_unproven(solution: Solution) -> None:
    if solution.status in (Status.INACCURATE, Status.LIMIT):
        warnings.warn(solution.message, errors.ConvergenceWarning, stacklevel=4)
