"""Sequential quadratic programming on a cone program with ``t_k >= F_k(M_k z + c_k)``.

Each step replaces those constraints by the tangents seen so far, and adds the Hessian of the risks,
times their last multipliers, to the objective. A slack with a price keeps every step feasible. A
step is taken if it lowers the merit function, which is the objective plus a multiple of the
violations. Otherwise it only adds its tangents. Nothing here knows a bound, or when to stop.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram, Minorant
from elam_cvx.feasible.cone_step import Model, Step, minimise
from elam_cvx.feasible.propagation import propagate
from elam_cvx.solve.bundle import proximal_change
from elam_cvx.solve.methods.newton import MAX_MODELLED_COLUMNS
from elam_cvx.solve.placed import Cuts, PlacedRisk

_SEARCHED = 1e9  # units: how far the search goes toward an open end
_UNLIMITED = 1e30  # the finite end that stands for none, for each t and each slack
_PRICE, _DEAREST = 1e2, 1e10  # of a slack, against the objective's own slopes
_AT_PRICE = 0.99  # multipliers above this share of a slack's price make the price rise
_LEAST_DAMPING, _DAMPING = 1e-22, 1e-12  # the curvature that is added to the risks', per unit
_DAMPING_CHANGE = 30.0  # the factor by which one step changes it
MARGIN = 1.5  # on a multiplier. Above 1 a step descends; below 2 a full Newton step is taken.
_SUFFICIENT_DECREASE = 0.1  # the share of its promise that a step must gain to be taken
_FULL_DECREASE = 0.9  # a step that gains this share of its promise lowers the damping
_NEAR_OPTIMUM = 1e-3  # of the largest total multiplier: a smaller promise is near the optimum
_LEAST_FACTOR = 1e-6  # of the mean multiplier: the least factor on an entry's Hessian
_LEAST_MULTIPLIER = 1e-12  # of the objective's steepest slope, which keeps multipliers above 0
_MERIT_NOISE = 1e-12  # the relative error that is allowed in the merit function
_LEAST_PROXIMAL, _MOST_PROXIMAL = 1e-6, 1e12  # the limits of the factor on the proximal term


class Layout:
    """A program's first variables are z, then the entries of each t, then one slack for each risk.

    ``within`` bounds z further.

    Attributes
    ----------
    z, t, slacks : slice
    owner : ndarray
        The risk that each entry of t belongs to.
    stated : ndarray
        The greatest size of each entry of z that the program's own constraints allow.
    whole, searched : Box
        The bounds on those first variables, and the finite part of them in which steps are taken.
    unit : ndarray
        The size of a telling change in each of them.
    """

    def __init__(
        self, program: ConeProgram, risks: Sequence[PlacedRisk], within: Box | None
    ) -> None:
        self.owner = np.repeat(np.arange(len(risks)), [risk.size for risk in risks])
        n, zero = risks[0].matrix.shape[1], np.zeros(program.n_models)
        self.z, self.t = slice(n), slice(n, n + len(self.owner))
        self.slacks = slice(self.t.stop, program.n_models)
        self.is_slack = np.arange(program.n_models) >= self.slacks.start
        whole = Box(np.where(self.is_slack, 0.0, -np.inf), zero + np.inf)
        self.stated = stated = propagate(program, whole).radius[:n]
        self.whole = whole if within is None else whole.starting_with(within)
        steepest = np.max([risk.sizes.T @ (1 / risk.unit) for risk in risks], axis=0)
        unit = np.minimum(
            1 / np.where(steepest > 0, steepest, 1.0), np.where(stated > 0, stated, 1)
        )
        self.unit = np.concatenate([program.tempered(unit), 1 + zero[n:]])
        self._half_width = np.maximum(_SEARCHED * unit, 10 * program.largest_limit())
        self.searched = self.whole.near(
            zero, np.concatenate([self._half_width, _UNLIMITED + zero[n:]])
        )

    def without_slack(self, box: Box) -> Box:
        return box.holding(self.is_slack, 0 * self.unit)

    def runs_off(self, x: np.ndarray) -> bool:
        """Tell whether z is more than halfway to an end that stands for an open one."""
        return bool((np.abs(x[self.z]) > self._half_width / 2).any())


@dataclass(frozen=True, eq=False)
class Centre:
    """All the variables, the risks there, and by how much each entry exceeds its t."""

    x: np.ndarray
    points: list[Any]
    objective: float
    violations: np.ndarray
    errors: np.ndarray
    solved: bool  # whether x meets the program's own constraints

    def merit(self, weights: np.ndarray) -> float:
        return self.objective + float(weights @ self.violations)


class Trial(NamedTuple):
    """The merit before a step, what the step promised and gained, and the noise in both."""

    merit: float
    promised: float
    gained: float
    noise: float
    is_taken: bool


class Descent:
    """A descent starts at the feasible point nearest to ``start``, which is a value of z.

    Attributes
    ----------
    centre : Centre
        The latest point that was taken.
    multipliers, weights : ndarray
        For each entry of t, the latest step's multiplier, and its violation's weight in the merit.
    pace : float
        The seconds that the latest step took.
    """

    def __init__(
        self,
        program: ConeProgram,
        risks: Sequence[PlacedRisk],
        layout: Layout,
        start: np.ndarray | None,
        deadline: float,
    ) -> None:
        self._program, self._risks, self._layout, self._deadline = program, risks, layout, deadline
        zero, began = 0 * layout.unit, perf_counter()
        origin = zero if start is None else np.concatenate([start, zero[layout.t.start :]])
        nearest = Model(layout.searched.clip(origin), zero, layout.unit**-2)
        self._step = self._minimise(program.without_objective, nearest)
        self.centre, self.pace = self._visit(self._step), perf_counter() - began
        if not np.isfinite(self.centre.violations).all():
            raise ValueError("A pair risk overflows at the smallest argument that is feasible.")
        self._scale = self._steepest_slope()
        self.multipliers = self._scale / np.bincount(layout.owner)[layout.owner]
        self.weights, self._price = 0 * self.multipliers, _PRICE * self._scale
        self._proximal_weight, self._damping = 1.0, _DAMPING
        self.is_smooth = all(each.risk.smooth for each in risks)

    @property
    def solution(self) -> Minorant:
        """Return the centre's variables, with the latest step's multipliers."""
        assert self._step.minorant is not None
        return replace(self._step.minorant, x=self.centre.x)

    @property
    def is_at_price(self) -> bool:
        """Tell whether a slack is so cheap that the steps buy it."""
        return self._largest_total() > _AT_PRICE * self._price

    def raise_price(self) -> None:
        self._price = min(10 * self._price, _DEAREST * max(self._scale, self._steepest_slope()))

    def advance(self) -> Trial:
        """Try one step, and move the centre if it gains enough."""
        centre, layout, began = self.centre, self._layout, perf_counter()
        self._step, multipliers = self._solve_model()
        self.pace = perf_counter() - began
        self.multipliers = np.maximum(multipliers, _LEAST_MULTIPLIER * self._scale)
        wanted = MARGIN * self.multipliers
        weights = np.minimum(np.maximum(wanted, (self.weights + wanted) / 2), self._price)
        self.weights, trial, merit = weights, self._visit(self._step), centre.merit(weights)
        promised = merit - trial.objective - weights @ trial.x[layout.slacks][layout.owner]
        gained = merit - trial.merit(weights)
        noise = _MERIT_NOISE * max(1.0, abs(merit)) + weights @ centre.errors
        is_taken = trial.solved and (
            gained > _SUFFICIENT_DECREASE * promised - noise or not centre.solved
        )
        if is_taken:
            self.centre, is_near = trial, promised < _NEAR_OPTIMUM * self._largest_total()
            for risk, point in zip(self._risks, trial.points, strict=True):
                risk.move_to(point, is_near=is_near)
        return Trial(merit, promised, gained, noise, is_taken)

    def adapt(self, trial: Trial, tol: float, gap: float) -> None:
        """Change the damping and the proximal term, by how well the trial kept its promise."""
        # A step that gains all that the tangents promised was held back by the damping alone.
        if trial.gained > _FULL_DECREASE * trial.promised > trial.noise:
            self._damping = max(self._damping / _DAMPING_CHANGE, _LEAST_DAMPING)
        elif not trial.is_taken:
            self._damping = min(self._damping * _DAMPING_CHANGE, _DAMPING)
        if self.is_smooth and trial.is_taken:
            self._proximal_weight = max(1.0, self._proximal_weight / 4)
        else:
            change = proximal_change(trial.gained, trial.promised, tol, min(gap, 1e3 * tol))
            self._proximal_weight = min(
                max(change * self._proximal_weight, _LEAST_PROXIMAL), _MOST_PROXIMAL
            )

    def _minimise(self, program: ConeProgram, model: Model) -> Step:
        layout = self._layout
        return minimise(program, layout.searched, layout.unit, model, self._deadline, layout.whole)

    def _largest_total(self) -> float:
        """Return the greatest sum of one risk's multipliers."""
        return float(np.bincount(self._layout.owner, self.multipliers).max())

    def _steepest_slope(self) -> float:
        """Return the steepest slope of the program's own objective, at the centre."""
        return float(np.abs(self._program.P @ self.centre.x + self._program.c).max()) or 1.0

    def _visit(self, step: Step) -> Centre:
        assert step.minorant is not None
        x, program = step.minorant.x, self._program
        points, values, errors = zip(
            *(risk.visit(x[self._layout.z]) for risk in self._risks), strict=True
        )
        objective = float(x @ (program.P @ x / 2 + program.c) + program.offset)
        violations = np.maximum(np.concatenate(values) - x[self._layout.t], 0.0)
        return Centre(x, list(points), objective, violations, np.concatenate(errors), step.solved)

    def _solve_model(self) -> tuple[Step, np.ndarray]:
        """Return the step without its cuts' multipliers, and their sum for each entry."""
        layout, least = self._layout, _LEAST_FACTOR * self.multipliers.mean()
        factors = self._proximal_weight * np.maximum(self.multipliers, least)
        v, is_wide = self.centre.x[: len(layout.unit)], layout.z.stop > MAX_MODELLED_COLUMNS
        pairs = list(zip(self._risks, self.centre.points, strict=True))
        inner: Any = sum(
            risk.hessian(point, factors[layout.owner == k], self._damping, diagonal=is_wide)
            for k, (risk, point) in enumerate(pairs)
        )
        hessian = sparse.csr_array(inner if inner.ndim == 2 else sparse.diags_array(inner))
        hessian.resize((len(v), len(v)))
        hessian = hessian[layout.searched.free][:, layout.searched.free]
        cuts = [risk.model(point) for risk, point in pairs]
        program = with_cuts(self._program, cuts)
        step = self._minimise(program, Model(v, self._price * layout.is_slack, hessian))
        assert step.minorant is not None
        rows = slice(self._program.n_linear, program.n_linear)
        own = replace(step.minorant, z=np.delete(step.minorant.z, rows))
        mixing = np.split(step.minorant.z[rows], np.cumsum([len(c.limits) for c in cuts])[:-1])
        totals = [risk.learn(part) for risk, part in zip(self._risks, mixing, strict=True)]
        return replace(step, minorant=own), np.concatenate(totals)


def with_cuts(program: ConeProgram, cuts: Sequence[Cuts]) -> ConeProgram:
    """Return the program with each risk's cuts as rows, which that risk's slack relaxes."""
    heights = [sparse.csr_array(each.heights) for each in cuts]
    slacks = [sparse.csr_array(each.sum(axis=1)[:, None]) for each in heights]
    slopes = sparse.csr_array(np.vstack([each.slopes for each in cuts]))
    rows = sparse.hstack([slopes, -sparse.block_diag(heights), -sparse.block_diag(slacks)])
    return program.with_rows(rows, np.concatenate([each.limits for each in cuts]))
