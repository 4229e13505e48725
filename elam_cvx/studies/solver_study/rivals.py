"""Solvers from other libraries, ready to be compared with."""

from __future__ import annotations

import sys

import numpy as np
from scipy.optimize import Bounds, minimize

from elam_cvx.solution import Task

# Of tol: SciPy stops once a step gains less. A slow run may have this many such steps left.
_LEAST_GAIN = 1e-4


class LBFGSB:
    """This solver runs SciPy's L-BFGS-B on the objective over all pairs.

    It takes bounds and a penalty, but no constraints or ``max_models``, and may stall at a kink.
    Its ``solver_options`` are SciPy's, such as ``maxcor``. A solver study also knows it by the name
    ``"l-bfgs-b"``.

    Examples
    --------
    >>> from elam_cvx.studies.solver_study import LBFGSB, make_instance
    >>> problem = make_instance(n_rows=100, n_models=3).problem()
    >>> print(problem.solve(LBFGSB(), tol=1e-6, solver_options={"maxcor": 20}).status)
    optimal
    """

    name = "l-bfgs-b"

    def solve(self, task: Task) -> np.ndarray:
        """Return the weights at which L-BFGS-B ends on this task."""
        if task.constrained:
            refused = "constraints" if task.max_models is None else "max_models"
            raise ValueError(f"solver={self.name!r} takes bounds, but no {refused}.")

        def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
            return task.value(w) + task.penalty(w), task.gradient(w) + task.penalty_gradient(w)

        def record(w: np.ndarray) -> None:
            if task.record(w):
                raise StopIteration

        at_start = objective(task.start)  # so that its trace begins after one pass, as ours do
        if task.record(task.start):
            return task.start
        options = {"ftol": _LEAST_GAIN * task.tol, "gtol": task.tol}
        options |= dict.fromkeys(("maxiter", "maxfun"), sys.maxsize)  # the task has the budget
        return minimize(
            lambda w: at_start if np.array_equal(w, task.start) else objective(w),
            task.start,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(task.lower, task.upper),
            callback=record,
            options=options | dict(task.options),
        ).x


def resolve_rival(solver: object) -> object:
    """Return the rival that ``solver`` names, or else ``solver`` itself."""
    is_named = isinstance(solver, str) and solver.lower().replace("_", "-") == LBFGSB.name
    return LBFGSB() if is_named else solver
