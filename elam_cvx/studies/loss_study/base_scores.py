"""The score matrices of one split, which every loss then shares."""

from __future__ import annotations

import numpy as np
import pandas as pd

from elam_cvx.stacking import ELAMClassifier
from elam_cvx.stacking.base_models import score_columns, take
from elam_cvx.studies.loss_study.datasets import Dataset, Rows, pick


def base_scores(
    data: Dataset, train: np.ndarray, test: np.ndarray, folds: int | None, seed: int
) -> tuple[Rows, Rows]:
    """The training rows' out-of-fold scores, and the test rows' scores from the refitted models."""
    if data.estimators is None:
        return Rows.of(data, train, data.X.iloc[train]), Rows.of(data, test, data.X.iloc[test])
    # Only the stack's scores are used, so it gets the loss that is cheapest to solve.
    stack = ELAMClassifier(
        data.estimators, cv=folds, loss="squared", random_state=seed, progress=False
    )
    try:
        stack.fit(
            take(data.X, train),
            data.y[train],
            sample_weight=pick(data.sample_weight, train),
            groups=pick(data.groups, train),
        )
        X_test = take(data.X, test)
        held_out = [score_columns(model, X_test, stack.classes_[1]) for model in stack.estimators_]
    except ValueError as error:
        # The stack's own remedy, to drop the model, is not one that a study offers.
        raise ValueError(f"Data set {data.name!r}: {str(error).splitlines()[0]}") from error
    names = list(stack.names_)
    return (
        Rows.of(data, train[stack.oof_rows_], pd.DataFrame(stack.oof_scores_, columns=names)),
        Rows.of(data, test, pd.DataFrame(np.hstack(held_out), columns=names)),
    )
