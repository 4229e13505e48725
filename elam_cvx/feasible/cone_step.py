"""One step under constraints or a penalty, by Clarabel.

The variables are the free weights' step d, CVXPY's auxiliary variables a, the sum s of d, and the
height h of the cuts. With R the rest of the program's matrix once ``common * sum(d)`` is taken out:

    minimise  g'd + d'Hd / 2 + h + the program's objective at (w + d, a)

                        d      a     s     h
    b - A (w, 0)   - [ R_d    R_a  common     ]    in the program's cones
    w - lower      - [ -I                     ]    >= 0
    upper - w      - [  I                     ]    >= 0
    -levels        - [ slopes              -1 ]    >= 0
    0              - [ 1...1        -1        ]    == 0

Cuts with caps have one height for each group, and each cut may exceed it at the price of its cap.

Clarabel's own scaling reaches only a factor of 1e4, and its tolerances are absolute. So each
variable is put in its own unit first, and each row and the objective are brought to a size near 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from elam_cvx.errors import InfeasibleError, SolverError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram, Minorant
from elam_cvx.feasible.infeasibility import is_infeasible
from elam_cvx.panics import panics_as

_USABLE = ("Solved", "AlmostSolved")
_TOLERANCES = ("tol_gap_abs", "tol_gap_rel", "tol_feas")
# Accuracy first, then reliability. The bound is built from whatever multipliers come back.
_ATTEMPTS: tuple[dict[str, Any], ...] = (
    {"equilibrate_enable": False}
    | dict.fromkeys(_TOLERANCES, 1e-12)
    | dict.fromkeys((f"reduced_{name}" for name in _TOLERANCES), 1e-9),
    {"max_step_fraction": 0.8} | dict.fromkeys(_TOLERANCES, 1e-10),
)
_TRUST = 1e3  # the longest step, in units. The box's multipliers play no part in the bound.
_LARGEST = 10.0  # of a scaled gradient, the root of a scaled curvature, and a scaled slack
_DENSE_COLUMNS = 150  # from here, a supernodal factorisation is the faster


class Caps(NamedTuple):
    """Each cut's group, and the greatest share that it may have in that group's mixture."""

    groups: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """A model of the objective at ``w + d`` is ``g'd + d'Hd / 2 + max(slopes @ d + levels)``.

    ``hessian`` is a diagonal, or a dense or sparse matrix among the free weights.
    ``cuts`` is (slopes, levels). With ``caps``, their maximum gives way to the greatest mixture
    within each group that the caps allow, summed over the groups. ``auxiliary_gradient`` is a slope
    on the program's auxiliary variables, which moves the step but is no part of its minorant.
    """

    w: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    cuts: tuple[np.ndarray | sparse.csc_array, np.ndarray] | None = None
    caps: Caps | None = None
    auxiliary_gradient: np.ndarray | float = 0.0


@dataclass(frozen=True, eq=False)
class Step:
    """A model's minimiser, the minorant that its duals give, and the multipliers of its cuts."""

    w: np.ndarray
    minorant: Minorant | None = None
    multipliers: np.ndarray | None = None
    solved: bool = True  # False if Clarabel fell short, and so may have broken a constraint


def minimise(
    program: ConeProgram,
    box: Box,
    unit: np.ndarray,
    model: Model,
    deadline: float = math.inf,
    true_box: Box | None = None,
) -> Step:
    """Minimise the model plus the program's objective over the box.

    The weights may break the constraints if Clarabel fell short; the minorant always holds.
    `InfeasibleError` is raised only with a proof, which covers ``true_box`` if ``box`` is just the
    part of it that is searched.
    """
    true_box = true_box or box
    unit = step_unit(program, box, unit, model)
    while True:
        scaled = ScaledStep(program, box, unit, model)
        for options in _ATTEMPTS:
            result = scaled.solve(options, deadline)
            status = str(result.status)
            if status in _USABLE:
                return scaled.step(result)
            if perf_counter() >= deadline:
                raise SolverError("The time limit ran out during an inner step.")
            if "PrimalInfeasible" in status:
                scaled.refute(result, true_box)
                break
        if not scaled.trimmed:
            break
        unit = np.minimum(_TRUST * unit, box.width)  # the feasible set may lie further off
    scaled.refute(scaled.least_violation(), true_box)
    if "Infeasible" in status or not np.isfinite(result.x + result.z).all():
        raise SolverError(
            f"Clarabel ended an inner step with the status {status}. The constraints may leave "
            "no room: loosen those that only just hold. To have a contradiction proven, give "
            "every weight finite bounds."
        )
    return scaled.step(result)


