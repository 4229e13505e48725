"""Ranges of a cone program's variables, by passing intervals along its rows.

Every cone implies linear inequalities on its slack s = b - Ax:

    second-order   s_0 >= |s_i|
    exponential    y >= 0,  z >= 0,  z >= x + y          as  y e^(x/y) >= y + x
                   x <= z / 2^k + (k log 2 - 1) y      its other tangents, for a large z
    power          each base >= 0,  their sum >= |s_last|
    semidefinite   each diagonal entry >= 0,  s_ii + s_jj >= |s_ij|

Each inequality bounds one of its variables once the others are bounded. So does the objective,
given a budget. These are Jansson's a priori bounds, which make a dual bound rigorous.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram

_MARGIN = 1e-12  # of a row's terms, which is far more than rounding can take
_MOST_ROUNDS = 2_000  # a chain of rows, as in a total variation, closes one end a round
_HALVINGS = (1, 10, 20, 30, 40)  # the k of those tangents
_SPARE_ROUNDS = 3  # after the last end has closed


def propagate(program: ConeProgram, box: Box, budget: float = math.inf) -> Box:
    """Return ranges of all the variables, at feasible points whose objective is within a budget.

    ``box`` holds the first variables. If a lower end is above its upper end, there is no point.
    """
    lower, upper = np.full((2, len(program.c)), [[-np.inf], [np.inf]])
    if program.auxiliary_ranges is not None:
        known = program.auxiliary_ranges
        lower[program.n_models :], upper[program.n_models :] = known.lower, known.upper
    lower[: len(box)], upper[: len(box)] = box.lower, box.upper
    (G, h), n_open, spare = _inequalities(program), math.inf, _SPARE_ROUNDS
    with np.errstate(all="ignore"):
        for _ in range(_MOST_ROUNDS):
            _apply_rows(G, h, lower, upper)
            if budget < math.inf:
                _apply_budget(program, budget, lower, upper)
            before, n_open = n_open, np.isinf([lower, upper]).sum()
            spare -= n_open == before
            if not spare or (lower > upper).any():
                break
    return Box(lower, upper)


def idle_variables(program: ConeProgram) -> np.ndarray:
    """Return the positions of the auxiliary variables that cost nothing and have a free side.

    A side is free if no inequality limits it. The cones of such a variable are then set aside,
    which may free others.
    """
    is_costless = (program.c == 0) & (np.diff(program.P.indptr) == 0)
    is_costless[: program.n_models] = False
    while is_costless.sum() > len(program.idle):
        G, _ = _cone_inequalities(program.without_idle_cones())
        is_limited = [
            np.bincount(G.indices, side, G.shape[1]) > 0 for side in (G.data > 0, G.data < 0)
        ]
        idle = np.flatnonzero(is_costless & ~np.all(is_limited, axis=0))
        if len(idle) == len(program.idle):
            break
        program = replace(program, idle=idle)
    return program.idle


def _rooms(row: np.ndarray, least: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return the most that each term can be, given the least of the others in its row."""
    is_open = ~(least > -np.inf)
    finite = np.where(is_open, 0.0, least)
    total, sizes, n_open = (
        np.bincount(row, x, len(limits)) for x in (finite, abs(finite), is_open)
    )
    rooms = (limits - total + _MARGIN * (sizes + abs(limits)))[row] + finite
    return np.where((n_open[row] > is_open) | np.isnan(rooms), np.inf, rooms)


