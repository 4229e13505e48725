"""This module compiles CVXPY objects to a `ConeProgram`, and hands its solution back."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from elam_cvx.errors import InfeasibleError
from elam_cvx.feasible.cone_program import ConeProgram, Minorant
from elam_cvx.feasible.propagation import idle_variables


@dataclass(frozen=True, eq=False)
class Compiled:
    """A compiled problem holds a cone program, and CVXPY's means to unpack its solution.

    ``order`` has CVXPY's position of each of the program's variables.
    """

    program: ConeProgram
    problem: cp.Problem
    order: np.ndarray
    chain: Any
    inverse: Any
    starts: dict[int, int]  # each variable's first position, by its id

    @classmethod
    def of(
        cls, first: Sequence[cp.Variable], penalty: cp.Expression, constraints: list[cp.Constraint]
    ) -> Compiled:
        """Compile with the variables ``first``, which have no attributes, ahead of the others."""
        n = sum(variable.size for variable in first)
        # The zero terms keep them in the problem, and CVXPY wants at least one constraint.
        flat = [v if v.ndim == 1 else cp.vec(v, order="F") for v in first]
        nothing = reduce(operator.add, (np.zeros(v.size) @ v for v in flat))
        problem = cp.Problem(cp.Minimize(penalty + nothing), [*constraints, nothing <= 1])
        try:
            data, chain, inverse = problem.get_problem_data(
                cp.CLARABEL, solver_opts={}, ignore_dpp=True
            )
        except (cp.SolverError, cp.error.DCPError) as error:
            raise ValueError(
                f"CVXPY cannot compile the constraints and penalty: {error}"
            ) from error
        size, dims = len(data["c"]), data["dims"]
        starts = data[cp.settings.PARAM_PROB].var_id_to_col
        leading = np.concatenate([starts[v.id] + np.arange(v.size) for v in first])
        order = np.concatenate([leading, np.setdiff1d(np.arange(size), leading)])
        square = sparse.csc_array(data.get("P", (size, size)))[order][:, order]
        A, b = sparse.csc_array(data["A"])[:, order], np.array(data["b"])
        inequality = (np.arange(len(b)) >= dims.zero) & (
            np.arange(len(b)) < dims.zero + dims.nonneg
        )
        if (always := inequality & (b == np.inf)).any():
            A, b[always] = sparse.csc_array(sparse.diags_array(1.0 * ~always) @ A), 1.0
        if np.isinf(b[: dims.zero + dims.nonneg]).any():
            raise InfeasibleError("The constraints contradict the bounds: one asks for infinity.")
        offset = float(inverse[-1][cp.settings.OFFSET])
        if not all(np.isfinite(part).all() for part in (square.data, data["c"], offset, A.data, b)):
            raise ValueError("The constraints or the penalty hold NaN or infinity.")
        square.eliminate_zeros()
        program = ConeProgram(n, square, data["c"][order], offset, A, b, dims)
        program = replace(program, idle=idle_variables(program))
        return cls(program, problem, order, chain, inverse, starts)

    def name_of(self, columns: np.ndarray, variables: Sequence[cp.Variable]) -> str:
        """Name the first of ``variables`` that has one of the program's ``columns``."""
        named = [v for v in variables if v.id in self.starts]
        for place in self.order[columns]:
            for variable in named:
                if 0 <= place - self.starts[variable.id] < variable.size:
                    return str(variable.name())
        return "a risk, or a variable that CVXPY adds" if len(columns) else ""

    def unpack(self, minorant: Minorant) -> None:
        """Give the variables their values, and the constraints their duals."""
        x = np.empty(len(self.order))
        x[self.order] = minorant.x
        result = SimpleNamespace(
            status="Solved", x=x, z=minorant.z, obj_val=0.0, solve_time=0.0, iterations=0
        )
        with np.errstate(all="ignore"):
            self.problem.unpack_results(result, self.chain, self.inverse)
