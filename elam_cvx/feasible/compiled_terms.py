"""The user's constraints and penalty, compiled once for the solvers and evaluated for the judge."""

from __future__ import annotations

import copy
import math
import threading
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from elam_cvx import expressions
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.compilation import Compiled
from elam_cvx.feasible.cone_program import ConeProgram, Minorant
from elam_cvx.feasible.region import FEASIBLE, Statement, relative
from elam_cvx.summation import rounding

_INEQUALITIES = (cp.constraints.Inequality, cp.constraints.NonPos)
_EQUALITIES = (cp.constraints.Equality, cp.constraints.Zero)
_PROBE_LENGTHS = np.array([[1.0], [0.8], [0.6]])  # unlike, so that one pole cannot inflate all
_WELL_SCALED = 6  # doublings either side of 1


def copy_statement(statement: Statement) -> Statement:
    """Return a copy of the statement on a new ``w``, with arrays of its own.

    The user's variables and parameters are shared.
    """
    parts = [statement.penalty, *statement.constraints]
    leaves = [leaf for part in parts for leaf in (*part.parameters(), *part.variables())]
    return copy.deepcopy(statement, {id(leaf): leaf for leaf in leaves if leaf is not statement.w})


def in_units(statement: Statement, unit: np.ndarray) -> Statement:
    """Return the statement on a new variable, which stands for ``w / unit``."""
    v = cp.Variable(len(unit))
    w = cp.multiply(unit, v)

    def substituted(part: Any) -> Any:
        return expressions.rewrite(part, lambda node: w if node is statement.w else node)

    penalty, *constraints = map(substituted, [statement.penalty, *statement.constraints])
    if any(u is statement.w for part in (penalty, *constraints) for u in part.variables()):
        # A nested problem, as ``partial_optimize`` makes, cannot be rewritten.
        penalty += cp.transforms.indicator([statement.w == w])
    return Statement(v, constraints, penalty)


def with_unit_rows(constraint: cp.Constraint, v: cp.Variable) -> tuple[cp.Constraint, np.ndarray]:
    """Return a linear constraint on ``v`` with its rows scaled to about 1, and their factors.

    Any other constraint is returned as it is.
    """
    is_linear = type(constraint) in (cp.constraints.Inequality, cp.constraints.Equality)
    if not (is_linear and constraint.expr.is_affine() and _only(v, constraint)):
        return constraint, np.ones(())
    v.save_value(np.zeros(v.size))
    constant, rows = np.ravel(constraint.expr.value, order="F"), constraint.expr.grad[v]
    rows = sparse.csr_array(rows.T if sparse.issparse(rows) else np.reshape(rows, (v.size, -1)).T)
    size = np.maximum(abs(rows).max(axis=1).toarray().ravel(), np.abs(constant) / 10)
    factors = 1 / np.where(size > 0, size, 1.0)
    constant = np.maximum(constant, -1e300) * np.where(factors > 0, factors, 1e-300)
    scaled = (sparse.diags_array(factors) @ rows) @ v + constant
    return (
        type(constraint)(cp.reshape(scaled, constraint.shape, order="F"), cp.Constant(0.0)),
        factors.reshape(constraint.shape, order="F"),
    )


