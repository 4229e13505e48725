"""A fitted ranking as plain data: a score for each row, with no probability and no decision."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from elam_cvx.blend.fill import Fill
from elam_cvx.blend.format import sum_arguments
from elam_cvx.blend.scales import Transform
from elam_cvx.blend.weighted import WeightedSum

ONLY_RANKS = (
    "A ranking has no classes, and so no probabilities, calibration or thresholds. It gives one "
    "score a row."
)


class _OnlyRanks(ValueError, AttributeError):
    """The error for asking a ranking to decide, which also makes ``hasattr`` False."""


@dataclass(frozen=True, eq=False)
class FrozenRanking(WeightedSum):
    """A fitted ranking as plain data.

    Its score is the sum of the scaled columns times ``weights``, which are not normalised.

    ``digest`` is a hash of the training rows' scores, by which `evaluate` recognises those rows.
    """

    names: tuple[str, ...]
    weights: np.ndarray
    scale: str
    transforms: Mapping[str, Transform]
    named: bool = True
    fill: Fill | None = None
    reversed: Mapping[str, float] | None = None
    digest: str = ""

    estimator, measure = "ELAMRanker", "concordance"
    cost = operating_point = pos_label = None
    has_thresholds = False

    @property
    def factors(self) -> np.ndarray:
        return self.weights

    @property
    def classes(self) -> np.ndarray:
        return np.zeros(0)

    @property
    def threshold(self) -> NoReturn:
        raise _OnlyRanks(ONLY_RANKS)

    @property
    def wanted(self) -> NoReturn:
        raise _OnlyRanks(ONLY_RANKS)

    def wanted_as(self, known: Any) -> NoReturn:
        raise ValueError(ONLY_RANKS)

    @property
    def parts(self) -> tuple[FrozenRanking, ...]:
        return (self,)

    def fitted_on(self, score: np.ndarray) -> FrozenRanking:
        return replace(self, digest=_digest(score))

    def was_fitted_on(self, score: np.ndarray) -> bool:
        return self.digest == _digest(score)

    def labelled(self, classes: Any) -> FrozenRanking:
        return self

    def coded(self) -> FrozenRanking:
        return replace(self, named=True)

    def check_classes(self, classes: np.ndarray, exclusive: bool) -> None:
        """Accept any classes, since a ranking can be judged by any labels."""

    def with_cost(self, cost: float | None) -> FrozenRanking:
        if cost is not None:
            raise ValueError(ONLY_RANKS)
        return self

    def with_operating_point(self, point: Mapping[str, float]) -> NoReturn:
        raise ValueError(ONLY_RANKS)

    def margin(self, blended: np.ndarray) -> np.ndarray:
        return blended

    def decide(self, blended: np.ndarray) -> np.ndarray:
        return blended

    def stated(self, blended: np.ndarray) -> np.ndarray:
        return np.full(len(blended), np.nan)

    outcomes = stated

    def probabilities(self, blended: np.ndarray) -> NoReturn:
        raise ValueError(ONLY_RANKS)

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "ranking", **self.sum_fields(), "digest": self.digest}

    @classmethod
    def from_dict(cls, data: Any) -> FrozenRanking:
        return cls(**sum_arguments(data), digest=str(data.get("digest", "")))


def _digest(score: np.ndarray) -> str:
    """Return a hash that ignores the rows' order."""
    return hashlib.sha256(np.sort(score + 0.0).astype("<f8").tobytes()).hexdigest()[:16]
