"""Cuts and multipliers that the checker will accept, from the record of a solve's bound.

The cuts are at the record's points. A single one without constraints is a proof as it stands. Any
other mixture gets its multipliers anew, in the checker's terms. Where F has kinks, each point is
first moved slightly, or the checker's rounding might put a pair on the other side of a kink.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from elam_cvx.errors import SolverError
from elam_cvx.feasible.cone_program import Minorant
from elam_cvx.feasible.cone_step import Model, minimise
from elam_cvx.feasible.plane import Plane
from elam_cvx.feasible.region import FAR
from elam_cvx.proofs.statement import Claim
from elam_cvx.solve.bounds.growth import growth_bound, has_growth
from elam_cvx.solve.bounds.record import bound_from, tilt_away
from elam_cvx.solve.bundle import around
from elam_cvx.solve.job import Job, Outcome
from elam_cvx.solve.methods.smoothing import raised
from elam_cvx.summation import rounding

_NUDGE = 1e-11  # units
_ROUNDS = 60
_PROBES = (1e-2, 1e-4, 1e-6)  # shares of the way from the optimum to where the cuts are lowest
_NEGLIGIBLE = 1e-13  # a cut's multiplier
_THEIR_ROUNDING = 4.0  # the checker's, with ours, as a multiple of ours
_ENOUGH = 2e-8  # a gap at which the search stops
_LEAST_TILT = 1e-10  # per unit
_ROOM = 1e-12  # relative, for the checker's rounding of a bound


class Cut(NamedTuple):
    about: dict[str, Any]
    plane: Plane


@dataclass(frozen=True, eq=False)
class Witness:
    lower_bound: float
    cuts: list[dict[str, Any]]
    multipliers: np.ndarray
    residuals: list[np.ndarray]
    basis: np.ndarray | None = None  # in which the Hessian is the identity, for the bound by growth


def find_witness(job: Job, statement: Claim, optimum: Outcome, floor: float | None) -> Witness:
    """Return cuts and multipliers from which the checker can derive a lower bound.

    ``floor`` is the level of the flat cut, if the checker has one for this loss.
    """
    search, w = _Search(job, statement, optimum.point.w, floor), optimum.point.w
    plane = optimum.proof.plane or Plane.tangent(optimum.point)
    if plane.width:
        cuts = [search.smoothed_cut(plane.witnesses[0], plane.width)]
    else:
        points = {point.tobytes(): point for point in plane.witnesses or [w]}
        cuts = [cut for point in points.values() for cut in search.cuts_at(point)]
    best = search.witness([], np.zeros(0), 0 * statement.constraints.b, 0 * w)
    if len(cuts) == 1 and not len(statement.rows):
        best = _better(best, search.witness(cuts, np.ones(1), 0 * statement.constraints.b, w))
    enough = optimum.objective - max(_ENOUGH, 2 * optimum.gap)
    if best.lower_bound < enough and (grown := search.by_growth()):
        best = _better(best, grown)
    with suppress(SolverError):
        for _ in range(_ROUNDS):
            if best.lower_bound >= enough:
                break
            found, lowest = search.mix(cuts)
            best = _better(best, found)
            cuts += [cut for share in _PROBES for cut in search.cuts_at(w + share * (lowest - w))]
    return best


def _better(first: Witness, second: Witness) -> Witness:
    return second if second.lower_bound > first.lower_bound else first


class _Search:
    def __init__(self, job: Job, statement: Claim, w: np.ndarray, floor: float | None) -> None:
        self._job, self._statement, self._w, self._floor = job, statement, w, floor
        self._rng = np.random.default_rng(0)

    def cuts_at(self, w: np.ndarray) -> Iterator[Cut]:
        risk = self._job.risk
        if not risk.smooth:
            w = w + _NUDGE * self._job.region.unit * self._rng.uniform(-1, 1, len(w))
        for stratum, branch in enumerate(risk.at(w).branches()):
            if np.isfinite(branch.value + branch.gradient.sum()):
                yield Cut({"point": w, "stratum": stratum}, Plane.tangent(branch))

    def smoothed_cut(self, w: np.ndarray, width: float) -> Cut:
        smooth = self._job.risk.smoothed(width)
        assert smooth is not None
        plane = raised(self._job.risk, Plane.tangent(smooth.at(w)), width)
        return Cut({"point": w, "stratum": 0, "smoothing": smooth.scale}, plane)

    def by_growth(self) -> Witness | None:
        """Return the witness that rests on the risk's own growth, if that bound holds."""
        risk, region, box = self._job.risk, self._job.region, self._statement.box
        all_move = len(box.free) == len(box) and not risk.columns.constant.any()
        if box.is_finite or not (region.plain and all_move and has_growth(risk, box)):
            return None
        point = risk.at(self._w)
        bound, basis = growth_bound(risk, point, box)
        if basis is None:
            return None
        fall = point.value - bound + point.gradient_error @ np.abs(point.w)
        return Witness(
            point.value - _THEIR_ROUNDING * fall - _ROOM * (1 + point.value),
            [{"multiplier": 1.0, "point": point.w, "stratum": 0}],
            np.zeros(0),
            [],
            basis,
        )

    def mix(self, cuts: list[Cut]) -> tuple[Witness, np.ndarray]:
        """Return the best witness from these cuts, and where they plus the penalty are least."""
        statement, region, w = self._statement, self._job.region, self._w
        slopes, errors, values = around([cut.plane for cut in cuts], w)
        # A slope must rise toward an open end for certain.
        size = 10 * _THEIR_ROUNDING * errors.max(axis=0) + _LEAST_TILT / region.unit
        tilt = tilt_away(np.isinf(statement.box.lower), np.isinf(statement.box.upper), size)
        model = Model(w, -tilt, 0 * w, (slopes, values - values.max()))
        box = statement.box.near(w, FAR * np.maximum(region.unit, np.abs(w)))
        step = minimise(statement.program(), box, region.unit, model)
        assert step.multipliers is not None
        assert step.minorant is not None
        z = step.minorant.z[: len(statement.constraints.b)]
        return self.witness(cuts, step.multipliers, z, step.minorant.at), step.w

    def witness(
        self, cuts: list[Cut], mixture: np.ndarray, z: np.ndarray, anchor: np.ndarray
    ) -> Witness:
        """Return the witness that this mixture of cuts gives, with its lower bound.

        ``z`` has the constraints' multipliers. Penalties on shares get tangents at ``anchor``.
        """
        statement, w = self._statement, self._w
        cuts = [cut for cut, share in zip(cuts, mixture, strict=True) if share > _NEGLIGIBLE]
        mixture = mixture[mixture > _NEGLIGIBLE] / mixture[mixture > _NEGLIGIBLE].sum()
        A, b, kept = statement.constraints.A, statement.constraints.b, np.zeros(len(z))
        kept[statement.rows] = z[statement.rows]
        value, slope, sizes = kept @ (A @ w - b), A.T @ kept, abs(A).T @ np.abs(kept)
        residuals = [anchor - shares * anchor.sum() for _, shares in statement.share_distances]
        for (strength, shares), r in zip(statement.share_distances, residuals, strict=True):
            value += strength * r @ (2 * (w - shares * w.sum()) - r)
            slope = slope + 2 * strength * (r - r @ shares)
            sizes = sizes + 4 * strength * np.abs(r).max()
        error = rounding(len(z) + len(w)) * sizes
        value -= rounding(len(z)) * (np.abs(kept) @ np.abs(b))
        if cuts:
            slopes, errors, values = around([cut.plane for cut in cuts], w)
            value, slope, error = (
                value + mixture @ values,
                slope + mixture @ slopes,
                error + mixture @ errors,
            )
        error = _THEIR_ROUNDING * error
        value -= error @ np.abs(w)

        if not cuts:
            if self._floor is None:
                return Witness(-math.inf, [], kept, residuals)
            value, slope, error = self._floor, 0 * slope, 0 * error
        penalty = Minorant.of_ridge_and_lasso(len(w), statement.ridge, statement.lasso)
        floor = -math.inf if self._floor is None else self._floor
        plane = Plane(w, value, slope, error)
        bound = bound_from(plane, penalty, statement.box, self._job.region.unit, floor)
        share = bound.scaling if cuts else 0.0
        mixed = [
            {"multiplier": share * part, **cut.about}
            for cut, part in zip(cuts, mixture, strict=True)
        ]
        return Witness(
            bound.value - _ROOM * (1 + abs(bound.value)),
            mixed + ([{"multiplier": 1 - share, "point": None}] if share < 1 else []),
            share * kept[statement.rows],
            [share * r for r in residuals],
        )
