"""Constraints and penalty in Clarabel's form, compiled once and reused by every step."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.pairs.summation import rounding

_USABLE = ("Solved", "AlmostSolved")
_TOLERANCES = ("tol_gap_abs", "tol_gap_rel", "tol_feas")
# Accuracy first, then reliability. The bound is built from whatever multipliers come back.
_ATTEMPTS: tuple[dict[str, Any], ...] = (
    {"verbose": False, "direct_solve_method": "qdldl", "static_regularization_constant": 1e-10}
    | dict.fromkeys(_TOLERANCES, 1e-12),
    {"verbose": False, "max_step_fraction": 0.8} | dict.fromkeys(_TOLERANCES, 1e-10),
)
_DENSE_ROWS = 16
_TRUST = 1e3  # the longest step, in a weight's own units and as a multiple of C
_AUXILIARY_RANGE = 100.0  # an auxiliary variable is taken to stay within this times its value


@dataclass(frozen=True, eq=False)
class Minorant:
    """``slope @ u + level <= penalty(u)`` at every feasible u.

    That follows from weak duality for any multipliers in the dual cone, however poorly the inner
    problem was solved. Only auxiliary variables, whose range is unknown, make it lean on the
    solver's residuals.
    """

    slope: np.ndarray
    level: float
    solver_accurate: bool
    x: np.ndarray
    z: np.ndarray


@dataclass(frozen=True, eq=False)
class ConeProgram:
    """``x'Px / 2 + c'x + offset`` subject to ``b - Ax`` in the cones; x starts with the weights."""

    n_models: int
    P: sparse.csc_array
    c: np.ndarray
    offset: float
    A: sparse.csc_array
    b: np.ndarray
    dims: Any  # CVXPY's sizes of the cones

    @classmethod
    def empty(cls, n: int) -> ConeProgram:
        square, flat = sparse.csc_array((n, n)), sparse.csc_array((0, n))
        return cls(n, square, np.zeros(n), 0.0, flat, np.zeros(0), None)

    def minimise(
        self,
        upper: np.ndarray,
        w: np.ndarray,
        gradient: np.ndarray,
        hessian: np.ndarray,
        cuts: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> tuple[np.ndarray, Minorant, np.ndarray]:
        """Minimise ``g'd + d'Hd / 2 + max(slopes @ d + levels) + penalty`` over feasible ``w + d``.

        ``hessian`` is a diagonal, or a matrix among the weights with ``upper > 0``. Returns the
        weights, the minorant and the cuts' multipliers.
        """
        import clarabel

        free = np.flatnonzero(upper > 0)
        kept = np.concatenate([free, np.arange(self.n_models, len(self.c))])
        n_free, n_kept, n_rows = len(free), len(kept), len(self.b)
        slopes, levels = (np.zeros((0, len(w))), np.zeros(0)) if cuts is None else cuts
        # The variables: the step, which keeps the objective small and its digits useful; the sum
        # of the weights' steps; and, with cuts, the height of their maximum.
        origin = np.zeros(len(self.c))
        origin[free] = w[free]
        linear = np.concatenate([(self.P @ origin + self.c)[kept], [0.0], np.ones(len(levels[:1]))])
        linear[:n_free] += gradient[free]

        # Each weight moves in units that suit its column, which Clarabel's own scaling cannot
        # reach past 1e4. Box multipliers play no part in the bound, so a huge box may be trimmed.
        bend = hessian[free] if hessian.ndim == 1 else hessian.diagonal()
        steep = np.abs(np.vstack([gradient, slopes])).max(axis=0)[free]
        scales = np.maximum(1.0, np.maximum(np.sqrt(np.abs(bend)), steep) / 10)
        units = np.concatenate([1 / scales, np.ones(len(linear) - n_free)])
        limits = np.concatenate([w[free] * scales, (upper[free] - w[free]) * scales])
        trimmed = np.minimum(limits, _TRUST * max(1.0, upper.max()))

        model = np.triu(hessian) if hessian.ndim == 2 else _diagonal(bend)
        squares = [(model, 0, 0)] + (
            [(sparse.triu(self.P[kept][:, kept]), 0, 0)] if self.P.nnz else []
        )
        rest, common = self._split
        first_cut = n_rows + 2 * n_free
        last = first_cut + len(levels)
        side = np.concatenate([self.b - self.A @ origin, trimmed, -levels, [0.0]])
        rows = [
            (rest if n_kept == len(self.c) else rest[:, kept], 0, 0),
            (common[:, None], 0, n_kept),
            (_diagonal(-scales), n_rows, 0),
            (_diagonal(scales), n_rows + n_free, 0),
            (slopes[:, free], first_cut, 0),
            (-np.ones((len(levels), 1)), first_cut, n_kept + 1),
            (
                np.r_[np.full(n_free, float(common.any())), np.zeros(n_kept - n_free), -1][None],
                last,
                0,
            ),
        ]
        square, matrix = _assemble(squares, units, units), _assemble(rows, np.ones(last + 1), units)
        cones = [*self._cones(), clarabel.NonnegativeConeT(last - n_rows), clarabel.ZeroConeT(1)]
        for options in _ATTEMPTS:
            settings = clarabel.DefaultSettings()
            for name, value in options.items():
                setattr(settings, name, value)
            solver = clarabel.DefaultSolver(square, linear * units, matrix, side, cones, settings)
            result = solver.solve()
            if str(result.status) in _USABLE:
                break
            side[n_rows:first_cut] = limits  # only the whole box can show that nothing is feasible
        _check_status(str(result.status))
        x, z = origin, np.array(result.z)
        x[kept] += (result.x * units)[:n_kept]
        weights = np.clip(x[: self.n_models], 0.0, upper) + 0.0
        return weights, self._minorant(x, z[:n_rows], upper), z[first_cut:last]

    @cached_property
    def _split(self) -> tuple[sparse.csc_array, np.ndarray]:
        """A as a sparse rest, plus each row's multiple of ``sum(w)``.

        A bound on every share is a dense matrix, but a diagonal one once the sum is a variable.
        """
        n, common = self.n_models, np.zeros(len(self.b))
        on_weights = sparse.csr_array(self.A[:, :n])
        full = np.flatnonzero(np.diff(on_weights.indptr) == n)
        if len(full) < _DENSE_ROWS:
            return self.A, common
        block = on_weights[full].toarray()
        common[full] = np.sort(block, axis=1)[:, n // 2]
        shared = sparse.csc_array(common[:, None]) @ sparse.csc_array(
            np.arange(len(self.c))[None] < n, dtype=float
        )
        return sparse.csc_array(self.A - shared), common

    @cached_property
    def _sizes(self) -> tuple[sparse.csc_array, sparse.csc_array]:
        return abs(self.P), abs(self.A)

    def _cones(self) -> list[Any]:
        if self.dims is None:
            return []
        from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

        return dims_to_solver_cones(self.dims)

    def _minorant(self, x: np.ndarray, z: np.ndarray, upper: np.ndarray) -> Minorant:
        """The Lagrangian, with the penalty's square replaced by its tangent at ``x``."""
        n, bend = self.n_models, self.P @ x
        slope = bend + self.c + z @ self.A
        level = self.offset - x @ bend / 2 - self.b @ z
        reach = np.concatenate([upper, _AUXILIARY_RANGE * (1 + np.abs(x[n:]))])
        sizes = self._sizes[0] @ np.abs(x) + np.abs(self.c) + np.abs(z) @ self._sizes[1]
        size = sizes @ np.maximum(reach, np.abs(x)) + abs(self.offset) + np.abs(self.b) @ np.abs(z)
        level -= rounding(len(z) + len(x)) * size + np.abs(slope[n:]) @ reach[n:]
        return Minorant(slope[:n], float(level), len(x) > n, x, z)


def _check_status(status: str) -> None:
    if "PrimalInfeasible" in status:
        raise InfeasibleError(
            "The constraints contradict each other, or the bounds 0 <= w <= C: "
            "no weights satisfy them all."
        )
    if status not in _USABLE:
        raise SolverError(f"Clarabel ended an inner step with the status {status}.")


def _diagonal(values: np.ndarray) -> sparse.coo_array:
    places = np.arange(len(values))
    return sparse.coo_array((values, (places, places)), shape=(len(values), len(values)))


def _assemble(
    parts: list[tuple[Any, int, int]], by_row: np.ndarray, by_column: np.ndarray
) -> sparse.csc_matrix:
    """The sum of matrices, each placed at a row and a column, with rows and columns scaled."""
    placed = [(sparse.coo_array(part), top, left) for part, top, left in parts]
    rows = np.concatenate([part.row + top for part, top, _ in placed])
    columns = np.concatenate([part.col + left for part, _, left in placed])
    values = (
        np.concatenate([part.data for part, _, _ in placed]) * by_row[rows] * by_column[columns]
    )
    return sparse.csc_matrix((values, (rows, columns)), shape=(len(by_row), len(by_column)))
