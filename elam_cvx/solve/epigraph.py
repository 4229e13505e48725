"""A cone program in which some variables stand for pair risks: ``t_k >= F_k(M_k z + c_k)``.

Each step replaces those constraints by the tangents seen so far, and adds the Hessian of the risks,
times their last multipliers, to the objective. A slack with a price keeps every step feasible. A
step is taken if it lowers the objective plus a multiple of the violations; otherwise it only adds
its tangents. The lower bound comes from `bounds.relaxation`. If far ends hold it back, it is taken
on a box near the point, each of whose faces gets a rough search of its own (`bounds.enclosure`).

The program's first variables are z, then the entries of each t, then one slack for each risk.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram, Minorant
from elam_cvx.feasible.cone_step import Model, Step, minimise
from elam_cvx.feasible.modelled_region import ModelledRegion
from elam_cvx.feasible.propagation import propagate
from elam_cvx.solve.bounds.enclosure import enclosing_box, level_above
from elam_cvx.solve.bounds.relaxation import Relaxation
from elam_cvx.solve.bundle import proximal_change
from elam_cvx.solve.job import Budget, Ending
from elam_cvx.solve.methods.newton import MAX_MODELLED_COLUMNS
from elam_cvx.solve.placed import Cuts, PlacedRisk

VIOLATION = 1e-9  # of a risk in a constraint, relative to its value
_SEARCHED = 1e9  # units: how far the search goes toward an open end
_PRICE, _DEAREST = 1e2, 1e10  # of a slack, against the objective's own slopes
_LEAST_DAMPING, _DAMPING = 1e-22, 1e-12  # the curvature that is added to the risks', per unit
_MARGIN = 1.5  # on a multiplier. Above 1 a step descends; below 2 a full Newton step is taken.
_PATIENCE, _PATIENCE_WITH_KINKS = 8, 68  # steps without progress; for kinks, one more a variable
_STUCK = 3  # steps without progress, after which far ends are taken to be what holds the bound back
_MOST_STEPS, _MOST_ON_A_FACE = 2_000, 60
_GRACE = 4  # steps' worth of time that the last bound may take, beyond the time limit
_SUFFICIENT_DECREASE = 0.1  # the share of its promise that a step must gain to be taken
_FULL_DECREASE = 0.9  # a step that gains this share of its promise lowers the damping
_PROGRESS = 0.9  # a gap is progress if it is under this share of the least so far
_AT_PRICE = 0.99  # multipliers above this share of a slack's price make the price rise
_NEAR_OPTIMUM = 1e-3  # of the largest total multiplier: a smaller promise is near the optimum
_LEAST_FACTOR = 1e-6  # of the mean multiplier: the least factor on an entry's Hessian
_LEAST_MULTIPLIER = 1e-12  # of the objective's steepest slope, which keeps multipliers above 0
_MERIT_NOISE = 1e-12  # the relative error that is allowed in the merit function
_VIOLATION_NOISE = 1e-13  # the absolute violation that is always allowed
_LEAST_PROXIMAL = 1e-6  # the least factor on the proximal term
_MOST_PROXIMAL = 1e12  # the greatest factor on the proximal term
_UNLIMITED = 1e30  # the finite end that stands for none, for each t and each slack

Ceiling = Callable[[Minorant], float]


class Approximation(NamedTuple):
    """How a search ended. ``open_variable`` names one that nothing was shown to confine."""

    lower_bound: float
    ending: Ending
    n_iter: int = 0
    open_variable: str = ""


@dataclass(frozen=True, eq=False)
class _Centre:
    """All the variables, the risks there, and by how much each entry exceeds its t."""

    x: np.ndarray
    points: list[Any]
    objective: float
    violations: np.ndarray
    errors: np.ndarray
    solved: bool  # whether x meets the program's own constraints

    def merit(self, weights: np.ndarray) -> float:
        return self.objective + float(weights @ self.violations)


class Search:
    """A search solves one cone program with risks, by the steps in the module's docstring.

    ``limited`` marks the risks that are in a constraint. ``within`` bounds z further.
    """

    def __init__(
        self,
        program: ConeProgram,
        risks: Sequence[PlacedRisk],
        limited: np.ndarray,
        budget: Budget,
        within: Box | None = None,
    ) -> None:
        self._in_constraints = limited
        self._program, self._risks, self._budget = program, risks, budget
        self._owner = np.repeat(np.arange(len(risks)), [risk.size for risk in risks])
        self._limited, n = limited[self._owner], risks[0].matrix.shape[1]
        self._z, self._t = slice(n), slice(n, n + len(self._owner))
        self._s = slice(self._t.stop, program.n_models)
        is_slack, zero = np.arange(program.n_models) >= self._s.start, np.zeros(program.n_models)
        self._whole = Box(np.where(is_slack, 0.0, -np.inf), zero + np.inf)
        self._stated = stated = propagate(program, self._whole).radius[:n]
        self._whole = self._with_z(self._whole, within)
        steepest = np.max([risk.sizes.T @ (1 / risk.unit) for risk in risks], axis=0)
        unit = np.minimum(
            1 / np.where(steepest > 0, steepest, 1.0), np.where(stated > 0, stated, 1)
        )
        self._unit = np.concatenate([program.tempered(unit), 1 + zero[n:]])
        self._half_width = np.maximum(_SEARCHED * unit, 10 * program.largest_limit())
        self._box = self._whole.near(
            zero, np.concatenate([self._half_width, _UNLIMITED + zero[n:]])
        )
        self._smooth = all(each.risk.smooth for each in risks)
        whole, searched = (box.holding(is_slack, zero) for box in (self._whole, self._box))
        self._unslackened, self._proof = whole, Relaxation(program, whole, searched, self._unit, n)
        self._witnesses: list[list[np.ndarray]] = [[] for _ in risks]

    @property
    def open_columns(self) -> np.ndarray:
        return self._proof.open_columns

    def run(
        self, start: np.ndarray | None, ceiling: Ceiling, cutoff: float | None = None
    ) -> tuple[Approximation, Minorant | None]:
        """Search from the feasible point nearest to ``start``, which is a value of z.

        ``ceiling`` bounds the true objective at a minorant's point. The best such minorant is
        returned too, unless time ran out before there was one. With a ``cutoff``, the search ends
        as soon as it knows on which side of that the optimum lies.
        """
        zero, deadline, proof = np.zeros(len(self._box)), self._budget.deadline, self._proof
        origin = zero if start is None else np.concatenate([start, zero[self._t.start :]])
        nearest, began = Model(self._box.clip(origin), zero, self._unit**-2), perf_counter()
        try:
            step = self._minimise(self._program.without_objective, nearest)
        except SolverError:
            if perf_counter() < deadline:
                raise
            return Approximation(-math.inf, Ending.TIME), None
        centre, pace = self._visit(step), perf_counter() - began
        if not np.isfinite(centre.violations).all():
            raise ValueError("A pair risk overflows at the smallest argument that is feasible.")
        scale = self._scale(centre.x)
        price, multipliers = _PRICE * scale, scale / np.bincount(self._owner)[self._owner]
        weights, proximal_weight, damping = 0 * multipliers, 1.0, _DAMPING
        n_iter, progress_at, least_gap, ending = 0, 0, math.inf, None
        may_enclose = cutoff is None
        patience = _PATIENCE if self._smooth else _PATIENCE_WITH_KINKS + self._z.stop
        while not (ending := ending or self._spent(n_iter)):
            n_iter, began = n_iter + 1, perf_counter()
            factors = proximal_weight * np.maximum(multipliers, _LEAST_FACTOR * multipliers.mean())
            try:
                step, multipliers = self._step(centre, factors, damping, price)
            except SolverError:
                ending = self._spent(0) or Ending.STALLED
                break
            pace, multipliers = (
                perf_counter() - began,
                np.maximum(multipliers, _LEAST_MULTIPLIER * scale),
            )
            wanted = _MARGIN * multipliers
            weights = np.minimum(np.maximum(wanted, (weights + wanted) / 2), price)
            trial, merit = self._visit(step), centre.merit(weights)
            promised = merit - trial.objective - weights @ trial.x[self._s][self._owner]
            gained, tol = merit - trial.merit(weights), self._budget.allowed(merit)
            tol = tol if cutoff is None else max(tol, (merit - cutoff) / 10)
            noise = _MERIT_NOISE * max(1.0, abs(merit)) + weights @ centre.errors
            taken = trial.solved and (
                gained > _SUFFICIENT_DECREASE * promised - noise or not centre.solved
            )
            if taken:
                centre = trial
                for risk, point in zip(self._risks, centre.points, strict=True):
                    risk.move_to(
                        point, is_near=promised < _NEAR_OPTIMUM * self._totals(multipliers).max()
                    )
            if self._totals(multipliers).max() > _AT_PRICE * price:
                self._check_feasible(centre)
                price = min(10 * price, _DEAREST * max(scale, self._scale(centre.x)))
            elif promised < 10 * tol + noise:
                self._prove(centre, multipliers, deadline)
                is_stuck = n_iter - progress_at > _STUCK or promised < tol / 100
                if may_enclose and is_stuck and self._enclose(step, centre, multipliers, ceiling):
                    may_enclose, progress_at = False, n_iter
            gap = centre.merit(multipliers) - proof.value
            if gap < _PROGRESS * least_gap or gained > 100 * (tol + noise):
                least_gap, progress_at = min(gap, least_gap), n_iter
            if cutoff is not None:
                is_below = centre.solved and centre.merit(weights) < cutoff
                ending = Ending.CONVERGED if is_below or proof.value >= cutoff else None
            elif gap <= tol and self._is_feasible(centre, multipliers, tol):
                is_done = ceiling(_at(step, centre)) - proof.value <= tol
                ending = Ending.CONVERGED if is_done else None
            if (np.abs(centre.x[self._z]) > self._half_width / 2).any():
                ending = ending or Ending.UNCONFINED
            elif n_iter - progress_at > patience:
                ending = ending or Ending.STALLED
            # A step that gains all that the tangents promised was held back by the damping alone.
            damping *= 1 / 30 if gained > _FULL_DECREASE * promised > noise else 1 if taken else 30
            damping = min(max(damping, _LEAST_DAMPING), _DAMPING)
            if self._smooth and taken:
                proximal_weight = max(1.0, proximal_weight / 4)
            else:
                change = proximal_change(gained, promised, tol, min(gap, 1e3 * tol))
                proximal_weight = min(
                    max(change * proximal_weight, _LEAST_PROXIMAL), _MOST_PROXIMAL
                )
        if ending is not Ending.CONVERGED:  # a stop for time gets its bound too, a little late
            self._prove(centre, multipliers, max(deadline, perf_counter() + _GRACE * pace))
        if ending is Ending.STALLED and len(self.open_columns):
            ending = Ending.UNCONFINED
        radius = np.minimum(self._stated, self._box.radius[self._z])
        for each, point, witnesses in zip(self._risks, centre.points, self._witnesses, strict=True):
            each.risk.audit([*witnesses, point.w], each.radius(radius))
        return Approximation(proof.value, ending, n_iter), _at(step, centre)

    def _with_z(self, box: Box, part: Box | None) -> Box:
        if part is None:
            return box
        n = len(part)
        return Box(np.append(part.lower, box.lower[n:]), np.append(part.upper, box.upper[n:]))

    def _enclose(
        self, step: Step, centre: _Centre, multipliers: np.ndarray, ceiling: Ceiling
    ) -> bool:
        """Try the bound on a box near the centre. Return False if it is needless or too early."""
        tol = self._budget.allowed(merit := centre.merit(multipliers))
        if merit - self._proof.value <= tol or not self._is_feasible(centre, multipliers, tol):
            return False
        if (reached := ceiling(_at(step, centre))) == math.inf:
            return False
        z, level = centre.x[self._z], level_above(reached, ModelledRegion.accuracy)
        budget = self._budget._replace(max_iter=_MOST_ON_A_FACE)

        def lies_above(face: Box) -> bool:
            risks = [risk.fresh() for risk in self._risks]
            try:
                search = Search(self._program, risks, self._in_constraints, budget, face)
                return search.run(z, ceiling, level)[0].lower_bound >= level
            except InfeasibleError:
                return True
            except (SolverError, ValueError):  # the second where the loss overflows
                return False

        ranges = self._proof.ranges
        assert ranges is not None
        given = Box(ranges.lower[self._z], ranges.upper[self._z])
        given = Box(np.minimum(given.lower, z), np.maximum(given.upper, z))
        if box := enclosing_box(given, z, self._unit[self._z], lies_above):
            self._proof.enclose(
                self._with_z(self._unslackened, box), min(reached, self._proof.budget)
            )
            self._prove(centre, multipliers, budget.deadline)
        return True

    def _spent(self, n_iter: int) -> Ending | None:
        max_iter = self._budget.max_iter
        if n_iter >= (_MOST_STEPS if max_iter is None else max_iter):
            return Ending.ITERATIONS
        return Ending.TIME if perf_counter() >= self._budget.deadline else None

    def _minimise(self, program: ConeProgram, model: Model) -> Step:
        return minimise(program, self._box, self._unit, model, self._budget.deadline, self._whole)

    def _totals(self, multipliers: np.ndarray) -> np.ndarray:
        return np.bincount(self._owner, multipliers)

    def _scale(self, x: np.ndarray) -> float:
        """Return the steepest slope of the program's own objective."""
        return float(np.abs(self._program.P @ x + self._program.c).max()) or 1.0

    def _is_feasible(self, centre: _Centre, multipliers: np.ndarray, tol: float) -> bool:
        """Tell whether each capped risk's excess is negligible, for itself and the objective."""
        allowed = (
            np.minimum(VIOLATION * np.abs(centre.x[self._t]), tol / multipliers) + _VIOLATION_NOISE
        )
        return centre.solved and bool((centre.violations <= allowed)[self._limited].all())

    def _visit(self, step: Step) -> _Centre:
        assert step.minorant is not None
        x, program = step.minorant.x, self._program
        points, values, errors = zip(*(risk.visit(x[self._z]) for risk in self._risks), strict=True)
        objective = float(x @ (program.P @ x / 2 + program.c) + program.offset)
        violations = np.maximum(np.concatenate(values) - x[self._t], 0.0)
        return _Centre(x, list(points), objective, violations, np.concatenate(errors), step.solved)

    def _with(self, cuts: Sequence[Cuts]) -> ConeProgram:
        heights = [sparse.csr_array(each.heights) for each in cuts]
        slacks = [sparse.csr_array(each.sum(axis=1)[:, None]) for each in heights]
        slopes = sparse.csr_array(np.vstack([each.slopes for each in cuts]))
        rows = sparse.hstack([slopes, -sparse.block_diag(heights), -sparse.block_diag(slacks)])
        return self._program.with_rows(rows, np.concatenate([each.limits for each in cuts]))

    def _step(
        self, centre: _Centre, factors: np.ndarray, damping: float, price: float
    ) -> tuple[Step, np.ndarray]:
        """Return the step without its cuts' multipliers, and their sum for each entry."""
        v, n = centre.x[: len(self._box)], self._z.stop
        pairs = list(zip(self._risks, centre.points, strict=True))
        inner: Any = sum(
            risk.hessian(
                point, factors[self._owner == k], damping, diagonal=n > MAX_MODELLED_COLUMNS
            )
            for k, (risk, point) in enumerate(pairs)
        )
        hessian = sparse.csr_array(inner if inner.ndim == 2 else sparse.diags_array(inner))
        hessian.resize((len(v), len(v)))
        hessian = hessian[self._box.free][:, self._box.free]
        cuts = [risk.model(point) for risk, point in pairs]
        program, prices = self._with(cuts), price * (np.arange(len(v)) >= self._s.start)
        step = self._minimise(program, Model(v, prices, hessian))
        assert step.minorant is not None
        rows = slice(self._program.n_linear, program.n_linear)
        own = replace(step.minorant, z=np.delete(step.minorant.z, rows))
        mixing = np.split(step.minorant.z[rows], np.cumsum([len(c.limits) for c in cuts])[:-1])
        totals = [risk.learn(part) for risk, part in zip(self._risks, mixing, strict=True)]
        return replace(step, minorant=own), np.concatenate(totals)

    def _relaxed(self, centre: _Centre, witnesses: list[Any]) -> Callable[..., ConeProgram]:
        """Return the function from z's radius to the program with cuts that hold within it."""

        def within(radius: np.ndarray) -> ConeProgram:
            found = [r.proven(p, radius) for r, p in zip(self._risks, centre.points, strict=True)]
            witnesses[:] = [points for _, points in found]
            return self._with([cuts for cuts, _ in found])

        return within

    def _prove(self, centre: _Centre, multipliers: np.ndarray, deadline: float) -> None:
        witnesses, objective = list(self._witnesses), centre.merit(_MARGIN * multipliers)
        if self._proof.improve(self._relaxed(centre, witnesses), centre.x, objective, deadline):
            self._witnesses = witnesses

    def _check_feasible(self, centre: _Centre) -> None:
        if not self._limited.any():
            return
        x = centre.x.copy()
        x[self._t] += centre.violations
        try:
            self._proof.refute(self._relaxed(centre, []), x, self._budget.deadline)
        except InfeasibleError as error:
            raise InfeasibleError(
                "The constraints on the pair risks contradict each other or the other constraints: "
                "no point meets them all. Raise a risk's cap, or widen the bounds on its argument."
            ) from error


def _at(step: Step, centre: _Centre) -> Minorant:
    assert step.minorant is not None
    return replace(step.minorant, x=centre.x)
