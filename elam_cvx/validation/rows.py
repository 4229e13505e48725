"""Labelled rows, checked once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elam_cvx.errors import NoPairsError
from elam_cvx.labels import Order, as_ranked
from elam_cvx.validation import columns
from elam_cvx.validation.classes import (
    as_class_scores,
    check_axis_order,
    check_finite_scores,
    has_class_axis,
    one_class,
    with_label_columns,
)
from elam_cvx.validation.targets import (
    Classes,
    Labels,
    Ordered,
    PositiveClass,
    Target,
    TwoClasses,
    Wanted,
)

MOST_CLASSES = 1_000
MANY_STRATA = 20  # from which they are a sample of strata, and not all that there are


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked rows, which are ``X`` and arrays with one value a row. Both classes have some weight.

    Attributes
    ----------
    X : anything with rows, or None
        Features as they were given; or, from `of_scores`, a matrix of floats.
    y : ndarray or Order
        Only `of_ranked` and `of_scores` accept an order.
    classes : ndarray of shape (2,)
        The second is the positive one.
    is_positive : ndarray of bool
        From `of_several`, it may have a column for each of more ``classes``, or for each label.
        With an order it is `Order.upper_half`, and says nothing about the pairs.
    names : tuple of str
        Of the models, if ``X`` holds scores.
    named : bool
        False if those names were made up.
    only_ranks : bool
        Whether a fit ends with the ranking, and has no probabilities or decisions.
    may_have_gaps : bool
        Whether NaN among the scores stands for a missing one, which is yet to be filled in.
    """

    X: Any
    y: Any
    classes: np.ndarray
    is_positive: np.ndarray
    weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    strata: np.ndarray | None = None
    names: tuple[str, ...] = ()
    named: bool = False
    only_ranks: bool = False
    may_have_gaps: bool = False

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        strata: Any = None,
        pos_label: Any = None,
    ) -> Rows:
        refuse_order(y)
        labels = columns.as_labels(y, "y", None if X is None else count_rows(X))
        classes = columns.two_classes(columns.distinct_labels(labels), labels.dtype, pos_label)
        return cls(X, labels, classes, labels == classes[1])._with(sample_weight, groups, strata)

    @classmethod
    def of_ranked(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        strata: Any = None,
        pos_label: Any = None,
    ) -> Rows:
        """Check rows as `of` does, where ``y`` may be anything that `as_ranked` takes."""
        if not isinstance(y := as_ranked(y), Order):
            return cls.of(X, y, sample_weight, groups=groups, strata=strata, pos_label=pos_label)
        if pos_label is not None:
            raise ValueError(f"pos_label is for two classes, and y holds {y.noun}.")
        y = y if X is None else y.on_rows(count_rows(X))
        rows = cls(X, y, np.array([False, True]), y.upper_half(), only_ranks=True)
        if y.lack():
            raise rows.no_pairs()
        return rows._with(sample_weight, groups, strata)

    @classmethod
    def of_several(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        strata: Any = None,
        pos_label: Any = None,
    ) -> Rows:
        """Check rows as `of` does, where ``y`` may have several classes or several labels."""
        refuse_order(y)
        labels, n_rows = columns.as_array(y, "y"), None if X is None else count_rows(X)
        if labels.ndim == 2 and labels.shape[1] > 1:
            classes = np.array(columns.column_names(y) or range(labels.shape[1]))
            each = zip(labels.T, classes, strict=True)
            marks = np.column_stack([_marks(column, name, n_rows) for column, name in each])
            labels = marks if np.isnan(marks).any() else labels
            return cls(X, labels, classes, marks == 1)._with(sample_weight, groups, strata)
        labels = columns.as_labels(labels, "y", n_rows)
        found = columns.distinct_labels(labels)
        if len(found) <= 2 or columns.is_continuous(found):
            return cls.of(
                X, labels, sample_weight, groups=groups, strata=strata, pos_label=pos_label
            )
        classes, codes = columns.as_codes(labels, "y", len(labels))
        if len(classes) > MOST_CLASSES:
            raise ValueError(f"y has {len(classes):,} classes, and the most is {MOST_CLASSES:,}.")
        is_positive = codes[:, None] == np.arange(len(classes))
        return cls(X, labels, classes, is_positive)._with(sample_weight, groups, strata)

    def _with(self, sample_weight: Any, groups: Any, strata: Any) -> Rows:
        n_rows, weight = len(self), None
        if sample_weight is not None:
            weight = columns.as_weights(sample_weight, n_rows)
            self.target.check_weights(weight)
        groups = None if groups is None else columns.as_labels(groups, "groups", n_rows)
        strata = None if strata is None else columns.as_labels(strata, "strata", n_rows)
        return replace(self, weight=weight, groups=groups, strata=strata)

    @classmethod
    def of_any_scores(
        cls, scores: Any, y: Any, sample_weight: Any = None, gaps: bool = False, **others: Any
    ) -> Rows:
        """Check scores as `of_scores` does, where they may have an axis for the classes.

        Of two classes, only the positive one's scores are kept.
        """
        if not has_class_axis(scores):
            return cls.of_scores(scores, y, sample_weight, **others).with_gaps(gaps)
        if len(shape := np.shape(y)) == 2:
            scores = with_label_columns(scores, shape[1])
        rows = cls.of_several(scores, y, sample_weight, **others)
        has_two, in_order = type(rows.target) is TwoClasses, rows.classes
        if has_two:
            in_order = np.sort(in_order)
        if not columns.is_mapping(scores):
            marks = rows.y[:, None] == in_order if has_two else rows.is_positive
            check_axis_order(scores := as_class_scores(scores, in_order.tolist()), marks)
        if has_two:
            scores = one_class(scores, in_order, rows.classes[1])
            return cls.of_scores(scores, y, sample_weight, **others).with_gaps(gaps)
        X, given = as_class_scores(scores, rows.classes.tolist()), columns.column_names(scores)
        names = columns.model_names(given, X.shape[2])
        check_finite_scores(X, rows.classes.tolist(), names, gaps)
        return replace(rows, X=X, names=names, named=given is not None).with_gaps(gaps)

    @classmethod
    def of_scores(
        cls, scores: Any, y: Any, sample_weight: Any = None, *, names: Any = None, **others: Any
    ) -> Rows:
        """Check a matrix of scores and its labels.

        NaN is left for `finite`, or for a pass that has to be made anyway.
        """
        matrix = columns.as_scores(scores)
        if 0 in matrix.shape:
            lacking = "feature" if matrix.shape[0] else "sample"
            raise ValueError(
                f"scores has 0 {lacking}(s) (shape={matrix.shape}) while a minimum of 1 is "
                "required."
            )
        given = columns.column_names(scores) if names is None else names
        names = columns.model_names(given, matrix.shape[1])
        rows = (cls.of_ranked if isinstance(y, Order) else cls.of)(
            matrix, y, sample_weight, **others
        )
        return replace(rows, names=names, named=given is not None)

    def finite(self) -> Rows:
        columns.check_finite(self.flat_scores(), self.names, gaps=self.may_have_gaps)
        return self

    def with_gaps(self, allowed: bool) -> Rows:
        """Return the same scores, of which some may be missing if that is ``allowed``."""
        if not allowed:
            return self
        if columns.is_sparse(self.X):
            raise ValueError('missing="fill" needs dense scores. A sparse matrix has 0 for a gap.')
        gaps = np.isnan(self.X)
        columns.check_some_score((gaps.all(axis=-1).T & self.counted).T)
        if (empty := gaps[self.counted].reshape(-1, len(self.names)).all(axis=0)).any():
            raise ValueError(
                f"The model {self.names[empty.argmax()]!r} has no score. Leave it out."
            )
        return replace(self, may_have_gaps=True).finite()

    def __len__(self) -> int:
        return len(self.y)

    @property
    def order(self) -> Order | None:
        return self.y if isinstance(self.y, Order) else None

    def no_pairs(self) -> NoPairsError:
        """Return the error for rows that have been found to make no pair."""
        if self.order is not None and (lack := self.order.lack()):
            return NoPairsError(f"y makes no pair: {lack}.")
        given = {"strata": self.strata, "sample_weight": self.weight}
        causes = " and ".join(name for name, values in given.items() if values is not None)
        return NoPairsError(f"With these {causes}, no pair of y is left.")

    def stratum_codes(self) -> np.ndarray | None:
        """Return a small whole number for each row's stratum, if there are strata."""
        if self.strata is None:
            return None
        import pandas as pd

        codes = pd.factorize(self.strata, size_hint=1_000)[0]
        return codes.astype(np.min_scalar_type(codes.max(initial=0)))

    @property
    def target(self) -> Target:
        """The labels, as the type that answers for their kind."""
        if self.order is not None:
            return Ordered(self.classes, self.is_positive)
        kind = TwoClasses if self.is_positive.ndim == 1 else Classes if self.exclusive else Labels
        return kind(self.classes, self.is_positive, self.known)

    def flat_scores(self) -> Any:
        """Return a view of the scores as a matrix, with a line for each row and class."""
        return self.X if self.X.ndim == 2 else self.X.reshape(-1, self.X.shape[-1])

    def flat(self) -> Rows:
        """Return those lines as two-class rows. A line is positive if its row has its class."""
        if (marks := self.is_positive.ravel()).shape == self.is_positive.shape:
            return self
        weight = None if (by_label := self.label_weights()) is None else by_label.ravel()
        about: dict[str, Any] = {"names": self.names, "may_have_gaps": self.may_have_gaps}
        return Rows(self.flat_scores(), marks, np.array([False, True]), marks, weight, **about)

    @property
    def known(self) -> np.ndarray | None:
        """A mask of the labels that each row has, or None if no row lacks one."""
        if self.exclusive or self.y.dtype.kind != "f":
            return None
        return None if (known := ~np.isnan(self.y)).all() else known

    def label_weights(self) -> np.ndarray | None:
        """Return weights in the shape of ``is_positive``, with 0 where a label is not known."""
        if (known := self.known) is None and self.weight is None:
            return None
        weight = np.broadcast_to(self.full_weight, self.is_positive.T.shape).T
        return weight if known is None else weight * known

    @property
    def exclusive(self) -> bool:
        """Tell whether each row has one class, as opposed to any number of labels."""
        return len(self.y.shape) == 1

    @property
    def kinds(self) -> np.ndarray:
        return self.target.kinds

    @property
    def wanted(self) -> Wanted:
        return self.target.wanted

    @property
    def positive(self) -> PositiveClass:
        return PositiveClass(self.classes[1], int(self.classes[1] > self.classes[0]))

    @property
    def counted(self) -> np.ndarray:
        """A mask of the rows whose weight is not 0."""
        return np.ones(len(self), dtype=bool) if self.weight is None else self.weight > 0

    @property
    def full_weight(self) -> np.ndarray:
        return np.ones(len(self)) if self.weight is None else self.weight

    def independent_units(self) -> np.ndarray | None:
        """Return codes for the sets of rows that depend on each other, or None if no rows do.

        They are the groups; or else the strata, if those are many, as queries are.
        """
        if self.groups is not None:
            return columns.as_codes(self.groups, "groups", len(self))[1]
        if self.strata is None:
            return None
        labels, codes = columns.as_codes(self.strata, "strata", len(self))
        return codes if len(labels) >= MANY_STRATA else None

    def has_pairs(self, positions: np.ndarray) -> Any:
        """Tell whether these rows have a pair within a stratum; of several classes, for each."""
        if self.weight is not None:
            positions = positions[self.weight[positions] > 0]
        if self.order is not None:
            some = replace(self, X=None).take(positions)
            splits = some.y.splits(some.stratum_codes())
            sides = ((s.codes[s.is_positive], s.codes[~s.is_positive]) for s in splits)
            return np.bool_(any(np.isin(*both).any() for both in sides))
        marks = self.is_positive[positions]
        if self.known is not None:
            return np.array([own.has_pairs(positions) for own in replace(self, X=None).by_label()])
        if self.strata is None or not len(positions):
            return marks.any(axis=0) & ~marks.all(axis=0)
        codes = columns.as_codes(self.strata[positions], "strata", len(positions))[1]
        order = np.argsort(codes, kind="stable")
        marks, same = marks[order], np.diff(codes[order]) == 0
        return (marks[1:] != marks[:-1])[same].any(axis=0)

    def by_label(self) -> Iterator[Rows]:
        """Yield each label's two-class rows. Those that lack the label have the weight 0."""
        weights = self.label_weights()
        for k, marks in enumerate(self.is_positive.T):
            own = {"y": marks, "is_positive": marks, "classes": np.array([False, True])}
            X, weight = (None if each is None else each[:, k] for each in (self.X, weights))
            yield replace(self, X=X, weight=weight, **own)

    def has_both_classes(self, positions: np.ndarray) -> bool:
        return bool(self.has_pairs(positions).all())

    def take(self, positions: np.ndarray) -> Rows:
        """Return some of the rows, which need not have both classes."""
        names = ("X", "y", "is_positive", "weight", "groups", "strata")
        return replace(self, **{name: take(getattr(self, name), positions) for name in names})

    def with_scores(self, scores: np.ndarray, names: tuple[str, ...]) -> Rows:
        return replace(self, X=scores, names=names, named=True)