class CompiledTerms:
    """This class compiles the constraints and the penalty, and evaluates them at given weights.

    ``unit`` has each weight's usual size.

    Attributes
    ----------
    program : ConeProgram
    opaque : bool
        Whether some constraint cannot be judged by evaluating it: a cone, or one with variables of
        its own.
    """

    def __init__(self, statement: Statement, unit: np.ndarray) -> None:
        self._lock = threading.Lock()  # CVXPY evaluates through w.value
        self._w = w = statement.w
        parts = [statement.penalty, *statement.constraints]
        expressions.check_entries(parts, "The constraints and the penalty")
        self._parameters = [(p, np.array(p.value)) for part in parts for p in part.parameters()]
        if any(p.value is None for p, _ in self._parameters):
            raise ValueError("A cp.Parameter in constraints or penalty has no value.")
        self._unit, self._implied = unit, []  # type: ignore[var-annotated]
        self._penalty = expressions.rewrite(statement.penalty, self._prepare_penalty)
        self._constraints = [expressions.rewrite(c, self._prepare) for c in statement.constraints]
        everything = [*self._constraints, *self._implied]
        self._evaluated = [
            c
            for c in everything
            if isinstance(c, (*_INEQUALITIES, *_EQUALITIES, cp.constraints.NonNeg)) and _only(w, c)
        ]
        self.opaque = len(self._evaluated) < len(everything)
        self._penalty_domain = expressions.domain([self._penalty], w)
        self._domains = {id(c): expressions.domain(c.args, w) for c in everything}
        self._domain = [limit for limits in self._domains.values() for limit in limits]
        self.has_domain = bool(self._domain)
        self._compiled = Compiled.of([w], self._penalty, everything)
        self.program = self._compiled.program
        if (self.program.curvature < -1e-6 * np.abs(self.program.P.diagonal())).any():
            raise ValueError("penalty is not convex: a matrix in it has a negative eigenvalue.")
        rng, shape = np.random.default_rng(0), (len(_PROBE_LENGTHS), w.size)
        self._probes = rng.uniform(0.8, 1, shape) * rng.choice([-1, 1], shape) * _PROBE_LENGTHS

    def _prepare_penalty(self, node: Any) -> Any:
        # A quadratic objective goes to the solver as it is, and needs no cone.
        is_quadratic = isinstance(node, cp.Expression) and node.is_quadratic()
        return node if is_quadratic and not node.is_affine() else self._prepare(node)

    def _prepare(self, node: Any) -> Any:
        if isinstance(node, cp.transforms.indicator):  # its value forgives 1e-3
            self._implied += node.args
            return cp.Constant(0.0)
        node = expressions.for_compiling(node)
        # The cone of t >= x^2 holds 1 + t and 1 - t, which lose a tiny t or a huge one's 1.
        degree = expressions.exponent(node)
        if isinstance(node, cp.quad_over_lin) and node.args[1].is_constant():
            degree = 2.0
        if degree is None or not node.args[0].is_affine() or abs(degree) > 8:
            return node
        if not _only(self._w, node):
            return node
        self._w.save_value(self._unit * np.linspace(0.5, 1, self._w.size))
        doublings = math.frexp(np.abs(node.args[0].value).max())[1]
        if abs(doublings) <= _WELL_SCALED:
            return node
        size = 2.0**doublings
        return size**degree * node.copy([node.args[0] / size, *node.args[1:]])

    @cached_property
    def constraint_program(self) -> ConeProgram:
        """Return the cone program of the constraints alone, without the penalty."""
        if self._penalty.is_constant() or len(self.program.c) == self._w.size:
            return self.program.without_objective  # the penalty brought no cones of its own
        with self._lock:
            return Compiled.of(
                [self._w], cp.Constant(0.0), [*self._constraints, *self._implied]
            ).program

    def is_current(self) -> bool:
        return all(np.array_equal(p.value, value) for p, value in self._parameters)

    def penalty(self, w: np.ndarray) -> float:
        with self._lock, np.errstate(all="ignore"):
            self._w.save_value(w)
            defined = expressions.holds(self._penalty_domain)
            value = float(self._penalty.value) if defined else math.inf
        return value if math.isfinite(value) else math.inf

    def is_defined(self, w: np.ndarray) -> bool:
        """Tell whether ``w`` lies in the domain of every atom."""
        with self._lock, np.errstate(all="ignore"):
            self._w.save_value(w)
            return expressions.holds([*self._domain, *self._penalty_domain])

    def worst(self, w: np.ndarray, weight_scale: np.ndarray, box: Box) -> str:
        """Return a sentence that says which constraint these infeasible weights break."""
        for number, constraint in enumerate(self._constraints):
            alone = [c for c in self._evaluated if c is constraint]
            if self.excess(w, weight_scale, box, alone) > FEASIBLE:
                with self._lock:
                    self._w.save_value(w)
                    amount = np.max(constraint.violation())
                return (
                    f"The weights break constraint {number} by {amount:.3g}: {constraint!s:.200}."
                )
        return "The weights break a cone constraint, or one with variables of its own."

    def excess(
        self, w: np.ndarray, weight_scale: np.ndarray, box: Box, among: list[Any] | None = None
    ) -> float:
        """Return the worst violation, in weight scales, of the constraints that can be evaluated.

        Each violation is divided by what a small move can take off it. That cancels any factor on
        the constraint, and at ``FEASIBLE`` it means that such a move does meet it.
        """
        with self._lock, np.errstate(all="ignore"):
            self._w.save_value(w)
            among = self._evaluated if among is None else among
            broken = [(c, sides) for c in among if (sides := _violation(c)) is not None]
            if not broken:
                return 0.0
            moves = FEASIBLE * np.vstack([w, self._probes * weight_scale])
            changes: list[list[np.ndarray]] = [[] for _ in broken]
            for move in (*moves, *-moves):
                self._w.save_value(w + move)
                if not expressions.holds(self._domain):
                    self._w.save_value(box.clip(w + move))
                for found, (constraint, (value, _)) in zip(changes, broken, strict=True):
                    defined = 1.0 if expressions.holds(self._domains[id(constraint)]) else np.nan
                    found.append(defined * np.sign(value) * (_difference(constraint) - value))
            worst = 0.0
            for found, (_, (_, violation)) in zip(changes, broken, strict=True):
                # At a kink every move may add to it; what they add then shows the slope.
                rise = np.maximum(found[1 : len(moves)], found[len(moves) + 1 :]).min(axis=0)
                slope = np.fmax(-np.fmin.reduce(found), np.nan_to_num(rise / 10, posinf=0.0))
                worst = max(worst, relative(violation, slope))
        return FEASIBLE * worst

    def duals(self, minorant: Minorant) -> tuple[np.ndarray, ...]:
        with self._lock:
            self._compiled.unpack(minorant)
            return tuple(dual_value(constraint) for constraint in self._constraints)


def dual_value(constraint: cp.Constraint) -> np.ndarray:
    value = constraint.dual_value
    if isinstance(value, list):  # a cone's constraint has one for each argument
        return np.concatenate([np.ravel(part) for part in value])
    return np.array(np.nan if value is None else value, dtype=float)


def _only(variable: cp.Variable, part: Any) -> bool:
    return [other.id for other in part.variables()] == [variable.id]


def _difference(constraint: cp.Constraint) -> np.ndarray:
    """Return the side that should be the smaller, less the other."""
    sign = -1.0 if isinstance(constraint, cp.constraints.NonNeg) else 1.0
    return sign * np.ravel(constraint.expr.value)


def _violation(constraint: cp.Constraint) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the difference of the sides and its violation beyond rounding, or None if it holds."""
    value = _difference(constraint)
    violation = np.abs(value) if isinstance(constraint, _EQUALITIES) else value
    if (violation <= 0).all():
        return None
    if len(constraint.args) == 2:
        sides = np.minimum(*(np.abs(side.value) for side in constraint.args))
        violation = violation - rounding(1) * np.ravel(sides)
    return None if (violation <= 0).all() else (value, violation)
