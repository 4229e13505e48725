"""Constraints and penalty in conic form, and what any multipliers on them prove."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, islice
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from elam_cvx.feasible.box import Box
from elam_cvx.summation import rounding

_DENSE_ROWS = 16
_OUTSIZED = 1e3  # times the median unit
_MOST_COUPLED = 2_000  # variables of a quadratic form whose eigenvalues are worth their time
_NEARBY = 100.0  # times an auxiliary variable's size


@dataclass(frozen=True, eq=False)
class Minorant:
    """At every feasible ``at + d``, ``penalty >= level + g'd + curvature'd^2 / 2``.

    To that, ``lasso`` times the sum of the weights' sizes is added.

    Here g is some vector in ``slope +- error``. That follows from weak duality for any multipliers
    z in the dual cone, however poorly the inner problem was solved. The residual slopes of the
    auxiliary variables are charged to ``level``, over those variables' ranges. It is ``-inf`` if
    such a slope may fall toward an open end.

    Attributes
    ----------
    sensitivity : ndarray
        Bounds what a move of each weight out of the feasible set can take off the penalty.
    x, z : ndarray
        All the inner problem's variables, and its multipliers.
    nearby_level : float
        The level if the auxiliary variables stayed near ``x``. It proves nothing, but tells a
        solver that only their ranges hold the bound back.
    auxiliary_unit : ndarray
        The size of a telling change in each auxiliary variable.
    """

    level: float
    slope: np.ndarray
    error: np.ndarray
    curvature: np.ndarray | None
    sensitivity: np.ndarray
    x: np.ndarray
    z: np.ndarray
    lasso: float = 0.0
    nearby_level: float = 0.0
    auxiliary_unit: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of_ridge_and_lasso(cls, n: int, ridge: float, lasso: float) -> Minorant:
        zero = np.zeros(n)
        return cls(
            0.0, zero, zero, zero + 2 * ridge if ridge else None, zero, zero, zero[:0], lasso
        )

    def without_multipliers(self) -> Minorant:
        """Return the minorant 0, which holds where there is no penalty."""
        zero = np.zeros_like(self.slope)
        return Minorant(0.0, zero, zero, None, zero, self.x, np.zeros_like(self.z))

    @property
    def range_cost(self) -> float:
        """Return what the far parts of the auxiliary variables' ranges take off the level."""
        return self.nearby_level - self.level

    def nearby(self) -> Minorant:
        """Return the minorant at its `nearby_level`, which must never go into a bound."""
        return replace(self, level=max(self.level, self.nearby_level))

    @property
    def at(self) -> np.ndarray:
        return self.x[: len(self.slope)]