def _apply_rows(G: sparse.coo_array, h: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    rises = G.data > 0
    ends = _rooms(G.row, G.data * np.where(rises, lower[G.col], upper[G.col]), h) / G.data
    np.minimum.at(upper, G.col[rises], ends[rises])
    np.maximum.at(lower, G.col[~rises], ends[~rises])


def _apply_budget(
    program: ConeProgram, budget: float, lower: np.ndarray, upper: np.ndarray
) -> None:
    """Solve ``c x + q x^2 / 2 <= room`` for each variable, where q is the program's curvature."""
    c, q = program.c, program.curvature
    least = Box(lower, upper).least(0 * c, c, 0 * c, q)
    least[(c == 0) & (q == 0)] = 0.0
    room = _rooms(np.zeros(len(c), int), least, np.array([budget - program.offset]))
    radius = np.sqrt(np.maximum(c**2 + 2 * q * room, 0.0)) + math.sqrt(_MARGIN) * abs(c)
    straight = np.where(q == 0, room / c, np.nan)
    np.fmin(upper, np.where(q > 0, (radius - c) / q, np.where(c > 0, straight, np.nan)), out=upper)
    np.fmax(lower, np.where(q > 0, -(radius + c) / q, np.where(c < 0, straight, np.nan)), out=lower)


def _inequalities(program: ConeProgram) -> tuple[sparse.coo_array, np.ndarray]:
    """Return G and h, where ``Gx <= h`` at every feasible point."""
    G, h = _cone_inequalities(program)
    both = _summing(_mirrored_rows(G.tocoo()), [1, 1], len(h))
    G = sparse.vstack([G, both @ G], format="csr")
    G.eliminate_zeros()
    return G.tocoo(), np.concatenate([h, both @ h])


def _cone_inequalities(program: ConeProgram) -> tuple[sparse.csr_array, np.ndarray]:
    """Return those of the inequalities that each follow from one cone."""
    sums = list(_slack_sums(program))
    M = sparse.vstack([_summing(rows, signs, len(program.b)) for rows, signs in sums], format="csr")
    G = sparse.csr_array(M @ program.A)
    G.eliminate_zeros()
    return G, M @ program.b


def _summing(rows: np.ndarray, signs: list[float], n_rows: int) -> sparse.csr_array:
    """Return the matrix that adds up each column of ``rows``, with one sign for each of them."""
    places = np.tile(np.arange(rows.shape[1]), len(signs)), rows.ravel()
    values = np.repeat(np.array(signs, float), rows.shape[1])
    return sparse.csr_array((values, places), shape=(rows.shape[1], n_rows))


def _slack_sums(program: ConeProgram) -> Iterator[tuple[np.ndarray, list[float]]]:
    """Yield signed sums of slacks that are at least 0, as in this module's docstring."""
    yield np.arange(program.n_linear)[None], [1]
    yield np.arange(program.n_equalities)[None], [-1]
    if program.is_linear:
        return
    dims, cone = program.dims, program.cone_of_row
    start = program.n_linear + sum(dims.soc)
    rows = np.arange(program.n_linear, start)
    heads = cone.searchsorted(cone[rows])
    for sign in (1, -1):  # at a head itself these are s_0 + s_0, and 0
        yield np.array([heads, rows]), [1, sign]
    for size in dims.psd:
        i, j = np.tril_indices(size)
        rows = start + np.arange(len(i))
        diagonal, start = rows[i == j], start + len(i)
        for sign in (1, -1):
            yield np.array([diagonal[i], diagonal[j], rows]), [1, 1, sign]
    x, y, z = start + np.arange(3 * dims.exp).reshape(-1, 3).T
    yield np.concatenate([y, z])[None], [1]
    yield np.array([z, x, y]), [1, -1, -1]
    for k in _HALVINGS if dims.exp else ():
        yield np.array([z, x, y]), [2.0**-k, -1, math.ceil(k * math.log(2) - 1)]
    start += 3 * dims.exp
    for n_bases, count in [(2, len(dims.p3d)), *((len(powers), 1) for powers in dims.pnd)]:
        rows = start + np.arange((n_bases + 1) * count).reshape(-1, n_bases + 1).T
        start += rows.size
        yield rows[:-1].reshape(1, -1), [1]
        for sign in (1, -1):
            yield rows, [*[1] * n_bases, sign]


def _mirrored_rows(G: sparse.coo_array) -> np.ndarray:
    """Return pairs of rows such as ``t >= x`` and ``t >= -x``, whose sum bounds t alone.

    They are found by a hash of the rest of each row. A chance match is still a valid inequality.
    """
    salts = np.random.default_rng(0).integers(2**63, size=(2, G.shape[1]), dtype=np.uint64) * 2 + 1
    bits = np.abs(G.data).view(np.uint64)
    terms = (bits ^ (bits >> np.uint64(32))) * salts[0, G.col]
    terms = np.where(G.data > 0, terms, -terms)
    np.add.at(totals := np.zeros(G.shape[0], np.uint64), G.row, terms)
    rest, own = totals[G.row] - terms, salts[1, G.col] + (G.data > 0)
    _, first, second = np.intersect1d(own + rest, own - rest, return_indices=True)
    kept = G.row[first] < G.row[second]
    return np.array([G.row[first][kept], G.row[second][kept]])
