"""A region stated in CVXPY: any convex constraints and penalty."""

from __future__ import annotations

import math
import threading
from dataclasses import replace
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
from scipy import sparse

from elam_cvx.backends.cone_program import ConeProgram, Minorant
from elam_cvx.backends.region import Region, Step
from elam_cvx.backends.terms import Terms
from elam_cvx.errors import InfeasibleError


class ModelledRegion(Region):
    plain = False
    accuracy = 1e-11

    def __init__(self, upper: np.ndarray, terms: Terms) -> None:
        super().__init__(upper)
        n = len(upper)
        self._terms, self._lock = terms, threading.Lock()  # CVXPY evaluates through w.value
        self._w = w = cp.Variable(n, name="w")
        self._constraints, self._penalty = terms.build(w)
        self._own_variables = any(v is not w for c in self._constraints for v in c.variables())
        # The zero term keeps w in the problem, and CVXPY wants at least one constraint.
        objective = cp.Minimize(self._penalty + np.zeros(n) @ w)
        self._problem = cp.Problem(objective, [*self._constraints, np.zeros(n) @ w <= 1])
        self._parameters = [(p, np.array(p.value)) for p in self._problem.parameters()]
        if any(p.value is None for p, _ in self._parameters):
            raise ValueError("A cp.Parameter in constraints or penalty has no value.")
        data, self._chain, self._inverse = self._problem.get_problem_data(
            cp.CLARABEL, solver_opts={}, ignore_dpp=True
        )
        size = len(data["c"])
        first = data[cp.settings.PARAM_PROB].var_id_to_col[w.id]
        self._order = order = np.r_[first : first + n, :first, first + n : size]
        square = sparse.csc_array(data.get("P", (size, size)))
        self._program = ConeProgram(
            n,
            square[order][:, order],
            data["c"][order],
            float(self._inverse[-1][cp.settings.OFFSET]),
            sparse.csc_array(data["A"])[:, order],
            data["b"],
            data["dims"],
        )
        self._bare = self._program if not terms.penalties else None

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, Terms]]:
        return type(self), (self.upper, self._terms)

    def __copy__(self) -> ModelledRegion:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    @property
    def program(self) -> ConeProgram:
        return self._program

    @property
    def constraint_program(self) -> ConeProgram:
        if self._bare is None:
            program = self._program
            if len(program.c) == program.n_models:  # the penalty brought no cones of its own
                self._bare = replace(program, P=0 * program.P, c=0 * program.c)
            else:
                self._bare = ModelledRegion(self.upper, replace(self._terms, penalties=())).program
        return self._bare

    def current(self) -> Region:
        if all(np.array_equal(p.value, value) for p, value in self._parameters):
            return self
        region = ModelledRegion(self.upper, self._terms)
        region.check(None)
        return region

    def check(self, max_models: int | None) -> None:
        """Raise unless some blend is feasible. Shares that contradict each other leave w = 0."""
        n = len(self.upper)
        self.step(np.zeros(n), np.zeros(n), np.ones(n))
        if not self._constraints:
            return
        largest = self.constraint_program.minimise(
            self.upper, np.zeros(n), -np.ones(n), np.zeros(n)
        )[0]
        least = 1e-8 * min(1.0, self.upper.max())
        if largest.sum() < least:
            raise InfeasibleError(
                "The constraints contradict each other: only w = 0, which is no blend, meets them."
            )
        if max_models is not None and max_models < n and self.linear:
            w, used = cp.Variable(n), cp.Variable(n, boolean=True)
            limits = [w >= 0, w <= cp.multiply(self.upper, used), cp.sum(used) <= max_models]
            problem = cp.Problem(cp.Maximize(cp.sum(w)), limits + self._terms.build(w)[0])
            problem.solve(cp.HIGHS, time_limit=5.0, mip_rel_gap=1e9)
            if problem.status == cp.INFEASIBLE or (
                problem.status == cp.OPTIMAL and problem.value < least
            ):
                raise InfeasibleError(
                    f"The constraints contradict max_models={max_models}: "
                    "no blend of so few models meets them."
                )

    @property
    def linear(self) -> bool:
        return cp.Problem(cp.Minimize(0), self._constraints).is_qp()

    def penalty(self, w: np.ndarray) -> float:
        with self._lock, np.errstate(all="ignore"):
            self._w.save_value(w)
            value = float(self._penalty.value)
        return math.inf if math.isnan(value) else value

    def violation(self, w: np.ndarray) -> float:
        with self._lock, np.errstate(all="ignore"):
            if self._own_variables:
                distance = cp.Minimize(cp.norm_inf(self._w - w))
                return float(cp.Problem(distance, self._constraints).solve(cp.CLARABEL))
            self._w.save_value(w)
            worst = np.max([0.0, *(np.max(c.violation()) for c in self._constraints)])
        return math.inf if math.isnan(worst) else float(worst)

    def duals(self, minorant: Minorant | None) -> tuple[np.ndarray, ...]:
        if minorant is None:
            return ()
        x = np.empty(len(self._order))
        x[self._order] = minorant.x
        result = SimpleNamespace(
            status="Solved", x=x, z=minorant.z, obj_val=0.0, solve_time=0.0, iterations=0
        )
        with self._lock, np.errstate(all="ignore"):
            self._problem.unpack_results(result, self._chain, self._inverse)
            return tuple(dual_value(constraint) for constraint in self._constraints)

    def step(
        self,
        w: np.ndarray,
        gradient: np.ndarray,
        hessian: np.ndarray,
        columns: np.ndarray | None = None,
    ) -> Step:
        target, minorant, _ = self._program.minimise(self.upper, w, gradient, hessian)
        return Step(target, minorant)

    def nearest(self, w: np.ndarray) -> np.ndarray:
        n, inside = len(w), np.clip(w, 0.0, self.upper)
        unit = 1 / max(1.0, np.abs(inside - w).max())  # keeps the numbers small for a far-off w
        return self.constraint_program.minimise(
            self.upper, inside, unit * (inside - w), np.full(n, unit)
        )[0]

    def project(self, w: np.ndarray) -> np.ndarray:
        inside = super().nearest(w)
        if self.violation(inside) > 1e-9:
            inside = self.nearest(w)
        if not math.isfinite(self.penalty(inside)):  # on the edge of the penalty's domain
            inside = self.step(inside, np.zeros(len(w)), np.ones(len(w))).w
        return inside


def dual_value(constraint: cp.Constraint) -> np.ndarray:
    value = constraint.dual_value
    if isinstance(value, list):  # a cone's constraint has one for each argument
        return np.concatenate([np.ravel(part) for part in value])
    return np.array(np.nan if value is None else value, dtype=float)
