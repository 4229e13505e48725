"""A region stated in CVXPY: any convex constraints and penalty."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from elam_cvx.data.block import Columns
from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.compiled_terms import CompiledTerms, copy_statement
from elam_cvx.feasible.cone_program import ConeProgram, Minorant
from elam_cvx.feasible.cone_step import Model, Step, minimise
from elam_cvx.feasible.directions import allows_so_few
from elam_cvx.feasible.propagation import propagate
from elam_cvx.feasible.region import FEASIBLE, Region, Statement
from elam_cvx.feasible.terms import Terms

_FRACTIONS = 4.0 ** np.arange(-31, 1)  # of the way to the interior
_SLIGHT = 1e-3  # of an excess
_NOISE = 1e-9  # of a unit: what an interior-point solver leaves where it means 0
_ZOOMS, _ZOOM = 4, 1e-6
_RECOMPILED = 100.0  # powers are scaled by the units, and so anew if one shrinks this many times
_BEYOND_LIMITS = 1e3  # an open end is searched to this multiple of what a constraint speaks of


class ModelledRegion(Region):
    """This region takes any convex constraints and penalty in CVXPY.

    The terms are stated once, so only a ``cp.Parameter`` can change them later.
    """

    plain = separable = False
    accuracy = 1e-11

    def __init__(
        self,
        bounds: Box,
        columns: Columns,
        terms: Terms,
        needs_blend: bool = True,
        stated: Statement | None = None,
    ) -> None:
        super().__init__(bounds, columns)
        self._arguments = (bounds, columns, terms, needs_blend)
        self._stated = copy_statement(stated or terms.state())
        self._terms = CompiledTerms(self.statement(), self.unit)
        self._program = self._terms.program
        if columns.constant.any():  # the scores say nothing of such a weight's size; the terms may
            natural = self.program.natural_unit(self.unit * ~columns.constant)
            if (small := columns.constant & (natural < self.unit / 10)).any():
                self.unit = np.where(small, natural, self.unit)
                self._terms = CompiledTerms(self.statement(), self.unit)
                self._program = self._terms.program
            self._harmless = np.where(columns.constant, natural, self._harmless)
        # A tiny column has a huge unit, which would hide its weight's part in a constraint.
        radius = propagate(self.constraint_program, bounds).radius[: len(bounds)]
        compiled_in = self.unit
        self.unit = self.program.tempered(
            np.where(radius > 0, np.minimum(self.unit, radius), self.unit)
        )
        if (self.unit < compiled_in / _RECOMPILED).any():
            self._terms = CompiledTerms(self.statement(), self.unit)
            self._program = self._terms.program
        if not bounds.is_finite:
            self.box = self._searched(_BEYOND_LIMITS * self.program.largest_limit())
        self.constrained, self.penalised = bool(terms.constraints), bool(terms.penalties)
        if self._terms.opaque:  # the excess is then measured by a conic solve
            self.resolution = self.excess_error = 1e-8
        unit = self._unit_of_blends() if self.constrained else self.unit
        if unit is None and needs_blend:
            raise InfeasibleError(
                "The constraints contradict each other: only w = 0, which is no blend, meets them."
            )
        self.unit = self.unit if unit is None else unit
        self.project(np.zeros(len(bounds)))  # the penalty's domain, too, must leave something

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), self._arguments

    def __copy__(self) -> ModelledRegion:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    @property
    def constraint_program(self) -> ConeProgram:
        return self._terms.constraint_program

    def statement(self) -> Statement:
        return copy_statement(self._stated)

    def current(self) -> Region:
        return self if self._terms.is_current() else type(self)(*self._arguments, self._stated)

    def check(self, max_models: int) -> None:
        linear = self.constrained and self.constraint_program.is_linear
        if linear and not allows_so_few(self, max_models):
            raise InfeasibleError(
                f"The constraints contradict max_models={max_models}: "
                "no blend of so few models meets them."
            )

    def has_blend(self) -> bool:
        return not self.constrained or self._unit_of_blends() is not None

    def _unit_of_blends(self) -> np.ndarray | None:
        """Return ``unit``, or less if the constraints allow only tiny weights, or None if only 0.

        Contradictory shares leave only noise at every magnification; a cap of 1e-9 does not.
        """
        unit, zero = self.unit, np.zeros(len(self.box))
        # Weights of either sign are pushed one way and then the other, by no special ratios.
        signs = 1.0 * (self.box.upper > 0) - (self.box.lower < 0)
        either = np.random.default_rng(0).uniform(0.5, 1, len(unit)) * (signs == 0)
        ways = [signs + either, signs - either] if self.box.is_signed else [signs + either]
        for _ in range(_ZOOMS):
            largest_move = 0.0
            for way in ways:
                model = Model(self.box.origin, -way / unit, zero)
                largest = self._minimise(self.constraint_program, unit, model).w
                if (largest_move := max(largest_move, float(np.abs(largest / unit).max()))) > 1e-2:
                    return unit
            unit = unit * max(largest_move, _ZOOM)
        return None

    def _minimise(
        self, program: ConeProgram, unit: np.ndarray, model: Model, deadline: float = math.inf
    ) -> Step:
        """Search the finite box. It is called infeasible only if the true bounds are."""
        return minimise(program, self.box, unit, model, deadline, self.covered)

    def _broken_term(self, w: np.ndarray) -> str:
        if not self._terms.is_defined(w):
            return (
                "The weights are outside the domain of an atom in the constraints or the penalty."
            )
        return self._terms.worst(w, self.weight_scale(w), self.bounds)

    def stated_bounds(self) -> Box:
        program, stated = self.constraint_program, super().stated_bounds()
        rows = slice(program.n_equalities, program.n_linear)
        A = sparse.csr_array(program.A)[rows]
        A.eliminate_zeros()
        single = np.flatnonzero(np.diff(A.indptr) == 1)
        single = single[A.indices[A.indptr[single]] < len(self.box)]
        j, factor = A.indices[A.indptr[single]], A.data[A.indptr[single]]
        limit = program.b[rows][single] / factor
        np.fmax.at(stated.lower, j[factor < 0], limit[factor < 0])
        np.fmin.at(stated.upper, j[factor > 0], limit[factor > 0])
        for constraint in self._stated.constraints:  # CVXPY compiles these with a variable more
            size, *rest = constraint.args
            is_size = type(size).__name__ in ("abs", "norm_inf") and size.args[0] is self._stated.w
            if is_size and type(constraint).__name__ == "Inequality" and rest[0].is_constant():
                np.fmax(stated.lower, -rest[0].value, out=stated.lower)
                np.fmin(stated.upper, rest[0].value, out=stated.upper)
        return stated

    def penalty(self, w: np.ndarray) -> float:
        return self._terms.penalty(w)

    def excess(self, w: np.ndarray) -> float:
        weight_scale = self.weight_scale(w)
        if not self._terms.is_defined(w):
            try:
                inside = self._toward_interior(self.box.clip(w), self._terms.is_defined)
            except (InfeasibleError, SolverError):
                return math.inf
            moved = np.abs(inside - w) / weight_scale if w.any() else [math.inf]
            return max(float(np.max(moved)), self.excess(inside))
        excess, probed = super().excess(w), self._terms.excess(w, weight_scale, self.bounds)
        # On the edge of a domain every probe may leave it, and then shows no slope.
        if probed < math.inf or not self._terms.has_domain:
            excess = max(excess, probed)
            if not self._terms.opaque:
                return excess
        try:
            return max(excess, self._nudge(w, self.constraint_program, self.bounds)[1])
        except SolverError:
            return math.inf

    def _nudge(self, w: np.ndarray, program: ConeProgram, box: Box) -> tuple[np.ndarray, float]:
        """Return the program's nearest point to ``w``, and its distance in weight scales.

        A sum of squares would find so short a move only to the root of the solver's tolerance.
        """
        weight_scale = self.weight_scale(w) if w.any() else 1e-3 * self.unit
        inside, zero, scaled = box.clip(w), np.zeros(len(w)), sparse.diags_array(1 / weight_scale)
        cuts = (sparse.vstack([scaled, -scaled], format="csc"), np.zeros(2 * len(w)))
        model = Model(inside, zero, zero, cuts)
        nearest = minimise(program, box, weight_scale, model, true_box=self.bounds).w
        return nearest, float((np.abs(nearest - inside) / weight_scale).max())

    def duals(self, minorant: Minorant | None) -> tuple[np.ndarray, ...]:
        return () if minorant is None else self._terms.duals(minorant)

    def step(
        self, model: Model, columns: np.ndarray | None = None, deadline: float = math.inf
    ) -> Step:
        step = self._minimise(self.program, self.unit, model, deadline)
        return replace(step, w=self._restore(step.w))

    def nearest(self, w: np.ndarray) -> np.ndarray:
        return self._closest(self.constraint_program, w, np.ones(len(w)))

    def project(self, w: np.ndarray) -> np.ndarray:
        inside = self.box.clip(w)
        if self._is_sound(inside):
            return inside
        if self.excess(inside) > _SLIGHT:
            # By the columns' sizes: a weight of 1 on a column in millions is no small change.
            metric = np.minimum(self._harmless, self.unit) ** -2.0
            inside = self._closest(self.program.without_objective, w, metric)
        return self._restore(inside)

    def _closest(self, program: ConeProgram, w: np.ndarray, metric: np.ndarray) -> np.ndarray:
        inside = self.box.clip(w)
        metric = metric / max(1.0, (metric * np.abs(inside - w) * self.unit).max())
        return self._minimise(program, self.unit, Model(inside, metric * (inside - w), metric)).w

    def _is_sound(self, w: np.ndarray, tolerance: float | None = None) -> bool:
        return (
            self._terms.is_defined(w)
            and math.isfinite(self.penalty(w))
            and self.excess(w) <= (tolerance or self.resolution)
        )

    def _restore(self, w: np.ndarray) -> np.ndarray:
        """Return Clarabel's weights, moved if need be until the evaluated constraints hold."""
        if self._is_sound(w):
            return w
        denoised = self.box.clip(np.where(np.abs(w) < _NOISE * self.unit, 0.0, w))
        if self._is_sound(denoised):
            return denoised
        with suppress(SolverError):
            if self._terms.is_defined(w):
                w = self._nudge(w, self.program.without_objective, self.box)[0]
        try:
            return w if self._is_sound(w) else self._toward_interior(w, self._is_sound)
        except SolverError:
            if self._is_sound(w, FEASIBLE / 10):
                return w
            raise

    def _toward_interior(self, w: np.ndarray, accept: Callable[[np.ndarray], bool]) -> np.ndarray:
        """Return the first acceptable point on the way from ``w`` to an interior point.

        With no objective, Clarabel stops well inside.
        """
        zero = np.zeros(len(w))
        box = self.box.near(w, np.maximum(self.unit, np.abs(w)))
        try:
            interior = minimise(
                self.program.without_objective, box, self.unit, Model(w, zero, zero)
            )
        except InfeasibleError:
            interior = None

        def along(fraction: float) -> np.ndarray:
            assert interior is not None
            return self.box.clip(w + fraction * (interior.w - w))

        if interior is None or not accept(along(1.0)):
            raise SolverError(
                "Clarabel found no weights that meet the constraints, within the domains of their "
                "atoms and the penalty's. Loosen those that only just hold, or rescale them."
            )
        first = bisect_left(_FRACTIONS[:-1], True, key=lambda fraction: accept(along(fraction)))
        return along(_FRACTIONS[first])