def step_unit(program: ConeProgram, box: Box, unit: np.ndarray, model: Model) -> np.ndarray:
    """Return each weight's unit, shortened where the model changes much faster than for most."""
    curvature = program.P.diagonal()[: len(box)]
    if model.hessian.ndim == 1:
        curvature += np.abs(model.hessian)
    else:
        curvature[box.free] += np.abs(model.hessian.diagonal())
    slope, unit = np.abs(model.gradient), np.maximum(unit, np.abs(model.w))
    if model.cuts is not None:
        slope = np.maximum(slope, _dense(abs(model.cuts[0]).max(axis=0)))
    changes = np.maximum(_LARGEST * slope * unit, curvature * unit**2)[box.free]
    usual = max(_LARGEST**2, np.sort(changes)[(len(changes) - 1) // 2] if len(changes) else 0.0)
    steepness = np.maximum(_LARGEST * slope / usual, np.sqrt(curvature / usual))
    return np.minimum(unit, 1 / steepness.clip(1e-300))


class _Entries(NamedTuple):
    """A sparse matrix. SciPy's own take longer to build than a small step takes to solve."""

    row: np.ndarray
    col: np.ndarray
    data: np.ndarray
    shape: tuple[int, int]


class ScaledStep:
    """The problem in the module's docstring, scaled.

    Its variables x are the changes from ``origin``, in ``units``. It minimises ``linear'x`` plus
    the form whose upper triangle is ``square``, which is ``factor`` times the objective, with
    ``side - matrix @ x`` in the cones.
    """

    def __init__(self, program: ConeProgram, box: Box, unit: np.ndarray, model: Model) -> None:
        self._program, self._box, free = program, box, box.free
        self._kept = np.concatenate([free, np.arange(len(box), len(program.c))])
        self.origin = np.concatenate([box.clip(model.w), np.zeros(len(program.c) - len(box))])
        w, half_width = self.origin[: len(box)], _TRUST * unit
        self.trimmed = bool((np.maximum(w - box.lower, box.upper - w) > half_width)[free].any())
        slopes, levels = model.cuts or (np.zeros((0, len(box))), np.zeros(0))
        limits = np.minimum([w - box.lower, box.upper - w], half_width)[:, free].ravel()
        groups, prices = model.caps or (np.zeros(len(levels), int), np.zeros(0))
        self._prices = np.append(np.ones(groups.max(initial=-1) + 1), prices)
        slack = program.b - program.A @ self.origin
        side = np.concatenate([slack, limits, 0 * prices, -levels, [0.0]])
        self._cut_rows = slice(len(side) - 1 - len(levels), len(side) - 1)
        rows = self._rows(slopes[:, free], groups, len(prices))

        sum_unit = unit[free].max(initial=0.0) or 1.0
        auxiliary = np.zeros(len(self._kept) - len(free))
        height_unit = [max(1.0, (abs(slopes) @ unit).min() / _LARGEST)] if len(levels) else []
        units = np.concatenate([unit[free], auxiliary, [sum_unit], height_unit * len(self._prices)])
        n_cones = program.cone_of_row.max(initial=-1) + 1
        cone = np.concatenate(
            [program.cone_of_row, n_cones + np.arange(len(side) - len(program.b))]
        )
        if len(auxiliary):
            units = self._auxiliary_units(rows, side, cone, units)
        self.units = units = _power_of_two(units)
        sizes = _cone_sizes(rows, units, np.abs(side) / _LARGEST, cone)
        self._by_row = 1 / _power_of_two(np.where(sizes > 0, sizes, 1.0))
        self.matrix = _scale(rows, self._by_row, units)
        self.side = side * self._by_row
        self._set_objective(model)

    def _rows(self, slopes: np.ndarray, groups: np.ndarray, n_capped: int) -> _Entries:
        program, kept, (n_cuts, n_free) = self._program, self._kept, slopes.shape
        (rest, common), top, first_cut = program.split, len(program.b), self._cut_rows.start
        last, identity = first_cut + n_cuts, np.ones(n_free)
        summed = np.r_[np.full(n_free, float(common.any())), np.zeros(len(kept) - n_free), -1]
        width, excess = len(kept) + 1 + len(self._prices), -np.ones(n_capped)
        blocks = [
            (rest if len(kept) == len(program.c) else rest[:, kept], 0, 0),
            (common[:, None], 0, len(kept)),
            (-identity, top, 0),
            (identity, top + n_free, 0),
            (slopes, first_cut, 0),
            (-1.0 * (groups[:, None] == np.unique(groups)), first_cut, len(kept) + 1),
            (excess, first_cut - n_capped, width - n_capped),
            (excess, first_cut, width - n_capped),
            (summed[None], last, 0),
        ]
        return _place(blocks, (last + 1, width))

    def _auxiliary_units(
        self, rows: _Entries, side: np.ndarray, cone: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        """Return the units, with one for each auxiliary variable.

        Each takes the size of the cones that tie it to variables whose units are known.
        """
        inequalities = slice(self._program.n_equalities, self._program.n_linear)
        constants = np.abs(side)
        constants[inequalities] = np.maximum(-side[inequalities], 0.0)  # a slack sets no size
        while (unknown := units[rows.col] == 0).any():
            tied = _cone_sizes(rows, units, np.zeros(len(side)), cone) > 0
            sizes = _cone_sizes(rows, units, constants, cone)
            if (tied[rows.row] & unknown).any():
                sizes *= tied
            if not sizes[rows.row[unknown]].any():
                break
            wanted = sizes[rows.row[unknown]] / np.abs(rows.data[unknown])
            np.maximum.at(units, rows.col[unknown], wanted)
        return np.where(units > 0, units, 1.0)

    def _set_objective(self, model: Model) -> None:
        program, kept, free, units = self._program, self._kept, self._box.free, self.units
        linear = np.zeros(len(units))
        linear[: len(kept)] = (program.P @ self.origin + program.c)[kept]
        linear[: len(free)] += model.gradient[free]
        linear[len(free) : len(kept)] += model.auxiliary_gradient
        linear[len(kept) + 1 :] = self._prices
        hessian = model.hessian
        upper = sparse.triu if sparse.issparse(hessian) else np.triu
        blocks = [(upper(hessian) if hessian.ndim == 2 else hessian[free], 0, 0)]
        if program.P.nnz:
            blocks.append((sparse.triu(program.P[kept][:, kept]), 0, 0))
        square = _scale(_place(blocks, (len(units), len(units))), units, units)
        size = max(np.abs(linear * units).max(), np.abs(square.data).max(initial=0.0)) or 1.0
        self.factor = float(_power_of_two(np.clip(size, 1.0, _LARGEST**2) / size))
        self.square, self.linear = self.factor * square, self.factor * linear * units

    def solve(self, options: dict[str, Any], deadline: float) -> Any:
        options = options | {"time_limit": max(0.0, deadline - perf_counter())}
        return self._run(self.square, self.linear, self.matrix, options)

    def least_violation(self) -> Any:
        """Solve phase one, relaxing inequalities and second-order cones as little as will do.

        It has an interior even where the constraints only just fail.
        """
        program, relaxed = self._program, np.zeros(len(self.side))
        relaxed[program.n_equalities : program.n_linear] = relaxed[len(program.b) : -1] = 1.0
        if not program.is_linear:
            relaxed[program.n_linear + np.cumsum([0, *program.dims.soc])[:-1].astype(int)] = 1.0
        matrix = sparse.hstack([self.matrix, -relaxed[:, None]], format="csc")
        n = matrix.shape[1]
        return self._run(sparse.csc_matrix((n, n)), np.eye(1, n, n - 1)[0], matrix, _ATTEMPTS[0])

    def _run(self, square: Any, linear: np.ndarray, matrix: Any, options: dict[str, Any]) -> Any:
        import clarabel

        settings = clarabel.DefaultSettings()
        # A semidefinite cone is a dense block, with a column for each entry of its triangle.
        order = 0 if self._program.is_linear else max(self._program.dims.psd, default=0)
        dense = square.nnz > _DENSE_COLUMNS**2 / 2 or order * (order + 1) / 2 > _DENSE_COLUMNS
        usual = {
            "verbose": False,
            "max_threads": 1,
            "max_step_fraction": 0.99 if self._program.is_linear else 0.9,
            "direct_solve_method": "faer" if dense else "qdldl",
        }
        for name, value in (usual | options).items():
            setattr(settings, name, value)
        ours = [clarabel.NonnegativeConeT(len(self.side) - 1 - len(self._program.b))]
        cones = [*self._program.cones(), *ours, clarabel.ZeroConeT(1)]
        try:
            with panics_as(SolverError):
                solver = clarabel.DefaultSolver(square, linear, matrix, self.side, cones, settings)
                return solver.solve()
        except SolverError:
            x, z = [math.nan] * len(linear), [math.nan] * len(self.side)
            return SimpleNamespace(status="Panic", x=x, z=z)

    def step(self, result: Any) -> Step:
        x, n_kept = self.origin.copy(), len(self._kept)
        x[self._kept] += np.array(result.x[:n_kept]) * self.units[:n_kept]
        z = np.array(result.z) * self._by_row / self.factor
        auxiliary_unit = self.units[len(self._box.free) : n_kept]
        minorant = self._program.minorant(x, z[: len(self._program.b)], auxiliary_unit)
        return Step(
            self._box.clip(minorant.at), minorant, z[self._cut_rows], str(result.status) in _USABLE
        )

    def refute(self, result: Any, box: Box) -> None:
        """Raise InfeasibleError if these multipliers prove that none of ``box`` is feasible."""
        with np.errstate(all="ignore"):
            z = (np.array(result.z) * self._by_row)[: len(self._program.b)]
            is_proven = is_infeasible(self._program, box, self.origin, z)
        if is_proven:
            raise InfeasibleError(
                "The constraints contradict each other or the bounds, which are 0 <= w <= C unless "
                "bounds= is given: no weights satisfy them all."
            )


def _dense(vector: Any) -> np.ndarray:
    return vector.toarray().ravel() if sparse.issparse(vector) else vector


def _power_of_two(values: np.ndarray) -> np.ndarray:
    """Round to powers of two, by which scaling is exact, so multipliers stay within their cones."""
    return np.exp2(np.round(np.log2(values)))


def _cone_sizes(
    rows: _Entries, units: np.ndarray, constants: np.ndarray, cone: np.ndarray
) -> np.ndarray:
    """Return, for each row, the largest term anywhere in its cone."""
    sizes = np.zeros(len(cone))
    np.maximum.at(sizes, cone, constants)
    np.maximum.at(sizes, cone[rows.row], np.abs(rows.data) * units[rows.col])
    return sizes[cone]


def _place(blocks: list[tuple[Any, int, int]], shape: tuple[int, int]) -> _Entries:
    """Return the sum of matrices, each with its first entry at a row and a column."""
    placed = [(*_entries(block), top, left) for block, top, left in blocks]
    rows = np.concatenate([rows + top for rows, _, _, top, _ in placed])
    columns = np.concatenate([columns + left for _, columns, _, _, left in placed])
    return _Entries(rows, columns, np.concatenate([values for _, _, values, _, _ in placed]), shape)


def _entries(block: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, columns and values of what is not 0. A vector stands for a diagonal."""
    if sparse.issparse(block):
        block = block.tocoo()
        filled = block.data != 0
        return block.row[filled], block.col[filled], block.data[filled]
    places = block.nonzero()
    return places[0], places[-1], block[places]


def _scale(matrix: _Entries, by_row: np.ndarray, by_column: np.ndarray) -> sparse.csc_matrix:
    values = matrix.data * by_row[matrix.row] * by_column[matrix.col]
    return sparse.csc_matrix((values, (matrix.row, matrix.col)), shape=matrix.shape)
