"""Labelled rows, checked once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elam_cvx.validation import columns
from elam_cvx.validation.classes import (
    as_class_scores,
    check_axis_order,
    check_finite_scores,
    has_class_axis,
    one_class,
    with_label_columns,
)
from elam_cvx.validation.targets import Classes, Labels, PositiveClass, Target, TwoClasses, Wanted

MOST_CLASSES = 1_000
MANY_STRATA = 20  # from which they are a sample of strata, and not all that there are


@dataclass(frozen=True, eq=False)
class Rows:
    """``X``, and arrays with one value a row. Both classes have some weight.

    Attributes
    ----------
    X : anything with rows, or None
        Features as they were given; or, from `of_scores`, a matrix of floats.
    classes : ndarray of shape (2,)
        The second is the positive one.
    is_positive : ndarray of bool
        From `of_several`, it may have a column for each of more ``classes``, or for each label.
    names : tuple of str
        Of the models, if ``X`` holds scores.
    named : bool
        False if those names were made up.
    """

    X: Any
    y: np.ndarray
    classes: np.ndarray
    is_positive: np.ndarray
    weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    strata: np.ndarray | None = None
    names: tuple[str, ...] = ()
    named: bool = False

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
        labels = columns.as_labels(y, "y", None if X is None else count_rows(X))
        classes = columns.two_classes(columns.distinct_labels(labels), labels.dtype, pos_label)
        return cls(X, labels, classes, labels == classes[1])._with(sample_weight, groups, strata)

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
        """Like `of`, but ``y`` may have more classes, or a column of 0 and 1 for each label."""
        labels, n_rows = columns.as_array(y, "y"), None if X is None else count_rows(X)
        if labels.ndim == 2 and labels.shape[1] > 1:
            classes = np.array(columns.column_names(y) or range(labels.shape[1]))
            marks = [
                _marks(column, name, n_rows) for column, name in zip(labels.T, classes, strict=True)
            ]
            return cls(X, labels, classes, np.column_stack(marks))._with(
                sample_weight, groups, strata
            )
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
    def of_any_scores(cls, scores: Any, y: Any, sample_weight: Any = None, **others: Any) -> Rows:
        """Like `of_scores`, but they may have an axis for the classes. Two keep only one's."""
        if not has_class_axis(scores):
            return cls.of_scores(scores, y, sample_weight, **others)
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
            return cls.of_scores(scores, y, sample_weight, **others)
        X, given = as_class_scores(scores, rows.classes.tolist()), columns.column_names(scores)
        names = columns.model_names(given, X.shape[2])
        check_finite_scores(X, rows.classes.tolist(), names)
        return replace(rows, X=X, names=names, named=given is not None)

    @classmethod
    def of_scores(
        cls, scores: Any, y: Any, sample_weight: Any = None, *, names: Any = None, **others: Any
    ) -> Rows:
        """NaN is left for `finite`, or for a pass that has to be made anyway."""
        matrix = columns.as_scores(scores)
        if 0 in matrix.shape:
            lacking = "feature" if matrix.shape[0] else "sample"
            raise ValueError(
                f"scores has 0 {lacking}(s) (shape={matrix.shape}) while a minimum of 1 is "
                "required."
            )
        given = columns.column_names(scores) if names is None else names
        names = columns.model_names(given, matrix.shape[1])
        rows = cls.of(matrix, y, sample_weight, **others)
        return replace(rows, names=names, named=given is not None)

    def finite(self) -> Rows:
        columns.check_finite(self.flat_scores(), self.names)
        return self

    def __len__(self) -> int:
        return len(self.y)

    @property
    def target(self) -> Target:
        """The labels, as the type that answers for their kind."""
        kind = TwoClasses if self.is_positive.ndim == 1 else Classes if self.exclusive else Labels
        return kind(self.classes, self.is_positive)

    def flat_scores(self) -> Any:
        """Return a view of the scores as a matrix, with a line for each row and class."""
        return self.X if self.X.ndim == 2 else self.X.reshape(-1, self.X.shape[-1])

    def flat(self) -> Rows:
        """Return those lines as two-class rows. A line is positive if its row has its class."""
        if (marks := self.is_positive.ravel()).shape == self.is_positive.shape:
            return self
        weight = None if self.weight is None else self.weight.repeat(len(self.classes))
        classes = np.array([False, True])
        return Rows(self.flat_scores(), marks, classes, marks, weight, names=self.names)

    @property
    def exclusive(self) -> bool:
        """Each row has one class, as opposed to any number of labels."""
        return self.y.ndim == 1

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
        marks = self.is_positive[positions]
        if self.strata is None or not len(positions):
            return marks.any(axis=0) & ~marks.all(axis=0)
        codes = columns.as_codes(self.strata[positions], "strata", len(positions))[1]
        order = np.argsort(codes, kind="stable")
        marks, same = marks[order], np.diff(codes[order]) == 0
        return (marks[1:] != marks[:-1])[same].any(axis=0)

    def has_both_classes(self, positions: np.ndarray) -> bool:
        return bool(self.has_pairs(positions).all())

    def take(self, positions: np.ndarray) -> Rows:
        """Some of the rows, which need not have both classes."""
        names = ("X", "y", "is_positive", "weight", "groups", "strata")
        return replace(self, **{name: take(getattr(self, name), positions) for name in names})

    def with_scores(self, scores: np.ndarray, names: tuple[str, ...]) -> Rows:
        return replace(self, X=scores, names=names, named=True)


def _marks(column: np.ndarray, label: Any, n_rows: int | None) -> np.ndarray:
    name = f"Label {str(label)!r} of y"
    values = columns.as_numbers(column, name, n_rows)
    if set(columns.distinct_labels(values)) != {0, 1}:
        raise ValueError(f"{name} must hold 0 and 1, and both of them.")
    return values == 1


def count_rows(X: Any) -> int:
    if columns.is_mapping(X) and X:
        return count_rows(next(iter(X.values())))
    try:
        return int(X.shape[0] if hasattr(X, "shape") else len(X))
    except (IndexError, TypeError) as error:
        raise ValueError(f"X must hold one row a sample, not {X!r:.80}.") from error


def take(X: Any, positions: np.ndarray) -> Any:
    """Rows by position, in the type that they came in."""
    if X is None or type(X) is np.ndarray:
        return None if X is None else X[positions]
    if columns.is_mapping(X):
        return {name: take(column, positions) for name, column in X.items()}
    from sklearn.utils import _safe_indexing

    return _safe_indexing(X, positions)
