"""The highest AUC of several models, by mixed-integer programming.

A pair is worth one half if its difference is at least 0, and another half if it is above 0. A
linear programme cannot say "above", and a margin would cut off weights and so spoil the bound.
So the bound comes from the programme with no margin, in which a tie passes for a win. Each claim
is then tested, and one that no weights can make good is cut off.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from time import perf_counter

import cvxpy as cp
import numpy as np

from elam_cvx.feasible.directions import Directions
from elam_cvx.feasible.highs import run_highs
from elam_cvx.solve.job import Job

_MARGIN = 1e-5  # only for finding good weights early
_STRICT = 1e-10  # a difference this small, in units of the pair's largest, is a tie
_MAX_CUTS_A_ROUND = 30
_TOLERANCES = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
_LEAST_MASS = 1e-6  # of the greatest mass: the least that sets the objective's unit
_ABSOLUTE_GAP = 1e-7  # the gap, in those units, at which HiGHS stops
_SAME_BOUND = 1e-3  # in those units: a bound this near the incumbent's value is taken for it
_VIOLATION_PRICE = 1e6  # the cost of breaking a tie or using an unused model, against the margin
_ZERO_WEIGHT = 1e-13  # an entry of a direction that is no larger is taken for 0
_ZERO_DUAL = 1e-12  # a row whose dual is no larger plays no part in a cut
_SAME_AUC = 1e-12  # an AUC this near the upper bound ends the search
# Of the time left, for the first two rounds; later ones may take all.
_TIME_SHARES = {1: 0.7, 2: 0.5}


class _Model:
    """The pairs that the choice of a direction decides, and the cuts found so far."""

    def __init__(
        self, job: Job, differences: np.ndarray, masses: np.ndarray, max_models: int | None
    ) -> None:
        self._job, self._max_models = job, max_models
        largest = np.abs(differences).max(axis=0)
        self._units = np.where(largest > 0, largest, 1.0)
        rows = differences / self._units
        size = np.abs(rows).max(axis=1)
        rows, inverse = np.unique(
            rows / np.where(size > 0, size, 1)[:, None], return_inverse=True, axis=0
        )
        masses = np.bincount(inverse.ravel(), masses)
        box = job.region.box
        reachable = np.hstack([rows[:, box.upper > 0], -rows[:, box.lower < 0]])
        low, high = reachable.min(axis=1), reachable.max(axis=1)
        tied = (low == 0) & (high == 0)
        self.settled = masses[low > 0].sum() + masses[tied].sum() / 2
        undecided = (low <= 0) & (high >= 0) & ~tied
        self.rows, self.masses = rows[undecided], masses[undecided]
        self._low, self._high = low[undecided], high[undecided]
        self.cuts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def claim(self, margin: float, deadline: float) -> tuple[float, tuple[np.ndarray, ...] | None]:
        """Return a bound on the programme's value, and its best solution if it has one.

        A solution marks the pairs that win, the pairs that at least tie, and the unused models.
        """
        directions = Directions.of(self._job.region, 1 / self._units)
        x, (unused, constraints) = directions.x, directions.at_most(self._max_models)
        n_pairs = len(self.rows)
        wins, holds = cp.Variable(n_pairs, boolean=True), cp.Variable(n_pairs, boolean=True)
        floor = cp.multiply(self._low, 1 - holds) + margin * wins
        constraints += [self.rows @ x >= floor, wins <= holds, wins <= (self._high > 0)]
        # A tie is worth having only where a model gives one; otherwise a nudge does as well.
        if not (self._job.region.constrained or self._job.region.box.origin.any()):
            generic = np.flatnonzero((self.rows != 0).all(axis=1))
            constraints += [wins[generic] == holds[generic]] if len(generic) else []
        if self.cuts:
            on_wins, on_holds, on_unused = map(np.array, zip(*self.cuts, strict=True))
            total = on_wins.sum(axis=1) + on_holds.sum(axis=1) + on_unused.sum(axis=1)
            constraints.append(on_wins @ wins + on_holds @ holds + on_unused @ unused <= total - 1)
        unit = max(self.masses.min(), _LEAST_MASS * self.masses.max()) / 2
        problem = cp.Problem(cp.Minimize(-(self.masses / (2 * unit)) @ (wins + holds)), constraints)
        if not run_highs(problem, deadline, mip_rel_gap=0.0, mip_abs_gap=_ABSOLUTE_GAP):
            return math.inf, None
        if problem.status == cp.INFEASIBLE:
            return -math.inf, None
        info = problem.solver_stats.extra_stats
        bound = self.settled - unit * info.mip_dual_bound
        if info.primal_solution_status != 2 or wins.value is None:  # no incumbent
            return bound, None
        if problem.status == cp.OPTIMAL and (self.masses >= 2 * unit).all():
            reached = self.masses @ (np.round(wins.value) + np.round(holds.value)) / 2
            bound = (
                self.settled + reached
                if abs(self.settled + reached - bound) < _SAME_BOUND * unit
                else bound
            )
        return bound, tuple(variable.value > 0.5 for variable in (wins, holds, unused))

    def test(
        self, wins: np.ndarray, holds: np.ndarray, unused: np.ndarray
    ) -> tuple[np.ndarray | None, tuple[np.ndarray, np.ndarray, np.ndarray] | None]:
        """Return the weights that come closest to a claim and, if it is false, its faulty part."""
        directions = Directions.of(self._job.region, 1 / self._units)
        x, constraints = directions.x, directions.constraints
        margin = cp.Variable()
        ties = holds & ~wins
        # Ties and unused models may give way too, at a price, so that duals always exist.
        violation = cp.Variable(nonneg=True)
        parts = [
            self.rows @ x >= wins * margin - ties * violation - 2 * ~holds,
            sum(directions.parts) <= unused * violation + 2 * ~unused,
        ]
        problem = cp.Problem(
            cp.Maximize(margin - _VIOLATION_PRICE * violation), [*constraints, *parts, margin <= 1]
        )
        solved = run_highs(problem, self._job.deadline, **_TOLERANCES)
        if not solved or problem.status != cp.OPTIMAL:
            return None, None
        w = np.where((np.abs(x.value) > _ZERO_WEIGHT) & ~unused, x.value, 0.0) / self._units
        if problem.value > _STRICT:
            return w, None
        pairs, models = (np.abs(part.dual_value) > _ZERO_DUAL for part in parts)
        return w, (pairs & wins, pairs & ties, models & unused)


def search(
    job: Job,
    differences: np.ndarray,
    masses: np.ndarray,
    max_models: int | None,
    offer: Callable[[np.ndarray], float],
) -> float:
    """Hand candidates to ``offer``, which returns the best AUC so far; return an upper bound."""
    model = _Model(job, differences, masses, max_models)
    upper = model.settled + model.masses.sum()
    best, rounds = offer(job.region.box.upper), 0
    while (
        len(model.rows) and best < upper - _SAME_AUC and (left := job.deadline - perf_counter()) > 0
    ):
        rounds += 1
        seeking = rounds == 2  # the first claim was false, so look for honest weights once
        part = _TIME_SHARES.get(rounds, 1.0)
        bound, claim = model.claim(_MARGIN if seeking else 0.0, perf_counter() + left * part)
        if not seeking:
            upper = min(upper, bound)
        if claim is None and rounds > 2:
            break
        if claim is None:
            continue
        wins, holds, unused = claim
        n_cuts = len(model.cuts)
        for _ in range(_MAX_CUTS_A_ROUND):
            w, fault = model.test(wins, holds, unused)
            best = best if w is None else offer(w)
            if fault is None or not (fault[0] | fault[1]).any():
                break
            model.cuts.append((1.0 * fault[0], 1.0 * fault[1], 1.0 * fault[2]))
            # Give up the least of the claim, and see what else is wrong with it.
            pair = np.argmin(np.where(fault[0] | fault[1], model.masses, np.inf))
            holds[pair], wins[pair] = wins[pair], False
            if perf_counter() >= job.deadline:
                break
        if rounds > 2 and len(model.cuts) == n_cuts:
            break
    return float(upper)
