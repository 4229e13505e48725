"""A problem in the terms of the checker, or the reason why it has none."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from elam_cvx.constraints import Lasso, Ridge, ShareDistance
from elam_cvx.data.block import Block
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.cone_program import ConeProgram
from elam_cvx.feasible.penalised_box import with_ridge_and_lasso
from elam_cvx.feasible.region import Region
from elam_cvx.feasible.terms import Terms
from elam_cvx.losses import LOSSES, Loss, PiecewiseQuadratic
from elam_cvx.objective.ordered import OrderedPairs
from elam_cvx.objective.pairs import Pairs
from elam_cvx.problem.options import ProblemOptions


def refusal(what: str) -> ValueError:
    return ValueError(f"No proof can be written: {what}.")


def check_covered(options: ProblemOptions, names: tuple[str, ...]) -> None:
    """Refuse the options that the checker does not cover, as far as that needs no data."""
    loss = options.checked_loss()
    if not loss.convex:
        raise refusal(f"the {loss.name} loss is not convex")
    if type(loss) not in (*LOSSES.values(), PiecewiseQuadratic):
        raise refusal(f"the checker knows only the built-in losses, and not {loss.name}")
    if options.limit(len(names)):
        raise refusal("max_models is proven by a search, which the checker cannot repeat")
    for term in Terms.of(names, None, options.penalty).penalties:
        if type(term) not in (Ridge, Lasso, ShareDistance):
            raise refusal("the checker knows only the penalties Ridge, Lasso and ShareDistance")


@dataclass(frozen=True, eq=False)
class Claim:
    """A claim states the bounds, the constraints and the penalties in the checker's terms.

    ``share_distances`` has the strength and the shares of each such penalty.
    """

    box: Box
    constraints: ConeProgram
    ridge: float
    lasso: float
    share_distances: list[tuple[float, np.ndarray]]

    @classmethod
    def of(cls, options: ProblemOptions, names: tuple[str, ...], region: Region) -> Claim:
        check_covered(options, names)
        program = region.constraint_program
        if not program.is_linear or len(program.c) > len(names):
            raise refusal("the checker knows only linear constraints on the weights themselves")
        penalties = Terms.of(names, None, options.penalty).penalties
        ridge, lasso = (
            float(sum(term.strength for term in penalties if type(term) is kind))
            for kind in (Ridge, Lasso)
        )
        pulls = [
            (float(term.strength), term.targets(term.shares, names))
            for term in penalties
            if type(term) is ShareDistance
        ]
        # No multiplier cancels a slope to the last digit, so an open end takes a constraint's.
        given, stated = region.bounds, region.stated_bounds()
        box = Box(
            np.where(np.isinf(given.lower), np.fmax(given.lower, stated.lower), given.lower),
            np.where(np.isinf(given.upper), np.fmin(given.upper, stated.upper), given.upper),
        )
        return cls(box, program, ridge, lasso, pulls)

    def program(self) -> ConeProgram:
        """Return the cone program with the penalty added. The constraints' rows come first."""
        square = self.constraints.P
        for strength, shares in self.share_distances:
            offsets = np.eye(len(shares)) - shares[:, None]
            square = square + sparse.csc_array(2 * strength * offsets.T @ offsets)
        return with_ridge_and_lasso(
            replace(self.constraints, P=square), self.box, self.ridge, self.lasso
        )

    @property
    def rows(self) -> np.ndarray:
        """These are the positions of the constraints that involve a weight."""
        return np.flatnonzero(abs(self.constraints.A).sum(axis=1))

    def to_dict(self) -> dict[str, Any]:
        program, A = self.constraints, sparse.csr_array(self.constraints.A)
        return {
            "lower": self.box.lower,
            "upper": self.box.upper,
            "ridge": self.ridge,
            "lasso": self.lasso,
            "share_distances": [{"strength": k, "shares": v} for k, v in self.share_distances],
            "constraints": [
                {
                    "columns": A.indices[A.indptr[k] : A.indptr[k + 1]],
                    "factors": A.data[A.indptr[k] : A.indptr[k + 1]],
                    "equality": bool(k < program.n_equalities),
                    "limit": program.b[k],
                }
                for k in self.rows
            ],
        }


def describe_loss(loss: Loss) -> dict[str, Any]:
    if type(loss) is not PiecewiseQuadratic:
        return {"name": loss.name, **{key: float(v) for key, v in loss.get_params().items()}}
    constant, terms = loss.pieces().convex_terms()
    return {"name": loss.name, "constant": constant, "terms": [list(term) for term in terms]}


def arrays_of(pairs: Pairs) -> dict[str, np.ndarray]:
    """Return the proof's data. An order goes as it was given, and not as our splits of it."""
    block = pairs.as_given("A proof")
    if isinstance(pairs, OrderedPairs):
        kept = np.flatnonzero(np.bincount(block.rows))  # the rows that are in some pair
        rows = replace(pairs.rows, X=None).take(kept)
        block = Block(raw=block.raw, side=np.zeros(len(kept), np.uint8), keep=kept)
        arrays = rows.y.arrays() | {"weight": rows.full_weight / rows.full_weight.max()}
        strata = rows.strata
    else:
        arrays = {
            "y": 1 - block.side.astype(np.int8),
            "weight": block.weighted(np.ones(len(block))),
        }
        strata = block.strata
    arrays["strata"] = np.zeros(len(block), dtype=int) if strata is None else strata
    if not block.is_sparse:
        return arrays | {"scores": np.asarray(block.stored(), dtype=float)}
    entries = block.stored().tocoo()
    return arrays | {"rows": entries.row, "columns": entries.col, "values": entries.data}
