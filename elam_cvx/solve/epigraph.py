"""A cone program in which some variables stand for pair risks: ``t_k >= F_k(u_k)``.

Each step replaces those constraints by the tangents seen so far, and adds each risk's Hessian,
times its last multiplier, to the objective. A slack with a price keeps every step feasible. A step
is taken if it lowers the objective plus a multiple of the violations; otherwise it only adds its
tangents. The program with the tangents alone gives the lower bound, from its multipliers.

The program's first variables are all the u, then each t, then each slack.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from time import perf_counter

import numpy as np
from scipy.linalg import block_diag

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram, Minorant
from elam_cvx.feasible.cone_step import Model, Step, minimise
from elam_cvx.feasible.plane import Plane
from elam_cvx.feasible.region import Region
from elam_cvx.objective.base import Objective, Point
from elam_cvx.solve.bounds.record import plane_bound
from elam_cvx.solve.bundle import Bundle, mixed_hessian, proximal_change
from elam_cvx.solve.job import Ending
from elam_cvx.solve.methods.newton import MAX_MODELLED_COLUMNS

VIOLATION = 1e-9  # of a risk in a constraint, relative to its value
_RANGE = 10.0  # the optimum is taken to lie within this times the present point's size of it
_PRICE, _DEAREST = 1e2, 1e10  # of a slack, against the objective's own slopes
_MARGIN = 1.5  # on a multiplier. Above 1 a step descends; below 2 a full Newton step is taken.
_PATIENCE = 8
_FLAT = 1e-9  # of the greatest curvature


@dataclass(frozen=True, eq=False)
class Approximation:
    """How the search ended, at the point that ``objective`` was last called with."""

    objective: float
    error: float  # that the risks' rounding may put into the objective
    lower_bound: float
    feasible: bool
    ending: Ending = Ending.CONVERGED
    n_iter: int = 0


@dataclass(frozen=True, eq=False)
class _Centre:
    """All the variables, the risks there, and by how much each exceeds its t."""

    x: np.ndarray
    points: list[Point]
    objective: float
    violations: np.ndarray
    solved: bool  # whether x meets the program's own constraints

    def merit(self, weights: np.ndarray) -> float:
        return self.objective + float(weights @ self.violations)


def _spent(n_iter: int, max_iter: int, deadline: float) -> Ending | None:
    if n_iter >= max_iter:
        return Ending.ITERATIONS
    return Ending.TIME if perf_counter() >= deadline else None


class Search:
    """``limited`` marks the risks that are in a constraint."""

    def __init__(
        self, program: ConeProgram, risks: Sequence[Objective], limited: np.ndarray, tol: float
    ) -> None:
        self._program, self._risks, self._limited, self._tol = program, risks, limited, tol
        ends = np.cumsum([0, *(len(risk.columns.size) for risk in risks)])
        self._u = [slice(start, end) for start, end in pairwise(ends)]
        self._t = slice(ends[-1], ends[-1] + len(risks))
        self._s = slice(self._t.stop, program.n_models)
        free = [Region(Box.unbounded(len(risk.columns.size)), risk.columns) for risk in risks]
        self._unit = np.concatenate([*(region.unit for region in free), np.ones(2 * len(risks))])
        upper = np.concatenate(
            [*(region.box.upper for region in free), np.full(2 * len(risks), 1e30)]
        )
        self._box = Box(np.where(np.arange(len(upper)) < self._s.start, -upper, 0.0), upper)
        self._smooth = all(risk.smooth for risk in risks)
        self._bundles = [Bundle() for _ in risks]
        self._shares: list[np.ndarray | None] = [None for _ in risks]
        self._bound = -math.inf
        self._witnesses: list[list[np.ndarray]] = [[] for _ in risks]

    def run(
        self, max_iter: int, deadline: float, objective: Callable[[Minorant], float]
    ) -> Approximation:
        """``objective`` gives the true one at a minorant's ``x``, with each risk for its t."""
        tol, zero = self._tol, np.zeros(len(self._box))
        nearest = Model(zero, zero, self._unit**-2)
        step = minimise(self._program.without_objective, self._box, self._unit, nearest)
        centre = self._visit(step)
        if not np.isfinite(centre.violations).all():
            raise ValueError("A pair risk overflows at the smallest argument that is feasible.")
        scale = self._scale(centre.x)
        price, multipliers = _PRICE * scale, np.full(len(self._risks), scale)
        weights, proximal_weight, metrics = 0 * multipliers, 1.0, None
        n_iter, progress_at, least_gap, ending = 0, 0, math.inf, None
        while not (ending := ending or _spent(n_iter, max_iter, deadline)):
            n_iter += 1
            metrics = metrics or [self._metric(k, point) for k, point in enumerate(centre.points)]
            factors = proximal_weight * np.maximum(multipliers, 1e-6 * multipliers.max())
            try:
                step, multipliers = self._step(centre.x, factors, metrics, price, deadline)
            except SolverError:
                ending = _spent(0, max_iter, deadline) or Ending.UNCONFINED
                break
            multipliers = np.maximum(multipliers, 1e-12 * scale)
            wanted = _MARGIN * multipliers
            weights = np.minimum(np.maximum(wanted, (weights + wanted) / 2), price)
            trial, merit = self._visit(step), centre.merit(weights)
            promised = merit - trial.objective - weights @ trial.x[self._s]
            gained, elastic = merit - trial.merit(weights), (multipliers > 0.99 * price).any()
            noise = 1e-12 * max(1.0, abs(merit)) + weights @ [p.noise for p in centre.points]
            taken = trial.solved and (gained > 0.1 * promised - noise or not centre.solved)
            if taken:
                centre, metrics = trial, None
                if promised < 1e-3 * multipliers.max():
                    self._forget(centre.points)
            if elastic:
                self._check_feasible(centre, deadline)
                price = min(10 * price, _DEAREST * max(scale, self._scale(centre.x)))
            elif promised < 10 * tol + noise:
                self._prove(centre.x, deadline)
            gap = centre.merit(multipliers) - self._bound
            if gap < 0.9 * least_gap or gained > 100 * (tol + noise):
                least_gap, progress_at = min(gap, least_gap), n_iter
            if gap <= tol and self._is_feasible(centre, multipliers):
                found = self._conclusion(centre, step, multipliers, objective)
                if found.objective + found.error - self._bound <= tol:
                    break
            if (np.abs(centre.x[: len(zero)]) > self._box.upper / 2).any():
                ending = Ending.UNCONFINED
            elif n_iter - progress_at > _PATIENCE + (0 if self._smooth else 60 + len(zero)):
                ending = Ending.STALLED
            if self._smooth and taken:
                proximal_weight = max(1.0, proximal_weight / 4)
            else:
                change = proximal_change(gained, promised, tol, min(gap, 1e3 * tol))
                proximal_weight = min(max(change * proximal_weight, 1e-6), 1e12)
        if ending in (Ending.ITERATIONS, Ending.STALLED):
            self._prove(centre.x, deadline)
        if self._is_beaten_far_off(centre, multipliers, deadline):
            self._bound, ending = -math.inf, Ending.UNCONFINED
        for risk, u, witnesses in zip(self._risks, self._u, self._witnesses, strict=True):
            risk.audit([*witnesses, centre.x[u]], self._box.radius[u])
        if ending is not None:
            found = self._conclusion(centre, step, multipliers, objective)
        return replace(found, ending=ending or Ending.CONVERGED, n_iter=n_iter)

    def _conclusion(
        self,
        centre: _Centre,
        step: Step,
        multipliers: np.ndarray,
        objective: Callable[[Minorant], float],
    ) -> Approximation:
        assert step.minorant is not None
        value = objective(replace(step.minorant, x=centre.x))
        if math.isnan(value):  # a hair outside an atom's domain
            value = centre.merit(multipliers)
        error = float(multipliers @ [point.value_error for point in centre.points])
        return Approximation(value, error, self._bound, self._is_feasible(centre, multipliers))

    def _scale(self, x: np.ndarray) -> float:
        """The steepest slope of the program's own objective."""
        return float(np.abs(self._program.P @ x + self._program.c).max()) or 1.0

    def _is_feasible(self, centre: _Centre, multipliers: np.ndarray) -> bool:
        """No risk in a constraint is over by enough to matter, to itself or to the objective."""
        allowed = np.minimum(VIOLATION * np.abs(centre.x[self._t]), self._tol / multipliers) + 1e-13
        return centre.solved and bool((centre.violations <= allowed)[self._limited].all())

    def _visit(self, step: Step) -> _Centre:
        assert step.minorant is not None
        x, program = step.minorant.x, self._program
        points = [risk.at(x[u].copy()) for risk, u in zip(self._risks, self._u, strict=True)]
        for bundle, point in zip(self._bundles, points, strict=True):
            bundle.add(point)
        objective = float(x @ (program.P @ x / 2 + program.c) + program.offset)
        violations = np.maximum(np.array([point.value for point in points]) - x[self._t], 0.0)
        return _Centre(x, points, objective, violations, step.solved)

    def _forget(self, points: Sequence[Point]) -> None:
        """Near the optimum a smooth risk's tangents are almost alike, and blur the multipliers."""
        for risk, bundle, point in zip(self._risks, self._bundles, points, strict=True):
            if risk.smooth:
                bundle.clear()
                bundle.add(point)

    def _metric(self, k: int, point: Point) -> np.ndarray:
        risk, usual = self._risks[k], self._unit[self._u[k]] ** -2
        if len(self._box) > MAX_MODELLED_COLUMNS:
            return risk.columns.deviations**2 / 4 + 1e-12 * usual
        if risk.curved:
            hessian = mixed_hessian(point, self._shares[k], None)
        else:
            hessian = 4 * risk.logistic().at(2 * point.w).hessian()
        return hessian + np.diag(1e-12 * (hessian.diagonal() + usual))

    def _with_cuts(self, x: np.ndarray, reach: np.ndarray) -> ConeProgram:
        """The tangents, lowered by what their slopes' errors can do within ``reach`` of ``x``."""
        rows, limits = [np.zeros((0, len(self._box)))], [np.zeros(0)]
        for k, (bundle, u) in enumerate(zip(self._bundles, self._u, strict=True)):
            slopes, errors, values = bundle.around(x[u])
            rows.append(np.zeros((len(values), len(self._box))))
            rows[-1][:, u], rows[-1][:, [self._t.start + k, self._s.start + k]] = slopes, -1.0
            limits.append(slopes @ x[u] - values + errors @ (reach[u] + np.abs(x[u])))
        return self._program.with_rows(np.vstack(rows), np.concatenate(limits))

    def _step(
        self,
        x: np.ndarray,
        factors: np.ndarray,
        metrics: list[np.ndarray],
        price: float,
        deadline: float,
    ) -> tuple[Step, np.ndarray]:
        """The step without its cuts' multipliers, and their sum for each risk."""
        metrics = [factor * metric for factor, metric in zip(factors, metrics, strict=True)]
        v, rest = x[: len(self._box)], np.zeros(2 * len(self._risks))
        if metrics[0].ndim == 1:
            hessian = np.concatenate([*metrics, rest])
        else:
            hessian = block_diag(*metrics, np.diag(rest))
        prices = price * (np.arange(len(v)) >= self._s.start)
        program = self._with_cuts(x, 0 * v)
        step = minimise(program, self._box, self._unit, Model(v, prices, hessian), deadline)
        assert step.minorant is not None
        cuts = slice(self._program.n_linear, program.n_linear)
        sizes = np.cumsum([len(bundle) for bundle in self._bundles])
        own = replace(step.minorant, z=np.delete(step.minorant.z, cuts))
        mixing = np.split(step.minorant.z[cuts], sizes[:-1])
        for k, (bundle, part) in enumerate(zip(self._bundles, mixing, strict=True)):
            self._shares[k] = bundle.by_branch(part)
            bundle.prune(part / (part.sum() or 1.0))
        return replace(step, minorant=own), np.array([part.sum() for part in mixing])

    def _relaxation(self, x: np.ndarray, factor: float) -> tuple[ConeProgram, Box, Model]:
        v = x[: len(self._box)].copy()
        v[self._s] = 0.0
        reach = factor * (self._unit + np.abs(v))
        reach[self._s] = 0.0
        return self._with_cuts(x, reach), Box(v - reach, v + reach), Model(v, 0 * v, 0 * v)

    def _prove(self, x: np.ndarray, deadline: float) -> None:
        """Take the bound from the tangents alone, unless it is the range that holds it up."""
        program, box, model = self._relaxation(x, _RANGE)
        try:
            minorant = minimise(program, box, self._unit, model, deadline).minorant
        except (InfeasibleError, SolverError):
            return
        assert minorant is not None
        needs_range = np.abs(minorant.slope) @ box.width > 2 * self._tol
        bound = plane_bound(Plane.flat(minorant.at, 0.0), minorant, box)
        if bound > self._bound and not needs_range:
            self._bound, self._witnesses = bound, [bundle.points() for bundle in self._bundles]

    def _is_beaten_far_off(self, centre: _Centre, multipliers: np.ndarray, deadline: float) -> bool:
        """Whether a point beyond the range is found under the bound.

        Columns that are all but dependent leave a way along which a risk has neither slope nor
        curvature to speak of, and yet falls in the end.
        """
        for k, far in self._far_points(centre) if self._bound > -math.inf else ():
            x = centre.x[: len(self._box)].copy()
            x[self._u[k]], x[self._t.start + k], x[self._s] = far.w, far.value + far.value_error, 0
            held = np.arange(len(x)) >= self._t.start
            held[self._u[k]] = True
            box, model = self._box.holding(held, x), Model(x, 0 * x, 0 * x)
            with suppress(InfeasibleError, SolverError):
                there = self._visit(minimise(self._program, box, self._unit, model, deadline))
                if self._is_feasible(there, multipliers) and there.merit(multipliers) < self._bound:
                    return True
        return False

    def _far_points(self, centre: _Centre) -> Iterator[tuple[int, Point]]:
        """Down each risk's flat directions, where it is lower than at the centre."""
        for k, point in enumerate(centre.points if len(self._box) <= MAX_MODELLED_COLUMNS else ()):
            unit = self._unit[self._u[k]]
            values, vectors = np.linalg.eigh(unit[:, None] * self._metric(k, point) * unit)
            flat = vectors[:, values < _FLAT * values.max()]
            way = -flat @ (flat.T @ (unit * point.gradient))
            for length in _RANGE ** np.arange(3, 10, 2) if way.any() else ():
                far = self._risks[k].at(point.w + length * unit * way / np.abs(way).max())
                if far.value + far.value_error < point.value - self._tol:
                    yield k, far

    def _check_feasible(self, centre: _Centre, deadline: float) -> None:
        """Raise if multipliers show that the tangents leave nothing, near or far."""
        if not self._limited.any():
            return
        x = centre.x.copy()
        x[self._t] += centre.violations  # the range must hold the risks' true sizes
        for factor in (_RANGE, _RANGE**3):
            program, box, model = self._relaxation(x, factor)
            try:
                minimise(program.without_objective, box, self._unit, model, deadline)
                return
            except InfeasibleError:
                continue
            except SolverError:
                return
        raise InfeasibleError(
            "The constraints on the pair risks contradict each other or the other constraints: no "
            "point meets them all. Raise a risk's cap, or widen the bounds on its argument."
        )