def refuse_order(y: Any) -> None:
    if isinstance(y, Order):
        raise ValueError(
            f"y holds {y.noun}, which have no classes, and so no probabilities, calibration or "
            "thresholds. ELAMRanker fits their ranking, and metrics.concordance measures it."
        )


def _marks(column: np.ndarray, label: Any, n_rows: int | None) -> np.ndarray:
    name = f"Label {str(label)!r} of y"
    values = columns.as_floats(columns.as_column(column, name, n_rows), name)
    if (other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        row = int(other.argmax())
        raise ValueError(f"{name} must hold 0 and 1, or NaN, but has {values[row]:g} in row {row}.")
    if not ((values == 0).any() and (values == 1).any()):
        raise ValueError(f"{name} must hold 0 and 1, and both of them.")
    return values


def count_rows(X: Any) -> int:
    if columns.is_mapping(X) and X:
        return count_rows(next(iter(X.values())))
    try:
        return int(X.shape[0] if hasattr(X, "shape") else len(X))
    except (IndexError, TypeError) as error:
        raise ValueError(f"X must hold one row a sample, not {X!r:.80}.") from error


def take(X: Any, positions: np.ndarray) -> Any:
    """Return rows by position, in the type that they came in."""
    if X is None or type(X) is np.ndarray or isinstance(X, Order):
        return None if X is None else X[positions]
    if columns.is_mapping(X):
        return {name: take(column, positions) for name, column in X.items()}
    if hasattr(X, "iloc"):
        return X.iloc[positions]
    from sklearn.utils import _safe_indexing

    return _safe_indexing(X, positions)
