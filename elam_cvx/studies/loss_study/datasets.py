"""A loss study's data sets, their splits, and the rows that a blend is fitted and judged on."""

from __future__ import annotations

import warnings
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from elam_cvx.errors import BlendWarning
from elam_cvx.metrics.inputs import as_labels, as_weights, split_classes
from elam_cvx.problem import PairwiseProblem
from elam_cvx.stacking.base_models import count_rows
from elam_cvx.stacking.folds import Fold
from elam_cvx.studies.evaluation.splits import outer_folds


@dataclass(frozen=True, eq=False)
class Dataset:
    """Out-of-fold scores, or features with the base models to stack on them.

    Attributes
    ----------
    X : array or DataFrame
        A column for each model; or, with ``estimators``, whatever those take.
    y : array of shape (n_rows,)
    name : str
    estimators : optional
        As in `ELAMClassifier`. They are fitted within each training split.
    cv : int, splitter, list of (train, test) or array of fold labels, optional
        This data set's own splits, in place of the study's.
    time : array of shape (n_rows,), optional
        Test on each of ``cv`` periods in turn, after training on the earlier ones.
    groups : array of shape (n_rows,), optional
        Rows of one group stay on one side of every split that the study makes.
    sample_weight, strata : array of shape (n_rows,), optional
        As in `ELAMBlender.fit`. Held-out AUC is weighted, and covers all held-out pairs.
    """

    X: Any = field(repr=False)
    y: Any = field(repr=False)
    _: KW_ONLY
    name: str = "data"
    estimators: Any = None
    cv: Any = field(default=None, repr=False)
    time: Any = field(default=None, repr=False)
    groups: Any = field(default=None, repr=False)
    sample_weight: Any = field(default=None, repr=False)
    strata: Any = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Rows:
    """Scores, with what else is known of their rows."""

    scores: pd.DataFrame
    positive: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None
    strata: np.ndarray | None

    @classmethod
    def of(cls, data: Dataset, rows: np.ndarray, scores: pd.DataFrame) -> Rows:
        others = (pick(column, rows) for column in (data.sample_weight, data.groups, data.strata))
        return cls(scores, split_classes(data.y)[1][rows], *others)

    def take(self, rows: np.ndarray) -> Rows:
        others = (pick(column, rows) for column in (self.weight, self.groups, self.strata))
        return Rows(self.scores.iloc[rows], self.positive[rows], *others)


def pick(column: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if column is None else column[rows]


def prepare(data: Dataset, cv: Any, repeats: int, seed: int) -> Dataset:
    """Check the data, and give it arrays for columns and a list of splits for ``cv``."""
    y = as_labels(data.y, "y", count_rows(data.X))
    weight = as_weights(data.sample_weight, split_classes(y)[1])
    groups = None if data.groups is None else as_labels(data.groups, "groups", len(y))
    strata = None if data.strata is None else as_labels(data.strata, "strata", len(y))
    X = data.X
    if data.estimators is None:
        names = PairwiseProblem(X, y, sample_weight=weight, strata=strata).names
        X = pd.DataFrame(np.asarray(X).reshape(len(y), -1), columns=list(names), copy=False)

    cv = cv if data.cv is None else data.cv
    shuffled = isinstance(cv, Integral) and data.time is None
    if repeats > 1 and not shuffled:
        warnings.warn(
            f"{data.name!r} has its own splits, which are used once: repeats does not apply.",
            BlendWarning,
            stacklevel=3,
        )
    splits = [
        split
        for state in range(seed, seed + (repeats if shuffled else 1))
        for split in outer_folds(
            cv, X, y, groups=groups, time=data.time, weight=weight, random_state=state
        )
    ]
    # A split that comes up again is no new evidence, and would narrow the intervals.
    distinct = list({(a.tobytes(), b.tobytes()): (a, b) for a, b in splits}.values())
    if len(distinct) < len(splits):
        warnings.warn(
            f"Only {len(distinct)} of the {len(splits)} splits of {data.name!r} differ, as happens "
            "with few groups. Each is used once.",
            BlendWarning,
            stacklevel=3,
        )
    return replace(data, X=X, y=y, cv=distinct, groups=groups, sample_weight=weight, strata=strata)


def judgeable(splits: list[Fold], positive: np.ndarray, weight: np.ndarray | None) -> list[Fold]:
    """The splits whose test rows have an AUC."""
    counted = np.ones(len(positive), dtype=bool) if weight is None else weight > 0
    return [s for s in splits if len(np.unique(positive[s[1]][counted[s[1]]])) == 2]


def rebalance(rows: np.ndarray, positive: np.ndarray, rate: float, seed: int) -> np.ndarray:
    """Drop rows of one class until ``rate`` of the rest are positive, but keep two of each.

    With one seed, a more extreme rate keeps a subset of a milder one's rows.
    """
    order = np.random.default_rng(seed).permutation(rows)
    ones, zeros = order[positive[order]], order[~positive[order]]
    odds = rate / (1 - rate)
    kept = (ones[: max(2, round(odds * len(zeros)))], zeros[: max(2, round(len(ones) / odds))])
    return np.sort(np.concatenate(kept))
