"""What every solver is given, and what it hands back."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.feasible.region import Region
from elam_cvx.objective.base import Objective, Point
from elam_cvx.objective.metered import Work
from elam_cvx.solution import Attempt, Iterate
from elam_cvx.solve.bounds.record import Bound


def allowed_gap(tol: float, rtol: float, objective: float) -> float:
    """Return the greatest gap that counts as optimal at this objective."""
    return max(tol, rtol * abs(objective)) if math.isfinite(objective) else tol


class Budget(NamedTuple):
    """A budget says when a solve of a CVXPY problem stops. The fields are those of `Job`."""

    tol: float
    rtol: float
    max_iter: int | None
    deadline: float

    def allowed(self, objective: float) -> float:
        return allowed_gap(self.tol, self.rtol, objective)


@dataclass(frozen=True, eq=False)
class Job:
    """A problem and a budget.

    Attributes
    ----------
    deadline : float
        On the clock ``time.perf_counter``.
    cutoff : float
        The solver may stop once its lower bound reaches this.
    reference : callable or None
        Our own optimum, from which an outside solver learns only whether to try again.
    retry : bool
        Whether a solver that falls short may run again, on a restated problem.
    """

    risk: Objective
    region: Region
    tol: float
    start: np.ndarray | None = None
    max_iter: int | None = None
    deadline: float = math.inf
    options: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    max_pairs: float = math.inf
    cutoff: float = math.inf
    max_passes: float = math.inf
    work: Work = field(default_factory=Work)
    reference: Callable[[], Outcome] | None = None
    rtol: float = 0.0
    retry: bool = True

    def allowed(self, objective: float) -> float:
        return allowed_gap(self.tol, self.rtol, objective)

    def metered(self) -> Job:
        return replace(self, risk=self.work.on(self.risk))

    def spent(self) -> Ending | None:
        """Return which of the passes and the time has run out, if one has."""
        if self.work.passes >= self.max_passes:
            return Ending.PASSES
        return Ending.TIME if perf_counter() >= self.deadline else None


class Ending(Enum):
    CONVERGED = "converged"
    ITERATIONS = "reached max_iter"
    PASSES = "reached max_passes"
    TIME = "reached time_limit"
    NODES = "reached its budget of subproblems"
    RECORDS = "reached the cap on a solver that was given no budget"
    STALLED = "stopped making progress"
    ROUNDING = "reached the floor that rounding sets"
    UNCONFINED = "found no finite box that holds the optimum"
    RETURNED = "returned"  # an outside solver, by its own test


@dataclass(frozen=True, eq=False)
class Outcome:
    """An outcome holds a solver's feasible weights, evaluated.

    An outside solver's ``bound`` is None.
    """

    point: Point
    objective: float
    bound: Bound | None
    ending: Ending
    solver: str
    n_iter: int
    seconds: float
    trace: tuple[Iterate, ...] = ()
    duals: tuple[np.ndarray, ...] | None = None
    modelling_seconds: float = 0.0
    attempts: tuple[Attempt, ...] = ()
    chosen_bound: float | None = None

    @property
    def proof(self) -> Bound:
        """Return the bound, or one that says nothing if there is none yet."""
        return self.bound or Bound(-math.inf)

    @property
    def lower_bound(self) -> float:
        return self.proof.value

    @property
    def ceiling(self) -> float:
        """Return the objective plus its error, which the true objective cannot exceed."""
        return self.objective + self.point.value_error

    @property
    def tries(self) -> tuple[Attempt, ...]:
        """Return the ``attempts``, or the one attempt of a solver that ran once."""
        return self.attempts or (Attempt(self.solver, self.ending.value, self.seconds),)

    @property
    def gap(self) -> float:
        if not math.isfinite(self.objective):
            return math.inf
        return max(0.0, self.ceiling - self.lower_bound)