@dataclass(frozen=True, eq=False)
class ConeProgram:
    """A cone program minimises ``x'Px / 2 + c'x + offset`` with ``b - Ax`` in its cones.

    The vector x starts with the weights. The variables after them are the auxiliary ones.

    Attributes
    ----------
    dims : object
        CVXPY's sizes of the cones.
    auxiliary_ranges : Box or None
        The ranges in which some optimum has the auxiliary variables.
    idle : ndarray of int
        The positions of the auxiliary variables that cost nothing and can move without end, as in
        ``0 * cp.norm(w)``. They have no range, and need none: their cones get no multipliers.
    """

    n_models: int
    P: sparse.csc_array
    c: np.ndarray
    offset: float
    A: sparse.csc_array
    b: np.ndarray
    dims: Any
    auxiliary_ranges: Box | None = None
    idle: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    @classmethod
    def empty(cls, n: int) -> ConeProgram:
        square, flat = sparse.csc_array((n, n)), sparse.csc_array((0, n))
        return cls(n, square, np.zeros(n), 0.0, flat, np.zeros(0), None)

    @cached_property
    def without_objective(self) -> ConeProgram:
        return replace(self, P=sparse.csc_array(self.P.shape), c=0 * self.c, offset=0.0)

    def as_weights(self) -> ConeProgram:
        """Return the same program with no auxiliary variables: a box must then cover them all."""
        return replace(self, n_models=len(self.c), auxiliary_ranges=None)

    @cached_property
    def _idle_rows(self) -> np.ndarray:
        """Return the mask of the rows whose cone has an idle variable."""
        entries = self.A[:, self.idle].tocoo()
        return np.isin(self.cone_of_row, self.cone_of_row[entries.row[entries.data != 0]])

    def without_idle_cones(self) -> ConeProgram:
        """Return the relaxation in which no row has an idle variable."""
        if not len(self.idle):
            return self
        dims, kept = copy.copy(self.dims), ~self._idle_rows
        cones = iter(kept[np.unique(self.cone_of_row, return_index=True)[1]])
        for kind in ("zero", "nonneg", "soc", "psd", "exp", "p3d", "pnd"):  # in the rows' order
            own = getattr(dims, kind)  # a list of the cones, or their number
            if isinstance(own, list):
                setattr(dims, kind, list(compress(own, islice(cones, len(own)))))
            else:
                setattr(dims, kind, int(sum(islice(cones, own))))
        return replace(self, A=self.A[kept], b=self.b[kept], dims=dims)

    def largest_limit(self) -> float:
        """Return the greatest size that any row's constant asks of the row's largest variable."""
        entries = abs(self.A).max(axis=1).toarray().ravel()
        return float((np.abs(self.b[entries > 0]) / entries[entries > 0]).max(initial=0.0))

    def with_rows(self, rows: Any, limits: np.ndarray) -> ConeProgram:
        """Return the program with ``rows @ x <= limits`` added after its other linear rows."""
        dims, place = copy.copy(self.dims) or SimpleNamespace(zero=0, nonneg=0), self.n_linear
        dims.nonneg += len(limits)
        stored, rows = self._by_row, sparse.csr_array(rows)
        rows.resize((len(limits), len(self.c)))
        A = sparse.vstack([stored[0], rows, stored[1]], format="csr").tocsc()
        larger = replace(self, A=A, b=np.insert(self.b, place, limits), dims=dims)
        vars(larger)["curvature"] = self.curvature
        return larger

    @cached_property
    def _by_row(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        A = sparse.csr_array(self.A)
        return A[: self.n_linear], A[self.n_linear :]

    @property
    def n_equalities(self) -> int:
        return 0 if self.dims is None else self.dims.zero

    @property
    def n_linear(self) -> int:
        """Return the number of linear rows.

        The equalities come first, then the inequalities, and then the curved cones.
        """
        return 0 if self.dims is None else self.dims.zero + self.dims.nonneg

    @property
    def is_linear(self) -> bool:
        return self.n_linear == len(self.b)

    def cones(self) -> list[Any]:
        if self.is_linear:
            import clarabel

            sizes = {clarabel.ZeroConeT: self.n_equalities}
            sizes[clarabel.NonnegativeConeT] = self.n_linear - self.n_equalities
            return [cone(size) for cone, size in sizes.items() if size]
        from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

        return dims_to_solver_cones(self.dims)

    @cached_property
    def cone_of_row(self) -> np.ndarray:
        """Return the number of each row's cone, since a cone's rows can be scaled only together.

        A linear row is a cone of its own.
        """
        sizes = [1] * self.n_linear
        if not self.is_linear:
            dims = self.dims
            sizes += [*dims.soc, *(k * (k + 1) // 2 for k in dims.psd)]
            sizes += [3] * (dims.exp + len(dims.p3d))
            sizes += [len(powers) + 1 for powers in dims.pnd]
        return np.repeat(np.arange(len(sizes)), sizes)

    def natural_unit(self, unit: np.ndarray) -> np.ndarray:
        """Return each weight's least change that counts in some cone as much as the rest of it.

        The rest is the cone's constants, and the weights whose ``unit`` is above 0.
        """
        entries, sizes = abs(self.A[:, : self.n_models]).tocoo(), np.zeros(len(self.b))
        cone = self.cone_of_row[entries.row]
        np.maximum.at(sizes, self.cone_of_row, np.abs(self.b))
        np.maximum.at(sizes, cone, entries.data * unit[entries.col])
        telling, least = (sizes[cone] > 0) & (entries.data > 0), np.full(len(unit), np.inf)
        np.minimum.at(least, entries.col[telling], sizes[cone[telling]] / entries.data[telling])
        return least

    def tempered(self, unit: np.ndarray) -> np.ndarray:
        """Return the first variables' units, with an outsized one cut to its `natural_unit`.

        A tiny column has a huge unit, which would hide the other weights' parts in its cones.
        """
        usual = np.median(unit)
        outsized, rest = unit > _OUTSIZED * usual, np.zeros(self.n_models - len(unit))
        natural = self.natural_unit(np.append(unit * ~outsized, rest))[: len(unit)]
        return np.where(outsized, np.clip(natural, usual, unit), unit)

    @cached_property
    def split(self) -> tuple[sparse.csc_array, np.ndarray]:
        """Return the matrix A as a sparse rest, and each row's multiple of ``sum(w)``.

        A bound on every share is a dense matrix, but a diagonal one once the sum is a variable.
        """
        n, common = self.n_models, np.zeros(len(self.b))
        on_weights = sparse.csr_array(self.A[:, :n])
        full = np.flatnonzero(np.diff(on_weights.indptr) == n)
        if len(full) < _DENSE_ROWS:
            return self.A, common
        block = on_weights[full].toarray()
        median = np.sort(block, axis=1)[:, n // 2]
        # Any other row gains no zeros, and would lose its small entries beside a large median.
        common[full] = median * ((block == median[:, None]).sum(axis=1) > n / 2)
        shared = sparse.csc_array(common[:, None]) @ sparse.csc_array(
            np.arange(len(self.c))[None] < n, dtype=float
        )
        return sparse.csc_array(self.A - shared), common

    @cached_property
    def curvature(self) -> np.ndarray:
        """Return a diagonal q with ``x'Px >= q'x^2``. It is below 0 where P is not quite convex."""
        diagonal = self.P.diagonal()
        coupled = np.flatnonzero(np.diff(self.P.indptr) > (diagonal != 0))
        if len(coupled) > _MOST_COUPLED:
            diagonal[coupled] = 0.0
        elif len(coupled):
            # Scaled to a unit diagonal, so that one column's units cannot hide another's.
            root = np.sqrt(np.where(diagonal[coupled] == 0, 1.0, np.abs(diagonal[coupled])))
            values = np.linalg.eigvalsh(
                self.P[coupled][:, coupled].toarray() / np.outer(root, root)
            )
            least = np.sign(values[0]) * max(0.0, abs(values[0]) - 1e-12 * values[-1])
            diagonal[coupled] = least * root**2
        return diagonal

    @cached_property
    def _sizes(self) -> tuple[sparse.csc_array, sparse.csr_array, sparse.csr_array]:
        return abs(self.P), abs(self.A).T, self.A.T

    def over_ranges(self, minorant: Minorant) -> Minorant:
        """Return a minorant of this program, with its level raised if these ranges allow that."""
        level = self.minorant(minorant.x, minorant.z, minorant.auxiliary_unit).level
        return replace(minorant, level=max(level, minorant.level))

    def minorant(self, x: np.ndarray, z: np.ndarray, auxiliary_unit: np.ndarray) -> Minorant:
        """Return the Lagrangian ``x'Px / 2 + c'x + offset - z'(b - Ax)``, expanded about ``x``."""
        n, (P_size, A_size, transposed) = self.n_models, self._sizes
        z = z * ~self._idle_rows if len(self.idle) else z
        linear, square = self.c + transposed @ z, self.P @ x
        slope, level = linear + square, self.offset + x @ (linear + square / 2) - self.b @ z
        sizes = P_size @ np.abs(x) + np.abs(self.c) + A_size @ np.abs(z)
        relative = rounding(len(z) + len(x))
        level -= relative * (sizes @ np.abs(x) + abs(self.offset) + np.abs(self.b) @ np.abs(z))
        error = relative * sizes
        curvature = self.curvature if self.P.nnz else None
        nearby = level - (np.abs(slope[n:]) + error[n:]) @ (
            _NEARBY * (auxiliary_unit + np.abs(x[n:]))
        )
        if len(x) > n:
            ranges = self.auxiliary_ranges or Box.unbounded(len(x) - n)
            own = None if curvature is None else curvature[n:]
            with np.errstate(invalid="ignore", over="ignore"):
                drops = ranges.least(x[n:], slope[n:], error[n:], own)
                level = np.fmax(level + drops.sum() - relative * np.abs(drops).sum(), -np.inf)
        own = None if curvature is None else curvature[:n]
        return Minorant(
            float(level), slope[:n], error[:n], own, sizes[:n], x, z, 0.0, nearby, auxiliary_unit
        )
