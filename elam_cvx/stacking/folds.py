"""Turn any ``cv`` argument into one list of splits, which every model then shares."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from elam_cvx.errors import BlendWarning
from elam_cvx.validation.columns import as_codes
from elam_cvx.validation.rows import Rows

Fold = tuple[np.ndarray, np.ndarray]


def make_folds(cv: Any, rows: Rows, random_state: Any = None) -> list[Fold]:
    """List the (train, test) row positions of ``cv``.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test)
        An integer gives stratified folds that keep groups whole, and drops to what the rarer
        class allows, with a warning.
    rows : Rows
        Those of weight zero are never trained on, and do not affect an integer ``cv``.
    random_state : int or RandomState, optional
        Shuffles the rows for an integer ``cv``. With None they stay in order.

    Returns
    -------
    list of (ndarray, ndarray)
        Splits that would train on one class are left out, with a warning.
    """
    counted, groups = rows.counted, rows.groups
    codes = None if groups is None else as_codes(groups, "groups", len(rows))[1]
    splits: Iterable[Any]
    if isinstance(cv, Integral):
        splits = _stratified(int(cv), rows, codes, random_state)
    elif hasattr(cv, "split") and not isinstance(cv, str):
        splits = cv.split(rows.X, rows.y) if groups is None else cv.split(rows.X, rows.y, groups)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        splits = cv
    else:
        raise ValueError(
            f"cv must be a number of folds, a splitter or (train, test) pairs, not {cv!r}."
        )
    folds = [_checked(split, number, counted) for number, split in enumerate(splits)]
    if not folds:
        raise ValueError("cv gave no splits. A generator can be used only once; pass a list.")
    if codes is not None:
        _warn_of_shared_groups(folds, codes)
    return _trainable(folds, rows)


def _stratified(
    n_folds: int,
    labelled: Rows,
    codes: np.ndarray | None,
    random_state: Any,
) -> list[Fold]:
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
    from sklearn.utils import check_random_state

    if n_folds < 2:
        raise ValueError(f"cv must be at least 2, not {n_folds}.")
    kinds, counted = labelled.kinds, labelled.counted
    units, unit = (np.arange(len(kinds)), "row") if codes is None else (codes, "group")
    sizes = [len(np.unique(units[(kinds == k) & counted])) for k in range(int(kinds.max()) + 1)]
    rarest, which = min(sizes), labelled.target.name_kind(int(np.argmin(sizes)))
    if rarest < 2:
        raise ValueError(
            f"{which} has only 1 {unit}, so no model can be both trained and tested on "
            f"it. Cross-validation needs at least 2 {unit}s of each class."
        )
    if rarest < n_folds:
        warnings.warn(
            f"{which} has only {rarest} {unit}s: using {rarest} folds, not cv={n_folds}.",
            BlendWarning,
            stacklevel=4,
        )
        n_folds = rarest
    splitter = StratifiedKFold(n_folds, shuffle=random_state is not None, random_state=random_state)
    if codes is not None:
        # Renumbered here, since scikit-learn 1.6 shuffles the groups' counts but not the groups.
        splitter = StratifiedGroupKFold(n_folds)
        if random_state is not None:
            codes = check_random_state(random_state).permutation(codes.max() + 1)[codes]
    rows = np.flatnonzero(counted)
    # Weightless rows are predicted too: with their group if it has a fold, else anywhere.
    fold_of_unit = np.arange(units.max() + 1) % n_folds
    tests = splitter.split(rows, kinds[rows], None if codes is None else codes[rows])
    for number, (_, test) in enumerate(tests):
        fold_of_unit[units[rows[test]]] = number
    fold = fold_of_unit[units]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def _checked(split: Any, number: int, counted: np.ndarray) -> Fold:
    try:
        train, test = (np.asarray(side) for side in split)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Split {number} of cv is not a (train, test) pair.") from error
    train, test = (_positions(side, number, len(counted)) for side in (train, test))
    trained = np.zeros(len(counted), dtype=bool)
    trained[train] = True
    if trained[test].any():
        raise ValueError(
            f"Split {number} of cv has row {test[trained[test]][0]} on both sides, so its "
            "predictions would not be out of fold."
        )
    return train[counted[train]], test


def _positions(side: np.ndarray, number: int, n_rows: int) -> np.ndarray:
    if side.dtype == bool and side.shape == (n_rows,):
        return np.flatnonzero(side)
    if side.ndim != 1 or (
        side.size and (side.dtype.kind not in "iu" or side.min() < 0 or side.max() >= n_rows)
    ):
        raise ValueError(f"Split {number} of cv must hold row positions from 0 to {n_rows - 1}.")
    return side.astype(np.intp, copy=False)


def _warn_of_shared_groups(folds: list[Fold], codes: np.ndarray) -> None:
    if any(np.isin(codes[test], codes[train]).any() for train, test in folds):
        warnings.warn(
            "cv puts rows of one group on both sides of a split, although groups were given. "
            "Use an integer cv, or a splitter for groups such as GroupKFold.",
            BlendWarning,
            stacklevel=4,
        )


def _trainable(folds: list[Fold], rows: Rows) -> list[Fold]:
    usable = [len(test) > 0 and rows.has_pairs(train).any() for train, test in folds]
    if not any(usable):
        raise ValueError("Every split of cv trains on one class only, or has no test rows.")
    if not all(usable):
        warnings.warn(
            f"Left out splits {[k for k, ok in enumerate(usable) if not ok]} of cv: they train on "
            "one class only, or have no test rows.",
            BlendWarning,
            stacklevel=4,
        )
    folds = [fold for fold, ok in zip(folds, usable, strict=True) if ok]
    if not (found := np.all([rows.has_pairs(train) for train, _ in folds], axis=0)).all():
        warnings.warn(
            f"A split of cv trains without the class {rows.classes.tolist()[found.argmin()]!r}, so "
            "its models give that class the probability 0.",
            BlendWarning,
            stacklevel=4,
        )
    return folds
