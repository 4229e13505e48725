"""The ELAM paper's model spaces: logistic regressions on nested sets, or all sets, of features."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from math import comb
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from elam_cvx.errors import TooLargeError
from elam_cvx.stacking.families.batched_logistic import fit_members
from elam_cvx.stacking.families.design import (
    FeatureTable,
    design_matrix,
    find_features,
    learn_design,
    one_or_many,
)
from elam_cvx.validation.rows import Rows
from elam_cvx.validation.settings import as_count

__all__ = ["LogisticFamily", "nested_models", "subset_models"]

Folds = Iterable[tuple[ArrayLike, ArrayLike]]

_MAX_SUBSETS = 4096


class LogisticFamily(BaseEstimator):
    """A family of logistic regressions on different sets of features, fitted as one batch.

    As a base model of `ELAMClassifier`, a family gives one score column for each member.

    A member has an intercept and at most 2,000 other coefficients. Its only penalty, beside the
    mean log loss, is a ridge of 1e-9 on standardised coefficients. That leaves ordinary fits within
    1e-6 of scikit-learn's unpenalised probabilities, and gives separated or collinear data one
    finite answer. A missing value is an error that names its row and column.

    Parameters
    ----------
    members : {"nested", "subsets"} or list of lists, default="nested"
        "nested" takes the first feature, the first two, and so on. "subsets" takes every non-empty
        set of features. A list gives each member's features, by name or by position among them.
    features : list or dict, optional
        The columns to use, in order, by name or position. The default is all of them. A dict from
        a feature's name to its columns makes those columns enter and leave together.
    categorical : list, optional
        Columns whose numbers are labels. Text and ``category`` columns need no listing.
        A categorical column is one feature, and an unseen level gets the levels' mean effect.
    max_size : int, optional
        Leave out members with more features than this.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The two labels in sorted order.
    member_names_ : list of str
        The name of each member.
    n_parameters_ : ndarray of shape (n_members,)
        The number of coefficients of each member, with the intercept.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from elam_cvx.stacking import LogisticFamily
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> features = {"size": ["mean radius", "mean area"], "texture": "mean texture"}
    >>> family = LogisticFamily([["texture"], ["size", "texture"]], features=features).fit(X, y)
    >>> family.member_names_, family.predict_members(X).shape
    (['texture', 'size+texture'], (569, 2))
    """

    def __init__(
        self,
        members: str | Sequence[Sequence[str | int]] = "nested",
        *,
        features: Any = None,
        categorical: Any = None,
        max_size: int | None = None,
    ) -> None:
        self.members = members
        self.features = features
        self.categorical = categorical
        self.max_size = max_size

    def member_names(self, X: Any) -> list[str]:
        """Return the names that the members have on this table, without a fit.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_columns)
            The features.

        Returns
        -------
        list of str
            Names such as ``"a+c"``, or ``"a..c"`` in a nested family.
        """
        return list(self._choose(list(find_features(FeatureTable(X), self.features))))

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit every member on all rows.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_columns)
            The features.
        y : array-like of shape (n_samples,)
            Two distinct labels, of which the greater is the positive class.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        LogisticFamily
            The fitted family itself.
        """
        self._fit_with_folds(X, y, [], sample_weight)
        return self

    def predict_members(self, X: Any, members: Iterable[int | str] | None = None) -> np.ndarray:
        """Return each member's probability of ``classes_[1]``.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_columns)
            The features. A frame's columns are matched by name.
        members : list of int or str, optional
            The members to ask, by position or name. By default all are asked.

        Returns
        -------
        ndarray of shape (n_samples, n_members)
            A column of probabilities for each member.
        """
        check_is_fitted(self)
        coef = self.standard_coef_
        if members is not None:
            coef = coef[_positions(members, self.member_names_, "member")]
        table = FeatureTable(X)
        positions = [entry["position"] for entry in self.encoding_]
        if table.named and hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_[positions]
            positions = [table.position(name, "The fitted family") for name in names]
        elif len(table.names) != self.n_features_in_:
            raise ValueError(
                f"X has {len(table.names)} columns, but the family was fitted on "
                f"{self.n_features_in_}."
            )
        return expit(design_matrix(table, self.encoding_, positions) @ coef.T)

    def out_of_fold(
        self, X: Any, y: ArrayLike, folds: Folds, sample_weight: ArrayLike | None = None
    ) -> list[np.ndarray]:
        """Return each fold's test probabilities, from members fitted on its training rows.

        All folds are solved in one batch, starting from the fit on all rows. The family itself is
        left as it was.

        Parameters
        ----------
        X, y, sample_weight
            The rows, in the forms that `fit` takes.
        folds : iterable of (train, test)
            The positions of each fold's training and test rows.

        Returns
        -------
        list of ndarray
            An array of shape (n_test_rows, n_members) for each fold.
        """
        return type(self)(**self.get_params())._fit_with_folds(X, y, folds, sample_weight)

    def _fit_with_folds(
        self, X: Any, y: ArrayLike, folds: Folds, sample_weight: ArrayLike | None = None
    ) -> list[np.ndarray]:
        table = FeatureTable(X)
        features = find_features(table, self.features)
        members = self._choose(list(features))
        rows = np.arange(table.n_rows)
        labelled = Rows.of(rows, y, sample_weight)
        classes, is_positive, weight = labelled.classes, labelled.is_positive, labelled.full_weight
        splits = [(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in folds]
        weights = [weight * np.bincount(train, minlength=len(rows)) for train, _ in splits]
        for number, (train, _) in enumerate(splits):
            if not labelled.has_both_classes(train):
                raise ValueError(f"The training rows of fold {number} do not have both classes.")

        encoding = learn_design(table, features, self.categorical, weight > 0)
        design = design_matrix(table, encoding, [entry["position"] for entry in encoding])
        columns = [entry for entry in encoding for _ in range(entry["width"])]
        uses = np.zeros((len(members), len(features)), dtype=bool)
        for row, member in zip(uses, members.values(), strict=True):
            row[member] = True
        masks = np.insert(uses[:, [entry["feature"] for entry in columns]], 0, True, axis=1)
        scaled = np.array([False] + ["levels" not in entry for entry in columns])
        coef = fit_members(design, is_positive, masks, weight[None], scaled=scaled)[0]

        self.classes_, self.member_names_ = classes, list(members)
        self.encoding_, self.standard_coef_, self.n_parameters_ = encoding, coef, masks.sum(axis=1)
        self.n_features_in_ = len(table.names)
        if table.named:
            self.feature_names_in_ = np.array(table.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if not splits:
            return []
        # Each fold has one optimum, so starting from the fit on all rows leaks no label.
        fits = fit_members(design, is_positive, masks, np.array(weights), scaled=scaled, start=coef)
        return [expit(design[test] @ fit.T) for (_, test), fit in zip(splits, fits, strict=True)]

    def _choose(self, features: list[str]) -> dict[str, list[int]]:
        """Return each member's name, and the positions of its features."""
        largest = len(features) if self.max_size is None else as_count(self.max_size, "max_size")
        sizes = range(1, min(largest, len(features)) + 1)
        kind = self.members if isinstance(self.members, str) else None
        if kind == "nested":
            names = features[:1] + [f"{features[0]}..{last}" for last in features[1:]]
            return {names[size - 1]: list(range(size)) for size in sizes}
        if kind == "subsets":
            if sum(comb(len(features), size) for size in sizes) > _MAX_SUBSETS:
                raise TooLargeError(
                    f"{len(features)} features have more than {_MAX_SUBSETS:,} subsets. Set "
                    "max_size, choose fewer with features=, or use nested_models()."
                )
            everything = range(len(features))
            sets = [list(chosen) for size in sizes for chosen in combinations(everything, size)]
        elif kind is None and np.iterable(self.members):
            sets = [sorted(set(_positions(m, features, "feature"))) for m in self.members]
            sets = [chosen for chosen in sets if len(chosen) <= largest]
        else:
            raise ValueError(
                "members must be 'nested', 'subsets' or a list of lists of features, "
                f"not {self.members!r}."
            )
        if not sets or not all(sets):
            raise ValueError("members must have at least one member, and a feature for each.")
        members: dict[str, list[int]] = {}
        for chosen in sets:
            name = "+".join(features[position] for position in chosen)
            if members.setdefault(name, chosen) is not chosen:
                raise ValueError(f"Two members would both be named {name!r}.")
        return members


def nested_models(
    features: Any = None, *, categorical: Any = None, max_size: int | None = None
) -> LogisticFamily:
    """Return the family of logistic regressions on the first feature, the first two, and so on.

    Parameters
    ----------
    features : list or dict, optional
        The columns to use, in order, by name or position. The default is all of them. A dict from
        a feature's name to its columns makes those columns enter and leave together.
    categorical : list, optional
        Columns whose numbers are labels. Text and ``category`` columns need no listing.
        A categorical column is one feature, and an unseen level gets the levels' mean effect.
    max_size : int, optional
        Leave out members with more features than this.

    Returns
    -------
    LogisticFamily
        An unfitted family, to be used as a base model of `ELAMClassifier`.

    Examples
    --------
    >>> import pandas as pd
    >>> from elam_cvx.stacking import nested_models
    >>> nested_models().member_names(pd.DataFrame({"a": [1, 2], "b": [0, 1], "c": [5, 3]}))
    ['a', 'a..b', 'a..c']
    """
    return LogisticFamily("nested", features=features, categorical=categorical, max_size=max_size)


def subset_models(
    features: Any = None, *, categorical: Any = None, max_size: int | None = None
) -> LogisticFamily:
    """Return the family of logistic regressions on every non-empty set of features.

    A family of more than 4,096 members is refused when it meets the data.

    Parameters
    ----------
    features : list or dict, optional
        The columns to use, in order, by name or position. The default is all of them. A dict from
        a feature's name to its columns makes those columns enter and leave together.
    categorical : list, optional
        Columns whose numbers are labels. Text and ``category`` columns need no listing.
        A categorical column is one feature, and an unseen level gets the levels' mean effect.
    max_size : int, optional
        Leave out members with more features than this.

    Returns
    -------
    LogisticFamily
        An unfitted family, to be used as a base model of `ELAMClassifier`.

    Examples
    --------
    >>> import pandas as pd
    >>> from elam_cvx.stacking import subset_models
    >>> subset_models().member_names(pd.DataFrame({"a": [1, 2], "b": [0, 1]}))
    ['a', 'b', 'a+b']
    """
    return LogisticFamily("subsets", features=features, categorical=categorical, max_size=max_size)


def _positions(chosen: Any, names: list[str], kind: str) -> list[int]:
    positions = []
    for item in one_or_many(chosen):
        if isinstance(item, str) and item in names:
            item = names.index(item)
        if not isinstance(item, Integral) or not 0 <= int(item) < len(names):
            raise ValueError(f"members names the {kind} {item!r}, which the family does not have.")
        positions.append(int(item))
    return positions
