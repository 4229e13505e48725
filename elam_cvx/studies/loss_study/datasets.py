"""A loss study's data sets, their splits, and the rows that a blend is fitted and judged on."""

from __future__ import annotations

import warnings
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import BlendOptions
from elam_cvx.errors import BlendWarning
from elam_cvx.stacking.base_models import checked_models
from elam_cvx.stacking.cross_fit import cross_fit
from elam_cvx.stacking.folds import Fold, make_folds
from elam_cvx.stacking.scoring import all_columns
from elam_cvx.studies.evaluation.splits import outer_folds
from elam_cvx.validation.columns import as_column
from elam_cvx.validation.rows import Rows, refuse_order


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data set for `compare_losses` holds out-of-fold scores, or features and base models.

    Parameters
    ----------
    X : array or DataFrame
        The scores, with a column for each model. With ``estimators``, it is whatever those take.
        Scores for several classes or labels are an array of shape (n_rows, n_classes, n_models),
        or a mapping from models to matrices.
    y : array of shape (n_rows,), Graded, Survival or Preferences
        The labels. Of several classes or labels, an AUC is the mean over their subproblems. Of
        grades, survival times and preferences, it is the concordance within the strata.
    name : str
        The data set's name in tables and plots.
    estimators : optional
        The base models, as in `ELAMClassifier`. They are fitted within each training split.
    cv : int, splitter, list of (train, test) or array of fold labels, optional
        This data set's own splits, in place of the study's.
    time : array of shape (n_rows,), optional
        Each row's time. Each of ``cv`` periods is tested after training on the earlier ones.
    groups : array of shape (n_rows,), optional
        Each row's group. A group stays on one side of every split that the study makes.
    sample_weight, strata : array of shape (n_rows,), optional
        The rows' weights and strata, as in `ELAMBlender.fit`. The held-out AUC of classes is
        weighted, and covers all held-out pairs.
    pos_label : optional
        The label that high scores stand for. By default it is the greater one.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from elam_cvx.studies.loss_study import Dataset, compare_losses
    >>> X, progression = load_diabetes(return_X_y=True)
    >>> data = Dataset(X, progression > 140, name="diabetes", cv=2)
    >>> compare_losses(data, ["logistic"], n_jobs=1)["dataset"].tolist()
    ['diabetes', 'diabetes']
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
    pos_label: Any = None


@dataclass(frozen=True, eq=False)
class SplitDataset:
    """This is a `Dataset` that has been checked and split."""

    name: str
    rows: Rows
    estimators: Any
    splits: list[Fold]

    def scores(
        self, train: np.ndarray, test: np.ndarray, folds: int, seed: int
    ) -> tuple[Rows, Rows]:
        """Return the training rows' out-of-fold scores, and the refitted models' test scores."""
        trained, tested = self.rows.take(train), self.rows.take(test)
        if self.estimators is None:
            return trained, tested
        try:
            models, columns = checked_models(self.estimators, trained)
            found = cross_fit(models, trained, make_folds(folds, trained, seed), seed)
            held_out = all_columns(found.fitted, tested.X, tested.wanted, tested.may_have_gaps)
        except ValueError as error:
            raise ValueError(f"Data set {self.name!r}: {error}") from error
        names = tuple(chain(*columns.values()))
        trained = trained.take(found.positions).with_scores(found.scores, names)
        tested, gaps = tested.with_scores(held_out, names), tested.may_have_gaps
        return trained.with_gaps(gaps), tested


def prepare(data: Dataset, options: BlendOptions, cv: Any, repeats: int, seed: int) -> SplitDataset:
    about = {"groups": data.groups, "strata": data.strata, "pos_label": data.pos_label}
    if data.estimators is None:
        rows = Rows.of_any_scores(data.X, data.y, data.sample_weight, options.fills, **about)
        rows.finite()
    else:
        refuse_order(data.y)
        rows = Rows.of_several(data.X, as_column(data.y, "y"), data.sample_weight, **about)
        rows = replace(rows, may_have_gaps=options.fills)
    kind_of(rows).check(replace(options, pos_label=data.pos_label))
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
        for split in outer_folds(cv, rows, data.time, state)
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
    return SplitDataset(data.name, rows, data.estimators, distinct)


def rebalance(rows: np.ndarray, is_positive: np.ndarray, rate: float, seed: int) -> np.ndarray:
    """Drop rows of one class until ``rate`` of the rest are positive, but keep two of each.

    With one seed, a more extreme rate keeps a subset of a milder one's rows.
    """
    order = np.random.default_rng(seed).permutation(rows)
    ones, zeros = order[is_positive[order]], order[~is_positive[order]]
    odds = rate / (1 - rate)
    kept = (ones[: max(2, round(odds * len(zeros)))], zeros[: max(2, round(len(ones) / odds))])
    return np.sort(np.concatenate(kept))
