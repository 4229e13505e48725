"""Ready-made constraints and penalties. All of them pickle.

They speak of shares, ``w / sum(w)``, because the size of ``w`` matters to the loss: forcing
``sum(w) == 1`` makes the blend rank worse.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import cvxpy as cp

__all__ = ["Lasso", "MaxShare", "MinShare", "NearShares", "Ridge", "ShareDistance", "Total"]

Models = str | int | Sequence[str | int] | None
Shares = Mapping[str, float] | Sequence[float]

# A row for each model's share is a dense matrix. Beyond so many, one row bounds the extreme share.
_MOST_LISTED_SHARES = 1_000


class Term:
    """A term is a constraint or a penalty that may refer to models by name."""

    def build(self, w: cp.Variable, names: Sequence[str]) -> Any:
        """Return a list of CVXPY constraints, or a convex scalar expression."""
        raise NotImplementedError

    def build_signed(self, w: cp.Variable, names: Sequence[str]) -> Any:
        """Return the constraints or the expression for weights that may be below 0."""
        return self.build(w, names)

    def _check(self, name: str, high: float = math.inf) -> None:
        value = getattr(self, name)
        if not (isinstance(value, Real) and math.isfinite(value) and 0 <= float(value) <= high):
            span = "of at least 0" if high == math.inf else f"from 0 to {high:g}"
            raise ValueError(
                f"{type(self).__name__}: {name} must be a number {span}, got {value!r}."
            )


class OnShares(Term):
    """A term on the shares, which needs weights of at least 0."""

    def build_signed(self, w: cp.Variable, names: Sequence[str]) -> Any:
        raise ValueError(
            f"{type(self).__name__} speaks of shares, which need weights of at least 0, but bounds "
            "allows negative ones. Raise the lower bounds to 0, or state a constraint on w itself."
        )

    def _position(self, model: Any, names: Sequence[str]) -> int:
        if str(model) in names:
            return list(names).index(str(model))
        if isinstance(model, Integral) and 0 <= int(model) < len(names):
            return int(model)
        raise ValueError(
            f"{type(self).__name__} names the unknown model {model!r}. "
            f"The models are: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
        )

    def targets(self, shares: Shares, names: Sequence[str]) -> np.ndarray:
        """Return one share for each model, summing to 1. A model that is not named gets 0."""
        if hasattr(shares, "items"):
            targets = np.zeros(len(names))
            for model, share in shares.items():
                targets[self._position(model, names)] = share
        else:
            targets = np.asarray(shares, dtype=float)
        if targets.shape != (len(names),) or not (
            np.isfinite(targets).all() and targets.min() >= 0 and targets.sum() > 0
        ):
            raise ValueError(
                f"{type(self).__name__}: shares must be {len(names)} numbers of at least 0, "
                f"not all 0, or a mapping from model names to such numbers; got {shares!r}."
            )
        return targets / targets.sum()


@dataclass(frozen=True)
class _Share(OnShares):
    share: float
    models: Models = None

    def __post_init__(self) -> None:
        self._check("share", 1.0)

    def _excess(self, w: cp.Variable, names: Sequence[str]) -> cp.Expression:
        if self.models is None:
            return w - self.share * w.sum()
        members = [self.models] if isinstance(self.models, str | int | np.integer) else self.models
        if len(members) == 0:
            raise ValueError(f"{type(self).__name__}: models is empty.")
        group = np.zeros(len(names))
        group[[self._position(model, names) for model in members]] = 1.0
        return (group - self.share) @ w


class MaxShare(_Share):
    """Cap a model's share of the total weight: ``w[j] <= share * sum(w)``.

    Pass it as ``constraints=``. Shares need weights of at least 0.

    Parameters
    ----------
    share : float in [0, 1]
        The greatest share allowed.
    models : str, int or list of them, optional
        The names or positions of the models whose joint share is capped. By default each model is
        capped on its own.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> from elam_cvx.constraints import MaxShare
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
    >>> y = [1, 1, 1, 0, 0, 0]
    >>> w = PairwiseProblem(scores, y, constraints=MaxShare(0.55)).solve().weights
    >>> (w / w.sum()).round(2).tolist()
    [0.45, 0.55]
    """

    def build(self, w: cp.Variable, names: Sequence[str]) -> list[cp.Constraint]:
        if self.models is None and len(names) > _MOST_LISTED_SHARES:
            return [w.max() <= self.share * w.sum()]
        return [self._excess(w, names) <= 0]


class MinShare(_Share):
    """Set a floor under a model's share of the total weight: ``w[j] >= share * sum(w)``.

    Pass it as ``constraints=``. Shares need weights of at least 0.

    Parameters
    ----------
    share : float in [0, 1]
        The least share allowed.
    models : str, int or list of them, optional
        The names or positions of the models whose joint share has the floor. By default each model
        has it on its own.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> from elam_cvx.constraints import MinShare
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
    >>> y = [1, 1, 1, 0, 0, 0]
    >>> w = PairwiseProblem(scores, y, constraints=MinShare(0.7, models=0)).solve().weights
    >>> (w / w.sum()).round(2).tolist()
    [0.7, 0.3]
    """

    def build(self, w: cp.Variable, names: Sequence[str]) -> list[cp.Constraint]:
        if self.models is None and len(names) > _MOST_LISTED_SHARES:
            return [w.min() >= self.share * w.sum()]
        return [self._excess(w, names) >= 0]


@dataclass(frozen=True)
class Total(Term):
    """Fix the sum of the weights: ``sum(w) == total``.

    Pass it as ``constraints=``. The size of the weights matters to the loss. On probabilities the
    free optimum sums to about 6 to 10, and a total of 1 tends to rank worse.

    Parameters
    ----------
    total : float
        The sum, at least 0.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> from elam_cvx.constraints import Total
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
    >>> y = [1, 1, 1, 0, 0, 0]
    >>> w = PairwiseProblem(scores, y, constraints=Total(1.0)).solve().weights
    >>> w.round(2).tolist()
    [0.71, 0.29]
    """

    total: float

    def __post_init__(self) -> None:
        self._check("total")

    def build(self, w: cp.Variable, names: Sequence[str]) -> list[cp.Constraint]:
        return [w.sum() == self.total]


@dataclass(frozen=True)
class NearShares(OnShares):
    """Keep each model's share near a target: ``|w[j] - shares[j] * sum(w)| <= within * sum(w)``.

    Pass it as ``constraints=``. Shares need weights of at least 0.

    Parameters
    ----------
    shares : sequence of float, or mapping from names to float
        The target shares, which are rescaled to sum to 1. A model that is not named gets 0.
    within : float in [0, 1]
        The greatest distance of a share from its target.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> from elam_cvx.constraints import NearShares
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
    >>> y = [1, 1, 1, 0, 0, 0]
    >>> w = PairwiseProblem(scores, y, constraints=NearShares([0.7, 0.3], 0.1)).solve().weights
    >>> (w / w.sum()).round(2).tolist()
    [0.6, 0.4]
    """

    shares: Shares
    within: float

    def __post_init__(self) -> None:
        self._check("within", 1.0)

    def build(self, w: cp.Variable, names: Sequence[str]) -> list[cp.Constraint]:
        targets = self.targets(self.shares, names)
        return [w <= (targets + self.within) * w.sum(), w >= (targets - self.within) * w.sum()]


@dataclass(frozen=True)
class _Penalty(Term):
    strength: float

    def __post_init__(self) -> None:
        self._check("strength")


class Ridge(_Penalty):
    """The ridge penalty is ``strength * sum(w ** 2)``, which spreads weight over similar models.

    Pass it as ``penalty=``.

    Parameters
    ----------
    strength : float
        The factor of the penalty, at least 0.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> from elam_cvx.constraints import Ridge
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
    >>> y = [1, 1, 1, 0, 0, 0]
    >>> w = PairwiseProblem(scores, y, penalty=Ridge(0.01)).solve().weights
    >>> w.round(2).tolist()
    [1.7, 1.88]
    """

    def build(self, w: cp.Variable, names: Sequence[str]) -> cp.Expression:
        import cvxpy as cp

        return self.strength * cp.sum_squares(w)


class Lasso(_Penalty):
    """The lasso penalty is ``strength * sum(|w|)``, which sets some weights to 0.

    Pass it as ``penalty=``.

    Parameters
    ----------
    strength : float
        The factor of the penalty, at least 0.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> from elam_cvx.constraints import Lasso
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
    >>> y = [1, 1, 1, 0, 0, 0]
    >>> w = PairwiseProblem(scores, y, penalty=Lasso(0.08)).solve().weights
    >>> w.round(2).tolist()
    [0.38, 0.0]
    """

    def build(self, w: cp.Variable, names: Sequence[str]) -> cp.Expression:
        return self.strength * w.sum()  # which needs no auxiliary variables

    def build_signed(self, w: cp.Variable, names: Sequence[str]) -> cp.Expression:
        import cvxpy as cp

        return self.strength * cp.norm1(w)


@dataclass(frozen=True)
class ShareDistance(OnShares):
    """Pull the shares toward targets, by the penalty ``strength * |w - shares * sum(w)|^2``.

    Pass it as ``penalty=``. Shares need weights of at least 0.

    Parameters
    ----------
    shares : sequence of float, or mapping from names to float
        The target shares, which are rescaled to sum to 1. A model that is not named gets 0.
    strength : float
        The factor of the penalty, at least 0.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> from elam_cvx.constraints import ShareDistance
    >>> scores = [[0.9, 0.6], [0.2, 0.8], [0.7, 0.3], [0.8, 0.4], [0.1, 0.7], [0.3, 0.2]]
    >>> y = [1, 1, 1, 0, 0, 0]
    >>> w = PairwiseProblem(scores, y, penalty=ShareDistance([0.7, 0.3], 0.1)).solve().weights
    >>> (w / w.sum()).round(2).tolist()
    [0.66, 0.34]
    """

    shares: Shares
    strength: float

    def __post_init__(self) -> None:
        self._check("strength")

    def build(self, w: cp.Variable, names: Sequence[str]) -> cp.Expression:
        import cvxpy as cp

        # A quadratic form needs no auxiliary variable, which keeps the certificate exact.
        targets = self.targets(self.shares, names)
        offsets = np.eye(len(names)) - targets[:, None]
        form = offsets.T @ offsets
        return self.strength * cp.quad_form(w, cp.psd_wrap(form))
