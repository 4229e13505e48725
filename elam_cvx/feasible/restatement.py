"""A region in CVXPY once more, scaled around given weights as our own steps are.

An outside solver gets this where it could not solve the terms as the user wrote them.
"""

from __future__ import annotations

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from scipy import sparse

from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram
from elam_cvx.feasible.cone_step import Model, ScaledStep, step_unit
from elam_cvx.feasible.region import Region

_NODES, _ROOTS = 5, 4  # of the quadrature that stands for a logarithm


def restate(
    region: Region, box: Box, centre: np.ndarray, second_order: bool
) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
    """Return the weights, the penalty up to a constant, and the constraints with those of ``box``.

    With ``second_order``, second-order cones approximate the exponential and power cones.
    """
    program, model = region.program, Model(centre, 0 * centre, 0 * centre)
    step = ScaledStep(program, box, step_unit(program, box, region.unit, model), model)
    x, free = cp.Variable(len(step.units)), box.free
    places = (step.units[: len(free)], (free, np.arange(len(free))))
    w = step.origin[: len(box)] + sparse.csr_array(places, (len(box), x.size)) @ x
    penalty = step.linear @ x
    if step.square.nnz:
        used = np.flatnonzero(step.square.diagonal())
        upper = step.square[used][:, used].toarray()
        values, vectors = np.linalg.eigh(upper, UPLO="U")
        penalty += cp.sum_squares((vectors * np.sqrt(values.clip(0) / 2)).T @ x[used])
    slack = step.side - step.matrix @ x
    limits = [slack[len(program.b) : -1] >= 0, slack[-1] == 0]
    return w, penalty / step.factor, [*limits, *_cones(program, slack, second_order)]


def _cones(
    program: ConeProgram, slack: cp.Expression, second_order: bool
) -> Iterator[cp.Constraint]:
    if program.n_equalities:
        yield slack[: program.n_equalities] == 0
    if program.n_linear > program.n_equalities:
        yield slack[program.n_equalities : program.n_linear] >= 0
    if program.is_linear:
        return
    starts = np.flatnonzero(np.diff(program.cone_of_row, prepend=-1))[program.n_linear :]
    ends, dims = [*starts[1:], len(program.b)], program.dims
    blocks = (slack[start:end] for start, end in zip(starts, ends, strict=True))
    for _, s in zip(dims.soc, blocks, strict=False):
        yield cp.SOC(s[0], s[1:])
    for size, s in zip(dims.psd, blocks, strict=False):
        place = np.zeros((size, size), dtype=int)  # Clarabel holds a triangle, times root 2
        place[np.tril_indices(size)] = np.arange(s.size)
        factors = np.where(np.eye(size), 1.0, np.sqrt(0.5))
        yield cp.multiply(factors, s[np.maximum(place, place.T)]) >> 0
    for _, s in zip(range(dims.exp), blocks, strict=False):
        cone = cp.ExpCone(s[:1], s[1:2], s[2:])
        yield cone.as_quad_approx(_NODES, _ROOTS) if second_order else cone
    powers = [*([power, 1 - power] for power in dims.p3d), *dims.pnd]
    for shares, s in zip(powers, blocks, strict=True):
        if second_order:
            yield cp.abs(s[-1]) <= cp.geo_mean(s[:-1], list(shares))
        elif len(shares) == 2:
            yield cp.PowCone3D(s[0], s[1], s[2], shares[0])
        else:
            yield cp.PowConeND(s[:-1], s[-1], np.array(shares))
