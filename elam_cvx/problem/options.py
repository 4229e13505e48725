"""Everything but the data, checked, so that estimators can refuse it before any fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from elam_cvx import defaults
from elam_cvx.data.block import Columns
from elam_cvx.errors import InfeasibleError
from elam_cvx.feasible.box import Box
from elam_cvx.feasible.penalised_box import PenalisedBox
from elam_cvx.feasible.region import Region
from elam_cvx.feasible.terms import Terms
from elam_cvx.losses import Loss, resolve_loss
from elam_cvx.losses.checks import check_loss, check_never_rises
from elam_cvx.objective.base import Objective
from elam_cvx.objective.combined import Max
from elam_cvx.objective.pairs import Pairs
from elam_cvx.objective.partial import PartialRisk
from elam_cvx.objective.risk import PairRisk
from elam_cvx.objective.strata import StratifiedPairs
from elam_cvx.objective.sums.choice import Summation
from elam_cvx.problem.own_solver import OwnSolver
from elam_cvx.solve.policy import choose
from elam_cvx.validation.columns import as_vector, is_by_name
from elam_cvx.validation.settings import as_choice, as_count, as_positive, as_rate

AGGREGATES = ("pooled", "macro", "worst")


@dataclass(frozen=True, kw_only=True, eq=False)
class OptionFields:
    """These are the arguments of `PairwiseProblem` that are not data, with their defaults.

    A class that only carries them, as a study's instance does, inherits from this one.
    """

    loss: Any = defaults.LOSS
    C: float = defaults.C
    bounds: Any = None
    constraints: Any = None
    penalty: Any = None
    max_models: int | None = None
    max_fpr: float | None = None
    aggregate: str = defaults.AGGREGATE
    pos_label: Any = None


@dataclass(frozen=True, kw_only=True)
class ProblemOptions(OptionFields):
    """The options of a problem, with their checks and the pieces that they state."""

    @classmethod
    def of(cls, holder: object, **changes: Any) -> Self:
        """Build the options from an estimator's attributes or a command's flags, by name."""
        names = (field.name for field in fields(cls) if hasattr(holder, field.name))
        return cls(**({name: getattr(holder, name) for name in names} | changes))

    def checked_loss(self) -> Loss:
        """Check the options that need no names, and return a private copy of the loss."""
        as_positive(self.C, "C")
        as_choice(self.aggregate, "aggregate", AGGREGATES)
        loss = resolve_loss(self.loss)
        check_loss(loss)
        if self.max_models is not None:
            as_count(self.max_models, "max_models")
            if not loss.convex:
                raise ValueError(
                    f"max_models needs a convex loss for its bounds, unlike {loss.name}."
                )
        if self.max_fpr is not None:
            as_rate(self.max_fpr, "max_fpr")
        if self.is_partial:
            check_never_rises(loss)
        return loss

    @property
    def is_partial(self) -> bool:
        return self.max_fpr is not None and self.max_fpr < 1

    @property
    def kinks(self) -> str:
        """This names the option, if any, that makes the objective a maximum and not a mean."""
        if self.is_partial:
            return "max_fpr"
        return "aggregate='worst'" if self.aggregate == "worst" else ""

    def check_is_mean(self, what: str) -> None:
        if self.kinks:
            raise ValueError(
                f"{what} needs a mean over fixed pairs, which {self.kinks} does not give."
            )

    def check_rate(self, ordered: bool) -> None:
        if ordered and self.max_fpr is not None:
            raise ValueError(
                "max_fpr is a share of the negatives, and grades, survival times and preferences "
                "have no class of negatives. Leave it out."
            )

    def limit(self, n_models: int) -> int | None:
        """Return ``max_models`` if it is less than ``n_models``, and otherwise None."""
        return self.max_models if (self.max_models or n_models) < n_models else None

    def weighted(self, pairs: Pairs) -> Pairs:
        """Return the pairs, each with the weight that ``aggregate`` gives it."""
        self.check_rate(pairs.ordered)
        if self.aggregate == "pooled":
            return pairs
        if not (isinstance(pairs, StratifiedPairs) and pairs.has_strata):
            raise ValueError(
                f"aggregate={self.aggregate!r} combines the risks of strata, but there are none. "
                "Give strata, or for a stack pairs='within-fold'."
            )
        return pairs.balanced() if self.aggregate == "macro" else pairs

    def objective(self, pairs: Pairs, summation: Summation) -> Objective:
        def risk(some: Pairs) -> PairRisk:
            if self.max_fpr is None or not self.is_partial:
                return PairRisk(some, summation.loss, summation)
            return PartialRisk(some, summation.loss, summation, float(self.max_fpr))

        if self.aggregate == "worst" and isinstance(pairs, StratifiedPairs):
            return Max([risk(stratum) for stratum in pairs.each()])
        return risk(pairs)

    def box(self, names: Sequence[str]) -> Box:
        if self.bounds is None:
            return Box.up_to(float(self.C), len(names))
        if not isinstance(self.bounds, list | tuple | np.ndarray) or len(self.bounds) != 2:
            raise ValueError(
                "bounds must be a pair (lower, upper), each a number, one number a model, or a "
                f"mapping by name; not {self.bounds!r:.80}."
            )
        ends = []
        sides = (("lower", 0.0, -math.inf), ("upper", float(self.C), math.inf))
        for given, (side, usual, infinite) in zip(self.bounds, sides, strict=True):
            if not is_by_name(given) and (
                given is None or np.isscalar(given) or getattr(given, "shape", None) == ()
            ):
                given = np.full(len(names), infinite if given is None else given)
            ends.append(as_vector(given, f"bounds: {side}", names, usual, finite=False))
        lower, upper = ends
        if (empty := (lower > upper) | (lower == math.inf) | (upper == -math.inf)).any():
            j = int(empty.argmax())
            raise ValueError(
                f"bounds: no weight of {names[j]!r} lies from the lower bound {lower[j]:g} to the "
                f"upper bound {upper[j]:g}."
            )
        return Box(lower, upper)

    def region(self, names: Sequence[str], columns: Columns) -> Region:
        bounds, limit = self.box(names), self.limit(len(names))
        if limit and (required := np.count_nonzero(bounds.origin)) > limit:
            raise InfeasibleError(
                f"bounds keeps {required} weights from 0, which contradicts max_models={limit}."
            )
        region = region_of(bounds, names, columns, self.constraints, self.penalty)
        if limit:
            region.check(limit)
        return region


def region_of(
    bounds: Box,
    names: Sequence[str],
    columns: Columns,
    constraints: Any,
    penalty: Any,
    needs_blend: bool = True,
) -> Region:
    """Return the simplest kind of region that holds these terms.

    With ``needs_blend``, constraints that only w = 0 meets count as a contradiction.
    """
    terms = Terms.of(names, constraints, penalty, bounds.is_signed)
    if not terms:
        return Region(bounds, columns).only(~columns.constant)
    if PenalisedBox.suits(terms):
        return PenalisedBox(bounds, columns, terms).only(~columns.constant)
    from elam_cvx.feasible.modelled_region import ModelledRegion

    return ModelledRegion(bounds, columns, terms, needs_blend)


def check_budget(
    tol: Any = 1.0, max_iter: Any = None, time_limit: Any = None, rtol: Any = 0
) -> None:
    as_positive(tol, "tol")
    if rtol != 0 and as_positive(rtol, "rtol") >= 1:
        raise ValueError(f"rtol is a share of the objective, so it must be below 1; got {rtol}.")
    if max_iter is not None:
        as_count(max_iter, "max_iter", least=0)
    if time_limit is not None and time_limit != 0:
        as_positive(time_limit, "time_limit", finite=False)


def check_solver(solver: str | OwnSolver, loss: Loss, kinks: str) -> None:
    if isinstance(solver, str):
        choose(solver, loss, kinks)
    elif isinstance(solver, type) or not callable(getattr(solver, "solve", None)):
        raise ValueError(
            f"solver must be a name, or an instance with a solve(task) method; got {solver!r}."
        )
